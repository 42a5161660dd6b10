//! The slots in which requests are worked on. Each kind of request has a pool, so that no kind
//! can keep the others waiting.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Site;
use crate::connection::{Connection, Working};
use crate::failure::Failure;

/// Downloads of one pool that are read from the store at once. More would take the cores from new requests.
const MAX_DOWNLOADS: usize = 8;

pub(crate) struct Pool {
    new: Arc<Semaphore>,
    /// For answers whose head is sent. They take turns chunk by chunk, and never delay a new request.
    downloads: Arc<Semaphore>,
}

/// The right to work on one request. It is given up while the client is waited for.
pub(crate) struct Slot {
    held: Option<(Working, Option<OwnedSemaphorePermit>)>,
    downloads: Arc<Semaphore>,
    pub connection: Arc<Connection>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { new: Semaphore::new(size).into(), downloads: Semaphore::new(size.min(MAX_DOWNLOADS)).into() }
    }

    /// Waits without limit, even while the server stops.
    pub async fn slot(&self) -> Slot {
        let (permit, connection) = (self.new.clone().acquire_owned().await.ok(), Connection::current());
        Slot { held: Some((connection.working(), permit)), downloads: self.downloads.clone(), connection }
    }
}

impl Slot {
    /// Runs `wait` without the slot, and then blocks until it is this download's turn.
    pub fn release_during<T, E>(&mut self, wait: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.held = None;
        let outcome = wait()?;
        let working = self.connection.working();
        self.held = Some((working, futures::executor::block_on(self.downloads.clone().acquire_owned()).ok()));
        Ok(outcome)
    }
}

impl Site {
    /// A slot for a request without the token, which waits only for a while.
    pub async fn admit(&self, pool: &Pool) -> Result<Slot, Failure> {
        self.queue_briefly(pool.slot()).await
    }

    /// A slot for a request with the token.
    pub async fn wait_for(&self, pool: &Pool) -> Result<Slot, Failure> {
        self.queue(pool.slot()).await
    }

    /// Leave to fill a temporary file, which lasts until its download ends.
    pub async fn admit_temporary_file(&self) -> Result<Option<OwnedSemaphorePermit>, Failure> {
        Ok(self.queue_briefly(self.temporary_files.clone().acquire_owned()).await?.ok())
    }

    async fn queue_briefly<T>(&self, turn: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::time::timeout(self.limits.queue_time, self.queue(turn)).await.map_err(|_| busy())?
    }

    async fn queue<T>(&self, turn: impl Future<Output = T>) -> Result<T, Failure> {
        let connection = Connection::current();
        tokio::select! {
            biased;
            () = self.until_stopping() => Err(Failure::stopping()),
            () = connection.until_cancelled() => Err(Failure::cancelled()),
            granted = turn => Ok(granted),
        }
    }
}

pub(crate) fn busy() -> Failure {
    Failure::new(StatusCode::TOO_MANY_REQUESTS, "the server is busy; try again shortly")
}
