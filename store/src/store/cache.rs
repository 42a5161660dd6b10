//! What a store keeps in memory: frames and dictionaries that were read lately, and the small nodes that roots point at.

use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

use crate::pack::{DictionaryCache, Frame};

const FRAME_BYTES: u64 = 24 << 20;
const DICTIONARY_BYTES: u64 = 16 << 20;
const NODE_BYTES: u64 = 8 << 20;
pub(super) const LARGEST_NODE_BYTES: usize = 16 << 10;
/// What an entry costs beside its content.
const ENTRY_BYTES: usize = 128;
/// The share of a cache for entries that were read more than once. The rest is for new entries, which are
/// often needed next, since DAGs are read in order.
const SHARE_FOR_REREAD: f64 = 0.5;

/// A pack's number and a frame's offset in it.
type FrameKey = (u32, u32);

pub(crate) struct Caches {
    pub frames: Cache<FrameKey, Arc<Frame>, BySize>,
    pub dictionaries: DictionaryCache,
    pub nodes: Cache<u64, Bytes, BySize>,
}

#[derive(Clone, Default)]
pub(crate) struct BySize;

impl Weighter<FrameKey, Arc<Frame>> for BySize {
    fn weight(&self, _: &FrameKey, frame: &Arc<Frame>) -> u64 {
        (frame.size() + ENTRY_BYTES) as u64
    }
}

impl Weighter<u64, Bytes> for BySize {
    fn weight(&self, _: &u64, node: &Bytes) -> u64 {
        (node.len() + ENTRY_BYTES) as u64
    }
}

fn with_capacity<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone + Default>(bytes: u64) -> Cache<K, V, W> {
    // One shard, since an entry must fit in its shard, and a frame can be megabytes.
    let options =
        OptionsBuilder::new().shards(1).weight_capacity(bytes).hot_allocation(SHARE_FOR_REREAD).build();
    Cache::with_options(
        options.expect("valid constants"),
        W::default(),
        Default::default(),
        Default::default(),
    )
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            frames: with_capacity(FRAME_BYTES),
            dictionaries: with_capacity(DICTIONARY_BYTES),
            nodes: with_capacity(NODE_BYTES),
        }
    }
}
