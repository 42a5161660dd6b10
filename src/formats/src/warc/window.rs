//! Unlimited look-ahead over a stream, in bounded memory.
//!
//! A record's declared length is trusted only once its end has been seen, which may be gigabytes
//! ahead. What does not fit in memory waits in an unnamed file, and is written there only once.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::BytesMut;
use warchain_store::IoContext;

use super::Span;

const MEMORY_BYTES: u64 = 8 << 20;
const READ_BYTES: usize = 1 << 20;

pub(super) struct Window<R> {
    source: R,
    ended: bool,
    /// The next bytes of the stream.
    memory: BytesMut,
    /// The bytes after those.
    spool: Option<(Arc<File>, Range<u64>)>,
    folder: PathBuf,
    position: u64,
    pub memory_limit: u64,
}

impl<R: Read> Window<R> {
    pub fn new(source: R, folder: &Path) -> Self {
        let (memory, folder) = (BytesMut::new(), folder.to_owned());
        Self { source, ended: false, memory, spool: None, folder, position: 0, memory_limit: MEMORY_BYTES }
    }

    pub fn source(&mut self) -> &mut R {
        &mut self.source
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many of the next `wanted` bytes exist.
    pub fn available(&mut self, wanted: u64) -> io::Result<u64> {
        if wanted <= self.memory_limit {
            while (self.memory.len() as u64) < wanted && self.extend_memory()? {}
        } else {
            while self.buffered() < wanted && self.extend_spool()? {}
        }
        Ok(self.buffered().min(wanted))
    }

    /// Up to `length` bytes, `offset` ahead.
    pub fn peek(&mut self, offset: u64, length: usize) -> io::Result<Cow<'_, [u8]>> {
        let end = self.available(offset.saturating_add(length as u64))?;
        let (start, split) = (offset.min(end), self.memory.len() as u64);
        let in_memory = &self.memory[start.min(split) as usize..end.min(split) as usize];
        let Some((file, range)) = self.spool.as_ref().filter(|_| end > split) else {
            return Ok(in_memory.into());
        };
        let mut bytes = in_memory.to_vec();
        bytes.resize((end - start) as usize, 0);
        file.read_exact_at(&mut bytes[in_memory.len()..], range.start + start.saturating_sub(split))?;
        Ok(bytes.into())
    }

    /// Consumes up to `length` bytes.
    pub fn take(&mut self, length: u64) -> io::Result<Span> {
        let length = self.available(length)?;
        self.position += length;
        let memory = self.memory.split_to(length.min(self.memory.len() as u64) as usize).freeze();
        let rest = length - memory.len() as u64;
        let file = self.spool.as_mut().filter(|_| rest > 0).map(|(file, range)| {
            range.start += rest;
            (file.clone(), range.start - rest..range.start)
        });
        self.spool.take_if(|(_, range)| range.is_empty());
        Ok(Span { memory, file })
    }

    fn buffered(&self) -> u64 {
        self.memory.len() as u64 + self.spool.as_ref().map_or(0, |(_, range)| range.end - range.start)
    }

    fn extend_memory(&mut self) -> io::Result<bool> {
        let filled = self.memory.len();
        let step = READ_BYTES.min(self.memory_limit as usize);
        if let Some((file, range)) = &mut self.spool {
            let length = (range.end - range.start).min(step as u64);
            self.memory.resize(filled + length as usize, 0);
            file.read_exact_at(&mut self.memory[filled..], range.start)?;
            range.start += length;
            self.spool.take_if(|(_, range)| range.is_empty());
        } else if !self.ended {
            // A small first read keeps a folder of tiny files cheap.
            let step = step.min((self.position as usize).saturating_add(filled).max(64 << 10));
            self.memory.resize(filled + step, 0);
            let length = read_full(&mut self.source, &mut self.memory[filled..])?;
            self.memory.truncate(filled + length);
            self.ended = length < step;
        }
        Ok(self.memory.len() > filled)
    }

    fn extend_spool(&mut self) -> io::Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let mut chunk = vec![0; READ_BYTES.min(self.memory_limit as usize)];
        let length = read_full(&mut self.source, &mut chunk)?;
        self.ended = length < chunk.len();
        if length == 0 {
            return Ok(false);
        }
        let (file, range) = match &mut self.spool {
            Some(spool) => spool,
            none => {
                let file = tempfile::tempfile_in(&self.folder)
                    .context("create a temporary file in", &self.folder)?;
                none.insert((file.into(), 0..0))
            }
        };
        file.write_all_at(&chunk[..length], range.end).context("write a temporary file in", &self.folder)?;
        range.end += length as u64;
        Ok(true)
    }
}

/// Fills `buffer` unless the source ends first.
fn read_full(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(filled)
}
