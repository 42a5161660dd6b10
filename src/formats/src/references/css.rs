//! URLs in style sheets: `url()`, `@import` and `image-set()`.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use warchain_common::text::starts_with;

use super::ResourceKind;

/// In an attribute, a quote is written as a reference.
const QUOTES: [&[u8]; 7] = [b"\"", b"'", b"&quot;", b"&apos;", b"&#34;", b"&#39;", b"&#x27;"];

/// Calls `each` with the URLs in a part of `source`.
pub(super) fn in_css(source: &[u8], range: Range<usize>, mut each: impl FnMut(Range<usize>, ResourceKind)) {
    let (css, mut at) = (&source[..range.end], range.start);
    // What the next string is, if it is a URL, and how many brackets are open inside an `image-set`.
    let (mut expected, mut depth_in_set) = (None, None::<usize>);
    // The name that ends just before `at`, which a bracket makes a function's.
    let mut name = Cow::default();
    while at < css.len() {
        let (rest, function) = (&css[at..], std::mem::take(&mut name));
        at += match rest[0] {
            b'@' | b'\\' | b'a'..=b'z' | b'A'..=b'Z' => {
                let length = name_length(rest);
                name = css_unescaped(&rest[..length]);
                if name.eq_ignore_ascii_case(b"@import") {
                    expected = Some(ResourceKind::Style);
                }
                // A namespace's URL is a name, and is never loaded.
                match name.eq_ignore_ascii_case(b"@namespace") {
                    true => memchr::memchr(b';', rest).unwrap_or(rest.len()),
                    false => length,
                }
            }
            b'/' if rest.starts_with(b"/*") => {
                memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4)
            }
            b'(' if ends_with(&function, "url") => {
                let kind = expected.take().unwrap_or(ResourceKind::Other);
                let inside = rest[1..].trim_ascii_start();
                let (quote, start) = (quote_at(inside), css.len() - inside.len());
                let url = start + quote.len()
                    ..end_of(css, start + quote.len(), if quote.is_empty() { b")" } else { quote });
                each(url.clone(), kind);
                depth_in_set = depth_in_set.map(|depth| depth + 1);
                url.end + quote.len() - at
            }
            b'(' => {
                let opens_set = ends_with(&function, "image-set");
                depth_in_set = if opens_set { Some(0) } else { depth_in_set.map(|depth| depth + 1) };
                1
            }
            b')' => {
                depth_in_set = depth_in_set.and_then(|depth| depth.checked_sub(1));
                1
            }
            b'"' | b'\'' | b'&' if !quote_at(rest).is_empty() => {
                let quote = quote_at(rest);
                let string = at + quote.len()..end_of(css, at + quote.len(), quote);
                if let Some(kind) =
                    expected.take().or((depth_in_set == Some(0)).then_some(ResourceKind::Other))
                {
                    each(string.clone(), kind);
                }
                string.end + quote.len() - at
            }
            _ => 1,
        };
    }
}

pub(super) fn quote_at(text: &[u8]) -> &'static [u8] {
    QUOTES.into_iter().find(|quote| text.starts_with(quote)).unwrap_or_default()
}

fn ends_with(text: &[u8], word: &str) -> bool {
    text.len().checked_sub(word.len()).is_some_and(|start| starts_with(&text[start..], word))
}

/// Where the `closer` after `at` is that no backslash escapes. A line's end closes a broken string.
fn end_of(css: &[u8], mut at: usize, closer: &[u8]) -> usize {
    while at < css.len() && !css[at..].starts_with(closer) && (css[at] != b'\n' || closer == b")") {
        at += css_escape(&css[at..]).map_or(1, |it| it.1);
    }
    at.min(css.len())
}

fn name_length(css: &[u8]) -> usize {
    let mut at = usize::from(css[0] == b'@');
    while let Some(byte) = css.get(at).filter(|it| it.is_ascii_alphanumeric() || b"-_\\".contains(it)) {
        at += if *byte == b'\\' { css_escape(&css[at..]).map_or(1, |it| it.1) } else { 1 };
    }
    at
}

/// The escape that starts `css`, if one does, and its length. It stands for no character before a
/// line's end, or before a byte outside ASCII, which stands for itself.
pub fn css_escape(css: &[u8]) -> Option<(Option<char>, usize)> {
    let rest = css.strip_prefix(b"\\")?;
    let digits = rest.iter().take(6).take_while(|it| it.is_ascii_hexdigit()).count();
    let space = match &rest[digits..] {
        [b'\r', b'\n', ..] => 2,
        after => usize::from(after.first().is_some_and(u8::is_ascii_whitespace)),
    };
    Some(match rest.first() {
        _ if digits > 0 => {
            let number = u32::from_str_radix(str::from_utf8(&rest[..digits]).ok()?, 16).ok()?;
            let character = char::from_u32(number).filter(|it| *it != '\0');
            (Some(character.unwrap_or(char::REPLACEMENT_CHARACTER)), 1 + digits + space)
        }
        Some(b'\r' | b'\n' | b'\x0c') => (None, 1 + space),
        Some(byte) if byte.is_ascii() => (Some(char::from(*byte)), 2),
        _ => (None, 1),
    })
}

/// What a name, string or URL stands for. Escapes become UTF-8.
pub fn css_unescaped(mut css: &[u8]) -> Cow<'_, [u8]> {
    if !css.contains(&b'\\') {
        return css.into();
    }
    let mut plain = Vec::with_capacity(css.len());
    while let Some(first) = css.first() {
        let escape = css_escape(css);
        match escape {
            Some((Some(character), _)) => plain.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            Some((None, _)) => {}
            None => plain.push(*first),
        }
        css = &css[escape.map_or(1, |it| it.1)..];
    }
    plain.into()
}
