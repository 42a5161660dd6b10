//! Storing each payload with the pages of its site, and against another version of its URL.

use quick_cache::sync::Cache;
use warchain_common::{Digest, Result};
use warchain_formats::archive::Capture;
use warchain_formats::urlkey;
use warchain_store::dag::BlockSink;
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
    /// The base for each URL of this put, which the catalog does not have yet.
    recent: Cache<u64, (HashKind, Digest)>,
}

impl<'a> Versions<'a> {
    pub fn new(writer: &'a Writer, catalog: Catalog<'a>) -> Result<Self> {
        let catalog = (!catalog.is_empty()?).then_some(catalog);
        Ok(Self { writer, catalog, recent: Cache::new(MAX_RECENT_URLS) })
    }

    /// A failure only costs space, and the put that repairs a damaged version must not depend on it.
    fn base_for(&self, capture: &Capture, url: u64) -> Option<Cid> {
        if let Some((hash, digest)) = self.recent.get(&url) {
            return Some(hash.cid(Codec::Raw, &digest.0)).filter(|base| self.writer.flush_for(base).is_ok());
        }
        let catalog = self.catalog?;
        catalog.store.base_for(&nearest_version(&catalog, capture).ok()??).ok()?
    }
}

/// Takes a capture's payload of one block.
pub(super) struct VersionSink<'a, 'w> {
    pub versions: &'a Versions<'a>,
    pub frames: &'a mut FrameWriter<'w>,
    pub capture: &'a Capture,
}

impl BlockSink for VersionSink<'_, '_> {
    fn put(&mut self, block: &Block) -> warchain_store::Result<()> {
        let url = urlkey::hash(&self.capture.url).short_key();
        if let Some(base) = self.frames.put_version(block, || self.versions.base_for(self.capture, url))? {
            self.versions.recent.insert(url, (HashKind::of(&base)?, Digest::in_cid(&base)));
        }
        Ok(())
    }
}
