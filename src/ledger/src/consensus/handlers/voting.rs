//! Proposing and voting as a validator.

use std::time::Duration;

use warchain_common::{Code, Digest, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::Codec;

use super::{commit, gossip, recovery};
use crate::LedgerError::ConsensusFailed;
use crate::chain::{BlockDraft, CLOCK_TOLERANCE, HASH, QuorumCertificate, Submission, VoteKind};
use crate::consensus::input::{Input, Phase};
use crate::consensus::malachite::engine::Engine;
use crate::consensus::message::{Heartbeat, Message};
use crate::consensus::state::height::Candidate;
use crate::consensus::wal::{self, WriteAheadLog};
use crate::consensus::{ChainStorage, Replica, proposer};

const PROPOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// For a proposer that has been silent for a while.
const ABSENT_PROPOSER_TIME: Duration = Duration::from_millis(200);
const VOTE_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a proposer waits for the last block's remaining precommits, which show attendance.
const LATE_VOTES_TIME: Duration = Duration::from_millis(30);
/// How long peers that claim more blocks, and give none, can keep a validator from signing.
const CLAIM_TIME: Duration = Duration::from_secs(30);
/// How long after its start a validator waits for a silent one, which may hold its earlier votes.
const SLOW_PEER_TIME: Duration = Duration::from_secs(20);
/// Timeouts grow up to this round, to suit a slow network.
const LAST_GROWING_ROUND: u32 = 60;
/// The same for waits in a round that has already failed. These decide how soon a halted chain recovers.
const LAST_GROWING_PAUSE_ROUND: u32 = 8;
/// An engine is replaced after this many rounds, since it never drops old rounds.
const ROUNDS_PER_ENGINE: u32 = 16;

/// Runs the engine as far as it goes, if this node is a validator.
pub fn vote(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    gossip::complete_proposals(replica, None)?;
    let Some(index) = replica.own_index() else { return Ok(()) };
    let (own, height, now) = (replica.key.public(), replica.tip.height(), replica.now);
    // A validator that is a quorum alone gets no heartbeats, so it can only go by its peers' claims.
    let is_alone = replica.tip.validators().have_quorum(|key| *key == own);
    let may_be_behind = is_alone && replica.is_behind() && now.instant < replica.committed_at + CLAIM_TIME;
    replica.voter.may_sign = replica.voter.may_sign
        || (now.instant >= replica.voter.settled_at
            && !may_be_behind
            && !awaits_slow_peer(replica)
            && replica.liveness.is_caught_up(&own, height, replica.tip.validators()));
    if replica.liveness.take_due(now.instant, !replica.voter.may_sign) {
        let (chain, is_asking) = (replica.tip.chain().id(), !replica.voter.may_sign);
        let heartbeat = Heartbeat::signed(&chain, &replica.key, height, now.time, is_asking);
        replica.peers.send_at(height, None, &Message::Heartbeat(heartbeat))?;
    }
    if !replica.voter.is_voting() && (replica.is_holding_back() || !has_work(replica)) {
        return Ok(());
    }
    let mut engine = take_engine(replica, index)?;
    while let Some(input) = next_input(replica, &mut engine)? {
        engine.feed(input)?;
        for vote in std::mem::take(&mut engine.host.outbox) {
            send_own(replica, Input::Vote(vote), vote.header)?;
        }
    }
    engine.host.wal.save(&mut replica.storage, &replica.current.log)?;
    let (decision, lock) = (engine.host.decision.clone(), engine.host.wal.lock());
    replica.voter.engine = Some(engine);
    let is_whole = |header| replica.current.is_whole(&header, &replica.entry_pool);
    let is_lock_lost = lock.and_then(|vote| vote.header).is_some_and(|header| !is_whole(header));
    match decision {
        Some((round, header, votes)) if is_whole(header) => {
            commit::commit(replica, QuorumCertificate::new(HASH.cid(Codec::DagCbor, &header.0), round, votes))
        }
        _ if is_lock_lost && is_alone && replica.peer_count() == 0 => Err(ConsensusFailed.because(format!(
            "block {} was signed but is not here, as after a restore from an older backup. Another at that \
                 height would fork the chain, so fetch it from a peer, or run `warchain chain renew`",
            height + 1
        ))),
        _ => Ok(()),
    }
}

/// Must run after the write-ahead log is saved, so that the log does not need the removed files.
pub(crate) fn forget_old_rounds(replica: &mut Replica<impl ChainStorage>) -> Result<()> {
    let wal = replica.voter.engine.as_ref().map(|it| &it.host.wal).or(replica.voter.wal.as_ref());
    replica.prune_rounds(wal.and_then(|it| it.lock()?.header));
    if replica.voter.is_voting() && std::mem::take(&mut replica.voter.has_old_drafts) {
        wal::remove_drafts_except(&mut replica.storage, replica.current.candidates.keys())?;
    }
    Ok(())
}

/// A peer that is behind has dropped the votes of this height, so it is not waited for.
fn awaits_slow_peer(replica: &Replica<impl ChainStorage>) -> bool {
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
        && others.any(|key| replica.liveness.first_height(&key).is_none() && may_hold_votes(&key))
}

pub fn waits_for_clock(replica: &Replica<impl ChainStorage>) -> bool {
    let time_at = |height| Some(replica.header_at(height).ok()??.header.time);
    replica.tip.waits_for_clock(replica.now.time, time_at)
}

/// An idle chain makes no blocks.
fn has_work(replica: &Replica<impl ChainStorage>) -> bool {
    let has_signed = replica.voter.wal.as_ref().is_some_and(|it| it.held.height == replica.tip.height() + 1);
    has_signed
        || !replica.current.log.is_empty()
        || (!waits_for_clock(replica) && !selection(replica).is_empty())
}

fn selection(replica: &Replica<impl ChainStorage>) -> Vec<Submission> {
    replica.mempool.select(&replica.tip, &replica.entry_pool, replica.tip.next_time(replica.now.time))
}

/// The running engine, or a new one where that is far behind, old, or has decided on a forgotten block.
fn take_engine(replica: &mut Replica<impl ChainStorage>, index: u16) -> Result<Engine> {
    let height = replica.tip.height() + 1;
    let (wal, round) = match replica.voter.engine.take() {
        Some(mut engine) => {
            recovery::adopt_own_votes(replica, &mut engine.host.wal, index);
            let host = &engine.host;
            if host.wal.round() <= host.round
                && replica.current.round() <= host.round + 1
                && host.round < engine.first_round + ROUNDS_PER_ENGINE
                && host.decision.is_none()
            {
                return Ok(engine);
            }
            (engine.host.wal, engine.host.round)
        }
        None => {
            let wal = replica.voter.wal.take().filter(|it| it.held.height == height);
            let mut wal = wal.unwrap_or_else(|| WriteAheadLog::new(replica.key.public(), height));
            recovery::adopt_own_votes(replica, &mut wal, index);
            (wal, 0)
        }
    };
    replica.current.processed = 0;
    let round = round.max(wal.round()).max(replica.current.round());
    Engine::start(&replica.tip, &replica.key, index, wal, round)
}

/// The next thing that the engine is to hear: a message, this node's own proposal, or a timeout.
fn next_input(
    replica: &mut Replica<impl ChainStorage>,
    Engine { host, .. }: &mut Engine,
) -> Result<Option<Input>> {
    if host.decision.is_some() {
        return Ok(None);
    }
    if host.wants_header && replica.current.processed == replica.current.log.len() {
        host.wants_header = !propose(replica, &mut host.wal, host.round)?;
    }
    if let Some(input) = replica.current.log.get(replica.current.processed) {
        replica.current.processed += 1;
        host.polkas.clear();
        replica.current.polkas().for_each(|it| _ = host.polkas.entry(it.header).or_insert(it.round));
        return Ok(Some(input.clone()));
    }
    replica.voter.waiting_since.retain(|(round, _), _| *round >= host.round);
    for phase in &host.waits {
        let since = *replica.voter.waiting_since.entry((host.round, *phase)).or_insert(replica.now.instant);
        // A new engine need not wait for a step at which the key has voted already.
        let has_voted = |kind| host.wal.vote_in(host.round, kind).is_some();
        let is_over = match phase {
            Phase::Propose => has_voted(VoteKind::Prevote) || has_voted(VoteKind::Precommit),
            Phase::Prevote => has_voted(VoteKind::Precommit),
            Phase::Precommit => false,
        };
        if is_over || replica.now.instant >= since + timeout(replica, *phase, host.round) {
            return Ok(Some(Input::Timeout(*phase, host.round)));
        }
    }
    Ok(None)
}

fn timeout(replica: &Replica<impl ChainStorage>, phase: Phase, round: u32) -> Duration {
    let set = replica.tip.validators();
    let proposer = set[proposer(set.len(), replica.tip.height() + 1, round)].key;
    let (first, latest) = match phase {
        Phase::Propose if !replica.present().contains(&proposer) => {
            (ABSENT_PROPOSER_TIME, LAST_GROWING_PAUSE_ROUND)
        }
        Phase::Propose if replica.liveness.is_asking(&proposer) => (PROPOSE_TIMEOUT, 0),
        Phase::Propose => (PROPOSE_TIMEOUT, LAST_GROWING_ROUND),
        Phase::Prevote => (VOTE_TIMEOUT, LAST_GROWING_ROUND),
        Phase::Precommit => (VOTE_TIMEOUT, LAST_GROWING_PAUSE_ROUND),
    };
    first + first * round.min(latest) / 2
}

/// Proposes the valid block again, or else a new one. Returns false if it should be tried again in this round.
fn propose(replica: &mut Replica<impl ChainStorage>, wal: &mut WriteAheadLog, round: u32) -> Result<bool> {
    if replica.current.proposals().any(|proposal| proposal.round == round) {
        return Ok(true);
    }
    let valid = replica.current.valid(&replica.entry_pool).filter(|polka| polka.round < round);
    let (locked, header) = match valid.map(|polka| (Some(polka.round), polka.header)) {
        Some(valid) => valid,
        None => match new_candidate(replica, round)? {
            Some(header) => (None, header),
            None => return Ok(false),
        },
    };
    if let Some(proposal) = wal.sign_proposal(&replica.tip.chain().id(), &replica.key, round, locked, header)
    {
        let is_timely = replica.current.candidates[&header].draft.time.distance(replica.now.time)
            <= CLOCK_TOLERANCE
            && !waits_for_clock(replica);
        send_own(replica, Input::Proposal(proposal, is_timely || locked.is_some()), Some(header))?;
    }
    Ok(true)
}

/// With nothing to commit, a later round gets an empty block, since only a block ends a height.
fn new_candidate(replica: &mut Replica<impl ChainStorage>, round: u32) -> Result<Option<Digest>> {
    let (present, signed) = (replica.present(), replica.certificate.as_ref().map(|it| &it.votes));
    let is_due = |(index, key)| {
        present.contains(key) && signed.is_some_and(|it| it.iter().all(|vote| vote.0 != index))
    };
    let is_vote_due = (0..).zip(replica.tip.signers().iter().map(|it| &it.key)).any(is_due);
    if is_vote_due && replica.now.instant < replica.committed_at + LATE_VOTES_TIME {
        return Ok(None);
    }
    let (time, submissions) = (replica.tip.next_time(replica.now.time), selection(replica));
    if submissions.is_empty() && round == 0 {
        return Ok(None);
    }
    let draft = BlockDraft { time, certificate: replica.certificate.clone(), submissions };
    let step = replica.tip.next(&draft)?;
    let header = Digest::in_cid(&step.tip.head());
    replica.current.candidates.entry(header).or_insert(Candidate { draft, step, is_saved: false });
    Ok(Some(header))
}

/// Queues what this key has signed for `header`. The write-ahead log is saved before anything is sent.
fn send_own(replica: &mut Replica<impl ChainStorage>, input: Input, header: Option<Digest>) -> Result<()> {
    if let Some(header) = header.filter(|it| replica.current.is_whole(it, &replica.entry_pool))
        && !replica.current.candidates[&header].is_saved
    {
        let wire = gossip::wire_draft(replica, &header, usize::MAX)?;
        wal::save_draft(&mut replica.storage, &header, &wire)?;
        replica.current.candidates.entry(header).and_modify(|candidate| candidate.is_saved = true);
    }
    gossip::record(replica, input, None)
}
