use warchain_common::Time;
use warchain_formats::keys::PublicKey;
use warchain_network::Readers;
use warchain_node::{HintedArchives, MementoMapSummary, lookup};
use warchain_replay::timestamp::moment_of;

use crate::prelude::*;

/// Show which archives may hold a URL, or write this archive's hints as a MementoMap
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain hints https://example.org/page",
    "warchain hints -o archive.ukvs",
]))]
pub(crate) struct Arguments {
    /// The URL
    #[arg(required_unless_present = "output", conflicts_with = "output")]
    url: Option<String>,
    /// List first the archives whose captures are nearest to this time
    #[arg(long, value_name = "TIME", value_parser = moment_of, requires = "url")]
    at: Option<Time>,
    /// Write this archive's hints here, as a MementoMap
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write those of the archive with this key instead
    #[arg(long, value_name = "KEY", requires = "output")]
    of: Option<PublicKey>,
    #[command(flatten)]
    network: PeerOptions,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        self.output.iter().try_for_each(|path| output.send_data_to(Some(path)))?;
        let context = invocation.context()?;
        if let Some(url) = &self.url {
            return output.report(&lookup::ask_for_hinted_archives(&context, url, self.at)?);
        }
        let (summary, text) = lookup::mementomap(&context, self.of)?;
        output.write_data(text.as_bytes())?;
        output.report(&summary)
    }

    fn peer_options(&self) -> PeerOptions {
        self.network.clone()
    }
}

impl Report for HintedArchives {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for archive in &self.archives {
            let [from, to] = [archive.earliest, archive.latest].map(|time| time.to_string());
            let readers = match archive.readers {
                Readers::Anyone => "anyone",
                Readers::Registered => "registered readers",
                Readers::OnSite => "readers on site",
            };
            let (name, captures) = (printable(&archive.name), counted(archive.count, "capture"));
            let other_times = if archive.covers { "" } else { ", all at other times" };
            let period = format!("from {from:.10} to {to:.10}{other_times}");
            writeln!(out, "{name}: {captures} under {}, {period}, for {readers}", archive.prefix)?;
            writeln!(out, "  {}", archive.timegate)?;
        }
        if self.archives.is_empty() {
            writeln!(out, "no archive's hints match {}", printable(&self.url))?;
        }
        Ok(())
    }

    fn exit(&self) -> Exit {
        if self.archives.is_empty() { Exit::No } else { Exit::Done }
    }
}

impl Report for MementoMapSummary {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "archive", self.key)?;
        field(out, "hints", HumanCount(self.hints))
    }
}
