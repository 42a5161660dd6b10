//! Writes that a full or read-only disk has refused.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use warchain_common::Result;
use warchain_store::{IoContext, Lock};

/// About what the smallest put needs.
pub(crate) const PROBE_BYTES: usize = 1 << 20;

type PostponedWrite = Box<dyn FnMut() -> Result<()> + Send>;

/// What a server knows of its disk's failures.
#[derive(Default)]
pub(crate) struct DiskState {
    /// Writes that the disk refused while the server started. They come before any other write.
    postponed: Mutex<VecDeque<PostponedWrite>>,
    /// The lock file, if it could be made only after the start.
    pub late_lock: Arc<Mutex<Option<Lock>>>,
    /// How many bytes were free when the last put failed for lack of room.
    pub free_at_failure: Mutex<Option<u64>>,
    /// Whether the repository refuses writers for another cause than its disk.
    pub refuses_writers: AtomicBool,
}

impl DiskState {
    /// Takes the step now if the disk allows, and otherwise as soon as it does.
    pub fn write_or_postpone(&self, step: impl FnMut() -> Result<()> + Send + 'static) -> Result<()> {
        self.postponed.lock().push_back(Box::new(step));
        unless_unwritable(self.finish_postponed())
    }

    pub fn finish_postponed(&self) -> Result<()> {
        let mut postponed = self.postponed.lock();
        while let Some(step) = postponed.front_mut() {
            step()?;
            postponed.pop_front();
        }
        Ok(())
    }
}

/// Ignores the error of a full or read-only disk, for a write that a server can start without.
pub fn unless_unwritable(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.is_unwritable() { Ok(()) } else { Err(error) })
}

/// Fails unless the repository's folders take a write. The files have no name, so nothing is left.
pub(crate) fn probe(repository: &Path) -> Result<()> {
    for (folder, bytes) in [(repository.to_owned(), 1), (repository.join("packs"), PROBE_BYTES)] {
        let write = tempfile::tempfile_in(&folder).and_then(|mut file| file.write_all(&vec![1; bytes]));
        write.context("write in", &folder)?;
    }
    Ok(())
}
