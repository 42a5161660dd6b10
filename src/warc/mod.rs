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
pub(crate) mod lenient;
mod record;
mod span;
mod window;

pub use container::{Compression, Decompressor};
pub use declared::DeclaredDigest;
pub(crate) use fields::head_length;
pub use fields::{Fields, Http, MAX_HEAD_BYTES};
pub use framing::{Framer, Piece, PieceKind, find_record, starts_with_record};
pub use record::{Format, Record, RecordType};
pub use span::{Span, SpanReader};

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
