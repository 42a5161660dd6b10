//! A page in place of an error's JSON, for a person who followed a link: to a download, or to nowhere.

use std::sync::Arc;

use askama::Template;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use warchain_common::text::printable;

use crate::failure::Failure;

const HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/html; charset=utf-8"),
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
];

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{ heading }} · warchain</title>
<link rel="icon" href="/assets/icon.svg">
<link rel="stylesheet" href="/assets/style.css">
<main>
<h1>{{ heading }}</h1>
<p class="lead">{{ meaning }}</p>
<div class="actions"><a class="button primary" href="/">Go to the archive</a></div>
<details><summary>The server's own words</summary><p><code>{{ code }}</code>: <bdi>{{ message }}</bdi></p></details>
</main>
"#
)]
struct ErrorPage<'a> {
    heading: &'a str,
    meaning: &'a str,
    code: &'a str,
    message: &'a str,
}

pub(crate) async fn explain_in_tab(request: Request, next: Next) -> Response {
    let is_navigation = is_navigation(request.headers());
    let mut response = next.run(request).await;
    let Some(failure) = response.extensions_mut().remove::<Arc<Failure>>().filter(|_| is_navigation) else {
        return response;
    };
    let (heading, meaning) = words(&failure);
    let (meaning, message) = (&*printable(&meaning), &*printable(&failure.message));
    *response.body_mut() = ErrorPage { heading, meaning, code: &failure.code, message }.to_string().into();
    response.headers_mut().remove(header::CONTENT_LENGTH);
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// `Accept` cannot tell, since some programs ask for HTML by default. Over plain HTTP beyond loopback, a browser
/// gives no destination, but asks for TLS whenever it opens a page.
fn is_navigation(headers: &HeaderMap) -> bool {
    match headers.get("sec-fetch-dest") {
        Some(destination) => destination == "document",
        None => headers.contains_key(header::UPGRADE_INSECURE_REQUESTS),
    }
}

/// A heading, and what it means.
fn words(failure: &Failure) -> (&'static str, String) {
    if let Some(withholding) = &failure.withheld {
        return ("This is withheld", withholding.to_string());
    }
    let (heading, meaning) = match failure.status {
        StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED => (
            "The archive has nothing to give at this address",
            "Check that the link was copied whole. If it leads into a closed collection, sign in first.",
        ),
        StatusCode::UNAUTHORIZED => {
            ("This is only for the archive's owner", "It takes a program that sends the owner's token.")
        }
        StatusCode::FORBIDDEN => {
            ("The archive is not set up to answer at this address", "Please tell the archive's owner.")
        }
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            ("The archive is busy", "Try again in a moment.")
        }
        _ => ("The archive could not do this", "Please tell the archive's owner."),
    };
    (heading, meaning.into())
}
