//! The index of kept crawls: which crawl holds a file or a body, and which capture a revisit repeats.
//!
//! It is always built by reading a stored crawl, so a put, an import and a rebuild agree. Crawl
//! numbers depend on the order of arrival, and no answer may depend on them.

mod by_url;
mod originals;
mod sections;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use warchain_common::{Digest, Error, Observer, Result, Time};
use warchain_formats::archive::{Capture, Crawl};
use warchain_formats::urlkey;
use warchain_formats::warc::DeclaredDigest;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::index::{Changes, Index, Posting, Postings, Records};
use warchain_store::{Cid, Store};

use crate::url_index::{Row, UrlRows, damaged};

pub use self::sections::Span;

/// Root → its number, and one more byte once all of it is indexed.
const CRAWLS: Records = Records("crawls");
/// Number → root. The empty key holds the next number.
const NUMBERS: Records = Records("crawl numbers");
/// File CID ‖ root → nothing.
const FILES: Records = Records("files");
/// The SHA-256 of an input ‖ root → the file's content and name.
const INPUTS: Records = Records("inputs");
/// A body's SHA-256 → the captures that have it, unless it is empty.
const BODIES: Postings = Postings("captures by body");
/// URL hash → the captures that have a body, with their times.
const ORIGINALS_BY_URL: Postings = Postings("originals by url");
/// URL hash → the revisits.
const REVISITS_BY_URL: Postings = Postings("revisits by url");
/// Declared payload digest → the first capture of each crawl that has it, with its time.
const ORIGINALS_BY_DIGEST: Postings = Postings("originals by digest");
const MAX_REMEMBERED_DIGESTS: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
}

impl Catalog<'_> {
    /// Whether all of a crawl is indexed.
    pub fn has(&self, root: &Cid) -> Result<bool> {
        Ok(self.index.record(CRAWLS, &root.to_bytes())?.is_some_and(|state| is_whole(&state)))
    }

    /// Indexes a crawl unless that is done. What is damaged is left for a later call.
    pub fn add(&self, root: &Cid, observer: &dyn Observer) -> Result<()> {
        if self.has(root)? {
            return Ok(());
        }
        let state = self.index.record(CRAWLS, &root.to_bytes())?;
        let number = number_in(state.clone().or(self.index.record(NUMBERS, b"")?));
        let mut changes = Changes::default();
        if state.is_none() {
            changes.set(NUMBERS, b"", (number + 1).to_be_bytes());
            changes.set(NUMBERS, number.to_be_bytes(), root.to_bytes());
            changes.set(CRAWLS, root.to_bytes(), number.to_be_bytes());
        }
        let crawl = Crawl::read(self.store, root)?;
        let mut is_whole = true;
        for file in crawl.read_files(self.store) {
            let Some(file) = Error::if_available(file)? else {
                is_whole = false;
                continue;
            };
            for cid in [Some(file.content), file.original].into_iter().flatten() {
                changes.set(FILES, [cid.to_bytes(), root.to_bytes()].concat(), b"");
            }
            changes.set(
                INPUTS,
                [&file.sha256.0[..], &root.to_bytes()].concat(),
                cbor::encode(&(file.content, &file.name))?,
            );
        }
        let (mut digests, mut urls, mut to_count) =
            (HashSet::new(), UrlRows::of_crawl(number), BTreeSet::new());
        for (position, cid) in (0..).zip(crawl.captures.iter(self.store)) {
            observer.count("indexing", position.into(), crawl.captures.count);
            // After a lost shard of the list, positions are unknown.
            let Some(cid) = Error::if_available(cid)? else {
                is_whole = false;
                break;
            };
            match Error::if_available(Capture::read(self.store, &cid))? {
                Some(capture) => {
                    postings(&capture, (number, position), &mut digests)
                        .for_each(|(table, posting)| changes.post(table, posting));
                    let row = Row::of(cid, &capture, *root);
                    urls.add(&row, &mut changes);
                    to_count.extend(self.reopen_section(&row, &mut changes)?.then_some(row.key));
                }
                None => is_whole &= self.store.is_left_out(&cid)?,
            }
            if changes.is_full() {
                self.index.apply(std::mem::take(&mut changes))?;
            }
        }
        urls.add_hosts(&mut changes)?;
        if is_whole {
            changes.set(CRAWLS, root.to_bytes(), [&number.to_be_bytes()[..], &[1]].concat());
        }
        self.index.apply(changes)?;
        self.count_sections(to_count)
    }

    /// Forgets a crawl. The postings of a capture that cannot be read stay, and lead nowhere.
    pub fn remove(&self, root: &Cid) -> Result<()> {
        let Some(state) = self.index.record(CRAWLS, &root.to_bytes())? else { return Ok(()) };
        let (number, mut changes, mut digests) = (number_in(Some(state)), Changes::default(), HashSet::new());
        // Marked as not whole, so that a crawl which is pinned again midway is indexed again.
        changes.set(CRAWLS, root.to_bytes(), number.to_be_bytes());
        let to_count = self.reopen_sections_of(number, &mut changes)?;
        let (crawl, mut urls) = (Crawl::read(self.store, root).ok(), UrlRows::of_crawl(number));
        for (position, capture) in (0..).zip(crawl.iter().flat_map(|crawl| crawl.read_captures(self.store))) {
            let Ok((cid, capture)) = capture else { continue };
            urls.remove(&Row::of(cid, &capture, *root), &capture.url, &mut changes);
            postings(&capture, (number, position), &mut digests)
                .for_each(|(table, it)| changes.unpost(table, it));
            if changes.is_full() {
                self.index.apply(std::mem::take(&mut changes))?;
            }
        }
        urls.remove_hosts(&mut changes);
        for table in [FILES, INPUTS] {
            let files = self.index.records(table, b"")?.into_iter().map(|(key, _)| key);
            files.filter(|key| key.ends_with(&root.to_bytes())).for_each(|key| changes.unset(table, key));
        }
        changes.unset(NUMBERS, number.to_be_bytes());
        changes.unset(CRAWLS, root.to_bytes());
        self.index.apply(changes)?;
        self.count_sections(to_count)
    }

    /// Every crawl that is indexed, wholly or in part.
    pub fn crawls(&self) -> Result<Vec<Cid>> {
        self.index.records(CRAWLS, b"")?.iter().map(|(root, _)| cid_in(root)).collect()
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
        for holder in self.having_body(sha256)?.take(limit) {
            let (_, cid, capture) = holder?;
            found.insert((capture.time, cid), (cid, capture));
        }
        Ok(found.into_values().collect())
    }

    /// Every capture whose body has this SHA-256, after each crawl that has it.
    pub fn holders_of_body(&self, sha256: &Digest) -> Result<Vec<(Cid, Cid, Capture)>> {
        self.having_body(sha256)?.collect()
    }

    fn having_body(&self, sha256: &Digest) -> Result<impl Iterator<Item = Result<(Cid, Cid, Capture)>>> {
        let read = |place: Posting| {
            let Some((crawl, cid)) = self.crawl_numbered(place.owner)?.zip(self.capture_at(&place)?) else {
                return Ok(None);
            };
            let capture = Capture::read(self.store, &cid)?;
            let fits = capture.body.as_ref().is_some_and(|body| body.sha256 == *sha256)
                && !self.store.hides(&cid)?;
            Ok(fits.then_some((crawl, cid, capture)))
        };
        let places = self.index.postings(BODIES, sha256.short_key())?;
        Ok(places.filter_map(move |place| {
            Error::if_available(place.map_err(Error::from).and_then(read)).map(Option::flatten).transpose()
        }))
    }

    pub(crate) fn crawl_numbered(&self, number: u32) -> Result<Option<Cid>> {
        self.index.record(NUMBERS, &number.to_be_bytes())?.map(|root| cid_in(&root)).transpose()
    }

    fn capture_at(&self, place: &Posting) -> Result<Option<Cid>> {
        let Some(root) = self.crawl_numbered(place.owner)? else { return Ok(None) };
        // A list shows nothing, and a capture may be open though one of its crawls is not.
        let store = self.store.unscreened();
        Ok(Some(Crawl::read(&store, &root)?.captures.get(&store, place.position.into())?))
    }
}

fn postings(
    capture: &Capture,
    (owner, position): (u32, u32),
    digests: &mut HashSet<u64>,
) -> impl Iterator<Item = (Postings, Posting)> {
    let place = |key| Posting { key, owner, position, value: seconds(capture.time) };
    let table = if capture.is_revisit() { REVISITS_BY_URL } else { ORIGINALS_BY_URL };
    if digests.len() >= MAX_REMEMBERED_DIGESTS {
        digests.clear();
    }
    let digest = capture.declared_digest().filter(|_| !capture.is_revisit() && !capture.wrong_digest);
    let key = digest.as_ref().map(digest_key).filter(|key| digests.insert(*key));
    let by_url = (table, place(urlkey::hash(&capture.url).short_key()));
    let body = capture.body.as_ref().filter(|body| body.size > 0).map(|body| body.sha256.short_key());
    let by_content =
        [(ORIGINALS_BY_DIGEST, key), (BODIES, body)].map(|(table, key)| Some((table, place(key?))));
    [by_url].into_iter().chain(by_content.into_iter().flatten())
}

fn digest_key(digest: &DeclaredDigest) -> u64 {
    Digest::of(digest.to_string().as_bytes()).short_key()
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
    Cid::try_from(bytes).map_err(|_| damaged())
}
