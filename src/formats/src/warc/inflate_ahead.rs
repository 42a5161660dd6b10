//! Inflating the gzip members of one file on several cores.
//!
//! Where a member starts is known only when the one before it has ended. So each section of the file is inflated from
//! the first place that looks like a member, and the result is used only if the reader arrives at such a place. All
//! else, and all damage, is left to the reader, so the stream does not depend on the number of threads.

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::mpsc::{Receiver, sync_channel};

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};

use super::Span;

pub(super) const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];
pub(super) const SECTION_BYTES: u64 = 256 << 10;
/// A member that would take a section's output past this is left to the reader.
const MAX_OUTPUT_BYTES: usize = 4 << 20;
const MAX_FALSE_STARTS: usize = 4;
const MAX_SECTIONS_AHEAD: usize = 12;

/// Members that follow each other, and that all passed their checksums.
#[derive(Default)]
struct Members {
    /// Where each starts in the input, and in `output`.
    starts: Vec<(u64, usize)>,
    end: u64,
    output: Bytes,
}

pub(super) struct InflateAhead {
    input: Span,
    sections_ahead: usize,
    /// The section that the reader is in, and its members.
    current: Option<(u64, Members)>,
    coming: VecDeque<(u64, Receiver<Members>)>,
}

impl InflateAhead {
    pub fn new(input: Span, threads: usize) -> Self {
        Self {
            input,
            sections_ahead: threads.min(MAX_SECTIONS_AHEAD),
            current: None,
            coming: VecDeque::new(),
        }
    }

    /// The content of some members from `offset` on, and the offset after them.
    pub fn members_at(&mut self, offset: u64) -> Option<(Bytes, u64)> {
        let section = offset / SECTION_BYTES;
        if self.current.as_ref().is_none_or(|(current, _)| *current != section) {
            self.coming.retain(|(coming, _)| *coming >= section);
            self.start_from(section);
            self.current = self.coming.pop_front().and_then(|(it, result)| Some((it, result.recv().ok()?)));
        }
        let (_, members) = self.current.as_ref()?;
        let (_, start) = members.starts.iter().find(|(start, _)| *start == offset)?;
        Some((members.output.slice(start..), members.end))
    }

    fn start_from(&mut self, first: u64) {
        let next = self.coming.back().map_or(first, |(last, _)| last + 1);
        let end = self.input.len().div_ceil(SECTION_BYTES).min(first + 1 + self.sections_ahead as u64);
        for section in next..end {
            let (input, (sender, result)) = (self.input.clone(), sync_channel(1));
            // If the input cannot be read, the reader meets that itself.
            rayon::spawn(move || _ = sender.send(inflate_section(&input, section).unwrap_or_default()));
            self.coming.push_back((section, result));
        }
    }
}

fn inflate_section(input: &Span, section: u64) -> Option<Members> {
    let (start, mut reader) = (section * SECTION_BYTES, input.reader());
    reader.move_to(start);
    let candidates = memchr::memmem::find_iter(reader.fill_buf().ok()?, GZIP_MAGIC);
    let candidates = Vec::from_iter(candidates.take(MAX_FALSE_STARTS).map(|at| start + at as u64));
    candidates.into_iter().find_map(|mut end| {
        let (mut starts, mut output) = (Vec::new(), Vec::new());
        reader.move_to(end);
        while end < start + SECTION_BYTES {
            let before = output.len();
            if !inflate_member(&mut reader, &mut output) {
                output.truncate(before);
                break;
            }
            starts.push((std::mem::replace(&mut end, reader.position()), before));
        }
        (!starts.is_empty()).then(|| Members { starts, end, output: output.into() })
    })
}

/// Whether a whole, sound member was added to `output`. It is the reader's own decoder, so both accept the same.
fn inflate_member(reader: &mut impl BufRead, output: &mut Vec<u8>) -> bool {
    let mut gzip = Decompress::new_gzip(15);
    while output.len() < MAX_OUTPUT_BYTES {
        let Ok(input) = reader.fill_buf() else { break };
        output.reserve(64 << 10);
        let (read, written) = (gzip.total_in(), gzip.total_out());
        let status = gzip.decompress_vec(input, output, FlushDecompress::None);
        reader.consume((gzip.total_in() - read) as usize);
        match status {
            Ok(Status::StreamEnd) => return true,
            Ok(_) if (gzip.total_in(), gzip.total_out()) != (read, written) => {}
            _ => break,
        }
    }
    false
}
