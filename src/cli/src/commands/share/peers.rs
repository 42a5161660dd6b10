use warchain_network::{Backlog, KnownPeer, PeerId, Reachability};
use warchain_node::{Peers, maintenance};

use crate::prelude::*;

/// List the connected and remembered peers, with the bytes sent and received
#[derive(Parser)]
#[command(after_help = examples(&["warchain peers", "warchain peers --forget ID"]))]
pub(crate) struct Arguments {
    /// Stop dialling this peer, and drop its addresses, balance and ban
    #[arg(long, value_name = "ID")]
    forget: Option<PeerId>,
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        let context = invocation.context()?;
        output.report(&maintenance::peers(&context, self.forget)?)
    }
}

impl Report for Peers {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        fields(out, "listening", &self.addresses)?;
        match self.reachability {
            Reachability::Public => field(out, "reachable", "directly")?,
            Reachability::Private => field(out, "reachable", "only through a relay")?,
            Reachability::Unknown => {}
        }
        let announced = self.announcing.kinds().into_iter().filter(|(_, backlog)| backlog.total > 0);
        fields(out, "announcing", announced.map(|(kind, backlog)| describe_backlog(kind, backlog)))?;
        if self.peers.is_empty() {
            return writeln!(out, "no peer is known; name one with --peer, or in config.toml");
        }
        writeln!(out, "{:<52}  {:<9}  {:>10}  {:>10}  share  agent", "peer", "state", "sent", "received")?;
        self.peers.iter().try_for_each(|peer| describe_peer(peer, out))
    }
}

fn describe_backlog(kind: &str, Backlog { total, waiting, undelivered }: Backlog) -> String {
    format!("{kind}: {total} in all, {waiting} waiting, {undelivered} undelivered")
}

fn describe_peer(peer: &KnownPeer, out: &mut dyn Write) -> io::Result<()> {
    let state = match peer {
        KnownPeer { banned: true, .. } => "banned",
        KnownPeer { relayed: true, .. } => "relayed",
        KnownPeer { connected: true, .. } => "connected",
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
