//! Running a crawl in this process: its folder and its result.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, Observer, Result, parallel, state_file};
use warchain_crawler::{
    CrawlArchive, CrawlContext, CrawlOutcome, CrawlStats, Crawler, Job, PeerTransport, PossibleEdit,
    SegmentFile, StopReason, segments_in,
};
use warchain_store::{Cid, IoContext, durable};

use super::alert_queue::{Recipient, Subject, enqueue};
use super::alerts::delivery::deliver_alerts;
use super::crawl_store::{CrawlSetup, CrawlStore};
use super::dweb::DwebFetcher;

use super::shared_crawls::SwarmTransport;

use crate::access::crawl_folder::{CRAWLS_FOLDER, CrawlHeader, HEADER_FILE, try_lock};
use crate::context::socket::is_answered;
use crate::context::{Context, Operation, ServerConnection, unlock_key};
use crate::error::NodeError;
use crate::storing::commit::Stored;

/// What a crawl did, in this run and in the earlier runs that it resumed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crawled {
    /// The sum of its puts. Where there were several, `root` is the collection's latest version.
    #[serde(flatten)]
    pub stored: Stored,
    /// The name of the collection.
    pub name: String,
    /// The crawls that it added to that.
    #[serde(with = "text::list")]
    pub crawls: Vec<Cid>,
    /// What was fetched, and what was not.
    #[serde(flatten)]
    pub tally: CrawlStats,
    /// Whether it is over. If not, the same job goes on from here.
    pub finished: bool,
    /// How many URLs wait for their first fetch.
    pub left: u64,
    /// Whether a seed or a witness was missed, a host was left for later, or it was stopped before its end.
    pub incomplete: bool,
}

/// Passes on notices. A put's or a fetch's progress would hide the crawl's own.
struct NoticesOnly(Arc<dyn Observer>);

impl Observer for NoticesOnly {
    fn notice(&self, message: &str) {
        self.0.notice(message);
    }
}

pub(crate) fn without_progress(context: &Context) -> Context {
    context.clone().with_observer(Arc::new(NoticesOnly(context.observer.clone())))
}

pub(crate) fn crawl_here(context: &Context, job: &Job) -> Result<Crawled> {
    let mut quiet = without_progress(context);
    match &context.server {
        Some(server) => drop(server.network.connect(&std::mem::take(&mut quiet.peers), None)?),
        // A wrong passphrase should show before anything is fetched.
        None if !is_answered(&context.folder) => {
            let repository = if quiet.has_repository()? {
                quiet.reading_unfiltered()?
            } else {
                quiet.writing()?.into_reader()
            };
            drop(unlock_key(&quiet, &repository)?);
        }
        None => {}
    }
    let folder = context.folder.join(CRAWLS_FOLDER).join(job.id()?);
    let webhook = job.webhook.clone().map(|url| Recipient::Webhook { url, may_be_private: true });
    let setup = CrawlSetup {
        job,
        folder: folder.clone(),
        recipients: Vec::from_iter(webhook),
        on_changes: &|_| Ok(()),
    };
    let (_lock, header) = lock_job_folder(&quiet, &setup)?;
    let transport =
        context.server.as_ref().filter(|_| job.name.is_some()).map(|server| SwarmTransport::new(server));
    let crawler = Crawler::open(job, &folder, context.server.as_ref().map(|server| server.key.public()))?;
    let registration = transport
        .as_ref()
        .zip(job.name.as_ref())
        .map(|(transport, name)| transport.register(name, crawler.handle()))
        .transpose()?;
    let (crawl_store, dweb) = (CrawlStore::new(&quiet, &setup, &header)?, DwebFetcher::new(&quiet, job));

    let should_stop = || {
        context.observer.is_abandoned()
            || context.server.as_ref().is_some_and(|it| it.network.require_running().is_err())
    };
    let crawl_context = CrawlContext {
        archive: &crawl_store,
        dweb: &dweb,
        transport: transport.as_ref().map(|transport| transport as &dyn PeerTransport),
        observer: &*context.observer,
        should_stop: &should_stop,
    };
    let (running, stopped) = crossbeam_channel::bounded::<()>(0);
    let outcome = std::thread::scope(|scope| {
        let delivers = job.webhook.is_some() && context.server.is_none();
        let webhook = delivers.then(|| scope.spawn(|| deliver_alerts(&quiet, &stopped)));
        let outcome = crawler.run(&crawl_context);
        drop(running);
        webhook.into_iter().for_each(parallel::joined);
        outcome
    });
    drop(registration);

    let (outcome, stored) = (outcome?, crawl_store.sum()?);
    let is_finished = outcome.stop_reason == StopReason::Finished && outcome.left == 0;
    if is_finished {
        discard(&folder)?;
    }
    let Some((stored, crawls)) = stored else { return Err(nothing_captured(job, &outcome)) };
    Ok(Crawled::new(job, outcome, stored, crawls, header.collection))
}

impl Crawled {
    fn new(job: &Job, outcome: CrawlOutcome, mut stored: Stored, crawls: Vec<Cid>, name: String) -> Self {
        let CrawlOutcome { stop_reason, stats, left, has_missed_seed, peers, warnings } = outcome;
        let finished = stop_reason == StopReason::Finished && left == 0;
        stored.warnings.splice(..0, warnings);
        if !finished && !job.watch {
            stored.warnings.push(format!(
                "the crawl is not finished, with {} left; the same command goes on with it",
                counted(left, "URL")
            ));
        }
        if peers < job.witnesses {
            stored.warnings.push(format!(
                "only {peers} of {} witnesses were there at the end, so some pages may have fewer",
                job.witnesses
            ));
        }
        let incomplete = has_missed_seed
            || (finished && peers < job.witnesses)
            || (!finished && !job.watch && stop_reason != StopReason::OutOfTime);
        Self { stored, name, crawls, tally: stats, finished, left, incomplete }
    }
}

fn nothing_captured(job: &Job, outcome: &CrawlOutcome) -> Error {
    match (&outcome.warnings[..], outcome.stop_reason) {
        ([], StopReason::Finished) if job.name.is_some() => {
            NodeError::NotHere.because("the job is finished, and none of its hosts fell to this peer")
        }
        ([], _) => NodeError::CrawlRefused.because("the crawl ended before anything was captured"),
        (causes, _) => {
            NodeError::CrawlRefused.because(format!("nothing was captured: {}", causes.join("; ")))
        }
    }
}

/// Locks a job's folder, which is made if no earlier run left one.
pub(crate) fn lock_job_folder(context: &Context, setup: &CrawlSetup) -> Result<(File, CrawlHeader)> {
    let CrawlSetup { job, folder, recipients, .. } = setup;
    durable::create_dir(folder)?;
    let Some(lock) = try_lock(folder)? else {
        return Err(NodeError::CrawlRefused.because("this crawl is already running on this repository"));
    };
    // In format 1, each job kept the ids of its undelivered changes in its own folder.
    for id in durable::names_in(&folder.join("outbox"))?
        .iter()
        .filter(|id| !id.starts_with('.') && !recipients.is_empty())
    {
        recipients.iter().try_for_each(|to| enqueue(&context.folder, to, id, Subject::Change(id.clone())))?;
        durable::remove(&folder.join("outbox").join(id))?;
    }
    let path = folder.join(HEADER_FILE);
    let earlier = match state_file::read::<CrawlHeader>(&path) {
        Ok(Some(header)) if !job.restart => return Ok((lock, header)),
        Err(error) if !job.restart || error.is_io_failure() => return Err(error),
        earlier => earlier.ok().flatten(),
    };
    let header = CrawlHeader::new(job)?;
    if let Some(header) = earlier.as_ref().or(job.collection.as_ref().or(job.name.as_ref()).map(|_| &header))
    {
        store_left_segments(context, setup, header)?;
    }
    empty(folder)?;
    state_file::write(&path, &header).map(|()| (lock, header))
}

/// Stores what an earlier run fetched before a restart discards it, since it may be gone from the web by now.
pub(crate) fn store_left_segments(context: &Context, setup: &CrawlSetup, header: &CrawlHeader) -> Result<()> {
    for (_, segment) in segments_in(&setup.folder)? {
        let file = SegmentFile::read(&segment)?;
        file.trim()?;
        let versions = file.exchanges.iter().filter(|it| setup.job.watch && it.is_new_version());
        let suspects = PossibleEdit::all_at(versions.map(|it| &it.url), setup.job);
        if !file.exchanges.is_empty() {
            CrawlStore::new(context, setup, header)?.store(&segment, &suspects)?;
        }
    }
    Ok(())
}

/// Empties a job's folder. The header goes first, so that a half-removed job is never resumed.
fn empty(folder: &Path) -> Result<()> {
    durable::remove(&folder.join(HEADER_FILE))?;
    for path in durable::names_in(folder)?.iter().map(|name| folder.join(name)) {
        if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
            .context("remove", &path)?;
    }
    Ok(())
}

pub(crate) fn discard(folder: &Path) -> Result<()> {
    empty(folder)?;
    match fs::remove_dir(folder) {
        // An erasure has just left its request there.
        Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => discard(folder),
        removed => Ok(removed.context("remove", folder)?),
    }
}

/// The job, for a process that runs in another folder.
pub(crate) fn with_whole_paths(job: &Job) -> Result<Job> {
    let whole = |path: &PathBuf| Ok::<_, Error>(std::path::absolute(path).context("find", path)?);
    let ca_files = job.ca_files.iter().map(whole).collect::<Result<_>>()?;
    Ok(Job { ca_files, log: job.log.as_ref().map(whole).transpose()?, ..job.clone() })
}

impl Operation for Job {
    const NAME: &str = "crawl";
    type Output = Crawled;

    fn share_inputs(&self, _: &ServerConnection) -> Result<Self> {
        with_whole_paths(self)
    }

    fn run(&self, context: &Context) -> Result<Crawled> {
        Crawler::check(self)?;
        crawl_here(context, self)
    }
}
