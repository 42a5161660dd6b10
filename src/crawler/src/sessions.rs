//! Sessions in URLs. A parameter's name is only a hint, since `sid` may as well name a story. URLs that
//! differ only in such a value are fetched until their content shows that it makes no difference.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::{Digest, Result};

use crate::link::{Key, host_of};
use crate::outlinks::Found;
use crate::state::State;
use crate::traps::{is_identifier, is_random};
use crate::visit::Exchange;

/// The names that web frameworks give their sessions.
const FRAMEWORK_NAMES: [&str; 3] = ["phpsessid", "jsessionid", "aspsessionid"];
const LIKELY_NAMES: [&str; 4] = ["cfid", "cftoken", "oscsid", "zenid"];
/// Parliaments and conferences have sessions too, so the value must look like a visitor's.
const DOUBTFUL_NAMES: [&str; 6] = ["sid", "session", "sess", "sessionid", "session_id", "sessid"];
/// A session takes one parameter or two. The bound keeps the passes over a page few.
const MAX_PARAMETERS: usize = 4;

/// What the URLs of one page, each with another value, have given.
#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    /// A hash of their content, and the URLs that had it.
    content: u64,
    alike: Vec<Key>,
    /// The session that the links of each had.
    #[serde(default)]
    handed_on: Vec<Key>,
    /// Whether the value is known to choose the content.
    is_refuted: bool,
}

fn is_of_framework(parameter: &str) -> bool {
    parameter.contains('=')
        && FRAMEWORK_NAMES.iter().any(|name| warchain_common::text::starts_with(parameter, name))
}

pub(crate) fn has_session_name(name: &str) -> bool {
    LIKELY_NAMES.iter().chain(&DOUBTFUL_NAMES).any(|it| it.eq_ignore_ascii_case(name))
}

/// Enough to look for evidence. Numbers and titles under a doubtful name are always fetched.
fn looks_like_session(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or_default();
    is_of_framework(parameter)
        || LIKELY_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name))
        || (has_session_name(name) && is_random(value))
}

/// Enough to follow a redirect at once, which drops nothing.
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
    without(url, is_of_framework)
}

pub(crate) fn differ_at_most_in_session(a: &Url, b: &Url) -> bool {
    let key = |url: &Url| Key::of_text(&without(url.as_str(), may_be_session));
    a == b || key(a) == key(b)
}

/// What one answer shows of the value in its URL.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// Is the same for one content in two sessions.
    content: u64,
    /// The session that its links have. A site that keeps its sessions in URLs must hand one on, while a
    /// notice that stands in for several stories does not.
    handed_on: Option<Key>,
}

impl Sample {
    pub fn plain(content: u64) -> Self {
        Self { content, handed_on: None }
    }

    /// All of the page counts but the session, since a story may lie in a script.
    pub fn of_page(url: &Url, html: &str, links: &[Found]) -> Self {
        let own = Vec::from_iter(sessions_in(url).take(MAX_PARAMETERS));
        let to_host = links.iter().filter(|it| host_of(&it.url) == host_of(url));
        let mut linked = BTreeSet::from_iter(to_host.flat_map(|it| sessions_in(&it.url)));
        // More values than one session has are the names of different things.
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
            handed_on: (!linked.is_empty()).then(|| Key::of_hash(&Digest::of(linked.as_bytes()))),
        }
    }
}

/// A URL that may have a session.
pub(crate) struct Suspect {
    /// Stands for its page in any session.
    page: Key,
    /// Whether all that may be a session has a framework's name, so that less evidence will do.
    pub is_of_framework: bool,
}

impl Suspect {
    pub fn of(url: &Url) -> Option<Self> {
        let rest = without(url.as_str(), looks_like_session);
        (rest != url.as_str().trim_end_matches('?') && rest != url.as_str()).then(|| Self {
            page: Key::of_text(&rest),
            is_of_framework: without_framework_session(url.as_str()) == rest,
        })
    }

    fn note_name(&self) -> String {
        format!("session {} {}", hex::encode(self.page.0), self.is_of_framework)
    }

    /// How many URLs must give the same content.
    fn needed(&self) -> usize {
        if self.is_of_framework { 2 } else { 10 }
    }
}

/// The note that a doubtful value has chosen the content of some URL of this host.
fn doubt_note_name(url: &Url) -> String {
    format!("sessions doubted {}", host_of(url))
}

impl State {
    /// Whether fetched content has shown that this URL gives a page that is captured already.
    pub fn is_confirmed_session(&self, url: &Url) -> Result<bool> {
        let Some(suspect) = Suspect::of(url) else { return Ok(false) };
        let evidence = self.frontier.note::<Evidence>(&suspect.note_name())?;
        Ok(!evidence.is_refuted
            && evidence.alike.len() >= suspect.needed()
            && (suspect.is_of_framework || !self.frontier.note::<bool>(&doubt_note_name(url))?))
    }

    pub fn learn_of_sessions(&self, exchange: &Exchange) -> Result<()> {
        self.refute_by_links(&exchange.reading.links.found)?;
        let is_whole = exchange.is_served() && exchange.answer.cut.is_none();
        let sample = exchange.reading.sample.filter(|_| is_whole);
        let Some((suspect, sample)) = Suspect::of(&exchange.url).zip(sample) else { return Ok(()) };
        let (mut evidence, key) =
            (self.frontier.note::<Evidence>(&suspect.note_name())?, Key::of(&exchange.url));
        if evidence.is_refuted || evidence.alike.contains(&key) {
            return Ok(());
        }
        if evidence.content != sample.content {
            // A framework's session is still one if the page was edited meanwhile.
            let is_refuted = evidence.content != 0 && !suspect.is_of_framework;
            evidence = Evidence { content: sample.content, is_refuted, ..Evidence::default() };
        }
        if evidence.is_refuted {
            self.frontier.set_note(&doubt_note_name(&exchange.url), &true)?;
        }
        let new_session = sample.handed_on.filter(|it| !evidence.handed_on.contains(it));
        if (suspect.is_of_framework || new_session.is_some()) && evidence.alike.len() < suspect.needed() {
            evidence.alike.push(key);
            evidence.handed_on.extend(new_session);
        }
        self.frontier.set_note(&suspect.note_name(), &evidence)
    }

    /// A visitor has one session, so a page that lists several values lists different things.
    fn refute_by_links(&self, links: &[Found]) -> Result<()> {
        let mut first_values = HashMap::new();
        for (link, suspect) in links.iter().filter_map(|it| Some((it, Suspect::of(&it.url)?))) {
            let name = suspect.note_name();
            if *first_values.entry(name.clone()).or_insert(link.key) != link.key
                && !self.frontier.note::<Evidence>(&name)?.is_refuted
            {
                self.frontier.set_note(&name, &Evidence { is_refuted: true, ..Evidence::default() })?;
            }
        }
        Ok(())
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
