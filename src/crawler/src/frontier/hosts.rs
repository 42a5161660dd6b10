//! The politeness state of each host, and the schedule of hosts that have work.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;

use crate::CrawlProblem;
use crate::link::UrlKey;
use crate::robots::Robots;

/// The longest backoff. A host that asks for more is left for a later run, unless the job watches.
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(3600);

/// The result of fetching a robots.txt.
#[derive(Clone)]
pub(crate) enum RobotsState {
    Read(Arc<Robots>),
    /// It could not be read, which forbids everything.
    Unavailable(CrawlProblem, String),
}

#[derive(Default)]
pub(crate) struct Host {
    /// How many of its URLs were ever queued.
    pub known: u64,
    /// How many wait for their first fetch.
    pub waiting: u64,
    /// How many tasks are running.
    pub active: usize,
    /// How many URLs are fetched but not yet announced to peers.
    pub unannounced: u64,
    /// Whether this peer may fetch from it now.
    pub is_ours: bool,
    /// For http and https. Those are two ports, and one may be closed while the other answers.
    has_responded: [bool; 2],
    /// How many requests in a row it has failed.
    pub failures: u32,
    /// Why it failed the last of them.
    pub last_failure: Option<String>,
    /// Whether its queue is left for a later run.
    pub is_suspended: bool,
    pub is_fetching_robots: bool,
    /// Alternates between new pages and recrawls.
    pub prefers_new: bool,
    pub paused_until: Option<Instant>,
    /// Page → the target of its temporary redirect, which may be a consent page.
    pub redirected_pages: HashMap<UrlKey, UrlKey>,
    /// When such a page was last served after all.
    pub consented_at: Option<Instant>,
    /// For http and https, each with its expiry.
    rules: [Option<(RobotsState, Instant)>; 2],
    /// Its time in [`Hosts::schedule`].
    due: Option<Instant>,
}

fn scheme_index(url: &Url) -> usize {
    usize::from(url.scheme() == "https")
}

impl Host {
    /// Whether it has ever answered a request with this URL's scheme.
    pub fn has_responded(&self, url: &Url) -> bool {
        self.has_responded[scheme_index(url)]
    }

    /// Whether it has answered requests with the other scheme, and none with this URL's.
    pub fn answers_only_otherwise(&self, url: &Url) -> bool {
        !self.has_responded(url) && self.has_responded.contains(&true)
    }

    pub fn mark_responded(&mut self, url: &Url) {
        self.has_responded[scheme_index(url)] = true;
    }

    /// The robots.txt for a URL, and whether it is still fresh.
    pub fn robots_for(&self, url: &Url) -> Option<(&RobotsState, bool)> {
        self.rules[scheme_index(url)].as_ref().map(|(rules, until)| (rules, Instant::now() < *until))
    }

    pub fn set_robots(&mut self, url: &Url, rules: RobotsState, life: Duration) {
        self.rules[scheme_index(url)] = Some((rules, Instant::now() + life));
    }

    pub fn crawl_delay(&self) -> Duration {
        let delay = |(rules, _): &(RobotsState, _)| match rules {
            RobotsState::Read(robots) => robots.delay,
            RobotsState::Unavailable(..) => Duration::ZERO,
        };
        self.rules.iter().flatten().map(delay).max().unwrap_or_default()
    }

    pub fn pause(&mut self, pause: Duration) {
        self.paused_until = self.paused_until.max(Some(Instant::now() + pause));
    }
}

#[derive(Default)]
pub(crate) struct Hosts {
    pub all: HashMap<Arc<str>, Host>,
    /// The hosts that may have work, by the time at which they are due.
    schedule: BTreeSet<(Instant, Arc<str>)>,
}

impl Hosts {
    pub fn get(&mut self, name: &str) -> &mut Host {
        if !self.all.contains_key(name) {
            self.all.insert(name.into(), Host::default());
        }
        self.all.get_mut(name).expect("it was just inserted")
    }

    /// Schedules a host for `time`, or for the end of its pause if that is later.
    pub fn wake(&mut self, name: &str, time: Instant) {
        let paused_until = self.get(name).paused_until;
        self.schedule_at(name, paused_until.map_or(time, |until| until.max(time)));
    }

    pub fn schedule_at(&mut self, name: &str, time: Instant) {
        let host = self.get(name);
        let earlier = host.due;
        if host.is_ours && !host.is_suspended && earlier.is_none_or(|due| time < due) {
            host.due = Some(time);
            let name = Arc::<str>::from(name);
            earlier.iter().for_each(|due| _ = self.schedule.remove(&(*due, name.clone())));
            self.schedule.insert((time, name));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.schedule.first().map(|(time, _)| *time)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Arc<str>> {
        self.next_due().filter(|time| *time <= now)?;
        let (_, name) = self.schedule.pop_first()?;
        self.get(&name).due = None;
        Some(name)
    }

    /// The URLs that this peer has yet to fetch.
    pub fn waiting(&self) -> u64 {
        self.all.values().filter(|host| host.is_ours).map(|host| host.waiting).sum()
    }
}
