//! Coming back to what this key signed earlier: from its journal, or as peers show it.

use warchain_common::{Digest, Result};

use super::contest::KEPT_ROUNDS;
use super::engine::Input;
use super::journal::{self, Journal};
use super::message::Message;
use super::{Disk, Link, Replica};
use crate::chain::SignedVote;

/// How many of this key's votes for later heights are kept. A peer shows only a few rounds of one height.
const MAX_LATER_VOTES: usize = 256;

impl<D: Disk> Replica<D> {
    /// Brings back what is known to be signed at the next height.
    pub(super) fn recall(&mut self) -> Result<()> {
        let height = self.tip.height() + 1;
        if let Some(mut journal) = self.voter.journal.take_if(|it| it.held.height == height) {
            let outcome = self.replay(&mut journal);
            self.voter.journal = Some(journal);
            outcome?;
        }
        let due = Vec::from_iter(self.voter.later_votes.extract_if(.., |vote| vote.height <= height));
        let Some(place) = self.place() else { return Ok(()) };
        for vote in due.into_iter().filter(|vote| vote.height == height) {
            self.contest.come_near(vote.round);
            self.record(Input::Vote(SignedVote { place, ..vote }), None)?;
        }
        Ok(())
    }

    fn replay(&mut self, journal: &mut Journal) -> Result<()> {
        let held = &journal.held;
        let own_votes = held.votes.iter().copied().map(Input::Vote);
        let own_proposals = held.proposals.iter().map(|proposal| Input::Proposal(*proposal, true));
        let (proposals, mut votes): (Vec<_>, Vec<_>) = (held.inputs.iter().cloned())
            .chain(own_votes)
            .chain(own_proposals)
            .partition(|input| matches!(input, Input::Proposal(..)));
        votes.sort_by_key(Input::round);
        for input in votes {
            self.contest.come_near(input.round());
            self.record(input, None)?;
        }
        let first = journal.round().saturating_sub(KEPT_ROUNDS);
        for input in proposals.into_iter().filter(|input| input.round() >= first) {
            if let Input::Proposal(proposal, _) = &input {
                self.load_draft(&proposal.header)?;
            }
            self.record(input, None)?;
        }
        let lock = journal.lock().and_then(|vote| vote.header);
        let with_polka = Vec::from_iter(self.contest.polkas().map(|polka| polka.header));
        with_polka.iter().chain(&lock).try_for_each(|header| self.load_draft(header))?;
        self.prune_contest(lock);
        self.voter.has_old_drafts = true;
        // It may have been written and not yet synced, and its votes are about to be sent.
        journal.write(&mut self.disk, &self.contest.log)
    }

    fn load_draft(&mut self, header: &Digest) -> Result<()> {
        if !self.contest.candidates.contains_key(header)
            && let Some(bundle) = journal::read_draft(&self.disk, header)?
            && self.consider(*header, &bundle, None).is_ok()
        {
            self.contest.candidates.entry(*header).and_modify(|candidate| candidate.is_saved = true);
        }
        Ok(())
    }

    /// Shows a validator its own votes, the latest first, since it may have been restored without them.
    pub(super) fn show_own_votes(&mut self, link: Link) -> Result<()> {
        let key = self.peers.links.get(&link).and_then(|peer| peer.key);
        let place = key.and_then(|key| self.tip.validators().place_of(&key));
        let votes = Vec::from_iter(self.contest.votes().filter(|vote| Some(vote.place) == place));
        votes.into_iter().rev().try_for_each(|vote| self.peers.send(link, &Message::Vote(vote)))
    }

    /// A vote for a height that is not reached yet matters only if it is this key's own.
    pub(super) fn on_later_vote(&mut self, link: Link, vote: SignedVote) -> Result<()> {
        let known = &mut self.voter.later_votes;
        if known.iter().all(|it| it.signature != vote.signature)
            && vote.is_by(&self.key.public(), &self.tip.chain().id())
        {
            known.push(vote);
            known.sort_by_key(|it| std::cmp::Reverse((it.height, it.round)));
            known.truncate(MAX_LATER_VOTES);
        }
        self.charge(link)
    }

    /// Comes before each chance to sign.
    pub(super) fn adopt_own_votes(&mut self, journal: &mut Journal, place: u16) {
        if journal.adopt(self.contest.votes().filter(|vote| vote.place == place)) {
            self.peers.notice(format!(
                "this key has signed at height {} without this repository's knowledge, as after a restore; \
                 if another node runs with the key, stop it",
                journal.held.height
            ));
        }
    }
}
