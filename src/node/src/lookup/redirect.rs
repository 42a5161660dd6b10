//! Whether an archived redirect leads to the page that was asked for, or away from it.
//!
//! A site can send the reader of a removed page anywhere, so only a sign that the target is the same
//! page makes it a copy.

use warchain_common::text::{excerpt, starts_with};
use warchain_formats::article::Page;
use warchain_formats::urlkey;

use super::forwarding;
use super::outcome::LookupOutcome;
use super::url_parts::{Parameter, UrlParts, Words};

/// Words in a path or host that mark a login page or a paywall.
const LOGINS: [&str; 14] = [
    "login",
    "logon",
    "signin",
    "signon",
    "signup",
    "register",
    "auth",
    "oauth",
    "sso",
    "wplogin",
    "account",
    "accounts",
    "subscribe",
    "paywall",
];
const NOTICES: [&str; 8] =
    ["404", "410", "error", "notfound", "pagenotfound", "consent", "cookiewall", "search"];
/// Link shorteners and resolvers, whose addresses say nothing about the page.
const SHORTENERS: [&str; 10] = [
    "bit.ly",
    "t.co",
    "tinyurl.com",
    "goo.gl",
    "ow.ly",
    "is.gd",
    "doi.org",
    "dx.doi.org",
    "hdl.handle.net",
    "purl.org",
];

/// Why the page at `reached` is not a copy of `asked`, if it is not. `page` is parsed from `body`, and is `None`
/// unless that is HTML.
pub(crate) fn objection(
    asked: &str,
    reached: &str,
    page: Option<&Page>,
    body: &[u8],
) -> Option<(LookupOutcome, String)> {
    objection_to(asked, reached, page).or_else(|| {
        let target = forwarding::target(reached, page?, body)?;
        objection_to(asked, &resolved(reached, &target), Some(&Page::default()))
    })
}

fn objection_to(asked: &str, target: &str, page: Option<&Page>) -> Option<(LookupOutcome, String)> {
    let key = urlkey::sessionless_key(asked);
    if key == urlkey::sessionless_key(target) {
        return None;
    }
    let (from, to) = (UrlParts::of(asked), UrlParts::of(target));
    let newly_names = |words: &[&str]| words.iter().any(|word| to.names(word) && !from.names(word));
    let mut declared = page.iter().flat_map(|page| &page.addresses);
    let (outcome, what) = if newly_names(&LOGINS) {
        (LookupOutcome::Login, "a login page")
    } else if newly_names(&NOTICES) {
        (LookupOutcome::Lacking, "a notice")
    } else if declared.any(|it| urlkey::sessionless_key(&resolved(target, it)) == key)
        || is_same_page(&from, &to, page)
    {
        return None;
    } else if to.is_top && to.query.is_empty() {
        (LookupOutcome::Lacking, "the front page")
    } else if is_above(&to, &from) {
        (LookupOutcome::Lacking, "the section above it")
    } else {
        (LookupOutcome::Lacking, "a page that shows no sign of being the same")
    };
    Some((outcome, format!("it archived a redirect to {what}, {}", excerpt(target))))
}

fn is_same_page(from: &UrlParts, to: &UrlParts, page: Option<&Page>) -> bool {
    if from.is_top && from.query.is_empty() {
        // A front page is wherever its own site sends the reader.
        return from
            .site
            .first()
            .is_some_and(|name| to.site.contains(name) || to.has_in_path(&Words::of(name)));
    }
    let name = from.path.last().filter(|_| !from.is_top);
    let is_distinct = name.is_some_and(Words::is_distinct);
    let keeps = |it: &Parameter| {
        to.query.contains(it) || to.has_in_path(&it.value) || (it.names_page() && to.has_in_query(&it.value))
    };
    let keeps_query = from.query.iter().all(|it| keeps(it) || (is_distinct && !it.names_page()));
    let keeps_path = match name {
        Some(name) => keeps_name(from, name, to) || (!is_above(to, from) && is_headline(name, to, page)),
        None => to.is_top || from.query.iter().any(Parameter::names_page),
    };
    // As from `/story.php?id=4711` to `/stories/4711`.
    let has_id_in_path = !is_distinct
        && from.query.iter().any(|it| it.names_page() && it.value.is_distinct() && to.has_in_path(&it.value));
    (keeps_query && (keeps_path || has_id_in_path))
        || (is_bare_id(from, to) && is_one_document(from, to, page))
}

fn is_above(section: &UrlParts, page: &UrlParts) -> bool {
    page.path.len() > section.path.len() && page.path.starts_with(&section.path) && section.query.is_empty()
}

/// Whether `to` keeps the part that identifies `from`, whose path ends in `name`.
fn keeps_name(from: &UrlParts, name: &Words, to: &UrlParts) -> bool {
    if is_above(to, from) {
        return false;
    }
    let has = |name: &Words| to.has_in_path(name) || to.has_in_query(name);
    let folders = &from.path[..from.path.len() - 1];
    if !name.is_distinct() {
        let is_moved = (to.path.last() == Some(name) || to.has_in_query(name))
            && !name.is_number()
            && folders.iter().filter(|it| it.is_distinct()).all(has);
        return is_moved || to.path.windows(from.path.len()).any(|it| it == from.path);
    }
    // A slug follows its headline, while an id in it or before it stays.
    let is_reworded = to.path.last().is_some_and(|new| {
        let shared = name.long_words().filter(|word| new.words.contains(word)).count();
        let keeps_id = folders.last().and_then(Words::id).is_some_and(|id| has(&id));
        new.is_slug() && (keeps_id || (shared >= 3 && 3 * shared >= 2 * name.long_words().count()))
    });
    has(name) || name.id().map_or(is_reworded, |id| has(&id))
}

/// Whether the article at `to` has the headline that `name` was made of.
fn is_headline(name: &Words, to: &UrlParts, page: Option<&Page>) -> bool {
    // A front page may lead with the story.
    let headline = page.filter(|_| to.path.iter().any(|it| it.is_distinct() || it.is_year()));
    headline.map(|page| Words::of(&page.headline)).is_some_and(|headline| {
        name.long_words().count() >= 2 && name.long_words().all(|word| headline.words.contains(word))
    })
}

/// Whether `from` has no words that its page could keep, as `/node/12` or a shortened link.
fn is_bare_id(from: &UrlParts, to: &UrlParts) -> bool {
    let is_code = |name: &Words| {
        from.site != to.site
            && name.words.len() == 1
            && name.words[0].contains(|it: char| it.is_ascii_digit())
    };
    SHORTENERS.contains(&&*from.site.join("."))
        || match (&from.path[..], &from.query[..]) {
            ([name], []) if is_code(name) => true,
            ([.., name], []) => name.is_number() && !from.path.iter().any(|it| it.is_year() || it.is_slug()),
            ([] | [_], [id]) => {
                id.names_page() && id.value.is_number() && !from.path.iter().any(Words::is_slug)
            }
            _ => false,
        }
}

/// Whether `to` is a file, or an article under an address that no front page or section has.
fn is_one_document(from: &UrlParts, to: &UrlParts, page: Option<&Page>) -> bool {
    let Some((name, folders)) = to.path.split_last().filter(|_| !to.is_top) else { return false };
    // On one site, another id is another page.
    let has_id = from.site != to.site
        && (name.is_distinct() || to.query.iter().any(|it| it.names_page() && it.value.id().is_some()));
    let is_dated = folders.iter().any(Words::is_year) && !name.is_number();
    page.is_none_or(|page| page.found && (name.is_slug() || is_dated || has_id))
}

/// The original URL that a reference in an archived page stands for, though an archive rewrote it.
fn resolved(base: &str, reference: &str) -> String {
    let url = urlkey::resolve(base, reference);
    let path = reference.split('?').next().unwrap_or_default();
    original_in(path).and(original_in(reference)).map_or(url, str::to_owned)
}

/// The URL at the end of a memento's address, where that has the usual form.
pub(crate) fn original_in(address: &str) -> Option<&str> {
    let mut starts = address.match_indices('/').map(|(at, _)| &address[at + 1..]);
    starts.find(|rest| starts_with(rest, "http://") || starts_with(rest, "https://"))
}
