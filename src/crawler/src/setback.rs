//! Answers that call for another try, and the rest that a host gets before it.

use std::time::Duration;

use warchain_common::{Result, Time};

use crate::state::State;
use crate::visit::Exchange;
use crate::{Cause, Cut, Failure};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// After so many failures in a row, or a longer Retry-After, a host is left for a later run.
const MAX_FAILURES: u32 = 8;
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// Why a task might be tried again.
pub(crate) struct Setback {
    pub cause: Cause,
    pub reason: String,
    /// Whether other URLs of the host would fare no better.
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
        // A date is measured by the host's own clock.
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

impl State {
    /// Lets a host rest after a setback, for longer each time.
    pub fn back_off(&mut self, name: &str, setback: &Setback, attempts: u32) -> Result<()> {
        let host = self.hosts.get(name);
        host.failures = if setback.is_of_host { host.failures + 1 } else { 0 };
        host.rest((FIRST_PAUSE * (1 << (host.failures.max(attempts).clamp(1, 14) - 1))).min(LONGEST_PAUSE));
        if !self.job.watch && host.failures >= MAX_FAILURES {
            host.is_suspended = true;
            self.report.notices.push(format!("{name} is left for a later run: {}", setback.reason));
        }
        let Some(wish) = setback.retry_after else { return Ok(()) };
        self.frontier.set_note(&format!("rest {name}"), &Time::now().plus(wish))?;
        self.grant_rest(name)
    }

    /// Keeps to a host's last Retry-After, even if an earlier run got it.
    pub fn grant_rest(&mut self, name: &str) -> Result<()> {
        let (until, now, host) =
            (self.frontier.note::<Time>(&format!("rest {name}"))?, Time::now(), self.hosts.get(name));
        let rest = until.max(now).distance(now);
        host.rest(rest);
        if !self.job.watch && rest > LONGEST_PAUSE {
            host.is_suspended = true;
            self.report.notices.push(format!(
                "{name} is left for a later run: it asks for a rest until {}",
                until.whole_seconds()
            ));
        }
        Ok(())
    }
}
