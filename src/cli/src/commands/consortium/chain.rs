use clap::Subcommand;
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{CrawlerMember, MemberChange, Validator};
use warchain_ledger::proof::FinalBlocks;
use warchain_node::{
    Agreement, Attendance, ChainStatus, CheckpointSummary, Recommitted, VoteRequest, Voted, chain,
};

use crate::input;
use crate::prelude::*;

/// Show, sync and govern this repository's chain
#[derive(Parser)]
#[command(after_help = examples(&["warchain chain status", "warchain chain sync --peer ADDRESS"]))]
pub(crate) enum Arguments {
    /// Show the chain's height, its members, each validator's attendance, and the open votes
    #[command(after_help = examples(&["warchain chain status"]))]
    Status,
    /// Fetch the blocks that peers have, repair a damaged ledger, and commit what is pending
    ///
    /// `serve` does all this by itself.
    #[command(after_help = examples(&["warchain chain sync --peer ADDRESS"]))]
    Sync {
        #[command(flatten)]
        network: PeerOptions,
    },
    /// Continue a chain with one validator in a repository that was moved or restored
    ///
    /// Do so only if no other copy has committed anything since this one was made: the chain would fork.
    /// Until this or `renew` is run, puts are stored and their commits stay pending.
    #[command(after_help = examples(&["warchain chain resume"]))]
    Resume,
    /// Start a new chain with one validator, for example after going back to a snapshot of the file system
    ///
    /// The earlier chain is kept, and its proofs stay valid.
    #[command(after_help = examples(&["warchain chain renew"]))]
    Renew,
    /// Commit on this chain the crawls that were put before `join`
    #[command(after_help = examples(&["warchain chain commit news"]))]
    Commit {
        /// Crawls or collections [default: all that were put here]
        #[arg(value_name = "ROOT")]
        roots: Vec<String>,
        #[command(flatten)]
        network: PeerOptions,
    },
    /// Cast this validator's vote for a change, which is made once it has over two thirds of the stake
    ///
    /// Each validator gives the same command. Votes lapse 30 days after the first.
    #[command(after_help = examples(&[
        "warchain chain vote crawler KEY:Press",
        "warchain chain vote validator KEY:10:Library",
    ]))]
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
        network: PeerOptions,
    },
    /// Write the genesis file of this repository's chain, for others to join with
    #[command(after_help = examples(&["warchain chain genesis -o genesis.json"]))]
    Genesis {
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Write a checkpoint: the validators, revoked keys and history at one block
    #[command(after_help = examples(&["warchain chain checkpoint -o today.checkpoint"]))]
    Checkpoint {
        /// The block [default: the last]
        #[arg(long, value_name = "N")]
        height: Option<u64>,
        /// Where to write; - is standard output
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Look for a fork between two proofs or checkpoints, or between one and this ledger
    #[command(after_help = examples(&["warchain chain compare page.proof today.checkpoint"]))]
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
    #[command(after_help = examples(&["warchain chain vote validator KEY:10:Library"]))]
    Validator {
        #[arg(value_name = "KEY:STAKE[:NAME]", value_parser = super::genesis::validator)]
        validator: Validator,
    },
    /// Admit a crawler, or rename one
    #[command(after_help = examples(&["warchain chain vote crawler KEY:Press"]))]
    Crawler {
        #[arg(value_name = "KEY[:NAME]", value_parser = super::genesis::crawler)]
        crawler: CrawlerMember,
    },
    /// Change a member's stake; with 0 it is only a crawler
    #[command(after_help = examples(&["warchain chain vote stake KEY 20"]))]
    Stake { key: PublicKey, stake: u64 },
    /// Remove a validator or a crawler; what it committed stands
    #[command(after_help = examples(&["warchain chain vote remove KEY"]))]
    Remove { key: PublicKey },
    /// Give a member the key that its `warchain key next` shows
    #[command(after_help = examples(&["warchain chain vote rotate KEY NEW_KEY"]))]
    Rotate { key: PublicKey, new_key: PublicKey },
    /// Mark a present or former key as stolen or misused, so that `verify` warns of it
    #[command(after_help = examples(&["warchain chain vote revoke KEY"]))]
    Revoke { key: PublicKey },
}

impl ChangeArguments {
    fn to_change(&self) -> MemberChange {
        match *self {
            Self::Validator { validator: Validator { key, stake, ref name } } => {
                MemberChange::Validator { key, stake, name: name.clone() }
            }
            Self::Crawler { crawler: CrawlerMember { key, ref name } } => {
                MemberChange::Crawler { key, name: name.clone() }
            }
            Self::Stake { key, stake } => MemberChange::Stake { key, stake },
            Self::Remove { key } => MemberChange::Remove { key },
            Self::Rotate { key, new_key } => MemberChange::Rotate { key, to: new_key },
            Self::Revoke { key } => MemberChange::Revoke { key },
        }
    }
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        if let Self::Compare { file, other: Some(other) } = self {
            return output.report(&Agreement::between(&read_evidence(file)?, &read_evidence(other)?)?);
        }
        if let Self::Genesis { output: path } | Self::Checkpoint { output: path, .. } = self {
            output.send_data_to(Some(path))?;
        }
        let context = invocation.context()?;
        match self {
            Self::Status => output.report(&chain::chain_status(&context)?),
            Self::Sync { .. } => output.report(&chain::sync_chain(&context)?),
            Self::Resume => output.report(&chain::resume_chain(&context)?),
            Self::Renew => output.report(&chain::renew_chain(&context)?),
            Self::Commit { roots, .. } => output.report(&chain::commit_again(&context, roots)?),
            Self::Vote { change, withdraw, force, .. } => {
                let vote = VoteRequest { withdraw: *withdraw, force: *force, change: change.to_change() };
                output.report(&chain::vote(&context, &vote)?)
            }
            Self::Genesis { .. } => {
                let genesis = chain::genesis_file(&context)?;
                output.write_data(genesis.to_json().as_bytes())?;
                output.report(&genesis)
            }
            Self::Checkpoint { height, .. } => {
                let checkpoint = chain::checkpoint(&context, *height)?;
                output.write_data(&checkpoint.to_bytes()?)?;
                output.report(&CheckpointSummary::of(&checkpoint)?)
            }
            Self::Compare { file, .. } => {
                output.report(&chain::compare_with_ledger(&context, &read_evidence(file)?)?)
            }
        }
    }

    fn repository_use(&self) -> RepositoryUse {
        match self {
            Self::Status | Self::Sync { .. } | Self::Resume | Self::Renew | Self::Commit { .. } => {
                RepositoryUse::Requires
            }
            _ => RepositoryUse::Reads,
        }
    }

    fn peer_options(&self) -> PeerOptions {
        match self {
            Self::Sync { network } | Self::Commit { network, .. } | Self::Vote { network, .. } => {
                network.clone()
            }
            _ => PeerOptions::default(),
        }
    }
}

/// Reads a proof or a checkpoint.
fn read_evidence(path: &Path) -> Result<FinalBlocks> {
    FinalBlocks::from_bytes(&input::read(path)?)
}

impl Report for ChainStatus {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(chain) = self.chain else {
            return writeln!(
                out,
                "No chain yet: the first put starts one, or `warchain join` takes another's."
            );
        };
        field(out, "chain", chain)?;
        field(out, "height", format_args!("{}, at {}", self.height, time_or_dash(self.time)))?;
        field(out, "head", or_dash(self.head))?;
        field(out, "role", or_dash(self.role.as_ref()))?;
        fields(out, "peers", self.peers)?;
        field(out, "quorum", format_args!("a stake of {} of {}", self.quorum, self.total_stake))?;
        for Attendance { key, stake, name, blocks, signed, online } in &self.validators {
            let silent = if *online == Some(false) { ", not answering" } else { "" };
            let blocks = counted(*blocks, "block");
            let attendance = format!("signed {signed} of {blocks}{silent}");
            field(out, "validator", format_args!("{}, stake {stake}, {attendance}", key.named(name)))?;
        }
        self.crawlers
            .iter()
            .try_for_each(|crawler| field(out, "crawler", crawler.key.named(&crawler.name)))?;
        for former in &self.former {
            let when = former.height.map(|height| format!(" at height {height}")).unwrap_or_default();
            field(out, &former.reason, format_args!("{}{when}", former.key.named(&former.name)))?;
        }
        for motion in &self.motions {
            let (stake, until) = (motion.stake, motion.expires.whole_seconds());
            let progress = format!("{stake} of {} needed, until {until}", self.quorum);
            field(out, "open vote", format_args!("{}  ({progress})", motion.change))?;
        }
        if self.pending > 0 { field(out, "pending", counted(self.pending, "crawl")) } else { Ok(()) }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Recommitted {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        fields(out, "crawl", &self.roots)?;
        field(out, "committed", if self.committed { "all" } else { "not yet all" })
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.committed { Exit::Done } else { Exit::StoredWithTrouble }
    }
}

impl Report for Voted {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "change", &self.change)?;
        self.height.iter().try_for_each(|height| field(out, "voted", format_args!("at height {height}")))?;
        match self.stake {
            Some(stake) => {
                field(out, "open", format_args!("it has a stake of {stake}, and needs {}", self.quorum))
            }
            None => field(out, "passed", "the change is in effect"),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for CheckpointSummary {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "chain", self.chain)?;
        field(out, "height", format_args!("{}, at {}", self.height, self.time.whole_seconds()))?;
        field(out, "head", self.head)?;
        field(out, "history", or_dash(self.history))
    }
}

impl Report for Agreement {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.compared {
            0 => writeln!(out, "Nothing is shown: the two have no block at the same height."),
            compared => writeln!(out, "No fork: the two agree on {}.", counted(compared, "block")),
        }
    }
}
