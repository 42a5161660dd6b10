//! What a store keeps in memory: frames that were read lately, and the small nodes that roots point at.

use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::block::key_of;
use crate::pack::Frame;
use crate::{Block, Cid, Result, Store};

const FRAME_BYTES: u64 = 24 << 20;
const NODE_BYTES: u64 = 8 << 20;
const LARGEST_NODE_BYTES: usize = 16 << 10;
/// What an entry costs beside its content.
const ENTRY_BYTES: usize = 128;
/// The rest is for entries that were read once. DAGs are read in order, so those are often the next to be needed.
const SHARE_FOR_REREAD: f64 = 0.5;

/// A pack's number and a frame's offset in it.
type Place = (u32, u32);

pub(crate) struct Caches {
    pub frames: Cache<Place, Arc<Frame>, BySize>,
    nodes: Cache<u64, Bytes, BySize>,
}

#[derive(Clone)]
pub(crate) struct BySize;

impl Weighter<Place, Arc<Frame>> for BySize {
    fn weight(&self, _: &Place, frame: &Arc<Frame>) -> u64 {
        (frame.size() + ENTRY_BYTES) as u64
    }
}

impl Weighter<u64, Bytes> for BySize {
    fn weight(&self, _: &u64, node: &Bytes) -> u64 {
        (node.len() + ENTRY_BYTES) as u64
    }
}

fn with_capacity<K: Eq + Hash, V: Clone>(bytes: u64) -> Cache<K, V, BySize>
where
    BySize: Weighter<K, V>,
{
    // One shard, since an entry must fit in its shard, and a frame can be megabytes.
    let options =
        OptionsBuilder::new().shards(1).weight_capacity(bytes).hot_allocation(SHARE_FOR_REREAD).build();
    Cache::with_options(options.expect("valid constants"), BySize, Default::default(), Default::default())
}

impl Default for Caches {
    fn default() -> Self {
        Self { frames: with_capacity(FRAME_BYTES), nodes: with_capacity(NODE_BYTES) }
    }
}

impl Store {
    /// As [`Store::get`], for a small node that is read often, such as a crawl's root. Each of those lies in
    /// a different frame, so listing them all would otherwise push everything else out of the frame cache.
    pub fn get_often(&self, cid: &Cid) -> Result<Block> {
        let nodes = &self.shared.caches.nodes;
        if let Some(block) = nodes.get(&key_of(cid)).and_then(|data| Block::verified(*cid, data).ok())
            && self.has(cid)?
        {
            return Ok(block);
        }
        let block = self.get(cid)?;
        if block.data().len() <= LARGEST_NODE_BYTES {
            // A copy, since the block's own bytes keep its whole frame in memory.
            nodes.insert(key_of(cid), Bytes::copy_from_slice(block.data()));
        }
        Ok(block)
    }

    /// Sets the frame cache's size. Raise it for random access.
    pub fn set_cache_bytes(&self, bytes: usize) {
        self.shared.caches.frames.set_capacity(bytes as u64);
    }

    /// Forgets all that was read, so that the next reads come from the disk.
    pub fn clear_cache(&self) {
        self.shared.caches.frames.clear();
        self.shared.caches.nodes.clear();
    }

    /// As [`Store::get`], but from the pack itself, whatever is in memory.
    pub fn get_from_disk(&self, cid: &Cid) -> Result<Block> {
        self.shared.caches.nodes.remove(&key_of(cid));
        for place in self.places(cid)? {
            let place = place?;
            self.shared.caches.frames.remove(&(place.owner, place.position));
        }
        self.get(cid)
    }
}
