//! Growing delays between retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that double from `first` up to `longest`, and never run out.
pub(crate) const fn doubling(first: Duration, longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}

/// Keeps the present delay, since callers rank peers by it.
pub(crate) struct Backoff {
    pub delay: Duration,
    later: ExponentialBackoff,
}

impl Backoff {
    pub fn new(policy: ExponentialBuilder) -> Self {
        let mut later = policy.build();
        Self { delay: later.next().unwrap_or_default(), later }
    }

    pub fn grow(&mut self) {
        self.delay = self.later.next().unwrap_or(self.delay);
    }
}
