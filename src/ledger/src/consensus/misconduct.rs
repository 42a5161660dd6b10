//! Catching double votes, also where the two halves meet only after their height is decided.

use std::collections::VecDeque;

use warchain_common::Result;
use warchain_common::error::require;
use warchain_formats::keys::PublicKey;

use super::message::Message;
use super::{Disk, Link, Replica};
use crate::chain::{DoubleVote, SignedVote, Submission, Validators};

const MAX_PAST_VOTES: usize = 4096;

/// The votes of the last heights, with their voters.
#[derive(Default)]
pub(super) struct PastVotes(VecDeque<(PublicKey, SignedVote)>);

impl PastVotes {
    pub fn extend(&mut self, votes: impl Iterator<Item = SignedVote>, set: &Validators) {
        self.0.extend(votes.map(|vote| (set[usize::from(vote.place)].key, vote)));
        self.0.drain(..self.0.len().saturating_sub(MAX_PAST_VOTES));
    }

    fn contradicted_by(&self, vote: &SignedVote) -> Option<(PublicKey, SignedVote)> {
        let of_height = self.0.range(self.0.partition_point(|(_, it)| it.height < vote.height)..);
        let slot = |it: &SignedVote| (it.height, it.round, it.kind, it.place);
        let mut rivals =
            of_height.take_while(|(_, it)| it.height == vote.height).filter(|(_, it)| slot(it) == slot(vote));
        rivals.next().filter(|(_, it)| it.header != vote.header && rivals.next().is_none()).copied()
    }
}

impl<D: Disk> Replica<D> {
    /// Offers the evidence of two checked votes.
    pub(super) fn accuse(&mut self, key: PublicKey, votes: [SignedVote; 2]) -> Result<()> {
        let evidence = Submission::of(&DoubleVote::new(key, votes))?;
        if self.pool.has_room_for(&evidence) && self.objection(&evidence).is_none() {
            self.pool.insert(evidence);
        }
        Ok(())
    }

    /// A vote for a decided height matters only if it contradicts another.
    pub(super) fn on_past_vote(&mut self, link: Link, vote: SignedVote) -> Result<()> {
        let Some((key, earlier)) = self.past_votes.contradicted_by(&vote) else { return Ok(()) };
        require(vote.is_by(&key, &self.tip.chain().id()), "a vote's signature is invalid")?;
        self.accuse(key, [earlier, vote])?;
        self.charge(link)
    }

    /// For a peer that has decided this height out of this node's hearing.
    pub(super) fn show_votes(&mut self, link: Link) -> Result<()> {
        Vec::from_iter(self.contest.votes())
            .into_iter()
            .try_for_each(|vote| self.peers.send(link, &Message::Vote(vote)))
    }
}
