//! The frontier: every URL that a job has seen, and each host's queues, in a sled database.
//!
//! After a crash, sled has all writes up to some point and none after it. So a URL's entry is written after those of
//! its outlinks, and the queues and the peer log are rebuilt from the entries at each start.

mod freshness;
mod hosts;
mod session_evidence;

pub(crate) use self::freshness::ChangeRate;
pub(crate) use self::hosts::{Hosts, MAX_BACKOFF, RobotsState};
pub(crate) use self::session_evidence::{is_confirmed_session, record_session_evidence};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, sled_sync};
use warchain_formats::keys::PublicKey;
use warchain_store::IoContext;
use warchain_store::dag::cbor;

use crate::link::{Link, UrlKey, host_of};
use crate::{CrawlError, SkipReason};

const CACHE_BYTES: u64 = 8 << 20;
/// Version 1 did not record its number, and its keys left out what looked like a session id.
const VERSION: u64 = 2;

/// The three queues that each host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Queue {
    /// Embedded resources and redirect targets, which should be captured soon after their page.
    Urgent,
    /// Pages, by depth.
    New,
    /// Watched URLs, by the time at which they are due.
    #[serde(rename = "Again")]
    Recrawl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Queued with this rank, or being fetched.
    Waiting(Queue, u64),
    /// Its records end at offset `end` of a segment that may not be stored yet.
    Written {
        segment: u64,
        end: u64,
    },
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub link: Link,
    pub stage: Stage,
    pub attempts: u8,
    /// The peers of a shared job that have finished it.
    pub done_by: Vec<PublicKey>,
    #[serde(rename = "pace")]
    pub change_rate: Option<ChangeRate>,
    /// Whether its latest capture may show an edit that the archive has not checked yet.
    #[serde(rename = "is_suspect")]
    pub may_be_edited: bool,
    /// Whether it is so deep in a trap that its links are not followed.
    pub is_dead_end: bool,
    /// Whether an earlier page of its host had its text.
    #[serde(default, rename = "is_repeat")]
    pub is_duplicate: bool,
    /// The URLs of its last two fetches, the earlier first, if the site added a session id.
    #[serde(default)]
    pub session_urls: [Option<String>; 2],
    /// In a watch, how its latest fetch went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_visit: Option<Visit>,
    /// In a watch, when it was last fetched with success and then stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success: Option<Time>,
}

/// One fetch of a watched URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Visit {
    pub time: Time,
    pub failure: Option<String>,
    /// Where it redirects to.
    pub location: Option<String>,
}

impl Entry {
    pub fn new(link: Link) -> Self {
        Self {
            link,
            stage: Stage::Done,
            attempts: 0,
            done_by: Vec::new(),
            change_rate: None,
            may_be_edited: false,
            is_dead_end: false,
            is_duplicate: false,
            session_urls: [None, None],
            last_visit: None,
            last_success: None,
        }
    }
}

/// An entry of the log that is sent to peers: a URL was discovered, or a peer has finished it.
#[derive(Serialize, Deserialize)]
pub(crate) struct LogEntry {
    pub key: UrlKey,
    /// `None` for a seed, which concerns every peer.
    pub host: Option<String>,
    pub done_by: Option<PublicKey>,
}

pub(crate) struct Frontier {
    path: PathBuf,
    entries: sled::Tree,
    /// Host ‖ 0 ‖ queue ‖ rank ‖ key → nothing.
    queues: sled::Tree,
    log: sled::Tree,
    /// A hash of a text, a body or a CID → the first URL that had it.
    fingerprints: sled::Tree,
    /// Skipped URL → the reason.
    skips: sled::Tree,
    /// Name → a small value, such as a counter or a checkpoint.
    metadata: sled::Tree,
    pub log_length: u64,
    database: sled::Db,
}

fn failed<T>(path: &Path, outcome: sled::Result<T>) -> Result<T> {
    outcome.or_else(|error| match error {
        sled::Error::Io(cause) => Ok(Err(cause).context("use", path)?),
        cause => Err(damaged(path, &cause)),
    })
}

fn damaged(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    CrawlError::DamagedFrontier.because(format!(
        "{} is damaged ({cause}); --restart begins the crawl anew, and keeps what is stored",
        path.display()
    ))
}

fn queue_prefix(host: &str, queue: Queue) -> Vec<u8> {
    [host.as_bytes(), &[0, queue as u8]].concat()
}

fn queue_key(key: &UrlKey, entry: &Entry) -> Option<Vec<u8>> {
    let Stage::Waiting(queue, rank) = entry.stage else { return None };
    Some([&queue_prefix(host_of(&entry.link.url), queue)[..], &rank.to_be_bytes(), &key.0].concat())
}

impl Frontier {
    /// The queues and the log start empty.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let database =
                sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
            ["queues", "facts"].iter().try_for_each(|name| database.drop_tree(name).map(drop))?;
            Ok(Self {
                path: path.into(),
                entries: database.open_tree("entries")?,
                queues: database.open_tree("queues")?,
                log: database.open_tree("facts")?,
                fingerprints: database.open_tree("marks")?,
                skips: database.open_tree("skips")?,
                metadata: database.open_tree("notes")?,
                log_length: 0,
                database,
            })
        };
        let frontier = failed(path, open())?;
        match frontier.get_meta("version")? {
            VERSION => {}
            0 => frontier.upgrade()?,
            version => Err(warchain_store::Error::Version { what: path.display().to_string(), version })?,
        }
        Ok(frontier)
    }

    /// Moves each entry to the key of its complete URL. It is safe to run twice.
    fn upgrade(&self) -> Result<()> {
        for key in self.keys() {
            let (key, entry) = key.and_then(|key| Ok((key, self.require_entry(&key)?)))?;
            let whole = UrlKey::of(&entry.link.url);
            if whole != key {
                self.save(&whole, &entry)?;
                failed(&self.path, self.entries.remove(key.0))?;
            }
        }
        self.set_meta("version", &VERSION)
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        cbor::decode(bytes).map_err(|cause| damaged(&self.path, &cause))
    }

    fn get<T: DeserializeOwned>(&self, tree: &sled::Tree, key: &[u8]) -> Result<Option<T>> {
        failed(&self.path, tree.get(key))?.map(|bytes| self.decode(&bytes)).transpose()
    }

    fn set(&self, tree: &sled::Tree, key: &[u8], value: &impl Serialize) -> Result<()> {
        failed(&self.path, tree.insert(key, cbor::encode(value)?)).map(drop)
    }

    pub fn entry(&self, key: &UrlKey) -> Result<Option<Entry>> {
        self.get(&self.entries, &key.0)
    }

    pub fn has_entry(&self, key: &UrlKey) -> Result<bool> {
        failed(&self.path, self.entries.contains_key(key.0))
    }

    pub fn require_entry(&self, key: &UrlKey) -> Result<Entry> {
        self.entry(key)?.ok_or_else(|| damaged(&self.path, &"an entry is missing"))
    }

    pub fn save(&self, key: &UrlKey, entry: &Entry) -> Result<()> {
        self.set(&self.entries, &key.0, entry)
    }

    /// It does not borrow the frontier, so entries may be changed meanwhile.
    pub fn keys(&self) -> impl Iterator<Item = Result<UrlKey>> + use<> {
        let path = self.path.clone();
        self.entries
            .iter()
            .keys()
            .map(move |key| failed(&path, key)?[..].try_into().map(UrlKey).map_err(|it| damaged(&path, &it)))
    }

    pub fn enqueue(&self, key: &UrlKey, entry: &Entry) -> Result<()> {
        queue_key(key, entry).map_or(Ok(()), |row| failed(&self.path, self.queues.insert(row, &[])).map(drop))
    }

    /// Returns whether it was in its queue.
    pub fn dequeue(&self, key: &UrlKey, entry: &Entry) -> Result<bool> {
        queue_key(key, entry)
            .map_or(Ok(false), |row| Ok(failed(&self.path, self.queues.remove(row))?.is_some()))
    }

    /// The ranks and keys in a queue, in order.
    pub fn queue(&self, host: &str, queue: Queue) -> impl Iterator<Item = Result<(u64, UrlKey)>> + use<> {
        let (path, start) = (self.path.clone(), queue_prefix(host, queue));
        self.queues.scan_prefix(&start).keys().map(move |row| {
            let row = failed(&path, row)?;
            let parts = row[start.len()..]
                .split_first_chunk()
                .and_then(|(rank, key)| Some((u64::from_be_bytes(*rank), UrlKey(key.try_into().ok()?))));
            parts.ok_or_else(|| damaged(&path, &"a queue is malformed"))
        })
    }

    pub fn append_log(&mut self, log_entry: &LogEntry) -> Result<()> {
        self.set(&self.log, &self.log_length.to_be_bytes(), log_entry).map(|()| self.log_length += 1)
    }

    pub fn log_from(&self, position: u64) -> impl Iterator<Item = Result<LogEntry>> {
        self.log
            .range(position.to_be_bytes()..)
            .values()
            .map(|bytes| self.decode(&failed(&self.path, bytes)?))
    }

    /// If another URL had this fingerprint first, returns the value saved with it. Otherwise saves `value`.
    pub fn first_seen<T: Serialize + DeserializeOwned>(
        &self,
        fingerprint: u64,
        key: UrlKey,
        value: &T,
    ) -> Result<Option<T>> {
        match self.get::<(UrlKey, T)>(&self.fingerprints, &fingerprint.to_be_bytes())? {
            Some((first, earlier)) => Ok((first != key).then_some(earlier)),
            None => self.set(&self.fingerprints, &fingerprint.to_be_bytes(), &(key, value)).map(|()| None),
        }
    }

    /// Returns whether the URL is new. Only its first reason is kept.
    pub fn add_skip(&self, key: &UrlKey, reason: SkipReason) -> Result<bool> {
        let is_new = !failed(&self.path, self.skips.contains_key(key.0))?;
        if is_new { self.set(&self.skips, &key.0, &reason).map(|()| true) } else { Ok(false) }
    }

    pub fn remove_skip(&self, key: &UrlKey) -> Result<Option<SkipReason>> {
        failed(&self.path, self.skips.remove(key.0))?.map(|bytes| self.decode(&bytes)).transpose()
    }

    pub fn count_skips(&self) -> Result<BTreeMap<SkipReason, u64>> {
        let mut counts = BTreeMap::new();
        for bytes in self.skips.iter().values() {
            *counts.entry(self.decode(&failed(&self.path, bytes)?)?).or_default() += 1;
        }
        Ok(counts)
    }

    pub fn remove_meta(&self, name: &str) -> Result<()> {
        failed(&self.path, self.metadata.remove(name)).map(drop)
    }

    pub fn get_meta<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get(&self.metadata, name.as_bytes())?.unwrap_or_default())
    }

    pub fn set_meta(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.set(&self.metadata, name.as_bytes(), value)
    }

    /// Returns a function that syncs the database, so that the caller can release its lock first.
    pub fn flusher(&self) -> impl FnOnce() -> Result<()> + use<> {
        let (path, database) = (self.path.clone(), self.database.clone());
        move || failed(&path, sled_sync::flush(&database, &path))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_of_the_first_version_is_filed_under_its_whole_url() {
        let (folder, url) = (tempfile::tempdir().unwrap(), "https://a.example/?sid=2020010101");
        let link = json!({"url": url, "role": "page", "via": null, "depth": 1, "nesting": 0, "trail": [], "is_seed": false});
        let entry = json!({
            "link": link, "stage": Stage::Done, "attempts": 0, "done_by": [], "pace": null,
            "is_suspect": false, "is_dead_end": false,
        });
        let frontier = Frontier::open(folder.path()).unwrap();
        frontier.set(&frontier.entries, &UrlKey::of_text("https://a.example/").0, &entry).unwrap();
        frontier.upgrade().unwrap();
        assert_eq!(frontier.keys().collect::<Result<Vec<_>>>().unwrap(), [UrlKey::of_text(url)]);
    }
}
