//! Finding the blocks that something kept needs and the packs lack.

use std::collections::HashSet;

use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Codec, Store};

use super::damage::DamagedCapture;
use crate::handle::kept::all_crawls;
use crate::handle::{HasRoots, Repository};

/// A walk over all that is kept, which stops at what is not here.
pub struct MissingBlocks<'a> {
    store: &'a Store,
    walk: Walk,
    /// The walk repeats leaves.
    given: HashSet<Cid>,
}

impl<'a> MissingBlocks<'a> {
    pub fn new(store: &'a Store) -> Result<Self> {
        let (roots, mut walk) = (store.roots(), Walk::default().repeating_leaves());
        for kind in &store.typed_roots().complete_kinds()? {
            for name in roots.names(kind)? {
                // A damaged root file is for the check to report, and must not keep the rest from repair.
                match roots.get(kind, &name) {
                    Err(error) if error.is_io_failure() => return Err(error.into()),
                    root => root.into_iter().flatten().for_each(|root| walk.push(root)),
                }
            }
        }
        Ok(Self { store, walk, given: HashSet::new() })
    }

    /// Up to `count` further blocks that cannot be read.
    pub fn next(&mut self, count: usize, require_running: &dyn Fn() -> Result<()>) -> Result<Vec<Cid>> {
        let mut gaps = Vec::new();
        while gaps.len() < count
            && let Some(cid) = self.walk.next_cid()
        {
            require_running()?;
            gaps.extend((!self.pass(&cid)? && self.given.insert(cid)).then_some(cid));
        }
        Ok(gaps)
    }

    /// Queues a block's links, and tells whether the block is here.
    pub fn pass(&mut self, cid: &Cid) -> Result<bool> {
        if self.store.is_erased(cid)? {
            return Ok(true);
        }
        if Codec::of(cid) == Some(Codec::Raw) {
            return Ok(self.store.has(cid)?);
        }
        let block = Error::if_available(self.store.get(cid))?;
        Ok(block.map(|block| drop(self.walk.descend(&block))).is_some())
    }
}

/// The kept captures whose node, head or payload is one of `blocks`.
pub fn captures_among(repository: &Repository, blocks: &HashSet<Cid>) -> Result<Vec<DamagedCapture>> {
    let mut found = Vec::new();
    for root in all_crawls(repository)? {
        let crawl = Error::if_available(Crawl::read(&repository.store, &root))?;
        for read in crawl.iter().flat_map(|crawl| crawl.read_captures(&repository.store)) {
            let Some((cid, capture)) = Error::if_available(read)? else { continue };
            if [cid, capture.head, capture.payload].iter().any(|part| blocks.contains(part)) {
                found.push(DamagedCapture::of(&repository.store, cid, root));
            }
        }
    }
    Ok(found)
}

pub fn has_missing_blocks(store: &Store, require_running: &dyn Fn() -> Result<()>) -> Result<bool> {
    Ok(!MissingBlocks::new(store)?.next(1, require_running)?.is_empty())
}
