//! A content-addressed store for web archives that can prove a page was not altered.
//!
//! [`Node`] does the work of the `warchain` command. [`proof`] checks a proof with no repository.
//! The other modules hold the types in their requests and reports. What is documented here keeps working in
//! later releases; what is hidden serves the command and its tests, and may change.
//!
//! ```
//! use warchain::node::Put;
//! use warchain::proof::Proof;
//!
//! # let folder = tempfile::tempdir()?;
//! let node = warchain::Node::new(folder.path());
//! let stored = node.put(&Put::new(["examples/sample.warc"]))?;
//! let mut captures = Vec::new();
//! node.list(&stored.root, |capture| Ok(captures.push(capture)))?;
//!
//! let file = node.prove(&captures[0].cid)?.to_bytes()?;
//! let proven = Proof::from_bytes(&file)?.verify(&stored.chain)?;
//! assert_eq!(proven.capture.url, captures[0].url);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub use warchain_store as store;

pub mod access;
pub mod aggregate;
pub mod archive;
#[doc(hidden)]
pub mod article;
pub mod changes;
#[doc(hidden)]
pub mod cli;
mod consensus;
pub mod crawler;
mod digest;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod http;
mod ip_address;
pub mod keys;
pub mod ledger;
#[doc(hidden)]
pub mod merkle;
pub mod net;
pub mod node;
mod observer;
mod parallel;
pub mod preserve;
pub mod proof;
mod references;
pub mod replay;
mod signed;
pub mod site;
mod sled_sync;
mod spill;
mod state_file;
#[cfg(test)]
mod testing;
mod text;
mod time;
#[doc(hidden)]
pub mod urlkey;
#[doc(hidden)]
pub mod warc;

pub use digest::Digest;
pub use error::{Error, Result};
pub use node::Node;
pub use observer::{Observer, Progress};
pub use store::{Cid, Error as StoreError, Ground, HashKind};
pub use time::Time;
