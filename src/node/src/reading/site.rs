//! Reading, comparing and restoring snapshots of database-driven sites.

use std::io::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, text};
use warchain_formats::archive;
use warchain_sites::{
    DiffListing, Restore, RestoreReport, SiteChange, SiteChanges, SiteFile, SiteRow, SiteSummary, Snapshot,
    SnapshotInfo,
};
use warchain_store::Cid;

use crate::context::Context;
use crate::error::NodeError;

/// What an export of a snapshot wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteExported {
    /// The snapshot.
    #[serde(with = "text")]
    pub root: Cid,
    /// Its source and its counts.
    #[serde(flatten)]
    pub about: SnapshotInfo,
    /// The files that a rule or an erasure keeps out.
    pub warnings: Vec<String>,
}

/// Writes a snapshot's files and tables, and checks them. For a collection, that is its latest snapshot.
pub fn restore_site(context: &Context, root: &Cid, request: &Restore) -> Result<RestoreReport> {
    request.of_snapshot(&open_snapshot(context, root)?, &context.scratch, &*context.observer)
}

/// Writes a snapshot as one XML document, which [`Restore::from_xml`] reads.
pub fn export_site(context: &Context, root: &Cid, output: &mut dyn Write) -> Result<SiteExported> {
    let snapshot = open_snapshot(context, root)?;
    let warnings = warchain_sites::write_xml(&snapshot, output, &*context.observer)?;
    Ok(SiteExported { root: snapshot.root, about: snapshot.about, warnings })
}

/// Counts the differences between two snapshots, and hands `each` those whose numbers are in `listed`.
pub fn diff_sites(
    context: &Context,
    before: &Cid,
    after: &Cid,
    listed: Range<u64>,
    mut each: impl FnMut(SiteChange) -> Result<()>,
) -> Result<SiteChanges> {
    let listing = DiffListing { numbers: listed, max_value_bytes: usize::MAX, each: &mut each };
    list_site_changes(context, before, after, listing)
}

pub fn list_site_changes(
    context: &Context,
    before: &Cid,
    after: &Cid,
    listing: DiffListing,
) -> Result<SiteChanges> {
    let (before, after) = (open_snapshot(context, before)?, open_snapshot(context, after)?);
    warchain_sites::diff(&before, &after, &context.scratch, listing)
}

/// A snapshot's source, counts and tables.
pub fn describe_site(context: &Context, root: &Cid) -> Result<SiteSummary> {
    open_snapshot(context, root)?.summary()
}

/// Calls `each` with a snapshot's files, directories and links, by path.
pub fn list_site_files(
    context: &Context,
    root: &Cid,
    mut each: impl FnMut(SiteFile) -> Result<()>,
) -> Result<()> {
    open_snapshot(context, root)?.files(0).try_for_each(|file| each(file?))
}

/// Calls `each` with the rows of one of a snapshot's tables, by key.
pub fn list_site_rows(
    context: &Context,
    root: &Cid,
    table: &str,
    mut each: impl FnMut(SiteRow) -> Result<()>,
) -> Result<()> {
    open_snapshot(context, root)?.rows(table, 0, usize::MAX)?.try_for_each(|row| each(row?))
}

pub fn open_snapshot(context: &Context, root: &Cid) -> Result<Snapshot> {
    let none = || {
        NodeError::InvalidRequest
            .because(format!("{root} holds no snapshot of a site; use the root that `site snapshot` printed"))
    };
    find_snapshot(context, root)?.ok_or_else(none)
}

/// The snapshot at `root`, or the latest in the collection there.
pub fn find_snapshot(context: &Context, root: &Cid) -> Result<Option<Snapshot>> {
    let store = context.reading()?.store;
    store.refusal(root)?.map_or(Ok(()), Err)?;
    let open = |crawl: &Cid| if store.hides(crawl)? { Ok(None) } else { Snapshot::open(&store, crawl) };
    let crawls = archive::crawls_under(&store.unfiltered(), root)?;
    crawls.iter().rev().find_map(|crawl| open(crawl).transpose()).transpose()
}
