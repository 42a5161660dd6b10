//! The links of a replica, what is known of their other ends, and what is to be sent on them.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use warchain_common::Result;
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;
use warchain_store::dag::cbor;

use crate::chain::SignedVote;
use crate::consensus::message::Message;

/// Names a link. It delivers in order until it closes.
pub type LinkId = u64;

#[derive(Debug)]
pub enum ReplicaAction {
    Send(LinkId, Bytes),
    /// The peer is on another chain, or has broken the protocol.
    Close(LinkId),
    Notice(String),
}

#[derive(Default)]
pub(crate) struct Peer {
    pub key: Option<PublicKey>,
    /// The height that it claims, if it has sent one.
    pub status: Option<u64>,
    /// Whether it failed to give the blocks that it claims.
    pub is_unreliable: bool,
    /// The height at which its ledger differs from this one. It is then asked for that block alone.
    pub forked_at: Option<u64>,
    /// The submissions that it is known to have been offered.
    pub offered: HashSet<Cid>,
    /// How many more requests it may make.
    pub allowance: u32,
    /// Its last votes, not checked yet, if they are all of one round that is far ahead.
    pub far_votes: Vec<SignedVote>,
}

impl Peer {
    /// Its height, unless it is on a fork.
    pub fn height(&self) -> Option<u64> {
        self.status.filter(|_| self.forked_at.is_none())
    }
}

#[derive(Default)]
pub(crate) struct Peers {
    pub links: BTreeMap<LinkId, Peer>,
    pub actions: Vec<ReplicaAction>,
}

impl Peers {
    pub fn send(&mut self, link: LinkId, message: &Message) -> Result<()> {
        self.send_where(message, |it, _| it == link)
    }

    /// Sends to those whose ledger ends at `height`. The others get it when theirs does.
    pub fn send_at(&mut self, height: u64, except: Option<LinkId>, message: &Message) -> Result<()> {
        self.send_where(message, |link, peer| peer.height() == Some(height) && Some(link) != except)
    }

    pub fn send_where(&mut self, message: &Message, is_for: impl Fn(LinkId, &Peer) -> bool) -> Result<()> {
        let links = Vec::from_iter(self.links.iter().filter(|(link, peer)| is_for(**link, peer)));
        if !links.is_empty() {
            let bytes = Bytes::from(cbor::encode(message)?);
            self.actions.extend(links.into_iter().map(|(link, _)| ReplicaAction::Send(*link, bytes.clone())));
        }
        Ok(())
    }

    pub fn notice(&mut self, message: String) {
        self.actions.push(ReplicaAction::Notice(message));
    }

    /// Whether a peer claims more than `height` blocks, and has not failed to give them.
    pub fn any_is_ahead_of(&self, height: u64) -> bool {
        self.links.values().any(|peer| !peer.is_unreliable && peer.height() > Some(height))
    }
}
