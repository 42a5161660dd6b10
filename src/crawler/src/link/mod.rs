//! A URL to crawl, and how it was discovered.

mod identifiers;
mod js_imports;
mod referrer;

pub(crate) use self::identifiers::{is_identifier, is_random};
pub(crate) use self::js_imports::ImportMap;
pub(crate) use self::referrer::{Referrer, ReferrerPolicy};

use serde::{Deserialize, Serialize};
use url::{Position, Url};
use warchain_common::text::{self, excerpt, starts_with};
use warchain_common::{Code, Digest, Result};
use warchain_formats::urlkey;
use warchain_store::{self, Cid};

use crate::CrawlError;

pub(crate) const MAX_URL_BYTES: usize = 4096;

/// What a URL is to the document that links to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A page that a reader can navigate to.
    Page,
    /// A resource that a page needs for display, such as an image or a script.
    #[serde(rename = "part")]
    Embed,
    /// A sitemap or a feed.
    #[serde(rename = "listing")]
    Sitemap,
    /// A sitemap at the default path. Its absence is not reported.
    #[serde(rename = "guess")]
    GuessedSitemap,
}

impl Role {
    pub fn is_sitemap(self) -> bool {
        matches!(self, Self::Sitemap | Self::GuessedSitemap)
    }
}

/// A hash of a canonical URL, so equivalent URLs have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UrlKey(#[serde(with = "serde_bytes")] pub [u8; 16]);

impl UrlKey {
    pub fn of(url: &Url) -> Self {
        Self::of_text(url.as_str())
    }

    pub fn of_text(url: &str) -> Self {
        Self::of_hash(&urlkey::hash(url))
    }

    pub fn of_hash(hash: &Digest) -> Self {
        Self(std::array::from_fn(|at| hash.0[at]))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Link {
    #[serde(with = "text")]
    pub url: Url,
    pub role: Role,
    /// Where it was found.
    pub via: Option<String>,
    /// The Referer header to send for it.
    #[serde(default)]
    pub referrer: Referrer,
    /// For an embedded resource, the import map of its page.
    #[serde(default, skip_serializing_if = "ImportMap::is_empty")]
    pub import_map: ImportMap,
    /// The link hops from a seed. Embedded resources and redirects add none.
    pub depth: u32,
    /// How many embedded resources and sitemaps in a row lead to it.
    pub nesting: u8,
    /// The URLs that redirected to it, in order.
    #[serde(rename = "trail")]
    pub redirect_chain: Vec<UrlKey>,
    /// Whether it is a seed, or the target of a seed's permanent redirect.
    pub is_seed: bool,
}

impl Link {
    pub fn seed(url: Url) -> Self {
        let (via, referrer, import_map, redirect_chain) = Default::default();
        Self {
            url,
            role: Role::Page,
            via,
            referrer,
            import_map,
            depth: 0,
            nesting: 0,
            redirect_chain,
            is_seed: true,
        }
    }

    /// Whether the user named it: it is a seed, or any redirect of one leads to it.
    pub fn is_named(&self) -> bool {
        self.is_seed || (self.role == Role::Page && self.depth == 0)
    }

    /// An outlink of this URL.
    pub fn child(&self, url: Url, role: Role) -> Self {
        let (depth, nesting) =
            (self.depth_of(role), if role == Role::Page { 0 } else { self.nesting.saturating_add(1) });
        Self { role, via: Some(self.url.to_string()), depth, nesting, is_seed: false, ..Self::seed(url) }
    }

    pub fn depth_of(&self, role: Role) -> u32 {
        self.depth.saturating_add((role == Role::Page).into())
    }

    pub fn redirected(&self, url: Url, is_permanent: bool) -> Self {
        let (redirect_chain, via) =
            ([&self.redirect_chain[..], &[UrlKey::of(&self.url)]].concat(), Some(self.url.to_string()));
        Self { url, via, redirect_chain, is_seed: self.is_seed && is_permanent, ..self.clone() }
    }
}

/// The unit of politeness and of sharing work: a host with its port, a root CID or an IPNS name.
pub(crate) fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub(crate) fn without_www(host: &str) -> &str {
    host.strip_prefix("www.").unwrap_or(host)
}

pub fn is_dweb(url: &Url) -> bool {
    matches!(url.scheme(), "ipfs" | "ipns")
}

/// Normalises a URL for fetching. `None` if it cannot be crawled.
pub(crate) fn fetchable(mut url: Url) -> Option<Url> {
    url.set_fragment(None);
    match url.scheme() {
        "http" | "https" => url.set_username("").and_then(|()| url.set_password(None)).ok().map(|()| url),
        "ipfs" | "ipns" => dweb_url(url.scheme(), url.host_str()?, url.path()),
        _ => None,
    }
}

/// Builds an `ipfs` or `ipns` URL. Archives put hosts in lower case, so the CID is converted to version 1.
fn dweb_url(scheme: &str, root: &str, path: &str) -> Option<Url> {
    const KEY_CODEC: u64 = 0x72;
    let as_key =
        |hash| cid::Cid::new_v1(KEY_CODEC, hash).to_string_of_base(cid::multibase::Base::Base36Lower).ok();
    let root = match (scheme, warchain_store::parse_cid(root), root.parse::<libp2p_identity::PeerId>()) {
        ("ipfs", cid, _) => cid.ok().map(|cid| Cid::new_v1(cid.codec(), *cid.hash()).to_string())?,
        (_, _, Ok(peer)) => as_key(peer.into())?,
        _ if let Some(key) = root.parse::<cid::Cid>().ok().and_then(|cid| as_key(*cid.hash())) => key,
        _ => root.to_ascii_lowercase(),
    };
    Url::parse(&format!("{scheme}://{root}/{}", path.trim_start_matches('/'))).ok()
}

/// The `ipfs` or `ipns` URL for a gateway path such as `/ipfs/CID/page`.
pub(crate) fn from_gateway_path(path: &str) -> Option<Url> {
    let (scheme, rest) =
        path.strip_prefix('/')?.split_once('/').filter(|it| matches!(it.0, "ipfs" | "ipns"))?;
    let (root, inside) = rest.split_once('/').unwrap_or((rest, ""));
    dweb_url(scheme, root, inside)
}

/// Reads a seed as a person types it. Without a scheme it is `https`.
pub(crate) fn seed(typed: &str) -> Result<Url> {
    let refused =
        |cause: &str| CrawlError::InvalidSeed.because(format!("cannot crawl {:?}: {cause}", excerpt(typed)));
    let typed = urlkey::unwrapped(typed);
    if starts_with(typed, "/ipfs/") || starts_with(typed, "/ipns/") {
        return from_gateway_path(typed).ok_or_else(|| refused("it has no CID or name"));
    }
    if typed.starts_with(['/', '.']) {
        return Err(refused("it is a path, and not a URL such as https://example.org/"));
    }
    let whole = if urlkey::is_absolute(typed) { typed.to_owned() } else { format!("https://{typed}") };
    let url = Url::parse(&whole).map_err(|cause| refused(&cause.to_string()))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(CrawlError::InvalidSeed
            .because("a seed cannot have a user name or password, since its URL is published"));
    }
    let cause =
        if is_dweb(&url) { "it has no CID or name" } else { "the scheme must be http, https, ipfs or ipns" };
    let url = fetchable(url).ok_or_else(|| refused(cause))?;
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(refused(&format!("it has more than {MAX_URL_BYTES} bytes")));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_FOLDER: &str = "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354";

    #[test]
    fn seeds_are_read_as_people_type_them() {
        let in_folder = format!("ipfs://{EMPTY_FOLDER}/A");
        for (typed, expected) in [
            (" HTTP://Example.ORG:80/a b#top\r\n", "http://example.org/a%20b"),
            ("example.org:8443/news", "https://example.org:8443/news"),
            ("bücher.example", "https://xn--bcher-kva.example/"),
            ("http://0x7f.1/", "http://127.0.0.1/"),
            ("ipfs://QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3Nn/A", &in_folder),
            (&format!("/ipfs/{EMPTY_FOLDER}/A"), &in_folder),
            ("ipns://Example.org", "ipns://example.org/"),
        ] {
            assert_eq!(seed(typed).unwrap().as_str(), expected);
        }
        for (typed, cause) in [
            ("ftp://example.org/", "scheme"),
            ("ipfs://nothing", "no CID"),
            ("", "host"),
            ("./seeds.txt", "a path"),
            ("https://a:b@example.org/", "password"),
        ] {
            assert!(seed(typed).unwrap_err().to_string().contains(cause), "{typed}");
        }
    }

    #[test]
    fn a_key_has_one_spelling_as_a_name() {
        let peer = warchain_formats::keys::SecretKey::from_seed([7; 32]).public().peer_id().unwrap();
        let url = seed(&format!("ipns://{peer}/a")).unwrap();
        assert!(url.as_str().starts_with("ipns://k51"), "{url}");
        assert_eq!(seed(url.as_str()).unwrap(), url);
    }
}
