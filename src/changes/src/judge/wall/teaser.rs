//! A paywall that shows an article's headline and first words, unchanged, and then a notice.

use warchain_formats::article::PageBlock;

use super::phrases::{ASKS_FOR_PASSWORD, DECLARES_PAYWALL, LOGINS, PAYWALLS, SENTENCE_ENDS, phrase_in, says};
use super::replacement::{Replacement, UNRELATED_PERCENT, lines};
use crate::text::words::{common_start, count_words, percent_within};

/// A page that keeps more of the article than this was shortened, not put behind a wall.
const MAX_WORDS: usize = 250;
const MAX_PERCENT: usize = 70;

pub struct Teaser<'a> {
    replacement: &'a Replacement<'a>,
    /// The index of the block that it ends in, or else of the headline's.
    end: usize,
    /// Whether it ends in an ellipsis or shows only the headline, which an editor's cut would not.
    breaks_off: bool,
    in_paywall: bool,
    /// The text that follows it: either a notice or an edit.
    tail: Vec<(&'a str, &'a PageBlock)>,
}

impl<'a> Teaser<'a> {
    /// `None` unless the page has the old headline and at most the start of the old text.
    pub fn of(replacement: &'a Replacement<'a>) -> Option<Self> {
        let Replacement { old, new, blocks, .. } = replacement;
        let headline = blocks.iter().find(|(_, block)| block.text == old.headline);
        let is_same_headline = if new.found { new.headline == old.headline } else { headline.is_some() };
        if !old.found || !is_same_headline {
            return None;
        }
        let (whole, end) = (old.paragraphs.join(" "), headline.map_or(0, |(at, _)| *at));
        let mut teaser = Self { replacement, end, breaks_off: false, in_paywall: false, tail: Vec::new() };
        let mut unread = whole.as_str();
        for &(at, block) in blocks.iter().filter(|(_, block)| block.text != old.headline) {
            let is_over = teaser.breaks_off || !teaser.tail.is_empty();
            let (kept, rest) =
                if is_over { ("", block.text.as_str()) } else { split_kept(&block.text, unread) };
            if !kept.is_empty() {
                unread = unread[kept.len()..].trim_start();
                (teaser.end, teaser.breaks_off) = (at, starts_with_ellipsis(rest));
                teaser.in_paywall |= block.in_paywall;
            }
            teaser.tail.extend((count_words(rest) > 0).then_some((rest, block)));
        }
        let (kept, all) = (count_words(&whole[..whole.len() - unread.len()]), count_words(&whole));
        teaser.breaks_off |= kept == 0 && teaser.tail.is_empty();
        (kept <= MAX_WORDS && 100 * kept <= MAX_PERCENT * all).then_some(teaser)
    }

    /// Why it is a wall and not a cut, if it is.
    pub fn wall(&self) -> Option<String> {
        if self.tail.is_empty() { self.notice_outside() } else { self.notice_in_tail() }
    }

    /// The notice must come first, since anything before it is new text of the article.
    fn notice_in_tail(&self) -> Option<String> {
        let old_text = &self.replacement.old_text;
        let headings = self.tail.iter().take_while(|(_, block)| block.is_heading).count();
        let opening = String::from_iter(self.tail.iter().take(headings + 1).flat_map(|it| [it.0, "\n"]));
        let all = String::from_iter(self.tail.iter().flat_map(|it| [it.0, "\n"]));
        if [&opening, &all].iter().any(|text| percent_within(text, old_text) >= UNRELATED_PERCENT) {
            return None;
        }
        // Some sites mark the paid text itself, and not the notice.
        let is_marked = self.tail[0].1.in_paywall && !self.in_paywall && self.replacement.has_new_paywall();
        let is_sole = self.replacement.blocks.iter().all(|(at, block)| *at > self.end || block.is_heading);
        let lists: &[_] = if self.breaks_off || is_sole { &[PAYWALLS, LOGINS] } else { &[PAYWALLS] };
        phrase_in(lists, &opening, old_text).map(says).or_else(|| is_marked.then(|| DECLARES_PAYWALL.into()))
    }

    /// Sites often add login boxes and footers, so those are no evidence when the article ends cleanly.
    fn notice_outside(&self) -> Option<String> {
        let replacement @ Replacement { old, new, .. } = self.replacement;
        let next =
            Vec::from_iter(replacement.near(self.end + 1, self.end).filter(|it| replacement.is_fresh(it)));
        let visible_text = match self.breaks_off || replacement.has_new_paywall() {
            true => lines(new.blocks.iter()),
            false => lines(next.iter().copied()),
        };
        let lists: &[_] = if self.breaks_off { &[PAYWALLS, LOGINS] } else { &[PAYWALLS] };
        if let Some(phrase) = phrase_in(lists, &visible_text, &lines(old.blocks.iter())) {
            return Some(says(phrase));
        }
        let declares = (new.denies_free_access && !old.denies_free_access)
            || (self.breaks_off && replacement.has_new_paywall())
            || (new.declares_paywall && !self.in_paywall && next.iter().any(|block| block.in_paywall));
        let asks = self.breaks_off && replacement.has_new_password_field();
        declares.then_some(DECLARES_PAYWALL).or(asks.then_some(ASKS_FOR_PASSWORD)).map(String::from)
    }
}

/// Splits a block into the start that repeats `unread`, up to an ellipsis or a sentence's end, and the rest.
fn split_kept<'a>(block: &'a str, unread: &str) -> (&'a str, &'a str) {
    let (same, rest) = block.split_at(common_start(block, unread));
    if rest.is_empty() || (!same.is_empty() && starts_with_ellipsis(rest)) {
        return (same, rest);
    }
    block.split_at(same.trim_end_matches(|each| !SENTENCE_ENDS.contains(&each)).len())
}

/// The first of three dots may have been the old text's full stop.
fn starts_with_ellipsis(text: &str) -> bool {
    let text = text.trim_start_matches([' ', '[', '(']);
    text.starts_with('…') || text.starts_with("..")
}
