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

pub use warchain_common::{Digest, Error, Observer, Progress, Result, Time};
pub use warchain_formats::article;
pub use warchain_ledger::proof;
pub use warchain_node::{self as node, Node};
pub use warchain_store::{Cid, HashKind};
