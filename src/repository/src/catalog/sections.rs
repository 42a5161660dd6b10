//! Counts of the captures of one key, kept in sections so that a search need not read each row.
//!
//! A section is dropped in the transaction that changes its rows, and recounted afterwards. Rows outside any
//! section are read one by one, so results never depend on which sections exist.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_store::dag::cbor;
use warchain_store::index::{IndexChanges, Order, Records};

use super::url_index::{KeyRange, Scope, UrlRow, exactly};
use super::{CRAWLS, Catalog, index_damaged, number_in};

/// The position after a section's last row → [`Section`].
const SECTIONS: Records = Records("capture sections");
/// A section has about this many captures, or up to twice as many.
const CAPTURES: usize = 256;
/// Only one new capture in this many triggers a count of its key's uncounted rows.
const SAMPLE_ONE_IN: u8 = 32;

/// The first time, last capture and number of captures of one URL.
#[derive(Serialize, Deserialize)]
pub struct UrlSummary {
    pub first: Time,
    pub last: UrlRow,
    pub captures: u64,
}

#[derive(Serialize, Deserialize)]
struct Section {
    #[serde(with = "serde_bytes")]
    start: Vec<u8>,
    /// The numbers of the crawls that have its rows.
    crawls: BTreeSet<u32>,
    spans: Vec<UrlSummary>,
}

impl UrlSummary {
    pub fn of(row: UrlRow) -> Self {
        Self { first: row.time, last: row, captures: 1 }
    }

    /// Merges into the summary of the same URL, or appends unless the list already has `most`.
    pub fn add_to(self, spans: &mut Vec<Self>, most: usize) {
        match spans.iter().position(|it| it.last.url_mark == self.last.url_mark) {
            Some(at) => {
                (spans[at].last, spans[at].captures) = (self.last, spans[at].captures + self.captures)
            }
            None if spans.len() < most => spans.push(self),
            None => {}
        }
    }
}

/// Summaries of the first `most` URLs that share `key`, after access filtering.
pub fn url_summaries<'a>(
    catalog: Catalog<'a>,
    key: &str,
    scope: Scope<'a>,
    has_rules: bool,
    most: usize,
) -> Result<Vec<UrlSummary>> {
    let (mut uncounted, mut spans) = (exactly(key), Vec::new());
    let add_rows = |range, spans: &mut Vec<UrlSummary>| {
        let mut rows = catalog.rows(range, Order::Ascending, scope)?;
        rows.try_for_each(|row| row.map(|row| UrlSummary::of(row).add_to(spans, most)))
    };
    let (mut shown_crawls, is_unfiltered) = (BTreeSet::new(), !catalog.is_on_withheld_host(key)?);
    'sections: for section in sections(catalog, exactly(key))?.take_while(|_| is_unfiltered) {
        let (end, section) = section?;
        for number in section.crawls.into_iter().filter(|_| has_rules || scope.is_some()) {
            if !shown_crawls.contains(&number) && !shows_crawl(catalog, number, scope)? {
                continue 'sections;
            }
            shown_crawls.insert(number);
        }
        add_rows(std::mem::replace(&mut uncounted.start, end)..section.start, &mut spans)?;
        section.spans.into_iter().for_each(|span| span.add_to(&mut spans, most));
    }
    add_rows(uncounted, &mut spans).map(|()| spans)
}

pub(super) fn shows_crawl(catalog: Catalog, number: u32, scope: Scope) -> Result<bool> {
    let crawl = catalog.crawl_numbered(number)?.filter(|it| scope.is_none_or(|scope| scope.contains(it)));
    crawl.map_or(Ok(false), |crawl| Ok(!catalog.store.hides(&crawl)?))
}

fn sections<'a>(
    catalog: Catalog<'a>,
    range: KeyRange,
) -> Result<impl Iterator<Item = Result<(Vec<u8>, Section)>>> {
    Ok(catalog.index.scan(SECTIONS, range, Order::Ascending)?.map(|record| {
        let (end, section) = record?;
        Ok((end, cbor::decode(&section)?))
    }))
}

/// Drops the section that a new row belongs to. Returns whether to count its key afterwards.
pub(super) fn drop_section(catalog: Catalog, row: &UrlRow, changes: &mut IndexChanges) -> Result<bool> {
    let later = row.position()..exactly(&row.key).end;
    let section = catalog.index.scan(SECTIONS, later, Order::Ascending)?.next().transpose()?;
    let is_dropped = section.map(|(end, _)| changes.unset(SECTIONS, end)).is_some();
    Ok(is_dropped || Digest::in_cid(&row.cid).0[0].is_multiple_of(SAMPLE_ONE_IN))
}

/// Drops the sections that have rows of a crawl, and returns their keys.
pub(super) fn drop_sections_of(
    catalog: Catalog,
    number: u32,
    changes: &mut IndexChanges,
) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    for section in sections(catalog, Vec::new()..vec![0xff])? {
        let (end, Section { crawls, mut spans, .. }) = section?;
        if crawls.contains(&number) {
            keys.insert(spans.pop().ok_or_else(index_damaged)?.last.key);
            changes.unset(SECTIONS, end);
        }
    }
    Ok(keys)
}

/// Makes sections of these keys' uncounted rows, except for a short run at the end.
pub(super) fn count_sections(catalog: Catalog, keys: BTreeSet<String>) -> Result<()> {
    let mut changes = IndexChanges::default();
    for key in keys {
        let mut uncounted = exactly(&key);
        for section in sections(catalog, uncounted.clone())? {
            let (end, section) = section?;
            count_rows(
                catalog,
                std::mem::replace(&mut uncounted.start, end)..section.start,
                1,
                &mut changes,
            )?;
        }
        count_rows(catalog, uncounted, CAPTURES, &mut changes)?;
    }
    Ok(catalog.index.apply(changes)?)
}

/// Makes sections of a range that has at least `least` captures.
fn count_rows(catalog: Catalog, range: KeyRange, least: usize, changes: &mut IndexChanges) -> Result<()> {
    // Each capture has a row for each of its crawls.
    let (mut start, mut captures) = (range.start.clone(), Vec::<Vec<UrlRow>>::new());
    for row in catalog.rows_of_each_crawl(range, Order::Ascending, None)? {
        let row = row?;
        match captures.last_mut().filter(|rows| rows[0].cid == row.cid) {
            Some(rows) => rows.push(row),
            None => captures.push(vec![row]),
        }
        if captures.len() == 2 * CAPTURES {
            start = set_section(catalog, start, captures.drain(..CAPTURES), changes)?;
        }
    }
    if captures.len() >= least {
        set_section(catalog, start, captures.into_iter(), changes)?;
    }
    Ok(())
}

/// Returns the section's end position.
fn set_section(
    catalog: Catalog,
    start: Vec<u8>,
    captures: impl Iterator<Item = Vec<UrlRow>>,
    changes: &mut IndexChanges,
) -> Result<Vec<u8>> {
    let (mut roots, mut spans, mut end) = (BTreeSet::new(), Vec::new(), Vec::new());
    for mut rows in captures {
        roots.extend(rows.iter().map(|row| row.crawl));
        end = [rows[0].position(), vec![0xff]].concat();
        UrlSummary::of(rows.swap_remove(0)).add_to(&mut spans, usize::MAX);
    }
    let numbers = roots.iter().map(|root| Ok(number_in(catalog.index.record(CRAWLS, &root.to_bytes())?)));
    let section = Section { start, crawls: numbers.collect::<Result<_>>()?, spans };
    changes.set(SECTIONS, end.clone(), cbor::encode(&section)?);
    Ok(end)
}
