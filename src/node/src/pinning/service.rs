//! The background service that finishes pins and follows names.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use backon::ExponentialBackoff;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use warchain_common::Result;
use warchain_repository::handle::RootKind;
use warchain_repository::handle::kept::named_cids;
use warchain_repository::pins::follows::followed_names;
use warchain_store::Cid;

use super::active::ActivePins;
use super::pins::{resume_pin, seek_evidence};
use crate::context::service::retry_delays;
use crate::context::{Context, ServerState, Service};

const MAX_TASKS: usize = 16;
const PIN_CHECK_INTERVAL: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq, Eq, Hash)]
enum PinTask {
    /// A wanted CID, or a name that is followed.
    Pin(String),
    Evidence,
}

impl fmt::Display for PinTask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pin(name) => write!(formatter, "the pin of {name} is not finished"),
            Self::Evidence => write!(formatter, "cannot fetch the commits that are lacking"),
        }
    }
}

/// When a task is next due, and how it last failed.
struct Attempt {
    due: Instant,
    delays: ExponentialBackoff,
    failure: Option<String>,
}

/// Finishes pins and follows names. Tasks run in parallel, so that a slow pin delays no other.
pub(crate) struct PinService;

impl Service for PinService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (background, mut attempts) = (&context.for_background(), HashMap::<PinTask, Attempt>::new());
        let usual_interval = Duration::from_secs(server.network.config.follow_seconds.max(1).into());
        let ((finish, finished), mut running) = (crossbeam_channel::bounded(MAX_TASKS), HashSet::new());
        thread::scope(|scope| {
            loop {
                let tasks = pin_tasks(context, server).unwrap_or_default();
                attempts.retain(|task, _| tasks.contains(task) || running.contains(task));
                for task in tasks {
                    let is_due = attempts.get(&task).is_none_or(|attempt| attempt.due <= Instant::now());
                    if is_due && running.len() < MAX_TASKS && running.insert(task.clone()) {
                        let finish = finish.clone();
                        scope.spawn(move || finish.send((run_pin_task(background, &task), task)).is_ok());
                    }
                }
                if stopped.recv_timeout(PIN_CHECK_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                for (outcome, task) in finished.try_iter() {
                    running.remove(&task);
                    server.note(outcome.as_ref().copied());
                    let (last, failure) =
                        (attempts.remove(&task), outcome.err().map(|error| format!("{task}: {error}")));
                    let is_news = last.as_ref().is_none_or(|last| last.failure != failure);
                    failure.iter().filter(|_| is_news).for_each(|failure| context.observer.notice(failure));
                    let mut delays = match last.filter(|last| last.failure.is_some()) {
                        Some(last) => last.delays,
                        None => retry_delays(FIRST_RETRY, LONGEST_RETRY.min(usual_interval)),
                    };
                    let interval = failure.as_ref().and_then(|_| delays.next()).unwrap_or(usual_interval);
                    attempts.insert(task, Attempt { due: Instant::now() + interval, delays, failure });
                }
            }
        });
    }
}

fn run_pin_task(context: &Context, task: &PinTask) -> Result<()> {
    let PinTask::Pin(name) = task else { return seek_evidence(context) };
    resume_pin(context, name)?.iter().for_each(|root| context.observer.notice(&format!("pinned {root}")));
    Ok(())
}

/// The names that are followed, the wanted CIDs that nobody is fetching, and any lacking commits.
fn pin_tasks(context: &Context, server: &ServerState) -> Result<Vec<PinTask>> {
    let repository = context.reading_unfiltered()?;
    let follows = followed_names(&repository)?;
    let mut wanted = named_cids(&repository.store, RootKind::Wanted)?;
    wanted.retain(|cid| {
        !server.state::<ActivePins>().0.lock().contains(cid)
            && follows.iter().all(|it| it.wanted() != Some(*cid))
    });
    let names = follows.into_iter().map(|follow| format!("/ipns/{}", follow.name));
    let pins = names.chain(wanted.iter().map(Cid::to_string)).map(PinTask::Pin);
    Ok(pins.chain((!server.network.evidence_peers()?.is_empty()).then_some(PinTask::Evidence)).collect())
}
