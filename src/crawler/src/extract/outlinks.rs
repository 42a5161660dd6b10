//! Extracts outlinks from HTML, CSS, scripts and SVG. The same pass collects a page's text.

use std::borrow::Cow;
use std::collections::HashSet;

use encoding_rs::Encoding;
use url::Url;
use warchain_common::Digest;
use warchain_common::text::{excerpt, starts_with};
use warchain_formats::article::{Tag, Token, Tokenizer, unescaped};
use warchain_formats::references::{
    ResourceKind, UrlAttribute, css_unescaped, has_rel, lowercase, url_attribute,
};

use super::lazy_loading;
use crate::SkipReason;
use crate::link::{self, ImportMap, MAX_URL_BYTES, ReferrerPolicy, Role, UrlKey, is_dweb, is_identifier};
use crate::robots::user_agent::RobotNames;

/// Twice the limit of the sitemap protocol.
pub(crate) const MAX_LINKS: usize = 100_000;
const MAX_NESTING: usize = 3;
const MAX_RELOAD_SECONDS: f32 = 5.0;
/// A `<link>` with none of these leads to a page.
const EMBED_RELATIONS: [&[u8]; 8] = [
    b"stylesheet",
    b"icon",
    b"apple-touch-icon",
    b"apple-touch-icon-precomposed",
    b"mask-icon",
    b"manifest",
    b"preload",
    b"modulepreload",
];
const UNFETCHED_RELATIONS: [&[u8]; 4] = [b"dns-prefetch", b"preconnect", b"pingback", b"webmention"];
/// URLs of these schemes have nothing to fetch.
const INLINE_SCHEMES: [&str; 4] = ["data:", "blob:", "about:", "javascript:"];

pub(crate) struct Outlink {
    pub key: UrlKey,
    pub url: Url,
    pub role: Role,
    /// `None` means the document's final policy.
    pub policy: Option<ReferrerPolicy>,
}

/// The outlinks of one document, without duplicates.
pub(crate) struct Outlinks {
    base: Url,
    has_own_base: bool,
    /// A browser encodes a query in its page's charset.
    encoding: Option<&'static Encoding>,
    written: HashSet<(String, bool)>,
    pub found: Vec<Outlink>,
    /// An excerpt of each reference that is never fetched, and the reason.
    pub skipped: Vec<(UrlKey, String, SkipReason)>,
    /// The document's referrer policy, as far as it has been read.
    pub policy: ReferrerPolicy,
    /// The referrer policy of the current element.
    own_policy: Option<ReferrerPolicy>,
    /// Whether the current reference is in a style or is lazy-loaded.
    is_loaded_late: bool,
    pub import_map: ImportMap,
    pub is_truncated: bool,
    /// Whether the page reloads itself at once, as a test for cookies does.
    pub reloads: bool,
}

/// A page's text, and its `nofollow` directive.
#[derive(Default)]
pub(crate) struct PageText {
    text: Vec<u8>,
    pub forbids_following: bool,
}

/// Hashes of a page's text.
#[derive(Clone, Copy)]
pub(crate) struct TextHashes {
    /// Of its text without generated ids.
    pub text: u64,
    /// Of its text without the words that have a digit.
    pub words: u64,
}

impl PageText {
    pub fn fingerprints(&self) -> TextHashes {
        let (mut text, mut words) = (Vec::new(), Vec::new());
        for run in self.text.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
            if !run.iter().any(u8::is_ascii_digit) {
                words.extend_from_slice(run);
            } else if str::from_utf8(run).is_ok_and(is_identifier) {
                continue;
            }
            text.extend_from_slice(run);
        }
        let [text, words] = [text, words].map(|it| Digest::of(&it).short_key());
        TextHashes { text, words }
    }
}

impl Outlinks {
    pub fn new(base: &Url, encoding: Option<&'static Encoding>) -> Self {
        let encoding = encoding.filter(|it| it.output_encoding() != encoding_rs::UTF_8);
        Self {
            base: base.clone(),
            has_own_base: false,
            encoding,
            written: HashSet::new(),
            found: Vec::new(),
            skipped: Vec::new(),
            policy: ReferrerPolicy::default(),
            own_policy: None,
            is_loaded_late: false,
            import_map: ImportMap::default(),
            is_truncated: false,
            reloads: false,
        }
    }

    pub fn add(&mut self, reference: &str, role: Role) {
        let reference = reference.trim_ascii().split('#').next().unwrap_or_default();
        self.is_truncated |= self.written.len() >= MAX_LINKS;
        let is_inline = INLINE_SCHEMES.iter().any(|scheme| starts_with(reference, scheme));
        let is_ignored = reference.is_empty() || is_inline || self.is_truncated;
        if is_ignored || !self.written.insert((reference.into(), role == Role::Page)) {
            return;
        }
        // A browser loads most embedded resources at once, so a later `<meta>` changes only the policy of the rest.
        let policy = self.own_policy.or((role == Role::Embed && !self.is_loaded_late).then_some(self.policy));
        match (reference.len() <= 2 * MAX_URL_BYTES).then(|| self.resolve(reference)).flatten() {
            Some(url) => self.found.push(Outlink { key: UrlKey::of(&url), url, role, policy }),
            None => {
                let key = UrlKey::of_hash(&Digest::of(reference.as_bytes()));
                self.skipped.push((key, excerpt(reference).into(), SkipReason::Unsupported));
            }
        }
    }

    pub fn resolve(&self, reference: &str) -> Option<Url> {
        let encode = self.encoding.map(|encoding| encoder(move |query| encoding.encode(query).0));
        let options =
            Url::options().base_url(Some(&self.base)).encoding_override(encode.as_ref().map(|it| it as _));
        let url = options.parse(reference).ok()?;
        // Pages that are made for gateways link through them.
        let from_gateway_path = is_dweb(&self.base).then(|| link::from_gateway_path(url.path())).flatten();
        from_gateway_path.or_else(|| link::fetchable(url))
    }

    pub fn read_css(&mut self, css: &str) {
        self.read_value(css, UrlAttribute::Style, Role::Embed);
    }

    pub fn read_script(&mut self, script: &str) {
        self.import_map.imports_in(script).iter().for_each(|address| self.add(address, Role::Embed));
    }

    /// SVG refers to images, styles and scripts as HTML does.
    pub fn read_svg(&mut self, svg: &str, names: &RobotNames) {
        self.read_html(&svg.replace("<?xml-stylesheet", "<link rel=stylesheet"), names);
    }

    pub fn read_refresh(&mut self, value: &str) {
        self.read_value(value, UrlAttribute::Refresh, Role::Page);
    }

    fn read_value(&mut self, value: &str, held: UrlAttribute, role: Role) {
        let delay = || value.split([';', ',']).next()?.trim().parse::<f32>().ok();
        let is_prompt =
            matches!(held, UrlAttribute::Refresh) && delay().is_some_and(|it| it <= MAX_RELOAD_SECONDS);
        self.reloads |= is_prompt && !value.contains([';', ',']);
        held.find(value.as_bytes(), 0..value.len(), |range, _| {
            let written = value.get(range).unwrap_or_default();
            match held {
                UrlAttribute::Style => {
                    self.add(&String::from_utf8_lossy(&css_unescaped(written.as_bytes())), role)
                }
                UrlAttribute::Refresh => {
                    let target = written.trim_end_matches(['"', '\'', ' ']);
                    self.reloads |= is_prompt && self.resolve(target).is_some_and(|it| it == self.base);
                    self.add(target, role);
                }
                _ => self.add(written, role),
            }
        });
    }

    pub fn read_html(&mut self, html: &str, names: &RobotNames) -> PageText {
        let mut page_text = PageText::default();
        self.read_nested(html, names, 0, &mut page_text);
        page_text
    }

    fn read_nested(&mut self, html: &str, names: &RobotNames, nesting: usize, page_text: &mut PageText) {
        // Where the sources of an open `<picture>` start among the links.
        let mut picture = None;
        for token in Tokenizer::new(html.as_bytes()) {
            let (tag, content) = match token {
                Token::Start(tag) => (tag, ""),
                Token::Raw(tag, content) => (tag, &html[content]),
                Token::Text(text) => {
                    page_text.text.extend_from_slice(html[text].trim_ascii().as_bytes());
                    page_text.text.push(b' ');
                    continue;
                }
                Token::End(_) => continue,
            };
            let element = lowercase(tag.name);
            (self.own_policy, self.is_loaded_late) = (policy_of(&element, &tag), &*element == b"style");
            match &*element {
                b"style" => self.read_css(content),
                b"script" => self.read_inline_script(&tag, content),
                b"meta" => self.read_meta(&tag, names, page_text),
                b"picture" => picture = Some(self.found.len()),
                b"img" => {
                    let sources = picture.take().map_or(&mut [][..], |first| &mut self.found[first..]);
                    sources.iter_mut().for_each(|source| source.policy = self.own_policy.or(source.policy));
                }
                _ => {}
            }
            let document = self.read_attributes(&element, &tag);
            if nesting >= MAX_NESTING {
                continue;
            } else if matches!(&*element, b"noscript" | b"noframes") {
                self.read_nested(content, names, nesting + 1, page_text);
            } else if let Some(document) = document {
                // A frame's document starts with its parent's policy, and what it declares is its own.
                let (outer, first) = (self.policy, self.found.len());
                self.read_nested(&document, names, nesting + 1, page_text);
                let inner = std::mem::replace(&mut self.policy, outer);
                self.found[first..].iter_mut().for_each(|link| _ = link.policy.get_or_insert(inner));
            }
        }
    }

    /// Returns the document in a `srcdoc`.
    fn read_attributes<'a>(&mut self, element: &[u8], tag: &Tag<'a>) -> Option<Cow<'a, str>> {
        let mut document = None;
        for (name, value) in tag.attributes().filter(|(_, value)| !value.is_empty()) {
            let name = lowercase(name);
            let standard = url_attribute(element, tag, &name);
            self.is_loaded_late = matches!(standard, None | Some(UrlAttribute::Style));
            match standard.or_else(|| lazy_loading::held_by(element, &name, value)) {
                Some(UrlAttribute::Document) => document = Some(value_of(value)),
                Some(_) if element == b"base" => self.set_base(&value_of(value)),
                Some(_) if matches!(&*name, b"action" | b"formaction") => self.skip_form(&value_of(value)),
                Some(held) => role_of(element, tag, held)
                    .into_iter()
                    .for_each(|role| self.read_value(&value_of(value), held, role)),
                None => {}
            }
        }
        document
    }

    fn skip_form(&mut self, action: &str) {
        let url = (self.skipped.len() < MAX_LINKS).then(|| self.resolve(action)).flatten();
        self.skipped
            .extend(url.map(|url| (UrlKey::of(&url), excerpt(url.as_str()).into(), SkipReason::Form)));
    }

    fn read_meta(&mut self, tag: &Tag, names: &RobotNames, page_text: &mut PageText) {
        let [name, header, content] = ["name", "http-equiv", "content"]
            .map(|it| value_of(tag.attribute(it).unwrap_or_default().trim_ascii()));
        if name.eq_ignore_ascii_case("referrer") {
            self.policy = ReferrerPolicy::of_meta(&content).unwrap_or(self.policy);
        } else if name.eq_ignore_ascii_case("robots")
            || names.include(&name)
            || header.eq_ignore_ascii_case("x-robots-tag")
        {
            page_text.forbids_following |= names.may_not_follow(&content);
        }
    }

    fn read_inline_script(&mut self, tag: &Tag, content: &str) {
        match &*lowercase(tag.attribute("type").unwrap_or_default().trim_ascii()) {
            b"importmap" => {
                self.import_map.read(content, &self.base).iter().for_each(|it| self.add(it, Role::Embed))
            }
            b"" | b"module" | b"text/javascript" | b"application/javascript" => self.read_script(content),
            _ => {}
        }
    }

    fn set_base(&mut self, reference: &str) {
        let is_first = !std::mem::replace(&mut self.has_own_base, true);
        if let Some(base) = self.resolve(reference).filter(|_| is_first) {
            (self.base, self.written) = (base, HashSet::new());
        }
    }
}

/// Gives a closure the lifetimes that the URL parser asks for.
fn encoder<F: Fn(&str) -> Cow<'_, [u8]>>(encode: F) -> F {
    encode
}

fn value_of(written: &[u8]) -> Cow<'_, str> {
    unescaped(str::from_utf8(written).unwrap_or_default())
}

/// The referrer policy that an element sets for its own requests.
fn policy_of(element: &[u8], tag: &Tag) -> Option<ReferrerPolicy> {
    match element {
        b"a" | b"area" if has_rel(tag, b"noreferrer") => Some(ReferrerPolicy::NoReferrer),
        b"a" | b"area" | b"img" | b"iframe" | b"link" | b"script" => {
            ReferrerPolicy::named(&value_of(tag.attribute("referrerpolicy")?))
        }
        _ => None,
    }
}

fn role_of(element: &[u8], tag: &Tag, held: UrlAttribute) -> Option<Role> {
    let has_any = |relations: &[&[u8]]| relations.iter().any(|word| has_rel(tag, word));
    let is_feed =
        || ["application/rss+xml", "application/atom+xml"].iter().any(|it| tag.attribute_is("type", it));
    match (element, held) {
        (_, UrlAttribute::Url(ResourceKind::Link) | UrlAttribute::Refresh) => Some(Role::Page),
        (b"link", UrlAttribute::Url(ResourceKind::Other)) if is_feed() || has_rel(tag, b"sitemap") => {
            Some(Role::Sitemap)
        }
        (b"link", UrlAttribute::Url(ResourceKind::Other)) if !has_any(&EMBED_RELATIONS) => {
            (!has_any(&UNFETCHED_RELATIONS)).then_some(Role::Page)
        }
        _ => Some(Role::Embed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links_in(html: &str, base: &str, encoding: Option<&'static Encoding>) -> String {
        let mut links = Outlinks::new(&base.parse().unwrap(), encoding);
        links.read_html(html, &RobotNames::of("warchain"));
        let found = Vec::from_iter(links.found.iter().map(|it| format!("{:?} {}", it.role, it.url)));
        found.join(", ").replace("https://a.example", "")
    }

    #[test]
    fn every_kind_of_link_is_found_once_with_its_role() {
        for (html, expected) in [
            (
                "<A HREF=' b#x '><a href=b#y><a href='#top'><a href=mailto:a@a.example><form action=f>",
                "Page /in/b",
            ),
            ("<a href='?a=1&amp;b=&#x32;&copy=3&reg'>", "Page /in/?a=1&b=2&copy=3%C2%AE"),
            (
                "<base href=/other/><base href=/third/><img src=i srcset='j 1x, k,l 2x,m, n' data-src=o>",
                "Embed /other/i, Embed /other/j, Embed /other/k,l, Embed /other/m, Embed /other/n, Embed /other/o",
            ),
            (
                "<link rel='shortcut icon' href=/i><link rel=next href=/n><link rel=preconnect href=/p>",
                "Embed /i, Page /n",
            ),
            ("<link rel=alternate type=application/rss+xml href=/f>", "Sitemap /f"),
            (
                "<style>@import '/a'; p{background:url(/b\\(1\\))}</style><p style='background:url(&quot;/c&quot;)'>",
                "Embed /a, Embed /b(1), Embed /c",
            ),
            (
                "<meta http-equiv=refresh content=\"0; URL='/next'\"><noscript><img src=/n></noscript>",
                "Page /next, Embed /n",
            ),
            (
                "<iframe src=/f srcdoc='&lt;img src=/g>'></iframe><!-- <a href=/no> --><script>'<a href=/no>'</script>",
                "Embed /f, Embed /g",
            ),
        ] {
            assert_eq!(links_in(html, "https://a.example/in/", None), expected);
        }
    }

    #[test]
    fn a_query_is_encoded_in_its_pages_charset() {
        assert_eq!(
            links_in("<a href='/é?é'>", "https://a.example/", Some(encoding_rs::WINDOWS_1252)),
            "Page /%C3%A9?%E9"
        );
    }

    #[test]
    fn links_through_gateways_are_read_as_hashes_only_in_the_distributed_web() {
        let html = "<a href=https://a.example/ipfs/bafkqaaa/x><a href=/ipns/b.example><a href=../y>";
        assert_eq!(
            links_in(html, "ipns://c.example/in/", None),
            "Page ipfs://bafkqaaa/x, Page ipns://b.example/, Page ipns://c.example/y"
        );
        assert_eq!(
            links_in(html, "https://a.example/in/", None),
            "Page /ipfs/bafkqaaa/x, Page /ipns/b.example, Page /y"
        );
    }
}
