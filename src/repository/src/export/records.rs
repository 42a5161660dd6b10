//! Stored streams as well-formed WARC records, each in its own gzip member.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use warchain_common::digest::Hasher;
use warchain_common::text::{counted, printable};
use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_formats::warc::{Fields, Framer, PieceKind, Record, RecordType, record_id};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::extent::Extent;
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, IoContext};

use super::segments::WholeRecords;
use super::{Exporter, Written};

/// A .warc.gz with one gzip member for each record.
pub fn write_warc(exporter: &Exporter, output: &mut dyn Write) -> Result<Written> {
    write_records(exporter, output, |_, _| Ok(()))
}

/// Writes every record, and tells `each` where in the output it went.
pub(super) fn write_records(
    exporter: &Exporter,
    output: &mut dyn Write,
    mut each: impl FnMut(&Record, Range<u64>) -> Result<()>,
) -> Result<Written> {
    let store = exporter.catalog.store;
    let (streams, mut warnings) = streams(exporter)?;
    let whole_records = WholeRecords::find(exporter, &mut warnings)?;
    let total =
        streams.iter().map(|stream| Ok(FileReader::open(store, stream)?.size())).sum::<Result<u64>>()?;
    let mut output = CountingWriter { output, bytes: 0, hasher: None };
    let (mut written, mut done, mut junk_bytes, mut unusable, mut repaired) =
        (Written { items: 0, warnings }, 0, 0, 0, 0);
    for stream in streams {
        let reader = FileReader::open(store, &stream)?.past_holes(placeholder_record);
        let size = reader.size();
        let mut framer = Framer::new(reader, exporter.scratch);
        while let Some(piece) = framer.next_piece().context("spool a record in", exporter.scratch)? {
            exporter.observer.advance("exporting", done + piece.offset, total);
            let length = match &piece.kind {
                PieceKind::Record(record) => record.head.len() as u64 + record.payload.len(),
                PieceKind::Junk(junk) => junk.len(),
            };
            if framer.source().has_hole_in(piece.offset..piece.offset + length) {
                continue;
            }
            let record = match piece.kind {
                PieceKind::Record(record) if whole_records.absorbs(&record) => continue,
                PieceKind::Record(record) => record,
                PieceKind::Junk(junk) => {
                    junk_bytes += if piece.fault.is_some() { junk.len() } else { 0 };
                    continue;
                }
            };
            let start = output.bytes;
            if !write_record(&mut output, &record, &whole_records)? {
                unusable += 1;
                continue;
            }
            repaired += u64::from(record.misframed);
            each(&record, start..output.bytes)?;
            written.items += 1;
        }
        done += size;
    }
    for (count, noun, what) in [
        (junk_bytes, "byte", "between records left out; get of the file's CID has every byte"),
        (unusable, "record", "without a type or URL left out; get of the file's CID has every byte"),
        (repaired, "record", "written with a corrected Content-Length"),
    ] {
        written.warnings.extend((count > 0).then(|| format!("{} {what}", counted(count, noun))));
    }
    Ok(written)
}

/// Writes one record, with its later segments. Returns `false` if it has no type or URL.
pub(super) fn write_record(
    output: &mut impl Write,
    record: &Record,
    whole_records: &WholeRecords,
) -> Result<bool> {
    let Some(head) = warc_head(record) else { return Ok(false) };
    let (head, rest) = match (whole_records.completion_of(record), record.warc_fields()) {
        (Some(it), Some(fields)) => {
            let version = if head.starts_with(b"WARC/1.1") { "WARC/1.1" } else { "WARC/1.0" };
            (repaired_head(fields, version, it.length, false, &it.stale_fields), it.rest)
        }
        _ => (head, Box::new(io::empty()) as _),
    };
    write_member(output, &head, record, rest).map_err(Error::from_stream)?;
    Ok(true)
}

/// The record streams of all files without repeats, and a warning for each file that was damaged when put.
fn streams(exporter: &Exporter) -> Result<(Vec<Cid>, Vec<String>)> {
    let store = exporter.catalog.store;
    let (mut streams, mut warnings) = (Vec::new(), Vec::new());
    for root in exporter.crawls {
        for file in Crawl::read(store, root)?.read_files(store) {
            let file = file?;
            streams.extend(file.record_streams(store)?);
            let cause = "was damaged when it was put, which the export's new checksums do not show";
            warnings.extend(file.damaged.then(|| format!("{} {cause}", printable(&file.name))));
        }
    }
    let mut seen = HashSet::new();
    streams.retain(|stream| seen.insert(*stream));
    let mut shown = Vec::new();
    for stream in streams {
        if store.refusal(&stream)?.is_none() {
            Extent::measure(&store.unfiltered(), &stream)?.check()?;
            shown.push(stream);
        }
    }
    Ok((shown, warnings))
}

/// A record of `size` bytes, to take a withheld block's place so that its neighbours keep their framing.
fn placeholder_record(size: u64) -> Vec<u8> {
    let head = |length: u64| format!("WARC/1.1\r\nContent-Length: {length:020}\r\n\r\n").into_bytes();
    head(size.saturating_sub(head(0).len() as u64))
}

fn write_member(output: &mut impl Write, head: &[u8], record: &Record, rest: impl Read) -> io::Result<()> {
    let mut member = GzEncoder::new(output, Compression::default());
    let mut bytes =
        head.chain(record.http_head()).chain(record.payload.reader()).chain(rest).chain(&b"\r\n\r\n"[..]);
    io::copy(&mut bytes, &mut member)?;
    member.finish().map(drop)
}

/// The WARC head to write: the record's own, unless other readers would fail on it.
fn warc_head(record: &Record) -> Option<Vec<u8>> {
    let length = record.http_head().len() as u64 + record.payload.len();
    match record.record_type() {
        RecordType::Missing => return None,
        RecordType::Other => {}
        _ => _ = record.uri("WARC-Target-URI")?,
    }
    let Some(fields) = record.warc_fields() else { return Some(head_for_arc(record, length)) };
    let own = &record.head[..record.head.len() - record.http_head().len()];
    let version =
        ["WARC/1.1", "WARC/1.0", "WARC/0.18", "WARC/0.17"].into_iter().find(|it| *it == fields.first_line());
    let has_bare_line_feed = memchr::memchr_iter(b'\n', own).any(|at| at == 0 || own[at - 1] != b'\r');
    if version.is_some() && !has_bare_line_feed && !record.misframed && own.ends_with(b"\r\n\r\n") {
        return Some(own.to_vec());
    }
    Some(repaired_head(fields, version.unwrap_or("WARC/1.0"), length, record.misframed, &[]))
}

fn repaired_head(
    fields: &Fields,
    version: &str,
    length: u64,
    is_misframed: bool,
    dropped: &[&str],
) -> Vec<u8> {
    // The digests of a misframed record no longer match, and would make readers refuse it.
    let stale: &[&str] = match is_misframed {
        true => &["Content-Length", "WARC-Block-Digest", "WARC-Payload-Digest", "WARC-Truncated"],
        false => &["Content-Length"],
    };
    let mut head = format!("{version}\r\n").into_bytes();
    for (name, value) in fields
        .raw()
        .filter(|(name, _)| !stale.iter().chain(dropped).any(|it| name.eq_ignore_ascii_case(it.as_bytes())))
    {
        head.extend([name, b": "].concat());
        head.extend(value.trim_ascii().iter().filter(|byte| !b"\r\n".contains(byte)));
        head.extend(b"\r\n");
    }
    let truncated = if is_misframed { "WARC-Truncated: unspecified\r\n" } else { "" };
    head.extend(format!("{truncated}Content-Length: {length}\r\n\r\n").bytes());
    head
}

fn head_for_arc(record: &Record, length: u64) -> Vec<u8> {
    let url = record.uri("WARC-Target-URI").unwrap_or_default().replace(' ', "%20");
    let media_type = record.field("Content-Type").unwrap_or_default();
    let (record_type, content_type) = match (record.record_type(), &record.http) {
        (RecordType::Other, _) => ("metadata", "text/plain"),
        (_, Some(_)) => ("response", "application/http; msgtype=response"),
        (_, None) => ("resource", &*media_type),
    };
    let mut head = format!(
        "WARC/1.0\r\nWARC-Type: {record_type}\r\nWARC-Record-ID: {}\r\nWARC-Target-URI: {url}\r\n",
        record_id(&record.head)
    );
    head.extend(record.time("WARC-Date").map(|time| format!("WARC-Date: {time}\r\n")));
    head.extend(record.field("WARC-IP-Address").map(|address| format!("WARC-IP-Address: {address}\r\n")));
    head.extend(record.misframed.then_some("WARC-Truncated: unspecified\r\n"));
    format!("{head}Content-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n").into_bytes()
}

pub(super) struct CountingWriter<W> {
    pub output: W,
    pub bytes: u64,
    pub hasher: Option<Hasher>,
}

impl<W: Write> Write for CountingWriter<W> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let length = self.output.write(buffer)?;
        self.bytes += length as u64;
        self.hasher.iter_mut().for_each(|hasher| hasher.update(&buffer[..length]));
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
