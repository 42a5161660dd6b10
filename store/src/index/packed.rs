//! Tables of many small records whose keys start alike, such as URLs.
//!
//! The records lie in runs of one page, in which a key has only what differs from the key before. A run is one row of
//! the database, under the key of its last record.

use std::collections::VecDeque;
use std::ops::Range;

use redb::{ReadableTable, Table};
use unsigned_varint::decode;

use crate::dag::car::push_length;

/// What a page of the database has room for, with the run's own key.
const RUN_BYTES: usize = 4060;

type Record = (Vec<u8>, Vec<u8>);
type Result<T> = std::result::Result<T, redb::Error>;

/// The records of a run whose keys lie in `keys`.
pub(super) fn decode_run(mut run: &[u8], keys: Option<&Range<Vec<u8>>>) -> Result<Vec<Record>> {
    let (mut key, mut records) = (Vec::new(), Vec::new());
    while !run.is_empty() {
        let (shared, rest, value) =
            next_record(&mut run).ok_or_else(|| redb::Error::Corrupted("a run is damaged".into()))?;
        key.truncate(shared);
        key.extend_from_slice(rest);
        match keys {
            Some(keys) if key < keys.start => {}
            Some(keys) if key >= keys.end => break,
            _ => records.push((key.clone(), value.to_vec())),
        }
    }
    Ok(records)
}

fn next_record<'a>(run: &mut &'a [u8]) -> Option<(usize, &'a [u8], &'a [u8])> {
    let bytes =
        |from: &'a [u8]| decode::usize(from).ok().and_then(|(length, rest)| rest.split_at_checked(length));
    let (shared, rest) = decode::usize(run).ok()?;
    let (key, rest) = bytes(rest)?;
    let (value, rest) = bytes(rest)?;
    *run = rest;
    Some((shared, key, value))
}

/// Gives the records in `keys`, from the runs that `next_run` gives in that order.
pub(super) fn scanner(
    keys: Range<Vec<u8>>,
    is_ascending: bool,
    mut next_run: impl FnMut(&Range<Vec<u8>>) -> Result<Option<Vec<Record>>>,
) -> impl FnMut() -> Result<Option<Record>> {
    let mut run = Vec::new().into_iter();
    move || loop {
        if let Some(record) = if is_ascending { run.next() } else { run.next_back() } {
            return Ok(Some(record));
        }
        let Some(records) = next_run(&keys)? else { return Ok(None) };
        run = records.into_iter();
    }
}

/// Applies changes that are sorted by key, with each key once. Neighbouring runs that both change are written as full
/// runs, so a large change leaves no gaps.
pub(super) fn apply<'c>(
    table: &mut Table<&[u8], &[u8]>,
    changes: impl Iterator<Item = (&'c [u8], Option<&'c [u8]>)>,
) -> Result<()> {
    let (mut changes, mut writer) = (changes.peekable(), RunWriter::default());
    while let Some((first, _)) = changes.peek() {
        let found = run_from(table, first)?;
        if writer.last_key().map(|last| run_from(table, last)).transpose()?.is_some_and(|next| next != found)
        {
            writer.flush(table)?;
        }
        // Records after the last run join it, unless that is already being written.
        let old = match &found {
            Some(key) => table.remove(key.as_slice())?.map(|run| decode_run(run.value(), None)),
            None if writer.records.is_empty() => {
                table.pop_last()?.map(|(_, run)| decode_run(run.value(), None))
            }
            None => None,
        };
        let mut old = old.transpose()?.unwrap_or_default().into_iter().peekable();
        while let Some((key, value)) =
            changes.next_if(|(key, _)| found.as_ref().is_none_or(|last| *key <= &last[..]))
        {
            while let Some(record) = old.next_if(|(old_key, _)| &old_key[..] <= key) {
                (record.0 != key).then(|| writer.push(table, record)).transpose()?;
            }
            value.map(|value| writer.push(table, (key.to_vec(), value.to_vec()))).transpose()?;
        }
        old.try_for_each(|record| writer.push(table, record))?;
    }
    writer.flush(table)
}

/// The key of the run in which `key` belongs.
fn run_from(table: &Table<&[u8], &[u8]>, key: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(table.range(key..)?.next().transpose()?.map(|(last, _)| last.value().to_vec()))
}

#[derive(Default)]
struct RunWriter {
    /// Each record that waits, with its size in a run.
    records: VecDeque<(Record, usize)>,
    bytes: usize,
}

impl RunWriter {
    fn last_key(&self) -> Option<&[u8]> {
        self.records.back().map(|((key, _), _)| &key[..])
    }

    fn push(&mut self, table: &mut Table<&[u8], &[u8]>, record: Record) -> Result<()> {
        let size = 3 + record.0.len() - shared_length(&record.0, self.last_key().unwrap_or_default())
            + record.1.len();
        self.records.push_back((record, size));
        self.bytes += size;
        if self.bytes > 2 * RUN_BYTES { self.write_run(table, RUN_BYTES) } else { Ok(()) }
    }

    /// The last runs are of even size. A tiny one between two full ones would take a page for itself.
    fn flush(&mut self, table: &mut Table<&[u8], &[u8]>) -> Result<()> {
        while let Some(last) = self.last_key() {
            let bytes = self.bytes + 2 * last.len();
            self.write_run(
                table,
                if bytes > RUN_BYTES { RUN_BYTES.min(bytes / 2 + 2 * last.len()) } else { RUN_BYTES },
            )?;
        }
        Ok(())
    }

    fn write_run(&mut self, table: &mut Table<&[u8], &[u8]>, max_bytes: usize) -> Result<()> {
        let (mut run, mut last_key) = (Vec::new(), Vec::new());
        while let Some(((key, value), size)) = self
            .records
            .pop_front_if(|((key, _), size)| run.is_empty() || run.len() + *size + key.len() <= max_bytes)
        {
            let shared = shared_length(&key, &last_key);
            push_length(&mut run, shared);
            for bytes in [&key[shared..], &value] {
                push_length(&mut run, bytes.len());
                run.extend_from_slice(bytes);
            }
            (last_key, self.bytes) = (key, self.bytes - size);
        }
        Ok(table.insert(last_key.as_slice(), run.as_slice()).map(drop)?)
    }
}

fn shared_length(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
