//! A payload that lies in parts of several stored files, as that of a record in segments does.

use std::io::{self, BufRead, Read, Take};
use std::ops::Range;
use std::sync::Arc;

use warchain_store::Cid;
use warchain_store::dag::BlockSource;
use warchain_store::dag::unixfs::FileReader;

use super::lenient::Payload;

/// Each a UnixFS file, and the bytes of it that count.
pub type Parts = Arc<[(Cid, Range<u64>)]>;

pub struct JoinedPayload<'a, S>(pub &'a S, pub Parts);

impl<'a, S: BlockSource> JoinedPayload<'a, S> {
    pub fn length(&self) -> u64 {
        self.1.iter().fold(0, |sum, (_, range)| sum.saturating_add(range.end - range.start))
    }

    pub fn reader_at(&self, offset: u64) -> Box<dyn BufRead + 'a> {
        Box::new(PartsReader { source: self.0, parts: self.1.clone(), next: 0, to_skip: offset, open: None })
    }
}

impl<S: BlockSource> Payload for JoinedPayload<'_, S> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.length())
    }

    fn open_at(&self, offset: u64) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(self.reader_at(offset))
    }
}

struct PartsReader<'a, S> {
    source: &'a S,
    parts: Parts,
    next: usize,
    to_skip: u64,
    open: Option<Take<FileReader<'a, S>>>,
}

impl<S: BlockSource> BufRead for PartsReader<'_, S> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.open.as_ref().is_none_or(|file| file.limit() == 0)
            && let Some((cid, range)) = self.parts.get(self.next)
        {
            let skipped = self.to_skip.min(range.end - range.start);
            if range.start + skipped < range.end {
                let mut file = FileReader::open(self.source, cid)?;
                file.skip(range.start + skipped)?;
                self.open = Some(file.take(range.end - range.start - skipped));
            }
            self.to_skip -= skipped;
            self.next += 1;
        }
        self.open.as_mut().map_or(Ok(&[][..]), BufRead::fill_buf)
    }

    fn consume(&mut self, amount: usize) {
        self.open.iter_mut().for_each(|file| file.consume(amount));
    }
}

impl<S: BlockSource> Read for PartsReader<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
