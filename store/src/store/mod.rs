//! The open store: opening it, and reading blocks. `read` finds them in the packs, `access` adds filters, and
//! `writer` adds writing.

mod access;
mod cache;
pub(crate) mod filter;
pub(crate) mod frame_writer;
pub(crate) mod leases;
pub(crate) mod read;
mod site_dictionaries;
pub(crate) mod writer;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use self::cache::{Caches, LARGEST_NODE_BYTES};
use self::filter::Erased;
use self::leases::PackLeases;
use self::read::{BlockReader, Form};
use crate::block::key_of;
use crate::dag::BlockSource;
use crate::index::{Index, IndexChanges};
use crate::pack::{self, Contents, SealedPack, locations};
use crate::roots::ChangedRoots;
use crate::{AccessFilter, Block, Cid, Inventory, IoContext, Lock, Result, Roots, durable};

/// An open store. Clones share it, and any number of threads may read, write and collect at once.
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    pub(crate) filter: Option<Arc<dyn AccessFilter>>,
    pub(crate) cancelled: Option<Arc<AtomicBool>>,
}

pub(crate) struct Shared {
    folder: PathBuf,
    packs_folder: PathBuf,
    index: Index,
    pub(crate) caches: Caches,
    leases: PackLeases,
    erased: Erased,
    changed_roots: ChangedRoots,
    /// The packs in which a read has met damage.
    damaged_packs: Mutex<HashSet<u32>>,
    numbering: Mutex<()>,
    /// Shared while a writer adds a pack. An erasure waits for it, and so finds every delta on what it has banned.
    pub(crate) publishing: RwLock<()>,
    // Declared last, so that the index is closed before another writer gets the lock.
    lock: Option<Lock>,
}

pub(crate) struct IndexedPack {
    pub number: u32,
    pub name: String,
    pub bytes: u64,
}

/// What the packs hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreUsage {
    /// Pack files.
    pub packs: u64,
    /// Blocks in them.
    pub blocks: u64,
    /// The size of the raw blocks before compression.
    pub content_bytes: u64,
    /// The size of the pack files.
    pub pack_bytes: u64,
}

impl Store {
    /// Opens a store without its lock. `None` means that a writer must first build or repair the
    /// index.
    pub fn open_for_reading(folder: &Path) -> Result<Option<Self>> {
        let index = Index::open_for_reading(&Self::index_path(folder), locations::VERSION)?;
        Ok(index.map(|index| Self::new(folder.to_owned(), index, None)))
    }

    /// Opens a store whose index cannot be built or repaired in place, as on a full or read-only
    /// disk, by indexing its packs in memory.
    pub fn open_without_index(folder: &Path) -> Result<Self> {
        let store = Self::new(folder.to_owned(), Index::in_memory(&Self::index_path(folder))?, None);
        store.refresh()?;
        Ok(store)
    }

    /// Opens a store as its one writer, finishing whatever an interrupted one left.
    pub fn open_for_writing(lock: Lock) -> Result<Self> {
        let folder = lock.folder().to_owned();
        let packs = folder.join("packs");
        if !packs.is_dir() {
            durable::sync_ancestors(&folder)?;
        }
        Self::require_roots(&folder)?;
        for part in [&packs, &folder.join("index")] {
            durable::create_dir(part)?;
            durable::remove_pending_files(part)?;
        }
        // A killed writer may have renamed a pack without syncing its name; we are about to rely on it.
        durable::sync_dir(&packs)?;
        Roots::new(&folder, true).recover()?;
        durable::sync_dir(&folder)?;
        let reconcile = |index: &Index| locations::reconcile(index, &packs);
        let index = Index::open_for_writing(&Self::index_path(&folder), locations::VERSION, reconcile)?;
        reconcile(&index)?;
        Ok(Self::new(folder, index, Some(lock)))
    }

    /// Fails if `roots/`, which is made before any pack, is gone: all would then pass for garbage.
    pub fn require_roots(folder: &Path) -> Result<()> {
        let roots = folder.join("roots");
        if roots.try_exists().context("open", &roots)? || pack::names_in(&folder.join("packs"))?.is_empty() {
            return Ok(());
        }
        let cause = "it says what is kept, so nothing is written until `warchain check --repair` or a backup restores it";
        Err(io::Error::new(io::ErrorKind::NotFound, cause)).context("find", roots)
    }

    /// Where the store in `folder` keeps its block index.
    pub fn index_path(folder: &Path) -> PathBuf {
        folder.join("index").join("blocks.redb")
    }

    fn new(folder: PathBuf, index: Index, lock: Option<Lock>) -> Self {
        let (caches, leases, erased, damaged_packs, numbering) = Default::default();
        Self {
            shared: Arc::new(Shared {
                packs_folder: folder.join("packs"),
                folder,
                index,
                caches,
                leases,
                erased,
                changed_roots: ChangedRoots::default(),
                damaged_packs,
                numbering,
                publishing: RwLock::default(),
                lock,
            }),
            filter: None,
            cancelled: None,
        }
    }

    /// A handle whose reads fail once `flag` is set, which ends any long work on it.
    pub fn cancelled_by(&self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self.clone() }
    }

    /// The error is an I/O failure, so that no caller takes it for a missing block and goes on.
    pub(crate) fn require_not_cancelled(&self) -> Result<()> {
        if self.cancelled.as_ref().is_some_and(|flag| flag.load(Relaxed)) {
            return Err(io::Error::other("the request was cancelled")).context("read", self.folder());
        }
        Ok(())
    }

    /// The store's folder.
    pub fn folder(&self) -> &Path {
        &self.shared.folder
    }

    /// Whether this handle has the lock.
    pub fn is_writable(&self) -> bool {
        self.shared.lock.is_some()
    }

    /// Whether the index lists exactly the packs that are on disk.
    pub fn is_index_current(&self) -> Result<bool> {
        self.index().refresh();
        Ok(locations::packs(self.index())?.into_keys().eq(pack::names_in(&self.packs_folder())?))
    }

    /// As [`Index::compact_on_close`], for the block index.
    pub fn compact_index_on_close(&self) {
        self.index().compact_on_close();
    }

    /// The named roots.
    pub fn roots(&self) -> Roots {
        Roots::new(self.folder(), self.is_writable()).noting_changes_in(self.shared.changed_roots.clone())
    }

    /// The record of the small files that must exist.
    pub fn inventory(&self) -> Inventory {
        Inventory::new(self.folder())
    }

    /// Reads a block and checks its hash.
    pub fn get(&self, cid: &Cid) -> Result<Block> {
        if let Some(block) = Block::inline(cid) {
            return Ok(block);
        }
        self.refusal(cid)?.map_or(Ok(()), Err)?;
        let read = || self.reader().read(cid, Form::Any).map(|(block, _)| block);
        read().or_else(|error| {
            if !error.is_unavailable() {
                return Err(error);
            }
            // gc may have moved the block since the index was last consulted.
            self.refresh()?;
            read()
        })
    }

    /// Reads a block's bytes for a peer, who will hash them anyway. Where a large block's frame has
    /// a checksum that rules out damage, they are not hashed here too.
    pub fn get_for_peer(&self, cid: &Cid) -> Result<Bytes> {
        self.refusal(cid)?.map_or(Ok(()), Err)?;
        let frame = self
            .reader()
            .places(cid)?
            .next()
            .transpose()?
            .map(|place| self.reader().frame(place))
            .transpose()?
            .flatten();
        match frame
            .filter(|it| it.has_valid_checksum)
            .and_then(|frame| frame.find(cid).find(|it| it.is_named(cid)))
        {
            Some(section) => Ok(section.data),
            None => Ok(self.get(cid)?.data().clone()),
        }
    }

    /// As [`Store::get`], for a small node that is read often, such as a crawl's root. Each of those lies in
    /// a different frame, so listing them all would otherwise push everything else out of the frame cache.
    pub fn get_cached(&self, cid: &Cid) -> Result<Block> {
        let nodes = &self.shared.caches.nodes;
        if let Some(block) = nodes.get(&key_of(cid)).and_then(|data| Block::verified(*cid, data).ok())
            && self.has(cid)?
        {
            return Ok(block);
        }
        let block = self.get(cid)?;
        if block.data().len() <= LARGEST_NODE_BYTES {
            // A copy, since the block's own bytes keep its whole frame in memory.
            nodes.insert(key_of(cid), Bytes::copy_from_slice(block.data()));
        }
        Ok(block)
    }

    /// Sets the frame cache's size. Raise it for random access.
    pub fn set_cache_bytes(&self, bytes: usize) {
        self.shared.caches.frames.set_capacity(bytes as u64);
    }

    /// Forgets all that was read, so that the next reads come from the disk.
    pub fn clear_cache(&self) {
        self.shared.caches.frames.clear();
        self.shared.caches.dictionaries.clear();
        self.shared.caches.nodes.clear();
    }

    /// As [`Store::get`], but from the pack itself, whatever is in memory.
    pub fn get_from_disk(&self, cid: &Cid) -> Result<Block> {
        self.reader().evict(cid, Form::Any)?;
        self.get(cid)
    }

    /// Catches up with a writer in another process.
    fn refresh(&self) -> Result<()> {
        self.index().refresh();
        let is_own_index = !self.is_writable() && self.index().is_writable();
        if is_own_index {
            let _guard = self.shared.numbering.lock();
            locations::reconcile(self.index(), &self.packs_folder())?;
        }
        Ok(())
    }

    /// Whether the index lists the block. Only [`Store::get`] shows that it is intact.
    pub fn has(&self, cid: &Cid) -> Result<bool> {
        Ok(Block::inline(cid).is_some() || self.pack_order(cid)?.is_some())
    }

    /// A number that orders blocks as they lie in the packs, which is the cheapest order to read
    /// them in; `None` for a block that is not listed, or is withheld.
    pub fn pack_order(&self, cid: &Cid) -> Result<Option<u64>> {
        if self.refusal(cid)?.is_some() {
            return Ok(None);
        }
        Ok(self
            .reader()
            .first_place(cid)?
            .map(|place| u64::from(place.owner) << 32 | u64::from(locations::frame_offset(&place))))
    }

    /// The sorted names of the packs.
    pub fn pack_names(&self) -> Result<Vec<String>> {
        Ok(locations::packs(self.index())?.into_keys().collect())
    }

    pub(crate) fn pack_sizes(&self) -> Result<Vec<IndexedPack>> {
        let mut packs = Vec::new();
        for (name, number) in locations::packs(self.index())? {
            let size = self.with_pack(&name, |path| Ok(path.metadata().context("read", path)?.len()))?;
            packs.extend(size.map(|bytes| IndexedPack { number, name, bytes }));
        }
        packs.sort_by_key(|pack| pack.number);
        Ok(packs)
    }

    /// How many packs there are, and their size, without opening any.
    pub fn disk_usage(&self) -> Result<(u64, u64)> {
        let packs = self.pack_sizes()?;
        Ok((packs.len() as u64, packs.iter().map(|pack| pack.bytes).sum()))
    }

    /// Adds up the packs' tables of contents.
    pub fn usage(&self) -> Result<StoreUsage> {
        let mut usage = StoreUsage::default();
        for name in pack::names_in(&self.packs_folder())? {
            let Some((bytes, contents)) = self.with_pack(&name, |path| {
                Ok((path.metadata().context("read", path)?.len(), Contents::read(path)?))
            })?
            else {
                continue;
            };
            usage.packs += 1;
            usage.pack_bytes += bytes;
            for frame in contents.frames {
                usage.blocks += frame.keys.len() as u64;
                usage.content_bytes += u64::from(frame.raw_block_bytes);
            }
        }
        Ok(usage)
    }

    pub(crate) fn reader(&self) -> BlockReader<'_> {
        let Shared { packs_folder, index, caches, damaged_packs, .. } = &*self.shared;
        BlockReader { packs_folder, index, caches, damaged_packs }
    }

    pub(crate) fn index(&self) -> &Index {
        &self.shared.index
    }

    pub(crate) fn leases(&self) -> &PackLeases {
        &self.shared.leases
    }

    pub(crate) fn erased(&self) -> &Erased {
        &self.shared.erased
    }

    pub(crate) fn damaged_packs(&self) -> &Mutex<HashSet<u32>> {
        &self.shared.damaged_packs
    }

    pub(crate) fn packs_folder(&self) -> PathBuf {
        self.shared.packs_folder.clone()
    }

    pub(crate) fn quarantine_folder(&self) -> PathBuf {
        self.folder().join("quarantine")
    }

    pub(crate) fn with_pack<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Option<T>> {
        pack::unless_gone(read(&self.packs_folder().join(name)))
    }

    /// Indexes a new pack. `lease` gets its number before any sweep can see it.
    pub(crate) fn register(&self, pack: &SealedPack, lease: impl FnOnce(u32)) -> Result<()> {
        let _guard = self.shared.numbering.lock();
        let number = locations::next_pack(self.index())?;
        lease(number);
        let mut changes = IndexChanges::default();
        locations::add(&mut changes, number, &pack.name, &pack.contents);
        self.index().apply(changes)
    }
}

impl BlockSource for Store {
    fn block(&self, cid: &Cid) -> Result<Block> {
        self.get(cid)
    }
}
