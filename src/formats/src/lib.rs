//! Formats and pure functions: WARC, articles, URL keys, signing keys, and the nodes of an archive.
//!
//! Start at [`warc`], which reads archive files, and [`archive`], which has the nodes that are stored for
//! them. [`article`] finds a page's text and its document hash.
//!
//! To handle a new WARC quirk, see the list in [`warc`]: it names the file to change and the test for each
//! kind. Much of this crate decides CIDs and hashes that are already stored, so test vectors must keep their
//! values.

pub mod archive;
pub mod article;
mod error;
pub mod keys;
pub mod language;
pub mod merkle;
pub mod references;
mod signed;
pub mod url_forms;
pub mod urlkey;
pub mod warc;

pub use error::FormatError;
