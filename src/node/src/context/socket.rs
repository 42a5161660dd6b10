//! The server's local socket. It is in a folder that only its owner can enter.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use warchain_common::Result;
use warchain_store::IoContext;

/// The system's limit on a socket's path, with a margin.
const MAX_PATH_BYTES: usize = 100;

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

pub(crate) fn at_socket<T>(repository: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = run_folder(repository).join("socket");
    if path.as_os_str().len() <= MAX_PATH_BYTES {
        return work(&path);
    }
    let folder = File::open(run_folder(repository))?;
    work(Path::new(&format!("/proc/self/fd/{}/socket", folder.as_raw_fd())))
}
