//! A serving node over HTTP. One origin has the web interface, the operations under `/api/v1/` and a
//! trustless IPFS gateway. Another has replay, so that archived scripts reach none of those. A third
//! replays closed collections to browsers, so that the scripts of open ones cannot read them.
//!
//! Connections live on a small runtime of their own. The node blocks, so each request's work runs on
//! a thread. That thread gives up its slot while its client does not read, and is cancelled if it goes.

mod api;
mod body;
mod browsing;
mod call;
mod connection;
mod failure;
mod feed;
mod gateway;
mod guard;
mod headers;
mod listener;
mod monitoring;
mod negotiate;
mod operations;
mod origin;
mod pinning;
mod pool;
mod replay;
mod reply;
mod snapshots;
mod token;
mod upload;
mod viewer;
mod web;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use tokio::runtime::Runtime;
use tokio::sync::{RwLock, Semaphore, watch};
use tokio::task::JoinHandle;
use warchain_common::{Error, Observer, Result};
use warchain_node::{Node, Server, unless_unwritable};
use warchain_repository::access::Viewer;
use warchain_store::IoContext;

use self::connection::Connection;
use self::failure::Failure;
use self::listener::Connections;
use self::origin::Origin;
use self::pool::Pool;
use self::replay::Pages;
use self::token::Token;

const INTERFACE_PORT: u16 = 8470;
const REPLAY_PORT: u16 = 8471;
const CLOSED_PORT: u16 = 8469;
const MONITORS: usize = 2;
/// How long answers that are under way may go on once the server has stopped.
const GRACE: Duration = Duration::from_secs(2);
/// How long last answers get to be sent, and then again how long cancelled work gets to end.
const WIND_DOWN: Duration = Duration::from_secs(1);
/// Threads for files and other short work, beside one for each connection.
const SPARE_THREADS: usize = 64;
/// What all request bodies without the token may take in memory.
const BODY_MEMORY_BYTES: usize = 128 << 20;

/// How much an HTTP server takes on.
#[derive(Clone, Debug)]
pub struct Limits {
    /// Open connections to all origins, up to five eighths of the limit on open files. To make room
    /// for another, the one that has been idle or stalled for longest is closed.
    pub connections: usize,
    /// Requests without the token that are worked on at once, and as many for replay.
    pub readers: usize,
    /// Those that read a whole crawl or history, such as comparisons, which are counted apart.
    pub scans: usize,
    /// Exports without the token that are worked on at once. Twice as many may hold a temporary file.
    pub exports: usize,
    /// Requests with the token that are worked on at once, and as many puts. Further ones wait.
    pub owners: usize,
    /// IPNS records that the gateway looks for at once.
    pub lookups: usize,
    /// How long a request without the token waits for its turn.
    pub queue_time: Duration,
    /// How long a client may take over a request's head, or neither send nor read.
    pub idle_time: Duration,
}

impl Default for Limits {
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

/// Where to listen. What is not given here comes from the configuration, or else is on loopback.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    /// For the interface, the API and the gateway.
    pub http: Option<String>,
    /// For replay.
    pub replay: Option<String>,
    /// For replaying closed collections to browsers. By default it is another port of replay's host.
    pub closed_replay: Option<String>,
    /// Where a reverse proxy offers that.
    pub closed_url: Option<url::Url>,
}

/// A running HTTP server. It keeps the repository locked until it is stopped or dropped.
pub struct Http {
    site: Arc<Site>,
    connections: [JoinHandle<()>; 3],
    runtime: Runtime,
}

/// What all requests share.
struct Site {
    /// As a stranger sees it.
    node: Node,
    answered: monitoring::Answered,
    token: Token,
    limits: Limits,
    interface: Origin,
    replay: Origin,
    closed: Origin,
    connections: Connections,
    replays: Pool,
    readers: Pool,
    scans: Pool,
    exports: Pool,
    owners: Pool,
    lookups: Pool,
    temporary_files: Arc<Semaphore>,
    /// One permit for each byte.
    body_memory: Arc<Semaphore>,
    /// Apart from `readers`, so that a busy node is not taken for a dead one.
    monitors: Pool,
    /// Apart from `owners`, which fetches may fill until the server has stopped.
    putters: Pool,
    /// Held for reading by each put, which the server must outlast.
    puts: Arc<RwLock<()>>,
    is_stopping: watch::Sender<bool>,
}

impl Http {
    /// Starts listening, and has the server publish hints that lead to its replay.
    pub fn start(server: &Server, addresses: &Addresses, limits: Limits) -> Result<Self> {
        let (config, log) = (server.config(), server.node().observer());
        if config.http_url.is_some() && config.http_url == config.replay_url {
            let cause = "http_url and replay_url must differ, or archived scripts could use the interface";
            return Err(Error::Refused(cause.into()));
        }
        let closed_url = addresses.closed_url.as_ref();
        let mut others = [&config.http_url, &config.replay_url].into_iter().flatten();
        if closed_url.is_some_and(|url| {
            !["http", "https"].contains(&url.scheme()) || others.any(|other| other.origin() == url.origin())
        }) {
            let cause = "--closed-url must be an http or https URL with another host or port than http_url and replay_url";
            return Err(Error::Refused(cause.into()));
        }
        let named = addresses.http.as_deref().or(config.http.as_deref());
        let (interface, for_interface) =
            Origin::bind("HTTP", named, INTERFACE_PORT, config.http_url.as_ref())?;
        let named = addresses.replay.as_deref().or(config.replay.as_deref());
        let (replay, for_replay) = Origin::bind("replay", named, REPLAY_PORT, config.replay_url.as_ref())?;
        let (what, port) = ("closed pages", if replay.port() == REPLAY_PORT { CLOSED_PORT } else { 0 });
        let (closed, for_closed) = match addresses.closed_replay.as_deref() {
            None => replay.bind_beside(what, port, closed_url)?,
            named => Origin::bind(what, named, CLOSED_PORT, closed_url)?,
        };
        let token = Token::open(server.node().folder(), &*log)?;
        warnings(&interface, &replay).iter().flatten().for_each(|warning| log.notice(warning));
        unless_unwritable(server.offer_replay_at(&replay.public_url()))?;
        let site = Arc::new(Site {
            node: server.node().clone().with_observer(log).seen_by(Viewer::Stranger),
            answered: Default::default(),
            token,
            interface,
            replay,
            closed,
            connections: Connections::new(limits.connections),
            replays: Pool::new(limits.readers),
            readers: Pool::new(limits.readers),
            scans: Pool::new(limits.scans),
            exports: Pool::new(limits.exports),
            owners: Pool::new(limits.owners),
            lookups: Pool::new(limits.lookups),
            temporary_files: Semaphore::new(2 * limits.exports).into(),
            body_memory: Semaphore::new(BODY_MEMORY_BYTES).into(),
            monitors: Pool::new(MONITORS),
            putters: Pool::new(limits.owners),
            limits,
            puts: Arc::default(),
            is_stopping: watch::Sender::new(false),
        });
        let start = || {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .max_blocking_threads(site.limits.connections.saturating_add(SPARE_THREADS))
                .enable_all()
                .build()?;
            runtime.spawn(site.clone().save_token_when_possible());
            let serve = |listener: TcpListener, router| {
                let listener = runtime.block_on(async { listener::adopt(listener) })?;
                io::Result::Ok(runtime.spawn(listener::serve(listener, router, site.clone())))
            };
            let connections = [
                serve(for_interface, router(&site))?,
                serve(for_replay, replay::router(&site, Pages::Open))?,
                serve(for_closed, replay::router(&site, Pages::Closed))?,
            ];
            io::Result::Ok((connections, runtime))
        };
        let (connections, runtime) = start().context("start", "the HTTP server")?;
        Ok(Self { site, connections, runtime })
    }

    /// The base URL of the interface, without a last slash.
    pub fn url(&self) -> String {
        self.site.interface.local_url()
    }

    /// The base URL of replay, without a last slash.
    pub fn replay_url(&self) -> String {
        self.site.replay.local_url()
    }

    /// Stops itself and `server`. Puts whose bodies have come are finished first. Other answers have
    /// two seconds, and are then cancelled.
    pub fn stop(self, server: Server) {
        let deadline = Instant::now() + GRACE;
        self.site.is_stopping.send_replace(true);
        drop(self.site.puts.blocking_write());
        // Fetches end only with the server, so their answers are waited for after it.
        drop(server);
        let left = deadline.saturating_duration_since(Instant::now()) + WIND_DOWN;
        self.runtime.block_on(async {
            _ = tokio::time::timeout(left, futures::future::join_all(self.connections)).await
        });
        // This drops the connections, which cancels their work.
        self.runtime.shutdown_timeout(WIND_DOWN);
    }
}

impl Site {
    async fn until_stopping(&self) {
        _ = self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    /// The node for the present request, whose reads and fetches end once that is cancelled.
    fn node_seen_by(&self, viewer: Viewer) -> Node {
        let cancelled = Connection::current().cancelled.clone();
        let log = RequestLog { server: self.node.observer(), cancelled: cancelled.clone() };
        self.node.clone().seen_by(viewer).with_observer(Arc::new(log)).cancelled_by(cancelled)
    }
}

fn router(site: &Arc<Site>) -> Router {
    let unknown = async || {
        Failure::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
    };
    let log_in = async |State(site): State<Arc<Site>>, headers: HeaderMap| {
        site.log_in(&headers, &format!("{}{}", site.replay.url_beside(&headers), viewer::LOGIN_PATH))
    };
    let enter =
        async |State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap| site.enter(&uri, &headers);
    let unfit = async |method: Method| {
        Failure::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this route does not take {method}; the Allow header has its methods"),
        )
    };
    (api::routes()
        .merge(gateway::routes())
        .merge(web::routes())
        .merge(pinning::routes())
        .merge(monitoring::routes())
        .merge(feed::routes()))
    .route(viewer::LOGIN_PATH, axum::routing::get(log_in))
    .route(&format!("{}/{{*path}}", viewer::ENTRY_PATH), axum::routing::get(enter))
    .fallback(unknown)
    .method_not_allowed_fallback(unfit)
    .layer(axum::middleware::from_fn_with_state(site.clone(), guard::protect))
    .with_state(site.clone())
}

fn warnings(interface: &Origin, replay: &Origin) -> [Option<String>; 2] {
    let warning = |(what, origin, more): (&str, &Origin, &str)| {
        let address = origin.exposed_at()?;
        Some(format!(
            "{what} listens on {address}, beyond loopback: whoever reaches it can read all that no rule withholds{more}"
        ))
    };
    [("HTTP", interface, ", and the token travels unencrypted"), ("replay", replay, "")].map(warning)
}

/// The server's log has no use for each request's progress, or for hearing that it waits.
struct RequestLog {
    server: Arc<dyn Observer>,
    cancelled: Arc<AtomicBool>,
}

impl Observer for RequestLog {
    fn notice(&self, message: &str) {
        if !message.starts_with("waiting") {
            self.server.notice(message);
        }
    }

    fn record(&self, event: &str, message: &str, fields: &serde_json::Value) {
        self.server.record(event, message, fields);
    }

    fn is_abandoned(&self) -> bool {
        self.cancelled.load(Relaxed)
    }
}
