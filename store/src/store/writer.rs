//! Writing blocks from many threads into shared packs.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::read::{Form, sections_at};
use super::site_dictionaries::SiteDictionaries;
use crate::block::key_of;
use crate::pack::{Effort, FrameBuilder, OpenPack, SealedFrame, Section, delta, locations};
use crate::{Block, Cid, Error, HashKind, IoContext, Result, Store, short_key};

/// Bounds what is lost with one base.
const MAX_DELTAS_ON_BASE: usize = 31;
/// See [`Writer::flush_for`]. Each early flush doubles the size, up to the second.
const EARLY_FLUSH_BYTES: (u64, u64) = (1 << 20, 16 << 20);
/// Blocks that were found in the store are cached, since a few of them are put again very often.
const MAX_CACHED_DUPLICATES: usize = 50_000;

type BlockId = ((HashKind, [u8; 32]), Form);

/// One job's writes. Nothing is promised to be durable until [`Writer::finish`].
pub struct Writer {
    written: Written,
    pub(crate) effort: Effort,
    pub(super) dictionaries: SiteDictionaries,
    /// A rewrite keeps gc away by itself, and reads bases from packs that cannot be leased.
    is_rewrite: bool,
    pack: Mutex<Option<OpenPack>>,
    early_flush_bytes: AtomicU64,
    /// The digest of each base with new deltas that are not yet in the index, and their number.
    unlisted_deltas: Mutex<HashMap<u64, ([u8; 32], usize)>>,
    /// Blocks that were accepted and are not yet in the index.
    in_flight: Mutex<HashSet<BlockId>>,
    already_stored: Cache<BlockId, ()>,
    failure: Mutex<Option<String>>,
}

/// Durable blocks. gc leaves them alone while this lives, so keep it until a root names them.
#[must_use = "gc may collect the blocks once this is dropped"]
pub struct Written {
    store: Store,
    packs: Mutex<HashSet<u32>>,
    new_blocks: AtomicU64,
    new_bytes: AtomicU64,
    duplicate_bytes: AtomicU64,
    pack_bytes: AtomicU64,
}

impl Written {
    /// Blocks that the store did not have.
    pub fn new_blocks(&self) -> u64 {
        self.new_blocks.load(Relaxed)
    }

    /// Their size before compression.
    pub fn new_bytes(&self) -> u64 {
        self.new_bytes.load(Relaxed)
    }

    /// The size of the blocks that were not stored again.
    pub fn duplicate_bytes(&self) -> u64 {
        self.duplicate_bytes.load(Relaxed)
    }

    /// The size of the new packs.
    pub fn pack_bytes(&self) -> u64 {
        self.pack_bytes.load(Relaxed)
    }

    pub(crate) fn packs(&self) -> Vec<u32> {
        self.packs.lock().iter().copied().collect()
    }

    fn lease(&self, pack: u32) -> bool {
        let mut packs = self.packs.lock();
        packs.contains(&pack) || (self.store.leases().lease(pack) && packs.insert(pack))
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        self.packs.lock().iter().for_each(|pack| self.store.leases().release(*pack));
    }
}

impl Store {
    /// Starts writing blocks.
    pub fn writer(&self) -> Result<Writer> {
        Writer::new(self, Effort::Fast, HashMap::new())
    }

    /// `site_bytes` has the compressed size of each site's pages.
    pub(crate) fn rewriter(&self, effort: Effort, site_bytes: HashMap<u32, u64>) -> Result<Writer> {
        Ok(Writer { is_rewrite: true, ..Writer::new(self, effort, site_bytes)? })
    }

    /// The block that a new version of `earlier` can be a delta on: `earlier` itself, or else its base. `None` unless
    /// this handle may read both, since the size of a delta would tell what its base contains.
    pub fn base_for(&self, earlier: &Cid) -> Result<Option<Cid>> {
        let Some(place) = self.reader().first_place(earlier)? else { return Ok(None) };
        let base = if locations::is_delta(&place) { self.reader().base_at(place)? } else { Some(*earlier) };
        let Some(base) = base else { return Ok(None) };
        Ok((self.refusal(earlier)?.is_none() && self.refusal(&base)?.is_none()).then_some(base))
    }

    /// Stores a few blocks durably.
    pub fn put<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Result<Written> {
        let writer = self.writer()?;
        let mut frame_writer = writer.frame_writer();
        blocks.into_iter().try_for_each(|block| frame_writer.put(block))?;
        frame_writer.finish()?;
        writer.finish()
    }
}

impl Writer {
    fn new(store: &Store, effort: Effort, site_bytes: HashMap<u32, u64>) -> Result<Self> {
        if !store.is_writable() {
            return Err(Error::ReadOnly);
        }
        let (packs, new_blocks, new_bytes, duplicate_bytes, pack_bytes) = Default::default();
        let store = store.unfiltered();
        Ok(Self {
            written: Written { store, packs, new_blocks, new_bytes, duplicate_bytes, pack_bytes },
            effort,
            dictionaries: SiteDictionaries::new(effort, site_bytes),
            is_rewrite: false,
            pack: Mutex::default(),
            early_flush_bytes: EARLY_FLUSH_BYTES.0.into(),
            unlisted_deltas: Mutex::default(),
            in_flight: Mutex::default(),
            already_stored: Cache::new(MAX_CACHED_DUPLICATES),
            failure: Mutex::default(),
        })
    }

    /// Makes the blocks of all finished frame writers durable and readable.
    pub fn flush(&self) -> Result<()> {
        let pack = self.pack.lock().take();
        self.unless_stopped(|| pack.map_or(Ok(()), |pack| self.publish(pack)))
    }

    /// Flushes if this job has written `cid` and a pack of some size, so that the block can be a base.
    pub fn flush_for(&self, cid: &Cid) -> Result<()> {
        let digest = <[u8; 32]>::try_from(cid.hash().digest()).unwrap_or_default();
        if !self.in_flight.lock().contains(&((HashKind::of(cid)?, digest), Form::Any)) {
            return Ok(());
        }
        // The lock is kept, so that other threads wait for their bases too.
        let (mut slot, least) = (self.pack.lock(), self.early_flush_bytes.load(Relaxed));
        let Some(pack) = slot.take_if(|pack| u64::from(pack.len()) >= least) else { return Ok(()) };
        self.early_flush_bytes.store((2 * least).min(EARLY_FLUSH_BYTES.1), Relaxed);
        self.unless_stopped(|| self.publish(pack))
    }

    /// Flushes, and ends the job.
    pub fn finish(self) -> Result<Written> {
        self.flush()?;
        Ok(self.written)
    }

    /// Reads a stored block, keeping it from gc as if this job had written it.
    pub fn retain(&self, cid: &Cid) -> Result<Block> {
        let block = self.written.store.get(cid)?;
        let mut frame_writer = self.frame_writer();
        frame_writer.put(&block)?;
        frame_writer.finish()?;
        Ok(block)
    }

    /// Counts a block. If the store lacks it in this form, the caller must store it.
    pub(crate) fn is_new(&self, block: &Block, form: Form) -> Result<bool> {
        if Block::inline(block.cid()).is_some() || self.written.store.is_banned(block.cid()) {
            return Ok(false);
        }
        let is_new = self.unless_stopped(|| self.claim(block, form))?;
        match is_new {
            true => self.count_new(block),
            false => _ = self.written.duplicate_bytes.fetch_add(block.data().len() as u64, Relaxed),
        }
        Ok(is_new)
    }

    pub(crate) fn count_new(&self, block: &Block) {
        self.written.new_blocks.fetch_add(1, Relaxed);
        self.written.new_bytes.fetch_add(block.data().len() as u64, Relaxed);
    }

    fn claim(&self, block: &Block, form: Form) -> Result<bool> {
        let name = block.hash_and_digest()?;
        if self.already_stored.get(&(name, form)).is_some() {
            return Ok(false);
        }
        let mut in_flight = self.in_flight.lock();
        if (self.is_rewrite && in_flight.contains(&(name, Form::Whole))) || !in_flight.insert((name, form)) {
            return Ok(false);
        }
        drop(in_flight);
        let is_stored = self.lease_copy(block, form)?;
        if is_stored {
            self.already_stored.insert((name, form), ());
            self.in_flight.lock().remove(&(name, form));
        }
        Ok(!is_stored)
    }

    /// Leases a stored copy, and its base. A copy counts only if its bytes compare equal, so short keys cannot
    /// collide and putting something again repairs it.
    fn lease_copy(&self, block: &Block, form: Form) -> Result<bool> {
        let store = &self.written.store;
        for place in store.reader().places(block.cid())? {
            let place = place?;
            let Some(frame) = form.admits(&place).then(|| store.reader().frame(place)).transpose()?.flatten()
            else {
                continue;
            };
            for section in sections_at(&frame, place) {
                let is_equal = match &section.base {
                    None => section.data == block.data(),
                    Some(base) => self.read_base(base)?.is_some_and(|(base, pack)| {
                        delta::apply(base.data(), &section.data).is_some_and(|data| data == *block.data())
                            && self.written.lease(pack)
                    }),
                };
                if is_equal && section.may_be(block.cid()) && self.written.lease(place.owner) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn read_base(&self, base: &Cid) -> Result<Option<(Block, u32)>> {
        match self.written.store.reader().read(base, Form::Whole) {
            Err(error) if error.is_unavailable() => Ok(None),
            read => read.map(|it| Some(it).filter(|_| !self.written.store.is_banned(base))),
        }
    }

    /// `block` as a delta on `base`, if that pays. The caller must store it.
    pub(crate) fn new_delta(&self, block: &Block, base: &Cid) -> Result<Option<Section>> {
        self.unless_stopped(|| {
            // A lost base that is put again must be whole, for the deltas that wait for it.
            if locations::is_base(self.written.store.index(), key_of(block.cid()))? {
                return Ok(None);
            }
            let Some((base, pack)) = self.read_base(base)? else { return Ok(None) };
            let (size, key) = (block.data().len(), key_of(base.cid()));
            let Some(delta) = delta::encode(base.data(), block.data(), size / 2) else { return Ok(None) };
            // The block is in memory only now, so a fault in the delta must be found now.
            if delta::apply(base.data(), &delta).is_none_or(|data| data != *block.data()) {
                return Ok(None);
            }
            let mut unlisted = self.unlisted_deltas.lock();
            let listed = locations::current(self.written.store.index(), locations::BASES, key)?;
            let listed = listed.take(MAX_DELTAS_ON_BASE).try_fold(0, |count, it| it.map(|_| count + 1))?;
            let count = 1 + listed + unlisted.get(&key).map_or(0, |(_, count)| *count);
            // A page drifts away from its base. Once its deltas have cost about as much, a new base is cheaper.
            let is_time_for_new_base = count > MAX_DELTAS_ON_BASE || count * delta.len() > 2 * size;
            if is_time_for_new_base || !(self.is_rewrite || self.written.lease(pack)) {
                return Ok(None);
            }
            unlisted.entry(key).or_insert((base.hash_and_digest()?.1, 0)).1 += 1;
            Ok(Some(Section::delta(block, base.cid(), delta)))
        })
    }

    /// Compresses a frame into the pack, unless it is empty.
    pub(super) fn seal(&self, frame: &mut FrameBuilder) -> Result<()> {
        if frame.is_empty() {
            return Ok(());
        }
        let folder = self.written.store.folder();
        self.append(
            self.unless_stopped(|| self.dictionaries.seal(frame).context("compress a pack for", folder))?,
        )
    }

    pub(crate) fn append(&self, frame: SealedFrame) -> Result<()> {
        self.unless_stopped(|| self.append_to_pack(frame))
    }

    fn append_to_pack(&self, frame: SealedFrame) -> Result<()> {
        let mut slot = self.pack.lock();
        let mut pack = match slot.take() {
            Some(pack) => pack,
            None => OpenPack::create(&self.written.store.packs_folder())?,
        };
        pack.append(frame)?;
        if !pack.is_full() {
            *slot = Some(pack);
            return Ok(());
        }
        // Other frame writers go on into a new pack while this one is synced and indexed.
        drop(slot);
        self.publish(pack)
    }

    fn publish(&self, pack: OpenPack) -> Result<()> {
        let store = &self.written.store;
        let _publishing = store.shared.publishing.read_recursive();
        let is_erased = |(digest, _): &([u8; 32], _)| store.erased().banned.read().contains(digest);
        if self.unlisted_deltas.lock().values().any(is_erased) {
            return Err(Error::Stopped(
                "an earlier version of a page was erased meanwhile; try again".into(),
            ));
        }
        let pack = pack.seal()?;
        self.written.pack_bytes.fetch_add(pack.bytes, Relaxed);
        store.register(&pack, |number| _ = self.written.lease(number))?;
        let mut unlisted = self.unlisted_deltas.lock();
        for base in pack.contents.bases() {
            unlisted.entry(base).and_modify(|(_, count)| *count = count.saturating_sub(1));
        }
        unlisted.retain(|_, (_, count)| *count > 0);
        let indexed: HashSet<u64> = pack.contents.keys().collect();
        self.in_flight.lock().retain(|((_, digest), _)| !indexed.contains(&short_key(digest)));
        Ok(())
    }

    /// After one failure all writes fail: blocks that others skipped as duplicates may be lost.
    fn unless_stopped<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(cause) = self.failure.lock().clone() {
            return Err(Error::Stopped(cause));
        }
        write().inspect_err(|error| self.stop(error.to_string()))
    }

    pub(super) fn stop(&self, cause: String) {
        self.failure.lock().get_or_insert(cause);
    }
}
