//! The style sheets of XML, and the addresses in an XSLT sheet. Everything else stays byte for byte.

use std::ops::Range;

use memchr::memmem;
use percent_encoding::utf8_percent_encode;
use warchain_formats::article::{Tag, Token, Tokenizer};
use warchain_formats::references::{ResourceKind, UrlAttribute, lowercase, url_attribute};

use super::{Edits, Links, UNSAFE_IN_MARKUP};

const INSTRUCTION: &[u8] = b"<?xml-stylesheet";
const XSLT_NAMESPACE: &[u8] = b"http://www.w3.org/1999/XSL/Transform";

/// Points a document's style sheets into the archive at `origin`. `None` if that changes nothing.
pub fn rewrite_xml(xml: &[u8], links: &Links, origin: &str) -> Option<Vec<u8>> {
    // Chromium fails on an XSLT import by a relative address with a colon in its path, as each memento's has.
    let origin = utf8_percent_encode(origin, UNSAFE_IN_MARKUP);
    let prefixes = links.prefixes.each_ref().map(|prefix| format!("{origin}{prefix}"));
    let imports = &Links { prefixes, base: links.base.clone() };
    let mut edits = Edits::new(xml);
    let root = rewrite_prolog(&mut edits, links);
    let mut is_xslt = None;
    for token in outside_cdata(xml, root).flat_map(|part| Tokenizer::within(xml, part)) {
        let (tag, content) = match token {
            Token::Start(tag) => (tag, None),
            Token::Raw(tag, content) => (tag, Some(content)),
            Token::Text(_) | Token::End(_) => continue,
        };
        let is_xslt =
            *is_xslt.get_or_insert_with(|| tag.attributes().any(|(_, value)| value == XSLT_NAMESPACE));
        let name = lowercase(tag.name.rsplit(|byte| *byte == b':').next().unwrap_or_default());
        let is_import = is_xslt && matches!(&*name, b"import" | b"include");
        rewrite_attributes(&mut edits, &name, &tag, is_xslt, if is_import { imports } else { links });
        if let (b"style", Some(content)) = (&*name, content) {
            links.redirect_all(&mut edits, content, UrlAttribute::Style);
        }
    }
    (!edits.output.is_empty()).then(|| edits.finish())
}

/// The tokenizer is for HTML, and would take the text of a CDATA section for tags.
fn outside_cdata(xml: &[u8], mut at: usize) -> impl Iterator<Item = Range<usize>> {
    let find =
        move |from: usize, mark: &[u8]| memmem::find(&xml[from..], mark).map_or(xml.len(), |it| from + it);
    std::iter::from_fn(move || {
        let (start, mut end) = (at, find(at, b"<![CDATA["));
        // A section in a `<style>` is a part of that sheet.
        while end < xml.len() && ends_with_style_tag(&xml[start..end]) {
            end = find(find(end, b"]]>"), b"<![CDATA[");
        }
        at = find(end, b"]]>");
        (start < xml.len()).then_some(start..end)
    })
}

fn ends_with_style_tag(xml: &[u8]) -> bool {
    memchr::memrchr(b'<', xml).is_some_and(|tag| xml[tag..].starts_with(b"<style"))
}

/// Rewrites the instructions before the root element, and returns where that starts.
pub(super) fn rewrite_prolog(edits: &mut Edits, links: &Links) -> usize {
    let (xml, mut at) = (edits.source, 0);
    while let Some(start) = memchr::memchr(b'<', &xml[at..]).map(|found| at + found) {
        let end: &[u8] = match &xml[start..] {
            [_, b'?', ..] => b"?>",
            [_, b'!', b'-', b'-', ..] => b"-->",
            [_, b'!', ..] => {
                at = start + declaration_length(&xml[start..]);
                continue;
            }
            _ => return start,
        };
        let Some(length) = memmem::find(&xml[start..], end) else { break };
        at = start + length + end.len();
        if xml[start..].strip_prefix(INSTRUCTION).and_then(<[u8]>::first).is_some_and(u8::is_ascii_whitespace)
            && let Some(href) = href_in(xml, start + INSTRUCTION.len()..start + length)
        {
            links.redirect(edits, href, ResourceKind::Style, b"/");
        }
    }
    xml.len()
}

/// Up to its end, or to the `[` before a document type's own declarations. Its quoted values may hold tags.
fn declaration_length(xml: &[u8]) -> usize {
    let mut quote = None;
    let ends = |byte: &u8| {
        match (quote, *byte) {
            (None, b'"' | b'\'') => quote = Some(*byte),
            (Some(open), close) if open == close => quote = None,
            _ => {}
        }
        quote.is_none() && b">[".contains(byte)
    };
    xml.iter().position(ends).map_or(xml.len(), |end| end + 1)
}

/// The value of `href` among an instruction's pseudo-attributes.
fn href_in(xml: &[u8], Range { mut start, end }: Range<usize>) -> Option<Range<usize>> {
    loop {
        let open = start + memchr::memchr2(b'"', b'\'', &xml[start..end])?;
        let close = open + 1 + memchr::memchr(xml[open], &xml[open + 1..end])?;
        if xml[start..open].trim_ascii().strip_suffix(b"=").map(<[u8]>::trim_ascii) == Some(&b"href"[..]) {
            return Some(open + 1..close);
        }
        start = close + 1;
    }
}

/// The links of other XML are data. Those of an XSLT sheet become the page that a reader sees.
fn rewrite_attributes(edits: &mut Edits, element: &[u8], tag: &Tag, is_xslt: bool, links: &Links) {
    for (name, value) in tag.attributes().filter(|(_, value)| !value.is_empty()) {
        let range = edits.range_of(value);
        // Other URLs may be computed, and are relative to the document and not to the sheet.
        let is_fixed = [&b"/"[..], b"http://", b"https://"].iter().any(|start| value.starts_with(start));
        match (element, name, url_attribute(element, tag, &lowercase(name))) {
            (b"import" | b"include", b"href", _) if is_xslt => {
                links.redirect(edits, range, ResourceKind::Style, b"/");
            }
            (.., Some(held)) if is_xslt && (is_fixed || matches!(held, UrlAttribute::Style)) => {
                links.redirect_all(edits, range, held);
            }
            (.., Some(held @ UrlAttribute::Url(ResourceKind::Style))) if !is_xslt => {
                links.redirect_all(edits, range, held);
            }
            _ => {}
        }
    }
}
