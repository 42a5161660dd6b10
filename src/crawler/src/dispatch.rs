//! Choosing the next task, so that no host is asked sooner or more often than it should be.

use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;
use warchain_common::text::counted;
use warchain_common::{Result, Time};

use crate::frontier::{Entry, Lane, Stage};
use crate::hosts::Rules;
use crate::link::{Key, Link, Role, host_of, is_dweb};
use crate::robots::Robots;
use crate::state::State;
use crate::{Cause, Skip};

/// How many requests a host gets at once, and only where there is no delay.
const MAX_PER_HOST: usize = 4;

pub(crate) struct Task {
    /// `None` for reading the robots.txt that `link` needs.
    pub key: Option<Key>,
    pub link: Link,
    pub robots: Arc<Robots>,
    pub delay: Duration,
}

impl State {
    /// With several witnesses each waits longer, so that the host sees one crawler's rate.
    pub fn delay_for(&mut self, url: &Url) -> Duration {
        let delay = self.hosts.get(host_of(url)).asked_delay().max(self.job.delay);
        if is_dweb(url) { Duration::ZERO } else { delay * self.job.witnesses as u32 }
    }

    pub fn next_task(&mut self) -> Result<Option<Task>> {
        let now = Instant::now();
        while !self.segments.is_overfull()
            && let Some(name) = self.hosts.take_due(now)
        {
            let host = self.hosts.get(&name);
            if !host.is_ours || host.is_suspended || host.is_reading_rules {
                continue;
            }
            if let Some(task) = self.next_of_host(&name, now)? {
                self.hosts.get(&name).active += 1;
                self.active += 1;
                // Later than `now`, so that the other hosts have their turn first.
                self.hosts.wake(&name, Instant::now());
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn next_of_host(&mut self, name: &str, now: Instant) -> Result<Option<Task>> {
        while let Some(key) = self.first_in_queues(name, now)? {
            let entry = self.frontier.require_entry(&key)?;
            let (link, delay) = (entry.link.clone(), self.delay_for(&entry.link.url));
            let host = self.hosts.get(name);
            let is_trusted = delay.is_zero() && host.failures == 0 && host.has_answered;
            if host.active >= if is_trusted { MAX_PER_HOST } else { 1 } {
                break;
            }
            if let Some(until) = host.rests_until.filter(|until| now < *until) {
                self.hosts.wake(name, until);
                break;
            }
            let rules = match host.rules_for(&link.url) {
                _ if self.job.ignore_robots || is_dweb(&link.url) => Rules::Read(Arc::default()),
                Some((rules, true)) => rules.clone(),
                _ => {
                    host.is_reading_rules = true;
                    return Ok(Some(Task { key: None, link, robots: Arc::default(), delay }));
                }
            };
            self.take_from_queue(&key, &entry)?;
            if entry.pace.is_none() && self.is_other_session(&link)? {
                self.count_skip(key, link.url.as_str(), link.via.as_deref(), Skip::Session)?;
                match self.job.watch {
                    true => self.frontier.save(&key, &Entry { stage: Stage::Done, ..entry })?,
                    false => self.conclude(key, entry)?,
                }
                continue;
            }
            let is_new_page = link.role == Role::Page
                && link.trail.is_empty()
                && entry.attempts == 0
                && entry.pace.is_none();
            let limit = self.job.max_pages.filter(|most| is_new_page && self.report.summary.pages >= *most);
            match (rules, limit) {
                (Rules::Barred(cause, reason), _) => self.give_up(key, entry, cause, &reason)?,
                (Rules::Read(robots), _) if !robots.allows(&link.url) => {
                    self.give_up(key, entry, Cause::Robots, "robots.txt forbids it")?
                }
                (_, Some(most)) => self.give_up(
                    key,
                    entry,
                    Cause::Limit,
                    &format!("the limit of {} is reached; see --max-pages", counted(most, "page")),
                )?,
                (Rules::Read(robots), None) => {
                    self.report.summary.pages += u64::from(is_new_page);
                    return Ok(Some(Task { key: Some(key), link, robots, delay }));
                }
            }
        }
        Ok(None)
    }

    /// If all that waits is due later, the host is woken then.
    fn first_in_queues(&mut self, name: &str, now: Instant) -> Result<Option<Key>> {
        let first = |lane| self.frontier.queue(name, lane).next().transpose();
        if let Some((_, key)) = first(Lane::Urgent)? {
            return Ok(Some(key));
        }
        let (new, again) =
            (first(Lane::New)?.map(|it| it.1), if self.job.watch { first(Lane::Again)? } else { None });
        let (due, clock) = (again.map(|(rank, _)| Time(rank.cast_signed())), Time::now());
        if let Some(due) = due.filter(|due| clock < *due) {
            if new.is_none() {
                self.hosts.wake(name, now + due.distance(clock));
            }
            return Ok(new);
        }
        let again = again.map(|it| it.1);
        Ok(if self.hosts.get(name).prefers_new { new.or(again) } else { again.or(new) })
    }

    /// For a URL that is out of its queue and will have no capture.
    pub fn give_up(&mut self, key: Key, entry: Entry, cause: Cause, reason: &str) -> Result<()> {
        if entry.link.role != Role::Guess {
            self.report.summary.has_missed_seed |=
                entry.link.is_seed && ![Cause::Limit, Cause::Seen].contains(&cause);
            self.report.trouble(&entry.link, cause, reason)?;
        }
        self.conclude(key, entry)
    }
}
