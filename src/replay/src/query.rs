//! From a URL as a person or a browser writes it to a range of the index.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use warchain_common::text::{excerpt, starts_with};
use warchain_common::{Code, Result};
use warchain_formats::urlkey;
use warchain_repository::catalog::url_index::{self, KeyRange, host_in, key_of};

use crate::ReplayError::InvalidReplayUrl;

/// How much of a URL must match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum MatchType {
    /// The URL, whatever its scheme, `www` and letter case.
    Exact,
    /// Every URL that starts so.
    #[default]
    Prefix,
    /// Every URL of its host.
    Host,
    /// Every URL of its host and of the hosts below that.
    Domain,
}

impl MatchType {
    /// Strips `*.` from before a domain, or `*` from after a prefix.
    pub(crate) fn of_wildcards(url: &str) -> (Option<Self>, &str) {
        let domain = url.strip_prefix("*.").map(|url| (Some(Self::Domain), url));
        domain.or_else(|| url.strip_suffix('*').map(|url| (Some(Self::Prefix), url))).unwrap_or((None, url))
    }

    pub(crate) fn range(self, url: &str) -> Result<KeyRange> {
        self.range_by(url, key_of)
    }

    /// The range under the keys that `make_key` makes.
    pub(crate) fn range_by(self, url: &str, make_key: fn(&str) -> String) -> Result<KeyRange> {
        let url = whole_url(url)?;
        let mut key = make_key(&url);
        let host = || {
            host_in(&key).ok_or_else(|| InvalidReplayUrl.because(format!("{:?} has no host", excerpt(&url))))
        };
        Ok(match self {
            Self::Exact => url_index::exactly(&key),
            Self::Host => url_index::under(host()?),
            // In a key, a host ends in `)` and one below it goes on with `,`.
            Self::Domain => host()?.into()..host()?.replace(')', "-").into(),
            Self::Prefix => {
                key.extend(['/', '?'].into_iter().find(|end| url.ends_with(*end) && !key.ends_with(*end)));
                url_index::under(&key)
            }
        })
    }
}

/// Completes a URL that lacks its scheme, and undoes what browsers and proxies do to one in a path.
pub fn whole_url(text: &str) -> Result<String> {
    let text = urlkey::unwrapped(text.trim());
    let refused = |cause| InvalidReplayUrl.because(format!("{:?} is not a URL: {cause}", excerpt(text)));
    let is_escaped = ["http%3a", "https%3a"].iter().any(|start| starts_with(text, start));
    let text = if is_escaped { percent_decode_str(text).decode_utf8_lossy() } else { text.into() };
    let (scheme, rest) = match ["http", "https"].into_iter().find(|it| starts_with(&*text, &format!("{it}:")))
    {
        Some(scheme) => (scheme, &text[scheme.len() + 1..]),
        None if urlkey::is_absolute(&text) => return Ok(text.into_owned()),
        None => ("http", &*text),
    };
    let rest = rest.trim_start_matches('/');
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let host = percent_decode_str(host).decode_utf8().map_err(|_| refused("its host is not UTF-8"))?;
    if host.trim_matches('.').is_empty() || host.starts_with(':') {
        return Err(refused("it has no host"));
    }
    if host.contains(|c: char| c.is_whitespace() || c.is_control() || "/?#@<>\"\\^|(){}*".contains(c)) {
        return Err(refused("its host has a character that no host has"));
    }
    let (name, port) = host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((&host, ""));
    if !port.is_empty() && port.parse::<u16>().is_err() {
        return Err(refused("its port is not a number up to 65535"));
    }
    let inside = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    if name.contains(['[', ']']) && inside.is_none_or(|it| it.parse::<std::net::Ipv6Addr>().is_err()) {
        return Err(refused("its brackets hold no IPv6 address"));
    }
    Ok(format!("{scheme}://{user}{host}{path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_completed() {
        for (written, whole) in [
            (" example.org/a?b ", "http://example.org/a?b"),
            ("example.org:8080", "http://example.org:8080"),
            ("HTTPS:/example.org/", "https://example.org/"),
            ("//example.org/", "http://example.org/"),
            ("https%3A%2F%2Fexample.org%2Fa", "https://example.org/a"),
            ("http://b%C3%BCcher.example/%20", "http://bücher.example/%20"),
            ("urn:pageinfo:https://example.org/", "urn:pageinfo:https://example.org/"),
        ] {
            assert_eq!(whole_url(written).unwrap(), whole);
        }
        for odd in ["", "http://", "http:///?a", ":80", "two words", "http://%ff/", "<script>x"] {
            assert!(whole_url(odd).is_err(), "{odd}");
        }
    }
}
