//! The TimeGate and mementos of RFC 7089: choosing a capture, and the headers that say what it is.

use axum::http::{HeaderValue, Method, StatusCode};
use warchain_common::text::excerpt;
use warchain_common::{Error, Result, Time};
use warchain_node::reading;
use warchain_replay::rewrite::Links;
use warchain_replay::timemap::{self, TimeMapFormat};
use warchain_replay::{Address, CapturePin, Caveat, Choice, MementoQuery, Modifier, View, escaped};

use super::body::{Rendering, caveat_names, send_body};
use super::headers::copy_archived;
use super::path::{CollectionSegment, INTERNAL_PATH};
use super::request::{ReplayRequest, redirect};
use crate::error::HttpError;
use crate::failure::{Failure, Outcome};
use crate::message::reply::Reply;

/// The Link header has the URL four times, and must not outgrow what clients take.
const MAX_LINKED_URL_BYTES: usize = 8 << 10;

pub(super) fn memento(
    request: &ReplayRequest,
    view: &View,
    collection: CollectionSegment,
    address: &Address,
    reply: &mut Reply,
) -> Outcome {
    let time = address.time.map_or_else(|| accepted_time(request), Ok)?;
    let (choice, base) =
        (choose_capture(request, view, address, time)?, format!("{}{}", request.origin, collection.path()));
    let (row, url) = (&choice.memento.row, &choice.memento.capture.url);
    let mut exact = address.leading_to(url);
    (exact.time, exact.pin) = (Some(row.time), timemap::address_of(view, row, url)?.pin);

    // A page gets an address that can be cited. Its resources skip the redirect.
    let is_elsewhere = !address.is_precise || row.seconds_from(time) > 0;
    let is_negotiated = address.time.is_none() || (address.modifier() == Modifier::Page && is_elsewhere);
    if is_negotiated && replayed_method(request) == "GET" {
        let is_gate = address.time.is_none();
        reply.set("vary", if is_gate { "accept-datetime, accept-language" } else { "accept-language" });
        reply.set("link", &link_relations(&base, &address.url));
        if !choice.caveats.is_empty() {
            reply.set("warchain-caveat", &caveat_names(&choice));
        }
        return redirect(reply, StatusCode::FOUND, &format!("{base}/{exact}"));
    }

    let (cid, date, origin) = (row.cid, row.time.to_http_date(), &request.origin);
    copy_archived(&choice.memento.fields, &mut reply.headers);
    reply.status = StatusCode::from_u16(choice.memento.status).unwrap_or_default();
    reply.set("memento-datetime", &date);
    reply.set("warchain-capture", &cid.to_string());
    if let count @ 1.. = view.parts_with_credentials(&choice.memento.capture)? {
        reply.set("warchain-withheld", &count.to_string());
    }
    reply.set("vary", "accept-language");
    let mut link = format!(
        "<ipfs://{cid}>; rel=\"cite-as\", <{origin}{INTERNAL_PATH}proof/{cid}>; rel=\"describedby\"; title=\"proof\""
    );
    if url.len() <= MAX_LINKED_URL_BYTES {
        link = format!(
            "{}, <{base}/{exact}>; rel=\"memento\"; datetime=\"{date}\", {link}",
            link_relations(&base, url)
        );
        reply.set("content-location", &format!("{base}/{exact}"));
    }
    reply.set("link", &link);
    if !choice.caveats.is_empty() {
        let caveats = caveat_names(&choice);
        reply.set("warchain-caveat", &caveats);
        reply.set("server-timing", &caveats);
    }

    // Resources are looked up at the page's time, even if their style sheet has another.
    let time = address.time.unwrap_or(row.time);
    let links = Links::new(&collection.path(), time, [&choice.variant, &choice.onward], url);
    if let Some(location) = choice.memento.location() {
        let mut onward = address.leading_to(&location);
        onward.time = Some(time);
        onward.variant = if address.modifier().is_part() { &choice.variant } else { &choice.onward }.clone();
        reply.set("location", &format!("{base}/{onward}"));
    }
    let refresh = choice.memento.fields.get("Refresh").filter(|_| address.modifier() != Modifier::Identity);
    if let Some(Ok(refresh)) = refresh.map(|it| HeaderValue::from_bytes(&links.refresh_header(it.as_bytes())))
    {
        reply.headers.insert("refresh", refresh);
    }
    let rendering = Rendering { choice: &choice, modifier: address.modifier(), collection, time };
    send_body(request, view, &rendering, links, reply).map_err(|error| unavailable(error, url))
}

/// HEAD counts as GET.
fn replayed_method(request: &ReplayRequest) -> &str {
    if request.head.method == Method::HEAD { "GET" } else { request.head.method.as_str() }
}

fn accepted_time(request: &ReplayRequest) -> Result<Time, Failure> {
    let Some(value) = request.head.headers.get("accept-datetime") else { return Ok(Time::now()) };
    let text = String::from_utf8_lossy(value.as_bytes());
    Time::parse(&text).ok_or_else(|| {
        let example = "Sun, 31 Mar 2024 14:05:00 GMT";
        Failure::bad_request(format!(
            "Accept-Datetime is {:?}; write a date such as {example}",
            excerpt(&text)
        ))
    })
}

/// Prefers a local capture. The ledger may list one that is not here, or a resource that is nearer in time.
pub(super) fn choose_capture(
    request: &ReplayRequest,
    view: &View,
    address: &Address,
    time: Time,
) -> Result<Choice, Failure> {
    request.require_open(view, &address.url, time, address.is_precise)?;
    let referrer = request.referrer().map(|(_, page)| page);
    let (method, body, headers) = (replayed_method(request), &request.body[..], &request.head.headers);
    let ask = MementoQuery { address, time, method, body, headers, referrer: referrer.as_ref() };
    let choose = || {
        let local = warchain_replay::choose(view, &ask)?;
        // An address that is openly refused must not show a capture of a similar one.
        if local.as_ref().is_some_and(|it| it.caveats.contains(&Caveat::Approximate))
            && reading::refusal_of_url(&request.node, &address.url)?.is_some_and(|it| !it.is_hidden())
        {
            return Ok(None);
        }
        let is_pinned =
            |it: &Choice| address.pin.is_none_or(|pin| pin == CapturePin::of(&it.memento.row.cid));
        let is_stale_part =
            |it: &Choice| address.modifier() != Modifier::Page && it.caveats.contains(&Caveat::FarOff);
        if local.as_ref().is_some_and(|it| is_pinned(it) && !is_stale_part(it)) {
            return Ok(local);
        }
        // Peers might give what this node must not show.
        if reading::refusal_of_url(&request.node, &address.url)?.is_some() {
            return Ok(local);
        }
        let fits = ask.same_body_test();
        let mut committed = reading::committed_near(&request.node, view, address, time)?;
        let local_distance =
            local.as_ref().filter(|it| is_pinned(it)).map(|it| it.memento.row.seconds_from(time));
        committed.retain(|row| local_distance.is_none_or(|distance| row.seconds_from(time) < distance));
        match warchain_replay::choose_among(view, &ask, committed.into_iter().map(Ok), &fits) {
            Err(error) if error.is_negative_answer() && local_distance.is_some() => Ok(local),
            fetched => Ok(fetched?.or(local)),
        }
    };
    if let Some(choice) = choose().map_err(|error| unavailable(error, &address.url))? {
        return Ok(choice);
    }
    let how = if method == "GET" { String::new() } else { format!(" by {method} with this body") };
    Err(request.refusal_of_url(&address.url)?.unwrap_or_else(|| not_archived(&address.url, &how)))
}

pub(super) fn not_archived(url: &str, how: &str) -> Failure {
    Failure::not_found(format!("{} is not archived here{how}", excerpt(url)))
}

/// Separates a capture that is unavailable now from one that was never made.
pub(super) fn unavailable(error: Error, what: &str) -> Failure {
    match &error {
        Error::Store(cause) if cause.is_hidden() => not_archived(what, ""),
        Error::Store(cause) if cause.is_unavailable() && !error.is_withheld() => Failure::new(
            StatusCode::SERVICE_UNAVAILABLE,
            HttpError::CaptureUnavailable,
            format!(
                "{} was archived, but neither this node nor its peers can give it now: {error}",
                excerpt(what)
            ),
        ),
        _ => error.into(),
    }
}

/// The links that a TimeGate and a memento share.
pub(super) fn link_relations(base: &str, url: &str) -> String {
    let (map, media_type) =
        (timemap::location(base, TimeMapFormat::Link, None, url), TimeMapFormat::Link.media_type());
    let url = escaped(url);
    format!(
        "<{url}>; rel=\"original\", <{base}/{url}>; rel=\"timegate\", <{map}>; rel=\"timemap\"; type=\"{media_type}\""
    )
}
