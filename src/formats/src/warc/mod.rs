//! WARC, ARC and HTTP as they are found in the wild.
//!
//! [`Decompressor`] turns a container into a stream, and [`Framer`] cuts the stream into [`Piece`]s
//! that, joined, are the stream again: damage changes where the cuts fall, never the bytes. Parsed
//! fields are only ever a view of those bytes.

mod arc;
pub mod body;
mod container;
mod declared;
mod fields;
mod framing;
pub mod lenient;
mod record;
mod record_id;
mod span;
mod window;

pub use self::container::{Compression, Decompressor};
pub use self::declared::DeclaredDigest;
pub use self::fields::head_length;
pub use self::fields::{Fields, Http, MAX_HEAD_BYTES};
pub use self::framing::{Framer, Piece, PieceKind, find_record, starts_with_record};
pub use self::record::{Format, Record, RecordType};
pub use self::record_id::record_id;
pub use self::span::{Span, SpanReader};

/// Damage, at a byte offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where it starts.
    pub offset: u64,
    /// What is wrong.
    pub cause: String,
}

#[cfg(test)]
mod tests;
