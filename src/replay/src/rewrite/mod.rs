//! Pointing a document's URLs into the archive.
//!
//! A URL gets a prefix and keeps its own bytes, so no document need be decoded and the browser
//! encodes each URL as it would have. What rewriting misses, the content security policy stops.

mod framing;
mod html;
mod script;
#[cfg(test)]
mod tests;
mod xml;

use std::ops::Range;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use warchain_common::Time;
use warchain_common::text::starts_with;
use warchain_formats::references::{ResourceKind, UrlAttribute, css_escape};
use warchain_formats::urlkey;

use crate::Variant;

pub use self::html::{Additions, rewrite_html};
pub use self::script::rewrite_script;
pub use self::xml::rewrite_xml;

/// What could end a URL in an attribute, a `srcset` or a style sheet.
const UNSAFE_IN_MARKUP: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'\'')
    .add(b'<')
    .add(b'>')
    .add(b'(')
    .add(b')')
    .add(b'\\')
    .add(b'&')
    .add(b'`');

/// The archive prefixes and the base URL for one document's links.
pub struct Links {
    /// For each [`ResourceKind`].
    prefixes: [String; 6],
    base: Base,
}

/// The URL that relative ones start from, safe to write anywhere.
#[derive(Clone)]
struct Base {
    /// With its colon.
    scheme: String,
    origin: String,
    path: String,
}

impl Base {
    fn of(url: &str) -> Self {
        let url = urlkey::canonical(url);
        let url =
            utf8_percent_encode(url.split('?').next().unwrap_or_default(), UNSAFE_IN_MARKUP).to_string();
        let (scheme, rest) = url.split_once("//").unwrap_or(("http:", &url));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Self { scheme: scheme.into(), origin: format!("{scheme}//{host}"), path: path.into() }
    }
}

impl Links {
    /// `collection` is a path, such as `/web`. Subresources use the variant `parts`, and links use `onward`.
    pub fn new(collection: &str, time: Time, [parts, onward]: [&Variant; 2], url: &str) -> Self {
        let (time, parts) = (time.to_digits(), parts.to_string());
        let prefix = |modifier| match modifier {
            "" => format!("{collection}/{time}{onward}/"),
            _ => format!("{collection}/{time}{modifier}{parts}/"),
        };
        Self { prefixes: ["", "if_", "im_", "cs_", "js_", "oe_"].map(prefix), base: Base::of(url) }
    }

    pub fn prefix(&self, used: ResourceKind) -> &str {
        &self.prefixes[used as usize]
    }

    /// Rewrites the URL at `range` of the document, in which each of `slashes` stands for `/`.
    fn redirect(&self, edits: &mut Edits, range: Range<usize>, used: ResourceKind, slashes: &[u8]) {
        let written = &edits.source[range.clone()];
        let (start, url) = (range.end - written.trim_ascii_start().len(), written.trim_ascii());
        let Base { scheme, origin, path } = &self.base;
        let is_slash = |byte: &u8| slashes.contains(byte);
        let (lead, dropped): ([&str; 2], _) = match url {
            [] | [b'#', ..] => return,
            [a, b, ..] if is_slash(a) && is_slash(b) => ([scheme, ""], 0),
            // Above the root, `..` would climb out of the site.
            [a, rest @ ..] if is_slash(a) => ([origin, "/"], 1 + resolve_dot_segments("/", rest).1),
            [b'?', ..] => ([origin, path], 0),
            _ if starts_with(url, "http:") || starts_with(url, "https:") => (["", ""], 0),
            _ if has_scheme(url) => return,
            _ => {
                let (folder, dropped) =
                    resolve_dot_segments(&path[..path.rfind('/').map_or(0, |at| at + 1)], url);
                ([origin, folder], dropped)
            }
        };
        edits.replace(start..start + dropped, &[self.prefix(used), lead[0], lead[1]]);
    }

    fn redirect_all(&self, edits: &mut Edits, range: Range<usize>, held: UrlAttribute) {
        held.find(edits.source, range, |url, used| match held {
            UrlAttribute::Style if edits.source[url.clone()].contains(&b'\\') => {
                let plain = with_plain_start(&edits.source[url.clone()]);
                let mut inner = Edits::new(&plain);
                self.redirect(&mut inner, 0..plain.len(), used, b"/");
                if !inner.output.is_empty() {
                    edits.replace(url, &[inner.finish()]);
                }
            }
            _ => self.redirect(edits, url, used, b"/\\"),
        });
    }

    fn rewritten(&self, value: &[u8], held: UrlAttribute) -> Vec<u8> {
        let mut edits = Edits::new(value);
        self.redirect_all(&mut edits, 0..value.len(), held);
        edits.finish()
    }

    pub fn refresh_header(&self, value: &[u8]) -> Vec<u8> {
        self.rewritten(value, UrlAttribute::Refresh)
    }
}

pub fn rewrite_css(css: &[u8], links: &Links) -> Vec<u8> {
    links.rewritten(css, UrlAttribute::Style)
}

/// A CSS URL with its start unescaped. Later escapes stay, so its string cannot end early in any charset.
fn with_plain_start(mut url: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let Some(first) = url.first().filter(|_| !matches!(plain.last(), Some(b'?' | b'#'))) {
        let (character, length) = css_escape(url).unwrap_or((Some(char::from(*first)), 1));
        match character {
            None => {}
            Some('\\') => plain.push(b'/'),
            Some(it) if it.is_ascii_whitespace() && plain.is_empty() => {}
            Some(it) if it.is_ascii_alphanumeric() || "/:.+-?#".contains(it) => plain.push(it as u8),
            Some(_) => break,
        }
        url = &url[length..];
    }
    [&plain, url].concat()
}

fn has_scheme(url: &[u8]) -> bool {
    let length = url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    url.get(length) == Some(&b':') && url[0].is_ascii_alphabetic()
}

/// Follows the `./` and `../` that start `url`. Returns the folder reached, and the bytes that they take.
fn resolve_dot_segments<'a>(mut folder: &'a str, url: &[u8]) -> (&'a str, usize) {
    let mut rest = url;
    loop {
        if let Some(after) = rest.strip_prefix(b"../").or((rest == b"..").then_some(b"")) {
            let inside = folder.strip_suffix('/').unwrap_or(folder);
            (folder, rest) = (inside.rfind('/').map_or("/", |at| &folder[..=at]), after);
        } else if let Some(after) = rest.strip_prefix(b"./") {
            rest = after;
        } else {
            return (folder, url.len() - rest.len());
        }
    }
}

/// A copy of a document, with changes made from its start to its end.
struct Edits<'a> {
    source: &'a [u8],
    output: Vec<u8>,
    copied: usize,
}

impl<'a> Edits<'a> {
    /// A page of nothing but links to a long base would otherwise grow a thousandfold.
    const MAX_GROWTH_BYTES: usize = 64 << 20;

    fn new(source: &'a [u8]) -> Self {
        Self { source, output: Vec::with_capacity(source.len() + source.len() / 2), copied: 0 }
    }

    fn replace(&mut self, range: Range<usize>, with: &[impl AsRef<[u8]>]) {
        if range.start < self.copied || self.output.len() > self.copied + Self::MAX_GROWTH_BYTES {
            return;
        }
        self.output.extend_from_slice(&self.source[self.copied..range.start]);
        with.iter().for_each(|piece| self.output.extend_from_slice(piece.as_ref()));
        self.copied = range.end;
    }

    /// Where a slice of the source lies in it.
    fn range_of(&self, part: &[u8]) -> Range<usize> {
        let start = part.as_ptr().addr() - self.source.as_ptr().addr();
        start..start + part.len()
    }

    fn finish(mut self) -> Vec<u8> {
        self.output.extend_from_slice(&self.source[self.copied..]);
        self.output
    }
}
