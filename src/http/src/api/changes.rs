//! How pages changed over time.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use warchain_changes::{Compared, Difference, History, Seen, UrlVerdict, Verdict};
use warchain_common::{Result, Time};
use warchain_node::{Compare, Context, FeedPage, context, jobs, names, reading};
use warchain_store::parse_cid;

use super::request::ApiRequest;
use super::schemas::{CidText, TrustedChainsParam};
use crate::failure::{Failure, Outcome};
use crate::message::query::choice;
use crate::message::reply::Reply;

pub(crate) const DEFAULT_CHANGES: usize = 50;
const DEFAULT_WITHIN: Duration = Duration::from_secs(3600);
const MAX_SAMPLE: u64 = 1000;
/// One cached comparison serves all pages that start within this many rows of each verdict.
const ROWS_AT_ONCE: u64 = 10_000;

#[derive(Serialize, ToSchema)]
struct ComparisonPage<'a> {
    #[serde(flatten)]
    totals: &'a Compared,
    /// Only with `sample`.
    #[schema(nullable = false)]
    rows: Option<BTreeMap<Verdict, Vec<&'a UrlVerdict>>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UrlList {
    urls: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct SeenUrls {
    urls: Vec<Seen>,
    asked: usize,
    held: usize,
    skipped: usize,
    warnings: Vec<String>,
}

/// What became of each URL between two crawls or collections
#[utoipa::path(
    get, path = "/compare",
    params(
        ("before" = String, Query, description = "The earlier one"),
        ("after" = String, Query, description = "The later one"),
        ("list" = Option<bool>, Query, description = "List each URL in place of the counts"),
        ("only" = Option<Vec<Verdict>>, Query, description = "List only these verdicts"),
        ("ledger" = Option<bool>, Query, description = "Use the ledger's hashes alone"),
        TrustedChainsParam,
        ("sample" = Option<u64>, Query,
            description = "Add `rows`: this many URLs of each verdict, at most 1000"),
        ("skip" = Option<u64>, Query, description = "How many of each verdict come before the sample"),
    ),
    responses(
        (status = 200, content((ComparisonPage = "application/json"), (UrlVerdict = "application/x-ndjson")),
            description = "The counts; or with `list` or `only`, a line for each URL"),
    ),
)]
pub(super) fn compare(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let comparison = Compare {
        before: query.required("before")?,
        after: query.required("after")?,
        only: query.all("only", |list| list.split(',').map(choice).collect::<Result<Vec<_>, _>>())?.concat(),
        ledger_only: query.flag("ledger")?,
        chains: query.all("chain", parse_cid)?,
    };
    if let Some(sample) = query.optional("sample")? {
        return compare_in_pages(node, &comparison, query.optional("skip")?.unwrap_or(0), sample, reply);
    }
    if query.flag("list")? || !comparison.only.is_empty() {
        reply.set_json_lines();
        return Ok(reading::compare(node, &comparison, |row| reply.json(&row)).map(drop)?);
    }
    Ok(reply.json(&reading::compare(node, &comparison, |_| Ok(()))?)?)
}

/// The edits and removals that watching crawls have found, the latest first
#[utoipa::path(
    get, path = "/changes",
    params(
        ("before" = Option<String>, Query, description = "The `next` of the page before"),
        ("limit" = Option<u64>, Query, description = "From 1 to 500; by default 50"),
    ),
    responses((status = 200, body = FeedPage, description = "One page")),
)]
pub(super) fn changes(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (before, limit) = (query.optional::<String>("before")?, query.optional("limit")?);
    Ok(reply.json(&jobs::change_feed(node, before.as_deref(), limit.unwrap_or(DEFAULT_CHANGES))?)?)
}

/// The words that differ between two captures
#[utoipa::path(
    get, path = "/diff",
    params(
        ("before" = inline(CidText), Query, description = "The earlier one"),
        ("after" = inline(CidText), Query, description = "The later one"),
    ),
    responses((status = 200, body = Difference, description = "The passages that differ")),
)]
pub(super) fn diff(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (before, after) = (query.required("before")?, query.required("after")?);
    Ok(reply.json(&reading::diff(node, &names::resolve(node, &before)?, &names::resolve(node, &after)?)?)?)
}

/// Every capture of a page, under any form of its address
#[utoipa::path(
    get, path = "/history",
    params(
        ("url" = String, Query, description = "The whole URL"),
        ("skip" = Option<u64>, Query, description = "How many of the first captures to leave out"),
        ("limit" = Option<u64>, Query, description = "How many to give; by default all"),
        ("within" = Option<f64>, Query,
            description = "Crawlers disagree if their captures differ and are at most this many \
                seconds apart; by default 3600"),
        TrustedChainsParam,
    ),
    responses((status = 200, body = History, description = "Its captures")),
)]
pub(super) fn history(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (url, chains): (String, _) = (query.required("url")?, query.all("chain", parse_cid)?);
    let within = query.seconds("within")?.unwrap_or(DEFAULT_WITHIN);
    let history = match (query.optional("skip")?.unwrap_or(0), query.optional("limit")?) {
        (0, None) => reading::history(node, &url, within, &chains)?,
        (skip, limit) => reading::history_page(node, &url, within, &chains, skip, limit.unwrap_or(u64::MAX))?,
    };
    Ok(reply.json(&history)?)
}

/// Who already holds each URL, for a list of up to 4 MiB
#[utoipa::path(
    post, path = "/seen",
    params(
        ("since" = inline(Option<Time>), Query, description = "Count only captures from this time on"),
        TrustedChainsParam,
    ),
    request_body = UrlList,
    responses((status = 200, body = SeenUrls, description = "An answer for each, in order")),
)]
pub(super) fn seen(ApiRequest { node, query, body, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let UrlList { urls } = serde_json::from_slice(body)
        .map_err(|cause| Failure::bad_request(format!("the body is not {{\"urls\": [URL, …]}}: {cause}")))?;
    let since: Option<Time> = query.optional("since")?;
    let mut urls = reading::seen(node, &urls, &query.all("chain", parse_cid)?)?;
    urls.iter_mut().for_each(|answer| answer.seen &= answer.last >= since);
    let (asked, held) = (urls.len(), urls.iter().filter(|answer| answer.seen).count());
    Ok(reply.json(&SeenUrls { urls, asked, held, skipped: 0, warnings: Vec::new() })?)
}

/// The totals, with `sample` rows of each verdict that follow its first `skip`.
fn compare_in_pages(
    node: &Context,
    comparison: &Compare,
    skip: u64,
    sample: u64,
    reply: &mut Reply,
) -> Outcome {
    if sample > MAX_SAMPLE {
        return Err(Failure::bad_request(format!("a sample has at most {MAX_SAMPLE} rows of each verdict")));
    }
    let (first, roots) = (
        skip - skip % ROWS_AT_ONCE,
        [&comparison.before, &comparison.after].map(|it| names::resolve(node, it).ok()),
    );
    let compared = context::cached(node, format!("{comparison:?} {roots:?} {first}"), || {
        let (mut counts, mut rows) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, Vec<_>>::new());
        let totals = reading::compare(node, comparison, |row| {
            let count = counts.entry(row.verdict).or_default();
            if (first..first.saturating_add(ROWS_AT_ONCE + MAX_SAMPLE)).contains(count) {
                rows.entry(row.verdict).or_default().push(row);
            }
            *count += 1;
            Ok(())
        })?;
        Ok((totals, rows))
    })?;
    let pages = compared.1.iter().map(|(verdict, rows)| {
        (*verdict, Vec::from_iter(rows.iter().skip((skip - first) as usize).take(sample as usize)))
    });
    Ok(reply.json(&ComparisonPage {
        totals: &compared.0,
        rows: Some(pages.filter(|(_, page)| !page.is_empty()).collect()),
    })?)
}
