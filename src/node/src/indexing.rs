//! Keeping the catalog in step with the roots.

use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Observer, Result};
use warchain_ledger::chain::Ledger;
use warchain_repository::access::{Claims, Rulebook};
use warchain_repository::catalog::Catalog;
use warchain_store::index::{Index, Records};
use warchain_store::{self, Store};

use crate::holders::holders;
use crate::repository::{
    CHAINS, HOME, LOOSE, ORIGINALS, PENDING, PINS, RECEIPTS, Repository, crawls_in_pin, named_cids,
};
use crate::socket::Route;
use crate::{Identity, Node, Request, release};

/// The empty key holds a hash of the roots that were last indexed.
const INDEXED: Records = Records("indexed roots");

impl Node {
    /// As [`Node::reading`], with every block in the index. A server indexes them at its leisure.
    pub(crate) fn reading_ledger(&self) -> Result<Repository> {
        Ok(self.for_viewer(self.inspecting_ledger()?))
    }

    pub(crate) fn inspecting_ledger(&self) -> Result<Repository> {
        let repository = self.inspecting()?;
        match repository.has_unindexed_blocks() {
            Err(error) if error.is_io_failure() => return Err(error),
            Ok(true) => {}
            _ => return Ok(repository),
        }
        if self.served.is_some() {
            return repository.index_chains(&*self.observer).map(|()| repository);
        }
        let Ok(Route::Server(server)) = self.route() else { return Ok(repository) };
        server.ask::<Identity>(&Request::IndexLedger).map_or(Ok(repository), |_| self.inspecting())
    }
}

impl Repository {
    /// Indexes whatever the roots name and the catalog lacks.
    pub fn index_roots(&self, observer: &dyn Observer) -> Result<()> {
        let _indexing = self.indexing.lock();
        let store = self.store.unscreened();
        self.outlining(|| index_roots(&store, self.ledger().index, &self.access.book(), observer))
    }

    /// Indexes the blocks that the catalog lacks. This needs no turn.
    pub fn index_chains(&self, observer: &dyn Observer) -> Result<()> {
        let _indexing = self.indexing.lock();
        self.outlining(|| index_chains(self.ledger(), observer))
    }

    /// For a writer that has added blocks, and under `serve` has given up its turn.
    pub fn index_new_blocks(&self, node: &Node) -> Result<()> {
        if node.served.is_some() {
            self.index_chains(&*node.observer)
        } else {
            self.index_roots(&*node.observer)
        }
    }

    fn has_unindexed_blocks(&self) -> Result<bool> {
        let Some(chain) = self.home_chain()? else { return Ok(false) };
        Ok(self.last_block(&chain)?.map(|it| it.header.height) > Some(self.ledger().indexed_height(&chain)?))
    }

    /// A hash of the roots and rules that the catalog was last brought up to.
    pub fn indexed_state(&self) -> Result<Option<Vec<u8>>> {
        Ok(self.ledger().index.record(INDEXED, b"")?)
    }

    pub fn is_settled(&self) -> Result<bool> {
        Ok(self.store.is_index_current()?
            && self.store.roots().names(PENDING)?.is_empty()
            && self.indexed_state()? == Some(fingerprint(&self.store, &self.access.book())?.0.to_vec())
            && self.are_erasures_done()?)
    }
}

pub(crate) fn index_roots(
    store: &Store,
    index: &Index,
    book: &Rulebook,
    observer: &dyn Observer,
) -> Result<()> {
    let (catalog, ledger) = (Catalog { store, index }, Ledger { store, index });
    // Taken first, since a server's chain may grow meanwhile.
    let now = fingerprint(store, book)?.0.to_vec();
    // Credentials and rules come first, so that nothing is listed before it is withheld.
    crate::credentials::search_new_roots(catalog)?;
    if !book.is_empty() {
        Claims(catalog).resolve(book, &holders(store)?)?;
    }
    for pin in named_cids(store, PINS)? {
        if !catalog.has(&pin)? {
            for crawl in Error::if_available(crawls_in_pin(store, &pin))?.unwrap_or_default() {
                Error::if_available(catalog.add(&crawl, observer))?;
            }
        }
    }
    for (_, originals) in store.roots().list(ORIGINALS)? {
        Error::if_available(catalog.add(&originals, observer))?;
    }
    index_chains(ledger, observer)?;
    for receipt in named_cids(store, RECEIPTS)? {
        Error::if_available(ledger.add_receipt(&receipt))?;
    }
    if store.is_writable() {
        release::forget_released(catalog, ledger)?;
        let mut changes = crate::root_traces::changes(store, index)?;
        if index.record(INDEXED, b"")?.as_ref() != Some(&now) {
            changes.set(INDEXED, b"", now);
        }
        index.apply(changes)?;
    }
    Ok(())
}

fn index_chains(ledger: Ledger, observer: &dyn Observer) -> Result<()> {
    let (roots, mut chains) = (ledger.store.roots(), ledger.store.roots().list(CHAINS)?);
    // A first block may have been indexed, and its root then lost to a power cut.
    if chains.is_empty() && !roots.names(PENDING)?.is_empty() {
        chains.extend(roots.get(HOME, "chain")?.map(|home| (home.to_string(), home)));
    }
    chains
        .iter()
        .try_for_each(|(chain, end)| ledger.add_chain(&warchain_store::parse_cid(chain)?, end, observer))
}

fn fingerprint(store: &Store, book: &Rulebook) -> Result<Digest> {
    let (roots, mut hasher) = (store.roots(), Hasher::default());
    for name in [roots.names(PINS)?, roots.names(RECEIPTS)?].concat() {
        hasher.update(name.as_bytes());
    }
    for (_, tip) in [roots.list(CHAINS)?, roots.list(ORIGINALS)?].concat() {
        hasher.update(&tip.to_bytes());
    }
    if !book.is_empty() {
        hasher.update(&book.fingerprint().0);
        roots.names(LOOSE)?.iter().for_each(|name| hasher.update(name.as_bytes()));
    }
    Ok(hasher.finish())
}
