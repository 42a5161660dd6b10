//! Records in segments (WARC 1.1, section 7): where the segments are, and the capture that they make together.
//!
//! A capture's node describes only its first segment, so that its CID depends on no other file. The rest is
//! joined when it is read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use warchain_common::text::{counted, excerpt, printable};
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::{Capture, Correction};
use warchain_formats::urlkey;
use warchain_formats::warc::parts::Parts;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{IndexChanges, Records};
use warchain_store::{Cid, Store};

use super::{Catalog, JOINED_BODIES};

/// Origin ‖ crawl ‖ hash of the entry → a [`Segment`].
const SEGMENTS: Records = Records("segments");
/// The head of a first segment → its origin.
const ORIGINS: Records = Records("segment origins");
/// Crawl → whether all of it was searched, and the origins of its segments.
const SEARCHED: Records = Records("crawls searched for segments");
/// A hash of a capture and its parts → what joining them gave. A read of a few bytes need not hash them all again.
const JOINS: Records = Records("joins");

const MAX_WARNINGS: usize = 100;

/// One record of a series.
#[derive(Clone, Serialize, Deserialize)]
pub struct Segment {
    /// The [`origin_of`] the first segment's id.
    pub(crate) origin: Digest,
    pub(crate) number: u64,
    pub crawl: Cid,
    pub(crate) head: Cid,
    /// The hash of its URL, if it names one.
    pub(crate) url: Option<Digest>,
    /// For a first segment, its capture.
    pub(crate) capture: Option<Cid>,
    /// What it adds to the payload. A first segment adds its HTTP head too, if that goes on in the second.
    pub(crate) parts: Vec<(Cid, Range<u64>)>,
    pub(crate) block_bytes: u64,
    /// What the last segment declares of all blocks together.
    pub(crate) total_bytes: Option<u64>,
    pub(crate) is_cut: bool,
}

impl Segment {
    /// Some writers give one id to several records.
    fn may_continue(&self, first: &Self) -> bool {
        self.url.is_none() || self.url == first.url
    }

    /// A rule may reach one of its blocks through other content that shares it.
    fn is_shown(&self, store: &Store) -> Result<bool> {
        for cid in [&self.head].into_iter().chain(self.parts.iter().map(|(cid, _)| cid)) {
            if store.refusal(cid)?.is_some() || store.hides(cid)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A capture with as many of its segments as can be joined.
pub struct Joined {
    pub capture: Capture,
    /// From the first on.
    pub segments: Vec<Segment>,
}

pub(crate) fn origin_of(record_id: &str) -> Digest {
    Digest::of(urlkey::unwrapped(record_id).to_ascii_lowercase().as_bytes())
}

/// The capture with its segments joined, and corrected. One that is not in segments is returned unchanged.
pub fn joined(catalog: Catalog, capture: &Capture) -> Result<Capture> {
    Ok(join(catalog, capture)?.map_or_else(|| capture.clone(), |joined| joined.capture))
}

/// `None` unless the capture is in segments. Those that are withheld from the reader count as absent.
pub fn join(catalog: Catalog, capture: &Capture) -> Result<Option<Joined>> {
    join_noting(catalog, capture, &mut IndexChanges::default())
}

fn join_noting(catalog: Catalog, capture: &Capture, changes: &mut IndexChanges) -> Result<Option<Joined>> {
    let Some(series) = Series::of(catalog, capture)? else { return Ok(None) };
    let (segments, gap) = series.in_order(catalog, false)?;
    let is_foreign = segments.iter().any(|it| !series.crawls.contains(&it.crawl));
    let (mut joined, has_digest) = read_joined(catalog, capture, segments, gap, changes)?;
    if !has_digest {
        // Any crawl can claim to continue a record.
        if is_foreign {
            let (segments, gap) = series.in_order(catalog, true)?;
            joined = read_joined(catalog, capture, segments, gap, changes)?.0;
        }
        joined.capture.correction.segment_fault =
            Some("its segments together do not match its WARC-Payload-Digest".into());
    }
    Ok(Some(joined))
}

/// Also returns `false` if all segments are here, and have another digest than the first declares.
fn read_joined(
    catalog: Catalog,
    capture: &Capture,
    segments: Vec<Segment>,
    gap: Option<String>,
    changes: &mut IndexChanges,
) -> Result<(Joined, bool)> {
    let (mut read, mut has_digest) = (capture.clone(), true);
    if segments.len() > 1 || gap.is_none() {
        let parts = Parts::from_iter(segments.iter().flat_map(|it| it.parts.iter().cloned()));
        let key = Digest::of(&cbor::encode(&(capture, &parts[..], gap.is_some()))?).0;
        if let Some(known) = catalog.index.record(JOINS, &key)? {
            let correction: Correction;
            (read, correction, has_digest) = cbor::decode(&known)?;
            read.correction = Correction { parts: Some(parts), ..correction };
        } else if let Some(found) = Error::if_available(capture.joined(catalog.store, parts, gap.is_some()))?
        {
            (read, has_digest) = found;
            changes.set(JOINS, key, cbor::encode(&(&read, &read.correction, has_digest))?);
        }
    }
    let is_read = read.correction.parts.is_some();
    read.correction.segment_fault = gap.or_else(|| (!is_read).then(|| "a segment cannot be read".into()));
    Ok((Joined { capture: read, segments }, has_digest))
}

/// All that the catalog has of one capture's series.
struct Series {
    first: Segment,
    /// Those that hold the capture.
    crawls: BTreeSet<Cid>,
    /// By their numbers. Those in the capture's own crawls come first.
    later: BTreeMap<u64, Vec<Segment>>,
}

impl Series {
    fn of(catalog: Catalog, capture: &Capture) -> Result<Option<Self>> {
        if !capture.is_marked_truncated() || capture.correction.parts.is_some() {
            return Ok(None);
        }
        let Some(origin) = catalog.index.record(ORIGINS, &capture.head.to_bytes())? else { return Ok(None) };
        let (mut firsts, mut others): (Vec<_>, Vec<_>) =
            segments_under(catalog, &origin)?.into_iter().partition(|it| it.capture.is_some());
        firsts.retain(|it| {
            it.head == capture.head && it.parts.last().is_some_and(|it| it.0 == capture.payload)
        });
        let crawls = BTreeSet::from_iter(firsts.iter().map(|it| it.crawl));
        let Some(first) = firsts.pop() else { return Ok(None) };
        others.retain(|it| it.may_continue(&first));
        others.sort_by_key(|it| (!crawls.contains(&it.crawl), it.is_cut));
        let mut later = BTreeMap::<_, Vec<_>>::new();
        others.into_iter().for_each(|segment| later.entry(segment.number).or_default().push(segment));
        Ok(Some(Self { first, crawls, later }))
    }

    /// The segments up to the first gap, and what that gap is.
    fn in_order(&self, catalog: Catalog, only_own: bool) -> Result<(Vec<Segment>, Option<String>)> {
        let (mut segments, mut segment, mut bytes) = (Vec::new(), &self.first, 0u64);
        let gap = loop {
            segments.push(segment.clone());
            bytes = bytes.saturating_add(segment.block_bytes);
            let number = segments.len() as u64;
            if segment.is_cut {
                break Some(format!("its segment {number} is cut short"));
            }
            if let Some(total) = segment.total_bytes {
                break (total != bytes)
                    .then(|| format!("its segments have {bytes} bytes, but the last declares {total}"));
            }
            let mut next = None;
            for candidate in self.later.get(&(number + 1)).into_iter().flatten() {
                if (!only_own || self.crawls.contains(&candidate.crawl))
                    && candidate.is_shown(catalog.store)?
                {
                    next = Some(candidate);
                    break;
                }
            }
            match next {
                Some(next) => segment = next,
                None => {
                    break Some(format!(
                        "its segment {} is not here; put the file that holds it",
                        number + 1
                    ));
                }
            }
        };
        Ok((segments, gap))
    }
}

fn segments_under(catalog: Catalog, prefix: &[u8]) -> Result<Vec<Segment>> {
    catalog.index.records(SEGMENTS, prefix)?.iter().map(|(_, value)| Ok(cbor::decode(value)?)).collect()
}

fn searched(catalog: Catalog, crawl: &Cid) -> Result<(bool, BTreeSet<Digest>)> {
    let state = catalog.index.record(SEARCHED, &crawl.to_bytes())?;
    Ok(state.map(|state| cbor::decode(&state)).transpose()?.unwrap_or_default())
}

pub(crate) fn is_searched(catalog: Catalog, crawl: &Cid) -> Result<bool> {
    Ok(searched(catalog, crawl)?.0)
}

pub(crate) fn has_any(catalog: Catalog, crawl: &Cid) -> Result<bool> {
    Ok(!searched(catalog, crawl)?.1.is_empty())
}

/// Every record that continues a capture, also past a gap and in every copy.
pub(crate) fn later_segments(catalog: Catalog, capture: &Capture) -> Result<Vec<Segment>> {
    Ok(Series::of(catalog, capture)?.into_iter().flat_map(|it| it.later.into_values().flatten()).collect())
}

/// Whether the record with this head is among the [`later_segments`] of any capture.
pub(crate) fn continues_a_capture(catalog: Catalog, origin: &Digest, head: &Cid) -> Result<bool> {
    let all = segments_under(catalog, &origin.0)?;
    let later = all.iter().find(|it| it.head == *head);
    Ok(later
        .is_some_and(|later| all.iter().any(|first| first.capture.is_some() && later.may_continue(first))))
}

/// Each capture of which `crawl` has any segment, with a crawl that holds that capture.
pub(crate) fn captures_in_segments(catalog: Catalog, crawl: &Cid) -> Result<Vec<(Cid, Cid, Capture)>> {
    let mut found = Vec::new();
    for origin in searched(catalog, crawl)?.1 {
        for segment in segments_under(catalog, &origin.0)? {
            let Some(cid) = segment.capture else { continue };
            let capture = Error::if_available(Capture::read(catalog.store, &cid))?;
            found.extend(capture.map(|capture| (segment.crawl, cid, capture)));
        }
    }
    Ok(found)
}

/// A warning for each capture of `crawl` whose segments cannot all be joined.
pub fn warnings_of_segments(catalog: Catalog, crawl: &Cid) -> Result<Vec<String>> {
    let (mut warnings, mut orphans) = (Vec::new(), 0);
    for (holder, cid, capture) in captures_in_segments(catalog, crawl)? {
        if holder == *crawl
            && !catalog.store.hides(&cid)?
            && let Some(fault) = joined(catalog, &capture)?.correction.segment_fault
        {
            warnings.push(format!("{} is in segments, and {fault}", printable(&excerpt(&capture.url))));
        }
    }
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.drain(MAX_WARNINGS..).count();
        warnings.push(format!("the segments of {more} more records cannot all be joined"));
    }
    for origin in searched(catalog, crawl)?.1 {
        orphans += u64::from(segments_under(catalog, &origin.0)?.iter().all(|it| it.capture.is_none()));
    }
    let records = counted(orphans, "continued record");
    warnings.extend((orphans > 0).then(|| format!("the first segment of {records} is not here")));
    Ok(warnings)
}

/// Indexes the segments that were found in a crawl. `catalog` has no access filter.
pub(crate) fn add(catalog: Catalog, crawl: &Cid, found: &[Segment], is_whole: bool) -> Result<()> {
    let (mut changes, mut origins) = (IndexChanges::default(), searched(catalog, crawl)?.1);
    for segment in found {
        let value = cbor::encode(segment)?;
        changes.set(
            SEGMENTS,
            [&segment.origin.0[..], &crawl.to_bytes(), &Digest::of(&value).0].concat(),
            value,
        );
        if segment.capture.is_some() {
            changes.set(ORIGINS, segment.head.to_bytes(), segment.origin.0);
        }
        origins.insert(segment.origin);
    }
    if !found.is_empty() {
        changes.set(SEARCHED, crawl.to_bytes(), cbor::encode(&(false, &origins))?);
        catalog.index.apply(std::mem::take(&mut changes))?;
        note_joins(catalog, crawl, &mut changes)?;
    }
    changes.set(SEARCHED, crawl.to_bytes(), cbor::encode(&(is_whole, &origins))?);
    Ok(catalog.index.apply(changes)?)
}

/// For a crawl that is known to have no segments, which saves reading all its heads.
pub fn add_none(catalog: Catalog, crawl: &Cid) -> Result<()> {
    add(catalog, crawl, &[], true)
}

/// Joins each series as far as it goes, so that no read has to. A whole body can then be found by its hash.
fn note_joins(catalog: Catalog, crawl: &Cid, changes: &mut IndexChanges) -> Result<()> {
    for (holder, cid, capture) in captures_in_segments(catalog, crawl)? {
        if let Some(Joined { capture, segments }) = join_noting(catalog, &capture, changes)?
            && (capture.correction.segment_fault.is_none() || !capture.truncated)
            && let (Some(body), Some(_)) = (capture.body, capture.correction.parts)
        {
            let crawls = BTreeSet::from_iter(segments[1..].iter().map(|it| it.crawl).chain([holder]));
            let key = [&body.sha256.0[..], &cid.to_bytes(), &holder.to_bytes()].concat();
            changes.set(JOINED_BODIES, key, cbor::encode(&(holder, cid, crawls))?);
        }
    }
    Ok(())
}

/// Removes a crawl's segments from the index.
pub(crate) fn remove(catalog: Catalog, crawl: &Cid) -> Result<()> {
    let mut changes = IndexChanges::default();
    for origin in searched(catalog, crawl)?.1 {
        let own = catalog.index.records(SEGMENTS, &[&origin.0[..], &crawl.to_bytes()].concat())?;
        own.into_iter().for_each(|(key, _)| changes.unset(SEGMENTS, key));
    }
    changes.unset(SEARCHED, crawl.to_bytes());
    Ok(catalog.index.apply(changes)?)
}
