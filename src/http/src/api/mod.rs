//! The API under `/api/v1/`. Its JSON is that of the command line.

mod access;
mod changes;
mod content;
mod document;
mod manage;
mod network;
mod preservation;
mod proofs;
mod request;
mod route;
mod schemas;
mod search;
mod snapshots;
mod status;
mod upload;

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use serde_json::Value;
use utoipa::OpenApi;
use warchain_ledger::proof::MAX_PROOF_BYTES;
use warchain_repository::access::Role;

use self::manage::{collections, inventory, staff, watches};
use self::route::{BASE_PATH, Cost, Input, Route};
use crate::state::ServerState;

pub(crate) use self::changes::DEFAULT_CHANGES;

const MAX_URL_LIST_BYTES: usize = 4 << 20;
const MAX_JSON_BYTES: usize = 4 << 20;

/// The route that a handler's annotation describes.
macro_rules! route {
    ($module:ident::$handler:ident) => {{
        #[derive(OpenApi)]
        #[openapi(paths($module::$handler))]
        struct Document;
        Route::new(Document::openapi(), $module::$handler)
    }};
}

static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    vec![
        route!(status::id),
        route!(status::stats),
        route!(status::site),
        route!(status::chain),
        route!(status::blocks),
        route!(search::search),
        route!(search::list_with_titles),
        route!(search::capture),
        route!(search::find).cost(Cost::Scan),
        route!(search::find_by_content).input(Input::Hashed).cost(Cost::Scan),
        route!(search::hints),
        route!(search::mementomap),
        route!(access::withheld).cost(Cost::Scan),
        route!(content::put).input(Input::Upload).role(Role::Depositor).in_browser(),
        route!(content::list).cost(Cost::Scan),
        route!(content::get),
        route!(content::export).cost(Cost::Export),
        route!(content::log),
        route!(proofs::verify).cost(Cost::Scan),
        route!(proofs::verify_proof).input(Input::UpTo(MAX_PROOF_BYTES)),
        route!(proofs::proof),
        route!(changes::compare).cost(Cost::Scan),
        route!(changes::changes),
        route!(changes::diff).cost(Cost::Scan),
        route!(changes::history).cost(Cost::Scan),
        route!(changes::seen).input(Input::UpTo(MAX_URL_LIST_BYTES)).cost(Cost::Scan),
        route!(snapshots::describe),
        route!(snapshots::files).cost(Cost::Scan),
        route!(snapshots::rows),
        route!(snapshots::diff).cost(Cost::Scan),
        route!(network::pins),
        route!(network::pin).role(Role::Curator),
        route!(network::unpin).role(Role::Curator),
        route!(network::publish).role(Role::Curator),
        route!(network::resolve_name).role(Role::Curator),
        route!(network::peers),
        route!(network::forget_peer),
        route!(preservation::copies),
        route!(preservation::fixity_history),
        route!(preservation::fixity),
        route!(preservation::fixity_findings).cost(Cost::Scan),
        route!(inventory::info).cost(Cost::Scan),
        route!(inventory::stats_by).cost(Cost::Scan),
        route!(collections::list).cost(Cost::Scan),
        route!(collections::show).cost(Cost::Scan),
        route!(collections::add).role(Role::Curator).in_browser(),
        route!(collections::remove).role(Role::Curator).in_browser(),
        route!(collections::rename).role(Role::Curator).in_browser(),
        route!(collections::describe).input(Input::UpTo(MAX_JSON_BYTES)).role(Role::Curator).in_browser(),
        route!(collections::delete).role(Role::Curator).in_browser(),
        route!(collections::undo).role(Role::Curator).in_browser(),
        route!(watches::list).role(Role::Curator).in_browser(),
        route!(watches::add).input(Input::UpTo(MAX_JSON_BYTES)).role(Role::Curator).in_browser(),
        route!(watches::remove).role(Role::Curator).in_browser(),
        route!(watches::alerts).in_browser(),
        route!(watches::discard_alerts).in_browser(),
        route!(staff::list).in_browser(),
        route!(staff::add).input(Input::UpTo(MAX_JSON_BYTES)).in_browser(),
        route!(staff::remove).in_browser(),
        route!(staff::activity).in_browser(),
    ]
});

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| document::document(&ROUTES));
    let document = get(async || Json(&*DOCUMENT));
    let router = Router::new()
        .route(&format!("{BASE_PATH}/"), document.clone())
        .route(&format!("{BASE_PATH}/openapi.json"), document);
    ROUTES.iter().fold(router, |router, route| {
        let method = MethodFilter::try_from(route.method.clone()).expect("axum knows OpenAPI's methods");
        let handler = move |State(state), request| route.handle(state, request);
        router.route(&format!("{BASE_PATH}{}", route.path.replace("{name}", "{*name}")), on(method, handler))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_document_and_the_routes_agree() {
        let document = document::document(&ROUTES);
        assert_eq!(document["servers"][0]["url"], BASE_PATH);
        let paths = document["paths"].as_object().unwrap();
        assert_eq!(paths.values().map(|it| it.as_object().unwrap().len()).sum::<usize>(), ROUTES.len());
        for route in ROUTES.iter() {
            let operation = &paths[&route.path][route.method.as_str().to_lowercase()];
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let in_query =
                Vec::from_iter(parameters.filter(|it| it["in"] == "query").map(|it| it["name"].clone()));
            assert_eq!(in_query, route.parameters, "{}", route.path);
            let security = match (route.role.is_some(), route.takes("fetch") || route.takes("privileged")) {
                (true, _) => json!([{"token": []}]),
                (false, true) => json!([{}, {"token": []}]),
                (false, false) => Value::Null,
            };
            assert_eq!(operation["security"], security, "{}", route.path);
            assert_eq!(operation["requestBody"].is_null(), route.input == Input::Nothing, "{}", route.path);
        }
    }

    #[test]
    fn no_route_takes_a_peer_without_the_token() {
        for route in ROUTES.iter().filter(|route| route.takes("peer")) {
            assert!(route.role.is_some() || route.takes("fetch"), "{}", route.path);
        }
    }

    #[test]
    fn no_two_schemas_share_a_name() {
        let mut known = HashMap::new();
        for (name, schema) in ROUTES.iter().flat_map(|it| &it.document.components).flat_map(|it| &it.schemas)
        {
            assert!(*known.entry(name).or_insert(schema) == schema, "{name}");
        }
    }
}
