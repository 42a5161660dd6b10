//! The slots in which requests are worked on. Each kind of request has a pool, so that no kind
//! can keep the others waiting.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use warchain_common::Result;

use super::connection::{Connection, WorkGuard};

/// Downloads of one pool that are read from the store at once. More would take the cores from new requests.
const MAX_DOWNLOADS: usize = 8;

pub(crate) struct Pool {
    requests: Arc<Semaphore>,
    /// For responses whose head is sent. They take turns chunk by chunk, and never delay a new request.
    downloads: Arc<Semaphore>,
}

/// The right to work on one request. It is released while the server waits for the client to read.
pub(crate) struct Slot {
    held: Option<(WorkGuard, Option<OwnedSemaphorePermit>)>,
    downloads: Arc<Semaphore>,
    pub connection: Arc<Connection>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self {
            requests: Semaphore::new(size).into(),
            downloads: Semaphore::new(size.min(MAX_DOWNLOADS)).into(),
        }
    }

    /// Waits without limit, even while the server stops.
    pub async fn slot(&self) -> Slot {
        let (permit, connection) = (self.requests.clone().acquire_owned().await.ok(), Connection::current());
        Slot { held: Some((connection.work_guard(), permit)), downloads: self.downloads.clone(), connection }
    }
}

impl Slot {
    /// Runs `wait` without the slot, and then blocks until it is this download's turn.
    pub fn release_during<T, E>(&mut self, wait: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.held = None;
        let outcome = wait()?;
        let work_guard = self.connection.work_guard();
        self.held =
            Some((work_guard, futures::executor::block_on(self.downloads.clone().acquire_owned()).ok()));
        Ok(outcome)
    }
}
