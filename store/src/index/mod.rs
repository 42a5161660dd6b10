//! A derived index on redb: other processes read it while one writes.
//!
//! It offers three shapes of table. [`Postings`] map a short key to many fixed-size places. [`Records`] map bytes to
//! bytes, for what postings point into. [`PackedRecords`] do so in less space, for much that is read in order.

mod packed;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use redb::backends::InMemoryBackend;
use redb::{
    Builder, CompactionMode, ConcurrencyMode, Database, ReadOnlyDatabase, ReadOnlyTable, ReadTransaction,
    ReadableDatabase, ReadableTable, StorageError, TableDefinition, TableError,
};

use crate::durable::{self, PendingFile};
use crate::{Error, IoContext, Result};

/// redb keeps every page that it writes until this is full, so a server grows with its indexes up to
/// here. It is enough for the trees' upper pages; the system caches the rest, and can take that back.
const CACHE_BYTES: usize = 8 << 20;
/// About 18 MB of keys.
const MAX_FOLLOWED_KEYS: usize = 1 << 20;
/// Compacting this much of a file takes a small part of the time that changing one row does.
const COMPACTED_BYTES_PER_ROW: u64 = 2048;
/// Fewer changes are not worth the syncs that compacting takes.
const LEAST_ROWS_FOR_COMPACTION: u64 = 200;
const META: Records = Records("meta");
const VERSION_KEY: &[u8] = b"version";

/// The name of a table of [`Posting`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Postings(pub &'static str);

/// The name of a table from bytes to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Records(pub &'static str);

/// The name of a table from bytes to bytes, whose keys have long starts in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedRecords(pub &'static str);

/// The direction of a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From the least key.
    Ascending,
    /// From the greatest.
    Descending,
}

/// One place where a key occurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Posting {
    /// The short key.
    pub key: u64,
    /// The number of the pack, crawl or batch.
    pub owner: u32,
    /// The place within the owner.
    pub position: u32,
    /// Whatever else the table keeps about that place.
    pub value: u32,
}

impl Posting {
    fn row(&self) -> u128 {
        u128::from(self.key) << 64 | u128::from(self.owner) << 32 | u128::from(self.position)
    }

    fn from_row(row: u128, value: u32) -> Self {
        Self { key: (row >> 64) as u64, owner: (row >> 32) as u32, position: row as u32, value }
    }
}

/// Changes that are applied together or not at all.
#[derive(Default)]
pub struct IndexChanges {
    postings: HashMap<Postings, Vec<(Posting, bool)>>,
    records: Vec<RecordChange>,
    packed: Vec<RecordChange>,
}

/// A table, a key, and its new value.
type RecordChange = (&'static str, Vec<u8>, Option<Vec<u8>>);

impl IndexChanges {
    /// Large sorted batches are several times cheaper than small ones; this many still fit in memory.
    const FULL: usize = 500_000;

    /// Adds a posting.
    pub fn add_posting(&mut self, table: Postings, posting: Posting) {
        self.postings.entry(table).or_default().push((posting, true));
    }

    /// Removes a posting.
    pub fn remove_posting(&mut self, table: Postings, posting: Posting) {
        self.postings.entry(table).or_default().push((posting, false));
    }

    /// Sets a record.
    pub fn set(&mut self, table: Records, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        self.records.push((table.0, key.into(), Some(value.into())));
    }

    /// Removes a record.
    pub fn unset(&mut self, table: Records, key: impl Into<Vec<u8>>) {
        self.records.push((table.0, key.into(), None));
    }

    /// Sets a packed record.
    pub fn set_packed(&mut self, table: PackedRecords, key: Vec<u8>, value: Vec<u8>) {
        self.packed.push((table.0, key, Some(value)));
    }

    /// Removes a packed record.
    pub fn unset_packed(&mut self, table: PackedRecords, key: Vec<u8>) {
        self.packed.push((table.0, key, None));
    }

    /// Whether it is time to apply these and start anew.
    pub fn is_full(&self) -> bool {
        self.len() >= Self::FULL
    }

    fn len(&self) -> usize {
        self.postings.values().map(Vec::len).sum::<usize>() + self.records.len() + self.packed.len()
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

enum Handle {
    Reading(ReadOnlyDatabase),
    Writing(Database),
    Closed,
}

type PostingTable = ReadOnlyTable<u128, u32>;
type RecordTable = ReadOnlyTable<&'static [u8], &'static [u8]>;

/// Starting a transaction costs system calls, so lookups share one until something changes.
struct Snapshot {
    transaction: ReadTransaction,
    postings: HashMap<Postings, Option<Arc<PostingTable>>>,
}

/// An open index file.
pub struct Index {
    snapshot: Mutex<Option<Snapshot>>,
    handle: Handle,
    path: PathBuf,
    writes: AtomicU64,
    changed_rows: AtomicU64,
    may_compact: AtomicBool,
    /// The tables that someone follows, and the keys that they have gained. `None` after too many.
    followed: Mutex<Option<(&'static [Postings], HashSet<u64>)>>,
}

impl Index {
    /// Opens the index beside any writer. `None` means that a writer must first build or repair it.
    pub fn open_for_reading(path: &Path, version: u32) -> Result<Option<Self>> {
        Self::open_existing(path, version, || Ok(Handle::Reading(builder().open_read_only(path)?)))
    }

    /// Opens the index for the lock holder. One that is absent, unusable or of another version is
    /// built anew by `fill`, under a hidden name so that no reader sees half of it.
    pub fn open_for_writing<E: From<Error>>(
        path: &Path,
        version: u32,
        fill: impl FnOnce(&Self) -> Result<(), E>,
    ) -> Result<Self, E> {
        let open = || Ok(Handle::Writing(builder().open(path)?));
        if let Some(index) = Self::open_existing(path, version, open)? {
            return Ok(index);
        }
        let pending = PendingFile::beside(path)?;
        let database = guarded(path, || Ok(builder().create(pending.path())?))?;
        let index = Self::new(path, Handle::Writing(database));
        fill(&index)?;
        let mut changes = IndexChanges::default();
        changes.set(META, VERSION_KEY, version.to_be_bytes());
        index.apply(changes)?;
        pending.publish(path)?;
        Ok(index)
    }

    /// An empty index that stands in for the one at `path` where that cannot be written.
    pub fn in_memory(path: &Path) -> Result<Self> {
        let create =
            || Ok(Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(InMemoryBackend::new())?);
        Ok(Self::new(path, Handle::Writing(guarded(path, create)?)))
    }

    /// Verifies the checksum of every page, and tells what is wrong. Only a reader's file is
    /// checked: a writer's cannot be opened twice.
    pub fn find_fault(&self) -> Result<Option<String>> {
        let Handle::Reading(_) = self.handle else { return Ok(None) };
        let open = || Ok(builder().set_check_integrity_on_open(true).open_read_only(&self.path)?);
        match guarded(&self.path, open) {
            Err(fault @ Error::Index { .. }) => Ok(Some(fault.to_string())),
            opened => opened.map(|_| None),
        }
    }

    pub(crate) fn is_writable(&self) -> bool {
        matches!(self.handle, Handle::Writing(_))
    }

    /// Removes the index at `path`, so that the next writer builds it anew.
    pub fn discard(path: &Path) -> Result<()> {
        durable::remove(path)
    }

    fn new(path: &Path, handle: Handle) -> Self {
        let (snapshot, writes, changed_rows, may_compact, followed) = Default::default();
        Self { snapshot, handle, path: path.to_owned(), writes, changed_rows, may_compact, followed }
    }

    fn open_existing(
        path: &Path,
        version: u32,
        open: impl FnOnce() -> Result<Handle, redb::Error>,
    ) -> Result<Option<Self>> {
        if !path.try_exists().context("open", path)? {
            return Ok(None);
        }
        let opened = guarded(path, open).and_then(|handle| {
            let index = Self::new(path, handle);
            let current =
                index.record(META, VERSION_KEY)?.is_some_and(|found| found == version.to_be_bytes());
            Ok(current.then_some(index))
        });
        match opened {
            Err(Error::Index { .. }) => Ok(None),
            opened => opened,
        }
    }

    /// Lets later lookups see what another process has written since the last one.
    pub fn refresh(&self) {
        if let Handle::Reading(_) = self.handle {
            *self.snapshot.lock() = None;
        }
    }

    /// The places of `key`, by owner and position.
    pub fn postings(
        &self,
        table: Postings,
        key: u64,
    ) -> Result<impl Iterator<Item = Result<Posting>> + use<'_>> {
        self.postings_from(table, key, (0, 0))
    }

    /// The places of `key` from an owner and a position on.
    pub fn postings_from(
        &self,
        table: Postings,
        key: u64,
        (owner, position): (u32, u32),
    ) -> Result<impl Iterator<Item = Result<Posting>> + use<'_>> {
        let first = Posting { key, owner, position, value: 0 }.row();
        self.rows(table, first, first | u128::from(u64::MAX))
    }

    fn rows(
        &self,
        table: Postings,
        first: u128,
        last: u128,
    ) -> Result<impl Iterator<Item = Result<Posting>> + use<'_>> {
        let table = self.read(|snapshot| {
            if let Some(open) = snapshot.postings.get(&table) {
                return Ok(open.clone());
            }
            let open =
                existing(snapshot.transaction.open_table(TableDefinition::new(table.0)))?.map(Arc::new);
            snapshot.postings.insert(table, open.clone());
            Ok(open)
        })?;
        let mut rows =
            guarded(&self.path, || Ok(table.map(|table| table.range_owned(first..=last)).transpose()?))?;
        Ok(guarded_rows(&self.path, move || {
            let row = rows.as_mut().and_then(Iterator::next).transpose()?;
            Ok(row.map(|(row, value)| Posting::from_row(row.value(), value.value())))
        }))
    }

    /// Every key that `owner` has, found by reading the whole table.
    pub(crate) fn keys_of(&self, table: Postings, owner: u32) -> Result<Vec<u64>> {
        let mut keys = Vec::new();
        for posting in self.rows(table, 0, u128::MAX)? {
            keys.extend(Some(posting?).filter(|posting| posting.owner == owner).map(|posting| posting.key));
        }
        Ok(keys)
    }

    /// Every owner that has a posting, found by reading the whole table.
    pub fn owners(&self, table: Postings) -> Result<HashSet<u32>> {
        self.rows(table, 0, u128::MAX)?.map(|posting| Ok(posting?.owner)).collect()
    }

    /// The value of one record.
    pub fn record(&self, table: Records, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(|snapshot| {
            let Some(table) = record_table(snapshot, table)? else { return Ok(None) };
            Ok(table.get(key)?.map(|value| value.value().to_vec()))
        })
    }

    /// The keys and values of the records whose key starts with `prefix`, in order.
    pub fn records(&self, table: Records, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.read(|snapshot| {
            let mut found = Vec::new();
            let Some(table) = record_table(snapshot, table)? else { return Ok(found) };
            for row in table.range(prefix..)? {
                let (key, value) = row?;
                if !key.value().starts_with(prefix) {
                    break;
                }
                found.push((key.value().to_vec(), value.value().to_vec()));
            }
            Ok(found)
        })
    }

    /// The records whose keys lie in `keys`, read as they are asked for.
    pub fn scan(
        &self,
        table: Records,
        keys: Range<Vec<u8>>,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'_>> {
        let mut rows = self.read(|snapshot| {
            let table = record_table(snapshot, table)?.filter(|_| !keys.is_empty());
            Ok(table.map(|table| table.range_owned(&keys.start[..]..&keys.end[..])).transpose()?)
        })?;
        Ok(guarded_rows(&self.path, move || {
            let row = rows.as_mut().and_then(|rows| match order {
                Order::Ascending => rows.next(),
                Order::Descending => rows.next_back(),
            });
            Ok(row.transpose()?.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())))
        }))
    }

    /// As [`Index::scan`], for a packed table.
    pub fn scan_packed(
        &self,
        table: PackedRecords,
        keys: Range<Vec<u8>>,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'_>> {
        let mut runs = self.read(|snapshot| {
            let Some(table) = record_table(snapshot, Records(table.0))?.filter(|_| !keys.is_empty()) else {
                return Ok(None);
            };
            // A run is under its last key, so the first one at or after the end may still have records in range.
            let last = table.range(&keys.end[..]..)?.next().transpose()?.map(|(key, _)| key.value().to_vec());
            Ok(Some(match last {
                Some(last) => table.range_owned(&keys.start[..]..=&last[..])?,
                None => table.range_owned(&keys.start[..]..)?,
            }))
        })?;
        Ok(guarded_rows(
            &self.path,
            packed::scanner(keys, order == Order::Ascending, move |keys| {
                let run = runs
                    .as_mut()
                    .and_then(|it| if order == Order::Ascending { it.next() } else { it.next_back() });
                run.transpose()?.map(|(_, run)| packed::decode_run(run.value(), Some(keys))).transpose()
            }),
        ))
    }

    /// Applies `changes` durably.
    pub fn apply(&self, mut changes: IndexChanges) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let Handle::Writing(database) = &self.handle else { return Err(Error::ReadOnly) };
        let applied = guarded(&self.path, || {
            let transaction = database.begin_write()?;
            for (table, postings) in &mut changes.postings {
                postings.sort_unstable();
                let mut table = transaction.open_table(TableDefinition::<u128, u32>::new(table.0))?;
                for (posting, present) in postings {
                    if *present {
                        table.insert(posting.row(), posting.value)?;
                    } else {
                        table.remove(posting.row())?;
                    }
                }
            }
            // In order, each page is touched once. The sort is stable, so a key's last change holds.
            [&mut changes.records, &mut changes.packed]
                .into_iter()
                .for_each(|it| it.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1))));
            for records in changes.packed.chunk_by(|a, b| a.0 == b.0) {
                let last_changes = records.chunk_by(|a, b| a.1 == b.1).filter_map(<[_]>::last);
                let mut table = transaction.open_table(TableDefinition::new(records[0].0))?;
                packed::apply(&mut table, last_changes.map(|(_, key, value)| (&key[..], value.as_deref())))?;
            }
            for records in changes.records.chunk_by(|a, b| a.0 == b.0) {
                let mut table = transaction.open_table(TableDefinition::<&[u8], &[u8]>::new(records[0].0))?;
                for (_, key, value) in records {
                    match value {
                        Some(value) => table.insert(key.as_slice(), value.as_slice())?,
                        None => table.remove(key.as_slice())?,
                    };
                }
            }
            Ok(transaction.commit()?)
        });
        *self.snapshot.lock() = None;
        self.writes.fetch_add(1, SeqCst);
        self.changed_rows.fetch_add(changes.len() as u64, SeqCst);
        let mut followed = self.followed.lock();
        if let Some((tables, keys)) = &mut *followed {
            let postings = tables.iter().filter_map(|table| changes.postings.get(table)).flatten();
            keys.extend(postings.filter(|(_, present)| *present).map(|(posting, _)| posting.key));
        }
        followed.take_if(|(_, keys)| keys.len() > MAX_FOLLOWED_KEYS);
        applied
    }

    /// The keys that have gained a posting in one of `tables` since the last call. `None` means that any may have, as
    /// at the first call. Only one caller may follow an index.
    pub fn take_added(&self, tables: &'static [Postings]) -> Option<HashSet<u64>> {
        self.followed.lock().replace((tables, HashSet::new())).map(|(_, keys)| keys)
    }

    /// How often this handle has applied changes.
    pub fn writes(&self) -> u64 {
        self.writes.load(SeqCst)
    }

    /// Gives back the file's free space when it is closed, if much of it was changed. A large change leaves pages half
    /// empty, and old copies of them. Other processes' reads wait meanwhile.
    pub fn compact_on_close(&self) {
        self.may_compact.store(true, SeqCst);
    }

    fn is_worth_compacting(&self) -> bool {
        let rows = self.changed_rows.load(SeqCst);
        self.may_compact.load(SeqCst)
            && rows >= LEAST_ROWS_FOR_COMPACTION
            && self.path.metadata().is_ok_and(|file| file.len() <= rows * COMPACTED_BYTES_PER_ROW)
    }

    fn read<T>(&self, read: impl FnOnce(&mut Snapshot) -> Result<T, redb::Error>) -> Result<T> {
        let mut slot = self.snapshot.lock();
        guarded(&self.path, || {
            let snapshot = match &mut *slot {
                Some(snapshot) => snapshot,
                empty => {
                    let transaction = match &self.handle {
                        Handle::Reading(database) => database.begin_read()?,
                        Handle::Writing(database) => database.begin_read()?,
                        Handle::Closed => return Err(redb::Error::DatabaseClosed),
                    };
                    empty.insert(Snapshot { transaction, postings: HashMap::new() })
                }
            };
            read(snapshot)
        })
    }
}

impl Drop for Index {
    /// Closing rewrites redb's own tables, whose damage no reader notices. If that panics, the file is
    /// deleted.
    fn drop(&mut self) {
        let (is_writer, compacts) = (self.is_writable(), self.is_worth_compacting());
        let (snapshot, mut handle) =
            (self.snapshot.get_mut().take(), std::mem::replace(&mut self.handle, Handle::Closed));
        let close = move || {
            drop(snapshot);
            if let (Handle::Writing(database), true) = (&mut handle, compacts) {
                // It fails while another process reads, which only costs space.
                _ = database.compact(CompactionMode::Maximum);
            }
            drop(handle);
        };
        if catch_unwind(AssertUnwindSafe(close)).is_err() && is_writer {
            _ = Self::discard(&self.path);
        }
    }
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::SingleWriter).set_cache_size(CACHE_BYTES);
    builder
}

fn record_table(snapshot: &Snapshot, table: Records) -> Result<Option<RecordTable>, TableError> {
    existing(snapshot.transaction.open_table(TableDefinition::new(table.0)))
}

fn existing<T>(table: Result<T, TableError>) -> Result<Option<T>, TableError> {
    match table {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => table.map(Some),
    }
}

/// redb trusts its file and panics on a damaged page, which for us is an ordinary error.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    let unusable = |cause: String| Error::Index { path: path.to_owned(), cause };
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(redb::Error::Io(cause))) if cause.raw_os_error().is_some() => Err(cause).context("use", path),
        Ok(Err(redb::Error::PreviousIo)) => Err(Error::Stopped(StorageError::PreviousIo.to_string())),
        Ok(Err(cause)) => Err(unusable(cause.to_string())),
        Err(_) => Err(unusable("a page is damaged".into())),
    }
}

/// The rows that `next` gives, each [`guarded`], up to and with the first failure.
fn guarded_rows<T>(
    path: &Path,
    next: impl FnMut() -> Result<Option<T>, redb::Error>,
) -> impl Iterator<Item = Result<T>> {
    let mut cursor = Some(next);
    std::iter::from_fn(move || guarded(path, cursor.as_mut()?).inspect_err(|_| cursor = None).transpose())
}
