//! A capture reduced to what a comparison needs, with a revisit's content filled in.

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Result, Time, parallel};
use warchain_formats::archive::{Capture, Crawl, document};
use warchain_formats::article::Page;
use warchain_formats::urlkey;
use warchain_store::dag::cbor::Node;
use warchain_store::{Cid, Store};

use crate::Holdings;
use crate::crawler_records::is_crawler_record;
use crate::standing::Candidate;

/// How many captures are worked on at once.
pub(crate) const CHUNK: usize = 1024;

/// What a status says of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Served,
    Redirected,
    Gone,
    Refused,
}

impl State {
    pub fn of(status: Option<u16>) -> Self {
        match status {
            Some(404 | 410) => Self::Gone,
            Some(400..) => Self::Refused,
            Some(300..=303 | 305..) => Self::Redirected,
            _ => Self::Served,
        }
    }
}

/// Whether a status tells of the moment or the request, and not of the page.
pub(crate) fn is_passing(status: Option<u16>) -> bool {
    matches!(status, Some(206 | 304 | 408 | 429 | 500..))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sighting {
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
    /// Whether it is a name lookup, a log or the like, and no page.
    pub is_crawler_record: bool,
    /// `None` for a revisit without its original, and for "not modified".
    pub content: Option<Content>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content {
    /// The capture that has the body.
    pub holder: Cid,
    pub payload: Cid,
    pub body: Digest,
    pub size: u64,
    pub document: Digest,
    pub is_partial: bool,
    /// Whether it is not read as its ledger entry says.
    pub is_corrected: bool,
}

/// A sighting's content, read.
pub(crate) struct Reading {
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
    /// All that a page says apart from its article.
    pub fn other(&self) -> String {
        let blocks = self.page.iter().flat_map(|page| [&page.title].into_iter().chain(&page.other));
        blocks.flat_map(|block| [block.as_str(), "\n"]).collect()
    }
}

impl Candidate for Sighting {
    fn time(&self) -> Option<Time> {
        self.time
    }

    fn state(&self) -> State {
        State::of(self.status)
    }

    fn repeats(&self, other: &Self) -> bool {
        (self.state(), self.document(), &self.location) == (other.state(), other.document(), &other.location)
    }

    fn is_poor(&self) -> bool {
        let leads_to_itself =
            self.location.as_ref().is_some_and(|location| *location == urlkey::canonical(&self.url));
        is_passing(self.status)
            || leads_to_itself
            || self.content.as_ref().is_none_or(|content| content.is_partial && self.is_served())
    }
}

impl Sighting {
    pub fn document(&self) -> Option<Digest> {
        self.content.as_ref().map(|content| content.document)
    }
}

impl Holdings<'_> {
    /// `document` is the capture's document hash, if that is known.
    pub(crate) fn sighting(&self, cid: Cid, capture: &Capture, document: Option<Digest>) -> Result<Sighting> {
        self.sighting_as(cid, capture, document, Capture::corrected)
    }

    /// Makes a sighting from [`Holdings::for_each_sighting`] show whether its body broke off.
    pub(crate) fn look_closer(&self, sighting: &Sighting) -> Result<Sighting> {
        self.sighting(sighting.cid, &Capture::read(self.store, &sighting.cid)?, sighting.document())
    }

    fn sighting_as(
        &self,
        cid: Cid,
        node: &Capture,
        document: Option<Digest>,
        correct: fn(&Capture, &Store) -> Result<Capture>,
    ) -> Result<Sighting> {
        let original = self.catalog.original_of(node)?;
        let (holder, held_node) =
            original.as_ref().map_or((cid, node), |original| (original.cid, &original.capture));
        let capture = &correct(node, self.store)?;
        let held = &correct(if original.is_some() { held_node } else { capture }, self.store)?;
        let document = document.filter(|_| !held.correction.has_other_body);
        // A revisit's own head counts, unless it has none or only says "not modified".
        let answer = if matches!(capture.status, None | Some(304)) { held } else { capture };
        let location = match State::of(answer.status) {
            State::Redirected => answer.header(self.store, "Location")?,
            _ => None,
        };
        let document =
            document.map_or_else(|| document::hash_stored(held, self.store), |known| Ok(Some(known)))?;
        let content = held.body.as_ref().zip(document).filter(|_| held.status != Some(304));
        Ok(Sighting {
            cid,
            url: capture.url.clone(),
            time: capture.time,
            status: answer.status,
            location: location.map(|location| urlkey::canonical(&urlkey::resolve(&capture.url, &location))),
            request: capture.request_key(),
            language: answer.language.clone(),
            negotiated: capture.request.as_ref().map(|_| [capture.negotiated]),
            declared_digest: capture
                .repeated_digest()
                .or_else(|| held.body.as_ref().and(held.declared_digest()))
                .map(|it| it.to_string()),
            is_revisit: capture.is_revisit(),
            is_crawler_record: is_crawler_record(&capture.url, held.media_type.as_deref()),
            content: content.map(|(body, document)| Content {
                holder,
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

    /// Hands `each` the sightings of a crawl in order, with their keys in URL order. To spare a read of
    /// every head, a body counts as cut only if its record says so.
    pub(crate) fn for_each_sighting(
        &self,
        root: &Cid,
        mut each: impl FnMut(Vec<u8>, Sighting) -> Result<()>,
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
            let sight = |(cid, document): &(Cid, Option<Digest>)| {
                let capture = Capture::read(self.store, cid)?;
                Ok::<_, Error>((
                    capture.url_order(),
                    self.sighting_as(*cid, &capture, *document, Capture::with_true_head)?,
                ))
            };
            parallel::map(&chunk, sight)
                .into_iter()
                .try_for_each(|found| found.and_then(|(key, it)| each(key, it)))?;
        }
    }

    pub(crate) fn read(&self, sighting: &Sighting) -> Result<Option<Reading>> {
        sighting.content.as_ref().map(|content| self.read_holder(&content.holder)).transpose()
    }

    pub(crate) fn read_holder(&self, holder: &Cid) -> Result<Reading> {
        let capture = Capture::read(self.store, holder)?.corrected(self.store)?;
        let text = match document::page(&capture, self.store)? {
            Some(page) => Some(Text { article: page.text() + "\n", page: Some(page) }),
            None => document::text(&capture, self.store)?.map(|article| Text { article, page: None }),
        };
        Ok(Reading { capture, text })
    }
}
