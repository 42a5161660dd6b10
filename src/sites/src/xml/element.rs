//! One element with its checksum. Whatever XML would need an entity for is percent-encoded, so none is used.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use quick_xml::events::{BytesStart, Event};
use warchain_common::Digest;

const IN_TEXT: &AsciiSet = &CONTROLS.add(b'%').add(b'<').add(b'>').add(b'&');
const IN_ATTRIBUTES: &AsciiSet = &IN_TEXT.add(b'"');
const CHECK: &str = "check";
const CHECK_BYTES: usize = 16;
/// A table's indexes have parts, and nothing lies deeper.
const MAX_DEPTH: usize = 3;
/// More than any table has columns, or any row has pieces.
const MAX_CHILDREN: usize = 100_000;

type Name = Cow<'static, str>;

/// Its attributes and text are as they are written.
#[derive(Default)]
pub(crate) struct Element {
    pub name: Name,
    attributes: Vec<(Name, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

/// How an element is laid out. None changes its checksum.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    OneLine,
    /// On one line, with the attributes by name, since XML tools may reorder them.
    Canonical,
    ChildOnEachLine,
    /// Only the start tag. The content is written separately, and has its own hash.
    StartTag,
}

impl Element {
    pub fn new(name: &'static str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn with_bytes(mut self, name: &'static str, value: &[u8]) -> Self {
        self.attributes.push((name.into(), percent_encode(value, IN_ATTRIBUTES).to_string()));
        self
    }

    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        self.with_bytes(name, value.to_string().as_bytes())
    }

    pub fn with_optional(self, name: &'static str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |element, value| element.with(name, value))
    }

    pub fn with_text(self, text: &[u8]) -> Self {
        Self { text: percent_encode(text, IN_TEXT).to_string(), ..self }
    }

    pub fn with_children(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        let (_, value) = self.attributes.iter().find(|(it, _)| it == name)?;
        Some(percent_decode_str(value).collect())
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        String::from_utf8(self.bytes(name)?).ok()?.parse().ok()
    }

    pub fn plain_text(&self) -> Option<String> {
        Some(percent_decode_str(&self.text).decode_utf8().ok()?.into_owned())
    }

    pub fn all<T>(&self, name: &str, read: impl Fn(&Self) -> Option<T>) -> Option<Vec<T>> {
        self.children.iter().filter(|it| it.name == name).map(read).collect()
    }

    /// The checksum of the element's canonical form.
    fn checksum(&self) -> String {
        let mut line = String::new();
        self.push_to(&mut line, Layout::Canonical);
        hex::encode(&Digest::of(line.as_bytes()).0[..CHECK_BYTES])
    }

    /// Serialises it with its checksum and a line feed.
    pub fn with_checksum(mut self, layout: Layout) -> String {
        self.attributes.push((CHECK.into(), self.checksum()));
        let mut text = String::new();
        self.push_to(&mut text, layout);
        text + "\n"
    }

    /// Removes the checksum attribute. `None` if that does not match.
    pub fn verified(mut self) -> Option<Self> {
        let (_, check) = self.attributes.remove(self.attributes.iter().position(|(name, _)| name == CHECK)?);
        // A fuzzer could never get past a checksum.
        (cfg!(fuzzing) || check == self.checksum()).then_some(self)
    }

    fn push_to(&self, text: &mut String, layout: Layout) {
        text.extend(["<", &self.name]);
        let mut attributes = Vec::from_iter(&self.attributes);
        if layout == Layout::Canonical {
            attributes.sort();
        }
        attributes.iter().for_each(|(name, value)| text.extend([" ", name, "=\"", value, "\""]));
        if layout == Layout::StartTag || (self.children.is_empty() && self.text.is_empty()) {
            return text.push_str(if layout == Layout::StartTag { ">" } else { "/>" });
        }
        let (before_child, before_end) =
            if layout == Layout::ChildOnEachLine { ("\n  ", "\n") } else { ("", "") };
        text.extend([">", &self.text]);
        for child in &self.children {
            text.push_str(before_child);
            child.push_to(text, if layout == Layout::Canonical { layout } else { Layout::OneLine });
        }
        text.extend([before_end, "</", &self.name, ">"]);
    }

    /// Reads the element, or only the start tag, that `piece` begins with, and returns what follows.
    pub fn parse(piece: &[u8], is_start_tag: bool) -> Option<(Self, &[u8])> {
        let mut reader = quick_xml::Reader::from_str(piece.utf8_chunks().next()?.valid());
        let mut open = Vec::<Self>::new();
        loop {
            let mut closed = match reader.read_event().ok()? {
                Event::Start(tag) if !is_start_tag && open.len() < MAX_DEPTH => {
                    open.push(Self::of_tag(&tag)?);
                    continue;
                }
                Event::Text(text) => {
                    open.last_mut()?.text.push_str(&text.into_inner());
                    continue;
                }
                Event::Start(tag) if is_start_tag => Self::of_tag(&tag)?,
                Event::Empty(tag) => Self::of_tag(&tag)?,
                Event::End(_) => open.pop()?,
                _ => return None,
            };
            if !closed.children.is_empty() && closed.text.trim_ascii().is_empty() {
                closed.text.clear();
            }
            match open.last_mut() {
                Some(parent) if parent.children.len() < MAX_CHILDREN => parent.children.push(closed),
                Some(_) => return None,
                None => return Some((closed, piece.get(reader.buffer_position() as usize..)?)),
            }
        }
    }

    fn of_tag(tag: &BytesStart) -> Option<Self> {
        let mut attributes = tag.attributes();
        let attributes = attributes
            .with_checks(false)
            .take(64)
            .map(|it| it.ok().map(|it| (it.key.0.to_owned().into(), it.value.into_owned())));
        let attributes = attributes.collect::<Option<_>>()?;
        Some(Self { name: tag.name().0.to_owned().into(), attributes, ..Self::default() })
    }
}
