//! What the threads of a running server share: one open repository, and the turn to write to it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use warchain_common::{Error, Observer, Result};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_network::{Config, Host, Network, PeerId};
use warchain_replay;
use warchain_repository::access::Viewer;
use warchain_store::{Cid, Lock, Store};

use crate::chain::Desk;
use crate::crawl::Desks;
use crate::disk::Disk;
use crate::gossip::Hints;
use crate::preserve::Custody;
use crate::repository::{Repository, WAITING_FOR_WRITER, still_writing};
use crate::{Node, evidence};

pub(crate) struct Served {
    pub network: Arc<Network>,
    pub key: SecretKey,
    /// Held for reading by every fetch and by the chain, which write blocks without the turn.
    pub fetches: RwLock<()>,
    /// The pins that are being fetched now.
    pub pinning: Mutex<HashSet<Cid>>,
    /// Rings after each turn, since what is kept may have changed.
    pub changed: Receiver<()>,
    pub recent: crate::recent::Recent,
    pub desk: Desk,
    pub hints: Arc<Hints>,
    pub custody: Arc<Custody>,
    pub desks: Arc<Desks>,
    pub replay: warchain_replay::Memory,
    pub disk: Disk,
    pub losses: crate::lost_files::LossCount,
    current: Arc<Current>,
    has_failed: AtomicBool,
    turns: Receiver<()>,
    turn: Returns,
    // Declared last so that all else is closed before another process gets its turn.
    pub lock: Lock,
}

/// What peers are answered from.
pub(crate) struct Current {
    /// A repair replaces it.
    repository: RwLock<Repository>,
    hints: Arc<Hints>,
    custody: Arc<Custody>,
    desks: Arc<Desks>,
}

#[derive(Clone)]
struct Returns {
    turn: Sender<()>,
    changed: Sender<()>,
}

/// The right to change roots and the catalog.
pub(crate) struct Turn(Returns);

impl Drop for Turn {
    fn drop(&mut self) {
        _ = self.0.turn.try_send(());
        _ = self.0.changed.try_send(());
    }
}

impl Current {
    pub fn new(repository: Repository, config: &Config, key: &SecretKey) -> Result<Arc<Self>> {
        let hints = Hints::open(repository.store.folder())?.into();
        let custody = Custody::open(&repository, config, key.public())?.into();
        repository.store.set_cache_bytes(config.cache as usize);
        Ok(Arc::new(Self { repository: repository.into(), hints, custody, desks: Arc::default() }))
    }

    fn seen_by(&self, peer: &PeerId) -> Repository {
        self.repository
            .read()
            .share()
            .seen_by(PublicKey::of_peer(peer).map_or(Viewer::Stranger, Viewer::Peer))
    }
}

impl Host for Current {
    fn store(&self, peer: &PeerId) -> Store {
        self.seen_by(peer).store
    }

    fn answer(&self, peer: &PeerId, question: &[u8]) -> Option<Vec<u8>> {
        let repository = self.seen_by(peer);
        self.desks
            .answer(PublicKey::of_peer(peer), question)
            .or_else(|| self.custody.answer(&repository, question))
            .or_else(|| self.hints.answer(question))
            .or_else(|| crate::left_out::answer(&repository, question).ok())
            .or_else(|| evidence::answer(&repository, question).ok())
    }
}

impl Served {
    pub fn new(lock: Lock, current: Arc<Current>, key: SecretKey, network: Network, disk: Disk) -> Self {
        let ((turn, turns), (ring, changed)) = (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let turn = Returns { turn, changed: ring };
        drop(Turn(turn.clone()));
        let (fetches, pinning, has_failed) = Default::default();
        Self {
            network: network.into(),
            key,
            fetches,
            pinning,
            changed,
            recent: Default::default(),
            desk: Desk::new(),
            hints: current.hints.clone(),
            custody: current.custody.clone(),
            desks: current.desks.clone(),
            replay: Default::default(),
            losses: Default::default(),
            disk,
            current,
            has_failed,
            turns,
            turn,
            lock,
        }
    }

    pub fn repository(&self) -> Repository {
        self.current.repository.read().share()
    }

    pub fn replace(&self, repository: &Repository) {
        repository.store.set_cache_bytes(self.network.config.cache as usize);
        *self.current.repository.write() = repository.share();
    }

    /// An index takes no more writes once one has failed, as on a full disk.
    pub fn note(&self, outcome: Result<(), &Error>) {
        if outcome.is_err_and(|error| error.is_about_index(self.lock.folder())) {
            self.has_failed.store(true, Relaxed);
        }
    }

    pub fn is_turn_free(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Whether the repository is open for writing, with indexes that work.
    pub fn is_writable(&self) -> bool {
        !self.has_failed.load(Relaxed) && self.current.repository.read().store.is_writable()
    }

    /// For the holder of the turn. Opens the repository anew if its index has failed, or it is only read.
    pub fn repository_to_write(&self, observer: &dyn Observer) -> Result<Repository> {
        self.disk.finish_postponed()?;
        if !self.is_writable()
            && let Some(_alone) = self.fetches.try_write_for(Duration::from_millis(500))
        {
            let open =
                if self.has_failed.load(Relaxed) { Repository::rebuilt } else { Repository::for_writing };
            self.replace(&open(self.lock.clone(), observer)?);
            self.has_failed.store(false, Relaxed);
        }
        Ok(self.repository())
    }
}

impl Node {
    pub(crate) fn wait_for_turn(&self, served: &Served) -> Result<Turn> {
        if served.turns.try_recv().is_err() {
            self.observer.notice(WAITING_FOR_WRITER);
            match self.patience {
                None => _ = served.turns.recv(),
                Some(patience) => served.turns.recv_timeout(patience).map_err(|_| still_writing(patience))?,
            }
        }
        Ok(Turn(served.turn.clone()))
    }

    /// Waits until nothing else writes, not even a fetch.
    pub(crate) fn wait_until_alone<'a>(
        &self,
        served: &'a Served,
    ) -> Result<(RwLockWriteGuard<'a, ()>, Turn)> {
        let fetches = served
            .fetches
            .try_write_for(Duration::from_millis(200))
            .map_or_else(|| self.outwait_fetches(served), Ok)?;
        Ok((fetches, self.wait_for_turn(served)?))
    }

    /// Polls, since a place in the lock's queue would hold up every later fetch.
    fn outwait_fetches<'a>(&self, served: &'a Served) -> Result<RwLockWriteGuard<'a, ()>> {
        self.observer.notice("waiting for the fetches that are running");
        loop {
            if let Some(alone) = served.fetches.try_write_for(Duration::from_millis(20)) {
                return Ok(alone);
            }
            self.observer.advance("waiting", 0, 1);
            self.observer.require_attended()?;
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
