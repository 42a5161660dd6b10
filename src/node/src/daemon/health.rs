//! Whether a node needs a person's attention.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use warchain_common::text::counted;
use warchain_common::{Result, Time};
use warchain_repository::chain::warnings::has_stuck_commits;
use warchain_repository::handle::root_listing::vanished_roots;
use warchain_repository::integrity::lost_files::lost_files;

use super::disk::obstacle_to_puts;
use crate::chain::handle::ChainHandle;
use crate::context::Context;
use crate::jobs::alerts::waiting_alerts;
use crate::jobs::watches::status::all_watches;
use crate::replication::copies;
use crate::replication::fixity::history::latest_survey;

/// An alert that has waited for longer needs attention.
const ALERT_TIME: Duration = Duration::from_secs(900);

/// How many files a server last found lost, and until when that answer stands.
#[derive(Default)]
pub(crate) struct LossCount(Mutex<Option<(u64, Instant)>>);

/// For `health`. It names no path, since anyone may ask.
fn losses_and_stuck_commits(context: &Context) -> Vec<String> {
    let lost = match count_losses(context) {
        Ok(0) => None,
        Ok(files) => Some(format!("`warchain check` names {}", counted(files, "lost file"))),
        Err(_) => Some("the small files cannot be read; `warchain check` says why".to_owned()),
    };
    let is_stuck = matches!(context.reading_unfiltered().and_then(|it| has_stuck_commits(&it)), Ok(true));
    let stuck = "commits stay pending; `warchain chain status` says why";
    lost.into_iter().chain(is_stuck.then(|| stuck.to_owned())).collect()
}

/// For `health`. It names no page and no recipient, since anyone may ask.
fn troubles_of_watches(context: &Context) -> Vec<String> {
    // A list that cannot be read counts as a lost file.
    let failing =
        all_watches(&context.folder).unwrap_or_default().iter().filter(|it| it.overdue).count() as u64;
    let waiting = waiting_alerts(context).unwrap_or_default();
    let late =
        waiting.iter().filter(|it| it.since.plus(ALERT_TIME) < Time::now()).map(|it| it.alerts).sum::<u64>();
    let failing = (failing > 0).then(|| {
        format!("{} cannot be fetched; `warchain watch ls` says why", counted(failing, "watched page"))
    });
    let late = (late > 0)
        .then(|| format!("{} cannot be delivered; see `warchain watch alerts`", counted(late, "alert")));
    failing.into_iter().chain(late).collect()
}

/// This reads every small file, so a server spends at most a fifth of its time on it.
fn count_losses(context: &Context) -> Result<u64> {
    let unshared = LossCount::default();
    let mut last = context.server.as_ref().map_or(&unshared, |server| server.state::<LossCount>()).0.lock();
    let start = Instant::now();
    if let Some((count, _)) = last.filter(|(_, until)| start < *until) {
        return Ok(count);
    }
    let count = (lost_files(&context.state_files())?.len()
        + vanished_roots(&context.reading_unfiltered()?)?.len()) as u64;
    *last = Some((count, start + 5 * start.elapsed()));
    Ok(count)
}

/// Whether a node needs attention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// Whether nothing is wrong.
    pub ok: bool,
    /// What is.
    pub problems: Vec<String>,
    /// Whether the disk takes puts.
    pub writable: bool,
}

/// Reports a disk that takes no puts, lost captures, too few copies, failing watches, and a chain that is not followed.
pub fn health(context: &Context) -> Result<Health> {
    let (survey, mut problems) = (latest_survey(&context.folder)?, Vec::new());
    let (lost, others) = survey.map_or((0, 0), |it| (it.lost_captures, it.open_problems));
    problems.extend((lost > 0).then(|| format!("no good copy was found of {}", counted(lost, "capture"))));
    problems.extend((others > 0).then(|| format!("{} could not be repaired", counted(others, "part"))));
    // Counted with the owner's view, so that closed collections are included. They are not named.
    let copies = copies::copies(&context.clone().seen_by(warchain_repository::access::Viewer::Owner), &[])?;
    let at_risk = counted(copies.problems.len() as u64, "problem");
    problems.extend(
        (!copies.problems.is_empty()).then(|| format!("`warchain audit` names {at_risk} with copies")),
    );
    let short = copies.collections.iter().filter(|it| it.proven < it.target).count() as u64;
    problems.extend(
        (short > 0).then(|| format!("too few copies are proven of {}", counted(short, "collection"))),
    );
    let is_stuck = context.server.as_ref().is_some_and(|server| server.state::<ChainHandle>().has_failed());
    problems.extend(is_stuck.then(|| "the chain is not being followed; the log says why".into()));
    problems.extend(losses_and_stuck_commits(context));
    problems.extend(troubles_of_watches(context));
    let obstacle = obstacle_to_puts(context);
    problems.extend(obstacle.map(|cause| format!("puts fail, since {cause}")));
    Ok(Health { ok: problems.is_empty(), problems, writable: obstacle.is_none() })
}
