//! The routes of the API that look into snapshots of sites, a page at a time.

use serde::Serialize;
use serde_json::json;
use warchain_common::Result;
use warchain_sites::{Listing, SiteChange, SiteChanges};

use crate::call::{Call, Parameters};
use crate::failure::Failure;
use crate::operations::Outcome;
use crate::reply::Reply;

const USUAL_ITEMS: u64 = 50;
const MAX_ITEMS: u64 = 500;
const MAX_VALUE_BYTES: usize = 4 << 10;
/// One comparison answers for the pages that start within this many changes.
const CHANGES_AT_ONCE: u64 = 2000;

/// The place to start at, and how many items to give.
fn page_of(query: &Parameters) -> Result<(u64, u64), Failure> {
    match query.optional("limit")?.unwrap_or(USUAL_ITEMS) {
        limit @ ..=MAX_ITEMS => Ok((query.optional("from")?.unwrap_or(0), limit)),
        _ => Err(Failure::bad_request(format!("the limit is at most {MAX_ITEMS}"))),
    }
}

/// Some items, and the one after them.
fn take<T>(mut items: impl Iterator<Item = Result<T>>, limit: u64) -> Result<(Vec<T>, Option<T>)> {
    Ok((items.by_ref().take(limit as usize).collect::<Result<_>>()?, items.next().transpose()?))
}

pub(crate) fn describe(Call { node, name, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let root = node.resolve(name)?;
    let snapshot =
        if query.flag("if_any")? { node.find_snapshot(&root)? } else { Some(node.open_snapshot(&root)?) };
    Ok(reply.json(&snapshot.map(|it| it.summary()).transpose()?)?)
}

pub(crate) fn files(Call { node, name, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let ((from, limit), snapshot) = (page_of(query)?, node.open_snapshot(&node.resolve(name)?)?);
    let wanted = query.optional::<String>("find")?.unwrap_or_default().to_lowercase();
    let found = snapshot
        .files(from)
        .filter(|it| it.as_ref().map_or(true, |file| file.path.to_lowercase().contains(&wanted)));
    let (files, next) = take(found, limit)?;
    Ok(reply.json(&json!({"files": files, "next": next.map(|it| it.place)}))?)
}

pub(crate) fn rows(Call { node, name, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    let ((from, limit), snapshot) = (page_of(query)?, node.open_snapshot(&node.resolve(name)?)?);
    let (rows, next) = take(snapshot.rows(&query.required("table")?, from, MAX_VALUE_BYTES)?, limit)?;
    Ok(reply.json(&json!({"rows": rows, "next": next.map(|it| it.place)}))?)
}

pub(crate) fn diff(Call { node, query, .. }: &Call, reply: &mut Reply) -> Outcome {
    #[derive(Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        sum: &'a SiteChanges,
        changes: Vec<&'a SiteChange>,
        next: Option<u64>,
    }
    let (from, limit) = page_of(query)?;
    let (before, after) =
        (node.resolve(&query.required("before")?)?, node.resolve(&query.required("after")?)?);
    let (first, end) = (from - from % CHANGES_AT_ONCE, from.saturating_add(limit));
    let (sum, changes) = &*node.remembering(format!("snapshots {before} {after} {first}"), || {
        let (numbers, mut changes) = (first..first.saturating_add(CHANGES_AT_ONCE + MAX_ITEMS), Vec::new());
        let each = &mut |change| {
            changes.push(change);
            Ok(())
        };
        let listing = Listing { numbers, max_value_bytes: MAX_VALUE_BYTES, each };
        Ok((node.list_site_changes(&before, &after, listing)?, changes))
    })?;
    let changes = changes.iter().skip((from - first) as usize).take(limit as usize).collect();
    Ok(reply.json(&Answer { next: (end < sum.total()).then_some(end), sum, changes })?)
}
