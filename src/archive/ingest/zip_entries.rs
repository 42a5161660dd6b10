//! Reading as much of a ZIP file's entries as can be read.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use zip::read::{ZipFile, read_zipfile_from_stream};
use zip::{CompressionMethod, ZipArchive};

use super::input;
use crate::Result;
use crate::store::IoContext;
use crate::warc::{Span, SpanReader};

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
/// A header may follow the data of the entry before by as much as the longest data descriptor.
const MAX_DESCRIPTOR_BYTES: usize = 24;

pub(super) struct Entry {
    pub name: String,
    pub bytes: Span,
    /// Where its header and data lie in the ZIP, if that is known.
    pub place: Option<Range<u64>>,
    pub fault: Option<String>,
}

/// An entry of the ZIP's directory.
pub(super) fn listed(
    zip: &mut ZipArchive<SpanReader>,
    number: usize,
    span: &Span,
    scratch: &Path,
) -> Result<Entry> {
    let listed_name = zip.name_for_index(number).and_then(|name| name.ok()).map(|name| name.into_owned());
    let name = listed_name.unwrap_or_else(|| format!("entry {number}"));
    let mut file = match zip.by_index(number) {
        Ok(file) => file,
        Err(cause) => {
            let fault = Some(format!("this ZIP entry cannot be read: {cause}"));
            return Ok(Entry { name, bytes: Span::default(), place: None, fault });
        }
    };
    let start = file.data_start().unwrap_or_default();
    let place = file.header_start()..start.saturating_add(file.compressed_size());
    let in_place = (file.compression() == CompressionMethod::Stored)
        .then(|| span.slice(start.min(span.len())..span.len()));
    let (bytes, fault) = unpack(&mut file, in_place, u64::MAX, scratch)?;
    Ok(Entry {
        name,
        bytes,
        fault: fault.map(|cause| format!("offset {start}: {cause}")),
        place: Some(place),
    })
}

/// The entry whose header is at `offset`, or just after it, though no directory lists it.
pub(super) fn unlisted(span: &Span, offset: u64, limit: u64, scratch: &Path) -> Result<Option<Entry>> {
    let start =
        span.read_at(offset, MAX_DESCRIPTOR_BYTES + LOCAL_HEADER.len()).context("read a ZIP for", scratch)?;
    let Some(offset) = memchr::memmem::find(&start, LOCAL_HEADER).map(|at| offset + at as u64) else {
        return Ok(None);
    };
    let mut reader = span.reader();
    reader.move_to(offset);
    let (name, (bytes, fault)) = match read_zipfile_from_stream(&mut reader) {
        Ok(Some(mut file)) => {
            (String::from_utf8_lossy(file.name_raw()).into_owned(), unpack(&mut file, None, limit, scratch)?)
        }
        _ => {
            let fault = Some(format!("offset {offset}: this ZIP entry cannot be read without the directory"));
            return Ok(Some(Entry {
                name: format!("entry at {offset}"),
                bytes: Span::default(),
                place: None,
                fault,
            }));
        }
    };
    let fault = fault.map(|cause| format!("offset {offset}: {cause}"));
    Ok(Some(Entry { name, bytes, place: Some(offset..reader.position()), fault }))
}

/// `in_place` starts with the entry's bytes, where those are not compressed.
fn unpack(
    file: &mut ZipFile<impl Read>,
    in_place: Option<Span>,
    limit: u64,
    scratch: &Path,
) -> Result<(Span, Option<String>)> {
    let size = file.size();
    // One byte more than is declared makes the reader reach its end, where it checks the CRC.
    let mut reader = UpToFault { entry: file.take(size.saturating_add(1).min(limit)), fault: None };
    let bytes = match in_place {
        Some(span) => {
            io::copy(&mut reader, &mut io::sink()).map(|length| span.slice(0..length.min(span.len())))
        }
        None => input::spool(&mut reader, scratch),
    };
    let bytes = bytes.context("unpack into", scratch)?;
    let wrong_size = (bytes.len() != size).then(|| format!("its length is not the declared {size} bytes"));
    Ok((bytes, reader.fault.or(wrong_size).map(|cause| format!("this ZIP entry is damaged: {cause}"))))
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
