//! What a replica does with each message, and as time passes.

mod block_sync;
mod commit;
mod equivocation;
mod gossip;
mod recovery;
mod submissions;
mod voting;

use std::time::Duration;

use warchain_common::{Code, Digest, Result};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_store::dag::cbor;

use crate::LedgerError::BrokenRule;
use crate::chain::{Chain, SignedHeader, Tip};
use crate::consensus::message::Message;
use crate::consensus::replica::{ALLOWANCE, peer_fault};
use crate::consensus::state::liveness::Liveness;
use crate::consensus::state::peers::{Peer, Peers};
use crate::consensus::state::voter::Voter;
use crate::consensus::wal::WriteAheadLog;
use crate::consensus::{ChainStorage, ClockReading, LinkId, Replica, ReplicaAction};

impl<S: ChainStorage> Replica<S> {
    /// Continues after `last`. It signs nothing during `settling`, so that peers can report their heights.
    pub fn new(
        storage: S,
        key: SecretKey,
        chain: Chain,
        last: Option<SignedHeader>,
        now: ClockReading,
        settling: Duration,
    ) -> Result<Self> {
        let certificate = last.as_ref().map(SignedHeader::certificate).transpose()?;
        let (tip, mut peers) = (Tip::read(&storage, chain, last.map(|it| it.header))?, Peers::default());
        let (wal, is_whole) = WriteAheadLog::read(&storage)?;
        if !is_whole {
            peers.notice(
                "the record of what this validator signed is damaged or cut short; going by what peers show of it".into(),
            );
        }
        let (mempool, offers, entry_pool, current, past_votes, sync) = Default::default();
        let mut replica = Self {
            voter: Voter::new(wal.filter(|it| it.held.key == key.public()), now.instant + settling),
            liveness: Liveness::new(now.instant),
            announced: tip.height(),
            committed_at: now.instant,
            storage,
            key,
            now,
            tip,
            certificate,
            peers,
            mempool,
            offers,
            entry_pool,
            current,
            past_votes,
            sync,
        };
        recovery::recover(&mut replica)?;
        Ok(replica)
    }

    /// `key` is the one that the peer proved to have when it connected.
    pub fn open(&mut self, link: LinkId, key: Option<PublicKey>) -> Result<()> {
        self.peers.links.insert(link, Peer { key, allowance: ALLOWANCE, ..Peer::default() });
        self.peers.send(link, &self.status())
    }

    /// Fails only if the disk does.
    pub fn receive(&mut self, link: LinkId, bytes: &[u8], now: ClockReading) -> Result<()> {
        self.now = now;
        let Some(peer) = self.peers.links.get(&link) else { return Ok(()) };
        let is_forked = peer.forked_at.is_some();
        let message = cbor::decode(bytes)
            .ok()
            .filter(|it| peer.status.is_some() || matches!(it, Message::Status { .. }));
        if is_forked
            && !matches!(message, Some(Message::Status { .. } | Message::WantBlock(_) | Message::Block(..)))
        {
            return Ok(());
        }
        let outcome = message
            .map_or_else(|| Err(BrokenRule.because("a message is malformed")), |it| self.handle(link, it));
        self.close_if_faulty(link, outcome)
    }

    /// Does what is due. All that the returned actions depend on is on disk.
    pub fn advance(&mut self, now: ClockReading) -> Result<Vec<ReplicaAction>> {
        self.now = now;
        block_sync::apply_blocks(self)?;
        self.storage.sync()?;
        voting::vote(self)?;
        voting::forget_old_rounds(self)?;
        self.storage.sync()?;
        if self.announced != self.tip.height() {
            self.announced = self.tip.height();
            self.peers.send_where(&self.status(), |_, _| true)?;
        }
        submissions::spread_offers(self)?;
        block_sync::ask_for_blocks(self)?;
        self.entry_pool.retain(|batch| self.mempool.contains(batch) || self.current.needs(batch));
        for (link, batch) in self.entry_pool.requests(now.instant) {
            self.peers.send(link, &Message::WantEntries(batch))?;
        }
        Ok(std::mem::take(&mut self.peers.actions))
    }

    fn handle(&mut self, link: LinkId, message: Message) -> Result<()> {
        match message {
            Message::Status { chain, height, head } => self.on_status(link, chain, height, head),
            Message::Offer(item) => submissions::on_offer(self, link, item),
            Message::Refusal(cid, reason) => submissions::on_refusal(self, link, cid, &reason),
            Message::WantEntries(batch) => submissions::send_entries(self, link, batch),
            Message::Entries(batch, Some(bytes)) => {
                self.entry_pool.receive(&batch, bytes).map_err(peer_fault)
            }
            Message::Entries(batch, None) => {
                self.entry_pool.give_up_on(link, Some(&batch));
                self.spend_allowance(link)
            }
            Message::WantBlock(height) => block_sync::send_block(self, link, height),
            Message::Block(block, wire) => block_sync::on_block(self, link, *block, wire),
            Message::Proposal(proposal, wire) => gossip::on_proposal(self, link, proposal, &wire),
            Message::Vote(vote) => gossip::on_vote(self, link, vote),
            Message::Polka(polka) => gossip::on_polka(self, link, polka),
            Message::Heartbeat(heartbeat) => gossip::on_heartbeat(self, link, heartbeat),
        }
    }

    fn status(&self) -> Message {
        let (chain, head) = (Digest::in_cid(&self.tip.chain().id()), Digest::in_cid(&self.tip.head()));
        Message::Status { chain, height: self.tip.height(), head }
    }

    fn on_status(&mut self, link: LinkId, chain: Digest, height: u64, head: Digest) -> Result<()> {
        BrokenRule.unless(chain == Digest::in_cid(&self.tip.chain().id()), "the peer is on another chain")?;
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        BrokenRule.unless(peer.status < Some(height), "the peer's ledger does not grow")?;
        let is_new = peer.status.replace(height).is_none();
        if peer.forked_at.is_some() || block_sync::look_for_fork(self, link, height, head)? {
            Ok(())
        } else if height == self.tip.height() {
            recovery::send_own_votes(self, link).and_then(|()| gossip::send_height_state(self, link))
        } else if is_new && height > self.tip.height() {
            equivocation::send_votes(self, link)
        } else if is_new {
            recovery::send_own_votes(self, link)
        } else {
            Ok(())
        }
    }
}
