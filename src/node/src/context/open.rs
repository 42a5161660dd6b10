//! The ways to reach the repository: as a reader, as its writer, or through its server.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::RwLockWriteGuard;
use warchain_common::{Code, Error, Result};
use warchain_repository::access::Viewer;
use warchain_repository::chain::state::has_unindexed_blocks;
use warchain_repository::handle::indexing::index_chains;
use warchain_repository::handle::{Repository, WriteRepository};
use warchain_repository::integrity::layout::{has_inventory, is_repository};
use warchain_repository::open::{is_settled, open_for_reading, open_for_writing, open_in_memory};
use warchain_store::Lock;

use super::Context;
use super::activity::record_done;
use super::operation::{Operation, Route, define_operation, route};
use super::server_state::{ServerState, WriteGuard};
use crate::error::NodeError;

const LOCK_POLL: Duration = Duration::from_millis(20);
const WAITING_FOR_WRITER: &str = "waiting for another command that is writing to this repository";

impl Context {
    /// Runs `operation` in the repository's server if one is running, and otherwise here.
    pub fn execute<O: Operation>(&self, operation: &O) -> Result<O::Output> {
        match route(self)? {
            Route::Here(_intent) => self.report(operation.run(self)).inspect(|output| {
                if let Some((action, target, detail)) = operation.activity(output) {
                    record_done(self, action, &target, &detail);
                }
            }),
            Route::Server(server) => {
                tracing::debug!("handing the work to the running server");
                server.ask(&operation.share_inputs(&server)?)
            }
        }
    }

    /// Shows `outcome` to the server, if this is one, so that it opens a failed index again.
    pub fn report<T>(&self, outcome: Result<T>) -> Result<T> {
        self.server.iter().for_each(|server| server.note(outcome.as_ref().map(drop)));
        outcome
    }

    /// Opens the repository as its writer, after finishing what an earlier writer left.
    pub(crate) fn writing(&self) -> Result<WriteRepository> {
        let Some(server) = &self.server else {
            let repository = recover(self, self.wait_for_lock()?)?;
            // A server closes its indexes only when it has to stop at once.
            repository.catalog().index.compact_on_close();
            repository.store.compact_index_on_close();
            return Ok(repository);
        };
        let guard = Box::new(wait_for_write_guard(self, server)?);
        let repository = WriteRepository::new(server.repository_to_write(&self.state_files())?, Some(guard));
        (self.finish_work)(self, &repository)?;
        Ok(repository)
    }

    /// Opens the repository as the caller may see it.
    pub(crate) fn reading(&self) -> Result<Repository> {
        Ok(self.for_viewer(self.reading_unfiltered()?))
    }

    /// As `reading`, for lists of what is kept, in which the owner finds everything.
    pub(crate) fn reading_for_listing(&self) -> Result<Repository> {
        if self.viewer == Viewer::Owner { self.reading_unfiltered() } else { self.reading() }
    }

    /// Opens the repository without its lock or any access filter, first finishing a dead writer's work.
    pub(crate) fn reading_unfiltered(&self) -> Result<Repository> {
        if let Some(server) = &self.server {
            return Ok(server.repository());
        }
        if !is_repository(&self.folder)? {
            // Only a writer makes a repository, so a reader gets an empty one in memory.
            return open_in_memory(&self.state_files());
        }
        let is_recorded = has_inventory(&self.folder)?;
        let mut opened = open_for_reading(&self.folder, self.extension)?;
        if let Some(repository) = opened.take_if(|it| is_recorded && is_settled(it).unwrap_or(false)) {
            return Ok(repository);
        }
        let lock = match (opened, Lock::try_acquire(&self.folder)) {
            (_, Ok(Some(lock))) => lock,
            // A live writer finishes its own work, and a read-only copy is read as it is.
            (Some(repository), _) => return Ok(repository),
            (None, Ok(None)) => match route(self) {
                Err(error) => return reading_without_index(self, error),
                Ok(Route::Here(_intent)) => self.wait_for_lock()?,
                Ok(Route::Server(server)) => {
                    // It answers once it has built the indexes.
                    server.ask(&Ping)?;
                    return open_for_reading(&self.folder, self.extension)?
                        .map_or_else(|| open_in_memory(&self.state_files()), Ok);
                }
            },
            (None, Err(error)) => return reading_without_index(self, error.into()),
        };
        let recovered = recover(self, lock).map(drop);
        match (open_for_reading(&self.folder, self.extension)?, recovered) {
            (Some(repository), Ok(())) => Ok(repository),
            (Some(repository), Err(error)) => {
                self.observer.notice(&format!("an earlier command's work is not finished: {error}"));
                Ok(repository)
            }
            (None, Ok(())) => self.writing().map(WriteRepository::into_reader),
            (None, Err(error)) => reading_without_index(self, error),
        }
    }

    pub(crate) fn wait_for_lock(&self) -> Result<Lock> {
        if let Some(lock) = Lock::try_acquire(&self.folder)? {
            return Ok(lock);
        }
        self.notice_wait(WAITING_FOR_WRITER);
        let Some(timeout) = self.timeout else { return Ok(Lock::acquire(&self.folder)?) };
        let start = Instant::now();
        while start.elapsed() < timeout {
            thread::sleep(LOCK_POLL);
            if let Some(lock) = Lock::try_acquire(&self.folder)? {
                return Ok(lock);
            }
        }
        Err(still_writing(timeout))
    }

    /// The handle through which the caller reads.
    pub(crate) fn for_viewer(&self, repository: Repository) -> Repository {
        let mut repository = repository.seen_by(self.viewer);
        if let Some(flag) = &self.cancelled {
            repository.store = repository.store.cancelled_by(flag.clone());
        }
        repository
    }

    /// As `reading`, with every block in the index. A server indexes them in the background.
    pub(crate) fn reading_ledger(&self) -> Result<Repository> {
        Ok(self.for_viewer(self.reading_ledger_unfiltered()?))
    }

    pub(crate) fn reading_ledger_unfiltered(&self) -> Result<Repository> {
        let repository = self.reading_unfiltered()?;
        match has_unindexed_blocks(&repository) {
            Err(error) if error.is_io_failure() => return Err(error),
            Ok(true) => {}
            _ => return Ok(repository),
        }
        if self.server.is_some() {
            return index_chains(&repository, &*self.observer).map(|()| repository);
        }
        let Ok(Route::Server(server)) = route(self) else { return Ok(repository) };
        server.ask(&IndexLedger).map_or(Ok(repository), |_| self.reading_unfiltered())
    }

    pub fn has_repository(&self) -> Result<bool> {
        is_repository(&self.folder)
    }

    /// Fails if the folder holds no repository, as when its path is mistyped or its disk is not mounted.
    pub fn require_repository(&self) -> Result<()> {
        match self.server.is_some() || is_repository(&self.folder)? {
            true => Ok(()),
            false => Err(NodeError::NoRepository.because(format!(
                "there is no repository at {}; check the path, and that its disk is mounted",
                self.folder.display()
            ))),
        }
    }
}

/// A full or read-only disk must not keep anyone from what is stored on it.
pub(crate) fn reading_without_index(context: &Context, cause: Error) -> Result<Repository> {
    if !cause.is_io_failure() {
        return Err(cause);
    }
    context.observer.notice(&format!("{cause}; building the indexes in memory for this command"));
    open_in_memory(&context.state_files())
}

fn recover(context: &Context, lock: Lock) -> Result<WriteRepository> {
    let repository = open_for_writing(lock, &context.state_files())?;
    (context.finish_work)(context, &repository)?;
    Ok(repository)
}

fn still_writing(timeout: Duration) -> Error {
    NodeError::Busy.because(format!("another command is still writing to this repository after {timeout:?}"))
}

// Does nothing. A server answers it once it has built its indexes.
define_operation!("ping", Ping -> (), |_context| Ok(()));

// Has a server index the blocks that it has not got to yet.
define_operation!("index-ledger", IndexLedger -> (), |context| context.reading_ledger().map(drop));

pub(crate) fn wait_for_write_guard(context: &Context, server: &ServerState) -> Result<WriteGuard> {
    if server.guards.try_recv().is_err() {
        context.notice_wait(WAITING_FOR_WRITER);
        match context.timeout {
            None => _ = server.guards.recv(),
            Some(timeout) => server.guards.recv_timeout(timeout).map_err(|_| still_writing(timeout))?,
        }
    }
    Ok(server.write_guard())
}

/// Waits until nothing else writes, not even a fetch.
pub(crate) fn wait_until_alone<'a>(
    context: &Context,
    server: &'a ServerState,
) -> Result<(RwLockWriteGuard<'a, ()>, WriteGuard)> {
    let fetches = server
        .fetches
        .try_write_for(Duration::from_millis(200))
        .map_or_else(|| wait_for_fetches(context, server), Ok)?;
    Ok((fetches, wait_for_write_guard(context, server)?))
}

/// Polls, since a place in the lock's queue would hold up every later fetch.
fn wait_for_fetches<'a>(context: &Context, server: &'a ServerState) -> Result<RwLockWriteGuard<'a, ()>> {
    context.notice_wait("waiting for the fetches that are running");
    loop {
        if let Some(alone) = server.fetches.try_write_for(Duration::from_millis(20)) {
            return Ok(alone);
        }
        context.observer.advance("waiting", 0, 1);
        context.observer.fail_if_abandoned()?;
        std::thread::sleep(Duration::from_millis(20));
    }
}
