//! Decodes a body by the charset that it declares.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};

use super::element::Name;
use super::tokenizer::{Tag, Token, Tokenizer};

/// How far a `<meta>` is looked for. Browsers obey one well past the 1,024 bytes they prescan.
const META_SEARCH_BYTES: usize = 64 * 1024;

/// Decodes by the byte order mark, else `label`, else the markup's declaration, else as UTF-8.
pub fn decode<'a>(body: &'a [u8], label: Option<&str>) -> Cow<'a, str> {
    decode_or(body, label, from_markup)
}

/// The encoding that [`decode`] goes by, if any is declared.
pub fn declared_encoding(body: &[u8], label: Option<&str>) -> Option<&'static Encoding> {
    let marked = Encoding::for_bom(body).map(|(encoding, _)| encoding);
    marked.or_else(|| for_label(label?.as_bytes())).or_else(|| from_markup(body))
}

/// As [`decode`], for text that has no markup.
pub fn decode_plain<'a>(body: &'a [u8], label: Option<&str>) -> Cow<'a, str> {
    decode_or(body, label, |_| None)
}

fn decode_or<'a>(
    body: &'a [u8],
    label: Option<&str>,
    guess: fn(&[u8]) -> Option<&'static Encoding>,
) -> Cow<'a, str> {
    let (encoding, mark_length) = Encoding::for_bom(body).unwrap_or_else(|| {
        let declared = label.and_then(|label| for_label(label.as_bytes()));
        (declared.or_else(|| guess(body)).unwrap_or(UTF_8), 0)
    });
    let body = &body[mark_length..];
    encoding
        .decode_without_bom_handling_and_without_replacement(body)
        .unwrap_or_else(|| Cow::Owned(decode_malformed(body, encoding)))
}

/// Reads each malformed byte as the code point of that number. U+FFFD for all of them would hide
/// edits in a page whose label is wrong.
fn decode_malformed(mut body: &[u8], encoding: &'static Encoding) -> String {
    use encoding_rs::DecoderResult::{InputEmpty, Malformed, OutputFull};
    let whole = body;
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut html = String::with_capacity(body.len());
    let mut piece = "\0".repeat(256);
    loop {
        let (result, read, written) = decoder.decode_to_str_without_replacement(body, &mut piece, true);
        html.push_str(&piece[..written]);
        body = &body[read..];
        match result {
            InputEmpty => return html,
            OutputFull => {}
            Malformed(length, read_after) => {
                let end = (whole.len() - body.len()).saturating_sub(read_after.into());
                let malformed = &whole[end.saturating_sub(length.into())..end];
                html.extend(malformed.iter().copied().map(char::from));
            }
        }
    }
}

/// The "replacement" encoding would turn every page into the same one character.
fn for_label(label: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label)
}

fn from_markup(body: &[u8]) -> Option<&'static Encoding> {
    let head = &body[..body.len().min(META_SEARCH_BYTES)];
    let declared = Tokenizer::new(head).find_map(|token| match token {
        Token::Start(tag) if tag.element.name == Name::Meta => declared_by(&tag),
        _ => None,
    });
    // A page whose declaration could be read as ASCII is not in UTF-16, whatever it says.
    Some(match declared.or_else(|| from_xml_declaration(head))? {
        encoding if encoding == X_USER_DEFINED => WINDOWS_1252,
        encoding => encoding.output_encoding(),
    })
}

fn declared_by(meta: &Tag) -> Option<&'static Encoding> {
    if let Some(label) = meta.attribute("charset") {
        return for_label(label);
    }
    if !meta.attribute_is("http-equiv", "content-type") {
        return None;
    }
    label_after("charset", meta.attribute("content")?)
}

fn from_xml_declaration(head: &[u8]) -> Option<&'static Encoding> {
    label_after("encoding", head.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?)
}

/// The encoding that `name=label` or `name="label"` gives somewhere in `text`.
fn label_after(name: &str, text: &[u8]) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let after = &text[memchr::memmem::find(&text, name.as_bytes())? + name.len()..];
    let value = after.trim_ascii_start().strip_prefix(b"=")?;
    let mut words = value.split(|byte| byte.is_ascii_whitespace() || b"\"';".contains(byte));
    for_label(words.find(|word| !word.is_empty())?)
}
