//! A memento's body: rewritten if it is a page, a style sheet or a script, and otherwise streamed.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use askama::Template;
use axum::http::{Method, StatusCode};
use encoding_rs::{Encoding, UTF_8};
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::archive::document::MAX_PAGE_BYTES;
use warchain_formats::article;
use warchain_formats::warc::body::declared_codings;
use warchain_replay::rewrite::{Additions, Links, rewrite_css, rewrite_html, rewrite_script};
use warchain_replay::{Caveat, Choice, Memento, Modifier, View, escaped, requested_range};
use warchain_store::Cid;

use super::headers::{Sandbox, set_policy};
use super::path::CollectionSegment;
use super::request::ReplayRequest;
use super::script::script_path;
use crate::error::HttpError;
use crate::message::reply::Reply;

pub(super) struct Rendering<'a> {
    pub choice: &'a Choice,
    pub modifier: Modifier,
    pub collection: CollectionSegment<'a>,
    /// The time at which the page's resources are looked up.
    pub time: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Rewriter {
    Html,
    Css,
    Script,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<script src="{{ script }}" data-collection="{{ rendering.collection.path() }}" data-time="{{ rendering.time.to_digits() }}" data-variant="{{ rendering.choice.variant }}" data-onward="{{ rendering.choice.onward }}" data-url="{{ url }}" data-cid="{{ rendering.choice.memento.row.cid }}" data-captured="{{ captured }}" data-cookies="{{ cookies }}" data-caveats="{{ caveats }}" data-interface="{{ interface }}"{% if has_banner %} data-banner=""{% endif %}{% if maps_imports %} data-map-imports=""{% endif %}></script>"#
)]
struct ScriptTag<'a> {
    script: &'a str,
    rendering: &'a Rendering<'a>,
    url: String,
    captured: &'a str,
    cookies: String,
    caveats: String,
    interface: &'a str,
    has_banner: bool,
    maps_imports: bool,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<noscript><p style="margin:0;padding:8px 16px;font:14px/1.5 sans-serif;background:#17212b;color:#f2f5f8">Archived {{ captured }} <a style="color:#a8d1ff" href="{{ interface }}/capture/{{ cid }}">Check the proof</a></p></noscript>"#
)]
struct PlainBanner<'a> {
    captured: &'a str,
    interface: &'a str,
    cid: &'a Cid,
}

/// Replaces what a frame cannot show, and tells the reading view which capture that is.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html><html lang="en"><meta name="color-scheme" content="light dark"><title>{{ title }}</title>
<p style="margin:12vh 1rem;font:17px system-ui,sans-serif;text-align:center">{{ text }}</p>
<script data-cid="{{ cid }}" data-interface="{{ interface }}">const { dataset } = document.currentScript;
parent.postMessage({ warchain: "showing", cid: dataset.cid }, dataset.interface)</script>"#
)]
struct Placeholder<'a> {
    title: &'a str,
    text: &'a str,
    interface: &'a str,
    cid: &'a Cid,
}

pub(super) fn send_body(
    request: &ReplayRequest,
    view: &View,
    rendering: &Rendering,
    links: Links,
    reply: &mut Reply,
) -> Result<()> {
    let memento = &rendering.choice.memento;
    let declared = memento.fields.all("Content-Type").last().or_else(|| declared_type(memento));
    declared.iter().for_each(|declared| reply.set("content-type", declared));
    if memento.content.truncated {
        reply.set("warchain-truncated", "true");
    }
    if memento.content.correction.is_undecodable {
        let (codings, _) = declared_codings(&memento.content.response_fields(&view.blocks)?);
        reply.set("content-encoding", &codings.join(", "));
        return send_unchanged(request, view, memento, reply);
    }
    if memento.media_type() == Some("application/pdf") && rendering.modifier == Modifier::Page {
        reply.set("vary", "accept-language, sec-fetch-dest");
        if request.header("sec-fetch-dest") == Some("iframe") {
            // Browsers show no PDF in a sandbox.
            send_placeholder(
                request,
                "A PDF",
                "This is a PDF, which cannot be shown in a frame.",
                &memento.row.cid,
                reply,
            );
            return Ok(());
        }
    }
    if super::adapted::send(request, view, memento, &links, reply)? {
        return Ok(());
    }
    let Some(rewriter) = rewriter_for(memento, rendering.modifier) else {
        return send_unchanged(request, view, memento, reply);
    };
    let mut body = Vec::with_capacity(memento.size() as usize);
    view.open_body(memento, 0)?.take(MAX_PAGE_BYTES).read_to_end(&mut body).map_err(Error::from_stream)?;
    if rewriter == Rewriter::Html && !article::is_html(memento.media_type(), &body) {
        return send_unchanged(request, view, memento, reply);
    }
    set_policy(request, reply, Sandbox::WithScripts);
    let body = match rewriter {
        Rewriter::Css => rewrite_css(&body, &links),
        Rewriter::Script => rewrite_script(&body, &links),
        Rewriter::Html => rewrite_page(request, rendering, &body, links, reply),
    };
    reply.set_body(body);
    Ok(())
}

pub(super) fn send_placeholder(
    request: &ReplayRequest,
    title: &str,
    text: &str,
    cid: &Cid,
    reply: &mut Reply,
) {
    set_policy(request, reply, Sandbox::WithScripts);
    reply.set("content-type", "text/html; charset=utf-8");
    reply.set_body(Placeholder { title, text, interface: &request.interface, cid }.to_string());
}

fn rewrite_page(
    request: &ReplayRequest,
    rendering: &Rendering,
    body: &[u8],
    links: Links,
    reply: &mut Reply,
) -> Vec<u8> {
    let Memento { capture, content, row, .. } = &rendering.choice.memento;
    let label = capture.charset.as_deref().or(content.charset.as_deref());
    let (body, encoding) = match article::declared_encoding(body, label) {
        Some(wide) if !wide.is_ascii_compatible() => {
            (wide.decode(body).0.into_owned().into_bytes().into(), Some(UTF_8))
        }
        encoding => (Cow::from(body), encoding),
    };
    // The added script moves a `<meta charset>` beyond where browsers look for it.
    let charset = encoding.map(Encoding::name).map(|name| format!("; charset={}", name.to_ascii_lowercase()));
    let media_type =
        rendering.choice.memento.media_type().filter(|it| it.ends_with("+xml")).unwrap_or("text/html");
    reply.set("content-type", &format!("{media_type}{}", charset.unwrap_or_default()));

    // Some browsers take only the first import map, which must then be the page's own.
    let maps_imports = request.login.is_keyed() && !body.windows(9).any(|it| it == b"importmap");
    let (first, captured) = (&script_tag(request, rendering, maps_imports), &captured_at(rendering.choice));
    let in_body = (rendering.modifier != Modifier::Frame)
        .then(|| PlainBanner { captured, interface: &request.interface, cid: &row.cid }.to_string());
    let (in_body, is_all) = (&in_body.unwrap_or_default(), rendering.modifier == Modifier::BannerOnly);
    rewrite_html(&body, links, Additions { first, in_body, skip_rewriting: is_all })
}

/// The element that loads the archive's script, and tells it what the page is.
pub(super) fn script_tag(request: &ReplayRequest, rendering: &Rendering, maps_imports: bool) -> String {
    let choice = rendering.choice;
    let cookies = choice.cookies.iter().filter(|(name, value)| name.is_ascii() && value.is_ascii());
    ScriptTag {
        script: script_path(),
        rendering,
        url: escaped(&choice.memento.capture.url).to_string(),
        captured: &captured_at(choice),
        cookies: serde_json::json!(Vec::from_iter(cookies)).to_string(),
        caveats: caveat_names(choice),
        interface: &request.interface,
        has_banner: rendering.modifier != Modifier::Frame,
        maps_imports,
    }
    .to_string()
}

fn captured_at(choice: &Choice) -> String {
    choice.memento.capture.time.map(|time| time.whole_seconds().to_string()).unwrap_or_default()
}

fn send_unchanged(request: &ReplayRequest, view: &View, memento: &Memento, reply: &mut Reply) -> Result<()> {
    // The type that is sent decides, since only that one reaches the browser.
    let is_pdf = reply.headers.get("content-type").is_some_and(|it| it == "application/pdf");
    set_policy(request, reply, if is_pdf { Sandbox::None } else { Sandbox::Inert });
    let mut range = 0..if memento.status == 204 { 0 } else { memento.size() };
    match (memento.status, &memento.content.body) {
        (200, Some(body)) => {
            let tag = format!("\"{}\"", body.sha256);
            reply.set("etag", &tag);
            reply.set("accept-ranges", "bytes");
            if request.header("if-none-match").is_some_and(|tags| tags.contains(&tag)) {
                reply.status = StatusCode::NOT_MODIFIED;
                return Ok(());
            }
            let is_current = request.header("if-range").is_none_or(|known| known == tag);
            if let Some(asked) =
                request.header("range").filter(|_| is_current).and_then(|it| requested_range(it, body.size))
            {
                range = asked;
                reply.set_range(&range, body.size);
            }
        }
        (206, _) => {
            memento.fields.get("Content-Range").iter().for_each(|it| reply.set("content-range", it));
            if let Some((held, size)) = memento.captured_range()
                && let Some(asked) =
                    request.header("range").and_then(|it| requested_range(it, size.unwrap_or(held.end)))
                && held.contains(&asked.start)
                && !asked.is_empty()
            {
                let (end, size) = (asked.end.min(held.end), size.map_or("*".into(), |it| it.to_string()));
                reply.set("content-range", &format!("bytes {}-{}/{size}", asked.start, end - 1));
                range = asked.start - held.start..end - held.start;
            }
        }
        _ => {}
    }
    let length = range.end.saturating_sub(range.start);
    reply.set("content-length", &length.to_string());
    if request.head.method == Method::HEAD || length == 0 {
        return Ok(());
    }
    let mut body = view.open_body(memento, range.start)?.take(length);
    while let chunk @ [_, ..] = body.fill_buf().map_err(Error::from_stream)? {
        let written = chunk.len();
        reply.write(chunk)?;
        body.consume(written);
    }
    HttpError::WrongBodyLength.unless(body.limit() == 0, "the capture misstates the length of its body")
}

fn declared_type(memento: &Memento) -> Option<Cow<'_, str>> {
    let charset = memento.content.charset.as_ref().map(|charset| format!("; charset={charset}"));
    Some(format!("{}{}", memento.media_type()?, charset.unwrap_or_default()).into())
}

pub(super) fn may_rewrite_as_page(memento: &Memento) -> bool {
    rewriter_for(memento, Modifier::Page) == Some(Rewriter::Html)
}

/// How the body is rewritten, if it is.
fn rewriter_for(memento: &Memento, modifier: Modifier) -> Option<Rewriter> {
    let media_type = memento.media_type().unwrap_or_default();
    let is_whole = memento.size() <= MAX_PAGE_BYTES && !matches!(memento.status, 204 | 206);
    let is_markup = memento.may_be_html() || media_type.ends_with("xml");
    match modifier {
        _ if !is_whole => None,
        Modifier::Identity => None,
        _ if media_type == "text/css" => Some(Rewriter::Css),
        _ if media_type.ends_with("script") => Some(Rewriter::Script),
        Modifier::Style if !is_markup => Some(Rewriter::Css),
        Modifier::Script if !is_markup => Some(Rewriter::Script),
        _ => (!modifier.is_part() && memento.may_be_html()).then_some(Rewriter::Html),
    }
}

pub(super) fn caveat_names(choice: &Choice) -> String {
    let name = |caveat: &Caveat| match caveat {
        Caveat::OtherVariant => "other-variant",
        Caveat::FarOff => "far-off",
        Caveat::Approximate => "approximate",
    };
    Vec::from_iter(choice.caveats.iter().map(name)).join(", ")
}
