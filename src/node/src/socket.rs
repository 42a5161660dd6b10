//! The local socket over which commands hand their requests to a running server.
//!
//! It lies in a folder that only its owner can enter. A call is one line of JSON, and so is each
//! reply to it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use warchain_common::{Error, Observer, Progress, Result, text};
use warchain_network::Multiaddr;
use warchain_store::{IoContext, durable};

use crate::fault::Fault;
use crate::{Node, Request, disk};

const MAX_CALL_BYTES: u64 = 64 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(20);
const PROBE_GAP: Duration = Duration::from_secs(1);
const PROGRESS_GAP: Duration = Duration::from_millis(100);
/// A socket's path has room for about this much.
const MAX_PATH_BYTES: usize = 100;

/// Returns the server's answer if one is running. Otherwise keeps one from starting until the
/// caller's scope ends, since the caller could then never get the lock.
macro_rules! forward {
    ($node:expr, |$server:tt| $request:expr) => {
        let _intent = match $node.route()? {
            $crate::socket::Route::Here(intent) => intent,
            $crate::socket::Route::Server(server) => {
                let $server = &server;
                return server.ask(&$request);
            }
        };
    };
}
pub(crate) use forward;

pub(crate) enum Route<'a> {
    /// This process does the work, holding a shared lock on the repository's folder.
    Here(Option<File>),
    Server(Client<'a>),
}

#[derive(Serialize, Deserialize)]
struct Call<R> {
    request: R,
    #[serde(with = "text::list")]
    peers: Vec<Multiaddr>,
    patience: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Reply<E> {
    Progress(Progress),
    Notice(String),
    Event(E),
    Failed(Fault),
}

pub(crate) struct Client<'a> {
    node: &'a Node,
    /// Each copy of a pipe, its path, and what messages should call it.
    spools: Mutex<Vec<(TempDir, String, String)>>,
}

impl Node {
    pub(crate) fn route(&self) -> Result<Route<'_>> {
        if self.served.is_some() {
            return Ok(Route::Here(None));
        }
        durable::create_dir(&self.folder)?;
        let intent = self.wait_for_starting_server()?;
        match at_socket(&self.folder, |path| UnixStream::connect(path)) {
            Ok(_) => Ok(Route::Server(Client { node: self, spools: Mutex::default() })),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Error::Refused(format!(
                "another user runs `warchain serve` on {}; run this command as that user",
                self.folder.display()
            ))),
            Err(_) => Ok(Route::Here(intent)),
        }
    }

    /// Shares the lock on the folder, which a server holds alone until it has its socket. Where a file
    /// system cannot lock folders, only the rare race is left.
    fn wait_for_starting_server(&self) -> Result<Option<File>> {
        let (Ok(folder), mut probed_at) = (File::open(&self.folder), Instant::now()) else { return Ok(None) };
        loop {
            match folder.try_lock_shared() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
                locked => return Ok(locked.ok().map(|()| folder)),
            }
            if probed_at.elapsed() > PROBE_GAP {
                probed_at = Instant::now();
                if let Some(kind) =
                    disk::probe(&self.folder).err().filter(Error::is_unwritable).and_then(|it| it.io_kind())
                {
                    let cause = format!(
                        "{kind}; `warchain serve` runs there for reads only, and takes commands once it can write"
                    );
                    return Ok(Err(io::Error::new(kind, cause)).context("write in", &self.folder)?);
                }
            }
        }
    }

    /// Carries out the one call on a connection.
    pub(crate) fn answer_call(&self, stream: UnixStream) {
        let mut line = String::new();
        _ = stream.set_read_timeout(Some(CALL_TIMEOUT));
        // A caller that is suspended must not hold the turn for ever.
        _ = stream.set_write_timeout(Some(CALL_TIMEOUT));
        if !BufReader::new((&stream).take(MAX_CALL_BYTES)).read_line(&mut line).is_ok_and(|bytes| bytes > 0) {
            return;
        }
        let caller = Arc::new(Caller {
            stream: Some(stream).into(),
            told_at: Instant::now().into(),
            has_left: AtomicBool::new(false),
            log: self.observer.clone(),
        });
        let call = serde_json::from_str(&line).map_err(|cause| {
            Error::Refused(format!("the running server cannot read this request ({cause}); restart it"))
        });
        let outcome = call.and_then(|Call::<Request> { request, peers, patience }| {
            let node = Node { peers, patience, observer: caller.clone(), ..self.clone() };
            let outcome = node.run(&request, &mut |event| {
                caller.send(&Reply::Event(event));
                Ok(())
            });
            if let Request::Put(_) = request {
                node.note_put(outcome.as_ref().copied(), 0);
            }
            outcome
        });
        if let Err(error) = outcome {
            caller.send(&Reply::<()>::Failed(error.into()));
        }
    }
}

impl Client<'_> {
    /// A path under which the server can read `path`. Standard input and pipes are copied for it.
    pub fn share(&self, path: &Path) -> Result<PathBuf> {
        let is_stdin = path == "-";
        let is_ours = ["/dev/fd", "/dev/stdin", "/proc/self"].iter().any(|start| path.starts_with(start));
        let is_pipe = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        if !is_stdin && !is_ours && !is_pipe {
            return Ok(std::path::absolute(path).context("find", path)?);
        }
        let run = std::path::absolute(run_folder(&self.node.folder)).context("find", &self.node.folder)?;
        let folder = TempDir::new_in(&run).context("write in", &run)?;
        let copy = folder.path().join(path.file_name().unwrap_or_default());
        let mut input: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).context("read", path)?) };
        File::create(&copy).and_then(|mut file| io::copy(&mut input, &mut file)).context("spool", path)?;
        let label = if is_stdin { "standard input".into() } else { path.display().to_string() };
        self.spools.lock().push((folder, copy.display().to_string(), label));
        Ok(copy)
    }

    /// Has the server carry out a request whose answer is one event.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let Node { folder, peers, patience, observer, .. } = self.node;
        let call = serde_json::to_string(&Call { request, peers: peers.clone(), patience: *patience })
            .map_err(|cause| Error::Refused(format!("cannot hand this to `warchain serve`: {cause}")))?;
        let stopped =
            || Error::Refused("`warchain serve` stopped before it answered; run the command again".into());
        let mut stream = at_socket(folder, |path| UnixStream::connect(path)).map_err(|_| stopped())?;
        writeln!(stream, "{call}").map_err(|_| stopped())?;
        for line in BufReader::new(&stream).lines().map_while(io::Result::ok) {
            if observer.is_abandoned() {
                // The server takes this for a hang-up, but can still answer.
                _ = stream.shutdown(Shutdown::Write);
            }
            let line =
                self.spools.lock().iter().fold(line, |line, (_, copy, label)| line.replace(copy, label));
            let unreadable =
                |cause| Error::Refused(format!("cannot read the server's answer ({cause}); restart it"));
            match serde_json::from_str::<Reply<std::collections::BTreeMap<String, T>>>(&line)
                .map_err(unreadable)?
            {
                Reply::Progress(progress) => observer.progress(progress),
                Reply::Notice(message) => observer.notice(&message),
                Reply::Event(event) => return event.into_values().next().ok_or_else(stopped),
                Reply::Failed(fault) => return Err(fault.into()),
            }
        }
        Err(stopped())
    }
}

/// The other end of a call. If it hangs up, all work but a fetch or a crawl goes on.
struct Caller {
    stream: Mutex<Option<UnixStream>>,
    told_at: Mutex<Instant>,
    has_left: AtomicBool,
    /// The server's own observer, whose log is to have every event, whoever caused it.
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
        if told_at.elapsed() > PROGRESS_GAP {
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

/// The folder of the socket and of spooled input. It is emptied when a server starts.
pub(crate) fn run_folder(repository: &Path) -> PathBuf {
    repository.join("run")
}

/// For the holder of the lock.
pub(crate) fn bind(repository: &Path) -> Result<UnixListener> {
    let folder = run_folder(repository);
    _ = fs::remove_dir_all(&folder);
    DirBuilder::new().mode(0o700).create(&folder).context("create", &folder)?;
    Ok(at_socket(repository, |path| UnixListener::bind(path)).context("listen in", &folder)?)
}

pub(crate) fn is_answered(repository: &Path) -> bool {
    at_socket(repository, |path| UnixStream::connect(path)).is_ok()
}

/// Takes the socket away, with one last connection that wakes its listener.
pub(crate) fn close(repository: &Path) {
    _ = at_socket(repository, |path| UnixStream::connect(path).and_then(|_| fs::remove_file(path)));
}

fn at_socket<T>(repository: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = run_folder(repository).join("socket");
    if path.as_os_str().len() <= MAX_PATH_BYTES {
        return work(&path);
    }
    let folder = File::open(run_folder(repository))?;
    work(Path::new(&format!("/proc/self/fd/{}/socket", folder.as_raw_fd())))
}
