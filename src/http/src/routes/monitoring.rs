//! The routes for Prometheus and for health checks.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use axum::routing::get;
use warchain_common::Result;
use warchain_node::daemon;

use crate::failure::Failure;
use crate::message::query::Parameters;
use crate::message::reply::Reply;
use crate::state::ServerState;

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    Router::new().route("/metrics", get(metrics)).route("/health", get(health))
}

async fn metrics(State(state): State<Arc<ServerState>>, headers: HeaderMap) -> Result<Response, Failure> {
    let slot = state.admit(&state.pools.monitors).await?;
    let work = move |state: &ServerState, reply: &mut Reply| {
        let text = daemon::metrics(&state.node_for(&headers))?.to_text() + &state.metrics.to_text();
        reply.set("content-type", "text/plain; version=0.0.4; charset=utf-8");
        reply.set_body(text);
        Ok(())
    };
    Ok(state.respond(slot, work).await)
}

/// It fails while puts fail. Other problems fail it only with `strict`, since the node still works.
async fn health(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let query = Parameters::of(&uri)?;
    query.allow_only(&["strict"])?;
    let (is_strict, slot) = (query.flag("strict")?, state.admit(&state.pools.monitors).await?);
    let work = move |state: &ServerState, reply: &mut Reply| {
        let health = daemon::health(&state.node_for(&headers))?;
        // A client that waits for this route may read the token's file next.
        _ = state.token.save();
        if !health.writable || (is_strict && !health.ok) {
            reply.status = StatusCode::SERVICE_UNAVAILABLE;
        }
        Ok(reply.json(&health)?)
    };
    Ok(state.respond(slot, work).await)
}
