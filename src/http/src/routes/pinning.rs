//! The IPFS Pinning Service API, version 1.0.0. Every route needs the token of a curator who has no limits, or of an admin.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use warchain_common::{Result, Time};
use warchain_node::access::staff::require_no_limits;
use warchain_node::{Context, PinObject, PinRequest, PinState, pinning};
use warchain_repository::access::Role;
use warchain_store::parse_cid;

use crate::auth::caller::Credentials;
use crate::failure::Failure;
use crate::message::query::{Parameters, choice};
use crate::message::reply::Reply;
use crate::net::connection::Connection;
use crate::state::ServerState;

const MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 1000;
const MAX_CIDS: usize = 10;

#[derive(Clone, Copy, clap::ValueEnum)]
enum NameMatch {
    Exact,
    Iexact,
    Partial,
    Ipartial,
}

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/pins", get(handle).post(handle))
        .route("/pins/{id}", get(handle).post(handle).delete(handle))
}

async fn handle(State(state): State<Arc<ServerState>>, request: Request) -> Response {
    try_handle(state, request)
        .await
        .unwrap_or_else(|failure| (failure.status, Json(error_json(&failure))).into_response())
}

async fn try_handle(state: Arc<ServerState>, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    state.require_role(&head.headers, Role::Curator, Credentials::Bearer)?;
    require_no_limits(&state.node_for(&head.headers), "it cannot use the pinning service")?;
    Connection::current().protect();
    let query = Parameters::of(&head.uri)?;
    let (body, _memory) = state.bodies.read_all(body, MAX_BODY_BYTES).await?;
    let slot = state.admit_owner(&state.pools.owners).await?;
    let work = move |state: &ServerState, reply: &mut Reply| {
        let id = head.uri.path().strip_prefix("/pins/");
        let value = match execute(&state.node_for(&head.headers), &head.method, id, &query, &body) {
            Ok(value) => {
                reply.status = if [Method::POST, Method::DELETE].contains(&head.method) {
                    StatusCode::ACCEPTED
                } else {
                    StatusCode::OK
                };
                value
            }
            Err(failure) => {
                reply.status = failure.status;
                Some(error_json(&failure.report(&state.node)))
            }
        };
        Ok(value.iter().try_for_each(|value| reply.json(value))?)
    };
    Ok(state.respond(slot, work).await)
}

fn execute(
    node: &Context,
    method: &Method,
    id: Option<&str>,
    query: &Parameters,
    body: &[u8],
) -> Result<Option<Value>, Failure> {
    let request = match (method, id) {
        (&Method::POST, replaced) => {
            let pin: PinObject = serde_json::from_slice(body)
                .map_err(|cause| Failure::bad_request(format!("the body is no Pin object: {cause}")))?;
            pinning::request_pin(node, pin, replaced)?
        }
        (&Method::DELETE, Some(id)) => return Ok(pinning::cancel_pin_request(node, id).map(|()| None)?),
        (_, Some(id)) => pinning::pin_request(node, id)?,
        (_, None) => return list(node, query).map(Some),
    };
    Ok(Some(status(&request, pinning::pin_state(node, &request)?, &delegates(node)?)))
}

fn list(node: &Context, query: &Parameters) -> Result<Value, Failure> {
    query.allow_only(&["cid", "name", "match", "status", "before", "after", "limit", "meta"])?;
    let cids =
        query.all("cid", |list| list.split(',').map(parse_cid).collect::<Result<Vec<_>, _>>())?.concat();
    let states: Vec<PinState> =
        query.all("status", |list| list.split(',').map(choice).collect::<Result<Vec<_>, _>>())?.concat();
    let (limit, before, after) = (
        query.optional("limit")?.unwrap_or(DEFAULT_LIMIT),
        query.optional::<Time>("before")?,
        query.optional::<Time>("after")?,
    );
    if !(1..=MAX_LIMIT).contains(&limit) || cids.len() > MAX_CIDS {
        return Err(Failure::bad_request(format!(
            "the limit is from 1 to {MAX_LIMIT}, and a query has at most {MAX_CIDS} CIDs"
        )));
    }
    let (name, matching) =
        (query.optional::<String>("name")?, query.one("match", choice)?.unwrap_or(NameMatch::Exact));
    let meta =
        query.one("meta", |text| serde_json::from_str::<BTreeMap<String, String>>(text))?.unwrap_or_default();
    let is_wanted = |PinRequest { pin, created, .. }: &PinRequest| {
        name.as_ref()
            .is_none_or(|wanted| pin.name.as_ref().is_some_and(|name| matching.matches(name, wanted)))
            && meta.iter().all(|(key, value)| pin.meta.as_ref().and_then(|it| it.get(key)) == Some(value))
            && before.is_none_or(|before| *created < before)
            && after.is_none_or(|after| *created > after)
    };
    let (delegates, mut results, mut count) = (delegates(node)?, Vec::new(), 0);
    for (request, state) in
        pinning::pin_requests(node, &cids)?.iter().filter(|(request, _)| is_wanted(request))
    {
        let state = state.map_or_else(|| pinning::pin_state(node, request), Ok)?;
        if states.contains(&state) || (states.is_empty() && state == PinState::Pinned) {
            count += 1;
            results.extend((count <= limit).then(|| status(request, state, &delegates)));
        }
    }
    Ok(json!({"count": count, "results": results}))
}

impl NameMatch {
    fn matches(self, name: &str, wanted: &str) -> bool {
        match self {
            Self::Exact => name == wanted,
            Self::Partial => name.contains(wanted),
            Self::Iexact => name.to_lowercase() == wanted.to_lowercase(),
            Self::Ipartial => name.to_lowercase().contains(&wanted.to_lowercase()),
        }
    }
}

fn delegates(node: &Context) -> Result<Vec<String>, Failure> {
    Ok(pinning::delegates(node)?.iter().map(ToString::to_string).collect())
}

fn status(request: &PinRequest, state: PinState, delegates: &[String]) -> Value {
    let info = match state {
        PinState::Failed => {
            json!({"status_details": "its DAG is malformed or over a limit, or its pin was removed; the server's log says which"})
        }
        _ => json!({}),
    };
    json!({"requestid": request.requestid, "status": state, "created": request.created, "pin": request.pin, "delegates": delegates, "info": info})
}

/// The standard gives errors a shape of its own.
fn error_json(failure: &Failure) -> Value {
    let reason = failure.status.canonical_reason().unwrap_or_default().to_uppercase().replace(' ', "_");
    json!({"error": {"reason": reason, "details": failure.message}})
}
