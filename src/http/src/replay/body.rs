//! A memento's body: rewritten if it is a page, a style sheet or a script, and otherwise streamed.

use std::borrow::Cow;
use std::io::{BufRead, Read};

use askama::Template;
use axum::http::{Method, StatusCode};
use encoding_rs::{Encoding, UTF_8};
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::document::MAX_PAGE_BYTES;
use warchain_formats::article;
use warchain_formats::warc::body::declared_codings;
use warchain_replay::rewrite::{Additions, Links, rewrite_css, rewrite_html, rewrite_script};
use warchain_replay::{Choice, Memento, Modifier, View, asked_range, escaped};

use super::headers::Sandbox;
use super::memento::caveat_names;
use super::{Collection, Reply, Visit, own};

pub(super) struct Shown<'a> {
    pub choice: &'a Choice,
    pub modifier: Modifier,
    pub collection: Collection<'a>,
    /// The time that its parts are wanted at.
    pub time: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Html,
    Css,
    Script,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<script src="{{ script }}" data-collection="{{ shown.collection.path() }}" data-time="{{ shown.time.to_digits() }}" data-variant="{{ shown.choice.variant }}" data-onward="{{ shown.choice.onward }}" data-url="{{ url }}" data-cid="{{ shown.choice.memento.row.cid }}" data-captured="{{ captured }}" data-cookies="{{ cookies }}" data-caveats="{{ caveats }}" data-interface="{{ interface }}"{% if has_banner %} data-banner=""{% endif %}></script>"#
)]
struct Script<'a> {
    script: &'a str,
    shown: &'a Shown<'a>,
    url: String,
    captured: &'a str,
    cookies: String,
    caveats: String,
    interface: &'a str,
    has_banner: bool,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<noscript><p style="margin:0;padding:8px 16px;font:14px/1.5 sans-serif;background:#17212b;color:#f2f5f8">Archived {{ captured }} <a style="color:#a8d1ff" href="{{ interface }}/capture/{{ cid }}">Check the proof</a></p></noscript>"#
)]
struct PlainBanner<'a> {
    captured: &'a str,
    interface: &'a str,
    cid: &'a warchain_store::Cid,
}

/// Stands in for what a frame cannot show, and tells the reading view what was meant.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html><html lang="en"><meta name="color-scheme" content="light dark"><title>{{ title }}</title>
<p style="margin:12vh 1rem;font:17px system-ui,sans-serif;text-align:center">{{ text }}</p>
<script data-cid="{{ cid }}" data-interface="{{ interface }}">const { dataset } = document.currentScript;
parent.postMessage({ warchain: "showing", cid: dataset.cid }, dataset.interface)</script>"#
)]
struct Unframed<'a> {
    title: &'a str,
    text: &'a str,
    interface: &'a str,
    cid: &'a warchain_store::Cid,
}

impl Visit {
    pub(super) fn send_body(
        &self,
        view: &View,
        shown: &Shown,
        links: Links,
        reply: &mut Reply,
    ) -> Result<()> {
        let memento = &shown.choice.memento;
        let declared = memento.fields.all("Content-Type").last().or_else(|| declared_type(memento));
        declared.iter().for_each(|declared| reply.set("content-type", declared));
        if memento.content.truncated {
            reply.set("warchain-truncated", "true");
        }
        if memento.content.correction.is_undecodable {
            let (codings, _) = declared_codings(&memento.content.response_fields(&view.blocks)?);
            reply.set("content-encoding", &codings.join(", "));
            return self.send_unchanged(view, memento, reply);
        }
        if memento.media_type() == Some("application/pdf") && shown.modifier == Modifier::Page {
            reply.set("vary", "accept-language, sec-fetch-dest");
            if self.header("sec-fetch-dest") == Some("iframe") {
                // Browsers show no PDF in a sandbox.
                self.send_stand_in(
                    "A PDF",
                    "This is a PDF, which cannot be shown in a frame.",
                    &memento.row.cid,
                    reply,
                );
                return Ok(());
            }
        }
        let Some(kind) = kind_of(memento, shown.modifier) else {
            return self.send_unchanged(view, memento, reply);
        };
        let mut body = Vec::with_capacity(memento.size() as usize);
        view.open_body(memento, 0)?
            .take(MAX_PAGE_BYTES)
            .read_to_end(&mut body)
            .map_err(Error::from_stream)?;
        if kind == Kind::Html && !article::is_html(memento.media_type(), &body) {
            return self.send_unchanged(view, memento, reply);
        }
        self.set_policy(reply, Sandbox::WithScripts);
        let body = match kind {
            Kind::Css => rewrite_css(&body, &links),
            Kind::Script => rewrite_script(&body, &links),
            Kind::Html => self.page(shown, &body, links, reply),
        };
        reply.set_body(body);
        Ok(())
    }

    pub(super) fn send_stand_in(
        &self,
        title: &str,
        text: &str,
        cid: &warchain_store::Cid,
        reply: &mut Reply,
    ) {
        self.set_policy(reply, Sandbox::WithScripts);
        reply.set("content-type", "text/html; charset=utf-8");
        reply.set_body(Unframed { title, text, interface: &self.interface, cid }.to_string());
    }

    fn page(&self, shown: &Shown, body: &[u8], links: Links, reply: &mut Reply) -> Vec<u8> {
        let Memento { capture, content, row, .. } = &shown.choice.memento;
        let label = capture.charset.as_deref().or(content.charset.as_deref());
        let (body, encoding) = match article::declared_encoding(body, label) {
            Some(wide) if !wide.is_ascii_compatible() => {
                (wide.decode(body).0.into_owned().into_bytes().into(), Some(UTF_8))
            }
            encoding => (Cow::from(body), encoding),
        };
        // What is added moves a `<meta charset>` beyond where browsers look for it.
        let charset =
            encoding.map(Encoding::name).map(|name| format!("; charset={}", name.to_ascii_lowercase()));
        let media_type =
            shown.choice.memento.media_type().filter(|it| it.ends_with("+xml")).unwrap_or("text/html");
        reply.set("content-type", &format!("{media_type}{}", charset.unwrap_or_default()));

        let (interface, has_banner) = (&self.interface, shown.modifier != Modifier::Frame);
        let captured = &capture.time.map(|time| time.whole_seconds().to_string()).unwrap_or_default();
        let cookies = shown.choice.cookies.iter().filter(|(name, value)| name.is_ascii() && value.is_ascii());
        let cookies = serde_json::json!(Vec::from_iter(cookies)).to_string();
        let (script, url, caveats) =
            (own::script_path(), escaped(&capture.url).to_string(), caveat_names(shown.choice));
        let first =
            &Script { script, shown, url, captured, cookies, caveats, interface, has_banner }.to_string();
        let in_body = has_banner.then(|| PlainBanner { captured, interface, cid: &row.cid }.to_string());
        let (in_body, is_all) = (&in_body.unwrap_or_default(), shown.modifier == Modifier::BannerOnly);
        rewrite_html(&body, links, Additions { first, in_body, is_all })
    }

    fn send_unchanged(&self, view: &View, memento: &Memento, reply: &mut Reply) -> Result<()> {
        // The type that is sent decides, since only that one reaches the browser.
        let is_pdf = reply.headers.get("content-type").is_some_and(|it| it == "application/pdf");
        self.set_policy(reply, if is_pdf { Sandbox::None } else { Sandbox::Inert });
        let mut range = 0..if memento.status == 204 { 0 } else { memento.size() };
        match (memento.status, &memento.content.body) {
            (200, Some(body)) => {
                let tag = format!("\"{}\"", body.sha256);
                reply.set("etag", &tag);
                reply.set("accept-ranges", "bytes");
                if self.header("if-none-match").is_some_and(|tags| tags.contains(&tag)) {
                    reply.status = StatusCode::NOT_MODIFIED;
                    return Ok(());
                }
                let is_current = self.header("if-range").is_none_or(|known| known == tag);
                if let Some(asked) =
                    self.header("range").filter(|_| is_current).and_then(|it| asked_range(it, body.size))
                {
                    range = asked;
                    reply.status = if range.is_empty() {
                        StatusCode::RANGE_NOT_SATISFIABLE
                    } else {
                        StatusCode::PARTIAL_CONTENT
                    };
                    let given = if range.is_empty() {
                        "*".into()
                    } else {
                        format!("{}-{}", range.start, range.end - 1)
                    };
                    reply.set("content-range", &format!("bytes {given}/{}", body.size));
                }
            }
            (206, _) => {
                memento.fields.get("Content-Range").iter().for_each(|it| reply.set("content-range", it));
                if let Some((held, size)) = memento.captured_range()
                    && let Some(asked) =
                        self.header("range").and_then(|it| asked_range(it, size.unwrap_or(held.end)))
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
        if self.head.method == Method::HEAD || length == 0 {
            return Ok(());
        }
        let mut body = view.open_body(memento, range.start)?.take(length);
        while let chunk @ [_, ..] = body.fill_buf().map_err(Error::from_stream)? {
            let written = chunk.len();
            reply.write(chunk)?;
            body.consume(written);
        }
        warchain_common::error::require(body.limit() == 0, "the capture misstates the length of its body")
    }
}

fn declared_type(memento: &Memento) -> Option<Cow<'_, str>> {
    let charset = memento.content.charset.as_ref().map(|charset| format!("; charset={charset}"));
    Some(format!("{}{}", memento.media_type()?, charset.unwrap_or_default()).into())
}

/// How the body is rewritten, if it is.
fn kind_of(memento: &Memento, modifier: Modifier) -> Option<Kind> {
    let media_type = memento.media_type().unwrap_or_default();
    let is_whole = memento.size() <= MAX_PAGE_BYTES && !matches!(memento.status, 204 | 206);
    let is_markup = memento.may_be_html() || media_type.ends_with("xml");
    match modifier {
        _ if !is_whole => None,
        Modifier::Identity => None,
        _ if media_type == "text/css" => Some(Kind::Css),
        _ if media_type.ends_with("script") => Some(Kind::Script),
        Modifier::Style if !is_markup => Some(Kind::Css),
        Modifier::Script if !is_markup => Some(Kind::Script),
        _ => (!modifier.is_part() && memento.may_be_html()).then_some(Kind::Html),
    }
}
