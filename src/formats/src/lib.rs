//! Formats and pure functions: WARC, articles, URL keys, signing keys, and the nodes of an archive.

pub mod archive;
pub mod article;
pub mod keys;
pub mod language;
pub mod merkle;
pub mod references;
mod signed;
pub mod urlkey;
pub mod warc;
