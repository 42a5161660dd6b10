//! Sessions in URLs. A parameter's name is only a hint, since `sid` may as well name a story. URLs that
//! differ only in such a value are fetched until their content shows that it makes no difference.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::link::Key;
use super::outlinks::Found;
use super::state::State;
use super::traps::is_identifier;
use super::visit::Exchange;
use crate::Result;

/// The names that web frameworks give their sessions.
const FRAMEWORK_NAMES: [&str; 3] = ["phpsessid", "jsessionid", "aspsessionid"];
const LIKELY_NAMES: [&str; 4] = ["cfid", "cftoken", "oscsid", "zenid"];
/// Parliaments and conferences have sessions too, so the value must look like a visitor's.
const DOUBTFUL_NAMES: [&str; 6] = ["sid", "session", "sess", "sessionid", "session_id", "sessid"];

/// What the URLs of one page, each with another value, have given.
#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    /// A hash of their content, and the URLs that had it.
    content: u64,
    alike: Vec<Key>,
    /// Whether the value is known to choose the content.
    is_refuted: bool,
}

fn is_of_framework(parameter: &str) -> bool {
    parameter.contains('=') && FRAMEWORK_NAMES.iter().any(|name| crate::text::starts_with(parameter, name))
}

fn may_be_session(parameter: &str) -> bool {
    let (name, value) = parameter.split_once('=').unwrap_or_default();
    let name = name.to_ascii_lowercase();
    is_of_framework(parameter)
        || LIKELY_NAMES.contains(&name.as_str())
        || (DOUBTFUL_NAMES.contains(&name.as_str())
            && (is_identifier(value) || (name.ends_with("id") && value.len() > "20240301".len())))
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

/// The URL without all that may be a session's id.
pub(super) fn without_session(url: &Url) -> Cow<'_, str> {
    without(url.as_str(), may_be_session)
}

pub(super) fn differ_at_most_in_session(a: &Url, b: &Url) -> bool {
    a == b || Key::of_text(&without_session(a)) == Key::of_text(&without_session(b))
}

/// A URL that may have a session.
pub(super) struct Suspect {
    /// Stands for its page in any session.
    page: Key,
    /// Whether all that may be a session has a framework's name, so that less evidence will do.
    pub is_of_framework: bool,
}

impl Suspect {
    pub fn of(url: &Url) -> Option<Self> {
        let rest = without_session(url);
        (rest != url.as_str().trim_end_matches('?') && rest != url.as_str()).then(|| Self {
            page: Key::of_text(&rest),
            is_of_framework: without(url.as_str(), is_of_framework) == rest,
        })
    }

    fn note_name(&self) -> String {
        format!("session {} {}", hex::encode(self.page.0), self.is_of_framework)
    }

    /// How many URLs must give the same content.
    fn needed(&self) -> usize {
        if self.is_of_framework { 2 } else { 3 }
    }
}

impl State {
    /// Whether fetched content has shown that this URL gives a page that is captured already.
    pub fn is_confirmed_session(&self, url: &Url) -> Result<bool> {
        let Some(suspect) = Suspect::of(url) else { return Ok(false) };
        let evidence = self.frontier.note::<Evidence>(&suspect.note_name())?;
        Ok(!evidence.is_refuted && evidence.alike.len() >= suspect.needed())
    }

    pub fn learn_of_sessions(&self, exchange: &Exchange) -> Result<()> {
        self.refute_by_links(&exchange.reading.links.found)?;
        let is_whole = exchange.is_served() && exchange.answer.cut.is_none();
        let Some(suspect) = Suspect::of(&exchange.url).filter(|_| is_whole) else { return Ok(()) };
        let (mut evidence, key) =
            (self.frontier.note::<Evidence>(&suspect.note_name())?, Key::of(&exchange.url));
        if evidence.is_refuted || evidence.alike.contains(&key) {
            return Ok(());
        }
        if evidence.content != exchange.reading.session_mark {
            // A framework's session is still one if the page was edited meanwhile.
            evidence.is_refuted = !evidence.alike.is_empty() && !suspect.is_of_framework;
            (evidence.content, evidence.alike) = (exchange.reading.session_mark, Vec::new());
        }
        evidence.alike.push(key);
        evidence.alike.truncate(suspect.needed());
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
