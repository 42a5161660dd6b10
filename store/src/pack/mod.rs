//! Packs: immutable CARv1 streams, cut into independent zstd frames, ending in a table of contents.
//! `docs/reference/formats/format.md` gives the layout.

mod contents;
mod frame;
pub(crate) mod locations;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(crate) use contents::{Contents, FrameEntry};
pub(crate) use frame::{Effort, Frame, FrameBuilder, SealedFrame};

use crate::dag::car;
use crate::durable::{self, PendingFile};
use crate::{Cid, IoContext, Result};

const SUFFIX: &str = ".car.zst";
/// A pack is sealed at this size, or at [`FULL_BLOCKS`], which bounds the writer's memory.
const FULL_BYTES: u32 = 128 << 20;
const FULL_BLOCKS: usize = 400_000;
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

/// Reads and decompresses one frame. A pack that was cut short gives an empty frame.
pub(crate) fn read_frame(path: &Path, offset: u32, length: u32) -> io::Result<Frame> {
    Ok(read_compressed(path, offset, length)?.map_or_else(Frame::default, |it| Frame::decode(&it)))
}

/// One frame as it is stored; `None` if the pack was cut short.
pub(crate) fn read_compressed(path: &Path, offset: u32, length: u32) -> io::Result<Option<Vec<u8>>> {
    let mut compressed = vec![0; (length as usize).min(frame::MAX_FRAME_BYTES)];
    match File::open(path)?.read_exact_at(&mut compressed, offset.into()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(compressed)),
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
        };
        let no_root: Cid = NO_ROOT.parse().expect("a valid constant");
        let header = zstd::bulk::compress(&car::header(&[no_root])?, 1).context("write to", folder)?;
        pack.write(&header)?;
        Ok(pack)
    }

    pub fn append(&mut self, frame: SealedFrame) -> Result<()> {
        self.blocks += frame.keys.len();
        self.contents.frames.push(FrameEntry {
            offset: self.length,
            length: frame.compressed.len() as u32,
            raw_block_bytes: frame.raw_block_bytes,
            keys: frame.keys,
            effort: frame.effort,
        });
        self.write(&frame.compressed)
    }

    pub fn is_full(&self) -> bool {
        self.length >= FULL_BYTES || self.blocks >= FULL_BLOCKS
    }

    pub fn seal(mut self) -> Result<SealedPack> {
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
        self.length += bytes.len() as u32;
        self.pending.write(bytes)
    }
}
