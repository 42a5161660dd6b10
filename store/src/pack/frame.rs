//! Reading one zstd frame of sections.

use std::ops::Range;

use bytes::Bytes;

use super::{Section, compression};
use crate::Cid;
use crate::block::key_of;

/// As much of a frame as can be read. Nothing in it has been checked against its hash.
#[derive(Default)]
pub(crate) struct Frame {
    data: Bytes,
    keys: Vec<u64>,
    sections: Vec<Range<u32>>,
    /// Whether it matches its zstd checksum, and so is as it was written.
    pub has_valid_checksum: bool,
}

impl Frame {
    /// Damage is not an error here: each block's hash decides, so a flipped bit costs only the
    /// blocks that it reaches.
    pub fn decode(compressed: &[u8], dictionary: &[u8]) -> Self {
        let whole = compression::decompress(compressed, dictionary);
        let has_valid_checksum = whole.is_ok() && compression::has_checksum(compressed);
        let data = Bytes::from(whole.unwrap_or_else(|_| compression::salvage(compressed, dictionary)));
        let mut frame = Self { data: data.clone(), has_valid_checksum, ..Self::default() };
        let mut at = 0;
        while let Ok((length @ 1.., rest)) = unsigned_varint::decode::usize(&data[at..]) {
            let Some(section) = rest.get(..length) else { break };
            let start = data.len() - rest.len();
            at = start + length;
            if let Some(section) = Section::decode(data.slice_ref(section)) {
                frame.keys.push(section.key());
                frame.sections.push(start as u32..at as u32);
            }
        }
        frame
    }

    pub fn size(&self) -> usize {
        self.data.len() + size_of_val(&self.keys[..]) + size_of_val(&self.sections[..])
    }

    /// The sections that may be the block with the hash in `cid`.
    pub fn find(&self, cid: &Cid) -> impl Iterator<Item = Section> {
        self.with_key(key_of(cid)).filter(|section| section.may_be(cid))
    }

    pub fn with_key(&self, wanted: u64) -> impl Iterator<Item = Section> {
        let ranges = self.keys.iter().zip(&self.sections).filter(move |(key, _)| **key == wanted);
        ranges.filter_map(|(_, range)| self.section(range))
    }

    pub fn sections(&self) -> impl Iterator<Item = Section> {
        self.sections.iter().filter_map(|range| self.section(range))
    }

    fn section(&self, range: &Range<u32>) -> Option<Section> {
        Section::decode(self.data.slice(range.start as usize..range.end as usize))
    }
}
