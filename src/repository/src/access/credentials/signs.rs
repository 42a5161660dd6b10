//! Recognising a credential in a header, a cookie or a tool's log.

use memchr::memmem;

use super::names::{is_flag, is_mixed};
use super::posts::{has_named_secret, has_posted_secret};
use super::urls::has_url_password;

const IN_HEADER_NAMES: [&str; 10] = [
    "authorization",
    "authentication",
    "apikey",
    "accesskey",
    "token",
    "secret",
    "passw",
    "credential",
    "session",
    "jwt",
];
/// Every visitor gets these, and they grant no access.
const PUBLIC_IN_HEADER_NAMES: [&str; 5] = ["csrf", "xsrf", "requestverification", "guest", "idempotency"];
const IN_SESSION_NAMES: [&str; 10] =
    ["sess", "token", "auth", "login", "logged", "jwt", "remember", "user", "account", "pass"];
const IN_LOGS: [&str; 6] =
    ["authorization:", "authorization\":", "cookie:", "cookie\":", "-password\"", "-password "];
const LONGEST_PREFERENCE_BYTES: usize = 8;

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether a request header authenticates the sender. Cookies are judged separately.
pub fn is_secret_header(name: &[u8], value: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let letters = String::from_iter(words(&name));
    let is_secret = IN_HEADER_NAMES.iter().any(|part| letters.contains(part))
        || words(&name).any(|word| word == "auth")
        || words(&name).next_back() == Some("key");
    is_secret
        && !is_flag(value)
        && !name.starts_with("sec-")
        && !PUBLIC_IN_HEADER_NAMES.iter().any(|part| letters.contains(part))
}

/// Whether a cookie is named like one that keeps a person signed in.
pub fn is_session_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    IN_SESSION_NAMES.iter().any(|part| name.contains(part)) || words(&name).any(|word| word.ends_with("sid"))
}

/// Whether a cookie looks like a choice of language or currency, which many visitors share.
pub(crate) fn is_preference(name: &str, value: &str) -> bool {
    value.len() <= LONGEST_PREFERENCE_BYTES && !is_session_name(name) && !is_mixed(value.as_bytes())
}

/// Whether a log or an index may repeat a credential that its crawl is known to have.
pub(crate) fn repeats_credential(text: &[u8]) -> bool {
    has_any(text, &IN_LOGS) || has_posted_secret(text) || has_url_password(text)
}

/// Whether a tool's settings or command line give a credential.
pub(crate) fn is_given_credential(text: &[u8]) -> bool {
    let test =
        if has_any(text, &["-post-data", "-body-data"]) { has_posted_secret } else { has_named_secret };
    has_any(text, &IN_LOGS) || test(text) || has_url_password(text)
}

/// Whether a log or an index has a URL with a password, apart from the links and text that it quotes from pages.
pub(crate) fn logs_url_password(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"outlink:")).any(|line| {
        let Some(start) = memmem::find(line, b"\"text\":") else { return has_url_password(line) };
        let quoted = line[start + "\"text\":".len()..].trim_ascii_start();
        let end = quoted.windows(2).position(|pair| pair[0] != b'\\' && pair[1] == b'"');
        has_url_password(&line[..start]) || end.is_some_and(|end| has_url_password(&quoted[end + 1..]))
    })
}

fn has_any(text: &[u8], phrases: &[&str]) -> bool {
    let lower = text.to_ascii_lowercase();
    phrases.iter().any(|phrase| memmem::find(&lower, phrase.as_bytes()).is_some())
}
