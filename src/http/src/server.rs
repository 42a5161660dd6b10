//! Starting and stopping the server.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::middleware::from_fn_with_state;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use warchain_common::{Code, Observer, Result};
use warchain_node::{Server, unless_unwritable};
use warchain_store::IoContext;

use crate::auth::token::Token;
use crate::error::HttpError;
use crate::net::listener::{self, Connections};
use crate::net::origin::{Origin, Origins};
use crate::net::shutdown::GRACE_TIME;
use crate::replay::{self, ReplayOrigin};
use crate::state::{HttpLimits, ServerState};
use crate::{login, metrics, routes};

const INTERFACE_PORT: u16 = 8470;
const REPLAY_PORT: u16 = 8471;
const CLOSED_PORT: u16 = 8469;
/// How long the last responses have to be sent. Cancelled work then has as long again to end.
const WIND_DOWN_TIME: Duration = Duration::from_secs(1);
/// Threads for files and other short work, in addition to one for each connection.
const SPARE_THREADS: usize = 64;
const TOKEN_SAVE_INTERVAL: Duration = Duration::from_millis(250);

/// Where to listen. What is not given here comes from the configuration, or else is on loopback.
#[derive(Clone, Debug, Default)]
pub struct HttpAddresses {
    /// For the interface, the API and the gateway.
    pub http: Option<String>,
    /// For replay.
    pub replay: Option<String>,
    /// For replaying closed collections to browsers. By default it is another port of replay's host.
    pub closed_replay: Option<String>,
    /// Where a reverse proxy offers closed collections.
    pub closed_url: Option<url::Url>,
}

/// A running HTTP server. It keeps the repository locked until it is stopped or dropped.
pub struct HttpServer {
    state: Arc<ServerState>,
    listeners: [JoinHandle<()>; 3],
    runtime: Runtime,
}

impl HttpServer {
    /// Starts listening, and has the server publish hints that lead to its replay.
    pub fn start(server: &Server, addresses: &HttpAddresses, limits: HttpLimits) -> Result<Self> {
        let log = server.context().observer();
        let (origins, [for_interface, for_replay, for_closed]) = bind(server, addresses)?;
        let token = Token::open(server.context().folder(), &*log)?;
        warn_if_exposed(&origins, &*log);
        unless_unwritable(server.offer_replay_at(&origins.replay.public_url()))?;
        server.offer_interface_at(&origins.interface.public_url());
        let connections = Arc::new(Connections::new(limits.connections, limits.idle_time));
        let state = Arc::new(ServerState::new(server.context().clone(), token, origins, limits));
        let start = || {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .max_blocking_threads(state.limits.connections.saturating_add(SPARE_THREADS))
                .enable_all()
                .build()?;
            runtime.spawn(save_token_when_possible(state.clone()));
            let serve = |socket: TcpListener, origin: &Origin, label: &'static str, router: Router| {
                let socket = runtime.block_on(async { listener::into_async(socket) })?;
                let cookie = login::cookie_name(&state, origin);
                let router = router
                    .layer(from_fn_with_state((state.clone(), cookie), login::recognise_session))
                    .layer(from_fn_with_state((state.metrics.clone(), label), metrics::observe));
                io::Result::Ok(runtime.spawn(listener::serve(
                    socket,
                    router,
                    connections.clone(),
                    state.shutdown.clone(),
                )))
            };
            let Origins { interface, replay: open, closed } = &state.origins;
            let listeners = [
                serve(for_interface, interface, metrics::INTERFACE, routes::router(&state))?,
                serve(for_replay, open, metrics::REPLAY, replay::router(&state, ReplayOrigin::Open))?,
                serve(for_closed, closed, metrics::REPLAY, replay::router(&state, ReplayOrigin::Closed))?,
            ];
            io::Result::Ok((listeners, runtime))
        };
        let (listeners, runtime) = start().context("start", "the HTTP server")?;
        Ok(Self { state, listeners, runtime })
    }

    /// The base URL of the interface, without a trailing slash.
    pub fn url(&self) -> String {
        self.state.origins.interface.local_url()
    }

    /// The base URL of replay, without a trailing slash.
    pub fn replay_url(&self) -> String {
        self.state.origins.replay.local_url()
    }

    /// Stops itself and `server`. Puts whose bodies have arrived are finished first. Other responses have
    /// two seconds, and are then cancelled.
    pub fn stop(self, server: Server) {
        let deadline = Instant::now() + GRACE_TIME;
        self.state.shutdown.begin();
        drop(self.state.puts.blocking_write());
        // Fetches end only with the server, so their responses are waited for after it.
        drop(server);
        let left = deadline.saturating_duration_since(Instant::now()) + WIND_DOWN_TIME;
        self.runtime.block_on(async {
            _ = tokio::time::timeout(left, futures::future::join_all(self.listeners)).await
        });
        // This drops the connections, which cancels their work.
        self.runtime.shutdown_timeout(WIND_DOWN_TIME);
    }
}

/// The listeners are in the order of the fields of [`Origins`].
fn bind(server: &Server, addresses: &HttpAddresses) -> Result<(Origins, [TcpListener; 3])> {
    let config = server.config();
    if config.http_url.is_some() && config.http_url == config.replay_url {
        let cause = "http_url and replay_url must differ, or archived scripts could use the interface";
        return Err(HttpError::InvalidSettings.because(cause));
    }
    let closed_url = addresses.closed_url.as_ref().or(config.closed_url.as_ref());
    let mut others = [&config.http_url, &config.replay_url].into_iter().flatten();
    if closed_url.is_some_and(|url| {
        !["http", "https"].contains(&url.scheme()) || others.any(|other| other.origin() == url.origin())
    }) {
        let cause =
            "closed_url must be an http or https URL with another host or port than http_url and replay_url";
        return Err(HttpError::InvalidSettings.because(cause));
    }
    let named = addresses.http.as_deref().or(config.http.as_deref());
    let (interface, for_interface) = Origin::bind("HTTP", named, INTERFACE_PORT, config.http_url.as_ref())?;
    let named = addresses.replay.as_deref().or(config.replay.as_deref());
    let (replay, for_replay) = Origin::bind("replay", named, REPLAY_PORT, config.replay_url.as_ref())?;
    let (what, port) = ("closed pages", if replay.port() == REPLAY_PORT { CLOSED_PORT } else { 0 });
    let (closed, for_closed) = match addresses.closed_replay.as_deref().or(config.closed_replay.as_deref()) {
        None => replay.bind_on_same_host(what, port, closed_url)?,
        named => Origin::bind(what, named, CLOSED_PORT, closed_url)?,
    };
    Ok((Origins { interface, replay, closed }, [for_interface, for_replay, for_closed]))
}

fn warn_if_exposed(origins: &Origins, log: &dyn Observer) {
    for (what, origin, more) in
        [("HTTP", &origins.interface, ", and the token travels unencrypted"), ("replay", &origins.replay, "")]
    {
        if let Some(address) = origin.exposed_at() {
            log.notice(&format!(
                "{what} listens on {address}, beyond loopback: whoever reaches it can read all that no rule withholds{more}"
            ));
        }
    }
}

async fn save_token_when_possible(state: Arc<ServerState>) {
    while state.token.save().is_err() {
        tokio::time::sleep(TOKEN_SAVE_INTERVAL).await;
    }
}
