//! Learns from fetched pages whether a URL parameter is a session id.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::Result;

use super::Frontier;
use crate::extract::outlinks::Found;
use crate::extract::sessions::{Sample, Suspect};
use crate::link::{Key, host_of};

/// What was fetched from URLs that differ only in a possible session id.
#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    /// A hash of their content, and the URLs that had it.
    content: u64,
    alike: Vec<Key>,
    /// The session id in the links of each.
    #[serde(default)]
    handed_on: Vec<Key>,
    /// Whether the value is known to choose the content.
    is_refuted: bool,
}

/// The key of a flag: on this host, an ambiguous parameter was seen to select content.
fn doubt_note_name(url: &Url) -> String {
    format!("sessions doubted {}", host_of(url))
}

/// Whether fetched content has shown that this URL gives a page that is captured already.
pub fn is_confirmed_session(frontier: &Frontier, url: &Url) -> Result<bool> {
    let Some(suspect) = Suspect::of(url) else { return Ok(false) };
    let evidence = frontier.note::<Evidence>(&suspect.note_name())?;
    Ok(!evidence.is_refuted
        && evidence.alike.len() >= suspect.needed()
        && (suspect.is_of_framework || !frontier.note::<bool>(&doubt_note_name(url))?))
}

/// `sample` is given only for a complete, successful response.
pub fn learn_of_sessions(
    frontier: &Frontier,
    url: &Url,
    links: &[Found],
    sample: Option<Sample>,
) -> Result<()> {
    refute_by_links(frontier, links)?;
    let Some((suspect, sample)) = Suspect::of(url).zip(sample) else { return Ok(()) };
    let (mut evidence, key) = (frontier.note::<Evidence>(&suspect.note_name())?, Key::of(url));
    if evidence.is_refuted || evidence.alike.contains(&key) {
        return Ok(());
    }
    if evidence.content != sample.content {
        // A framework's session is still one if the page was edited meanwhile.
        let is_refuted = evidence.content != 0 && !suspect.is_of_framework;
        evidence = Evidence { content: sample.content, is_refuted, ..Evidence::default() };
    }
    if evidence.is_refuted {
        frontier.set_note(&doubt_note_name(url), &true)?;
    }
    let new_session = sample.handed_on.filter(|it| !evidence.handed_on.contains(it));
    if (suspect.is_of_framework || new_session.is_some()) && evidence.alike.len() < suspect.needed() {
        evidence.alike.push(key);
        evidence.handed_on.extend(new_session);
    }
    frontier.set_note(&suspect.note_name(), &evidence)
}

/// A visitor has one session, so a page that lists several values lists different things.
fn refute_by_links(frontier: &Frontier, links: &[Found]) -> Result<()> {
    let mut first_values = HashMap::new();
    for (link, suspect) in links.iter().filter_map(|it| Some((it, Suspect::of(&it.url)?))) {
        let name = suspect.note_name();
        if *first_values.entry(name.clone()).or_insert(link.key) != link.key
            && !frontier.note::<Evidence>(&name)?.is_refuted
        {
            frontier.set_note(&name, &Evidence { is_refuted: true, ..Evidence::default() })?;
        }
    }
    Ok(())
}
