//! Keeping web pages away from this origin, and stored content from running on it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Site;
use super::failure::Failure;
use crate::text::excerpt;

/// On every response that does not set its own.
const SAFE_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn protect(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&site, request.headers()) {
        Some(cause) => Failure::new(StatusCode::FORBIDDEN, cause).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in SAFE_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn refusal(site: &Site, headers: &HeaderMap) -> Option<String> {
    for authority in headers.get_all(header::HOST) {
        let authority = String::from_utf8_lossy(authority.as_bytes());
        let host = host_in(&authority);
        // A page can point its own name at loopback, but neither an address nor `localhost` is its own.
        let is_ours = |own: &String| {
            host.parse::<IpAddr>().is_ok()
                || [own, "localhost"].iter().any(|it| it.eq_ignore_ascii_case(host))
        };
        if !site.own_name.as_ref().is_none_or(is_ours) {
            return Some(format!(
                "this server listens on loopback, and does not answer to the Host {:?}; use localhost or its address",
                excerpt(host)
            ));
        }
    }
    let is = |name, value| headers.get(name).is_some_and(|found| found == value);
    let is_foreign = is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site");
    (is_foreign && !is("sec-fetch-dest", "document"))
        .then(|| "a page of another origin may link to this server, but not load from it".into())
}

/// The host of `host:port`, without the brackets of an IPv6 address.
pub(super) fn host_in(authority: &str) -> &str {
    let without_port =
        authority.rsplit_once(':').filter(|(_, port)| port.bytes().all(|it| it.is_ascii_digit()));
    without_port.map_or(authority, |(host, _)| host).trim_matches(['[', ']'])
}
