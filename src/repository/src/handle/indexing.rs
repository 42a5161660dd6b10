//! Keeping the catalog in step with the roots.

use std::collections::BTreeSet;

use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Observer, Result};
use warchain_ledger::index::LedgerIndex;
use warchain_store::Store;
use warchain_store::index::{Index, Records};

use super::kept::{crawls_in_pin, kept_crawls, named_cids};
use super::roots::{HasRoots, RootKind};
use super::rule_scope::roots_in_scope;
use super::{Repository, root_listing};
use crate::access::{Credentials, RuleIndex, RuleSet, index_segments};
use crate::catalog::{self, Catalog};

/// The empty key holds a hash of the roots that were last indexed.
const INDEXED: Records = Records("indexed roots");

/// Indexes whatever the roots name and the catalog lacks.
pub fn index_roots(repository: &Repository, observer: &dyn Observer) -> Result<()> {
    let _indexing = repository.indexing.lock();
    let store = repository.store.unfiltered();
    outlining(repository, || {
        index_store(&store, repository.ledger().index, &repository.access.rule_set(), observer)
    })
}

/// Indexes the blocks that the catalog lacks. This needs no write guard.
pub fn index_chains(repository: &Repository, observer: &dyn Observer) -> Result<()> {
    let _indexing = repository.indexing.lock();
    outlining(repository, || index_ledger(repository.ledger(), observer))
}

/// A hash of the roots and rules that the catalog was last brought up to.
pub fn indexed_state(repository: &Repository) -> Result<Option<Vec<u8>>> {
    Ok(repository.ledger().index.record(INDEXED, b"")?)
}

pub(crate) fn index_store(
    store: &Store,
    index: &Index,
    rule_set: &RuleSet,
    observer: &dyn Observer,
) -> Result<()> {
    let (catalog, ledger) = (Catalog { store, index }, LedgerIndex { store, index });
    // Taken first, since a server's chain may grow meanwhile.
    let now = fingerprint(store, rule_set)?.0.to_vec();
    // Credentials and rules come first, so that nothing is listed before it is withheld.
    search_new_roots(catalog)?;
    index_new_segments(catalog)?;
    if !rule_set.is_empty() {
        RuleIndex(catalog).resolve(rule_set, &roots_in_scope(store)?)?;
    }
    for pin in named_cids(store, RootKind::Pins)? {
        if !catalog.has(&pin)? {
            for crawl in Error::if_available(crawls_in_pin(store, &pin))?.unwrap_or_default() {
                Error::if_available(catalog::add_crawl(&catalog, &crawl, observer))?;
            }
        }
    }
    for (_, originals) in store.typed_roots().list(RootKind::Originals)? {
        Error::if_available(catalog::add_crawl(&catalog, &originals, observer))?;
    }
    index_ledger(ledger, observer)?;
    for receipt in named_cids(store, RootKind::Receipts)? {
        Error::if_available(ledger.add_receipt(&receipt))?;
    }
    if store.is_writable() {
        forget_released(catalog, ledger)?;
        let mut changes = root_listing::changes(store, index)?;
        if index.record(INDEXED, b"")?.as_ref() != Some(&now) {
            changes.set(INDEXED, b"", now);
        }
        index.apply(changes)?;
    }
    Ok(())
}

fn index_ledger(ledger: LedgerIndex, observer: &dyn Observer) -> Result<()> {
    let (roots, mut chains) =
        (ledger.store.typed_roots(), ledger.store.typed_roots().list(RootKind::Chains)?);
    // A first block may have been indexed, and its root then lost to a power cut.
    if chains.is_empty() && !roots.names(RootKind::Pending)?.is_empty() {
        chains.extend(roots.get(RootKind::Home, "chain")?.map(|home| (home.to_string(), home)));
    }
    chains
        .iter()
        .try_for_each(|(chain, end)| ledger.add_chain(&warchain_store::parse_cid(chain)?, end, observer))
}

pub(crate) fn fingerprint(store: &Store, rule_set: &RuleSet) -> Result<Digest> {
    let (roots, mut hasher) = (store.typed_roots(), Hasher::default());
    for name in [roots.names(RootKind::Pins)?, roots.names(RootKind::Receipts)?].concat() {
        hasher.update(name.as_bytes());
    }
    for (_, tip) in [roots.list(RootKind::Chains)?, roots.list(RootKind::Originals)?].concat() {
        hasher.update(&tip.to_bytes());
    }
    if !rule_set.is_empty() {
        hasher.update(&rule_set.fingerprint().0);
        roots.names(RootKind::Loose)?.iter().for_each(|name| hasher.update(name.as_bytes()));
    }
    Ok(hasher.finish())
}

/// Searches the roots that are new. `catalog` reads without an access filter.
fn search_new_roots(catalog: Catalog) -> Result<()> {
    let credentials = Credentials(catalog);
    for kind in [RootKind::Pins, RootKind::Pending, RootKind::Wanted, RootKind::Loose] {
        for root in named_cids(catalog.store, kind)? {
            credentials.search_if_new(&root, [RootKind::Pins, RootKind::Pending].contains(&kind))?;
        }
    }
    let originals = catalog.store.typed_roots().list(RootKind::Originals)?;
    originals.iter().try_for_each(|(_, crawl)| credentials.search_if_new(crawl, true).map(drop))
}

/// Rules reach the later segments of a capture through this index.
fn index_new_segments(catalog: Catalog) -> Result<()> {
    for pin in
        [named_cids(catalog.store, RootKind::Pins)?, named_cids(catalog.store, RootKind::Pending)?].concat()
    {
        if !catalog::segments::is_searched(catalog, &pin)? {
            let crawls = Error::if_available(crawls_in_pin(catalog.store, &pin))?.unwrap_or_default();
            crawls.iter().try_for_each(|crawl| index_segments(catalog, crawl))?;
        }
    }
    Ok(())
}

/// Runs `index`, and gives the batches that it adds to the derived indexes. For the holder of the `indexing` lock.
fn outlining(repository: &Repository, index: impl FnOnce() -> Result<()>) -> Result<()> {
    let first = repository.ledger().batch_count()?;
    index()?;
    let numbers = first..repository.ledger().batch_count()?;
    if numbers.is_empty() {
        Ok(())
    } else {
        repository.extension.index_batches(&repository.unfiltered(), numbers)
    }
}

/// Takes released crawls out of the catalog. A mark stays only where the ledger still names its crawl.
fn forget_released(catalog: Catalog, ledger: LedgerIndex) -> Result<()> {
    let (store, released) = (catalog.store, named_cids(catalog.store, RootKind::Released)?);
    let kept = if released.is_empty() { BTreeSet::new() } else { kept_crawls(store)? };
    for crawl in released {
        if !kept.contains(&crawl) {
            catalog::remove_crawl(&catalog, &crawl)?;
            catalog::segments::remove(catalog, &crawl)?;
        }
        if kept.contains(&crawl) || !ledger.has_batch_of(&crawl)? {
            store.typed_roots().remove(RootKind::Released, &crawl.to_string())?;
        }
    }
    Ok(())
}
