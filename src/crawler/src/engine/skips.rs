//! Counts each skipped URL once, by its reason.

use warchain_common::Result;

use super::state::CrawlState;
use crate::SkipReason;
use crate::link::{Link, UrlKey};

impl CrawlState {
    /// Counts a link as skipped, unless it is already counted or queued. Returns whether it was counted.
    pub fn skip(&mut self, key: UrlKey, link: &Link, reason: SkipReason) -> Result<bool> {
        self.skip_named(key, link.url.as_str(), link.via.as_deref(), reason)
    }

    pub fn skip_named(
        &mut self,
        key: UrlKey,
        url: &str,
        via: Option<&str>,
        reason: SkipReason,
    ) -> Result<bool> {
        Ok(!self.frontier.has_entry(&key)? && self.count_skip(key, url, via, reason)?)
    }

    /// As [`CrawlState::skip`], for a URL that has been queued.
    pub fn count_skip(
        &mut self,
        key: UrlKey,
        url: &str,
        via: Option<&str>,
        reason: SkipReason,
    ) -> Result<bool> {
        let is_new = self.frontier.add_skip(&key, reason)?;
        if is_new {
            self.report.skipped(url, via, reason)?;
        }
        Ok(is_new)
    }

    /// Undoes the count for a URL that is queued later.
    pub fn unskip(&mut self, key: &UrlKey) -> Result<()> {
        if let Some(reason) = self.frontier.remove_skip(key)? {
            self.report.summary.stats.skipped.retain(|counted, count| {
                *count -= u64::from(*counted == reason);
                *count > 0
            });
        }
        Ok(())
    }
}
