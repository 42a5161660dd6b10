//! Reads an XML export for a restore. The format is in `crate::xml`.

pub(crate) mod reader;
pub(crate) mod splitter;
pub(crate) mod spool;
