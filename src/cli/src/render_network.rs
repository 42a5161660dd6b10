//! Reports about peers, pins and names, in words.

use std::io::{self, Write};

use indicatif::{DecimalBytes, HumanCount};
use warchain_common::text::{counted, printable};
use warchain_network::{Peer, Reachability};
use warchain_node::{Fetched, Peers, Pin, PinKind, Pinned, Published, Resolved, Transfer, Unpinned, Version};

use crate::render::{Report, field, or_dash};
use crate::render_site::{describe_changes, holdings};

fn describe_transfer(transfer: &Transfer, out: &mut dyn Write) -> io::Result<()> {
    if transfer.blocks == 0 {
        return field(out, "fetched", "nothing; it was all here");
    }
    let (blocks, peers) =
        (counted(transfer.blocks, "block"), counted(transfer.providers.len() as u64, "peer"));
    field(out, "fetched", format_args!("{} in {blocks} from {peers}", DecimalBytes(transfer.bytes)))
}

impl Report for Fetched {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_transfer(&self.transfer, out)
    }

    fn warnings(&self) -> &[String] {
        &self.transfer.warnings
    }
}

impl Report for Pinned {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "pinned", self.root)?;
        self.name.iter().try_for_each(|name| field(out, "following", name))?;
        if self.captures > 0 {
            field(out, "captures", HumanCount(self.captures))?;
        }
        self.chains.iter().try_for_each(|chain| field(out, "chain", chain))?;
        describe_transfer(&self.transfer, out)?;
        match self.copies {
            Some(0) => field(out, "copies", "no longer asked for"),
            Some(copies) => {
                field(
                    out,
                    "copies",
                    format_args!("{copies} are asked for; `warchain audit` shows which are proven"),
                )?;
                self.keepers.iter().try_for_each(|key| field(out, "  at", key))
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
        let name = printable(self.name.as_deref().unwrap_or_default());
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
            None => self.roots.iter().try_for_each(|root| field(out, "unpinned", root))?,
        }
        for it in &self.left {
            let readers = if it.public { "public" } else { "withheld by a rule" };
            let keepers = it.kept_by.iter().map(|name| format!(", also kept by {name}"));
            field(out, "still kept", format_args!("{}  {readers}{}", it.cid, String::from_iter(keepers)))?;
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

impl Report for Published {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "name", &self.name)?;
        field(out, "value", &self.value)?;
        field(out, "expires", self.expires.whole_seconds())?;
        field(out, "given to", counted(self.peers, "peer"))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Report for Resolved {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.value))
    }
}

impl Report for Version {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let holds = match &self.snapshot {
            Some(about) => Some(format!("a snapshot of {}", holdings(about))),
            None => self.captures.map(|count| counted(count, "capture")),
        };
        writeln!(
            out,
            "{}  {}  adds {}{}",
            self.cid,
            self.time,
            self.adds,
            holds.map(|it| format!(" ({it})")).unwrap_or_default()
        )?;
        self.changes.iter().try_for_each(|changes| describe_changes(out, "  ", changes))
    }
}

impl Report for Peers {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.addresses.iter().try_for_each(|address| field(out, "listening", address))?;
        match self.reachability {
            Reachability::Public => field(out, "reachable", "directly")?,
            Reachability::Private => field(out, "reachable", "only through a relay")?,
            Reachability::Unknown => {}
        }
        if self.peers.is_empty() {
            return writeln!(out, "no peer is known; name one with --peer, or in config.toml");
        }
        writeln!(out, "{:<52}  {:<9}  {:>10}  {:>10}  share  agent", "peer", "state", "sent", "received")?;
        self.peers.iter().try_for_each(|peer| describe_peer(peer, out))
    }
}

fn describe_peer(peer: &Peer, out: &mut dyn Write) -> io::Result<()> {
    let state = match peer {
        Peer { banned: true, .. } => "banned",
        Peer { relayed: true, .. } => "relayed",
        Peer { connected: true, .. } => "connected",
        _ => "away",
    };
    let [sent, received] =
        [peer.sent_bytes, peer.received_bytes].map(|bytes| DecimalBytes(bytes).to_string());
    let agent = printable(peer.agent.as_deref().unwrap_or("-"));
    write!(out, "{:<52}  {state:<9}  {sent:>10}  {received:>10}  {:>5.2}  {agent}", peer.peer, peer.share)?;
    match peer.wrong_blocks {
        0 => writeln!(out),
        wrong => writeln!(out, "  (sent {})", counted(wrong, "wrong block")),
    }
}
