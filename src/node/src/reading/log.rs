//! The history of a collection.

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, Time, text};
use warchain_formats::archive::{self, ChangeKind, Commit, Crawl};
use warchain_sites::{SiteChanges, Snapshot, SnapshotInfo};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::site::diff_sites;
use crate::context::Context;

/// One version of a collection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Version {
    /// Its CID, which stands for all the crawls that the collection had then.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// The version before.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub parent: Option<Cid>,
    /// The name that its publisher gave the collection.
    pub collection: String,
    /// When the publisher says that it was made.
    pub time: Time,
    /// What it does.
    pub change: ChangeKind,
    /// For a put, the crawl that it adds.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub adds: Option<Cid>,
    /// All the crawls that it adds, unless it is an undo.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub added: Vec<Cid>,
    /// The crawls that it takes out, unless it is an undo or a delete.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub removed: Vec<Cid>,
    /// For an undo, the version that it returns to.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub restores: Option<Cid>,
    /// If it adds one crawl, and that is here, how many captures it has.
    pub captures: Option<u64>,
    /// If that is the snapshot of a site, what it holds.
    pub snapshot: Option<SnapshotInfo>,
    /// How that differs from the collection's snapshot before it, if that was asked for and both are here.
    pub changes: Option<SiteChanges>,
}

/// Calls `each` with a collection's versions, from `head` back to the first.
pub fn log(context: &Context, head: &Cid, mut each: impl FnMut(Version) -> Result<()>) -> Result<()> {
    let store = context.reading_for_listing()?.store;
    for version in archive::history(&store, *head) {
        let (cid, Commit { collection, time, change, parent, adds: added, removes: removed, restores, .. }) =
            version?;
        let (adds, mut captures, mut snapshot) =
            (added.first().copied().filter(|_| change == ChangeKind::Put), None, None);
        if let [crawl] = &added[..] {
            captures = Error::if_available(Crawl::read(&store, crawl))?.map(|it| it.captures.count);
            snapshot = Error::if_available(Snapshot::open(&store, crawl))?.flatten().map(|it| it.about);
        }
        each(Version {
            cid,
            parent,
            collection,
            time,
            change,
            adds,
            added,
            removed,
            restores,
            captures,
            snapshot,
            changes: None,
        })?;
    }
    Ok(())
}

/// As `log`, and compares each snapshot with the one before it.
pub fn log_with_changes(
    context: &Context,
    head: &Cid,
    mut each: impl FnMut(Version) -> Result<()>,
) -> Result<()> {
    // A snapshot, and the crawls that follow it in the log until the next one.
    let mut waiting = Vec::<Version>::new();
    log(context, head, |version| {
        if let Some(later) = waiting.first_mut().filter(|_| version.snapshot.is_some())
            && let Some((old, new)) = version.adds.zip(later.adds)
        {
            later.changes = Error::if_available(diff_sites(context, &old, &new, 0..0, |_| Ok(())))?;
            waiting.drain(..).try_for_each(&mut each)?;
        }
        if waiting.is_empty() && version.snapshot.is_none() {
            return each(version);
        }
        waiting.push(version);
        Ok(())
    })?;
    waiting.into_iter().try_for_each(each)
}
