//! Adding to the activity record, and reading it.

use serde::Serialize;
use warchain_common::{Code, Error, Result, Time};
use warchain_repository::activity::{self, Activity};

use super::Context;
use crate::error::NodeError;

const MAX_PAGE_ENTRIES: usize = 500;

/// The actor of a command: the account that runs it, or that ran `sudo`.
pub(crate) fn local_actor() -> String {
    let uid = rustix::process::getuid();
    // Only root is believed, who could write the record anyway.
    let name = std::env::var("SUDO_USER").ok().filter(|_| uid.is_root()).or_else(|| whoami::username().ok());
    format!("user:{}", name.unwrap_or_else(|| uid.as_raw().to_string()))
}

/// Records an act that is about to be done, so that no crash can leave it unrecorded.
pub(crate) fn record(context: &Context, action: &str, target: &str, detail: &str) -> Result<u64> {
    activity::append(&context.folder, &context.actor, action, target, detail)
}

/// As [`record`], and then does it. If that fails, a second entry says so.
pub(crate) fn recorded<T>(
    context: &Context,
    (action, target, detail): (&str, &str, &str),
    act: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let sequence = record(context, action, target, detail)?;
    act().inspect_err(|error| record_done(context, "failed", &format!("entry {sequence}"), error.code()))
}

/// Records an act that is done. It stands even if the disk has no room for its entry.
pub(crate) fn record_done(context: &Context, action: &str, target: &str, detail: &str) {
    if let Err(error) = record(context, action, target, detail) {
        context.observer.notice(&format!("the activity record lacks this {action}: {error}"));
    }
}

/// Which entries to list.
#[derive(Clone, Debug, Default)]
pub struct ActivityQuery {
    /// Only this actor's.
    pub actor: Option<String>,
    /// Only this action, or those that start with it and a hyphen.
    pub action: Option<String>,
    /// Nothing that the server did by itself.
    pub only_people: bool,
    /// None before this time.
    pub from: Option<Time>,
    /// None after this time.
    pub to: Option<Time>,
}

/// One page of the activity record.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
pub struct ActivityPage {
    /// The latest first.
    pub entries: Vec<Activity>,
    /// What to give as `before` for the next page, if there is one.
    pub next: Option<u64>,
    /// What is lost or changed in the record.
    pub problems: Vec<String>,
}

impl ActivityQuery {
    fn matches(&self, entry: &Activity) -> bool {
        let is_action = |action: &String| {
            let rest = entry.action.strip_prefix(&action.to_lowercase());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        self.actor.as_ref().is_none_or(|actor| actor.eq_ignore_ascii_case(&entry.actor))
            && self.action.as_ref().is_none_or(is_action)
            && !(self.only_people && ["watch", "server"].contains(&&*entry.actor))
            && self.from.is_none_or(|from| from <= entry.time)
            && self.to.is_none_or(|to| entry.time <= to)
    }
}

/// Calls `each` with the entries that match, oldest first. After them, it fails if a part is lost or was changed.
pub fn activity(
    context: &Context,
    query: &ActivityQuery,
    mut each: impl FnMut(Activity) -> Result<()>,
) -> Result<()> {
    let mut loss = None::<Error>;
    for entry in activity::entries(&context.folder)? {
        match entry {
            Ok(entry) if query.matches(&entry) => each(entry)?,
            Ok(_) => {}
            Err(error) => _ = loss.get_or_insert(error),
        }
    }
    let broken = activity::breaks(&context.folder)?.first().map(|it| NodeError::NotProven.because(it));
    loss.or(broken).map_or(Ok(()), Err)
}

/// Up to `limit` entries that match and come before the one with the number `before`.
pub fn activity_page(
    context: &Context,
    query: &ActivityQuery,
    before: Option<u64>,
    limit: usize,
) -> Result<ActivityPage> {
    let is_in_range = (1..=MAX_PAGE_ENTRIES).contains(&limit);
    NodeError::InvalidRequest.unless(is_in_range, &format!("the limit is from 1 to {MAX_PAGE_ENTRIES}"))?;
    let mut page = ActivityPage::default();
    for entry in activity::entries(&context.folder)?.rev() {
        match entry {
            Ok(entry) if before.is_some_and(|it| it <= entry.sequence) || !query.matches(&entry) => {}
            Ok(_) if page.entries.len() == limit => {
                page.next = page.entries.last().map(|it| it.sequence);
                break;
            }
            Ok(entry) => page.entries.push(entry),
            Err(error) if error.is_io_failure() => return Err(error),
            Err(_) => {
                page.problems =
                    vec!["a part of the record is lost or was changed; `warchain check` names it".into()]
            }
        }
    }
    Ok(page)
}
