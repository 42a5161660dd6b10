//! Serving from a disk that is full or read-only, and writing again once it is not.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use warchain_common::{Error, Result};
use warchain_formats::keys::{KeyFile, SecretKey};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::rule_scope::hide_unfinished_pins;
use warchain_repository::handle::{Repository, WriteRepository};
use warchain_repository::integrity::lost_roots::lost_chain_root;
use warchain_repository::open::{open_for_reading, open_for_writing};
use warchain_store::Lock;

use crate::context::disk::{DiskState, PROBE_BYTES, probe};
use crate::context::open::{reading_without_index, wait_for_write_guard};
use crate::context::{Context, ServerState, Service, unlock_key};

const MIN_FREE_INODES: u64 = 16;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Returns 0 for a disk that has run out of inodes.
fn free_bytes(folder: &Path) -> u64 {
    let disk = rustix::fs::statvfs(folder).ok().filter(|it| it.f_files == 0 || it.f_ffree >= MIN_FREE_INODES);
    disk.map_or(0, |it| it.f_bfree.saturating_mul(it.f_frsize))
}

pub(crate) fn lock_to_serve(context: &Context, disk: &DiskState) -> Result<Lock> {
    let refusal = match context.wait_for_lock() {
        Err(error) if error.is_unwritable() => error,
        locked => return locked,
    };
    let Ok(Some((lock, is_stand_in))) = Lock::try_acquire_read_only(&context.folder) else {
        return Err(refusal);
    };
    if is_stand_in {
        let (folder, late_lock) = (context.folder.clone(), disk.late_lock.clone());
        disk.write_or_postpone(move || {
            *late_lock.lock() = Some(Lock::acquire(&folder)?);
            Ok(())
        })?;
    }
    Ok(lock)
}

/// Opens the repository for writing if the disk allows, and otherwise for reading.
pub(crate) fn open_to_serve(context: &Context, lock: &Lock, disk: &DiskState) -> Result<Repository> {
    match disk.finish_postponed().and_then(|()| open_for_writing(lock.clone(), &context.state_files())) {
        Err(cause) if cause.is_unwritable() => open_read_only(context, cause),
        opened => opened.map(WriteRepository::into_reader),
    }
}

fn open_read_only(context: &Context, cause: Error) -> Result<Repository> {
    let notice = format!("{cause}; serving reads only, until the disk takes writes again");
    let is_current = |it: &Repository| {
        it.store.is_index_current().unwrap_or(false) && index_roots(it, &*context.observer).is_ok()
    };
    let repository =
        match open_for_reading(&context.folder, context.extension).ok().flatten().filter(is_current) {
            Some(repository) => repository,
            None => reading_without_index(context, cause)?,
        };
    hide_unfinished_pins(&repository)?;
    context.observer.notice(&notice);
    Ok(repository)
}

/// The repository's key. If a new one cannot be saved yet, it is saved before any other write.
pub(crate) fn key_to_serve(
    context: &Context,
    repository: &Repository,
    disk: &DiskState,
) -> Result<SecretKey> {
    let path = context.key_path();
    match unlock_key(context, repository) {
        Err(error) if error.is_unwritable() && !path.exists() => {}
        unlocked => return unlocked,
    }
    let key = SecretKey::generate()?;
    let file = KeyFile::new(&key, (context.passphrase)()?.as_deref())?;
    disk.write_or_postpone(move || file.write(&path))?;
    Ok(key)
}

/// Moves between reading and writing as the disk fails and recovers.
pub(crate) struct DiskWatcher;

impl Service for DiskWatcher {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, mut interval) =
            (context.for_background().with_timeout(CHECK_INTERVAL), CHECK_INTERVAL);
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            _ = server.disk.finish_postponed();
            if !server.is_writable() {
                match probe(&context.folder).and_then(|()| background.writing()) {
                    Ok(_) => context.observer.notice("the disk takes writes again"),
                    Err(cause) if cause.is_unwritable() => _ = stop_writing(&background, server, cause),
                    Err(_) => {}
                }
            } else if server.disk.refuses_writers.load(Relaxed) {
                try_writing(context, server);
            }
            // An attempt may rebuild the indexes, so it takes at most a tenth of the time.
            interval = CHECK_INTERVAL.max(10 * start.elapsed());
        }
    }
}

/// Reopens the repository read-only, since an index that has failed a write fails reads too.
fn stop_writing(context: &Context, server: &ServerState, cause: Error) -> Result<()> {
    if server.repository().store.is_writable()
        && let Some(_alone) = server.fetches.try_write_for(CHECK_INTERVAL)
    {
        let _writable = wait_for_write_guard(context, server)?;
        server.replace(&open_read_only(context, cause)?);
    }
    Ok(())
}

/// Remembers whether a put failed, and why. `spooled_bytes` are freed once it is answered.
pub fn note_put(context: &Context, outcome: Result<(), &Error>, spooled_bytes: u64) {
    let Some(server) = &context.server else { return };
    match outcome {
        Ok(()) => {
            *server.disk.free_at_failure.lock() = None;
            server.disk.refuses_writers.store(false, Relaxed);
        }
        Err(error) if error.is_out_of_space() => note_disk_full(context, spooled_bytes),
        // Its input may be at fault, which says nothing about the next put.
        Err(_) => try_writing(context, server),
    }
}

fn try_writing(context: &Context, server: &ServerState) {
    let loss = match server.is_write_guard_free() {
        true => context
            .for_background()
            .with_timeout(CHECK_INTERVAL)
            .writing()
            .and_then(|it| lost_chain_root(&it)),
        false => lost_chain_root(&server.repository()),
    };
    let takes_puts = matches!(loss, Ok(None));
    server.disk.refuses_writers.store(!takes_puts, Relaxed);
}

/// Counts the disk as full until a put succeeds, or room is freed.
pub fn note_disk_full(context: &Context, spooled_bytes: u64) {
    let free = free_bytes(&context.folder).saturating_add(spooled_bytes);
    context.server.iter().for_each(|server| *server.disk.free_at_failure.lock() = Some(free));
}

/// Why a server's puts fail now, if they do. It names no path, since anyone may ask.
pub(crate) fn obstacle_to_puts(context: &Context) -> Option<&'static str> {
    let server = context.server.as_ref()?;
    let mut failed = server.disk.free_at_failure.lock();
    let free = free_bytes(&context.folder);
    failed.take_if(|before| free >= before.saturating_add(PROBE_BYTES as u64));
    let probed = server.disk.finish_postponed().and_then(|()| probe(&context.folder));
    // Once the probe fails, it alone decides. Free bytes do not show a quota.
    failed.take_if(|_| probed.is_err());
    match probed {
        Err(error) if error.is_out_of_space() => Some("the disk is full"),
        Err(_) => Some("the disk takes no writes"),
        Ok(()) if failed.is_some() => Some("the disk had no room for the last one"),
        Ok(()) if server.disk.refuses_writers.load(Relaxed) => Some("the repository needs `warchain check`"),
        Ok(()) => (!server.is_writable()).then_some("the indexes cannot be written yet"),
    }
}
