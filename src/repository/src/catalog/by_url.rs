//! The captures of one URL, in the order in which they were indexed.

use std::collections::BTreeSet;

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::Crawl;
use warchain_store::Cid;
use warchain_store::dag::cbor::Node;
use warchain_store::index::Posting;

use super::{Catalog, ORIGINALS_BY_URL, REVISITS_BY_URL};

impl Catalog<'_> {
    /// Up to `limit` originals and as many revisits whose URL's hash starts like `url`, from a crawl's
    /// number and a position on. Each place's value is its time in seconds.
    pub fn places_of_url(&self, url: &Digest, from: (u32, u32), limit: usize) -> Result<Vec<Posting>> {
        let mut places = Vec::new();
        for table in [ORIGINALS_BY_URL, REVISITS_BY_URL] {
            for place in self.index.postings_from(table, url.short_key(), from)?.take(limit) {
                places.push(place?);
            }
        }
        places.sort_unstable();
        Ok(places)
    }

    /// The captures at sorted places, as far as their crawls' lists can be read.
    pub fn captures_at(&self, places: &[Posting]) -> Result<BTreeSet<Cid>> {
        // A list shows nothing, and a capture may be open though one of its crawls is not.
        let (store, mut found) = (self.store.unscreened(), BTreeSet::new());
        for in_crawl in places.chunk_by(|a, b| a.owner == b.owner) {
            let Some(root) = self.crawl_numbered(in_crawl[0].owner)? else { continue };
            let Some(crawl) = Error::if_available(Crawl::read(&store, &root))? else { continue };
            let positions = Vec::from_iter(in_crawl.iter().map(|place| u64::from(place.position)));
            for cid in crawl.captures.get_many(&store, &positions) {
                found.extend(Error::if_available(cid)?);
            }
        }
        Ok(found)
    }
}
