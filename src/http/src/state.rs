//! What all requests share, and how a request gets a slot and a thread for its work.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, oneshot};
use warchain_common::{Observer, Result};
use warchain_node::Context;
use warchain_repository::access::{Role, Viewer};

use crate::auth::caller::{Caller, Credentials, require_role};
use crate::auth::reader::Reader;
use crate::auth::session::Sessions;
use crate::auth::token::Token;
use crate::error::HttpError;
use crate::failure::{Failure, Outcome};
use crate::message::body::BodyReader;
use crate::message::reply::Reply;
use crate::metrics::RequestMetrics;
use crate::net::connection::{CURRENT, Connection};
use crate::net::origin::Origins;
use crate::net::pool::{Pool, Slot};
use crate::net::shutdown::Shutdown;

/// How many requests for metrics or health are worked on at once.
const MONITORS: usize = 2;

/// How much work an HTTP server accepts.
#[derive(Clone, Debug)]
pub struct HttpLimits {
    /// Open connections to all origins, up to five eighths of the limit on open files. To make room
    /// for another, the one that has been idle or stalled for longest is closed.
    pub connections: usize,
    /// Requests without the token that are worked on at once, and as many for replay.
    pub readers: usize,
    /// The same for requests that read a whole crawl or history, such as comparisons.
    pub scans: usize,
    /// Exports without the token that are worked on at once. Twice as many may hold a temporary file.
    pub exports: usize,
    /// Requests with the token that are worked on at once, and as many puts. Further ones wait.
    pub owners: usize,
    /// IPNS records that the gateway looks for at once.
    pub lookups: usize,
    /// How long a request without the token waits in the queue.
    pub queue_time: Duration,
    /// How long a client may take to send a request's head, and how long it may stall.
    pub idle_time: Duration,
}

impl Default for HttpLimits {
    fn default() -> Self {
        let (queue_time, idle_time) = (Duration::from_secs(10), Duration::from_secs(60));
        Self {
            connections: 1024,
            readers: 32,
            scans: 8,
            exports: 4,
            owners: 16,
            lookups: 8,
            queue_time,
            idle_time,
        }
    }
}

pub(crate) struct ServerState {
    /// It reads as a client without a token does.
    pub node: Context,
    pub token: Token,
    pub sessions: Sessions,
    pub limits: HttpLimits,
    pub origins: Origins,
    pub pools: Pools,
    pub bodies: BodyReader,
    pub metrics: RequestMetrics,
    /// Each put holds this for reading, so that the server can wait for all puts before it stops.
    pub puts: Arc<RwLock<()>>,
    pub shutdown: Shutdown,
    temporary_files: Arc<Semaphore>,
}

pub(crate) struct Pools {
    pub replays: Pool,
    pub readers: Pool,
    pub scans: Pool,
    pub exports: Pool,
    pub owners: Pool,
    pub lookups: Pool,
    /// Separate from `readers`, so that a busy node does not look dead.
    pub monitors: Pool,
    /// Separate from `owners`, which fetches can keep full until the server has stopped.
    pub puts: Pool,
}

impl ServerState {
    pub fn new(node: Context, token: Token, origins: Origins, limits: HttpLimits) -> Self {
        let shutdown = Shutdown::default();
        Self {
            node: node.seen_by(Viewer::Stranger).without_wait_notices(),
            token,
            sessions: Sessions::default(),
            origins,
            pools: Pools {
                replays: Pool::new(limits.readers),
                readers: Pool::new(limits.readers),
                scans: Pool::new(limits.scans),
                exports: Pool::new(limits.exports),
                owners: Pool::new(limits.owners),
                lookups: Pool::new(limits.lookups),
                monitors: Pool::new(MONITORS),
                puts: Pool::new(limits.owners),
            },
            bodies: BodyReader::new(limits.idle_time, shutdown.clone()),
            metrics: RequestMetrics::new(),
            puts: Arc::default(),
            shutdown,
            temporary_files: Semaphore::new(2 * limits.exports).into(),
            limits,
        }
    }

    /// The node as the token or the session in `headers`, if any, may read it.
    pub fn node_for(&self, headers: &HeaderMap) -> Context {
        match self.caller(headers) {
            Some(caller) => self.node_seen_by(caller.viewer).acting_as(caller.name),
            None => {
                let reader = self.known_reader(headers);
                self.node_seen_by(reader.map_or(Viewer::Stranger, |it| it.viewer()))
            }
        }
    }

    pub fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        Caller::of(&self.node, &self.token, &self.sessions, headers)
    }

    pub fn require_role(
        &self,
        headers: &HeaderMap,
        role: Role,
        credentials: Credentials,
    ) -> Result<(), Failure> {
        require_role(self.caller(headers), &self.sessions, headers, (role, credentials))
    }

    /// Who sends a request, if that is the owner's browser or a reader whom some rule names.
    pub fn known_reader(&self, headers: &HeaderMap) -> Option<Reader> {
        self.sessions.reader_of(headers).filter(|reader| reader.is_known(&self.node))
    }

    /// The node for the current request. Its reads and fetches end when the request is cancelled.
    pub fn node_seen_by(&self, viewer: Viewer) -> Context {
        let cancelled = Connection::current().cancelled.clone();
        let log = RequestObserver { server: self.node.observer(), cancelled: cancelled.clone() };
        self.node.clone().seen_by(viewer).with_observer(Arc::new(log)).cancelled_by(cancelled)
    }

    /// Runs `work` on a thread that may block, and returns as soon as the response's head is known.
    pub async fn respond(
        self: Arc<Self>,
        slot: Slot,
        work: impl FnOnce(&Self, &mut Reply) -> Outcome + Send + 'static,
    ) -> Response {
        let (head, response) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let connection = slot.connection.clone();
            let mut reply = Reply::new(head, slot);
            match CURRENT.sync_scope(connection.clone(), || work(&self, &mut reply)) {
                Ok(()) => reply.finish(),
                // The error of interrupted work says nothing about the request.
                Err(_) if self.shutdown.has_begun() => reply.fail(Failure::stopping()),
                Err(_) if connection.is_cancelled() => reply.fail(Failure::cancelled()),
                Err(failure) => reply.fail(failure.report(&self.node)),
            }
        });
        let panicked = |_| {
            Failure::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                HttpError::ServerFailed,
                "the server failed; its log says why",
            )
        };
        response.await.map_err(panicked).into_response()
    }

    /// A slot for a request without the token, which waits for at most the queue time.
    pub async fn admit(&self, pool: &Pool) -> Result<Slot, Failure> {
        self.queue_with_timeout(pool.slot()).await
    }

    /// A slot for a request with the token.
    pub async fn admit_owner(&self, pool: &Pool) -> Result<Slot, Failure> {
        self.queue(pool.slot()).await
    }

    /// A permit to fill a temporary file. Keep it until the download ends.
    pub async fn admit_temporary_file(&self) -> Result<Option<OwnedSemaphorePermit>, Failure> {
        Ok(self.queue_with_timeout(self.temporary_files.clone().acquire_owned()).await?.ok())
    }

    async fn queue_with_timeout<T>(&self, slot: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::time::timeout(self.limits.queue_time, self.queue(slot)).await.map_err(|_| Failure::busy())?
    }

    async fn queue<T>(&self, slot: impl Future<Output = T>) -> Result<T, Failure> {
        let connection = Connection::current();
        tokio::select! {
            biased;
            () = self.shutdown.begun() => Err(Failure::stopping()),
            () = connection.until_cancelled() => Err(Failure::cancelled()),
            granted = slot => Ok(granted),
        }
    }
}

/// Passes a request's notices to the server's log, without its progress.
struct RequestObserver {
    server: Arc<dyn Observer>,
    cancelled: Arc<AtomicBool>,
}

impl Observer for RequestObserver {
    fn notice(&self, message: &str) {
        self.server.notice(message);
    }

    fn record(&self, event: &str, message: &str, fields: &serde_json::Value) {
        self.server.record(event, message, fields);
    }

    fn is_abandoned(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}
