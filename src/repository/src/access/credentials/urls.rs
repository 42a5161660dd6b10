//! Recognising a URL that holds a password, and one at which people log in.

use memchr::memmem;
use percent_encoding::percent_decode;

use super::names::{Name, Password, TOKEN_BYTES, is_flag, is_mixed, looks_secret};

const LOGIN_WORDS: [&str; 9] = [
    "login",
    "logon",
    "signin",
    "signon",
    "authenticate",
    "securitycheck",
    "anmelden",
    "connexion",
    "inloggen",
];
/// Parameters that choose what a script does.
const ACTIONS: [&str; 6] = ["action", "act", "do", "op", "mode", "route"];
/// A longer part of a path is the title of an article.
const LONGEST_LOGIN_LETTERS: usize = 16;

/// Whether `text` has a URL with a password or a token before its host, or a password as a parameter.
pub fn has_url_password(text: &[u8]) -> bool {
    text.split(|byte| *byte == b'\n').any(|line| {
        let has_nested = |start: usize| {
            let query = Vec::from_iter(percent_decode(&line[start..]));
            query.len() < line.len() - start && (has_password_before_host(&query) || has_parameter(&query))
        };
        logins_in(line).any(|login| is_password(login) || is_token(login))
            || has_parameter(line)
            || memchr::memchr(b'?', line).is_some_and(has_nested)
    })
}

pub(crate) fn has_password_before_host(text: &[u8]) -> bool {
    logins_in(text).any(is_password)
}

/// The user information of each URL, except anonymous FTP, which takes any password.
fn logins_in(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(text, b"://").filter_map(|start| {
        let ends = |byte: &u8| byte.is_ascii_whitespace() || b"/?#\"<>\\".contains(byte);
        let authority = text[start + "://".len()..].split(ends).next()?;
        let login = &authority[..memchr::memrchr(b'@', authority)?];
        (!(text[..start].ends_with(b"ftp") && login.starts_with(b"anonymous:"))).then_some(login)
    })
}

fn is_password(login: &[u8]) -> bool {
    memchr::memchr(b':', login).is_some_and(|end| end + 1 < login.len())
}

/// Some services take a token in place of the user's name.
fn is_token(login: &[u8]) -> bool {
    login.len() >= TOKEN_BYTES || is_mixed(login)
}

pub(crate) fn parameters(url: &[u8]) -> impl Iterator<Item = (Name, &[u8])> {
    let query = memchr::memchr(b'?', url).map_or(&[][..], |start| &url[start..]);
    query.split(|byte| b"?&;# \"<>\r".contains(byte)).filter_map(|parameter| {
        let end = memchr::memchr(b'=', parameter)?;
        Some((Name::new(&parameter[..end]), &parameter[end + 1..]))
    })
}

/// A name such as `pass` counts only with a value like a password, beside a user's name, or at a login address.
fn has_parameter(url: &[u8]) -> bool {
    let (mut has_doubtful, mut has_user) = (false, false);
    for (name, value) in parameters(url) {
        match name.with_value(value) {
            Password::Yes => return true,
            Password::Doubtful if looks_secret(&Vec::from_iter(percent_decode(value))) => return true,
            Password::Doubtful => has_doubtful = true,
            Password::No => has_user |= (name.is_of_user() || name.letters == "u") && !is_flag(value),
        }
    }
    has_doubtful && (has_user || is_login_address(url))
}

pub(crate) fn is_login_address(url: &[u8]) -> bool {
    let names_login = |part: &[u8]| {
        let letters = Name::new(part).letters;
        letters.len() <= LONGEST_LOGIN_LETTERS
            && LOGIN_WORDS.iter().any(|word| letters.starts_with(word) || letters.ends_with(word))
    };
    let address = url.split(|byte| *byte == b'?').next().unwrap_or_default();
    let host_at = memmem::find(address, b"://").map_or(0, |start| start + "://".len());
    let path = address[host_at..].split(|byte| *byte == b'/').skip(1);
    path.flat_map(|segment| segment.split(|byte| b".;".contains(byte))).any(names_login)
        || parameters(url).any(|(name, value)| ACTIONS.contains(&&*name.letters) && names_login(value))
}
