//! The key by which other archives' indexes know a URL: the SURT of pywb and the Internet Archive.
//!
//! Their indexes must find what we export, so this keeps their oddities. Only derived data may hold it.

use std::fmt::Write;
use std::net::Ipv4Addr;

use super::frozen::{is_scheme, sorted_query, surt, unwrapped, without_www};
use super::sessions::{path_without_listed_ids, query_without_listed_ids, without_sessions};

/// The limit of DNS.
const MAX_LABEL_BYTES: usize = 63;
/// Punycode takes quadratic time, and a longer label cannot come within the limit.
const MAX_LABEL_CHARS: usize = MAX_LABEL_BYTES - "xn--".len();

/// As [`surt`], but also without some session ids, and with escapes decoded for as long as there are any.
pub fn lookup_key(url: &str) -> String {
    key_with(url, query_without_listed_ids)
}

/// As [`lookup_key`], but it drops more forms of session id, and only parameters whose whole name is that of
/// one. Other archives also take `newsid` for `sid`.
pub fn sessionless_key(url: &str) -> String {
    without_sessions(&key_with(url, std::convert::identity))
}

fn key_with(url: &str, clean_query: fn(String) -> String) -> String {
    let url = unwrapped(url);
    if url.is_empty() {
        return "-".into();
    }
    if url.starts_with("filedesc") {
        return escaped_unless(url.as_bytes(), |byte| byte.is_ascii_graphic());
    }
    // The other programs have no key for a URL with a bad port.
    LooseParts::parse(&with_one_scheme(url)).map_or_else(|| surt(url), |parts| parts.key(clean_query))
}

fn with_one_scheme(url: &str) -> String {
    let url = url.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']).replace(['\t', '\n', '\r'], "");
    let has_scheme = url.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme));
    let url = if has_scheme { url } else { format!("http://{url}") };
    fn after_scheme(url: &str) -> Option<&str> {
        url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))
    }
    let mut rest = &url[..];
    while let Some(inner) = after_scheme(rest).filter(|inner| after_scheme(inner).is_some()) {
        rest = inner;
    }
    rest.to_owned()
}

/// The parts of a URL as they are written.
struct LooseParts<'a> {
    scheme: &'a str,
    host: &'a str,
    /// 0 if there is none.
    port: u16,
    path: &'a str,
    query: &'a str,
}

impl<'a> LooseParts<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let until = |text: &'a str, mark: char| text.split_once(mark).unwrap_or((text, ""));
        let before_path = |text: &'a str| text.split_at(text.find('/').unwrap_or(text.len()));
        let (scheme, rest) = until(until(url, '#').0, ':');
        let (rest, query) = until(rest, '?');
        let (authority, path) = rest.strip_prefix("//").map_or(("", rest), before_path);
        let address = authority.trim_end_matches(':').rsplit('@').next()?;
        let (host, port) = match address.split_once('[').map(|(_, inside)| until(inside, ']')) {
            Some((host, after)) => (host, until(after, ':').1),
            None => until(address, ':'),
        };
        let port = if port.is_empty() { 0 } else { port.parse().ok().filter(|_| is_digits(port))? };
        let has_host_in_path = scheme.starts_with("http") && host.is_empty() && !path.is_empty();
        let (host, path) = match has_host_in_path.then(|| before_path(path.trim_start_matches('/'))) {
            Some((host, "")) => (host, "/"),
            found => found.unwrap_or((host, path)),
        };
        Some(Self { scheme, host, port, path, query })
    }

    fn key(&self, clean_query: fn(String) -> String) -> String {
        let (host, path) = (host_key(self.host), fully_decoded(self.path));
        let path = if host.is_empty() { path } else { plain_path(&path) };
        let mut path = path_without_listed_ids(lowered_and_escaped(&path));
        if path.len() > 1 && path.ends_with('/') {
            path.pop();
        }
        let query = clean_query(lowered_and_escaped(&fully_decoded(self.query)));
        let start = if host.is_empty() { format!("{}:", self.scheme) } else { self.reversed(&host) };
        match (&path[..], &query[..]) {
            (path, "") => start + path,
            ("", query) => format!("{start}/?{}", sorted_query(query)),
            (path, query) => format!("{start}{path}?{}", sorted_query(query)),
        }
    }

    fn reversed(&self, host: &str) -> String {
        let host = if self.scheme == "dns" { host } else { without_www(host) };
        let labels = Vec::from_iter(host.rsplit('.')).join(",");
        match (&self.scheme.to_ascii_lowercase()[..], self.port) {
            (_, 0) | ("http", 80) | ("https", 443) => format!("{labels})"),
            (_, port) => format!("{labels}:{port})"),
        }
    }
}

fn host_key(host: &str) -> String {
    let host = fully_decoded(host);
    let in_ascii = (!host.is_ascii()).then(|| idna_2003(&host)).flatten();
    let host =
        lowered_and_escaped(in_ascii.as_ref().map_or(&host[..], |it| it.as_bytes())).replace("..", ".");
    let host = host.trim_matches('.');
    numeric_address(host).map_or_else(|| host.to_owned(), |address| address.to_string())
}

/// ToASCII of RFC 3490. Bytes that are not UTF-8 are skipped.
fn idna_2003(host: &[u8]) -> Option<String> {
    const DOTS: [char; 4] = ['.', '\u{3002}', '\u{ff0e}', '\u{ff61}'];
    let host = String::from_iter(host.utf8_chunks().map(|chunk| chunk.valid()));
    let labels = host.split_terminator(DOTS).map(|label| {
        let label = prepared_label(label)?;
        let label = match label.is_ascii() {
            true => label,
            false if label.starts_with("xn--") || label.chars().count() > MAX_LABEL_CHARS => return None,
            false => format!("xn--{}", idna::punycode::encode_str(&label)?),
        };
        (1..=MAX_LABEL_BYTES).contains(&label.len()).then_some(label)
    });
    labels.collect::<Option<Vec<_>>>().map(|labels| labels.join("."))
}

/// Nameprep for a name that is only looked up, and so may have characters newer than Unicode 3.2.
fn prepared_label(label: &str) -> Option<String> {
    // The library refuses those. An old symbol with no case and no direction keeps their places.
    const STAND_IN: &str = "☃";
    let is_new = |c: char| stringprep::tables::unassigned_code_point(c) || STAND_IN.contains(c);
    let mut new = label.matches(is_new).map(str::to_lowercase);
    let old = label.replace(is_new, STAND_IN);
    let prepared = stringprep::nameprep(&old).ok()?;
    Some(prepared.split(STAND_IN).map(|part| part.to_owned() + &new.next().unwrap_or_default()).collect())
}

/// An IPv4 address in the old notations: one number, fewer than four parts, or octal parts.
fn numeric_address(host: &str) -> Option<Ipv4Addr> {
    if is_digits(host) {
        let add_digit = |sum: u32, digit: u8| sum.wrapping_mul(10).wrapping_add((digit - b'0').into());
        return Some(host.bytes().fold(0, add_digit).into());
    }
    if host.starts_with('0') && host.contains(['8', '9']) {
        return None;
    }
    let number = |part: &str| {
        u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok().filter(|_| is_digits(part))
    };
    let numbers = host.split('.').map(number).collect::<Option<Vec<_>>>()?;
    let (last, leading) = numbers.split_last().filter(|(_, leading)| leading.len() < 4)?;
    // The last number fills the bytes that are left.
    let mut bytes = last.to_be_bytes();
    for (byte, number) in bytes.iter_mut().zip(leading) {
        *byte = u8::try_from(*number).ok().filter(|_| *byte == 0)?;
    }
    Some(bytes.into())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Without dot segments and empty segments. A `..` with nothing before it stays.
fn plain_path(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in path.split(|byte| *byte == b'/').skip(1).filter(|segment| *segment != b".") {
        if segment != b".." || kept.pop().is_none() {
            kept.push(segment);
        }
    }
    let last = kept.pop().unwrap_or_default();
    kept.retain(|segment| !segment.is_empty());
    kept.push(last);
    [&b"/"[..], &kept.join(&b'/')].concat()
}

/// Decodes escapes, also those that decoding makes. It takes one pass, however deep they are nested.
fn fully_decoded(text: &str) -> Vec<u8> {
    let (mut decoded, mut value) = (Vec::with_capacity(text.len()), [0]);
    for byte in text.bytes() {
        decoded.push(byte);
        while let [.., b'%', high, low] = decoded[..]
            && hex::decode_to_slice([high, low], &mut value).is_ok()
        {
            decoded.truncate(decoded.len() - "%00".len());
            decoded.extend(value);
        }
    }
    decoded
}

fn lowered_and_escaped(bytes: &[u8]) -> String {
    escaped_unless(bytes, |byte| byte.is_ascii_graphic() && !b"%#".contains(&byte)).to_ascii_lowercase()
}

fn escaped_unless(bytes: &[u8], stays: impl Fn(u8) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    for byte in bytes.iter().copied() {
        if stays(byte) {
            text.push(byte.into());
        } else {
            _ = write!(text, "%{byte:02x}");
        }
    }
    text
}
