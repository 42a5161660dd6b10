//! A merge join of two sorted sequences, which skips the runs that they share.

use std::cmp::Ordering;
use std::iter::{self, Peekable};
use std::path::Path;

use warchain_common::external_sort::Sorter;
use warchain_common::{Error, Result};
use warchain_store::dag::list::List;
use warchain_store::{self, Cid, Store};

use super::runs::{self, flattened};
use super::{Entry, TableNode};
use crate::sql::{Value, decode, encode, sort_key};

/// An item with its sort key.
type Keyed<T> = (Vec<u8>, T);
type Series<'a, T> = Peekable<Box<dyn Iterator<Item = T> + 'a>>;
type ReadRun<'a, T> = Box<dyn Fn(&Cid) -> Result<Vec<Keyed<T>>> + 'a>;

pub(crate) struct Side<'a, T> {
    runs: Series<'a, warchain_store::Result<Cid>>,
    read: ReadRun<'a, T>,
    open: Series<'a, Result<Keyed<T>>>,
}

fn series<'a, T>(items: impl Iterator<Item = T> + 'a) -> Series<'a, T> {
    (Box::new(items) as Box<dyn Iterator<Item = T>>).peekable()
}

impl<'a, T: 'a> Side<'a, T> {
    fn of_runs(store: &'a Store, runs: List, read: ReadRun<'a, T>) -> Self {
        Self { runs: series(runs.iter(store)), read, open: series(iter::empty()) }
    }

    /// The next run, if the current one is exhausted.
    fn run_ahead(&mut self) -> Option<Cid> {
        if self.open.peek().is_some() { None } else { self.runs.peek()?.as_ref().ok().copied() }
    }

    fn next_key(&mut self) -> Result<Option<&[u8]>> {
        while self.open.peek().is_none() {
            let Some(run) = self.runs.next() else { return Ok(None) };
            self.open = series(flattened(run.map_err(Error::from).and_then(|run| (self.read)(&run))));
        }
        self.open.next_if(Result::is_err).transpose()?;
        Ok(self.open.peek().and_then(|it| it.as_ref().ok()).map(|(key, _)| key.as_slice()))
    }

    fn next_if(&mut self, is_wanted: bool) -> Result<Option<T>> {
        Ok(self.open.next_if(|_| is_wanted).transpose()?.map(|(_, item)| item))
    }
}

pub(crate) fn entries(store: &Store, runs: List) -> Side<'_, Entry> {
    let read =
        |run: &Cid| Ok(runs::read_entries(store, run)?.into_iter().map(|it| (it.order(), it)).collect());
    Side::of_runs(store, runs, Box::new(read))
}

pub(crate) fn rows<'a>(store: &'a Store, table: &TableNode) -> Side<'a, Vec<Value>> {
    let (key, columns) = (table.definition.key(), table.definition.columns.len());
    let read = move |run: &Cid| {
        runs::read_rows(store, run)?.into_iter().map(|row| keyed(row, &key, columns)).collect()
    };
    Side::of_runs(store, table.runs, Box::new(read))
}

/// A table without a key is sorted by its rows' bytes.
fn keyed(row: Vec<u8>, key: &[usize], columns: usize) -> Result<Keyed<Vec<Value>>> {
    let values = decode(&row, columns)?;
    Ok((if key.is_empty() { row } else { sort_key(&values, key) }, values))
}

/// Sorts rows for [`join`], on disk if necessary.
pub(crate) struct RowSorter {
    sorter: Sorter,
    key: Vec<usize>,
    columns: usize,
}

impl RowSorter {
    pub fn new(scratch: &Path, key: Vec<usize>, columns: usize) -> Self {
        Self { sorter: Sorter::new(scratch), key, columns }
    }

    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        self.sorter.push(&sort_key(values, &self.key), &encode(values))
    }

    pub fn finish(self) -> Result<Side<'static, Vec<Value>>> {
        let Self { sorter, key, columns } = self;
        let open = series(sorter.finish()?.map(move |row| keyed(row?.1, &key, columns)));
        Ok(Side { runs: series(iter::empty()), read: Box::new(|_| Ok(Vec::new())), open })
    }
}

/// Calls `each` with the items of both sides, paired by key. Runs that both sides have are skipped.
pub(crate) fn join<'a, 'b, T: 'a + 'b>(
    mut before: Side<'a, T>,
    mut after: Side<'b, T>,
    mut each: impl FnMut(Option<T>, Option<T>) -> Result<()>,
) -> Result<()> {
    loop {
        while before.run_ahead().is_some_and(|run| after.run_ahead() == Some(run)) {
            _ = (before.runs.next(), after.runs.next());
        }
        let order = match (before.next_key()?, after.next_key()?) {
            (None, None) => return Ok(()),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (Some(before), Some(after)) => before.cmp(after),
        };
        each(before.next_if(order.is_le())?, after.next_if(order.is_ge())?)?;
    }
}

/// Where two rows differ. Floats are compared by their bits.
pub(crate) fn changed_positions(before: &[Value], after: &[Value]) -> impl Iterator<Item = usize> {
    let is_same = |pair: (&Value, &Value)| match pair {
        (Value::Real(before), Value::Real(after)) => before.to_bits() == after.to_bits(),
        (before, after) => before == after,
    };
    before.iter().zip(after).enumerate().filter(move |(_, pair)| !is_same(*pair)).map(|(at, _)| at)
}
