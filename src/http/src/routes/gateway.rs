//! The trustless gateway of specs.ipfs.tech: blocks and CARs of what is held here, and IPNS records.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::Response;
use axum::routing::get;
use percent_encoding::percent_decode_str;
use warchain_common::text::excerpt;
use warchain_common::{Digest, Error, Result, Time};
use warchain_network::ipns::IpnsName;
use warchain_node::{daemon, names, reading};
use warchain_replay::requested_range;
use warchain_repository::access::Viewer;
use warchain_store::dag::select::{DagScope, PathSelection};
use warchain_store::dag::{BlockSource, car};
use warchain_store::{Cid, parse_exact_cid};

use super::negotiate::{self, ResponseFormat};
use crate::failure::Failure;
use crate::message::headers::items_of;
use crate::message::query::Parameters;
use crate::message::reply::Reply;
use crate::state::ServerState;

const IMMUTABLE: &str = "public, max-age=29030400, immutable";

pub(crate) fn routes() -> Router<Arc<ServerState>> {
    Router::new().route("/ipfs/{*path}", get(content)).route("/ipns/{*name}", get(record))
}

pub(super) fn serves(path: &str) -> bool {
    ["/ipfs/", "/ipns/"].iter().any(|prefix| path.starts_with(prefix))
}

/// A request under `/ipfs/` or `/ipns/`.
struct GatewayRequest {
    uri: Uri,
    headers: HeaderMap,
    query: Parameters,
    format: ResponseFormat,
    root: String,
    segments: Vec<Vec<u8>>,
}

async fn content(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let request =
        GatewayRequest::new(uri, headers, &[ResponseFormat::Raw, ResponseFormat::Car { duplicates: false }])?;
    // The CID's version is kept, since the client expects exactly the CID that it named.
    let root = parse_exact_cid(&request.root, &excerpt(&request.root))?;
    let pool = if request.format == ResponseFormat::Raw { &state.pools.readers } else { &state.pools.scans };
    let slot = state.admit(pool).await?;
    let work = move |state: &ServerState, reply: &mut Reply| {
        let blocks = daemon::local_blocks(&state.node_for(&request.headers))?;
        match request.format {
            ResponseFormat::Car { duplicates } => {
                // If counting fails, the walk fails too and reports why.
                let withheld = || {
                    reading::count_credentials_withheld(&state.node_for(&request.headers), &root).unwrap_or(0)
                };
                request.send_car(&blocks, &root, duplicates, withheld, reply)
            }
            _ => request.send_block(&blocks, &root, reply),
        }
    };
    Ok(state.respond(slot, work).await)
}

async fn record(
    State(state): State<Arc<ServerState>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let request = GatewayRequest::new(uri, headers, &[ResponseFormat::Record])?;
    let Some((IpnsName::Key(key), "")) = IpnsName::parse(&format!("/ipns/{}", request.root)) else {
        let cause = format!("{:?} is not an IPNS key, and only a key has a record", excerpt(&request.root));
        return Err(Failure::bad_request(cause));
    };
    let slot = state.admit(&state.pools.lookups).await?;
    let work = move |state: &ServerState, reply: &mut Reply| {
        let record = names::name_record(&state.node_seen_by(Viewer::Stranger), &key)?;
        let lifetime = record.cache_time.min(record.expires.distance(Time::now()));
        reply.set("cache-control", &format!("public, max-age={}", lifetime.as_secs()));
        let file_name = format!("{}.ipns-record", IpnsName::Key(key));
        if request.set_headers(&Digest::of(&record.bytes).to_string(), file_name, reply)? {
            reply.write(&record.bytes)?;
        }
        Ok(())
    };
    Ok(state.respond(slot, work).await)
}

impl GatewayRequest {
    fn new(uri: Uri, headers: HeaderMap, offered: &[ResponseFormat]) -> Result<Self, Failure> {
        let query = Parameters::of(&uri)?;
        let format = ResponseFormat::choose(offered, &query, &headers)?;
        let segments = uri.path().split('/').skip(2).filter(|segment| !segment.is_empty());
        let mut segments = segments.map(|segment| Vec::from_iter(percent_decode_str(segment)));
        let root = String::from_utf8_lossy(&segments.next().unwrap_or_default()).into_owned();
        let segments: Vec<_> = segments.collect();
        if !segments.is_empty() && !matches!(format, ResponseFormat::Car { .. }) {
            return Err(Failure::bad_request(
                "a path cannot be checked from this format; only a CAR takes one",
            ));
        }
        Ok(Self { uri, headers, query, format, root, segments })
    }

    fn send_block(&self, blocks: &impl BlockSource, cid: &Cid, reply: &mut Reply) -> Result<(), Failure> {
        let block = blocks.block(cid).map_err(|error| self.failure_of(error))?;
        reply.set("cache-control", self.cache_control());
        reply.set("accept-ranges", "bytes");
        reply.set("x-ipfs-roots", &cid.to_string());
        if !self.set_headers(&format!("{cid}.raw"), format!("{cid}.bin"), reply)? {
            return Ok(());
        }
        let size = block.data().len() as u64;
        let is_current =
            self.headers.get(header::IF_RANGE).is_none_or(|it| it == reply.headers[header::ETAG]);
        let asked = self.headers.get(header::RANGE).filter(|_| is_current);
        let bytes = match asked.and_then(|it| requested_range(it.to_str().ok()?, size)) {
            None => block.data().clone(),
            Some(range) => {
                reply.set_range(&range, size);
                block.data().slice(range.start.min(range.end) as usize..range.end as usize)
            }
        };
        reply.set("content-length", &bytes.len().to_string());
        Ok(reply.write(&bytes)?)
    }

    fn send_car(
        &self,
        blocks: &impl BlockSource,
        root: &Cid,
        duplicates: bool,
        withheld: impl FnOnce() -> u64,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let scope = negotiate::scope(&self.query)?;
        let selection =
            PathSelection::find(blocks, root, &self.segments).map_err(|error| self.failure_of(error))?;
        let part = match scope {
            DagScope::Block => "block".into(),
            DagScope::Entity => "entity".into(),
            DagScope::Bytes(from, to) => format!("entity.{from}:{to}"),
            _ => "all".into(),
        };
        let path = Digest::of(&self.segments.join(&b'/')).to_string();
        let mut tag =
            format!("{root}.car.{part}.dups-{}.{}", if duplicates { 'y' } else { 'n' }, &path[..16]);
        reply.set("cache-control", self.cache_control());
        reply.set("accept-ranges", "none");
        reply.set("x-ipfs-roots", &Vec::from_iter(selection.roots().iter().map(Cid::to_string)).join(","));
        if let count @ 1.. = if matches!(scope, DagScope::Block) { 0 } else { withheld() } {
            tag += &format!(".without-{count}");
            reply.set("warchain-withheld", &count.to_string());
            reply.set("cache-control", "private, no-store");
        }
        if !self.set_headers(&tag, format!("{root}.car"), reply)? {
            return Ok(());
        }
        // From here on a missing block breaks the stream off, since a 404 would say that the root is missing.
        reply.write(&car::header(&[*root])?).and_then(|()| reply.flush())?;
        let mut section = Vec::new();
        Ok(selection.walk::<Error>(blocks, scope, duplicates, |block| {
            section.clear();
            car::push_section(&mut section, block);
            reply.write(&section)
        })?)
    }

    /// Sets the headers, and tells whether the client lacks the body.
    fn set_headers(&self, tag: &str, file_name: String, reply: &mut Reply) -> Result<bool, Failure> {
        let tag = format!("\"{tag}\"");
        reply.attach(self.format.media_type(), &self.query.optional("filename")?.unwrap_or(file_name));
        reply.set("etag", &tag);
        reply.set("vary", "Accept");
        reply.set("x-ipfs-path", self.uri.path());
        reply.set("content-location", &self.location()?);
        if items_of(&self.headers, header::IF_NONE_MATCH)
            .any(|known| known == "*" || known.trim_start_matches("W/") == tag)
        {
            reply.status = StatusCode::NOT_MODIFIED;
        }
        Ok(reply.status == StatusCode::OK)
    }

    /// A shared cache must not pass on what a token opened.
    fn cache_control(&self) -> &'static str {
        if self.headers.contains_key(header::AUTHORIZATION) { "private, no-store" } else { IMMUTABLE }
    }

    /// A URL that gives this answer with no `Accept` header.
    fn location(&self) -> Result<String, Failure> {
        let is_absent = |name| self.query.optional::<String>(name).map(|value| value.is_none());
        let named = is_absent("format")?.then(|| format!("format={}", self.format.name()));
        let duplicates = (self.format == ResponseFormat::Car { duplicates: true } && is_absent("car-dups")?)
            .then_some("car-dups=y");
        let pairs = Vec::from_iter([self.uri.query(), named.as_deref(), duplicates].into_iter().flatten());
        Ok(format!("{}?{}", self.uri.path(), pairs.join("&")))
    }

    /// To a client, a damaged block is the same as a missing one: it can ask another gateway.
    fn failure_of(&self, error: warchain_store::Error) -> Failure {
        if !error.is_unavailable()
            || (matches!(error, warchain_store::Error::Withheld { .. }) && !error.is_hidden())
        {
            return error.into();
        }
        let is_probe = items_of(&self.headers, header::CACHE_CONTROL)
            .any(|it| it.eq_ignore_ascii_case("only-if-cached"));
        let failure = Failure::from(error);
        Failure {
            status: if is_probe { StatusCode::PRECONDITION_FAILED } else { StatusCode::NOT_FOUND },
            ..failure
        }
    }
}
