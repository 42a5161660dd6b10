//! Reading every pack on a schedule, and repairing damage as soon as anything meets it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use backon::ExponentialBackoff;
use crossbeam_channel::Receiver;
use serde::{Deserialize, Serialize};
use serde_json::json;
use warchain_common::text::counted;
use warchain_common::{ErrorKind, Result, Time, state_file};
use warchain_repository::handle::held_copies::REPLICATION_FOLDER;
use warchain_repository::integrity::check::Checked;
use warchain_repository::integrity::damage::{DamagedCapture, DamagedPack};
use warchain_repository::integrity::gaps::has_missing_blocks;
use warchain_repository::integrity::lost_files::lost_files;
use warchain_store::{check, purge};

use super::history::known_losses;
use super::repair::{repair_from_peers, survey_again};
use super::report::{Fixity, Occasion};
use crate::context::service::{report_failure, retry_delays};
use crate::context::{Context, ServerState, Service};
use crate::replication::state::ReplicationState;

const FILE: &str = "scrub.json";
/// How soon a pack that has vanished, or in which a read met damage, is noticed.
const LONGEST_WATCH: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

/// Where the scrub stands, so that a restart goes on from there.
#[derive(Serialize, Deserialize)]
struct Schedule {
    /// When the last scrub began, or else when the repository was first served.
    last_start: Time,
    /// The report of a scrub that is under way, and the last pack that it has read.
    under_way: Option<(String, String)>,
}

struct Scrubber<'a> {
    context: &'a Context,
    server: &'a ServerState,
    replication: &'a ReplicationState,
    /// When the next pack may be read, by the rate.
    next_read_at: Instant,
    /// When to look for missing blocks next.
    next_look: Option<Instant>,
    /// The pause between two checks for damage, and before the first retry.
    watch_interval: Duration,
    /// The pauses before further retries, while blocks stay missing.
    delays: ExponentialBackoff,
    /// Looking walks all kept content, so it is rate-limited: partners' challenges can trigger it.
    may_look_at: Instant,
}

/// Rehashes packs on a schedule, and repairs damage.
pub(crate) struct ScrubService;

impl Service for ScrubService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let (replication, now) = (server.state::<ReplicationState>(), Instant::now());
        if replication.config.scrub_seconds == 0 {
            return;
        }
        let watch = replication.periods.poll().min(LONGEST_WATCH);
        let mut scrubber = Scrubber {
            context: &context.for_background(),
            server,
            replication,
            next_read_at: now,
            // A pack that vanished while the node was down shows only as missing blocks.
            next_look: Some(now + watch),
            watch_interval: watch,
            delays: retry_delays(2 * watch, LONGEST_RETRY),
            may_look_at: now,
        };
        let (mut pause, mut failure) = (watch, None);
        while let Some(is_suspect) = replication.suspicion.wait(Duration::ZERO, pause, stopped) {
            if is_suspect {
                scrubber.next_look = Some(scrubber.may_look_at);
            }
            let is_under_way = scrubber.watch().and_then(|()| scrubber.step());
            pause = match is_under_way {
                Ok(true) => scrubber.next_read_at.saturating_duration_since(Instant::now()).min(watch),
                _ => watch,
            };
            report_failure(context, "scrub", is_under_way.map(drop), &mut failure);
        }
    }
}

impl Scrubber<'_> {
    fn path(&self) -> PathBuf {
        self.context.folder.join(REPLICATION_FOLDER).join(FILE)
    }

    /// Repairs the damage that reads have met since the last call.
    fn watch(&mut self) -> Result<()> {
        let (mut report, writing) = (Fixity::begin(Occasion::Suspicion), self.server.fetches.read());
        let store = self.server.repository().store;
        let (vanished, suspects) =
            (check::forget_vanished_packs(&store)?, check::take_damaged_packs(&store)?);
        drop(writing);
        vanished.into_iter().for_each(|pack| self.note(DamagedPack::vanished(pack), &mut report));
        suspects.iter().try_for_each(|pack| self.read(pack, &mut report))?;
        if report.damaged.is_empty() && self.next_look.is_none_or(|at| Instant::now() < at) {
            return Ok(());
        }
        let known = known_losses(&self.context.folder)?;
        report.lost = known.0.clone();
        let outcome = self.look(&mut report);
        if !report.damaged.is_empty()
            || report.summary.repaired_blocks > 0
            || (outcome.is_ok() && !is_as_known(&report, &known))
        {
            report.summary.finished = Some(Time::now());
            self.publish(&mut report, &known)?;
        }
        outcome
    }

    /// Reads the next pack if that is due, and tells whether a scrub is under way.
    fn step(&mut self) -> Result<bool> {
        let (folder, now) = (&self.context.folder, Time::now());
        let schedule = match state_file::read::<Schedule>(&self.path()) {
            Err(error) if error.kind() == Some(ErrorKind::Refused) => {
                Schedule { last_start: Time::default(), under_way: None }
            }
            Ok(None) => {
                return state_file::write(&self.path(), &Schedule { last_start: now, under_way: None })
                    .map(|()| false);
            }
            Ok(Some(schedule)) => schedule,
            Err(error) => return Err(error),
        };
        let period = Duration::from_secs(self.replication.config.scrub_seconds.into());
        let is_due = now >= schedule.last_start.plus(period);
        if (schedule.under_way.is_none() && !is_due) || Instant::now() < self.next_read_at {
            return Ok(schedule.under_way.is_some());
        }
        let begun = schedule
            .under_way
            .map(|(id, last)| Fixity::read(folder, &id).map(|it| it.zip(Some(last))))
            .transpose()?;
        let (mut report, last) =
            begun.flatten().unwrap_or_else(|| (Fixity::begin(Occasion::Scrub), String::new()));
        let next = self.server.repository().store.pack_names()?.into_iter().find(|pack| *pack > last);
        let damaged = report.damaged.len();
        let read = next.iter().try_for_each(|pack| self.read(pack, &mut report));
        let known = known_losses(&self.context.folder)?;
        (report.lost, report.problems) = known.clone();
        let looked =
            if next.is_none() || report.damaged.len() > damaged { self.look(&mut report) } else { Ok(()) };
        report.summary.finished = (next.is_none() && looked.is_ok()).then(Time::now);
        self.publish(&mut report, &known)?;
        let summary = &report.summary;
        let under_way = summary.finished.is_none().then(|| (summary.id.clone(), next.unwrap_or(last)));
        // The schedule moves on even if this pack cannot be read, so that the others are still scrubbed.
        state_file::write(&self.path(), &Schedule { last_start: summary.started, under_way })?;
        if summary.finished.is_some() {
            self.context.observer.record(
                "scrubbed",
                &format!("read {}. {}", counted(summary.packs, "pack"), report.verdict()),
                &json!(summary),
            );
        }
        read.and(looked).map(|()| summary.finished.is_none())
    }

    /// Rehashes one pack, and quarantines it if it is damaged.
    fn read(&mut self, pack: &str, report: &mut Fixity) -> Result<()> {
        let (_writing, start) = (self.server.fetches.read(), Instant::now());
        let store = self.server.repository().store;
        let (scan, summary) = (check::scan_one(&store, pack)?, &mut report.summary);
        (summary.packs, summary.blocks, summary.bytes) =
            (summary.packs + scan.packs, summary.blocks + scan.blocks, summary.bytes + scan.bytes);
        self.replication.counters.scrubbed_bytes.fetch_add(scan.bytes, Relaxed);
        let seconds = scan.bytes as f64 / self.replication.config.scrub_rate as f64;
        self.next_read_at = start + Duration::try_from_secs_f64(seconds).unwrap_or_default();
        if !scan.damage.is_empty() {
            check::quarantine(&store, &scan.damage)?;
            purge::purge(&store)?;
        }
        scan.damage.iter().for_each(|damage| self.note(DamagedPack::new(damage, true), report));
        Ok(())
    }

    fn note(&self, pack: DamagedPack, report: &mut Fixity) {
        self.replication.counters.damaged_packs.fetch_add(1, Relaxed);
        let state = if pack.missing { "gone" } else { "damaged, and now in quarantine/" };
        self.context.observer.record("damaged", &format!("the pack {} is {state}", pack.pack), &json!(pack));
        report.damaged.push(pack);
    }

    /// Finds and fetches the missing blocks, and schedules a retry for those that stay missing.
    fn look(&mut self, report: &mut Fixity) -> Result<()> {
        let start = Instant::now();
        let interval = self.next_look.and_then(|_| self.delays.next()).unwrap_or(self.watch_interval);
        self.next_look = Some(start + interval);
        let clean = Checked { clean: true, ..Checked::default() };
        let has_gaps =
            has_missing_blocks(&self.server.repository().store, &|| self.server.network.require_running())?
                || !lost_files(&self.context.state_files())?.is_empty();
        let found = if has_gaps { survey_again(self.context, &clean)? } else { clean };
        let left = repair_from_peers(self.context, found, report)?;
        self.may_look_at = Instant::now() + 10 * start.elapsed();
        self.next_look =
            (!left.clean).then(|| self.may_look_at.min(start + LONGEST_RETRY).max(start + interval));
        if left.clean {
            self.delays = retry_delays(2 * self.watch_interval, LONGEST_RETRY);
        }
        Ok(())
    }

    /// Writes the report, and only then logs new losses, since that line sends its reader to the report.
    fn publish(&self, report: &mut Fixity, known: &(Vec<DamagedCapture>, Vec<String>)) -> Result<()> {
        report.write(&self.context.folder)?;
        if report.summary.surveyed.is_some() && !report.summary.is_clean() && !is_as_known(report, known) {
            let fields = json!({"report": report.summary.id, "captures": report.lost.len(), "problems": report.problems.len()});
            self.context.observer.record(
                "lost",
                &format!("{} `warchain fixity` has the list.", report.verdict()),
                &fields,
            );
        }
        Ok(())
    }
}

fn is_as_known(report: &Fixity, (lost, problems): &(Vec<DamagedCapture>, Vec<String>)) -> bool {
    report.lost == *lost && report.problems == *problems
}
