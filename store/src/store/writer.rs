//! Writing blocks from many threads into shared packs.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::dag::BlockSink;
use crate::pack::{Effort, FrameBuilder, OpenPack, SealedFrame};
use crate::{Block, Cid, Error, HashKind, IoContext, Result, Store, short_key};

/// Blocks that were found in the store are cached, since a few of them are put again very often.
const MAX_CACHED_DUPLICATES: usize = 50_000;

type BlockId = (HashKind, [u8; 32]);

/// One job's writes. Nothing is promised to be durable until [`Writer::finish`].
pub struct Writer {
    written: Written,
    pack: Mutex<Option<OpenPack>>,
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
        if self.is_writable() { Ok(Writer::new(self.unfiltered())) } else { Err(Error::ReadOnly) }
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
    fn new(store: Store) -> Self {
        let (packs, new_blocks, new_bytes, duplicate_bytes, pack_bytes) = Default::default();
        let (pack, in_flight, failure) = Default::default();
        let written = Written { store, packs, new_blocks, new_bytes, duplicate_bytes, pack_bytes };
        Self { written, pack, in_flight, already_stored: Cache::new(MAX_CACHED_DUPLICATES), failure }
    }

    /// Opens a writer of blocks that are compressed together. Use one for each thread, and one for each kind
    /// of block, since similar blocks compress best together.
    pub fn frame_writer(&self) -> FrameWriter<'_> {
        self.frame_writer_with(Effort::Fast)
    }

    pub(crate) fn frame_writer_with(&self, effort: Effort) -> FrameWriter<'_> {
        FrameWriter { writer: self, frame: FrameBuilder::new(effort) }
    }

    /// Makes the blocks of all finished frame writers durable and readable.
    pub fn flush(&self) -> Result<()> {
        let pack = self.pack.lock().take();
        self.unless_stopped(|| pack.map_or(Ok(()), |pack| self.publish(pack)))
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

    /// Whether the caller must write the block. A stored copy counts only if its bytes compare
    /// equal, so short keys cannot collide and putting something again repairs it.
    fn claim(&self, block: &Block) -> Result<bool> {
        let mut digest = [0; 32];
        let hash = HashKind::of(block.cid())?;
        digest.copy_from_slice(block.cid().hash().digest());
        let id = (hash, digest);
        if self.already_stored.get(&id).is_some() || !self.in_flight.lock().insert(id) {
            return Ok(false);
        }
        let store = &self.written.store;
        for place in store.places(block.cid())? {
            let place = place?;
            let stored = store.frame(place)?.and_then(|frame| frame.find(block.cid()));
            if stored.as_ref() == Some(block.data()) && self.written.lease(place.owner) {
                self.already_stored.insert(id, ());
                self.in_flight.lock().remove(&id);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn append(&self, frame: SealedFrame) -> Result<()> {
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
        let pack = pack.seal()?;
        self.written.pack_bytes.fetch_add(pack.bytes, Relaxed);
        self.written.store.register(&pack, |number| _ = self.written.lease(number))?;
        let indexed: HashSet<u64> = pack.contents.keys().collect();
        self.in_flight.lock().retain(|(_, digest)| !indexed.contains(&short_key(digest)));
        Ok(())
    }

    /// After one failure all writes fail: blocks that others skipped as duplicates may be lost.
    fn unless_stopped<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(cause) = self.failure.lock().clone() {
            return Err(Error::Stopped(cause));
        }
        write().inspect_err(|error| self.stop(error.to_string()))
    }

    fn stop(&self, cause: String) {
        self.failure.lock().get_or_insert(cause);
    }
}

/// Compresses one thread's blocks into frames. It must be finished, or its [`Writer`] fails.
pub struct FrameWriter<'a> {
    writer: &'a Writer,
    frame: FrameBuilder,
}

impl FrameWriter<'_> {
    /// Stores a block unless the store already has it, or bans it.
    pub fn put(&mut self, block: &Block) -> Result<()> {
        if self.is_new(block)? { self.push(block) } else { Ok(()) }
    }

    /// Stores the blocks of `frame`. If all are new, it is not compressed again.
    pub(crate) fn put_frame(&mut self, frame: SealedFrame, blocks: &[Block]) -> Result<()> {
        let mut new = Vec::new();
        for block in blocks {
            new.extend(self.is_new(block)?.then_some(block));
        }
        if new.len() == frame.keys.len() {
            return self.writer.unless_stopped(|| self.writer.append(frame));
        }
        new.into_iter().try_for_each(|block| self.push(block))
    }

    /// Counts a block. If it is new, the caller must store it.
    fn is_new(&self, block: &Block) -> Result<bool> {
        if Block::inline(block.cid()).is_some() || self.writer.written.store.is_banned(block.cid()) {
            return Ok(false);
        }
        let (written, bytes) = (&self.writer.written, block.data().len() as u64);
        if !self.writer.unless_stopped(|| self.writer.claim(block))? {
            written.duplicate_bytes.fetch_add(bytes, Relaxed);
            return Ok(false);
        }
        written.new_blocks.fetch_add(1, Relaxed);
        written.new_bytes.fetch_add(bytes, Relaxed);
        Ok(true)
    }

    fn push(&mut self, block: &Block) -> Result<()> {
        self.frame.push(block);
        if self.frame.is_full() { self.end_frame() } else { Ok(()) }
    }

    /// Hands the last blocks to the writer.
    pub fn finish(mut self) -> Result<()> {
        self.end_frame()
    }

    /// Ends the current frame early.
    pub fn end_frame(&mut self) -> Result<()> {
        if self.frame.is_empty() {
            return Ok(());
        }
        let writer = self.writer;
        writer.unless_stopped(|| {
            writer.append(self.frame.seal().context("compress a pack for", writer.written.store.folder())?)
        })
    }
}

impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        if !self.frame.is_empty() {
            self.writer.stop("a frame writer was dropped with unwritten blocks".into());
        }
    }
}

impl BlockSink for FrameWriter<'_> {
    fn put(&mut self, block: &Block) -> Result<()> {
        FrameWriter::put(self, block)
    }
}
