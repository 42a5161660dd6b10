//! A request to a replay origin, and what its reader may see.

use axum::http::StatusCode;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;
use warchain_common::text::excerpt;
use warchain_common::{Error, ErrorKind, Time};
use warchain_node::{Context, daemon, reading};
use warchain_replay::{Address, View, whole_url};
use warchain_repository::access::Viewer;

use super::login::Login;
use super::path::{ALL_COLLECTIONS, CollectionSegment};
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

#[derive(Clone)]
pub(super) struct ReplayRequest {
    pub node: Context,
    pub login: Login,
    pub head: Parts,
    pub body: Vec<u8>,
    /// The base URLs of this origin, of that of open pages, and of the interface.
    pub origin: String,
    pub open_origin: String,
    pub interface: String,
}

impl ReplayRequest {
    pub fn with_view(&self, collection: CollectionSegment, work: impl FnOnce(&View) -> Outcome) -> Outcome {
        let name = percent_decode_str(collection.name()).decode_utf8_lossy();
        let named = (name != ALL_COLLECTIONS).then_some(&*name);
        // Under a key, only the crawls that its token opens are shown.
        let crawls = self.login.is_keyed().then(|| daemon::crawls_opened_by_token(&self.node)).transpose()?;
        match reading::with_view_among(&self.node, named, crawls, true, |view| Ok::<_, Error>(work(view))) {
            Err(error)
                if error.kind() == Some(ErrorKind::Refused)
                    || matches!(error, Error::Store(warchain_store::Error::Invalid(_))) =>
            {
                Err(Failure::not_found(format!(
                    "{:?} is no collection here; /{ALL_COLLECTIONS}/ has all that is kept",
                    excerpt(&name)
                )))
            }
            outcome => outcome?,
        }
    }

    /// Fails if a rule openly refuses `url` at that time, so that no other capture is shown in its place.
    pub fn require_open(&self, view: &View, url: &str, time: Time, is_precise: bool) -> Outcome {
        view.refusal_of_url(url, time, is_precise)?.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// The answer for a URL of which nothing can be shown, if a rule by prefix is the cause.
    pub fn refusal_of_url(&self, url: &str) -> Result<Option<Failure>, Failure> {
        Ok(reading::refusal_of_url(&self.node, url)?
            .filter(|refusal| !refusal.is_hidden())
            .map(Failure::from))
    }

    pub fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |it| it.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The archived page that made this request.
    pub fn referrer(&self) -> Option<(CollectionSegment<'_>, Address)> {
        let (collection, rest) =
            CollectionSegment::split(self.header("referer")?.strip_prefix(&self.origin)?);
        Some((collection, Address::parse(rest).ok().filter(|address| address.time.is_some())?))
    }

    pub fn wants_page(&self) -> bool {
        self.header("accept").is_some_and(|types| types.starts_with("text/html"))
    }

    /// The interface's timeline of a URL, or its search for a prefix.
    pub fn versions_url(&self, url: &str) -> Result<String, Failure> {
        let (page, url) = match url.strip_suffix('*') {
            Some(prefix) => ("search?q", whole_url(prefix)?),
            None => ("timeline?url", whole_url(url)?),
        };
        let url: String = url::form_urlencoded::byte_serialize(url.as_bytes()).collect();
        Ok(format!("{}/{page}={url}", self.interface))
    }

    pub fn without_login(&self) -> Self {
        Self { node: self.node.clone().seen_by(Viewer::Stranger), login: Login::Ignored, ..self.clone() }
    }
}

pub(super) fn redirect(reply: &mut Reply, status: StatusCode, location: &str) -> Outcome {
    reply.status = status;
    reply.set("location", location);
    Ok(())
}
