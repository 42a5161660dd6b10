//! Deciding whether two bodies differ because of an edit, or only because one is truncated.

use std::collections::HashSet;
use std::io::Read;

use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::document::MAX_PAGE_BYTES;
use warchain_formats::article::{BlockRole, Page, PageBlock};
use warchain_store::Store;

use crate::captures::summary::{LoadedBody, Text};
use crate::text::words::{common_start, shingles};

/// A block that shares this much text with the article is an edited version of one of its paragraphs.
const RESEMBLING_PERCENT: usize = 50;

/// What the bytes of two different bodies say about truncation.
pub(crate) enum Truncation {
    /// The page on this side lacks the other's end, and its HTTP framing does not prove it complete.
    CutOn(usize),
    /// A file that is cut short differs from the other in the bytes that both have.
    Differs,
    Unknown,
}

impl Truncation {
    pub fn of(bodies: &[LoadedBody; 2], store: &Store) -> Result<Self> {
        let [Some(old), Some(new)] = bodies.each_ref().map(|it| it.capture.body.as_ref()) else {
            return Ok(Self::Unknown);
        };
        let (side, start) = if old.size < new.size { (0, old) } else { (1, new) };
        let (short, long) = (&bodies[side].capture, &bodies[1 - side].capture);
        if short.status == Some(206) || long.status == Some(206) || short.media_type != long.media_type {
            return Ok(Self::Unknown);
        }
        if bodies.iter().all(|it| it.text.is_none()) && (short.truncated || long.truncated) {
            let found =
                Digest::of_reader(long.open_body(store)?.take(start.size)).map_err(Error::from_stream)?;
            return Ok(if found == start.sha256 { Self::Unknown } else { Self::Differs });
        }
        for side in [side, 1 - side] {
            if lacks_end(&bodies[side], &bodies[1 - side], store)? {
                return Ok(Self::CutOn(side));
            }
        }
        Ok(Self::Unknown)
    }
}

/// Markup such as tokens differs on each fetch, so the bytes before the cut need not be equal.
fn lacks_end(part: &LoadedBody, whole: &LoadedBody, store: &Store) -> Result<bool> {
    let [Some(part_page), Some(whole_page)] = [part, whole].map(|it| it.text.as_ref()?.page.as_ref()) else {
        return Ok(false);
    };
    if !part.capture.correction.is_unframed {
        return Ok(false);
    }
    let read = |it: &LoadedBody| it.capture.read_body(store, MAX_PAGE_BYTES);
    let (part, whole) = (read(part)?, read(whole)?);
    let count = |html: &[u8], tag: &str| {
        html.windows(tag.len()).filter(|it| it.eq_ignore_ascii_case(tag.as_bytes())).count()
    };
    // A closed `<article>` was sent in full. A short page with another title is a notice, not a cut page.
    let is_closed =
        count(&part, "</main") > 0 || count(&part, "</article") >= count(&whole, "</article").max(1);
    let is_notice = !part_page.found
        && !part_page.text().trim().is_empty()
        && (part_page.title.is_empty() || !may_begin(&part_page.title, &whole_page.title));
    let may_be_same = whole.starts_with(&part) || !(is_closed || is_notice);
    let end_tags = |html: &[u8]| count(html, "</body") + count(html, "</html");
    let ends_in_tag = |html: &[u8]| html.trim_ascii_end().ends_with(b">");
    Ok(may_be_same
        && match end_tags(&whole) {
            // HTML lets a page leave both out.
            0 => end_tags(&part) == 0 && ends_in_tag(&whole) && !ends_in_tag(&part),
            count => end_tags(&part) < count && !ends_as_page(&part),
        })
}

fn ends_as_page(html: &[u8]) -> bool {
    html.trim_ascii_end().last_chunk::<7>().is_some_and(|end| end.eq_ignore_ascii_case(b"</html>"))
}

/// Whether `part` may be `whole`, cut short.
pub(crate) fn is_start_of(part: &Text, whole: &Text) -> bool {
    match (&part.page, &whole.page) {
        (Some(part), Some(whole)) if !part.found && whole.found => !has_changed_block(part, whole),
        (Some(part), Some(whole)) if part.found && outlasts_article(part, whole) => false,
        _ => may_begin(&part.article, &whole.article),
    }
}

fn may_begin(part: &str, whole: &str) -> bool {
    let [part, whole] = [part, whole].map(|text| String::from_iter(text.split_whitespace()));
    is_cut_remnant(&part[common_start(&part, &whole)..])
}

/// Whether `end` is empty, or only a partial tag, character reference or UTF-8 sequence.
fn is_cut_remnant(end: &str) -> bool {
    match end.strip_prefix('&') {
        Some(name) => name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'#'),
        None if end.starts_with(|first| matches!(first, '\u{80}'..='\u{ff}')) => {
            end.chars().count() <= 3 && !end.contains(|each: char| each.is_ascii())
        }
        None => matches!(end, "" | "<" | "</"),
    }
}

/// Whether `part` goes on to what follows the whole article, so that its own article is complete.
fn outlasts_article(part: &Page, whole: &Page) -> bool {
    fn split(page: &Page) -> (&[PageBlock], &[PageBlock]) {
        page.blocks
            .split_at(page.blocks.iter().rposition(|it| it.role == BlockRole::Article).map_or(0, |at| at + 1))
    }
    let (up_to_end, after) = split(whole);
    let only_after = &texts(after) - &texts(up_to_end);
    !only_after.is_disjoint(&texts(split(part).1))
}

/// For a part too short to count as an article: whether it has another headline or a changed paragraph.
fn has_changed_block(part: &Page, whole: &Page) -> bool {
    let (known, article) = (texts(&whole.blocks), shingles(&whole.text(), 3));
    let resembles = |block: &PageBlock| {
        let runs = shingles(&block.text, 3);
        let shared = runs.iter().filter(|run| article.binary_search(run).is_ok()).count();
        block.is_h1 || 100 * shared >= RESEMBLING_PERCENT * runs.len().max(1)
    };
    let is_changed = |block: &PageBlock| {
        block.role == BlockRole::OtherText && !known.contains(&*block.text) && resembles(block)
    };
    part.blocks.split_last().is_some_and(|(last, earlier)| {
        earlier.iter().any(is_changed) || (is_changed(last) && !begins_any(&last.text, &known))
    })
}

fn begins_any(part: &str, wholes: &HashSet<&str>) -> bool {
    wholes.iter().any(|whole| is_cut_remnant(part[common_start(part, whole)..].trim_start()))
}

fn texts(blocks: &[PageBlock]) -> HashSet<&str> {
    blocks.iter().map(|block| block.text.as_str()).collect()
}
