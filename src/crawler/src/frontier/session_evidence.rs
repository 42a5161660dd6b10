//! Learns from fetched pages whether a URL parameter is a session id.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::Result;

use super::Frontier;
use crate::extract::{Outlink, SessionCandidate, SessionSample};
use crate::link::{UrlKey, host_of};

/// What was fetched from URLs that differ only in a possible session id.
#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    /// A hash of their content, and the URLs that had it.
    content: u64,
    alike: Vec<UrlKey>,
    /// The session id in the links of each.
    #[serde(default, rename = "handed_on")]
    linked_session: Vec<UrlKey>,
    /// Whether the value is known to choose the content.
    is_refuted: bool,
}

/// The key of a flag: on this host, an ambiguous parameter was seen to select content.
fn doubt_meta_key(url: &Url) -> String {
    format!("sessions doubted {}", host_of(url))
}

/// Whether fetched content has shown that this URL gives a page that is captured already.
pub(crate) fn is_confirmed_session(frontier: &Frontier, url: &Url) -> Result<bool> {
    let Some(candidate) = SessionCandidate::of(url) else { return Ok(false) };
    let evidence = frontier.get_meta::<Evidence>(&candidate.meta_key())?;
    Ok(!evidence.is_refuted
        && evidence.alike.len() >= candidate.needed()
        && (candidate.has_framework_name || !frontier.get_meta::<bool>(&doubt_meta_key(url))?))
}

/// `sample` is given only for a complete, successful response.
pub(crate) fn record_session_evidence(
    frontier: &Frontier,
    url: &Url,
    links: &[Outlink],
    sample: Option<SessionSample>,
) -> Result<()> {
    refute_by_links(frontier, links)?;
    let Some((candidate, sample)) = SessionCandidate::of(url).zip(sample) else { return Ok(()) };
    let (mut evidence, key) = (frontier.get_meta::<Evidence>(&candidate.meta_key())?, UrlKey::of(url));
    if evidence.is_refuted || evidence.alike.contains(&key) {
        return Ok(());
    }
    if evidence.content != sample.content {
        // A framework's session is still one if the page was edited meanwhile.
        let is_refuted = evidence.content != 0 && !candidate.has_framework_name;
        evidence = Evidence { content: sample.content, is_refuted, ..Evidence::default() };
    }
    if evidence.is_refuted {
        frontier.set_meta(&doubt_meta_key(url), &true)?;
    }
    let new_session = sample.linked_session.filter(|it| !evidence.linked_session.contains(it));
    if (candidate.has_framework_name || new_session.is_some()) && evidence.alike.len() < candidate.needed() {
        evidence.alike.push(key);
        evidence.linked_session.extend(new_session);
    }
    frontier.set_meta(&candidate.meta_key(), &evidence)
}

/// A visitor has one session, so a page that lists several values lists different things.
fn refute_by_links(frontier: &Frontier, links: &[Outlink]) -> Result<()> {
    let mut first_values = HashMap::new();
    for (link, candidate) in links.iter().filter_map(|it| Some((it, SessionCandidate::of(&it.url)?))) {
        let name = candidate.meta_key();
        if *first_values.entry(name.clone()).or_insert(link.key) != link.key
            && !frontier.get_meta::<Evidence>(&name)?.is_refuted
        {
            frontier.set_meta(&name, &Evidence { is_refuted: true, ..Evidence::default() })?;
        }
    }
    Ok(())
}
