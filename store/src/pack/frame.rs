//! One zstd frame of CAR sections.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use crate::block::{MAX_FOREIGN_BLOCK_BYTES, key_of};
use crate::dag::car;
use crate::{Block, Cid, Codec};

/// No frame is larger, compressed or not.
pub(super) const MAX_FRAME_BYTES: usize = 2 * MAX_FOREIGN_BLOCK_BYTES;

/// Where a zstd frame says whether it ends in a checksum, by RFC 8878.
const DESCRIPTOR: usize = 4;
const HAS_CHECKSUM: u8 = 1 << 2;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// How hard a frame is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Effort {
    /// For all that is written while someone waits.
    #[default]
    Fast,
    /// For `gc --compress`.
    High,
}

impl Effort {
    fn level(self) -> i32 {
        if self == Self::Fast { 3 } else { 17 }
    }

    /// Neighbouring pages compress against each other, while a read must decompress the whole frame.
    fn frame_bytes(self) -> usize {
        if self == Self::Fast { 256 << 10 } else { 1 << 20 }
    }
}

#[derive(Default)]
pub(crate) struct FrameBuilder {
    effort: Effort,
    sections: Vec<u8>,
    read_back: Vec<u8>,
    keys: Vec<u64>,
    raw_block_bytes: u32,
}

pub(crate) struct SealedFrame {
    pub compressed: Vec<u8>,
    pub keys: Vec<u64>,
    pub raw_block_bytes: u32,
    pub effort: Effort,
}

impl FrameBuilder {
    pub fn new(effort: Effort) -> Self {
        Self { effort, ..Self::default() }
    }

    pub fn push(&mut self, block: &Block) {
        car::push_section(&mut self.sections, block);
        self.keys.push(key_of(block.cid()));
        if Codec::of(block.cid()) == Some(Codec::Raw) {
            self.raw_block_bytes += block.data().len() as u32;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.sections.len() >= self.effort.frame_bytes()
    }

    /// Compresses the frame and empties the builder. The result is decompressed and compared first,
    /// so that a fault in the compressor or in memory cannot reach the disk unnoticed.
    pub fn seal(&mut self) -> io::Result<SealedFrame> {
        let compressed = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(self.effort.level())?;
            compressor.include_checksum(true)?;
            compressor.compress(&self.sections)
        })?;
        self.read_back.clear();
        self.read_back.reserve(self.sections.len());
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(&compressed, &mut self.read_back))?;
        if self.read_back != self.sections {
            return Err(io::Error::other("compressed data did not read back; test this machine's memory"));
        }
        self.sections.clear();
        Ok(SealedFrame {
            compressed,
            keys: std::mem::take(&mut self.keys),
            raw_block_bytes: std::mem::take(&mut self.raw_block_bytes),
            effort: self.effort,
        })
    }
}

/// As much of a frame as can be read. Nothing in it has been checked against its hash.
#[derive(Default)]
pub(crate) struct Frame {
    data: Bytes,
    keys: Vec<u64>,
    sections: Vec<Range<usize>>,
    /// Whether it matches its zstd checksum, and so is as it was written.
    pub has_valid_checksum: bool,
}

impl Frame {
    /// Damage is not an error here: each block's hash decides, so a flipped bit costs only the
    /// blocks that it reaches.
    pub fn decode(compressed: &[u8]) -> Self {
        let whole = decompress(compressed);
        let has_valid_checksum =
            whole.is_ok() && compressed.get(DESCRIPTOR).is_some_and(|flags| flags & HAS_CHECKSUM != 0);
        let data = Bytes::from(whole.unwrap_or_else(|_| salvage(compressed)));
        let mut frame = Self { data: data.clone(), has_valid_checksum, ..Self::default() };
        let mut at = 0;
        while let Ok((length, rest)) = unsigned_varint::decode::usize(&data[at..]) {
            let Some(section) = rest.get(..length) else { break };
            let start = data.len() - rest.len();
            at = start + length;
            if let Ok(cid) = Cid::read_bytes(section) {
                frame.keys.push(key_of(&cid));
                frame.sections.push(start..at);
            }
        }
        frame
    }

    pub fn size(&self) -> usize {
        self.data.len() + size_of_val(&self.keys[..]) + size_of_val(&self.sections[..])
    }

    /// The bytes stored under the same hash as `cid`, whatever the codec.
    pub fn find(&self, cid: &Cid) -> Option<Bytes> {
        let wanted = key_of(cid);
        (self.keys.iter().zip(&self.sections))
            .filter(|(key, _)| **key == wanted)
            .filter_map(|(_, range)| self.section(range))
            .find_map(|(stored, data)| (stored.hash() == cid.hash()).then_some(data))
    }

    /// The blocks that match their hashes.
    pub fn intact_blocks(&self) -> impl Iterator<Item = Block> {
        (self.sections.iter().filter_map(|range| self.section(range)))
            .filter_map(|(cid, data)| Block::verified(cid, data).ok())
    }

    fn section(&self, range: &Range<usize>) -> Option<(Cid, Bytes)> {
        let mut section = &self.data[range.clone()];
        let cid = Cid::read_bytes(&mut section).ok()?;
        Some((cid, self.data.slice_ref(section)))
    }
}

fn decompress(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let declared = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
    let capacity = declared.unwrap_or(0).min(MAX_FRAME_BYTES as u64) as usize;
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(compressed, capacity))
}

/// Streaming keeps what comes before the damage, and without the checksum often what comes after.
fn salvage(compressed: &[u8]) -> Vec<u8> {
    let (mut unchecked, mut salvaged) = (compressed.to_vec(), Vec::new());
    unchecked.iter_mut().skip(DESCRIPTOR).take(1).for_each(|flags| *flags &= !HAS_CHECKSUM);
    if let Ok(stream) = zstd::Decoder::with_buffer(&unchecked[..]) {
        _ = stream.single_frame().take(MAX_FRAME_BYTES as u64).read_to_end(&mut salvaged);
    }
    salvaged
}
