//! How soon a page is fetched again.
//!
//! A fetch shows only whether a page changed, not how often, so the rate is found with the estimator of Cho and
//! Garcia-Molina. For a fixed number of fetches, edits are found soonest when each page is fetched in proportion to the
//! square root of its rate.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::Time;

/// Each fetch multiplies the weight of earlier ones by this, since a page's rate of change varies over time.
const DECAY: f64 = 0.97;
/// The bounds of a page's interval, as multiples of the job's.
const FASTEST: f64 = 1.0 / 16.0;
const SLOWEST: f64 = 32.0;

/// The observations from which a page's rate of change is estimated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ChangeRate {
    seen_at: Time,
    /// A hash of its article, as last seen.
    #[serde(rename = "mark")]
    fingerprint: u64,
    fetches: f64,
    changes: f64,
    seconds: f64,
}

impl ChangeRate {
    pub fn first(seen_at: Time, fingerprint: u64) -> Self {
        Self { seen_at, fingerprint, fetches: 0.0, changes: 0.0, seconds: 0.0 }
    }

    /// Records another fetch. Returns whether the page has changed.
    pub fn observe(&mut self, seen_at: Time, fingerprint: u64) -> bool {
        let has_changed = fingerprint != self.fingerprint;
        *self = Self {
            seen_at,
            fingerprint,
            fetches: DECAY * self.fetches + 1.0,
            changes: DECAY * self.changes + f64::from(has_changed),
            seconds: DECAY * self.seconds + self.seen_at.distance(seen_at).as_secs_f64(),
        };
        has_changed
    }

    /// A page that changes once in `usual` is fetched once in that time.
    pub fn interval(&self, usual: Duration) -> Duration {
        if self.seconds <= 0.0 {
            return usual;
        }
        let unchanged_share = (self.fetches - self.changes + 0.5) / (self.fetches + 1.0);
        let rate = -unchanged_share.ln() / (self.seconds / self.fetches);
        usual.mul_f64((rate * usual.as_secs_f64()).powf(-0.5).clamp(FASTEST, SLOWEST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warchain_common::Digest;

    const HOUR: Duration = Duration::from_secs(3600);
    const HOURS: f64 = 90.0 * 24.0;

    /// The hours at which a page is edited. Pages' rates are spread from hourly to twice a year, and those
    /// of `settle` fall with a half-life of a week.
    fn edits(page: u32, settle: bool) -> Vec<f64> {
        let mut draws = (0_u32..).map(|it| {
            (Digest::of(&[page.to_be_bytes(), it.to_be_bytes()].concat()).short_key() as f64 + 1.0)
                / 2_f64.powi(64)
        });
        let mut draw = || draws.next().unwrap();
        let (rate, mut at, mut edits) = (4380_f64.powf(-draw()), 0.0, Vec::new());
        loop {
            at -= draw().ln() / rate;
            if at > HOURS {
                return edits;
            }
            edits.extend((!settle || draw() < 0.5_f64.powf(at / 168.0)).then_some(at));
        }
    }

    /// The fetches that were made, and the mean hours from an edit to the next fetch.
    fn simulate(pages: &[Vec<f64>], interval: impl Fn(&ChangeRate) -> Duration) -> (u64, f64) {
        let (mut fetches, mut delay) = (0, 0.0);
        for edits in pages {
            let (mut change_rate, mut at, mut found) = (ChangeRate::first(Time(0), 0), 0.0, 0);
            while at < HOURS {
                at += interval(&change_rate).div_duration_f64(HOUR);
                let now_found = edits.partition_point(|edit| *edit <= at);
                delay += edits[found..now_found].iter().map(|edit| at - edit).sum::<f64>();
                (found, fetches) = (now_found, fetches + 1);
                change_rate.observe(Time(0).plus(HOUR.mul_f64(at)), found as u64);
            }
        }
        (fetches, delay / pages.iter().map(Vec::len).sum::<usize>() as f64)
    }

    #[test]
    fn with_no_more_fetches_it_finds_edits_sooner_than_a_fixed_interval() {
        for settle in [false, true] {
            let pages = Vec::from_iter((0..400).map(|page| edits(page, settle)));
            let (budget, adaptive) = simulate(&pages, |change_rate| change_rate.interval(HOUR));
            let even = HOUR.mul_f64(HOURS / (budget as f64 / pages.len() as f64).ceil());
            let (fetches, fixed) = simulate(&pages, |_| even);
            println!(
                "settling {settle}: adaptive {adaptive:.2} h in {budget} fetches, fixed {fixed:.2} h in {fetches}"
            );
            assert!(budget <= fetches && adaptive < 0.6 * fixed);
        }
    }

    #[test]
    fn the_interval_stays_within_its_bounds() {
        let (mut still, mut lively, mut at) =
            (ChangeRate::first(Time(0), 0), ChangeRate::first(Time(0), 0), Time(0));
        for fetch in 1..500 {
            at = at.plus(still.interval(HOUR));
            still.observe(at, 0);
            lively.observe(Time(fetch), fetch as u64);
        }
        assert_eq!((still.interval(HOUR), lively.interval(HOUR)), (32 * HOUR, HOUR / 16));
    }
}
