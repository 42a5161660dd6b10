//! Copies at other nodes, and fixity reports.

use warchain_node::replication::{self, FixityFindings, FixityFormat};
use warchain_node::{Audited, FixityHistory};

use super::request::ApiRequest;
use super::schemas::{File, FixityFormatName, NameParam, PageParams};
use super::snapshots::page_of;
use crate::failure::{Failure, Outcome};
use crate::message::query::choice;
use crate::message::reply::{OCTET_STREAM, Reply};

const DEFAULT_REPORTS: usize = 25;
const MAX_REPORTS: usize = 1000;

/// Where the copies of each collection are, by the audits on record
#[utoipa::path(
    get, path = "/copies",
    responses((status = 200, body = Audited, description = "The policies that this node is part of")),
)]
pub(super) fn copies(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&replication::copies(&request.node, &[])?)?)
}

/// The latest scrubs and repairs, in figures
#[utoipa::path(
    get, path = "/fixity", operation_id = "fixityHistory",
    params(("limit" = Option<u64>, Query, description = "From 1 to 1000; by default 25")),
    responses((status = 200, body = FixityHistory, description = "The latest first")),
)]
pub(super) fn fixity_history(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let limit = request.query.optional("limit")?.unwrap_or(DEFAULT_REPORTS);
    if !(1..=MAX_REPORTS).contains(&limit) {
        return Err(Failure::bad_request(format!("the limit is from 1 to {MAX_REPORTS}")));
    }
    Ok(reply.json(&replication::fixity_history(&request.node, limit)?)?)
}

/// What the fixity report with this id names. Without the token, nothing that is withheld is named
#[utoipa::path(
    get, path = "/fixity-findings/{name}", operation_id = "fixityFindings",
    params(("name" = String, Path, description = "The report's id"), PageParams),
    responses((status = 200, body = FixityFindings, description = "One page of each list")),
)]
pub(super) fn fixity_findings(
    ApiRequest { node, name, query, .. }: &ApiRequest,
    reply: &mut Reply,
) -> Outcome {
    let (from, limit) = page_of(query)?;
    Ok(reply.json(&replication::fixity_findings(node, name, from, limit)?)?)
}

/// The fixity report with this id, signed by the node
#[utoipa::path(
    get, path = "/fixity/{name}", security(("token" = [])),
    params(
        NameParam,
        ("format" = inline(Option<FixityFormatName>), Query, description = "By default the first"),
    ),
    responses(
        (status = 200, content((inline(File) = "application/octet-stream")),
            description = "The report's file"),
    ),
)]
pub(super) fn fixity(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let format: FixityFormat = request.query.one("format", choice)?.unwrap_or_default();
    let file = replication::sign_fixity(&request.node, Some(&request.name), format)?;
    reply.attach(OCTET_STREAM, &format!("fixity-{}.{format:?}", file.report.summary.id).to_lowercase());
    reply.set_body(file.text);
    Ok(())
}
