//! What the threads of a running server share: one open repository, and the guard for writing to it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::RwLock;
use warchain_common::{Error, Result};
use warchain_formats::keys::SecretKey;
use warchain_network::Network;
use warchain_repository::handle::{Repository, StateFiles};
use warchain_repository::open::{open_for_writing, open_rebuilt};
use warchain_store::Lock;

use super::disk::DiskState;

pub(crate) struct ServerState {
    pub network: Arc<Network>,
    pub key: SecretKey,
    /// Held for reading by every fetch and by the chain, which write blocks without the write guard.
    pub fetches: RwLock<()>,
    /// Signalled when the write guard is released, as the pins may have changed.
    pub changed: Receiver<()>,
    pub disk: DiskState,
    states: ServiceStates,
    /// Shared with the code that answers peers. A repair replaces it.
    repository: Arc<RwLock<Repository>>,
    has_failed: AtomicBool,
    pub guards: Receiver<()>,
    signals: GuardSignals,
    // Declared last so that all else is closed before another process gets the lock.
    pub lock: Lock,
}

#[derive(Clone)]
struct GuardSignals {
    released: Sender<()>,
    changed: Sender<()>,
    ended: Arc<AtomicU64>,
}

/// The right to change roots and the catalog.
pub(crate) struct WriteGuard(GuardSignals);

impl Drop for WriteGuard {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, SeqCst);
        _ = self.0.released.try_send(());
        _ = self.0.changed.try_send(());
    }
}

impl ServerState {
    pub fn new(
        lock: Lock,
        repository: Arc<RwLock<Repository>>,
        key: SecretKey,
        network: Network,
        disk: DiskState,
        states: ServiceStates,
    ) -> Self {
        let ((released, guards), (notify, changed)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(1));
        let signals = GuardSignals { released, changed: notify, ended: Arc::default() };
        drop(WriteGuard(signals.clone()));
        let (fetches, has_failed) = Default::default();
        Self {
            network: network.into(),
            key,
            fetches,
            changed,
            disk,
            states,
            repository,
            has_failed,
            guards,
            signals,
            lock,
        }
    }

    /// The state that a service shares with other threads.
    pub fn state<T: Any>(&self) -> &Arc<T> {
        self.states
            .0
            .iter()
            .find_map(|state| state.downcast_ref())
            .expect("the server registers every state as it starts")
    }

    /// For the thread that has just received from `guards`.
    pub fn write_guard(&self) -> WriteGuard {
        WriteGuard(self.signals.clone())
    }

    pub fn repository(&self) -> Repository {
        self.repository.read().share()
    }

    pub fn replace(&self, repository: &Repository) {
        repository.store.set_cache_bytes(self.network.config.cache as usize);
        *self.repository.write() = repository.share();
    }

    /// Remembers that an index has failed. It then takes no more writes until it is rebuilt.
    pub fn note(&self, outcome: Result<(), &Error>) {
        if outcome.is_err_and(|error| error.is_index_failure(self.lock.folder())) {
            tracing::debug!("an index has failed, and the next writer rebuilds it");
            self.has_failed.store(true, Relaxed);
        }
    }

    /// How often the write guard has been released.
    pub fn writes_ended(&self) -> u64 {
        self.signals.ended.load(SeqCst)
    }

    pub fn is_write_guard_free(&self) -> bool {
        !self.guards.is_empty()
    }

    /// Whether the repository is open for writing, with indexes that work.
    pub fn is_writable(&self) -> bool {
        !self.has_failed.load(Relaxed) && self.repository.read().store.is_writable()
    }

    /// For a writer. Opens the repository again if its index has failed or it is open only for reading.
    pub fn repository_to_write(&self, files: &StateFiles) -> Result<Repository> {
        self.disk.finish_postponed()?;
        if !self.is_writable()
            && let Some(_alone) = self.fetches.try_write_for(Duration::from_millis(500))
        {
            let open = if self.has_failed.load(Relaxed) { open_rebuilt } else { open_for_writing };
            self.replace(&open(self.lock.clone(), files)?.into_reader());
            self.has_failed.store(false, Relaxed);
        }
        Ok(self.repository())
    }
}

/// One value of each type, so that this module need not know the services.
#[derive(Default)]
pub(crate) struct ServiceStates(Vec<Box<dyn Any + Send + Sync>>);

impl ServiceStates {
    pub fn with<T: Any + Send + Sync>(mut self, state: Arc<T>) -> Self {
        self.0.push(Box::new(state));
        self
    }
}
