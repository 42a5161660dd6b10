//! Storing each payload with the pages of its site, and against another version of its URL.

use std::cell::OnceCell;

use quick_cache::sync::Cache;
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_store::dag::BlockSink;
use warchain_store::dag::unixfs::for_each_leaf;
use warchain_store::{Block, Cid, Codec, FrameWriter, HashKind, Writer};

use crate::catalog::Catalog;
use crate::catalog::versions::nearest_version;

/// About 15 MB. `gc --compress` finds the versions that lie further apart in one put.
const MAX_RECENT_URLS: usize = 200_000;

/// What one put knows of earlier versions.
pub(super) struct Versions<'a> {
    writer: &'a Writer,
    /// As the one who puts may see it. `None` while it is empty.
    catalog: Option<Catalog<'a>>,
    /// The base for each leaf of each URL of this put, which the catalog does not have yet.
    recent: Cache<u64, (HashKind, Digest)>,
}

impl<'a> Versions<'a> {
    pub fn new(writer: &'a Writer, catalog: Catalog<'a>) -> Result<Self> {
        let catalog = (!catalog.is_empty()?).then_some(catalog);
        Ok(Self { writer, catalog, recent: Cache::new(MAX_RECENT_URLS) })
    }

    /// The leaves of the nearest stored version, and where each ends. A failure only costs space, and the put that
    /// repairs a damaged version must not depend on it.
    fn leaves_near(&self, capture: &Capture) -> Option<Vec<(Cid, u64)>> {
        let (catalog, mut leaves, mut end) = (self.catalog?, Vec::new(), 0u64);
        let walked = for_each_leaf(catalog.store, &nearest_version(&catalog, capture).ok()??, |cid, size| {
            end = end.saturating_add(size);
            leaves.extend((Codec::of(cid) == Some(Codec::Raw)).then_some((*cid, end)));
            Ok::<_, Error>(())
        });
        walked.ok().map(|()| leaves)
    }
}

/// Takes the blocks of a capture's payload in order. Each leaf is stored against the same part of another version.
pub(super) struct VersionSink<'a, 'w> {
    versions: &'a Versions<'a>,
    frames: &'a mut FrameWriter<'w>,
    capture: &'a Capture,
    /// The leaves so far, and their size.
    taken: (u64, u64),
    near_leaves: OnceCell<Option<Vec<(Cid, u64)>>>,
}

impl<'a, 'w> VersionSink<'a, 'w> {
    pub fn new(versions: &'a Versions<'a>, frames: &'a mut FrameWriter<'w>, capture: &'a Capture) -> Self {
        Self { versions, frames, capture, taken: (0, 0), near_leaves: OnceCell::new() }
    }
}

impl BlockSink for VersionSink<'_, '_> {
    fn put(&mut self, block: &Block) -> warchain_store::Result<()> {
        if Codec::of(block.cid()) != Some(Codec::Raw) {
            return self.frames.put(block);
        }
        let (versions, (number, offset), size) = (self.versions, self.taken, block.data().len() as u64);
        self.taken = (number + 1, offset + size);
        let key = urlkey::hash(&self.capture.url).short_key().wrapping_add(number);
        let find_base = || {
            if let Some((hash, digest)) = versions.recent.get(&key) {
                return Some(hash.cid(Codec::Raw, &digest.0))
                    .filter(|it| versions.writer.flush_for(it).is_ok());
            }
            let leaves = self.near_leaves.get_or_init(|| versions.leaves_near(self.capture)).as_ref()?;
            let (leaf, _) = leaves.iter().find(|(_, end)| *end > offset + size / 2).or(leaves.last())?;
            versions.catalog?.store.base_for(leaf).ok()?
        };
        if let Some(base) = self.frames.put_version(block, find_base)? {
            versions.recent.insert(key, (HashKind::of(&base)?, Digest::in_cid(&base)));
        }
        Ok(())
    }
}
