//! All that a running job knows, behind one lock, and how a URL enters and leaves its queue.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use warchain_common::{Error, Result, Time};

use crate::frontier::{Entry, Fact, Frontier, Lane, Stage};
use crate::hosts::Hosts;
use crate::link::{Key, Link, Role, host_of};
use crate::report::Report;
use crate::scope::Scope;
use crate::segments::Segments;
use crate::sharing::Sharing;
use crate::traps::{MAX_URL_BYTES, Staleness};
use crate::{Cause, Job, Skip};

const MAX_REMEMBERED_KEYS: usize = 1 << 19;
/// In the rank of a new page, the bits below its depth.
const SERIAL_BITS: u32 = 40;

/// A running job, as its threads and its peers' letters reach it.
pub struct Desk {
    pub(crate) state: Mutex<State>,
    /// Rings when a worker may find a task.
    pub(crate) work: Condvar,
}

pub(crate) struct State {
    pub job: Arc<Job>,
    pub frontier: Frontier,
    pub scope: Scope,
    pub hosts: Hosts,
    pub segments: Segments,
    pub staleness: Staleness,
    pub report: Report,
    pub sharing: Option<Sharing>,
    /// The tasks that are under way.
    pub active: usize,
    /// Stored URLs, which are done once peers have all facts before this position.
    pub announcing: VecDeque<(u64, Vec<Key>)>,
    /// The first failure of any thread, which ends the run.
    pub failure: Option<Error>,
    /// The depths of URLs that were met lately, since most links are to those.
    remembered: HashMap<Key, u32>,
    serial: u64,
}

impl State {
    pub fn open(job: Arc<Job>, folder: &Path, sharing: Option<Sharing>) -> Result<Self> {
        let (scope, frontier) = (Scope::of(&job)?, Frontier::open(&folder.join("frontier"))?);
        let (segments, mut report) =
            (Segments::recover(folder, &frontier)?, Report::new(&job, frontier.note("summary")?)?);
        report.summary.tally.skipped = frontier.count_skips()?;
        let (hosts, staleness, active, announcing, failure, remembered, serial) = Default::default();
        let mut state = Self {
            job,
            frontier,
            scope,
            hosts,
            segments,
            staleness,
            report,
            sharing,
            active,
            announcing,
            failure,
            remembered,
            serial,
        };
        state.frontier.keys().try_for_each(|key| state.restore(key?))?;
        if state.sharing.is_some() {
            for key in state.frontier.keys() {
                let (key, entry) = key.and_then(|key| Ok((key, state.frontier.require_entry(&key)?)))?;
                entry.done_by.iter().try_for_each(|peer| state.tell(key, &entry.link, Some(*peer)))?;
            }
        }
        let known = state.hosts.all.values().map(|host| host.known).sum::<u64>();
        state.report.notices.extend((known > 0).then(|| {
            format!("going on with an unfinished crawl that knows {known} URLs; --restart begins anew")
        }));
        state.job.seed_urls()?.into_iter().try_for_each(|url| state.admit(Key::of(&url), Link::seed(url)))?;
        Ok(state)
    }

    fn restore(&mut self, key: Key) -> Result<()> {
        let mut entry = self.frontier.require_entry(&key)?;
        self.welcome(key, &entry.link)?;
        let host = self.hosts.get(host_of(&entry.link.url));
        host.has_answered |= entry.pace.is_some();
        match entry.stage {
            Stage::Waiting(lane, rank) => {
                self.serial =
                    self.serial.max(if lane == Lane::Again { 0 } else { rank % (1 << SERIAL_BITS) });
                self.put_in_queue(&key, &entry)
            }
            Stage::Written { segment, end } if self.segments.has_kept(&self.frontier, segment, end)? => {
                host.unannounced += 1;
                self.segments.unstored.entry(segment).or_default().push(key);
                Ok(())
            }
            Stage::Written { .. } => self.queue_anew(&key, &mut entry),
            Stage::Done => Ok(()),
        }
    }

    fn welcome(&mut self, key: Key, link: &Link) -> Result<()> {
        let name = host_of(&link.url);
        let host = self.hosts.get(name);
        host.known += 1;
        if host.known == 1 {
            host.is_ours = self.sharing.as_ref().is_none_or(|sharing| sharing.is_ours(name));
            self.grant_rest(name)?;
        }
        if link.is_seed {
            self.scope.add_seed(&link.url);
        }
        self.tell(key, link, None)
    }

    /// Adds a fact for the peers, if there can be any.
    pub fn tell(
        &mut self,
        key: Key,
        link: &Link,
        done_by: Option<warchain_formats::keys::PublicKey>,
    ) -> Result<()> {
        let host = (!link.is_seed).then(|| host_of(&link.url).to_owned());
        if self.sharing.is_some() { self.frontier.add_fact(&Fact { key, host, done_by }) } else { Ok(()) }
    }

    /// Whether [`State::admit`] would surely pass over a link of this depth.
    pub fn remembers(&self, key: &Key, depth: u32) -> bool {
        self.remembered
            .get(key)
            .is_some_and(|known| *known <= depth || self.job.depth >= crate::job::DEFAULT_DEPTH)
    }

    /// Queues a link that is in scope, unless it is known or a bound is reached.
    pub fn admit(&mut self, key: Key, link: Link) -> Result<()> {
        if self.remembered.len() >= MAX_REMEMBERED_KEYS {
            self.remembered.clear();
        }
        if let Some(entry) = self.frontier.entry(&key)? {
            self.remembered.insert(key, entry.link.depth.min(link.depth));
            return self.improve(key, entry, &link);
        }
        if self.is_other_session(&link)? {
            return self.skip(key, &link, Skip::Session).map(drop);
        }
        self.remembered.insert(key, link.depth);
        self.unskip(&key)?;
        let (most, known) = (self.job.max_host_urls, self.hosts.get(host_of(&link.url)).known);
        let trap = (link.url.as_str().len() > MAX_URL_BYTES)
            .then(|| (Cause::Trap, format!("the URL has more than {MAX_URL_BYTES} bytes")));
        let full = || {
            (known >= most).then(|| {
                (Cause::Limit, format!("its host's queue has taken {most} URLs; see --max-host-urls"))
            })
        };
        if let Some((cause, reason)) = trap.or_else(full).filter(|_| link.via.is_some()) {
            return self.report.trouble(&link, cause, &reason);
        }
        self.welcome(key, &link)?;
        let (attempts, done_by, pace, is_suspect, is_dead_end, is_repeat, session_urls) = Default::default();
        self.queue_anew(
            &key,
            &mut Entry {
                link,
                stage: Stage::Done,
                attempts,
                done_by,
                pace,
                is_suspect,
                is_dead_end,
                is_repeat,
                session_urls,
            },
        )
    }

    /// Whether a link only repeats a page in another session. A redirect's target is fetched all the same,
    /// or replay would lead nowhere; but a watch would gain one more URL with each round.
    pub fn is_other_session(&self, link: &Link) -> Result<bool> {
        Ok(!link.is_seed
            && (link.trail.is_empty() || self.job.watch)
            && self.is_confirmed_session(&link.url)?)
    }

    /// A known URL may turn out to be where a seed has moved. And hosts answer out of step, so the
    /// shortest way to a page may be found late; under a limit of depth its links then count again.
    fn improve(&mut self, key: Key, mut entry: Entry, link: &Link) -> Result<()> {
        let is_nearer = link.depth < entry.link.depth && self.job.depth < crate::job::DEFAULT_DEPTH;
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
        self.tell(key, &entry.link, None)?;
        if entry.link.role == Role::Part {
            self.frontier.save(&key, &entry)
        } else {
            self.fetch_again(key, entry)
        }
    }

    /// Saves an entry, and queues it unless it is waiting anyway.
    pub fn fetch_again(&mut self, key: Key, mut entry: Entry) -> Result<()> {
        match entry.stage {
            Stage::Waiting(..) => return self.frontier.save(&key, &entry),
            Stage::Written { .. } => self.hosts.get(host_of(&entry.link.url)).unannounced -= 1,
            Stage::Done => entry.done_by.clear(),
        }
        self.queue_anew(&key, &mut entry)
    }

    /// Puts an entry at the end of its queue.
    pub fn queue_anew(&mut self, key: &Key, entry: &mut Entry) -> Result<()> {
        self.serial += 1;
        entry.stage = match entry.link.role {
            _ if entry.attempts == 0 && (entry.link.is_seed || !entry.link.trail.is_empty()) => {
                Stage::Waiting(Lane::Urgent, self.serial)
            }
            Role::Part if entry.attempts == 0 => Stage::Waiting(Lane::Urgent, self.serial),
            _ => Stage::Waiting(
                Lane::New,
                u64::from(entry.link.depth.min(1 << 20)) << SERIAL_BITS | self.serial,
            ),
        };
        self.frontier.save(key, entry).and_then(|()| self.put_in_queue(key, entry))
    }

    pub fn queue_again(&mut self, key: &Key, entry: &mut Entry, due: Time) -> Result<()> {
        entry.stage = Stage::Waiting(Lane::Again, due.0.unsigned_abs());
        self.frontier.save(key, entry).and_then(|()| self.put_in_queue(key, entry))
    }

    fn put_in_queue(&mut self, key: &Key, entry: &Entry) -> Result<()> {
        let name = host_of(&entry.link.url);
        self.hosts.get(name).waiting += u64::from(!matches!(entry.stage, Stage::Waiting(Lane::Again, _)));
        self.hosts.wake(name, Instant::now());
        self.frontier.enqueue(key, entry)
    }

    /// Tells whether it was there, and not being fetched.
    pub fn take_from_queue(&mut self, key: &Key, entry: &Entry) -> Result<bool> {
        let was_queued = self.frontier.dequeue(key, entry)?;
        let is_counted = was_queued && !matches!(entry.stage, Stage::Waiting(Lane::Again, _));
        self.hosts.get(host_of(&entry.link.url)).waiting -= u64::from(is_counted);
        Ok(was_queued)
    }

    /// For a URL that is out of its queue, and has no records that are still to be stored.
    pub fn conclude(&mut self, key: Key, mut entry: Entry) -> Result<()> {
        (entry.attempts, entry.is_suspect) = (0, false);
        let usual = self.job.interval;
        let is_watched = self.job.watch && (entry.link.url.scheme() != "ipfs" || entry.pace.is_none());
        if is_watched {
            let learned = entry.pace.map_or(usual, |pace| pace.interval(usual));
            // New pages are found through seeds, and a name's next version through its seed.
            let interval = if entry.link.is_named() { learned.min(usual) } else { learned };
            return self.queue_again(&key, &mut entry, Time::now().plus(interval));
        }
        if let Some(own) = self.sharing.as_ref().map(|it| it.own).filter(|own| !entry.done_by.contains(own)) {
            entry.done_by.push(own);
            self.tell(key, &entry.link, Some(own))?;
        }
        self.frontier.save(&key, &Entry { stage: Stage::Done, ..entry })
    }

    /// Concludes the stored URLs whose links have reached the peers. If this one is lost after that,
    /// its heir has no need to fetch them again.
    pub fn announce(&mut self) -> Result<()> {
        let delivered = self.sharing.as_ref().map_or(u64::MAX, Sharing::delivered);
        while let Some((_, keys)) = self.announcing.pop_front_if(|(position, _)| *position <= delivered) {
            for key in keys {
                let entry = self.frontier.require_entry(&key)?;
                if matches!(entry.stage, Stage::Written { segment, .. } if !self.segments.unstored.contains_key(&segment))
                {
                    self.hosts.get(host_of(&entry.link.url)).unannounced -= 1;
                    self.conclude(key, entry)?;
                }
            }
        }
        Ok(())
    }

    pub fn has_nothing_to_fetch(&self) -> bool {
        self.active == 0 && self.hosts.next_due().is_none()
    }

    /// Keeps the first error, for the run to end with.
    pub fn note_failure(&mut self, outcome: Result<()>) {
        self.failure = self.failure.take().or(outcome.err());
    }
}
