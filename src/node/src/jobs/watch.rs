//! Putting the archives that a crawler leaves in a folder, each once it is finished.
//!
//! The folder is polled, which also works on network disks and in containers. A put is reported before it is
//! recorded as done, and repeating one stores nothing, so a kill at any point loses nothing.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::ExponentialBackoff;
use crossbeam_channel::{Receiver, RecvTimeoutError, TryRecvError};
use walkdir::{DirEntry, WalkDir};
use warchain_common::{Code, ErrorKind, Result};
use warchain_repository::handle::RootKind;
use warchain_repository::handle::kept::check_collection_name;
use warchain_repository::ingest::{Inputs, is_archive_name};
use warchain_store::{IoContext, durable};

use super::watch_journal::{FileStamp, WatchJournal, is_open_for_writing};
use crate::chain::sync::sync_chain;
use crate::context::Context;
use crate::context::service::retry_delays;
use crate::error::NodeError;
use crate::storing::commit::Stored;
use crate::storing::put::{self, Put};

const UNFINISHED_ENDINGS: [&str; 11] = [
    "open",
    "tmp",
    "temp",
    "part",
    "partial",
    "filepart",
    "crdownload",
    "download",
    "incomplete",
    "lock",
    "swp",
];
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// A large folder is looked at less often, so that looking takes a tenth of the time at most.
const INTERVAL_PER_SCAN_TIME: u32 = 9;
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// How often pending commits are tried again, and for how long.
const COMMIT_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// A folder to watch.
pub struct Watch {
    pub folder: PathBuf,
    /// How long a file must stay the same to count as finished.
    pub settle: Duration,
    /// How to put each file.
    pub put: Put,
}

/// A file as it was last seen.
struct WatchedFile {
    stamp: FileStamp,
    since: Instant,
    /// How long after `since` to try it; `None` if there is nothing to do until it changes.
    wait: Option<Duration>,
    failure: Option<String>,
    delays: ExponentialBackoff,
}

struct Watcher<'a> {
    context: Context,
    watch: &'a Watch,
    repository: PathBuf,
    journal: WatchJournal,
    files: BTreeMap<PathBuf, WatchedFile>,
    /// What the last look could not read.
    scan_errors: HashSet<String>,
}

/// Calls `each` with the outcome of every put, until `stop` is signalled. The lock is taken only during a put.
pub fn watch(
    context: &Context,
    watch: &Watch,
    stop: &Receiver<()>,
    mut each: impl FnMut(&Path, Result<Stored>) -> Result<()>,
) -> Result<()> {
    let mut watcher = Watcher::new(context, watch)?;
    context.observer.notice(&format!("watching {}", watch.folder.display()));
    let mut retried = Instant::now();
    loop {
        let start = Instant::now();
        let due = watcher.look();
        let interval = watch
            .settle
            .clamp(SHORTEST_INTERVAL, USUAL_INTERVAL)
            .max(start.elapsed() * INTERVAL_PER_SCAN_TIME);
        for path in due {
            if stop.try_recv() != Err(TryRecvError::Empty) {
                return Ok(());
            }
            watcher.try_put(&path, &mut each)?;
        }
        if retried.elapsed() > COMMIT_RETRY {
            watcher.retry_commits();
            retried = Instant::now();
        }
        if stop.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
            return Ok(());
        }
    }
}

impl<'a> Watcher<'a> {
    fn new(context: &Context, watch: &'a Watch) -> Result<Self> {
        watch.put.collection.iter().try_for_each(|name| check_collection_name(name))?;
        watch.folder.read_dir().context("watch", &watch.folder)?;
        durable::create_dir(&context.folder)?;
        let repository = context.folder.canonicalize().context("open", &context.folder)?;
        let folder = watch.folder.canonicalize().context("watch", &watch.folder)?;
        if folder == repository {
            return Err(NodeError::InvalidRequest
                .because("the repository cannot watch itself; name the crawler's folder"));
        }
        let journal = WatchJournal::open(&context.folder, &folder, &watch.put)?;
        let (files, scan_errors) = Default::default();
        Ok(Self { context: context.caching_passphrase(), watch, repository, journal, files, scan_errors })
    }

    /// Each put has said why its commit is pending, so a try that fails says nothing.
    fn retry_commits(&self) {
        let pending = || {
            durable::names_in(&self.repository.join("roots").join(RootKind::Pending.name()))
                .unwrap_or_default()
        };
        let before = pending();
        if !before.is_empty() {
            _ = sync_chain(&self.context.clone().with_observer(Arc::new(())).with_timeout(COMMIT_RETRY));
            let after = pending();
            before
                .iter()
                .filter(|root| !after.contains(root))
                .for_each(|root| self.context.observer.notice(&format!("{root} is committed")));
        }
    }

    /// Scans the folder, and returns the files that are due, sorted by name.
    fn look(&mut self) -> Vec<PathBuf> {
        let is_wanted = |entry: &DirEntry| {
            let is_repository = || entry.path().canonicalize().is_ok_and(|path| path == self.repository);
            entry.depth() == 0
                || !(is_unfinished(entry.file_name()) || entry.file_type().is_dir() && is_repository())
        };
        let (mut files, mut scan_errors) = (BTreeMap::new(), HashSet::new());
        for entry in WalkDir::new(&self.watch.folder).follow_links(true).into_iter().filter_entry(is_wanted) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, path)) if metadata.is_file() && metadata.len() > 0 => {
                    let stamp =
                        FileStamp::new(path.strip_prefix(&self.watch.folder).unwrap_or(&path), &metadata);
                    let watched =
                        self.files.remove(&path).filter(|it| it.stamp == stamp).unwrap_or_else(|| {
                            let wait = (!self.journal.has(&stamp)).then_some(self.watch.settle);
                            WatchedFile {
                                stamp,
                                since: Instant::now(),
                                wait,
                                failure: None,
                                delays: retry_delays(FIRST_RETRY, LONGEST_RETRY),
                            }
                        });
                    files.insert(path, watched);
                }
                Ok(_) => {}
                // A crawler renames and removes files while they are being listed.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_gone) => {}
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) => _ = scan_errors.insert(error.to_string()),
            }
        }
        scan_errors
            .difference(&self.scan_errors)
            .for_each(|scan_error| self.context.observer.notice(scan_error));
        (self.files, self.scan_errors) = (files, scan_errors);
        let is_due = |file: &WatchedFile| file.wait.is_some_and(|wait| file.since.elapsed() >= wait);
        self.files.iter().filter(|(_, file)| is_due(file)).map(|(path, _)| path.clone()).collect()
    }

    fn try_put(
        &mut self,
        path: &Path,
        each: &mut impl FnMut(&Path, Result<Stored>) -> Result<()>,
    ) -> Result<()> {
        let (Some(file), Ok(metadata)) = (self.files.get_mut(path), path.metadata()) else { return Ok(()) };
        // The puts before this one may have taken long.
        if FileStamp::new(path.strip_prefix(&self.watch.folder).unwrap_or(path), &metadata) != file.stamp {
            return Ok(());
        }
        let put = Put { paths: vec![path.to_owned()], ..self.watch.put.clone() };
        // Logs and indexes are passed over in silence, but not a file that is named like an archive.
        if !is_archive_name(&path.file_name().unwrap_or_default().to_string_lossy())
            && Inputs::archives(&put.paths, &self.repository)
                .is_err_and(|it| it.kind() == Some(ErrorKind::Refused))
        {
            file.wait = None;
            return Ok(());
        }
        if is_open_for_writing(path, &metadata) {
            file.since = Instant::now();
            return Ok(());
        }
        match put::put(&self.context, &put) {
            Ok(stored) => {
                each(path, Ok(stored))?;
                file.wait = None;
                if let Err(error) = self.journal.add(file.stamp) {
                    self.context
                        .observer
                        .notice(&format!("{error}; a restart will put {} again", path.display()));
                }
                Ok(())
            }
            // The cause may be temporary, such as a full disk, so every failure is retried.
            Err(error) => {
                let last_failure = file.failure.replace(error.to_string());
                (file.since, file.wait) = (Instant::now(), file.delays.next());
                if last_failure == file.failure { Ok(()) } else { each(path, Err(error)) }
            }
        }
    }
}

fn is_gone(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}

/// Whether a file or folder is named as work in progress, such as `a.warc.gz.open` or `a.tmp.warc`.
fn is_unfinished(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    name.starts_with(['.', '~'])
        || name.ends_with('~')
        || name.contains(".tmp.")
        || UNFINISHED_ENDINGS.contains(&ending)
}
