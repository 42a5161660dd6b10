//! Lists of blocks that a copy lacks because the sender withheld them as credentials.

use std::collections::HashSet;

use serde_bytes::ByteBuf;
use warchain_common::{Digest, Result};
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Block, Cid, Store, typed_node};

use crate::access::content::roots::readable;

/// The kind of root: a crawl, capture or file → the last [`LeftOut`] node about it.
const LEFT_OUT: &str = "left-out";
/// Keeps a node within the size of a block.
const MAX_BLOCKS: usize = 16_384;

typed_node!(
    "left-out",
    1,
    /// CIDs are stored as bytes, since links would make peers fetch the blocks.
    pub struct LeftOut {
        root: ByteBuf,
        blocks: Vec<ByteBuf>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        earlier: Option<Cid>,
    }
);

impl LeftOut {
    pub fn root(&self) -> Option<Cid> {
        Cid::try_from(&self.root[..]).ok()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Cid> {
        self.blocks.iter().filter_map(|bytes| Cid::try_from(&bytes[..]).ok())
    }

    /// The nodes that tell the importer of a CAR which blocks it lacks.
    pub fn nodes(root: &Cid, blocks: &[Cid]) -> Result<Vec<Block>> {
        blocks.chunks(MAX_BLOCKS).map(|some| Self::node(root, some, None)).collect()
    }

    fn node(root: &Cid, blocks: &[Cid], earlier: Option<Cid>) -> Result<Block> {
        let (blocks, (kind, v)) =
            (blocks.iter().map(|it| it.to_bytes().into()).collect(), Default::default());
        Ok(Self { kind, v, root: root.to_bytes().into(), blocks, earlier }.to_block(HASH)?)
    }

    /// All that was ever left out of `root`. If the list is damaged, the rest of it counts as missing.
    pub fn listed(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
        let (mut blocks, mut next) =
            (Vec::new(), readable(store.roots().get(LEFT_OUT, &root.to_string()))?.flatten());
        while let Some(node) = next.map(|cid| readable(Self::read(store, &cid))).transpose()?.flatten() {
            blocks.extend(node.blocks());
            next = node.earlier;
        }
        Ok(blocks)
    }

    /// The left-out blocks that are still absent.
    pub fn absent(store: &Store, root: &Cid) -> Result<Vec<Cid>> {
        let mut absent = Vec::new();
        for block in Self::listed(store, root)? {
            absent.extend(store.is_omitted(&block)?.then_some(block));
        }
        Ok(absent)
    }

    /// Records that `root` counts as complete without these blocks. The caller must hold the write guard.
    pub fn keep(store: &Store, root: &Cid, blocks: impl IntoIterator<Item = Cid>) -> Result<()> {
        let (listed, mut new) = (HashSet::<Cid>::from_iter(Self::listed(store, root)?), Vec::new());
        for block in blocks.into_iter().filter(|block| !listed.contains(block)) {
            new.extend((!store.has(&block)?).then_some(block));
        }
        let name = root.to_string();
        let earlier = if listed.is_empty() { None } else { store.roots().get(LEFT_OUT, &name)? };
        let mut nodes = Vec::<Block>::new();
        for some in new.chunks(MAX_BLOCKS) {
            nodes.push(Self::node(root, some, nodes.last().map(|it| *it.cid()).or(earlier))?);
        }
        let Some(last) = nodes.last() else { return Ok(()) };
        let _held = store.put(&nodes)?;
        store.roots().set(LEFT_OUT, &name, last.cid())?;
        store.mark_omitted(new.iter().map(|block| Digest::in_cid(block).0));
        Ok(())
    }

    /// Tells the store which blocks were left out.
    pub fn apply_to(store: &Store) -> Result<()> {
        for root in store.roots().names(LEFT_OUT)?.iter().filter_map(|name| name.parse().ok()) {
            store.mark_omitted(Self::listed(store, &root)?.iter().map(|block| Digest::in_cid(block).0));
        }
        Ok(())
    }

    /// Drops the lists whose crawls are gone. The caller must hold the write guard.
    pub fn forget_unused(store: &Store) -> Result<()> {
        for name in store.roots().names(LEFT_OUT)? {
            if !name.parse().map_or(Ok(false), |root| store.has(&root))? {
                store.roots().remove(LEFT_OUT, &name)?;
            }
        }
        Ok(())
    }
}
