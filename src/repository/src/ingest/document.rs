//! One plain document, stored as a WARC resource record so that it is a capture like any other.

use std::io::Read;
use std::path::Path;

use warchain_common::{Digest, Result, Time};
use warchain_formats::archive::FileKind;
use warchain_formats::article;
use warchain_formats::warc::{Span, record_id};
use warchain_store::IoContext;

use super::pipeline::Pipeline;
use super::settings::Document;
use super::stored::{Stored, store_plain};

/// The table is our own because it decides CIDs, which no upgrade may change.
const MEDIA_TYPES: [(&str, &str); 19] = [
    ("css", "text/css"),
    ("csv", "text/csv"),
    ("gif", "image/gif"),
    ("htm", "text/html"),
    ("html", "text/html"),
    ("jpeg", "image/jpeg"),
    ("jpg", "image/jpeg"),
    ("js", "text/javascript"),
    ("json", "application/json"),
    ("md", "text/markdown"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("txt", "text/plain"),
    ("webp", "image/webp"),
    ("xhtml", "application/xhtml+xml"),
    ("xml", "application/xml"),
];

pub(super) fn store(
    pipeline: &mut Pipeline,
    span: &Span,
    document: &Document,
    name: &str,
    label: &str,
) -> Result<Stored> {
    let path = Path::new(label);
    let content = store_plain(pipeline, span.reader(), path)?;
    let media_type = match &document.media_type {
        Some(given) => given.trim(),
        None => guess_media_type(name, &span.read_at(0, 1024).context("read", path)?),
    };
    let fields = format!(
        "WARC-Target-URI: {}\r\nWARC-Date: {}\r\nContent-Type: {media_type}\r\nWARC-Payload-Digest: sha256:{}\r\n\
         Content-Length: {}\r\n",
        document.url.replace(' ', "%20"),
        document.time.unwrap_or_else(Time::now),
        Digest::of_reader(span.reader()).context("read", path)?,
        span.len(),
    );
    let head = format!(
        "WARC/1.1\r\nWARC-Type: resource\r\nWARC-Record-ID: {}\r\n{fields}\r\n",
        record_id(fields.as_bytes())
    );
    let mut stream = head.as_bytes().chain(span.reader()).chain(&b"\r\n\r\n"[..]);
    let record = pipeline.store_stream(&mut stream, label, "offset", |_| 0)?;
    Ok(Stored { record: Some(record.cid), ..Stored::new(FileKind::Plain, content) })
}

pub fn guess_media_type(name: &str, start: &[u8]) -> &'static str {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    match MEDIA_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)) {
        Some((_, media_type)) => media_type,
        None if article::is_html(None, start) => "text/html",
        None => "application/octet-stream",
    }
}
