//! The state of a replica, and the operations that all handlers share.
//!
//! A message that no honest peer would send closes its link. The cheapest checks come first, so forging a message
//! costs more than dropping it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use warchain_common::{Code, Digest, Error, ErrorKind, Result};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_store::Cid;

use crate::LedgerError::BrokenRule;
use crate::chain::{BlockDraft, QuorumCertificate, SignedHeader, Submission, Tip};
use crate::consensus::message::WireDraft;
use crate::consensus::state::block_sync::BlockSync;
use crate::consensus::state::entry_pool::EntryPool;
use crate::consensus::state::height::{Candidate, HeightState};
use crate::consensus::state::liveness::Liveness;
use crate::consensus::state::mempool::{Mempool, OwnSubmissions};
use crate::consensus::state::past_votes::PastVotes;
use crate::consensus::state::peers::{Peer, Peers};
use crate::consensus::state::voter::Voter;
use crate::consensus::{ChainStorage, ClockReading, LinkId, ReplicaAction};

const BUSY_INTERVAL: Duration = Duration::from_millis(5);
const IDLE_INTERVAL: Duration = Duration::from_millis(100);
/// How many refusals and unanswerable requests a link may cause between two rounds of offers.
pub(super) const ALLOWANCE: u32 = 8192;

pub struct Replica<S> {
    pub storage: S,
    pub(super) key: SecretKey,
    pub(super) now: ClockReading,
    pub(super) tip: Tip,
    /// The last block's certificate, which grows as late precommits come.
    pub(super) certificate: Option<QuorumCertificate>,
    pub(super) committed_at: Instant,
    pub(super) peers: Peers,
    pub(super) mempool: Mempool,
    pub(super) offers: OwnSubmissions,
    pub(super) entry_pool: EntryPool,
    pub(super) current: HeightState,
    pub(super) past_votes: PastVotes,
    pub(super) sync: BlockSync,
    pub(super) liveness: Liveness,
    pub(super) voter: Voter,
    /// The height that the peers were last told.
    pub(super) announced: u64,
}

impl<S: ChainStorage> Replica<S> {
    pub fn tip(&self) -> &Tip {
        &self.tip
    }

    /// How many rounds of the next block have failed.
    pub fn round(&self) -> u32 {
        self.current.round()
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
    pub fn peers_have_tip(&self) -> bool {
        self.peers.links.values().filter_map(Peer::height).all(|height| height >= self.tip.height())
    }

    /// This node, the validators that were heard lately, and the peers that keep up.
    pub fn present(&self) -> HashSet<PublicKey> {
        let validators = self.tip.validators().iter().map(|it| it.key);
        let running = validators.filter(|it| self.liveness.is_running(it, self.now.instant));
        // A link can be dead for a minute before that is noticed.
        let has_no_heartbeat =
            |key: &PublicKey| self.tip.validators().index_of(key).is_none() || !self.liveness.has_heard(key);
        let level =
            self.peers.links.values().filter(|it| it.height() >= Some(self.tip.height().saturating_sub(2)));
        running
            .chain(level.filter_map(|peer| peer.key).filter(has_no_heartbeat))
            .chain([self.key.public()])
            .collect()
    }

    /// The validators whose clocks differ from this one, and by how much.
    pub fn wrong_clocks(&self) -> Vec<(PublicKey, Duration)> {
        self.liveness.wrong_clocks(self.now).collect()
    }

    /// How long the caller may wait before it calls [`Replica::advance`] again.
    pub fn poll_interval(&self) -> Duration {
        let is_busy = self.voter.is_waiting() || self.now.instant < self.committed_at + IDLE_INTERVAL;
        if is_busy { BUSY_INTERVAL } else { IDLE_INTERVAL }
    }

    pub fn close(&mut self, link: LinkId) {
        self.peers.links.remove(&link);
        self.entry_pool.give_up_on(link, None);
        self.sync.give_up_on(link);
    }

    /// Whether this node is a validator that holds back, since it may be behind.
    pub fn is_holding_back(&self) -> bool {
        let has_signed_later =
            self.voter.wal.as_ref().is_some_and(|it| it.held.height > self.tip.height() + 1);
        self.own_index().is_some() && (!self.voter.may_sign || has_signed_later)
    }

    /// Makes it wait for every validator before it signs, and not only for those that it is connected to.
    pub fn mark_as_restored(&mut self) {
        self.voter.is_restored = true;
    }

    /// Whether it has heard enough, since its start, to sign.
    pub fn may_sign(&self) -> bool {
        self.voter.may_sign
    }

    pub(super) fn own_index(&self) -> Option<u16> {
        self.tip.validators().index_of(&self.key.public())
    }

    pub(super) fn prune_rounds(&mut self, lock: Option<Digest>) {
        let needed = lock.into_iter().chain(self.sync.certified());
        self.voter.has_old_drafts |= self.current.prune(&self.entry_pool, needed);
    }

    pub(super) fn header_at(&self, height: u64) -> Result<Option<SignedHeader>> {
        self.storage
            .certificate_at(height)?
            .map(|certificate| SignedHeader::read(&self.storage, &certificate))
            .transpose()
    }

    pub fn is_offering(&self, cid: &Cid) -> bool {
        self.offers.own.contains_key(cid)
    }

    pub fn has_room_for(&self, submission: &Submission) -> bool {
        self.mempool.contains(&submission.cid()) || self.mempool.has_room_for(submission)
    }

    /// Offers a submission of this node until it is committed or withdrawn. Membership is not checked, since the
    /// ledger here may be behind.
    pub fn submit(&mut self, submission: Submission, entries: Option<Bytes>) -> Result<()> {
        self.entry_pool.add(&submission, entries, None, false)?;
        self.offers.own.insert(submission.cid(), None);
        if !self.mempool.contains(&submission.cid()) {
            self.mempool.insert(submission);
        }
        Ok(())
    }

    pub fn withdraw(&mut self, cid: &Cid) {
        self.offers.own.remove(cid);
        self.mempool.retain(|it| it.cid() != *cid);
    }

    /// The height at which a ballot of this node was committed. It is returned only once.
    pub fn take_height_of(&mut self, ballot: &Cid) -> Option<u64> {
        self.offers.committed.remove(ballot)
    }

    pub fn refusal(&self, cid: &Cid) -> Option<&str> {
        self.offers.own.get(cid)?.as_deref()
    }

    /// Why the next block could not hold `submission`, as far as is known here.
    pub fn rejection(&self, submission: &Submission) -> Option<Error> {
        let (time, latest) = (self.tip.next_time(self.now.time), self.entry_pool.latest_time(submission));
        submission
            .apply(self.tip.membership(), self.tip.height() + 1, time)
            .and(BlockDraft::admits(time, latest))
            .err()
    }

    /// Closes `link` if `outcome` shows that it broke a rule. Any other failure is this node's.
    pub(super) fn close_if_faulty(&mut self, link: LinkId, outcome: Result<()>) -> Result<()> {
        let Some(cause) = outcome.as_ref().err().filter(|it| it.kind() == Some(ErrorKind::Unproven)) else {
            return outcome;
        };
        tracing::debug!(link, %cause, "closing the link to a faulty peer");
        self.close(link);
        self.peers.actions.push(ReplicaAction::Close(link));
        Ok(())
    }

    /// Counts a useless message, which an honest peer sends only now and then. Too many close the link.
    pub(super) fn spend_allowance(&mut self, link: LinkId) -> Result<()> {
        let Some(peer) = self.peers.links.get_mut(&link) else { return Ok(()) };
        peer.allowance = peer.allowance.saturating_sub(1);
        BrokenRule.unless(peer.allowance > 0, "the peer sends too much that is of no use")
    }

    /// Checks a draft for the next height, unless that is done, and notes who has its entries.
    pub(super) fn add_candidate(
        &mut self,
        header: Digest,
        wire: &WireDraft,
        holder: Option<LinkId>,
    ) -> Result<()> {
        let mut new = None;
        if !self.current.candidates.contains_key(&header) {
            let draft = wire.draft().map_err(peer_fault)?;
            let step = self.tip.next(&draft).map_err(peer_fault)?;
            BrokenRule
                .unless(Digest::in_cid(&step.tip.head()) == header, "a draft does not give its header")?;
            self.tip.check(&draft, |slot| Ok(self.storage.height_of(slot)?.is_some()))?;
            new = Some(Candidate { draft, step, is_saved: false });
        }
        let draft = &new.as_ref().unwrap_or_else(|| &self.current.candidates[&header]).draft;
        for (submission, item) in draft.submissions.iter().zip(&wire.items) {
            self.entry_pool.add(submission, item.1.clone(), holder, true).map_err(peer_fault)?;
        }
        self.current.candidates.extend(new.map(|candidate| (header, candidate)));
        Ok(())
    }
}

/// Makes any error count as the peer's fault. Use it only for work on the peer's bytes alone.
pub(super) fn peer_fault(error: Error) -> Error {
    BrokenRule.because(error)
}
