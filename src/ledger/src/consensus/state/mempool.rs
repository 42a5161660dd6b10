//! The submissions that wait for a block. Each signer has a share of the space, and blocks take from signers in
//! rotation, so that none can crowd out the others.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use warchain_common::Time;
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use crate::chain::{BlockDraft, MAX_BLOCK_ENTRIES, MAX_TRANSACTIONS, Submission, SubmissionKind, Tip};
use crate::consensus::state::entry_pool::EntryPool;

/// Two blocks' worth, so that one signer alone can keep the chain busy.
const SHARE: usize = 2 * MAX_BLOCK_ENTRIES;
/// 112 MiB of entries.
const CAPACITY: usize = 8 * SHARE;
/// What a submission weighs at least, in entries, which also bounds their number.
const LEAST_WEIGHT: usize = SHARE / (2 * MAX_TRANSACTIONS);

/// Whose share a submission takes. Ballots and evidence have their own, beside a signer's batches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Owner(PublicKey, std::mem::Discriminant<SubmissionKind>);

struct Waiting {
    submission: Submission,
    owner: Owner,
    weight: usize,
}

impl Waiting {
    fn new(submission: Submission) -> Self {
        let owner = Owner(submission.signer(), std::mem::discriminant(submission.content()));
        Self { owner, weight: submission.entry_count().max(LEAST_WEIGHT), submission }
    }
}

/// In the order of arrival.
#[derive(Default)]
pub(crate) struct Mempool {
    waiting: Vec<Waiting>,
    cids: HashSet<Cid>,
}

impl Mempool {
    pub fn contains(&self, cid: &Cid) -> bool {
        self.cids.contains(cid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Submission> {
        self.waiting.iter().map(|it| &it.submission)
    }

    /// A full mempool still has room for whoever holds less than the greatest share.
    pub fn has_room_for(&self, submission: &Submission) -> bool {
        let (new, loads) = (Waiting::new(submission.clone()), self.loads());
        let own = loads.get(&new.owner).copied().unwrap_or_default() + new.weight;
        // One piece of evidence is enough, however often a key votes twice.
        let share = if let SubmissionKind::Evidence(_) = submission.content() { LEAST_WEIGHT } else { SHARE };
        own <= share
            && (loads.values().sum::<usize>() + new.weight <= CAPACITY || loads.values().any(|it| *it > own))
    }

    /// Adds a submission. If the mempool is then too full, the newest of the largest share is dropped.
    pub fn insert(&mut self, submission: Submission) {
        self.cids.insert(submission.cid());
        self.waiting.push(Waiting::new(submission));
        while let loads = self.loads()
            && loads.values().sum::<usize>() > CAPACITY
            && let Some(at) = (0..self.waiting.len()).max_by_key(|at| loads[&self.waiting[*at].owner])
        {
            self.cids.remove(&self.waiting.remove(at).submission.cid());
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Submission) -> bool) {
        self.waiting.retain(|it| keep(&it.submission) || !self.cids.remove(&it.submission.cid()));
    }

    /// Fills the block after `tip`: one submission of each signer in turn.
    pub fn select(&self, tip: &Tip, entry_pool: &EntryPool, time: Time) -> Vec<Submission> {
        let (mut turns, mut ready) = (HashMap::<Owner, usize>::new(), Vec::new());
        for Waiting { submission, owner, .. } in
            self.waiting.iter().filter(|it| entry_pool.is_complete(&it.submission))
        {
            let turn = turns.entry(*owner).and_modify(|turn| *turn += 1).or_default();
            ready.push(((*turn, submission.batch().is_some()), submission));
        }
        ready.sort_by_key(|(order, _)| *order);
        let (mut membership, mut room, mut slots, mut chosen) =
            (tip.membership().clone(), MAX_BLOCK_ENTRIES, HashSet::new(), Vec::new());
        for (_, submission) in ready {
            let fits = chosen.len() < MAX_TRANSACTIONS
                && submission.entry_count() <= room
                && BlockDraft::admits(time, entry_pool.latest_time(submission)).is_ok()
                && submission.slot().is_none_or(|slot| slots.insert(slot));
            if fits && let Ok((_, changed)) = submission.apply(&membership, tip.height() + 1, time) {
                (membership, room) = (changed.unwrap_or(membership), room - submission.entry_count());
                chosen.push(submission.clone());
            }
        }
        chosen
    }

    fn loads(&self) -> HashMap<Owner, usize> {
        let mut loads = HashMap::new();
        self.waiting.iter().for_each(|it| *loads.entry(it.owner).or_default() += it.weight);
        loads
    }
}

#[derive(Default)]
pub(crate) struct OwnSubmissions {
    /// This node's own submissions, each with the reason for which a peer last refused it.
    pub own: HashMap<Cid, Option<String>>,
    /// The heights at which its own were committed, until the caller asks.
    pub committed: HashMap<Cid, u64>,
    pub renewed: Option<Instant>,
}
