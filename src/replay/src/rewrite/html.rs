//! URLs in HTML. Everything else stays byte for byte.

use std::borrow::Cow;
use std::ops::Range;

use warchain_formats::article::{Tag, Token, Tokenizer};
use warchain_formats::references::{UrlAttribute, lowercase, url_attribute};
use warchain_formats::urlkey;

use super::{Base, Edits, Links, script};

/// Prefix that disables an attribute which would break replay or reach the live web.
const DISABLED_PREFIX: &str = "data-archived-";
/// How deep nested `srcdoc` attributes are rewritten.
const MAX_NESTING: usize = 3;

/// Markup to add, in ASCII.
#[derive(Clone, Copy)]
pub struct Additions<'a> {
    /// Before any of the page's scripts.
    pub first: &'a str,
    /// At the start of the body.
    pub in_body: &'a str,
    pub skip_rewriting: bool,
}

pub fn rewrite_html(html: &[u8], links: Links, additions: Additions) -> Vec<u8> {
    Page { edits: Edits::new(html), links, additions, nesting: 0, has_base: false }.rewrite()
}

struct Page<'a> {
    edits: Edits<'a>,
    links: Links,
    additions: Additions<'a>,
    nesting: usize,
    has_base: bool,
}

impl Page<'_> {
    fn rewrite(mut self) -> Vec<u8> {
        let (mut first, mut in_body) = (Some(self.additions.first), Some(self.additions.in_body));
        if !self.additions.skip_rewriting {
            // XHTML may name its style sheets as any XML does.
            super::xml::rewrite_prolog(&mut self.edits, &self.links);
        }
        for token in Tokenizer::new(self.edits.source) {
            let (tag, content) = match token {
                Token::Start(tag) => (tag, None),
                Token::Raw(tag, content) => (tag, Some(content)),
                Token::Text(_) | Token::End(_) => continue,
            };
            let (name, whole) =
                (lowercase(tag.name), self.edits.range_of(tag.name).start - 1..self.end_of(&tag));
            if first.is_some() && !matches!(&*name, b"html" | b"head") {
                self.edits.replace(whole.start..whole.start, first.take().as_slice());
            }
            if !self.additions.skip_rewriting {
                self.attributes(&name, &tag);
                content.into_iter().for_each(|content| self.content(&name, &tag, content));
            }
            match &*name {
                b"head" => self.edits.replace(whole.end..whole.end, first.take().as_slice()),
                b"body" => self.edits.replace(whole.end..whole.end, in_body.take().as_slice()),
                _ => {}
            }
        }
        let end = self.edits.source.len();
        self.edits.replace(end..end, first.as_slice());
        self.edits.finish()
    }

    fn end_of(&self, tag: &Tag) -> usize {
        self.edits.range_of(tag.after_name()).end
    }

    fn content(&mut self, name: &[u8], tag: &Tag, content: Range<usize>) {
        let Self { edits, links, .. } = self;
        match (name, tag.attribute("type").map(|it| lowercase(it.trim_ascii())).as_deref()) {
            (b"style", _) => links.redirect_all(edits, content, UrlAttribute::Style),
            (b"script", Some(b"importmap")) => script::rewrite_within(edits, content, links, |_| true),
            (b"script", None | Some(b"" | b"module" | b"text/javascript" | b"application/javascript")) => {
                script::rewrite_within(edits, content, links, script::is_imported);
            }
            _ => {}
        }
    }

    fn attributes(&mut self, element: &[u8], tag: &Tag) {
        for (name, value) in tag.attributes().filter(|(_, value)| !value.is_empty()) {
            let (attribute, range) = (lowercase(name), self.edits.range_of(value));
            match url_attribute(element, tag, &attribute) {
                None if must_be_disabled(element, tag, &attribute) => {
                    let at = self.edits.range_of(name).start;
                    self.edits.replace(at..at, &[DISABLED_PREFIX]);
                }
                None => {}
                Some(UrlAttribute::Document) => self.inner_document(range),
                Some(held) => match without_needless_references(value) {
                    Cow::Borrowed(_) => self.links.redirect_all(&mut self.edits, range, held),
                    Cow::Owned(plain) => self.edits.replace(range, &[self.links.rewritten(&plain, held)]),
                },
            }
            if element == b"base" && name.eq_ignore_ascii_case(b"href") && !self.has_base {
                let Base { origin, path, .. } = &self.links.base;
                let named = without_needless_references(value);
                let base = urlkey::resolve(&format!("{origin}{path}"), &String::from_utf8_lossy(&named));
                (self.links.base, self.has_base) = (Base::of(&base), true);
            }
        }
    }

    /// A `srcdoc` is HTML, written with references.
    fn inner_document(&mut self, range: Range<usize>) {
        const REFERENCES: [(&str, &str); 5] =
            [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
        let is_quoted = matches!(self.edits.source[range.start - 1], b'"' | b'\'');
        let written = str::from_utf8(&self.edits.source[range.clone()]);
        let Some(written) = written.ok().filter(|_| is_quoted && self.nesting < MAX_NESTING) else { return };
        let html = REFERENCES
            .iter()
            .rev()
            .fold(written.to_owned(), |text, (plain, escaped)| text.replace(escaped, plain));
        let links = Links { prefixes: self.links.prefixes.clone(), base: self.links.base.clone() };
        let additions = Additions { in_body: "", ..self.additions };
        let (edits, nesting) = (Edits::new(html.as_bytes()), self.nesting + 1);
        let inner = Page { edits, links, additions, nesting, has_base: false };
        let html = String::from_utf8_lossy(&inner.rewrite()).into_owned();
        let escaped = REFERENCES.iter().fold(html, |text, (plain, escaped)| text.replace(plain, escaped));
        self.edits.replace(range, &[escaped]);
    }
}

fn must_be_disabled(element: &[u8], tag: &Tag, attribute: &[u8]) -> bool {
    match (attribute, element) {
        (b"http-equiv", b"meta") => tag.attribute_is("http-equiv", "content-security-policy"),
        (b"name", b"meta") => tag.attribute_is("name", "referrer"),
        _ => matches!(attribute, b"integrity" | b"referrerpolicy" | b"ping" | b"manifest"),
    }
}

/// Some escapers write `/` and `:` as numeric references, which would hide how a URL starts.
fn without_needless_references(value: &[u8]) -> Cow<'_, [u8]> {
    let reference = |rest: &[u8]| {
        let end = rest.iter().take(12).position(|byte| *byte == b';')?;
        let number = str::from_utf8(rest[..end].strip_prefix(b"&#")?).ok()?;
        let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
        let byte = u8::from_str_radix(digits, radix).ok()?;
        (byte.is_ascii_alphanumeric() || b"/:.?#(),".contains(&byte)).then_some((byte, end + 1))
    };
    let mut edits = None;
    for at in memchr::memchr_iter(b'&', value) {
        if let Some((byte, length)) = reference(&value[at..]) {
            edits.get_or_insert_with(|| Edits::new(value)).replace(at..at + length, &[[byte]]);
        }
    }
    edits.map_or(value.into(), |edits: Edits| edits.finish().into())
}
