//! The maps that a node holds, one file for each archive, and what peers tell each other of them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Result, Time, state_file};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor;
use warchain_store::durable;

use super::memento_map::{Hint, MAX_HINTS, MAX_PREFIX_BYTES, MementoMap};

const VERSION: u64 = 1;
/// As many as fit in one question.
const MAX_ARCHIVES: usize = 1000;
const MAX_HINTS_IN_ALL: usize = 20 * MAX_HINTS;
const MAX_ANSWER_BYTES: usize = 3 << 20;

pub struct HintStore {
    folder: PathBuf,
    held: BTreeMap<PublicKey, (MementoMap, StoredMap)>,
}

/// A map as it is stored and passed on.
#[derive(Clone, Serialize, Deserialize)]
struct StoredMap {
    v: u64,
    /// Whether it came only over private addresses. Its own address may then be private too.
    near: bool,
    signed: ByteBuf,
}

/// The maps that the asker has.
#[derive(Serialize, Deserialize)]
struct Question {
    #[serde(rename = "sheets")]
    maps: Vec<(PublicKey, Time)>,
}

/// One archive's hint about a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchiveHint {
    pub key: PublicKey,
    pub name: String,
    pub base: String,
    pub is_near: bool,
    pub prefix: String,
    pub hint: Hint,
}

impl HintStore {
    pub fn folder_in(repository: &Path) -> PathBuf {
        repository.join("hints")
    }

    /// A file that is damaged or has lapsed is passed over, since peers give its map again.
    pub fn open(repository: &Path) -> Result<Self> {
        let (folder, mut held, now) = (Self::folder_in(repository), BTreeMap::new(), Time::now());
        for name in durable::names_in(&folder)?.into_iter().filter(|name| name.parse::<PublicKey>().is_ok()) {
            let Some(bytes) = state_file::read_bytes(&folder.join(&name))? else { continue };
            let Ok(copy @ StoredMap { v: VERSION, .. }) = cbor::decode(&bytes) else { continue };
            if let Some(map) = MementoMap::open(&copy.signed).ok().filter(|map| map.is_current(now)) {
                held.insert(map.key, (map, copy));
            }
        }
        Ok(Self { folder, held })
    }

    pub fn map(&self, key: &PublicKey) -> Option<&MementoMap> {
        self.held.get(key).map(|(map, _)| map)
    }

    pub fn signed_bytes(&self, key: &PublicKey) -> usize {
        self.held.get(key).map_or(0, |(_, copy)| copy.signed.len())
    }

    /// Needs the lock. Keeps a valid, newer map, and tells whether it did. Anyone can make keys, so in a full store
    /// only a key that `is_known` displaces another.
    pub fn offer(
        &mut self,
        signed: Vec<u8>,
        near: bool,
        is_known: &dyn Fn(&PublicKey) -> bool,
    ) -> Result<bool> {
        let is_news = |new: &MementoMap| {
            new.is_current(Time::now()) && self.map(&new.key).is_none_or(|old| old.issued < new.issued)
        };
        let Some(map) = MementoMap::open(&signed).ok().filter(is_news) else { return Ok(false) };
        while !self.has_room_for(&map) {
            let strangers = self.held.iter().filter(|(key, _)| is_known(&map.key) && !is_known(key));
            let Some((&largest, _)) = strangers.max_by_key(|(_, (other, _))| other.hints.len()) else {
                return Ok(false);
            };
            self.remove(&largest)?;
        }
        let copy = StoredMap { v: VERSION, near, signed: signed.into() };
        state_file::write_bytes(&self.folder.join(map.key.to_string()), &cbor::encode(&copy)?)?;
        self.held.insert(map.key, (map, copy));
        Ok(true)
    }

    fn has_room_for(&self, map: &MementoMap) -> bool {
        let others = self.held.values().map(|(other, _)| other).filter(|other| other.key != map.key);
        others.clone().count() < MAX_ARCHIVES
            && others.map(|it| it.hints.len()).sum::<usize>() + map.hints.len() <= MAX_HINTS_IN_ALL
    }

    fn remove(&mut self, key: &PublicKey) -> Result<()> {
        self.held.remove(key);
        Ok(durable::remove(&self.folder.join(key.to_string()))?)
    }

    /// For the lock's holder. Removes the maps that have lapsed, and files that hold none.
    pub fn prune(&mut self) -> Result<()> {
        self.held.retain(|_, (map, _)| map.is_current(Time::now()));
        let keys = durable::names_in(&self.folder)?.into_iter().filter_map(|name| name.parse().ok());
        Vec::from_iter(keys.filter(|key| !self.held.contains_key(key)))
            .iter()
            .try_for_each(|key| self.remove(key))
    }

    pub fn question(&self) -> Result<Vec<u8>> {
        Ok(cbor::encode(&Question {
            maps: self.held.iter().map(|(key, (it, _))| (*key, it.issued)).collect(),
        })?)
    }

    /// The maps that a peer lacks, and whether it has any that are lacking here. `None` if the
    /// question is about something else.
    pub fn answer(&self, question: &[u8]) -> Option<(Vec<u8>, bool)> {
        let theirs = HashMap::<_, _>::from_iter(cbor::decode::<Question>(question).ok()?.maps);
        let (mut copies, mut room) = (Vec::new(), MAX_ANSWER_BYTES);
        let mut lacking = Vec::from_iter(
            self.held.values().filter(|(it, _)| theirs.get(&it.key).is_none_or(|issued| *issued < it.issued)),
        );
        // Updates first, since the asker may have no room for more archives.
        lacking.sort_by_key(|(map, _)| !theirs.contains_key(&map.key));
        for (_, copy) in lacking {
            if let Some(left) = room.checked_sub(copy.signed.len()) {
                room = left;
                copies.push(copy);
            }
        }
        let is_behind =
            theirs.iter().any(|(key, issued)| self.map(key).is_none_or(|own| own.issued < *issued));
        Some((cbor::encode(&copies).ok()?, is_behind))
    }

    /// Takes in a peer's answer, and tells whether anything in it was new.
    pub fn learn(
        &mut self,
        answer: &[u8],
        is_peer_near: bool,
        is_known: &dyn Fn(&PublicKey) -> bool,
    ) -> Result<bool> {
        let mut is_news = false;
        for StoredMap { near, signed, .. } in
            cbor::decode::<Vec<StoredMap>>(answer).unwrap_or_default().into_iter().take(MAX_ARCHIVES)
        {
            is_news |= self.offer(signed.into_vec(), near && is_peer_near, is_known)?;
        }
        Ok(is_news)
    }

    /// Every hint that could match a URL of `host`, which is a SURT up to its `)`.
    pub fn candidates(&self, host: &str) -> Vec<ArchiveHint> {
        let (mut candidates, now) = (Vec::new(), Time::now());
        for (MementoMap { key, name, base, hints, .. }, copy) in
            self.held.values().filter(|(it, _)| it.is_current(now))
        {
            let wider = (0..host.len().min(MAX_PREFIX_BYTES + 1))
                .filter_map(|end| hints.get_key_value(host.get(..end)?));
            let within = hints.range(host.to_owned()..).take_while(|(prefix, _)| prefix.starts_with(host));
            candidates.extend(wider.chain(within).map(|(prefix, hint)| ArchiveHint {
                key: *key,
                name: name.clone(),
                base: base.clone(),
                is_near: copy.near,
                prefix: prefix.clone(),
                hint: *hint,
            }));
        }
        candidates
    }
}

impl ArchiveHint {
    /// Of a host's hints, each archive's closest match for `key`, those nearest to `at` first.
    pub fn matching(mut candidates: Vec<Self>, key: &str, at: Option<Time>) -> Vec<Self> {
        candidates.retain(|candidate| key.starts_with(&candidate.prefix));
        candidates.sort_by_key(|candidate| (candidate.key, std::cmp::Reverse(candidate.prefix.len())));
        candidates.dedup_by_key(|candidate| candidate.key);
        candidates.sort_by_key(|candidate| {
            (at.map(|at| candidate.gap_to(at)), std::cmp::Reverse(candidate.hint.held.captures))
        });
        candidates
    }

    /// How far `time` lies outside the hint's span.
    pub fn gap_to(&self, time: Time) -> std::time::Duration {
        let held = &self.hint.held;
        time.min(held.latest).max(held.earliest).distance(time)
    }
}
