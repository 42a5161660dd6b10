//! Erasure of the records that unfinished crawls have not stored yet.
//!
//! A running crawl is asked to store its records, which are then erased like any others. The files of a
//! stopped one are rewritten instead, since storing them would publish what is about to be erased.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use warchain_common::{Code, Digest, Error, Result, Time, state_file};
use warchain_crawler::{SegmentFile, segments_in};
use warchain_repository::access::{Coverage, Rule};
use warchain_repository::handle::Repository;
use warchain_repository::rules::tombstones::as_raw;
use warchain_store::{IoContext, durable};

use super::crawl_folder::{CRAWLS_FOLDER, CrawlHeader, HEADER_FILE, try_lock};
use crate::context::Context;
use crate::error::NodeError;

/// A running crawl stores all its records whenever this file's content changes.
pub(crate) const STORE_REQUEST: &str = "store-request";
/// Holds a hash of the tombstones whose bodies were already removed from the job's segments.
const CLEARED_FILE: &str = "cleared";
const STORING_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

/// The segments of stopped crawls, which cannot go on until this is dropped.
#[derive(Default)]
pub(crate) struct Unstored {
    segments: Vec<(SegmentFile, Vec<UnstoredExchange>)>,
    locks: Vec<File>,
}

/// What an erasure knows of one exchange in a segment.
struct UnstoredExchange {
    body: Option<Digest>,
    is_erased: bool,
}

impl Unstored {
    /// Adds a job's segments, with the exchanges that `rule` names. Tells whether the job is stopped.
    fn add_job(&mut self, folder: &Path, rule: Option<&Rule>) -> Result<bool> {
        let Some(lock) = lock_if_stopped(folder)? else { return Ok(false) };
        self.locks.push(lock);
        let (segments, prefix) = (segments_in(folder)?, rule.and_then(Rule::prefix));
        let header = match rule.filter(|rule| rule.is_wide() && !segments.is_empty()) {
            Some(_) => state_file::read::<CrawlHeader>(&folder.join(HEADER_FILE))?,
            None => None,
        };
        let is_all = rule.zip(header).is_some_and(|(rule, it)| rule.is_for_own_collection(&it.collection));
        for (_, path) in segments {
            let (file, mut waiting) = (SegmentFile::read(&path)?, Vec::new());
            for exchange in &file.exchanges {
                let is_erased =
                    is_all || prefix.as_ref().is_some_and(|it| it.covers_url(exchange.url.as_str()));
                waiting.push(UnstoredExchange { body: file.body_of(exchange)?, is_erased });
            }
            self.segments.push((file, waiting));
        }
        Ok(true)
    }

    fn all(&self) -> impl Iterator<Item = &UnstoredExchange> {
        self.segments.iter().flat_map(|(_, waiting)| waiting)
    }

    fn mark_bodies(&mut self, is_erased: impl Fn(&Digest) -> bool) {
        for waiting in self.segments.iter_mut().flat_map(|(_, waiting)| waiting) {
            waiting.is_erased |= waiting.body.as_ref().is_some_and(&is_erased);
        }
    }

    /// Also marks the records whose body is being erased, and lists all marked records in `reach.copies`.
    pub fn finish(&mut self, reach: &mut Coverage) {
        self.mark_bodies(|body| reach.bodies.contains(body));
        let pairs = self.segments.iter().flat_map(|(file, waiting)| file.exchanges.iter().zip(waiting));
        reach.copies.extend(
            pairs.filter(|(_, waiting)| waiting.is_erased).map(|(it, _)| {
                format!("the record of {} that an unfinished crawl has not stored yet", it.url)
            }),
        );
    }

    /// Whether no record is marked for erasure.
    pub fn is_empty(&self) -> bool {
        !self.all().any(|it| it.is_erased)
    }

    pub fn erase(self) -> Result<()> {
        self.segments.iter().try_for_each(|(file, waiting)| file.erase(waiting.iter().map(|it| it.is_erased)))
    }
}

/// The records of stopped crawls. The bodies of those that `rule` names join `reach`.
pub(crate) fn take_unstored(repository: &Repository, rule: &Rule, reach: &mut Coverage) -> Result<Unstored> {
    let mut unstored = Unstored::default();
    for folder in job_folders(repository.store.folder())? {
        unstored.add_job(&folder, Some(rule))?;
    }
    let bodies = |is_erased: bool| {
        HashSet::<_>::from_iter(
            unstored.all().filter(|it| it.is_erased == is_erased).filter_map(|it| it.body),
        )
    };
    let others = bodies(false);
    for body in bodies(true) {
        let is_spared = reach.spares_shared
            && (others.contains(&body) || !repository.catalog().crawls_with_body(&body)?.is_empty());
        if !is_spared {
            reach.add_cid(&as_raw(&body))?;
        }
    }
    Ok(unstored)
}

/// Takes the bodies of all obeyed tombstones out of the crawls' segments. It waits for no crawl.
pub(crate) fn clear_unstored(repository: &Repository) -> Result<()> {
    let rule_set = repository.access.rule_set();
    let ids = rule_set.obeyed.iter().filter(|(_, it)| !it.content.bodies.is_empty()).flat_map(|(id, _)| id.0);
    let ids = Vec::from_iter(ids);
    if ids.is_empty() {
        return Ok(());
    }
    let state = Digest::of(&ids).to_string();
    for folder in job_folders(repository.store.folder())? {
        let (marker, mut unstored) = (folder.join(CLEARED_FILE), Unstored::default());
        if state_file::read_bytes(&marker)?.is_some_and(|it| it == state.as_bytes()) {
            continue;
        }
        if !unstored.add_job(&folder, None)? {
            request_storing(&folder, &state)?;
            continue;
        }
        let (bodies, _locks) = (erased_bodies(repository), std::mem::take(&mut unstored.locks));
        unstored.mark_bodies(|body| bodies.contains(body));
        unstored.erase()?;
        state_file::write_bytes(&marker, state.as_bytes())?;
    }
    Ok(())
}

pub(crate) fn erased_bodies(repository: &Repository) -> HashSet<Digest> {
    repository.access.rule_set().obeyed.values().flat_map(|it| it.content.bodies.iter().copied()).collect()
}

/// Has the running crawls store what they have fetched so far. The caller must not be the writer.
pub(crate) fn wait_for_running_crawls(context: &Context) -> Result<()> {
    let (start, timeout) = (Instant::now(), context.timeout.unwrap_or(STORING_TIME));
    for folder in job_folders(&context.folder)? {
        let Some((_, last)) = segments_in(&folder)?.pop() else { continue };
        let is_waiting = || {
            Ok::<_, Error>(last.try_exists().context("find", &last)? && lock_if_stopped(&folder)?.is_none())
        };
        if is_waiting()? {
            request_storing(&folder, &Time::now().to_string())?;
        }
        while is_waiting()? {
            if start.elapsed() > timeout {
                return Err(NodeError::CrawlRefused.because(format!(
                    "a running crawl has not stored {} after {timeout:?}; stop it, and run the command again",
                    last.display()
                )));
            }
            std::thread::sleep(POLL);
        }
    }
    Ok(())
}

fn job_folders(repository: &Path) -> Result<Vec<PathBuf>> {
    let folder = repository.join(CRAWLS_FOLDER);
    Ok(durable::names_in(&folder)?.iter().map(|name| folder.join(name)).filter(|it| it.is_dir()).collect())
}

/// `None` too if the crawl has just finished, and removed its folder.
fn lock_if_stopped(folder: &Path) -> Result<Option<File>> {
    match try_lock(folder) {
        Err(_) if !folder.exists() => Ok(None),
        lock => lock,
    }
}

fn request_storing(folder: &Path, occasion: &str) -> Result<()> {
    let path = folder.join(STORE_REQUEST);
    if state_file::read_bytes(&path)?.is_some_and(|it| it == occasion.as_bytes()) {
        return Ok(());
    }
    match fs::write(&path, occasion) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        written => Ok(written.context("write", &path)?),
    }
}
