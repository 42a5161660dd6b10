//! Noticing from the ledger and the catalog that root files are gone, even if their records in the
//! inventory went with them.

use std::collections::BTreeSet;

use warchain_common::Result;
use warchain_store::{Cid, Store};

use crate::release;
use crate::repository::{CHAINS, HOME, PENDING, PINS, RELEASED, Repository, named_cids};

impl Repository {
    /// A message for each root that should exist and does not.
    pub fn lost_roots(&self) -> Result<Vec<String>> {
        if let Err(loss) = Store::require_roots(self.store.folder()) {
            return Ok(vec![loss.to_string()]);
        }
        let unpinned =
            |crawl| format!("the pin of crawl {crawl} is lost; `warchain check --repair` pins it again");
        let vanished = self.vanished_roots()?.into_iter().map(|it| {
            format!("the file roots/{}/{} is lost; `warchain check --repair` restores it", it.kind, it.name)
        });
        Ok(self
            .unrecorded_chain_loss()?
            .into_iter()
            .chain(vanished)
            .chain(self.unpinned_crawls()?.iter().map(unpinned))
            .collect())
    }

    /// Without the end of its chain, a repository would start a fork.
    pub fn lost_chain_root(&self) -> Result<Option<String>> {
        let end = self.home_chain()?.map(|chain| format!("{CHAINS}/{chain}"));
        for name in [format!("{HOME}/chain")].into_iter().chain(end) {
            if let Some(loss) = self.store.inventory().loss_of(&format!("roots/{name}"))? {
                return Ok(Some(loss.to_string()));
            }
        }
        self.unrecorded_chain_loss()
    }

    fn unrecorded_chain_loss(&self) -> Result<Option<String>> {
        // In the order in which a put writes them, since one may be running.
        let home = self.home_chain()?;
        let is_pending = !self.store.roots().names(PENDING)?.is_empty();
        let chains = named_cids(&self.store, CHAINS)?;
        // A chain has no end until its first commit, which keeps something.
        let has = |kind| self.store.roots().names(kind).map(|names| !names.is_empty());
        let lost = match home {
            Some(home) if !is_pending && !chains.contains(&home) && (has(PINS)? || has(RELEASED)?) => {
                format!("chains/{home}")
            }
            None if !chains.is_empty() && self.home_chain()?.is_none() => "home/chain".to_owned(),
            _ => return Ok(None),
        };
        let from_peers = if lost.starts_with(CHAINS) {
            ", or if a peer has the chain, join it again and sync"
        } else {
            ""
        };
        Ok(Some(format!("the file roots/{lost} is lost; restore it from a backup{from_peers}")))
    }

    /// The crawls that the catalog knows, or that were committed here, and that nothing keeps.
    pub fn unpinned_crawls(&self) -> Result<Vec<Cid>> {
        let mut known = BTreeSet::from_iter(self.catalog().crawls()?);
        let mut kept = release::kept_crawls(&self.store)?;
        kept.extend(named_cids(&self.store, RELEASED)?);
        if let Some((home, key)) = self.home_chain()?.zip(self.public_key()?) {
            // After a restore, the ledger may name crawls that this copy never had.
            for root in self.ledger().roots_by(&home, &key)?.difference(&kept) {
                known.extend(self.store.has(root)?.then_some(*root));
            }
        }
        Ok(known.difference(&kept).copied().collect())
    }
}
