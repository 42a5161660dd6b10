//! How each watched page is doing. Only a server writes this, and any command reads it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{ErrorKind, Result, Time, state_file};
use warchain_crawler::PageState;

use super::list::{Group, Settings, read_list};
use crate::access::staff::manages;
use crate::context::Context;

const FILE: &str = "watch-status.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statuses {
    pub pages: BTreeMap<String, PageStatus>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PageStatus {
    pub last_success: Option<Time>,
    pub last_change: Option<Time>,
    /// Since when it has failed, and why it did last.
    pub failure: Option<(Time, String)>,
    /// Whether an alert of this failure was raised.
    pub is_reported: bool,
    /// The other addresses under which its changes are found.
    pub leads_to: Vec<String>,
}

/// A page on the list of watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct WatchedPage {
    /// Its address.
    pub url: String,
    /// The longest time between two fetches, in seconds.
    pub interval: f64,
    /// Where its captures go.
    pub collection: String,
    /// Since when it is watched.
    pub added: Time,
    /// When it was last fetched and stored.
    pub last_success: Option<Time>,
    /// When it was last found to have changed.
    pub last_change: Option<Time>,
    /// Why it cannot be fetched now.
    pub failure: Option<String>,
    /// Since when it cannot.
    pub failing_since: Option<Time>,
    /// Whether that has lasted long enough for an alert.
    pub overdue: bool,
    /// Where its alerts go: e-mail addresses, and the origin of a webhook.
    pub alerts_to: Vec<String>,
}

impl Statuses {
    /// A damaged file counts as empty, since each page's next fetch fills it.
    pub fn read(repository: &Path) -> Result<Self> {
        match state_file::read(&repository.join(FILE)) {
            Err(error) if error.kind() == Some(ErrorKind::Refused) => Ok(Self::default()),
            statuses => Ok(statuses?.unwrap_or_default()),
        }
    }

    pub fn write(&self, repository: &Path) -> Result<()> {
        state_file::write(&repository.join(FILE), self)
    }
}

impl PageStatus {
    pub fn update(&mut self, PageState { last_success, failure, leads_to }: PageState) {
        let has_succeeded = last_success > self.last_success;
        self.last_success = self.last_success.max(last_success);
        let since = self.failure.take().filter(|_| !has_succeeded).map(|(since, _)| since);
        self.failure = failure.map(|cause| (since.unwrap_or_else(Time::now), cause));
        self.is_reported &= self.failure.is_some() && since.is_some();
        if self.failure.is_none() {
            self.leads_to = leads_to;
        }
    }

    pub fn is_overdue(&self, settings: &Settings) -> bool {
        self.failure.as_ref().is_some_and(|(since, _)| since.plus(settings.patience()) <= Time::now())
    }
}

/// The watched pages whose collections the caller manages, by URL.
pub fn watches(context: &Context) -> Result<Vec<WatchedPage>> {
    let mut groups = read_list(&context.folder)?;
    groups.retain(|group| manages(context, group.settings.collection()));
    describe_pages(&context.folder, groups)
}

/// Every watched page, whoever asks.
pub(crate) fn all_watches(repository: &Path) -> Result<Vec<WatchedPage>> {
    describe_pages(repository, read_list(repository)?)
}

fn describe_pages(repository: &Path, groups: Vec<Group>) -> Result<Vec<WatchedPage>> {
    let (mut statuses, mut pages) = (Statuses::read(repository)?, Vec::new());
    for Group { settings, pages: urls, .. } in groups {
        for (url, added) in urls {
            let status = statuses.pages.remove(&url).unwrap_or_default();
            let (overdue, (failing_since, failure)) = (status.is_overdue(&settings), status.failure.unzip());
            pages.push(WatchedPage {
                url,
                interval: settings.job.interval.as_secs_f64(),
                collection: settings.collection().to_owned(),
                added,
                last_success: status.last_success,
                last_change: status.last_change,
                failure,
                failing_since,
                overdue,
                alerts_to: settings.recipients.iter().map(|it| it.label()).collect(),
            });
        }
    }
    pages.sort_by(|a, b| a.url.cmp(&b.url));
    Ok(pages)
}
