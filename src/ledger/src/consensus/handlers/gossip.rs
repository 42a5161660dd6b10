//! Checking the proposals, votes and heartbeats that come, and passing them on. Every node does this.

use warchain_common::{Code, Digest, Result};

use super::equivocation;
use crate::LedgerError::BrokenRule;
use crate::chain::{CLOCK_TOLERANCE, QuorumCertificate, SignedVote, Vote, VoteKind};
use crate::consensus::input::Input;
use crate::consensus::message::{
    Heartbeat, INLINE_ENTRIES, Message, Polka, Proposal, WireDraft, WireSubmission,
};
use crate::consensus::state::height::include_an_honest_voter;
use crate::consensus::{ChainStorage, LinkId, Replica};

/// No real chain reaches this round. The limit keeps the engine's counter from overflowing.
const LAST_ROUND: u32 = u32::MAX / 2;

/// How many of this key's votes for later heights are kept. A peer shows only a few rounds of one height.
const MAX_LATER_VOTES: usize = 256;

pub(crate) fn on_proposal(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    proposal: Proposal,
    wire: &WireDraft,
) -> Result<()> {
    if proposal.height != replica.tip.height() + 1 {
        return Ok(());
    }
    if !replica.current.wants_proposal(&proposal) {
        let is_incomplete = replica.current.incomplete.iter().any(|(it, _)| *it == proposal);
        return if is_incomplete { replica.add_candidate(proposal.header, wire, Some(link)) } else { Ok(()) };
    }
    proposal.check(&replica.tip.chain().id(), replica.tip.validators())?;
    replica.add_candidate(proposal.header, wire, Some(link)).inspect_err(|cause| {
        replica.peers.notice(format!("a proposal for block {} is refused: {cause}", proposal.height));
    })?;
    let distance = replica.current.candidates[&proposal.header].draft.time.distance(replica.now.time);
    replica.current.incomplete.push((proposal, distance <= CLOCK_TOLERANCE));
    if proposal.locked.is_none()
        && distance > CLOCK_TOLERANCE
        && replica.own_index().is_some()
        && !replica.is_holding_back()
    {
        let (height, seconds) = (proposal.height, distance.as_secs());
        replica.peers.notice(format!(
            "a proposal for block {height} is {seconds} s from this clock, and gets no vote"
        ));
    }
    complete_proposals(replica, Some(link))
}

pub(crate) fn on_vote(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    vote: SignedVote,
) -> Result<()> {
    if vote.height <= replica.tip.height() {
        equivocation::on_past_vote(replica, link, vote)?;
    } else if vote.height > replica.tip.height() + 1 {
        return on_later_vote(replica, link, vote);
    } else if replica.current.is_far(vote.round) {
        return on_far_vote(replica, link, vote);
    }
    let is_late = vote.height == replica.tip.height() && lacks_precommit(replica, &vote);
    if !is_late && (vote.height != replica.tip.height() + 1 || !replica.current.wants_vote(&vote)) {
        return Ok(());
    }
    let voter =
        if is_late { replica.tip.signers() } else { replica.tip.validators() }.get(usize::from(vote.index));
    let is_signed = voter.is_some_and(|it| vote.is_by(&it.key, &replica.tip.chain().id()));
    BrokenRule.unless(is_signed, "a vote's signature is invalid")?;
    if is_late {
        complete_certificate(replica, &vote);
        return spread_vote(replica, vote, Some(link));
    }
    record(replica, Input::Vote(vote), Some(link))
}

/// A round far ahead is accepted only on votes by over a third of the stake, or on this key's own vote.
fn on_far_vote(replica: &mut Replica<impl ChainStorage>, link: LinkId, vote: SignedVote) -> Result<()> {
    let (set, is_own) = (replica.tip.validators(), replica.own_index() == Some(vote.index));
    let Some(peer) = replica.peers.links.get_mut(&link).filter(|_| vote.round <= LAST_ROUND) else {
        return Ok(());
    };
    BrokenRule.unless(usize::from(vote.index) < set.len(), "a vote's signature is invalid")?;
    peer.far_votes.retain(|it| {
        (it.height, it.round) == (vote.height, vote.round) && (it.kind, it.index) != (vote.kind, vote.index)
    });
    peer.far_votes.push(vote);
    if !is_own && !include_an_honest_voter(peer.far_votes.iter().copied(), set) {
        return Ok(());
    }
    let (votes, chain) = (std::mem::take(&mut peer.far_votes), replica.tip.chain().id());
    let are_signed = votes.iter().all(|it| it.is_by(&set[usize::from(it.index)].key, &chain));
    BrokenRule.unless(are_signed, "a vote's signature is invalid")?;
    replica.current.expect_round(vote.round);
    votes.into_iter().try_for_each(|vote| record(replica, Input::Vote(vote), Some(link)))
}

/// A vote for a height that is not reached yet matters only if it is this key's own.
fn on_later_vote(replica: &mut Replica<impl ChainStorage>, link: LinkId, vote: SignedVote) -> Result<()> {
    let known = &mut replica.voter.later_votes;
    if known.iter().all(|it| it.signature != vote.signature)
        && vote.is_by(&replica.key.public(), &replica.tip.chain().id())
    {
        known.push(vote);
        known.sort_by_key(|it| std::cmp::Reverse((it.height, it.round)));
        known.truncate(MAX_LATER_VOTES);
    }
    replica.spend_allowance(link)
}

pub(crate) fn on_polka(replica: &mut Replica<impl ChainStorage>, link: LinkId, polka: Polka) -> Result<()> {
    if polka.height != replica.tip.height() + 1 || !replica.current.wants_polka(&polka) {
        return Ok(());
    }
    polka.check(&replica.tip.chain().id(), replica.tip.validators())?;
    record(replica, Input::Polka(polka), Some(link))
}

pub(crate) fn on_heartbeat(
    replica: &mut Replica<impl ChainStorage>,
    link: LinkId,
    heartbeat: Heartbeat,
) -> Result<()> {
    if replica.tip.validators().index_of(&heartbeat.key).is_none()
        || !replica.liveness.is_new(&heartbeat, replica.now)
    {
        return Ok(());
    }
    heartbeat.check(&replica.tip.chain().id())?;
    replica.liveness.hear(heartbeat, replica.now);
    replica.peers.send_at(replica.tip.height(), Some(link), &Message::Heartbeat(heartbeat))
}

/// The present round's votes come first, since they bring a peer to it from however far behind.
/// Heartbeats come last, so that a restored validator has seen its own votes before it may sign.
pub(crate) fn send_height_state(replica: &mut Replica<impl ChainStorage>, link: LinkId) -> Result<()> {
    let round = replica.current.round();
    let mut messages = Vec::from_iter(replica.current.votes_in(round).map(Message::Vote));
    for input in &replica.current.log {
        if !matches!(input, Input::Vote(vote) if vote.round == round) {
            messages.extend(messages_of(replica, input)?);
        }
    }
    messages.extend(replica.liveness.recent(replica.now).map(Message::Heartbeat));
    messages.iter().try_for_each(|message| replica.peers.send(link, message))
}

/// Adds a precommit to the last block's certificate, if it belongs there.
pub(crate) fn complete_certificate(replica: &mut Replica<impl ChainStorage>, vote: &SignedVote) {
    if lacks_precommit(replica, vote)
        && let Some(QuorumCertificate { votes, .. }) = &mut replica.certificate
    {
        votes.insert(votes.partition_point(|it| it.0 < vote.index), Vote(vote.index, vote.signature));
    }
}

fn lacks_precommit(replica: &Replica<impl ChainStorage>, vote: &SignedVote) -> bool {
    replica.certificate.as_ref().is_some_and(|it| {
        (vote.kind, vote.round, vote.header)
            == (VoteKind::Precommit, it.round, Some(Digest::in_cid(&it.header)))
            && it.votes.iter().all(|known| known.0 != vote.index)
    })
}

/// Logs and passes on a checked message, unless it is known.
pub fn record(replica: &mut Replica<impl ChainStorage>, input: Input, from: Option<LinkId>) -> Result<()> {
    let is_whole = |header| replica.current.is_whole(header, &replica.entry_pool);
    match &input {
        Input::Vote(vote) if replica.current.wants_vote(vote) => {
            if let Some(earlier) = replica.current.add_vote(*vote, replica.tip.validators()) {
                let key = replica.tip.validators()[usize::from(vote.index)].key;
                equivocation::report_equivocation(replica, key, [earlier, *vote])?;
            }
            return spread_vote(replica, *vote, from);
        }
        Input::Proposal(it, _) if replica.current.wants_proposal(it) && is_whole(&it.header) => {}
        Input::Polka(polka) if replica.current.wants_polka(polka) => {}
        _ => return Ok(()),
    }
    let messages = messages_of(replica, &input)?;
    match input {
        Input::Polka(polka) => replica.current.add_polka(polka),
        proposal => replica.current.log.push(proposal),
    }
    messages.iter().try_for_each(|message| replica.peers.send_at(replica.tip.height(), from, message))
}

/// Peers that have just decided its height get a precommit too, to complete their certificate.
fn spread_vote(
    replica: &mut Replica<impl ChainStorage>,
    vote: SignedVote,
    from: Option<LinkId>,
) -> Result<()> {
    let is_for = |height: u64| {
        height.saturating_add(1) == vote.height || (height == vote.height && vote.kind == VoteKind::Precommit)
    };
    replica.peers.send_where(&Message::Vote(vote), |link, peer| {
        Some(link) != from && peer.height().is_some_and(is_for)
    })
}

/// A proposal is followed by the polka that justifies it, which the peer may have dropped.
fn messages_of(replica: &Replica<impl ChainStorage>, input: &Input) -> Result<Vec<Message>> {
    Ok(match input {
        Input::Vote(vote) => vec![Message::Vote(*vote)],
        Input::Polka(polka) => vec![Message::Polka(polka.clone())],
        Input::Proposal(it, _) => [Message::Proposal(*it, wire_draft(replica, &it.header, INLINE_ENTRIES)?)]
            .into_iter()
            .chain(replica.current.polka_for(it).cloned().map(Message::Polka))
            .collect(),
        Input::Propose(..) | Input::Timeout(..) => Vec::new(),
    })
}

pub(crate) fn wire_draft(
    replica: &Replica<impl ChainStorage>,
    header: &Digest,
    most_entries: usize,
) -> Result<WireDraft> {
    let draft = &replica.current.candidates[header].draft;
    WireDraft::new(draft, |submission| {
        Ok(WireSubmission::new(submission, replica.entry_pool.entries(submission), most_entries))
    })
}

pub(crate) fn complete_proposals(
    replica: &mut Replica<impl ChainStorage>,
    from: Option<LinkId>,
) -> Result<()> {
    for (proposal, is_timely) in std::mem::take(&mut replica.current.incomplete) {
        // A polka shows that a quorum accepted the block's time when it was new. The proposer's claim alone does
        // not.
        let is_timely = is_timely || replica.current.polka_for(&proposal).is_some();
        let candidate = &replica.current.candidates[&proposal.header];
        if candidate.is_complete(&replica.entry_pool) && (is_timely || proposal.locked.is_none()) {
            let is_valid = is_timely && !candidate.has_future_capture(&replica.entry_pool);
            record(replica, Input::Proposal(proposal, is_valid), from)?;
        } else {
            replica.current.incomplete.push((proposal, is_timely));
        }
    }
    Ok(())
}
