//! What happens to every API request before its handler runs: the token, the parameters, the body and the pool.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use warchain_common::Result;
use warchain_node::ExportFormat;
use warchain_node::access::staff::require_no_limits;
use warchain_repository::access::Role;

use super::request::ApiRequest;
use super::upload::Upload;
use crate::auth::caller::Credentials;
use crate::failure::{Failure, Outcome};
use crate::message::query::{Parameters, choice};
use crate::message::reply::Reply;
use crate::net::connection::Connection;
use crate::state::ServerState;

pub(super) const BASE_PATH: &str = "/api/v1";
const MAX_HASHED_BYTES: u64 = 16 << 30;

type Handler = fn(&ApiRequest, &mut Reply) -> Outcome;

pub(super) struct Route {
    /// An OpenAPI document with only this route. The next four fields are read from it.
    pub document: OpenApi,
    pub method: Method,
    /// Below [`BASE_PATH`]. `{name}` takes the rest of the path, with its slashes, and any other placeholder one part.
    pub path: String,
    pub parameters: Vec<String>,
    /// The least role that it needs. Without one, it still needs a token to fetch or for a privileged read.
    pub role: Option<Role>,
    credentials: Credentials,
    pub input: Input,
    cost: Cost,
    handler: Handler,
}

/// Decides the pool of a request without the token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cost {
    Small,
    /// It grows with a crawl, a history or a pair of pages.
    Scan,
    Export,
}

/// How the request's body is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Nothing,
    /// Into memory, up to this many bytes.
    UpTo(usize),
    Hashed,
    Upload,
}

impl Route {
    pub fn new(document: OpenApi, handler: Handler) -> Self {
        let first = |map: &Value| map.as_object().and_then(|it| it.clone().into_iter().next());
        let (path, methods) = first(&json!(document.paths)).expect("an annotation has a path");
        let (method, operation) = first(&methods).expect("an annotation has a method");
        let in_query =
            operation["parameters"].as_array().into_iter().flatten().filter(|it| it["in"] == "query");
        Self {
            document,
            method: method.to_uppercase().parse().expect("OpenAPI's methods are those of HTTP"),
            path,
            parameters: in_query.filter_map(|it| it["name"].as_str().map(String::from)).collect(),
            role: (operation["security"] == json!([{"token": []}])).then_some(Role::Admin),
            credentials: Credentials::Bearer,
            input: Input::Nothing,
            cost: Cost::Small,
            handler,
        }
    }

    pub fn input(self, input: Input) -> Self {
        Self { input, ..self }
    }

    pub fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// Opens a route that needs a token, which by default must be an admin's, to a lesser role.
    pub fn role(self, role: Role) -> Self {
        assert!(self.role.is_some(), "the annotation of {} must say that it needs a token", self.path);
        Self { role: Some(role), ..self }
    }

    /// Lets the web interface call it.
    pub fn in_browser(self) -> Self {
        Self { credentials: Credentials::BearerOrSession, ..self }
    }

    /// Fails unless the request may use this route with these parameters. Returns whether it has a bearer token that works.
    fn authorize(
        &self,
        state: &ServerState,
        headers: &HeaderMap,
        query: &Parameters,
    ) -> Result<bool, Failure> {
        self.role.iter().try_for_each(|role| state.require_role(headers, *role, self.credentials))?;
        if self.takes("fetch") && query.fetches()? {
            state.require_role(headers, Role::Curator, Credentials::Bearer)?;
            require_no_limits(&state.node_for(headers), "it cannot have the server ask its peers")?;
        }
        if self.takes("privileged") && query.optional::<String>("privileged")?.is_some() {
            state.require_role(headers, Role::Reader, Credentials::BearerOrSession)?;
        }
        Ok(self.role.is_some() || state.require_role(headers, Role::Reader, Credentials::Bearer).is_ok())
    }

    pub fn takes(&self, parameter: &str) -> bool {
        self.parameters.iter().any(|it| it == parameter)
    }

    pub async fn handle(
        &'static self,
        state: Arc<ServerState>,
        request: Request,
    ) -> Result<Response, Failure> {
        let (head, body) = request.into_parts();
        let query = Parameters::of(&head.uri)?;
        let has_token = self.authorize(&state, &head.headers, &query)?;
        query.allow_only(&Vec::from_iter(self.parameters.iter().map(String::as_str)))?;
        let name = self.name_in(head.uri.path())?;
        let mut request = ApiRequest {
            node: state.node_for(&head.headers),
            name,
            query,
            body: Vec::new(),
            upload: None,
            sha256: None,
            replay: state.origins.replay.url_from_other_origin(&head.headers),
            reader: state.sessions.reader_of(&head.headers),
        };
        if self.role.is_some() && head.method != Method::GET {
            Connection::current().protect();
        }
        let mut _memory = Vec::new();
        match self.input {
            Input::Nothing => {}
            Input::UpTo(max_bytes) => {
                (request.body, _memory) = state.bodies.read_all(body, max_bytes).await?
            }
            Input::Hashed => request.sha256 = Some(state.bodies.sha256(body, MAX_HASHED_BYTES).await?),
            Input::Upload => {
                let upload = Upload::receive(&state, &request.query, &head.headers, body).await;
                request.upload = Some(upload.map_err(|failure| failure.report(&state.node))?);
            }
        }
        let mut temporary_file = None;
        let slot = match self.cost {
            _ if self.input == Input::Upload => state.pools.puts.slot().await,
            // Staff have separate slots, so that other clients cannot delay a crawler.
            _ if has_token => state.admit_owner(&state.pools.owners).await?,
            Cost::Small => state.admit(&state.pools.readers).await?,
            Cost::Scan => state.admit(&state.pools.scans).await?,
            Cost::Export => {
                if let Some(ExportFormat::Wacz | ExportFormat::Cdxj) = request.query.one("format", choice)? {
                    temporary_file = state.admit_temporary_file().await?;
                }
                state.admit(&state.pools.exports).await?
            }
        };
        let work = move |_: &ServerState, reply: &mut Reply| {
            let _until_sent = temporary_file;
            (self.handler)(&request, reply)
        };
        Ok(state.respond(slot, work).await)
    }

    fn name_in(&self, path: &str) -> Result<String, Failure> {
        let escaped =
            self.path.find('{').and_then(|start| path.get(BASE_PATH.len() + start..)).unwrap_or_default();
        let escaped = if self.path.ends_with("{name}") {
            escaped
        } else {
            escaped.split('/').next().unwrap_or_default()
        };
        let name = percent_decode_str(escaped).decode_utf8();
        Ok(name.map_err(|_| Failure::bad_request("the path is not UTF-8"))?.into_owned())
    }
}
