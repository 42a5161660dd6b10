//! What else is known of a commit: who saw the same, and what has become of its key and its chain.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{CLOCK_SKEW, Chain, CrawlerMember, Entry, Header, Revocation, ValidatorHistory};
use warchain_ledger::index::CommittedBatch;
use warchain_ledger::proof::Checkpoint;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::checkpoints::latest_checkpoint;
use super::commits::EarliestCommit;
use super::forks::{self, require_no_fork};
use crate::handle::Repository;

/// What a verification found beside the commit itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct CommitStanding {
    /// For a capture, how many members committed the same document for its URL, its own crawler
    /// included. Revoked keys do not count. None for a proof file, which holds only one.
    pub independent_crawlers: Option<u64>,
    /// Those members.
    #[schema(required)]
    pub seen_by: Vec<CrawlerMember>,
    /// The keys behind this commit that were later revoked.
    #[schema(required)]
    pub revoked: Vec<Revocation>,
    /// The height up to which revocations are known.
    pub revocations_known_to: Option<u64>,
    /// Whether the block is shown to lie on the history of the ledger here, or of a checkpoint.
    #[schema(required)]
    pub in_history: bool,
    /// The first commit, if that is not the one shown. Of several crawls, the last to be first committed.
    pub earliest_commit: Option<EarliestCommit>,
    /// Whether a block's time is ahead of this machine's clock.
    #[schema(required)]
    pub dated_in_future: bool,
    /// What should give a reader pause.
    #[schema(required)]
    pub warnings: Vec<String>,
}

impl CommitStanding {
    /// Notes the first block that this clock contradicts.
    pub fn note_time(&mut self, height: u64, time: Time) {
        if time > Time::now().plus(CLOCK_SKEW) && !std::mem::replace(&mut self.dated_in_future, true) {
            self.warnings.push(format!(
                "the commit at height {height} is dated in the future, {}: its signers' clock was wrong, or this one is",
                time.whole_seconds()
            ));
        }
    }

    /// Notes which of `crawlers` and `signers` are revoked as of `checkpoint`.
    pub fn note_revocations(
        &mut self,
        checkpoint: &Checkpoint,
        crawlers: &[PublicKey],
        signers: &[PublicKey],
    ) {
        self.revocations_known_to = Some(checkpoint.height());
        for revocation @ Revocation { key, height, time } in &checkpoint.membership.revocations {
            let role = if crawlers.contains(key) { "crawler's" } else { "signer's" };
            if (crawlers.contains(key) || signers.contains(key)) && !self.revoked.contains(revocation) {
                let time = time.whole_seconds();
                self.warnings
                    .push(format!("the {role} key {key} was later revoked, at height {height} on {time}"));
                self.revoked.push(revocation.clone());
            }
        }
    }
}

/// Says that a block is dated before one that it follows, unless this clock shows that one to be wrong.
pub fn backdating_warning(header: &Header, mut before: impl Iterator<Item = Time>) -> Option<String> {
    before.find(|time| header.time < *time && *time < Time::now()).map(|time| {
        format!(
            "the commit at height {} is dated {}, but follows a block of {}: one of the two clocks was wrong",
            header.height,
            header.time.whole_seconds(),
            time.whole_seconds()
        )
    })
}

/// One chain's latest known state, for judging its commits.
pub struct ChainView<'a> {
    repository: &'a Repository,
    chain: Chain,
    latest: Option<Checkpoint>,
}

/// Damage to later blocks does not undo a commit, so it only leaves less known.
pub fn chain_view<'a>(repository: &'a Repository, chain: &Cid) -> Result<ChainView<'a>> {
    let latest = Error::if_available(latest_checkpoint(repository, chain))?.flatten();
    Ok(ChainView { repository, chain: Chain::read(&repository.store, chain)?, latest })
}

impl ChainView<'_> {
    /// Adds what is known of `batches` to `standing`. Fails if one is on a fork.
    pub fn judge(&self, batches: &[CommittedBatch], standing: &mut CommitStanding) -> Result<()> {
        let (repository, id) = (self.repository, self.chain.id());
        for CommittedBatch { commitment, set_changes, .. } in batches {
            let (block, history) =
                (&commitment.block, ValidatorHistory::read(&repository.store, *set_changes)?);
            let set = history.validators_at(&self.chain, block.header.height);
            require_no_fork(repository, &id, block, set)?;
            standing.in_history &= repository.ledger().block_at(&id, block.header.height)?.is_some();
            standing.note_time(block.header.height, block.header.time);
            let step_back = self.step_back(&block.header)?;
            standing.warnings.extend(step_back.filter(|it| !standing.warnings.contains(it)));
            if let Some(latest) = &self.latest {
                latest.check_block(&history, block)?;
                let signers = Vec::from_iter(
                    block.votes.iter().filter_map(|vote| Some(set.get(usize::from(vote.0))?.key)),
                );
                standing.note_revocations(latest, &[commitment.batch.statement.crawler], &signers);
            }
        }
        let forks = Vec::from_iter(forks::forks(repository, &id)?.iter().map(ToString::to_string));
        standing.warnings.retain(|warning| !forks.contains(warning));
        standing.warnings.extend(forks);
        Ok(())
    }

    /// Says that a block is earlier than its parent or its chain, unless this clock shows those to be wrong.
    fn step_back(&self, header: &Header) -> Result<Option<String>> {
        let read = || Header::read(&self.repository.store, &header.parent);
        let parent = if header.height > 1 { Error::if_available(read())? } else { None };
        Ok(backdating_warning(
            header,
            parent.map(|parent| parent.time).into_iter().chain([self.chain.genesis().time]),
        ))
    }

    /// For each of `entries`, the members that committed its document for its URL, by their places.
    pub fn witnesses(&self, entries: &[Entry]) -> Result<Vec<BTreeMap<u32, CrawlerMember>>> {
        let (mut found, mut checked) = (vec![BTreeMap::new(); entries.len()], BTreeSet::new());
        let urls = Vec::from_iter(entries.iter().map(|entry| entry.url));
        let visited = self.repository.ledger().for_each_entry_of(&urls, |recorded, hits| {
            let (author, key) = (&recorded.commitment.author, recorded.commitment.batch.statement.crawler);
            if recorded.chain != self.chain.id()
                || self.latest.as_ref().is_some_and(|it| it.membership.revocation(&key).is_some())
            {
                return Ok(());
            }
            for hit in hits.iter().filter(|hit| hit.entry.agrees_with(&entries[hit.key_index])) {
                if checked.insert(recorded.commitment.batch.signature) {
                    recorded.attestation(&self.repository.store)?;
                }
                found[hit.key_index].insert(author.0, CrawlerMember::new(key, &author.1));
            }
            Ok(())
        });
        Error::if_available(visited).map(|_| found)
    }

    /// Whether anyone but one crawler may have committed here.
    pub fn may_have_others(&self) -> bool {
        self.latest.as_ref().is_none_or(|latest| latest.membership.members.len() > 1)
    }
}
