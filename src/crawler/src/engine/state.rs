//! The state of a running job, behind one lock, and how URLs enter and leave the frontier.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use url::Url;
use warchain_common::{Error, Result, Time};
use warchain_formats::keys::PublicKey;

use crate::extract::DuplicateCounts;
use crate::frontier::{
    Entry, Frontier, Hosts, LogEntry, MAX_BACKOFF, Queue, Stage, Visit, is_confirmed_session,
};
use crate::job::DEFAULT_DEPTH;
use crate::link::{Link, MAX_URL_BYTES, Role, UrlKey, host_of, is_dweb};
use crate::peers::Membership;
use crate::report::Report;
use crate::scope::Scope;
use crate::segments::Segments;
use crate::{CrawlProblem, Job, SkipReason};

const MAX_RECENT_KEYS: usize = 1 << 19;
/// A new page's rank is its depth, followed by a serial number of this many bits.
const SERIAL_BITS: u32 = 40;

/// A running job, shared between its threads and the handler of peers' messages.
pub struct CrawlHandle {
    pub(crate) state: Mutex<CrawlState>,
    /// Signalled when there may be a new task.
    pub(crate) work: Condvar,
}

pub(crate) struct CrawlState {
    pub job: Arc<Job>,
    pub frontier: Frontier,
    pub scope: Scope,
    pub hosts: Hosts,
    pub segments: Segments,
    pub duplicate_counts: DuplicateCounts,
    pub report: Report,
    pub membership: Option<Membership>,
    /// How many tasks are running.
    pub active: usize,
    /// Stored URLs, which are done when peers have received the log up to this position.
    pub announcing: VecDeque<(u64, Vec<UrlKey>)>,
    /// The first failure of any thread, which ends the run.
    pub failure: Option<Error>,
    /// A cache of the depths of recently seen URLs, since most links lead to those.
    recently_seen: HashMap<UrlKey, u32>,
    serial: u64,
}

impl CrawlState {
    pub fn open(job: Arc<Job>, folder: &Path, membership: Option<Membership>) -> Result<Self> {
        let (scope, frontier) = (Scope::of(&job)?, Frontier::open(&folder.join("frontier"))?);
        let (segments, mut report) =
            (Segments::recover(folder, &frontier)?, Report::new(&job, frontier.get_meta("summary")?)?);
        report.summary.stats.skipped = frontier.count_skips()?;
        let (hosts, duplicate_counts, active, announcing, failure, recently_seen, serial) =
            Default::default();
        let mut state = Self {
            job,
            frontier,
            scope,
            hosts,
            segments,
            duplicate_counts,
            report,
            membership,
            active,
            announcing,
            failure,
            recently_seen,
            serial,
        };
        state.frontier.keys().try_for_each(|key| state.restore(key?))?;
        if state.membership.is_some() {
            for key in state.frontier.keys() {
                let (key, entry) = key.and_then(|key| Ok((key, state.frontier.require_entry(&key)?)))?;
                for peer in entry.done_by {
                    state.log_for_peers(key, &entry.link, Some(peer))?;
                }
            }
        }
        let known = state.hosts.all.values().map(|host| host.known).sum::<u64>();
        state.report.notices.extend((known > 0).then(|| {
            format!("going on with an unfinished crawl that knows {known} URLs; --restart begins anew")
        }));
        for url in state.job.seed_urls()? {
            state.admit(UrlKey::of(&url), Link::seed(url))?;
        }
        Ok(state)
    }

    fn restore(&mut self, key: UrlKey) -> Result<()> {
        let mut entry = self.frontier.require_entry(&key)?;
        self.register(key, &entry.link)?;
        let host = self.hosts.get(host_of(&entry.link.url));
        if entry.change_rate.is_some() {
            host.mark_responded(&entry.link.url);
        }
        match entry.stage {
            Stage::Waiting(queue, rank) => {
                self.serial =
                    self.serial.max(if queue == Queue::Recrawl { 0 } else { rank % (1 << SERIAL_BITS) });
                self.put_in_queue(&key, &entry)
            }
            Stage::Written { segment, end } if self.segments.has_kept(&self.frontier, segment, end)? => {
                host.unannounced += 1;
                self.segments.unstored.entry(segment).or_default().push(key);
                Ok(())
            }
            Stage::Written { .. } => self.queue_last(&key, &mut entry),
            Stage::Done => Ok(()),
        }
    }

    fn register(&mut self, key: UrlKey, link: &Link) -> Result<()> {
        let name = host_of(&link.url);
        let host = self.hosts.get(name);
        host.known += 1;
        if host.known == 1 {
            host.is_ours = self.membership.as_ref().is_none_or(|membership| membership.is_ours(name));
            self.obey_retry_after(name)?;
        }
        if link.is_seed {
            self.scope.add_seed(&link.url);
        }
        self.log_for_peers(key, link, None)
    }

    /// Appends to the log for peers, if the job is shared.
    pub fn log_for_peers(&mut self, key: UrlKey, link: &Link, done_by: Option<PublicKey>) -> Result<()> {
        let Some(_) = self.membership else { return Ok(()) };
        let host = (!link.is_seed).then(|| host_of(&link.url).to_owned());
        self.frontier.append_log(&LogEntry { key, host, done_by })
    }

    /// Whether [`CrawlState::admit`] would certainly ignore a link of this depth.
    pub fn is_recently_seen(&self, key: &UrlKey, depth: u32) -> bool {
        self.recently_seen.get(key).is_some_and(|known| *known <= depth || self.job.depth >= DEFAULT_DEPTH)
    }

    /// Queues a link that is in scope, unless it is known or a limit is reached.
    pub fn admit(&mut self, key: UrlKey, link: Link) -> Result<()> {
        if self.recently_seen.len() >= MAX_RECENT_KEYS {
            self.recently_seen.clear();
        }
        if let Some(entry) = self.frontier.entry(&key)? {
            self.recently_seen.insert(key, entry.link.depth.min(link.depth));
            return self.update_known(key, entry, &link);
        }
        if self.is_other_session(&link)? {
            return self.skip(key, &link, SkipReason::Session).map(drop);
        }
        self.recently_seen.insert(key, link.depth);
        self.unskip(&key)?;
        let (max, known) = (self.job.max_host_urls, self.hosts.get(host_of(&link.url)).known);
        if link.via.is_some() && link.url.as_str().len() > MAX_URL_BYTES {
            let reason = format!("the URL has more than {MAX_URL_BYTES} bytes");
            return self.report.problem(&link, CrawlProblem::Trap, &reason);
        } else if link.via.is_some() && known >= max {
            let reason = format!("its host's queue has taken {max} URLs; see --max-host-urls");
            return self.report.problem(&link, CrawlProblem::Limit, &reason);
        }
        self.register(key, &link)?;
        self.queue_last(&key, &mut Entry::new(link))
    }

    /// Whether a link leads to a captured page under another session id. A redirect's target is still fetched, since
    /// replay needs it. A watch is the exception: it would gain a URL in every round.
    pub fn is_other_session(&self, link: &Link) -> Result<bool> {
        Ok(!link.is_seed
            && (link.redirect_chain.is_empty() || self.job.watch)
            && is_confirmed_session(&self.frontier, &link.url)?)
    }

    /// Updates a known URL that turns out to be a seed's new address, or to have a shorter path. Hosts respond at
    /// different speeds, so that path may be found late. Under a depth limit its links must then be followed again.
    fn update_known(&mut self, key: UrlKey, mut entry: Entry, link: &Link) -> Result<()> {
        let is_nearer = link.depth < entry.link.depth && self.job.depth < DEFAULT_DEPTH;
        let is_newly_named = self.job.watch && link.is_named() && !entry.link.is_named();
        if !is_nearer && !is_newly_named && (entry.link.is_seed || !link.is_seed) {
            return Ok(());
        }
        if link.is_named() {
            entry.link.role = Role::Page;
        }
        (entry.link.depth, entry.link.is_seed) =
            (entry.link.depth.min(link.depth), entry.link.is_seed || link.is_seed);
        if link.is_seed {
            self.scope.add_seed(&link.url);
        }
        self.log_for_peers(key, &entry.link, None)?;
        match entry.link.role {
            Role::Embed => self.frontier.save(&key, &entry),
            _ => self.fetch_again(key, entry),
        }
    }

    /// Saves an entry, and queues it unless it is waiting anyway.
    pub fn fetch_again(&mut self, key: UrlKey, mut entry: Entry) -> Result<()> {
        match entry.stage {
            Stage::Waiting(..) => return self.frontier.save(&key, &entry),
            Stage::Written { .. } => self.hosts.get(host_of(&entry.link.url)).unannounced -= 1,
            Stage::Done => entry.done_by.clear(),
        }
        self.queue_last(&key, &mut entry)
    }

    /// Puts an entry at the end of its queue.
    pub fn queue_last(&mut self, key: &UrlKey, entry: &mut Entry) -> Result<()> {
        self.serial += 1;
        let Link { role, is_seed, redirect_chain, depth, .. } = &entry.link;
        entry.stage =
            if entry.attempts == 0 && (*is_seed || !redirect_chain.is_empty() || *role == Role::Embed) {
                Stage::Waiting(Queue::Urgent, self.serial)
            } else {
                Stage::Waiting(Queue::New, u64::from(*depth).min(1 << 20) << SERIAL_BITS | self.serial)
            };
        self.frontier.save(key, entry).and_then(|()| self.put_in_queue(key, entry))
    }

    pub fn queue_recrawl(&mut self, key: &UrlKey, entry: &mut Entry, due: Time) -> Result<()> {
        entry.stage = Stage::Waiting(Queue::Recrawl, due.0.unsigned_abs());
        self.frontier.save(key, entry).and_then(|()| self.put_in_queue(key, entry))
    }

    fn put_in_queue(&mut self, key: &UrlKey, entry: &Entry) -> Result<()> {
        let name = host_of(&entry.link.url);
        self.hosts.get(name).waiting += u64::from(!matches!(entry.stage, Stage::Waiting(Queue::Recrawl, _)));
        self.hosts.wake(name, Instant::now());
        self.frontier.enqueue(key, entry)
    }

    /// Returns whether it was in the queue, and not being fetched.
    pub fn take_from_queue(&mut self, key: &UrlKey, entry: &Entry) -> Result<bool> {
        let was_queued = self.frontier.dequeue(key, entry)?;
        let is_counted = was_queued && !matches!(entry.stage, Stage::Waiting(Queue::Recrawl, _));
        self.hosts.get(host_of(&entry.link.url)).waiting -= u64::from(is_counted);
        Ok(was_queued)
    }

    /// Marks a URL as done, or schedules its recrawl. It must be dequeued, and have no unstored records.
    pub fn mark_done(&mut self, key: UrlKey, mut entry: Entry) -> Result<()> {
        (entry.attempts, entry.may_be_edited) = (0, false);
        let success = entry.last_visit.as_ref().filter(|visit| visit.failure.is_none());
        entry.last_success = success.map(|visit| visit.time).or(entry.last_success);
        let usual = self.job.interval;
        let is_watched = self.job.watch && (entry.link.url.scheme() != "ipfs" || entry.change_rate.is_none());
        if is_watched {
            let learned = entry.change_rate.map_or(usual, |change_rate| change_rate.interval(usual));
            // Seeds are never fetched less often than the job's interval, since new pages and IPNS versions are found
            // through them.
            let interval = if entry.link.is_named() { learned.min(usual) } else { learned };
            return self.queue_recrawl(&key, &mut entry, Time::now().plus(interval));
        }
        if let Some(own) =
            self.membership.as_ref().map(|it| it.own).filter(|own| !entry.done_by.contains(own))
        {
            entry.done_by.push(own);
            self.log_for_peers(key, &entry.link, Some(own))?;
        }
        self.frontier.save(&key, &Entry { stage: Stage::Done, ..entry })
    }

    /// Finishes the stored URLs whose outlinks have reached the peers. If this peer is lost afterwards, no other needs
    /// to fetch them again.
    pub fn announce(&mut self) -> Result<()> {
        let delivered = self.membership.as_ref().map_or(u64::MAX, Membership::delivered);
        while let Some((_, keys)) = self.announcing.pop_front_if(|(position, _)| *position <= delivered) {
            for key in keys {
                let entry = self.frontier.require_entry(&key)?;
                if matches!(entry.stage, Stage::Written { segment, .. } if !self.segments.unstored.contains_key(&segment))
                {
                    self.hosts.get(host_of(&entry.link.url)).unannounced -= 1;
                    self.mark_done(key, entry)?;
                }
            }
        }
        Ok(())
    }

    /// The politeness delay. With several witnesses each waits longer, so that together they keep one crawler's rate.
    pub fn politeness_delay(&mut self, url: &Url) -> Duration {
        let delay = self.hosts.get(host_of(url)).crawl_delay().max(self.job.delay);
        if is_dweb(url) { Duration::ZERO } else { delay * self.job.witnesses as u32 }
    }

    /// Reports a dequeued URL that will have no capture, and finishes it.
    pub fn mark_failed(
        &mut self,
        key: UrlKey,
        mut entry: Entry,
        cause: CrawlProblem,
        reason: &str,
    ) -> Result<()> {
        entry.last_visit = self.job.watch.then(|| Visit {
            time: Time::now(),
            failure: Some(reason.to_owned()),
            location: None,
        });
        if entry.link.role != Role::GuessedSitemap {
            self.report.summary.has_missed_seed |=
                entry.link.is_seed && ![CrawlProblem::Limit, CrawlProblem::Seen].contains(&cause);
            self.report.problem(&entry.link, cause, reason)?;
        }
        self.mark_done(key, entry)
    }

    /// Obeys a host's last Retry-After, even one from an earlier run.
    pub fn obey_retry_after(&mut self, name: &str) -> Result<()> {
        let (until, now, host) =
            (self.frontier.get_meta::<Time>(&format!("rest {name}"))?, Time::now(), self.hosts.get(name));
        let pause = until.max(now).distance(now);
        host.pause(pause);
        if !self.job.watch && pause > MAX_BACKOFF {
            host.is_suspended = true;
            let until = until.whole_seconds();
            self.report
                .notices
                .push(format!("{name} is left for a later run: it asks for a rest until {until}"));
        }
        Ok(())
    }

    pub fn has_nothing_to_fetch(&self) -> bool {
        self.active == 0 && self.hosts.next_due().is_none()
    }

    /// Keeps the first error, for the run to end with.
    pub fn record_failure(&mut self, outcome: Result<()>) {
        self.failure = self.failure.take().or(outcome.err());
    }
}
