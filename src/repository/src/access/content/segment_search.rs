//! Finding the segments of records in a stored crawl, for the catalog.

use std::collections::HashMap;

use warchain_common::{Digest, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::urlkey;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, Store};

use super::records::{RecordHead, RecordReader, StoredRecord};
use super::roots::{for_each_capture, readable};
use crate::catalog::Catalog;
use crate::catalog::segments::{self, Segment, origin_of};

/// Indexes the segments of a crawl, unless that is done. `catalog` has no access filter.
pub(crate) fn index_segments(catalog: Catalog, root: &Cid) -> Result<()> {
    if segments::is_searched(catalog, root)? {
        return Ok(());
    }
    let (store, mut reader) = (catalog.store, RecordReader::new(catalog.store));
    let Some(crawl) = readable(Crawl::read(store, root))? else { return Ok(()) };
    let (mut firsts, mut found, mut is_whole) = (HashMap::new(), Vec::new(), true);
    for stream in reader.inputs(crawl.files.iter(store))?.iter().flat_map(|input| &input.streams) {
        reader.for_each_record(stream, |_, StoredRecord { head, payload }| {
            let Some(head) = head.filter(|it| it.fields.get("WARC-Segment-Number").is_some()) else {
                return Ok(());
            };
            if matches!(&*head.kind, "response" | "resource") {
                firsts.insert(head.cid, head);
            } else if let Some(origin) = head.fields.get("WARC-Segment-Origin-ID") {
                let segment = segment(store, root, &head, origin_of(&origin), &payload)?;
                is_whole &= segment.is_some() || store.is_erased(&head.cid)?;
                found.extend(segment);
            }
            Ok(())
        })?;
    }
    if !firsts.is_empty() {
        is_whole &= for_each_capture(store, root, |cid, capture| {
            let Some(head) = firsts.get(&capture.head) else { return Ok(()) };
            let first = first_segment(store, root, head, cid, capture)?;
            is_whole &= first.is_some();
            found.extend(first);
            Ok(())
        })?;
    }
    segments::add(catalog, root, &found, is_whole && reader.is_whole)
}

/// As [`for_each_capture`], and also with the captures of other crawls that `root` continues.
///
/// Rules follow a body by its hash, so a capture in segments comes again with the body that they make.
pub(crate) fn for_each_capture_or_continued(
    catalog: Catalog,
    root: &Cid,
    mut each: impl FnMut(&Cid, &Capture) -> Result<()>,
) -> Result<bool> {
    let is_whole = for_each_capture(catalog.store, root, &mut each)?;
    for (holder, cid, capture) in segments::captures_in_segments(catalog, root)? {
        if holder != *root {
            each(&cid, &capture)?;
        }
        let body = segments::joined(catalog, &capture)?.body;
        if body != capture.body {
            each(&cid, &Capture { body, ..capture })?;
        }
    }
    Ok(is_whole)
}

fn first_segment(
    store: &Store,
    crawl: &Cid,
    head: &RecordHead,
    cid: &Cid,
    capture: &Capture,
) -> Result<Option<Segment>> {
    let origin = head.fields.get("WARC-Record-ID").map_or(Digest::in_cid(&head.cid), |id| origin_of(&id));
    let Some(mut first) = segment(store, crawl, head, origin, &[capture.payload])? else { return Ok(None) };
    if !head.http.is_empty() && !head.http_fields().is_whole() {
        let end = store.get(&head.cid)?.data().len() as u64;
        first.parts.insert(0, (head.cid, end - head.http.len() as u64..end));
    }
    Ok(Some(Segment { number: 1, capture: Some(*cid), ..first }))
}

/// `None` if a part of `payload` cannot be read.
fn segment(
    store: &Store,
    crawl: &Cid,
    head: &RecordHead,
    origin: Digest,
    payload: &[Cid],
) -> Result<Option<Segment>> {
    let (mut parts, mut bytes) = (Vec::new(), 0u64);
    for cid in payload {
        let Some(file) = readable(FileReader::open(store, cid))? else { return Ok(None) };
        parts.push((*cid, 0..file.size()));
        bytes = bytes.saturating_add(file.size());
    }
    let number = |name| head.fields.get(name).and_then(|it| it.parse::<u64>().ok());
    Ok(Some(Segment {
        origin,
        number: number("WARC-Segment-Number").unwrap_or_default(),
        crawl: *crawl,
        head: head.cid,
        url: (!head.url.is_empty()).then(|| urlkey::hash(&head.url)),
        capture: None,
        parts,
        block_bytes: bytes.saturating_add(head.http.len() as u64),
        total_bytes: number("WARC-Segment-Total-Length"),
        is_cut: bytes != head.declared_payload_bytes || head.fields.get("WARC-Truncated").is_some(),
    }))
}
