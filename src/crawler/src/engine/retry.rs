//! Which results are retried, and the backoff before a retry.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use warchain_common::{Result, Time};

use super::state::State;
use super::visit::Exchange;
use crate::frontier::hosts::LONGEST_PAUSE;
use crate::{Cause, Cut, Failure};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// After so many failures in a row, or a longer Retry-After, a host is left for a later run.
const MAX_FAILURES: u32 = 8;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// A result that is worth a retry.
pub(crate) struct Setback {
    pub cause: Cause,
    pub reason: String,
    /// Whether other URLs of the host would fail too.
    pub is_of_host: bool,
    pub retry_after: Option<Duration>,
}

impl Setback {
    pub fn of(outcome: &Result<Vec<Exchange>, Failure>) -> Option<Self> {
        let answer = match outcome {
            Err(Failure::Passing(cause, reason)) => {
                return Some(Self {
                    cause: *cause,
                    reason: reason.clone(),
                    is_of_host: true,
                    retry_after: None,
                });
            }
            outcome => &outcome.as_ref().ok()?.last()?.answer,
        };
        let (cause, reason) = match (answer.status(), &answer.cut) {
            (Some(status @ (408 | 429 | 500 | 502..=504)), _) => {
                (Cause::ServerError, format!("it answers with status {status}"))
            }
            (_, Some(Cut { kind: Cut::BY_HOST, reason })) => (Cause::CutShort, reason.clone()),
            _ => return None,
        };
        // A date in Retry-After is compared with the host's own clock.
        let clock = answer.header("Date").and_then(|it| Time::parse(&it)).unwrap_or(answer.time);
        let wait = |text: String| {
            text.parse()
                .map(Duration::from_secs)
                .ok()
                .or_else(|| Some(Time::parse(&text)?.max(clock).distance(clock)))
        };
        let retry_after = answer.header("Retry-After").and_then(wait).map(|it| it.min(LONGEST_RETRY_AFTER));
        Some(Self { cause, reason, is_of_host: matches!(answer.status(), Some(429 | 503)), retry_after })
    }
}

/// Pauses a host, twice as long after each failure.
pub fn back_off(state: &mut State, name: &str, setback: &Setback, attempts: u32) -> Result<()> {
    let host = state.hosts.get(name);
    host.failures = if setback.is_of_host { host.failures + 1 } else { 0 };
    let delays = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
    let tries = host.failures.max(attempts).max(1) as usize;
    let pause = delays.with_max_times(tries).build().last().unwrap_or(LONGEST_PAUSE);
    tracing::debug!(cause = %setback.cause, failures = host.failures, ?pause, "backing off from a host");
    host.rest(pause);
    if !state.job.watch && host.failures >= MAX_FAILURES {
        host.is_suspended = true;
        state.report.notices.push(format!("{name} is left for a later run: {}", setback.reason));
    }
    let Some(wish) = setback.retry_after else { return Ok(()) };
    state.frontier.set_note(&format!("rest {name}"), &Time::now().plus(wish))?;
    state.grant_rest(name)
}
