//! The trustless gateway of specs.ipfs.tech: blocks and CARs of what is held here, and IPNS records.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::Response;
use axum::routing::get;
use percent_encoding::percent_decode_str;
use warchain_common::text::excerpt;
use warchain_common::{Digest, Error, Time};
use warchain_network::ipns::Name;
use warchain_repository::access::Viewer;
use warchain_store::dag::select::{Scope, Selection};
use warchain_store::dag::{BlockSource, car};
use warchain_store::{self, Cid};

use crate::Site;
use crate::call::Parameters;
use crate::failure::Failure;
use crate::headers::items_of;
use crate::negotiate::{self, Form};
use crate::reply::Reply;

const IMMUTABLE: &str = "public, max-age=29030400, immutable";

pub(crate) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/ipfs/{*path}", get(content)).route("/ipns/{*name}", get(record))
}

/// What both namespaces read from a request.
struct Asked {
    uri: Uri,
    headers: HeaderMap,
    query: Parameters,
    form: Form,
    root: String,
    steps: Vec<Vec<u8>>,
}

async fn content(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Result<Response, Failure> {
    let asked = Asked::new(uri, headers, &[Form::Raw, Form::Car { repeats: false }])?;
    // Its version is kept, since the client looks for the very CID that it named.
    let root: Cid = (asked.root.parse())
        .map_err(|cause| Failure::bad_request(format!("{:?} is not a CID: {cause}", excerpt(&asked.root))))?;
    let pool = if asked.form == Form::Raw { &site.readers } else { &site.scans };
    let place = site.admit(pool).await?;
    let work = move |site: &Site, reply: &mut Reply| {
        let blocks = site.node_for(&asked.headers).blocks()?;
        match asked.form {
            Form::Car { repeats } => {
                // What keeps this from being counted is reported by the walk.
                let withheld =
                    || site.node_for(&asked.headers).count_credentials_withheld(&root).unwrap_or(0);
                asked.send_car(&blocks, &root, repeats, withheld, reply)
            }
            _ => asked.send_block(&blocks, &root, reply),
        }
    };
    Ok(site.answer(place, work).await)
}

async fn record(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Result<Response, Failure> {
    let asked = Asked::new(uri, headers, &[Form::Record])?;
    let Some((Name::Key(key), "")) = Name::parse(&format!("/ipns/{}", asked.root)) else {
        let cause = format!("{:?} is not an IPNS key, and only a key has a record", excerpt(&asked.root));
        return Err(Failure::bad_request(cause));
    };
    let place = site.admit(&site.lookups).await?;
    let work = move |site: &Site, reply: &mut Reply| {
        let record = site.node_seen_by(Viewer::Stranger).name_record(&key)?;
        let lifetime = record.cache_time.min(record.expires.distance(Time::now()));
        reply.set("cache-control", &format!("public, max-age={}", lifetime.as_secs()));
        let file_name = format!("{}.ipns-record", Name::Key(key));
        if asked.describe(&Digest::of(&record.bytes).to_string(), file_name, reply)? {
            reply.write(&record.bytes)?;
        }
        Ok(())
    };
    Ok(site.answer(place, work).await)
}

impl Asked {
    fn new(uri: Uri, headers: HeaderMap, offered: &[Form]) -> Result<Self, Failure> {
        let query = Parameters::of(&uri)?;
        let form = Form::choose(offered, &query, &headers)?;
        let steps = uri.path().split('/').skip(2).filter(|step| !step.is_empty());
        let mut steps = steps.map(|step| Vec::from_iter(percent_decode_str(step)));
        let root = String::from_utf8_lossy(&steps.next().unwrap_or_default()).into_owned();
        let steps: Vec<_> = steps.collect();
        if !steps.is_empty() && !matches!(form, Form::Car { .. }) {
            return Err(Failure::bad_request(
                "a path cannot be checked from this format; only a CAR takes one",
            ));
        }
        Ok(Self { uri, headers, query, form, root, steps })
    }

    fn send_block(&self, blocks: &impl BlockSource, cid: &Cid, reply: &mut Reply) -> Result<(), Failure> {
        let block = blocks.block(cid).map_err(|error| self.failure_of(error))?;
        reply.set("cache-control", self.cache_control());
        if self.describe(&format!("{cid}.raw"), format!("{cid}.bin"), reply)? {
            reply.set("content-length", &block.data().len().to_string());
            reply.write(block.data())?;
        }
        Ok(())
    }

    fn send_car(
        &self,
        blocks: &impl BlockSource,
        root: &Cid,
        repeats: bool,
        withheld: impl FnOnce() -> u64,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let scope = negotiate::scope(&self.query)?;
        let selection = Selection::find(blocks, root, &self.steps).map_err(|error| self.failure_of(error))?;
        let part = match scope {
            Scope::Block => "block".into(),
            Scope::Entity => "entity".into(),
            Scope::Bytes(from, to) => format!("entity.{from}:{to}"),
            _ => "all".into(),
        };
        let path = Digest::of(&self.steps.join(&b'/')).to_string();
        let mut tag = format!("{root}.car.{part}.dups-{}.{}", if repeats { 'y' } else { 'n' }, &path[..16]);
        reply.set("cache-control", self.cache_control());
        if let count @ 1.. = if matches!(scope, Scope::Block) { 0 } else { withheld() } {
            tag += &format!(".without-{count}");
            reply.set("warchain-withheld", &count.to_string());
            reply.set("cache-control", "private, no-cache");
        }
        if !self.describe(&tag, format!("{root}.car"), reply)? {
            return Ok(());
        }
        // From here on a missing block breaks the stream off, since 404 would deny the root.
        reply.write(&car::header(&[*root])?).and_then(|()| reply.flush())?;
        let mut section = Vec::new();
        Ok(selection.walk::<Error>(blocks, scope, repeats, |block| {
            section.clear();
            car::push_section(&mut section, block);
            reply.write(&section)
        })?)
    }

    /// Sets the headers, and tells whether the client lacks the body.
    fn describe(&self, tag: &str, file_name: String, reply: &mut Reply) -> Result<bool, Failure> {
        let tag = format!("\"{tag}\"");
        reply.attach(self.form.media_type(), &self.query.optional("filename")?.unwrap_or(file_name));
        reply.set("etag", &tag);
        reply.set("vary", "Accept");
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
        if self.headers.contains_key(header::AUTHORIZATION) { "private, no-cache" } else { IMMUTABLE }
    }

    /// A URL that gives this answer with no `Accept` header.
    fn location(&self) -> Result<String, Failure> {
        let is_absent = |name| self.query.optional::<String>(name).map(|value| value.is_none());
        let format = is_absent("format")?.then(|| format!("format={}", self.form.name()));
        let repeats =
            (self.form == Form::Car { repeats: true } && is_absent("car-dups")?).then_some("car-dups=y");
        let pairs = Vec::from_iter([self.uri.query(), format.as_deref(), repeats].into_iter().flatten());
        Ok(format!("{}?{}", self.uri.path(), pairs.join("&")))
    }

    /// A damaged block is as good as absent to a client, which can ask another gateway.
    fn failure_of(&self, error: warchain_store::Error) -> Failure {
        if !error.is_unavailable()
            || (matches!(error, warchain_store::Error::Withheld { .. }) && !error.is_hidden())
        {
            return error.into();
        }
        let is_probe = items_of(&self.headers, header::CACHE_CONTROL)
            .any(|it| it.eq_ignore_ascii_case("only-if-cached"));
        Failure {
            status: if is_probe { StatusCode::PRECONDITION_FAILED } else { StatusCode::NOT_FOUND },
            ..error.into()
        }
    }
}
