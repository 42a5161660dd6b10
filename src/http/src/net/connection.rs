//! The state of one open connection: whether its client has gone, and whether it may be evicted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A new connection gets this long to send its request, however full the server is.
const MIN_IDLE_TIME: Duration = Duration::from_millis(250);
/// A running request is evicted only after it has made no progress for this long.
const MIN_STALL_TIME: Duration = Duration::from_secs(1);

tokio::task_local! {
    /// The connection of the request that this task or thread answers.
    pub(crate) static CURRENT: Arc<Connection>;
}

pub(crate) struct Connection {
    /// Read by the store, which then refuses the request's reads.
    pub cancelled: Arc<AtomicBool>,
    on_cancel: Notify,
    /// Signalled when this connection should close to make room for a new one.
    pub eviction: Notify,
    /// From a request's head until the head of its response.
    has_request: AtomicBool,
    is_write_blocked: AtomicBool,
    /// Whether the request changes the repository, and so is neither cancelled nor evicted.
    is_protected: AtomicBool,
    workers: AtomicUsize,
    last_progress: Mutex<Instant>,
}

/// Held while a thread works for the connection, which is then not evicted.
pub(crate) struct WorkGuard(Arc<Connection>);

impl Connection {
    pub fn new() -> Arc<Self> {
        let (cancelled, on_cancel, eviction) = Default::default();
        let (has_request, is_write_blocked, is_protected, workers) = Default::default();
        Arc::new(Self {
            cancelled,
            on_cancel,
            eviction,
            has_request,
            is_write_blocked,
            is_protected,
            workers,
            last_progress: Instant::now().into(),
        })
    }

    pub fn current() -> Arc<Self> {
        CURRENT.try_with(Arc::clone).unwrap_or_else(|_| Self::new())
    }

    pub fn set_has_request(&self, has_request: bool) {
        self.has_request.store(has_request, Relaxed);
        self.is_protected.store(false, Relaxed);
        *self.last_progress.lock() = Instant::now();
    }

    pub fn note_write(&self, is_blocked: bool) {
        self.is_write_blocked.store(is_blocked, Relaxed);
        if !is_blocked {
            *self.last_progress.lock() = Instant::now();
        }
    }

    /// Makes the current request run to its end, even if its client disconnects.
    pub fn protect(&self) {
        self.is_protected.store(true, Relaxed);
    }

    pub fn is_protected(&self) -> bool {
        self.is_protected.load(Relaxed)
    }

    pub fn work_guard(self: &Arc<Self>) -> WorkGuard {
        self.workers.fetch_add(1, Relaxed);
        WorkGuard(self.clone())
    }

    pub fn cancel(&self) {
        if !self.is_protected() {
            self.cancelled.store(true, Relaxed);
            self.on_cancel.notify_waiters();
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    pub async fn until_cancelled(&self) {
        let notified = self.on_cancel.notified();
        if !self.is_cancelled() {
            notified.await;
        }
    }

    /// Whether the client has been waiting for the server, with nothing sent, for over `time`.
    pub fn has_waited(&self, time: Duration) -> bool {
        !self.is_write_blocked.load(Relaxed) && self.last_progress.lock().elapsed() > time
    }

    /// Whether it has neither a request nor a response in progress.
    pub fn is_idle(&self) -> bool {
        !self.has_request.load(Relaxed)
            && !self.is_write_blocked.load(Relaxed)
            && self.workers.load(Relaxed) == 0
    }

    /// `None` if it must not be evicted. The smallest value goes first: the oldest idle connection.
    pub fn eviction_order(&self) -> Option<(bool, Instant)> {
        let is_in_use = !self.is_idle();
        let since = *self.last_progress.lock();
        let is_due = since.elapsed() > if is_in_use { MIN_STALL_TIME } else { MIN_IDLE_TIME };
        (is_due && self.workers.load(Relaxed) == 0 && !self.is_protected()).then_some((is_in_use, since))
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        *self.0.last_progress.lock() = Instant::now();
        self.0.workers.fetch_sub(1, Relaxed);
    }
}
