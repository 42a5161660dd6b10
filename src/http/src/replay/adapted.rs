//! Bodies that change in a few places only: JSONP under another callback, and XML with style sheets.

use warchain_common::Result;
use warchain_formats::archive::document::MAX_PAGE_BYTES;
use warchain_replay::rewrite::{Links, rewrite_xml};
use warchain_replay::{Address, Callback, Memento, Modifier, View};

use super::headers::{Sandbox, set_policy};
use super::path::CollectionSegment;
use super::request::ReplayRequest;
use crate::message::reply::Reply;

/// Sends the body if it is one of these, and returns whether it was.
pub(super) fn send(
    request: &ReplayRequest,
    view: &View,
    memento: &Memento,
    links: &Links,
    reply: &mut Reply,
) -> Result<bool> {
    let address = Address::parse(CollectionSegment::split(request.target()).1)?;
    let is_whole = memento.size() <= MAX_PAGE_BYTES && !matches!(memento.status, 204 | 206);
    if !is_whole || matches!(address.modifier(), Modifier::Identity | Modifier::BannerOnly) {
        return Ok(false);
    }
    let read = || {
        view.blocks.set_crawl(memento.row.crawl);
        memento.content.read_body(&view.blocks, MAX_PAGE_BYTES)
    };
    if let Some(callback) = Callback::between(&memento.capture.url, &address.url)
        && let Some(script) = callback.renamed_in(&read()?)
    {
        // Servers give JSONP any type, and the name in it now comes from the request.
        let is_label = |it: &&String| it.bytes().all(|byte| byte.is_ascii_graphic());
        let charset = memento.content.charset.as_ref().filter(is_label).map(|it| format!("; charset={it}"));
        reply.set("content-type", &format!("text/javascript{}", charset.unwrap_or_default()));
        set_policy(request, reply, Sandbox::Inert);
        reply.set_body(script);
        return Ok(true);
    }
    let media_type = memento.media_type().unwrap_or_default();
    let is_xml = (media_type.ends_with("xml") || media_type == "text/xsl") && !memento.may_be_html();
    // What a script fetches is data, and a browser loads nothing that an image names.
    if !is_xml || matches!(address.modifier(), Modifier::Part | Modifier::Script) {
        return Ok(false);
    }
    let Some(xml) = rewrite_in_its_encoding(&read()?, links, &request.origin) else { return Ok(false) };
    set_policy(request, reply, Sandbox::Inert);
    reply.set_body(xml);
    Ok(true)
}

/// How to read a code unit, and how to write one.
type Utf16Order = (fn([u8; 2]) -> u16, fn(u16) -> [u8; 2]);

/// The rewriter needs ASCII to be itself, which in UTF-16 it is not.
fn rewrite_in_its_encoding(xml: &[u8], links: &Links, origin: &str) -> Option<Vec<u8>> {
    let (decode, encode): Utf16Order = match xml {
        [0xff, 0xfe, ..] | [b'<', 0, ..] => (u16::from_le_bytes, u16::to_le_bytes),
        [0xfe, 0xff, ..] | [0, b'<', ..] => (u16::from_be_bytes, u16::to_be_bytes),
        _ => return rewrite_xml(xml, links, origin),
    };
    let text = String::from_utf16(&Vec::from_iter(xml.as_chunks().0.iter().copied().map(decode))).ok()?;
    let rewritten = String::from_utf8(rewrite_xml(text.as_bytes(), links, origin)?).ok()?;
    Some(rewritten.encode_utf16().flat_map(encode).collect())
}
