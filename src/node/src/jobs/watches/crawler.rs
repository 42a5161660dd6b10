//! Running the crawler of one group of watched pages, again and again until it is stopped.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::{Observer, Result, Time, state_file};
use warchain_crawler::{CrawlContext, CrawlHandle, Crawler, Job, PageState, state_of_page};
use warchain_store::durable;

use super::list::Group;
use crate::access::crawl_folder::{CRAWLS_FOLDER, CrawlHeader, HEADER_FILE, try_lock};
use crate::context::Context;
use crate::context::service::retry_delays;
use crate::jobs::crawl::{discard, lock_job_folder, store_left_segments};
use crate::jobs::crawl_store::{CrawlSetup, CrawlStore, OnChanges};
use crate::jobs::dweb::DwebFetcher;

const FOLDER_PREFIX: &str = "watch-";
const SEEDS_FILE: &str = "seeds.json";
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const STOP_POLL: Duration = Duration::from_millis(50);
/// As many as one host gets at once.
const CONNECTIONS_PER_PAGE: usize = 4;

/// The pages that a frontier was given.
#[derive(Serialize, Deserialize)]
struct SeedsFile {
    seeds: BTreeSet<String>,
}

pub(super) struct GroupCrawler {
    pub group: Group,
    /// A time before the list was read, so that a rename of the collection after that is followed.
    read_at: Time,
    pub must_stop: AtomicBool,
    /// The running crawl, or why there is none.
    crawl: Mutex<Result<Weak<CrawlHandle>, String>>,
}

impl GroupCrawler {
    pub fn new(group: Group, read_at: Time) -> Self {
        Self { group, read_at, must_stop: false.into(), crawl: Ok(Weak::new()).into() }
    }

    /// The state of each page that has one.
    pub fn states(&self) -> Result<Vec<(&String, PageState)>> {
        let (crawl, mut states) =
            (self.crawl.lock().as_ref().map(Weak::upgrade).map_err(String::clone), Vec::new());
        for url in self.group.pages.keys() {
            let state = match (&crawl, Url::parse(url)) {
                (Ok(Some(crawl)), Ok(url)) => state_of_page(crawl, &url)?,
                (Err(cause), _) => Some(PageState { failure: Some(cause.clone()), ..PageState::default() }),
                _ => None,
            };
            states.extend(state.map(|state| (url, state)));
        }
        Ok(states)
    }

    pub fn run(&self, context: &Context, on_changes: OnChanges) {
        let (mut delays, mut reported) = (retry_delays(FIRST_RETRY, LONGEST_RETRY), String::new());
        while let Err(error) = context.report(self.run_once(context, on_changes)) {
            let cause = error.to_string();
            if cause != reported && !self.must_stop.load(Relaxed) {
                context
                    .observer
                    .notice(&format!("cannot watch for {}: {cause}", self.group.settings.collection()));
            }
            // The cause may name paths on this disk.
            *self.crawl.lock() =
                Err(format!("the server cannot fetch or store it ({}); its log says why", error.code()));
            let end = Instant::now() + delays.next().unwrap_or(LONGEST_RETRY);
            while Instant::now() < end {
                if self.must_stop.load(Relaxed) {
                    return;
                }
                std::thread::sleep(STOP_POLL);
            }
            reported = cause;
        }
    }

    fn run_once(&self, context: &Context, on_changes: OnChanges) -> Result<()> {
        let Group { id, settings, pages } = &self.group;
        let (folder, seeds) = (folder_of(context, id), BTreeSet::from_iter(pages.keys().cloned()));
        let earlier = state_file::read::<SeedsFile>(&folder.join(SEEDS_FILE)).ok().flatten();
        let job = Job {
            seeds: seeds.iter().cloned().collect(),
            // A frontier cannot forget a page and all that it led to.
            restart: earlier.is_none_or(|it| !it.seeds.is_subset(&seeds)),
            connections: settings.job.connections.min(CONNECTIONS_PER_PAGE * seeds.len()),
            ..settings.job.clone()
        };
        let setup = CrawlSetup {
            job: &job,
            folder: folder.clone(),
            recipients: settings.recipients.clone(),
            on_changes,
        };
        let (_lock, mut header) = lock_job_folder(context, &setup)?;
        (header.collection, header.started) = (settings.collection().to_owned(), self.read_at);
        state_file::write(&folder.join(HEADER_FILE), &header)?;
        state_file::write(&folder.join(SEEDS_FILE), &SeedsFile { seeds })?;
        let crawler = Crawler::open(&job, &folder, None).inspect_err(|error| {
            if !error.is_io_failure() {
                // The next try begins with a new frontier.
                _ = durable::remove(&folder.join(SEEDS_FILE));
            }
        })?;
        let (archive, dweb) = (CrawlStore::new(context, &setup, &header)?, DwebFetcher::new(context, &job));
        *self.crawl.lock() = Ok(Arc::downgrade(&crawler.handle()));
        let should_stop = &|| self.must_stop.load(Relaxed);
        // The crawler's own notices are for a person at a terminal. What fails shows in the list of watches.
        let observer: &dyn Observer = &();
        crawler
            .run(&CrawlContext { archive: &archive, dweb: &dweb, transport: None, observer, should_stop })
            .map(drop)
    }
}

fn folder_of(context: &Context, id: &str) -> PathBuf {
    context.folder.join(CRAWLS_FOLDER).join(format!("{FOLDER_PREFIX}{id}"))
}

/// Stores what the crawlers of other groups than these have left, and removes their folders.
pub(super) fn clear_other_folders(context: &Context, groups: &[Group]) -> Result<()> {
    for name in durable::names_in(&context.folder.join(CRAWLS_FOLDER))? {
        let Some(id) = name.strip_prefix(FOLDER_PREFIX).filter(|id| groups.iter().all(|it| it.id != *id))
        else {
            continue;
        };
        let (job, folder) = (Job::default(), folder_of(context, id));
        let Some(_lock) = try_lock(&folder)? else { continue };
        if let Some(header) = state_file::read::<CrawlHeader>(&folder.join(HEADER_FILE))? {
            let setup = CrawlSetup {
                job: &job,
                folder: folder.clone(),
                recipients: Vec::new(),
                on_changes: &|_| Ok(()),
            };
            store_left_segments(context, &setup, &header)?;
        }
        discard(&folder)?;
    }
    Ok(())
}
