//! Keeping web pages away from this origin, and stored content from running on it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Site;
use crate::failure::Failure;
use crate::headers::fill_in;
use crate::monitoring::Side;

/// On every response that does not set its own.
const SAFE_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(crate) async fn protect(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&site, request.headers()) {
        Some(cause) => Failure::new(StatusCode::FORBIDDEN, cause).into_response(),
        None => next.run(request).await,
    };
    site.answered.count(Side::Interface, response.status());
    fill_in(response.headers_mut(), &SAFE_HEADERS);
    response
}

fn refusal(site: &Site, headers: &HeaderMap) -> Option<String> {
    let is = |name, value| headers.get(name).is_some_and(|found| found == value);
    let is_foreign = is("sec-fetch-site", "cross-site") || is("sec-fetch-site", "same-site");
    let loads = (is_foreign && !is("sec-fetch-dest", "document"))
        .then(|| "a page of another origin may link to this server, but not load from it".into());
    site.interface.refusal_of_host(headers).or(loads)
}

impl Site {
    /// The policy of the interface's pages. A frame that tries to leave the replay origins is stopped.
    pub fn page_policy(&self, headers: &HeaderMap) -> String {
        format!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
             frame-src {}{}; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'",
            self.replay.url_beside(headers),
            self.closed_url(headers).map(|closed| format!(" {closed}")).unwrap_or_default()
        )
    }
}
