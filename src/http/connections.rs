//! Accepting connections, and ending those that stall.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep, timeout};

use super::Site;

const MAX_HEAD_BYTES: usize = 64 << 10;
const LINGER_TIME: Duration = Duration::from_secs(5);
const ACCEPT_RETRY_GAP: Duration = Duration::from_millis(100);

/// Ends once the site is stopping and its last connection has closed.
pub(super) async fn serve(listener: TcpListener, router: Router, site: Arc<Site>) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            () = site.until_stopping() => break,
            Some(_) = open.join_next() => {}
            accepted = listener.accept(), if open.len() < site.limits.connections => match accepted {
                Ok((stream, _)) => _ = open.spawn(converse(stream, router.clone(), site.clone())),
                // As when there is no file descriptor to spare.
                Err(_) => sleep(ACCEPT_RETRY_GAP).await,
            },
        }
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn converse(mut stream: TcpStream, router: Router, site: Arc<Site>) {
    _ = stream.set_nodelay(true);
    let idle_time = site.limits.idle_time;
    {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(idle_time).max_header_size(MAX_HEAD_BYTES);
        let transport = TokioIo::new(Impatient { stream: &mut stream, idle_time, stalled: None });
        let mut connection =
            pin!(http.half_close(true).serve_connection(transport, TowerToHyperService::new(router)));
        tokio::select! {
            _ = &mut connection => {}
            () = site.until_stopping() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    }
    // Closing on unread bytes sends a reset, and a client that is still sending would miss its refusal.
    _ = stream.shutdown().await;
    _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}

/// A stream whose writes fail once the client has read nothing for too long.
struct Impatient<'a> {
    stream: &'a mut TcpStream,
    idle_time: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient<'_> {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl AsyncWrite for Impatient<'_> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, idle_time, stalled } = &mut *self;
        let written = Pin::new(stream).poll_write(task, bytes);
        if written.is_ready() {
            *stalled = None;
            return written;
        }
        ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*idle_time))).as_mut().poll(task));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
