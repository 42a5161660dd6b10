//! The attributes of HTML that hold URLs, and how each spells them.

use std::borrow::Cow;
use std::ops::Range;

use warchain_common::text::starts_with;

use super::{ResourceKind, css};
use crate::article::Tag;

/// What an attribute's value is.
#[derive(Clone, Copy)]
pub enum UrlAttribute {
    Url(ResourceKind),
    Srcset,
    Style,
    Refresh,
    /// A whole page, in `srcdoc`.
    Document,
}

impl UrlAttribute {
    /// Calls `each` with the URLs in a value, which lies at `range` of `source`.
    pub fn find(self, source: &[u8], range: Range<usize>, mut each: impl FnMut(Range<usize>, ResourceKind)) {
        match self {
            Self::Url(kind) => each(range, kind),
            Self::Srcset => in_srcset(&source[..range.end], range.start, each),
            Self::Style => css::in_css(source, range, each),
            Self::Refresh => in_refresh(&source[range.clone()])
                .into_iter()
                .for_each(|start| each(range.start + start..range.end, ResourceKind::Link)),
            Self::Document => {}
        }
    }
}

/// What an attribute holds. The names are in lower case.
pub fn url_attribute(element: &[u8], tag: &Tag, attribute: &[u8]) -> Option<UrlAttribute> {
    Some(UrlAttribute::Url(match (attribute, element) {
        (b"href" | b"xlink:href", b"a" | b"area" | b"base") | (b"action", b"form") | (b"formaction", _) => {
            ResourceKind::Link
        }
        (b"href", b"link") if has_rel(tag, b"stylesheet") || tag.attribute_is("as", "style") => {
            ResourceKind::Style
        }
        (b"href", b"link") if has_rel(tag, b"modulepreload") || tag.attribute_is("as", "script") => {
            ResourceKind::Script
        }
        (b"href", b"link") if tag.attribute_is("as", "image") => ResourceKind::Image,
        (b"href", b"link") => ResourceKind::Other,
        (b"src" | b"href" | b"xlink:href", b"script") => ResourceKind::Script,
        (b"href" | b"xlink:href", b"image" | b"use" | b"feimage") => ResourceKind::Image,
        (b"src", b"iframe" | b"frame" | b"embed") | (b"data", b"object") => ResourceKind::Frame,
        (b"src", b"img" | b"input" | b"image") | (b"poster" | b"background", _) => ResourceKind::Image,
        (b"src", b"video" | b"audio" | b"source" | b"track" | b"bgsound") => ResourceKind::Other,
        (b"srcset" | b"imagesrcset", _) => return Some(UrlAttribute::Srcset),
        (b"style", _) => return Some(UrlAttribute::Style),
        (b"srcdoc", b"iframe") => return Some(UrlAttribute::Document),
        (b"content", b"meta") if tag.attribute_is("http-equiv", "refresh") => {
            return Some(UrlAttribute::Refresh);
        }
        _ => return None,
    }))
}

pub fn has_rel(tag: &Tag, word: &[u8]) -> bool {
    tag.attribute("rel")
        .is_some_and(|it| it.split(u8::is_ascii_whitespace).any(|it| it.eq_ignore_ascii_case(word)))
}

/// In a `srcset`, a URL runs to the next space, and may have commas of its own.
fn in_srcset(list: &[u8], mut at: usize, mut each: impl FnMut(Range<usize>, ResourceKind)) {
    let next = |from: usize, stops: fn(&u8) -> bool| {
        list[from..].iter().position(stops).map_or(list.len(), |it| from + it)
    };
    while at < list.len() {
        let start = next(at, |byte| !byte.is_ascii_whitespace() && *byte != b',');
        let end = next(start, u8::is_ascii_whitespace);
        let commas = list[start..end].iter().rev().take_while(|byte| **byte == b',').count();
        each(start..end - commas, ResourceKind::Image);
        at = if commas > 0 { end } else { next(end, |byte| *byte == b',') };
    }
}

/// Where the address starts in `5; url=ADDRESS`.
fn in_refresh(content: &[u8]) -> Option<usize> {
    let delay = content.iter().position(|byte| b";,".contains(byte))?;
    let mut target = content[delay + 1..].trim_ascii_start();
    if starts_with(target, "url") {
        target = target[3..].trim_ascii_start().strip_prefix(b"=").unwrap_or(target).trim_ascii_start();
    }
    Some(content.len() - target.len() + css::quote_at(target).len())
}

pub fn lowercase(name: &[u8]) -> Cow<'_, [u8]> {
    if name.iter().any(u8::is_ascii_uppercase) { name.to_ascii_lowercase().into() } else { name.into() }
}
