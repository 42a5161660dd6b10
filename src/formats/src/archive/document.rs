//! A capture as a document: its article and its document hash.

use std::io::BufRead;

use parking_lot::Mutex;
use warchain_common::{Digest, Error, Result};
use warchain_store::dag::BlockSource;

use super::Capture;
use crate::article::{self, Page};
use crate::warc::body::{self, Body};
use crate::warc::lenient::is_text;

/// A larger body is never read as HTML: its document hash is the hash of its bytes.
pub const MAX_PAGE_BYTES: u64 = 32 << 20;
/// Pages above this size are extracted one at a time, which bounds memory on any number of cores.
const LARGE_PAGE_BYTES: usize = 4 << 20;
static LARGE_PAGE_LOCK: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyHashes {
    pub body: Digest,
    pub size: u64,
    pub document: Digest,
}

/// How much of a body must be kept in memory to find its document hash.
pub fn bytes_to_keep(media_type: Option<&str>) -> usize {
    if may_be_page(media_type) { MAX_PAGE_BYTES as usize } else { 0 }
}

/// Whether a body of this type is HTML, or would be if it began like HTML.
pub fn may_be_page(media_type: Option<&str>) -> bool {
    article::is_html(media_type, b"<!DOCTYPE html><html>")
}

/// The document hash of `body`, given its first [`bytes_to_keep`].
pub fn hash_of(capture: &Capture, body: &Body, start: &[u8]) -> Digest {
    if start.len() as u64 != body.size || !is_page(capture, start) {
        return body.sha256;
    }
    let _guard = (start.len() > LARGE_PAGE_BYTES).then(|| LARGE_PAGE_LOCK.lock());
    Digest(article::document_hash(start, capture.charset.as_deref()))
}

fn is_page(capture: &Capture, body: &[u8]) -> bool {
    body.len() as u64 <= MAX_PAGE_BYTES && article::is_html(capture.media_type.as_deref(), body)
}

/// Hashes `body` as the body of `capture`, whose media type and charset say how to read it.
pub fn measure(capture: &Capture, body: impl BufRead) -> std::io::Result<BodyHashes> {
    let read = body::measure(body, &[], bytes_to_keep(capture.media_type.as_deref()))?;
    Ok(BodyHashes {
        body: read.body.sha256,
        size: read.body.size,
        document: hash_of(capture, &read.body, &read.start),
    })
}

pub fn measure_stored(capture: &Capture, source: &impl BlockSource) -> Result<BodyHashes> {
    measure(capture, capture.open_body(source)?).map_err(Error::from_stream)
}

/// The document hash of a stored capture, whose body is read only if it may be a page.
pub fn hash_stored(capture: &Capture, source: &impl BlockSource) -> Result<Option<Digest>> {
    let Some(body) = &capture.body else { return Ok(None) };
    let may_be_page = body.size <= bytes_to_keep(capture.media_type.as_deref()) as u64;
    Ok(Some(if may_be_page { measure_stored(capture, source)?.document } else { body.sha256 }))
}

/// The capture's article and other text; `None` unless its body is an HTML page.
pub fn page(capture: &Capture, source: &impl BlockSource) -> Result<Option<Page>> {
    let capture = &capture.with_corrected_head(source)?;
    if !may_be_page(capture.media_type.as_deref()) {
        return Ok(None);
    }
    let capture = &capture.corrected(source)?;
    let keep = bytes_to_keep(capture.media_type.as_deref()) as u64;
    if capture.correction.is_undecodable || capture.body.as_ref().is_none_or(|body| body.size > keep) {
        return Ok(None);
    }
    let body = capture.read_body(source, keep)?;
    Ok(is_page(capture, &body).then(|| article::extract(&body, capture.charset.as_deref())))
}

/// The article text of a page, or all of a text file; `None` for anything else.
pub fn text(capture: &Capture, source: &impl BlockSource) -> Result<Option<String>> {
    let capture = &capture.corrected(source)?;
    if let Some(page) = page(capture, source)? {
        return Ok(Some(page.text()));
    }
    let fits = capture.body.as_ref().is_some_and(|body| body.size <= MAX_PAGE_BYTES);
    if !fits || capture.correction.is_undecodable || !capture.media_type.as_deref().is_some_and(is_text) {
        return Ok(None);
    }
    let body = capture.read_body(source, MAX_PAGE_BYTES)?;
    Ok(Some(article::decode_plain(&body, capture.charset.as_deref()).into_owned()))
}

/// A page's title, from the start of its body. `capture` must be corrected.
pub fn title(capture: &Capture, source: &impl BlockSource) -> Result<Option<String>> {
    const MAX_HEAD_BYTES: u64 = 128 << 10;
    const END: &[u8] = b"</title>";
    if capture.body.is_none()
        || capture.correction.is_undecodable
        || !may_be_page(capture.media_type.as_deref())
    {
        return Ok(None);
    }
    let body = capture.read_body(source, MAX_HEAD_BYTES)?;
    let title_in = |html: &[u8]| {
        let page = article::extract(html, capture.charset.as_deref());
        [page.title, page.headline].into_iter().find(|it| !it.trim().is_empty())
    };
    // Extracting is the main cost, so the rest of the page is tried only if its head gives nothing.
    let head = memchr::memmem::find(&body, END).map(|at| &body[..at + END.len()]);
    // A page may declare its encoding after its title.
    let head = head.filter(|it| {
        it.is_ascii() || capture.charset.is_some() || memchr::memmem::find(it, b"charset").is_some()
    });
    let title = is_page(capture, &body).then(|| head.and_then(title_in).or_else(|| title_in(&body)));
    Ok(title.flatten().map(|it| warchain_common::text::excerpt(&it).into_owned()))
}
