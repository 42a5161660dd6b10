//! The votes of recent heights, kept to detect equivocation after a block is decided.

use std::collections::VecDeque;

use warchain_formats::keys::PublicKey;

use crate::chain::{SignedVote, ValidatorSet};

const MAX_PAST_VOTES: usize = 4096;

#[derive(Default)]
pub(crate) struct PastVotes(VecDeque<(PublicKey, SignedVote)>);

impl PastVotes {
    pub fn extend(&mut self, votes: impl Iterator<Item = SignedVote>, set: &ValidatorSet) {
        self.0.extend(votes.map(|vote| (set[usize::from(vote.index)].key, vote)));
        self.0.drain(..self.0.len().saturating_sub(MAX_PAST_VOTES));
    }

    pub fn contradicted_by(&self, vote: &SignedVote) -> Option<(PublicKey, SignedVote)> {
        let of_height = self.0.range(self.0.partition_point(|(_, it)| it.height < vote.height)..);
        let slot = |it: &SignedVote| (it.height, it.round, it.kind, it.index);
        let mut rivals =
            of_height.take_while(|(_, it)| it.height == vote.height).filter(|(_, it)| slot(it) == slot(vote));
        rivals.next().filter(|(_, it)| it.header != vote.header && rivals.next().is_none()).copied()
    }
}
