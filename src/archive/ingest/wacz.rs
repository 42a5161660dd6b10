//! WACZ input: a ZIP file whose entries hold records, indexes and perhaps a signature.

use std::io::{self, Read};
use std::path::Path;

use zip::{CompressionMethod, ZipArchive};

use super::pipeline::Pipeline;
use super::warnings::Finding;
use super::{Stored, hashed_meanwhile, input, store_plain, store_records};
use crate::archive::Container;
use crate::store::IoContext;
use crate::store::dag::cbor::Node;
use crate::store::dag::list::List;
use crate::store::dag::unixfs::FileBuilder;
use crate::warc::{Compression, Span, SpanReader};
use crate::{Result, text};

const MAX_ENTRIES: usize = 100_000;
/// The entries may unpack to this many bytes, or to [`MAX_EXPANSION`] times the ZIP if that is more.
const UNPACKED_BYTES: u64 = 1 << 30;
const MAX_EXPANSION: u64 = 100;
const SIGNATURE_ENTRY: &str = "datapackage-digest.json";
const SEARCHED_BYTES: usize = 1 << 20;

/// Says why a ZIP file cannot be put, if it cannot.
pub(super) fn inspect(span: &Span, name: &str) -> io::Result<Result<(), String>> {
    let not_wacz = || "it is a ZIP file with no WARC in it; to store one document, add --url URL".to_owned();
    let Ok(mut zip) = ZipArchive::new(span.reader()) else {
        let was_wacz = name.to_ascii_lowercase().ends_with(".wacz") || mentions(span, b".warc")?;
        return Ok(if was_wacz { Ok(()) } else { Err(not_wacz()) });
    };
    if zip.len() > MAX_ENTRIES {
        return Ok(Err(format!("it has {} ZIP entries, and the limit is {MAX_ENTRIES}", zip.len())));
    }
    let (mut unpacked, mut has_records) = (0u64, false);
    for number in 0..zip.len() {
        let Ok(entry) = zip.by_index_raw(number) else { continue };
        unpacked = unpacked.saturating_add(entry.size().max(entry.compressed_size()));
        has_records |= may_hold_records(&String::from_utf8_lossy(entry.name_raw()));
    }
    let limit = UNPACKED_BYTES.max(span.len().saturating_mul(MAX_EXPANSION));
    if unpacked > limit {
        return Ok(Err(format!(
            "its ZIP entries unpack to {unpacked} bytes, and the limit is {limit}; unpack it first"
        )));
    }
    Ok(if has_records { Ok(()) } else { Err(not_wacz()) })
}

fn may_hold_records(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    !name.ends_with('/') && (name.starts_with("archive/") || name.contains(".warc") || name.contains(".arc"))
}

fn mentions(span: &Span, word: &[u8]) -> io::Result<bool> {
    Ok(memchr::memmem::find(&span.read_at(0, SEARCHED_BYTES)?, word).is_some())
}

pub(super) fn store(pipeline: &mut Pipeline, span: &Span, label: &str) -> Result<Stored> {
    let hash = pipeline.settings.hash;
    let mut zip = match ZipArchive::new(span.reader()) {
        Ok(zip) => zip,
        Err(cause) => return salvage(pipeline, span, label, &cause.to_string()),
    };
    let (mut content, mut members, mut needs_original) = (FileBuilder::new(hash), Vec::new(), false);
    for number in 0..zip.len() {
        let entry = unpack(&mut zip, number, span, pipeline.settings.scratch)?;
        let label = format!("{label}: {}", text::excerpt(&entry.name));
        let path = Path::new(&label);
        if let Some(cause) = entry.fault {
            pipeline.warnings.add(&label, Finding::Damage(cause));
            needs_original = true;
        }
        if entry.name.ends_with('/') && entry.bytes.is_empty() {
            continue;
        }
        needs_original |=
            entry.name == SIGNATURE_ENTRY && mentions(&entry.bytes, b"signature").context("read", path)?;
        let compression = match may_hold_records(&entry.name) {
            true => input::records_in(&entry.bytes, &entry.name).context("read", path)?,
            false => None,
        };
        let (stored, sha256) = hashed_meanwhile(&entry.bytes, path, || match compression {
            Some(compression) => store_records(pipeline, &entry.bytes, compression, &label),
            None => Ok(Stored::new(Container::Plain, store_plain(pipeline, entry.bytes.reader(), path)?)),
        })?;
        if compression.is_some() {
            content.push(stored.content, &mut pipeline.lane)?;
        } else if entry.name.starts_with("archive/") {
            pipeline.warnings.add(&label, Finding::Doubt("this entry holds no records".into()));
        }
        needs_original |= stored.needs_original;
        members.push(stored.into_file(entry.name, sha256).write(hash, &mut pipeline.lane)?);
        pipeline.end_member(entry.packed_bytes);
    }
    let members = Some(List::write(members, hash, &mut pipeline.lane)?);
    Ok(Stored {
        members,
        needs_original,
        ..Stored::new(Container::Wacz, content.finish(&mut pipeline.lane)?)
    })
}

/// A WACZ stores its .warc.gz files as they are, so their gzip members can be found without the
/// ZIP's directory.
fn salvage(pipeline: &mut Pipeline, span: &Span, label: &str, cause: &str) -> Result<Stored> {
    let cause = format!(
        "offset {}: the ZIP directory cannot be read, as when a file is truncated ({cause})",
        span.len()
    );
    pipeline.warnings.add(label, Finding::Damage(cause));
    let (content, _) = pipeline.store_container(span, Compression::Gzip, label)?;
    Ok(Stored { needs_original: true, ..Stored::new(Container::Wacz, content) })
}

/// As much of an entry as can be read.
struct Entry {
    name: String,
    bytes: Span,
    packed_bytes: u64,
    fault: Option<String>,
}

fn unpack(zip: &mut ZipArchive<SpanReader>, number: usize, span: &Span, scratch: &Path) -> Result<Entry> {
    let listed_name = zip.name_for_index(number).and_then(|name| name.ok()).map(|name| name.into_owned());
    let name = listed_name.unwrap_or_else(|| format!("entry {number}"));
    let mut entry = match zip.by_index(number) {
        Ok(entry) => entry,
        Err(cause) => {
            let fault = Some(format!("this ZIP entry cannot be read: {cause}"));
            return Ok(Entry { name, bytes: Span::default(), packed_bytes: 0, fault });
        }
    };
    let (size, packed_bytes, start) =
        (entry.size(), entry.compressed_size(), entry.data_start().unwrap_or_default());
    let is_stored = entry.compression() == CompressionMethod::Stored;
    // One byte more than is declared makes the reader reach its end, where it checks the CRC.
    let mut reader = UpToFault { entry: (&mut entry).take(size.saturating_add(1)), fault: None };
    let bytes = if is_stored {
        let length = io::copy(&mut reader, &mut io::sink()).context("unpack into", scratch)?;
        span.slice(start.min(span.len())..start.saturating_add(length).min(span.len()))
    } else {
        input::spool(&mut reader, scratch).context("unpack into", scratch)?
    };
    let wrong_size = (bytes.len() != size).then(|| format!("its length is not the declared {size} bytes"));
    let fault = reader
        .fault
        .or(wrong_size)
        .map(|cause| format!("offset {start}: this ZIP entry is damaged: {cause}"));
    Ok(Entry { name, bytes, packed_bytes, fault })
}

/// Ends at damage instead of failing, so that what came before it is kept.
struct UpToFault<R> {
    entry: R,
    fault: Option<String>,
}

impl<R: Read> Read for UpToFault<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.entry.read(buffer) {
            Err(cause) if cause.raw_os_error().is_none() => {
                self.fault = Some(cause.to_string());
                Ok(0)
            }
            read => read,
        }
    }
}
