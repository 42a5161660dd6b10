//! What is remembered of peers: addresses, byte balances and bans. It is working state in sled; if it is lost, peers
//! only have to be named again.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use libp2p::{Multiaddr, PeerId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, text};
use warchain_store::IoContext;

use crate::NetworkError::NetworkDown;

const TREE: &str = "peers 1";
const MAX_PEERS: usize = 4096;
pub(crate) const MAX_ADDRESSES: usize = 16;
/// A peer that owes this much gets half the share of one that owes nothing.
const HALVING_DEBT_BYTES: f64 = (64 << 20) as f64;
/// No peer's share falls below this, so a pure reader is never starved.
const LEAST_SHARE: f64 = 0.125;
const STRIKES_TO_BAN: u32 = 3;
/// Wrong blocks that were already on their way count as one strike.
const STRIKE_GAP: Duration = Duration::from_secs(1);
/// Strikes, and so a ban, expire this long after the last strike.
const STRIKE_LIFE: Duration = Duration::from_secs(600);

/// A peer that is connected or remembered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct KnownPeer {
    /// Its id.
    #[schema(required)]
    pub peer: String,
    /// Whether it is connected now.
    #[schema(required)]
    pub connected: bool,
    /// Whether that is only through a relay.
    #[schema(required)]
    pub relayed: bool,
    /// The program that it says it runs.
    pub agent: Option<String>,
    /// Where it can be dialled, best first.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<String>, required)]
    pub addresses: Vec<Multiaddr>,
    /// Whether it was named to this node, which therefore dials it again.
    #[schema(required)]
    pub named: bool,
    /// When it was last connected.
    pub last_seen: Option<Time>,
    /// The bytes of blocks sent to it.
    #[schema(required)]
    pub sent_bytes: u64,
    /// The bytes of wanted blocks received from it.
    #[schema(required)]
    pub received_bytes: u64,
    /// How much more it has taken than given.
    #[schema(required)]
    pub debt_bytes: u64,
    /// Its share under contention, where a peer without debt has 1.
    #[schema(required)]
    pub share: f64,
    /// How many blocks it has sent that match nothing which was asked for.
    #[schema(required)]
    pub wrong_blocks: u64,
    /// How often it has lately done so.
    #[schema(required)]
    pub strikes: u32,
    /// When it last did.
    pub last_strike: Option<Time>,
    /// Whether it is shut out for that.
    #[schema(required)]
    pub banned: bool,
}

impl KnownPeer {
    /// Brings the derived fields up to date.
    fn refresh(&mut self) {
        if self.last_strike.is_none_or(|last| last.distance(Time::now()) > STRIKE_LIFE) {
            self.strikes = 0;
        }
        self.banned = self.strikes >= STRIKES_TO_BAN;
        self.debt_bytes = self.sent_bytes.saturating_sub(self.received_bytes);
        let earned = 1.0 / (1.0 + self.debt_bytes as f64 / HALVING_DEBT_BYTES);
        self.share = if self.strikes > 0 { LEAST_SHARE } else { earned.max(LEAST_SHARE) };
    }

    pub(crate) fn is_warchain(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.starts_with("warchain/"))
    }

    pub(crate) fn strike(&mut self, wrong_blocks: u64) {
        self.refresh();
        self.wrong_blocks += wrong_blocks;
        if self.strikes == 0 || self.last_strike.is_some_and(|last| last.distance(Time::now()) > STRIKE_GAP) {
            self.strikes += 1;
            self.last_strike = Some(Time::now());
        }
    }

    pub(crate) fn prefer(&mut self, address: Multiaddr) {
        self.addresses.retain(|known| *known != address);
        self.addresses.insert(0, address);
        self.addresses.truncate(MAX_ADDRESSES);
    }
}

#[derive(Default)]
struct Table {
    peers: HashMap<PeerId, KnownPeer>,
    changed: HashSet<PeerId>,
}

pub struct PeerStore {
    table: Mutex<Table>,
    /// Locked while saving, so that an older state never lands after a newer one.
    stored: Mutex<Option<(sled::Tree, sled::Db, PathBuf)>>,
}

impl PeerStore {
    /// Whether this repository has ever been on a network.
    pub fn exists(repository: &Path) -> bool {
        Self::path(repository).exists()
    }

    /// The caller must hold the repository's lock. On a disk that takes no writes, peers are kept only in memory.
    pub fn open(repository: &Path) -> Result<Self> {
        match Self::open_stored(repository) {
            Err(error) if error.is_unwritable() => Ok(Self { table: Mutex::default(), stored: None.into() }),
            opened => opened,
        }
    }

    /// A damaged database is replaced by an empty one.
    fn open_stored(repository: &Path) -> Result<Self> {
        let path = Self::path(repository);
        // sled lets go of its files a moment after it is dropped.
        let is_in_use =
            |opened: &_| matches!(opened, Err(sled::Error::Io(cause)) if cause.kind() == ErrorKind::Other);
        let mut opened = Self::read(&path);
        for _ in 0..50 {
            if is_in_use(&opened) {
                std::thread::sleep(Duration::from_millis(20));
                opened = Self::read(&path);
            }
        }
        let opened = match opened {
            Err(sled::Error::Io(cause)) if cause.raw_os_error().is_some() => {
                Err(cause).context("open", &path)?
            }
            Err(_) => {
                fs::remove_dir_all(&path).context("remove", &path)?;
                Self::read(&path)
            }
            opened => opened,
        };
        opened.map_err(|cause| NetworkDown.because(format!("cannot open {}: {cause}", path.display())))
    }

    fn read(path: &Path) -> sled::Result<Self> {
        let database = sled::Config::new().path(path).cache_capacity(4 << 20).flush_every_ms(None).open()?;
        let (tree, mut table) = (database.open_tree(TREE)?, Table::default());
        for row in &tree {
            let (id, json) = row?;
            if let (Ok(id), Ok(peer)) = (PeerId::from_bytes(&id), serde_json::from_slice(&json)) {
                table.peers.insert(id, KnownPeer { connected: false, relayed: false, ..peer });
            }
        }
        Ok(Self { table: table.into(), stored: Some((tree, database, path.into())).into() })
    }

    fn path(repository: &Path) -> PathBuf {
        repository.join("state")
    }

    /// Every peer: the connected ones first, and then the most recent.
    pub fn peers(&self) -> Vec<KnownPeer> {
        let mut peers: Vec<KnownPeer> = self.table.lock().peers.values().cloned().collect();
        peers.iter_mut().for_each(KnownPeer::refresh);
        peers.sort_by(|a, b| (b.connected, b.last_seen, &a.peer).cmp(&(a.connected, a.last_seen, &b.peer)));
        peers
    }

    /// Drops all that is known of a peer, and returns whether there was anything.
    pub fn forget(&self, id: &PeerId) -> bool {
        let mut table = self.table.lock();
        table.changed.insert(*id);
        table.peers.remove(id).is_some()
    }

    pub(crate) fn inspect<T>(&self, id: &PeerId, inspect: impl FnOnce(&KnownPeer) -> T) -> Option<T> {
        let mut table = self.table.lock();
        let peer = table.peers.get_mut(id)?;
        peer.refresh();
        Some(inspect(peer))
    }

    pub(crate) fn update(&self, id: &PeerId, change: impl FnOnce(&mut KnownPeer)) {
        let Table { peers, changed } = &mut *self.table.lock();
        if peers.len() >= MAX_PEERS && !peers.contains_key(id) {
            let worth =
                |peer: &KnownPeer| (peer.connected, peer.named, peer.received_bytes > 0, peer.last_seen);
            if let Some(least) = peers.iter().min_by_key(|(_, peer)| worth(peer)).map(|(id, _)| *id) {
                peers.remove(&least);
                changed.insert(least);
            }
        }
        change(
            peers.entry(*id).or_insert_with(|| KnownPeer { peer: id.to_base58(), ..KnownPeer::default() }),
        );
        changed.insert(*id);
    }

    pub fn save(&self) -> sled::Result<()> {
        let Some((tree, database, path)) = &*self.stored.lock() else {
            self.table.lock().changed.clear();
            return Ok(());
        };
        let mut batch = sled::Batch::default();
        {
            let Table { peers, changed } = &mut *self.table.lock();
            if changed.is_empty() {
                return Ok(());
            }
            for id in changed.drain() {
                match peers.get(&id).and_then(|peer| serde_json::to_vec(peer).ok()) {
                    Some(json) => batch.insert(id.to_bytes(), json),
                    None => batch.remove(id.to_bytes()),
                }
            }
        }
        tree.apply_batch(batch)?;
        warchain_common::sled_sync::flush(database, path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(sent_mib: u64, received_mib: u64) -> f64 {
        let mut peer = KnownPeer {
            sent_bytes: sent_mib << 20,
            received_bytes: received_mib << 20,
            ..KnownPeer::default()
        };
        peer.refresh();
        peer.share
    }

    #[test]
    fn a_share_falls_with_debt_and_never_to_nothing() {
        assert_eq!([share(0, 0), share(64, 0), share(192, 0), share(1 << 30, 0)], [1.0, 0.5, 0.25, 0.125]);
        assert_eq!([share(500, 500), share(0, 500)], [1.0, 1.0]);
    }

    #[test]
    fn strikes_come_one_at_a_time_and_lapse() {
        let mut peer = KnownPeer::default();
        (0..10).for_each(|_| peer.strike(1));
        assert_eq!((peer.strikes, peer.wrong_blocks), (1, 10));
        let ago = |seconds: i64| Some(Time(Time::now().0 - seconds * 1_000_000_000));
        for _ in 0..2 {
            peer.last_strike = ago(2);
            peer.strike(1);
        }
        peer.refresh();
        assert!(peer.banned && peer.share == LEAST_SHARE);
        peer.last_strike = ago(601);
        peer.refresh();
        assert!(!peer.banned && peer.share == 1.0);
    }

    #[test]
    fn a_crowd_of_strangers_displaces_no_named_peer() {
        let folder = tempfile::tempdir().unwrap();
        let (store, named) = (PeerStore::open(folder.path()).unwrap(), PeerId::random());
        store.update(&named, |peer| peer.named = true);
        for _ in 0..MAX_PEERS + 50 {
            store.update(&PeerId::random(), |peer| peer.last_seen = Some(Time::now()));
        }
        assert_eq!(store.peers().len(), MAX_PEERS);
        assert_eq!(store.inspect(&named, |peer| peer.named), Some(true));
    }
}
