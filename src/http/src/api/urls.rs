//! The lists of URLs that the web interface shows.

use warchain_node::reading::replay::with_search_view;
use warchain_replay::{UrlListing, list_urls};

use super::request::ApiRequest;
use super::schemas::{MatchName, SelectionName};
use super::search::search_in;
use crate::failure::Outcome;
use crate::message::query::choice;
use crate::message::reply::Reply;

/// The kept URLs that match, with the pages first and each with its title
#[utoipa::path(
    get, path = "/urls", operation_id = "listUrls",
    params(
        ("url" = Option<String>, Query, description = "As for `search`"),
        ("match" = inline(Option<MatchName>), Query, description = "How much must match; by default prefix"),
        ("collection" = Option<String>, Query, description = "Look only in this collection or crawl"),
        ("show" = inline(Option<SelectionName>), Query, description = "By default the first"),
        ("after" = Option<String>, Query, description = "The `next` of the part before"),
        ("limit" = Option<u64>, Query, description = "From 1 to 500; by default 50"),
    ),
    responses((status = 200, body = UrlListing, description = "One part of the list")),
)]
pub(super) fn list(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let search = search_in(query)?;
    let selection = query.one("show", choice)?.unwrap_or_default();
    Ok(reply
        .json(&with_search_view(node, &search, |view, known| list_urls(view, &search, selection, known))?)?)
}
