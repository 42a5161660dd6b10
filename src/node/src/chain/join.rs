//! Making another chain this repository's, and committing earlier crawls there.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, text};
use warchain_ledger::chain::{Chain, Charter, HASH};
use warchain_store::Cid;
use warchain_store::dag::cbor::Node as _;

use crate::commit::Pending;
use crate::repository::{CHAINS, HOME, PENDING, named_cids};
use crate::socket::forward;
use crate::{ChainStatus, Node, Request};

/// What `chain commit` did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recommitted {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The crawls that were signed for it.
    #[serde(with = "text::list")]
    pub roots: Vec<Cid>,
    /// Whether nothing is pending now.
    pub committed: bool,
    /// Why something is.
    pub warnings: Vec<String>,
}

impl Node {
    /// Makes the chain that `charter` starts the one that this repository follows and commits on.
    /// Its earlier chains are kept, and still trusted.
    pub fn join(&self, charter: &Charter) -> Result<ChainStatus> {
        forward!(self, |_| Request::Join(charter.clone()));
        let (repository, blocks) = (self.writing()?, charter.blocks()?);
        let (store, roots, chain) = (&repository.store, repository.store.roots(), *blocks[0].cid());
        let key = self.key_file(&repository)?.0.public();
        let held = store.put(&blocks)?;
        roots.restore(CHAINS, &chain.to_string())?;
        if roots.get(CHAINS, &chain.to_string())?.is_none() {
            repository.take_seat(&chain, 0)?;
            roots.set(CHAINS, &chain.to_string(), &chain)?;
        }
        roots.set(HOME, "chain", &chain)?;
        let mut has_earlier_crawls = false;
        for other in named_cids(store, CHAINS)?.iter().filter(|other| **other != chain) {
            has_earlier_crawls |= !repository.ledger().roots_by(other, &key)?.is_empty();
        }
        let advice = "earlier crawls stay on their own chain; `warchain chain commit` commits them here too";
        let mut warnings = Vec::from_iter(has_earlier_crawls.then(|| advice.to_owned()));
        // Both hold the lock, which the sync takes again.
        drop((held, repository));
        let mut status = match (!self.peers.is_empty()).then(|| self.sync_chain()) {
            Some(Err(error)) if error.is_negative_answer() => {
                warnings.push(format!("joined, but not synced: {error}"));
                self.chain_status()?
            }
            synced => synced.unwrap_or_else(|| self.chain_status())?,
        };
        status.warnings.append(&mut warnings);
        Ok(status)
    }

    /// The genesis file of this repository's chain, for others to join with.
    pub fn charter(&self) -> Result<Charter> {
        let repository = self.inspecting()?;
        Charter::of(&repository.store, &Chain::read(&repository.store, &repository.require_home_chain()?)?)
    }

    /// Commits on this repository's chain the crawls that it committed on another, or under an
    /// earlier key: those that `names` stand for, or else all that it keeps.
    pub fn commit_again(&self, names: &[String]) -> Result<Recommitted> {
        forward!(self, |_| Request::CommitAgain { names: names.to_vec() });
        let repository = self.writing()?;
        let (store, chain, key) =
            (&repository.store, repository.require_home_chain()?, self.unlock(&repository)?);
        let (kept, mut crawls) = (repository.crawls()?, Vec::new());
        for name in names {
            crawls.extend(warchain_formats::archive::crawls_under(store, &repository.resolve(name)?)?);
        }
        repository.index_chains(&*self.observer)?;
        let (done, keys) = (repository.ledger().roots_by(&chain, &key.public())?, self.own_keys()?);
        let mut roots = Vec::new();
        for root in if names.is_empty() { kept.clone() } else { crawls } {
            let commits = keys
                .iter()
                .map(|key| repository.own_commit(&root, key, |other| !names.is_empty() || *other != chain));
            let commit = commits.collect::<Result<Vec<_>>>()?.into_iter().find(|it| !it.is_empty());
            let Some(commit) = commit.filter(|_| kept.binary_search(&root).is_ok()) else {
                if names.is_empty() || store.roots().get(PENDING, &root.to_string())?.is_some() {
                    continue;
                }
                return Err(Error::Refused(format!(
                    "{root} is no crawl that was put and is kept here; `warchain put` its files"
                )));
            };
            if !done.contains(&root) && !roots.contains(&root) {
                let mut blocks = commit
                    .iter()
                    .map(|it| it.commitment.batch.to_block(HASH))
                    .collect::<Result<Vec<_>, _>>()?;
                let ((kind, v), batches) =
                    (Default::default(), blocks.iter().map(|block| *block.cid()).collect());
                blocks.push(Pending { kind, v, root, collection: None, chain, batches }.to_block(HASH)?);
                let _held = store.put(&blocks)?;
                store.roots().set(PENDING, &root.to_string(), blocks[blocks.len() - 1].cid())?;
                self.served.iter().for_each(|served| served.desk.hand_over(root));
                roots.push(root);
            }
        }
        let repository = repository.without_turn();
        let warnings = self.commit_all_pending(&repository, &mut self.session(&repository, &key)?)?;
        repository.index_new_blocks(self)?;
        Ok(Recommitted { chain, roots, committed: warnings.is_empty(), warnings })
    }
}
