//! Splits an export before each record's tag. No text in an export has a `<`, so damage ends at the next record,
//! wherever the lines break.

use std::io::{self, BufRead, Read};

use crate::sql::MAX_ROW_BYTES;

/// The longest row in Base64, with room to spare.
const MAX_PIECE_BYTES: usize = MAX_ROW_BYTES / 2 * 3;
/// The first tag must come within this.
const MAX_PROLOG_BYTES: usize = 64 << 10;

const TAGS: &[&str] = &[
    "row",
    "data",
    "file",
    "/file",
    "directory",
    "symlink",
    "hardlink",
    "table",
    "statement",
    "metadata",
    "site",
    "/site",
    "files",
    "/files",
    "database",
    "/database",
    "copy",
    "/copy",
];

/// A record's tag, and all up to the next one.
pub(crate) struct Piece {
    /// Empty for what comes before the first.
    pub tag: &'static str,
    pub line: u64,
    pub bytes: Vec<u8>,
}

pub(crate) struct Pieces<R> {
    input: R,
    open: Option<Piece>,
    limit: usize,
}

pub(crate) fn lines_in(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

fn tag_of(text: &[u8]) -> Option<&'static str> {
    let is_end = |byte: &u8| byte.is_ascii_whitespace() || b"/>".contains(byte);
    TAGS.iter()
        .find(|tag| text.strip_prefix(tag.as_bytes()).is_some_and(|rest| rest.first().is_some_and(is_end)))
        .copied()
}

impl<R: BufRead> Pieces<R> {
    pub fn new(input: R) -> Self {
        Self { input, open: Some(Piece { tag: "", line: 1, bytes: Vec::new() }), limit: MAX_PROLOG_BYTES }
    }

    pub fn next(&mut self) -> io::Result<Option<Piece>> {
        let Some(mut piece) = self.open.take() else { return Ok(None) };
        loop {
            let start = piece.bytes.len();
            if (&mut self.input).take(self.limit as u64).read_until(b'<', &mut piece.bytes)? == 0 {
                return Ok(Some(piece));
            }
            let follows_bracket = start > 0 && piece.bytes[start - 1] == b'<';
            let (tag, cut) = match tag_of(&piece.bytes[start..]).filter(|_| follows_bracket) {
                Some(tag) => (tag, start - 1),
                None if piece.bytes.len() >= self.limit => ("", piece.bytes.len() - 1),
                None => continue,
            };
            let bytes = piece.bytes.split_off(cut);
            (self.open, self.limit) =
                (Some(Piece { tag, line: piece.line + lines_in(&piece.bytes), bytes }), MAX_PIECE_BYTES);
            return Ok(Some(piece));
        }
    }

    /// The tag of the next piece.
    pub fn ahead(&self) -> Option<&'static str> {
        self.open.as_ref().map(|piece| piece.tag)
    }
}
