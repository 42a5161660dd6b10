//! A capture reduced to what a comparison needs, with a revisit's content filled in.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time};
use warchain_formats::archive::{Capture, Crawl, Original, document};
use warchain_formats::article::Page;
use warchain_formats::url_forms::are_other_forms;
use warchain_formats::urlkey;
use warchain_repository::catalog::segments::joined;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, Store};

use super::crawler_records::is_crawler_record;
use super::state::{Candidate, PageState, is_transient};
use crate::Sources;

/// How many captures are read in one parallel batch.
pub(crate) const CHUNK: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub cid: Cid,
    pub url: String,
    pub time: Option<Time>,
    pub status: Option<u16>,
    /// Where a redirect leads, in canonical form.
    pub location: Option<String>,
    /// Tells apart POSTs; `None` for a plain GET.
    pub request: Option<Digest>,
    pub language: Option<String>,
    /// `None` if the request was not recorded.
    pub negotiated: Option<[Option<Digest>; 1]>,
    pub declared_digest: Option<String>,
    pub is_revisit: bool,
    /// Whether it is a DNS lookup, a log or the like, and not a page.
    pub is_crawler_record: bool,
    /// `None` for a revisit without its original, and for "not modified".
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content {
    /// The capture that has the body.
    pub body_cid: Cid,
    pub payload: Cid,
    pub body: Digest,
    pub size: u64,
    pub document: Digest,
    pub is_partial: bool,
    /// Whether its body is read differently from what its ledger entry says.
    pub is_corrected: bool,
}

/// A capture's body, loaded for comparison.
pub(crate) struct LoadedBody {
    /// The corrected capture that has the body.
    pub capture: Capture,
    pub text: Option<Text>,
}

pub(crate) struct Text {
    /// The headline and article of a page, or all of a text file.
    pub article: String,
    pub page: Option<Page>,
}

impl Text {
    /// A page's title and all text outside its article.
    pub fn other(&self) -> String {
        let blocks = self.page.iter().flat_map(|page| [&page.title].into_iter().chain(&page.other));
        blocks.flat_map(|block| [block.as_str(), "\n"]).collect()
    }
}

impl Candidate for Summary {
    fn time(&self) -> Option<Time> {
        self.time
    }

    fn state(&self) -> PageState {
        PageState::of(self.status)
    }

    fn repeats(&self, other: &Self) -> bool {
        (self.state(), self.document(), &self.location) == (other.state(), other.document(), &other.location)
    }

    fn is_unreliable(&self) -> bool {
        let leads_to_itself =
            self.location.as_ref().is_some_and(|location| *location == urlkey::canonical(&self.url));
        is_transient(self.status)
            || leads_to_itself
            || self.forwards_to().is_some()
            || self.content.as_ref().is_none_or(|content| content.is_partial && self.is_served())
    }
}

impl Summary {
    /// The other form of its own address to which it redirects, if it does. That shows nothing of the page.
    pub fn forwards_to(&self) -> Option<&str> {
        self.location.as_deref().filter(|location| are_other_forms(&self.url, location))
    }

    pub fn document(&self) -> Option<Digest> {
        self.content.as_ref().map(|content| content.document)
    }
}

impl Sources<'_> {
    /// `document` is the capture's document hash, if that is known.
    pub(crate) fn summarize(&self, cid: Cid, capture: &Capture, document: Option<Digest>) -> Result<Summary> {
        self.summarize_with(cid, capture, self.catalog.original_of(capture)?, document, Capture::corrected)
    }

    /// The summary of a revisit that had no original among the captures of `urls`.
    pub(crate) fn summarize_orphan(&self, cid: Cid, urls: &[Digest]) -> Result<Summary> {
        let capture = Capture::read(self.store, &cid)?;
        let original = self.catalog.late_original_of(&capture, urls)?;
        self.summarize_with(cid, &capture, original, None, Capture::corrected)
    }

    /// Reads the capture again to find truncation, which [`Sources::for_each_summary`] skips.
    pub(crate) fn check_truncation(&self, summary: &Summary) -> Result<Summary> {
        self.summarize(summary.cid, &Capture::read(self.store, &summary.cid)?, summary.document())
    }

    fn summarize_with(
        &self,
        cid: Cid,
        node: &Capture,
        original: Option<Original>,
        document: Option<Digest>,
        correct: fn(&Capture, &Store) -> Result<Capture>,
    ) -> Result<Summary> {
        let (body_cid, held_node) =
            original.as_ref().map_or((cid, node), |original| (original.cid, &original.capture));
        let capture = &correct(&joined(self.catalog, node)?, self.store)?;
        let held = joined(self.catalog, if original.is_some() { held_node } else { capture })?;
        let held = &correct(&held, self.store)?;
        let document = document.filter(|_| !held.correction.has_other_body);
        // A revisit's own head counts, unless it has none or only says "not modified".
        let answer = if matches!(capture.status, None | Some(304)) { held } else { capture };
        let location = match PageState::of(answer.status) {
            PageState::Redirected => answer.header(self.store, "Location")?,
            _ => None,
        };
        let document =
            document.map_or_else(|| document::hash_stored(held, self.store), |known| Ok(Some(known)))?;
        let content = held.body.as_ref().zip(document).filter(|_| held.status != Some(304));
        let digest = capture.repeated_digest().or_else(|| held.body.as_ref().and(held.declared_digest()));
        Ok(Summary {
            cid,
            url: capture.url.clone(),
            time: capture.time,
            status: answer.status,
            location: location.map(|location| urlkey::canonical(&urlkey::resolve(&capture.url, &location))),
            request: capture.request_key(),
            language: answer.language.clone(),
            negotiated: capture.request.as_ref().map(|_| [capture.negotiated]),
            declared_digest: digest.map(|it| it.to_string()),
            is_revisit: capture.is_revisit(),
            is_crawler_record: is_crawler_record(&capture.url, held.media_type.as_deref()),
            content: content.map(|(body, document)| Content {
                body_cid,
                payload: held.payload,
                body: body.sha256,
                size: body.size,
                document,
                is_partial: held.truncated || held.status == Some(206),
                is_corrected: held.correction.has_other_body
                    || held.correction.is_undecodable
                    || held.truncated != held_node.truncated,
            }),
        })
    }

    /// Calls `each` with every summary of a crawl. To avoid reading each HTTP head, a body
    /// counts as truncated only if its record says so.
    pub(crate) fn for_each_summary(
        &self,
        root: &Cid,
        mut each: impl FnMut(Summary) -> Result<()>,
    ) -> Result<()> {
        let captures = Crawl::read(self.store, root)?.captures;
        let (mut hashes, mut cids) = (self.document_hashes(root)?, (0..).zip(captures.iter(self.store)));
        loop {
            let mut chunk = Vec::new();
            for (position, cid) in cids.by_ref() {
                let cid = cid?;
                self.observer.count("reading captures", position, captures.count);
                if !self.store.hides(&cid)? {
                    chunk.push((cid, hashes.committed(position, &cid)?));
                }
                if chunk.len() == CHUNK {
                    break;
                }
            }
            if chunk.is_empty() {
                return Ok(());
            }
            let summarize_one = |(cid, document): &(Cid, Option<Digest>)| {
                let capture = Capture::read(self.store, cid)?;
                let original = self.catalog.original_of(&capture)?;
                self.summarize_with(*cid, &capture, original, *document, Capture::with_corrected_head)
            };
            let found: Vec<Result<_>> = chunk.par_iter().map(summarize_one).collect();
            found.into_iter().try_for_each(|found| each(found?))?;
        }
    }

    pub(crate) fn read(&self, summary: &Summary) -> Result<Option<LoadedBody>> {
        summary.content.as_ref().map(|content| self.load_body(&content.body_cid)).transpose()
    }

    pub(crate) fn load_body(&self, body_cid: &Cid) -> Result<LoadedBody> {
        self.body_of(&Capture::read(self.store, body_cid)?)
    }

    pub(crate) fn body_of(&self, capture: &Capture) -> Result<LoadedBody> {
        let capture = joined(self.catalog, capture)?.corrected(self.store)?;
        let text = match document::page(&capture, self.store)? {
            Some(page) => Some(Text { article: page.text() + "\n", page: Some(page) }),
            None => document::text(&capture, self.store)?.map(|article| Text { article, page: None }),
        };
        Ok(LoadedBody { capture, text })
    }
}
