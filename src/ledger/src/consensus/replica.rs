//! One node's part in one chain: its state, and where each message goes.
//!
//! A message that no honest peer would send closes its link. It is refused by the cheapest check
//! that can tell, so forging it costs more than dropping it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use warchain_common::{Code, Digest, Error, ErrorKind, Result};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_store::Cid;

use crate::LedgerError::BrokenRule;
use crate::chain::{Certificate, Draft, Sealed, Submission, Tip};
use crate::consensus::message::Bundle;
use crate::consensus::state::block_sync::CatchUp;
use crate::consensus::state::entry_pool::Supply;
use crate::consensus::state::height::{Candidate, Contest};
use crate::consensus::state::liveness::Presence;
use crate::consensus::state::mempool::{Offers, Pool};
use crate::consensus::state::past_votes::PastVotes;
use crate::consensus::state::peers::{Peer, Peers};
use crate::consensus::state::voter::Voter;
use crate::consensus::{Action, Disk, Link, Moment};

const BUSY_GAP: Duration = Duration::from_millis(5);
const IDLE_GAP: Duration = Duration::from_millis(100);
/// How many refusals and unanswerable requests a link may cause between two rounds of offers.
pub(super) const ALLOWANCE: u32 = 8192;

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
    pub(super) announced: u64,
}

impl<D: Disk> Replica<D> {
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

    pub fn close(&mut self, link: Link) {
        self.peers.links.remove(&link);
        self.supply.give_up_on(link, None);
        self.catch_up.give_up_on(link);
    }

    /// Whether this node is a validator that holds back, since it may be behind.
    pub fn is_holding_back(&self) -> bool {
        let has_signed_later =
            self.voter.journal.as_ref().is_some_and(|it| it.held.height > self.tip.height() + 1);
        self.place().is_some() && (!self.voter.may_sign || has_signed_later)
    }

    /// Makes it wait for every validator before it signs, and not just for those that it has links to.
    pub fn mark_as_restored(&mut self) {
        self.voter.is_restored = true;
    }

    /// Whether it has heard enough, since its start, to sign.
    pub fn may_sign(&self) -> bool {
        self.voter.may_sign
    }

    pub(super) fn place(&self) -> Option<u16> {
        self.tip.validators().place_of(&self.key.public())
    }

    pub(super) fn prune_contest(&mut self, lock: Option<Digest>) {
        let needed = lock.into_iter().chain(self.catch_up.certified());
        self.voter.has_old_drafts |= self.contest.prune(&self.supply, needed);
    }

    pub(super) fn sealed_at(&self, height: u64) -> Result<Option<Sealed>> {
        self.disk
            .certificate_at(height)?
            .map(|certificate| Sealed::read(&self.disk, &certificate))
            .transpose()
    }

    pub fn is_offering(&self, cid: &Cid) -> bool {
        self.offers.own.contains_key(cid)
    }

    pub fn has_room_for(&self, submission: &Submission) -> bool {
        self.pool.contains(&submission.cid()) || self.pool.has_room_for(submission)
    }

    /// Offers one of this node's own until it is committed or withdrawn. The roll is not asked,
    /// since the ledger here may be behind.
    pub fn submit(&mut self, submission: Submission, entries: Option<Bytes>) -> Result<()> {
        self.supply.add(&submission, entries, None, false)?;
        self.offers.own.insert(submission.cid(), None);
        if !self.pool.contains(&submission.cid()) {
            self.pool.insert(submission);
        }
        Ok(())
    }

    pub fn withdraw(&mut self, cid: &Cid) {
        self.offers.own.remove(cid);
        self.pool.retain(|it| it.cid() != *cid);
    }

    /// The height of one of this node's own ballots, once.
    pub fn take_height_of(&mut self, ballot: &Cid) -> Option<u64> {
        self.offers.committed.remove(ballot)
    }

    /// Why a peer did not take one of this node's own.
    pub fn refusal(&self, cid: &Cid) -> Option<&str> {
        self.offers.own.get(cid)?.as_deref()
    }

    /// Why the next block could not hold `submission`, as far as is known here.
    pub fn objection(&self, submission: &Submission) -> Option<Error> {
        let (time, latest) =
            (self.tip.next_time(self.now.time), self.supply.get(&submission.cid()).and_then(|it| it.1));
        submission.apply(self.tip.roll(), self.tip.height() + 1, time).and(Draft::admits(time, latest)).err()
    }

    /// Closes `link` if `outcome` shows that it broke a rule. Any other failure is this node's.
    pub(super) fn blame(&mut self, link: Link, outcome: Result<()>) -> Result<()> {
        let Some(cause) = outcome.as_ref().err().filter(|it| it.kind() == Some(ErrorKind::Unproven)) else {
            return outcome;
        };
        tracing::debug!(link, %cause, "closing the link to a faulty peer");
        self.close(link);
        self.peers.actions.push(Action::Close(link));
        Ok(())
    }

    /// Counts a message that an honest peer sends now and then.
    pub(super) fn charge(&mut self, link: Link) -> Result<()> {
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        peer.allowance = peer.allowance.saturating_sub(1);
        BrokenRule.unless(peer.allowance > 0, "the peer sends too much that is of no use")
    }

    /// Checks a draft for the next height, unless that is done, and notes who has its entries.
    pub(super) fn consider(&mut self, header: Digest, bundle: &Bundle, holder: Option<Link>) -> Result<()> {
        let mut new = None;
        if !self.contest.candidates.contains_key(&header) {
            let draft = bundle.draft().map_err(as_fault)?;
            let step = self.tip.next(&draft).map_err(as_fault)?;
            BrokenRule
                .unless(Digest::in_cid(&step.tip.head()) == header, "a draft does not give its header")?;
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
}

/// For work on a peer's bytes alone, which cannot fail by this node's fault.
pub(super) fn as_fault(error: Error) -> Error {
    BrokenRule.because(error)
}
