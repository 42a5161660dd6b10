//! A content-addressed store for web archives that can prove a page was not altered.
//!
//! [`Node`] stores archives, reads them back and makes proofs. [`proof`] checks a proof with no repository, and
//! [`article`] extracts a page's text. For all else, run the `warchain` command with `--json`, or use its HTTP API.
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

use std::io::Write;
use std::path::PathBuf;

pub use warchain_common::{Digest, Error, Result, Time};
use warchain_node::{Context, reading, storing};
pub use warchain_store::Cid;

/// Extracting the article from a page.
pub mod article {
    pub use warchain_formats::article::{document_hash, extract};
}

/// The requests and reports of [`Node`].
pub mod node {
    pub use warchain_node::{Got, Listed, Put, Stored};

    pub use super::Node;
}

/// Checking a proof with no repository.
pub mod proof {
    pub use warchain_ledger::proof::{Proof, Proven};
}

/// One repository. If `warchain serve` runs on it, puts are handed to that server.
#[derive(Clone)]
pub struct Node(Context);

impl Node {
    /// The repository in `folder`, which the first put creates.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(Context::new(folder))
    }

    /// Stores archives or a document, and commits their captures.
    pub fn put(&self, request: &node::Put) -> Result<node::Stored> {
        storing::put(&self.0, request)
    }

    /// Calls `each` with every capture of a crawl or collection.
    pub fn list(&self, root: &Cid, each: impl FnMut(node::Listed) -> Result<()>) -> Result<()> {
        reading::list(&self.0, root, each)
    }

    /// Writes a capture's body or a file to `output`, checked against its hashes.
    pub fn get(&self, cid: &Cid, output: &mut dyn Write) -> Result<node::Got> {
        reading::get(&self.0, cid, output)
    }

    /// Makes the proof that a capture is committed.
    pub fn prove(&self, capture: &Cid) -> Result<proof::Proof> {
        reading::prove(&self.0, capture)
    }
}
