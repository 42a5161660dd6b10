//! Deciding whether a request's token counts. See [`closed`](super::closed) for the reasons.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use warchain_node::access::staff::staff_with;
use warchain_repository::access::Viewer;

use super::path::{CollectionSegment, INTERNAL_PATH, key_in};
use crate::auth::session::session_in;
use crate::message::headers::authorization;
use crate::state::ServerState;

/// Which of the two replay origins a request came to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplayOrigin {
    Open,
    Closed,
}

/// How a request's token counts.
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
    /// Also gives who then reads. `origin` is the base URL under which the sender knows replay.
    pub fn of(state: &ServerState, side: ReplayOrigin, head: &Parts, origin: &str) -> (Self, Viewer) {
        let (headers, path, ignored) = (&head.headers, head.uri.path(), (Self::Ignored, Viewer::Stranger));
        let Some(reader) = state.sessions.reader_of(headers) else { return ignored };
        let is = |name, value| headers.get(name).is_some_and(|it| it == value);
        if side == ReplayOrigin::Closed {
            reader.viewer_under(&state.node, key_in(path)).map_or(ignored, |viewer| (Self::Keyed, viewer))
        } else if !may_be_from_browser(headers, origin) {
            let viewer = match reader.viewer() {
                Viewer::Token(hash) if staff_with(&state.node, &hash).is_some() => Viewer::Staff(hash),
                viewer => viewer,
            };
            (Self::Explicit, viewer)
        } else if is("sec-fetch-dest", "document") && (is("sec-fetch-site", "none") || leads_to_page(path)) {
            (Self::Navigation, reader.viewer())
        } else {
            ignored
        }
    }

    pub fn is_keyed(self) -> bool {
        self == Self::Keyed
    }

    /// The headers that keep an answer from other pages.
    pub fn headers(self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let caching = match self {
            Self::Ignored => return headers,
            // An open page may read what the browser has cached from its origin.
            Self::Navigation => "no-store",
            // The Back button shows a cached page without asking, even after its reader has signed out.
            Self::Keyed => "no-store",
            Self::Explicit => "private, no-cache",
        };
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
        if self.is_keyed() {
            // This also hides the address from the tab's other pages, in the Navigation API.
            headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("origin"));
        }
        headers
    }
}

/// A browser downloads a list or a proof and stays on the page, which could so learn that one exists.
fn leads_to_page(path: &str) -> bool {
    match (path.strip_prefix(INTERNAL_PATH), CollectionSegment::split(path).1) {
        (Some(own), _) => own.starts_with("capture/"),
        (None, rest) => rest != "cdx" && !rest.starts_with("timemap/"),
    }
}

/// Browsers send Sec-Fetch headers only to HTTPS and loopback. Elsewhere a script looks like a program.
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
    headers.contains_key("sec-fetch-site")
        || session_in(headers).is_some()
        || (!is_bearer && (is_like_browser || !is_secure))
}
