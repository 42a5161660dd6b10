//! The captures that are nearest to a time.

use std::collections::BTreeMap;
use std::ops::Range;

use warchain_common::{Code, Result, Time};
use warchain_repository::catalog::url_index::{self, KeyRange, UrlRow};
use warchain_store::index::Order;

use super::lines::{LineReader, MAX_EXAMINED};
use crate::ReplayError::TooManyCaptures;

/// A key with more rows than this is searched from the time that is asked for.
const FEW_ROWS: usize = 16;

pub(super) fn nearest(lines: LineReader, range: KeyRange, time: Time, limit: usize) -> Result<Vec<UrlRow>> {
    Nearest { lines, range, time, limit, rows: BTreeMap::new(), examined: 0 }.find()
}

/// The search for the `limit` captures that are nearest to `time`.
struct Nearest<'a, 'b> {
    lines: LineReader<'a, 'b>,
    range: KeyRange,
    time: Time,
    limit: usize,
    /// The best so far, by distance and position.
    rows: BTreeMap<(u64, Vec<u8>), UrlRow>,
    examined: usize,
}

impl Nearest<'_, '_> {
    fn find(mut self) -> Result<Vec<UrlRow>> {
        let (view, period, Range { start, end }) =
            (self.lines.view, &self.lines.query.period, self.range.clone());
        let from = |start| view.rows_during(start..end.clone(), Order::Ascending, period.clone());
        let mut rows = from(start)?.peekable();
        while let Some(first) = rows.next().transpose()? {
            let (key, mut few) = (first.key.clone(), vec![first]);
            while few.len() <= FEW_ROWS
                && let Some(row) = rows.next_if(|row| row.as_ref().is_ok_and(|row| row.key == key))
            {
                few.push(row?);
            }
            if few.len() <= FEW_ROWS {
                few.into_iter().try_for_each(|row| self.offer(row).map(drop))?;
                continue;
            }
            for row in view.by_distance_during(&key, self.time, period.clone())? {
                if !self.offer(row?)? {
                    break;
                }
            }
            rows = from(url_index::exactly(&key).end)?.peekable();
        }
        Ok(self.rows.into_values().collect())
    }

    /// Keeps a row if it is among the nearest. Returns whether a row at the same distance still could be.
    fn offer(&mut self, row: UrlRow) -> Result<bool> {
        self.examined += 1;
        if self.examined > MAX_EXAMINED {
            return Err(TooManyCaptures
                .because(format!("closest can sort at most {MAX_EXAMINED} captures; narrow the URL")));
        }
        let rank = (row.seconds_from(self.time), row.position());
        let worst = self.rows.keys().next_back().filter(|_| self.rows.len() == self.limit);
        if let Some(worst) = worst.filter(|worst| **worst < rank) {
            return Ok(worst.0 == rank.0);
        }
        if rank.1 >= self.range.start && self.is_listed(&row)? {
            self.rows.insert(rank, row);
        }
        if self.rows.len() > self.limit {
            self.rows.pop_last();
        }
        Ok(self.limit > 0)
    }

    /// Whether the row survives the filters and collapsing.
    fn is_listed(&mut self, row: &UrlRow) -> Result<bool> {
        let query = self.lines.query;
        if query.filters.is_empty() && query.collapses.is_empty() {
            return Ok(true);
        }
        let line = self.lines.read(row)?;
        if !query.admits(&line) {
            return Ok(false);
        }
        Ok(!self.lines.before(row, Order::Ascending)?.is_some_and(|before| query.collapses(&before, &line)))
    }
}
