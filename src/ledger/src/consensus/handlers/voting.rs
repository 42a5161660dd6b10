//! Taking part in a height as a validator.

use std::time::Duration;

use warchain_common::{Code, Digest, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::Codec;

use super::{commit, gossip, recovery};
use crate::LedgerError::ConsensusFailed;
use crate::chain::{CLOCK_TOLERANCE, Certificate, Draft, HASH, Submission, VoteKind};
use crate::consensus::input::{Input, Phase};
use crate::consensus::malachite::engine::Engine;
use crate::consensus::message::{Message, Pulse};
use crate::consensus::state::height::Candidate;
use crate::consensus::wal::{self, Journal};
use crate::consensus::{Disk, Replica, proposer};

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

/// Runs the engine as far as it goes, if this node is a validator.
pub fn vote(replica: &mut Replica<impl Disk>) -> Result<()> {
    gossip::complete_proposals(replica, None)?;
    let Some(place) = replica.place() else { return Ok(()) };
    let (own, height, now) = (replica.key.public(), replica.tip.height(), replica.now);
    // One that is a quorum alone hears no pulses, and has only its peers' claims to go by.
    let is_alone = replica.tip.validators().have_quorum(|key| *key == own);
    let may_be_behind = is_alone && replica.is_behind() && now.instant < replica.committed_at + CLAIM_TIME;
    replica.voter.may_sign = replica.voter.may_sign
        || (now.instant >= replica.voter.settled_at
            && !may_be_behind
            && !awaits_slow_peer(replica)
            && replica.presence.clears(&own, height, replica.tip.validators()));
    if replica.presence.take_turn(now.instant, !replica.voter.may_sign) {
        let pulse =
            Pulse::signed(&replica.tip.chain().id(), &replica.key, height, now.time, !replica.voter.may_sign);
        replica.peers.send_at(height, None, &Message::Pulse(pulse))?;
    }
    if !replica.voter.is_voting() && (replica.is_holding_back() || !has_work(replica)) {
        return Ok(());
    }
    let mut engine = take_engine(replica, place)?;
    while let Some(input) = next_input(replica, &mut engine)? {
        engine.tell(input)?;
        for vote in std::mem::take(&mut engine.seat.said) {
            speak(replica, Input::Vote(vote), vote.header)?;
        }
    }
    engine.seat.journal.save(&mut replica.disk, &replica.contest.log)?;
    let (decision, lock) = (engine.seat.decision.clone(), engine.seat.journal.lock());
    replica.voter.engine = Some(engine);
    let is_whole = |header| replica.contest.is_whole(&header, &replica.supply);
    let is_lock_lost = lock.and_then(|vote| vote.header).is_some_and(|header| !is_whole(header));
    match decision {
        Some((round, header, votes)) if is_whole(header) => {
            commit::commit(replica, Certificate::new(HASH.cid(Codec::DagCbor, &header.0), round, votes))
        }
        _ if is_lock_lost && is_alone && replica.peer_count() == 0 => Err(ConsensusFailed.because(format!(
            "block {} was signed but is not here, as after a restore from an older backup. Another at that \
                 height would fork the chain, so fetch it from a peer, or run `warchain chain renew`",
            height + 1
        ))),
        _ => Ok(()),
    }
}

/// Comes after the journal is saved, which then no longer rests on the files that go.
pub fn forget_old_rounds(replica: &mut Replica<impl Disk>) -> Result<()> {
    let journal = replica.voter.engine.as_ref().map(|it| &it.seat.journal).or(replica.voter.journal.as_ref());
    replica.prune_contest(journal.and_then(|it| it.lock()?.header));
    if replica.voter.is_voting() && std::mem::take(&mut replica.voter.has_old_drafts) {
        wal::remove_drafts_except(&mut replica.disk, replica.contest.candidates.keys())?;
    }
    Ok(())
}

/// A peer that is behind has dropped the votes of this height, so it is not waited for.
fn awaits_slow_peer(replica: &Replica<impl Disk>) -> bool {
    let may_hold_votes = |key: &PublicKey| {
        let mut links = replica.peers.links.values().filter(|peer| peer.key == Some(*key)).peekable();
        match links.peek() {
            Some(_) => links.any(|peer| peer.status.is_none() || peer.height() >= Some(replica.tip.height())),
            None => replica.voter.is_restored,
        }
    };
    let mut others =
        replica.tip.validators().iter().map(|it| it.key).filter(|key| *key != replica.key.public());
    replica.now.instant < replica.voter.settled_at + SLOW_PEER_TIME
        && others.any(|key| replica.presence.first_height(&key).is_none() && may_hold_votes(&key))
}

/// Whether the clock contradicts every time that the next block could have.
pub fn waits_for_clock(replica: &Replica<impl Disk>) -> bool {
    let time_at = |height| Some(replica.sealed_at(height).ok()??.header.time);
    replica.tip.waits_for_clock(replica.now.time, time_at)
}

/// An idle chain makes no blocks.
fn has_work(replica: &Replica<impl Disk>) -> bool {
    let has_signed =
        replica.voter.journal.as_ref().is_some_and(|it| it.held.height == replica.tip.height() + 1);
    has_signed
        || !replica.contest.log.is_empty()
        || (!waits_for_clock(replica) && !selection(replica).is_empty())
}

fn selection(replica: &Replica<impl Disk>) -> Vec<Submission> {
    replica.pool.select(&replica.tip, &replica.supply, replica.tip.next_time(replica.now.time))
}

/// The running engine, or a new one where that is far behind, old, or has decided on a forgotten block.
fn take_engine(replica: &mut Replica<impl Disk>, place: u16) -> Result<Engine> {
    let height = replica.tip.height() + 1;
    let (journal, round) = match replica.voter.engine.take() {
        Some(mut engine) => {
            recovery::adopt_own_votes(replica, &mut engine.seat.journal, place);
            let seat = &engine.seat;
            if seat.journal.round() <= seat.round
                && replica.contest.round() <= seat.round + 1
                && seat.round < engine.first_round + ROUNDS_PER_ENGINE
                && seat.decision.is_none()
            {
                return Ok(engine);
            }
            (engine.seat.journal, engine.seat.round)
        }
        None => {
            let journal = replica.voter.journal.take().filter(|it| it.held.height == height);
            let mut journal = journal.unwrap_or_else(|| Journal::new(replica.key.public(), height));
            recovery::adopt_own_votes(replica, &mut journal, place);
            (journal, 0)
        }
    };
    replica.contest.told = 0;
    let round = round.max(journal.round()).max(replica.contest.round());
    Engine::start(&replica.tip, &replica.key, place, journal, round)
}

/// The next thing that the engine is to hear: a message, this node's own proposal, or a timeout.
fn next_input(replica: &mut Replica<impl Disk>, Engine { seat, .. }: &mut Engine) -> Result<Option<Input>> {
    if seat.decision.is_some() {
        return Ok(None);
    }
    if seat.wants_header && replica.contest.told == replica.contest.log.len() {
        seat.wants_header = !propose(replica, &mut seat.journal, seat.round)?;
    }
    if let Some(input) = replica.contest.log.get(replica.contest.told) {
        replica.contest.told += 1;
        seat.polkas.clear();
        replica.contest.polkas().for_each(|it| _ = seat.polkas.entry(it.header).or_insert(it.round));
        return Ok(Some(input.clone()));
    }
    replica.voter.waiting_since.retain(|(round, _), _| *round >= seat.round);
    for phase in &seat.waits {
        let since = *replica.voter.waiting_since.entry((seat.round, *phase)).or_insert(replica.now.instant);
        // A new engine need not wait for a step at which the key has voted already.
        let has_voted = |kind| seat.journal.vote_in(seat.round, kind).is_some();
        let is_over = match phase {
            Phase::Propose => has_voted(VoteKind::Prevote) || has_voted(VoteKind::Precommit),
            Phase::Prevote => has_voted(VoteKind::Precommit),
            Phase::Precommit => false,
        };
        if is_over || replica.now.instant >= since + timeout(replica, *phase, seat.round) {
            return Ok(Some(Input::Timeout(*phase, seat.round)));
        }
    }
    Ok(None)
}

fn timeout(replica: &Replica<impl Disk>, phase: Phase, round: u32) -> Duration {
    let set = replica.tip.validators();
    let proposer = set[proposer(set.len(), replica.tip.height() + 1, round)].key;
    let (first, latest) = match phase {
        Phase::Propose if !replica.present().contains(&proposer) => {
            (ABSENT_PROPOSER_TIME, LATEST_PAUSING_ROUND)
        }
        Phase::Propose if replica.presence.is_asking(&proposer) => (PROPOSE_TIME, 0),
        Phase::Propose => (PROPOSE_TIME, LATEST_SLOWING_ROUND),
        Phase::Prevote => (VOTE_TIME, LATEST_SLOWING_ROUND),
        Phase::Precommit => (VOTE_TIME, LATEST_PAUSING_ROUND),
    };
    first + first * round.min(latest) / 2
}

/// Proposes the valid block again, or else a new one. Tells whether the round needs no more of this.
fn propose(replica: &mut Replica<impl Disk>, journal: &mut Journal, round: u32) -> Result<bool> {
    if replica.contest.proposals().any(|proposal| proposal.round == round) {
        return Ok(true);
    }
    let valid = replica.contest.valid(&replica.supply).filter(|polka| polka.round < round);
    let (locked, header) = match valid.map(|polka| (Some(polka.round), polka.header)) {
        Some(valid) => valid,
        None => match new_candidate(replica, round)? {
            Some(header) => (None, header),
            None => return Ok(false),
        },
    };
    if let Some(proposal) =
        journal.sign_proposal(&replica.tip.chain().id(), &replica.key, round, locked, header)
    {
        let is_timely = replica.contest.candidates[&header].draft.time.distance(replica.now.time)
            <= CLOCK_TOLERANCE
            && !waits_for_clock(replica);
        speak(replica, Input::Proposal(proposal, is_timely || locked.is_some()), Some(header))?;
    }
    Ok(true)
}

/// With nothing to commit, a later round gets an empty block, since only a block ends a height.
fn new_candidate(replica: &mut Replica<impl Disk>, round: u32) -> Result<Option<Digest>> {
    let (present, signed) = (replica.present(), replica.certificate.as_ref().map(|it| &it.votes));
    let is_due = |(place, key)| {
        present.contains(key) && signed.is_some_and(|it| it.iter().all(|vote| vote.0 != place))
    };
    let is_vote_due = (0..).zip(replica.tip.signers().iter().map(|it| &it.key)).any(is_due);
    if is_vote_due && replica.now.instant < replica.committed_at + LATE_VOTES_TIME {
        return Ok(None);
    }
    let (time, submissions) = (replica.tip.next_time(replica.now.time), selection(replica));
    if submissions.is_empty() && round == 0 {
        return Ok(None);
    }
    let draft = Draft { time, certificate: replica.certificate.clone(), submissions };
    let step = replica.tip.next(&draft)?;
    let header = Digest::in_cid(&step.tip.head());
    replica.contest.candidates.entry(header).or_insert(Candidate { draft, step, is_saved: false });
    Ok(Some(header))
}

/// Queues what this key has signed for `header`. The journal is saved before any of it is handed out.
fn speak(replica: &mut Replica<impl Disk>, input: Input, header: Option<Digest>) -> Result<()> {
    if let Some(header) = header.filter(|it| replica.contest.is_whole(it, &replica.supply))
        && !replica.contest.candidates[&header].is_saved
    {
        let bundle = gossip::bundle(replica, &header, usize::MAX)?;
        wal::save_draft(&mut replica.disk, &header, &bundle)?;
        replica.contest.candidates.entry(header).and_modify(|candidate| candidate.is_saved = true);
    }
    gossip::record(replica, input, None)
}
