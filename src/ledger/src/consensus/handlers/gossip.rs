//! Checking the proposals, votes and pulses that come, and passing them on. Every node does this.

use warchain_common::{Code, Digest, Result};

use super::equivocation;
use crate::LedgerError::BrokenRule;
use crate::chain::{CLOCK_TOLERANCE, Certificate, SignedVote, Vote, VoteKind};
use crate::consensus::input::Input;
use crate::consensus::message::{Bundle, INLINE_ENTRIES, Message, Parcel, Polka, Proposal, Pulse};
use crate::consensus::state::height::include_an_honest_voter;
use crate::consensus::{Disk, Link, Replica};

/// No chain counts this far. It keeps the engine from counting past the end of its numbers.
const LAST_ROUND: u32 = u32::MAX / 2;

/// How many of this key's votes for later heights are kept. A peer shows only a few rounds of one height.
const MAX_LATER_VOTES: usize = 256;

pub fn on_proposal(
    replica: &mut Replica<impl Disk>,
    link: Link,
    proposal: Proposal,
    bundle: &Bundle,
) -> Result<()> {
    if proposal.height != replica.tip.height() + 1 {
        return Ok(());
    }
    if !replica.contest.wants_proposal(&proposal) {
        let is_incomplete = replica.contest.incomplete.iter().any(|(it, _)| *it == proposal);
        return if is_incomplete { replica.consider(proposal.header, bundle, Some(link)) } else { Ok(()) };
    }
    proposal.check(&replica.tip.chain().id(), replica.tip.validators())?;
    replica.consider(proposal.header, bundle, Some(link)).inspect_err(|cause| {
        replica.peers.notice(format!("a proposal for block {} is refused: {cause}", proposal.height));
    })?;
    let distance = replica.contest.candidates[&proposal.header].draft.time.distance(replica.now.time);
    replica.contest.incomplete.push((proposal, distance <= CLOCK_TOLERANCE));
    if proposal.locked.is_none()
        && distance > CLOCK_TOLERANCE
        && replica.place().is_some()
        && !replica.is_holding_back()
    {
        let (height, seconds) = (proposal.height, distance.as_secs());
        replica.peers.notice(format!(
            "a proposal for block {height} is {seconds} s from this clock, and gets no vote"
        ));
    }
    complete_proposals(replica, Some(link))
}

pub fn on_vote(replica: &mut Replica<impl Disk>, link: Link, vote: SignedVote) -> Result<()> {
    if vote.height <= replica.tip.height() {
        equivocation::on_past_vote(replica, link, vote)?;
    } else if vote.height > replica.tip.height() + 1 {
        return on_later_vote(replica, link, vote);
    } else if replica.contest.is_far(vote.round) {
        return on_far_vote(replica, link, vote);
    }
    let is_late = vote.height == replica.tip.height() && lacks_precommit(replica, &vote);
    if !is_late && (vote.height != replica.tip.height() + 1 || !replica.contest.wants_vote(&vote)) {
        return Ok(());
    }
    let voter =
        if is_late { replica.tip.signers() } else { replica.tip.validators() }.get(usize::from(vote.place));
    BrokenRule.unless(
        voter.is_some_and(|it| vote.is_by(&it.key, &replica.tip.chain().id())),
        "a vote's signature is invalid",
    )?;
    if is_late {
        complete_certificate(replica, &vote);
        return spread_vote(replica, vote, Some(link));
    }
    record(replica, Input::Vote(vote), Some(link))
}

/// A round that is far ahead is believed from a run of votes by over a third of the stake, which
/// is its certificate, or from this key's own vote.
fn on_far_vote(replica: &mut Replica<impl Disk>, link: Link, vote: SignedVote) -> Result<()> {
    let (set, is_own) = (replica.tip.validators(), replica.place() == Some(vote.place));
    let Some(peer) = replica.peers.links.get_mut(&link).filter(|_| vote.round <= LAST_ROUND) else {
        return Ok(());
    };
    BrokenRule.unless(usize::from(vote.place) < set.len(), "a vote's signature is invalid")?;
    peer.far_votes.retain(|it| {
        (it.height, it.round) == (vote.height, vote.round) && (it.kind, it.place) != (vote.kind, vote.place)
    });
    peer.far_votes.push(vote);
    if !is_own && !include_an_honest_voter(peer.far_votes.iter().copied(), set) {
        return Ok(());
    }
    let (votes, chain) = (std::mem::take(&mut peer.far_votes), replica.tip.chain().id());
    let are_signed = votes.iter().all(|it| it.is_by(&set[usize::from(it.place)].key, &chain));
    BrokenRule.unless(are_signed, "a vote's signature is invalid")?;
    replica.contest.come_near(vote.round);
    votes.into_iter().try_for_each(|vote| record(replica, Input::Vote(vote), Some(link)))
}

/// A vote for a height that is not reached yet matters only if it is this key's own.
fn on_later_vote(replica: &mut Replica<impl Disk>, link: Link, vote: SignedVote) -> Result<()> {
    let known = &mut replica.voter.later_votes;
    if known.iter().all(|it| it.signature != vote.signature)
        && vote.is_by(&replica.key.public(), &replica.tip.chain().id())
    {
        known.push(vote);
        known.sort_by_key(|it| std::cmp::Reverse((it.height, it.round)));
        known.truncate(MAX_LATER_VOTES);
    }
    replica.charge(link)
}

pub fn on_polka(replica: &mut Replica<impl Disk>, link: Link, polka: Polka) -> Result<()> {
    if polka.height != replica.tip.height() + 1 || !replica.contest.wants_polka(&polka) {
        return Ok(());
    }
    polka.check(&replica.tip.chain().id(), replica.tip.validators())?;
    record(replica, Input::Polka(polka), Some(link))
}

pub fn on_pulse(replica: &mut Replica<impl Disk>, link: Link, pulse: Pulse) -> Result<()> {
    if replica.tip.validators().place_of(&pulse.key).is_none()
        || !replica.presence.is_news(&pulse, replica.now)
    {
        return Ok(());
    }
    pulse.check(&replica.tip.chain().id())?;
    replica.presence.hear(pulse, replica.now);
    replica.peers.send_at(replica.tip.height(), Some(link), &Message::Pulse(pulse))
}

/// The present round's votes come first, since they bring a peer to it from however far behind.
/// Pulses come last, so that a restored validator has seen its own votes before it may sign.
pub fn share_contest(replica: &mut Replica<impl Disk>, link: Link) -> Result<()> {
    let round = replica.contest.round();
    let mut messages = Vec::from_iter(replica.contest.votes_in(round).map(Message::Vote));
    for input in &replica.contest.log {
        if !matches!(input, Input::Vote(vote) if vote.round == round) {
            messages.extend(messages_of(replica, input)?);
        }
    }
    messages.extend(replica.presence.recent(replica.now).map(Message::Pulse));
    messages.iter().try_for_each(|message| replica.peers.send(link, message))
}

/// Adds a precommit to the last block's certificate, if it belongs there.
pub fn complete_certificate(replica: &mut Replica<impl Disk>, vote: &SignedVote) {
    if lacks_precommit(replica, vote)
        && let Some(Certificate { votes, .. }) = &mut replica.certificate
    {
        votes.insert(votes.partition_point(|it| it.0 < vote.place), Vote(vote.place, vote.signature));
    }
}

fn lacks_precommit(replica: &Replica<impl Disk>, vote: &SignedVote) -> bool {
    replica.certificate.as_ref().is_some_and(|it| {
        (vote.kind, vote.round, vote.header)
            == (VoteKind::Precommit, it.round, Some(Digest::in_cid(&it.header)))
            && it.votes.iter().all(|known| known.0 != vote.place)
    })
}

/// Logs and passes on a checked message, unless it is known.
pub fn record(replica: &mut Replica<impl Disk>, input: Input, from: Option<Link>) -> Result<()> {
    let is_whole = |header| replica.contest.is_whole(header, &replica.supply);
    match &input {
        Input::Vote(vote) if replica.contest.wants_vote(vote) => {
            if let Some(earlier) = replica.contest.add_vote(*vote, replica.tip.validators()) {
                let key = replica.tip.validators()[usize::from(vote.place)].key;
                equivocation::accuse(replica, key, [earlier, *vote])?;
            }
            return spread_vote(replica, *vote, from);
        }
        Input::Proposal(it, _) if replica.contest.wants_proposal(it) && is_whole(&it.header) => {}
        Input::Polka(polka) if replica.contest.wants_polka(polka) => {}
        _ => return Ok(()),
    }
    let messages = messages_of(replica, &input)?;
    match input {
        Input::Polka(polka) => replica.contest.add_polka(polka),
        proposal => replica.contest.log.push(proposal),
    }
    messages.iter().try_for_each(|message| replica.peers.send_at(replica.tip.height(), from, message))
}

/// Also to those who have just decided its height, for their certificate.
fn spread_vote(replica: &mut Replica<impl Disk>, vote: SignedVote, from: Option<Link>) -> Result<()> {
    let is_for = |height: u64| {
        height.saturating_add(1) == vote.height || (height == vote.height && vote.kind == VoteKind::Precommit)
    };
    replica.peers.send_where(&Message::Vote(vote), |link, peer| {
        Some(link) != from && peer.height().is_some_and(is_for)
    })
}

/// A proposal is followed by the polka that it rests on, which the peer may have forgotten.
fn messages_of(replica: &Replica<impl Disk>, input: &Input) -> Result<Vec<Message>> {
    Ok(match input {
        Input::Vote(vote) => vec![Message::Vote(*vote)],
        Input::Polka(polka) => vec![Message::Polka(polka.clone())],
        Input::Proposal(it, _) => [Message::Proposal(*it, bundle(replica, &it.header, INLINE_ENTRIES)?)]
            .into_iter()
            .chain(replica.contest.polka_behind(it).cloned().map(Message::Polka))
            .collect(),
        Input::Propose(..) | Input::Timeout(..) => Vec::new(),
    })
}

pub fn bundle(replica: &Replica<impl Disk>, header: &Digest, most_entries: usize) -> Result<Bundle> {
    let draft = &replica.contest.candidates[header].draft;
    Bundle::new(draft, |submission| {
        Ok(Parcel::new(submission, replica.supply.entries(submission), most_entries))
    })
}

pub fn complete_proposals(replica: &mut Replica<impl Disk>, from: Option<Link>) -> Result<()> {
    for (proposal, is_timely) in std::mem::take(&mut replica.contest.incomplete) {
        // A quorum found the time of a locked block right when it was new. The proposer's word is not enough.
        let is_timely = is_timely || replica.contest.polka_behind(&proposal).is_some();
        let candidate = &replica.contest.candidates[&proposal.header];
        if candidate.is_complete(&replica.supply) && (is_timely || proposal.locked.is_none()) {
            record(
                replica,
                Input::Proposal(proposal, is_timely && !candidate.has_future_capture(&replica.supply)),
                from,
            )?;
        } else {
            replica.contest.incomplete.push((proposal, is_timely));
        }
    }
    Ok(())
}
