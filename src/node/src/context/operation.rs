//! Operations, and how a command hands one to a running server.
//!
//! A call is one line of JSON, and so is each reply to it.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use warchain_common::{Code, Error, Progress, Result, text};
use warchain_network::Multiaddr;
use warchain_store::{IoContext, durable};

use super::socket::{at_socket, run_folder};
use super::wire_error::WireError;
use super::{Context, disk};
use crate::error::NodeError;

const LOCK_POLL: Duration = Duration::from_millis(20);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Work that needs the repository's lock or its network, and so runs in the server if there is one.
///
/// Declare it with `define_operation!`, run it with [`Context::execute`], and add it to the list in
/// `daemon/operations.rs`. Work that only reads is a plain function, and needs none of this.
pub trait Operation: Clone + Serialize + DeserializeOwned {
    /// Its name on the socket.
    const NAME: &str;
    type Output: Serialize + DeserializeOwned;

    /// The same operation, with paths that the server can read.
    fn share_inputs(&self, _server: &ServerConnection) -> Result<Self> {
        Ok(self.clone())
    }

    /// What the activity record is to say once this has succeeded: the action, its target, and any detail. An act that
    /// must not go unrecorded even in a crash writes its own entry first.
    fn activity(&self, _output: &Self::Output) -> Option<(&'static str, String, String)> {
        None
    }

    /// Does the work in this process.
    fn run(&self, context: &Context) -> Result<Self::Output>;
}

/// Declares an [`Operation`] that needs no `share_inputs`: its name on the socket, its request, its result and its
/// work. The work sees each field of the request as a reference. `recorded as |result| (action, target, detail)` may follow.
///
/// ```text
/// define_operation!("unpin", Unpin { name: String } -> Unpinned, |context| unpin_here(context, name));
/// ```
macro_rules! define_operation {
    ($name:literal, $request:ident -> $($rest:tt)*) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        pub(crate) struct $request;
        define_operation!(@implement $name, $request {} -> $($rest)*);
    };
    ($name:literal, $request:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* } -> $($rest:tt)*) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        pub(crate) struct $request { $($(#[$meta])* $field: $type),* }
        define_operation!(@implement $name, $request { $($field),* } -> $($rest)*);
    };
    (@implement $name:literal, $request:ident { $($field:ident),* } -> $output:ty, |$context:ident| $work:expr $(, recorded as |$result:ident| $entry:expr)?) => {
        impl $crate::context::Operation for $request {
            const NAME: &str = $name;
            type Output = $output;

            $(fn activity(&self, $result: &$output) -> Option<(&'static str, String, String)> {
                Some($entry)
            })?

            fn run(&self, $context: &$crate::context::Context) -> warchain_common::Result<$output> {
                let Self { $($field),* } = self;
                $work
            }
        }
    };
}
pub(crate) use define_operation;

pub(crate) enum Route<'a> {
    /// This process does the work, holding a shared lock on the repository's folder.
    Here(Option<File>),
    Server(ServerConnection<'a>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Call<R> {
    pub operation: String,
    pub request: R,
    #[serde(with = "text::list")]
    pub peers: Vec<Multiaddr>,
    pub timeout: Option<Duration>,
    pub actor: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reply<E> {
    Progress(Progress),
    Notice(String),
    Done(E),
    Failed(WireError),
}

/// A command's connection to a running server.
pub struct ServerConnection<'a> {
    context: &'a Context,
    /// Each copy of a pipe, its path, and what messages should call it.
    spools: Mutex<Vec<(TempDir, String, String)>>,
}

/// Finds out where an operation runs. No server can start while a `Route::Here` lives, since the caller could
/// then never get the lock.
pub(crate) fn route(context: &Context) -> Result<Route<'_>> {
    if context.server.is_some() {
        return Ok(Route::Here(None));
    }
    durable::create_dir(&context.folder)?;
    let intent = wait_for_starting_server(&context.folder)?;
    match at_socket(&context.folder, |path| UnixStream::connect(path)) {
        Ok(_) => Ok(Route::Server(ServerConnection { context, spools: Mutex::default() })),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(NodeError::ServerConflict
            .because(format!(
                "another user runs `warchain serve` on {}; run this command as that user",
                context.folder.display()
            ))),
        Err(_) => Ok(Route::Here(intent)),
    }
}

/// Shares the lock on the folder, which a server holds alone until it has its socket. Where a file
/// system cannot lock folders, only the rare race is left.
fn wait_for_starting_server(repository: &Path) -> Result<Option<File>> {
    let (Ok(folder), mut probed_at) = (File::open(repository), Instant::now()) else { return Ok(None) };
    loop {
        match folder.try_lock_shared() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            locked => return Ok(locked.ok().map(|()| folder)),
        }
        if probed_at.elapsed() > PROBE_INTERVAL {
            probed_at = Instant::now();
            if let Some(kind) =
                disk::probe(repository).err().filter(Error::is_unwritable).and_then(|it| it.io_kind())
            {
                let cause = format!(
                    "{kind}; `warchain serve` runs there for reads only, and takes commands once it can write"
                );
                return Ok(Err(io::Error::new(kind, cause)).context("write in", repository)?);
            }
        }
    }
}

impl ServerConnection<'_> {
    /// A path under which the server can read `path`. Standard input and pipes are copied for it.
    pub fn share(&self, path: &Path) -> Result<PathBuf> {
        let is_stdin = path == "-";
        let is_ours = ["/dev/fd", "/dev/stdin", "/proc/self"].iter().any(|start| path.starts_with(start));
        let is_pipe = path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        if !is_stdin && !is_ours && !is_pipe {
            return Ok(std::path::absolute(path).context("find", path)?);
        }
        let run =
            std::path::absolute(run_folder(&self.context.folder)).context("find", &self.context.folder)?;
        let folder = TempDir::new_in(&run).context("write in", &run)?;
        let copy = folder.path().join(path.file_name().unwrap_or_default());
        let mut input: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).context("read", path)?) };
        File::create(&copy).and_then(|mut file| io::copy(&mut input, &mut file)).context("spool", path)?;
        let label = if is_stdin { "standard input".into() } else { path.display().to_string() };
        self.spools.lock().push((folder, copy.display().to_string(), label));
        Ok(copy)
    }

    /// Has the server run an operation, and passes on its progress and notices.
    pub(crate) fn ask<O: Operation>(&self, request: &O) -> Result<O::Output> {
        let Context { folder, peers, timeout, observer, actor, .. } = self.context;
        let call = serde_json::to_string(&Call {
            operation: O::NAME.into(),
            request,
            peers: peers.clone(),
            timeout: *timeout,
            actor: actor.clone(),
        })
        .map_err(|cause| {
            NodeError::ServerConflict.because(format!("cannot hand this to `warchain serve`: {cause}"))
        })?;
        let stopped = || {
            NodeError::ServerConflict
                .because("`warchain serve` stopped before it answered; run the command again")
        };
        let mut stream = at_socket(folder, |path| UnixStream::connect(path)).map_err(|_| stopped())?;
        writeln!(stream, "{call}").map_err(|_| stopped())?;
        for line in BufReader::new(&stream).lines().map_while(io::Result::ok) {
            if observer.is_abandoned() {
                // The server takes this for a hang-up, but can still answer.
                _ = stream.shutdown(Shutdown::Write);
            }
            let line =
                self.spools.lock().iter().fold(line, |line, (_, copy, label)| line.replace(copy, label));
            let unreadable = |cause| {
                NodeError::ServerConflict
                    .because(format!("cannot read the server's answer ({cause}); restart it"))
            };
            match serde_json::from_str::<Reply<O::Output>>(&line).map_err(unreadable)? {
                Reply::Progress(progress) => observer.progress(progress),
                Reply::Notice(message) => observer.notice(&message),
                Reply::Done(output) => return Ok(output),
                Reply::Failed(fault) => return Err(fault.into()),
            }
        }
        Err(stopped())
    }
}
