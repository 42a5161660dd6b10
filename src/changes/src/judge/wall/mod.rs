//! Detecting walls: login pages, paywalls and soft errors. A shortened or retracted article is not a wall.
//!
//! A wall changes none of the article's words. It shows a notice, perhaps after the article's start.

mod phrases;
mod replacement;
mod teaser;

use warchain_formats::article::{BlockRole, Page};

use self::phrases::{
    ASKS_FOR_PASSWORD, CREDENTIALS, DECLARES_PAYWALL, ERRORS, LOGINS, PAYWALLS, RETRACTIONS, SENTENCE_ENDS,
    phrase_in, says, status_in,
};
use self::replacement::{Replacement, lines};
use self::teaser::Teaser;
use crate::text::words::count_words;

const MAX_NOTICE_WORDS: usize = 150;

/// Why `new` is a wall in front of `old`, if it is. `is_catch_all`: many URLs now serve this page.
/// `is_translated`: it declares another language.
pub(crate) fn instead_of_page(
    old: &Page,
    new: &Page,
    is_catch_all: bool,
    is_translated: bool,
) -> Option<String> {
    let replacement = Replacement::of(old, new);
    let text = replacement.text();
    // One notice may retract many articles, and say that they are no longer available.
    if count_words(&text) <= MAX_NOTICE_WORDS
        && phrase_in(&[RETRACTIONS], &text, &replacement.old_text).is_some()
    {
        return None;
    }
    if !replacement.is_replaced() {
        return Teaser::of(&replacement)?.wall();
    }
    if is_catch_all {
        return Some("many URLs now give this same page".into());
    }
    notice(&replacement).or_else(|| {
        (is_emptied(&replacement) && !is_translated)
            .then(|| "nothing of the article is left, and no other stands in its place".into())
    })
}

/// Why a page that replaces a PDF, an image or another file is a wall, if it is.
pub(crate) fn instead_of_file(new: &Page) -> Option<String> {
    let visible_text =
        format!("{}\n{}", new.title, lines(new.blocks.iter().filter(|it| it.role != BlockRole::Margin)));
    let has_sign = new.has_password_field
        || new.declares_paywall
        || visible_text.lines().take(2).any(|heading| status_in(heading).is_some())
        || phrase_in(&[ERRORS, LOGINS, PAYWALLS], &visible_text, "").is_some();
    (has_sign && (!new.found || count_words(&new.text()) <= MAX_NOTICE_WORDS))
        .then(|| "a notice stands where the file was".into())
}

/// Whether a page, seen alone, is little more than a request to log in.
pub fn is_login_page(page: &Page) -> bool {
    let text = format!("{}\n{}", page.title, page.text());
    let is_beside_article =
        page.found && page.blocks.iter().any(|it| it.has_password_field && it.role == BlockRole::Margin);
    let has_form = page.has_password_field && !is_beside_article;
    count_words(&text) <= MAX_NOTICE_WORDS && (has_form || phrase_in(&[LOGINS], &text, "").is_some())
}

/// Whether neither the headline nor the text of `old` is in `new`.
pub(crate) fn is_replaced(old: &Page, new: &Page) -> bool {
    Replacement::of(old, new).is_replaced()
}

/// Why the text that replaced an article is a notice, if it is.
fn notice(replacement: &Replacement) -> Option<String> {
    let Replacement { old, new, blocks, .. } = replacement;
    let text = replacement.text();
    let is_short = count_words(&text) <= MAX_NOTICE_WORDS;
    if replacement.echoes_headline() || (new.found && !is_short) {
        return None;
    }
    let title = if new.title == old.title { "" } else { &new.title };
    let heading = text.lines().next().unwrap_or_default();
    if let Some(code) = status_in(title).or_else(|| status_in(heading)) {
        return Some(format!("it is served as a page, but its heading says {code}"));
    }
    // Under its heading, an error page may list the news of the day.
    let visible_text = format!("{title}\n{}", if is_short { &text } else { heading });
    let is_unrelated = !replacement.shares_topic();
    // A login box may stand beside a rewrite.
    let invitation = if is_unrelated { &visible_text } else { heading };
    let phrase = phrase_in(&[ERRORS, PAYWALLS], &visible_text, &replacement.old_text);
    if let Some(phrase) = phrase.or_else(|| phrase_in(&[LOGINS], invitation, &replacement.old_text)) {
        return Some(says(phrase));
    }
    let (&(first, _), &(last, _)) = blocks.first().zip(blocks.last()).filter(|_| is_short)?;
    if replacement.has_new_password_field()
        && replacement.near(first, last).any(|block| block.has_password_field)
        && (is_unrelated || phrase_in(&[CREDENTIALS], &format!("{title}\n{heading}"), "").is_some())
    {
        return Some(ASKS_FOR_PASSWORD.into());
    }
    (is_unrelated && replacement.has_new_paywall() && blocks.iter().any(|(_, block)| block.in_paywall))
        .then(|| DECLARES_PAYWALL.into())
}

/// Whether no article is left. Even the shortest retraction is a sentence, or mentions the topic.
fn is_emptied(replacement: &Replacement) -> bool {
    let text = replacement.text();
    replacement.old.found
        && replacement.blocks.iter().all(|(_, block)| block.role != BlockRole::Article || block.is_heading)
        && !text.lines().any(|line| line.ends_with(SENTENCE_ENDS))
        && 2 * count_words(&text) <= count_words(&replacement.old_text)
        && !replacement.shares_topic()
}
