//! The keys that are part of the format. No change here may alter one of them.

use std::fmt::Write;

use warchain_common::Digest;

/// The parts of a URL with an authority, each already in canonical form.
struct Parts {
    scheme: String,
    user: String,
    host: String,
    port: String,
    path: String,
    query: Option<String>,
}

impl Parts {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| is_scheme(scheme))?;
        let rest = rest.split('#').next()?;
        let (rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query)));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (host, port) = (address.rsplit_once(':'))
            .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
            .unwrap_or((address, ""));
        let scheme = scheme.to_ascii_lowercase();
        let port = match (scheme.as_str(), port.trim_start_matches('0')) {
            (_, "") | ("http" | "ws", "80") | ("https" | "wss", "443") | ("ftp", "21") => String::new(),
            (_, port) => format!(":{port}"),
        };
        let (user, host) = (escaped(user), ascii_host(host));
        Some(Self {
            scheme,
            user,
            host,
            port,
            path: without_dot_segments(&escaped(path)),
            query: query.map(escaped),
        })
    }
}

pub(super) fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

/// Whether `text` starts with a scheme and has something after it.
pub fn is_absolute(text: &str) -> bool {
    // "example.org:8080/" is a host and a port.
    text.split_once(':').is_some_and(|(scheme, rest)| {
        is_scheme(scheme) && !rest.is_empty() && !rest.starts_with(|c: char| c.is_ascii_digit())
    })
}

/// Strips the spaces and angle brackets that writers put around a URL.
pub fn unwrapped(url: &str) -> &str {
    let url = url.trim_ascii();
    url.strip_prefix('<').and_then(|url| url.strip_suffix('>')).map_or(url, str::trim_ascii)
}

/// The URL with only those differences removed that cannot change what it names.
pub fn canonical(url: &str) -> String {
    let url = unwrapped(url);
    match Parts::parse(url) {
        Some(Parts { scheme, user, host, port, path, query }) => {
            let query = query.map(|query| format!("?{query}")).unwrap_or_default();
            format!("{scheme}://{user}{host}{port}{path}{query}")
        }
        None => match url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, rest)) => format!("{}:{}", scheme.to_ascii_lowercase(), escaped(rest)),
            // Decoding must not make a scheme of what was none.
            None => escaped(url).replace(':', "%3A"),
        },
    }
}

/// The SHA-256 of the canonical URL, as the ledger holds it.
pub fn hash(url: &str) -> Digest {
    Digest::of(canonical(url).as_bytes())
}

/// The sort-friendly key: `org,example)/path?a=1&b=2`. It ignores the scheme, `www`, letter case, a
/// last slash and the order of parameters.
pub fn surt(url: &str) -> String {
    let parts = Parts::parse(unwrapped(url)).filter(|parts| !parts.host.is_empty());
    let Some(Parts { host, port, path, query, .. }) = parts else { return canonical(url) };
    let labels = Vec::from_iter(without_www(&host).rsplit('.'));
    let path = loosely_escaped(&path);
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let mut key = format!("{}{port})/{}", labels.join(","), segments.join("/"));
    if let Some(query) = query.filter(|query| !query.is_empty()).map(|query| loosely_escaped(&query)) {
        key = format!("{key}?{}", sorted_query(&query));
    }
    key
}

pub(crate) fn without_www(host: &str) -> &str {
    let is_www = |label: &str| {
        label.strip_prefix("www").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()))
    };
    host.split_once('.').filter(|(first, _)| is_www(first)).map_or(host, |(_, rest)| rest)
}

pub(super) fn sorted_query(query: &str) -> String {
    let mut parameters: Vec<&str> = query.split('&').collect();
    parameters.sort_by_key(|parameter| {
        parameter.split_once('=').map_or((*parameter, None), |(name, value)| (name, Some(value)))
    });
    parameters.join("&")
}

/// Resolves a `Location` or link against the URL that it was found at.
pub fn resolve(base: &str, reference: &str) -> String {
    let reference = reference.trim_ascii();
    let Some(Parts { scheme, user, host, port, path, query }) =
        Parts::parse(unwrapped(base)).filter(|_| !is_absolute(reference))
    else {
        return canonical(reference);
    };
    let origin = format!("{scheme}://{user}{host}{port}");
    canonical(&match reference.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{reference}"),
        [b'/', ..] => format!("{origin}{reference}"),
        [b'?', ..] => format!("{origin}{path}{reference}"),
        [] | [b'#', ..] => {
            format!("{origin}{path}{}", query.map(|query| format!("?{query}")).unwrap_or_default())
        }
        _ => format!("{origin}{}{reference}", &path[..=path.rfind('/').unwrap_or(0)]),
    })
}

fn ascii_host(host: &str) -> String {
    // DNS allows 63 bytes, and Punycode takes quadratic time.
    const MAX_LABEL_BYTES: usize = 255;
    let ascii = |label: &str| {
        let encoded =
            (!label.is_ascii() && label.len() <= MAX_LABEL_BYTES).then(|| idna::punycode::encode_str(label));
        escaped(&encoded.flatten().map_or_else(|| label.to_owned(), |code| format!("xn--{code}")))
    };
    let host = host.to_ascii_lowercase().split('.').map(ascii).collect::<Vec<_>>().join(".");
    // An escape may have hidden a capital or a last dot.
    let host = escaped(host.to_ascii_lowercase().trim_end_matches('.'));
    // Outside an IPv6 address, a colon would be read as the start of a port.
    if host.ends_with(']') { host } else { host.replace(':', "%3A") }
}

pub fn escaped(text: &str) -> String {
    let unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    recode(text, unreserved, |byte| byte.is_ascii_graphic() && !b"%\"<>".contains(&byte))
}

fn loosely_escaped(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_graphic() && !b"%#".contains(&byte);
    recode(text, plain, plain).to_ascii_lowercase()
}

/// Decodes the escapes of bytes that `decodes` accepts, and escapes the bytes that `stays` does not.
fn recode(text: &str, decodes: impl Fn(u8) -> bool, stays: impl Fn(u8) -> bool) -> String {
    let (mut result, mut rest) = (String::with_capacity(text.len()), text.as_bytes());
    while let [first, tail @ ..] = rest {
        let mut decoded = [0];
        let is_escape = *first == b'%'
            && tail.get(..2).is_some_and(|hex| hex::decode_to_slice(hex, &mut decoded).is_ok());
        let (byte, literal) =
            if is_escape { (decoded[0], decodes(decoded[0])) } else { (*first, stays(*first)) };
        if literal {
            result.push(byte.into());
        } else {
            _ = write!(result, "%{byte:02X}");
        }
        rest = &tail[if is_escape { 2 } else { 0 }..];
    }
    result
}

fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => _ = kept.pop(),
            name => kept.push(name),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn keys_are_frozen() {
        for (url, expected, key) in [
            ("HTTP://Example.ORG", "http://example.org/", "org,example)/"),
            ("<https://www.example.org:443/A/b/#top>", "https://www.example.org/A/b/", "org,example)/a/b"),
            (
                "http://www2.example.org.:8080/a/./b/../c",
                "http://www2.example.org:8080/a/c",
                "org,example:8080)/a/c",
            ),
            (
                "http://example.org/a b/%7e%2f%c3%a9é?b=2&a=1",
                "http://example.org/a%20b/~%2F%C3%A9%C3%A9?b=2&a=1",
                "org,example)/a%20b/~/%c3%a9%c3%a9?a=1&b=2",
            ),
            (
                "http://user@hírek.example/100%",
                "http://user@xn--hrek-vpa.example/100%25",
                "example,xn--hrek-vpa)/100%25",
            ),
            ("http://[::1]:80/?", "http://[::1]/?", "[::1])/"),
            ("http://127.0.0.1:81/x", "http://127.0.0.1:81/x", "1,0,0,127:81)/x"),
            ("http://%45xample.org%2e/", "http://example.org/", "org,example)/"),
            ("http://a:80:/", "http://a%3A80/", "a%3A80)/"),
            ("h%74tp://a", "http%3A//a", "http%3A//a"),
            ("DNS:example.org", "dns:example.org", "dns:example.org"),
            ("file:///a b", "file:///a%20b", "file:///a%20b"),
        ] {
            assert_eq!((canonical(url).as_str(), surt(url).as_str()), (expected, key));
        }
    }

    #[test]
    fn references_resolve() {
        for (reference, expected) in [
            ("d", "http://a.example/b/d"),
            ("../d?x", "http://a.example/d?x"),
            ("//z.example", "http://z.example/"),
            ("?y", "http://a.example/b/c?y"),
            ("#f", "http://a.example/b/c?q"),
            ("https://z.example/1", "https://z.example/1"),
        ] {
            assert_eq!(resolve("http://a.example/b/c?q", reference), expected);
        }
    }

    proptest! {
        #![proptest_config(warchain_common::seeded!(500))]

        #[test]
        fn keys_are_stable_printable_ascii(url in "(https?://)?([aé.:@\\[\\]]|80|%41|%2e){0,6}[a-bA%2e5é /.?#&=\n]{0,20}") {
            let once = canonical(&url);
            prop_assert_eq!(&canonical(&once), &once);
            prop_assert_eq!(surt(&once), surt(&url));
            prop_assert!(once.bytes().chain(surt(&url).bytes()).all(|byte| byte.is_ascii_graphic()));
        }
    }
}
