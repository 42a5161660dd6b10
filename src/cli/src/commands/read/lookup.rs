use warchain_common::Time;
use warchain_node::Lookup;
use warchain_node::lookup::{self, LookupOutcome, LookupReport};
use warchain_replay::timestamp::moment_of;

use crate::prelude::*;

const MAX_SHOWN_MEMENTOS: usize = 10;

/// Find the nearest copy of a URL in other archives
///
/// Asks the archives whose hints match, and those in config.toml, at once and for up to 10 seconds.
/// One that refused or gave a login page is asked again only if the others have nothing.
#[derive(Parser)]
#[command(after_help = examples(&["warchain lookup https://example.org/page --at 2024-03-31"]))]
pub(crate) struct Arguments {
    /// The URL
    url: String,
    /// The time to be nearest to, such as 2024-03-31 or 20240331140500 [default: now]
    #[arg(long, value_name = "TIME", value_parser = moment_of)]
    at: Option<Time>,
    /// Ask this Memento archive too, such as `https://archive.example/web/timemap/link/`; may be repeated
    #[arg(long = "archive", value_name = "URL")]
    archives: Vec<String>,
    /// Ask peers for hints, even if this host's are cached
    #[arg(long)]
    refresh: bool,
    /// Follow hints to private addresses, even those that came over the public network
    #[arg(long)]
    allow_private: bool,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let Self { at, refresh, allow_private, .. } = *self;
        let (url, archives) = (self.url.clone(), self.archives.clone());
        let context = invocation.context()?;
        output.report(&lookup::lookup(&context, &Lookup { url, at, archives, refresh, allow_private })?)
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

impl Report for LookupReport {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.memento {
            Some(memento) => {
                field(out, "memento", &memento.uri)?;
                field(out, "captured", memento.time)?;
                field(out, "archive", &memento.archive)?;
                fields(out, "capture", memento.cid)?;
            }
            None if self.archives.is_empty() => {
                writeln!(out, "no other archive's hints match; name one with --peer or --archive")?
            }
            None => writeln!(out, "no other archive gave a copy")?,
        }
        fields(out, "kept here", self.here)?;
        for asked in &self.archives {
            let outcome = match asked.outcome {
                LookupOutcome::Useful => "useful",
                LookupOutcome::Lacking => "lacking",
                LookupOutcome::Refused => "refused",
                LookupOutcome::Login => "login",
                LookupOutcome::Failed => "failed",
                LookupOutcome::Skipped => "skipped",
            };
            let said = asked.reason.clone().unwrap_or_else(|| counted(asked.mementos, "memento"));
            field(out, outcome, format!("{}: {said}", asked.name))?;
        }
        let middle = self.mementos.partition_point(|memento| memento.time < self.at);
        let start = middle
            .saturating_sub(MAX_SHOWN_MEMENTOS / 2)
            .min(self.mementos.len().saturating_sub(MAX_SHOWN_MEMENTOS));
        if self.mementos.len() > 1 {
            writeln!(out, "\nthe nearest of {}:", counted(self.mementos.len() as u64, "memento"))?;
            for memento in self.mementos[start..].iter().take(MAX_SHOWN_MEMENTOS) {
                writeln!(out, "{}  {}", memento.time, memento.uri)?;
            }
        }
        Ok(())
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.memento.is_some() || self.here.is_some() { Exit::Done } else { Exit::No }
    }
}
