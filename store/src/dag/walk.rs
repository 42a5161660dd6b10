//! Following the links between blocks.

use std::collections::HashSet;
use std::hash::BuildHasher;

use super::shape::Shape;
use super::{block_key, pb};
use crate::{Block, Cid, Codec, Error, Result};

/// The CIDs that a block links to, in order.
pub fn links(block: &Block) -> Result<Vec<Cid>> {
    let cid = block.cid();
    match Codec::of(cid) {
        Some(Codec::Raw) => Ok(Vec::new()),
        Some(Codec::DagPb) => Ok(pb::PbNode::from_block(block)?.links.iter().map(|link| link.cid).collect()),
        Some(Codec::DagCbor) => Shape::of(block)?.links(cid),
        None => Err(Error::Invalid(format!(
            "block {cid} has codec {:#x}; supported are raw, dag-pb and dag-cbor",
            cid.codec()
        ))),
    }
}

/// A depth-first walk that yields each CID once, so shared or repeated subtrees cost nothing. The
/// caller reads each block, decides what a missing one means, and descends where it wants to.
#[derive(Default)]
pub struct Walk {
    pending: Vec<Cid>,
    /// Short hashes, since there can be millions. They are keyed, so nobody can choose two blocks that
    /// collide.
    seen: HashSet<[u64; 2]>,
    repeats_leaves: bool,
}

impl Walk {
    /// A walk from one root.
    pub fn from_root(root: Cid) -> Self {
        Self { pending: vec![root], ..Self::default() }
    }

    /// Yields a raw block for each link to it. That takes a third of the memory, where leaves are not read.
    pub fn repeating_leaves(self) -> Self {
        Self { repeats_leaves: true, ..self }
    }

    /// Adds a root, to be visited next.
    pub fn push(&mut self, cid: Cid) {
        self.pending.push(cid);
    }

    /// The next CID that has not been yielded before.
    pub fn next_cid(&mut self) -> Option<Cid> {
        loop {
            let cid = self.pending.pop()?;
            if self.repeats_leaves && Codec::of(&cid) == Some(Codec::Raw) {
                return Some(cid);
            }
            let key = block_key(&cid);
            if self.seen.insert([0u8, 1].map(|half| self.seen.hasher().hash_one((half, key)))) {
                return Some(cid);
            }
        }
    }

    /// Visits the links of `block` next.
    pub fn descend(&mut self, block: &Block) -> Result<()> {
        self.pending.extend(links(block)?.into_iter().rev());
        Ok(())
    }
}
