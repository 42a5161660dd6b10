//! Looking a URL up in other archives. This runs in the reader's own process, so the archives see the reader and no
//! server.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_changes;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::document;
use warchain_network::{Config, Readers, check_base_url};
use warchain_replay::timemap::{self, TimeMapFormat};
use warchain_replay::{Memento, View, whole_url};
use warchain_repository::catalog::url_index::{host_in, key_of};
use warchain_repository::handle::keys::own_public_key;
use warchain_store::Cid;

use super::cache::LookupCache;
use super::hint_store::{ArchiveHint, HintStore};
use super::hints::{ask_for_hinted_archives, hints_for_host};
use super::inquiry::{self, LookupReport, RemoteArchive};
use super::redirect;
use crate::context::Context;
use crate::reading::replay::with_view;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// How many of this repository's captures are opened to find a copy, and how far each is followed.
const MAX_OPENED: usize = 32;
const MAX_REDIRECTS: usize = 8;

/// What to look up, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lookup {
    /// The URL.
    pub url: String,
    /// The time; by default, now.
    pub at: Option<Time>,
    /// Further Memento archives, each as the start of its TimeMaps' URLs.
    pub archives: Vec<String>,
    /// Ask peers for hints, even if the host's are cached.
    pub refresh: bool,
    /// Follow hints to private addresses, even those that came over the public network.
    pub allow_private: bool,
}

impl Lookup {
    /// Looks for the latest memento.
    pub fn new(url: impl ToString) -> Self {
        Self { url: url.to_string(), ..Self::default() }
    }
}

/// Asks the archives whose hints match, and those that are configured, for the nearest memento.
pub fn lookup(context: &Context, request: &Lookup) -> Result<LookupReport> {
    let (url, at) = (whole_url(&request.url)?, request.at.unwrap_or_else(|| Time::now().whole_seconds()));
    let mut archives = Vec::new();
    for timemaps in Config::read(&context.folder)?.archives.iter().chain(&request.archives) {
        let mut name = check_base_url(timemaps)?.authority().to_owned();
        if archives.iter().any(|other: &RemoteArchive| other.name == name) {
            name.clone_from(timemaps);
        }
        let timemaps = if timemaps.ends_with(['/', '=']) { timemaps.clone() } else { format!("{timemaps}/") };
        archives.push(RemoteArchive { name, timemaps, readers: Readers::Anyone, may_be_private: true });
    }

    let (key, mut cache) = (key_of(&url), LookupCache::read(&context.folder)?);
    let (host, own) = (host_in(&key).unwrap_or_default(), own_public_key(&context.reading()?)?);
    let changed =
        HintStore::folder_in(&context.folder).metadata().and_then(|it| it.modified()).map(Time::from);
    let cached = cache
        .candidates(host, changed.unwrap_or_default())
        .filter(|_| !request.refresh && context.peers.is_empty());
    let hints_cached = cached.is_some();
    let candidates = match cached {
        Some(candidates) => candidates,
        None => {
            ask_for_hinted_archives(context, &url, None)?;
            hints_for_host(context, host).inspect(|candidates| cache.note_candidates(host, candidates))?
        }
    };
    for candidate in ArchiveHint::matching(candidates, &key, Some(at))
        .into_iter()
        .filter(|candidate| Some(candidate.key) != own)
    {
        let timemaps = timemap::location(&candidate.base, TimeMapFormat::Link, None, "");
        let may_be_private = candidate.is_near || request.allow_private;
        archives.push(RemoteArchive {
            name: candidate.name,
            timemaps,
            readers: candidate.hint.readers,
            may_be_private,
        });
    }
    let mut listed = std::collections::HashSet::new();
    archives.retain(|archive| listed.insert(archive.timemaps.clone()));

    let timeout = context.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT);
    let mut looked = inquiry::look_up(&url, at, archives, &mut cache, timeout);
    looked.hints_cached = hints_cached;
    looked.here = with_view(context, None, false, |view| nearest_copy(view, &url, at))?;
    looked.warnings.extend(
        cache.write(&context.folder).err().map(|error| format!("this lookup is not remembered: {error}")),
    );
    Ok(looked)
}

/// The nearest kept capture of `url` that gives its page, at once or past redirects.
fn nearest_copy(view: &View, url: &str, at: Time) -> Result<Option<Cid>> {
    for memento in view.mementos_by_distance(url, at)?.take(MAX_OPENED) {
        let memento = memento?;
        let cid = memento.row.cid;
        if Error::if_available(is_copy(view, url, memento))? == Some(true) {
            return Ok(Some(cid));
        }
    }
    Ok(None)
}

fn is_copy(view: &View, url: &str, mut memento: Memento) -> Result<bool> {
    let mut passed = Vec::new();
    while let Some(target) = memento.redirect() {
        passed.push(memento.row.cid);
        let mut onward = view.mementos_by_distance(&target, memento.row.time)?;
        match onward.find(|it| !it.as_ref().is_ok_and(|it| passed.contains(&it.row.cid))) {
            Some(next) if passed.len() <= MAX_REDIRECTS => memento = next?,
            _ => return Ok(false),
        }
    }
    if !(200..300).contains(&memento.status) {
        return Ok(false);
    }
    let (page, reached) = (document::page(&memento.content, &view.blocks)?, &memento.capture.url);
    let body = match page {
        Some(_) => {
            memento.content.corrected(&view.blocks)?.read_body(&view.blocks, document::MAX_PAGE_BYTES)?
        }
        None => Vec::new(),
    };
    Ok(!page.as_ref().is_some_and(warchain_changes::is_login_page)
        && redirect::objection(url, reached, page.as_ref(), &body).is_none())
}
