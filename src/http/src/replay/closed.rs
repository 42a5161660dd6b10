//! Keeping closed collections from the pages of other collections.
//!
//! A browser adds a reader's login to every request, whichever page makes it, and a closed page can tell
//! another page any address. So nothing rests on a secret address. Closed pages have an origin of their own,
//! from which an open page's policy lets it load nothing. There each token reads under its own [`PathKey`],
//! and a page's policy lets it load only from under that.

use std::collections::HashSet;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use warchain_common::Time;
use warchain_replay::{Address, Modifier, View, escaped};
use warchain_repository::access::Viewer;
use warchain_repository::url_index::key_of;
use warchain_store::Cid;

use super::{Collection, EVERYTHING, Failure, OWN_PATH, Outcome, Reply, Visit, own, redirect};
use crate::Site;
use crate::headers::authorization;
use crate::viewer::{ENTRY_PATH, PathKey, reader_of};

/// What a closed page may take from open crawls. None of it can read that page.
const OPEN_DESTINATIONS: [&str; 6] = ["image", "style", "font", "audio", "video", "track"];

/// Which of the two replay origins a request came to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pages {
    Open,
    Closed,
}

/// What a request's token is good for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Login {
    /// There is none, or any page may have made the request.
    Ignored,
    /// A program sent it on purpose.
    Explicit,
    /// A browser is opening a page in a tab, whose answer no other page can read.
    Navigation,
    /// It came to the origin of closed pages, and the path has the token's key.
    Keyed,
}

impl Login {
    /// `origin` is the base URL under which the sender knows replay.
    pub fn of(pages: Pages, path: &str, headers: &HeaderMap, origin: &str) -> Self {
        let Some(key) = PathKey::of(headers) else { return Self::Ignored };
        let is = |name, value| headers.get(name).is_some_and(|it| it == value);
        if pages == Pages::Closed {
            if key.is(key_in(path)) { Self::Keyed } else { Self::Ignored }
        } else if !may_be_from_browser(headers, origin) {
            Self::Explicit
        } else if is("sec-fetch-dest", "document") && (is("sec-fetch-site", "none") || leads_to_page(path)) {
            Self::Navigation
        } else {
            Self::Ignored
        }
    }

    pub fn is_keyed(self) -> bool {
        self == Self::Keyed
    }

    pub fn viewer(self, headers: &HeaderMap) -> Viewer {
        if self == Self::Ignored { Viewer::Stranger } else { reader_of(headers) }
    }

    /// The headers that keep an answer from other pages.
    pub fn headers(self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let caching = match self {
            Self::Ignored => return headers,
            // An open page may read what the browser has cached from its origin.
            Self::Navigation => "no-store",
            Self::Explicit | Self::Keyed => "private, no-cache",
        };
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
        if self.is_keyed() {
            // This also hides the address from the tab's other pages, in the Navigation API.
            headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("origin"));
        }
        headers
    }
}

impl Site {
    /// The answer to a request that came to the wrong origin, or to that of closed pages without its login.
    ///
    /// A policy's paths do not count after a redirect. So the way to another key always leads through
    /// an origin from which no closed page may load.
    pub(super) fn detour(&self, pages: Pages, login: Login, head: &Parts) -> Option<Response> {
        let (headers, path) = (&head.headers, head.uri.path());
        let (key, target) = (key_in(path), head.uri.path_and_query().map_or("/", |it| it.as_str()));
        let (base, target) = match (pages, login) {
            (Pages::Open, _) if key.is_empty() => return None,
            (Pages::Open, Login::Explicit) => {
                (self.replay.url_as_asked(headers), target.replacen(key, "", 1))
            }
            (Pages::Open, _) => match self.closed_url(headers) {
                Ok(closed) => (closed, target.to_owned()),
                Err(failure) => return Some(failure.into_response()),
            },
            (Pages::Closed, _) if login.is_keyed() || path == own::script_path() => return None,
            (Pages::Closed, _) => {
                let base = if path.starts_with(OWN_PATH) {
                    self.replay.url_beside(headers)
                } else {
                    self.interface.url_beside(headers) + ENTRY_PATH
                };
                let onward = format!("{base}{}", escaped(&target.replacen(key, "", 1)));
                return Some(self.log_in(headers, &onward));
            }
        };
        Some(Redirect::temporary(&format!("{base}{}", escaped(&target))).into_response())
    }
}

/// Empty if the path has none.
fn key_in(path: &str) -> &str {
    let place = if path.starts_with(OWN_PATH) { 3 } else { 1 };
    PathKey::split(path.split('/').nth(place).unwrap_or_default()).1
}

/// A list or a proof is saved and not shown, so a page that led there would see whether there is one.
fn leads_to_page(path: &str) -> bool {
    match (path.strip_prefix(OWN_PATH), Collection::split(path).1) {
        (Some(own), _) => own.starts_with("capture/"),
        (None, rest) => rest != "cdx" && !rest.starts_with("timemap/"),
    }
}

/// Browsers mark their requests only to HTTPS and loopback. Elsewhere a script can pass for a program.
fn may_be_from_browser(headers: &HeaderMap, origin: &str) -> bool {
    let is_bearer = authorization(headers).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let is_secure = url::Url::parse(origin).is_ok_and(|url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    });
    let is_like_browser = headers.contains_key(header::REFERER)
        || headers.get(header::USER_AGENT).is_some_and(|it| it.as_bytes().starts_with(b"Mozilla/"));
    headers.contains_key("sec-fetch-site") || (!is_bearer && (is_like_browser || !is_secure))
}

impl Visit {
    /// What a content security policy lets a page load from, and its directives about other pages.
    pub(super) fn reach(&self) -> (String, String) {
        let (origin, ancestors) = (&self.origin, format!("frame-ancestors 'self' {}", self.interface));
        if !self.login.is_keyed() {
            return ("'self'".into(), format!("form-action 'self'; {ancestors}"));
        }
        let own = Collection::split(self.target()).0.path().replace(';', "%3B").replace(',', "%2C");
        (
            format!("{origin}{own}/ {origin}{OWN_PATH}status{own}/ {origin}{}", own::script_path()),
            // A worker would share its storage with the pages of other closed collections.
            format!("form-action 'self' {}; worker-src 'none'; {ancestors}", self.open_origin),
        )
    }

    /// The crawls to which a keyed request is confined.
    pub(super) fn confinement(&self) -> Result<Option<HashSet<Cid>>, Failure> {
        Ok(self.login.is_keyed().then(|| self.node.crawls_opened_by_token()).transpose()?)
    }

    /// Answers for a memento, first leading the browser into or out of the closed collection.
    pub(super) fn memento_for_login(
        &self,
        view: &View,
        collection: Collection,
        address: &Address,
        reply: &mut Reply,
    ) -> Outcome {
        let nearest = |view: &View| {
            let time = address.time.unwrap_or_else(Time::now);
            view.by_distance(&key_of(&address.url), time)?.next().transpose()
        };
        match self.login {
            Login::Navigation => {
                if let Some(row) = nearest(view)?
                    && self.node.crawls_opened_by_token()?.contains(&row.crawl)
                {
                    let name = Collection(collection.name()).path();
                    let entry = format!("{}{ENTRY_PATH}{name}/{address}", self.interface);
                    return redirect(reply, StatusCode::FOUND, &entry);
                }
                self.without_login().answer_or_explain(reply)
            }
            Login::Keyed if collection.name() == EVERYTHING && nearest(view)?.is_none() => {
                let destination = self.destination(address);
                let stranger = Self { node: self.node.clone().seen_by(Viewer::Stranger), ..self.clone() };
                let in_open_crawls = |work: &mut dyn FnMut(&View) -> Outcome| {
                    stranger.without_login().viewing(collection, work)
                };
                match destination {
                    "document" => redirect(
                        reply,
                        StatusCode::FOUND,
                        &format!("{}/{EVERYTHING}/{address}", self.open_origin),
                    ),
                    "iframe" | "frame" => in_open_crawls(&mut |open| match nearest(open)? {
                        Some(row) => self.stand_in_for_open_page(&row.cid, reply),
                        None => self.memento(view, collection, address, reply),
                    }),
                    _ if OPEN_DESTINATIONS.contains(&destination) && address.modifier().is_part() => {
                        in_open_crawls(&mut |open| stranger.memento(open, collection, address, reply))
                    }
                    _ => self.memento(view, collection, address, reply),
                }
            }
            _ => self.memento(view, collection, address, reply),
        }
    }

    /// What the browser wants the answer for. Over plain HTTP beyond loopback, it does not say.
    fn destination(&self, address: &Address) -> &str {
        let accepts = |start| self.header("accept").is_some_and(|it| it.starts_with(start));
        self.header("sec-fetch-dest").unwrap_or_else(|| match address.modifier() {
            Modifier::Page => "document",
            Modifier::Frame => "iframe",
            _ if accepts("image/") => "image",
            _ if accepts("text/css") => "style",
            _ => "empty",
        })
    }

    fn stand_in_for_open_page(&self, cid: &Cid, reply: &mut Reply) -> Outcome {
        reply.status = StatusCode::FORBIDDEN;
        self.send_stand_in(
            "An open page",
            "This page is archived, but cannot be shown inside a closed one.",
            cid,
            reply,
        );
        Ok(())
    }

    fn without_login(&self) -> Self {
        Self { node: self.node.clone().seen_by(Viewer::Stranger), login: Login::Ignored, ..self.clone() }
    }
}
