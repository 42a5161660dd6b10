//! The statistics, warnings and log of a crawl.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use warchain_common::text::{counted, excerpt};
use warchain_common::{Result, Time};
use warchain_store::IoContext;

use crate::Job;
use crate::link::Link;

/// How many URLs of each problem are named in warnings. The log has all.
const MAX_NAMED: u64 = 10;

/// Why a URL was not captured whole, or its links were not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CrawlProblem {
    /// robots.txt forbids it.
    Robots,
    /// It leads to a private address.
    Private,
    /// No connection could be made or kept, or no peer has it.
    Unreachable,
    /// Its host did not respond in time.
    Slow,
    /// Its host returned a server error each time, or a seed returned any error. The response is captured.
    ServerError,
    /// Its body was too long or too slow, or the connection broke. The part that arrived is captured.
    CutShort,
    /// Its body cannot be decoded within the limit. It is captured as it came.
    Undecodable,
    /// It looks like a crawler trap: part of a site that never ends.
    Trap,
    /// A limit of the job was reached.
    Limit,
    /// Its hash was already captured under another URL.
    Seen,
}

impl std::fmt::Display for CrawlProblem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(json!(self).as_str().unwrap_or_default())
    }
}

/// Why a URL that a page named was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    /// It lies outside the job's scope.
    OutOfScope,
    /// The job excludes it.
    Excluded,
    /// Too many links, nested resources or folders lead to it.
    Depth,
    /// The page that has it forbids following links.
    Nofollow,
    /// The page that has it is an error page.
    ErrorPage,
    /// A form is sent there.
    Form,
    /// It is malformed, far too long, or of a scheme that is not crawled.
    Unsupported,
    /// Its page gave the same content under other session ids.
    Session,
    /// The page that has it repeats earlier ones.
    Repeat,
    /// Its body was fetched and not recorded, since that content is erased here.
    Erased,
}

impl std::fmt::Display for SkipReason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(json!(self).as_str().unwrap_or_default())
    }
}

/// What a job has done, in all its runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrawlStats {
    /// The responses that were recorded.
    pub fetched: u64,
    /// Those of them that were unchanged, and are recorded as revisits.
    pub revisits: u64,
    /// The size of their payloads.
    pub fetched_bytes: u64,
    /// How many had each HTTP status.
    pub statuses: BTreeMap<String, u64>,
    /// How many URLs had each kind of problem.
    pub troubles: BTreeMap<CrawlProblem, u64>,
    /// How many further URLs were left out, for each reason.
    #[serde(default)]
    pub skipped: BTreeMap<SkipReason, u64>,
}

/// The part of a report that is saved at each checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    #[serde(rename = "tally")]
    pub stats: CrawlStats,
    /// The pages that count against the job's limit.
    pub pages: u64,
    pub has_missed_seed: bool,
    named: Vec<String>,
}

pub(crate) struct Report {
    pub summary: Summary,
    /// Messages for the observer, which is called outside the lock.
    pub notices: Vec<String>,
    is_watching: bool,
    log: Option<(BufWriter<File>, PathBuf)>,
}

impl Report {
    pub fn new(job: &Job, summary: Summary) -> Result<Self> {
        let open = |path: &PathBuf| {
            let file = File::options().create(true).append(true).open(path).context("write to", path);
            file.map(|file| (BufWriter::new(file), path.clone()))
        };
        let log = job.log.as_ref().map(open).transpose()?;
        Ok(Self { summary, notices: Vec::new(), is_watching: job.watch, log })
    }

    fn write(&mut self, line: impl FnOnce() -> Value) -> Result<()> {
        let Some((log, path)) = &mut self.log else { return Ok(()) };
        Ok(log.write_all(format!("{}\n", line()).as_bytes()).context("write to", path)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.log.as_mut().map_or(Ok(()), |(log, path)| log.flush().context("write to", path))?)
    }

    pub fn fetched(
        &mut self,
        url: &Url,
        via: Option<&str>,
        status: Option<u16>,
        bytes: u64,
        is_revisit: bool,
    ) -> Result<()> {
        let stats = &mut self.summary.stats;
        (stats.fetched, stats.revisits) = (stats.fetched + 1, stats.revisits + u64::from(is_revisit));
        stats.fetched_bytes += bytes;
        status.iter().for_each(|status| *stats.statuses.entry(status.to_string()).or_default() += 1);
        self.write(|| json!({"time": Time::now(), "url": url.as_str(), "via": via, "status": status, "bytes": bytes, "revisit": is_revisit}))
    }

    pub fn skipped(&mut self, url: &str, via: Option<&str>, reason: SkipReason) -> Result<()> {
        *self.summary.stats.skipped.entry(reason).or_default() += 1;
        self.write(|| json!({"time": Time::now(), "url": url, "via": via, "skipped": reason}))
    }

    pub fn problem(&mut self, link: &Link, cause: CrawlProblem, reason: &str) -> Result<()> {
        let count = self.summary.stats.troubles.entry(cause).or_default();
        *count += 1;
        if (*count <= MAX_NAMED || (link.is_seed && *count <= 10 * MAX_NAMED)) && cause != CrawlProblem::Seen
        {
            let messages = if self.is_watching { &mut self.notices } else { &mut self.summary.named };
            messages.push(format!("{}: {reason}", excerpt(link.url.as_str())));
        }
        self.write(|| json!({"time": Time::now(), "url": link.url.as_str(), "via": link.via, "cause": cause, "reason": reason}))
    }
}

impl Summary {
    pub fn warnings(&self) -> Vec<String> {
        let troubles = self
            .stats
            .troubles
            .iter()
            .filter(|(cause, _)| **cause != CrawlProblem::Seen)
            .map(|(_, count)| count);
        let unnamed = troubles.sum::<u64>().saturating_sub(self.named.len() as u64);
        let rest = (unnamed > 0)
            .then(|| format!("{} had trouble; --log FILE names each", counted(unnamed, "more URL")));
        self.named.iter().cloned().chain(rest).collect()
    }
}
