//! Reading the lines of a query from the index.

use warchain_common::{Code, Error, Result};
use warchain_repository::catalog::url_index::{KeyRange, UrlRow};
use warchain_store::index::Order;

use super::line::Line;
use super::request::CdxQuery;
use crate::ReplayError::TooManyCaptures;
use crate::View;

/// An answer ends after this many captures, even if the filters let none through.
pub(super) const MAX_EXAMINED: usize = 1_000_000;
const MAX_ANSWER_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Listing {
    pub lines: Vec<(UrlRow, Line)>,
    /// The position of the first row that was not examined.
    pub next: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(super) struct LineReader<'a, 'b> {
    pub view: &'a View<'b>,
    pub query: &'a CdxQuery,
    looked_back: usize,
}

impl<'a, 'b> LineReader<'a, 'b> {
    pub fn new(view: &'a View<'b>, query: &'a CdxQuery) -> Self {
        Self { view, query, looked_back: 0 }
    }

    pub fn read(&self, row: &UrlRow) -> Result<Line> {
        let (catalog, capture) = (self.view.catalog, self.view.capture_in(row)?);
        let mut line = Line::of(row, &capture);
        if self.query.resolves_revisits
            && let Some(Some(original)) = Error::if_available(catalog.original_of(&capture))?
            && let Some(original) = Error::if_available(original.capture.with_corrected_head(catalog.store))?
        {
            line.resolve(&capture, &original);
        }
        Ok(line)
    }

    /// The line that `row` may collapse into: the last before it, on any page, that the filters admit.
    pub fn before(&mut self, row: &UrlRow, order: Order) -> Result<Option<Line>> {
        let (view, query) = (self.view, self.query);
        if query.collapses.is_empty() {
            return Ok(None);
        }
        let (range, backwards) = match order {
            Order::Ascending => (query.range.start.clone()..row.position(), Order::Descending),
            Order::Descending => (row.end()..query.range.end.clone(), Order::Ascending),
        };
        for earlier in view.rows_during(range, backwards, query.period.clone())? {
            self.looked_back += 1;
            if self.looked_back > MAX_EXAMINED {
                return Err(too_many("collapsing"));
            }
            let line = self.read(&earlier?)?;
            if query.admits(&line) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// The first `limit` lines of a range, after the query's offset.
    pub fn first(mut self, range: KeyRange, order: Order, limit: usize) -> Result<Listing> {
        let (view, query) = (self.view, self.query);
        let (mut listing, mut before, mut bytes) = (Listing::default(), None, 0);
        let (mut offset, mut skipped) = (query.offset, 0);
        let counts_skips = query.counters.iter().any(|it| ["skipcount", "endtimestamp"].contains(it));
        for (examined, row) in view.rows_during(range, order, query.period.clone())?.enumerate() {
            let (row, is_full) = (row?, listing.lines.len() == limit || bytes > MAX_ANSWER_BYTES);
            if examined == MAX_EXAMINED && offset > 0 {
                return Err(too_many("offset"));
            }
            // The last line's count goes on until the next line.
            if examined == MAX_EXAMINED || (is_full && !counts_skips) {
                return Ok(Listing { next: Some(row.position()), ..listing });
            }
            let mut line = self.read(&row)?;
            let mut is_listed = query.admits(&line);
            if is_listed && !query.collapses.is_empty() {
                let before = match before.replace(line.clone()) {
                    None => self.before(&row, order)?,
                    known => known,
                };
                is_listed = !before.is_some_and(|before| query.collapses(&before, &line));
            }
            if !is_listed {
                skipped += 1;
                if let Some((_, last)) = listing.lines.last_mut().filter(|_| counts_skips) {
                    last.set("skipcount", Some(skipped));
                    last.set("endtimestamp", line.get("timestamp"));
                }
            } else if is_full {
                return Ok(Listing { next: Some(row.position()), ..listing });
            } else if offset > 0 {
                offset -= 1;
            } else {
                skipped = 0;
                line.set("skipcount", counts_skips.then_some(skipped));
                line.set("endtimestamp", counts_skips.then(|| row.time.to_digits()));
                bytes += line.bytes();
                listing.lines.push((row, line));
            }
        }
        Ok(listing)
    }

    /// The part of a range that has its last `limit` lines. It is read from the end.
    pub fn end_with(mut self, range: KeyRange, limit: usize) -> Result<KeyRange> {
        let (view, query, mut found) = (self.view, self.query, 0);
        for (examined, row) in
            view.rows_during(range.clone(), Order::Descending, query.period.clone())?.enumerate()
        {
            if examined == MAX_EXAMINED {
                return Err(too_many("a negative limit"));
            }
            let row = row?;
            let line = self.read(&row)?;
            if query.admits(&line)
                && !self.before(&row, Order::Ascending)?.is_some_and(|before| query.collapses(&before, &line))
            {
                found += 1;
            }
            if found == limit {
                return Ok(row.position()..range.end);
            }
        }
        Ok(range)
    }
}

fn too_many(what: &str) -> Error {
    TooManyCaptures.because(format!("{what} can pass over at most {MAX_EXAMINED} captures; narrow the URL"))
}
