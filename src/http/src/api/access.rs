//! What the access rules mean for the client that asks.

use serde::Serialize;
use utoipa::ToSchema;
use warchain_node::reading::withheld::{WithheldCaptures, withheld_at};

use super::request::ApiRequest;
use crate::failure::Outcome;
use crate::message::reply::Reply;

/// What is withheld of a URL. Excluded and closed content is never mentioned.
#[derive(Serialize, ToSchema)]
struct WithheldAtUrl {
    withheld: Vec<WithheldCaptures>,
}

/// Which captures of a URL are withheld, and why
#[utoipa::path(
    get, path = "/withheld",
    params(
        ("url" = String, Query, description = "The URL, with or without a scheme"),
        ("collection" = Option<String>, Query, description = "Look only in this collection or crawl"),
    ),
    responses((status = 200, body = WithheldAtUrl, description = "One item for each ground")),
)]
pub(super) fn withheld(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let (url, collection) = (query.required("url")?, query.optional::<String>("collection")?);
    Ok(reply.json(&WithheldAtUrl { withheld: withheld_at(node, &url, collection.as_deref())? })?)
}
