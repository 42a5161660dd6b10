//! Which validators are running, and whether this one may sign yet.
//!
//! A repository cannot tell that it was restored from a backup. So after every start a validator
//! signs no vote until, since then, validators with a quorum have said that they are no further on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warchain_common::Time;
use warchain_formats::keys::PublicKey;

use crate::chain::{CLOCK_TOLERANCE, Validators};
use crate::consensus::message::Pulse;

const USUAL_GAP: Duration = Duration::from_secs(3);
const SHORTEST_GAP: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(10);

/// The time by the calendar, and by a clock that nobody sets.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    pub instant: Instant,
}

impl Moment {
    pub fn now() -> Self {
        Self { time: Time::now(), instant: Instant::now() }
    }
}

struct Heard {
    latest: Pulse,
    at: Instant,
    /// The height in its first pulse from after this replica's start.
    first_height: Option<u64>,
}

pub(crate) struct Presence {
    started: Instant,
    heard: BTreeMap<PublicKey, Heard>,
    pulsed: Option<Instant>,
    is_asked: bool,
}

impl Presence {
    pub fn new(started: Instant) -> Self {
        Self { started, heard: BTreeMap::new(), pulsed: None, is_asked: false }
    }

    /// A validator whose clock was set back is heard again once its later pulses have aged.
    pub fn is_news(&self, pulse: &Pulse, now: Moment) -> bool {
        self.heard.get(&pulse.key).is_none_or(|heard| {
            let is_set_back = now.instant > heard.at + SILENCE && pulse.time.distance(now.time) < SILENCE;
            pulse.time >= heard.latest.time.plus(SHORTEST_GAP / 2) || (is_set_back && *pulse != heard.latest)
        })
    }

    /// The running validators whose clocks are near the tolerance or past it, and by how much.
    pub fn wrong_clocks(&self, now: Moment) -> impl Iterator<Item = (PublicKey, Duration)> {
        let errors = self.recent(now).map(move |pulse| (pulse.key, pulse.time.distance(now.time)));
        errors.filter(|(_, error)| *error > CLOCK_TOLERANCE - SILENCE)
    }

    pub fn hear(&mut self, pulse: Pulse, now: Moment) {
        // Counted back from the present, since the clock may have been wrong at the start.
        let is_since_start = pulse.time.plus(now.instant.saturating_duration_since(self.started)) >= now.time;
        let earlier = self.heard.get(&pulse.key).and_then(|heard| heard.first_height);
        let first_height = earlier.or(is_since_start.then_some(pulse.height));
        self.is_asked |= pulse.is_asking;
        self.heard.insert(pulse.key, Heard { latest: pulse, at: now.instant, first_height });
    }

    /// Whether it is time for this validator's own pulse, which is then taken as sent.
    pub fn take_turn(&mut self, now: Instant, is_asking: bool) -> bool {
        let gap = if is_asking || self.is_asked { SHORTEST_GAP } else { USUAL_GAP };
        let is_due = self.pulsed.is_none_or(|pulsed| now >= pulsed + gap);
        if is_due {
            (self.pulsed, self.is_asked) = (Some(now), false);
        }
        is_due
    }

    /// Those to pass on to a peer that has just caught up.
    pub fn recent(&self, now: Moment) -> impl Iterator<Item = Pulse> {
        self.heard.values().filter(move |heard| now.instant < heard.at + SILENCE).map(|heard| heard.latest)
    }

    pub fn has_heard(&self, key: &PublicKey) -> bool {
        self.heard.contains_key(key)
    }

    pub fn is_running(&self, key: &PublicKey, now: Instant) -> bool {
        self.heard.get(key).is_some_and(|heard| now < heard.at + SILENCE)
    }

    /// Whether it said in its last pulse that it does not sign yet.
    pub fn is_asking(&self, key: &PublicKey) -> bool {
        self.heard.get(key).is_some_and(|heard| heard.latest.is_asking)
    }

    /// Whether `own`, with a ledger of `height` blocks, is known not to be behind.
    pub fn clears(&self, own: &PublicKey, height: u64, set: &Validators) -> bool {
        set.have_quorum(|key| key == own || self.first_height(key).is_some_and(|it| it <= height))
    }

    /// The height in its first pulse from after this replica's start.
    pub fn first_height(&self, key: &PublicKey) -> Option<u64> {
        self.heard.get(key)?.first_height
    }
}
