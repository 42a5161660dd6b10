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

use crate::connection::{CURRENT, Connection};
use crate::{GRACE, Site};

/// Connections that wait to be accepted. The system makes one more try again a second later.
const BACKLOG: i32 = 4096;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// Without this the system takes megabytes for each slow reader, all at once, and hides its progress.
const MAX_UNSENT_BYTES: u32 = 128 << 10;
const LINGER_TIME: Duration = Duration::from_secs(5);
const RETRY_GAP: Duration = Duration::from_millis(20);
const DISCONNECT_CHECK_GAP: Duration = Duration::from_millis(250);
/// A client that has only finished sending looks like one that has gone, until it is written to.
const HALF_CLOSED_TIME: Duration = Duration::from_secs(1);
/// Linux's default, for when the limit cannot be read.
const USUAL_OPEN_FILES: usize = 1024;

/// The open connections of all origins, which share the process's file descriptors.
pub(crate) struct Connections {
    room: Arc<Semaphore>,
    open: Mutex<Vec<Weak<Connection>>>,
}

/// Cancels the connection's work when its task ends, however it does.
struct Accepted {
    connection: Arc<Connection>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Drop for Accepted {
    fn drop(&mut self) {
        self.connection.cancel();
    }
}

impl Connections {
    /// Leaves three eighths of the open files to packs, peers and temporary files.
    pub fn new(limit: usize) -> Self {
        let room = limit.min(open_file_limit().unwrap_or(USUAL_OPEN_FILES) / 8 * 5);
        Self { room: Semaphore::new(room).into(), open: Mutex::default() }
    }

    async fn make_room(&self) -> Accepted {
        let _room = loop {
            if self.room.available_permits() == 0 {
                self.evict_one();
            }
            if let Ok(room) = timeout(RETRY_GAP, self.room.clone().acquire_owned()).await {
                break room.ok();
            }
        };
        let (connection, mut open) = (Connection::new(), self.open.lock());
        open.retain(|it| it.strong_count() > 0);
        open.push(Arc::downgrade(&connection));
        Accepted { connection, _room }
    }

    fn evict_one(&self) {
        let mut open = Vec::from_iter(self.open.lock().iter().filter_map(Weak::upgrade));
        // A flood of new connections, which are all too young to give way, must not end downloads.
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

/// Hands a listener to the present runtime.
pub(crate) fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    SockRef::from(&listener).listen(BACKLOG)?;
    TcpListener::from_std(listener)
}

/// Ends once the site is stopping and its last connection has closed.
pub(crate) async fn serve(listener: TcpListener, router: Router, site: Arc<Site>) {
    let mut tasks = JoinSet::new();
    let accept = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // As when there is no file descriptor to spare.
                site.connections.evict_one();
                sleep(RETRY_GAP).await;
                continue;
            };
            let accepted = site.connections.make_room().await;
            while tasks.try_join_next().is_some() {}
            tasks.spawn(keep_open(stream, accepted, router.clone(), site.clone()));
        }
    };
    tokio::select! {
        () = site.until_stopping() => {}
        () = accept => {}
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}

async fn keep_open(stream: TcpStream, accepted: Accepted, router: Router, site: Arc<Site>) {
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
    tokio::select! {
        biased;
        () = CURRENT.scope(connection.clone(), converse(stream, connection, router, &site)) => {}
        () = evicted => {}
    }
}

async fn converse(mut stream: TcpStream, connection: &Arc<Connection>, router: Router, site: &Site) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    let (idle_time, router) = (site.limits.idle_time, TowerToHyperService::new(router));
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
            () = site.until_stopping() => {
                exchange.as_mut().graceful_shutdown();
                if timeout(GRACE, &mut exchange).await.is_err() {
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
        () = site.until_stopping() => {}
    }
}

/// Never ends, since a client that is still there is told why its request failed.
async fn cancel_on_disconnect(stream: &TcpStream, connection: &Connection) {
    loop {
        let is_open = stream.ready(Interest::READABLE).await.is_ok_and(|it| !it.is_read_closed());
        if !is_open && connection.has_waited(HALF_CLOSED_TIME) {
            connection.cancel();
        }
        sleep(DISCONNECT_CHECK_GAP).await;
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
