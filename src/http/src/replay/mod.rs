//! The replay origins: mementos, TimeGates, TimeMaps and the CDX API. They take no token but a reader's,
//! and change nothing, since archived scripts run on them.

mod body;
mod closed;
mod headers;
mod listings;
mod memento;
mod own;
mod trouble;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use warchain_common::text::excerpt;
use warchain_common::{Error, Time};
use warchain_formats::urlkey;
use warchain_node::Node;
use warchain_replay::{Address, Ask, Modifier, View, escaped, whole_url};
use warchain_repository::url_index::key_of;

use self::closed::Login;
use self::headers::Sandbox;
use crate::Site;
use crate::failure::Failure;
use crate::headers::fill_in;
use crate::monitoring::Side;
use crate::operations::Outcome;
use crate::reply::Reply;
use crate::viewer::{LOGIN_PATH, PathKey};

pub(crate) use self::closed::Pages;

/// The name that stands for all that is kept.
const EVERYTHING: &str = "web";
/// No collection's name starts so.
const OWN_PATH: &str = "/_warchain/";

/// On every response that does not set its own.
const USUAL_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", "default-src 'none'; sandbox"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-cache"),
];

/// One request.
#[derive(Clone)]
struct Visit {
    node: Node,
    login: Login,
    head: Parts,
    body: Vec<u8>,
    /// The base URLs of this origin, of that of open pages, and of the interface.
    origin: String,
    open_origin: String,
    interface: String,
}

/// A collection's name, as it stands in the path, where a reader's key may follow it.
#[derive(Clone, Copy, PartialEq)]
struct Collection<'a>(&'a str);

pub(crate) fn router(site: &Arc<Site>, pages: Pages) -> Router {
    Router::new().fallback(take).with_state((site.clone(), pages))
}

async fn take(State((site, pages)): State<(Arc<Site>, Pages)>, request: Request) -> Response {
    let mut response = admit(site.clone(), pages, request).await.into_response();
    site.answered.count(Side::Replay, response.status());
    fill_in(response.headers_mut(), &USUAL_HEADERS);
    response
}

async fn admit(site: Arc<Site>, pages: Pages, request: Request) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let here = if pages == Pages::Open { &site.replay } else { &site.closed };
    // It would answer in the archive's place, for every site and for good.
    let registers =
        head.headers.contains_key("service-worker").then(|| "archived service workers are not run".into());
    if let Some(cause) = here.refusal_of_host(&head.headers).or(registers) {
        return Err(Failure::new(StatusCode::FORBIDDEN, cause));
    }
    let (origin, interface) = (here.url_as_asked(&head.headers), site.interface.url_beside(&head.headers));
    if head.uri.path() == LOGIN_PATH {
        let onward = match pages {
            Pages::Open => site.closed_url(&head.headers).map(|closed| closed + LOGIN_PATH).ok(),
            Pages::Closed => None,
        };
        return Ok(site.log_in(&head.headers, &onward.unwrap_or(interface + "/")));
    }
    let login = Login::of(pages, head.uri.path(), &head.headers, &origin);
    if let Some(detour) = site.detour(pages, login, &head) {
        return Ok(detour);
    }
    let (body, _memory) = site.small_body(body, Ask::MAX_BODY_BYTES).await?;
    let is_query = Collection::split(head.uri.path()).1 == "cdx";
    let slot = site.admit(if is_query { &site.scans } else { &site.replays }).await?;
    let (node, open_origin) =
        (site.node_seen_by(login.viewer(&head.headers)), site.replay.url_beside(&head.headers));
    let visit = Visit { node, login, head, body, origin, open_origin, interface };
    let mut response = site.answer(slot, move |_, reply| visit.answer_or_explain(reply)).await;
    response.headers_mut().extend(login.headers());
    Ok(response)
}

impl Visit {
    fn answer_or_explain(&self, reply: &mut Reply) -> Outcome {
        match self.answer(reply) {
            Err(failure) if !reply.is_cancelled() && reply.start_over() => {
                self.explain(failure.logged_to(&*self.node.observer()), reply)
            }
            outcome => outcome,
        }
    }

    fn answer(&self, reply: &mut Reply) -> Outcome {
        if let Some(rest) = self.target().strip_prefix(OWN_PATH) {
            return self.own(rest, reply);
        }
        let (collection, rest) = Collection::split(self.target());
        if let Some(path) = self.stray_into_archive(collection, rest) {
            return redirect(reply, StatusCode::TEMPORARY_REDIRECT, &path);
        }
        if let Some(url) = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("*/") {
            return redirect(reply, StatusCode::FOUND, &self.versions_of(url)?);
        }
        if rest.is_empty() && ["", EVERYTHING].contains(&collection.0) {
            return redirect(reply, StatusCode::FOUND, &format!("{}/", self.interface));
        }
        self.viewing(collection, |view| match (rest.split('?').next(), rest.strip_prefix("timemap/")) {
            (Some("cdx"), _) => self.cdx(view, collection, reply),
            (_, Some(rest)) => self.timemap(view, collection, rest, reply),
            _ => self.memento_for_login(view, collection, &Address::parse(rest)?, reply),
        })
    }

    fn viewing(&self, collection: Collection, work: impl FnOnce(&View) -> Outcome) -> Outcome {
        let name = percent_decode_str(collection.name()).decode_utf8_lossy();
        let (named, confinement) = ((name != EVERYTHING).then_some(&*name), self.confinement()?);
        match self.node.with_view_among(named, confinement, true, |view| Ok(work(view))) {
            Err(Error::Refused(_) | Error::Store(warchain_store::Error::Invalid(_))) => Err(Failure::new(
                StatusCode::NOT_FOUND,
                format!("{:?} is no collection here; /{EVERYTHING}/ has all that is kept", excerpt(&name)),
            )),
            outcome => outcome?,
        }
    }

    /// Fails if a rule openly refuses `url` at that time, so that no other capture stands in for it.
    fn require_open(&self, view: &View, url: &str, time: Time, is_precise: bool) -> Outcome {
        view.refusal(&key_of(url), time, is_precise)?.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// The answer for a URL of which nothing can be shown, if a rule by prefix is the cause.
    fn refusal_of_url(&self, url: &str) -> Result<Option<Failure>, Failure> {
        Ok(self.node.refusal_of_url(url)?.filter(|refusal| !refusal.is_hidden()).map(Failure::from))
    }

    fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |it| it.as_str())
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The memento that made this request.
    fn referrer(&self) -> Option<(Collection<'_>, Address)> {
        let (collection, rest) = Collection::split(self.header("referer")?.strip_prefix(&self.origin)?);
        Some((collection, Address::parse(rest).ok().filter(|address| address.time.is_some())?))
    }

    /// Where a request belongs that a script made from the root of what it took for its own site.
    fn stray_into_archive(&self, collection: Collection, rest: &str) -> Option<String> {
        // A key must not become a part of another address.
        let (own, page) = self.referrer().filter(|_| !self.login.is_keyed())?;
        let is_for_archive = rest.contains(":/") || rest.starts_with("cdx?");
        if is_for_archive && [own.0, EVERYTHING].contains(&collection.0) {
            return None;
        }
        let modifier = match self.header("sec-fetch-dest") {
            Some("iframe" | "frame") => Modifier::Frame,
            Some("script") => Modifier::Script,
            _ if self.wants_page() => Modifier::Page,
            _ => Modifier::Part,
        };
        let url = urlkey::resolve(&page.url, "/") + &self.target()[1..];
        Some(format!("{}/{}", own.path(), page.with_modifier(modifier).leading_to(&url)))
    }

    fn wants_page(&self) -> bool {
        self.header("accept").is_some_and(|types| types.starts_with("text/html"))
    }

    /// The interface's timeline of a URL, or its search for a prefix.
    fn versions_of(&self, url: &str) -> Result<String, Failure> {
        let (page, url) = match url.strip_suffix('*') {
            Some(prefix) => ("search?q", whole_url(prefix)?),
            None => ("timeline?url", whole_url(url)?),
        };
        let url: String = url::form_urlencoded::byte_serialize(url.as_bytes()).collect();
        Ok(format!("{}/{page}={url}", self.interface))
    }

    fn set_policy(&self, reply: &mut Reply, sandbox: Sandbox) {
        let (sources, directives) = self.reach();
        reply.set("content-security-policy", &headers::policy(&sources, &directives, sandbox));
    }
}

impl<'a> Collection<'a> {
    fn split(path: &'a str) -> (Self, &'a str) {
        let path = path.strip_prefix('/').unwrap_or(path);
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        (Self(name), rest)
    }

    fn name(self) -> &'a str {
        PathKey::split(self.0).0
    }

    fn path(self) -> String {
        format!("/{}", escaped(self.0))
    }
}

fn redirect(reply: &mut Reply, status: StatusCode, location: &str) -> Outcome {
    reply.status = status;
    reply.set("location", location);
    Ok(())
}
