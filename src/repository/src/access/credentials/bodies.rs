//! Reading the payloads of stored records, with bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use flate2::read::MultiGzDecoder;
use warchain_common::{Error, Result};
use warchain_formats::warc::Fields;
use warchain_store::Cid;

use crate::access::content::decoding::{decoded, start_of};
use crate::access::content::records::RecordReader;

const MAX_PAGE_BYTES: u64 = 4 << 20;
const PIECE_BYTES: u64 = 1 << 20;
/// Pieces overlap by this much, so that a match across a boundary is found.
const OVERLAP_BYTES: usize = 4 << 10;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// A chunked body has a size line before the gzip magic.
const CHUNK_LINE_BYTES: usize = 16;

/// The start of a payload, decoded. Encodings that are declared but not used are ignored.
pub(crate) fn decoded_start(reader: &mut RecordReader, leaves: &[Cid], http: &Fields) -> Result<Vec<u8>> {
    let mut joined = Joined { reader, leaves: leaves.iter(), current: Bytes::new(), failure: None };
    let bytes = decoded(start_of(&mut joined, MAX_PAGE_BYTES), http, MAX_PAGE_BYTES);
    joined.failure.map_or(Ok(bytes), Err)
}

/// Whether `test` accepts any piece of `leaves`, gunzipped if needed. `None` if they are too large to tell.
pub(crate) fn any_piece_matches(
    reader: &mut RecordReader,
    leaves: &[Cid],
    test: impl Fn(&[u8]) -> bool,
) -> Result<Option<bool>> {
    let mut joined = Joined { reader, leaves: leaves.iter(), current: Bytes::new(), failure: None };
    let holds = {
        let mut bytes = BufReader::new(&mut joined);
        let start = bytes.fill_buf().unwrap_or_default();
        let gzip_at = memchr::memmem::find(&start[..start.len().min(CHUNK_LINE_BYTES)], GZIP_MAGIC);
        bytes.consume(gzip_at.unwrap_or(0));
        match gzip_at {
            Some(_) => {
                let mut unpacked = MultiGzDecoder::new(bytes).take(MAX_UNPACKED_BYTES);
                let holds = any_piece(&mut unpacked, test);
                (holds || unpacked.limit() > 0).then_some(holds)
            }
            None => Some(any_piece(&mut bytes, test)),
        }
    };
    joined.failure.map_or(Ok(holds), Err)
}

fn any_piece(input: &mut impl Read, test: impl Fn(&[u8]) -> bool) -> bool {
    let mut piece = Vec::new();
    loop {
        // Keep the bytes that were read before an error.
        let is_full =
            input.by_ref().take(PIECE_BYTES).read_to_end(&mut piece).is_ok_and(|it| it as u64 == PIECE_BYTES);
        let holds = test(&piece);
        if holds || !is_full {
            return holds;
        }
        piece.drain(..piece.len() - OVERLAP_BYTES);
    }
}

/// Reads the leaves in order, skipping missing ones.
struct Joined<'a, 'b> {
    reader: &'a mut RecordReader<'b>,
    leaves: std::slice::Iter<'a, Cid>,
    current: Bytes,
    failure: Option<Error>,
}

impl Read for Joined<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(leaf) = self.leaves.next().filter(|_| self.failure.is_none()) else { return Ok(0) };
            match self.reader.bytes(leaf) {
                Ok(bytes) => self.current = bytes.unwrap_or_default(),
                Err(error) => self.failure = Some(error),
            }
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
