use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{IoContext, Result, durable};

/// The right to write to a store. The system releases it when the process ends, however it ends.
/// Clones share it, and the last one to go gives it up.
#[derive(Clone, Debug)]
pub struct Lock {
    folder: PathBuf,
    file: Arc<File>,
}

impl Lock {
    /// Waits for the lock of the store in `folder`, creating the folder if need be.
    pub fn acquire(folder: &Path) -> Result<Self> {
        let lock = Self::open(folder)?;
        lock.file.lock().context("lock", folder)?;
        Ok(lock)
    }

    /// Takes the lock unless another writer has it.
    pub fn try_acquire(folder: &Path) -> Result<Option<Self>> {
        Self::open(folder)?.try_lock()
    }

    /// As [`Lock::try_acquire`], on a disk that takes no writes. Without a lock file it locks the packs'
    /// folder and says `true`: the caller must then also take the real lock before it writes.
    pub fn try_acquire_read_only(folder: &Path) -> Result<Option<(Self, bool)>> {
        let is_substitute = !folder.join("lock").exists();
        let path = folder.join(if is_substitute { "packs" } else { "lock" });
        let file = File::open(&path).context("open", &path)?.into();
        Ok(Self { folder: folder.to_owned(), file }.try_lock()?.map(|lock| (lock, is_substitute)))
    }

    fn try_lock(self) -> Result<Option<Self>> {
        match self.file.try_lock() {
            Ok(()) => Ok(Some(self)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).context("lock", &self.folder),
        }
    }

    /// The store's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn open(folder: &Path) -> Result<Self> {
        durable::create_dir(folder)?;
        let path = folder.join("lock");
        let file = File::options().create(true).append(true).open(&path).context("open", &path)?;
        Ok(Self { folder: folder.to_owned(), file: Arc::new(file) })
    }
}
