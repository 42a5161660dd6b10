//! Choosing among commits. Anyone can start a chain, so a commit counts only on a trusted chain.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use warchain_common::text::counted;
use warchain_common::{Code, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use super::{CommittedBatch, LedgerIndex};
use crate::LedgerError::NotCommitted;
use crate::chain::CLOCK_SKEW;

#[derive(Clone, Debug)]
pub struct TrustedChains {
    pub chains: Vec<Cid>,
    /// The repository's present chain, whose commits come before equally strong ones on its earlier chains.
    pub home: Option<Cid>,
    /// The keys whose commits count only if there is no other, each with its chain.
    pub revoked: Vec<(Cid, PublicKey)>,
    /// Whether the caller named them, as opposed to their being the repository's own.
    pub is_named: bool,
    /// Whether a commit is pending, which may be the missing one.
    pub has_pending: bool,
}

impl TrustedChains {
    pub fn contains(&self, chain: &Cid) -> bool {
        self.chains.contains(chain)
    }

    /// Those of `found` that are on a trusted chain, the strongest first. Fails if there is none.
    pub fn select<T>(
        &self,
        subject: &Cid,
        mut found: Vec<T>,
        committed: fn(&T) -> &CommittedBatch,
    ) -> Result<Vec<T>> {
        self.rank(&mut found, committed);
        let (found, others): (Vec<T>, Vec<T>) =
            found.into_iter().partition(|it| self.contains(&committed(it).chain));
        if !found.is_empty() {
            return Ok(found);
        }
        Err(NotCommitted.because(match (chains_in_words(others.iter().map(committed)), &self.chains[..]) {
            (Some(others), [named]) if self.is_named => {
                format!("{subject} is committed on {others}; no commit on {named} is known here")
            }
            (Some(others), _) => format!(
                "{subject} is committed on {others}; no commit on a chain of this repository is known here. \
                 If you trust such a chain, name it with --chain"
            ),
            (None, _) if self.has_pending => {
                format!("no chain known here commits {subject} yet; a commit is pending")
            }
            (None, _) => format!("no chain known here commits {subject}"),
        }))
    }

    /// Puts the strongest commit first, and leaves equal ones in their order. The signers are counted
    /// by chain, since it is chance how many more than a quorum signed one block.
    fn rank<T>(&self, found: &mut [T], committed: fn(&T) -> &CommittedBatch) {
        let (mut signers, limit) = (HashMap::<Cid, usize>::new(), Time::now().plus(CLOCK_SKEW));
        for CommittedBatch { chain, commitment, .. } in found.iter().map(committed) {
            let most = signers.entry(*chain).or_default();
            *most = commitment.block.votes.len().max(*most);
        }
        found.sort_by_key(|it| {
            let CommittedBatch { chain, commitment, .. } = committed(it);
            let is_revoked = self.revoked.contains(&(*chain, commitment.batch.statement.crawler));
            let (is_in_future, is_alone) =
                (commitment.block.header.time > limit, commitment.block.votes.len() == 1);
            (is_revoked, is_in_future, is_alone, Reverse(signers[chain]), Some(*chain) != self.home)
        });
    }
}

/// Names each chain once, with its first commit among these.
fn chains_in_words<'a>(commits: impl Iterator<Item = &'a CommittedBatch>) -> Option<String> {
    let mut named = HashSet::new();
    let words = Vec::from_iter(commits.filter(|it| named.insert(it.chain)).map(
        |CommittedBatch { chain, commitment, .. }| {
            let signers = counted(commitment.block.votes.len() as u64, "signer");
            format!("the chain {chain} ({}, {signers})", commitment.block.header.time.whole_seconds())
        },
    ));
    (!words.is_empty()).then(|| words.join(" and on "))
}

impl LedgerIndex<'_> {
    /// The first full set of a root's batches by one crawler on one trusted chain, in order.
    pub fn whole_commit(&self, root: &Cid, trust: &TrustedChains) -> Result<Vec<CommittedBatch>> {
        let all = trust.select(root, self.batches_of(root)?, |committed| committed)?;
        CommittedBatch::first_whole_commit(&all)
            .ok_or_else(|| NotCommitted.because(format!("only some of the batches of {root} are committed")))
    }
}

impl CommittedBatch {
    /// Of one root's batches, the first full set by one crawler on one chain, in order.
    pub fn first_whole_commit(all: &[Self]) -> Option<Vec<Self>> {
        let author = |it: &Self| {
            (it.chain, it.commitment.batch.statement.crawler, it.commitment.batch.statement.batches)
        };
        all.iter().map(author).find_map(|wanted| {
            let batch = |index| {
                all.iter().find(|it| author(it) == wanted && it.commitment.batch.statement.index == index)
            };
            (0..wanted.2.max(1)).map(|index| batch(index).cloned()).collect()
        })
    }
}
