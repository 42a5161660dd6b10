//! What is stored, and where it came from.

use warchain_node::maintenance::inventory::{self, Info, StatsRow};

use crate::api::request::ApiRequest;
use crate::api::schemas::{GroupingName, NameParam, ReadParams};
use crate::failure::{Failure, Outcome};
use crate::message::query::choice;
use crate::message::reply::{BodyWriter, Reply};

/// All that is known of a capture, file, crawl or collection
#[utoipa::path(
    get, path = "/info/{name}", operation_id = "info", security((), ("token" = [])),
    params(NameParam, ReadParams),
    responses((status = 200, body = Info, description = "What it is, and where it came from")),
)]
pub(crate) fn info(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (node, cid) = request.resolved("info")?;
    Ok(reply.json(&inventory::info(&node, &cid)?)?)
}

/// Counts and sizes by collection, host, year or media type
#[utoipa::path(
    get, path = "/stats/{by}", operation_id = "statsBy",
    params(
        ("by" = inline(GroupingName), Path, description = "What to count by"),
        ("collection" = Option<String>, Query, description = "Count only in this collection or crawl"),
        ("limit" = Option<u64>, Query, description = "Give only the first so many groups"),
        ("csv" = Option<bool>, Query, description = "Answer with a CSV file"),
    ),
    responses((status = 200, content((StatsRow = "application/x-ndjson"), (String = "text/csv")), description = "One on each line")),
)]
pub(crate) fn stats_by(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let grouping = choice(&request.name)
        .map_err(|cause| Failure::bad_request(format!("the grouping is invalid: {cause}")))?;
    let rows = inventory::stats_by(
        &request.node,
        grouping,
        request.query.optional::<String>("collection")?.as_deref(),
    )?;
    let rows = &rows[..rows.len().min(request.query.optional("limit")?.unwrap_or(usize::MAX))];
    if request.query.flag("csv")? {
        reply.attach("text/csv; charset=utf-8", &format!("captures-by-{}.csv", request.name.to_lowercase()));
        return Ok(inventory::write_stats_csv(rows, &mut BodyWriter(reply))?);
    }
    reply.set_json_lines();
    Ok(rows.iter().try_for_each(|row| reply.json(row))?)
}
