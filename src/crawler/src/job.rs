//! The settings of a crawl.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_common::text::{self, excerpt};
use warchain_common::{Code, Digest, Result};
use warchain_store::dag::cbor;

use crate::{CrawlError, link};

pub(crate) const DEFAULT_DEPTH: u32 = 1000;
const MAX_CONNECTIONS: usize = 256;
const MAX_WITNESSES: usize = 8;
const MAX_SEEDS: usize = 100_000;
/// Longer times are mistakes, and would overflow the clock.
const MAX_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);
const MIN_TIME: Duration = Duration::from_millis(100);

/// Which links are followed from a seed. Embedded resources, such as images, are fetched from any host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ScopeKind {
    /// None
    Page,
    /// Links into the seed's folder
    Prefix,
    /// Links to the seed's host, with or without "www."
    #[default]
    Host,
    /// Links to the seed's host and its subdomains
    Domain,
}

/// A crawl to make. `docs/reference/crawling.md` explains each setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// Where to start: `http`, `https`, `ipfs` or `ipns` URLs.
    pub seeds: Vec<String>,
    /// The collection to add to; by default one is named after the job.
    pub collection: Option<String>,
    /// Which links to follow.
    pub reach: ScopeKind,
    /// Regular expressions for further URLs to follow.
    pub include: Vec<String>,
    /// Regular expressions for URLs never to fetch.
    pub exclude: Vec<String>,
    /// How many links to follow in a row.
    pub depth: u32,
    /// How many pages to fetch, not counting their embedded resources.
    pub max_pages: Option<u64>,
    /// How many URLs of one host may be queued in total.
    pub max_host_urls: u64,
    /// How many pages of one URL pattern may have no new words before links from such pages are skipped.
    pub max_similar: u64,
    /// The length at which a body is truncated.
    pub max_body_bytes: u64,
    /// How long to run. Running the same job again resumes it.
    pub max_time: Option<Duration>,
    /// The politeness delay between a host's response and the next request to it.
    pub delay: Duration,
    /// How long a host may be silent.
    pub patience: Duration,
    /// How many requests may be under way in all.
    pub connections: usize,
    /// Ignores robots.txt and `nofollow`.
    pub ignore_robots: bool,
    /// The User-Agent header. robots.txt is read for the crawler's name in it.
    pub user_agent: String,
    /// The Accept-Language header.
    pub language: Option<String>,
    /// The names of cookies that affect content, beside those that are recognised.
    pub content_cookies: Vec<String>,
    /// Connects to any private, loopback or link-local address.
    pub allow_private: bool,
    /// Connects to these, though they are private.
    pub allow_addresses: Vec<IpAddr>,
    /// PEM files of further certificate authorities.
    #[serde(with = "text::paths")]
    pub ca_files: Vec<PathBuf>,
    /// A file to which a line of JSON is added for each URL.
    pub log: Option<PathBuf>,
    /// Discards the frontier of an unfinished run of this job. What that run fetched is stored first.
    pub restart: bool,
    /// How long to wait for the last commit; a minute by default.
    pub timeout: Option<Duration>,
    /// Shares the work with the admitted peers that run a job of this name.
    pub name: Option<String>,
    /// How many peers capture each page.
    pub witnesses: usize,
    /// How many peers, this one included, must have joined before it begins.
    pub wait_for: usize,
    /// How long a peer may be silent before its hosts move to the others.
    pub grace: Duration,
    /// Fetches each page again and again, until it is stopped.
    pub watch: bool,
    /// The time until a page's second fetch. Later ones follow how often it changes.
    pub interval: Duration,
    /// A URL to which each edit or removal is posted.
    pub webhook: Option<String>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            seeds: Vec::new(),
            collection: None,
            reach: ScopeKind::Host,
            include: Vec::new(),
            exclude: Vec::new(),
            depth: DEFAULT_DEPTH,
            max_pages: None,
            max_host_urls: 1_000_000,
            max_similar: 1000,
            max_body_bytes: 256 << 20,
            max_time: None,
            delay: Duration::from_secs(1),
            patience: Duration::from_secs(30),
            connections: 16,
            ignore_robots: false,
            user_agent: concat!("warchain/", env!("CARGO_PKG_VERSION")).into(),
            language: None,
            content_cookies: Vec::new(),
            allow_private: false,
            allow_addresses: Vec::new(),
            ca_files: Vec::new(),
            log: None,
            restart: false,
            timeout: None,
            name: None,
            witnesses: 1,
            wait_for: 1,
            grace: Duration::from_secs(30),
            watch: false,
            interval: Duration::from_secs(3600),
            webhook: None,
        }
    }
}

impl Job {
    /// Crawls `seeds` with the defaults.
    pub fn new(seeds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { seeds: seeds.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn seed_urls(&self) -> Result<Vec<Url>> {
        self.seeds.iter().map(|seed| link::seed(seed)).collect()
    }

    /// How many peers, this one included, must be there before the job begins.
    pub(crate) fn peers_needed(&self) -> usize {
        self.wait_for.max(self.witnesses)
    }

    /// Refuses settings that cannot be carried out, before anything is fetched.
    pub fn check(&self) -> Result<()> {
        let require = |holds: bool, message: &str| CrawlError::InvalidSetting.unless(holds, message);
        let within = |count: usize, max: usize| (1..=max).contains(&count);
        require(within(self.seeds.len(), MAX_SEEDS), &format!("a crawl takes 1 to {MAX_SEEDS} seeds"))?;
        self.seed_urls()?;
        for name in self.collection.iter().chain(&self.name) {
            warchain_store::check_root_name(name)?;
            let is_cid = warchain_store::parse_cid(name).is_ok();
            require(!is_cid, &format!("{name} cannot be a name, since it is a CID"))?;
        }
        for (flag, count, max) in
            [("connections", self.connections, MAX_CONNECTIONS), ("witnesses", self.witnesses, MAX_WITNESSES)]
        {
            require(within(count, max), &format!("--{flag} is 1 to {max}"))?;
        }
        require(
            self.name.is_some() || self.peers_needed() == 1,
            "several peers need a shared job; name one with --job",
        )?;
        require(self.watch || self.webhook.is_none(), "a webhook is called only with --watch")?;
        let counts = [self.max_pages.unwrap_or(1), self.max_host_urls, self.max_body_bytes];
        require(
            !counts.contains(&0),
            "a limit of 0 would leave nothing to crawl; see --max-pages, --max-host-urls and --max-body",
        )?;
        require(self.delay <= MAX_TIME, "--delay is at most ten years")?;
        for (flag, time) in [("patience", self.patience), ("grace", self.grace), ("interval", self.interval)]
        {
            let is_in_range = (MIN_TIME..=MAX_TIME).contains(&time);
            require(is_in_range, &format!("--{flag} is from 0.1 seconds to ten years"))?;
        }
        for value in [&self.user_agent].into_iter().chain(&self.language) {
            let is_plain =
                !value.trim().is_empty() && value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
            require(
                is_plain,
                &format!("{:?} cannot be sent as a header: use one line of ASCII", excerpt(value)),
            )?;
        }
        let is_web =
            |hook: &String| Url::parse(hook).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        require(self.webhook.iter().all(is_web), "the webhook is not an http or https URL")
    }

    /// A hash of the settings that decide which URLs are crawled. All peers of a job must have the same.
    pub fn settings_hash(&self) -> Result<Digest> {
        let seeds = Vec::from_iter(self.seed_urls()?.into_iter().map(String::from));
        let [seeds, include, exclude] =
            [&seeds, &self.include, &self.exclude].map(std::collections::BTreeSet::from_iter);
        let settings_hash =
            (seeds, self.reach, include, exclude, self.depth, self.witnesses, self.watch, &self.language);
        Ok(Digest::of(&cbor::encode(&settings_hash)?))
    }

    /// Identifies the job. A run resumes an earlier one with the same id.
    pub fn id(&self) -> Result<String> {
        let identity = cbor::encode(&(self.settings_hash()?, &self.collection, &self.name))?;
        Ok(format!("{:016x}", Digest::of(&identity).short_key()))
    }
}
