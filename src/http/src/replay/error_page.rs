//! Saying why a request failed: as a page to a person, and as JSON to a program.

use askama::Template;
use axum::http::StatusCode;
use warchain_common::text::{excerpt, printable};
use warchain_node::{HintedArchive, lookup};
use warchain_replay::Address;

use super::headers::policy_parts;
use super::path::{ALL_COLLECTIONS, CollectionSegment, INTERNAL_PATH, READING_PATH};
use super::request::ReplayRequest;
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

const MAX_OTHER_ARCHIVES: usize = 10;

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ heading }}</title>
<style>
:root { color-scheme: light dark; background: Canvas; color: CanvasText }
body { font: 17px/1.5 system-ui, sans-serif; max-width: 40rem; margin: 12vh auto; padding: 0 1rem; overflow-wrap: anywhere }
</style>
<h1>{{ heading }}</h1>
{% if let Some(url) = url %}<p><bdi>{{ url }}</bdi></p>
{% endif %}<p>{{ message }}</p>
{% if !others.is_empty() %}<p>These archives say that they have pages of this site. Their links lead away from here.</p>
<ul>{% for other in others %}<li><a href="{{ other.timegate }}" rel="noreferrer"><bdi>{{ other.name }}</bdi></a>{% endfor %}</ul>
{% endif %}<p>{% if is_top %}<a href="{{ search }}">Search the archive</a>{% else %}Your browser's Back button returns to the page before.{% endif %}</p>
{% if let Some(interface) = reading_view %}<script data-heading="{{ heading }}" data-interface="{{ interface }}">
const { dataset } = document.currentScript;
parent.postMessage({ warchain: "failed", heading: dataset.heading }, dataset.interface)</script>{% endif %}
"#
)]
struct ErrorPage<'a> {
    heading: &'a str,
    url: Option<String>,
    message: &'a str,
    others: Vec<HintedArchive>,
    search: String,
    is_top: bool,
    /// The origin of the reading view, if that asked.
    reading_view: Option<&'a str>,
}

/// Runs `work`, and explains its failure unless part of its response has been sent.
pub(super) fn with_error_page(
    request: &ReplayRequest,
    reply: &mut Reply,
    work: impl FnOnce(&mut Reply) -> Outcome,
) -> Outcome {
    match work(reply) {
        Err(failure) if !reply.is_cancelled() && reply.reset() => {
            explain(request, failure.report(&request.node), reply)
        }
        outcome => outcome,
    }
}

fn explain(request: &ReplayRequest, failure: Failure, reply: &mut Reply) -> Outcome {
    reply.status = failure.status;
    reply.set("server-timing", "missing");
    if failure.status == StatusCode::SERVICE_UNAVAILABLE {
        reply.set("retry-after", "30");
    }
    if !request.wants_page() {
        return Ok(reply.json(&failure)?);
    }
    let heading = match failure.status {
        StatusCode::NOT_FOUND => "Not in this archive",
        StatusCode::SERVICE_UNAVAILABLE => "Archived, but not available now",
        StatusCode::FORBIDDEN if failure.withheld.as_ref().is_some_and(|it| it.until.is_some()) => {
            "Under embargo"
        }
        StatusCode::FORBIDDEN | StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS => {
            "Withheld from this archive's readers"
        }
        StatusCode::GONE => "Erased from this archive",
        StatusCode::BAD_REQUEST => "This address cannot be read",
        _ => "This page cannot be shown",
    };
    let reading_view = request.target().starts_with(READING_PATH).then_some(&*request.interface);
    let address = (Address::parse(CollectionSegment::split(request.target()).1).ok())
        .filter(|_| !request.target().starts_with(INTERNAL_PATH));
    let url = address.as_ref().map(|it| printable(&excerpt(&it.url)).to_string());
    let is_top =
        reading_view.is_none() && request.header("sec-fetch-dest").is_none_or(|place| place == "document");
    let mut others = match address.as_ref().filter(|_| {
        is_top && [StatusCode::NOT_FOUND, StatusCode::SERVICE_UNAVAILABLE].contains(&failure.status)
    }) {
        Some(address) => lookup::hinted_archives(&request.node, &address.url, address.time)
            .map(|it| it.archives)
            .unwrap_or_default(),
        None => Vec::new(),
    };
    others.retain(|archive| !archive.own);
    others.truncate(MAX_OTHER_ARCHIVES);
    if let Some(time) = address.as_ref().and_then(|it| it.time) {
        let (undated, dated) =
            (format!("/{ALL_COLLECTIONS}/"), format!("/{ALL_COLLECTIONS}/{}/", time.to_digits()));
        others.iter_mut().for_each(|other| other.timegate = other.timegate.replacen(&undated, &dated, 1));
    }
    let search = address
        .and_then(|it| request.versions_url(&(warchain_formats::urlkey::resolve(&it.url, "/") + "*")).ok());
    let (search, message) =
        (search.unwrap_or_else(|| format!("{}/", request.interface)), failure.for_reader());
    let message = &*printable(&message);
    reply.set("content-type", "text/html; charset=utf-8");
    let mut policy = "default-src 'none'; style-src 'unsafe-inline'".to_owned();
    if reading_view.is_some() {
        policy += "; script-src 'unsafe-inline'";
    }
    if request.login.is_keyed() {
        // Otherwise a page that frames this one could tell it from a capture.
        policy = format!("{policy}; {}", policy_parts(request).1);
    }
    reply.set("content-security-policy", &policy);
    reply.set_body(ErrorPage { heading, url, message, others, search, is_top, reading_view }.to_string());
    Ok(())
}
