//! Serving from a disk that is full or read-only, and writing again once it is not.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use parking_lot::Mutex;
use warchain_common::{Error, Result};
use warchain_formats::keys::{KeyFile, SecretKey};
use warchain_store::{self, IoContext, Lock};

use crate::Node;
use crate::repository::Repository;
use crate::served::Served;

/// About what the smallest put needs.
const PROBE_BYTES: usize = 1 << 20;
const MIN_FREE_INODES: u64 = 16;
const CHECK_GAP: Duration = Duration::from_millis(250);

type Step = Box<dyn FnMut() -> Result<()> + Send>;

/// What a server knows of its disk's failures.
#[derive(Default)]
pub(crate) struct Disk {
    /// The writes of the start that the disk refused. Nothing else is written before them.
    postponed: Mutex<VecDeque<Step>>,
    /// The lock file, if it could be made only after the start.
    late_lock: Arc<Mutex<Option<Lock>>>,
    /// How many bytes were free when the last put failed for lack of room.
    free_at_failure: Mutex<Option<u64>>,
    /// Whether the repository refuses writers for another cause than its disk.
    refuses_writers: AtomicBool,
}

impl Disk {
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

/// For a write that a server can start without.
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

/// None count as free on a disk that has run out of inodes.
fn free_bytes(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|it| it.f_files == 0 || it.f_ffree >= MIN_FREE_INODES);
    disk.map_or(0, |it| it.f_bfree.saturating_mul(it.f_frsize))
}

impl Node {
    pub(crate) fn lock_to_serve(&self, disk: &Disk) -> Result<Lock> {
        let refusal = match self.wait_for_lock() {
            Err(error) if error.is_unwritable() => error,
            locked => return locked,
        };
        let Ok(Some((lock, is_stand_in))) = Lock::try_acquire_read_only(&self.folder) else {
            return Err(refusal);
        };
        if is_stand_in {
            let (folder, late_lock) = (self.folder.clone(), disk.late_lock.clone());
            disk.write_or_postpone(move || {
                *late_lock.lock() = Some(Lock::acquire(&folder)?);
                Ok(())
            })?;
        }
        Ok(lock)
    }

    /// Opens the repository for writing if the disk allows, and otherwise for reading.
    pub(crate) fn open_to_serve(&self, lock: &Lock, disk: &Disk) -> Result<Repository> {
        match disk.finish_postponed().and_then(|()| Repository::for_writing(lock.clone(), &*self.observer)) {
            Err(cause) if cause.is_unwritable() => self.open_read_only(cause),
            opened => opened,
        }
    }

    fn open_read_only(&self, cause: Error) -> Result<Repository> {
        let notice = format!("{cause}; serving reads only, until the disk takes writes again");
        let is_current = |it: &Repository| {
            it.store.is_index_current().unwrap_or(false) && it.index_roots(&*self.observer).is_ok()
        };
        let repository = match Repository::for_reading(&self.folder).ok().flatten().filter(is_current) {
            Some(repository) => repository,
            None => self.reading_without_index(cause)?,
        };
        repository.veil_unfinished_pins()?;
        self.observer.notice(&notice);
        Ok(repository)
    }

    /// The repository's key. A first one that cannot be saved yet is saved before anything is signed for good.
    pub(crate) fn key_to_serve(&self, repository: &Repository, disk: &Disk) -> Result<SecretKey> {
        let path = self.key_path();
        match self.unlock(repository) {
            Err(error) if error.is_unwritable() && !path.exists() => {}
            unlocked => return unlocked,
        }
        let key = SecretKey::generate()?;
        let file = KeyFile::new(&key, (self.passphrase)()?.as_deref())?;
        disk.write_or_postpone(move || file.write(&path))?;
        Ok(key)
    }

    /// Moves between reading and writing as the disk fails and recovers.
    pub(crate) fn keep_watching_disk(&self, served: &Served, stopped: &Receiver<()>) {
        let (node, mut gap) = (self.unattended().with_patience(CHECK_GAP), CHECK_GAP);
        while stopped.recv_timeout(gap) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            _ = served.disk.finish_postponed();
            if !served.is_writable() {
                match probe(&self.folder).and_then(|()| node.writing()) {
                    Ok(_) => self.observer.notice("the disk takes writes again"),
                    Err(cause) if cause.is_unwritable() => _ = node.stop_writing(served, cause),
                    Err(_) => {}
                }
            } else if served.disk.refuses_writers.load(Relaxed) {
                self.try_writing(served);
            }
            // An attempt may rebuild the indexes, so it takes at most a tenth of the time.
            gap = CHECK_GAP.max(10 * start.elapsed());
        }
    }

    /// An index that has failed a write fails reads too, so readers get another.
    fn stop_writing(&self, served: &Served, cause: Error) -> Result<()> {
        if served.repository().store.is_writable()
            && let Some(_alone) = served.fetches.try_write_for(CHECK_GAP)
        {
            let _turn = self.wait_for_turn(served)?;
            served.replace(&self.open_read_only(cause)?);
        }
        Ok(())
    }

    /// Remembers whether a put failed, and why. `spooled_bytes` are freed once it is answered.
    pub fn note_put(&self, outcome: Result<(), &Error>, spooled_bytes: u64) {
        let Some(served) = &self.served else { return };
        match outcome {
            Ok(()) => {
                *served.disk.free_at_failure.lock() = None;
                served.disk.refuses_writers.store(false, Relaxed);
            }
            Err(error) if error.is_out_of_space() => self.note_lack_of_room(spooled_bytes),
            // Its input may be at fault, which says nothing about the next put.
            Err(_) => self.try_writing(served),
        }
    }

    fn try_writing(&self, served: &Served) {
        let opened = match served.is_turn_free() {
            true => self.unattended().with_patience(CHECK_GAP).writing(),
            false => Ok(served.repository()),
        };
        let takes_puts = matches!(opened.and_then(|it| it.lost_chain_root()), Ok(None));
        served.disk.refuses_writers.store(!takes_puts, Relaxed);
    }

    /// Counts the disk as full until a put succeeds, or room is freed.
    pub fn note_lack_of_room(&self, spooled_bytes: u64) {
        let free = free_bytes(&self.folder).saturating_add(spooled_bytes);
        self.served.iter().for_each(|served| *served.disk.free_at_failure.lock() = Some(free));
    }

    /// Why a server's puts fail now, if they do. It names no path, since anyone may ask.
    pub(crate) fn obstacle_to_puts(&self) -> Option<&'static str> {
        let served = self.served.as_ref()?;
        let mut failed = served.disk.free_at_failure.lock();
        let free = free_bytes(&self.folder);
        failed.take_if(|before| free >= before.saturating_add(PROBE_BYTES as u64));
        let probed = served.disk.finish_postponed().and_then(|()| probe(&self.folder));
        // The probe then also tells when it is over, as with a quota, which the free bytes do not show.
        failed.take_if(|_| probed.is_err());
        match probed {
            Err(error) if error.is_out_of_space() => Some("the disk is full"),
            Err(_) => Some("the disk takes no writes"),
            Ok(()) if failed.is_some() => Some("the disk had no room for the last one"),
            Ok(()) if served.disk.refuses_writers.load(Relaxed) => {
                Some("the repository needs `warchain check`")
            }
            Ok(()) => (!served.is_writable()).then_some("the indexes cannot be written yet"),
        }
    }
}
