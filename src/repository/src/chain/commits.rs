//! The commits beside the one that a verification shows: an earlier one, and those on other chains.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_ledger::index::CommittedBatch;
use warchain_ledger::proof::Attestation;
use warchain_store::Cid;

use super::trust::trust;
use crate::handle::Repository;

/// A commit that came before the strongest one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct EarliestCommit {
    /// The chain's id.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub chain: Cid,
    /// The height of the block.
    pub height: u64,
    /// The time of the block.
    pub committed_at: Time,
    /// Whether that is one validator's word.
    pub self_attested: bool,
    /// Whether the chain is the one that was verified, or one of this repository's. If not, only the
    /// crawler's key ties it to the verified commit.
    pub trusted: bool,
}

/// The part of what was verified that one chain commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ChainShare {
    /// The chain's id.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub chain: Cid,
    /// How many crawls it commits.
    pub crawls: u64,
    /// Their captures.
    pub captures: u64,
    /// The height of the last of their blocks.
    pub height: u64,
    /// That block's time.
    pub committed_at: Time,
    /// Whether any of them rests on one validator's word.
    pub self_attested: bool,
}

impl ChainShare {
    /// Counts one crawl, whose batches are in these `blocks`.
    pub fn add(shares: &mut Vec<Self>, blocks: &[Attestation], captures: u64) {
        let Some(last) = blocks.iter().max_by_key(|it| it.height) else { return };
        let Attestation { chain, height, committed_at, .. } = *last;
        let at = shares.iter().position(|share| share.chain == chain).unwrap_or_else(|| {
            shares.push(Self { chain, crawls: 0, captures: 0, height, committed_at, self_attested: false });
            shares.len() - 1
        });
        let share = &mut shares[at];
        (share.crawls, share.captures) = (share.crawls + 1, share.captures + captures);
        (share.height, share.committed_at) = (share.height, share.committed_at).max((height, committed_at));
        share.self_attested |= blocks.iter().any(|it| it.self_attested);
    }
}

/// The first commit of a capture, if it came before `shown`.
pub fn earlier_commit_of_capture(
    repository: &Repository,
    capture: &Cid,
    shown: &Attestation,
) -> Result<Option<EarliestCommit>> {
    let found = repository.ledger().entries_of_capture(&Digest::in_cid(capture))?;
    earliest(repository, found.into_iter().map(|(recorded, ..)| recorded).collect(), shown)
}

/// The block that first completed a commit of `shown`'s crawl, if it came before `shown`.
pub fn earlier_commit_of_crawl(
    repository: &Repository,
    shown: &Attestation,
) -> Result<Option<EarliestCommit>> {
    let (mut rest, mut last_batches) = (repository.ledger().batches_of(&shown.root)?, Vec::new());
    while let Some(whole) = CommittedBatch::first_whole_commit(&rest) {
        let author = |it: &CommittedBatch| (it.chain, it.commitment.batch.statement.crawler);
        rest.retain(|it| author(it) != author(&whole[0]));
        last_batches.extend(whole.into_iter().max_by_key(|it| it.commitment.block.header.time));
    }
    earliest(repository, last_batches, shown)
}

/// Anyone can start a chain and date it as they like, so a stranger's commit there does not count.
fn earliest(
    repository: &Repository,
    mut commits: Vec<CommittedBatch>,
    shown: &Attestation,
) -> Result<Option<EarliestCommit>> {
    commits.retain(|it| it.commitment.block.header.time < shown.committed_at);
    if commits.is_empty() {
        return Ok(None);
    }
    commits.sort_by_key(|it| it.commitment.block.header.time);
    let own = trust(repository, None)?;
    let revoked = [own.revoked.clone(), trust(repository, Some(shown.chain))?.revoked].concat();
    for recorded in commits {
        let (chain, crawler) = (recorded.chain, recorded.commitment.batch.statement.crawler);
        let trusted = chain == shown.chain || own.contains(&chain);
        if (trusted || crawler == shown.crawler)
            && revoked.iter().all(|(_, key)| *key != crawler)
            && let Some(found) = Error::if_available(recorded.attestation(&repository.store))?
        {
            let Attestation { height, committed_at, self_attested, .. } = found;
            return Ok(Some(EarliestCommit { chain, height, committed_at, self_attested, trusted }));
        }
    }
    Ok(None)
}
