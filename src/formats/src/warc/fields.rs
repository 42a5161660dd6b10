//! `Name: value` lines, as WARC and HTTP share them, read leniently.

use std::borrow::Cow;

use bytes::Bytes;

/// The longest WARC head, and the longest HTTP head.
pub const MAX_HEAD_BYTES: usize = 256 << 10;

/// The length of the head at the start of `bytes`, with the blank line that ends it. A line ends in
/// LF, after any number of CRs.
pub fn head_length(bytes: &[u8]) -> Option<usize> {
    let mut line_start = 0;
    for end in memchr::memchr_iter(b'\n', bytes) {
        if line_start > 0 && bytes[line_start..end].iter().all(|byte| *byte == b'\r') {
            return Some(end + 1);
        }
        line_start = end + 1;
    }
    None
}

/// A view of a head: a first line, then fields.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    head: Bytes,
    first_line_end: usize,
    /// Where each field starts, where its colon is, and where its last line ends.
    fields: Vec<[usize; 3]>,
}

impl Fields {
    /// Indexes a head. A line that is no field is passed over.
    pub fn parse(head: Bytes) -> Self {
        let mut ends = memchr::memchr_iter(b'\n', &head).chain([head.len()]);
        let first_line_end = ends.next().unwrap_or(0);
        let (mut fields, mut start) = (Vec::<[usize; 3]>::with_capacity(16), first_line_end + 1);
        for end in ends {
            let line = head.get(start..end).unwrap_or_default();
            match (line.first(), fields.last_mut()) {
                (Some(b' ' | b'\t'), Some(folded)) => folded[2] = end,
                _ => fields.extend(memchr::memchr(b':', line).map(|colon| [start, start + colon, end])),
            }
            start = end + 1;
        }
        Self { head, first_line_end, fields }
    }

    /// Whether the head has the blank line that ends it.
    pub fn is_whole(&self) -> bool {
        head_length(self.head.trim_ascii_start()).is_some()
    }

    /// The version, status or request line.
    pub fn first_line(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.head[..self.first_line_end].trim_ascii())
    }

    /// Each field's name and value as they were written, without the spaces around them.
    pub fn raw(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (self.fields.iter()).map(|&[start, colon, end]| {
            (self.head[start..colon].trim_ascii(), self.head[colon + 1..end].trim_ascii())
        })
    }

    /// The values of every field called `name`, in any letter case. Empty ones are left out.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        self.raw()
            .filter(|(found, value)| found.eq_ignore_ascii_case(name.as_bytes()) && !value.is_empty())
            .map(|(_, value)| text(value))
    }

    pub fn get<'a>(&'a self, name: &'a str) -> Option<Cow<'a, str>> {
        self.all(name).next()
    }

    /// The items of a comma-separated field, in lower case.
    pub fn list(&self, name: &str) -> Vec<String> {
        let items = |value: Cow<str>| {
            value.split(',').map(|item| item.trim_ascii().to_ascii_lowercase()).collect::<Vec<_>>()
        };
        self.all(name).flat_map(items).filter(|item| !item.is_empty()).collect()
    }
}

/// A value as text: folded lines joined, and bytes that are not UTF-8 escaped as in a URL, so that
/// URLs in an old charset stay distinct.
pub(super) fn text(value: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(value).ok().filter(|text| !text.contains('\n')) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in value.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text.lines().map(str::trim_ascii).collect::<Vec<_>>().join(" ").into()
}

#[derive(Clone, Debug)]
pub struct HttpHead {
    pub fields: Fields,
}

impl HttpHead {
    /// The length of the HTTP head that starts `block`, if one does. `whole` says that nothing
    /// follows, so that a head may lack its blank line.
    pub(super) fn head_length(block: &[u8], is_request: bool, whole: bool) -> Option<usize> {
        let blank = leading_line_ends(block);
        let message = &block[blank..];
        let line = first_line(message);
        let is_http = match is_request {
            true => line.first().is_some_and(u8::is_ascii_alphabetic) && line.contains(&b' '),
            false => line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"HTTP/")),
        };
        if !is_http {
            return None;
        }
        let last = if is_request { blank } else { final_head_start(block) };
        head_length(&block[last..]).map(|length| last + length).or(whole.then_some(block.len()))
    }

    pub fn parse(head: Bytes) -> Self {
        Self { fields: Fields::parse(head.slice(final_head_start(&head)..)) }
    }

    pub fn status(&self) -> Option<u16> {
        let code = self.fields.first_line().split_ascii_whitespace().nth(1)?.get(..3)?.parse().ok();
        code.filter(|code| *code >= 100)
    }

    /// A request's method, in upper case.
    pub fn method(&self) -> String {
        let line = self.fields.first_line();
        line.chars().take_while(char::is_ascii_alphabetic).take(32).map(|c| c.to_ascii_uppercase()).collect()
    }
}

fn leading_line_ends(block: &[u8]) -> usize {
    block.iter().take(4).take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}

fn first_line(message: &[u8]) -> &[u8] {
    &message[..memchr::memchr(b'\n', message).unwrap_or(message.len())]
}

fn is_interim(head: &[u8]) -> bool {
    let mut words = first_line(head).split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.nth(1).is_some_and(|status| status.starts_with(b"10") && !status.starts_with(b"101"))
}

/// An interim response, such as 100 Continue, belongs to the head of the one that follows it.
fn final_head_start(block: &[u8]) -> usize {
    let mut start = leading_line_ends(block);
    while is_interim(&block[start..])
        && let Some(next) = head_length(&block[start..]).map(|length| start + length)
        && block[next..].starts_with(b"HTTP/")
        && head_length(&block[next..]).is_some()
    {
        start = next;
    }
    start
}
