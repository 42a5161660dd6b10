//! The flags that `crawl` and `watch add` share. The comments on their fields are the text of `--help`.

use std::net::IpAddr;

use warchain_crawler::Job;

use crate::prelude::*;

pub(crate) const SCOPE: &str = "What to fetch";
const FETCHING: &str = "How to fetch";

#[derive(Args)]
pub(crate) struct FetchOptions {
    /// Also follow links that match this regular expression; may be repeated
    #[arg(long, value_name = "REGEX", help_heading = SCOPE)]
    include: Vec<String>,
    /// Fetch no link or embedded resource that matches this regular expression; may be repeated
    #[arg(long, value_name = "REGEX", help_heading = SCOPE)]
    exclude: Vec<String>,
    /// Follow at most this many links in a row
    #[arg(long, value_name = "N", default_value_t = Job::default().depth, help_heading = SCOPE)]
    depth: u32,
    /// Fetch at most this many pages, not counting embedded resources
    #[arg(long, value_name = "N", help_heading = SCOPE)]
    max_pages: Option<u64>,
    /// Queue at most this many URLs of one host
    #[arg(long, value_name = "N", default_value_t = Job::default().max_host_urls, help_heading = SCOPE)]
    max_host_urls: u64,
    /// Treat a URL pattern as a trap after this many of its pages had no new words
    #[arg(long, value_name = "N", default_value_t = Job::default().max_similar, help_heading = SCOPE)]
    max_similar: u64,
    /// Cut a body off at this size [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = SCOPE)]
    max_body: Option<u64>,
    /// Connect to private, loopback and link-local addresses
    #[arg(long, help_heading = SCOPE)]
    allow_private: bool,
    /// Connect to this private address, and to no other; may be repeated
    #[arg(long, value_name = "IP", help_heading = SCOPE)]
    allow_address: Vec<IpAddr>,

    /// Pause this long between requests to one host; with 0 it gets four at once [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = FETCHING)]
    delay: Option<Duration>,
    /// Give up on a response that sends nothing for this long [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = FETCHING)]
    patience: Option<Duration>,
    /// Have at most this many requests under way in all
    #[arg(long, value_name = "N", default_value_t = Job::default().connections, help_heading = FETCHING)]
    connections: usize,
    /// Ignore robots.txt and nofollow, as legal deposit may allow
    #[arg(long, help_heading = FETCHING)]
    ignore_robots: bool,
    /// The User-Agent header; add a URL at which site owners can reach you
    #[arg(long, value_name = "TEXT", default_value_t = Job::default().user_agent, help_heading = FETCHING)]
    user_agent: String,
    /// The Accept-Language header [default: none, so each site's own]
    #[arg(long, value_name = "TAGS", help_heading = FETCHING)]
    language: Option<String>,
    /// Never carry this cookie from page to page; may be repeated
    #[arg(long, value_name = "NAME", help_heading = FETCHING)]
    content_cookie: Vec<String>,
    /// Also trust the certificate authorities in this PEM file; may be repeated
    #[arg(long, value_name = "FILE", help_heading = FETCHING)]
    ca_file: Vec<PathBuf>,
}

pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    warchain_common::text::parse_size(text).ok_or("expected a number of bytes, or a size such as 500MB")
}

impl FetchOptions {
    /// A job with these settings, and otherwise the defaults.
    pub fn to_job(&self) -> Job {
        let default = Job::default();
        Job {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            depth: self.depth,
            max_pages: self.max_pages,
            max_host_urls: self.max_host_urls,
            max_similar: self.max_similar,
            max_body_bytes: self.max_body.unwrap_or(default.max_body_bytes),
            delay: self.delay.unwrap_or(default.delay),
            patience: self.patience.unwrap_or(default.patience),
            connections: self.connections,
            ignore_robots: self.ignore_robots,
            user_agent: self.user_agent.clone(),
            language: self.language.clone(),
            content_cookies: self.content_cookie.clone(),
            allow_private: self.allow_private,
            allow_addresses: self.allow_address.clone(),
            ca_files: self.ca_file.clone(),
            ..default
        }
    }
}
