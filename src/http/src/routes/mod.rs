//! The routes of the interface's origin.

mod feed;
mod gateway;
mod guard;
mod monitoring;
mod negotiate;
mod pinning;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::get;

use crate::error::HttpError;
use crate::failure::Failure;
use crate::login::{
    ENTRY_PATH, FORGET_PATH, LOGIN_PATH, LOGOUT_PATH, SIGNED_OUT_PATH, enter, forget, forget_url, log_in,
    signed_out,
};
use crate::state::ServerState;
use crate::{api, web};

pub(crate) fn router(state: &Arc<ServerState>) -> Router {
    let no_route = async || {
        Failure::new(
            StatusCode::NOT_FOUND,
            HttpError::NoSuchRoute,
            "there is no such route; /api/v1/openapi.json lists them",
        )
    };
    let wrong_method = async |method: Method| {
        let message = format!("this route does not take {method}; the Allow header has its methods");
        Failure::invalid(StatusCode::METHOD_NOT_ALLOWED, message)
    };
    let log_in_everywhere = async |State(state): State<Arc<ServerState>>, headers: HeaderMap| {
        log_in(&state, &headers, &(state.origins.replay.url_from_other_origin(&headers) + LOGIN_PATH))
    };
    let log_out = async |State(state): State<Arc<ServerState>>, headers: HeaderMap| {
        Redirect::to(&forget_url(&state.origins.interface.url_as_requested(&headers)))
    };
    let forget_everywhere = async |State(state): State<Arc<ServerState>>, headers: HeaderMap| {
        forget(&headers, &forget_url(&state.origins.replay.url_from_other_origin(&headers)))
    };
    api::routes()
        .merge(gateway::routes())
        .merge(web::routes())
        .merge(pinning::routes())
        .merge(monitoring::routes())
        .merge(feed::routes())
        .route(LOGIN_PATH, get(log_in_everywhere))
        .route(LOGOUT_PATH, get(log_out))
        .route(FORGET_PATH, get(forget_everywhere))
        .route(SIGNED_OUT_PATH, get(signed_out))
        .route(&format!("{ENTRY_PATH}/{{*path}}"), get(enter))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(state.clone(), guard::protect))
        .with_state(state.clone())
}
