use warchain_node::replication::{self, MAX_COPIES};
use warchain_node::{Pin, PinKind, Pinned, Transfer, Unpinned, maintenance, pinning};

use crate::advice::is_unknown_collection;
use crate::prelude::*;

/// Keep a copy of what peers have
#[derive(Parser)]
#[command(after_help = examples(&["warchain pin add CID --peer ADDRESS", "warchain pin ls"]))]
pub(crate) enum Arguments {
    /// Fetch and keep everything under a CID, or each version that a name points at
    ///
    /// A crawl comes with the commits that prove it. A pin that is cut short stays wanted, and
    /// `serve` or another `pin add` goes on with it. Pinning something again repairs its damaged blocks.
    #[command(after_help = examples(&[
        "warchain pin add CID --peer /ip4/192.0.2.1/tcp/4737/p2p/ID",
        "warchain pin add /ipns/archive.example",
        "warchain pin add news --copies 3",
    ]))]
    Add {
        /// A CID, an IPNS name, a domain with a DNSLink record, or a collection of this repository
        #[arg(value_name = "CID|NAME")]
        name: String,
        /// Also have partners keep it, until there are N copies, counting this one; a lower N gives up copies, and 0 withdraws the policy
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=i64::from(MAX_COPIES)))]
        copies: Option<u8>,
        #[command(flatten)]
        network: PeerOptions,
    },
    /// List what is pinned, what is still wanted, and this repository's collections
    #[command(after_help = examples(&["warchain pin ls"]))]
    Ls,
    /// Remove a pin, stop following a name, or drop a collection's history
    ///
    /// A collection's crawls stay pinned, and are listed. `gc` frees the space of what nothing keeps.
    /// What has copies at partners is refused until `pin add NAME --copies 0` has given them up.
    #[command(after_help = examples(&["warchain pin rm CID"]))]
    Rm {
        /// A CID, a name that is followed, or a collection
        #[arg(value_name = "CID|NAME")]
        name: String,
    },
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        match self {
            Self::Add { name, copies: Some(copies), .. } => {
                output.report(&replication::replicate(&context, name, *copies)?)
            }
            Self::Add { name, .. } => output.report(&pinning::pin(&context, name)?),
            Self::Ls => pinning::pins(&context)?.iter().try_for_each(|pin| output.report(pin)),
            Self::Rm { name } => output.report(&maintenance::unpin(&context, name)?),
        }
    }

    fn repository_use(&self) -> RepositoryUse {
        match self {
            Self::Add { .. } => RepositoryUse::Creates,
            Self::Ls => RepositoryUse::Reads,
            Self::Rm { .. } => RepositoryUse::Requires,
        }
    }

    fn peer_options(&self) -> PeerOptions {
        if let Self::Add { network, .. } = self { network.clone() } else { PeerOptions::default() }
    }

    fn advice(&self, error: &Error) -> Option<&'static str> {
        let advice = "a peer's collection goes by its root's CID, or by the name that `warchain name publish` gave it there";
        (!self.peer_options().peers.is_empty() && is_unknown_collection(error)).then_some(advice)
    }
}

fn describe_transfer(transfer: &Transfer, out: &mut dyn Write) -> io::Result<()> {
    if transfer.blocks == 0 {
        return field(out, "fetched", "nothing; it was all here");
    }
    let blocks = counted(transfer.blocks, "block");
    let peers = counted(transfer.providers.len() as u64, "peer");
    field(out, "fetched", format_args!("{} in {blocks} from {peers}", DecimalBytes(transfer.bytes)))
}

impl Report for Pinned {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "pinned", self.root)?;
        fields(out, "following", &self.name)?;
        if self.captures > 0 {
            field(out, "captures", HumanCount(self.captures))?;
        }
        fields(out, "chain", &self.chains)?;
        describe_transfer(&self.transfer, out)?;
        match self.copies {
            Some(0) => field(out, "copies", "no longer asked for"),
            Some(copies) => {
                let advice = "`warchain audit` shows which are proven";
                field(out, "copies", format_args!("{copies} are asked for; {advice}"))?;
                fields(out, "  at", &self.holders)
            }
            None => Ok(()),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.transfer.warnings
    }
}

impl Report for Pin {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let kind = self.kind.map(|kind| match kind {
            PinKind::Crawl => "crawl",
            PinKind::Collection => "collection",
            PinKind::Capture => "capture",
            PinKind::Plain => "plain",
        });
        let state = if self.complete { "pinned" } else { "wanted" };
        let owner = self.owner.map(|key| format!("  (a copy for {key})")).unwrap_or_default();
        let name = format!("{}{owner}", printable(self.name.as_deref().unwrap_or_default()));
        writeln!(out, "{}", format!("{}  {state}  {:<10}  {name}", self.cid, or_dash(kind)).trim_end())
    }
}

impl Report for Unpinned {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.collection {
            Some(name) => {
                field(out, "dropped", format_args!("the name and history of the collection {name}"))?
            }
            None if self.roots.is_empty() => writeln!(out, "the name is no longer followed")?,
            None => fields(out, "unpinned", &self.roots)?,
        }
        for it in &self.left {
            let readers = if it.public { "public" } else { "withheld by a rule" };
            let others = it.kept_by.iter().map(|name| format!(", also kept by {name}"));
            field(out, "still kept", format_args!("{}  {readers}{}", it.cid, String::from_iter(others)))?;
        }
        let frees_a_file = self.collection.is_none() && !self.roots.is_empty() && self.left.is_empty();
        if self.released.is_empty() && !frees_a_file {
            return Ok(());
        }
        writeln!(out, "`warchain gc` removes what nothing else keeps")
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
