//! The state of a running job, behind one lock, and how URLs enter and leave the frontier.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use url::Url;
use warchain_common::{Error, Result, Time};

use crate::extract::traps::Staleness;
use crate::frontier::hosts::{Hosts, LONGEST_PAUSE};
use crate::frontier::session_evidence::is_confirmed_session;
use crate::frontier::{Entry, Fact, Frontier, Lane, Stage};
use crate::link::{Key, Link, MAX_URL_BYTES, Role, host_of, is_dweb};
use crate::peers::membership::Sharing;
use crate::report::Report;
use crate::scope::Scope;
use crate::segments::Segments;
use crate::{Cause, Job, Skip};

const MAX_REMEMBERED_KEYS: usize = 1 << 19;
/// A new page's rank is its depth, followed by a serial number of this many bits.
const SERIAL_BITS: u32 = 40;

/// A running job, shared between its threads and the handler of peers' messages.
pub struct Desk {
    pub(crate) state: Mutex<State>,
    /// Signalled when there may be a new task.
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
    /// How many tasks are running.
    pub active: usize,
    /// Stored URLs, which are done when peers have received the log up to this position.
    pub announcing: VecDeque<(u64, Vec<Key>)>,
    /// The first failure of any thread, which ends the run.
    pub failure: Option<Error>,
    /// A cache of the depths of recently seen URLs, since most links lead to those.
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

    /// Appends to the log for peers, if the job is shared.
    pub fn tell(
        &mut self,
        key: Key,
        link: &Link,
        done_by: Option<warchain_formats::keys::PublicKey>,
    ) -> Result<()> {
        let host = (!link.is_seed).then(|| host_of(&link.url).to_owned());
        if self.sharing.is_some() { self.frontier.add_fact(&Fact { key, host, done_by }) } else { Ok(()) }
    }

    /// Whether [`State::admit`] would certainly ignore a link of this depth.
    pub fn remembers(&self, key: &Key, depth: u32) -> bool {
        self.remembered
            .get(key)
            .is_some_and(|known| *known <= depth || self.job.depth >= crate::job::DEFAULT_DEPTH)
    }

    /// Queues a link that is in scope, unless it is known or a limit is reached.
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
        self.queue_anew(&key, &mut Entry::new(link))
    }

    /// Whether a link leads to a captured page under another session id. A redirect's target is still fetched, since
    /// replay needs it. A watch is the exception: it would gain a URL in every round.
    pub fn is_other_session(&self, link: &Link) -> Result<bool> {
        Ok(!link.is_seed
            && (link.trail.is_empty() || self.job.watch)
            && is_confirmed_session(&self.frontier, &link.url)?)
    }

    /// Updates a known URL that turns out to be a seed's new address, or to have a shorter path. Hosts respond at
    /// different speeds, so that path may be found late. Under a depth limit its links must then be followed again.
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

    /// Returns whether it was in the queue, and not being fetched.
    pub fn take_from_queue(&mut self, key: &Key, entry: &Entry) -> Result<bool> {
        let was_queued = self.frontier.dequeue(key, entry)?;
        let is_counted = was_queued && !matches!(entry.stage, Stage::Waiting(Lane::Again, _));
        self.hosts.get(host_of(&entry.link.url)).waiting -= u64::from(is_counted);
        Ok(was_queued)
    }

    /// Marks a URL as done, or schedules its recrawl. It must be dequeued, and have no unstored records.
    pub fn conclude(&mut self, key: Key, mut entry: Entry) -> Result<()> {
        (entry.attempts, entry.is_suspect) = (0, false);
        let usual = self.job.interval;
        let is_watched = self.job.watch && (entry.link.url.scheme() != "ipfs" || entry.pace.is_none());
        if is_watched {
            let learned = entry.pace.map_or(usual, |pace| pace.interval(usual));
            // Seeds are never fetched less often than the job's interval, since new pages and IPNS versions are found
            // through them.
            let interval = if entry.link.is_named() { learned.min(usual) } else { learned };
            return self.queue_again(&key, &mut entry, Time::now().plus(interval));
        }
        if let Some(own) = self.sharing.as_ref().map(|it| it.own).filter(|own| !entry.done_by.contains(own)) {
            entry.done_by.push(own);
            self.tell(key, &entry.link, Some(own))?;
        }
        self.frontier.save(&key, &Entry { stage: Stage::Done, ..entry })
    }

    /// Finishes the stored URLs whose outlinks have reached the peers. If this peer is lost afterwards, no other needs
    /// to fetch them again.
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

    /// The politeness delay. With several witnesses each waits longer, so that together they keep one crawler's rate.
    pub fn delay_for(&mut self, url: &Url) -> Duration {
        let delay = self.hosts.get(host_of(url)).asked_delay().max(self.job.delay);
        if is_dweb(url) { Duration::ZERO } else { delay * self.job.witnesses as u32 }
    }

    /// Reports a dequeued URL that will have no capture, and finishes it.
    pub fn give_up(&mut self, key: Key, entry: Entry, cause: Cause, reason: &str) -> Result<()> {
        if entry.link.role != Role::Guess {
            self.report.summary.has_missed_seed |=
                entry.link.is_seed && ![Cause::Limit, Cause::Seen].contains(&cause);
            self.report.trouble(&entry.link, cause, reason)?;
        }
        self.conclude(key, entry)
    }

    /// Obeys a host's last Retry-After, even one from an earlier run.
    pub fn grant_rest(&mut self, name: &str) -> Result<()> {
        let (until, now, host) =
            (self.frontier.note::<Time>(&format!("rest {name}"))?, Time::now(), self.hosts.get(name));
        let rest = until.max(now).distance(now);
        host.rest(rest);
        if !self.job.watch && rest > LONGEST_PAUSE {
            host.is_suspended = true;
            self.report.notices.push(format!(
                "{name} is left for a later run: it asks for a rest until {}",
                until.whole_seconds()
            ));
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
