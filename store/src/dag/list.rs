//! A list of links of any length, as a tree of full shards, so that a position gives its path.

use serde::{Deserialize, Serialize};

use super::cbor::TypedNode;
use super::tree_builder::TreeBuilder;
use super::{BlockSink, BlockSource};
use crate::{Cid, Error, HashKind, Result, typed_node};

const FAN_OUT: u64 = super::tree_builder::FAN_OUT as u64;
/// The most items in a list, so that indexes can hold a position in 32 bits.
pub const MAX_ITEMS: u64 = u32::MAX as u64;

typed_node!(
    "list",
    1,
    struct Shard {
        links: Vec<Cid>,
    }
);

/// A reference to a list, for use as a field of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct List {
    /// The number of items.
    pub count: u64,
    /// The top shard.
    pub root: Cid,
}

impl List {
    /// The `type` of its nodes.
    pub const SHARD_TYPE: &str = Shard::TYPE;

    /// Writes a short list in one go.
    pub fn write(
        items: impl IntoIterator<Item = Cid>,
        hash: HashKind,
        sink: &mut impl BlockSink,
    ) -> Result<Self> {
        let mut builder = ListBuilder::new(hash);
        items.into_iter().try_for_each(|item| builder.push(item, sink))?;
        builder.finish(sink)
    }

    /// The item at `position`.
    pub fn get(&self, source: &(impl BlockSource + ?Sized), position: u64) -> Result<Cid> {
        Ok(self.shard_at(source, position)?[(position % FAN_OUT) as usize])
    }

    /// The items at ascending `positions`, with each shard read once. An unreadable shard gives one error.
    pub fn get_many(&self, source: &(impl BlockSource + ?Sized), positions: &[u64]) -> Vec<Result<Cid>> {
        let mut items = Vec::with_capacity(positions.len());
        for together in positions.chunk_by(|a, b| a / FAN_OUT == b / FAN_OUT) {
            match self.shard_at(source, together[together.len() - 1]) {
                Ok(shard) => items.extend(
                    together.iter().filter_map(|at| shard.get((at % FAN_OUT) as usize).copied()).map(Ok),
                ),
                Err(fault) => items.push(Err(fault)),
            }
        }
        items
    }

    /// The items in order. An unreadable shard gives one error in place of its items.
    pub fn iter<'a, S: BlockSource + ?Sized>(
        self,
        source: &'a S,
    ) -> impl Iterator<Item = Result<Cid>> + use<'a, S> {
        (0..self.count.min(MAX_ITEMS + 1)).step_by(FAN_OUT as usize).flat_map(move |start| {
            let (items, fault) = match self.shard_at(source, start) {
                Ok(items) => (items, None),
                Err(fault) => (Vec::new(), Some(Err(fault))),
            };
            items.into_iter().map(Ok).chain(fault)
        })
    }

    /// The items of the bottom shard that holds `position`, whose length has been checked.
    fn shard_at(&self, source: &(impl BlockSource + ?Sized), mut position: u64) -> Result<Vec<Cid>> {
        let malformed =
            || Error::Invalid(format!("list {} does not hold its {} items", self.root, self.count));
        if position >= self.count || self.count > MAX_ITEMS {
            return Err(malformed());
        }
        let (mut cid, mut count) = (self.root, self.count);
        let mut items_per_link = FAN_OUT.pow((count - 1).max(1).ilog(FAN_OUT));
        loop {
            let links = Shard::read(source, &cid)?.links;
            if links.len() as u64 != count.div_ceil(items_per_link) {
                return Err(malformed());
            }
            if items_per_link == 1 {
                return Ok(links);
            }
            let child = position / items_per_link;
            cid = links[child as usize];
            count = items_per_link.min(count - child * items_per_link);
            position %= items_per_link;
            items_per_link /= FAN_OUT;
        }
    }
}

/// Builds a [`List`] in bounded memory.
pub struct ListBuilder {
    hash: HashKind,
    count: u64,
    tree: TreeBuilder<Cid>,
}

impl ListBuilder {
    /// An empty list.
    pub fn new(hash: HashKind) -> Self {
        Self { hash, count: 0, tree: TreeBuilder(vec![Vec::new()]) }
    }

    /// Appends an item.
    pub fn push(&mut self, item: Cid, sink: &mut impl BlockSink) -> Result<()> {
        if self.count == MAX_ITEMS {
            return Err(Error::Invalid(format!("a list holds at most {MAX_ITEMS} items")));
        }
        self.count += 1;
        self.tree.push(0, item, &mut |links| write_shard(links, self.hash, sink))
    }

    /// Writes the open shards.
    pub fn finish(self, sink: &mut impl BlockSink) -> Result<List> {
        let root = self.tree.finish(&mut |links| write_shard(links, self.hash, sink))?;
        Ok(List { count: self.count, root })
    }
}

fn write_shard(links: Vec<Cid>, hash: HashKind, sink: &mut impl BlockSink) -> Result<Cid> {
    Shard { kind: Default::default(), v: Default::default(), links }.write(hash, sink)
}
