//! Finding catch-all pages: one page, such as a soft 404, that a site now serves for many URLs.

use std::collections::HashSet;
use std::path::Path;

use warchain_common::external_sort::Sorter;
use warchain_common::{Digest, Result};

use crate::captures::state::Candidate;
use crate::captures::summary::Summary;

/// A catch-all replaces at least this many documents and paths. Aliases of one article thus count once.
const REPLACED_PAGES: usize = 3;
const MAX_CATCH_ALLS: usize = 500_000;
const HASH_BYTES: usize = size_of::<Digest>();

/// The document hashes of catch-all pages.
pub(crate) type CatchAlls = HashSet<Digest>;

pub(crate) struct CatchAllSearch<'a> {
    scratch: &'a Path,
    by_url: Sorter,
}

impl<'a> CatchAllSearch<'a> {
    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, by_url: Sorter::new(scratch) }
    }

    /// `url_order` is the sort key of the page, which starts with its SURT. `side` is 0 for the earlier crawl.
    pub fn push(&mut self, side: u8, url_order: &[u8], summary: &Summary) -> Result<()> {
        let Some(document) = summary.document().filter(|_| summary.is_served()) else { return Ok(()) };
        let path = url_order.split(|byte| matches!(byte, b'?' | 0)).next().unwrap_or_default();
        let [url, path] = [url_order, path].map(|key| Digest::of(key).0);
        self.by_url.push(&url[..16], &[&[side][..], &document.0, &path[..8]].concat())
    }

    pub fn finish(self) -> Result<CatchAlls> {
        let (mut by_url, mut replacements) = (self.by_url.finish()?, Sorter::new(self.scratch));
        while let Some(url) = by_url.peek_key().map(<[u8]>::to_vec) {
            let mut old = None;
            while let Some((_, row)) = by_url.next_under(&url)? {
                match (row[0], &old) {
                    (0, _) => old = Some(row[1..].to_vec()),
                    (_, Some(old)) => replacements.push(&row[1..][..HASH_BYTES], old)?,
                    (_, None) => {}
                }
            }
        }
        let (mut replacements, mut found) = (replacements.finish()?, CatchAlls::new());
        while let Some(new) = replacements.peek_key().and_then(<[u8]>::first_chunk).copied() {
            let mut replaced: [HashSet<Vec<u8>>; 2] = Default::default();
            while let Some((_, old)) = replacements.next_under(&new)? {
                let (document, path) = old.split_at(HASH_BYTES);
                for (seen, key) in replaced.iter_mut().zip([document, path]) {
                    seen.extend((seen.len() < REPLACED_PAGES).then(|| key.to_vec()));
                }
            }
            if replaced.iter().all(|seen| seen.len() == REPLACED_PAGES) && found.len() < MAX_CATCH_ALLS {
                found.insert(Digest(new));
            }
        }
        Ok(found)
    }
}
