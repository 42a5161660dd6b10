//! Packs: immutable files of zstd frames, which hold blocks whole or as deltas, and end in a table of contents.
//! `docs/reference/formats/packs.md` gives the layout.

pub(crate) mod compression;
mod contents;
pub(crate) mod delta;
mod dictionary;
mod frame;
mod frame_builder;
pub(crate) mod locations;
mod pointer;
mod reader;
mod section;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use compression::Effort;
pub(crate) use contents::{ANY_SITE, Contents, DictionaryEntry, FrameEntry, NO_SITE};
pub(crate) use dictionary::{Dictionary, Sampler};
pub(crate) use frame::Frame;
pub(crate) use frame_builder::{FrameBuilder, PreparedDictionary, SealedFrame};
pub(crate) use reader::{DictionaryCache, PackReader, StoredFrame};
pub(crate) use section::Section;

use crate::dag::car;
use crate::durable::{self, PendingFile};
use crate::{Cid, Error, IoContext, Result};

const SUFFIX: &str = ".car.zst";
/// A pack is sealed at this size, or at one of the two counts, which bound the writer's memory.
const FULL_BYTES: u32 = 128 << 20;
const FULL_BLOCKS: usize = 400_000;
const FULL_DICTIONARIES: usize = 64;
const WRITEBACK_BYTES: u32 = 2 << 20;
/// The empty identity CID. A CAR must name a root, and a pack has none.
const NO_ROOT: &str = "bafkqaaa";

/// The sorted file names of the packs in `folder`.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = durable::names_in(folder)?;
    names.retain(|name| name.ends_with(SUFFIX) && !name.starts_with('.'));
    Ok(names)
}

/// The name that a pack with these bytes should have.
pub(crate) fn name_of(hash: blake3::Hash) -> String {
    format!("{}{SUFFIX}", hash.to_hex())
}

/// `None` if the pack that was read is gone, since gc may remove one at any moment.
pub(crate) fn unless_gone<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some),
    }
}

/// A pack being written.
pub(crate) struct OpenPack {
    folder: PathBuf,
    pending: PendingFile,
    hasher: blake3::Hasher,
    length: u32,
    blocks: usize,
    contents: Contents,
    /// In the order of the table.
    dictionaries: Vec<Arc<Dictionary>>,
}

/// A pack that is durable under its final name.
pub(crate) struct SealedPack {
    pub name: String,
    pub contents: Contents,
    pub bytes: u64,
}

impl OpenPack {
    pub fn create(folder: &Path) -> Result<Self> {
        let mut pack = Self {
            folder: folder.to_owned(),
            pending: PendingFile::in_folder(folder)?,
            hasher: blake3::Hasher::new(),
            length: 0,
            blocks: 0,
            contents: Contents::default(),
            dictionaries: Vec::new(),
        };
        let no_root: Cid = NO_ROOT.parse().expect("a valid constant");
        let header = zstd::bulk::compress(&car::header(&[no_root])?, 1).context("write to", folder)?;
        pack.write(&header)?;
        Ok(pack)
    }

    pub fn append(&mut self, frame: SealedFrame) -> Result<()> {
        let SealedFrame { compressed, dictionary, mut entry } = frame;
        entry.dictionary = dictionary.map(|it| self.place_of(it)).transpose()?;
        entry.offset = self.length;
        if let Some(dictionary) = self.contents.dictionary_of(&entry) {
            self.write(&pointer::encode_pointer(dictionary.offsets[0], dictionary.length))?;
        }
        self.write(&compressed)?;
        entry.length = self.length - entry.offset;
        self.blocks += entry.keys.len();
        self.contents.frames.push(entry);
        Ok(())
    }

    /// Writes the dictionary's first copy, unless the pack has it.
    fn place_of(&mut self, dictionary: Arc<Dictionary>) -> Result<u32> {
        if let Some(place) = self.dictionaries.iter().position(|it| it.compressed == dictionary.compressed) {
            return Ok(place as u32);
        }
        let (length, samples) = (dictionary.compressed.len() as u32, dictionary.samples.clone());
        self.contents.dictionaries.push(DictionaryEntry { offsets: [self.length; 2], length, samples });
        self.write(&dictionary.compressed)?;
        self.dictionaries.push(dictionary);
        Ok(self.dictionaries.len() as u32 - 1)
    }

    pub fn len(&self) -> u32 {
        self.length
    }

    pub fn is_full(&self) -> bool {
        self.length >= FULL_BYTES
            || self.blocks >= FULL_BLOCKS
            || self.dictionaries.len() >= FULL_DICTIONARIES
    }

    pub fn seal(mut self) -> Result<SealedPack> {
        for (place, dictionary) in std::mem::take(&mut self.dictionaries).iter().enumerate() {
            self.contents.dictionaries[place].offsets[1] = self.length;
            self.write(&dictionary.compressed)?;
        }
        // The nonce makes every name unique, so gc can never remove a pack that was just rewritten.
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(io::Error::from).context("name a pack in", &self.folder)?;
        self.write(&self.contents.encode(nonce))?;
        let name = name_of(self.hasher.finalize());
        self.pending.publish(&self.folder.join(&name))?;
        Ok(SealedPack { name, contents: self.contents, bytes: self.length.into() })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.pending.write(bytes)?;
        let whole_steps = |length: u32| u64::from(length - length % WRITEBACK_BYTES);
        let part = whole_steps(self.length)..whole_steps(self.length + bytes.len() as u32);
        self.length += bytes.len() as u32;
        if !part.is_empty() {
            self.pending.start_writeback(part);
        }
        Ok(())
    }
}
