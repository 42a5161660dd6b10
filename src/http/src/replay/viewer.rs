//! The page that shows a capture which is not a page itself, in the reading view.
//!
//! A browser's own display of an image or a text runs no script, so it could not tell the view what it shows.

use askama::Template;
use warchain_common::Result;
use warchain_formats::article;
use warchain_replay::{Address, Choice, Memento, Modifier, View};

use super::body::{Rendering, may_rewrite_as_page, script_tag};
use super::headers::{Sandbox, set_policy};
use super::path::CollectionSegment;
use super::request::ReplayRequest;
use crate::failure::Outcome;
use crate::message::file_name::CaptureName;
use crate::message::reply::Reply;

/// A longer text is streamed into a frame.
const MAX_TEXT_BYTES: u64 = 2 << 20;
/// Enough to tell a page from a file, and to find the style sheet of XML.
const START_BYTES: u64 = 4 << 10;
/// The subtypes that browsers draw.
const IMAGES: [&str; 12] = [
    "apng",
    "avif",
    "bmp",
    "gif",
    "jpeg",
    "jpg",
    "pjpeg",
    "png",
    "svg+xml",
    "vnd.microsoft.icon",
    "webp",
    "x-icon",
];
/// The subtypes of `text` that are meant for another program.
const DATA_TEXTS: [&str; 8] =
    ["calendar", "comma-separated-values", "csv", "rtf", "tab-separated-values", "vcard", "x-csv", "x-vcard"];

pub(super) enum Form {
    Image,
    Audio,
    Video,
    Text(String),
    /// What the browser displays by itself, in an inner frame.
    Document,
    Pdf,
    File,
    Empty,
    /// One that leads to no capture, with its target.
    Redirect(String),
}

impl Form {
    /// `None` for a page, which is replayed as it is.
    pub fn of(view: &View, memento: &Memento) -> Result<Option<Self>> {
        if let Some(target) = memento.redirect() {
            return Ok(Some(Self::Redirect(target)));
        }
        if memento.size() == 0 || matches!(memento.status, 204 | 205) {
            return Ok(Some(Self::Empty));
        }
        if memento.content.correction.is_undecodable {
            return Ok(Some(Self::File));
        }
        let read = |limit| {
            view.blocks.set_crawl(memento.row.crawl);
            memento.content.read_body(&view.blocks, limit)
        };
        let (start, media_type) = (read(START_BYTES)?, memento.media_type());
        let is_attachment = (memento.fields.get("Content-Disposition"))
            .is_some_and(|it| warchain_common::text::starts_with(&*it, "attachment"));
        let is_html = article::is_html(media_type, &start);
        let (kind, subtype) = media_type.and_then(|it| it.split_once('/')).unwrap_or_default();
        let is_xml = subtype == "xml" || subtype.ends_with("+xml");
        let is_text = (kind == "text" && !DATA_TEXTS.contains(&subtype))
            || is_xml
            || subtype.ends_with("json")
            || subtype.ends_with("javascript");
        let has_style_sheet = is_xml && String::from_utf8_lossy(&start).contains("<?xml-stylesheet");
        Ok(Some(match kind {
            "image" if IMAGES.contains(&subtype) => Self::Image,
            "audio" => Self::Audio,
            "video" => Self::Video,
            _ if subtype == "pdf" => Self::Pdf,
            _ if is_attachment || !(is_html || is_text) => Self::File,
            _ if is_html && may_rewrite_as_page(memento) => return Ok(None),
            _ if is_html || has_style_sheet || memento.size() > MAX_TEXT_BYTES => Self::Document,
            _ => {
                let charset = memento.capture.charset.as_deref().or(memento.content.charset.as_deref());
                Self::Text(article::decode_plain(&read(MAX_TEXT_BYTES)?, charset).into_owned())
            }
        }))
    }
}

/// It takes the capture's own address, from which the archive's script learns where it is.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>{{ name }}</title>
<script data-address="{{ address }}">history.replaceState(null, "", document.currentScript.dataset.address)</script>
{{ script|safe }}
<style>
body { margin: 0; font: 1.05rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
img, audio, video { display: block; max-width: 100%; margin: auto }
audio { margin-top: 12vh }
video { max-height: 100vh }
pre { margin: 1rem; font-size: 0.9rem; white-space: pre-wrap }
iframe { display: block; width: 100%; height: 100vh; border: 0 }
main { max-width: 40rem; margin: 12vh auto; padding: 0 1rem; text-align: center }
a { display: inline-block; padding: 0.7rem 1.2rem; border-radius: 4px; background: #1f4e79; color: #fff }
</style>
{% match form %}
{% when Form::Image %}<img src="{{ part }}" alt="{{ name }}">
{% when Form::Audio %}<audio src="{{ part }}" controls></audio>
{% when Form::Video %}<video src="{{ part }}" controls></video>
{% when Form::Text(text) %}<pre dir="auto">
{{ text }}</pre>
{% when Form::Document %}<iframe src="{{ framed }}" title="{{ name }}"></iframe>
{% when Form::Pdf %}<main><h1><bdi>{{ name }}</bdi></h1>
<p>This is a PDF, which cannot be shown in a frame. The bar above can open it.
<p><a href="{{ unchanged }}" download="{{ name }}">Save the file</a></main>
{% when Form::File %}<main><h1><bdi>{{ name }}</bdi></h1>
<p>This file is archived. Save it to open it.
<p><a href="{{ unchanged }}" download="{{ name }}">Save the file</a></main>
<script data-interface="{{ interface }}">parent.postMessage({ warchain: "file" }, document.currentScript.dataset.interface)</script>
{% when Form::Empty %}<main><p>The site sent no content for this address.</main>
{% when Form::Redirect(target) %}<main><h1>A redirect</h1>
<p>The site sent its readers on to <bdi>{{ target }}</bdi>. That leads to no page in this archive.</main>
{% endmatch %}"#
)]
struct Viewer<'a> {
    form: Form,
    name: String,
    script: String,
    interface: &'a str,
    address: String,
    part: String,
    framed: String,
    unchanged: String,
}

pub(super) fn send_viewer(
    request: &ReplayRequest,
    collection: CollectionSegment,
    address: &Address,
    choice: &Choice,
    form: Form,
    reply: &mut Reply,
) -> Outcome {
    let (memento, modifier) = (&choice.memento, Modifier::Frame);
    let path = |modifier| format!("{}/{}", collection.path(), address.clone().with_modifier(modifier));
    let disposition = memento.fields.get("Content-Disposition");
    let name = CaptureName {
        url: &memento.capture.url,
        media_type: memento.media_type(),
        title: None,
        disposition: disposition.as_deref(),
    };
    let viewer = Viewer {
        form,
        name: name.of_body(),
        script: script_tag(
            request,
            &Rendering { choice, modifier, collection, time: memento.row.time },
            false,
        ),
        interface: &request.interface,
        address: path(Modifier::Page),
        part: path(Modifier::Part),
        framed: path(Modifier::Frame),
        unchanged: path(Modifier::Identity),
    };
    set_policy(request, reply, Sandbox::WithScripts);
    reply.set("content-type", "text/html; charset=utf-8");
    reply.set_body(viewer.to_string());
    Ok(())
}
