use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};

const READ_BYTES: usize = 256 << 10;

/// Bytes that can be read any number of times, from any thread: some in memory, the rest in a file.
#[derive(Clone, Debug, Default)]
pub struct Span {
    pub(super) memory: Bytes,
    pub(super) file: Option<(Arc<File>, Range<u64>)>,
}

impl From<Bytes> for Span {
    fn from(memory: Bytes) -> Self {
        Self { memory, file: None }
    }
}

impl Span {
    /// The file as long as it is now, so that one which is still growing reads consistently.
    pub fn of_file(file: File) -> io::Result<Self> {
        let range = 0..file.metadata()?.len();
        Ok(Self { memory: Bytes::new(), file: Some((file.into(), range)) })
    }

    /// All of `input`, in a temporary file in `scratch`.
    pub fn spool(mut input: impl Read, scratch: &Path) -> io::Result<Self> {
        let mut file = tempfile::tempfile_in(scratch)?;
        io::copy(&mut input, &mut file)?;
        Self::of_file(file)
    }

    pub fn len(&self) -> u64 {
        self.memory.len() as u64 + self.file.as_ref().map_or(0, |(_, range)| range.end - range.start)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn as_bytes(&self) -> Option<&Bytes> {
        (self.len() == self.memory.len() as u64).then_some(&self.memory)
    }

    /// A part of the span, cut short at its end.
    pub fn slice(&self, range: Range<u64>) -> Self {
        let end = range.end.min(self.len());
        let (start, split) = (range.start.min(end), self.memory.len() as u64);
        let in_file = |file: &Range<u64>, at: u64| file.start + at.saturating_sub(split);
        Self {
            memory: self.memory.slice(start.min(split) as usize..end.min(split) as usize),
            file: self
                .file
                .as_ref()
                .map(|(file, all)| (file.clone(), in_file(all, start)..in_file(all, end))),
        }
    }

    pub fn read_at(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        let part = self.slice(offset..offset.saturating_add(length as u64));
        let Some((file, range)) = part.file.as_ref().filter(|(_, range)| !range.is_empty()) else {
            return Ok(part.memory);
        };
        let mut bytes = vec![0; part.len() as usize];
        let (front, back) = bytes.split_at_mut(part.memory.len());
        front.copy_from_slice(&part.memory);
        file.read_exact_at(back, range.start)?;
        Ok(bytes.into())
    }

    pub fn reader(&self) -> SpanReader {
        SpanReader { span: self.clone(), buffer: self.memory.clone(), buffer_end: self.memory.len() as u64 }
    }
}

pub struct SpanReader {
    span: Span,
    buffer: Bytes,
    buffer_end: u64,
}

impl SpanReader {
    pub fn position(&self) -> u64 {
        self.buffer_end - self.buffer.len() as u64
    }

    pub fn move_to(&mut self, offset: u64) {
        self.buffer.clear();
        self.buffer_end = offset;
    }
}

impl BufRead for SpanReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() {
            self.buffer = self.span.read_at(self.buffer_end, READ_BYTES)?;
            self.buffer_end += self.buffer.len() as u64;
        }
        Ok(&self.buffer)
    }

    fn consume(&mut self, amount: usize) {
        self.buffer.advance(amount);
    }
}

impl Read for SpanReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl io::Seek for SpanReader {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let offset = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(distance) => self.span.len().checked_add_signed(distance),
            io::SeekFrom::Current(distance) => self.position().checked_add_signed(distance),
        };
        let offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        match offset.checked_sub(self.position()).filter(|_| offset <= self.buffer_end) {
            Some(ahead) => self.consume(ahead as usize),
            None => self.move_to(offset),
        }
        Ok(offset)
    }
}
