//! WARC, ARC and HTTP as they are found in the wild.
//!
//! [`Decompressor`] turns a file into a stream, and [`Framer`] cuts the stream into [`Piece`]s. Joined, the
//! pieces are the stream again: damage changes where the cuts fall, never the bytes. Parsed fields are only a
//! view of those bytes.
//!
//! # Adding a quirk
//!
//! A file that is read correctly today must keep its CIDs. Find the layer, and add a test with the smallest
//! input that shows the quirk. Paths are from this folder.
//!
//! - Gzip or zstd around the records: `decompress.rs`. Test in `tests/containers.rs`.
//! - Where a record starts or ends: `framing.rs`, or `arc.rs` for ARC. Test in `tests/framing.rs`.
//! - How a header is written: `fields.rs` and `record.rs`. Test in `tests/framing.rs`.
//! - How a digest is written: `declared_digest.rs`, but not its `parse`, since the digests that ingest reads
//!   decide CIDs. Test in `tests/bodies.rs`.
//! - A status line or body that ingest misreads: `lenient.rs`, which corrects it when it is read and changes
//!   no CID. Leave the rules in `body.rs` as they are. Test in `tests/it/changes/odd_responses.rs`, which is at the
//!   top of the repository.

mod arc;
pub mod body;
mod declared_digest;
mod decompress;
mod fields;
mod framing;
mod inflate_ahead;
pub mod lenient;
pub mod parts;
mod record;
mod span;
mod window;

pub use self::declared_digest::DeclaredDigest;
pub use self::decompress::{Compression, Decompressor};
pub use self::fields::{Fields, HttpHead, MAX_HEAD_BYTES, head_length};
pub use self::framing::{Framer, Piece, PieceKind, find_record, starts_with_record};
pub use self::record::{Record, RecordFormat, RecordType, record_id};
pub use self::span::{Span, SpanReader};

/// Damage, at a byte offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompressionFault {
    pub offset: u64,
    pub cause: String,
}

#[cfg(test)]
mod tests;
