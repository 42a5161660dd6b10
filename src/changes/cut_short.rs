//! Whether what there is of a cut-off body shows an edit.

use std::collections::HashSet;
use std::io::Read;

use super::sighting::{Reading, Text};
use super::words::{common_start, shingles};
use crate::article::{Page, Place, Placed};
use crate::store::Store;
use crate::{Digest, Error, Result};

/// A block that has this much of itself from an article is a version of one of its paragraphs.
const RESEMBLING_PERCENT: usize = 50;

/// What two different bodies show of a cut, byte for byte.
pub(super) enum Overlap {
    /// The page on this side is the other without its end, and nothing says that it was sent so.
    Begins(usize),
    /// A file that is cut short differs from the other in the bytes that both have.
    Differs,
    Unknown,
}

impl Overlap {
    pub fn of(readings: &[Reading; 2], store: &Store) -> Result<Self> {
        let [Some(old), Some(new)] = readings.each_ref().map(|it| it.capture.body.as_ref()) else {
            return Ok(Self::Unknown);
        };
        let (side, start) = if old.size < new.size { (0, old) } else { (1, new) };
        let (short, long) = (&readings[side].capture, &readings[1 - side].capture);
        if short.status == Some(206) || long.status == Some(206) || short.media_type != long.media_type {
            return Ok(Self::Unknown);
        }
        if readings.iter().all(|it| it.text.is_none()) && (short.truncated || long.truncated) {
            let found =
                Digest::of_reader(long.open_body(store)?.take(start.size)).map_err(Error::from_stream)?;
            return Ok(if found == start.sha256 { Self::Unknown } else { Self::Differs });
        }
        if short.correction.is_unframed
            && readings[1 - side].text.as_ref().is_some_and(|it| it.page.is_some())
        {
            let whole = long.read_body(store, old.size.max(new.size))?;
            if let Some((front, rest)) = whole.split_at_checked(start.size as usize)
                && rest.windows(6).any(|it| it.eq_ignore_ascii_case(b"</html"))
                && Digest::of(front) == start.sha256
            {
                return Ok(Self::Begins(side));
            }
        }
        Ok(Self::Unknown)
    }
}

/// Whether `part` may be `whole`, cut short.
pub(super) fn is_start_of(part: &Text, whole: &Text) -> bool {
    match (&part.page, &whole.page) {
        (Some(part), Some(whole)) if !part.found && whole.found => !has_changed_block(part, whole),
        (Some(part), Some(whole)) if part.found && outlasts_article(part, whole) => false,
        _ => may_begin(&part.article, &whole.article),
    }
}

fn may_begin(part: &str, whole: &str) -> bool {
    let [part, whole] = [part, whole].map(|text| String::from_iter(text.split_whitespace()));
    is_torn(&part[common_start(&part, &whole)..])
}

/// Whether this is nothing, or what a cut leaves of a tag, a character reference or a character's bytes.
fn is_torn(end: &str) -> bool {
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
    fn split(page: &Page) -> (&[Placed], &[Placed]) {
        page.blocks
            .split_at(page.blocks.iter().rposition(|it| it.place == Place::Article).map_or(0, |at| at + 1))
    }
    let (up_to_end, after) = split(whole);
    let only_after = &texts(after) - &texts(up_to_end);
    !only_after.is_disjoint(&texts(split(part).1))
}

/// For a part too short to count as an article: whether it has another headline or a changed paragraph.
fn has_changed_block(part: &Page, whole: &Page) -> bool {
    let (known, article) = (texts(&whole.blocks), shingles(&whole.text(), 3));
    let resembles = |block: &Placed| {
        let runs = shingles(&block.text, 3);
        let shared = runs.iter().filter(|run| article.binary_search(run).is_ok()).count();
        block.is_h1 || 100 * shared >= RESEMBLING_PERCENT * runs.len().max(1)
    };
    let is_changed =
        |block: &Placed| block.place == Place::Beside && !known.contains(&*block.text) && resembles(block);
    part.blocks.split_last().is_some_and(|(last, earlier)| {
        earlier.iter().any(is_changed) || (is_changed(last) && !begins_any(&last.text, &known))
    })
}

fn begins_any(part: &str, wholes: &HashSet<&str>) -> bool {
    wholes.iter().any(|whole| is_torn(part[common_start(part, whole)..].trim_start()))
}

fn texts(blocks: &[Placed]) -> HashSet<&str> {
    blocks.iter().map(|block| block.text.as_str()).collect()
}
