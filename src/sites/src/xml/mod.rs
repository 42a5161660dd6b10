//! A snapshot as one XML document, which needs no repository and no warchain to be read.
//!
//! Its records stand side by side, each with a checksum, and each row names its table. A reader can so
//! start afresh at any record. All but the files and rows is written twice, at the start and the end.

mod element;
mod pieces;
mod read;
mod records;
mod spool;
mod write;

pub(crate) use self::read::Reader;
pub use self::write::write;

/// The XML Schema that every export is valid against.
pub const SCHEMA: &str = include_str!("site.xsd");

const FORMAT: u64 = 1;
