//! The flags of the commands about a chain. The comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{Change, Crawler, Validator};

use crate::args_network::Sources;

#[derive(Args)]
pub(crate) struct GenesisArguments {
    /// A validator: the key that its `warchain id` shows, its stake, and a name; may be repeated
    #[arg(long = "validator", required = true, value_name = "KEY:STAKE[:NAME]", value_parser = validator)]
    pub validators: Vec<Validator>,
    /// A crawler that is no validator; may be repeated
    #[arg(long = "crawler", value_name = "KEY[:NAME]", value_parser = crawler)]
    pub crawlers: Vec<Crawler>,
    /// Where to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Subcommand)]
pub(crate) enum ChainCommand {
    /// Show the chain's height, its members, each validator's attendance, and the open votes
    Status,
    /// Fetch the blocks that peers have, mend a damaged ledger, and commit what is pending
    ///
    /// `serve` does all this by itself.
    Sync {
        #[command(flatten)]
        sources: Sources,
    },
    /// Go on with a chain of one in a repository that was moved or restored
    ///
    /// Do so only if no other copy has committed anything since this one was made: the chain would fork.
    /// Until this or `renew` is run, puts are stored and their commits stay pending.
    Resume,
    /// Start a new chain of one, as after going back to a snapshot of the file system
    ///
    /// The earlier chain is kept, and its proofs stay valid.
    Renew,
    /// Commit on this chain the crawls that were put before `join`
    Commit {
        /// Crawls or collections [default: all that were put here]
        #[arg(value_name = "ROOT")]
        roots: Vec<String>,
        #[command(flatten)]
        sources: Sources,
    },
    /// Cast this validator's vote for a change, which is made once it has over two thirds of the stake
    ///
    /// Each validator gives the same command. Votes lapse 30 days after the first.
    #[command(
        after_help = "Examples:\n  warchain chain vote crawler KEY:Press\n  warchain chain vote validator KEY:10:Library"
    )]
    Vote {
        #[command(subcommand)]
        change: ChangeArguments,
        /// Take the vote back
        #[arg(long, global = true)]
        withdraw: bool,
        /// Vote even if the validators that are running would then have no quorum
        #[arg(long, global = true)]
        force: bool,
        #[command(flatten)]
        sources: Sources,
    },
    /// Write the genesis file of this repository's chain, for others to join with
    Genesis {
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Write a checkpoint: the validators, revoked keys and history at one block
    Checkpoint {
        /// The block [default: the last]
        #[arg(long, value_name = "N")]
        height: Option<u64>,
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Look for a fork between two proofs or checkpoints, or between one and this ledger
    Compare {
        /// A proof or a checkpoint
        file: PathBuf,
        /// Another [default: this repository's ledger]
        other: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub(crate) enum ChangeArguments {
    /// Admit a validator, or give a member a stake and a name
    Validator {
        #[arg(value_name = "KEY:STAKE[:NAME]", value_parser = validator)]
        validator: Validator,
    },
    /// Admit a crawler, or rename one
    Crawler {
        #[arg(value_name = "KEY[:NAME]", value_parser = crawler)]
        crawler: Crawler,
    },
    /// Change a member's stake; with 0 it is only a crawler
    Stake { key: PublicKey, stake: u64 },
    /// Remove a validator or a crawler; what it committed stands
    Remove { key: PublicKey },
    /// Give a member the key that its `warchain key next` shows
    Rotate { key: PublicKey, new_key: PublicKey },
    /// Mark a present or former key as stolen or misused, so that `verify` warns of it
    Revoke { key: PublicKey },
}

impl ChainCommand {
    pub fn sources(&self) -> Option<&Sources> {
        match self {
            Self::Sync { sources } | Self::Commit { sources, .. } | Self::Vote { sources, .. } => {
                Some(sources)
            }
            _ => None,
        }
    }
}

impl ChangeArguments {
    pub fn to_change(&self) -> Change {
        match *self {
            Self::Validator { validator: Validator { key, stake, ref name } } => {
                Change::Validator { key, stake, name: name.clone() }
            }
            Self::Crawler { crawler: Crawler { key, ref name } } => {
                Change::Crawler { key, name: name.clone() }
            }
            Self::Stake { key, stake } => Change::Stake { key, stake },
            Self::Remove { key } => Change::Remove { key },
            Self::Rotate { key, new_key } => Change::Rotate { key, to: new_key },
            Self::Revoke { key } => Change::Revoke { key },
        }
    }
}

fn validator(text: &str) -> Result<Validator, String> {
    let Crawler { key, name: rest } = crawler(text)?;
    let (stake, name) = rest.split_once(':').unwrap_or((&rest, ""));
    let stake = stake.trim().parse().ok().filter(|stake| *stake > 0);
    Ok(Validator::new(
        key,
        stake.ok_or("expected KEY:STAKE[:NAME], with a whole stake above 0")?,
        name.trim(),
    ))
}

fn crawler(text: &str) -> Result<Crawler, String> {
    let (key, name) = text.split_once(':').unwrap_or((text, ""));
    let key = key.parse().map_err(|cause| format!("{cause}; `warchain id` shows a repository's key"))?;
    Ok(Crawler::new(key, name.trim()))
}
