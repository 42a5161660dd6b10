//! The links that are not followed, each counted once by its reason.

use serde::{Deserialize, Serialize};
use serde_json::json;
use warchain_common::Result;

use crate::link::{Key, Link};
use crate::state::State;

/// Why a URL that a page named was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Skip {
    /// It lies outside the job's scope.
    OutOfScope,
    /// The job excludes it.
    Excluded,
    /// Too many links, parts within each other or folders lead to it.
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

impl std::fmt::Display for Skip {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(json!(self).as_str().unwrap_or_default())
    }
}

impl State {
    /// Counts a link unless it is counted already, or another way has led to it. Tells whether it did.
    pub fn skip(&mut self, key: Key, link: &Link, reason: Skip) -> Result<bool> {
        self.skip_named(key, link.url.as_str(), link.via.as_deref(), reason)
    }

    pub fn skip_named(&mut self, key: Key, url: &str, via: Option<&str>, reason: Skip) -> Result<bool> {
        Ok(!self.frontier.has_entry(&key)? && self.count_skip(key, url, via, reason)?)
    }

    /// As [`State::skip`], for a URL that has been queued.
    pub fn count_skip(&mut self, key: Key, url: &str, via: Option<&str>, reason: Skip) -> Result<bool> {
        let is_new = self.frontier.add_skip(&key, reason)?;
        if is_new {
            self.report.skipped(url, via, reason)?;
        }
        Ok(is_new)
    }

    /// For a URL that is queued after all.
    pub fn unskip(&mut self, key: &Key) -> Result<()> {
        if let Some(reason) = self.frontier.remove_skip(key)? {
            self.report.summary.tally.skipped.retain(|counted, count| {
                *count -= u64::from(*counted == reason);
                *count > 0
            });
        }
        Ok(())
    }
}
