//! A snapshot as one XML document, which needs no repository and no warchain to be read.
//!
//! Its records are siblings, each has a checksum, and each row names its table. So after damage, a reader can resume at
//! the next record. Metadata and definitions are written twice, at the start and at the end.

pub(crate) mod element;
pub(crate) mod records;
mod write;

pub use self::write::write;

/// The XML Schema that every export is valid against.
pub const SCHEMA: &str = include_str!("site.xsd");
