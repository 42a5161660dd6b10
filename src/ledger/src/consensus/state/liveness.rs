//! Which validators are running, and whether this one may sign yet.
//!
//! A repository cannot tell that it was restored from a backup. So after every start a validator
//! signs no vote until, since then, validators with a quorum have said that they are no further on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warchain_common::Time;
use warchain_formats::keys::PublicKey;

use crate::chain::{CLOCK_TOLERANCE, ValidatorSet};
use crate::consensus::message::Heartbeat;

const USUAL_INTERVAL: Duration = Duration::from_secs(3);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(10);

/// The wall-clock time and the monotonic time, read together.
#[derive(Clone, Copy)]
pub struct ClockReading {
    pub time: Time,
    pub instant: Instant,
}

impl ClockReading {
    pub fn now() -> Self {
        Self { time: Time::now(), instant: Instant::now() }
    }
}

struct Heard {
    latest: Heartbeat,
    at: Instant,
    /// The height in its first heartbeat from after this replica's start.
    first_height: Option<u64>,
}

pub(crate) struct Liveness {
    started: Instant,
    heard: BTreeMap<PublicKey, Heard>,
    sent_at: Option<Instant>,
    is_asked: bool,
}

impl Liveness {
    pub fn new(started: Instant) -> Self {
        Self { started, heard: BTreeMap::new(), sent_at: None, is_asked: false }
    }

    /// Whether to accept a heartbeat. After a validator's clock is set back, its heartbeats count again once it has
    /// been silent for a while.
    pub fn is_new(&self, heartbeat: &Heartbeat, now: ClockReading) -> bool {
        self.heard.get(&heartbeat.key).is_none_or(|heard| {
            let is_set_back = now.instant > heard.at + SILENCE && heartbeat.time.distance(now.time) < SILENCE;
            heartbeat.time >= heard.latest.time.plus(SHORTEST_INTERVAL / 2)
                || (is_set_back && *heartbeat != heard.latest)
        })
    }

    /// The running validators whose clocks are near the tolerance or past it, and by how much.
    pub fn wrong_clocks(&self, now: ClockReading) -> impl Iterator<Item = (PublicKey, Duration)> {
        let errors =
            self.recent(now).map(move |heartbeat| (heartbeat.key, heartbeat.time.distance(now.time)));
        errors.filter(|(_, error)| *error > CLOCK_TOLERANCE - SILENCE)
    }

    pub fn hear(&mut self, heartbeat: Heartbeat, now: ClockReading) {
        // Counted back from the present, since the clock may have been wrong at the start.
        let is_since_start =
            heartbeat.time.plus(now.instant.saturating_duration_since(self.started)) >= now.time;
        let earlier = self.heard.get(&heartbeat.key).and_then(|heard| heard.first_height);
        let first_height = earlier.or(is_since_start.then_some(heartbeat.height));
        self.is_asked |= heartbeat.is_asking;
        self.heard.insert(heartbeat.key, Heard { latest: heartbeat, at: now.instant, first_height });
    }

    /// Whether this validator's own heartbeat is due. If so, it counts as sent.
    pub fn take_due(&mut self, now: Instant, is_asking: bool) -> bool {
        let gap = if is_asking || self.is_asked { SHORTEST_INTERVAL } else { USUAL_INTERVAL };
        let is_due = self.sent_at.is_none_or(|sent_at| now >= sent_at + gap);
        if is_due {
            (self.sent_at, self.is_asked) = (Some(now), false);
        }
        is_due
    }

    /// Those to pass on to a peer that has just caught up.
    pub fn recent(&self, now: ClockReading) -> impl Iterator<Item = Heartbeat> {
        self.heard.values().filter(move |heard| now.instant < heard.at + SILENCE).map(|heard| heard.latest)
    }

    pub fn has_heard(&self, key: &PublicKey) -> bool {
        self.heard.contains_key(key)
    }

    pub fn is_running(&self, key: &PublicKey, now: Instant) -> bool {
        self.heard.get(key).is_some_and(|heard| now < heard.at + SILENCE)
    }

    /// Whether it said in its last heartbeat that it does not sign yet.
    pub fn is_asking(&self, key: &PublicKey) -> bool {
        self.heard.get(key).is_some_and(|heard| heard.latest.is_asking)
    }

    /// Whether `own`, with a ledger of `height` blocks, is known not to be behind.
    pub fn is_caught_up(&self, own: &PublicKey, height: u64, set: &ValidatorSet) -> bool {
        set.have_quorum(|key| key == own || self.first_height(key).is_some_and(|it| it <= height))
    }

    /// The height in its first heartbeat from after this replica's start.
    pub fn first_height(&self, key: &PublicKey) -> Option<u64> {
        self.heard.get(key)?.first_height
    }
}
