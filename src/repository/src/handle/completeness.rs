//! Checking that all of a DAG is here and intact.

use warchain_common::{Error, Result};
use warchain_formats::archive::Crawl;
use warchain_store::dag::Walk;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Codec, Store};

/// Whether every block under `root` is here; with `rehash`, also intact.
pub fn is_whole(store: &Store, root: &Cid, rehash: bool) -> Result<bool> {
    Ok(Error::if_available(require_whole(store, &mut Walk::from_root(*root), rehash))?.is_some())
}

/// Fails on the first block of `walk` that is missing or, with `rehash`, damaged. An erased one is neither.
pub fn require_whole(store: &Store, walk: &mut Walk, rehash: bool) -> Result<()> {
    read_through(store, walk, |leaf| Ok(!rehash && store.has(leaf)?))
}

/// Reads each block of `walk`, but for those that are erased or hold credentials, and the raw leaves that `may_skip`.
pub(crate) fn read_through(
    store: &Store,
    walk: &mut Walk,
    may_skip: impl Fn(&Cid) -> Result<bool>,
) -> Result<()> {
    while let Some(cid) = walk.next_cid() {
        if !store.is_erased(&cid)? && (Codec::of(&cid) != Some(Codec::Raw) || !may_skip(&cid)?) {
            match store.get(&cid) {
                Err(error) if error.is_for_credentials() => {}
                block => walk.descend(&block?)?,
            }
        }
    }
    Ok(())
}

/// Reads every node of these crawls, and so finds any that is malformed.
pub fn count_captures(store: &Store, crawls: &[Cid]) -> Result<u64> {
    let mut captures = 0;
    for crawl in crawls {
        let crawl = Crawl::read(store, crawl)?;
        crawl.read_files(store).try_for_each(|file| file.map(drop))?;
        crawl.read_captures(store).try_for_each(|capture| capture.map(|_| captures += 1))?;
    }
    Ok(captures)
}
