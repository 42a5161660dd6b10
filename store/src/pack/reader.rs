//! Reading frames from a pack, with their dictionaries.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::compression::MAX_FRAME_BYTES;
use super::pointer::{POINTER_BYTES, decode_pointer};
use super::{Contents, Dictionary, Frame};
use crate::{IoContext, Result};

/// By a pack's number and an offset in it.
pub(crate) type DictionaryCache = Cache<(u32, u32), Arc<Dictionary>, DictionarySize>;

#[derive(Clone, Default)]
pub(crate) struct DictionarySize;

impl Weighter<(u32, u32), Arc<Dictionary>> for DictionarySize {
    fn weight(&self, _: &(u32, u32), dictionary: &Arc<Dictionary>) -> u64 {
        (dictionary.content.len() + dictionary.compressed.len()) as u64
    }
}

pub(crate) struct PackReader<'a> {
    pub path: &'a Path,
    pub number: u32,
    pub dictionaries: &'a DictionaryCache,
}

/// A frame, and what it was decoded from.
pub(crate) struct StoredFrame {
    pub frame: Frame,
    pub compressed: Vec<u8>,
    pub dictionary: Option<Arc<Dictionary>>,
}

impl PackReader<'_> {
    /// Reads and decompresses one frame. A pack that was cut short gives an empty frame.
    pub fn frame(&self, offset: u32, length: u32) -> Result<StoredFrame> {
        let file = File::open(self.path).context("read", self.path)?;
        let mut compressed = self.read(&file, offset, length)?;
        let mut dictionary = None;
        if let Some((at, length)) = decode_pointer(&compressed) {
            dictionary = self.dictionary(&file, at, length)?;
            if dictionary.is_some() {
                compressed.drain(..POINTER_BYTES);
            }
        }
        let frame = Frame::decode(&compressed, dictionary.as_ref().map_or(&[], |it| &it.content));
        let stored = StoredFrame { frame, compressed, dictionary };
        if stored.frame.has_valid_checksum {
            Ok(stored)
        } else {
            Ok(self.by_table(&file, offset)?.unwrap_or(stored))
        }
    }

    /// The damage may be in the pointer, or in one of the dictionary's two copies. The table knows both.
    fn by_table(&self, file: &File, offset: u32) -> Result<Option<StoredFrame>> {
        let contents = Contents::read_stored(self.path).ok().flatten().unwrap_or_default();
        let Some(entry) = contents.frames.iter().find(|it| it.offset == offset) else { return Ok(None) };
        let Some(copies) = contents.dictionary_of(entry) else { return Ok(None) };
        for at in copies.offsets {
            if let Some(dictionary) = self.dictionary(file, at, copies.length)? {
                let stored = self.read(file, offset, entry.length)?;
                let compressed = stored.get(POINTER_BYTES..).unwrap_or_default().to_vec();
                let frame = Frame::decode(&compressed, &dictionary.content);
                return Ok(Some(StoredFrame { frame, compressed, dictionary: Some(dictionary) }));
            }
        }
        Ok(None)
    }

    fn dictionary(&self, file: &File, offset: u32, length: u32) -> Result<Option<Arc<Dictionary>>> {
        if let Some(dictionary) = self.dictionaries.get(&(self.number, offset)) {
            return Ok(Some(dictionary));
        }
        let dictionary = Dictionary::decode(self.read(file, offset, length)?).map(Arc::new);
        dictionary.iter().for_each(|it| self.dictionaries.insert((self.number, offset), it.clone()));
        Ok(dictionary)
    }

    fn read(&self, file: &File, offset: u32, length: u32) -> Result<Vec<u8>> {
        let mut stored = vec![0; (length as usize).min(MAX_FRAME_BYTES)];
        match file.read_exact_at(&mut stored, offset.into()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Vec::new()),
            read => read.map(|()| stored).context("read", self.path),
        }
    }
}
