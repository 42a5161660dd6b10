//! Keeping outlines in step with the ledger and the catalog. One caller at a time may do that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_repository::catalog::url_index::OUTLINES;
use warchain_store::Codec;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::index::{IndexChanges, Order, Posting};

use super::rows::{committed_row, load_row, rows_of};
use super::{
    FORMAT, Head, ROWS, Rows, VERSIONS, kept_version, needs_outline, read_head, row_key, stored_head,
};
use crate::captures::url_history::BatchCache;
use crate::forms::WORTH_KEEPING;
use crate::{PageForms, Sources};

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
    let (mut sampled, mut batches, mut changes) =
        (BTreeMap::new(), BatchCache::default(), IndexChanges::default());
    for number in numbers {
        let Some(batch) = Error::if_available(BatchCache::default().entries(sources, number))? else {
            continue;
        };
        let (hash, entries) = &*batch;
        let entries = entries.iter().flatten().filter(|it| it.capture.0[0].is_multiple_of(SAMPLE_ONE_IN));
        sampled.extend(entries.map(|entry| (entry.url, hash.cid(Codec::DagCbor, &entry.capture.0))));
    }
    let mut done = BTreeSet::new();
    for (url, cid) in sampled {
        if done.contains(&url) || sources.entry_places(&[url], (0, 0), WORTH_KEEPING)?.len() < WORTH_KEEPING {
            continue;
        }
        let urls = match Error::if_available(Capture::read(sources.store, &cid))? {
            Some(capture) => PageForms::keeping_findings(sources, &capture.url, &mut changes)?.hashes,
            // The other forms cannot be found from a hash, but a reader may have named them.
            None => stored_head(sources, &url)?.map_or_else(|| vec![url], |head| head.urls),
        };
        if urls.iter().all(|url| done.insert(*url)) && needs_outline(sources, &urls)? {
            Error::if_available(extend_outline(sources, &urls, MAX_MOVED, &mut batches, &mut changes))?;
        }
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Brings one page's outline up to date, if its history is long.
pub fn update_outline(sources: &Sources, urls: &[Digest]) -> Result<()> {
    let mut changes = IndexChanges::default();
    if needs_outline(sources, urls)? {
        extend_outline(sources, urls, u64::MAX, &mut BatchCache::default(), &mut changes)?;
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Drops an outline if the row at `position` no longer has the recorded version.
pub fn check_outline(sources: &Sources, urls: &[Digest], position: u64) -> Result<()> {
    let mut changes = IndexChanges::default();
    for row in Rows::Kept(sources.catalog.index, urls[0]).read(position..position + 1)? {
        if load_row(sources, urls, &row, &mut BatchCache::default())?
            .is_none_or(|it| it.version_key() != row.key)
        {
            changes.unset(OUTLINES, urls[0].0);
        }
    }
    Ok(sources.catalog.index.apply(changes)?)
}

/// Rebuilds the rows from the time of the earliest capture that the outline lacks.
fn extend_outline(
    sources: &Sources,
    urls: &[Digest],
    max_moved: u64,
    batches: &mut BatchCache,
    changes: &mut IndexChanges,
) -> Result<()> {
    let (index, url) = (sources.catalog.index, &urls[0]);
    let (kept, empty) =
        (Rows::Kept(index, *url), Head { format: FORMAT, urls: urls.into(), ..Head::default() });
    let mut head = read_head(sources, urls)?.unwrap_or(empty);
    let entries = sources.entry_places(urls, head.next_entry, usize::MAX)?;
    let captures = sources.capture_places(urls, head.next_capture, usize::MAX)?;
    let mut committed = sources.committed_at(urls, &entries, batches)?;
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
    let mut rows = rows_of(sources, &sources.in_order(urls, committed, held)?)?;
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
    let head = cbor::encode(&head)?;
    urls.iter().for_each(|url| changes.set(OUTLINES, url.0, head.clone()));
    Ok(())
}
