//! Stores rows and entries in runs with content-defined boundaries, so that a change rewrites only one run.

use std::io::Read;

use warchain_common::{Code, Digest, Error, Result};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::list::{List, ListBuilder};
use warchain_store::dag::unixfs::{FileReader, Part};
use warchain_store::{Cid, FrameWriter, Store};

use super::{Entries, Entry, HASH};
use crate::SiteError;
use crate::sql::{MAX_ROW_BYTES, RowSum, push_framed, take_framed};

// These sizes decide CIDs, so they are part of the format.
const MIN_RUN_BYTES: usize = 4 << 10;
const USUAL_RUN_BYTES: u64 = 64 << 10;
const MAX_RUN_BYTES: usize = 512 << 10;
/// The size counted for an entry, besides its path and target. It is high to keep runs short, since times change often.
const ENTRY_BYTES: usize = 512;

/// Whether a run ends after this item. The probability grows with the item's length.
fn ends_run(run_bytes: usize, item_bytes: usize, item: &Digest) -> bool {
    run_bytes >= MAX_RUN_BYTES
        || (run_bytes >= MIN_RUN_BYTES && item.short_key() % USUAL_RUN_BYTES < item_bytes as u64)
}

pub(crate) struct RowWriter {
    open: Vec<u8>,
    runs: ListBuilder,
    sum: RowSum,
}

impl RowWriter {
    pub fn new() -> Self {
        Self { open: Vec::new(), runs: ListBuilder::new(HASH), sum: RowSum::default() }
    }

    pub fn push(&mut self, row: &[u8], lane: &mut FrameWriter) -> Result<()> {
        push_framed(row, &mut self.open);
        if ends_run(self.open.len(), row.len(), &self.sum.add(row)) { self.cut(lane) } else { Ok(()) }
    }

    pub fn finish(mut self, lane: &mut FrameWriter) -> Result<(List, RowSum)> {
        if !self.open.is_empty() {
            self.cut(lane)?;
        }
        Ok((self.runs.finish(lane)?, self.sum))
    }

    fn cut(&mut self, lane: &mut FrameWriter) -> Result<()> {
        let run = Part::of_bytes(std::mem::take(&mut self.open).into(), HASH, lane)?;
        Ok(self.runs.push(run.cid, lane)?)
    }
}

pub(crate) struct EntryWriter {
    open: Vec<Entry>,
    open_bytes: usize,
    runs: ListBuilder,
}

impl EntryWriter {
    pub fn new() -> Self {
        Self { open: Vec::new(), open_bytes: 0, runs: ListBuilder::new(HASH) }
    }

    pub fn push(&mut self, entry: Entry, lane: &mut FrameWriter) -> Result<()> {
        let bytes = ENTRY_BYTES + entry.path.len() + entry.target.as_ref().map_or(0, |it| it.len());
        let hash = Digest::of(&entry.path);
        self.open.push(entry);
        self.open_bytes += bytes;
        if ends_run(self.open_bytes, bytes, &hash) { self.cut(lane) } else { Ok(()) }
    }

    pub fn finish(mut self, lane: &mut FrameWriter) -> Result<List> {
        if !self.open.is_empty() {
            self.cut(lane)?;
        }
        Ok(self.runs.finish(lane)?)
    }

    fn cut(&mut self, lane: &mut FrameWriter) -> Result<()> {
        let (kind, v) = Default::default();
        self.open_bytes = 0;
        let run = Entries { kind, v, entries: std::mem::take(&mut self.open) }.write(HASH, lane)?;
        Ok(self.runs.push(run, lane)?)
    }
}

pub(crate) fn read_entries(store: &Store, run: &Cid) -> Result<Vec<Entry>> {
    Ok(Entries::read(store, run)?.entries)
}

pub(crate) fn read_rows(store: &Store, run: &Cid) -> Result<Vec<Vec<u8>>> {
    let (mut file, mut bytes) = (FileReader::open(store, run)?, Vec::new());
    if file.size() > (MAX_ROW_BYTES + 2 * MAX_RUN_BYTES) as u64 {
        return Err(SiteError::TooLarge
            .because(format!("the run of rows {run} is longer than any that a snapshot has")));
    }
    file.read_to_end(&mut bytes).map_err(Error::from_stream)?;
    split_rows(&bytes)
}

pub(crate) fn split_rows(mut run: &[u8]) -> Result<Vec<Vec<u8>>> {
    std::iter::from_fn(|| (!run.is_empty()).then(|| take_framed(&mut run).map(Vec::from))).collect()
}

/// The items of all runs. A run that cannot be read gives one error in place of its items.
pub(crate) fn items<T>(
    store: &Store,
    runs: List,
    read: fn(&Store, &Cid) -> Result<Vec<T>>,
) -> impl Iterator<Item = Result<T>> {
    runs.iter(store)
        .flat_map(move |run| flattened(run.map_err(Error::from).and_then(|run| read(store, &run))))
}

pub(crate) fn flattened<T>(run: Result<Vec<T>>) -> impl Iterator<Item = Result<T>> {
    let (items, fault) = run.map_or_else(|fault| (Vec::new(), Some(Err(fault))), |items| (items, None));
    items.into_iter().map(Ok).chain(fault)
}
