//! Noticing from the ledger and the catalog that root files are gone, even if their records in the
//! inventory went with them.

use std::collections::BTreeSet;

use warchain_common::Result;
use warchain_store::{Cid, Store};

use crate::chain::state::home_chain;
use crate::handle::kept::{self, named_cids};
use crate::handle::keys::own_public_key;
use crate::handle::root_listing::vanished_roots;
use crate::handle::{Repository, RootKind};

/// A message for each root that should exist and does not.
pub(crate) fn lost_roots(repository: &Repository) -> Result<Vec<String>> {
    if let Err(loss) = Store::require_roots(repository.store.folder()) {
        return Ok(vec![loss.to_string()]);
    }
    let unpinned =
        |crawl| format!("the pin of crawl {crawl} is lost; `warchain check --repair` pins it again");
    let vanished = vanished_roots(repository)?.into_iter().map(|it| {
        format!("the file {} is lost; `warchain check --repair` restores it", it.kind.path(&it.name))
    });
    Ok(unrecorded_chain_loss(repository)?
        .into_iter()
        .chain(vanished)
        .chain(unpinned_crawls(repository)?.iter().map(unpinned))
        .collect())
}

/// Without the end of its chain, a repository would start a fork.
pub fn lost_chain_root(repository: &Repository) -> Result<Option<String>> {
    let end = home_chain(repository)?.map(|chain| RootKind::Chains.path(chain));
    for name in [RootKind::Home.path("chain")].into_iter().chain(end) {
        if let Some(loss) = repository.store.inventory().loss_of(&name)? {
            return Ok(Some(loss.to_string()));
        }
    }
    unrecorded_chain_loss(repository)
}

fn unrecorded_chain_loss(repository: &Repository) -> Result<Option<String>> {
    // In the order in which a put writes them, since one may be running.
    let home = home_chain(repository)?;
    let is_pending = !repository.roots().names(RootKind::Pending)?.is_empty();
    let chains = named_cids(&repository.store, RootKind::Chains)?;
    // A chain has no end until its first commit, which keeps something.
    let has = |kind| repository.roots().names(kind).map(|names| !names.is_empty());
    let lost = match home {
        Some(home)
            if !is_pending
                && !chains.contains(&home)
                && (has(RootKind::Pins)? || has(RootKind::Released)?) =>
        {
            format!("chains/{home}")
        }
        None if !chains.is_empty() && home_chain(repository)?.is_none() => "home/chain".to_owned(),
        _ => return Ok(None),
    };
    let from_peers = if lost.starts_with(RootKind::Chains.name()) {
        ", or if a peer has the chain, join it again and sync"
    } else {
        ""
    };
    Ok(Some(format!("the file roots/{lost} is lost; restore it from a backup{from_peers}")))
}

/// The crawls that the catalog knows, or that were committed here, and that nothing keeps.
pub fn unpinned_crawls(repository: &Repository) -> Result<Vec<Cid>> {
    let mut known = BTreeSet::from_iter(repository.catalog().crawls()?);
    let mut kept = kept::kept_crawls(&repository.store)?;
    kept.extend(named_cids(&repository.store, RootKind::Released)?);
    if let Some((home, key)) = home_chain(repository)?.zip(own_public_key(repository)?) {
        // After a restore, the ledger may name crawls that this copy never had.
        for root in repository.ledger().roots_by(&home, &key)?.difference(&kept) {
            known.extend(repository.store.has(root)?.then_some(*root));
        }
    }
    Ok(known.difference(&kept).copied().collect())
}
