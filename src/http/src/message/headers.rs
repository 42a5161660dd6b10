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

/// Sets each of `defaults` that is not set.
pub(crate) fn set_defaults(headers: &mut HeaderMap, defaults: &[(&'static str, &'static str)]) {
    for &(name, value) in defaults {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}
