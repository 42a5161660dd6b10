//! Looking into snapshots of sites, one page at a time.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;
use warchain_common::Result;
use warchain_node::{context, names, reading};
use warchain_sites::{DiffListing, SiteChange, SiteChanges, SiteFile, SiteRow, SiteSummary};

use super::request::ApiRequest;
use super::schemas::{NameParam, PageParams};
use crate::failure::{Failure, Outcome};
use crate::message::query::Parameters;
use crate::message::reply::Reply;

const DEFAULT_ITEMS: u64 = 50;
const MAX_ITEMS: u64 = 500;
const MAX_VALUE_BYTES: usize = 4 << 10;
/// One cached comparison serves all pages that start within this many changes.
const CHANGES_AT_ONCE: u64 = 2000;

#[derive(Serialize, ToSchema)]
struct SnapshotFilePage {
    files: Vec<SiteFile>,
    next: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct SnapshotRowPage {
    rows: Vec<SiteRow>,
    next: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct SnapshotDiffPage<'a> {
    #[serde(flatten)]
    totals: &'a SiteChanges,
    changes: Vec<&'a SiteChange>,
    next: Option<u64>,
}

/// A site snapshot's source, counts and tables
#[utoipa::path(
    get, path = "/snapshot/{name}", operation_id = "snapshot",
    params(
        NameParam,
        ("if_any" = Option<bool>, Query, description = "Answer null for a crawl that is no snapshot"),
    ),
    responses((status = 200, body = Option<SiteSummary>, description = "The answer")),
)]
pub(super) fn describe(ApiRequest { node, name, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let root = names::resolve(node, name)?;
    let snapshot = if query.flag("if_any")? {
        reading::find_snapshot(node, &root)?
    } else {
        Some(reading::open_snapshot(node, &root)?)
    };
    Ok(reply.json(&snapshot.map(|it| it.summary()).transpose()?)?)
}

/// A snapshot's files, directories and links
#[utoipa::path(
    get, path = "/snapshot-files/{name}", operation_id = "snapshotFiles",
    params(
        NameParam,
        ("find" = Option<String>, Query, description = "Only paths that have this in them"),
        PageParams,
    ),
    responses((status = 200, body = SnapshotFilePage, description = "One page")),
)]
pub(super) fn files(ApiRequest { node, name, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let ((from, limit), snapshot) =
        (page_of(query)?, reading::open_snapshot(node, &names::resolve(node, name)?)?);
    let wanted = query.optional::<String>("find")?.unwrap_or_default().to_lowercase();
    let found = snapshot
        .files(from)
        .filter(|it| it.as_ref().map_or(true, |file| file.path.to_lowercase().contains(&wanted)));
    let (files, next) = take_page(found, limit)?;
    Ok(reply.json(&json!(SnapshotFilePage { files, next: next.map(|it| it.place) }))?)
}

/// The rows of a snapshot's table. A value over 4 KiB is given as its `start` and `bytes`
#[utoipa::path(
    get, path = "/snapshot-rows/{name}", operation_id = "snapshotRows",
    params(
        NameParam,
        ("table" = String, Query, description = "The table's name"),
        ("whole" = Option<bool>, Query, description = "Give only the first row, and its values in full"),
        PageParams,
    ),
    responses((status = 200, body = SnapshotRowPage, description = "One page")),
)]
pub(super) fn rows(ApiRequest { node, name, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let ((from, limit), snapshot) =
        (page_of(query)?, reading::open_snapshot(node, &names::resolve(node, name)?)?);
    let (limit, max_value_bytes) =
        if query.flag("whole")? { (1, usize::MAX) } else { (limit, MAX_VALUE_BYTES) };
    let (rows, next) = take_page(snapshot.rows(&query.required("table")?, from, max_value_bytes)?, limit)?;
    Ok(reply.json(&json!(SnapshotRowPage { rows, next: next.map(|it| it.place) }))?)
}

/// What differs between two snapshots
#[utoipa::path(
    get, path = "/snapshot-diff", operation_id = "snapshotDiff",
    params(
        ("before" = String, Query, description = "The earlier snapshot"),
        ("after" = String, Query, description = "The later one"),
        ("whole" = Option<bool>, Query, description = "Give only the first change, and its values in full"),
        PageParams,
    ),
    responses((status = 200, body = SnapshotDiffPage, description = "One page")),
)]
pub(super) fn diff(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (from, limit) = page_of(query)?;
    let (before, after) =
        (names::resolve(node, &query.required("before")?)?, names::resolve(node, &query.required("after")?)?);
    let list = |first: u64, count, max_value_bytes| -> Result<_> {
        let (numbers, mut changes) = (first..first.saturating_add(count), Vec::new());
        let each = &mut |change| {
            changes.push(change);
            Ok(())
        };
        let listing = DiffListing { numbers, max_value_bytes, each };
        Ok((reading::list_site_changes(node, &before, &after, listing)?, changes))
    };
    let (first, limit, listed) = if query.flag("whole")? {
        (from, 1, Arc::new(list(from, 1, usize::MAX)?))
    } else {
        let first = from - from % CHANGES_AT_ONCE;
        let question = format!("snapshots {before} {after} {first}");
        let work = || list(first, CHANGES_AT_ONCE + MAX_ITEMS, MAX_VALUE_BYTES);
        (first, limit, context::cached(node, question, work)?)
    };
    let ((totals, changes), end) = (&*listed, from.saturating_add(limit));
    let changes = changes.iter().skip((from - first) as usize).take(limit as usize).collect();
    Ok(reply.json(&SnapshotDiffPage { next: (end < totals.total()).then_some(end), totals, changes })?)
}

/// The position to start at, and how many items to give.
pub(super) fn page_of(query: &Parameters) -> Result<(u64, u64), Failure> {
    match query.optional("limit")?.unwrap_or(DEFAULT_ITEMS) {
        limit @ ..=MAX_ITEMS => Ok((query.optional("from")?.unwrap_or(0), limit)),
        _ => Err(Failure::bad_request(format!("the limit is at most {MAX_ITEMS}"))),
    }
}

/// Some items, and the one after them.
fn take_page<T>(mut items: impl Iterator<Item = Result<T>>, limit: u64) -> Result<(Vec<T>, Option<T>)> {
    Ok((items.by_ref().take(limit as usize).collect::<Result<_>>()?, items.next().transpose()?))
}
