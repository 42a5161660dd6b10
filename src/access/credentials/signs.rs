//! Recognising a credential in a header, a URL, a posted body or a tool's log.

use memchr::memmem;
use percent_encoding::percent_decode;

/// The endings of a password's name, once all but its letters are dropped.
const PASSWORDS: [&str; 12] = [
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "passcode",
    "userpass",
    "passwort",
    "kennwort",
    "motdepasse",
    "contrasena",
    "senha",
    "clientsecret",
];
/// These count only in a body, since public pages put their own keys in URLs.
const POSTED_KEYS: [&str; 5] = ["secret", "apikey", "accesstoken", "refreshtoken", "authtoken"];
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
/// A site gives these to every visitor, and they open nothing.
const PUBLIC_IN_HEADER_NAMES: [&str; 5] = ["csrf", "xsrf", "requestverification", "guest", "idempotency"];
const IN_SESSION_NAMES: [&str; 10] =
    ["sess", "token", "auth", "login", "logged", "jwt", "remember", "user", "account", "pass"];
const IN_LOGS: [&str; 6] =
    ["authorization:", "authorization\":", "cookie:", "cookie\":", "-password\"", "-password "];
/// Values that switch something on or off.
const FLAGS: [&str; 9] = ["", "true", "false", "yes", "no", "on", "off", "null", "undefined"];
const LONGEST_PREFERENCE_BYTES: usize = 8;

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

fn is_flag(value: &[u8]) -> bool {
    matches!(value, [b'0'..=b'9']) || FLAGS.iter().any(|flag| value.eq_ignore_ascii_case(flag.as_bytes()))
}

/// Whether a request's header proves who is asking. Cookies are judged apart.
pub(crate) fn is_secret_header(name: &[u8], value: &[u8]) -> bool {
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
pub(crate) fn is_session_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    IN_SESSION_NAMES.iter().any(|part| name.contains(part)) || words(&name).any(|word| word.ends_with("sid"))
}

/// Whether a cookie looks like a choice of language or currency, which many visitors share.
pub(super) fn is_preference(name: &str, value: &str) -> bool {
    value.len() <= LONGEST_PREFERENCE_BYTES && !is_session_name(name)
}

/// `name` is in lower case.
fn is_password_name(name: &str) -> bool {
    let letters = String::from_iter(words(name));
    PASSWORDS.iter().any(|ending| letters.ends_with(ending))
        || matches!(words(name).next_back(), Some("pass" | "pw"))
}

fn is_posted_secret_name(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    let letters = String::from_iter(words(&name));
    is_password_name(&name)
        || letters.contains("password")
        || POSTED_KEYS.iter().any(|it| letters.ends_with(it))
}

/// Whether `text` has a URL with a password, before its host or as a parameter.
pub(crate) fn has_url_password(text: &[u8]) -> bool {
    let is_password = |parameter: &[u8]| {
        let Some(end) = memchr::memchr(b'=', parameter) else { return false };
        let name = percent_decode(&parameter[..end]).decode_utf8_lossy().to_ascii_lowercase();
        is_password_name(&name) && !is_flag(&parameter[end + 1..])
    };
    let query = memchr::memchr(b'?', text).map_or(&[][..], |start| &text[start..]);
    has_password_before_host(text)
        || query.split(|byte| b"?&;# ".contains(byte)).any(is_password)
        || (memmem::find(query, b"%40").is_some()
            && has_password_before_host(&Vec::from_iter(percent_decode(query))))
}

fn has_password_before_host(text: &[u8]) -> bool {
    let has_password = |start: usize| {
        let ends = |byte: &u8| byte.is_ascii_whitespace() || b"/?#\"<>\\".contains(byte);
        let authority = text[start + "://".len()..].split(ends).next().unwrap_or_default();
        let login = &authority[..memchr::memrchr(b'@', authority).unwrap_or(0)];
        memchr::memchr(b':', login).is_some_and(|end| end + 1 < login.len() && &login[..end] != b"anonymous")
    };
    memchr::memchr(b'@', text).is_some() && memmem::find_iter(text, b"://").any(has_password)
}

/// Whether a body gives a password or a key: as a form, in parts, as JSON or as XML, or as one inside another.
pub(super) fn has_posted_secret(body: &[u8]) -> bool {
    has_secret_field(&body.to_ascii_lowercase())
        || has_secret_field(&Vec::from_iter(percent_decode(body).map(|byte| byte.to_ascii_lowercase())))
        || has_password_before_host(body)
}

/// Whether a log, an index or a command line repeats a credential.
pub(super) fn repeats_credential(text: &[u8]) -> bool {
    let lower = text.to_ascii_lowercase();
    IN_LOGS.iter().any(|words| memmem::find(&lower, words.as_bytes()).is_some()) || has_posted_secret(text)
}

/// `text` is in lower case.
fn has_secret_field(text: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.[]$".contains(byte);
    let (mut rest, mut last) = (text, &text[..0]);
    while let Some(start) = rest.iter().position(is_in_name) {
        let length = rest[start..].iter().take_while(|byte| is_in_name(byte)).count();
        let (name, after) = rest[start..].split_at(length);
        // A part of a multipart body is named by `name="password"`.
        if (last == b"name" || starts_with_value(after)) && is_posted_secret_name(name) {
            return true;
        }
        (rest, last) = (after, name);
    }
    false
}

/// Whether a field's name is followed by a value that is more than a flag.
fn starts_with_value(text: &[u8]) -> bool {
    let gap = text.iter().take_while(|byte| byte.is_ascii_whitespace() || b"\"'\\".contains(byte)).count();
    let (value, ends): (&[u8], &[u8]) = match &text[gap..] {
        [b'>', value @ ..] => (value, b"<\r\n"),
        [b'=', value @ ..] => (value, b"&\r\n"),
        [b':', value @ ..] => match value.trim_ascii_start() {
            [b'"', value @ ..] => (value, b"\""),
            value => (value, b",} \r\n"),
        },
        _ => return false,
    };
    // No flag is longer.
    let start = &value[..value.len().min(16)];
    !is_flag(start.split(|byte| ends.contains(byte)).next().unwrap_or_default())
}
