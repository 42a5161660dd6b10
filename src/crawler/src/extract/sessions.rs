//! Session ids in URLs. A parameter's name is only a hint, since `sid` may also mean "story id". So URLs that differ
//! only in such a value are fetched until their content shows that the value does not matter.

use std::borrow::Cow;
use std::collections::BTreeSet;

use url::Url;
use warchain_common::Digest;

use super::outlinks::Outlink;
use crate::link::{UrlKey, host_of, is_identifier, is_random};

/// The names that web frameworks give their sessions.
const FRAMEWORK_NAMES: [&str; 3] = ["phpsessid", "jsessionid", "aspsessionid"];
const LIKELY_NAMES: [&str; 4] = ["cfid", "cftoken", "oscsid", "zenid"];
/// Parliaments and conferences have sessions too, so with these names the value must look random.
const AMBIGUOUS_NAMES: [&str; 6] = ["sid", "session", "sess", "sessionid", "session_id", "sessid"];
/// A session has one or two parameters. The limit bounds the passes over a page.
const MAX_PARAMETERS: usize = 4;

fn has_framework_name(parameter: &str) -> bool {
    parameter.contains('=')
        && FRAMEWORK_NAMES.iter().any(|name| warchain_common::text::starts_with(parameter, name))
}

pub(crate) fn has_session_name(name: &str) -> bool {
    LIKELY_NAMES.iter().chain(&AMBIGUOUS_NAMES).any(|it| it.eq_ignore_ascii_case(name))
}

/// The strict test, which starts the search for evidence. Numbers and titles under an ambiguous name fail it.
fn looks_like_session(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or_default();
    has_framework_name(parameter)
        || LIKELY_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name))
        || (has_session_name(name) && is_random(value))
}

/// The loose test. It only decides whether a redirect is followed at once, so a mistake loses nothing.
fn may_be_session(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or_default();
    let is_long_id = name.to_ascii_lowercase().ends_with("id") && value.len() > "20240301".len();
    looks_like_session(parameter) || (has_session_name(name) && (is_identifier(value) || is_long_id))
}

fn sessions_in(url: &Url) -> impl Iterator<Item = &str> {
    url.as_str().split(['/', '?', '&', ';']).filter(|it| looks_like_session(it))
}

/// The URL without what `is_session` picks in its query or after a `;`, and without an ASP.NET session.
fn without(url: &str, is_session: fn(&str) -> bool) -> Cow<'_, str> {
    if !url.contains(['=', '(']) {
        return url.into();
    }
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let segments = path.split('/').filter(|segment| !(segment.starts_with("(S(") && segment.ends_with("))")));
    let segments = segments
        .map(|segment| segment.split_once(';').filter(|it| is_session(it.1)).map_or(segment, |it| it.0));
    let (path, query) = (
        Vec::from_iter(segments).join("/"),
        Vec::from_iter(query.split('&').filter(|it| !is_session(it))).join("&"),
    );
    if query.is_empty() { path.into() } else { format!("{path}?{query}").into() }
}

pub(crate) fn without_framework_session(url: &str) -> Cow<'_, str> {
    without(url, has_framework_name)
}

pub(crate) fn differ_at_most_in_session(a: &Url, b: &Url) -> bool {
    let key = |url: &Url| UrlKey::of_text(&without(url.as_str(), may_be_session));
    a == b || key(a) == key(b)
}

/// What one response shows about the possible session id in its URL.
#[derive(Clone, Copy)]
pub(crate) struct SessionSample {
    /// A hash of the content without the session id.
    pub content: u64,
    /// The session id in its links. A site with sessions in URLs must pass one on, while a placeholder page that is
    /// served for several stories does not.
    pub linked_session: Option<UrlKey>,
}

impl SessionSample {
    pub fn plain(content: u64) -> Self {
        Self { content, linked_session: None }
    }

    /// Hashes the whole page except the session id, since the story may be inside a script.
    pub fn of_page(url: &Url, html: &str, links: &[Outlink]) -> Self {
        let own = Vec::from_iter(sessions_in(url).take(MAX_PARAMETERS));
        let to_host = links.iter().filter(|it| host_of(&it.url) == host_of(url));
        let mut linked = BTreeSet::from_iter(to_host.flat_map(|it| sessions_in(&it.url)));
        // More values than one session has: they identify different things.
        if linked.len() > own.len() {
            linked.clear();
        }
        let rest = own.iter().chain(&linked).fold(html.to_owned(), |rest, &parameter| {
            // A short value by itself could be a word of the text.
            let value = parameter.split_once('=').map(|it| it.1).filter(|it| is_identifier(it));
            rest.replace(value.unwrap_or(parameter), "")
        });
        let linked = String::from_iter(linked);
        Self {
            content: Digest::of(rest.as_bytes()).short_key(),
            linked_session: (!linked.is_empty()).then(|| UrlKey::of_hash(&Digest::of(linked.as_bytes()))),
        }
    }
}

pub(crate) struct SessionCandidate {
    /// The key of the URL without the session id.
    page: UrlKey,
    /// Whether the parameters have a framework's names, which needs less evidence.
    pub has_framework_name: bool,
}

impl SessionCandidate {
    pub fn of(url: &Url) -> Option<Self> {
        let rest = without(url.as_str(), looks_like_session);
        (rest != url.as_str().trim_end_matches('?') && rest != url.as_str()).then(|| Self {
            page: UrlKey::of_text(&rest),
            has_framework_name: without_framework_session(url.as_str()) == rest,
        })
    }

    pub fn meta_key(&self) -> String {
        format!("session {} {}", hex::encode(self.page.0), self.has_framework_name)
    }

    /// How many URLs must give the same content.
    pub fn needed(&self) -> usize {
        if self.has_framework_name { 2 } else { 10 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_be_a_session_is_taken_out_and_nothing_else() {
        for (url, expected) in [
            ("/a?PHPSESSID=1&page=2", "/a?page=2"),
            ("/a;jsessionid=9F?x=1", "/a?x=1"),
            ("/(S(lit3py55t21z5v55vlm25s55))/a", "/a"),
            ("/a?sid=0123456789abcdef0123", "/a"),
            ("/a?sessionid=2019&session=spring", "/a?sessionid=2019&session=spring"),
            ("/Mercury_(planet);v=2", "/Mercury_(planet);v=2"),
        ] {
            assert_eq!(without(url, may_be_session), expected);
        }
    }
}
