//! Cutting a stream into records.
//!
//! Every cut depends on the decompressed bytes alone, not on gzip members or read sizes, so a file
//! has the same CIDs however it was compressed. A declared length is believed if a record, or the
//! end, follows it. Otherwise the next record is looked for, so one bad length costs one record.

use std::io::{self, Read};
use std::path::Path;

use super::arc::ArcLine;
use super::fields::{self, MAX_HEAD_BYTES};
use super::record::Header;
use super::window::Window;
use super::{Fields, HttpHead, Record, RecordFormat, RecordType, Span};

/// The most line ends that count as one record's trailer.
const MAX_TRAILER_BYTES: usize = 1024;
/// The longest ARC line, and all that is looked at to recognise a record's start.
const MAX_START_BYTES: usize = 16 << 10;
/// The longest head in which something like a record's start may be a field's value.
const SHORT_HEAD_BYTES: usize = 4096;
/// The fields that a record has at most one of, and that its capture depends on.
const SINGLE_FIELDS: [&str; 5] =
    ["WARC-Type", "WARC-Record-ID", "WARC-Date", "WARC-Target-URI", "Content-Length"];
const SEARCH_STEP_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A run of the stream.
#[derive(Debug)]
pub struct Piece {
    pub offset: u64,
    pub kind: PieceKind,
    /// What is wrong with its framing.
    pub fault: Option<String>,
}

#[derive(Debug)]
pub enum PieceKind {
    Record(Box<Record>),
    /// Bytes between records.
    Junk(Span),
}

/// Whether `bytes` start with a WARC version line and a field, or with an ARC line.
pub fn starts_with_record(bytes: &[u8]) -> bool {
    is_warc_start(bytes) || arc_line(bytes).is_some()
}

/// The offset of the first record of `format` in `bytes`. A WARC record is found anywhere, since a
/// truncated file may have had another appended; an ARC record only at the start of a line.
pub fn find_record(bytes: &[u8], format: RecordFormat) -> Option<usize> {
    match format {
        RecordFormat::Warc => {
            memchr::memmem::find_iter(bytes, b"WARC/").find(|at| is_warc_start(&bytes[*at..]))
        }
        RecordFormat::Arc => {
            memchr::memchr_iter(b'\n', bytes).map(|end| end + 1).find(|at| starts_with_record(&bytes[*at..]))
        }
    }
}

fn is_warc_start(bytes: &[u8]) -> bool {
    let Some([b'0'..=b'9', b'.', b'0'..=b'9', rest @ ..]) = bytes.strip_prefix(b"WARC/") else {
        return false;
    };
    let rest = &rest[..rest.len().min(128)];
    let Some(line_end) = rest.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b' ' | b'\r')) else {
        return false;
    };
    let name = &rest[line_end + 1..];
    let name_length =
        name.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    rest[line_end] == b'\n' && name_length > 0 && name.get(name_length) == Some(&b':')
}

fn arc_line(bytes: &[u8]) -> Option<(ArcLine, usize)> {
    let end = memchr::memchr(b'\n', &bytes[..bytes.len().min(MAX_START_BYTES)])?;
    Some((ArcLine::parse(&bytes[..end])?, end + 1))
}

fn line_ends(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}

/// Where a record's block ends, counted from the record's start.
struct BlockEnd {
    end: u64,
    fault: Option<String>,
}

/// Yields the pieces of a WARC or ARC stream.
pub struct Framer<R> {
    pub(super) window: Window<R>,
    /// The format of the last record, which is what a search looks for.
    format: RecordFormat,
}

impl<R: Read> Framer<R> {
    /// Reads `stream`. A record too large for memory is held in an unnamed file in `scratch`.
    pub fn new(stream: R, scratch: &Path) -> Self {
        Self { window: Window::new(stream, scratch), format: RecordFormat::Warc }
    }

    pub fn source(&mut self) -> &mut R {
        self.window.source()
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece>> {
        let offset = self.window.position();
        if self.window.available(1)? == 0 {
            return Ok(None);
        }
        let (kind, fault) = match self.header()? {
            Ok((header, length)) => self.record(header, length)?,
            Err(cause) => self.junk(cause)?,
        };
        Ok(Some(Piece { offset, kind, fault }))
    }

    fn header(&mut self) -> io::Result<Result<(Header, usize), Option<&'static str>>> {
        let start = self.window.peek(0, MAX_START_BYTES)?;
        if !is_warc_start(&start) {
            let cut_short = start.len() < 128 && start.starts_with(&b"WARC/"[..start.len().min(5)]);
            let arc = arc_line(&start).map(|(line, length)| (Header::Arc(line), length));
            return Ok(arc.ok_or(cut_short.then_some("the file ends inside this record's header")));
        }
        let bytes = self.window.peek(0, MAX_HEAD_BYTES)?;
        // Only as far as the next record, so that a run of unfinished heads takes linear time.
        let mut searched = SHORT_HEAD_BYTES;
        let (length, next) = loop {
            let part = &bytes[..bytes.len().min(searched)];
            let length = fields::head_length(part);
            let next = find_record(&part[1..length.unwrap_or(part.len())], RecordFormat::Warc);
            if length.is_some() || next.is_some() || searched >= bytes.len() {
                break (length, next);
            }
            searched *= 2;
        };
        // A field's value may end in "WARC/1.0", but a repeated field shows two records.
        let is_one_head = |(fields, length): &(Fields, usize)| {
            next.is_none()
                || (*length <= SHORT_HEAD_BYTES
                    && SINGLE_FIELDS.iter().all(|name| fields.all(name).count() <= 1))
        };
        let header = length.map(|length| (Fields::parse(bytes[..length].to_vec().into()), length));
        Ok(match header.filter(is_one_head) {
            Some((fields, length)) => Ok((Header::Warc(fields), length)),
            None if next.is_some() => Err(Some("this record's header is cut short")),
            None if bytes.len() < MAX_HEAD_BYTES => Err(Some("the file ends inside this record's header")),
            None => Err(Some("this record's header is over the limit of 256 KiB")),
        })
    }

    fn junk(&mut self, cause: Option<&str>) -> io::Result<(PieceKind, Option<String>)> {
        let offset = self.window.position();
        let start = self.window.peek(0, SEARCH_STEP_BYTES)?;
        // Editors add a byte order mark or blank lines. Those are not damage.
        let mark = if offset == 0 && start.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let blank = start.len() - start[mark..].trim_ascii_start().len();
        if blank > 0 && (blank == start.len() || starts_with_record(&start[blank..])) {
            return Ok((PieceKind::Junk(self.window.take(blank as u64)?), None));
        }
        let length = match self.search(1, u64::MAX)? {
            Some(next) => next,
            None => self.window.available(u64::MAX)?,
        };
        let fault = match cause {
            Some(cause) => format!("{cause}; its {length} bytes are kept, but not as a record"),
            None => format!("{length} bytes here are not a record; they are kept"),
        };
        Ok((PieceKind::Junk(self.window.take(length)?), Some(fault)))
    }

    fn record(&mut self, header: Header, header_length: usize) -> io::Result<(PieceKind, Option<String>)> {
        self.format = header.format();
        let BlockEnd { end, fault } = self.extent(header_length as u64, &header)?;
        let block_length = end - header_length as u64;
        let http_length = match header.record_type() {
            kind @ (RecordType::Response | RecordType::Revisit | RecordType::Request) => {
                let start = self
                    .window
                    .peek(header_length as u64, block_length.min(MAX_HEAD_BYTES as u64) as usize)?;
                HttpHead::head_length(&start, kind == RecordType::Request, start.len() as u64 == block_length)
            }
            _ => None,
        };
        let head_length = header_length + http_length.unwrap_or(0);
        let head = self.window.take(head_length as u64)?.read_at(0, head_length)?;
        let payload = self.window.take(end - head_length as u64)?;
        let trailer_length = line_ends(&self.window.peek(0, MAX_TRAILER_BYTES)?);
        let trailer = self.window.take(trailer_length as u64)?.read_at(0, trailer_length)?;
        let http = http_length.map(|_| HttpHead::parse(head.slice(header_length..)));
        let misframed = fault.is_some();
        let record = Record { head, payload, trailer, http, misframed, header, http_start: header_length };
        Ok((PieceKind::Record(record.into()), fault))
    }

    fn extent(&mut self, start: u64, header: &Header) -> io::Result<BlockEnd> {
        let Some(declared) = header.declared_length() else {
            let next = self.search(start, u64::MAX)?;
            let end = self.before_trailer(start, next)?;
            return Ok(BlockEnd { end, fault: Some("this record has no readable length".into()) });
        };
        let end = start.saturating_add(declared);
        let available = self.window.available(end)?;
        if available == end && self.is_boundary(end)? {
            return Ok(BlockEnd { end, fault: None });
        }
        let mut next = self.search(start, available)?;
        if let Some(first) = next {
            // An archived WARC's own records are its content, and must not become captures.
            let is_content = match available == end {
                true => {
                    self.format == RecordFormat::Warc
                        && self.has_trailer_at(end)?
                        && self.all_end_by(first, end)?
                }
                false => self.is_payload_start(start, first, header.record_type())?,
            };
            next = next.filter(|_| !is_content);
        }
        let (end, fault) = match next {
            Some(next) => {
                let end = self.before_trailer(start, Some(next))?;
                (
                    end,
                    format!(
                        "this record declares {declared} bytes, but the next starts after {}",
                        end - start
                    ),
                )
            }
            None if available < end => (
                available,
                format!("this record is truncated: it has {} of its {declared} bytes", available - start),
            ),
            // A proper trailer or a record at the declared end confirms the length.
            None if self.has_trailer_at(end)?
                || starts_with_record(&self.window.peek(end, MAX_START_BYTES)?) =>
            {
                return Ok(BlockEnd { end, fault: None });
            }
            None => (end, format!("this record does not end after its declared {declared} bytes")),
        };
        Ok(BlockEnd { end, fault: Some(fault) })
    }

    /// Whether the WARC record at `first`, and each that is found after the one before, ends by `end`.
    fn all_end_by(&mut self, first: u64, end: u64) -> io::Result<bool> {
        let mut next = Some(first);
        while let Some(start) = next {
            let bytes = self.window.peek(start, SHORT_HEAD_BYTES)?;
            let length = fields::head_length(&bytes).and_then(|head| {
                let header = Header::Warc(Fields::parse(bytes[..head].to_vec().into()));
                header.declared_length()?.checked_add(head as u64)
            });
            match length.map(|length| start.saturating_add(length)) {
                Some(inner_end) if inner_end < end => next = self.search(inner_end, end)?,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Whether `offset` is the first byte of the payload of a capture whose block is at `start`.
    fn is_payload_start(&mut self, start: u64, offset: u64, kind: RecordType) -> io::Result<bool> {
        let before = self.window.peek(start, (offset - start).min(MAX_HEAD_BYTES as u64) as usize)?;
        Ok(match kind {
            RecordType::Resource => before.is_empty(),
            RecordType::Response => {
                HttpHead::head_length(&before, false, false) == Some((offset - start) as usize)
            }
            _ => false,
        })
    }

    /// Whether only line ends lie between `offset` and a record or the end.
    fn is_boundary(&mut self, offset: u64) -> io::Result<bool> {
        // From one byte earlier, since the tail of an ARC line passes for one too.
        let bytes = self.window.peek(offset - 1, 1 + MAX_TRAILER_BYTES + MAX_START_BYTES)?;
        let (before, next) = bytes.split_at(1 + line_ends(&bytes[1..]).min(MAX_TRAILER_BYTES));
        Ok(next.starts_with(&b"WARC/"[..next.len().min(5)])
            || (before.ends_with(b"\n") && arc_line(next).is_some()))
    }

    fn has_trailer_at(&mut self, offset: u64) -> io::Result<bool> {
        let trailer: &[u8] = if self.format == RecordFormat::Warc { b"\r\n\r\n" } else { b"\n" };
        Ok(self.window.peek(offset, trailer.len())? == trailer)
    }

    /// Where a block ends if the next record is at `next`, or nowhere.
    fn before_trailer(&mut self, start: u64, next: Option<u64>) -> io::Result<u64> {
        let next = next.map_or_else(|| self.window.available(u64::MAX), Ok)?;
        let trailer = if self.format == RecordFormat::Warc { 4 } else { 1 };
        let has_trailer = next >= start + trailer && self.has_trailer_at(next - trailer)?;
        Ok(if has_trailer { next - trailer } else { next })
    }

    /// The first record that starts in `from..before`.
    fn search(&mut self, from: u64, before: u64) -> io::Result<Option<u64>> {
        let format = self.format;
        // An ARC record is found by the line end before it.
        let mut offset = from - u64::from(format == RecordFormat::Arc);
        while offset < before {
            let bytes = self.window.peek(offset, SEARCH_STEP_BYTES + MAX_START_BYTES)?;
            let found = find_record(&bytes, format).filter(|at| *at <= SEARCH_STEP_BYTES);
            if found.is_some() || bytes.len() <= SEARCH_STEP_BYTES {
                return Ok(found.map(|at| offset + at as u64).filter(|at| *at < before));
            }
            offset += SEARCH_STEP_BYTES as u64;
        }
        Ok(None)
    }
}
