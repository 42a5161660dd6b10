//! The routes under `/api/v1/`: who may call each, and what it takes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::response::Response;
use axum::routing::{MethodFilter, get, on};
use percent_encoding::percent_decode_str;
use warchain_ledger::proof::MAX_PROOF_BYTES;
use warchain_node::Format;

use crate::call::{Call, Parameters, choice};
use crate::connection::Connection;
use crate::failure::Failure;
use crate::reply::Reply;
use crate::upload::Upload;
use crate::viewer::PathKey;
use crate::{Site, browsing, operations as work, snapshots};

const DOCUMENT: &str = include_str!("openapi.json");
const BASE: &str = "/api/v1";
const MAX_HASHED_BYTES: u64 = 16 << 30;
const MAX_URL_LIST_BYTES: usize = 4 << 20;

type Work = fn(&Call, &mut Reply) -> Result<(), Failure>;

#[derive(Clone, Copy)]
struct Route {
    method: MethodFilter,
    /// Below [`BASE`]. `{name}` takes the rest of the path, slashes and all.
    path: &'static str,
    parameters: &'static [&'static str],
    /// Any route needs the token to fetch.
    needs_token: bool,
    input: Input,
    cost: Cost,
    work: Work,
}

/// Decides the pool of a request without the token.
#[derive(Clone, Copy, PartialEq)]
enum Cost {
    Small,
    /// It grows with a crawl, a history or a pair of pages.
    Scan,
    Export,
}

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Nothing,
    UpTo(usize),
    Hashed,
    Upload,
}

const ROUTES: &[Route] = {
    const fn open(
        method: MethodFilter,
        path: &'static str,
        parameters: &'static [&str],
        work: Work,
    ) -> Route {
        Route { method, path, parameters, needs_token: false, input: Input::Nothing, cost: Cost::Small, work }
    }
    const fn guarded(
        method: MethodFilter,
        path: &'static str,
        parameters: &'static [&str],
        work: Work,
    ) -> Route {
        Route { needs_token: true, ..open(method, path, parameters, work) }
    }
    let (get, post, delete) = (MethodFilter::GET, MethodFilter::POST, MethodFilter::DELETE);
    let put_options = &["name", "collection", "exact", "hash", "timeout", "url", "time", "media_type"];
    &[
        open(get, "/id", &[], work::id),
        open(get, "/stats", &[], work::stats),
        open(get, "/site", &[], browsing::site),
        open(get, "/chain", &[], work::chain),
        open(get, "/blocks", &["before", "limit"], browsing::blocks),
        open(get, "/search", &["url", "match", "collection", "after", "limit"], browsing::search),
        open(get, "/captures/{name}", &[], browsing::capture),
        open(get, "/find", &["sha256"], browsing::find),
        open(post, "/find", &[], browsing::find).taking(Input::Hashed),
        open(get, "/hints", &["url", "at"], browsing::hints),
        open(get, "/mementomap", &["key"], browsing::mementomap),
        guarded(post, "/put", put_options, work::put).taking(Input::Upload),
        open(get, "/ls/{name}", &[], work::list).costing(Cost::Scan),
        open(get, "/get/{name}", &["text", "committed", "save_as", "fetch", "peer", "timeout"], work::get),
        open(get, "/verify/{name}", &["chain", "fetch", "peer", "timeout"], work::verify).costing(Cost::Scan),
        open(post, "/verify", &["chain"], work::verify_proof).taking(Input::UpTo(MAX_PROOF_BYTES)),
        open(get, "/proof/{name}", &["chain"], work::proof),
        open(get, "/export/{name}", &["format"], work::export).costing(Cost::Export),
        open(
            get,
            "/compare",
            &["before", "after", "list", "only", "ledger", "chain", "sample", "skip"],
            work::compare,
        )
        .costing(Cost::Scan),
        open(get, "/changes", &["before", "limit"], browsing::changes),
        open(get, "/diff", &["before", "after"], work::diff).costing(Cost::Scan),
        open(get, "/history", &["url", "skip", "limit", "within", "chain"], work::history)
            .costing(Cost::Scan),
        open(post, "/seen", &["since", "chain"], work::seen)
            .taking(Input::UpTo(MAX_URL_LIST_BYTES))
            .costing(Cost::Scan),
        open(get, "/log/{name}", &[], work::log),
        open(get, "/snapshot/{name}", &["if_any"], snapshots::describe),
        open(get, "/snapshot-files/{name}", &["find", "from", "limit"], snapshots::files).costing(Cost::Scan),
        open(get, "/snapshot-rows/{name}", &["table", "from", "limit"], snapshots::rows),
        open(get, "/snapshot-diff", &["before", "after", "from", "limit"], snapshots::diff)
            .costing(Cost::Scan),
        open(get, "/pins", &[], work::pins),
        guarded(post, "/pins/{name}", &["peer", "timeout"], work::pin),
        guarded(delete, "/pins/{name}", &[], work::unpin),
        guarded(post, "/names", &["target", "key", "lifetime", "peer", "timeout"], work::publish),
        guarded(get, "/names/{name}", &["peer", "timeout"], work::resolve_name),
        open(get, "/copies", &[], work::copies),
        open(get, "/fixity", &["limit"], work::fixity_history),
        guarded(get, "/fixity/{name}", &["format"], work::fixity),
        open(get, "/peers", &[], work::peers),
        guarded(delete, "/peers/{name}", &[], work::forget_peer),
    ]
};

pub(crate) fn routes() -> Router<Arc<Site>> {
    let document = get(async || ([(header::CONTENT_TYPE, "application/json")], DOCUMENT));
    let router = (Router::new().route(&format!("{BASE}/"), document.clone()))
        .route(&format!("{BASE}/openapi.json"), document);
    ROUTES.iter().fold(router, |router, route| {
        let handler = move |State(site), request| route.answer(site, request);
        router.route(&format!("{BASE}{}", route.path.replace('{', "{*")), on(route.method, handler))
    })
}

impl Route {
    const fn taking(self, input: Input) -> Self {
        Self { input, ..self }
    }

    const fn costing(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    async fn answer(self, site: Arc<Site>, request: Request) -> Result<Response, Failure> {
        let (head, body) = request.into_parts();
        let query = Parameters::of(&head.uri)?;
        let is_owner = match site.token.require(&head.headers) {
            Err(refusal) if self.needs_token => return Err(refusal),
            Err(refusal) if self.parameters.contains(&"fetch") && query.fetches()? => return Err(refusal),
            checked => checked.is_ok(),
        };
        query.allow_only(self.parameters)?;
        let name = self.name_in(head.uri.path())?;
        let mut call = Call {
            node: site.node_for(&head.headers),
            name,
            query,
            body: Vec::new(),
            upload: None,
            sha256: None,
            replay: site.replay.url_beside(&head.headers),
            path_key: PathKey::of(&head.headers),
        };
        if self.needs_token && head.method != Method::GET {
            Connection::current().protect();
        }
        let mut _memory = Vec::new();
        match self.input {
            Input::Nothing => {}
            Input::UpTo(max_bytes) => (call.body, _memory) = site.small_body(body, max_bytes).await?,
            Input::Hashed => call.sha256 = Some(site.hash_body(body, MAX_HASHED_BYTES).await?),
            Input::Upload => {
                let upload = Upload::receive(&site, &call.query, &head.headers, body).await;
                call.upload = Some(upload.map_err(|failure| site.logged(failure))?);
            }
        }
        let mut temporary_file = None;
        let slot = match self.cost {
            _ if self.input == Input::Upload => site.putters.slot().await,
            // The owner has slots apart, so that strangers cannot crowd a crawler out.
            _ if is_owner => site.wait_for(&site.owners).await?,
            Cost::Small => site.admit(&site.readers).await?,
            Cost::Scan => site.admit(&site.scans).await?,
            Cost::Export => {
                if let Some(Format::Wacz | Format::Cdxj) = call.query.one("format", choice)? {
                    temporary_file = site.admit_temporary_file().await?;
                }
                site.admit(&site.exports).await?
            }
        };
        let work = move |_: &Site, reply: &mut Reply| {
            let _until_sent = temporary_file;
            (self.work)(&call, reply)
        };
        Ok(site.answer(slot, work).await)
    }

    fn name_in(&self, path: &str) -> Result<String, Failure> {
        let escaped =
            self.path.find('{').and_then(|start| path.get(BASE.len() + start..)).unwrap_or_default();
        let name = percent_decode_str(escaped).decode_utf8();
        Ok(name.map_err(|_| Failure::bad_request("the path is not UTF-8"))?.into_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_document_and_the_routes_agree() {
        let document: Value = serde_json::from_str(DOCUMENT).unwrap();
        assert_eq!(document["servers"][0]["url"], BASE);
        let paths = document["paths"].as_object().unwrap();
        assert_eq!(paths.values().map(|it| it.as_object().unwrap().len()).sum::<usize>(), ROUTES.len());
        for route in ROUTES {
            let is_method = |name: &str| {
                MethodFilter::try_from(name.to_uppercase().parse::<Method>().unwrap()).unwrap()
                    == route.method
            };
            let (_, operation) =
                paths[route.path].as_object().unwrap().iter().find(|it| is_method(it.0)).unwrap();
            let parameters = operation["parameters"].as_array().into_iter().flatten().map(|it| {
                it["$ref"].as_str().map_or(it, |reference| document.pointer(&reference[1..]).unwrap())
            });
            let in_query: Vec<_> =
                parameters.filter(|it| it["in"] == "query").map(|it| &it["name"]).collect();
            assert_eq!(in_query, route.parameters, "{}", route.path);
            let security = match (route.needs_token, route.parameters.contains(&"fetch")) {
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
        for route in ROUTES.iter().filter(|route| route.parameters.contains(&"peer")) {
            assert!(route.needs_token || route.parameters.contains(&"fetch"), "{}", route.path);
        }
    }
}
