//! Merkle DAGs over blocks: dag-cbor nodes and lists, UnixFS files and directories, and CAR streams.

pub mod car;
pub mod cbor;
pub mod chunks;
pub mod directory;
pub mod extent;
pub(crate) mod hamt;
pub mod list;
pub(crate) mod node;
pub mod path;
pub mod pb;
pub mod select;
mod shape;
mod tree_builder;
pub mod unixfs;
mod walk;

pub use self::walk::{Walk, links};

use crate::{Block, Cid, Result};

/// Anything that blocks can be read from.
pub trait BlockSource {
    /// The block named `cid`.
    fn block(&self, cid: &Cid) -> Result<Block>;
}

/// Anything that blocks can be written to.
pub trait BlockSink {
    /// Takes one block.
    fn put(&mut self, block: &Block) -> Result<()>;
}

impl BlockSink for Vec<Block> {
    fn put(&mut self, block: &Block) -> Result<()> {
        self.push(block.clone());
        Ok(())
    }
}

/// A CID of either version, in less than half the room.
type BlockKey = (u32, u32, [u8; 32]);

fn block_key(cid: &Cid) -> BlockKey {
    let hash = cid.hash();
    let digest = hash.digest().try_into().unwrap_or_else(|_| crate::sha256(hash.digest()));
    (cid.codec() as u32, hash.code() as u32, digest)
}
