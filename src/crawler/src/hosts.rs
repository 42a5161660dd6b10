//! When each host may be asked next.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;

use crate::Cause;
use crate::link::Key;
use crate::robots::Robots;

/// What robots.txt came to.
#[derive(Clone)]
pub(crate) enum Rules {
    Read(Arc<Robots>),
    /// It could not be read, which forbids everything.
    Barred(Cause, String),
}

#[derive(Default)]
pub(crate) struct Host {
    /// The URLs that its queue has taken in all.
    pub known: u64,
    /// Those that wait for their first fetch.
    pub waiting: u64,
    /// The tasks that are under way.
    pub active: usize,
    /// The URLs that are fetched, and of which peers have not been told yet.
    pub unannounced: u64,
    /// Whether this peer may fetch from it now.
    pub is_ours: bool,
    pub has_answered: bool,
    /// How many requests in a row it has failed.
    pub failures: u32,
    /// Whether its queue is left for a later run.
    pub is_suspended: bool,
    pub is_reading_rules: bool,
    /// New and watched pages take turns.
    pub prefers_new: bool,
    pub rests_until: Option<Instant>,
    /// The pages that it sent elsewhere for now, and where. That may be a page that asks for consent.
    pub sent_away: HashMap<Key, Key>,
    /// For http and https, each with the time at which it lapses.
    rules: [Option<(Rules, Instant)>; 2],
    /// Its place on the agenda.
    due: Option<Instant>,
}

impl Host {
    /// The rules for a URL, and whether they still hold.
    pub fn rules_for(&self, url: &Url) -> Option<(&Rules, bool)> {
        self.rules[usize::from(url.scheme() == "https")]
            .as_ref()
            .map(|(rules, until)| (rules, Instant::now() < *until))
    }

    pub fn set_rules(&mut self, url: &Url, rules: Rules, life: Duration) {
        self.rules[usize::from(url.scheme() == "https")] = Some((rules, Instant::now() + life));
    }

    /// The delay that its robots.txt asks for.
    pub fn asked_delay(&self) -> Duration {
        let delay = |(rules, _): &(Rules, _)| {
            if let Rules::Read(robots) = rules { robots.delay } else { Duration::ZERO }
        };
        self.rules.iter().flatten().map(delay).max().unwrap_or_default()
    }

    pub fn rest(&mut self, pause: Duration) {
        self.rests_until = self.rests_until.max(Some(Instant::now() + pause));
    }
}

#[derive(Default)]
pub(crate) struct Hosts {
    pub all: HashMap<Arc<str>, Host>,
    /// The hosts that may have something to do, and from when.
    agenda: BTreeSet<(Instant, Arc<str>)>,
}

impl Hosts {
    pub fn get(&mut self, name: &str) -> &mut Host {
        if !self.all.contains_key(name) {
            self.all.insert(name.into(), Host::default());
        }
        self.all.get_mut(name).expect("it was just inserted")
    }

    /// Has a host looked at by `time`, or as soon after as it has rested.
    pub fn wake(&mut self, name: &str, time: Instant) {
        let rests_until = self.get(name).rests_until;
        self.look_at(name, rests_until.map_or(time, |until| until.max(time)));
    }

    pub fn look_at(&mut self, name: &str, time: Instant) {
        let host = self.get(name);
        let earlier = host.due;
        if host.is_ours && !host.is_suspended && earlier.is_none_or(|due| time < due) {
            host.due = Some(time);
            let name = Arc::<str>::from(name);
            earlier.iter().for_each(|due| _ = self.agenda.remove(&(*due, name.clone())));
            self.agenda.insert((time, name));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.agenda.first().map(|(time, _)| *time)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Arc<str>> {
        self.next_due().filter(|time| *time <= now)?;
        let (_, name) = self.agenda.pop_first()?;
        self.get(&name).due = None;
        Some(name)
    }

    /// The URLs that this peer has yet to fetch.
    pub fn waiting(&self) -> u64 {
        self.all.values().filter(|host| host.is_ours).map(|host| host.waiting).sum()
    }
}
