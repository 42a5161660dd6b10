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
use super::state::{Desk, State};
use super::visit::Visitor;
use crate::cookies::jar::Jar;
use crate::fetch::http::Web;
use crate::link::{Key, is_dweb};
use crate::peers::membership::{Phase, Sharing};
use crate::scope::Scope;
use crate::segments::{self, Extent};
use crate::{Archive, Fetcher, Job, PossibleEdit, Post, Tally};

const TICK: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(200);
/// A crash loses at most about this much work.
const SYNC_GAP: Duration = Duration::from_secs(1);
/// A segment is stored when its age is a twentieth of the run's, within these bounds. A shared job stores early, since
/// whatever a lost peer had not stored is fetched again.
const YOUNGEST_SEGMENT: Duration = Duration::from_secs(10);
const YOUNGEST_SHARED_SEGMENT: Duration = Duration::from_millis(200);
const OLDEST_SEGMENT: Duration = Duration::from_secs(300);

pub struct Surroundings<'a> {
    pub archive: &'a dyn Archive,
    pub dweb: &'a dyn Fetcher,
    pub post: Option<&'a dyn Post>,
    pub observer: &'a dyn Observer,
    pub should_stop: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    NothingLeft,
    OutOfTime,
    Stopped,
}

pub struct Outcome {
    pub ending: Ending,
    pub tally: Tally,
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
    desk: Arc<Desk>,
    web: Web,
    is_stopping: Arc<AtomicBool>,
}

impl Crawler {
    /// Refuses a job that cannot run. Its only network traffic is DNS.
    pub fn check(job: &Job) -> Result<()> {
        job.check()?;
        Scope::of(job)?;
        let web = Web::new(job, Arc::default())?;
        // Further seeds are checked when they are fetched.
        job.seed_urls()?
            .iter()
            .filter(|url| !job.allow_private && !is_dweb(url))
            .take(16)
            .try_for_each(|url| web.require_allowed(url))
    }

    /// Resumes from `folder`, which the caller has locked. A shared job needs `key`.
    pub fn open(job: &Job, folder: &Path, key: Option<PublicKey>) -> Result<Self> {
        let sharing =
            job.name.as_ref().zip(key).map(|(name, key)| Sharing::new(job, name, key)).transpose()?;
        let (job, is_stopping) = (Arc::new(job.clone()), Arc::<AtomicBool>::default());
        let desk =
            Desk { state: State::open(job.clone(), folder, sharing)?.into(), work: Condvar::new() }.into();
        Ok(Self { web: Web::new(&job, is_stopping.clone())?, job, folder: folder.into(), desk, is_stopping })
    }

    pub fn desk(&self) -> Arc<Desk> {
        self.desk.clone()
    }

    pub fn run(self, surroundings: &Surroundings) -> Result<Outcome> {
        let Surroundings { archive, dweb, post, observer, .. } = *surroundings;
        let (jar, farewell) = (Mutex::new(Jar::default()), Mutex::new(None));
        let (job, desk, is_stopping) = (&*self.job, &*self.desk, &*self.is_stopping);
        let visitor = Visitor {
            job,
            desk,
            jar: &jar,
            web: &self.web,
            dweb,
            archive,
            folder: &self.folder,
            is_stopping,
        };
        let (noted, is_fetched) = (|outcome| desk.state.lock().note_failure(outcome), AtomicBool::new(false));

        let ending = thread::scope(|scope| {
            let workers =
                Vec::from_iter((0..job.connections).map(|_| scope.spawn(|| noted(self.work(&visitor)))));
            let storer = scope.spawn(|| noted(self.keep_storing(archive, &is_fetched)));
            let postman = post.map(|post| scope.spawn(|| noted(desk.correspond(post, || *farewell.lock()))));
            let ending = self.steer(surroundings).unwrap_or_else(|error| {
                noted(Err(error));
                Ending::Stopped
            });
            is_stopping.store(true, Relaxed);
            desk.work.notify_all();
            workers.into_iter().for_each(parallel::joined);
            is_fetched.store(true, Relaxed);
            parallel::joined(storer);
            *farewell.lock() =
                Some(if ending == Ending::NothingLeft { Phase::Finished } else { Phase::Leaving });
            postman.into_iter().for_each(parallel::joined);
            ending
        });

        noted(self.sync(None));
        let mut state = desk.state.lock();
        state.report.notices.drain(..).for_each(|notice| observer.notice(&notice));
        state.failure.take().map_or(Ok(()), Err)?;
        let (summary, peers) =
            (&state.report.summary, state.sharing.as_ref().map_or(1, |it| it.members.len() + 1));
        let (tally, has_missed_seed, warnings) =
            (summary.tally.clone(), summary.has_missed_seed, summary.warnings());
        Ok(Outcome { ending, tally, left: state.hosts.waiting(), has_missed_seed, peers, warnings })
    }

    fn work(&self, visitor: &Visitor) -> Result<()> {
        let mut state = self.desk.state.lock();
        while !self.is_stopping.load(Relaxed) && state.failure.is_none() {
            let Some(task) = next_task(&mut state)? else {
                let latest = Instant::now() + LONGEST_WAIT;
                let until = state
                    .hosts
                    .next_due()
                    .filter(|_| !state.segments.is_overfull())
                    .map_or(latest, |due| due.min(latest));
                self.desk.work.wait_until(&mut state, until);
                continue;
            };
            self.desk.work.notify_one();
            let outcome = MutexGuard::unlocked(&mut state, || visitor.carry_out(&task));
            let finished = if state.failure.is_none() { finish(&mut state, task, outcome) } else { Ok(()) };
            // Under the lock, so that nothing is added to a segment after a torn record.
            state.note_failure(finished);
        }
        Ok(())
    }

    fn steer(&self, Surroundings { observer, should_stop, .. }: &Surroundings) -> Result<Ending> {
        let (start, mut synced_at, mut shown_at) = (Instant::now(), Instant::now(), Instant::now());
        loop {
            let mut state = self.desk.state.lock();
            let is_over = state
                .sharing
                .as_ref()
                .map_or(!self.job.watch && state.has_nothing_to_fetch(), |it| it.is_finished);
            let (notices, has_failed) = (std::mem::take(&mut state.report.notices), state.failure.is_some());
            let progress = (shown_at.elapsed() >= LONGEST_WAIT).then(|| progress(&state));
            let extent = state.segments.open_extent();
            drop(state);

            notices.iter().for_each(|notice| observer.notice(notice));
            if let Some((task, done, total)) = progress {
                observer.advance(&task, done, total);
                shown_at = Instant::now();
            }
            if has_failed || should_stop() {
                return Ok(Ending::Stopped);
            } else if is_over {
                return Ok(Ending::NothingLeft);
            } else if self.job.max_time.is_some_and(|most| start.elapsed() >= most) {
                return Ok(Ending::OutOfTime);
            } else if synced_at.elapsed() >= SYNC_GAP {
                self.sync(extent)?;
                synced_at = Instant::now();
            }
            thread::sleep(TICK);
        }
    }

    /// Syncs the start of a segment, and then the frontier that refers to it.
    fn sync(&self, extent: Option<Extent>) -> Result<()> {
        extent.iter().try_for_each(Extent::sync)?;
        let mut state = self.desk.state.lock();
        extent.iter().try_for_each(|extent| segments::note_synced(&state.frontier, extent))?;
        state.frontier.set_note("summary", &state.report.summary)?;
        state.report.flush()?;
        let flush = state.frontier.flusher();
        drop(state);
        flush()
    }

    fn keep_storing(&self, archive: &dyn Archive, is_fetched: &AtomicBool) -> Result<()> {
        let (start, job) = (Instant::now(), &self.job);
        let youngest = if job.name.is_some() { YOUNGEST_SHARED_SEGMENT } else { YOUNGEST_SEGMENT };
        // A watched page is fetched again only after it is stored.
        let oldest =
            if job.watch { (job.interval / 16).clamp(LONGEST_WAIT, OLDEST_SEGMENT) } else { OLDEST_SEGMENT };
        loop {
            let is_last = is_fetched.load(Relaxed);
            let age = if is_last { Duration::ZERO } else { (start.elapsed() / 20).max(youngest).min(oldest) };
            let is_requested = archive.take_request_to_store()?;
            let mut state = self.desk.state.lock();
            if state.failure.is_some() {
                return Ok(());
            }
            state.segments.is_pressing |= is_requested;
            let closed =
                state.segments.first_closed().is_none().then(|| state.segments.close_if_due(age)).flatten();
            let first = state.segments.first_closed();
            drop(state);
            match first {
                Some(number) => self.sync(closed).and_then(|()| self.store(number, archive))?,
                None if is_last => return Ok(()),
                None => thread::sleep(TICK),
            }
        }
    }

    fn store(&self, number: u64, archive: &dyn Archive) -> Result<()> {
        let (mut state, mut suspects) = (self.desk.state.lock(), Vec::new());
        for key in state.segments.unstored.get(&number).into_iter().flatten().filter(|_| self.job.watch) {
            let entry = state.frontier.require_entry(key)?;
            let [before, after] =
                entry.session_urls.map(|it| it.unwrap_or_else(|| entry.link.url.to_string()));
            suspects.extend(entry.is_suspect.then_some(PossibleEdit {
                before,
                after,
                is_named: entry.link.is_named(),
            }));
        }
        let unaccounted = state.segments.unaccounted.remove(&number).filter(|_| self.job.watch);
        if let Some(urls) = unaccounted {
            for (url, mut page) in urls.iter().zip(PossibleEdit::all_at(urls.iter(), &self.job)) {
                page.is_named |= state.frontier.entry(&Key::of(url))?.is_some_and(|it| it.link.is_named());
                suspects.push(page);
            }
        }
        let path = state.segments.path(number);
        drop(state);
        // A synced segment is missing only if an earlier run has stored it.
        if path.try_exists().context("find", &path)? {
            tracing::debug!(segment = number, "storing a WARC segment");
            archive.store(&path, &suspects)?;
            durable::remove(&path)?;
        }
        let mut state = self.desk.state.lock();
        let stored = (state.frontier.fact_count, state.segments.unstored.remove(&number).unwrap_or_default());
        state.announcing.push_back(stored);
        self.desk.work.notify_all();
        state.announce()
    }
}

fn progress(state: &State) -> (String, u64, u64) {
    if let Some(sharing) = state.sharing.as_ref().filter(|it| !it.has_begun) {
        let (present, needed) = (sharing.members.len() + 1, state.job.peers_needed());
        return (format!("waiting for peers, {present} of {needed} here"), present as u64, needed as u64);
    }
    let (fetched, waiting) =
        (state.report.summary.tally.fetched, state.hosts.waiting() + state.active as u64);
    let task = if state.job.watch { "watching" } else { "crawling" };
    (format!("{task}, {fetched} fetched, {waiting} waiting"), fetched, fetched + waiting)
}
