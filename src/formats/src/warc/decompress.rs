//! Undoing gzip and zstd, whether by record or whole, and going on after a damaged member.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{self, DParameter, InBuffer, Operation, OutBuffer};

use super::inflate_ahead::{GZIP_MAGIC, InflateAhead, SECTION_BYTES};
use super::{CompressionFault, Span, SpanReader, starts_with_record};

const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// The skippable frame in which a `.warc.zst` carries its dictionary.
const DICTIONARY_MAGIC: &[u8] = &[0x5d, 0x2a, 0x4d, 0x18];
const MAX_DICTIONARY_BYTES: usize = 32 << 20;
/// 256 MiB. The decoder holds a whole window in memory.
const MAX_WINDOW_LOG: u32 = 28;
const LARGE_WINDOW: &str = "needs a window over the limit of 256 MiB; unpack it with zstd -d --long=31";
/// A decoder may run this far into the next member before it notices that its own was cut short.
const BACKTRACK_BYTES: u64 = 256 << 10;
/// Past these, the rest of a damaged container is kept only as it was given.
const MAX_FAULTS: usize = 10_000;
const MAX_FALSE_STARTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    /// One or more gzip members.
    Gzip,
    /// One or more zstd frames, perhaps after a dictionary.
    Zstd,
}

impl Compression {
    /// Decides by the first four bytes, since file names are often wrong.
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => Self::None,
        }
    }
}

enum Codec {
    Gzip(Decompress),
    Zstd(raw::Decoder<'static>),
}

struct Step {
    read: usize,
    written: usize,
    /// Whether the member has ended, or why it cannot go on.
    ended: Result<bool, String>,
}

impl Codec {
    fn restart(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(gzip) => *gzip = Decompress::new_gzip(15),
            Self::Zstd(zstd) => zstd.reinit()?,
        }
        Ok(())
    }

    fn run(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        match self {
            Self::Gzip(gzip) => {
                let (read, written) = (gzip.total_in(), gzip.total_out());
                let status = gzip.decompress(input, output, FlushDecompress::None);
                Step {
                    read: (gzip.total_in() - read) as usize,
                    written: (gzip.total_out() - written) as usize,
                    ended: status
                        .map(|status| status == Status::StreamEnd)
                        .map_err(|cause| cause.to_string()),
                }
            }
            Self::Zstd(zstd) => {
                let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
                let ended = zstd
                    .run(&mut input, &mut output)
                    .map(|hint| hint == 0)
                    .map_err(|cause| cause.to_string());
                Step { read: input.pos(), written: output.pos(), ended }
            }
        }
    }

    fn member(&self) -> (&'static str, &'static [u8]) {
        match self {
            Self::Gzip(_) => ("gzip member", GZIP_MAGIC),
            Self::Zstd(_) => ("zstd frame", ZSTD_MAGIC),
        }
    }
}

/// Reads all that can be decompressed from an input. Damage is recorded, not returned as an error.
pub struct Decompressor {
    input: Span,
    reader: SpanReader,
    codec: Option<Codec>,
    member_start: u64,
    /// What the current member has given, as offsets in the stream.
    member_output: Range<u64>,
    false_starts: usize,
    faults: Vec<CompressionFault>,
    /// Whether the first frame needs too large a window, and no later frame can be read.
    is_over_limit: bool,
    ahead: Option<InflateAhead>,
    /// What `ahead` has given, and is still to be read.
    inflated: Bytes,
}

impl Decompressor {
    pub fn new(input: &Span, compression: Compression) -> io::Result<Self> {
        let codec = match compression {
            Compression::None => None,
            Compression::Gzip => Some(Codec::Gzip(Decompress::new_gzip(15))),
            Compression::Zstd => {
                // With a damaged dictionary the frames fail one by one, and are reported.
                let mut zstd =
                    raw::Decoder::with_dictionary(&dictionary(input)?).or_else(|_| raw::Decoder::new())?;
                zstd.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG))?;
                Some(Codec::Zstd(zstd))
            }
        };
        let (input, reader) = (input.clone(), input.reader());
        Ok(Self {
            input,
            reader,
            codec,
            member_start: 0,
            member_output: 0..0,
            false_starts: 0,
            faults: Vec::new(),
            is_over_limit: false,
            ahead: None,
            inflated: Bytes::new(),
        })
    }

    /// Inflates gzip members ahead of the reader, on up to this many cores.
    pub fn on_threads(mut self, threads: usize) -> Self {
        // One core inflates as fast as two can store.
        let is_useful =
            threads > 2 && self.input.len() > SECTION_BYTES && matches!(self.codec, Some(Codec::Gzip(_)));
        self.ahead = is_useful.then(|| InflateAhead::new(self.input.clone(), threads));
        self
    }

    /// How much of the input has been read.
    pub fn position(&self) -> u64 {
        self.reader.position()
    }

    /// The damage so far, at offsets in the compressed input.
    pub fn faults(&self) -> &[CompressionFault] {
        &self.faults
    }

    /// Why the input cannot be read, if its first frame is past a limit rather than damaged.
    pub fn refusal(&self) -> Option<&str> {
        self.faults.first().filter(|_| self.is_over_limit).map(|fault| fault.cause.as_str())
    }

    /// Records the fault, and moves to the next member that starts with a record, or to the end.
    fn recover(&mut self, codec: &mut Codec, cause: &str) -> io::Result<()> {
        let (member, magic) = codec.member();
        let cause = if self.input.read_at(self.member_start, 2)? == magic[..2] {
            format!("this {member} {cause}")
        } else {
            format!("these bytes are no {member}")
        };
        let from = (self.member_start + 1).max(self.position().saturating_sub(BACKTRACK_BYTES));
        let next = if self.faults.len() < MAX_FAULTS { self.find_member(codec, from)? } else { None };
        let cause = next.map_or(cause.clone(), |next| format!("{cause}; reading went on at offset {next}"));
        self.faults.push(CompressionFault { offset: self.member_start, cause });
        self.member_start = next.unwrap_or(self.input.len());
        self.member_output.start = self.member_output.end;
        self.reader.move_to(self.member_start);
        codec.restart()
    }

    fn find_member(&mut self, codec: &mut Codec, from: u64) -> io::Result<Option<u64>> {
        const STEP_BYTES: usize = 1 << 20;
        // zstd gives no output until it has a whole block.
        const TRIAL_BYTES: usize = 160 << 10;
        let magic = codec.member().1;
        for offset in (from..self.input.len()).step_by(STEP_BYTES) {
            let bytes = self.input.read_at(offset, STEP_BYTES + TRIAL_BYTES)?;
            for at in memchr::memmem::find_iter(&bytes, magic).take_while(|at| *at < STEP_BYTES) {
                if self.false_starts >= MAX_FALSE_STARTS {
                    return Ok(None);
                }
                let mut start = [0; 4096];
                codec.restart()?;
                let written = codec.run(&bytes[at..bytes.len().min(at + TRIAL_BYTES)], &mut start).written;
                if starts_with_record(&start[..written]) {
                    return Ok(Some(offset + at as u64));
                }
                self.false_starts += 1;
            }
        }
        Ok(None)
    }

    fn take_inflated_members(&mut self) -> bool {
        let ahead = self.ahead.as_mut().filter(|_| self.reader.position() == self.member_start);
        let Some((content, end)) = ahead.and_then(|it| it.members_at(self.member_start)) else {
            return false;
        };
        let output_end = self.member_output.end + content.len() as u64;
        (self.inflated, self.member_start, self.member_output) = (content, end, output_end..output_end);
        self.reader.move_to(end);
        true
    }

    fn decompress(&mut self, codec: &mut Codec, output: &mut [u8]) -> io::Result<usize> {
        while (self.member_start < self.input.len() || !self.inflated.is_empty()) && !output.is_empty() {
            if !self.inflated.is_empty() {
                let length = self.inflated.len().min(output.len());
                self.inflated.copy_to_slice(&mut output[..length]);
                return Ok(length);
            }
            if self.take_inflated_members() {
                continue;
            }
            let step = codec.run(self.reader.fill_buf()?, output);
            self.reader.consume(step.read);
            self.member_output.end += step.written as u64;
            match step.ended {
                Ok(true) => {
                    self.member_start = self.position();
                    self.member_output.start = self.member_output.end;
                    codec.restart()?;
                }
                Ok(false) if step.read + step.written == 0 => self.recover(codec, "is truncated")?,
                Ok(false) => {}
                // The zstd crate gives no error code, only this text.
                Err(cause) if cause.contains("too much memory") => {
                    let is_first = self.member_start == 0;
                    self.recover(codec, LARGE_WINDOW)?;
                    self.is_over_limit |= is_first && self.member_start == self.input.len();
                }
                Err(cause) if self.member_output.is_empty() => {
                    self.recover(codec, &format!("is damaged ({cause})"))?
                }
                Err(cause) => {
                    let Range { start, end } = self.member_output;
                    let warning =
                        format!("the records at decompressed offsets {start} to {end} may be altered");
                    self.recover(codec, &format!("is damaged ({cause}), so {warning}"))?;
                }
            }
            if step.written > 0 {
                return Ok(step.written);
            }
        }
        Ok(0)
    }
}

impl Read for Decompressor {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let Some(mut codec) = self.codec.take() else { return self.reader.read(output) };
        let written = self.decompress(&mut codec, output);
        self.codec = Some(codec);
        written
    }
}

/// The dictionary at the start of a `.warc.zst`, which may itself be compressed; empty if none.
fn dictionary(input: &Span) -> io::Result<Vec<u8>> {
    let header = input.read_at(0, 8)?;
    let Some(length) = header.strip_prefix(DICTIONARY_MAGIC).and_then(|length| length.try_into().ok()) else {
        return Ok(Vec::new());
    };
    let stored = input.read_at(8, (u32::from_le_bytes(length) as usize).min(MAX_DICTIONARY_BYTES))?;
    if !stored.starts_with(ZSTD_MAGIC) {
        return Ok(stored.to_vec());
    }
    Ok(zstd::bulk::decompress(&stored, MAX_DICTIONARY_BYTES).unwrap_or_default())
}
