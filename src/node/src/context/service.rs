//! What all background services of a server have in common.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select};
use warchain_common::Result;

use super::Context;
use super::server_state::ServerState;

/// Work that runs on its own thread for as long as a server does. `daemon/server.rs` lists the services.
///
/// State that other threads need is registered there too, and found with [`ServerState::state`](super::server_state::ServerState::state).
pub(crate) trait Service: Sync {
    /// Returns once `stopped` is disconnected.
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>);
}

/// Delays that double from `first` up to `longest`, and never end.
pub(crate) fn retry_delays(first: Duration, longest: Duration) -> ExponentialBackoff {
    BackoffBuilder::build(
        ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times(),
    )
}

/// Wakes one thread early.
pub(crate) struct Signal(Sender<()>, Receiver<()>);

impl Default for Signal {
    fn default() -> Self {
        let (notify, receiver) = crossbeam_channel::bounded(1);
        Self(notify, receiver)
    }
}

impl Signal {
    pub fn notify(&self) {
        _ = self.0.try_send(());
    }

    /// Waits for `least`, then until it is signalled or `most` is over. Tells whether it was signalled; `None` once
    /// the server stops.
    pub(crate) fn wait(&self, least: Duration, most: Duration, stopped: &Receiver<()>) -> Option<bool> {
        (stopped.recv_timeout(least) == Err(RecvTimeoutError::Timeout)).then_some(())?;
        select! {
            recv(stopped) -> _ => None,
            recv(self.1) -> _ => Some(true),
            default(most.saturating_sub(least)) => Some(self.1.try_recv().is_ok()),
        }
    }
}

/// Tells of a service's failure once, and not each time that it recurs.
pub(crate) fn report_failure(context: &Context, task: &str, outcome: Result<()>, last: &mut Option<String>) {
    let Some(server) = context.server.as_ref().filter(|it| it.network.require_running().is_ok()) else {
        return;
    };
    server.note(outcome.as_ref().copied());
    let failure = outcome.err().map(|error| format!("cannot {task}: {error}"));
    failure.iter().filter(|_| failure != *last).for_each(|failure| context.observer.notice(failure));
    *last = failure;
}
