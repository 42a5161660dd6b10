//! Gathering sections, and compressing them into a frame.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use zstd::dict::EncoderDictionary;

use super::{Dictionary, Effort, FrameEntry, Section, compression};

/// A delta is mostly new text, which takes longer to decompress than markup does.
const DELTA_WEIGHT: usize = 3;
/// Bounds what damage to one frame can take.
const MAX_BLOCKS: usize = 2048;

thread_local! {
    static READ_BACK: RefCell<Vec<u8>> = RefCell::default();
}

/// A dictionary with zstd's tables for searching it.
pub(crate) struct PreparedDictionary {
    pub dictionary: Arc<Dictionary>,
    pub tables: EncoderDictionary<'static>,
}

pub(crate) struct FrameBuilder {
    sections: Vec<u8>,
    /// Where the data of each section lies.
    ranges: Vec<Range<usize>>,
    weight: usize,
    entry: FrameEntry,
}

pub(crate) struct SealedFrame {
    pub compressed: Vec<u8>,
    pub dictionary: Option<Arc<Dictionary>>,
    /// Its place in the pack is still to be filled in.
    pub entry: FrameEntry,
}

impl FrameBuilder {
    pub fn new(effort: Effort, site: u32) -> Self {
        let entry = FrameEntry { effort, site, ..FrameEntry::default() };
        Self { sections: Vec::new(), ranges: Vec::new(), weight: 0, entry }
    }

    pub fn push(&mut self, section: &Section) {
        let start = self.sections.len();
        section.encode(&mut self.sections);
        let end = self.sections.len();
        self.ranges.push(end - section.data.len()..end);
        self.weight += (end - start) * if section.base.is_some() { DELTA_WEIGHT } else { 1 };
        self.entry.add(section);
    }

    pub fn has_room_for(&self, other: &Self) -> bool {
        self.ranges.len() + other.ranges.len() <= MAX_BLOCKS
    }

    /// Takes over the sections of another frame.
    pub fn append(&mut self, other: Self) {
        let (offset, count) = (self.sections.len(), self.ranges.len() as u32);
        self.sections.extend_from_slice(&other.sections);
        self.ranges.extend(other.ranges.iter().map(|range| offset + range.start..offset + range.end));
        self.weight += other.weight;
        self.entry.keys.extend(other.entry.keys);
        self.entry.deltas.extend(other.entry.deltas.iter().map(|(position, base)| (count + position, *base)));
        self.entry.raw_block_bytes += other.entry.raw_block_bytes;
    }

    pub fn entry(&self) -> &FrameEntry {
        &self.entry
    }

    pub fn bytes(&self) -> &[u8] {
        &self.sections
    }

    /// The short key and the data of each section.
    pub fn blocks(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.entry.keys.iter().zip(&self.ranges).map(|(key, range)| (*key, &self.sections[range.clone()]))
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.weight >= self.entry.effort.frame_bytes() || self.ranges.len() >= MAX_BLOCKS
    }

    /// Compresses the frame and empties the builder. The result is decompressed and compared first,
    /// so that a fault in the compressor or in memory cannot reach the disk unnoticed.
    pub fn seal(&mut self, prepared: Option<&PreparedDictionary>) -> io::Result<SealedFrame> {
        let FrameEntry { effort, site, .. } = self.entry;
        let compressed =
            compression::compress(&self.sections, effort.level(), prepared.map(|it| &it.tables))?;
        let dictionary = prepared.map(|it| it.dictionary.clone());
        READ_BACK.with_borrow_mut(|read| {
            read.clear();
            read.reserve(self.sections.len());
            compression::decompress_into(
                read,
                &compressed,
                dictionary.as_ref().map_or(&[], |it| &it.content),
            )?;
            if *read == self.sections { Ok(()) } else { Err(compression::did_not_read_back()) }
        })?;
        self.sections.clear();
        self.ranges.clear();
        self.weight = 0;
        let entry = std::mem::replace(&mut self.entry, FrameEntry { effort, site, ..FrameEntry::default() });
        Ok(SealedFrame { compressed, dictionary, entry })
    }
}
