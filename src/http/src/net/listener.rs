//! Accepting connections, making room for new ones, and ending those that stall or are abandoned.

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};

use super::connection::{CURRENT, Connection};
use super::shutdown::{GRACE_TIME, Shutdown};

/// Connections that wait to be accepted. A client beyond this must retry, which takes a second.
const BACKLOG: i32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Without this limit, the kernel buffers megabytes for each slow reader, which hides its progress.
const MAX_UNSENT_BYTES: u32 = 128 << 10;
const LINGER_TIME: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const DISCONNECT_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A client that has only finished sending looks like one that has gone, until it is written to.
const HALF_CLOSED_TIME: Duration = Duration::from_secs(1);
/// Linux's default, for when the limit cannot be read.
const DEFAULT_OPEN_FILES: usize = 1024;

/// The open connections of all origins, which share the process's file descriptors.
pub(crate) struct Connections {
    permits: Arc<Semaphore>,
    open: Mutex<Vec<Weak<Connection>>>,
    idle_time: Duration,
}

/// Cancels the connection's work when its task ends, for any reason.
struct Accepted {
    connection: Arc<Connection>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Drop for Accepted {
    fn drop(&mut self) {
        self.connection.cancel();
    }
}

impl Connections {
    /// Leaves three eighths of the open files to packs, peers and temporary files.
    pub fn new(limit: usize, idle_time: Duration) -> Self {
        let permits = limit.min(open_file_limit().unwrap_or(DEFAULT_OPEN_FILES) / 8 * 5);
        Self { permits: Semaphore::new(permits).into(), open: Mutex::default(), idle_time }
    }

    async fn admit(&self) -> Accepted {
        let _permit = loop {
            if self.permits.available_permits() == 0 {
                self.evict_one();
            }
            if let Ok(permit) = timeout(RETRY_INTERVAL, self.permits.clone().acquire_owned()).await {
                break permit.ok();
            }
        };
        let (connection, mut open) = (Connection::new(), self.open.lock());
        open.retain(|it| it.strong_count() > 0);
        open.push(Arc::downgrade(&connection));
        Accepted { connection, _permit }
    }

    fn evict_one(&self) {
        let mut open = Vec::from_iter(self.open.lock().iter().filter_map(Weak::upgrade));
        // New connections cannot be evicted yet, and a flood of them must not evict downloads instead.
        if open.iter().filter(|it| it.is_idle()).count() > open.len() / 8 {
            open.retain(|it| it.is_idle());
        }
        let ordered = open.iter().filter_map(|it| Some((it.eviction_order()?, it)));
        if let Some((_, first)) = ordered.min_by_key(|(order, _)| *order) {
            first.eviction.notify_one();
        }
    }
}

fn open_file_limit() -> Option<usize> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    limits.split_once("Max open files")?.1.split_whitespace().next()?.parse().ok()
}

/// Registers a listener with the current runtime.
pub(crate) fn into_async(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    SockRef::from(&listener).listen(BACKLOG)?;
    TcpListener::from_std(listener)
}

/// Ends once the server is stopping and its last connection has closed.
pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    connections: Arc<Connections>,
    shutdown: Shutdown,
) {
    let mut tasks = JoinSet::new();
    let accept = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The usual cause is that no file descriptor is free.
                connections.evict_one();
                sleep(RETRY_INTERVAL).await;
                continue;
            };
            let accepted = connections.admit().await;
            while tasks.try_join_next().is_some() {}
            tasks.spawn(serve_until_evicted(
                stream,
                accepted,
                router.clone(),
                connections.idle_time,
                shutdown.clone(),
            ));
        }
    };
    tokio::select! {
        () = shutdown.begun() => {}
        () = accept => {}
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

async fn serve_until_evicted(
    stream: TcpStream,
    accepted: Accepted,
    router: Router,
    idle_time: Duration,
    shutdown: Shutdown,
) {
    let connection = &accepted.connection;
    let evicted = async {
        loop {
            connection.eviction.notified().await;
            // A request may have come since it was chosen.
            if connection.eviction_order().is_some() {
                break;
            }
        }
    };
    let served = serve_connection(stream, connection, router, idle_time, &shutdown);
    tokio::select! {
        biased;
        () = CURRENT.scope(connection.clone(), served) => {}
        () = evicted => {}
    }
}

async fn serve_connection(
    mut stream: TcpStream,
    connection: &Arc<Connection>,
    router: Router,
    idle_time: Duration,
    shutdown: &Shutdown,
) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        connection.set_has_request(true);
        let connection = connection.clone();
        router.call(request).inspect(move |_| connection.set_has_request(false))
    });
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(idle_time).max_header_size(MAX_HEAD_BYTES);
        let transport = TokioIo::new(Transport { stream: &stream, connection, idle_time, stalled: None });
        let mut exchange = pin!(http.half_close(true).serve_connection(transport, service));
        tokio::select! {
            _ = &mut exchange => {}
            () = cancel_on_disconnect(&stream, connection) => {}
            () = shutdown.begun() => {
                exchange.as_mut().graceful_shutdown();
                if timeout(GRACE_TIME, &mut exchange).await.is_err() {
                    connection.cancel();
                    _ = exchange.await;
                }
                return;
            }
        }
    }
    connection.cancel();
    connection.note_write(false);
    // Closing on unread bytes sends a reset, and a client that is still sending would miss its refusal.
    _ = stream.shutdown().await;
    let mut sink = tokio::io::sink();
    tokio::select! {
        _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut sink)) => {}
        () = shutdown.begun() => {}
    }
}

/// Never ends, since a client that is still there is told why its request failed.
async fn cancel_on_disconnect(stream: &TcpStream, connection: &Connection) {
    loop {
        let is_open = stream.ready(Interest::READABLE).await.is_ok_and(|it| !it.is_read_closed());
        if !is_open && connection.has_waited(HALF_CLOSED_TIME) {
            connection.cancel();
        }
        sleep(DISCONNECT_CHECK_INTERVAL).await;
    }
}

/// A shared stream, whose writes fail once the client has read nothing for too long.
struct Transport<'a> {
    stream: &'a TcpStream,
    connection: &'a Connection,
    idle_time: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Transport<'_> {
    fn poll_read(self: Pin<&mut Self>, task: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            ready!(self.stream.poll_read_ready(task))?;
            match self.stream.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Transport<'_> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, connection, idle_time, stalled } = &mut *self;
        while stream.poll_write_ready(task)?.is_ready() {
            let written = stream.try_write(bytes);
            if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                *stalled = None;
                connection.note_write(false);
                return Poll::Ready(written);
            }
        }
        connection.note_write(true);
        ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*idle_time))).as_mut().poll(task));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The stream's owner shuts it down.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
