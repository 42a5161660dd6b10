//! Politeness: chooses the next task so that no host gets requests too soon or too many at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warchain_common::text::counted;
use warchain_common::{Result, Time};

use super::state::CrawlState;
use crate::frontier::{Entry, Queue, RobotsState, Stage};
use crate::link::{Link, Role, UrlKey, is_dweb};
use crate::robots::Robots;
use crate::{CrawlProblem, SkipReason};

/// The most concurrent requests to a host. With a delay or after a failure, it gets one at a time.
const MAX_PER_HOST: usize = 4;

pub(crate) struct Task {
    /// `None` if the task is to fetch the robots.txt for `link`.
    pub key: Option<UrlKey>,
    pub link: Link,
    pub robots: Arc<Robots>,
    pub delay: Duration,
    pub started: Instant,
}

pub(crate) fn next_task(state: &mut CrawlState) -> Result<Option<Task>> {
    let now = Instant::now();
    while !state.segments.is_overfull()
        && let Some(name) = state.hosts.take_due(now)
    {
        let host = state.hosts.get(&name);
        if !host.is_ours || host.is_suspended || host.is_fetching_robots {
            continue;
        }
        if let Some(task) = next_of_host(state, &name, now)? {
            state.hosts.get(&name).active += 1;
            state.active += 1;
            // Later than `now`, so that other due hosts go first.
            state.hosts.wake(&name, Instant::now());
            return Ok(Some(task));
        }
    }
    Ok(None)
}

fn next_of_host(state: &mut CrawlState, name: &str, now: Instant) -> Result<Option<Task>> {
    while let Some(key) = first_in_queues(state, name, now)? {
        let entry = state.frontier.require_entry(&key)?;
        let (link, delay) = (entry.link.clone(), state.politeness_delay(&entry.link.url));
        let host = state.hosts.get(name);
        let is_trusted = delay.is_zero() && host.failures == 0 && host.has_responded(&link.url);
        if host.active >= if is_trusted { MAX_PER_HOST } else { 1 } {
            break;
        }
        if let Some(until) = host.paused_until.filter(|until| now < *until) {
            state.hosts.wake(name, until);
            break;
        }
        let rules = match host.robots_for(&link.url) {
            _ if state.job.ignore_robots || is_dweb(&link.url) => RobotsState::Read(Arc::default()),
            Some((rules, true)) => rules.clone(),
            _ => {
                host.is_fetching_robots = true;
                return Ok(Some(Task { key: None, link, robots: Arc::default(), delay, started: now }));
            }
        };
        state.take_from_queue(&key, &entry)?;
        if entry.change_rate.is_none() && state.is_other_session(&link)? {
            state.count_skip(key, link.url.as_str(), link.via.as_deref(), SkipReason::Session)?;
            match state.job.watch {
                true => state.frontier.save(&key, &Entry { stage: Stage::Done, ..entry })?,
                false => state.mark_done(key, entry)?,
            }
            continue;
        }
        let is_first_fetch = entry.attempts == 0 && entry.change_rate.is_none();
        let is_new_page = is_first_fetch && link.role == Role::Page && link.redirect_chain.is_empty();
        let limit = state.job.max_pages.filter(|max| is_new_page && state.report.summary.pages >= *max);
        match (rules, limit) {
            (RobotsState::Unavailable(cause, reason), _) => state.mark_failed(key, entry, cause, &reason)?,
            (RobotsState::Read(robots), _) if !robots.allows(&link.url) => {
                state.mark_failed(key, entry, CrawlProblem::Robots, "robots.txt forbids it")?
            }
            (_, Some(max)) => {
                let reason = format!("the limit of {} is reached; see --max-pages", counted(max, "page"));
                state.mark_failed(key, entry, CrawlProblem::Limit, &reason)?
            }
            (RobotsState::Read(robots), None) => {
                state.report.summary.pages += u64::from(is_new_page);
                return Ok(Some(Task { key: Some(key), link, robots, delay, started: now }));
            }
        }
    }
    Ok(None)
}

/// If the host has only recrawls that are not due yet, it is scheduled for the first of them.
fn first_in_queues(state: &mut CrawlState, name: &str, now: Instant) -> Result<Option<UrlKey>> {
    let first = |queue| state.frontier.queue(name, queue).next().transpose();
    if let Some((_, key)) = first(Queue::Urgent)? {
        return Ok(Some(key));
    }
    let (new, again) =
        (first(Queue::New)?.map(|it| it.1), if state.job.watch { first(Queue::Recrawl)? } else { None });
    let (due, clock) = (again.map(|(rank, _)| Time(rank.cast_signed())), Time::now());
    if let Some(due) = due.filter(|due| clock < *due) {
        if new.is_none() {
            state.hosts.wake(name, now + due.distance(clock));
        }
        return Ok(new);
    }
    let again = again.map(|it| it.1);
    Ok(if state.hosts.get(name).prefers_new { new.or(again) } else { again.or(new) })
}
