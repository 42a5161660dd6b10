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
use crate::chain::{Chain, Sealed, Tip};
use crate::consensus::message::Message;
use crate::consensus::replica::{ALLOWANCE, as_fault};
use crate::consensus::state::liveness::Presence;
use crate::consensus::state::peers::{Peer, Peers};
use crate::consensus::state::voter::Voter;
use crate::consensus::wal::Journal;
use crate::consensus::{Action, Disk, Link, Moment, Replica};

impl<D: Disk> Replica<D> {
    /// Goes on from `last`. For `settling` it signs nothing, so that peers can say where they are.
    pub fn new(
        disk: D,
        key: SecretKey,
        chain: Chain,
        last: Option<Sealed>,
        now: Moment,
        settling: Duration,
    ) -> Result<Self> {
        let certificate = last.as_ref().map(Sealed::certificate).transpose()?;
        let (tip, mut peers) = (Tip::read(&disk, chain, last.map(|it| it.header))?, Peers::default());
        let (journal, is_whole) = Journal::read(&disk)?;
        if !is_whole {
            peers.notice(
                "the record of what this validator signed is damaged or cut short; going by what peers show of it".into(),
            );
        }
        let (pool, offers, supply, contest, past_votes, catch_up) = Default::default();
        let mut replica = Self {
            voter: Voter::new(journal.filter(|it| it.held.key == key.public()), now.instant + settling),
            presence: Presence::new(now.instant),
            announced: tip.height(),
            committed_at: now.instant,
            disk,
            key,
            now,
            tip,
            certificate,
            peers,
            pool,
            offers,
            supply,
            contest,
            past_votes,
            catch_up,
        };
        recovery::recall(&mut replica)?;
        Ok(replica)
    }

    /// `key` is the one that the peer proved to have when it connected.
    pub fn open(&mut self, link: Link, key: Option<PublicKey>) -> Result<()> {
        self.peers.links.insert(link, Peer { key, allowance: ALLOWANCE, ..Peer::default() });
        self.peers.send(link, &self.status())
    }

    /// Fails only if the disk does.
    pub fn receive(&mut self, link: Link, bytes: &[u8], now: Moment) -> Result<()> {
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
        self.blame(link, outcome)
    }

    /// Does what is due. All that is returned rests on what is durable.
    pub fn advance(&mut self, now: Moment) -> Result<Vec<Action>> {
        self.now = now;
        block_sync::apply_blocks(self)?;
        self.disk.sync()?;
        voting::vote(self)?;
        voting::forget_old_rounds(self)?;
        self.disk.sync()?;
        if self.announced != self.tip.height() {
            self.announced = self.tip.height();
            self.peers.send_where(&self.status(), |_, _| true)?;
        }
        submissions::spread_offers(self)?;
        block_sync::ask_for_blocks(self)?;
        self.supply.retain(|batch| self.pool.contains(batch) || self.contest.needs(batch));
        for (link, batch) in self.supply.requests(now.instant) {
            self.peers.send(link, &Message::WantEntries(batch))?;
        }
        Ok(std::mem::take(&mut self.peers.actions))
    }

    fn handle(&mut self, link: Link, message: Message) -> Result<()> {
        match message {
            Message::Status { chain, height, head } => self.on_status(link, chain, height, head),
            Message::Offer(parcel) => submissions::on_offer(self, link, parcel),
            Message::Refusal(cid, reason) => submissions::on_refusal(self, link, cid, &reason),
            Message::WantEntries(batch) => submissions::give_entries(self, link, batch),
            Message::Entries(batch, Some(bytes)) => self.supply.receive(&batch, bytes).map_err(as_fault),
            Message::Entries(batch, None) => {
                self.supply.give_up_on(link, Some(&batch));
                self.charge(link)
            }
            Message::WantBlock(height) => block_sync::give_block(self, link, height),
            Message::Block(block, bundle) => block_sync::on_block(self, link, *block, bundle),
            Message::Proposal(proposal, bundle) => gossip::on_proposal(self, link, proposal, &bundle),
            Message::Vote(vote) => gossip::on_vote(self, link, vote),
            Message::Polka(polka) => gossip::on_polka(self, link, polka),
            Message::Pulse(pulse) => gossip::on_pulse(self, link, pulse),
        }
    }

    fn status(&self) -> Message {
        let (chain, head) = (Digest::in_cid(&self.tip.chain().id()), Digest::in_cid(&self.tip.head()));
        Message::Status { chain, height: self.tip.height(), head }
    }

    fn on_status(&mut self, link: Link, chain: Digest, height: u64, head: Digest) -> Result<()> {
        BrokenRule.unless(chain == Digest::in_cid(&self.tip.chain().id()), "the peer is on another chain")?;
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        BrokenRule.unless(peer.status < Some(height), "the peer's ledger does not grow")?;
        let is_new = peer.status.replace(height).is_none();
        if peer.forked_at.is_some() || block_sync::look_for_fork(self, link, height, head)? {
            Ok(())
        } else if height == self.tip.height() {
            recovery::show_own_votes(self, link).and_then(|()| gossip::share_contest(self, link))
        } else if is_new && height > self.tip.height() {
            equivocation::show_votes(self, link)
        } else if is_new {
            recovery::show_own_votes(self, link)
        } else {
            Ok(())
        }
    }
}
