//! File operations that survive a power cut. Each names the failure that it prevents.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZero;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise};
use tempfile::TempPath;

use crate::{Error, IoContext, Result};

const PENDING_PREFIX: &str = ".draft-";
/// How many files [`replace_all`] has open at once.
const BATCH_FILES: usize = 64;

/// Creates a folder and its parents. Without the parent's sync, a new folder and all that was
/// synced inside it can vanish.
pub fn create_dir(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    create_dir(parent(path))?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => {}
        created => created.context("create the folder", path)?,
    }
    sync_dir(parent(path))
}

/// Makes the creations, renames and removals in a folder durable.
pub fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).context("sync", path)
}

/// Syncs every folder above `path`, since a killed process or `mkdir -p` may have made them without a sync.
pub(crate) fn sync_ancestors(path: &Path) -> Result<()> {
    let path = path.canonicalize().context("open", path)?;
    let device_of = |path: &Path| path.metadata().map(|it| it.dev()).context("open", path);
    let device = device_of(&path)?;
    for ancestor in path.ancestors().skip(1) {
        if device_of(ancestor)? != device {
            break;
        }
        match sync_dir(ancestor) {
            // A folder that this account may only pass through, such as /home on some systems.
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::PermissionDenied => {}
            synced => synced?,
        }
    }
    Ok(())
}

/// Replaces a file's content whole or not at all.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    PendingFile::beside(path)?.publish_with(content, path)
}

/// As [`replace`], for a file that only its owner may ever read.
pub fn replace_secret(path: &Path, content: &[u8]) -> Result<()> {
    PendingFile::secret_in(parent(path))?.publish_with(content, path)
}

/// As [`replace`] for each file, making its folder too. Syncing a batch at a time is much faster.
pub fn replace_all(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>, is_secret: bool) -> Result<()> {
    let (mut files, mut folders) = (files.into_iter().peekable(), BTreeSet::new());
    while files.peek().is_some() {
        let mut batch = Vec::new();
        for (path, content) in files.by_ref().take(BATCH_FILES) {
            create_dir(parent(&path))?;
            let pending =
                if is_secret { PendingFile::secret_in(parent(&path)) } else { PendingFile::beside(&path) }?;
            pending.write(&content)?;
            batch.push((pending, path));
        }
        batch.iter().try_for_each(|(pending, path)| pending.file.sync_all().context("sync", path))?;
        for (pending, path) in batch {
            pending.rename(&path)?;
            folders.insert(parent(&path).to_owned());
        }
    }
    folders.iter().try_for_each(|folder| sync_dir(folder))
}

/// The content of a file; `None` if it does not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if_found(fs::read(path)).context("read", path)
}

/// As [`replace`], with the content of another file, which is not held in memory.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let (mut source, pending) = (File::open(from).context("read", from)?, PendingFile::beside(to)?);
    // `dyn` forces a real copy. Otherwise the file system may share the same sectors of a failing disk.
    io::copy(&mut source as &mut dyn io::Read, &mut pending.file()).context("copy", from)?;
    pending.publish(to)
}

/// Removes a file if it is there, so that it cannot come back after a crash.
pub fn remove(path: &Path) -> Result<()> {
    if_found(fs::remove_file(path)).context("remove", path)?.map_or(Ok(()), |()| sync_dir(parent(path)))
}

/// Removes the pending files that a killed writer left in `folder`. Only the lock holder may call this.
pub fn remove_pending_files(folder: &Path) -> Result<()> {
    for name in names_in(folder)?.iter().filter(|name| name.starts_with(PENDING_PREFIX)) {
        fs::remove_file(folder.join(name)).context("remove", folder.join(name))?;
    }
    Ok(())
}

/// The sorted names in a folder; none if it does not exist.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let Some(entries) = if_found(fs::read_dir(folder)).context("list", folder)? else {
        return Ok(Vec::new());
    };
    let mut names = entries
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<io::Result<Vec<_>>>()
        .context("list", folder)?;
    names.sort();
    Ok(names)
}

/// The file `name` in `base`, or if that is a folder, as [`files_under`].
pub fn files_at(base: &Path, name: &str) -> Result<Vec<String>> {
    match base.join(name) {
        path if path.is_file() => Ok(vec![name.to_owned()]),
        path if path.is_dir() => files_under(base, name),
        _ => Ok(Vec::new()),
    }
}

/// The files under `folder` in `base`, as paths from `base` and without hidden ones; none if it does not exist.
pub fn files_under(base: &Path, folder: &str) -> Result<Vec<String>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let path = base.join(&folder);
        let Some(entries) = if_found(fs::read_dir(&path)).context("list", &path)? else { continue };
        for entry in entries {
            let entry = entry.context("list", &path)?;
            let Some(name) = entry.file_name().into_string().ok().filter(|it| !it.starts_with('.')) else {
                continue;
            };
            let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
            let name = if folder.is_empty() { name } else { format!("{folder}/{name}") };
            if is_folder { &mut folders } else { &mut files }.push(name);
        }
    }
    Ok(files)
}

/// A file being written under a hidden name. Dropping it removes it.
pub struct PendingFile {
    file: File,
    path: TempPath,
}

impl PendingFile {
    /// Starts a file in `folder`.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Self::with_mode(folder, 0o666)
    }

    /// Starts a file that will become `path`.
    pub fn beside(path: &Path) -> Result<Self> {
        Self::in_folder(parent(path))
    }

    /// Starts a file in `folder` that only its owner may ever read.
    pub(crate) fn secret_in(folder: &Path) -> Result<Self> {
        Self::with_mode(folder, 0o600)
    }

    fn with_mode(folder: &Path, mode: u32) -> Result<Self> {
        let (file, path) = tempfile::Builder::new()
            .prefix(PENDING_PREFIX)
            .make_in(folder, |path| {
                File::options().read(true).write(true).create_new(true).mode(mode).open(path)
            })
            .context("create a file in", folder)?
            .into_parts();
        Ok(Self { file, path })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The hidden name.
    pub fn path(&self) -> PathBuf {
        self.path.to_path_buf()
    }

    /// Appends to the file.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        (&self.file).write_all(bytes).context("write to", parent(&self.path))
    }

    /// Asks the system to start writing this part to the disk, so that the sync has less to wait for.
    pub(crate) fn start_writeback(&self, part: Range<u64>) {
        // Linux starts to write the pages that it cannot drop yet. A failure is met again by the sync.
        _ = fadvise(&self.file, part.start, NonZero::new(part.end - part.start), Advice::DontNeed);
    }

    /// Gives the file its name. The sync comes first, or the name could outlive the content.
    pub fn publish(self, path: &Path) -> Result<()> {
        self.publish_without_folder_sync(path)?;
        sync_dir(parent(path))
    }

    /// As [`PendingFile::publish`], without the folder's sync, so a power cut may undo the rename.
    pub(crate) fn publish_without_folder_sync(self, path: &Path) -> Result<()> {
        self.file.sync_all().context("sync", path)?;
        self.rename(path)
    }

    fn rename(mut self, path: &Path) -> Result<()> {
        fs::rename(&self.path, path).context("create", path)?;
        self.path.disable_cleanup(true);
        Ok(())
    }

    fn publish_with(self, content: &[u8], path: &Path) -> Result<()> {
        self.write(content)?;
        self.publish(path)
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `None` if the file or folder does not exist.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result
        .map(Some)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
