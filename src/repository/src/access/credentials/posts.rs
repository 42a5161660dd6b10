//! Recognising a password in a request's body: a form, parts, JSON or XML, or one inside another.

use std::collections::HashSet;

use memchr::memmem;
use percent_encoding::percent_decode;
use warchain_formats::article::{Token, Tokenizer};

use super::names::{Name, Password, is_flag, looks_secret};
use super::urls::has_password_before_host;

/// In a URL these do not count by their names alone, since public pages put their own keys there.
const KEY_ENDINGS: [&str; 7] =
    ["secret", "apikey", "accesstoken", "refreshtoken", "authtoken", "idtoken", "samlresponse"];
/// The last words of what a public query sends after a user's name.
const QUERY_WORDS: [&str; 22] = [
    "id", "ids", "cursor", "after", "before", "since", "page", "q", "query", "search", "sort", "type",
    "name", "url", "date", "time", "token", "hash", "nonce", "action", "event", "version",
];
/// A longer form is not a login form.
const MAX_LOGIN_FIELDS: usize = 10;
const MAX_VALUE_BYTES: usize = 256;
/// Placeholder for a value beyond the bytes that are read.
const UNSEEN_VALUE: &[u8] = b"?";

/// Whether a body has a field that is named like a password or a key, or is placed like a password.
pub(crate) fn has_posted_secret(body: &[u8]) -> bool {
    has_field(body, |name, value| name.with_value(value) == Password::Doubtful || is_secret(name, value))
        || follows_user(body)
        || has_password_before_host(body)
}

/// Whether text has a field whose name leaves no doubt.
pub(crate) fn has_named_secret(text: &[u8]) -> bool {
    has_field(text, is_secret)
}

/// Whether a body fills in a field with one of these names.
pub(crate) fn fills_in(body: &[u8], names: &HashSet<String>) -> bool {
    has_field(body, |name, value| !value.is_empty() && names.contains(&name.letters))
}

/// The letters of the name and the id of each password field in a page.
pub(crate) fn password_inputs(html: &[u8]) -> impl Iterator<Item = String> {
    let inputs = Tokenizer::new(html).filter_map(|token| match token {
        Token::Start(tag) if tag.attribute_is("type", "password") => {
            Some([tag.attribute("name"), tag.attribute("id")])
        }
        _ => None,
    });
    inputs.flatten().flatten().map(|name| Name::new(name).letters).filter(|letters| !letters.is_empty())
}

fn is_secret(name: &Name, value: &[u8]) -> bool {
    let is_key =
        || name.letters.contains("password") || KEY_ENDINGS.iter().any(|it| name.letters.ends_with(it));
    name.with_value(value) == Password::Yes || (!is_flag(value) && is_key())
}

fn has_field(body: &[u8], test: impl Fn(&Name, &[u8]) -> bool) -> bool {
    let holds_in = |text: &[u8]| fields(text).any(|(name, value)| test(&Name::new(name), value));
    holds_in(body) || (body.contains(&b'%') && holds_in(&Vec::from_iter(percent_decode(body))))
}

/// Whether a short form has a value like a password right after a user's name.
fn follows_user(body: &[u8]) -> bool {
    let filled = fields(body).filter(|(name, value)| !is_flag(value) && !is_syntax_of_part(name));
    let form =
        Vec::from_iter(filled.take(MAX_LOGIN_FIELDS + 1).map(|(name, value)| (Name::new(name), value)));
    let is_password = |(name, value): &(Name, &[u8])| {
        let value = Vec::from_iter(percent_decode(value));
        looks_secret(&value)
            && !value.contains(&b'/')
            && !name.is_of_user()
            && !QUERY_WORDS.contains(&name.last_word())
    };
    form.len() <= MAX_LOGIN_FIELDS
        && form.iter().zip(form.iter().skip(1)).any(|(user, next)| user.0.is_of_user() && is_password(next))
}

fn is_syntax_of_part(name: &[u8]) -> bool {
    name == b"name" || name.eq_ignore_ascii_case(b"Content-Disposition")
}

/// Each name in `text` that has a value, with the start of that value.
fn fields(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-.[]$".contains(byte);
    let (mut rest, mut last) = (text, &text[..0]);
    std::iter::from_fn(move || {
        loop {
            let start = rest.iter().position(is_in_name)?;
            let length = rest[start..].iter().take_while(|byte| is_in_name(byte)).count();
            let (before, (name, after)) = (&rest[..start], rest[start..].split_at(length));
            let near = &after[..after.len().min(MAX_VALUE_BYTES)];
            // A part of a multipart body is named by `name="password"`.
            let value =
                if last.eq_ignore_ascii_case(b"name") && matches!(near, [b'"' | b'\'' | b'\\' | b'\r', ..]) {
                    let part = memmem::find(near, b"\r\n\r\n").map(|end| until(&near[end + 4..], b"\r"));
                    part.or(Some(UNSEEN_VALUE))
                } else if before.ends_with(b"</") {
                    None
                } else if (before.ends_with(b"<") || before == b":") && near.starts_with(b" ") {
                    memchr::memchr(b'>', near).and_then(|end| value_at(&near[end..]))
                } else {
                    value_at(near)
                };
            (rest, last) = (after, name);
            if let Some(value) = value {
                return Some((name, value));
            }
        }
    })
}

/// The value that follows a name.
fn value_at(text: &[u8]) -> Option<&[u8]> {
    let gap = text.iter().take_while(|byte| byte.is_ascii_whitespace() || b"\"'\\".contains(byte)).count();
    Some(match &text[gap..] {
        [b'>', value @ ..] => match value.trim_ascii_start().strip_prefix(b"<![CDATA[") {
            Some(value) => until(value, b"]"),
            None => until(value, b"<").trim_ascii(),
        },
        [b'=', value @ ..] => until(value, b"&\r\n"),
        [b':', value @ ..] => match value.trim_ascii_start() {
            [b'"', value @ ..] => until(value, b"\""),
            value => until(value, b",} \r\n"),
        },
        _ => return None,
    })
}

fn until<'a>(text: &'a [u8], ends: &[u8]) -> &'a [u8] {
    &text[..text.iter().position(|byte| ends.contains(byte)).unwrap_or(text.len())]
}
