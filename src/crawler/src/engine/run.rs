//! The threads of a run: the workers, one that stores segments, one for the peers, and the supervisor.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use warchain_common::{Observer, Result, parallel};
use warchain_formats::keys::PublicKey;
use warchain_store::{IoContext, durable};

use super::dispatch::next_task;
use super::results::finish;
use super::state::{CrawlHandle, CrawlState};
use super::visit::Worker;
use crate::cookies::Jar;
use crate::fetch::http::HttpClient;
use crate::link::{UrlKey, is_dweb};
use crate::peers::{Membership, Phase};
use crate::scope::Scope;
use crate::segments::{self, Extent};
use crate::{CrawlArchive, CrawlStats, Fetcher, Job, PeerTransport, PossibleEdit};

const TICK: Duration = Duration::from_millis(10);
/// A watch runs for months, and is idle for most of that time.
const WATCH_TICK: Duration = Duration::from_millis(50);
const MAX_WAIT: Duration = Duration::from_millis(200);
/// A crash loses at most about this much work.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// A segment is stored when its age is a twentieth of the run's, within these bounds. A shared job stores early, since
/// whatever a lost peer had not stored is fetched again.
const MIN_SEGMENT_AGE: Duration = Duration::from_secs(10);
const MIN_SHARED_SEGMENT_AGE: Duration = Duration::from_millis(200);
const MAX_SEGMENT_AGE: Duration = Duration::from_secs(300);

pub struct CrawlContext<'a> {
    pub archive: &'a dyn CrawlArchive,
    pub dweb: &'a dyn Fetcher,
    pub transport: Option<&'a dyn PeerTransport>,
    pub observer: &'a dyn Observer,
    pub should_stop: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Finished,
    OutOfTime,
    Stopped,
}

pub struct CrawlOutcome {
    pub stop_reason: StopReason,
    pub stats: CrawlStats,
    /// The URLs that wait for a first fetch by this peer.
    pub left: u64,
    pub has_missed_seed: bool,
    /// How many peers there were at the end.
    pub peers: usize,
    pub warnings: Vec<String>,
}

pub struct Crawler {
    job: Arc<Job>,
    folder: PathBuf,
    handle: Arc<CrawlHandle>,
    web: HttpClient,
    is_stopping: Arc<AtomicBool>,
}

impl Crawler {
    /// Refuses a job that cannot run. Its only network traffic is DNS.
    pub fn check(job: &Job) -> Result<()> {
        job.check()?;
        Scope::of(job)?;
        let web = HttpClient::new(job, Arc::default())?;
        // Further seeds are checked when they are fetched.
        job.seed_urls()?
            .iter()
            .filter(|url| !job.allow_private && !is_dweb(url))
            .take(16)
            .try_for_each(|url| web.require_allowed(url))
    }

    /// Resumes from `folder`, which the caller has locked. A shared job needs `key`.
    pub fn open(job: &Job, folder: &Path, key: Option<PublicKey>) -> Result<Self> {
        let membership =
            job.name.as_ref().zip(key).map(|(name, key)| Membership::new(job, name, key)).transpose()?;
        let (job, is_stopping) = (Arc::new(job.clone()), Arc::<AtomicBool>::default());
        let state = CrawlState::open(job.clone(), folder, membership)?.into();
        let handle = CrawlHandle { state, work: Condvar::new() }.into();
        let web = HttpClient::new(&job, is_stopping.clone())?;
        Ok(Self { web, job, folder: folder.into(), handle, is_stopping })
    }

    pub fn handle(&self) -> Arc<CrawlHandle> {
        self.handle.clone()
    }

    pub fn run(self, context: &CrawlContext) -> Result<CrawlOutcome> {
        let CrawlContext { archive, dweb, transport, observer, .. } = *context;
        let (jar, final_phase) = (Mutex::new(Jar::default()), Mutex::new(None));
        let Self { job, folder, handle, web, is_stopping } = &self;
        let worker = Worker { job, handle, jar: &jar, web, dweb, archive, folder, is_stopping };
        let (record, is_fetched) =
            (|outcome| handle.state.lock().record_failure(outcome), AtomicBool::new(false));

        let stop_reason = thread::scope(|scope| {
            let workers =
                Vec::from_iter((0..job.connections).map(|_| scope.spawn(|| record(self.work(&worker)))));
            let storer = scope.spawn(|| record(self.store_segments(archive, &is_fetched)));
            let peer_sync = transport.map(|transport| {
                scope.spawn(|| record(handle.sync_with_peers(transport, || *final_phase.lock())))
            });
            let stop_reason = self.supervise(context).unwrap_or_else(|error| {
                record(Err(error));
                StopReason::Stopped
            });
            is_stopping.store(true, Relaxed);
            handle.work.notify_all();
            workers.into_iter().for_each(parallel::joined);
            is_fetched.store(true, Relaxed);
            parallel::joined(storer);
            *final_phase.lock() =
                Some(if stop_reason == StopReason::Finished { Phase::Finished } else { Phase::Leaving });
            peer_sync.into_iter().for_each(parallel::joined);
            stop_reason
        });

        record(self.checkpoint(None));
        let mut state = handle.state.lock();
        state.report.notices.drain(..).for_each(|notice| observer.notice(&notice));
        state.failure.take().map_or(Ok(()), Err)?;
        let (summary, peers) =
            (&state.report.summary, state.membership.as_ref().map_or(1, |it| it.members.len() + 1));
        let (stats, has_missed_seed, warnings) =
            (summary.stats.clone(), summary.has_missed_seed, summary.warnings());
        Ok(CrawlOutcome { stop_reason, stats, left: state.hosts.waiting(), has_missed_seed, peers, warnings })
    }

    fn tick(&self) -> Duration {
        if self.job.watch { WATCH_TICK } else { TICK }
    }

    fn work(&self, worker: &Worker) -> Result<()> {
        let mut state = self.handle.state.lock();
        while !self.is_stopping.load(Relaxed) && state.failure.is_none() {
            let Some(task) = next_task(&mut state)? else {
                let latest = Instant::now() + MAX_WAIT;
                let due = state.hosts.next_due().filter(|_| !state.segments.is_overfull());
                self.handle.work.wait_until(&mut state, due.map_or(latest, |due| due.min(latest)));
                continue;
            };
            self.handle.work.notify_one();
            let outcome = MutexGuard::unlocked(&mut state, || worker.run_task(&task));
            let finished = if state.failure.is_none() { finish(&mut state, task, outcome) } else { Ok(()) };
            // Under the lock, so that nothing is added to a segment after a torn record.
            state.record_failure(finished);
        }
        Ok(())
    }

    fn supervise(&self, CrawlContext { observer, should_stop, .. }: &CrawlContext) -> Result<StopReason> {
        let (start, mut synced_at, mut shown_at) = (Instant::now(), Instant::now(), Instant::now());
        loop {
            let mut state = self.handle.state.lock();
            let is_idle = !self.job.watch && state.has_nothing_to_fetch();
            let is_over = state.membership.as_ref().map_or(is_idle, |it| it.is_finished);
            let (notices, has_failed) = (std::mem::take(&mut state.report.notices), state.failure.is_some());
            let progress = (shown_at.elapsed() >= MAX_WAIT).then(|| progress(&state));
            let extent = state.segments.open_extent();
            drop(state);

            notices.iter().for_each(|notice| observer.notice(notice));
            if let Some((task, done, total)) = progress {
                observer.advance(&task, done, total);
                shown_at = Instant::now();
            }
            if has_failed || should_stop() {
                return Ok(StopReason::Stopped);
            } else if is_over {
                return Ok(StopReason::Finished);
            } else if self.job.max_time.is_some_and(|max| start.elapsed() >= max) {
                return Ok(StopReason::OutOfTime);
            } else if synced_at.elapsed() >= CHECKPOINT_INTERVAL {
                self.checkpoint(extent)?;
                synced_at = Instant::now();
            }
            thread::sleep(self.tick());
        }
    }

    /// Syncs the start of a segment, and then the frontier that refers to it.
    fn checkpoint(&self, extent: Option<Extent>) -> Result<()> {
        extent.iter().try_for_each(Extent::sync)?;
        let mut state = self.handle.state.lock();
        extent.iter().try_for_each(|extent| segments::record_synced(&state.frontier, extent))?;
        state.frontier.set_meta("summary", &state.report.summary)?;
        state.report.flush()?;
        let flush = state.frontier.flusher();
        drop(state);
        flush()
    }

    fn store_segments(&self, archive: &dyn CrawlArchive, is_fetched: &AtomicBool) -> Result<()> {
        let (start, job) = (Instant::now(), &self.job);
        let youngest = if job.name.is_some() { MIN_SHARED_SEGMENT_AGE } else { MIN_SEGMENT_AGE };
        // A watched page is fetched again only after it is stored.
        let oldest =
            if job.watch { (job.interval / 16).clamp(MAX_WAIT, MAX_SEGMENT_AGE) } else { MAX_SEGMENT_AGE };
        loop {
            let is_last = is_fetched.load(Relaxed);
            let age = if is_last { Duration::ZERO } else { (start.elapsed() / 20).max(youngest).min(oldest) };
            let is_requested = archive.take_request_to_store()?;
            let mut state = self.handle.state.lock();
            if state.failure.is_some() {
                return Ok(());
            }
            state.segments.is_urgent |= is_requested;
            let closed =
                state.segments.first_closed().is_none().then(|| state.segments.close_if_due(age)).flatten();
            let first = state.segments.first_closed();
            drop(state);
            match first {
                Some(number) => self.checkpoint(closed).and_then(|()| self.store(number, archive))?,
                None if is_last => return Ok(()),
                None => thread::sleep(self.tick()),
            }
        }
    }

    fn store(&self, number: u64, archive: &dyn CrawlArchive) -> Result<()> {
        let (mut state, mut possible_edits) = (self.handle.state.lock(), Vec::new());
        for key in state.segments.unstored.get(&number).into_iter().flatten().filter(|_| self.job.watch) {
            let entry = state.frontier.require_entry(key)?;
            let [before, after] =
                entry.session_urls.map(|it| it.unwrap_or_else(|| entry.link.url.to_string()));
            let is_named = entry.link.is_named();
            possible_edits.extend(entry.may_be_edited.then_some(PossibleEdit { before, after, is_named }));
        }
        let unaccounted = state.segments.unaccounted.remove(&number).filter(|_| self.job.watch);
        if let Some(urls) = unaccounted {
            for (url, mut page) in urls.iter().zip(PossibleEdit::all_at(urls.iter(), &self.job)) {
                page.is_named |= state.frontier.entry(&UrlKey::of(url))?.is_some_and(|it| it.link.is_named());
                possible_edits.push(page);
            }
        }
        let path = state.segments.path(number);
        drop(state);
        // A synced segment is missing only if an earlier run has stored it.
        if path.try_exists().context("find", &path)? {
            tracing::debug!(segment = number, "storing a WARC segment");
            archive.store(&path, &possible_edits)?;
            durable::remove(&path)?;
        }
        let mut state = self.handle.state.lock();
        let stored = (state.frontier.log_length, state.segments.unstored.remove(&number).unwrap_or_default());
        state.announcing.push_back(stored);
        self.handle.work.notify_all();
        state.announce()
    }
}

fn progress(state: &CrawlState) -> (String, u64, u64) {
    if let Some(membership) = state.membership.as_ref().filter(|it| !it.has_begun) {
        let (present, needed) = (membership.members.len() + 1, state.job.peers_needed());
        return (format!("waiting for peers, {present} of {needed} here"), present as u64, needed as u64);
    }
    let (fetched, waiting) =
        (state.report.summary.stats.fetched, state.hosts.waiting() + state.active as u64);
    let task = if state.job.watch { "watching" } else { "crawling" };
    (format!("{task}, {fetched} fetched, {waiting} waiting"), fetched, fetched + waiting)
}
