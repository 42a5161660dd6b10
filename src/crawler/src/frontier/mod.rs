//! The frontier: every URL that a job has seen, and each host's queues, in a sled database.
//!
//! After a crash, sled has all writes up to some point and none after it. So a URL's entry is written after those of
//! its outlinks, and the queues and the peer log are rebuilt from the entries at each start.

pub(crate) mod freshness;
pub(crate) mod hosts;
pub(crate) mod session_evidence;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, sled_sync};
use warchain_formats::keys::PublicKey;
use warchain_store::IoContext;
use warchain_store::dag::cbor;

use self::freshness::Pace;
use crate::link::{Key, Link, host_of};
use crate::{CrawlError, Skip};

const CACHE_BYTES: u64 = 8 << 20;
/// Version 1 did not record its number, and its keys left out what looked like a session id.
const VERSION: u64 = 2;

/// The three queues that each host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Lane {
    /// Embedded resources and redirect targets, which should be captured soon after their page.
    Urgent,
    /// Pages, by depth.
    New,
    /// Watched URLs, by the time at which they are due.
    Again,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Queued with this rank, or being fetched.
    Waiting(Lane, u64),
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
    pub pace: Option<Pace>,
    /// Whether its latest capture may show an edit that the archive has not checked yet.
    pub is_suspect: bool,
    /// Whether it is so deep in a trap that its links are not followed.
    pub is_dead_end: bool,
    /// Whether an earlier page of its host had its text.
    #[serde(default)]
    pub is_repeat: bool,
    /// The URLs of its last two fetches, the earlier first, if the site added a session id.
    #[serde(default)]
    pub session_urls: [Option<String>; 2],
}

impl Entry {
    pub fn new(link: Link) -> Self {
        let (attempts, done_by, pace, is_suspect, is_dead_end, is_repeat, session_urls) = Default::default();
        Self {
            link,
            stage: Stage::Done,
            attempts,
            done_by,
            pace,
            is_suspect,
            is_dead_end,
            is_repeat,
            session_urls,
        }
    }
}

/// An entry of the log that is sent to peers: a URL was discovered, or a peer has finished it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fact {
    pub key: Key,
    /// `None` for a seed, which concerns every peer.
    pub host: Option<String>,
    pub done_by: Option<PublicKey>,
}

pub(crate) struct Frontier {
    path: PathBuf,
    entries: sled::Tree,
    /// Host ‖ 0 ‖ lane ‖ rank ‖ key → nothing.
    queues: sled::Tree,
    facts: sled::Tree,
    /// A hash of a text, a body or a CID → the first URL that had it.
    marks: sled::Tree,
    /// Skipped URL → the reason.
    skips: sled::Tree,
    /// Name → a small value, such as a counter or a checkpoint.
    notes: sled::Tree,
    pub fact_count: u64,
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

fn lane_start(host: &str, lane: Lane) -> Vec<u8> {
    [host.as_bytes(), &[0, lane as u8]].concat()
}

fn place_of(key: &Key, entry: &Entry) -> Option<Vec<u8>> {
    let Stage::Waiting(lane, rank) = entry.stage else { return None };
    Some([&lane_start(host_of(&entry.link.url), lane)[..], &rank.to_be_bytes(), &key.0].concat())
}

impl Frontier {
    /// The queues and facts start empty.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let database =
                sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
            ["queues", "facts"].iter().try_for_each(|name| database.drop_tree(name).map(drop))?;
            let [entries, queues, facts, marks, skips, notes] =
                ["entries", "queues", "facts", "marks", "skips", "notes"]
                    .map(|name| database.open_tree(name));
            Ok(Self {
                path: path.into(),
                entries: entries?,
                queues: queues?,
                facts: facts?,
                marks: marks?,
                skips: skips?,
                notes: notes?,
                fact_count: 0,
                database,
            })
        };
        let frontier = failed(path, open())?;
        match frontier.note("version")? {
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
            let whole = Key::of(&entry.link.url);
            if whole != key {
                self.save(&whole, &entry)?;
                failed(&self.path, self.entries.remove(key.0))?;
            }
        }
        self.set_note("version", &VERSION)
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

    pub fn entry(&self, key: &Key) -> Result<Option<Entry>> {
        self.get(&self.entries, &key.0)
    }

    pub fn has_entry(&self, key: &Key) -> Result<bool> {
        failed(&self.path, self.entries.contains_key(key.0))
    }

    pub fn require_entry(&self, key: &Key) -> Result<Entry> {
        self.entry(key)?.ok_or_else(|| damaged(&self.path, &"an entry is missing"))
    }

    pub fn save(&self, key: &Key, entry: &Entry) -> Result<()> {
        self.set(&self.entries, &key.0, entry)
    }

    /// It does not borrow the frontier, so entries may be changed meanwhile.
    pub fn keys(&self) -> impl Iterator<Item = Result<Key>> + use<> {
        let path = self.path.clone();
        self.entries
            .iter()
            .keys()
            .map(move |key| failed(&path, key)?[..].try_into().map(Key).map_err(|it| damaged(&path, &it)))
    }

    pub fn enqueue(&self, key: &Key, entry: &Entry) -> Result<()> {
        place_of(key, entry)
            .map_or(Ok(()), |place| failed(&self.path, self.queues.insert(place, &[])).map(drop))
    }

    /// Returns whether it was in its queue.
    pub fn dequeue(&self, key: &Key, entry: &Entry) -> Result<bool> {
        place_of(key, entry)
            .map_or(Ok(false), |place| Ok(failed(&self.path, self.queues.remove(place))?.is_some()))
    }

    /// The ranks and keys in a queue, in order.
    pub fn queue(&self, host: &str, lane: Lane) -> impl Iterator<Item = Result<(u64, Key)>> + use<> {
        let (path, start) = (self.path.clone(), lane_start(host, lane));
        self.queues.scan_prefix(&start).keys().map(move |place| {
            let place = failed(&path, place)?;
            let parts = place[start.len()..]
                .split_first_chunk()
                .and_then(|(rank, key)| Some((u64::from_be_bytes(*rank), Key(key.try_into().ok()?))));
            parts.ok_or_else(|| damaged(&path, &"a queue is malformed"))
        })
    }

    pub fn add_fact(&mut self, fact: &Fact) -> Result<()> {
        self.set(&self.facts, &self.fact_count.to_be_bytes(), fact).map(|()| self.fact_count += 1)
    }

    pub fn facts_from(&self, position: u64) -> impl Iterator<Item = Result<Fact>> {
        self.facts
            .range(position.to_be_bytes()..)
            .values()
            .map(|bytes| self.decode(&failed(&self.path, bytes)?))
    }

    /// If another URL had this fingerprint first, returns the value saved with it. Otherwise saves `value`.
    pub fn claim<T: Serialize + DeserializeOwned>(&self, mark: u64, key: Key, note: &T) -> Result<Option<T>> {
        match self.get::<(Key, T)>(&self.marks, &mark.to_be_bytes())? {
            Some((first, earlier)) => Ok((first != key).then_some(earlier)),
            None => self.set(&self.marks, &mark.to_be_bytes(), &(key, note)).map(|()| None),
        }
    }

    /// Returns whether the URL is new. Only its first reason is kept.
    pub fn add_skip(&self, key: &Key, reason: Skip) -> Result<bool> {
        let is_new = !failed(&self.path, self.skips.contains_key(key.0))?;
        if is_new { self.set(&self.skips, &key.0, &reason).map(|()| true) } else { Ok(false) }
    }

    pub fn remove_skip(&self, key: &Key) -> Result<Option<Skip>> {
        failed(&self.path, self.skips.remove(key.0))?.map(|bytes| self.decode(&bytes)).transpose()
    }

    pub fn count_skips(&self) -> Result<BTreeMap<Skip, u64>> {
        let mut counts = BTreeMap::new();
        for bytes in self.skips.iter().values() {
            *counts.entry(self.decode(&failed(&self.path, bytes)?)?).or_default() += 1;
        }
        Ok(counts)
    }

    pub fn remove_note(&self, name: &str) -> Result<()> {
        failed(&self.path, self.notes.remove(name)).map(drop)
    }

    pub fn note<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get(&self.notes, name.as_bytes())?.unwrap_or_default())
    }

    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.set(&self.notes, name.as_bytes(), value)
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
        frontier.set(&frontier.entries, &Key::of_text("https://a.example/").0, &entry).unwrap();
        frontier.upgrade().unwrap();
        assert_eq!(frontier.keys().collect::<Result<Vec<_>>>().unwrap(), [Key::of_text(url)]);
    }
}
