//! A zstd dictionary: text that the frames of one site are compressed against.

use std::collections::HashSet;
use std::io;

use bytes::Buf;
use fastcdc::v2020::FastCDC;

use super::{Effort, compression};
use crate::short_key;

/// An empty section, which no frame of blocks starts with. It also keeps zstd from taking a page's first bytes
/// for the header of a trained dictionary.
const MARK: u8 = 0;
/// The least, usual and greatest size of the passages that are told apart.
const PASSAGE_BYTES: (usize, usize, usize) = (64, 256, 1024);

pub(crate) struct Dictionary {
    /// As zstd takes it: the mark, the list of samples, and the text.
    pub content: Vec<u8>,
    /// As a pack holds it.
    pub compressed: Vec<u8>,
    /// The short keys of the blocks that the text is from. When one of those goes, so must the dictionary.
    pub samples: Vec<u64>,
}

impl Dictionary {
    pub fn new(content: Vec<u8>, effort: Effort) -> io::Result<Self> {
        let compressed = compression::compress(&content, effort.level(), None)?;
        Self::decode(compressed).filter(|it| it.content == content).ok_or_else(compression::did_not_read_back)
    }

    /// `None` if the frame is damaged, or holds blocks.
    pub fn decode(compressed: Vec<u8>) -> Option<Self> {
        let content = compression::decompress(&compressed, &[]).ok()?;
        let mut list = content.strip_prefix(&[MARK]).filter(|_| compression::has_checksum(&compressed))?;
        let samples =
            (0..list.try_get_u32_le().ok()?).map(|_| list.try_get_u64().ok()).collect::<Option<_>>()?;
        Some(Self { content, compressed, samples })
    }
}

/// Collects a dictionary's text: the passages of some blocks, each passage once. On news pages this does better
/// than zstd's trainer, in a small part of its time.
#[derive(Default)]
pub(crate) struct Sampler {
    text: Vec<u8>,
    passages: HashSet<u64>,
    samples: Vec<u64>,
}

impl Sampler {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn add(&mut self, key: u64, data: &[u8], max_bytes: usize) {
        let (before, (least, usual, greatest)) = (self.text.len(), PASSAGE_BYTES);
        for chunk in FastCDC::new(data, least, usual, greatest) {
            if self.text.len() >= max_bytes {
                break;
            }
            let passage = &data[chunk.offset..][..chunk.length];
            if self.passages.insert(short_key(blake3::hash(passage).as_bytes())) {
                self.text.extend_from_slice(passage);
            }
        }
        self.samples.extend((self.text.len() > before).then_some(key));
    }

    pub fn content(&self) -> Vec<u8> {
        let keys = Vec::from_iter(self.samples.iter().flat_map(|key| key.to_be_bytes()));
        [&[MARK][..], &(self.samples.len() as u32).to_le_bytes(), &keys, &self.text].concat()
    }
}
