//! Arguments that several commands share. The comments on their fields are the text of `--help`.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use warchain_common::{Code, Result, Time};
use warchain_network::{Multiaddr, parse_address};
use warchain_node::Context;
use warchain_node::maintenance::inventory::{Target, privileged_read};
use warchain_replay::CaptureFilter;
use warchain_replay::timestamp::period_of;
use warchain_store::{Cid, parse_cid};

use crate::error::CliError;

#[derive(Args)]
#[command(next_help_heading = "General options")]
pub(crate) struct GeneralOptions {
    /// The repository, created when something is first stored [default: warchain in your data folder]
    #[arg(long, global = true, env = "WARCHAIN_REPO", value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Answer in JSON: one object, or one on each line for a listing
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short, global = true)]
    pub quiet: bool,
    /// Show debug messages; -vv adds those of libp2p and other libraries, and RUST_LOG chooses by module
    #[arg(long, short, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Read the key's passphrase from this file [default: WARCHAIN_PASSPHRASE, or ask]
    #[arg(long, global = true, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
}

impl GeneralOptions {
    pub fn repository_folder(&self) -> Result<PathBuf> {
        let folder = self.repo.clone().or_else(|| Some(dirs::data_dir()?.join("warchain")));
        let cause = "this account has no data folder; name a repository with --repo";
        folder.ok_or_else(|| CliError::NoDataFolder.because(cause))
    }
}

#[derive(Args, Clone, Default)]
pub(crate) struct PeerOptions {
    /// Ask this peer too, and remember it, such as /ip4/192.0.2.1/tcp/4737/p2p/ID; may be repeated
    #[arg(long = "peer", global = true, value_name = "MULTIADDR", value_parser = parse_address)]
    pub peers: Vec<Multiaddr>,
    /// Keep trying for this long, and no longer [default: until no peer has more to give]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct TrustedChains {
    /// Trust this chain too, beside this repository's own; may be repeated
    #[arg(long = "chain", value_name = "CID", value_parser = parse_cid)]
    pub chains: Vec<Cid>,
}

#[derive(Args)]
#[command(next_help_heading = "Which captures")]
pub(crate) struct FilterOptions {
    /// Only those from this year, month, day or time on, such as 2024-03
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only those up to the end of this year, month, day or time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only those with this HTTP status, such as 404 or 5xx; may be repeated
    #[arg(long, value_name = "STATUS")]
    status: Vec<String>,
    /// Only those of this media type, such as text/html, image or pdf; may be repeated
    #[arg(long = "type", value_name = "TYPE")]
    media_type: Vec<String>,
}

impl FilterOptions {
    pub fn to_filter(&self) -> Result<CaptureFilter> {
        CaptureFilter::parse(self.from.as_deref(), self.to.as_deref(), &self.status, &self.media_type)
    }
}

#[derive(Args)]
pub(crate) struct ReadOptions {
    /// For a URL, take the capture that is nearest to this time [default: the latest]
    #[arg(long, value_name = "TIME", value_parser = period_of)]
    at: Option<RangeInclusive<Time>>,
    /// Read it although a rule withholds it; the activity record keeps the reason
    #[arg(long, value_name = "REASON")]
    privileged: Option<String>,
}

impl ReadOptions {
    /// The context in which to read `name`, and its CID. `obtain` may first fetch a name that is no URL.
    pub fn resolve(
        &self,
        context: Context,
        command: &str,
        name: &str,
        obtain: impl FnOnce(&Context) -> Result<String>,
    ) -> Result<(Context, Cid)> {
        let target = Target { name, at: self.at.as_ref().map(|period| (*period.start(), *period.end())) };
        if let Some(reason) = &self.privileged {
            context.require_repository()?;
            return privileged_read(&context, target, command, reason);
        }
        let cid = match target.has_scheme() || target.at.is_some() {
            true => target.resolve(&context)?,
            false => match obtain(&context) {
                Ok(name) => Target { name: &name, at: None }.resolve(&context)?,
                Err(error) if name.contains('.') => target.resolve(&context).map_err(|_| error)?,
                Err(error) => return Err(error),
            },
        };
        Ok((context, cid))
    }

    /// As [`ReadOptions::resolve`], for a command that asks no peer.
    pub fn resolve_here(&self, context: Context, command: &str, name: &str) -> Result<(Context, Cid)> {
        self.resolve(context, command, name, |_| Ok(name.to_owned()))
    }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.ok_or("expected a number of seconds, such as 30 or 0.5")
}

/// The end of a command's help.
pub(crate) fn examples(lines: &[&str]) -> String {
    format!("Example{}:\n  {}", if lines.len() > 1 { "s" } else { "" }, lines.join("\n  "))
}
