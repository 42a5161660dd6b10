//! Keeping closed collections from the pages of other collections, which share their origin.
//!
//! A browser adds a reader's login to every request, whichever page makes it. So the login counts only
//! beside a [`PathKey`], which a page knows only if it was itself loaded under one, and only the closed
//! collection's pages are. A reader gets the key from the interface, which no page can load from.
//!
//! Scripts leave their page's address in many places where other pages find it. So the key in that address
//! only shows a page in a tab or in the reading view, where no other page can read it. What a page loads
//! has a second key, which is written only into closed pages.

use std::collections::HashSet;

use askama::Template;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};

use super::headers::Sandbox;
use super::{Collection, EVERYTHING, Failure, OWN_PATH, Outcome, Reply, Visit, redirect};
use crate::access::Viewer;
use crate::archive::url_index::key_of;
use crate::http::headers::authorization;
use crate::http::viewer::{ENTRY_PATH, PathKey, reader_of};
use crate::replay::{Address, View, escaped};
use crate::{Cid, Time};

/// What a closed page may take from open crawls, or lead to. None of it can read that page.
const OPEN_DESTINATIONS: [&str; 7] = ["document", "image", "style", "font", "audio", "video", "track"];
/// What is no entry in the browser's history, but makes requests of its own.
const REFERRING_DESTINATIONS: [&str; 4] = ["script", "style", "worker", "sharedworker"];

/// What a request's token is good for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Login {
    /// There is none, or any page may have made the request.
    Ignored,
    /// A program sent it on purpose.
    Explicit,
    /// A browser is opening a page in a tab, whose answer no other page can read.
    Navigation,
    /// The path has one of the token's keys.
    Keyed(Key),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    Page,
    Parts,
}

impl Login {
    /// `origin` is the base URL under which the sender knows replay.
    pub fn of(path: &str, headers: &HeaderMap, origin: &str) -> Self {
        let Some(key) = PathKey::of(headers) else { return Self::Ignored };
        let is = |name, value| headers.get(name).is_some_and(|it| it == value);
        if key.is(key_in(path)) {
            Self::Keyed(Key::Page)
        } else if PathKey::of_parts(headers).is_some_and(|key| key.is(key_in(path))) {
            Self::Keyed(Key::Parts)
        } else if !may_be_from_browser(headers, origin) {
            Self::Explicit
        } else if is("sec-fetch-dest", "document") && (is("sec-fetch-site", "none") || leads_to_page(path)) {
            Self::Navigation
        } else {
            Self::Ignored
        }
    }

    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Keyed(_))
    }

    pub fn viewer(self, headers: &HeaderMap) -> Viewer {
        if self == Self::Ignored { Viewer::Stranger } else { reader_of(headers) }
    }

    /// The headers that keep an answer from other pages.
    pub fn headers(self, asked: &HeaderMap) -> HeaderMap {
        let mut headers = HeaderMap::new();
        // Any page may read the browser's cache, at an address that it knows.
        let caching = match self {
            Self::Ignored => return headers,
            Self::Navigation | Self::Keyed(Key::Page) => "no-store",
            Self::Explicit | Self::Keyed(Key::Parts) => "private, no-cache",
        };
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
        let refers =
            asked.get("sec-fetch-dest").is_some_and(|it| REFERRING_DESTINATIONS.iter().any(|a| it == a));
        if self.is_keyed() && !refers {
            // This also hides the address from the tab's other pages, in the Navigation API.
            headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("origin"));
        }
        headers
    }

    /// The directives of a content security policy that keep an answer from other pages.
    pub fn directives(self, interface: &str) -> String {
        // A worker's address has a key, and it shares its storage with every other page.
        match self {
            Self::Keyed(Key::Page) => format!("worker-src 'none'; frame-ancestors {interface}"),
            Self::Keyed(Key::Parts) => format!("worker-src 'none'; frame-ancestors 'self' {interface}"),
            _ => format!("frame-ancestors 'self' {interface}"),
        }
    }
}

/// A browser's own player would load the file from the page's address, which gives no parts.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html><html lang="en"><meta name="color-scheme" content="light dark"><title>A recording</title>
<video controls src="{{ source }}" style="display:block;margin:auto;max-width:100%;max-height:95vh"></video>"#
)]
struct Player<'a> {
    source: &'a str,
}

fn is_recording(reply: &Reply) -> bool {
    let kind = reply.headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    kind.starts_with(b"audio/") || kind.starts_with(b"video/")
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
    /// Where to go instead, if a page that is shown at this address would learn a key that it must not have there.
    pub(super) fn target_with_fitting_key(&self) -> Option<String> {
        let fitting = match self.login {
            Login::Keyed(Key::Parts) if self.header("sec-fetch-dest") == Some("document") => {
                PathKey::of(&self.head.headers)?.to_string()
            }
            Login::Keyed(_) => return None,
            _ => String::new(),
        };
        self.target_with_key(&fitting)
    }

    fn target_with_key(&self, other: &str) -> Option<String> {
        let key = key_in(self.head.uri.path());
        (!key.is_empty())
            .then(|| format!("/{}", escaped(self.target().replacen(key, other, 1).trim_start_matches('/'))))
    }

    /// Fails if the sender could read the answer, and has shown only the key of a page's address.
    pub(super) fn require_key_of_parts(&self) -> Outcome {
        let is_load = self.header("sec-fetch-dest").is_some_and(|it| !["document", "iframe"].contains(&it))
            && self.header("sec-fetch-mode") != Some("navigate");
        if is_load && self.login == Login::Keyed(Key::Page) {
            let cause = "a closed page's address can be opened in a tab, but no page can load from it";
            return Err(Failure::new(StatusCode::FORBIDDEN, cause));
        }
        Ok(())
    }

    /// The key for a page's parts, if that is not the one in its address. No redirect may have it, since
    /// the page that started a navigation sees where it ends.
    pub(super) fn key_of_parts(&self) -> Option<String> {
        let key = PathKey::of_parts(&self.head.headers).filter(|_| self.login == Login::Keyed(Key::Page));
        key.map(|it| it.to_string())
    }

    /// The path of the collection that a page's parts come from.
    pub(super) fn path_of_parts(&self, collection: Collection) -> String {
        self.key_of_parts()
            .map_or_else(|| collection.path(), |key| Collection(collection.name()).path() + &key)
    }

    /// The page that plays the recording in `reply`, if a browser opens that under the key of a page.
    pub(super) fn player_for(&self, reply: &Reply) -> Option<String> {
        let is_opened = matches!(self.header("sec-fetch-dest"), Some("document" | "iframe"));
        let key = self.key_of_parts().filter(|_| is_opened && is_recording(reply))?;
        Some(Player { source: &self.target_with_key(&key)? }.to_string())
    }

    /// Markup that was not rewritten can set a referrer policy, which shows its address to the tab's other pages.
    pub(super) fn sandbox_for_login(&self, usual: Sandbox, reply: &Reply) -> Sandbox {
        let is_exposed = self.login.is_keyed()
            && self.header("sec-fetch-dest").is_none_or(|it| it == "document")
            && !is_recording(reply);
        if is_exposed && matches!(usual, Sandbox::Inert) { Sandbox::Isolated } else { usual }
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
        let may_be_open = self.header("sec-fetch-dest").is_some_and(|it| OPEN_DESTINATIONS.contains(&it));
        let is_frame = matches!(self.header("sec-fetch-dest"), Some("iframe" | "frame"));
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
            Login::Keyed(_)
                if (may_be_open || is_frame)
                    && collection.name() == EVERYTHING
                    && nearest(view)?.is_none() =>
            {
                if may_be_open {
                    return redirect(reply, StatusCode::FOUND, &format!("/{EVERYTHING}/{address}"));
                }
                self.without_login().viewing(Collection(EVERYTHING), |open| match nearest(open)? {
                    Some(row) => self.stand_in_for_open_page(&row.cid, reply),
                    None => self.memento(view, collection, address, reply),
                })
            }
            _ => self.memento(view, collection, address, reply),
        }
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
