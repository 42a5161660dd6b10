//! Staff, and the record of what they did.

use warchain_node::access::staff::{self, AddToken, IssuedToken};
use warchain_node::context::activity::{ActivityPage, ActivityQuery, activity_page};
use warchain_replay::timestamp::period_of;
use warchain_repository::access::Staff;

use crate::api::request::ApiRequest;
use crate::failure::Outcome;
use crate::message::reply::Reply;

const DEFAULT_ENTRIES: usize = 50;

/// Everyone who has a token
#[utoipa::path(
    get, path = "/tokens", operation_id = "listTokens", security(("token" = [])),
    responses((status = 200, content((Staff = "application/x-ndjson")), description = "One on each line")),
)]
pub(crate) fn list(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    reply.set_json_lines();
    Ok(staff::tokens(&request.node)?.iter().try_for_each(|it| reply.json(it))?)
}

/// Make a token for a member of staff
#[utoipa::path(
    post, path = "/tokens", operation_id = "addToken", security(("token" = [])),
    request_body(content = AddToken, content_type = "application/json"),
    responses((status = 200, body = IssuedToken, description = "The token, which is shown only this once")),
)]
pub(crate) fn add(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&staff::add_token(&request.node, &request.json::<AddToken>()?)?)?)
}

/// Revoke a token at once
#[utoipa::path(
    delete, path = "/tokens/{name}", operation_id = "removeToken", security(("token" = [])),
    params(("name" = String, Path, description = "Whose it is")),
    responses((status = 200, body = Staff, description = "Whose it was")),
)]
pub(crate) fn remove(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    Ok(reply.json(&staff::remove_token(&request.node, &request.name)?)?)
}

/// Who did what and when, the latest first
#[utoipa::path(
    get, path = "/activity", operation_id = "activity", security(("token" = [])),
    params(
        ("actor" = Option<String>, Query, description = "Only what this actor did"),
        ("action" = Option<String>, Query, description = "Only this action, or this group, such as `collection`"),
        ("people" = Option<bool>, Query, description = "Leave out what the server did by itself"),
        ("from" = Option<String>, Query, description = "Only from this year, month, day or time on"),
        ("to" = Option<String>, Query, description = "Only up to the end of this year, month, day or time"),
        ("before" = Option<u64>, Query, description = "The `next` of the page before"),
        ("limit" = Option<u64>, Query, description = "From 1 to 500; by default 50"),
    ),
    responses((status = 200, body = ActivityPage, description = "One page")),
)]
pub(crate) fn activity(request: &ApiRequest, reply: &mut Reply) -> Outcome {
    let query = &request.query;
    let wanted = ActivityQuery {
        actor: query.optional("actor")?,
        action: query.optional("action")?,
        only_people: query.flag("people")?,
        from: query.one("from", period_of)?.map(|period| *period.start()),
        to: query.one("to", period_of)?.map(|period| *period.end()),
    };
    let limit = query.optional("limit")?.unwrap_or(DEFAULT_ENTRIES);
    Ok(reply.json(&activity_page(&request.node, &wanted, query.optional("before")?, limit)?)?)
}
