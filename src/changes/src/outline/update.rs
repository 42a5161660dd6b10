//! Keeping outlines in step with the ledger and the catalog. One caller at a time may do that.

use std::collections::BTreeSet;
use std::ops::Range;

use warchain_common::{Digest, Error, Result, Time};
use warchain_repository::catalog::url_index::OUTLINES;
use warchain_store::dag::cbor;
use warchain_store::index::{IndexChanges, Order, Posting};

use super::rows::{committed_row, load_row, rows_of};
use super::{FORMAT, Head, ROWS, Rows, VERSIONS, kept_version, needs_outline, read_head, row_key};
use crate::Sources;
use crate::captures::url_history::BatchCache;

/// Only one entry in this many triggers an update of its URL. A reader adds the few that are left.
const SAMPLE_ONE_IN: u8 = 32;
/// A late capture moves all rows after it. A put moves at most this many, plus four for each capture that it
/// adds, so that puts in any order take linear time.
const MAX_MOVED: u64 = 4096;

fn after(places: &[Posting]) -> Option<(u32, u32)> {
    places.last().map(|last| (last.owner, last.position.saturating_add(1)))
}

/// Extends the outlines of the long histories that these batches add to.
pub fn outline_batches(sources: &Sources, numbers: Range<u32>) -> Result<()> {
    let (mut urls, mut batches, mut changes) =
        (BTreeSet::new(), BatchCache::default(), IndexChanges::default());
    for number in numbers {
        let Some(entries) = Error::if_available(BatchCache::default().entries(sources, number))? else {
            continue;
        };
        let sampled =
            entries.1.iter().flatten().filter(|entry| entry.capture.0[0].is_multiple_of(SAMPLE_ONE_IN));
        urls.extend(sampled.map(|entry| entry.url));
    }
    for url in &urls {
        if needs_outline(sources, url)? {
            Error::if_available(extend_outline(sources, url, MAX_MOVED, &mut batches, &mut changes))?;
        }
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Brings one URL's outline up to date, if its history is long.
pub fn update_outline(sources: &Sources, url: &Digest) -> Result<()> {
    let mut changes = IndexChanges::default();
    if needs_outline(sources, url)? {
        extend_outline(sources, url, u64::MAX, &mut BatchCache::default(), &mut changes)?;
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Drops an outline if the row at `position` no longer has the recorded version.
pub fn check_outline(sources: &Sources, url: &Digest, position: u64) -> Result<()> {
    let mut changes = IndexChanges::default();
    for row in Rows::Kept(sources.catalog.index, *url).read(position..position + 1)? {
        if load_row(sources, url, &row, &mut BatchCache::default())?
            .is_none_or(|it| it.version_key() != row.key)
        {
            changes.unset(OUTLINES, url.0);
        }
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Rebuilds the rows from the time of the earliest capture that the outline lacks.
fn extend_outline(
    sources: &Sources,
    url: &Digest,
    max_moved: u64,
    batches: &mut BatchCache,
    changes: &mut IndexChanges,
) -> Result<()> {
    let (index, kept) = (sources.catalog.index, Rows::Kept(sources.catalog.index, *url));
    let mut head = read_head(sources, url)?.unwrap_or(Head { format: FORMAT, ..Head::default() });
    let entries = sources.ledger.postings_of_url(url, head.next_entry, usize::MAX)?;
    let captures = sources.catalog.postings_of_url(url, head.next_capture, usize::MAX)?;
    let mut committed = sources.committed_at(url, &entries, batches)?;
    let second_of = |place: &Posting| (place.value > 0).then(|| Time(i64::from(place.value) * 1_000_000_000));
    let earliest = committed.iter().map(|it| it.entry.time).chain(captures.iter().map(second_of)).min();
    let start = earliest.map_or(Ok(head.totals.rows), |it| kept.first_from(it, head.totals.rows))?;
    if head.totals.rows - start > max_moved.saturating_add(4 * entries.len() as u64) {
        return Ok(());
    }
    let (moved, mut held) = (kept.read(start..head.totals.rows)?, sources.catalog.captures_at(&captures)?);
    for row in &moved {
        match committed_row(sources, row, batches)? {
            Some(known) => committed.push(known),
            None => _ = held.insert(row.cid),
        }
    }
    let chains = BTreeSet::from_iter(committed.iter().filter_map(|it| Some(it.commit.as_ref()?.chain)));
    head.chains.retain(|(chain, _)| !chains.contains(chain));
    head.chains.extend(chains.into_iter().map(|chain| (chain, sources.trusted.contains(&chain))));
    let mut rows = rows_of(sources, &sources.in_order(url, committed, held)?)?;
    head.totals.cut(&moved)?;
    let versions_before = head.totals.versions;
    let versions = head.totals.append(&mut rows, |key| kept_version(sources, url, key))?;
    head.next_entry = after(&entries).unwrap_or(head.next_entry);
    head.next_capture = after(&captures).unwrap_or(head.next_capture);

    // The head is removed first and written last, since the rows may take several transactions.
    changes.unset(OUTLINES, url.0);
    let all = url.0.to_vec()..[&url.0[..], &[0xff; 33]].concat();
    if start == 0 {
        for version in index.scan(VERSIONS, all.clone(), Order::Ascending)? {
            changes.unset(VERSIONS, version?.0);
        }
    }
    for key in moved.iter().filter(|row| row.version > Some(versions_before)).filter_map(|row| row.key) {
        changes.unset(VERSIONS, [url.0, key.0].concat());
    }
    for row in index.scan(ROWS, row_key(url, head.totals.rows)..all.end, Order::Ascending)? {
        changes.unset(ROWS, row?.0);
    }
    for (key, number) in versions {
        changes.set(VERSIONS, [url.0, key.0].concat(), number.to_be_bytes());
    }
    for (position, row) in (start..).zip(rows) {
        changes.set(ROWS, row_key(url, position), cbor::encode(&row)?);
        if changes.is_full() {
            index.apply(std::mem::take(changes))?;
        }
    }
    changes.set(OUTLINES, url.0, cbor::encode(&head)?);
    Ok(())
}
