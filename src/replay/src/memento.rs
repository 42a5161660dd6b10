//! A capture as an HTTP response, with a revisit's content filled in.

use std::io::BufRead;
use std::ops::Range;

use warchain_common::{Error, Result, Time};
use warchain_formats::archive::{Capture, document};
use warchain_formats::language::language_tag;
use warchain_formats::warc::Fields;
use warchain_formats::{article, urlkey};
use warchain_repository::catalog::segments::joined;
use warchain_repository::catalog::url_index::UrlRow;
use warchain_store::dag::cbor::TypedNode;

use crate::View;

/// How much of a page is searched for its `<html lang>`.
const LANGUAGE_SEARCH_BYTES: u64 = 8 << 10;
/// How many captures of a URL are looked at for the nearest that can be shown.
const MAX_NEAREST: usize = 256;

#[derive(Clone)]
pub struct Memento {
    pub row: UrlRow,
    pub capture: Capture,
    /// The capture that has the body.
    pub content: Capture,
    pub status: u16,
    pub fields: Fields,
}

impl View<'_> {
    pub(crate) fn capture_in(&self, row: &UrlRow) -> Result<Capture> {
        self.blocks.set_crawl(row.crawl);
        joined(self.catalog, &Capture::read(&self.blocks, &row.cid)?)?.with_corrected_head(&self.blocks)
    }

    /// What can be shown for a GET of `url`, nearest first.
    pub fn mementos_by_distance(
        &self,
        url: &str,
        time: Time,
    ) -> Result<impl Iterator<Item = Result<Memento>>> {
        let read = |row: UrlRow| match self.capture_in(&row)? {
            capture if capture.method() == "GET" => self.memento(row, capture),
            _ => Ok(None),
        };
        let rows = Vec::from_iter(self.by_distance_of_url(url, time)?.take(MAX_NEAREST));
        Ok(rows
            .into_iter()
            .filter_map(move |row| Error::if_available(row.and_then(read)).map(Option::flatten).transpose()))
    }

    /// `None` for a revisit without its original, or a response that is not final.
    pub fn memento(&self, row: UrlRow, capture: Capture) -> Result<Option<Memento>> {
        let capture = joined(self.catalog, &capture)?.corrected(&self.blocks)?;
        let content = match self.catalog.original_of(&capture)? {
            None if capture.is_revisit() => return Ok(None),
            None => capture.clone(),
            Some(original) => {
                // Large bodies are not checked, or each range request would hash a whole video.
                if original.capture.body.as_ref().is_some_and(|body| body.size <= document::MAX_PAGE_BYTES) {
                    original.require_repeated_by(&row.cid, &capture, &self.blocks)?;
                }
                joined(self.catalog, &original.capture)?.corrected(&self.blocks)?
            }
        };
        // A revisit's own head counts, unless it has none or only says "not modified".
        let answer = if matches!(capture.status, None | Some(304)) { &content } else { &capture };
        let (status, fields) = (answer.status.unwrap_or(200), answer.response_fields(&self.blocks)?);
        let is_final = (200..1000).contains(&status) && status != 304;
        Ok(is_final.then_some(Memento { row, capture, content, status, fields }))
    }

    pub fn open_body(&self, memento: &Memento, offset: u64) -> Result<Box<dyn BufRead + '_>> {
        self.blocks.set_crawl(memento.row.crawl);
        memento.content.open_body_at(&self.blocks, offset)
    }

    /// What a page's markup declares, or else the one language that its headers name.
    pub fn declared_language(&self, memento: &Memento) -> Result<Option<String>> {
        let in_markup = match memento.may_be_html() {
            true => {
                article::declared_language(&memento.content.read_body(&self.blocks, LANGUAGE_SEARCH_BYTES)?)
            }
            false => None,
        };
        let in_header = memento.capture.language.as_ref().or(memento.content.language.as_ref());
        Ok(in_markup.iter().chain(in_header).find_map(|language| language_tag(language)))
    }
}

impl Memento {
    pub fn size(&self) -> u64 {
        self.content.body.as_ref().map_or(0, |body| body.size)
    }

    pub fn media_type(&self) -> Option<&str> {
        self.content.media_type.as_deref()
    }

    pub fn may_be_html(&self) -> bool {
        document::may_be_page(self.media_type())
    }

    /// Where a redirect leads, with its fragment.
    pub fn redirect(&self) -> Option<String> {
        self.location().filter(|_| (300..400).contains(&self.status))
    }

    pub fn location(&self) -> Option<String> {
        let location = self.fields.get("Location")?;
        let (reference, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
        Some(urlkey::resolve(&self.capture.url, reference) + fragment)
    }

    /// For a 206 response, its byte range and, if declared, the full size.
    pub fn captured_range(&self) -> Option<(Range<u64>, Option<u64>)> {
        let told = self.fields.get("Content-Range").filter(|_| self.status == 206)?;
        let (held, size) = told.strip_prefix("bytes ")?.split_once('/')?;
        let first: u64 = held.split_once('-')?.0.trim().parse().ok()?;
        Some((first..first.checked_add(self.size())?, size.trim().parse().ok()))
    }
}

/// One range of a Range header, empty if it lies outside the body. Several ranges get the whole.
pub fn requested_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.trim().strip_prefix("bytes=")?.split_once('-')? {
        ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then_some(first..last.saturating_add(1).min(size))?
        }
    })
}
