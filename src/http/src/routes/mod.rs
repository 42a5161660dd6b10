//! The routes of the interface's origin.

mod feed;
mod gateway;
mod guard;
mod monitoring;
mod negotiate;
mod pinning;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::{from_fn, from_fn_with_state};

use crate::error::HttpError;
use crate::failure::Failure;
use crate::state::ServerState;
use crate::{api, login, web};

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
    api::routes()
        .merge(gateway::routes())
        .merge(web::routes())
        .merge(pinning::routes())
        .merge(monitoring::routes())
        .merge(feed::routes())
        .merge(login::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(state.clone(), guard::protect))
        .layer(from_fn(web::explain_in_tab))
        .with_state(state.clone())
}
