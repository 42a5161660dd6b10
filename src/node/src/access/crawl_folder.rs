//! The folder of an unfinished crawl, which erasure must reach too.

use std::fs::{File, TryLockError};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time};
use warchain_crawler::Job;
use warchain_store::IoContext;

pub(crate) const CRAWLS_FOLDER: &str = "crawls";
pub(crate) const HEADER_FILE: &str = "job.json";
const MAX_HOST_CHARS: usize = 40;

/// The file that describes a crawl job, in its folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct CrawlHeader {
    pub collection: String,
    pub started: Time,
    first_seed: String,
}

/// Locks a job's folder. `None` if a running crawl has it.
pub(crate) fn try_lock(folder: &Path) -> Result<Option<File>> {
    let lock = File::open(folder).context("open", folder)?;
    Ok((!matches!(lock.try_lock(), Err(TryLockError::WouldBlock))).then_some(lock))
}

impl CrawlHeader {
    pub fn new(job: &Job) -> Result<Self> {
        let (started, seed) = (Time::now(), job.seed_urls()?.remove(0));
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
        let host = String::from_iter(
            seed.authority()
                .trim_start_matches(|c: char| !c.is_ascii_alphanumeric())
                .chars()
                .map(plain)
                .take(MAX_HOST_CHARS),
        );
        let own = || format!("{host}-{}", started.to_digits());
        Ok(Self {
            collection: job.collection.clone().or(job.name.clone()).unwrap_or_else(own),
            started,
            first_seed: seed.into(),
        })
    }
}
