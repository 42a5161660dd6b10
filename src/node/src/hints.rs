//! Answering from hints: which archives may hold a URL, and what one of them has.

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_network::Readers;
use warchain_replay::timemap::{self, Format};
use warchain_replay::{escaped, whole_url};
use warchain_repository::url_index::{host_in, key_of};

use crate::aggregate::{Lead, Shelf};
use crate::gossip::exchange;
use crate::socket::forward;
use crate::{Node, Request};

/// An answer has room for only so many sheets, so a command asks again while news comes.
const MAX_ROUNDS: usize = 8;
const MAX_HOLDERS: usize = 100;

/// The archives whose hints match a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holders {
    /// The URL.
    pub url: String,
    /// The time that was asked about.
    pub at: Option<Time>,
    /// Those whose span is nearest to that time first; at most 100.
    pub archives: Vec<Hinted>,
}

/// What one archive has signed about the URLs with a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hinted {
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
pub struct Mapped {
    /// Whose hints they are.
    pub key: PublicKey,
    /// How many prefixes.
    pub hints: u64,
    /// The size of the signed sheet that peers exchange.
    pub signed_bytes: u64,
}

impl Node {
    /// The TimeGates that may hold `url`, by the hints that are here. None is asked.
    pub fn holders(&self, url: &str, at: Option<Time>) -> Result<Holders> {
        let url = whole_url(url)?;
        let (key, own) = (key_of(&url), self.reading()?.public_key()?);
        let leads = Lead::matching(self.leads(host_in(&key).unwrap_or_default())?, &key, at);
        let describe = |lead: Lead| Hinted {
            key: lead.key,
            timegate: format!("{}/{}", lead.base, escaped(&url)),
            timemap: timemap::location(&lead.base, Format::Link, None, &url),
            readers: lead.hint.readers,
            earliest: lead.hint.held.earliest,
            latest: lead.hint.held.latest,
            count: lead.hint.held.captures,
            covers: at.is_none_or(|at| lead.gap_to(at).is_zero()),
            own: Some(lead.key) == own,
            name: lead.name,
            prefix: lead.prefix,
        };
        let archives = leads.into_iter().take(MAX_HOLDERS).map(describe).collect();
        Ok(Holders { url, at, archives })
    }

    /// As [`Node::holders`], after asking the known peers for newer hints.
    pub fn ask_for_holders(&self, url: &str, at: Option<Time>) -> Result<Holders> {
        whole_url(url)?;
        if self.has_peers() {
            forward!(self, |_| Request::Holders { url: url.to_owned(), at });
            let online = self.online()?;
            let unshared =
                self.served.is_none().then(|| Shelf::open(&self.folder).map(RwLock::new)).transpose()?;
            for shelf in self.served.iter().map(|served| &served.hints.shelf).chain(&unshared) {
                for _ in 0..MAX_ROUNDS {
                    if !exchange(&online.network, shelf)?
                        || online.require_time_left("asking for hints").is_err()
                    {
                        break;
                    }
                }
            }
            online.dial_failures().iter().for_each(|failure| self.observer.notice(failure));
        }
        self.holders(url, at)
    }

    pub(crate) fn leads(&self, host: &str) -> Result<Vec<Lead>> {
        self.with_shelf(|shelf| Ok(shelf.leads(host)))
    }

    fn with_shelf<T>(&self, read: impl FnOnce(&Shelf) -> Result<T>) -> Result<T> {
        match &self.served {
            Some(served) => read(&served.hints.shelf.read()),
            None => read(&Shelf::open(&self.folder)?),
        }
    }

    /// The hints that an archive published, by default this one, as a MementoMap.
    pub fn mementomap(&self, key: Option<PublicKey>) -> Result<(Mapped, String)> {
        let own = self.reading()?.public_key()?;
        self.with_shelf(|shelf| {
            let sheet = key.or(own).and_then(|key| shelf.sheet(&key)).ok_or_else(|| match key {
                Some(key) => Error::NotFound(format!("no hints of {key} are here")),
                None => Error::NotFound(
                    "this archive has published no hints; `warchain serve` does that once it keeps a crawl"
                        .into(),
                ),
            })?;
            let (hints, signed_bytes) = (sheet.hints.len() as u64, shelf.signed_bytes(&sheet.key) as u64);
            Ok((Mapped { key: sheet.key, hints, signed_bytes }, sheet.to_mementomap()))
        })
    }
}
