//! The node and its chain.

use serde::Serialize;
use utoipa::ToSchema;
use warchain_node::{BlockPage, ChainStatus, Identity, Stats, chain, maintenance};

use super::request::ApiRequest;
use crate::failure::Outcome;
use crate::message::reply::Reply;

const DEFAULT_BLOCKS: u64 = 20;

/// Where this node replays pages, and its version.
#[derive(Serialize, ToSchema)]
struct ServerInfo<'a> {
    replay: &'a str,
    version: &'a str,
}

/// The node's peer id, key and chain
#[utoipa::path(
    get, path = "/id",
    responses((status = 200, body = Identity, description = "Who it is")),
)]
pub(super) fn id(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&maintenance::identity(&request.node)?)?)
}

/// What the repository holds
#[utoipa::path(
    get, path = "/stats",
    responses((status = 200, body = Stats, description = "Counts and sizes")),
)]
pub(super) fn stats(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&maintenance::stats(&request.node)?)?)
}

/// Where this node replays pages
#[utoipa::path(
    get, path = "/site",
    responses((status = 200, body = ServerInfo, description = "The base URL of replay, and the version")),
)]
pub(super) fn site(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&ServerInfo { replay: &request.replay, version: env!("CARGO_PKG_VERSION") })?)
}

/// The chain's height, its members, each validator's attendance, and the open votes
#[utoipa::path(
    get, path = "/chain",
    responses((status = 200, body = ChainStatus, description = "The chain as this node knows it")),
)]
pub(super) fn chain(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&chain::chain_status(&request.node)?)?)
}

/// The chain's blocks, newest first
#[utoipa::path(
    get, path = "/blocks",
    params(
        ("before" = Option<u64>, Query, description = "The `next` of the page before"),
        ("limit" = Option<u64>, Query, description = "From 1 to 100; by default 20"),
    ),
    responses((status = 200, body = BlockPage, description = "One page")),
)]
pub(super) fn blocks(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let limit = query.optional("limit")?.unwrap_or(DEFAULT_BLOCKS);
    Ok(reply.json(&chain::chain_blocks(node, query.optional("before")?, limit)?)?)
}
