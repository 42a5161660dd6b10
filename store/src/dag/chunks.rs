//! Cutting a stream into the leaves of a file.

use std::io::{self, Read};

use bytes::Bytes;
use fastcdc::v2020::{FastCDC, Normalization};

use crate::MAX_BLOCK_BYTES;

// These sizes decide CIDs, so they are part of the format.
const MIN_CHUNK_BYTES: usize = 64 << 10;
const AVERAGE_CHUNK_BYTES: usize = 256 << 10;
const MAX_CHUNK_BYTES: usize = 512 << 10;
const FIXED_CHUNK_BYTES: usize = 1 << 20;
/// A multiple of the fixed size, so that fixed chunks leave no tail to copy.
const READ_BYTES: usize = 4 * FIXED_CHUNK_BYTES;

/// Where a file of over 1 MiB is cut. A smaller one is never cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chunker {
    /// Where its content says, so that an insertion changes only the chunks around it.
    ByContent,
    /// After each MiB, as the profile `unixfs-v1-2025` has it.
    Fixed,
}

impl Chunker {
    /// The chunks of `input`; none if it is empty.
    pub fn chunks<R: Read>(self, input: R) -> Chunks<R> {
        Chunks { chunker: self, input: Some(input), uncut: Bytes::new(), has_cut: false }
    }

    /// The chunks of `data`, without copying it.
    pub(super) fn chunks_of(self, data: Bytes) -> Chunks<io::Empty> {
        Chunks { chunker: self, input: None, uncut: data, has_cut: false }
    }

    fn longest(self) -> usize {
        match self {
            Self::ByContent => MAX_CHUNK_BYTES,
            Self::Fixed => FIXED_CHUNK_BYTES,
        }
    }

    fn first_length(self, data: &[u8]) -> usize {
        if self == Self::Fixed {
            return data.len().min(FIXED_CHUNK_BYTES);
        }
        let level = Normalization::Level1;
        FastCDC::with_level(data, MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES, level)
            .cut(0, data.len())
            .1
    }
}

/// The chunks of a stream. They do not depend on how its bytes arrive.
pub struct Chunks<R> {
    chunker: Chunker,
    /// `None` once it has ended.
    input: Option<R>,
    uncut: Bytes,
    has_cut: bool,
}

impl<R: Read> Chunks<R> {
    pub(super) fn next_buffered(&mut self) -> Option<Bytes> {
        let length = match self.uncut.len() {
            0 => return None,
            whole if !self.has_cut && whole <= MAX_BLOCK_BYTES => whole,
            _ => self.chunker.first_length(&self.uncut),
        };
        self.has_cut = true;
        Some(self.uncut.split_to(length))
    }

    fn fill(&mut self) -> io::Result<()> {
        let Some(input) = &mut self.input else { return Ok(()) };
        // Most files are small, so only one that has proved large gets a whole buffer at once.
        let mut buffer = Vec::with_capacity(if self.has_cut { self.uncut.len() + READ_BYTES } else { 0 });
        buffer.extend_from_slice(&self.uncut);
        if input.take(READ_BYTES as u64).read_to_end(&mut buffer)? < READ_BYTES {
            self.input = None;
        }
        self.uncut = buffer.into();
        Ok(())
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.uncut.len() < self.chunker.longest()
            && let Err(error) = self.fill()
        {
            return Some(Err(error));
        }
        self.next_buffered().map(Ok)
    }
}
