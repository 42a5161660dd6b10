//! One node's part in one chain: its state, and where each message goes.
//!
//! A message that no honest peer would send closes its link. It is refused by the cheapest check
//! that can tell, so forging it costs more than dropping it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use warchain_common::error::require;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_store::dag::cbor;

use super::catch_up::CatchUp;
use super::contest::{Candidate, Contest};
use super::journal::{self, Journal};
use super::message::{Bundle, Message};
use super::misconduct::PastVotes;
use super::offers::Offers;
use super::peers::{Peer, Peers};
use super::pool::Pool;
use super::presence::Presence;
use super::supply::Supply;
use super::voting::Voter;
use super::{Action, Disk, Link};
use crate::chain::{Certificate, Chain, Sealed, Submission, Tip};

const BUSY_GAP: Duration = Duration::from_millis(5);
const IDLE_GAP: Duration = Duration::from_millis(100);
/// How many refusals and unanswerable requests a link may cause between two rounds of offers.
pub(super) const ALLOWANCE: u32 = 8192;

/// The time by the calendar, and by a clock that nobody sets.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    pub instant: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { time: Time::now(), instant: Instant::now() }
    }
}

pub struct Replica<D> {
    pub disk: D,
    pub(super) key: SecretKey,
    pub(super) now: Moment,
    pub(super) tip: Tip,
    /// The last block's certificate, which grows as late precommits come.
    pub(super) certificate: Option<Certificate>,
    pub(super) committed_at: Instant,
    pub(super) peers: Peers,
    pub(super) pool: Pool,
    pub(super) offers: Offers,
    pub(super) supply: Supply,
    pub(super) contest: Contest,
    pub(super) past_votes: PastVotes,
    pub(super) catch_up: CatchUp,
    pub(super) presence: Presence,
    pub(super) voter: Voter,
    /// The height that the peers were last told.
    announced: u64,
}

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
        replica.recall()?;
        Ok(replica)
    }

    pub fn tip(&self) -> &Tip {
        &self.tip
    }

    /// How many rounds of the next block have failed.
    pub fn round(&self) -> u32 {
        self.contest.round()
    }

    /// How many links are on this chain.
    pub fn peer_count(&self) -> usize {
        self.peers.links.values().filter_map(Peer::height).count()
    }

    /// Whether a peer claims blocks that are not here yet.
    pub fn is_behind(&self) -> bool {
        self.peers.any_is_ahead_of(self.tip.height())
    }

    /// Whether every peer has said that it has the last block.
    pub fn is_echoed(&self) -> bool {
        self.peers.links.values().filter_map(Peer::height).all(|height| height >= self.tip.height())
    }

    /// This node, the validators that were heard lately, and the peers that keep up.
    pub fn present(&self) -> HashSet<PublicKey> {
        let running = self
            .tip
            .validators()
            .iter()
            .map(|it| it.key)
            .filter(|it| self.presence.is_running(it, self.now.instant));
        // A link can be dead for a minute before that is noticed.
        let has_no_pulse =
            |key: &PublicKey| self.tip.validators().place_of(key).is_none() || !self.presence.has_heard(key);
        let level =
            self.peers.links.values().filter(|it| it.height() >= Some(self.tip.height().saturating_sub(2)));
        running
            .chain(level.filter_map(|peer| peer.key).filter(has_no_pulse))
            .chain([self.key.public()])
            .collect()
    }

    /// The validators whose clocks differ from this one, and by how much.
    pub fn wrong_clocks(&self) -> Vec<(PublicKey, Duration)> {
        self.presence.wrong_clocks(self.now).collect()
    }

    /// How long the caller may wait before it calls [`Replica::advance`] again.
    pub fn patience(&self) -> Duration {
        let is_busy = self.voter.is_waiting() || self.now.instant < self.committed_at + IDLE_GAP;
        if is_busy { BUSY_GAP } else { IDLE_GAP }
    }

    /// `key` is the one that the peer proved to have when it connected.
    pub fn open(&mut self, link: Link, key: Option<PublicKey>) -> Result<()> {
        self.peers.links.insert(link, Peer { key, allowance: ALLOWANCE, ..Peer::default() });
        self.peers.send(link, &self.status())
    }

    pub fn close(&mut self, link: Link) {
        self.peers.links.remove(&link);
        self.supply.give_up_on(link, None);
        self.catch_up.give_up_on(link);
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
        let outcome =
            message.map_or_else(|| require(false, "a message is malformed"), |it| self.handle(link, it));
        self.blame(link, outcome)
    }

    /// Does what is due. All that is returned rests on what is durable.
    pub fn advance(&mut self, now: Moment) -> Result<Vec<Action>> {
        self.now = now;
        self.apply_blocks()?;
        self.disk.sync()?;
        self.vote()?;
        self.forget_old_rounds()?;
        self.disk.sync()?;
        if self.announced != self.tip.height() {
            self.announced = self.tip.height();
            self.peers.send_where(&self.status(), |_, _| true)?;
        }
        self.spread_offers()?;
        self.ask_for_blocks()?;
        self.supply.retain(|batch| self.pool.contains(batch) || self.contest.needs(batch));
        for (link, batch) in self.supply.requests(now.instant) {
            self.peers.send(link, &Message::WantEntries(batch))?;
        }
        Ok(std::mem::take(&mut self.peers.actions))
    }

    fn handle(&mut self, link: Link, message: Message) -> Result<()> {
        match message {
            Message::Status { chain, height, head } => self.on_status(link, chain, height, head),
            Message::Offer(parcel) => self.on_offer(link, parcel),
            Message::Refusal(cid, reason) => self.on_refusal(link, cid, &reason),
            Message::WantEntries(batch) => self.give_entries(link, batch),
            Message::Entries(batch, Some(bytes)) => self.supply.receive(&batch, bytes).map_err(as_fault),
            Message::Entries(batch, None) => {
                self.supply.give_up_on(link, Some(&batch));
                self.charge(link)
            }
            Message::WantBlock(height) => self.give_block(link, height),
            Message::Block(block, bundle) => self.on_block(link, *block, bundle),
            Message::Proposal(proposal, bundle) => self.on_proposal(link, proposal, &bundle),
            Message::Vote(vote) => self.on_vote(link, vote),
            Message::Polka(polka) => self.on_polka(link, polka),
            Message::Pulse(pulse) => self.on_pulse(link, pulse),
        }
    }

    /// Closes `link` if `outcome` shows that it broke a rule. Any other failure is this node's.
    pub(super) fn blame(&mut self, link: Link, outcome: Result<()>) -> Result<()> {
        let Err(Error::Unproven(_)) = outcome else { return outcome };
        self.close(link);
        self.peers.actions.push(Action::Close(link));
        Ok(())
    }

    /// Counts a message that an honest peer sends now and then.
    pub(super) fn charge(&mut self, link: Link) -> Result<()> {
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        peer.allowance = peer.allowance.saturating_sub(1);
        require(peer.allowance > 0, "the peer sends too much that is of no use")
    }

    fn status(&self) -> Message {
        let (chain, head) = (Digest::in_cid(&self.tip.chain().id()), Digest::in_cid(&self.tip.head()));
        Message::Status { chain, height: self.tip.height(), head }
    }

    fn on_status(&mut self, link: Link, chain: Digest, height: u64, head: Digest) -> Result<()> {
        require(chain == Digest::in_cid(&self.tip.chain().id()), "the peer is on another chain")?;
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        require(peer.status < Some(height), "the peer's ledger does not grow")?;
        let is_new = peer.status.replace(height).is_none();
        if peer.forked_at.is_some() || self.look_for_fork(link, height, head)? {
            Ok(())
        } else if height == self.tip.height() {
            self.show_own_votes(link).and_then(|()| self.share_contest(link))
        } else if is_new && height > self.tip.height() {
            self.show_votes(link)
        } else if is_new {
            self.show_own_votes(link)
        } else {
            Ok(())
        }
    }

    /// Checks a draft for the next height, unless that is done, and notes who has its entries.
    pub(super) fn consider(&mut self, header: Digest, bundle: &Bundle, holder: Option<Link>) -> Result<()> {
        let mut new = None;
        if !self.contest.candidates.contains_key(&header) {
            let draft = bundle.draft().map_err(as_fault)?;
            let step = self.tip.next(&draft).map_err(as_fault)?;
            require(Digest::in_cid(&step.tip.head()) == header, "a draft does not give its header")?;
            self.tip.check(&draft, |slot| Ok(self.disk.height_of(slot)?.is_some()))?;
            new = Some(Candidate { draft, step, is_saved: false });
        }
        let draft = &new.as_ref().unwrap_or_else(|| &self.contest.candidates[&header]).draft;
        for (submission, parcel) in draft.submissions.iter().zip(&bundle.parcels) {
            self.supply.add(submission, parcel.1.clone(), holder, true).map_err(as_fault)?;
        }
        self.contest.candidates.extend(new.map(|candidate| (header, candidate)));
        Ok(())
    }

    /// Appends a candidate that is complete and final.
    pub(super) fn commit(&mut self, certificate: Certificate) -> Result<()> {
        let mut ended = std::mem::take(&mut self.contest);
        let Some(Candidate { draft, step, .. }) =
            ended.candidates.remove(&Digest::in_cid(&certificate.header))
        else {
            return Err(Error::Consensus("a block was decided that is not at hand".into()));
        };
        let entries =
            draft.submissions.iter().filter_map(|it| Some(self.supply.entries(it)?.block().clone()));
        let slots = Vec::from_iter(draft.submissions.iter().filter_map(Submission::slot));
        self.disk.append(
            step.tip.height(),
            &certificate,
            slots.clone(),
            entries.chain(step.blocks).collect(),
        )?;
        let before = std::mem::replace(&mut self.tip, step.tip);
        (self.certificate, self.committed_at) = (Some(certificate), self.now.instant);
        ended.votes().for_each(|vote| self.complete_certificate(&vote));
        self.past_votes.extend(ended.votes(), before.validators());
        if self.voter.end_height() {
            self.disk.sync()?;
            journal::remove_drafts_except(&mut self.disk, [])?;
        }
        self.tell_changes(&before);
        self.prune_pool(&draft.submissions, &slots);
        self.recall()
    }

    fn tell_changes(&mut self, before: &Tip) {
        let (height, members) = (self.tip.height(), &self.tip.roll().members);
        for member in members.iter().filter(|member| member.slashed == Some(height)) {
            self.peers.notice(format!(
                "{} voted twice, and lost its stake at height {height}",
                member.key.named(&member.name)
            ));
        }
        let stake = |tip: &Tip| tip.validators().stake_of(|key| *key == self.key.public());
        let own = self.key.public();
        if members.iter().any(|it| it.former.contains(&own)) && before.roll().author(&own).is_ok() {
            self.peers.notice("this node's key is rotated; stop it, and run `warchain key switch`".into());
        } else if stake(before) != stake(&self.tip) {
            self.peers.notice(format!(
                "this node's stake is {} from height {}",
                stake(&self.tip),
                height + 1
            ));
        }
    }
}

/// For work on a peer's bytes alone, which cannot fail by this node's fault.
pub(super) fn as_fault(error: Error) -> Error {
    Error::Unproven(error.to_string())
}
