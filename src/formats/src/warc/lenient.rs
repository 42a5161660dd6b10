//! Responses that ingest misreads: a nonstandard status line, or a truncated body.
//!
//! The rules of ingest decide CIDs, so they cannot change. The rules here decide only how a stored payload is
//! read, so new quirks of HTTP go here.

use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use bytes::Bytes;
use regex_lite::Regex;
use warchain_common::text::pattern;
use warchain_store::Cid;
use warchain_store::dag::BlockSource;
use warchain_store::dag::unixfs::FileReader;

use super::body::{self, Body, Chunks, Encoding};
use super::{Compression, Fields, MAX_HEAD_BYTES, Span, head_length};

/// How much of a payload's start or end is looked at to tell what it is.
const SAMPLE_BYTES: u64 = 512;
/// How the files start that servers compress though they are no text.
const FILE_SIGNATURES: [&[u8]; 10] = [
    b"%PDF-",
    b"\0asm",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"RIFF",
    b"PK\x03\x04",
    b"wOF",
    b"OTTO",
    b"\0\x01\0\0\0",
];

/// Bytes that can be read from any offset.
pub trait Payload {
    fn size(&self) -> io::Result<u64>;
    fn open_at(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>>;
}

impl Payload for Span {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len())
    }

    fn open_at(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(Box::new(self.slice(offset..self.len()).reader()))
    }
}

pub struct StoredPayload<'a, S>(pub &'a S, pub Cid);

impl<S: BlockSource> Payload for StoredPayload<'_, S> {
    fn size(&self) -> io::Result<u64> {
        Ok(FileReader::open(self.0, &self.1)?.size())
    }

    fn open_at(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>> {
        let mut file = FileReader::open(self.0, &self.1)?;
        file.skip(offset)?;
        Ok(Box::new(file))
    }
}

/// An HTTP head at the start of a payload, whose first line does not start with `HTTP/`.
pub struct NonstandardHead {
    pub length: u64,
    pub status: u16,
    pub fields: Fields,
}

impl NonstandardHead {
    /// The final head, past any interim ones.
    pub fn find(payload: &impl Payload) -> io::Result<Option<Self>> {
        let bytes = Bytes::from(first_bytes(payload.open_at(0)?, MAX_HEAD_BYTES as u64)?);
        let mut found = Self::at(&bytes, 0);
        while let Some(interim) = found.as_ref().filter(|head| is_interim(head.status))
            && let Some(next) = Self::at(&bytes, interim.length as usize)
        {
            found = Some(next);
        }
        Ok(found)
    }

    fn at(bytes: &Bytes, offset: usize) -> Option<Self> {
        static STATUS_LINE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i)^(?:(.{0,4}HTTPS?[/ ]?(?:\d(?:\.\d)?)?|ICY)[ \t]+|[\w/.]{1,16}[ \t]+)?([1-5]\d\d)(?:\s|$)",
            )
        });
        let start = offset + bytes[offset..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        let length = head_length(&bytes[start..]);
        let length = length.or((bytes.len() < MAX_HEAD_BYTES).then_some(bytes.len() - start))?;
        let head = bytes.slice(start..start + length);
        let mut fields = Fields::parse(head.clone());
        let mut line = fields.first_line().into_owned();
        // A CGI program gives its status as a field, which need not be the first.
        if line.split(' ').next().is_some_and(|name| name.contains(':')) && !STATUS_LINE.is_match(&line) {
            fields = Fields::parse([&b"HTTP\r\n"[..], &head].concat().into());
            line = fields.get("Status")?.into_owned();
        }
        let parts = STATUS_LINE.captures(&line)?;
        // A bare "404 Not Found" may be the text of an answer that has no head.
        let is_head = parts.get(1).is_some()
            || (head.ends_with(b"\n")
                && ["Content-Type", "Content-Length", "Date"].iter().any(|it| fields.get(it).is_some()));
        let status = parts[2].parse().ok().filter(|_| is_head)?;
        Some(Self { length: (start + length) as u64, status, fields })
    }
}

/// Whether another head follows one with this status.
pub(crate) fn is_interim(status: u16) -> bool {
    status < 200 && status != 101
}

pub struct ResponseBody<'a, P> {
    pub payload: &'a P,
    /// Where in the payload the head ends.
    pub start: u64,
    pub fields: &'a Fields,
    pub status: u16,
    pub media_type: Option<&'a str>,
    /// What ingest made of the bytes from `start`, if it read those. It decompressed nothing.
    pub recorded: Option<&'a Body>,
}

/// What checking a stored body against its headers found.
#[derive(Default)]
pub struct BodyReview {
    /// The body, where it is not the recorded one.
    pub body: Option<Body>,
    pub is_cut: bool,
    /// Whether it is compressed as declared, but is damaged or past the limit.
    pub is_undecodable: bool,
    /// Whether nothing marks its end, so that a cut would not show.
    pub is_unframed: bool,
}

impl<P: Payload> ResponseBody<'_, P> {
    pub fn review(&self) -> io::Result<BodyReview> {
        let undone = self.recorded.map_or(&[][..], |body| &body.encodings);
        let size = match self.recorded.filter(|_| undone.is_empty()) {
            Some(body) => body.size,
            None => self.payload.size()?.saturating_sub(self.start),
        };
        // Crawlers often leave out the body of a redirect or an error.
        if size == 0 && self.recorded.is_some() && !(200..300).contains(&self.status) {
            return Ok(BodyReview::default());
        }
        let (codings, is_declared_chunked) = body::declared_codings(self.fields);
        let has_last_chunk = match is_declared_chunked {
            true => self.has_last_chunk(size, !undone.is_empty(), !codings.is_empty())?,
            false => None,
        };
        let framing = Vec::from_iter(has_last_chunk.map(|_| Encoding::Chunked));
        let length = self.declared_length().filter(|_| framing.is_empty());
        let mut review = BodyReview {
            is_cut: has_last_chunk == Some(false) || length.is_some_and(|length| size < length),
            is_unframed: framing.is_empty() && (length != Some(size) || self.is_reframed()),
            ..BodyReview::default()
        };
        let is_new = self.recorded.is_none() || framing != undone;
        if let (Some(outermost), Ok(plans)) = (codings.last(), body::plans(&codings, &framing)) {
            // A crawler may store the decoded body under the old headers. Compression adds little at worst.
            let is_far_short = has_last_chunk == Some(false)
                || length.is_some_and(|length| size.saturating_add(64 + length / 100) < length);
            let sample = first_bytes(body::reader(self.open()?, size, &framing)?, SAMPLE_BYTES)?;
            let has_signature = has_signature(outermost, &sample);
            // Brotli and bare deflate have no signature, and other bytes can pass for the start of either.
            let is_unlike_body = is_binary(&sample) && (is_far_short || self.media_type.is_some_and(is_text));
            let is_compressed = has_signature
                || (matches!(&**outermost, "br" | "deflate")
                    && (is_unlike_body || self.decodes_to_known_file(size, &plans)?));
            for plan in plans.iter().filter(|_| is_compressed || is_new) {
                if let Some((body, is_cut)) = self.decode(size, plan)?.filter(|it| is_compressed || !it.1) {
                    return Ok(BodyReview { body: Some(body), is_cut, ..BodyReview::default() });
                }
            }
            review.is_undecodable = has_signature;
            review.is_cut &= has_signature || is_far_short;
        }
        // A page that ends in `</html>` is not truncated: the crawler changed it, or its length is wrong.
        if review.is_cut && length.is_some() && self.ends_as_page(size)? {
            review.is_cut = false;
        }
        if is_new {
            review.body = self.decode(size, &framing)?.map(|(body, _)| body);
        }
        Ok(review)
    }

    fn open(&self) -> io::Result<Box<dyn BufRead + '_>> {
        self.payload.open_at(self.start)
    }

    fn decodes_to_known_file(&self, size: u64, plans: &[Vec<Encoding>]) -> io::Result<bool> {
        for plan in plans {
            let body = body::reader_up_to_cut(self.open()?, size, plan);
            let start = if_well_formed(body.and_then(|(body, _)| first_bytes(body, SAMPLE_BYTES)))?;
            if start.is_some_and(|start| FILE_SIGNATURES.iter().any(|it| start.starts_with(it))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn ends_as_page(&self, size: u64) -> io::Result<bool> {
        let end = self.last_bytes(size)?.trim_ascii_end().to_ascii_lowercase();
        Ok(end.ends_with(b"</html>"))
    }

    fn last_bytes(&self, size: u64) -> io::Result<Vec<u8>> {
        first_bytes(self.payload.open_at(self.start + size.saturating_sub(SAMPLE_BYTES))?, SAMPLE_BYTES)
    }

    /// Whether a crawler put the length of what it got in the place of the server's framing.
    fn is_reframed(&self) -> bool {
        let is_set_aside = |name: &str| {
            ["X-Crawler-", "X-Archive-Orig-"]
                .iter()
                .any(|it| self.fields.get(&format!("{it}{name}")).is_some())
        };
        is_set_aside("Content-Length") || is_set_aside("Transfer-Encoding")
    }

    fn declared_length(&self) -> Option<u64> {
        let lengths = self.fields.list("Content-Length");
        lengths.first().filter(|first| lengths.iter().all(|it| it == *first))?.parse().ok()
    }

    /// `None` if the payload is not in chunks, whatever its head says.
    fn has_last_chunk(&self, size: u64, is_known: bool, is_coded: bool) -> io::Result<Option<bool>> {
        if is_known && self.last_bytes(size)?.ends_with(b"\r\n0\r\n\r\n") {
            return Ok(Some(true));
        }
        let mut chunks = Chunks::new(self.open()?);
        if if_well_formed(io::copy(&mut chunks, &mut io::sink()))?.is_none() {
            return Ok(None);
        }
        let starts_as_chunk = || {
            let sample = first_bytes(self.open()?, SAMPLE_BYTES)?;
            let line_ends = memchr::memmem::find_iter(&sample, b"\r\n").count();
            // Plain text may start with a number, but then its further lines end as that one does.
            let may_be_text = !is_coded
                && matches!(self.media_type, None | Some("text/plain" | "text/csv"))
                && (line_ends > 1 || size < SAMPLE_BYTES);
            io::Result::Ok(line_ends > 0 && !may_be_text)
        };
        let holds = is_known || size == 0 || chunks.has_whole_chunk || starts_as_chunk()?;
        Ok(holds.then_some(chunks.has_last_chunk))
    }

    /// The body as far as it goes, and whether a compressed stream broke off. `None` if one is damaged.
    fn decode(&self, size: u64, encodings: &[Encoding]) -> io::Result<Option<(Body, bool)>> {
        if_well_formed(
            body::reader_up_to_cut(self.open()?, size, encodings)
                .and_then(|(reader, is_cut)| Ok((body::measure(reader, encodings, 0)?.body, is_cut.get()))),
        )
    }
}

/// Keeps a failure to read the payload apart from a fault in it.
fn if_well_formed<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause)
            if cause.raw_os_error().is_none()
                && !cause.get_ref().is_some_and(|it| it.is::<warchain_store::Error>()) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn first_bytes(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

fn has_signature(coding: &str, sample: &[u8]) -> bool {
    match (coding, sample) {
        ("gzip" | "x-gzip", [0x1f] | [0x1f, 0x8b, ..]) => true,
        ("zstd", _) => Compression::of(sample) == Compression::Zstd,
        ("deflate", [method, flags, ..]) => {
            method & 0x8f == 8
                && u16::from_be_bytes([*method, *flags]).is_multiple_of(31)
                && is_binary(sample)
        }
        _ => false,
    }
}

/// Whether the bytes are no text, by the rule that browsers use to sniff.
fn is_binary(sample: &[u8]) -> bool {
    !matches!(sample, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        && sample.iter().any(|byte| matches!(byte, 0..=8 | 0x0b | 0x0e..=0x1a | 0x1c..=0x1f))
}

pub fn is_text(media_type: &str) -> bool {
    media_type.starts_with("text/")
        || ["json", "xml", "javascript"].iter().any(|end| media_type.ends_with(end))
}
