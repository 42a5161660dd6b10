//! Detecting an input's format from its bytes. Its name only breaks a tie.

use std::io::{self, Read};

use warchain_common::Result;
use warchain_formats::warc::{self, Compression, Decompressor, RecordFormat, Span};
use warchain_store::dag::car::CarReader;
use zip::ZipArchive;

use super::settings::Document;
use crate::package::MANIFEST_ENTRY;
use crate::package::zip_entries::UnpackBudget;

/// How much of a stream is searched for a first record, unless there is cause to go on.
const SNIFF_BYTES: u64 = 256 << 10;
/// More than it takes to recognise a record's start.
const OVERLAP_BYTES: usize = 256;
const SEARCHED_BYTES: usize = 1 << 20;

/// Why an input cannot be put as an archive.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("it is empty")]
    Empty,
    #[error("it is {0}; to store one document, add --url URL")]
    Other(&'static str),
    #[error("it is a CAR file; use warchain import")]
    Car,
    #[error("{0}")]
    OverLimit(String),
}

pub(super) fn kind_of(span: &Span, name: &str) -> io::Result<Result<Kind, Rejection>> {
    if span.is_empty() {
        return Ok(Err(Rejection::Empty));
    }
    let start = span.read_at(0, SNIFF_BYTES as usize)?;
    if start.starts_with(b"PK\x03\x04") {
        return Ok(check_zip(span, name)?.map(|()| Kind::Wacz));
    }
    if CarReader::new(&start[..]).is_ok() {
        return Ok(Err(Rejection::Car));
    }
    Ok(records_in(span, name)?.map(Kind::Records))
}

/// Whether a name has an archive's extension, perhaps followed by `.open` or `.invalid`.
pub fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut endings = name.rsplit('.').take(name.matches('.').count());
    let kind = endings.find(|it| !["gz", "zst", "zstd", "open", "invalid"].contains(it));
    matches!(kind, Some("warc" | "arc" | "wacz"))
}

/// How the bytes are compressed, if they hold records or may have before they were damaged.
pub(super) fn records_in(span: &Span, name: &str) -> io::Result<Result<Compression, Rejection>> {
    let (compression, is_named) = (Compression::of(&span.read_at(0, 16)?), is_archive_name(name));
    let mut stream = Decompressor::new(span, compression)?;
    let start = next_part(&mut stream, Vec::new())?;
    if let Some(cause) = stream.refusal() {
        return Ok(Err(Rejection::OverLimit(cause.to_owned())));
    }
    let is_damaged = !stream.faults().is_empty();
    let is_cut_before_a_record = match compression {
        Compression::None => !start.is_empty() && b"WARC/1.0\r\n".starts_with(&start),
        _ => b"WARC/1.0\r\n".starts_with(&start) || (is_damaged && is_named),
    };
    if has_record(&start) || is_cut_before_a_record {
        return Ok(Ok(compression));
    }
    // Damage to the first bytes hides the compression, but not the members that follow.
    let is_named_gzip = is_named && name.to_ascii_lowercase().contains(".gz");
    if compression == Compression::None && is_named_gzip && has_gzipped_record(span)? {
        return Ok(Ok(Compression::Gzip));
    }
    let may_start_badly = is_named || memchr::memmem::find(&start, b"\nWARC-Record-ID:").is_some();
    Ok(match may_start_badly && has_later_record(&mut stream, start)? {
        true => Ok(compression),
        false => Err(Rejection::Other("not a WARC, ARC or WACZ file")),
    })
}

/// Whether a gzip member anywhere in the bytes starts with a record.
pub(super) fn has_gzipped_record(span: &Span) -> io::Result<bool> {
    Ok(has_record(&next_part(&mut Decompressor::new(span, Compression::Gzip)?, Vec::new())?))
}

fn has_later_record(stream: &mut Decompressor, mut part: Vec<u8>) -> io::Result<bool> {
    while part.len() > OVERLAP_BYTES {
        part = next_part(stream, part.split_off(part.len() - OVERLAP_BYTES))?;
        if warc::find_record(&part, RecordFormat::Warc).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn next_part(stream: &mut Decompressor, mut overlap: Vec<u8>) -> io::Result<Vec<u8>> {
    stream.take(SNIFF_BYTES).read_to_end(&mut overlap)?;
    Ok(overlap)
}

fn has_record(start: &[u8]) -> bool {
    warc::starts_with_record(start) || warc::find_record(start, RecordFormat::Warc).is_some()
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Records(Compression),
    Wacz,
    Document(Document),
}

/// Says why a ZIP file cannot be put, if it cannot.
pub(crate) fn check_zip(span: &Span, name: &str) -> io::Result<Result<(), Rejection>> {
    let not_wacz = Rejection::Other("a ZIP file with no WARC in it");
    let Ok(mut zip) = ZipArchive::new(span.reader()) else {
        let was_wacz = is_archive_name(name) || mentions(span, b".warc")?;
        return Ok(if was_wacz { Ok(()) } else { Err(not_wacz) });
    };
    if let Err(cause) = UnpackBudget::for_input(span).take(&mut zip) {
        return Ok(Err(Rejection::OverLimit(cause)));
    }
    let is_package = zip.index_for_name(MANIFEST_ENTRY).is_some();
    let has_records = (0..zip.len()).any(|number| {
        zip.by_index_raw(number).is_ok_and(|entry| {
            let name = String::from_utf8_lossy(entry.name_raw());
            is_archive_name(&name) || (is_package && may_hold_records(&name))
        })
    });
    Ok(if has_records { Ok(()) } else { Err(not_wacz) })
}

pub(crate) fn may_hold_records(name: &str) -> bool {
    is_archive_name(name) || (name.to_ascii_lowercase().starts_with("archive/") && !name.ends_with('/'))
}

pub(crate) fn mentions(span: &Span, word: &[u8]) -> io::Result<bool> {
    Ok(memchr::memmem::find(&span.read_at(0, SEARCHED_BYTES)?, word).is_some())
}
