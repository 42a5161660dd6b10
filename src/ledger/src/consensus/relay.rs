//! Checking the proposals, votes and pulses that come, and passing them on. Every node does this.

use warchain_common::error::require;
use warchain_common::{Digest, Result};

use super::contest::include_an_honest_voter;
use super::engine::Input;
use super::message::{Bundle, INLINE_ENTRIES, Message, Parcel, Polka, Proposal, Pulse};
use super::{Disk, Link, Replica};
use crate::chain::{CLOCK_TOLERANCE, Certificate, SignedVote, Vote, VoteKind};

/// No chain counts this far. It keeps the engine from counting past the end of its numbers.
const LAST_ROUND: u32 = u32::MAX / 2;

impl<D: Disk> Replica<D> {
    pub(super) fn on_proposal(&mut self, link: Link, proposal: Proposal, bundle: &Bundle) -> Result<()> {
        if proposal.height != self.tip.height() + 1 {
            return Ok(());
        }
        if !self.contest.wants_proposal(&proposal) {
            let is_incomplete = self.contest.incomplete.iter().any(|(it, _)| *it == proposal);
            return if is_incomplete { self.consider(proposal.header, bundle, Some(link)) } else { Ok(()) };
        }
        proposal.check(&self.tip.chain().id(), self.tip.validators())?;
        self.consider(proposal.header, bundle, Some(link)).inspect_err(|cause| {
            self.peers.notice(format!("a proposal for block {} is refused: {cause}", proposal.height));
        })?;
        let distance = self.contest.candidates[&proposal.header].draft.time.distance(self.now.time);
        self.contest.incomplete.push((proposal, distance <= CLOCK_TOLERANCE));
        if proposal.locked.is_none()
            && distance > CLOCK_TOLERANCE
            && self.place().is_some()
            && !self.is_holding_back()
        {
            let (height, seconds) = (proposal.height, distance.as_secs());
            self.peers.notice(format!(
                "a proposal for block {height} is {seconds} s from this clock, and gets no vote"
            ));
        }
        self.complete_proposals(Some(link))
    }

    pub(super) fn on_vote(&mut self, link: Link, vote: SignedVote) -> Result<()> {
        if vote.height <= self.tip.height() {
            self.on_past_vote(link, vote)?;
        } else if vote.height > self.tip.height() + 1 {
            return self.on_later_vote(link, vote);
        } else if self.contest.is_far(vote.round) {
            return self.on_far_vote(link, vote);
        }
        let is_late = vote.height == self.tip.height() && self.lacks_precommit(&vote);
        if !is_late && (vote.height != self.tip.height() + 1 || !self.contest.wants_vote(&vote)) {
            return Ok(());
        }
        let voter =
            if is_late { self.tip.signers() } else { self.tip.validators() }.get(usize::from(vote.place));
        require(
            voter.is_some_and(|it| vote.is_by(&it.key, &self.tip.chain().id())),
            "a vote's signature is invalid",
        )?;
        if is_late {
            self.complete_certificate(&vote);
            return self.spread_vote(vote, Some(link));
        }
        self.record(Input::Vote(vote), Some(link))
    }

    /// A round that is far ahead is believed from a run of votes by over a third of the stake, which
    /// is its certificate, or from this key's own vote.
    fn on_far_vote(&mut self, link: Link, vote: SignedVote) -> Result<()> {
        let (set, is_own) = (self.tip.validators(), self.place() == Some(vote.place));
        let Some(peer) = self.peers.links.get_mut(&link).filter(|_| vote.round <= LAST_ROUND) else {
            return Ok(());
        };
        require(usize::from(vote.place) < set.len(), "a vote's signature is invalid")?;
        peer.far_votes.retain(|it| {
            (it.height, it.round) == (vote.height, vote.round)
                && (it.kind, it.place) != (vote.kind, vote.place)
        });
        peer.far_votes.push(vote);
        if !is_own && !include_an_honest_voter(peer.far_votes.iter().copied(), set) {
            return Ok(());
        }
        let (votes, chain) = (std::mem::take(&mut peer.far_votes), self.tip.chain().id());
        let are_signed = votes.iter().all(|it| it.is_by(&set[usize::from(it.place)].key, &chain));
        require(are_signed, "a vote's signature is invalid")?;
        self.contest.come_near(vote.round);
        votes.into_iter().try_for_each(|vote| self.record(Input::Vote(vote), Some(link)))
    }

    pub(super) fn on_polka(&mut self, link: Link, polka: Polka) -> Result<()> {
        if polka.height != self.tip.height() + 1 || !self.contest.wants_polka(&polka) {
            return Ok(());
        }
        polka.check(&self.tip.chain().id(), self.tip.validators())?;
        self.record(Input::Polka(polka), Some(link))
    }

    pub(super) fn on_pulse(&mut self, link: Link, pulse: Pulse) -> Result<()> {
        if self.tip.validators().place_of(&pulse.key).is_none() || !self.presence.is_news(&pulse, self.now) {
            return Ok(());
        }
        pulse.check(&self.tip.chain().id())?;
        self.presence.hear(pulse, self.now);
        self.peers.send_at(self.tip.height(), Some(link), &Message::Pulse(pulse))
    }

    /// The present round's votes come first, since they bring a peer to it from however far behind.
    /// Pulses come last, so that a restored validator has seen its own votes before it may sign.
    pub(super) fn share_contest(&mut self, link: Link) -> Result<()> {
        let round = self.contest.round();
        let mut messages = Vec::from_iter(self.contest.votes_in(round).map(Message::Vote));
        for input in &self.contest.log {
            if !matches!(input, Input::Vote(vote) if vote.round == round) {
                messages.extend(self.messages_of(input)?);
            }
        }
        messages.extend(self.presence.recent(self.now).map(Message::Pulse));
        messages.iter().try_for_each(|message| self.peers.send(link, message))
    }

    /// Adds a precommit to the last block's certificate, if it belongs there.
    pub(super) fn complete_certificate(&mut self, vote: &SignedVote) {
        if self.lacks_precommit(vote)
            && let Some(Certificate { votes, .. }) = &mut self.certificate
        {
            votes.insert(votes.partition_point(|it| it.0 < vote.place), Vote(vote.place, vote.signature));
        }
    }

    fn lacks_precommit(&self, vote: &SignedVote) -> bool {
        self.certificate.as_ref().is_some_and(|it| {
            (vote.kind, vote.round, vote.header)
                == (VoteKind::Precommit, it.round, Some(Digest::in_cid(&it.header)))
                && it.votes.iter().all(|known| known.0 != vote.place)
        })
    }

    /// Logs and passes on a checked message, unless it is known.
    pub(super) fn record(&mut self, input: Input, from: Option<Link>) -> Result<()> {
        let is_whole = |header| self.contest.is_whole(header, &self.supply);
        match &input {
            Input::Vote(vote) if self.contest.wants_vote(vote) => {
                if let Some(earlier) = self.contest.add_vote(*vote, self.tip.validators()) {
                    let key = self.tip.validators()[usize::from(vote.place)].key;
                    self.accuse(key, [earlier, *vote])?;
                }
                return self.spread_vote(*vote, from);
            }
            Input::Proposal(it, _) if self.contest.wants_proposal(it) && is_whole(&it.header) => {}
            Input::Polka(polka) if self.contest.wants_polka(polka) => {}
            _ => return Ok(()),
        }
        let messages = self.messages_of(&input)?;
        match input {
            Input::Polka(polka) => self.contest.add_polka(polka),
            proposal => self.contest.log.push(proposal),
        }
        messages.iter().try_for_each(|message| self.peers.send_at(self.tip.height(), from, message))
    }

    /// Also to those who have just decided its height, for their certificate.
    fn spread_vote(&mut self, vote: SignedVote, from: Option<Link>) -> Result<()> {
        let is_for = |height: u64| {
            height.saturating_add(1) == vote.height
                || (height == vote.height && vote.kind == VoteKind::Precommit)
        };
        self.peers.send_where(&Message::Vote(vote), |link, peer| {
            Some(link) != from && peer.height().is_some_and(is_for)
        })
    }

    /// A proposal is followed by the polka that it rests on, which the peer may have forgotten.
    fn messages_of(&self, input: &Input) -> Result<Vec<Message>> {
        Ok(match input {
            Input::Vote(vote) => vec![Message::Vote(*vote)],
            Input::Polka(polka) => vec![Message::Polka(polka.clone())],
            Input::Proposal(it, _) => [Message::Proposal(*it, self.bundle(&it.header, INLINE_ENTRIES)?)]
                .into_iter()
                .chain(self.contest.polka_behind(it).cloned().map(Message::Polka))
                .collect(),
            Input::Propose(..) | Input::Timeout(..) => Vec::new(),
        })
    }

    pub(super) fn bundle(&self, header: &Digest, most_entries: usize) -> Result<Bundle> {
        let draft = &self.contest.candidates[header].draft;
        Bundle::new(draft, |submission| {
            Ok(Parcel::new(submission, self.supply.entries(submission), most_entries))
        })
    }

    pub(super) fn complete_proposals(&mut self, from: Option<Link>) -> Result<()> {
        for (proposal, is_timely) in std::mem::take(&mut self.contest.incomplete) {
            // A quorum found the time of a locked block right when it was new. The proposer's word is not enough.
            let is_timely = is_timely || self.contest.polka_behind(&proposal).is_some();
            let candidate = &self.contest.candidates[&proposal.header];
            if candidate.is_complete(&self.supply) && (is_timely || proposal.locked.is_none()) {
                self.record(
                    Input::Proposal(proposal, is_timely && !candidate.has_future_capture(&self.supply)),
                    from,
                )?;
            } else {
                self.contest.incomplete.push((proposal, is_timely));
            }
        }
        Ok(())
    }
}
