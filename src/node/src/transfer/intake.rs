//! Writing fetched blocks to packs, grouped by kind, and making them durable as they come.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use warchain_common::{Error, Observer, Result};
use warchain_network::fetch::FetchTarget;
use warchain_repository::access::TemporaryFilter;
use warchain_store::{Block, Cid, Codec, FrameWriter, HashKind, Store, Writer, short_key};

/// The interval doubles, so that a short fetch loses little to a crash and a long one makes few packs.
const FIRST_CHECKPOINT: Duration = Duration::from_secs(2);
const LONGEST_CHECKPOINT: Duration = Duration::from_secs(30);
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct BlockSink<'a> {
    store: &'a Store,
    writer: &'a Writer,
    /// Record heads, other content, and nodes.
    lanes: [FrameWriter<'a>; 3],
    observer: &'a dyn Observer,
    /// Fails once the fetch is no longer wanted.
    require_wanted: &'a dyn Fn() -> Result<()>,
    checked_at: Instant,
    /// Where to note what comes, and under which pin, if strangers must not get it yet.
    pub hidden_under: Option<(&'a TemporaryFilter, Cid)>,
    /// The only blocks that may be passed over as credentials, once peers have been asked for those.
    pub may_lack: Option<HashSet<Cid>>,
    /// Those of them that the DAG links to, and that are not here.
    pub passed_over: RefCell<HashSet<Cid>>,
    flushed_at: Instant,
    checkpoint_interval: Duration,
}

impl<'a> BlockSink<'a> {
    pub fn new(
        store: &'a Store,
        writer: &'a Writer,
        observer: &'a dyn Observer,
        require_wanted: &'a dyn Fn() -> Result<()>,
    ) -> Self {
        let lanes = [writer.frame_writer(), writer.frame_writer().for_content(), writer.frame_writer()];
        let now = Instant::now();
        Self {
            store,
            writer,
            lanes,
            observer,
            require_wanted,
            checked_at: now,
            hidden_under: None,
            may_lack: None,
            passed_over: RefCell::default(),
            flushed_at: now,
            checkpoint_interval: FIRST_CHECKPOINT,
        }
    }

    /// Makes all that has come durable and readable.
    pub fn flush(&mut self) -> Result<()> {
        self.lanes.iter_mut().try_for_each(FrameWriter::end_frame)?;
        self.writer.flush()?;
        self.flushed_at = Instant::now();
        Ok(())
    }
}

impl FetchTarget for BlockSink<'_> {
    fn get(&mut self, cid: &Cid) -> Result<Option<Block>> {
        if !self.store.has(cid)? {
            // Kubo says that it lacks the empty block, so it is made here.
            let is_empty = HashKind::of(cid).is_ok_and(|hash| hash.digest(b"") == cid.hash().digest());
            let empty = is_empty.then(|| Block::verified(*cid, Vec::new())).transpose()?;
            return empty.iter().try_for_each(|block| self.put(block)).map(|()| empty.clone());
        }
        let block = Error::if_available(self.store.get(cid))?;
        // Writing it again stores nothing, and keeps gc away from its pack.
        block.iter().try_for_each(|block| self.put(block))?;
        Ok(block)
    }

    fn is_erased(&self, cid: &Cid) -> Result<bool> {
        let Some(may_lack) = &self.may_lack else { return Ok(self.store.is_erased(cid)?) };
        if may_lack.contains(cid) && !self.store.has(cid)? {
            self.passed_over.borrow_mut().insert(*cid);
            return Ok(true);
        }
        Ok(self.store.is_erased(cid)? && !self.store.is_omitted(cid)?)
    }

    fn put(&mut self, block: &Block) -> Result<()> {
        if let Some((filter, pin)) = self.hidden_under
            && !self.store.has(block.cid())?
        {
            filter.arriving.write().entry(pin).or_default().insert(short_key(block.cid().hash().digest()));
        }
        let lane = match Codec::of(block.cid()) {
            Some(Codec::Raw) if block.data().trim_ascii_start().starts_with(b"WARC/") => 0,
            Some(Codec::Raw) => 1,
            _ => 2,
        };
        Ok(self.lanes[lane].put(block)?)
    }

    fn advance(&mut self, done: u64, known: u64) -> Result<()> {
        self.observer.advance("fetching", done, known);
        if self.flushed_at.elapsed() > self.checkpoint_interval {
            self.checkpoint_interval = (self.checkpoint_interval * 2).min(LONGEST_CHECKPOINT);
            self.flush()?;
        }
        if self.checked_at.elapsed() > CANCEL_CHECK_INTERVAL {
            self.checked_at = Instant::now();
            self.observer.fail_if_abandoned()?;
            (self.require_wanted)()?;
        }
        Ok(())
    }
}
