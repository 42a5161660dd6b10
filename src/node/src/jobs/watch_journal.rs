//! What is known of a watched file: whether it was put as it now is, and whether it is being written.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use warchain_common::{Code, Digest, Result};
use warchain_store::{IoContext, durable};

use crate::error::NodeError;
use crate::storing::put::Put;

/// A hash of a file's path, size, time and inode, which changes when the file does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileStamp(Digest);

impl FileStamp {
    pub fn new(path: &Path, file: &Metadata) -> Self {
        let facts = format!("{} {}.{:09} {} ", file.len(), file.mtime(), file.mtime_nsec(), file.ino());
        Self(Digest::of(&[facts.as_bytes(), path.as_os_str().as_bytes()].concat()))
    }
}

/// The stamps that were put from one folder with one set of options, one on each line. A line that
/// cannot be read only costs a put that stores nothing.
pub(crate) struct WatchJournal {
    file: File,
    path: PathBuf,
    stamps: HashSet<FileStamp>,
}

impl WatchJournal {
    pub fn open(repository: &Path, folder: &Path, put: &Put) -> Result<Self> {
        let collection = put.collection.as_deref().unwrap_or_default();
        let options = format!("{collection} {} {} ", put.exact, put.hash as u64);
        let journals = repository.join("watched");
        let path = journals
            .join(Digest::of(&[options.as_bytes(), folder.as_os_str().as_bytes()].concat()).to_string());
        durable::create_dir(&journals)?;
        let mut file =
            File::options().create(true).read(true).append(true).open(&path).context("open", &path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(NodeError::InvalidRequest
                .because(format!("another `put --watch` already watches {}", folder.display())));
        }
        durable::sync_dir(&journals)?;
        let mut lines = Vec::new();
        file.read_to_end(&mut lines).context("read", &path)?;
        let stamp = |line: &[u8]| Some(FileStamp(Digest(hex::decode(line).ok()?.try_into().ok()?)));
        Ok(Self { file, path, stamps: lines.split(|byte| *byte == b'\n').filter_map(stamp).collect() })
    }

    pub fn has(&self, stamp: &FileStamp) -> bool {
        self.stamps.contains(stamp)
    }

    pub fn add(&mut self, stamp: FileStamp) -> Result<()> {
        self.stamps.insert(stamp);
        // The line break comes first, so that a torn line does not spoil the next.
        let written = self.file.write_all(format!("\n{}", stamp.0).as_bytes());
        Ok(written.and_then(|()| self.file.sync_data()).context("write to", &self.path)?)
    }
}

/// Whether a process whose descriptors `/proc` shows to this user has the file open for writing.
pub(crate) fn is_open_for_writing(path: &Path, file: &Metadata) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    // The name is compared first, since following every link could hang on a dead network disk. A
    // container sees the file in another folder.
    let is_writer = |descriptor: PathBuf| {
        descriptor.read_link().is_ok_and(|target| target.file_name() == path.file_name())
            && descriptor.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            && descriptor.metadata().is_ok_and(|open| (open.dev(), open.ino()) == (file.dev(), file.ino()))
    };
    entries("/proc".into()).flat_map(|process| entries(process.join("fd"))).any(is_writer)
}
