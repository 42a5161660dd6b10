//! Finding an earlier version of a page, which a new one can be stored against.

use warchain_common::{Digest, Result};
use warchain_formats::archive::Capture;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::index::Order;
use warchain_store::{Cid, Codec};

use super::Catalog;
use super::url_index::{exactly, key_of, position};

/// How many captures of a URL are tried. Errors and redirects may lie between two versions.
const MAX_CANDIDATES: usize = 8;

/// The payload of the latest like capture of this URL before its time, or else of the next one.
pub fn nearest_version(catalog: &Catalog, capture: &Capture) -> Result<Option<Cid>> {
    match version_towards(catalog, capture, Order::Descending)? {
        None => version_towards(catalog, capture, Order::Ascending),
        earlier => Ok(earlier),
    }
}

/// The version before a stored payload, if that is also a capture's body, and both are single blocks.
pub fn version_before(catalog: &Catalog, payload: &Cid) -> Result<Option<Cid>> {
    let Some((_, capture)) = catalog.captures_with_body(&Digest::in_cid(payload), 1)?.pop() else {
        return Ok(None);
    };
    let earlier = version_towards(catalog, &capture, Order::Descending)?;
    Ok(earlier.filter(|it| Codec::of(it) == Some(Codec::Raw)))
}

fn version_towards(catalog: &Catalog, capture: &Capture, order: Order) -> Result<Option<Cid>> {
    let key = key_of(&capture.url);
    let (all, now) = (exactly(&key), position(&key, capture.time.unwrap_or_default()));
    let range = if order == Order::Descending { all.start..now } else { now..all.end };
    for row in catalog.rows_of_each_crawl(range, order, None)?.take(MAX_CANDIDATES) {
        let Ok(mut other) = Capture::read(catalog.store, &row?.cid) else { continue };
        if let Some(original) = catalog.original_of(&other)? {
            other = original.capture;
        }
        let is_alike = (other.status, &other.media_type) == (capture.status, &capture.media_type);
        if is_alike && other.payload != capture.payload && !other.is_revisit() {
            return Ok(Some(other.payload));
        }
    }
    Ok(None)
}
