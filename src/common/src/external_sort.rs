//! Sorting more records than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use warchain_store::IoContext;

use crate::Result;

const RUN_BYTES: usize = 48 << 20;

pub type Row = (Vec<u8>, Vec<u8>);

/// Sorts rows by key, then value. What does not fit in memory goes to unnamed files.
pub struct Sorter {
    folder: PathBuf,
    run_bytes: usize,
    arena: Vec<u8>,
    /// Each row's key in the arena, and the end of the value that follows it.
    rows: Vec<(Range<usize>, usize)>,
    runs: Vec<Run>,
}

type Run = Box<dyn Iterator<Item = io::Result<Row>> + Send>;

impl Sorter {
    pub fn new(folder: &Path) -> Self {
        let (arena, rows, runs) = Default::default();
        Self { folder: folder.to_owned(), run_bytes: RUN_BYTES, arena, rows, runs }
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let start = self.arena.len();
        self.arena.extend_from_slice(key);
        self.arena.extend_from_slice(value);
        self.rows.push((start..start + key.len(), self.arena.len()));
        if self.arena.len() + size_of_val(self.rows.as_slice()) >= self.run_bytes {
            self.spill().context("write a temporary file in", &self.folder)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.sort();
        let Self { folder, arena, rows, mut runs, .. } = self;
        let in_memory = rows
            .into_iter()
            .map(move |(key, end)| Ok((arena[key.clone()].to_vec(), arena[key.end..end].to_vec())));
        runs.push(Box::new(in_memory));
        let mut sorted = Sorted { folder, runs, heads: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }

    fn sort(&mut self) {
        let row = |(key, end): &(Range<usize>, usize)| (&self.arena[key.clone()], &self.arena[key.end..*end]);
        self.rows.sort_unstable_by(|a, b| row(a).cmp(&row(b)));
    }

    fn spill(&mut self) -> io::Result<()> {
        tracing::debug!(rows = self.rows.len(), "writing a sorted run to a temporary file");
        self.sort();
        let mut run = BufWriter::with_capacity(256 << 10, tempfile::tempfile_in(&self.folder)?);
        for (key, end) in self.rows.drain(..) {
            for field in [&self.arena[key.clone()], &self.arena[key.end..end]] {
                run.write_all(&(field.len() as u32).to_le_bytes())?;
                run.write_all(field)?;
            }
        }
        self.arena.clear();
        let mut file = run.into_inner()?;
        file.rewind()?;
        let mut run = BufReader::with_capacity(64 << 10, file);
        self.runs.push(Box::new(std::iter::from_fn(move || read_row(&mut run).transpose())));
        Ok(())
    }
}

fn read_row(run: &mut BufReader<std::fs::File>) -> io::Result<Option<Row>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut field = || -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        run.read_exact(&mut length)?;
        let mut field = vec![0; u32::from_le_bytes(length) as usize];
        run.read_exact(&mut field).map(|()| field)
    };
    Ok(Some((field()?, field()?)))
}

pub struct Sorted {
    folder: PathBuf,
    runs: Vec<Run>,
    heads: BinaryHeap<Reverse<(Row, usize)>>,
}

impl Sorted {
    pub fn peek_key(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse(((key, _), _))| key.as_slice())
    }

    /// The next row, if its key starts with `prefix`.
    pub fn next_under(&mut self, prefix: &[u8]) -> Result<Option<Row>> {
        if self.peek_key().is_some_and(|key| key.starts_with(prefix)) {
            self.next().transpose()
        } else {
            Ok(None)
        }
    }

    fn advance(&mut self, run: usize) -> Result<()> {
        let row = self.runs[run].next().transpose().context("read a temporary file in", &self.folder)?;
        self.heads.extend(row.map(|row| Reverse((row, run))));
        Ok(())
    }
}

impl Iterator for Sorted {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((row, run)) = self.heads.pop()?;
        Some(self.advance(run).map(|()| row))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded!(50))]

        #[test]
        fn spilled_rows_come_back_sorted(mut rows: Vec<Row>, run_bytes in 1..4000usize) {
            let mut sorter = Sorter { run_bytes, ..Sorter::new(&std::env::temp_dir()) };
            rows.iter().for_each(|(key, value)| sorter.push(key, value).unwrap());
            rows.sort();
            prop_assert_eq!(sorter.finish().unwrap().collect::<Result<Vec<_>>>().unwrap(), rows);
        }
    }
}
