//! History outlines: an index of a long history's captures and version numbers, so that it can be paged.
//!
//! A position and a version number depend on all earlier captures, so they are stored, with no access filter
//! applied. Verdicts are not stored: each page computes its own.
//!
//! An outline covers `urls`, the hashes of the forms of one page's address. Its rows are kept under the first. Its
//! head is kept under each, because the catalog drops the head of a URL that loses a capture.

pub(crate) mod page;
mod rows;
pub(crate) mod update;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_repository::catalog::index_damaged;
use warchain_repository::catalog::url_index::OUTLINES;
use warchain_store::Cid;
use warchain_store::dag::cbor;
use warchain_store::index::{Index, Order, Records};

use self::rows::{Row, Totals};
use crate::Sources;

/// A URL's hash ‖ position → [`Row`].
const ROWS: Records = Records("history rows");
/// A URL's hash ‖ a version's key → its number.
const VERSIONS: Records = Records("history versions");

/// Only a history with more captures than this gets an outline.
const LONG_HISTORY: usize = 1000;
/// Raise it when rows or the definition of a version change. Older outlines are then rebuilt.
const FORMAT: u32 = 2;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Head {
    format: u32,
    urls: Vec<Digest>,
    totals: Totals,
    /// The first positions in the ledger's index and in the catalog that it does not cover yet.
    next_entry: (u32, u32),
    next_capture: (u32, u32),
    /// The chains of its commits, and whether each was trusted.
    chains: Vec<(Cid, bool)>,
}

enum Rows<'a> {
    Kept(&'a Index, Digest),
    InMemory(&'a [Row]),
}

fn row_key(url: &Digest, position: u64) -> Vec<u8> {
    [&url.0[..], &position.to_be_bytes()].concat()
}

impl Rows<'_> {
    /// The rows that exist among `positions`.
    fn read(&self, positions: Range<u64>) -> Result<Vec<Row>> {
        match self {
            Self::Kept(index, url) => {
                let keys = row_key(url, positions.start)..row_key(url, positions.end);
                index.scan(ROWS, keys, Order::Ascending)?.map(|row| Ok(cbor::decode(&row?.1)?)).collect()
            }
            Self::InMemory(rows) => {
                let [start, end] =
                    [positions.start, positions.end].map(|it| it.min(rows.len() as u64) as usize);
                Ok(rows[start..end].to_vec())
            }
        }
    }

    /// The first of `count` positions whose row is not before `moment`.
    fn first_from(&self, moment: Option<Time>, count: u64) -> Result<u64> {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            match self.read(middle..middle + 1)?.first().is_some_and(|row| row.moment < moment) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(low)
    }
}

fn stored_head(sources: &Sources, url: &Digest) -> Result<Option<Head>> {
    Ok(sources.catalog.index.record(OUTLINES, &url.0)?.and_then(|it| cbor::decode(&it).ok()))
}

/// `None` unless a stored outline was built for the same forms, with the same trusted chains.
fn read_head(sources: &Sources, urls: &[Digest]) -> Result<Option<Head>> {
    let mut heads = urls.iter().map(|url| stored_head(sources, url)).collect::<Result<Vec<_>>>()?;
    heads.dedup();
    let head = heads.pop().flatten().filter(|_| heads.is_empty());
    let agrees = |(chain, was_trusted): &(Cid, bool)| sources.trusted.contains(chain) == *was_trusted;
    Ok(head.filter(|head| head.format == FORMAT && head.urls == urls && head.chains.iter().all(agrees)))
}

fn is_current(sources: &Sources, head: &Head) -> Result<bool> {
    Ok(sources.entry_places(&head.urls, head.next_entry, 1)?.is_empty()
        && sources.capture_places(&head.urls, head.next_capture, 1)?.is_empty())
}

/// Whether a history is long, and its outline is missing or out of date.
pub fn needs_outline(sources: &Sources, urls: &[Digest]) -> Result<bool> {
    Ok(match read_head(sources, urls)? {
        Some(head) => !is_current(sources, &head)?,
        None => {
            sources.entry_places(urls, (0, 0), LONG_HISTORY + 1)?.len() > LONG_HISTORY
                || sources.capture_places(urls, (0, 0), LONG_HISTORY + 1)?.len() > LONG_HISTORY
        }
    })
}

fn kept_version(sources: &Sources, url: &Digest, key: &Digest) -> Result<Option<u64>> {
    let number = sources.catalog.index.record(VERSIONS, &[url.0, key.0].concat())?;
    number.map(|it| it.try_into().map(u64::from_be_bytes).map_err(|_| index_damaged())).transpose()
}
