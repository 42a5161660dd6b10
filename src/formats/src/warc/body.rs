//! Bodies: payloads with their transfer and content encodings undone.
//!
//! Headers are often wrong, so ingest undoes an encoding only if the bytes really decode, and records which
//! it undid. The committed hashes follow that record.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use brotli_decompressor::Decompressor as BrotliDecoder;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use serde::{Deserialize, Serialize};
use warchain_common::Digest;
use warchain_common::digest::Hasher;

use super::declared_digest::for_each_chunk;
use super::{Fields, HttpHead, Span};

/// A body may decode to this size, or to [`MAX_EXPANSION`] times its payload if that is more.
const DECODED_BYTES: u64 = 256 << 20;
const MAX_EXPANSION: u64 = 100;
/// The most encodings on one body, chunking included.
pub const MAX_ENCODINGS: usize = 5;
const MAX_CHUNK_LINE_BYTES: u64 = 4096;
/// 32 MiB: four times what RFC 9659 lets a zstd response demand.
const MAX_ZSTD_WINDOW_LOG: u32 = 25;
const BUFFER_BYTES: usize = 32 << 10;

/// An encoding that was undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    /// HTTP/1.1 chunks.
    Chunked,
    /// One or more gzip members.
    Gzip,
    /// A zlib stream, which is what HTTP calls deflate.
    Deflate,
    /// Deflate without the zlib wrapper, as some servers send it.
    RawDeflate,
    /// Brotli.
    Br,
    Zstd,
}

/// What a payload decodes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    /// The body's SHA-256.
    pub sha256: Digest,
    /// The body's length.
    pub size: u64,
    /// The encodings to undo, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub encodings: Vec<Encoding>,
}

impl Body {
    /// Whether a compressed stream was read to its end to make it.
    pub fn is_decompressed(&self) -> bool {
        self.encodings.iter().any(|encoding| *encoding != Encoding::Chunked)
    }
}

/// A [`Body`], and what else one pass over it gave.
pub struct DecodedBody {
    pub body: Body,
    /// Its first bytes, as many as were asked for.
    pub start: Vec<u8>,
    /// Why a declared encoding was left in place.
    pub warning: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("it would decode to more than the limit of {0} bytes")]
struct OverLimit(u64);

pub fn reader<'a>(
    payload: impl BufRead + 'a,
    payload_size: u64,
    encodings: &[Encoding],
) -> io::Result<Box<dyn BufRead + 'a>> {
    decoders(payload, payload_size, encodings, None)
}

/// Whether a compressed stream broke off, once it has been read.
type CutFlag = Rc<Cell<bool>>;

/// As [`reader`], but a compressed stream that breaks off just ends, and then sets the flag.
pub(crate) fn reader_up_to_cut<'a>(
    payload: impl BufRead + 'a,
    payload_size: u64,
    encodings: &[Encoding],
) -> io::Result<(Box<dyn BufRead + 'a>, CutFlag)> {
    let is_cut = Rc::default();
    Ok((decoders(payload, payload_size, encodings, Some(&is_cut))?, is_cut))
}

fn decoders<'a>(
    payload: impl BufRead + 'a,
    payload_size: u64,
    encodings: &[Encoding],
    is_cut: Option<&CutFlag>,
) -> io::Result<Box<dyn BufRead + 'a>> {
    if encodings.len() > MAX_ENCODINGS {
        return Err(malformed("too many encodings"));
    }
    let limit = DECODED_BYTES.max(payload_size.saturating_mul(MAX_EXPANSION));
    let mut stream: Box<dyn BufRead + 'a> = Box::new(payload);
    for encoding in encodings {
        let flags = is_cut.filter(|_| *encoding != Encoding::Chunked).map(|it| (Rc::default(), it.clone()));
        if let Some((has_ended, _)) = &flags {
            stream = Box::new(EndDetector { input: stream, has_ended: Rc::clone(has_ended) });
        }
        let mut decoder: Box<dyn Read + 'a> = match encoding {
            Encoding::Chunked => Box::new(Chunks::new(stream)),
            Encoding::Gzip => Box::new(GzipMembers(Some(GzDecoder::new(stream)))),
            Encoding::Deflate => Box::new(ZlibDecoder::new(stream)),
            Encoding::RawDeflate => {
                Box::new(AllInputDecoder(DeflateDecoder::new(stream), DeflateDecoder::get_mut))
            }
            // This first byte asks for a window of up to a gigabyte, which HTTP does not allow.
            Encoding::Br if stream.fill_buf()?.first() == Some(&0x11) => {
                return Err(malformed("large-window brotli"));
            }
            Encoding::Br => {
                Box::new(AllInputDecoder(BrotliDecoder::new(stream, BUFFER_BYTES), BrotliDecoder::get_mut))
            }
            Encoding::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stream)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        };
        if let Some((has_input_ended, is_cut)) = flags {
            decoder = Box::new(UpToCut { decoder: Some(decoder), has_input_ended, is_cut });
        }
        stream = Box::new(BufReader::with_capacity(BUFFER_BYTES, Limited { decoder, limit, total: 0 }));
    }
    Ok(stream)
}

/// Reads a body to its end, keeping its first `keep` bytes.
pub fn measure(body: impl BufRead, encodings: &[Encoding], keep: usize) -> io::Result<DecodedBody> {
    let (mut hasher, mut size, mut start) = (Hasher::default(), 0, Vec::new());
    for_each_chunk(body, |chunk| {
        hasher.update(chunk);
        size += chunk.len() as u64;
        start.extend_from_slice(&chunk[..chunk.len().min(keep - start.len())]);
    })?;
    let body = Body { sha256: hasher.finish(), size, encodings: encodings.to_vec() };
    Ok(DecodedBody { body, start, warning: None })
}

/// Finds out which of the encodings that `http` declares the payload really has, and undoes them.
/// `None` means that it declares none that hold, so the payload is the body.
pub fn decode(
    payload: &Span,
    http: &HttpHead,
    truncated: bool,
    keep: usize,
) -> io::Result<Option<DecodedBody>> {
    let (declared, is_declared_chunked) = declared_codings(&http.fields);
    let mut framing = Vec::new();
    if is_declared_chunked && is_chunked(payload, truncated)? {
        framing.push(Encoding::Chunked);
    }
    let attempt = |encodings: &[Encoding]| {
        measure(reader(payload.reader(), payload.len(), encodings)?, encodings, keep)
    };
    let mut start = Vec::new();
    if !declared.is_empty() {
        reader(payload.reader(), payload.len(), &framing)?.take(4).read_to_end(&mut start)?;
    }
    let mut warning = None;
    // Crawlers often store the decoded body under the old header, which is not worth a warning.
    let already_decoded = match declared.last().map(String::as_str) {
        Some("gzip" | "x-gzip") => !start.starts_with(&[0x1f, 0x8b]),
        Some("zstd") => super::Compression::of(&start) != super::Compression::Zstd,
        _ => start.is_empty(),
    };
    if !already_decoded {
        let cause = match plans(&declared, &framing) {
            Err(cause) => cause,
            Ok(plans) => {
                let mut first_cause = None;
                for plan in plans {
                    match attempt(&plan) {
                        Ok(decoded) => return Ok(Some(decoded)),
                        Err(cause) if cause.raw_os_error().is_some() => return Err(cause),
                        Err(cause) => _ = first_cause.get_or_insert(cause.to_string()),
                    }
                }
                first_cause.unwrap_or_default()
            }
        };
        let declared = declared.join(", ");
        warning = Some(format!(
            "the body is kept undecoded from {}: {cause}",
            warchain_common::text::excerpt(&declared)
        ));
    }
    if framing.is_empty() && warning.is_none() {
        return Ok(None);
    }
    Ok(Some(DecodedBody { warning, ..attempt(&framing)? }))
}

/// The SHA-256 of a payload without the framing of its chunks, and still compressed. `None` if it has no chunks.
pub fn dechunked_sha256(payload: &Span, http: &HttpHead, truncated: bool) -> io::Result<Option<Digest>> {
    let is_in_chunks = declared_codings(&http.fields).1 && is_chunked(payload, truncated)?;
    is_in_chunks.then(|| Digest::of_reader(BufReader::new(Chunks::new(payload.reader())))).transpose()
}

/// The compressions that a head declares, innermost first, and whether it declares chunks too.
pub fn declared_codings(fields: &Fields) -> (Vec<String>, bool) {
    let mut declared = [fields.list("Content-Encoding"), fields.list("Transfer-Encoding")].concat();
    let is_chunked = declared.iter().any(|name| name == "chunked");
    declared.retain(|name| !["chunked", "identity", "none"].contains(&name.as_str()));
    (declared, is_chunked)
}

/// The ways to undo the declared encodings: two if "deflate" is among them.
pub(super) fn plans(declared: &[String], framing: &[Encoding]) -> Result<Vec<Vec<Encoding>>, String> {
    let mut plan = framing.to_vec();
    for name in declared.iter().rev() {
        plan.push(match name.as_str() {
            "gzip" | "x-gzip" => Encoding::Gzip,
            "deflate" => Encoding::Deflate,
            "br" => Encoding::Br,
            "zstd" => Encoding::Zstd,
            _ => return Err("that encoding is unknown".into()),
        });
    }
    let unwrapped =
        |encoding: &Encoding| if *encoding == Encoding::Deflate { Encoding::RawDeflate } else { *encoding };
    let mut plans = vec![plan.clone(), plan.iter().map(unwrapped).collect()];
    plans.dedup();
    Ok(plans)
}

/// Whether the chunk framing parses: to its last chunk, or as far as a cut-off payload goes.
fn is_chunked(payload: &Span, truncated: bool) -> io::Result<bool> {
    let mut chunks = Chunks::new(payload.reader());
    match io::copy(&mut chunks, &mut io::sink()) {
        Ok(length) => Ok(chunks.has_whole_chunk || (truncated && length > 0)),
        Err(cause) if cause.raw_os_error().is_some() => Err(cause),
        Err(_) => Ok(false),
    }
}

fn malformed(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

struct Limited<R> {
    decoder: R,
    limit: u64,
    total: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer)?;
        self.total += length as u64;
        if self.total > self.limit { Err(io::Error::other(OverLimit(self.limit))) } else { Ok(length) }
    }
}

/// Notes when its reader has asked for more than there is.
struct EndDetector<R> {
    input: R,
    has_ended: Rc<Cell<bool>>,
}

impl<R: BufRead> Read for EndDetector<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl<R: BufRead> BufRead for EndDetector<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf().inspect(|bytes| self.has_ended.set(bytes.is_empty()))
    }

    fn consume(&mut self, amount: usize) {
        self.input.consume(amount);
    }
}

/// Ends where its decoder fails for want of input. Decoders differ in the error that they give for that.
struct UpToCut<R> {
    decoder: Option<R>,
    has_input_ended: Rc<Cell<bool>>,
    is_cut: Rc<Cell<bool>>,
}

impl<R: Read> Read for UpToCut<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.decoder else { return Ok(0) };
        match decoder.read(buffer) {
            Err(_) if self.has_input_ended.get() => {
                self.decoder = None;
                self.is_cut.set(true);
                Ok(0)
            }
            read => read,
        }
    }
}

/// Chunked framing. Trailer fields are dropped, and a payload that stops early just ends.
pub(super) struct Chunks<R> {
    input: R,
    left_in_chunk: u64,
    in_chunk: bool,
    ended: bool,
    pub has_whole_chunk: bool,
    pub has_last_chunk: bool,
}

impl<R: BufRead> Chunks<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            left_in_chunk: 0,
            in_chunk: false,
            ended: false,
            has_whole_chunk: false,
            has_last_chunk: false,
        }
    }

    fn line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        match (&mut self.input).take(MAX_CHUNK_LINE_BYTES).read_until(b'\n', &mut line)? {
            0 => Ok(None),
            length if length as u64 == MAX_CHUNK_LINE_BYTES => {
                Err(malformed("a chunk's size line is too long"))
            }
            _ => Ok(Some(line)),
        }
    }

    fn next_chunk(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.in_chunk) {
            match self.line()? {
                Some(line) if !line.trim_ascii().is_empty() => {
                    return Err(malformed("a chunk is longer than its size"));
                }
                line => self.has_whole_chunk |= line.is_some(),
            }
        }
        let line = self.line()?;
        let Some(line) = line.filter(|line| !(self.has_whole_chunk && line.trim_ascii().is_empty())) else {
            self.ended = true;
            let mut is_blank = true;
            for_each_chunk(&mut self.input, |rest| is_blank &= rest.trim_ascii().is_empty())?;
            return if is_blank { Ok(()) } else { Err(malformed("a chunk has no size")) };
        };
        let digits = line.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
        let size = str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_hexdigit));
        let size = size.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        self.left_in_chunk = size.ok_or_else(|| malformed("a chunk has no size"))?;
        self.in_chunk = self.left_in_chunk > 0;
        self.ended = !self.in_chunk;
        self.has_last_chunk = self.ended;
        if self.ended && !self.has_whole_chunk {
            // A lone "0" is an empty chunked body only if the blank line or a trailer field follows.
            self.has_whole_chunk =
                self.line()?.is_some_and(|line| line.trim_ascii().is_empty() || line.contains(&b':'));
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left_in_chunk == 0 && !self.ended {
            self.next_chunk()?;
        }
        let length = (&mut self.input).take(self.left_in_chunk).read(buffer)?;
        self.left_in_chunk -= length as u64;
        Ok(length)
    }
}

/// Gzip members up to the first byte that starts none, since servers append stray line ends.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let another = member.get_mut().fill_buf()?.first() == Some(&0x1f);
            self.0 = self.0.take().filter(|_| another).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// A decoder that must use all its input, and a function that returns that input. Raw deflate and Brotli have
/// no signature, so plain text can begin like them.
struct AllInputDecoder<D, R>(D, fn(&mut D) -> &mut R);

impl<D: Read, R: BufRead> Read for AllInputDecoder<D, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        // Brotli tells of input left in its own buffer only when it is read past its end.
        let has_ended = length == 0 && !buffer.is_empty();
        if has_ended && (self.0.read(buffer).is_err() || !self.1(&mut self.0).fill_buf()?.is_empty()) {
            return Err(malformed("bytes follow the stream"));
        }
        Ok(length)
    }
}
