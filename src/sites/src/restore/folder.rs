//! Writes entries into a folder, and never outside it.
//!
//! A path is used only when each of its parents is known to be a real directory. Symbolic links are made last.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tempfile::NamedTempFile;
use warchain_common::digest::Hasher;
use warchain_common::{Code, Result};
use warchain_store::IoContext;

use super::RestoreReport;
use crate::SiteError;
use crate::snapshot::{Entry, EntryKind};

/// Owners are not restored, so these bits would give a file the rights of whoever restores it.
const SETUID_AND_SETGID: u32 = 0o6000;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

pub(crate) struct Folder {
    root: PathBuf,
    /// Each with its entry, once that has been read.
    directories: BTreeMap<PathBuf, Option<Entry>>,
    links: Vec<Entry>,
}

/// A temporary file, which is renamed once its hash is verified.
pub(crate) struct OpenFile {
    entry: Entry,
    path: PathBuf,
    draft: NamedTempFile,
    hasher: Hasher,
    bytes: u64,
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}

/// An error that concerns only this entry is reported. Any other, such as a full disk, ends the restore.
fn report_entry_error<T>(
    entry: &Entry,
    outcome: io::Result<T>,
    report: &mut RestoreReport,
) -> Result<Option<T>> {
    use ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound};
    match outcome {
        Ok(done) => return Ok(Some(done)),
        Err(cause)
            if matches!(
                cause.kind(),
                AlreadyExists | InvalidFilename | InvalidInput | IsADirectory | NotADirectory | NotFound
            ) =>
        {
            report.problem(format!("{} is not restored: {cause}", entry.display_path()))
        }
        Err(cause) => Err(cause).context("restore", Path::new(&entry.display_path()))?,
    }
    Ok(None)
}

impl Folder {
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        fs::create_dir_all(path).context("create the folder", path)?;
        let root = path.canonicalize().context("open", path)?;
        if !force && root.read_dir().context("list", path)?.next().is_some() {
            return Err(SiteError::TargetNotEmpty.because(format!(
                "{} is not empty; name a new folder, or give --force to replace the files that the snapshot has",
                path.display()
            )));
        }
        Ok(Self { directories: [(root.clone(), None)].into(), root, links: Vec::new() })
    }

    /// Returns a file for its content to be written to.
    pub fn add(&mut self, entry: Entry, report: &mut RestoreReport) -> Result<Option<OpenFile>> {
        match entry.kind {
            EntryKind::Symlink | EntryKind::Hardlink => self.links.push(entry),
            EntryKind::Directory => {
                let made = if entry.path.as_slice() == b"." {
                    Ok(self.root.clone())
                } else {
                    self.place(&entry.path)
                };
                let made = made.and_then(|path| self.make_directory(&path).map(|()| path));
                if let Some(path) = report_entry_error(&entry, made, report)? {
                    self.directories.insert(path, Some(entry));
                    report.entries += 1;
                }
            }
            EntryKind::File => {
                let begin =
                    |path: PathBuf| Ok((NamedTempFile::new_in(path.parent().unwrap_or(&path))?, path));
                let begun = report_entry_error(&entry, self.place(&entry.path).and_then(begin), report)?;
                let hasher = Hasher::default();
                return Ok(begun.map(|(draft, path)| OpenFile { entry, path, draft, hasher, bytes: 0 }));
            }
        }
        Ok(None)
    }

    /// Creates an entry's parent directories, and returns its path.
    fn place(&mut self, inside: &[u8]) -> io::Result<PathBuf> {
        let names = || inside.split(|byte| *byte == b'/');
        if names().any(|name| matches!(name, b"" | b"." | b"..") || name.contains(&0)) {
            return Err(refusal("its path does not lead into the folder"));
        }
        names().try_fold(self.root.clone(), |parent, name| {
            self.make_directory(&parent).map(|()| parent.join(OsStr::from_bytes(name)))
        })
    }

    fn make_directory(&mut self, path: &Path) -> io::Result<()> {
        if self.directories.contains_key(path) {
            return Ok(());
        }
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                fs::set_permissions(path, Permissions::from_mode(found.permissions().mode() | 0o700))?
            }
            _ => clear(path).and_then(|()| DirBuilder::new().mode(0o700).create(path))?,
        }
        self.directories.insert(path.to_owned(), None);
        Ok(())
    }

    /// Makes the links, gives the directories their modes and times, and syncs.
    pub fn finish(mut self, report: &mut RestoreReport) -> Result<()> {
        let mut links = std::mem::take(&mut self.links);
        links.sort_by_key(|link| link.kind == EntryKind::Symlink);
        for link in links {
            report.entries += u64::from(report_entry_error(&link, self.make_link(&link), report)?.is_some());
        }
        let root = File::open(&self.root).context("open", &self.root)?;
        for (path, entry) in self.directories.iter().rev() {
            let Some(entry) = entry else { continue };
            match set_mode_and_time(path, entry, entry.mode) {
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => report
                    .warn(format!("{} is another account's, and keeps its mode and time", path.display())),
                stamped => _ = report_entry_error(entry, stamped, report)?,
            }
        }
        Ok(rustix::fs::syncfs(root).map_err(io::Error::from).context("sync", &self.root)?)
    }

    fn make_link(&mut self, link: &Entry) -> io::Result<()> {
        let (path, target) = (self.place(&link.path)?, link.target.as_deref().map_or(&[][..], |it| it));
        if link.kind == EntryKind::Symlink {
            clear(&path)?;
            return std::os::unix::fs::symlink(OsStr::from_bytes(target), &path)
                .and_then(|()| set_time(&path, link));
        }
        let first = self.place(target)?;
        if first == path || !first.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Err(refusal("the file that it is another name of is missing"));
        }
        clear(&path).and_then(|()| fs::hard_link(first, path))
    }
}

/// Removes a file or link that is in the way. A directory stays, and is an error.
fn clear(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn set_mode_and_time(path: &Path, entry: &Entry, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777)).and_then(|()| set_time(path, entry))
}

fn set_time(path: &Path, entry: &Entry) -> io::Result<()> {
    let nanos = entry.modified.0;
    let time =
        Timespec { tv_sec: nanos.div_euclid(NANOS_PER_SECOND), tv_nsec: nanos.rem_euclid(NANOS_PER_SECOND) };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

impl OpenFile {
    /// Bytes beyond the recorded size are counted and not written.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        if self.bytes <= self.entry.size {
            self.hasher.update(bytes);
            self.draft.write_all(bytes).context("write", &self.path)?;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.entry.size
    }

    pub fn finish(self, report: &mut RestoreReport) -> Result<()> {
        let Self { entry, path, draft, hasher, bytes } = self;
        if bytes != entry.size || Some(hasher.finish()) != entry.sha256 {
            report.problem(format!("file {} is lost: its content is damaged", entry.display_path()));
            return Ok(());
        }
        let with_positions = set_mode_and_time(draft.path(), &entry, entry.mode & !SETUID_AND_SETGID)
            .and_then(|()| Ok(draft.persist(&path)?));
        if report_entry_error(&entry, with_positions, report)?.is_some() {
            (report.entries, report.files) = (report.entries + 1, report.files + 1);
            if entry.mode & SETUID_AND_SETGID != 0 {
                report.warn(format!(
                    "file {} is restored without its setuid and setgid bits",
                    entry.display_path()
                ));
            }
        }
        Ok(())
    }
}
