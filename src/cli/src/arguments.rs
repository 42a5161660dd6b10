//! Arguments that several commands share. The comments on their fields are the text of `--help`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use warchain_common::{Code, Result};
use warchain_network::{Multiaddr, parse_address};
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

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    parsed.ok_or("expected a number of seconds, such as 30 or 0.5")
}

/// The end of a command's help.
pub(crate) fn examples(lines: &[&str]) -> String {
    format!("Example{}:\n  {}", if lines.len() > 1 { "s" } else { "" }, lines.join("\n  "))
}
