//! The calls to zstd, with one context for each thread.

use std::cell::RefCell;
use std::io::{self, Read};

use zstd::bulk::Compressor;
use zstd::dict::EncoderDictionary;
use zstd::zstd_safe::{self, DCtx};

use crate::block::MAX_FOREIGN_BLOCK_BYTES;

/// No frame is larger, compressed or not.
pub(super) const MAX_FRAME_BYTES: usize = 2 * MAX_FOREIGN_BLOCK_BYTES;

/// Where a zstd frame says whether it ends in a checksum, by RFC 8878.
const DESCRIPTOR: usize = 4;
const HAS_CHECKSUM: u8 = 1 << 2;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

/// How hard a frame is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Effort {
    /// For all that is written while someone waits.
    #[default]
    Fast = 0,
    /// For `gc --compress`.
    High = 1,
    /// For what is compressed already, such as images and video. Only long repeats are looked for.
    Least = 2,
}

impl Effort {
    pub fn level(self) -> i32 {
        match self {
            Self::Fast => 3,
            Self::High => 19,
            Self::Least => -20,
        }
    }

    /// Neighbouring pages compress against each other, while a read must decompress the whole frame.
    pub fn frame_bytes(self) -> usize {
        if self == Self::High { 1 << 20 } else { 256 << 10 }
    }

    pub fn dictionary_bytes(self) -> usize {
        if self == Self::High { 1 << 20 } else { 256 << 10 }
    }
}

/// With a `dictionary`, its level counts.
pub(crate) fn compress(
    data: &[u8],
    level: i32,
    dictionary: Option<&EncoderDictionary>,
) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(level)?;
        compressor.include_checksum(true)?;
        let Some(dictionary) = dictionary else { return compressor.compress(data) };
        let mut compressed = Vec::with_capacity(zstd_safe::compress_bound(data.len()));
        let size = compressor.context_mut().compress_with_cdict(&mut compressed, data, dictionary.as_cdict());
        size.map(|_| compressed).map_err(zstd_error)
    })
}

pub(super) fn decompress(compressed: &[u8], dictionary: &[u8]) -> io::Result<Vec<u8>> {
    let declared = zstd_safe::get_frame_content_size(compressed).ok().flatten();
    let mut data = Vec::with_capacity(declared.unwrap_or(0).min(MAX_FRAME_BYTES as u64) as usize);
    decompress_into(&mut data, compressed, dictionary).map(|()| data)
}

/// `data` must have the capacity for all of it.
pub(super) fn decompress_into(data: &mut Vec<u8>, compressed: &[u8], dictionary: &[u8]) -> io::Result<()> {
    let size = DECOMPRESSOR.with_borrow_mut(|it| it.decompress_using_dict(data, compressed, dictionary));
    size.map(drop).map_err(zstd_error)
}

/// Streaming keeps what comes before the damage, and without the checksum often what comes after.
pub(super) fn salvage(compressed: &[u8], dictionary: &[u8]) -> Vec<u8> {
    let (mut unchecked, mut salvaged) = (compressed.to_vec(), Vec::new());
    unchecked.iter_mut().skip(DESCRIPTOR).take(1).for_each(|flags| *flags &= !HAS_CHECKSUM);
    if let Ok(stream) = zstd::Decoder::with_dictionary(&unchecked[..], dictionary) {
        _ = stream.single_frame().take(MAX_FRAME_BYTES as u64).read_to_end(&mut salvaged);
    }
    salvaged
}

pub(super) fn has_checksum(compressed: &[u8]) -> bool {
    compressed.get(DESCRIPTOR).is_some_and(|flags| flags & HAS_CHECKSUM != 0)
}

pub(super) fn did_not_read_back() -> io::Error {
    io::Error::other("compressed data did not read back; test this machine's memory")
}

/// Whether all byte values are about equally common in samples of `data`. A media type would not tell: it is often
/// wrong, a page may be sent gzipped, and a block from a peer has none.
pub(crate) fn is_incompressible(data: &[u8]) -> bool {
    const RUNS: usize = 16;
    const RUN_BYTES: usize = 64;
    if data.len() < RUNS * RUN_BYTES {
        return false;
    }
    let mut counts = [0usize; 256];
    for run in data.chunks_exact(data.len() / RUNS).take(RUNS) {
        run[run.len() - RUN_BYTES..].iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    }
    // In random data one pair of bytes in 256 is equal. In text it is one in 30 or more.
    let equal_pairs: usize = counts.iter().map(|count| count * count.saturating_sub(1)).sum();
    equal_pairs * 220 < (RUNS * RUN_BYTES).pow(2)
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
