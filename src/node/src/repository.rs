//! Opening a repository, and the kinds of root that it has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warchain_common::state_file::revisions;
use warchain_common::{Error, Observer, Result};
use warchain_formats::archive::{self, Commit, Crawl};
use warchain_ledger::chain::Ledger;
use warchain_repository::access::{Access, Gate, Rulebook, Viewer};
use warchain_repository::catalog::Catalog;
use warchain_store::dag::cbor::{self, Node as _};
use warchain_store::index::Index;
use warchain_store::{self, Cid, Fault, Inventory, Lock, Loss, Store, durable};

use crate::backup::has_unfinished_update;
use crate::indexing::index_roots;
use crate::layout::{self, has_inventory, has_layout, is_repository};
use crate::served::Turn;
use crate::socket::Route;
use crate::{Identity, Node, Request, earlier_losses};

/// Named by its own CID: a crawl, or anything else that was imported.
pub(crate) const PINS: &str = "pins";
/// A collection's name → its latest commit.
pub(crate) const COLLECTIONS: &str = "collections";
/// A chain's id → the certificate of its last block, or its genesis block.
pub(crate) const CHAINS: &str = "chains";
/// `chain` → the genesis block of the chain that puts are committed on.
pub(crate) const HOME: &str = "home";
/// Named by its own CID: evidence that came with an imported crawl.
pub(crate) const RECEIPTS: &str = "receipts";
/// A crawl → what is left to do for it.
pub(crate) const PENDING: &str = "pending";
/// A chain's id and a height → a final block that contradicts the ledger.
pub(crate) const FORKS: &str = "forks";
/// A chain's id → the latest checkpoint that a peer gave, for the keys that it shows as revoked.
pub(crate) const BULLETINS: &str = "bulletins";
/// Named by its own CID: a pin that is not whole yet.
pub(crate) const WANTED: &str = "wanted";
/// A crawl or capture → a crawl made of the originals of its revisits.
pub(crate) const ORIGINALS: &str = "originals";
/// A crawl that was unpinned on purpose → nothing.
pub(crate) const RELEASED: &str = "released";
/// A key's label → what is published under it.
pub(crate) const NAMES: &str = "names";
/// The hash of a name → how far it has been followed.
pub(crate) const FOLLOWS: &str = "follows";
/// A pin that exists only because a name is followed → nothing.
pub(crate) const FOLLOWED: &str = "followed";

/// What may be here without a pin, since it was fetched or unpinned → nothing. gc removes these.
pub(crate) const LOOSE: &str = "loose";
/// A keyed batch's block of entries → its key, as an identity CID.
pub(crate) const SEALS: &str = "seals";

/// A sponsor's key and chain → the last certificate of that chain of one.
pub(crate) const LEDGERS: &str = "ledgers";

/// The identity CID of no bytes, for a root that keeps nothing.
pub(crate) const NOTHING: &str = "bafkqaaa";
const CATALOG_VERSION: u32 = 5;
const LOCK_POLL: Duration = Duration::from_millis(20);

pub(crate) const WAITING_FOR_WRITER: &str = "waiting for another command that is writing to this repository";

/// An open store with its catalog.
pub(crate) struct Repository {
    // Declared first so that it is closed before the store gives up the lock.
    index: Arc<Index>,
    pub store: Store,
    /// Held while the ledger's index is written, which a server's chain does without the turn.
    pub indexing: Arc<Mutex<()>>,
    pub access: Arc<Access>,
    /// Whose screen the store has, if any.
    pub viewer: Option<Viewer>,
    /// Under `serve`, this stands for the lock.
    _turn: Option<Turn>,
}

impl Node {
    /// Opens the repository as its writer, with nothing left over from an earlier one.
    pub(crate) fn writing(&self) -> Result<Repository> {
        let Some(served) = &self.served else { return self.recover(self.wait_for_lock()?) };
        let turn = Some(self.wait_for_turn(served)?);
        let repository = Repository { _turn: turn, ..served.repository_to_write(&*self.observer)? };
        self.finish_work(&repository)?;
        Ok(repository)
    }

    /// Opens the repository as the caller may see it.
    pub(crate) fn reading(&self) -> Result<Repository> {
        Ok(self.for_viewer(self.inspecting()?))
    }

    /// As [`Node::reading`], for lists of what is kept, in which the owner finds everything.
    pub(crate) fn managing(&self) -> Result<Repository> {
        if self.viewer == Viewer::Owner { self.inspecting() } else { self.reading() }
    }

    /// Opens the repository without its lock or any screen, first finishing a dead writer's work.
    pub(crate) fn inspecting(&self) -> Result<Repository> {
        if let Some(served) = &self.served {
            return Ok(served.repository());
        }
        if !is_repository(&self.folder)? {
            // Only a writer makes a repository, so a reader gets an empty one in memory.
            return self.indexing_in_memory();
        }
        let is_recorded = has_inventory(&self.folder)?;
        let mut opened = Repository::for_reading(&self.folder)?;
        if let Some(repository) = opened.take_if(|it| is_recorded && it.is_settled().unwrap_or(false)) {
            return Ok(repository);
        }
        let lock = match (opened, Lock::try_acquire(&self.folder)) {
            (_, Ok(Some(lock))) => lock,
            // A live writer finishes its own work, and a read-only copy is read as it is.
            (Some(repository), _) => return Ok(repository),
            (None, Ok(None)) => match self.route() {
                Err(error) => return self.reading_without_index(error),
                Ok(Route::Here(_intent)) => self.wait_for_lock()?,
                Ok(Route::Server(server)) => {
                    // It answers once it has built the indexes.
                    server.ask::<Identity>(&Request::Identity)?;
                    return Repository::for_reading(&self.folder)?
                        .map_or_else(|| self.indexing_in_memory(), Ok);
                }
            },
            (None, Err(error)) => return self.reading_without_index(error.into()),
        };
        let recovered = self.recover(lock).map(drop);
        match (Repository::for_reading(&self.folder)?, recovered) {
            (Some(repository), Ok(())) => Ok(repository),
            (Some(repository), Err(error)) => {
                self.observer.notice(&format!("an earlier command's work is not finished: {error}"));
                Ok(repository)
            }
            (None, Ok(())) => self.writing(),
            (None, Err(error)) => self.reading_without_index(error),
        }
    }

    /// A full or read-only disk must not keep anyone from what is stored on it.
    pub(crate) fn reading_without_index(&self, cause: Error) -> Result<Repository> {
        if !cause.is_io_failure() {
            return Err(cause);
        }
        self.observer.notice(&format!("{cause}; building the indexes in memory for this command"));
        self.indexing_in_memory()
    }

    fn indexing_in_memory(&self) -> Result<Repository> {
        let store = Store::open_without_index(&self.folder)?;
        let index = Index::in_memory(&Repository::catalog_path(&self.folder))?;
        let book = read_rules(&self.folder)?;
        book.instruct(&store);
        index_roots(&store, &index, &book, &*self.observer)?;
        Ok(Repository::new(index, store, book))
    }

    pub(crate) fn wait_for_lock(&self) -> Result<Lock> {
        if let Some(lock) = Lock::try_acquire(&self.folder)? {
            return Ok(lock);
        }
        self.observer.notice(WAITING_FOR_WRITER);
        let Some(patience) = self.patience else { return Ok(Lock::acquire(&self.folder)?) };
        let start = Instant::now();
        while start.elapsed() < patience {
            thread::sleep(LOCK_POLL);
            if let Some(lock) = Lock::try_acquire(&self.folder)? {
                return Ok(lock);
            }
        }
        Err(still_writing(patience))
    }

    pub(crate) fn recover(&self, lock: Lock) -> Result<Repository> {
        let repository = Repository::for_writing(lock, &*self.observer)?;
        self.finish_work(&repository)?;
        Ok(repository)
    }

    fn finish_work(&self, repository: &Repository) -> Result<()> {
        layout::expect_keys_and_settings(&repository.store.inventory())?;
        earlier_losses::unless_damaged(repository.record_vanished_roots())?;
        self.enforce_erasures(repository)?;
        self.finish_pending(repository)
    }
}

impl Repository {
    fn new(index: Index, store: Store, book: Rulebook) -> Self {
        let access = Arc::<Access>::default();
        book.instruct(&store);
        access.replace(book);
        Self { index: Arc::new(index), store, indexing: Arc::default(), access, viewer: None, _turn: None }
    }

    pub fn gate(&self, viewer: Viewer) -> Gate {
        Gate { access: self.access.clone(), index: self.index.clone(), viewer }
    }

    /// The repository through the screen of `viewer`.
    pub fn seen_by(mut self, viewer: Viewer) -> Self {
        (self.store, self.viewer) = (self.store.screened(Arc::new(self.gate(viewer))), Some(viewer));
        self
    }

    /// Another handle, without any screen.
    pub fn unscreened(&self) -> Self {
        Self { store: self.store.unscreened(), viewer: None, ..self.share() }
    }

    /// Another handle, without the turn to write.
    pub fn share(&self) -> Self {
        Self {
            index: self.index.clone(),
            store: self.store.clone(),
            indexing: self.indexing.clone(),
            access: self.access.clone(),
            viewer: self.viewer,
            _turn: None,
        }
    }

    /// Lets a server's other writers go on while this one waits for the chain.
    pub fn without_turn(self) -> Self {
        self.share()
    }

    pub fn for_reading(folder: &Path) -> Result<Option<Self>> {
        if !has_layout(folder)? || has_unfinished_update(folder) {
            return Ok(None);
        }
        // Each is read before what it rests on: the rules, the catalog, and the block index.
        let book = read_rules(folder)?;
        let Some(index) = Index::open_for_reading(&Self::catalog_path(folder), CATALOG_VERSION)? else {
            return Ok(None);
        };
        Ok(Store::open_for_reading(folder)?.map(|store| Self::new(index, store, book)))
    }

    pub fn for_writing(lock: Lock, observer: &dyn Observer) -> Result<Self> {
        let folder = lock.folder().to_owned();
        durable::remove_drafts(&folder)?;
        layout::prepare(&folder)?;
        let store = Store::open_for_writing(lock)?;
        let book = read_rules(&folder)?;
        layout::take_inventory(&store.inventory())?;
        book.instruct(&store);
        let fill = |index: &Index| index_roots(&store, index, &book, observer);
        let index = Index::open_for_writing(&Self::catalog_path(&folder), CATALOG_VERSION, fill)?;
        let index = match fill(&index) {
            Err(Error::Store(warchain_store::Error::Index { .. })) => {
                drop(index);
                Index::discard(&Self::catalog_path(&folder))?;
                Index::open_for_writing(&Self::catalog_path(&folder), CATALOG_VERSION, fill)?
            }
            filled => filled.map(|()| index)?,
        };
        let repository = Self::new(index, store, book);
        repository.mark_inventory_begun()?;
        repository.veil_unfinished_pins().map(|()| repository)
    }

    /// Opens the repository with indexes that are built afresh.
    pub fn rebuilt(lock: Lock, observer: &dyn Observer) -> Result<Self> {
        Index::discard(&Self::catalog_path(lock.folder()))?;
        Index::discard(&Store::index_path(lock.folder()))?;
        Self::for_writing(lock, observer)
    }

    pub fn catalog_path(folder: &Path) -> PathBuf {
        folder.join("index").join("catalog.redb")
    }

    pub fn catalog(&self) -> Catalog<'_> {
        Catalog { store: &self.store, index: &self.index }
    }

    pub fn ledger(&self) -> Ledger<'_> {
        Ledger { store: &self.store, index: &self.index }
    }

    /// Keeps `cid` under its own name. Such a pin outlives any name that is followed to it.
    pub fn keep(&self, kind: &str, cid: &Cid) -> Result<()> {
        let (roots, name) = (self.store.roots(), cid.to_string());
        if [PINS, WANTED].contains(&kind) && self.is_only_followed(cid)? {
            roots.remove(FOLLOWED, &name)?;
        }
        if !matches!(roots.get(kind, &name), Ok(Some(kept)) if kept == *cid) {
            roots.set(kind, &name, cid)?;
        }
        Ok(())
    }

    /// Sets a root that is named by `cid`, and keeps nothing.
    pub fn mark(&self, kind: &str, cid: &Cid) -> Result<()> {
        Ok(self.store.roots().set(kind, &cid.to_string(), &warchain_store::parse_cid(NOTHING)?)?)
    }

    /// Every kept crawl once, in the order of their CIDs.
    pub fn crawls(&self) -> Result<Vec<Cid>> {
        crawls(&self.store)
    }
}

pub(crate) fn still_writing(patience: Duration) -> Error {
    Error::Refused(format!("another command is still writing to this repository after {patience:?}"))
}

/// The rules and tombstones, unless any of them is lost for good.
pub(crate) fn read_rules(folder: &Path) -> Result<Rulebook> {
    let inventory = Inventory::new(folder);
    revisions::require_latest(&inventory)?;
    // Where no inventory could be started, as on a read-only disk.
    if !has_inventory(folder)?
        && let Some(name) = earlier_losses::lost_restrictions(&inventory)?.first()
    {
        return Err(Error::Store(Loss::without_copy(name, Fault::Missing).into()));
    }
    Rulebook::read(folder)
}

/// The roots of a kind that are named by their own CID, without opening each file.
pub(crate) fn named_cids(store: &Store, kind: &str) -> Result<Vec<Cid>> {
    Ok(store.roots().names(kind)?.iter().filter_map(|name| name.parse().ok()).collect())
}

fn crawls(store: &Store) -> Result<Vec<Cid>> {
    let mut crawls = Vec::new();
    for pin in named_cids(store, PINS)? {
        crawls.extend(Error::if_available(crawls_in_pin(store, &pin))?.unwrap_or_default());
    }
    crawls.sort();
    crawls.dedup();
    Ok(crawls)
}

/// Every pin, and every crawl under one.
pub(crate) fn pins_and_crawls(store: &Store) -> Result<BTreeSet<Cid>> {
    Ok(named_cids(store, PINS)?.into_iter().chain(crawls(store)?).collect())
}

/// None if the pin is a plain file.
pub(crate) fn crawls_in_pin(store: &Store, pin: &Cid) -> Result<Vec<Cid>> {
    if store.is_erased(pin)? {
        return Ok(Vec::new());
    }
    match cbor::type_of(&store.get_often(pin)?).as_deref() {
        Some(Crawl::TYPE | Commit::TYPE) => archive::crawls_under(store, pin),
        _ => Ok(Vec::new()),
    }
}
