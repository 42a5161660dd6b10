//! Finding captures, here and in other archives.

use serde::Serialize;
use utoipa::ToSchema;
use warchain_node::reading::replay::with_search_view;
use warchain_node::{Described, HintedArchives, Matches, lookup, reading};
use warchain_replay::{Found, Search, UrlListing, list_urls};
use warchain_store::parse_cid;

use super::request::ApiRequest;
use super::schemas::{CidText, File, FilterParams, MatchName, SelectionName};
use crate::failure::{Failure, Outcome};
use crate::message::query::{choice, missing};
use crate::message::reply::Reply;

#[derive(Serialize, ToSchema)]
struct CaptureDetails {
    #[serde(flatten)]
    capture: Described,
    /// Where the client can replay it.
    replay: String,
}

/// The kept URLs that match
#[utoipa::path(
    get, path = "/search",
    params(
        ("url" = Option<String>, Query,
            description = "A URL or its start, with or without a scheme; by default all"),
        ("match" = inline(Option<MatchName>), Query, description = "How much must match; by default prefix"),
        ("collection" = Option<String>, Query, description = "Look only in this collection or crawl"),
        ("after" = Option<String>, Query, description = "The `next` of the page before"),
        ("limit" = Option<u64>, Query, description = "From 1 to 500; by default 50"),
        FilterParams,
    ),
    responses((status = 200, body = Found, description = "One page")),
)]
pub(super) fn search(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&reading::search(&request.node, &search_in(request)?)?)?)
}

fn search_in(request: &ApiRequest) -> Result<Search, Failure> {
    let query = &request.query;
    Ok(Search {
        filter: request.filter()?,
        url: query.optional("url")?.unwrap_or_default(),
        matching: query.one("match", choice)?.unwrap_or_default(),
        collection: query.optional("collection")?,
        after: query.optional("after")?,
        limit: query.optional("limit")?.unwrap_or(Search::default().limit),
    })
}

/// What one capture is
#[utoipa::path(
    get, path = "/captures/{name}", operation_id = "describeCapture",
    params(("name" = inline(CidText), Path, description = "Its CID")),
    responses(
        (status = 200, body = CaptureDetails,
            description = "The capture, with a revisit's content filled in"),
    ),
)]
pub(super) fn capture(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let capture = reading::describe(&request.node, &parse_cid(&request.name)?)?;
    let replay = request.replay_url_of(&capture.cid)?;
    Ok(reply.json(&CaptureDetails { capture, replay })?)
}

/// The captures and inputs that have certain bytes
#[utoipa::path(
    get, path = "/find", operation_id = "findByHash",
    params(("sha256" = String, Query, description = "The hash of those bytes, in hex")),
    responses((status = 200, body = Matches, description = "What is kept")),
)]
pub(super) fn find(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let sha256 = request.query.optional("sha256")?.ok_or_else(|| missing("sha256"))?;
    Ok(reply.json(&reading::find(&request.node, sha256)?)?)
}

/// The same for a file, which is hashed and not kept
#[utoipa::path(
    post, path = "/find", operation_id = "findByContent",
    request_body(content = inline(File), content_type = "application/octet-stream"),
    responses((status = 200, body = Matches, description = "What is kept")),
)]
pub(super) fn find_by_content(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    request.sha256.into_iter().try_for_each(|sha256| Ok(reply.json(&reading::find(&request.node, sha256)?)?))
}

/// Which archives may hold a URL
#[utoipa::path(
    get, path = "/hints",
    params(
        ("url" = String, Query, description = "The URL"),
        ("at" = Option<String>, Query, description = "A date or timestamp"),
    ),
    responses((status = 200, body = HintedArchives, description = "Those nearest to the time first")),
)]
pub(super) fn hints(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    let at = query.one("at", warchain_replay::timestamp::moment_of)?;
    Ok(reply.json(&lookup::hinted_archives(node, &query.required("url")?, at)?)?)
}

/// An archive's hints as a MementoMap
#[utoipa::path(
    get, path = "/mementomap",
    params(("key" = Option<String>, Query, description = "The archive's key; by default this one's")),
    responses((status = 200, content((String = "text/plain")), description = "A line for each prefix")),
)]
pub(super) fn mementomap(ApiRequest { node, query, .. }: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set("content-type", "text/plain; charset=utf-8");
    reply.set_body(lookup::mementomap(node, query.optional("key")?)?.1);
    Ok(())
}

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
        FilterParams,
    ),
    responses((status = 200, body = UrlListing, description = "One part of the list")),
)]
pub(super) fn list_with_titles(
    request @ ApiRequest { node, query, .. }: &ApiRequest,
    reply: &mut Reply,
) -> Outcome {
    let search = search_in(request)?;
    let selection = query.one("show", choice)?.unwrap_or_default();
    Ok(reply
        .json(&with_search_view(node, &search, |view, known| list_urls(view, &search, selection, known))?)?)
}
