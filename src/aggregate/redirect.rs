//! Whether an archived redirect leads to the page that was asked for, or away from it.

use url::Url;

use super::Outcome;
use crate::archive::url_index::key_of;
use crate::text::{excerpt, starts_with};

/// Parts of a path or host that name a page which stands before or in place of others.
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
const NOTICES: [&str; 7] = ["404", "410", "error", "notfound", "pagenotfound", "consent", "cookiewall"];
const FRONT_PAGES: [&str; 6] = ["index", "default", "home", "homepage", "main", "start"];
const TRACKING_PARAMETERS: [&str; 3] = ["utm_", "fbclid", "gclid"];

/// Why the page at `target` is no copy of `asked`, which redirects there. `is_document` says that it
/// has an article, or is no HTML.
pub(crate) fn objection(asked: &str, target: &str, is_document: bool) -> Option<(Outcome, String)> {
    if key_of(asked) == key_of(target) {
        return None;
    }
    let (from, to) = (Place::of(asked), Place::of(target));
    let newly_names = |words: &[&str]| words.iter().any(|word| to.names(word) && !from.names(word));
    let is_same_name = from.path.last().is_some_and(|name| to.path.contains(name)) && !from.has_query;
    let (outcome, what) = if newly_names(&LOGINS) {
        (Outcome::Login, "a login page")
    } else if newly_names(&NOTICES) {
        (Outcome::Lacking, "a notice")
    } else if from.is_top && !from.has_query {
        return None;
    } else if to.is_top && !to.has_page_number {
        (Outcome::Lacking, "the front page")
    } else if from.path.len() > to.path.len() && from.path.starts_with(&to.path) && !to.has_page_number {
        (Outcome::Lacking, "the section above it")
    } else if is_same_name || is_document {
        return None;
    } else {
        (Outcome::Lacking, "another page")
    };
    Some((outcome, format!("it archived a redirect to {what}, {}", excerpt(target))))
}

/// The URL at the end of a memento's address, where that has the usual form.
pub(super) fn original_in(address: &str) -> Option<&str> {
    let mut starts = address.match_indices('/').map(|(at, _)| &address[at + 1..]);
    starts.find(|rest| starts_with(rest, "http://") || starts_with(rest, "https://"))
}

/// What a URL says of its page.
#[derive(Default)]
struct Place {
    subdomain: String,
    /// The segments in lower case, without extensions and word breaks, or a last `index`.
    path: Vec<String>,
    /// Whether the path is the root, or that of a language such as `/en/` or `/en-gb/`.
    is_top: bool,
    has_query: bool,
    /// Whether the query names a page by its number, as in `/?p=12`.
    has_page_number: bool,
}

impl Place {
    fn of(url: &str) -> Self {
        let Ok(url) = Url::parse(url) else { return Self::default() };
        let name = |segment: &str| {
            let stem = segment.split(';').next().unwrap_or_default();
            let is_extension =
                |end: &str| end.len() <= 5 && end.starts_with(|c: char| c.is_ascii_alphabetic());
            let stem = stem.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(stem, |it| it.0);
            stem.replace(['-', '_'], "").to_ascii_lowercase()
        };
        let mut path = Vec::from_iter(url.path().split('/').map(name).filter(|it| !it.is_empty()));
        path.pop_if(|last| FRONT_PAGES.contains(&last.as_str()));
        let is_tracking = |name: &str| TRACKING_PARAMETERS.iter().any(|it| name.starts_with(it));
        let first = url.path().split('/').find(|it| !it.is_empty()).unwrap_or_default();
        let is_language = first.split(['-', '_']).count() <= 2
            && first
                .split(['-', '_'])
                .all(|it| it.len() == 2 && it.bytes().all(|it| it.is_ascii_alphabetic()));
        let is_page_number =
            |name: &str, value: &str| (name == "p" || name.ends_with("id")) && value.parse::<u64>().is_ok();
        Self {
            is_top: path.is_empty() || (path.len() == 1 && is_language),
            has_page_number: url.query_pairs().any(|(name, value)| is_page_number(&name, &value)),
            subdomain: url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default().into(),
            path,
            has_query: url.query_pairs().any(|(name, _)| !is_tracking(&name)),
        }
    }

    fn names(&self, word: &str) -> bool {
        self.subdomain == word || self.path.iter().any(|segment| segment == word)
    }
}
