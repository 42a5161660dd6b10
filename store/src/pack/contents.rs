//! A pack's table of contents, which lets the index be rebuilt without decompressing anything.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut};

use super::pointer::{POINTER_BYTES, decode_pointer};
use super::{Dictionary, Effort, Frame, Section};
use crate::block::key_of;
use crate::{Error, IoContext, Result, short_key};

/// The site of a frame whose blocks are not pages, and so get no dictionary.
pub(crate) const NO_SITE: u32 = 0;
/// The site of a frame whose blocks are from several sites, or from unknown ones.
pub(crate) const ANY_SITE: u32 = 1;

const SKIPPABLE_MAGIC: u32 = 0x184D_2A57;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
const TAG: &[u8; 4] = b"WCPK";
const VERSION: u32 = 2;
const NONCE_BYTES: usize = 16;
/// The checksum, the table's length and the tag.
const FOOTER_BYTES: usize = 8 + 4 + 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameEntry {
    pub offset: u32,
    pub length: u32,
    /// The size of the frame's raw blocks: content, as opposed to the nodes that link it.
    pub raw_block_bytes: u32,
    /// The short key of each block.
    pub keys: Vec<u64>,
    pub effort: Effort,
    /// The start of the hash of its blocks' site, so that a rewrite can keep a site's pages together.
    pub site: u32,
    /// Its place among the pack's dictionaries.
    pub dictionary: Option<u32>,
    /// Each block that is a delta: its place in `keys`, and the short key of its base.
    pub deltas: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DictionaryEntry {
    /// It is stored twice, since many frames are lost with it.
    pub offsets: [u32; 2],
    pub length: u32,
    pub samples: Vec<u64>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    pub dictionaries: Vec<DictionaryEntry>,
    pub frames: Vec<FrameEntry>,
}

impl FrameEntry {
    pub fn add(&mut self, section: &Section) {
        self.deltas.extend(section.base.map(|base| (self.keys.len() as u32, key_of(&base))));
        self.keys.push(section.key());
        self.raw_block_bytes = self.raw_block_bytes.saturating_add(section.raw_block_bytes());
    }

    /// The short key of each block, and of its base if it is a delta.
    pub fn blocks(&self) -> impl Iterator<Item = (u64, Option<u64>)> {
        let mut deltas = self.deltas.iter().peekable();
        (0..)
            .zip(&self.keys)
            .map(move |(position, key)| (*key, deltas.next_if(|it| it.0 == position).map(|it| it.1)))
    }

    fn encode(&self, table: &mut Vec<u8>) {
        [self.offset, self.length, self.raw_block_bytes]
            .into_iter()
            .for_each(|field| table.put_u32_le(field));
        put_keys(table, &self.keys);
        let dictionary = self.dictionary.map_or(0, |place| place + 1);
        for field in [self.effort as u32, self.site, dictionary, self.deltas.len() as u32] {
            table.put_u32_le(field);
        }
        for (position, base) in &self.deltas {
            table.put_u32_le(*position);
            table.put_u64(*base);
        }
    }

    fn decode(table: &mut &[u8], version: u32) -> Option<Self> {
        let ([offset, length, raw_block_bytes], keys) = (get_fields(table)?, get_keys(table)?);
        let entry = Self { offset, length, raw_block_bytes, keys, site: ANY_SITE, ..Self::default() };
        if version == 1 {
            return Some(entry);
        }
        let [effort, site, dictionary, count] = get_fields(table)?;
        let effort =
            [Effort::Fast, Effort::High, Effort::Least].into_iter().find(|it| *it as u32 == effort)?;
        let deltas = (0..count).map(|_| table.try_get_u32_le().ok().zip(table.try_get_u64().ok()));
        Some(Self {
            effort,
            site,
            dictionary: dictionary.checked_sub(1),
            deltas: deltas.collect::<Option<_>>()?,
            ..entry
        })
    }
}

impl Contents {
    /// The whole skippable frame.
    pub fn encode(&self, nonce: [u8; NONCE_BYTES]) -> Vec<u8> {
        let mut table = Vec::new();
        table.put_u32_le(VERSION);
        table.put_slice(&nonce);
        table.put_u32_le(self.dictionaries.len() as u32);
        for DictionaryEntry { offsets: [first, second], length, samples } in &self.dictionaries {
            [first, second, length].into_iter().for_each(|field| table.put_u32_le(*field));
            put_keys(&mut table, samples);
        }
        self.frames.iter().for_each(|frame| frame.encode(&mut table));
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
        match Self::read_stored(path)? {
            Some(contents) => Ok(contents),
            None => Ok(Self::from_frames(&fs::read(path).context("read", path)?)),
        }
    }

    /// The table of the pack at `path`, if it is intact.
    pub fn read_stored(path: &Path) -> Result<Option<Self>> {
        let table = read_table(path).context("read", path)?;
        let mut table = table.as_slice();
        match table.try_get_u32_le() {
            Ok(version @ (1 | VERSION)) => Ok(Self::decode(table, version)),
            Ok(version) => Err(Error::Version { what: path.display().to_string(), version: version.into() }),
            Err(_) => Ok(None),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().flat_map(|frame| frame.keys.iter().copied())
    }

    /// As [`FrameEntry::blocks`], for all frames.
    pub fn blocks(&self) -> impl Iterator<Item = (u64, Option<u64>)> {
        self.frames.iter().flat_map(FrameEntry::blocks)
    }

    /// The short key of each delta's base.
    pub fn bases(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().flat_map(|frame| frame.deltas.iter().map(|(_, base)| *base))
    }

    /// The short keys of the blocks that the dictionaries have text from.
    pub fn samples(&self) -> impl Iterator<Item = u64> {
        self.dictionaries.iter().flat_map(|dictionary| dictionary.samples.iter().copied())
    }

    pub fn dictionary_of(&self, frame: &FrameEntry) -> Option<&DictionaryEntry> {
        self.dictionaries.get(frame.dictionary? as usize)
    }

    pub fn decode(table: &[u8], version: u32) -> Option<Self> {
        let (table, mut contents) = (&mut table.get(NONCE_BYTES..)?, Self::default());
        let [dictionaries] = if version == 1 { [0] } else { get_fields(table)? };
        for _ in 0..dictionaries {
            let ([first, second, length], samples) = (get_fields(table)?, get_keys(table)?);
            contents.dictionaries.push(DictionaryEntry { offsets: [first, second], length, samples });
        }
        while !table.is_empty() {
            contents.frames.push(FrameEntry::decode(table, version)?);
        }
        Some(contents)
    }

    pub fn from_frames(pack: &[u8]) -> Self {
        let (mut contents, mut dictionaries, mut covered) = (Self::default(), Vec::<Dictionary>::new(), 0);
        for start in memchr::memmem::find_iter(pack, &ZSTD_MAGIC).take_while(|at| *at < i32::MAX as usize) {
            if start < covered {
                continue;
            }
            let Ok(length) = zstd::zstd_safe::find_frame_compressed_size(&pack[start..]) else { continue };
            let (compressed, end) = (&pack[start..start + length], start + length);
            let pointer = start.checked_sub(POINTER_BYTES).and_then(|at| decode_pointer(&pack[at..]));
            let place =
                pointer.and_then(|(at, _)| contents.dictionaries.iter().position(|it| it.offsets[0] == at));
            let frame = Frame::decode(compressed, place.map_or(&[], |place| &dictionaries[place].content));
            let offset = (start - place.map_or(0, |_| POINTER_BYTES)) as u32;
            let (length, dictionary) = (end as u32 - offset, place.map(|place| place as u32));
            let mut entry =
                FrameEntry { offset, length, dictionary, site: ANY_SITE, ..FrameEntry::default() };
            // A delta cannot be hashed without its base.
            let is_intact = |it: &Section| {
                if it.base.is_some() { frame.has_valid_checksum } else { it.whole_block().is_some() }
            };
            frame.sections().filter(is_intact).for_each(|section| entry.add(&section));
            if !entry.keys.is_empty() {
                contents.frames.push(entry);
            } else if let Some(dictionary) = Dictionary::decode(compressed.to_vec()) {
                let samples = dictionary.samples.clone();
                contents.dictionaries.push(DictionaryEntry { offsets: [offset; 2], length, samples });
                dictionaries.push(dictionary);
            } else {
                continue;
            }
            covered = end;
        }
        contents
    }
}

fn put_keys(table: &mut Vec<u8>, keys: &[u64]) {
    table.put_u32_le(keys.len() as u32);
    keys.iter().for_each(|key| table.put_u64(*key));
}

fn get_keys(table: &mut &[u8]) -> Option<Vec<u64>> {
    (0..table.try_get_u32_le().ok()?).map(|_| table.try_get_u64().ok()).collect()
}

fn get_fields<const N: usize>(table: &mut &[u8]) -> Option<[u32; N]> {
    (table.len() >= N * size_of::<u32>()).then(|| [(); N].map(|()| table.get_u32_le()))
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
