//! The votes, proposals and blocks of the height that is being decided. Every node passes them on, so what one
//! honest validator has seen reaches all the others.
//!
//! Only the last rounds are kept, with what later rounds depend on: the latest polka, the block that may be proposed
//! again, and each validator's lock. So a height that fails for days stays small.

use std::collections::{BTreeMap, BTreeSet};

use warchain_common::Digest;
use warchain_store::Cid;

use crate::chain::{BlockDraft, BuiltBlock, SignedVote, ValidatorSet, Vote, VoteKind};
use crate::consensus::input::{Input, KEPT_ROUNDS, is_lock};
use crate::consensus::message::{Polka, Proposal};
use crate::consensus::state::entry_pool::EntryPool;

/// The engine drops votes that are further ahead of its round than this.
const ROUNDS_AHEAD: u32 = 10;
/// A second vote is evidence. A third adds nothing.
const MAX_PER_SLOT: usize = 2;

/// A block whose draft keeps the rules. Its entries may still be on their way.
pub(crate) struct Candidate {
    pub draft: BlockDraft,
    pub step: BuiltBlock,
    pub is_saved: bool,
}

impl Candidate {
    pub fn is_complete(&self, entry_pool: &EntryPool) -> bool {
        self.draft.submissions.iter().all(|submission| entry_pool.is_complete(submission))
    }

    pub fn has_future_capture(&self, entry_pool: &EntryPool) -> bool {
        let latest = self.draft.submissions.iter().filter_map(|it| entry_pool.latest_time(it)).max();
        BlockDraft::admits(self.draft.time, latest).is_err()
    }
}

#[derive(Default)]
pub(crate) struct HeightState {
    pub candidates: BTreeMap<Digest, Candidate>,
    /// Proposals whose entries or polka have not come, and whether each came in good time.
    pub incomplete: Vec<(Proposal, bool)>,
    /// The checked and complete messages, in order of arrival. In that order, none is too far ahead for the engine.
    pub log: Vec<Input>,
    /// How many messages of the log the engine has processed.
    pub processed: usize,
    votes: BTreeMap<(u32, VoteKind, u16), Vec<SignedVote>>,
    polkas: BTreeMap<(u32, Digest), Polka>,
    /// The latest round in which more than a third of the stake has voted.
    round: u32,
}

impl HeightState {
    pub fn round(&self) -> u32 {
        self.round
    }

    /// Whether `round` is further ahead than the known votes justify.
    pub fn is_far(&self, round: u32) -> bool {
        round > self.round.saturating_add(ROUNDS_AHEAD)
    }

    /// Accepts messages for `round` from now on, since an honest validator is known to be near it.
    pub fn expect_round(&mut self, round: u32) {
        self.round = self.round.max(round.saturating_sub(ROUNDS_AHEAD));
    }

    pub fn wants_vote(&self, vote: &SignedVote) -> bool {
        if vote.round < self.first_kept_round() {
            let is_as_late =
                |it: SignedVote| it.index == vote.index && it.round >= vote.round && is_lock(&it);
            return is_lock(vote) && !self.votes().any(is_as_late);
        }
        let known = self.votes.get(&(vote.round, vote.kind, vote.index)).map_or(&[][..], Vec::as_slice);
        !self.is_far(vote.round)
            && known.len() < MAX_PER_SLOT
            && known.iter().all(|it| it.header != vote.header)
    }

    /// Returns the vote that it contradicts.
    pub fn add_vote(&mut self, vote: SignedVote, set: &ValidatorSet) -> Option<SignedVote> {
        let known = self.votes.entry((vote.round, vote.kind, vote.index)).or_default();
        let earlier = known.first().copied();
        known.push(vote);
        self.log.push(Input::Vote(vote));
        if vote.round > self.round && include_an_honest_voter(self.votes_in(vote.round), set) {
            self.round = vote.round;
        }
        if let SignedVote { kind: VoteKind::Prevote, height, round, header: Some(header), .. } = vote
            && !self.has_polka(round, &header)
        {
            let alike = self.votes_in(round).filter(|it| (it.kind, it.header) == (vote.kind, vote.header));
            let votes = Vec::from_iter(alike.map(|it| Vote(it.index, it.signature)));
            if votes.iter().map(|it| set[usize::from(it.0)].stake).sum::<u64>() >= set.quorum() {
                self.add_polka(Polka { height, round, header, votes });
            }
        }
        earlier
    }

    /// Earliest round first.
    pub fn votes(&self) -> impl Iterator<Item = SignedVote> {
        self.votes.values().flatten().copied()
    }

    pub fn votes_in(&self, round: u32) -> impl Iterator<Item = SignedVote> {
        let slots = (round, VoteKind::Prevote, 0)..=(round, VoteKind::Precommit, u16::MAX);
        self.votes.range(slots).flat_map(|(_, votes)| votes).copied()
    }

    pub fn proposals(&self) -> impl Iterator<Item = Proposal> {
        let whole =
            self.log.iter().filter_map(|it| if let Input::Proposal(it, _) = it { Some(*it) } else { None });
        whole.chain(self.incomplete.iter().map(|(proposal, _)| *proposal))
    }

    /// One for a header with a polka always counts, or a proposer could bury it under others.
    pub fn wants_proposal(&self, proposal: &Proposal) -> bool {
        if proposal.round < self.first_kept_round() || self.is_far(proposal.round) {
            return false;
        }
        let rivals = Vec::from_iter(self.proposals().filter(|it| it.round == proposal.round));
        let has_room = rivals.len() < MAX_PER_SLOT || self.has_polka(proposal.round, &proposal.header);
        has_room && rivals.iter().all(|it| it.header != proposal.header)
    }

    pub fn wants_polka(&self, polka: &Polka) -> bool {
        !self.is_far(polka.round) && !self.has_polka(polka.round, &polka.header) && self.has_use_for(polka)
    }

    fn has_use_for(&self, Polka { round, header, .. }: &Polka) -> bool {
        *round >= self.first_kept_round()
            || self.polkas().next().is_none_or(|latest| latest.round <= *round)
            || self.proposals().any(|it| (it.locked, it.header) == (Some(*round), *header))
    }

    pub fn add_polka(&mut self, polka: Polka) {
        self.polkas.insert((polka.round, polka.header), polka.clone());
        self.log.push(Input::Polka(polka));
    }

    /// Latest round first.
    pub fn polkas(&self) -> impl Iterator<Item = &Polka> {
        self.polkas.values().rev()
    }

    pub fn has_polka(&self, round: u32, header: &Digest) -> bool {
        self.polkas.contains_key(&(round, *header))
    }

    /// The polka that justifies proposing the block again.
    pub fn polka_for(&self, proposal: &Proposal) -> Option<&Polka> {
        self.polkas.get(&(proposal.locked?, proposal.header))
    }

    /// The latest polka whose block is available. A proposer must put that block to the vote again.
    pub fn valid(&self, entry_pool: &EntryPool) -> Option<&Polka> {
        self.polkas().find(|polka| self.is_whole(&polka.header, entry_pool))
    }

    pub fn is_whole(&self, header: &Digest, entry_pool: &EntryPool) -> bool {
        self.candidates.get(header).is_some_and(|candidate| candidate.is_complete(entry_pool))
    }

    pub fn needs(&self, batch: &Cid) -> bool {
        self.candidates.values().flat_map(|it| &it.draft.submissions).any(|it| it.cid() == *batch)
    }

    /// Drops old rounds, and their blocks unless they are valid or `needed`. Returns whether a dropped block has a
    /// file.
    pub fn prune(&mut self, entry_pool: &EntryPool, needed: impl IntoIterator<Item = Digest>) -> bool {
        let first = self.first_kept_round();
        if first == 0 {
            return false;
        }
        let valid = self.valid(entry_pool).map(|polka| (polka.round, polka.header));
        let polkas = self.polkas.iter().filter(|(key, it)| Some(**key) == valid || self.has_use_for(it));
        let polkas = BTreeSet::from_iter(polkas.map(|(key, _)| *key));
        let mut locks = BTreeMap::new();
        self.votes().filter(is_lock).for_each(|vote| _ = locks.insert(vote.index, vote.round));
        let keeps_slot = |round, kind, index| {
            round >= first || (kind == VoteKind::Precommit && locks.get(&index) == Some(&round))
        };
        let keeps = |input: &Input| match input {
            Input::Vote(vote) => keeps_slot(vote.round, vote.kind, vote.index),
            Input::Polka(polka) => polkas.contains(&(polka.round, polka.header)),
            other => other.round() >= first,
        };
        self.processed = self.log[..self.processed].iter().filter(|input| keeps(input)).count();
        self.log.retain(keeps);
        self.votes.retain(|(round, kind, index), _| keeps_slot(*round, *kind, *index));
        self.polkas.retain(|key, _| polkas.contains(key));
        self.incomplete.retain(|(proposal, _)| proposal.round >= first);
        let headers = self.proposals().map(|it| it.header).chain(valid.map(|it| it.1)).chain(needed);
        let headers = BTreeSet::from_iter(headers);
        let dropped = self.candidates.extract_if(.., |header, _| !headers.contains(header));
        dropped.filter(|(_, candidate)| candidate.is_saved).count() > 0
    }

    fn first_kept_round(&self) -> u32 {
        self.round.saturating_sub(KEPT_ROUNDS)
    }
}

/// Whether the voters have more than a third of the stake.
pub(crate) fn include_an_honest_voter(votes: impl Iterator<Item = SignedVote>, set: &ValidatorSet) -> bool {
    let indexes = BTreeSet::from_iter(votes.map(|vote| usize::from(vote.index)));
    3 * indexes.into_iter().filter_map(|index| set.get(index)).map(|it| it.stake).sum::<u64>()
        > set.total_stake()
}
