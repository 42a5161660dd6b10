//! Cuts HTML into tags and text, without copying or decoding anything.
//!
//! It follows the HTML standard's tokenizer for tags, attributes, comments and raw text. It is
//! faster than a general one because it jumps over scripts, drawings and menus with `memchr`.

use std::ops::Range;

use memchr::{memchr, memchr_iter};

use super::element::{Element, Layout};

/// A piece of a page. Ranges begin and end beside ASCII bytes, so they can slice a `str`.
pub enum Token<'a> {
    /// Text, with its character references as written.
    Text(Range<usize>),
    Start(Tag<'a>),
    End(Element),
    /// A whole element of `Layout::Raw`, and its content.
    Raw(Tag<'a>, Range<usize>),
}

pub struct Tag<'a> {
    pub element: Element,
    /// Its name as written.
    pub name: &'a [u8],
    /// What follows the name, up to and with the `>`.
    rest: &'a [u8],
}

impl<'a> Tag<'a> {
    /// The names and values of the attributes, as written.
    pub fn attributes(&self) -> Attributes<'a> {
        Attributes { rest: self.rest }
    }

    /// All that follows its name, up to and with the `>`.
    pub fn after_name(&self) -> &'a [u8] {
        self.rest
    }

    pub fn attribute(&self, wanted: &str) -> Option<&'a [u8]> {
        self.attributes()
            .find_map(|(name, value)| name.eq_ignore_ascii_case(wanted.as_bytes()).then_some(value))
    }

    /// Whether an attribute has this value, in any case.
    pub fn attribute_is(&self, name: &str, wanted: &str) -> bool {
        self.attribute(name).is_some_and(|value| value.trim_ascii().eq_ignore_ascii_case(wanted.as_bytes()))
    }

    /// Whether its content is no part of the page's text. A browser shows a shadow root's.
    pub fn is_opaque(&self) -> bool {
        let is_shadow_root =
            || self.name.eq_ignore_ascii_case(b"template") && self.attribute("shadowrootmode").is_some();
        self.element.layout == Layout::Opaque && !is_shadow_root()
    }

    pub fn closes_itself(&self) -> bool {
        self.rest.ends_with(b"/>")
    }
}

/// Iterates over a tag's attributes, and stops at its `>`.
pub struct Attributes<'a> {
    rest: &'a [u8],
}

impl<'a> Attributes<'a> {
    fn take_until(&mut self, stop: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().position(|&byte| stop(byte));
        self.take_bytes(length.unwrap_or(self.rest.len()))
    }

    fn take_bytes(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn take_value(&mut self) -> &'a [u8] {
        let [quote @ (b'"' | b'\''), quoted @ ..] = self.rest else {
            return self.take_until(|byte| byte == b'>' || byte.is_ascii_whitespace());
        };
        let length = memchr(*quote, quoted).unwrap_or(quoted.len());
        self.rest = quoted.get(length + 1..).unwrap_or_default();
        &quoted[..length]
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.take_until(|byte| byte != b'/' && !byte.is_ascii_whitespace());
        let [first, later @ ..] = self.rest else {
            return None;
        };
        if *first == b'>' {
            return None;
        }
        let length = later.iter().position(|&byte| byte == b'=' || ends_name(byte));
        let name = self.take_bytes(1 + length.unwrap_or(later.len()));
        let Some(value) = self.rest.trim_ascii_start().strip_prefix(b"=") else {
            return Some((name, &[]));
        };
        self.rest = value.trim_ascii_start();
        Some((name, self.take_value()))
    }
}

fn ends_name(byte: u8) -> bool {
    matches!(byte, b'>' | b'/') || byte.is_ascii_whitespace()
}

pub struct Tokenizer<'a> {
    html: &'a [u8],
    at: usize,
    /// Names for which a search ran to the end. Not searching again keeps the time linear.
    unclosed: Vec<&'a [u8]>,
}

impl<'a> Tokenizer<'a> {
    pub fn new(html: &'a [u8]) -> Self {
        Self::within(html, 0..html.len())
    }

    /// Reads a part of `html`. The tokens' ranges refer to the whole.
    pub fn within(html: &'a [u8], part: Range<usize>) -> Self {
        Self { html: &html[..part.end], at: part.start, unclosed: Vec::new() }
    }

    /// Jumps to the end tag that matches the start tag just read, and returns what lies between.
    /// Only tags of that name are counted. Without such an end tag it stays where it is.
    pub fn skip_content(&mut self, tag: &Tag<'a>) -> Option<Range<usize>> {
        let same_name = |name: &&[u8]| name.eq_ignore_ascii_case(tag.name);
        if tag.closes_itself() || self.unclosed.iter().any(same_name) {
            return None;
        }
        let mut depth = 1_usize;
        for (at, is_end) in tags_named(self.html, self.at, tag.name) {
            depth = if is_end { depth - 1 } else { depth + 1 };
            if depth == 0 {
                return Some(std::mem::replace(&mut self.at, at)..at);
            }
        }
        self.unclosed.push(tag.name);
        None
    }

    fn text(&mut self) -> Token<'a> {
        let start = self.at;
        let later = &self.html[start + 1..];
        self.at += 1 + memchr(b'<', later).unwrap_or(later.len());
        Token::Text(start..self.at)
    }

    /// Reads a tag from its name on. One that the page ends in is dropped.
    #[inline]
    fn tag(&mut self, name_at: usize) -> Option<Tag<'a>> {
        let mut attributes = Attributes { rest: &self.html[name_at..] };
        let name = attributes.take_until(ends_name);
        let after_name = attributes.rest;
        attributes.by_ref().for_each(drop);
        self.at = self.html.len();
        self.at -= attributes.rest.len().checked_sub(1)?;
        Some(Tag {
            element: Element::named(name),
            name,
            rest: &after_name[..after_name.len() + 1 - attributes.rest.len()],
        })
    }

    fn start_tag(&mut self) -> Option<Token<'a>> {
        let tag = self.tag(self.at + 1)?;
        // XHTML's `<script/>` would otherwise swallow the page.
        if tag.element.layout != Layout::Raw || tag.closes_itself() {
            return Some(Token::Start(tag));
        }
        let start = self.at;
        let end = tags_named(self.html, start, tag.name).find(|&(_, is_end)| is_end);
        self.at = end.map_or(self.html.len(), |(at, _)| at);
        Some(Token::Raw(tag, start..self.at))
    }

    fn skip_comment(&mut self) {
        let comment = &self.html[self.at + 2..];
        let ends_comment =
            |&at: &usize| comment[..at].ends_with(b"--") || (at > 4 && comment[..at].ends_with(b"--!"));
        let end = memchr_iter(b'>', comment).find(ends_comment);
        self.at += 2 + end.map_or(comment.len(), |at| at + 1);
    }
}

impl<'a> Iterator for Tokenizer<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            match &self.html[self.at..] {
                [] => return None,
                [b'<', b'a'..=b'z' | b'A'..=b'Z', ..] => return self.start_tag(),
                [b'<', b'/', b'a'..=b'z' | b'A'..=b'Z', ..] => {
                    return self.tag(self.at + 2).map(|tag| Token::End(tag.element));
                }
                [b'<', b'!', b'-', b'-', ..] => self.skip_comment(),
                rest @ [b'<', b'!' | b'?' | b'/', ..] => {
                    self.at += memchr(b'>', rest).map_or(rest.len(), |at| at + 1);
                }
                _ => return Some(self.text()),
            }
        }
    }
}

/// Finds each `<name` and `</name`: where it begins, and whether it is an end tag.
fn tags_named(html: &[u8], from: usize, name: &[u8]) -> impl Iterator<Item = (usize, bool)> {
    let html = &html[from..];
    // Scripts have few `<`. Menus have one every few bytes, and fewer of the letter `v`.
    let is_nav = name.eq_ignore_ascii_case(b"nav");
    let (lower, upper) = if is_nav { (b'v', b'V') } else { (b'<', b'<') };
    memchr::memchr2_iter(lower, upper, html).filter_map(move |hit| {
        let at = match &html[..hit] {
            _ if !is_nav => hit,
            [before @ .., b'<', _, _] | [before @ .., b'<', b'/', _, _] => before.len(),
            _ => return None,
        };
        let is_end = html.get(at + 1) == Some(&b'/');
        let tag = &html[at + 1 + usize::from(is_end)..];
        let (found, after) = tag.split_at_checked(name.len())?;
        (found.eq_ignore_ascii_case(name) && ends_name(*after.first()?)).then_some((from + at, is_end))
    })
}
