//! Taking part in a height as a validator.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warchain_common::{Digest, Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::Codec;

use super::contest::Candidate;
use super::context::proposer;
use super::engine::{Engine, Input, Phase};
use super::journal::{self, Journal};
use super::message::{Message, Pulse};
use super::{Disk, Replica};
use crate::chain::{CLOCK_TOLERANCE, Certificate, Draft, HASH, SignedVote, Submission, VoteKind};

const PROPOSE_TIME: Duration = Duration::from_secs(2);
/// For a proposer that has been silent for a while.
const ABSENT_PROPOSER_TIME: Duration = Duration::from_millis(200);
const VOTE_TIME: Duration = Duration::from_millis(200);
/// How long a proposer waits for the last block's remaining precommits, which show attendance.
const LATE_VOTES_TIME: Duration = Duration::from_millis(30);
/// How long peers that claim more blocks, and give none, can keep a validator from signing.
const CLAIM_TIME: Duration = Duration::from_secs(30);
/// How long after its start a validator waits for a silent one, which may hold its earlier votes.
const SLOW_PEER_TIME: Duration = Duration::from_secs(20);
/// Timeouts grow up to this round, to suit a slow network.
const LATEST_SLOWING_ROUND: u32 = 60;
/// The same for waits that cannot save their round. These decide how soon a halted chain heals.
const LATEST_PAUSING_ROUND: u32 = 8;
/// An engine is replaced after this many rounds, since it forgets none.
const ROUNDS_PER_ENGINE: u32 = 16;

/// A node's state as a validator.
pub(super) struct Voter {
    /// The journal on disk, until its height is reached and the engine takes it.
    pub journal: Option<Journal>,
    /// This key's votes for heights that are not reached yet, as peers have shown them.
    pub later_votes: Vec<SignedVote>,
    /// Whether there may be files of blocks that are no longer candidates.
    pub has_old_drafts: bool,
    /// Whether the repository is known to be a copy, which may lack what the key signed last.
    is_restored: bool,
    engine: Option<Engine>,
    waiting_since: BTreeMap<(u32, Phase), Instant>,
    settled_at: Instant,
    may_sign: bool,
}

impl Voter {
    pub fn new(journal: Option<Journal>, settled_at: Instant) -> Self {
        let (later_votes, has_old_drafts, is_restored, engine, waiting_since, may_sign) = Default::default();
        Self {
            journal,
            later_votes,
            has_old_drafts,
            is_restored,
            engine,
            waiting_since,
            settled_at,
            may_sign,
        }
    }

    pub fn is_voting(&self) -> bool {
        self.engine.is_some()
    }

    /// Whether a timeout is running. Without a quorum, none is.
    pub fn is_waiting(&self) -> bool {
        self.engine.as_ref().is_some_and(|engine| !engine.seat.waits.is_empty())
    }

    /// Tells whether it took part.
    pub fn end_height(&mut self) -> bool {
        self.waiting_since.clear();
        self.engine.take().is_some()
    }
}

impl<D: Disk> Replica<D> {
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

    /// Runs the engine as far as it goes, if this node is a validator.
    pub(super) fn vote(&mut self) -> Result<()> {
        self.complete_proposals(None)?;
        let Some(place) = self.place() else { return Ok(()) };
        let (own, height, now) = (self.key.public(), self.tip.height(), self.now);
        // One that is a quorum alone hears no pulses, and has only its peers' claims to go by.
        let is_alone = self.tip.validators().have_quorum(|key| *key == own);
        let may_be_behind = is_alone && self.is_behind() && now.instant < self.committed_at + CLAIM_TIME;
        self.voter.may_sign = self.voter.may_sign
            || (now.instant >= self.voter.settled_at
                && !may_be_behind
                && !self.awaits_slow_peer()
                && self.presence.clears(&own, height, self.tip.validators()));
        if self.presence.take_turn(now.instant, !self.voter.may_sign) {
            let pulse =
                Pulse::signed(&self.tip.chain().id(), &self.key, height, now.time, !self.voter.may_sign);
            self.peers.send_at(height, None, &Message::Pulse(pulse))?;
        }
        if !self.voter.is_voting() && (self.is_holding_back() || !self.has_work()) {
            return Ok(());
        }
        let mut engine = self.take_engine(place)?;
        while let Some(input) = self.next_input(&mut engine)? {
            engine.tell(input)?;
            for vote in std::mem::take(&mut engine.seat.said) {
                self.speak(Input::Vote(vote), vote.header)?;
            }
        }
        engine.seat.journal.save(&mut self.disk, &self.contest.log)?;
        let (decision, lock) = (engine.seat.decision.clone(), engine.seat.journal.lock());
        self.voter.engine = Some(engine);
        let is_whole = |header| self.contest.is_whole(&header, &self.supply);
        let is_lock_lost = lock.and_then(|vote| vote.header).is_some_and(|header| !is_whole(header));
        match decision {
            Some((round, header, votes)) if is_whole(header) => {
                self.commit(Certificate::new(HASH.cid(Codec::DagCbor, &header.0), round, votes))
            }
            _ if is_lock_lost && is_alone && self.peer_count() == 0 => Err(Error::Consensus(format!(
                "block {} was signed but is not here, as after a restore from an older backup. Another at that \
                 height would fork the chain, so fetch it from a peer, or run `warchain chain renew`",
                height + 1
            ))),
            _ => Ok(()),
        }
    }

    /// Comes after the journal is saved, which then no longer rests on the files that go.
    pub(super) fn forget_old_rounds(&mut self) -> Result<()> {
        let journal = self.voter.engine.as_ref().map(|it| &it.seat.journal).or(self.voter.journal.as_ref());
        self.prune_contest(journal.and_then(|it| it.lock()?.header));
        if self.voter.is_voting() && std::mem::take(&mut self.voter.has_old_drafts) {
            journal::remove_drafts_except(&mut self.disk, self.contest.candidates.keys())?;
        }
        Ok(())
    }

    pub(super) fn prune_contest(&mut self, lock: Option<Digest>) {
        let needed = lock.into_iter().chain(self.catch_up.certified());
        self.voter.has_old_drafts |= self.contest.prune(&self.supply, needed);
    }

    /// A peer that is behind has dropped the votes of this height, so it is not waited for.
    fn awaits_slow_peer(&self) -> bool {
        let may_hold_votes = |key: &PublicKey| {
            let mut links = self.peers.links.values().filter(|peer| peer.key == Some(*key)).peekable();
            match links.peek() {
                Some(_) => {
                    links.any(|peer| peer.status.is_none() || peer.height() >= Some(self.tip.height()))
                }
                None => self.voter.is_restored,
            }
        };
        let mut others =
            self.tip.validators().iter().map(|it| it.key).filter(|key| *key != self.key.public());
        self.now.instant < self.voter.settled_at + SLOW_PEER_TIME
            && others.any(|key| self.presence.first_height(&key).is_none() && may_hold_votes(&key))
    }

    /// Whether the clock contradicts every time that the next block could have.
    pub(super) fn waits_for_clock(&self) -> bool {
        let time_at = |height| Some(self.sealed_at(height).ok()??.header.time);
        self.tip.waits_for_clock(self.now.time, time_at)
    }

    /// An idle chain makes no blocks.
    fn has_work(&self) -> bool {
        let has_signed =
            self.voter.journal.as_ref().is_some_and(|it| it.held.height == self.tip.height() + 1);
        has_signed
            || !self.contest.log.is_empty()
            || (!self.waits_for_clock() && !self.selection().is_empty())
    }

    fn selection(&self) -> Vec<Submission> {
        self.pool.select(&self.tip, &self.supply, self.tip.next_time(self.now.time))
    }

    /// The running engine, or a new one where that is far behind, old, or has decided on a forgotten block.
    fn take_engine(&mut self, place: u16) -> Result<Engine> {
        let height = self.tip.height() + 1;
        let (journal, round) = match self.voter.engine.take() {
            Some(mut engine) => {
                self.adopt_own_votes(&mut engine.seat.journal, place);
                let seat = &engine.seat;
                if seat.journal.round() <= seat.round
                    && self.contest.round() <= seat.round + 1
                    && seat.round < engine.first_round + ROUNDS_PER_ENGINE
                    && seat.decision.is_none()
                {
                    return Ok(engine);
                }
                (engine.seat.journal, engine.seat.round)
            }
            None => {
                let journal = self.voter.journal.take().filter(|it| it.held.height == height);
                let mut journal = journal.unwrap_or_else(|| Journal::new(self.key.public(), height));
                self.adopt_own_votes(&mut journal, place);
                (journal, 0)
            }
        };
        self.contest.told = 0;
        let round = round.max(journal.round()).max(self.contest.round());
        Engine::start(&self.tip, &self.key, place, journal, round)
    }

    /// The next thing that the engine is to hear: a message, this node's own proposal, or a timeout.
    fn next_input(&mut self, Engine { seat, .. }: &mut Engine) -> Result<Option<Input>> {
        if seat.decision.is_some() {
            return Ok(None);
        }
        if seat.wants_header && self.contest.told == self.contest.log.len() {
            seat.wants_header = !self.propose(&mut seat.journal, seat.round)?;
        }
        if let Some(input) = self.contest.log.get(self.contest.told) {
            self.contest.told += 1;
            seat.polkas.clear();
            self.contest.polkas().for_each(|it| _ = seat.polkas.entry(it.header).or_insert(it.round));
            return Ok(Some(input.clone()));
        }
        self.voter.waiting_since.retain(|(round, _), _| *round >= seat.round);
        for phase in &seat.waits {
            let since = *self.voter.waiting_since.entry((seat.round, *phase)).or_insert(self.now.instant);
            // A new engine need not wait for a step at which the key has voted already.
            let has_voted = |kind| seat.journal.vote_in(seat.round, kind).is_some();
            let is_over = match phase {
                Phase::Propose => has_voted(VoteKind::Prevote) || has_voted(VoteKind::Precommit),
                Phase::Prevote => has_voted(VoteKind::Precommit),
                Phase::Precommit => false,
            };
            if is_over || self.now.instant >= since + self.timeout(*phase, seat.round) {
                return Ok(Some(Input::Timeout(*phase, seat.round)));
            }
        }
        Ok(None)
    }

    fn timeout(&self, phase: Phase, round: u32) -> Duration {
        let set = self.tip.validators();
        let proposer = set[proposer(set.len(), self.tip.height() + 1, round)].key;
        let (first, latest) = match phase {
            Phase::Propose if !self.present().contains(&proposer) => {
                (ABSENT_PROPOSER_TIME, LATEST_PAUSING_ROUND)
            }
            Phase::Propose if self.presence.is_asking(&proposer) => (PROPOSE_TIME, 0),
            Phase::Propose => (PROPOSE_TIME, LATEST_SLOWING_ROUND),
            Phase::Prevote => (VOTE_TIME, LATEST_SLOWING_ROUND),
            Phase::Precommit => (VOTE_TIME, LATEST_PAUSING_ROUND),
        };
        first + first * round.min(latest) / 2
    }

    /// Proposes the valid block again, or else a new one. Tells whether the round needs no more of this.
    fn propose(&mut self, journal: &mut Journal, round: u32) -> Result<bool> {
        if self.contest.proposals().any(|proposal| proposal.round == round) {
            return Ok(true);
        }
        let valid = self.contest.valid(&self.supply).filter(|polka| polka.round < round);
        let (locked, header) = match valid.map(|polka| (Some(polka.round), polka.header)) {
            Some(valid) => valid,
            None => match self.new_candidate(round)? {
                Some(header) => (None, header),
                None => return Ok(false),
            },
        };
        if let Some(proposal) =
            journal.sign_proposal(&self.tip.chain().id(), &self.key, round, locked, header)
        {
            let is_timely = self.contest.candidates[&header].draft.time.distance(self.now.time)
                <= CLOCK_TOLERANCE
                && !self.waits_for_clock();
            self.speak(Input::Proposal(proposal, is_timely || locked.is_some()), Some(header))?;
        }
        Ok(true)
    }

    /// With nothing to commit, a later round gets an empty block, since only a block ends a height.
    fn new_candidate(&mut self, round: u32) -> Result<Option<Digest>> {
        let (present, signed) = (self.present(), self.certificate.as_ref().map(|it| &it.votes));
        let is_due = |(place, key)| {
            present.contains(key) && signed.is_some_and(|it| it.iter().all(|vote| vote.0 != place))
        };
        let is_vote_due = (0..).zip(self.tip.signers().iter().map(|it| &it.key)).any(is_due);
        if is_vote_due && self.now.instant < self.committed_at + LATE_VOTES_TIME {
            return Ok(None);
        }
        let (time, submissions) = (self.tip.next_time(self.now.time), self.selection());
        if submissions.is_empty() && round == 0 {
            return Ok(None);
        }
        let draft = Draft { time, certificate: self.certificate.clone(), submissions };
        let step = self.tip.next(&draft)?;
        let header = Digest::in_cid(&step.tip.head());
        self.contest.candidates.entry(header).or_insert(Candidate { draft, step, is_saved: false });
        Ok(Some(header))
    }

    /// Queues what this key has signed for `header`. The journal is saved before any of it is handed out.
    fn speak(&mut self, input: Input, header: Option<Digest>) -> Result<()> {
        if let Some(header) = header.filter(|it| self.contest.is_whole(it, &self.supply))
            && !self.contest.candidates[&header].is_saved
        {
            let bundle = self.bundle(&header, usize::MAX)?;
            journal::save_draft(&mut self.disk, &header, &bundle)?;
            self.contest.candidates.entry(header).and_modify(|candidate| candidate.is_saved = true);
        }
        self.record(input, None)
    }
}
