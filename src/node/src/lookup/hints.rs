//! Answering from hints: which archives may hold a URL, and what one of them has.

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_network::Readers;
use warchain_replay::timemap::{self, TimeMapFormat};
use warchain_replay::{escaped, whole_url};
use warchain_repository::catalog::url_index::{host_in, key_of};
use warchain_repository::handle::keys::own_public_key;

use super::gossip::{HintState, exchange_hints};
use super::hint_store::{ArchiveHint, HintStore};
use crate::context::Context;
use crate::context::operation::Operation;
use crate::error::NodeError;
use crate::transfer::copier::{go_online, has_peers};

/// An answer has room for only so many maps, so a command asks again while news comes.
const MAX_ROUNDS: usize = 8;
const MAX_HOLDERS: usize = 100;

/// The archives whose hints match a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HintedArchives {
    /// The URL.
    pub url: String,
    /// The time that was asked about.
    pub at: Option<Time>,
    /// Those whose span is nearest to that time first; at most 100.
    pub archives: Vec<HintedArchive>,
}

/// What one archive has signed about the URLs with a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HintedArchive {
    /// Who signed it.
    pub key: PublicKey,
    /// The name that the archive gives itself.
    pub name: String,
    /// Its TimeGate for the URL.
    pub timegate: String,
    /// Its TimeMap for the URL.
    pub timemap: String,
    /// Who may read there.
    pub readers: Readers,
    /// The SURT prefix.
    pub prefix: String,
    /// The start of the day of its first capture.
    pub earliest: Time,
    /// The end of the day of its last.
    pub latest: Time,
    /// About how many captures it has.
    pub count: u64,
    /// Whether the time lies between those, or none was given.
    pub covers: bool,
    /// Whether the archive is this repository.
    pub own: bool,
}

/// What a MementoMap holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MementoMapSummary {
    /// Whose hints they are.
    pub key: PublicKey,
    /// How many prefixes.
    pub hints: u64,
    /// The size of the signed map that peers exchange.
    pub signed_bytes: u64,
}

/// The TimeGates that may hold `url`, by the hints that are here. None is asked.
pub fn hinted_archives(context: &Context, url: &str, at: Option<Time>) -> Result<HintedArchives> {
    let url = whole_url(url)?;
    let (key, own) = (key_of(&url), own_public_key(&context.reading()?)?);
    let candidates =
        ArchiveHint::matching(hints_for_host(context, host_in(&key).unwrap_or_default())?, &key, at);
    let describe = |candidate: ArchiveHint| HintedArchive {
        key: candidate.key,
        timegate: format!("{}/{}", candidate.base, escaped(&url)),
        timemap: timemap::location(&candidate.base, TimeMapFormat::Link, None, &url),
        readers: candidate.hint.readers,
        earliest: candidate.hint.held.earliest,
        latest: candidate.hint.held.latest,
        count: candidate.hint.held.captures,
        covers: at.is_none_or(|at| candidate.gap_to(at).is_zero()),
        own: Some(candidate.key) == own,
        name: candidate.name,
        prefix: candidate.prefix,
    };
    let archives = candidates.into_iter().take(MAX_HOLDERS).map(describe).collect();
    Ok(HintedArchives { url, at, archives })
}

/// As `hinted_archives`, after asking the known peers for newer hints.
pub fn ask_for_hinted_archives(context: &Context, url: &str, at: Option<Time>) -> Result<HintedArchives> {
    whole_url(url)?;
    if has_peers(context) {
        context.execute(&AskForHints { url: url.to_owned(), at })
    } else {
        hinted_archives(context, url, at)
    }
}

pub(crate) fn hints_for_host(context: &Context, host: &str) -> Result<Vec<ArchiveHint>> {
    with_hint_store(context, |hint_store| Ok(hint_store.candidates(host)))
}

fn with_hint_store<T>(context: &Context, read: impl FnOnce(&HintStore) -> Result<T>) -> Result<T> {
    match &context.server {
        Some(server) => read(&server.state::<HintState>().hint_store.read()),
        None => read(&HintStore::open(&context.folder)?),
    }
}

/// The hints that an archive published, by default this one, as a MementoMap.
pub fn mementomap(context: &Context, key: Option<PublicKey>) -> Result<(MementoMapSummary, String)> {
    let own = own_public_key(&context.reading()?)?;
    with_hint_store(context, |hint_store| {
        let map = key.or(own).and_then(|key| hint_store.map(&key)).ok_or_else(|| match key {
            Some(key) => NodeError::NotHere.because(format!("no hints of {key} are here")),
            None => NodeError::NotHere.because(
                "this archive has published no hints; `warchain serve` does that once it keeps a crawl",
            ),
        })?;
        let (hints, signed_bytes) = (map.hints.len() as u64, hint_store.signed_bytes(&map.key) as u64);
        Ok((MementoMapSummary { key: map.key, hints, signed_bytes }, map.to_mementomap()))
    })
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AskForHints {
    url: String,
    at: Option<Time>,
}

impl Operation for AskForHints {
    const NAME: &str = "ask-for-hints";
    type Output = HintedArchives;

    fn run(&self, context: &Context) -> Result<HintedArchives> {
        let online = go_online(context)?;
        let unshared = context
            .server
            .is_none()
            .then(|| HintStore::open(&context.folder).map(RwLock::new))
            .transpose()?;
        for hint_store in
            context.server.iter().map(|server| &server.state::<HintState>().hint_store).chain(&unshared)
        {
            for _ in 0..MAX_ROUNDS {
                if !exchange_hints(&online.network, hint_store)?
                    || online.require_time_left("asking for hints").is_err()
                {
                    break;
                }
            }
        }
        online.dial_failures().iter().for_each(|failure| context.observer.notice(failure));
        drop(online);
        hinted_archives(context, &self.url, self.at)
    }
}
