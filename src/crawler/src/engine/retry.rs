//! Which results are retried, and the backoff before a retry.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use warchain_common::{Result, Time};

use super::state::CrawlState;
use super::visit::Fetched;
use crate::frontier::MAX_BACKOFF;
use crate::{CrawlProblem, FetchFailure, Truncation};

const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MIN_WATCH_BACKOFF: Duration = Duration::from_secs(8);
/// After so many failures in a row, or a longer Retry-After, a host is left for a later run.
const MAX_FAILURES: u32 = 8;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// A result that is worth a retry.
pub(crate) struct Retry {
    pub cause: CrawlProblem,
    pub reason: String,
    /// Whether other URLs of the host would fail too.
    pub affects_host: bool,
    pub retry_after: Option<Duration>,
}

impl Retry {
    pub fn of(outcome: &Fetched) -> Option<Self> {
        let response = match outcome {
            Err(FetchFailure::Transient(cause, reason)) => {
                let (cause, reason) = (*cause, reason.clone());
                return Some(Self { cause, reason, affects_host: true, retry_after: None });
            }
            outcome => &outcome.as_ref().ok()?.last()?.response,
        };
        let (cause, reason) = match (response.status(), &response.truncation) {
            (Some(status @ (408 | 429 | 500 | 502..=504)), _) => {
                (CrawlProblem::ServerError, format!("it answers with status {status}"))
            }
            (_, Some(Truncation { kind: Truncation::BY_DISCONNECT, reason })) => {
                (CrawlProblem::CutShort, reason.clone())
            }
            _ => return None,
        };
        // A date in Retry-After is compared with the host's own clock.
        let clock = response.header("Date").and_then(|it| Time::parse(&it)).unwrap_or(response.time);
        let wait = |text: String| {
            let seconds = text.parse().map(Duration::from_secs).ok();
            seconds.or_else(|| Some(Time::parse(&text)?.max(clock).distance(clock)))
        };
        let retry_after = response.header("Retry-After").and_then(wait).map(|it| it.min(MAX_RETRY_AFTER));
        Some(Self { cause, reason, affects_host: matches!(response.status(), Some(429 | 503)), retry_after })
    }
}

/// Pauses a host, twice as long after each failure.
pub(crate) fn back_off(state: &mut CrawlState, name: &str, retry: &Retry, attempts: u32) -> Result<()> {
    let host = state.hosts.get(name);
    host.failures = if retry.affects_host { host.failures + 1 } else { 0 };
    let delays = ExponentialBuilder::new().with_min_delay(MIN_BACKOFF).with_max_delay(MAX_BACKOFF);
    let tries = host.failures.max(attempts).max(1) as usize;
    let pause = delays.with_max_times(tries).build().last().unwrap_or(MAX_BACKOFF);
    // A watch must notice soon that a host is back.
    let pause = if state.job.watch { pause.min(state.job.interval.max(MIN_WATCH_BACKOFF)) } else { pause };
    host.last_failure = Some(retry.reason.clone());
    tracing::debug!(cause = %retry.cause, failures = host.failures, ?pause, "backing off from a host");
    host.pause(pause);
    if !state.job.watch && host.failures >= MAX_FAILURES {
        host.is_suspended = true;
        state.report.notices.push(format!("{name} is left for a later run: {}", retry.reason));
    }
    let Some(retry_after) = retry.retry_after else { return Ok(()) };
    state.frontier.set_meta(&format!("rest {name}"), &Time::now().plus(retry_after))?;
    state.obey_retry_after(name)
}
