//! What every command starts from: the repository's folder, the caller's options, and the running server if any.

pub mod activity;
pub(crate) mod cache;
pub(crate) mod disk;
pub(crate) mod keys;
pub(crate) mod open;
pub(crate) mod operation;
pub(crate) mod server_state;
pub(crate) mod service;
pub(crate) mod socket;
pub(crate) mod wire_error;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use warchain_common::{Observer, Result};
use warchain_network::Multiaddr;
use warchain_repository::access::Viewer;
use warchain_repository::handle::keys::KEY_FILE;
use warchain_repository::handle::{Extension, StateFiles, WriteRepository};

pub use self::cache::cached;
pub use self::disk::unless_unwritable;
pub(crate) use self::keys::unlock_key;
pub use self::operation::Operation;
pub(crate) use self::operation::{Route, ServerConnection, define_operation, route};
pub(crate) use self::server_state::ServerState;
pub(crate) use self::service::Service;

pub(crate) type PassphraseSource = dyn Fn() -> Result<Option<String>> + Send + Sync;

/// Where a command works, and how it talks to its caller.
#[derive(Clone)]
pub struct Context {
    pub(crate) folder: PathBuf,
    /// Where readers sort, since they may not be able to write in the repository.
    pub(crate) scratch: PathBuf,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) passphrase: Arc<PassphraseSource>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) peers: Vec<Multiaddr>,
    pub(crate) viewer: Viewer,
    /// Who the activity record says is acting.
    pub(crate) actor: String,
    /// Whether peers must know this repository by its key, even if that needs a passphrase.
    pub(crate) needs_own_key: bool,
    /// Set in the process that runs `serve`.
    pub(crate) server: Option<Arc<ServerState>>,
    /// Set once nobody waits for what this handle reads.
    pub(crate) cancelled: Option<Arc<AtomicBool>>,
    /// Whether the observer is told when work waits for a lock.
    pub(crate) reports_waits: bool,
    pub(crate) extension: &'static dyn Extension,
    /// Finishes what an interrupted writer left. It is a pointer because the modules that do so use this one.
    pub(crate) finish_work: fn(&Self, &WriteRepository) -> Result<()>,
}

impl Context {
    /// Sends progress and notices to `observer`.
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Takes the key's passphrase from `source`, which is asked when a key is made or unlocked.
    pub fn with_passphrase(
        self,
        source: impl Fn() -> Result<Option<String>> + Send + Sync + 'static,
    ) -> Self {
        Self { passphrase: Arc::new(source), ..self }
    }

    /// Gives up after waiting this long for another writer, or for peers. By default a writer is
    /// waited for without limit, and peers until they have nothing more to give.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Also asks `peers` for what is not here, and remembers those that answer.
    pub fn with_peers(self, peers: Vec<Multiaddr>) -> Self {
        Self { peers, ..self }
    }

    /// Reads only what the rules give `viewer`. It does not limit what may be written.
    pub fn seen_by(self, viewer: Viewer) -> Self {
        Self { viewer, ..self }
    }

    /// Names who is acting, for the activity record.
    pub fn acting_as(self, actor: impl Into<String>) -> Self {
        Self { actor: actor.into(), ..self }
    }

    /// Does not tell the observer when work waits for a lock. A server's log has no use for that.
    pub fn without_wait_notices(self) -> Self {
        Self { reports_waits: false, ..self }
    }

    pub(crate) fn notice_wait(&self, message: &str) {
        if self.reports_waits {
            self.observer.notice(message);
        }
    }

    /// The repository's small files, which can be checked even if it cannot be opened.
    pub(crate) fn state_files(&self) -> StateFiles<'_> {
        StateFiles { folder: &self.folder, observer: &*self.observer, extension: self.extension }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// For background work, which reports neither progress nor waits.
    pub(crate) fn for_background(&self) -> Context {
        self.clone().without_wait_notices().with_observer(Arc::new(WithoutProgress(self.observer.clone())))
    }

    /// Has reads fail once `flag` is set. Writes and indexing are never cut short by it.
    pub fn cancelled_by(self, flag: Arc<AtomicBool>) -> Self {
        Self { cancelled: Some(flag), ..self }
    }

    pub fn observer(&self) -> Arc<dyn Observer> {
        self.observer.clone()
    }

    /// Asks for the passphrase once, and not for each put.
    pub(crate) fn caching_passphrase(&self) -> Self {
        let (source, known) = (self.passphrase.clone(), OnceLock::new());
        self.clone().with_passphrase(move || match known.get() {
            Some(passphrase) => Ok(Some(String::clone(passphrase))),
            None => Ok(source()?.map(|passphrase| known.get_or_init(|| passphrase).clone())),
        })
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.join(KEY_FILE)
    }
}

/// Passes on all but progress.
struct WithoutProgress(Arc<dyn Observer>);

impl Observer for WithoutProgress {
    fn notice(&self, message: &str) {
        self.0.notice(message);
    }

    fn record(&self, event: &str, message: &str, fields: &serde_json::Value) {
        self.0.record(event, message, fields);
    }
}
