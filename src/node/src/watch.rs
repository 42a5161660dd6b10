//! Putting the archives that a crawler leaves in a folder, each once it is finished.
//!
//! The folder is polled, which also works on network disks and in containers' mounts. A put is told of
//! before it is noted as done, and repeating one stores nothing, so a kill at any point loses nothing.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, TryRecvError};
use walkdir::{DirEntry, WalkDir};
use warchain_common::{Error, Result};
use warchain_repository::ingest::{Inputs, is_archive_name};
use warchain_store::{IoContext, durable};

use crate::put::check_collection_name;
use crate::repository::PENDING;
use crate::watched::{Journal, Stamp, is_open_for_writing};
use crate::{Node, Put, Stored};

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
const SHORTEST_GAP: Duration = Duration::from_millis(50);
const USUAL_GAP: Duration = Duration::from_secs(1);
/// A large folder is looked at less often, so that looking takes a tenth of the time at most.
const GAP_PER_SCAN_TIME: u32 = 9;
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
struct Sighted {
    stamp: Stamp,
    since: Instant,
    /// How long after `since` to try it; `None` if there is nothing to do until it changes.
    wait: Option<Duration>,
    failure: Option<String>,
}

struct Watcher<'a> {
    node: Node,
    watch: &'a Watch,
    repository: PathBuf,
    journal: Journal,
    files: BTreeMap<PathBuf, Sighted>,
    /// What the last look could not read.
    complaints: HashSet<String>,
}

impl Node {
    /// Hands `each` the outcome of every put, until `stop` rings. The lock is taken only for a put.
    pub fn watch(
        &self,
        watch: &Watch,
        stop: &Receiver<()>,
        mut each: impl FnMut(&Path, Result<Stored>) -> Result<()>,
    ) -> Result<()> {
        let mut watcher = Watcher::new(self, watch)?;
        self.observer.notice(&format!("watching {}", watch.folder.display()));
        let mut retried = Instant::now();
        loop {
            let start = Instant::now();
            let due = watcher.look();
            let gap = watch.settle.clamp(SHORTEST_GAP, USUAL_GAP).max(start.elapsed() * GAP_PER_SCAN_TIME);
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
            if stop.recv_timeout(gap) != Err(RecvTimeoutError::Timeout) {
                return Ok(());
            }
        }
    }
}

impl<'a> Watcher<'a> {
    fn new(node: &Node, watch: &'a Watch) -> Result<Self> {
        watch.put.collection.iter().try_for_each(|name| check_collection_name(name))?;
        watch.folder.read_dir().context("watch", &watch.folder)?;
        durable::create_dir(&node.folder)?;
        let repository = node.folder.canonicalize().context("open", &node.folder)?;
        let folder = watch.folder.canonicalize().context("watch", &watch.folder)?;
        if folder == repository {
            return Err(Error::Refused(
                "the repository cannot watch itself; name the crawler's folder".into(),
            ));
        }
        let journal = Journal::open(&node.folder, &folder, &watch.put)?;
        let (files, complaints) = Default::default();
        Ok(Self { node: node.remembering_passphrase(), watch, repository, journal, files, complaints })
    }

    /// Each put has said why its commit is pending, so a try that fails says nothing.
    fn retry_commits(&self) {
        let pending = || durable::names_in(&self.repository.join("roots").join(PENDING)).unwrap_or_default();
        let before = pending();
        if !before.is_empty() {
            _ = self.node.clone().with_observer(Arc::new(())).with_patience(COMMIT_RETRY).sync_chain();
            let after = pending();
            before
                .iter()
                .filter(|root| !after.contains(root))
                .for_each(|root| self.node.observer.notice(&format!("{root} is committed")));
        }
    }

    /// The files whose time has come, by name.
    fn look(&mut self) -> Vec<PathBuf> {
        let is_wanted = |entry: &DirEntry| {
            let is_repository = || entry.path().canonicalize().is_ok_and(|path| path == self.repository);
            entry.depth() == 0
                || !(is_unfinished(entry.file_name()) || entry.file_type().is_dir() && is_repository())
        };
        let (mut files, mut complaints) = (BTreeMap::new(), HashSet::new());
        for entry in WalkDir::new(&self.watch.folder).follow_links(true).into_iter().filter_entry(is_wanted) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, path)) if metadata.is_file() && metadata.len() > 0 => {
                    let stamp = Stamp::new(path.strip_prefix(&self.watch.folder).unwrap_or(&path), &metadata);
                    let sighted =
                        self.files.remove(&path).filter(|it| it.stamp == stamp).unwrap_or_else(|| {
                            let wait = (!self.journal.has(&stamp)).then_some(self.watch.settle);
                            Sighted { stamp, since: Instant::now(), wait, failure: None }
                        });
                    files.insert(path, sighted);
                }
                Ok(_) => {}
                // A crawler renames and removes files while they are being listed.
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_gone) => {}
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) => _ = complaints.insert(error.to_string()),
            }
        }
        complaints.difference(&self.complaints).for_each(|complaint| self.node.observer.notice(complaint));
        (self.files, self.complaints) = (files, complaints);
        let is_due = |file: &Sighted| file.wait.is_some_and(|wait| file.since.elapsed() >= wait);
        self.files.iter().filter(|(_, file)| is_due(file)).map(|(path, _)| path.clone()).collect()
    }

    fn try_put(
        &mut self,
        path: &Path,
        each: &mut impl FnMut(&Path, Result<Stored>) -> Result<()>,
    ) -> Result<()> {
        let (Some(file), Ok(metadata)) = (self.files.get_mut(path), path.metadata()) else { return Ok(()) };
        // The puts before this one may have taken long.
        if Stamp::new(path.strip_prefix(&self.watch.folder).unwrap_or(path), &metadata) != file.stamp {
            return Ok(());
        }
        let put = Put { paths: vec![path.to_owned()], ..self.watch.put.clone() };
        // Logs and indexes are passed over in silence, but not a file that is named like an archive.
        if !is_archive_name(&path.file_name().unwrap_or_default().to_string_lossy())
            && matches!(Inputs::archives(&put.paths, &self.repository), Err(Error::Refused(_)))
        {
            file.wait = None;
            return Ok(());
        }
        if is_open_for_writing(path, &metadata) {
            file.since = Instant::now();
            return Ok(());
        }
        match self.node.put(&put) {
            Ok(stored) => {
                each(path, Ok(stored))?;
                file.wait = None;
                if let Err(error) = self.journal.add(file.stamp) {
                    self.node
                        .observer
                        .notice(&format!("{error}; a restart will put {} again", path.display()));
                }
                Ok(())
            }
            // A full disk or a server that is restarting may pass, so every failure is tried again.
            Err(error) => {
                let last_failure = file.failure.replace(error.to_string());
                let doubled =
                    file.wait.filter(|_| last_failure.is_some()).map(|wait| (wait * 2).min(LONGEST_RETRY));
                (file.since, file.wait) = (Instant::now(), doubled.or(Some(FIRST_RETRY)));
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
