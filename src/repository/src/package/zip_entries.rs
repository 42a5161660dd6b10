//! Reading as much of a ZIP file's entries as can be read.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use warchain_common::Result;
use warchain_formats::warc::{Span, SpanReader};
use warchain_store::IoContext;
use zip::read::{ZipFile, read_zipfile_from_stream};
use zip::{CompressionMethod, ZipArchive};

use super::{MAX_ENTRIES, is_wacz_name};

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
/// A header may follow the data of the entry before by as much as the longest data descriptor.
const MAX_DESCRIPTOR_BYTES: usize = 24;
/// A smaller gap holds at most a data descriptor.
const SHORTEST_HEADER_BYTES: u64 = 30;
/// The entries may unpack to this many bytes, or to [`MAX_EXPANSION`] times the ZIP if that is more.
const UNPACKED_BYTES: u64 = 1 << 30;
const MAX_EXPANSION: u64 = 100;

pub(crate) struct Entry {
    pub name: String,
    pub bytes: Span,
    /// Where its header and data lie in the ZIP, if that is known.
    pub place: Option<Range<u64>>,
    pub fault: Option<String>,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.name.ends_with('/') && self.bytes.is_empty()
    }

    /// Whether it is a WACZ itself.
    pub fn is_package(&self) -> io::Result<bool> {
        Ok(is_wacz_name(&self.name) && self.bytes.read_at(0, LOCAL_HEADER.len())? == LOCAL_HEADER)
    }
}

/// How much more may be unpacked from one input, with all the packages in it.
#[derive(Clone, Copy)]
pub(crate) struct UnpackBudget {
    entries: usize,
    bytes: u64,
}

impl UnpackBudget {
    pub fn for_input(span: &Span) -> Self {
        Self { entries: MAX_ENTRIES, bytes: UNPACKED_BYTES.max(span.len().saturating_mul(MAX_EXPANSION)) }
    }

    /// Subtracts what a ZIP's directory declares, or says which limit that exceeds.
    pub fn take(&mut self, zip: &mut ZipArchive<SpanReader>) -> Result<(), String> {
        let (count, Self { entries, bytes }) = (zip.len(), *self);
        if count > entries {
            return Err(format!("it has {count} ZIP entries, and the limit is {entries}"));
        }
        let size = |number| zip.by_index_raw(number).map_or(0, |it| it.size().max(it.compressed_size()));
        let unpacked = (0..count).map(size).fold(0, u64::saturating_add);
        if unpacked > bytes {
            return Err(format!(
                "its ZIP entries unpack to {unpacked} bytes, and the limit is {bytes}; unpack it first"
            ));
        }
        *self = Self { entries: entries - count, bytes: bytes - unpacked };
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Zip<'a> {
    pub span: &'a Span,
    /// Where its compressed entries are unpacked.
    pub scratch: &'a Path,
    pub budget: UnpackBudget,
}

impl<'a> Zip<'a> {
    /// Subtracts the listed entries from the budget, or says which limit they exceed.
    pub fn open(&mut self) -> Result<Entries<'a>, String> {
        let mut directory = ZipArchive::new(self.span.reader()).map_err(|cause| cause.to_string());
        directory.iter_mut().try_for_each(|zip| self.budget.take(zip))?;
        let gaps = directory.is_err().then(|| VecDeque::from_iter(Some(0..self.span.len())));
        Ok(Entries { span: self.span, scratch: self.scratch, directory, places: Vec::new(), gaps })
    }
}

/// The entries that a ZIP's directory lists, and then those that lie between them.
pub(crate) struct Entries<'a> {
    span: &'a Span,
    scratch: &'a Path,
    directory: Result<ZipArchive<SpanReader>, String>,
    places: Vec<Option<Range<u64>>>,
    gaps: Option<VecDeque<Range<u64>>>,
}

impl Entries<'_> {
    /// Why the directory cannot be read, if it cannot.
    pub fn fault(&self) -> Option<&str> {
        self.directory.as_ref().err().map(String::as_str)
    }

    pub fn read_next(&mut self, budget: &mut UnpackBudget) -> Result<Option<Entry>> {
        if let Ok(zip) = &mut self.directory
            && self.places.len() < zip.len()
        {
            let entry = listed(zip, self.places.len(), self.span, self.scratch)?;
            self.places.push(entry.place.clone());
            return Ok(Some(entry));
        }
        let gaps = self.gaps.get_or_insert_with(|| gaps_between(&self.places));
        while let Some(gap) = gaps.pop_front().filter(|_| budget.entries > 0) {
            if gap.end.saturating_sub(gap.start) <= SHORTEST_HEADER_BYTES {
                continue;
            }
            let Some(mut entry) = unlisted(self.span, gap.start, budget.bytes, self.scratch)? else {
                continue;
            };
            budget.entries -= 1;
            budget.bytes = budget.bytes.saturating_sub(entry.bytes.len());
            if self.directory.is_ok() {
                let cause = "the ZIP's directory hides this entry, as when two have one name";
                entry.fault.get_or_insert_with(|| format!("offset {}: {cause}", gap.start));
            }
            gaps.push_front(entry.place.as_ref().map_or(gap.end, |place| place.end)..gap.end);
            return Ok(Some(entry));
        }
        Ok(None)
    }
}

/// Of entries with one name the directory gives only one, and the rest lie in the gaps.
fn gaps_between(places: &[Option<Range<u64>>]) -> VecDeque<Range<u64>> {
    let mut places = places.iter().cloned().collect::<Option<Vec<_>>>().unwrap_or_default();
    places.sort_by_key(|place| place.start);
    let ends = [0].into_iter().chain(places.iter().map(|place| place.end));
    ends.zip(&places).map(|(end, next)| end..next.start).collect()
}

/// An entry of the ZIP's directory.
fn listed(zip: &mut ZipArchive<SpanReader>, number: usize, span: &Span, scratch: &Path) -> Result<Entry> {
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
    let fault = fault.map(|cause| format!("offset {start}: {cause}"));
    Ok(Entry { name, bytes, fault, place: Some(place) })
}

/// The entry whose header is at `offset`, or just after it, though no directory lists it.
fn unlisted(span: &Span, offset: u64, limit: u64, scratch: &Path) -> Result<Option<Entry>> {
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
            let name = format!("entry at {offset}");
            return Ok(Some(Entry { name, bytes: Span::default(), place: None, fault }));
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
    let mut reader = ReadUntilFault { entry: file.take(size.saturating_add(1).min(limit)), fault: None };
    let bytes = match in_place {
        Some(span) => {
            io::copy(&mut reader, &mut io::sink()).map(|length| span.slice(0..length.min(span.len())))
        }
        None => Span::spool(&mut reader, scratch),
    };
    let bytes = bytes.context("unpack into", scratch)?;
    let wrong_size = (bytes.len() != size).then(|| format!("its length is not the declared {size} bytes"));
    Ok((bytes, reader.fault.or(wrong_size).map(|cause| format!("this ZIP entry is damaged: {cause}"))))
}

/// Ends at damage instead of failing, so that what came before it is kept.
struct ReadUntilFault<R> {
    entry: R,
    fault: Option<String>,
}

impl<R: Read> Read for ReadUntilFault<R> {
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
