//! Taking other commands' calls on the local socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError, select};
use parking_lot::Mutex;
use serde::Serialize;
use warchain_common::{Observer, Progress};

use super::operations::{run_named, unreadable_call};
use crate::context::Context;
use crate::context::operation::{Call, Reply};

const MAX_CALLS: usize = 256;
const MAX_CALL_BYTES: u64 = 64 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn take_calls(context: &Context, listener: &Receiver<UnixListener>, stopped: &Receiver<()>) {
    let listener = select! {
        recv(listener) -> listener => listener.ok(),
        recv(stopped) -> _ => None,
    };
    // A socket that was bound after the stop would wait for ever, since it missed the connection that wakes it.
    let Some(listener) = listener.filter(|_| stopped.try_recv() == Err(TryRecvError::Empty)) else {
        return;
    };
    thread::scope(|scope| {
        let mut calls = Vec::new();
        for stream in listener.incoming() {
            if stopped.try_recv() == Err(TryRecvError::Disconnected) {
                return;
            }
            let is_refused = stream.is_err();
            // An ended thread keeps its stack for as long as its handle is held.
            calls.retain(|call: &thread::ScopedJoinHandle<()>| !call.is_finished());
            calls.extend(stream.map(|stream| scope.spawn(|| answer_call(context, stream))));
            // Further callers wait in the socket's queue.
            while calls.len() >= MAX_CALLS {
                calls.retain(|call| !call.is_finished());
                thread::sleep(Duration::from_millis(10));
            }
            thread::sleep(Duration::from_millis(if is_refused { 100 } else { 0 }));
        }
    });
}

/// Carries out the one call on a connection.
fn answer_call(context: &Context, stream: UnixStream) {
    let mut line = String::new();
    _ = stream.set_read_timeout(Some(CALL_TIMEOUT));
    // A caller that is suspended must not hold the write guard for ever.
    _ = stream.set_write_timeout(Some(CALL_TIMEOUT));
    if !BufReader::new((&stream).take(MAX_CALL_BYTES)).read_line(&mut line).is_ok_and(|bytes| bytes > 0) {
        return;
    }
    let caller = Arc::new(Caller {
        stream: Some(stream).into(),
        told_at: Instant::now().into(),
        has_left: AtomicBool::new(false),
        log: context.observer.clone(),
    });
    let call = serde_json::from_str(&line).map_err(unreadable_call);
    let outcome = call.and_then(|Call { operation, request, peers, timeout, actor }| {
        tracing::debug!(operation, "a command has called");
        let context = Context { peers, timeout, actor, observer: caller.clone(), ..context.clone() };
        run_named(&context, &operation, request)
    });
    caller.send(&outcome.map_or_else(|error| Reply::Failed(error.into()), Reply::Done));
}

/// The observer of a forwarded operation. If the caller hangs up, only a fetch or a crawl is stopped.
struct Caller {
    stream: Mutex<Option<UnixStream>>,
    told_at: Mutex<Instant>,
    has_left: AtomicBool,
    /// The server's own observer, which logs every event.
    log: Arc<dyn Observer>,
}

impl Caller {
    fn send<E: Serialize>(&self, reply: &Reply<E>) {
        let line = serde_json::to_string(reply).unwrap_or_default() + "\n";
        self.stream.lock().take_if(|stream| stream.write_all(line.as_bytes()).is_err());
    }
}

impl Observer for Caller {
    fn progress(&self, progress: Progress) {
        let mut told_at = self.told_at.lock();
        if told_at.elapsed() > PROGRESS_INTERVAL {
            *told_at = Instant::now();
            self.send(&Reply::<()>::Progress(progress));
            let is_shut = |mut stream: &UnixStream| {
                stream.set_nonblocking(true)?;
                let read = stream.read(&mut [0]);
                stream.set_nonblocking(false).and(read).map(|length| length == 0)
            };
            self.has_left.fetch_or(
                self.stream.lock().as_ref().is_some_and(|it| is_shut(it).is_ok_and(|shut| shut)),
                Relaxed,
            );
        }
    }

    fn notice(&self, message: &str) {
        self.send(&Reply::<()>::Notice(message.to_owned()));
    }

    fn record(&self, event: &str, message: &str, fields: &serde_json::Value) {
        self.log.record(event, message, fields);
        self.notice(message);
    }

    fn is_abandoned(&self) -> bool {
        self.has_left.load(Relaxed) || self.stream.lock().is_none()
    }
}
