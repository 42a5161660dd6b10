//! The index of kept crawls: which crawl holds a file or a body, and which capture a revisit repeats.
//!
//! It is always built by reading a stored crawl, so a put, an import and a rebuild agree. Crawl
//! numbers depend on the order of arrival, and no answer may depend on them.

pub mod host_names;
mod originals;
pub mod page_index;
mod sections;
pub mod segments;
pub mod tallies;
mod update;
pub mod url_index;
pub mod versions;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::warc::DeclaredDigest;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{Index, IndexChanges, Posting, Postings, Records};
use warchain_store::{Cid, Store};

use crate::RepositoryError::IndexDamaged;

pub use self::sections::{UrlSummary, url_summaries};
pub use self::update::{add_crawl, remove_crawl};

/// Root → its number, and one more byte once all of it is indexed.
const CRAWLS: Records = Records("crawls");
/// Number → root. The empty key holds the next number.
const NUMBERS: Records = Records("crawl numbers");
/// File CID ‖ root → nothing.
const FILES: Records = Records("files");
/// The SHA-256 of an input ‖ root → the file's content and name.
const INPUTS: Records = Records("inputs");
/// Root → nothing, if one of its WACZ files has only unread packages.
const UNREAD: Records = Records("unread packages");
/// A body's SHA-256 → the captures that have it, unless it is empty.
const BODIES: Postings = Postings("captures by body");
/// The SHA-256 of a body in segments ‖ capture ‖ crawl → that crawl and capture, and the crawls of all segments.
const JOINED_BODIES: Records = Records("joined bodies");
/// URL hash → the captures that have a body, with their times.
const ORIGINALS_BY_URL: Postings = Postings("originals by url");
/// URL hash → the revisits.
const REVISITS_BY_URL: Postings = Postings("revisits by url");
/// Declared payload digest → the first capture of each crawl that has it, with its time.
const ORIGINALS_BY_DIGEST: Postings = Postings("originals by digest");

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
}

impl Catalog<'_> {
    pub fn has(&self, root: &Cid) -> Result<bool> {
        Ok(self.index.record(CRAWLS, &root.to_bytes())?.is_some_and(|state| is_whole(&state)))
    }

    /// Whether no crawl was ever indexed.
    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(self.index.record(NUMBERS, b"")?.is_none())
    }

    /// Every crawl that is indexed, wholly or in part.
    pub fn crawls(&self) -> Result<Vec<Cid>> {
        self.index.records(CRAWLS, b"")?.iter().map(|(root, _)| cid_in(root)).collect()
    }

    pub(crate) fn crawls_with_unread_packages(&self) -> Result<Vec<Cid>> {
        self.index.records(UNREAD, b"")?.iter().map(|(root, _)| cid_in(root)).collect()
    }

    /// Every crawl that is wholly indexed.
    pub fn whole_crawls(&self) -> Result<Vec<Cid>> {
        let states = self.index.records(CRAWLS, b"")?;
        states.iter().filter(|(_, state)| is_whole(state)).map(|(root, _)| cid_in(root)).collect()
    }

    /// Every crawl that is known to have no revisit.
    pub fn crawls_without_revisits(&self) -> Result<HashSet<Cid>> {
        let (states, revisiting) = (self.index.records(CRAWLS, b"")?, self.index.owners(REVISITS_BY_URL)?);
        let has_none =
            |state: &Vec<u8>| is_whole(state) && !revisiting.contains(&number_in(Some(state.clone())));
        states.iter().filter(|(_, state)| has_none(state)).map(|(root, _)| cid_in(root)).collect()
    }

    /// The crawls that hold a file's content or original.
    pub fn crawls_with_file(&self, file: &Cid) -> Result<Vec<Cid>> {
        let prefix = file.to_bytes();
        self.index.records(FILES, &prefix)?.iter().map(|(key, _)| cid_in(&key[prefix.len()..])).collect()
    }

    /// The inputs that had this SHA-256: each one's crawl, content and name.
    pub fn inputs_with(&self, sha256: &Digest) -> Result<Vec<(Cid, Cid, String)>> {
        let read = |(key, value): &(Vec<u8>, Vec<u8>)| {
            let (content, name) = cbor::decode(value)?;
            Ok((cid_in(&key[sha256.0.len()..])?, content, name))
        };
        self.index.records(INPUTS, &sha256.0)?.iter().map(read).collect()
    }

    /// Up to `limit` captures whose body has this SHA-256, by time.
    pub fn captures_with_body(&self, sha256: &Digest, limit: usize) -> Result<Vec<(Cid, Capture)>> {
        let mut found = BTreeMap::new();
        for row in self.find_by_body(sha256)?.take(limit) {
            let (_, cid, capture) = row?;
            found.insert((capture.time, cid), (cid, capture));
        }
        Ok(found.into_values().collect())
    }

    /// Each crawl, capture CID and capture whose body has this SHA-256.
    pub fn crawls_with_body(&self, sha256: &Digest) -> Result<Vec<(Cid, Cid, Capture)>> {
        self.find_by_body(sha256)?.collect()
    }

    fn find_by_body(&self, sha256: &Digest) -> Result<impl Iterator<Item = Result<(Cid, Cid, Capture)>>> {
        let read = |posting: Posting| {
            let Some((crawl, cid)) = self.crawl_numbered(posting.owner)?.zip(self.capture_at(&posting)?)
            else {
                return Ok(None);
            };
            let capture = Capture::read(self.store, &cid)?;
            let fits = capture.body.as_ref().is_some_and(|body| body.sha256 == *sha256)
                && !self.store.hides(&cid)?;
            Ok(fits.then_some((crawl, cid, capture)))
        };
        let postings = self.index.postings(BODIES, sha256.short_key())?;
        let found = postings.filter_map(move |posting| {
            Error::if_available(posting.map_err(Error::from).and_then(read)).map(Option::flatten).transpose()
        });
        Ok(found.chain(self.find_by_joined_body(sha256)?.into_iter().map(Ok)))
    }

    fn find_by_joined_body(&self, sha256: &Digest) -> Result<Vec<(Cid, Cid, Capture)>> {
        let mut found = Vec::new();
        for (_, value) in self.index.records(JOINED_BODIES, &sha256.0)? {
            let (crawl, cid, crawls): (Cid, Cid, Vec<Cid>) = cbor::decode(&value)?;
            let mut is_shown = !self.store.hides(&cid)?;
            for needed in &crawls {
                is_shown &= self.has(needed)? && (*needed == crawl || !self.store.hides(needed)?);
            }
            let capture = Error::if_available(Capture::read(self.store, &cid))?.filter(|_| is_shown);
            found.extend(capture.map(|capture| (crawl, cid, capture)));
        }
        Ok(found)
    }

    /// Up to `limit` originals and `limit` revisits of a URL, from a crawl number and position on. Each
    /// posting's value is its time in seconds.
    pub fn postings_of_url(&self, url: &Digest, from: (u32, u32), limit: usize) -> Result<Vec<Posting>> {
        let mut postings = Vec::new();
        for table in [ORIGINALS_BY_URL, REVISITS_BY_URL] {
            for posting in self.index.postings_from(table, url.short_key(), from)?.take(limit) {
                postings.push(posting?);
            }
        }
        postings.sort_unstable();
        Ok(postings)
    }

    /// The captures at sorted postings, skipping crawls that cannot be read.
    pub fn captures_at(&self, postings: &[Posting]) -> Result<BTreeSet<Cid>> {
        // Unfiltered: a list reveals no content, and a capture may be public although one of its crawls is
        // not.
        let (store, mut found) = (self.store.unfiltered(), BTreeSet::new());
        for in_crawl in postings.chunk_by(|a, b| a.owner == b.owner) {
            let Some(root) = self.crawl_numbered(in_crawl[0].owner)? else { continue };
            let Some(crawl) = Error::if_available(Crawl::read(&store, &root))? else { continue };
            let positions = Vec::from_iter(in_crawl.iter().map(|posting| u64::from(posting.position)));
            for cid in crawl.captures.get_many(&store, &positions) {
                found.extend(Error::if_available(cid)?);
            }
        }
        Ok(found)
    }

    /// Applies and empties `changes` if they fill a transaction, so that memory stays bounded.
    pub fn apply_if_full(&self, changes: &mut IndexChanges) -> Result<()> {
        if changes.is_full() { Ok(self.index.apply(std::mem::take(changes))?) } else { Ok(()) }
    }

    pub fn crawl_numbered(&self, number: u32) -> Result<Option<Cid>> {
        self.index.record(NUMBERS, &number.to_be_bytes())?.map(|root| cid_in(&root)).transpose()
    }

    fn capture_at(&self, posting: &Posting) -> Result<Option<Cid>> {
        let Some(root) = self.crawl_numbered(posting.owner)? else { return Ok(None) };
        // Unfiltered: a list reveals no content, and a capture may be public although one of its crawls is
        // not.
        let store = self.store.unfiltered();
        Ok(Some(Crawl::read(&store, &root)?.captures.get(&store, posting.position.into())?))
    }
}

fn digest_key(digest: &DeclaredDigest) -> u64 {
    Digest::of(digest.to_string().as_bytes()).short_key()
}

/// A wrong digest counts only for the same URL.
fn wrong_digest_key(digest: &DeclaredDigest, url: &Digest) -> u64 {
    digest_key(digest) ^ url.short_key()
}

fn seconds(time: Option<Time>) -> u32 {
    time.map_or(0, |time| (time.0 / 1_000_000_000).clamp(0, u32::MAX.into()) as u32)
}

fn is_whole(state: &[u8]) -> bool {
    state.len() > size_of::<u32>()
}

fn number_in(record: Option<Vec<u8>>) -> u32 {
    record.as_deref().and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_be_bytes(*bytes))
}

pub(crate) fn cid_in(bytes: &[u8]) -> Result<Cid> {
    Cid::try_from(bytes).map_err(|_| index_damaged())
}

pub fn index_damaged() -> Error {
    IndexDamaged.because("the index is damaged; run warchain check --repair")
}
