//! A serving node over HTTP: its operations under `/api/v1/`, and a trustless IPFS gateway.
//!
//! Connections live on a small runtime of their own. The node blocks, so each request's work runs on
//! a thread that waits whenever its client does not read.

mod api;
mod body;
mod call;
mod connections;
mod failure;
mod gateway;
mod guard;
mod negotiate;
mod operations;
mod reply;
mod token;
mod upload;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Method, StatusCode};
use tokio::runtime::Runtime;
use tokio::sync::{RwLock, Semaphore, watch};
use tokio::task::JoinHandle;

use self::failure::Failure;
use self::token::Token;
use crate::node::Server;
use crate::store::IoContext;
use crate::{Error, Node, Observer, Result};

const DEFAULT_PORT: u16 = 8470;
/// How long answers that are under way may go on once the server has stopped.
const GRACE: Duration = Duration::from_secs(5);

/// How much an HTTP server takes on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections. Further ones wait to be accepted.
    pub connections: usize,
    /// Requests without the token that are worked on at once.
    pub readers: usize,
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
        Self { connections: 256, readers: 32, owners: 16, lookups: 8, queue_time, idle_time }
    }
}

/// A running HTTP server. It keeps the repository locked until it is stopped or dropped.
pub struct Http {
    address: SocketAddr,
    site: Arc<Site>,
    connections: JoinHandle<()>,
    runtime: Runtime,
}

/// What all requests share.
struct Site {
    node: Node,
    token: Token,
    limits: Limits,
    /// The name that a loopback server was told to listen on. `None` if it answers to any.
    own_name: Option<String>,
    readers: Arc<Semaphore>,
    owners: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    /// Apart from `owners`, which fetches may fill until the server has stopped.
    putters: Arc<Semaphore>,
    /// Held for reading by each put, which the server must outlast.
    puts: Arc<RwLock<()>>,
    is_stopping: watch::Sender<bool>,
}

impl Http {
    /// Listens on `address`, or else where the configuration says, or else on loopback.
    pub fn start(server: &Server, address: Option<&str>, limits: Limits) -> Result<Self> {
        let named = address.or(server.config().http.as_deref());
        let listener = bind(named)?;
        let log = server.node().observer();
        let token = Token::open(server.node().folder(), &*log)?;
        let start = || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
            listener.set_nonblocking(true)?;
            let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
            io::Result::Ok((listener.local_addr()?, listener, runtime))
        };
        let (address, listener, runtime) = start().context("start", "the HTTP server")?;
        let warning = warning_about(address);
        warning.iter().for_each(|warning| log.notice(warning));
        let site = Arc::new(Site {
            node: server.node().clone().with_observer(Arc::new(Log(log))),
            token,
            own_name: warning.is_none().then(|| guard::host_in(named.unwrap_or_default()).to_owned()),
            readers: Semaphore::new(limits.readers).into(),
            owners: Semaphore::new(limits.owners).into(),
            lookups: Semaphore::new(limits.lookups).into(),
            putters: Semaphore::new(limits.owners).into(),
            limits,
            puts: Arc::default(),
            is_stopping: watch::Sender::new(false),
        });
        let connections = runtime.spawn(connections::serve(listener, router(&site), site.clone()));
        Ok(Self { address, site, connections, runtime })
    }

    /// The base URL, without a last slash.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("http://{address}")
    }

    /// Stops itself and `server`. Puts whose bodies have come are finished first. Fetches end only
    /// with the server, so the other requests are waited for after it.
    pub fn stop(self, server: Server) {
        self.site.is_stopping.send_replace(true);
        drop(self.site.puts.blocking_write());
        drop(server);
        self.runtime.block_on(async { _ = tokio::time::timeout(GRACE, self.connections).await });
    }
}

impl Site {
    async fn until_stopping(&self) {
        _ = self.is_stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }
}

fn router(site: &Arc<Site>) -> Router {
    let unknown = async || {
        Failure::new(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
    };
    let unfit = async |method: Method| {
        Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
    };
    (api::routes().merge(gateway::routes()))
        .fallback(unknown)
        .method_not_allowed_fallback(unfit)
        .layer(axum::middleware::from_fn_with_state(site.clone(), guard::protect))
        .with_state(site.clone())
}

fn bind(named: Option<&str>) -> Result<TcpListener> {
    let on_loopback = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let bound = match named {
        Some(address) => TcpListener::bind(address),
        None => on_loopback(DEFAULT_PORT).or_else(|error| {
            if error.kind() == io::ErrorKind::AddrInUse { on_loopback(0) } else { Err(error) }
        }),
    };
    bound.map_err(|cause| {
        let is_malformed = cause.kind() == io::ErrorKind::InvalidInput;
        let hint = if is_malformed { "; write a host and a port, such as 127.0.0.1:8470" } else { "" };
        Error::Refused(format!("cannot listen for HTTP on {}: {cause}{hint}", named.unwrap_or("loopback")))
    })
}

fn warning_about(address: SocketAddr) -> Option<String> {
    (!address.ip().to_canonical().is_loopback()).then(|| {
        format!(
            "HTTP listens on {address}, beyond loopback: whoever reaches it can read all that this \
             repository holds, and the token travels unencrypted"
        )
    })
}

/// The server's log has no use for each request's progress, or for hearing that it waits.
struct Log(Arc<dyn Observer>);

impl Observer for Log {
    fn notice(&self, message: &str) {
        if !message.starts_with("waiting") {
            self.0.notice(message);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_address_beyond_loopback_is_warned_of() {
        let is_warned = |address: &str| super::warning_about(address.parse().unwrap()).is_some();
        assert_eq!(["0.0.0.0:1", "[::]:1", "192.0.2.1:1"].map(is_warned), [true; 3]);
        assert_eq!(["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"].map(is_warned), [false; 3]);
    }
}
