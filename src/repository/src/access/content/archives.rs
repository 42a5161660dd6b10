//! The records in a file that was stored as it is. They are read as `put` would read them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use warchain_common::{Error, Result};
use warchain_formats::warc::{self, Compression, Decompressor, Framer, PieceKind, RecordFormat, Span};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, IoContext, Store};

use super::decoding::start_of;
use super::roots::readable;
use crate::package::MAX_NESTING;
use crate::package::zip_entries::{UnpackBudget, Zip};

/// How much of a file is searched for a first record.
const SNIFF_BYTES: u64 = 256 << 10;
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// The zstd frame that holds a dictionary, which may be longer than what is searched.
const DICTIONARY_MAGIC: &[u8] = b"\x5d\x2a\x4d\x18";

/// Gets the head and the payload of a record, or no head and the bytes between two records. Returns whether to stop.
type Visitor<'a> = dyn FnMut(Option<&Bytes>, &Span) -> Result<bool> + 'a;

/// Whether a file starts like a WARC, ARC or ZIP file, in any compression.
pub(crate) fn may_be_archive(store: &Store, file: &Cid) -> Result<bool> {
    let mut start = Vec::new();
    let read = FileReader::open(store, file)?.take(SNIFF_BYTES).read_to_end(&mut start);
    let start = Bytes::from(start);
    let is_archive = start.starts_with(ZIP_MAGIC)
        || start.starts_with(DICTIONARY_MAGIC)
        || records_in(&start.into()).is_ok_and(|it| it.is_some());
    if is_archive { Ok(true) } else { read.map(|_| false).map_err(Error::from_stream) }
}

/// Calls `each` with the pieces of a file, up to its first missing block. Returns whether all blocks were here.
pub(crate) fn for_each_piece(store: &Store, file: &Cid, each: &mut Visitor) -> Result<bool> {
    match readable(may_be_archive(store, file))? {
        Some(true) => {}
        other => return Ok(other.is_some()),
    }
    let scratch: PathBuf = if store.is_writable() { store.folder().into() } else { std::env::temp_dir() };
    // Reading on after damage, and a ZIP's directory, both need a file that can seek.
    let mut copy = tempfile::tempfile_in(&scratch).context("write in", &scratch)?;
    let is_whole =
        match io::copy(&mut FileReader::open(store, file)?, &mut copy).context("write in", &scratch) {
            Err(error) if error.is_io_failure() => return Err(error.into()),
            copied => copied.is_ok(),
        };
    let span = Span::of_file(copy).context("read in", &scratch)?;
    visit(&span, &scratch, 1, &mut UnpackBudget::for_input(&span), each).map(|_| is_whole)
}

/// Returns whether `each` has asked to stop.
fn visit(
    span: &Span,
    scratch: &Path,
    depth: usize,
    budget: &mut UnpackBudget,
    each: &mut Visitor,
) -> Result<bool> {
    if depth <= MAX_NESTING && span.read_at(0, ZIP_MAGIC.len()).context("read in", scratch)? == ZIP_MAGIC {
        let mut zip = Zip { span, scratch, budget: *budget };
        let Ok(mut entries) = zip.open() else { return Ok(false) };
        *budget = zip.budget;
        while let Some(entry) = entries.read_next(budget)? {
            if visit(&entry.bytes, scratch, depth + 1, budget, each)? {
                return Ok(true);
            }
        }
    } else if let Some(compression) = records_in(span).context("read in", scratch)? {
        let mut framer =
            Framer::new(Decompressor::new(span, compression).context("read in", scratch)?, scratch);
        while let Some(piece) = framer.next_piece().context("spool a record in", scratch)? {
            let is_done = match &piece.kind {
                PieceKind::Record(record) => each(Some(&record.head), &record.payload)?,
                PieceKind::Junk(bytes) => each(None, bytes)?,
            };
            if is_done {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// How the bytes are compressed, if a record is near their start.
fn records_in(span: &Span) -> io::Result<Option<Compression>> {
    let compression = Compression::of(&span.read_at(0, 16)?);
    let start = start_of(Decompressor::new(span, compression)?, SNIFF_BYTES);
    let has_record =
        warc::starts_with_record(&start) || warc::find_record(&start, RecordFormat::Warc).is_some();
    Ok(has_record.then_some(compression))
}
