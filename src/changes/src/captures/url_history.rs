//! What the ledger and the catalog know of one page, in the order of its history.
//!
//! A page is given as `urls`: the hashes of the forms of its address.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::keys::PublicKey;
use warchain_formats::url_forms::PageUrl;
use warchain_ledger::chain::{ENTRY_BYTES, Entries, Entry};
use warchain_ledger::proof::Attestation;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::index::Posting;
use warchain_store::{Cid, Codec, HashKind};

use super::state::{Candidate, PageState, is_transient};
use super::summary::Summary;
use crate::Sources;

const MAX_CACHED_ENTRY_BYTES: usize = 64 << 20;

/// One capture of the URL, with one crawler's commit of it if there is any.
pub(crate) struct UrlCapture {
    pub cid: Cid,
    pub entry: Entry,
    /// The number of the batch that lists it under its URL.
    pub batch: Option<u32>,
    pub commit: Option<Arc<Attestation>>,
    /// Whether it is a redirect, and its batch has the page served at another form of the address.
    pub seems_to_forward: bool,
    /// `None` if it cannot be read here, or has not been looked at yet.
    pub summary: Option<Summary>,
}

/// Cache of ledger batches, by number.
#[derive(Default)]
pub(crate) struct BatchCache {
    commits: HashMap<u32, Arc<Attestation>>,
    entries: HashMap<u32, Arc<(HashKind, Entries)>>,
    entry_bytes: usize,
}

impl BatchCache {
    pub fn commit(&mut self, sources: &Sources, number: u32) -> Result<Arc<Attestation>> {
        if let Some(commit) = self.commits.get(&number) {
            return Ok(commit.clone());
        }
        let commit = Arc::new(sources.ledger.batch(number)?.attestation(sources.store)?);
        self.commits.insert(number, commit.clone());
        Ok(commit)
    }

    /// A batch's entries, and the hash function of its captures' CIDs.
    pub fn entries(&mut self, sources: &Sources, number: u32) -> Result<Arc<(HashKind, Entries)>> {
        if let Some(entries) = self.entries.get(&number) {
            return Ok(entries.clone());
        }
        let statement = sources.ledger.batch(number)?.commitment.batch.statement;
        let entries = Arc::new((statement.hash()?, Entries::read(sources.store, &statement)?));
        self.entry_bytes += statement.count as usize * ENTRY_BYTES;
        if self.entry_bytes <= MAX_CACHED_ENTRY_BYTES {
            self.entries.insert(number, entries.clone());
        }
        Ok(entries)
    }
}

impl Sources<'_> {
    /// Up to `limit` ledger entries of each form, from a batch and a position on, in the ledger's order.
    pub(crate) fn entry_places(
        &self,
        urls: &[Digest],
        from: (u32, u32),
        limit: usize,
    ) -> Result<Vec<Posting>> {
        in_index_order(urls.iter().map(|url| self.ledger.postings_of_url(url, from, limit)))
    }

    /// As [`Sources::entry_places`], for the captures in the catalog.
    pub(crate) fn capture_places(
        &self,
        urls: &[Digest],
        from: (u32, u32),
        limit: usize,
    ) -> Result<Vec<Posting>> {
        in_index_order(urls.iter().map(|url| self.catalog.postings_of_url(url, from, limit)))
    }

    /// A page's whole history, with every summary loaded.
    pub(crate) fn load_history(&self, urls: &[Digest]) -> Result<Vec<UrlCapture>> {
        let mut known = self.list_history(urls)?;
        for it in known.iter_mut().filter(|it| it.batch.is_some()) {
            self.observer.fail_if_abandoned()?;
            it.summary = self.summary_of(it)?;
        }
        Ok(known)
    }

    /// A page's whole history. Captures that a batch lists have no summary yet.
    pub(crate) fn list_history(&self, urls: &[Digest]) -> Result<Vec<UrlCapture>> {
        let entries = self.entry_places(urls, (0, 0), usize::MAX)?;
        let committed = self.committed_at(urls, &entries, &mut BatchCache::default())?;
        let held = self.catalog.captures_at(&self.capture_places(urls, (0, 0), usize::MAX)?)?;
        self.in_order(urls, committed, held)
    }

    /// The entries at sorted positions in the ledger, without summaries.
    pub(crate) fn committed_at(
        &self,
        urls: &[Digest],
        places: &[Posting],
        batches: &mut BatchCache,
    ) -> Result<Vec<UrlCapture>> {
        let mut committed = Vec::new();
        for in_batch in places.chunk_by(|a, b| a.owner == b.owner) {
            self.observer.fail_if_abandoned()?;
            let number = in_batch[0].owner;
            let (commit, (hash, entries)) = (batches.commit(self, number)?, &*batches.entries(self, number)?);
            let mut listed =
                in_batch.iter().map(|it| entries.get(it.position)).collect::<Result<Vec<_>>>()?;
            listed.retain(|entry| urls.contains(&entry.url));
            let served = listed.iter().filter(|entry| PageState::of(entry.status) == PageState::Served);
            let served = BTreeSet::from_iter(served.map(|entry| entry.url));
            for entry in listed {
                let cid = hash.cid(Codec::DagCbor, &entry.capture.0);
                if !self.store.hides(&cid)? {
                    let seems_to_forward = PageState::of(entry.status) == PageState::Redirected
                        && served.iter().any(|url| *url != entry.url);
                    let (batch, commit) = (Some(number), Some(commit.clone()));
                    committed.push(UrlCapture { cid, entry, batch, commit, seems_to_forward, summary: None });
                }
            }
        }
        Ok(committed)
    }

    /// Keeps each crawler's best commit of a capture, adds the `held` that have none, and sorts by time.
    pub(crate) fn in_order(
        &self,
        urls: &[Digest],
        mut known: Vec<UrlCapture>,
        mut held: BTreeSet<Cid>,
    ) -> Result<Vec<UrlCapture>> {
        known.sort_by_key(|it| (it.cid, it.crawler(), !self.trusts(it), it.committed_at()));
        known.dedup_by_key(|it| (it.cid, it.crawler()));
        known.iter().for_each(|it| _ = held.remove(&it.cid));
        for cid in held {
            self.observer.fail_if_abandoned()?;
            known.extend(self.unlisted(urls, cid)?);
        }
        known.sort_by_key(|it| (it.moment(), it.committed_at(), it.cid));
        Ok(known)
    }

    /// A capture that no batch lists under its URL, with its summary.
    pub(crate) fn unlisted(&self, urls: &[Digest], cid: Cid) -> Result<Option<UrlCapture>> {
        let Some((summary, capture)) =
            self.summarize_one(&cid, None)?.filter(|_| matches!(self.store.hides(&cid), Ok(false)))
        else {
            return Ok(None);
        };
        // A keyed entry is found only by its capture.
        let keyed = self.ledger.entries_of_capture(&Digest::in_cid(&cid))?;
        let commit = keyed.first().map(|(recorded, ..)| recorded.attestation(self.store)).transpose()?;
        let entry = Entry::new(&cid, &capture, summary.document().filter(|_| !summary.is_revisit));
        let is_unlisted =
            urls.contains(&entry.url) && keyed.iter().all(|(.., listed)| listed.url != entry.url);
        let (commit, summary) = (commit.map(Arc::new), Some(summary));
        Ok(is_unlisted.then_some(UrlCapture {
            cid,
            entry,
            batch: None,
            commit,
            seems_to_forward: false,
            summary,
        }))
    }

    pub(crate) fn summary_of(&self, known: &UrlCapture) -> Result<Option<Summary>> {
        let document = known.entry.document.filter(|_| self.trusts(known));
        Ok(self.summarize_one(&known.cid, document)?.map(|(summary, _)| summary))
    }

    pub(crate) fn summarize_one(
        &self,
        cid: &Cid,
        document: Option<Digest>,
    ) -> Result<Option<(Summary, Capture)>> {
        let capture = Capture::read(self.store, cid).map_err(Error::from);
        Error::if_available(capture.and_then(|it| Ok((self.summarize(*cid, &it, document)?, it))))
    }

    fn trusts(&self, known: &UrlCapture) -> bool {
        known.commit.as_ref().is_some_and(|commit| self.trusted.contains(&commit.chain))
    }
}

fn in_index_order(lists: impl Iterator<Item = Result<Vec<Posting>>>) -> Result<Vec<Posting>> {
    let mut places = lists.collect::<Result<Vec<_>>>()?.concat();
    places.sort_by_key(|place| (place.owner, place.position));
    Ok(places)
}

impl UrlCapture {
    /// Whether it only redirects to another form of its address. The ledger does not say where a redirect leads.
    pub fn forwards(&self) -> bool {
        self.summary.as_ref().map_or(self.seems_to_forward, |summary| summary.forwards_to().is_some())
    }

    pub fn crawler(&self) -> Option<PublicKey> {
        self.commit.as_ref().map(|commit| commit.crawler)
    }

    fn committed_at(&self) -> Option<Time> {
        self.commit.as_ref().map(|commit| commit.committed_at)
    }

    /// The time by which it is sorted.
    pub fn moment(&self) -> Option<Time> {
        self.entry.time.or(self.committed_at())
    }

    fn state(&self) -> PageState {
        self.summary.as_ref().map_or(PageState::of(self.entry.status), Summary::state)
    }

    pub fn is_served(&self) -> bool {
        self.state() == PageState::Served
    }

    pub fn is_unreliable(&self) -> bool {
        let Entry { status, truncated, document, .. } = self.entry;
        let by_entry = is_transient(status) || truncated || document.is_none() || self.seems_to_forward;
        self.summary.as_ref().map_or(by_entry, Summary::is_unreliable)
    }

    pub fn document(&self) -> Option<Digest> {
        self.summary.as_ref().map_or(self.entry.document, Summary::document)
    }

    /// What makes a version: the document of a page, the target of a redirect, or just the state.
    pub fn version_key(&self) -> Option<Digest> {
        let state = self.state();
        let target =
            || Some(Digest::of(PageUrl::of(self.summary.as_ref()?.location.as_ref()?).page.as_bytes()));
        let shown = if state == PageState::Served { self.document() } else { target() };
        let shown = shown.as_ref().map_or(&[][..], |digest| &digest.0);
        (!self.is_unreliable()).then(|| Digest::of(&[&[state as u8][..], shown].concat()))
    }
}
