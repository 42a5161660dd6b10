//! Keeping one crawler running for each group of watched pages, and raising an alert for those that fail.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use serde_json::json;
use url::Url;
use warchain_common::text::counted;
use warchain_common::{Result, Time, parallel};
use warchain_crawler::ScopeKind;

use super::crawler::{GroupCrawler, clear_other_folders};
use super::list::{Group, ListChanged, read_list, shown};
use super::status::Statuses;
use crate::context::service::report_failure;
use crate::context::{Context, ServerState, Service};
use crate::jobs::alert_queue::{FailingPage, Subject, enqueue};

/// Several changes of the list in a row restart a crawler only once.
const SETTLING_TIME: Duration = Duration::from_millis(200);
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// The pages of a host that is down fail one after another. Within this time they share an alert.
const LONGEST_BETWEEN_ALERTS: Duration = Duration::from_secs(900);

pub(crate) struct WatchService;

struct Running<'a> {
    crawler: Arc<GroupCrawler>,
    thread: ScopedJoinHandle<'a, ()>,
    alerted_at: Option<Instant>,
}

/// The statuses as they are, and as their file has them.
#[derive(Default)]
struct SharedStatuses(Mutex<(Statuses, Statuses)>);

impl Service for WatchService {
    fn run(&self, context: &Context, server: &ServerState, stopped: &Receiver<()>) {
        let context = &context.for_background().acting_as("watch");
        let saved = Statuses::read(&context.folder).unwrap_or_default();
        let statuses = &SharedStatuses((saved.clone(), saved).into());
        thread::scope(|scope| {
            let (mut running, mut is_stale, mut failure) = (Vec::new(), true, None);
            loop {
                let start = Instant::now();
                let followed =
                    if is_stale { follow_list(scope, context, statuses, &mut running) } else { Ok(()) };
                is_stale = followed.is_err();
                let reviewed = running.iter_mut().try_for_each(|it| review(context, statuses, it));
                report_failure(
                    context,
                    "watch pages",
                    followed.and(reviewed).and(statuses.save(context)),
                    &mut failure,
                );
                // With very many pages, a review takes at most a tenth of the time.
                let pause = STATUS_INTERVAL.max(10 * start.elapsed()).min(30 * STATUS_INTERVAL);
                match server.state::<ListChanged>().0.wait(SETTLING_TIME, pause, stopped) {
                    Some(has_changed) => is_stale |= has_changed,
                    None => break,
                }
            }
            running.iter().for_each(|it| _ = statuses.refresh(&it.crawler));
            stop(running);
            _ = statuses.save(context);
        });
    }
}

fn stop(running: Vec<Running>) {
    running.iter().for_each(|it| it.crawler.must_stop.store(true, Relaxed));
    running.into_iter().for_each(|it| parallel::joined(it.thread));
}

fn follow_list<'a>(
    scope: &'a Scope<'a, '_>,
    context: &'a Context,
    statuses: &'a SharedStatuses,
    running: &mut Vec<Running<'a>>,
) -> Result<()> {
    let (read_at, groups) = (Time::now(), read_list(&context.folder)?);
    stop(running.extract_if(.., |it| !groups.contains(&it.crawler.group)).collect());
    let urls = HashSet::<_>::from_iter(groups.iter().flat_map(|group| group.pages.keys()));
    statuses.0.lock().0.pages.retain(|url, _| urls.contains(url));
    for group in &groups {
        if running.iter().all(|it| it.crawler.group.id != group.id) {
            let crawler = Arc::new(GroupCrawler::new(group.clone(), read_at));
            let own = crawler.clone();
            let work = move || own.run(context, &|changes| statuses.note_changes(context, &own, changes));
            running.push(Running { crawler, thread: scope.spawn(work), alerted_at: None });
        }
    }
    clear_other_folders(context, &groups)
}

/// Brings the statuses of a group up to date, and alerts its recipients of the pages that are newly overdue.
fn review(context: &Context, statuses: &SharedStatuses, running: &mut Running) -> Result<()> {
    statuses.refresh(&running.crawler)?;
    let Group { id, settings, pages } = &running.crawler.group;
    if running.alerted_at.is_some_and(|at| at.elapsed() < settings.patience().min(LONGEST_BETWEEN_ALERTS)) {
        return Ok(());
    }
    let all = &mut statuses.0.lock().0.pages;
    let overdue = all
        .iter_mut()
        .filter(|(url, it)| !it.is_reported && it.is_overdue(settings) && pages.contains_key(*url));
    let mut overdue = Vec::from_iter(overdue);
    let failing = Vec::from_iter(overdue.iter().filter_map(|(url, status)| {
        status.failure.clone().map(|(since, cause)| FailingPage { url: shown(url), since, cause })
    }));
    let Some(FailingPage { url, cause, .. }) = failing.first() else { return Ok(()) };
    let alert = format!("{:020}-failing-{id}", Time::now().0);
    settings
        .recipients
        .iter()
        .try_for_each(|to| enqueue(&context.folder, to, &alert, Subject::Failing(failing.clone())))?;
    let message = format!(
        "{} cannot be fetched, such as {url}: {cause}",
        counted(failing.len() as u64, "watched page")
    );
    context.observer.record(
        "watch-failing",
        &message,
        &json!({"pages": failing.len(), "url": url, "cause": cause}),
    );
    overdue.iter_mut().for_each(|(_, status)| status.is_reported = true);
    running.alerted_at = Some(Instant::now());
    Ok(())
}

impl SharedStatuses {
    fn refresh(&self, crawler: &GroupCrawler) -> Result<()> {
        // Locked first, so that older states cannot overwrite newer ones.
        let pages = &mut self.0.lock().0.pages;
        crawler
            .states()?
            .into_iter()
            .for_each(|(url, state)| pages.entry(url.clone()).or_default().update(state));
        Ok(())
    }

    fn save(&self, context: &Context) -> Result<()> {
        let (current, saved) = &mut *self.0.lock();
        if current != saved {
            current.write(&context.folder)?;
            saved.clone_from(current);
        }
        Ok(())
    }

    /// Saves at once, since the crawler does not report a stored change again.
    fn note_changes(
        &self,
        context: &Context,
        crawler: &GroupCrawler,
        changes: &[(String, Time)],
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.refresh(crawler)?;
        let Group { settings, pages, .. } = &crawler.group;
        // A watch that follows links stands for its whole site.
        let site = |url: &str| Url::parse(url).ok().and_then(|it| Some(it.host_str()?.to_owned()));
        let place = |url: &str| {
            site(url).filter(|_| settings.job.reach != ScopeKind::Page).unwrap_or_else(|| url.to_owned())
        };
        let changed = HashMap::<_, _>::from_iter(changes.iter().map(|(url, time)| (place(url), *time)));
        let mut statuses = self.0.lock();
        for url in pages.keys() {
            let status = statuses.0.pages.entry(url.clone()).or_default();
            let latest =
                status.leads_to.iter().chain([url]).filter_map(|it| changed.get(&place(it)).copied()).max();
            status.last_change = status.last_change.max(latest);
        }
        drop(statuses);
        self.save(context)
    }
}
