//! A pack's table of contents, which lets the index be rebuilt without decompressing anything.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut};

use super::{Effort, Frame};
use crate::block::key_of;
use crate::{Codec, Error, IoContext, Result, short_key};

const SKIPPABLE_MAGIC: u32 = 0x184D_2A57;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
const TAG: &[u8; 4] = b"WCPK";
const VERSION: u32 = 1;
/// Gives each frame's effort too. It is written only where that is not the same as in version 1.
const VERSION_WITH_EFFORT: u32 = 2;
const NONCE_BYTES: usize = 16;
/// The checksum, the table's length and the tag.
const FOOTER_BYTES: usize = 8 + 4 + 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FrameEntry {
    pub offset: u32,
    pub length: u32,
    /// The size of the frame's raw blocks: content, as opposed to the nodes that link it.
    pub raw_block_bytes: u32,
    /// The short key of each block.
    pub keys: Vec<u64>,
    pub effort: Effort,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    pub frames: Vec<FrameEntry>,
}

impl Contents {
    /// The whole skippable frame.
    pub fn encode(&self, nonce: [u8; NONCE_BYTES]) -> Vec<u8> {
        let mut table = Vec::new();
        let has_effort = self.frames.iter().any(|frame| frame.effort != Effort::Fast);
        table.put_u32_le(if has_effort { VERSION_WITH_EFFORT } else { VERSION });
        table.put_slice(&nonce);
        for frame in &self.frames {
            for field in [frame.offset, frame.length, frame.raw_block_bytes, frame.keys.len() as u32] {
                table.put_u32_le(field);
            }
            frame.keys.iter().for_each(|key| table.put_u64(*key));
            table.extend(has_effort.then_some(u8::from(frame.effort == Effort::High)));
        }
        let mut frame = Vec::with_capacity(table.len() + 8 + FOOTER_BYTES);
        frame.put_u32_le(SKIPPABLE_MAGIC);
        frame.put_u32_le((table.len() + FOOTER_BYTES) as u32);
        frame.put_slice(&table);
        frame.put_slice(&checksum(&table));
        frame.put_u32_le(table.len() as u32);
        frame.put_slice(TAG);
        frame
    }

    /// Reads the table of the pack at `path`, or makes one from the frames if it is damaged.
    pub fn read(path: &Path) -> Result<Self> {
        let table = read_table(path).context("read", path)?;
        let mut table = table.as_slice();
        match table.try_get_u32_le() {
            Ok(version @ (VERSION | VERSION_WITH_EFFORT)) => {
                if let Some(contents) = Self::decode(table, version == VERSION_WITH_EFFORT) {
                    return Ok(contents);
                }
            }
            Ok(version) => {
                return Err(Error::Version { what: path.display().to_string(), version: version.into() });
            }
            Err(_) => {}
        }
        Ok(Self::from_frames(&fs::read(path).context("read", path)?))
    }

    /// Whether the pack at `path` ends in a table that is intact.
    pub fn is_stored_in(path: &Path) -> std::io::Result<bool> {
        Ok(!read_table(path)?.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().flat_map(|frame| frame.keys.iter().copied())
    }

    pub fn decode(table: &[u8], has_effort: bool) -> Option<Self> {
        let mut table = table.get(NONCE_BYTES..)?;
        let mut frames = Vec::new();
        while !table.is_empty() {
            let mut field = || table.try_get_u32_le().ok();
            let (offset, length, raw_block_bytes, count) = (field()?, field()?, field()?, field()?);
            let keys = (0..count).map(|_| table.try_get_u64().ok()).collect::<Option<_>>()?;
            let effort =
                if has_effort && table.try_get_u8().ok()? == 1 { Effort::High } else { Effort::Fast };
            frames.push(FrameEntry { offset, length, raw_block_bytes, keys, effort });
        }
        Some(Self { frames })
    }

    pub fn from_frames(pack: &[u8]) -> Self {
        let mut frames = Vec::new();
        let mut covered = 0;
        for offset in memchr::memmem::find_iter(pack, &ZSTD_MAGIC).take_while(|at| *at < u32::MAX as usize) {
            if offset < covered {
                continue;
            }
            let Ok(length) = zstd::zstd_safe::find_frame_compressed_size(&pack[offset..]) else { continue };
            let mut entry = FrameEntry {
                offset: offset as u32,
                length: length as u32,
                raw_block_bytes: 0,
                keys: Vec::new(),
                effort: Effort::Fast,
            };
            for block in Frame::decode(&pack[offset..offset + length]).intact_blocks() {
                entry.keys.push(key_of(block.cid()));
                if Codec::of(block.cid()) == Some(Codec::Raw) {
                    entry.raw_block_bytes += block.data().len() as u32;
                }
            }
            if !entry.keys.is_empty() {
                covered = offset + length;
                frames.push(entry);
            }
        }
        Self { frames }
    }
}

/// The table's bytes; none if its footer or checksum is wrong.
fn read_table(path: &Path) -> std::io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let Some(footer_at) = file.metadata()?.len().checked_sub(FOOTER_BYTES as u64) else {
        return Ok(Vec::new());
    };
    let mut footer = [0; FOOTER_BYTES];
    file.read_exact_at(&mut footer, footer_at)?;
    let length = (&footer[8..]).get_u32_le();
    let Some(table_at) = footer_at.checked_sub(length.into()).filter(|_| footer.ends_with(TAG)) else {
        return Ok(Vec::new());
    };
    let mut table = vec![0; length as usize];
    file.read_exact_at(&mut table, table_at)?;
    Ok(if footer.starts_with(&checksum(&table)) { table } else { Vec::new() })
}

fn checksum(table: &[u8]) -> [u8; 8] {
    short_key(blake3::hash(table).as_bytes()).to_be_bytes()
}
