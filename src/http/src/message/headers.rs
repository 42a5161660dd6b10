//! Reading and filling in headers, for every origin.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

/// The items of a comma-separated header, from all its lines.
pub(crate) fn items_of(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// The scheme of the Authorization header, and what follows it.
pub(crate) fn authorization(headers: &HeaderMap) -> Option<(&str, &str)> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')
}

/// Whether a browser will show the answer in a tab. Over plain HTTP beyond loopback, a frame looks the same.
pub(crate) fn opens_tab(headers: &HeaderMap) -> bool {
    match headers.get("sec-fetch-dest") {
        Some(destination) => destination == "document",
        None => items_of(headers, header::ACCEPT).next() == Some("text/html"),
    }
}

/// Sets each of `defaults` that is not set.
pub(crate) fn set_defaults(headers: &mut HeaderMap, defaults: &[(&'static str, &'static str)]) {
    for &(name, value) in defaults {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}
