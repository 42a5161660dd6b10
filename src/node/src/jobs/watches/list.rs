//! The file that says which pages are watched.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, state_file};
use warchain_crawler::Job;

use crate::context::Context;
use crate::context::service::Signal;
use crate::jobs::alert_queue::Recipient;

const FILE: &str = "watches.json";
/// By default, a page may fail for this many intervals before anyone is told.
const FAILING_INTERVALS: u32 = 3;

/// Tells a server that the list has changed.
#[derive(Default)]
pub(crate) struct ListChanged(pub Signal);

#[derive(Default, Serialize, Deserialize)]
struct ListFile {
    groups: Vec<Group>,
}

/// Pages that share their settings, and so a crawler.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    /// Names its crawler's folder.
    pub id: String,
    #[serde(flatten)]
    pub settings: Settings,
    /// Each URL, and since when it is watched.
    pub pages: BTreeMap<String, Time>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// It has a collection, and no seeds.
    pub job: Job,
    pub recipients: Vec<Recipient>,
    pub alert_after: Option<Duration>,
}

impl Settings {
    pub fn collection(&self) -> &str {
        self.job.collection.as_deref().unwrap_or_default()
    }

    /// How long a page may fail before that raises an alert.
    pub fn patience(&self) -> Duration {
        self.alert_after.unwrap_or(FAILING_INTERVALS * self.job.interval)
    }
}

pub(crate) fn read_list(repository: &Path) -> Result<Vec<Group>> {
    Ok(state_file::read::<ListFile>(&repository.join(FILE))?.unwrap_or_default().groups)
}

/// For the repository's writer.
pub(crate) fn write_list(context: &Context, mut groups: Vec<Group>) -> Result<()> {
    groups.retain(|group| !group.pages.is_empty());
    state_file::write(&context.folder.join(FILE), &ListFile { groups })?;
    context.server.iter().for_each(|server| server.state::<ListChanged>().0.notify());
    Ok(())
}

pub(crate) fn count_watches_into(repository: &Path, collection: &str) -> Result<u64> {
    let groups = read_list(repository)?.into_iter().filter(|group| group.settings.collection() == collection);
    Ok(groups.map(|group| group.pages.len() as u64).sum())
}

pub(crate) fn rename_in_watches(context: &Context, old: &str, new: &str) -> Result<()> {
    let mut groups = read_list(&context.folder)?;
    let renamed = groups.iter_mut().filter(|group| group.settings.collection() == old);
    match renamed.map(|group| group.settings.job.collection = Some(new.to_owned())).count() {
        0 => Ok(()),
        _ => write_list(context, groups),
    }
}

/// A watched URL without any password, for records and messages.
pub(crate) fn shown(url: &str) -> String {
    let Ok(mut parsed) = url::Url::parse(url) else { return url.to_owned() };
    _ = parsed.set_password(None);
    parsed.into()
}
