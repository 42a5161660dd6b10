//! What the crawler needs from the repository that it stores into.

use std::collections::HashSet;
use std::path::Path;

use url::Url;
use warchain_common::{Digest, Result, Time};
use warchain_formats::warc::body::Body;

use crate::Job;
use crate::link::{self, UrlKey};

/// An earlier capture that is not a revisit.
#[derive(Clone)]
pub struct OriginalCapture {
    pub url: String,
    pub time: Time,
    pub status: Option<u16>,
    pub body: Body,
    /// As its record declares it; empty if that does not.
    pub payload_digest: String,
}

/// A page whose latest capture may differ from the one before. The two URLs differ if they have session ids.
pub struct PossibleEdit {
    pub before: String,
    pub after: String,
    /// Whether the user named it, so that a change outside its article counts too.
    pub is_named: bool,
}

impl PossibleEdit {
    /// For records that the frontier has no entry for.
    pub fn all_at<'a>(urls: impl Iterator<Item = &'a Url>, job: &Job) -> Vec<Self> {
        let seeds = job.seeds.iter().filter_map(|it| link::seed(it).ok()).map(|it| UrlKey::of(&it));
        let seeds = HashSet::<UrlKey>::from_iter(seeds);
        let is_seed = |url| seeds.contains(&UrlKey::of(url));
        urls.map(|url| Self { before: url.to_string(), after: url.to_string(), is_named: is_seed(url) })
            .collect()
    }
}

/// Stores captures, and looks up earlier ones.
pub trait CrawlArchive: Sync {
    fn latest_original(&self, url: &Url) -> Result<Option<OriginalCapture>>;

    /// The names of the cookies that have been seen to affect content at a URL's host.
    fn content_cookies(&self, url: &Url) -> Result<Vec<String>>;

    /// Whether the body with this SHA-256 is erased, and so must not be written to the disk again.
    fn is_erased(&self, body: &Digest) -> bool;

    /// Whether someone has asked, since the last call, that all records be stored now.
    fn take_request_to_store(&self) -> Result<bool>;

    /// Stores and commits a segment, and checks `possible_edits` for changes. It must be safe to call twice.
    fn store(&self, segment: &Path, possible_edits: &[PossibleEdit]) -> Result<()>;
}
