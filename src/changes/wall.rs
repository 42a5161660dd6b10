//! Telling a login page, paywall or soft error from an article that was rewritten short.
//!
//! Shortness alone is never enough: the new page must also show a sign that the old one did not.
//! No hash depends on these rules, so unlike the extractor they may know a few phrases.

use super::words::{is_wordy, percent_within, words};
use crate::article::Page;

/// A page of more words than this is no mere notice.
const MAX_NOTICE_WORDS: usize = 150;
/// A page that keeps less of its text than this from the old one has replaced it.
const REPLACED_PERCENT: usize = 20;
const STATUS_CODES: [&str; 7] = ["401", "403", "404", "410", "500", "502", "503"];

/// What walls say, in lower case.
#[rustfmt::skip]
const PHRASES: &[&str] = &[
    // English
    "page not found", "could not be found", "cannot be found", "can't be found", "page does not exist",
    "page doesn't exist", "no longer available", "access denied", "something went wrong", "service unavailable",
    "temporarily unavailable", "to continue reading", "to keep reading", "to read the full", "subscribers only",
    "for subscribers", "already a subscriber", "please log in", "please sign in", "log in to", "sign in to",
    "subscribe to continue", "subscribe to read", "you are human", "you are not a robot", "not available in your",
    // Hungarian
    "nem található", "nincs ilyen oldal", "jelentkezzen be", "jelentkezz be", "előfizetőknek", "fizessen elő",
    // German
    "seite nicht gefunden", "nicht mehr verfügbar", "melden sie sich an", "um weiterzulesen", "für abonnenten",
    // French
    "page introuvable", "n'existe plus", "réservé aux abonnés", "réservée aux abonnés", "connectez-vous",
    // Spanish and Portuguese
    "página no encontrada", "para seguir leyendo", "para suscriptores", "página não encontrada", "para assinantes",
    // Italian, Dutch and Polish
    "pagina non trovata", "riservato agli abbonati", "pagina niet gevonden", "voor abonnees", "nie znaleziono strony",
    // Russian, Chinese and Japanese
    "страница не найдена", "для подписчиков", "页面不存在", "请登录", "ページが見つかりません", "有料会員",
];

/// Why `new` is a wall in front of `old`, if it is. `is_catch_all` says that many URLs now give this
/// very page, and `is_translated` that it is declared to be in another language.
pub(super) fn instead_of_page(
    old: &Page,
    new: &Page,
    is_catch_all: bool,
    is_translated: bool,
) -> Option<String> {
    let (old_length, new_length) = (length(old), length(new));
    let is_replaced = is_replaced(old, new);
    if is_replaced && is_catch_all {
        return Some("many URLs now give this same page".into());
    }
    let is_shorter = 10 * new_length <= 7 * old_length;
    let is_notice = !new.found || new_length <= MAX_NOTICE_WORDS;
    if !(is_shorter || is_replaced && is_notice) {
        return None;
    }
    // A teaser is the old article's first words, perhaps with an appeal after them.
    let lead = new.paragraphs.first().map_or("", |lead| lead.trim_end_matches(['.', '…', ' ']));
    let is_teaser = !lead.is_empty() && old.paragraphs.first().is_some_and(|old| old.starts_with(lead));
    if new.has_password_field
        && (!old.has_password_field || is_replaced && !new.found)
        && (is_notice || is_teaser)
    {
        return Some("it asks for a password".into());
    }
    if new.declares_paywall && !old.declares_paywall {
        return Some("it declares a paywall".into());
    }
    let told = if is_teaser { whole_text(new) } else { format!("{}\n{}", new.title, new.text()) };
    if let Some(phrase) = phrase_in(&told, &whole_text(old)).filter(|_| is_notice || is_teaser) {
        return Some(format!("it says \"{phrase}\""));
    }
    if let Some(code) = status_named(new).filter(|_| is_replaced && is_notice && status_named(old).is_none())
    {
        return Some(format!("it is served as a page, but its heading says {code}"));
    }
    let is_emptied =
        old.found && !new.found && is_replaced && is_shorter && !is_translated && shares_no_topic(old, new);
    is_emptied.then(|| "nothing of the article is left, and no other stands in its place".into())
}

/// Why a page that stands where a PDF, an image or the like was is a wall, if it is.
pub(super) fn instead_of_file(new: &Page) -> Option<String> {
    let has_sign = new.has_password_field
        || new.declares_paywall
        || status_named(new).is_some()
        || phrase_in(&whole_text(new), "").is_some();
    (has_sign && (!new.found || length(new) <= MAX_NOTICE_WORDS))
        .then(|| "a notice stands where the file was".into())
}

/// Whether neither the headline nor the text of `old` is in `new`.
pub(super) fn is_replaced(old: &Page, new: &Page) -> bool {
    let keeps_headline = !old.headline.is_empty() && new.text().contains(&old.headline);
    !keeps_headline && percent_within(&new.text(), &old.text()) < REPLACED_PERCENT
}

/// Even a rewrite with a new headline names what the article was about.
fn shares_no_topic(old: &Page, new: &Page) -> bool {
    let long_words = |text: &str| -> std::collections::HashSet<String> {
        words(text)
            .map(|word| word.trim_end().to_lowercase())
            .filter(|word| word.chars().count() >= 6)
            .collect()
    };
    let furniture = long_words(&old.other.join("\n"));
    long_words(&old.text()).intersection(&long_words(&new.text())).all(|word| furniture.contains(word))
}

fn length(page: &Page) -> usize {
    page.paragraphs.iter().map(|paragraph| words(paragraph).filter(is_wordy).count()).sum()
}

fn whole_text(page: &Page) -> String {
    format!("{}\n{}\n{}", page.title, page.text(), page.other.join("\n"))
}

fn phrase_in(text: &str, but_not_in: &str) -> Option<&'static str> {
    let [text, old] = [text, but_not_in].map(|text| text.to_lowercase().replace('’', "'"));
    PHRASES.iter().copied().find(|phrase| text.contains(phrase) && !old.contains(phrase))
}

fn status_named(page: &Page) -> Option<&'static str> {
    let heading = if page.found { Some(&page.headline) } else { page.paragraphs.first() };
    let named = |code: &&str| {
        [Some(&page.title), heading].iter().flatten().any(|it| words(it).any(|word| word.trim_end() == *code))
    };
    STATUS_CODES.into_iter().find(named)
}
