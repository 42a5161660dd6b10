//! Measures a UnixFS DAG's expanded size without expanding it.
//!
//! Thirty blocks that each link twice to the next expand to a billion files. So the limits are on repetition
//! and not on size: a DAG that repeats no block passes, however large it is.

use std::collections::{HashMap, HashSet};

use super::node::UnixFsNode;
use super::{BlockKey, BlockSource, block_key};
use crate::block::{MAX_FOREIGN_BLOCK_BYTES, key_of};
use crate::{Cid, Codec, Error, Result};

/// The most blocks on the way from a root to a leaf.
pub const MAX_TREE_DEPTH: usize = 512;
/// The most bytes that may come from blocks which have been read before.
pub const MAX_REPEATED_BYTES: u64 = 256 << 30;
/// How many repeated links any DAG may have.
pub const FREE_REPEATED_LINKS: u64 = 2_000_000;
/// A large DAG may have this many repeated links for each distinct block.
pub const REPEATED_LINKS_PER_BLOCK: u64 = 1000;

/// Sums over an expanded DAG, which stop at `u64::MAX`.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    content_bytes: u64,
    block_bytes: u64,
    links: u64,
    depth: usize,
}

impl Sums {
    fn include(&mut self, child: Self) {
        self.content_bytes = self.content_bytes.saturating_add(child.content_bytes);
        self.block_bytes = self.block_bytes.saturating_add(child.block_bytes);
        self.links = self.links.saturating_add(child.links).saturating_add(1);
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// The size of a file or tree, both as it is stored and expanded.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    root: Cid,
    unfolded: Sums,
    stored_blocks: u64,
    stored_bytes: u64,
    stored_links: u64,
}

impl Extent {
    /// Reads each distinct block under `root` once, but for the raw leaves of files, whose lengths
    /// their parents declare. Refuses a DAG that is too deep.
    pub fn measure(source: &(impl BlockSource + ?Sized), root: &Cid) -> Result<Self> {
        let mut measurement =
            Measurement { source, known: HashMap::new(), leaves: HashSet::new(), bytes: 0, links: 0 };
        let unfolded = measurement.run(root)?;
        let stored_blocks = (1 + measurement.known.len() + measurement.leaves.len()) as u64;
        Ok(Self {
            root: *root,
            unfolded,
            stored_blocks,
            stored_bytes: measurement.bytes,
            stored_links: measurement.links,
        })
    }

    /// The length of all its files.
    pub fn content_bytes(&self) -> u64 {
        self.unfolded.content_bytes
    }

    /// Refuses a DAG that repeats its blocks beyond the limits.
    pub fn check(&self) -> Result<()> {
        let max_links = FREE_REPEATED_LINKS.max(self.stored_blocks * REPEATED_LINKS_PER_BLOCK);
        let limit = if self.unfolded.links.saturating_sub(self.stored_links) > max_links {
            format!("{max_links} links")
        } else if self.unfolded.block_bytes.saturating_sub(self.stored_bytes) > MAX_REPEATED_BYTES {
            format!("{} GiB", MAX_REPEATED_BYTES >> 30)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "{} expands too far: its {} blocks repeat beyond the limit of {limit}",
            self.root, self.stored_blocks
        )))
    }
}

struct Measurement<'a, S: ?Sized> {
    source: &'a S,
    known: HashMap<BlockKey, Sums>,
    /// Short keys suffice: a collision only counts a leaf as repeated.
    leaves: HashSet<u64>,
    bytes: u64,
    links: u64,
}

/// A block whose children are being added up.
struct Open {
    key: BlockKey,
    sums: Sums,
    children: std::vec::IntoIter<Cid>,
}

impl<S: BlockSource + ?Sized> Measurement<'_, S> {
    fn run(&mut self, root: &Cid) -> Result<Sums> {
        let (mut current, mut parents) = (self.open(root)?, Vec::<Open>::new());
        loop {
            if parents.len() + current.sums.depth > MAX_TREE_DEPTH {
                return Err(Error::Invalid(format!(
                    "{root} is nested deeper than the limit of {MAX_TREE_DEPTH} blocks"
                )));
            }
            let Some(child) = current.children.next() else {
                let Some(parent) = parents.pop() else { return Ok(current.sums) };
                let closed = std::mem::replace(&mut current, parent);
                self.known.insert(closed.key, closed.sums);
                current.sums.include(closed.sums);
                continue;
            };
            match self.known.get(&block_key(&child)) {
                Some(sums) => current.sums.include(*sums),
                None => parents.push(std::mem::replace(&mut current, self.open(&child)?)),
            }
        }
    }

    fn open(&mut self, cid: &Cid) -> Result<Open> {
        let block = self.source.block(cid)?;
        let mut sums = Sums { block_bytes: block.data().len() as u64, depth: 1, ..Sums::default() };
        self.bytes += sums.block_bytes;
        let mut children = Vec::new();
        match UnixFsNode::decode(&block)? {
            UnixFsNode::Directory(entries) => children.extend(entries.iter().map(|entry| entry.cid)),
            UnixFsNode::Shard(shard) => children.extend(shard.slots.iter().map(|(_, link)| link.cid)),
            UnixFsNode::Symlink(_) => {}
            UnixFsNode::File(file) => {
                sums.content_bytes = file.data.len() as u64;
                for (child, size) in file.children {
                    match Codec::of(&child) {
                        Some(Codec::Raw) => sums.include(self.leaf(&child, size)?),
                        _ => children.push(child),
                    }
                }
            }
        }
        self.links += sums.links + children.len() as u64;
        Ok(Open { key: block_key(cid), sums, children: children.into_iter() })
    }

    fn leaf(&mut self, cid: &Cid, size: u64) -> Result<Sums> {
        if size > MAX_FOREIGN_BLOCK_BYTES as u64 {
            return Err(Error::Invalid(format!(
                "no block has the {size} bytes that the parent of {cid} declares"
            )));
        }
        if self.leaves.insert(key_of(cid)) {
            self.bytes += size;
        }
        Ok(Sums { content_bytes: size, block_bytes: size, links: 0, depth: 1 })
    }
}
