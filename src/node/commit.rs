//! From stored to committed. Every step can be repeated, so recovery takes the same path as a put.

use std::time::Duration;

use super::Node;
use super::repository::{CHAINS, COLLECTIONS, HOME, PENDING, PINS, PROPOSALS, Repository};
use crate::archive::{self, Commit};
use crate::keys::SecretKey;
use crate::ledger::{Batch, Chain, HASH, Header, MAX_TRANSACTIONS, Proposal, Transaction};
use crate::store::dag::cbor::Node as _;
use crate::store::{Cid, typed_node};
use crate::{Error, Result, Time, consensus};

/// How long a commit is waited for, unless the caller says.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

typed_node!(
    "pending",
    1,
    /// A crawl that is stored, and all that is needed to finish its put.
    pub(super) struct Pending {
        pub root: Cid,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub collection: Option<String>,
        pub chain: Cid,
        pub batches: Vec<Cid>,
    }
);

impl Node {
    /// Finishes interrupted puts. One that cannot be committed now stays pending, with a notice.
    pub(super) fn finish_pending(&self, repository: &Repository) -> Result<()> {
        let mut key = None;
        for (root, node) in repository.store.roots().list(PENDING)? {
            let Some(pending) =
                Error::if_available(Pending::read(&repository.store, &node).map_err(Error::from))?
            else {
                self.observer
                    .notice(&format!("the pending commit of {root} is damaged; put its files again"));
                continue;
            };
            let finished = self.file_away(repository, &pending).and_then(|()| {
                let key = match &key {
                    Some(key) => key,
                    None => key.insert(self.unlock(repository)?),
                };
                self.commit(repository, &pending, key, DEFAULT_TIMEOUT)
            });
            self.observer.notice(&match finished {
                Ok(height) => format!("finished an earlier put: {root} is committed at height {height}"),
                // A root that failed to sync looks done, and the next step would build on it.
                Err(error) if error.is_io_failure() => return Err(error),
                Err(error) => format!("{root} is stored, but its commit is still pending: {error}"),
            });
        }
        Ok(())
    }

    /// Pins a crawl, and adds it to its collection.
    pub(super) fn file_away(&self, repository: &Repository, pending: &Pending) -> Result<()> {
        let (store, roots) = (&repository.store, repository.store.roots());
        if repository.home_chain()?.is_none() {
            roots.set(HOME, "chain", &pending.chain)?;
        }
        repository.keep(PINS, &pending.root)?;
        repository.catalog().add(&pending.root, &*self.observer)?;
        let Some(name) = &pending.collection else { return Ok(()) };
        let head = roots.get(COLLECTIONS, name)?;
        let members = head.map(|head| archive::crawls_under(store, &head)).transpose()?;
        if !members.is_some_and(|members| members.contains(&pending.root)) {
            let commit = Commit::new(name, head, pending.root).to_block(HASH)?;
            let _held = store.put([&commit])?;
            roots.set(COLLECTIONS, name, commit.cid())?;
        }
        Ok(())
    }

    /// Commits the batches that are not yet on the chain, and returns the height of the last.
    pub(super) fn commit(
        &self,
        repository: &Repository,
        pending: &Pending,
        key: &SecretKey,
        timeout: Duration,
    ) -> Result<u64> {
        let (store, roots) = (&repository.store, repository.store.roots());
        let chain = Chain::read(store, &pending.chain)?;
        loop {
            let mut committed = repository.ledger().batches_of(&pending.root)?;
            committed
                .retain(|it| it.chain == chain.id() && it.commitment.batch.statement.crawler == key.public());
            let mut waiting = Vec::new();
            for cid in &pending.batches {
                let index = Batch::read(store, cid)?.statement.index;
                if !committed.iter().any(|it| it.commitment.batch.statement.index == index) {
                    waiting.push(Transaction::Batch(*cid));
                }
            }
            if waiting.is_empty() {
                roots.remove(PROPOSALS, &chain.id().to_string())?;
                roots.remove(PENDING, &pending.root.to_string())?;
                return Ok(committed.iter().map(|it| it.commitment.header.height).max().unwrap_or_default());
            }
            waiting.truncate(MAX_TRANSACTIONS);
            self.observer.advance("committing", committed.len() as u64, pending.batches.len() as u64);
            let header = propose(repository, &chain, waiting)?;
            let certificate = consensus::decide_alone(&chain, key, &header, timeout)?.to_block(HASH)?;
            let _held = store.put([&certificate])?;
            roots.set(CHAINS, &chain.id().to_string(), certificate.cid())?;
            repository.index_roots(&*self.observer)?;
            // Fails where the new block cannot be read back, which would otherwise be proposed for ever.
            repository.ledger().check_block(&chain, certificate.cid())?;
        }
    }
}

/// The header to vote on next. One that was offered before stands, since it may have been signed.
fn propose(repository: &Repository, chain: &Chain, transactions: Vec<Transaction>) -> Result<Header> {
    let (store, roots, name) = (&repository.store, repository.store.roots(), chain.id().to_string());
    let tip = roots.get(CHAINS, &name)?;
    if let Some(offered) = roots.get(PROPOSALS, &name)? {
        let header = Header::read(store, &offered)?;
        if header.certificate == tip {
            return Ok(header);
        }
    }
    let parent = tip.map(|tip| repository.ledger().header_of(&tip)).transpose()?;
    let Proposal { header, body, .. } =
        Proposal::new(chain, tip.zip(parent.as_ref()), transactions, Time::now())?;
    let blocks = [header.to_block(HASH)?, body.to_block(HASH)?];
    let _held = store.put(&blocks)?;
    roots.set(PROPOSALS, &name, blocks[0].cid())?;
    Ok(header)
}
