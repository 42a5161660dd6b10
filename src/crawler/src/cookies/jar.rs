//! The cookie jar. It keeps sites working, without letting a link such as "switch language" change later pages.
//!
//! Every cookie expires soon. One that may affect content is used only by the visit that received it.

use std::collections::HashMap;
use std::time::Instant;

use url::Url;
use warchain_formats::language::{language_tag, primary};

use super::{Cookie, CookieScope, MAX_COOKIES, MAX_LIFETIME, domains_of};
use crate::link::is_identifier;

const MAX_SITES: usize = 4096;
/// A language is no longer checked after this many refetches showed that cookies did not cause it.
const MAX_REFETCHES: u8 = 3;
const LANGUAGE_WORDS: [&str; 5] = ["lang", "locale", "lng", "culture", "i18n"];
const OTHER_CONTENT_WORDS: [&str; 7] =
    ["currency", "country", "region", "edition", "theme", "skin", "mobile"];

fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// Whether a URL seems to select a language, which the site may save in the session.
pub(crate) fn switches_language(url: &Url) -> bool {
    let segments = Vec::from_iter(url.path().split('/'));
    url.query_pairs().any(|(name, _)| name == "hl" || name == "L" || has_word(&name, &LANGUAGE_WORDS))
        || (url.query().is_some() && has_word(url.path(), &LANGUAGE_WORDS))
        || segments
            .windows(2)
            .any(|pair| has_word(pair[0], &LANGUAGE_WORDS) && language_tag(pair[1]).is_some())
}

/// Whether a URL ends in what may be a language's code, as `/kn/` and `/?to=pt-BR` do.
pub(crate) fn ends_in_language(url: &Url) -> bool {
    let last =
        url[url::Position::BeforePath..].trim_end_matches('/').rsplit(['/', '=']).next().unwrap_or_default();
    language_tag(last).is_some_and(|tag| primary(&tag).len() == 2 && tag.len() <= "zh-hans".len())
}

fn mentions(url: &Url, word: &str) -> bool {
    let pieces = url[url::Position::BeforePath..].split(['/', '?', '&', '=', '.']);
    !word.is_empty()
        && pieces.into_iter().any(|piece| piece.eq_ignore_ascii_case(word) || primary(piece) == word)
}

/// Facts about the response that sets a cookie.
#[derive(Clone, Copy)]
pub(crate) struct CookieContext<'a> {
    /// The site refused a page until its cookies were sent back.
    pub is_demand: bool,
    pub is_redirect: bool,
    pub is_seed: bool,
    pub language: Option<&'a str>,
    /// The names that are known to affect content.
    pub content_names: &'a [String],
}

#[derive(Default)]
struct Site {
    cookies: Vec<Cookie>,
    /// The cookies whose value has changed, other than session ids.
    changing: Vec<String>,
    /// The language of the first page that declared one.
    language: Option<String>,
    harmless_refetches: HashMap<String, u8>,
    renewed_at: Option<Instant>,
}

/// The cookies that outlast a visit.
#[derive(Default)]
pub(crate) struct Jar {
    /// By host without its port, or by the domain that cookies name.
    sites: HashMap<String, Site>,
}

fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

impl Jar {
    fn site(&mut self, name: &str) -> &mut Site {
        if self.sites.len() >= MAX_SITES && !self.sites.contains_key(name) {
            self.sites.retain(|_, site| site.cookies.iter().any(|it| Instant::now() < it.expires));
            let excess = (self.sites.len() + 1).saturating_sub(MAX_SITES);
            self.sites.extract_if(|_, _| true).take(excess).for_each(drop);
        }
        self.sites.entry(name.to_owned()).or_default()
    }

    pub fn cookies_for(&self, url: &Url, scope: CookieScope) -> Vec<Cookie> {
        let sites = domains_of(url).filter_map(|name| self.sites.get(name));
        sites.flat_map(|site| &site.cookies).filter(|it| it.scope == scope).cloned().collect()
    }

    /// Classifies a cookie, and keeps it if later visits may use it.
    pub fn take(&mut self, cookie: &mut Cookie, context: CookieContext) {
        let is_foreign = context.language.is_some_and(|it| !self.is_usual(&cookie.source, it));
        let site = self.site(&cookie.domain);
        let Cookie { name, value, source, expires, .. } = &*cookie;
        let (is_live, is_chosen) =
            (Instant::now() < *expires, !is_identifier(value) && !has_word(name, &["sess", "sid", "token"]));
        let differs = site.cookies.iter().any(|it| it.has_same_key(cookie) && it.value != *value);
        if differs && is_live && is_chosen && !context.is_demand && site.changing.len() < MAX_COOKIES {
            site.changing.push(name.clone());
        }
        let is_known = context.content_names.contains(name)
            || name == "hl"
            || has_word(name, &LANGUAGE_WORDS)
            || has_word(name, &OTHER_CONTENT_WORDS);
        let is_echo = is_chosen
            && (mentions(source, value) || context.language == Some(primary(&value.to_ascii_lowercase())));
        let is_choice = !context.is_seed
            && (ends_in_language(source) || (is_chosen && (context.is_redirect || source.query().is_some())));
        cookie.scope = if is_known || switches_language(source) {
            CookieScope::VisitOnly
        } else if context.is_demand {
            CookieScope::Shared
        } else if is_echo || is_foreign || is_choice || site.changing.contains(name) {
            CookieScope::OnRefusal
        } else {
            CookieScope::Shared
        };
        if cookie.scope != CookieScope::VisitOnly {
            let replaced = site.cookies.extract_if(.., |it| it.has_same_key(cookie)).last();
            cookie.created = replaced.map_or(cookie.created, |it| it.created);
            site.cookies.drain(..site.cookies.len().saturating_sub(MAX_COOKIES - 1));
            site.cookies.extend(is_live.then(|| cookie.clone()));
        }
    }

    fn is_usual(&mut self, url: &Url, language: &str) -> bool {
        self.site(host_of(url)).language.as_ref().is_none_or(|usual| usual == language)
    }

    /// Records a page's language. Returns whether it is unusual for the site, so that cookies may have caused it.
    pub fn is_unusual_language(&mut self, url: &Url, language: &str) -> bool {
        if switches_language(url) || mentions(url, language) {
            return false;
        }
        let site = self.site(host_of(url));
        site.language.get_or_insert_with(|| language.to_owned()) != language
            && site.harmless_refetches.get(language).is_none_or(|count| *count < MAX_REFETCHES)
    }

    /// Records the result of fetching such a page again without cookies.
    pub fn record_refetch(&mut self, url: &Url, language: &str, were_cookies_the_cause: bool) {
        if were_cookies_the_cause {
            for name in domains_of(url) {
                self.sites.get_mut(name).into_iter().for_each(|site| site.cookies.clear());
            }
        } else {
            *self.site(host_of(url)).harmless_refetches.entry(language.to_owned()).or_default() += 1;
        }
    }

    /// The page to fetch for fresh cookies: the source of an expired one, or else `otherwise`. The latter is returned
    /// at most once in a cookie's lifetime.
    pub fn page_to_renew(&mut self, url: &Url, otherwise: Option<Url>, now: Instant) -> Option<Url> {
        let mut lapsed = None;
        for name in domains_of(url) {
            let Some(site) = self.sites.get_mut(name) else { continue };
            let expired = site.cookies.extract_if(.., |it| it.expires <= now);
            lapsed = lapsed.or(expired.filter(|it| it.scope == CookieScope::Shared).last());
        }
        let site = self.site(host_of(url));
        let is_due = site.cookies.is_empty() && site.renewed_at.is_none_or(|at| now >= at + MAX_LIFETIME);
        let place = lapsed.map(|it| it.source).or(otherwise.filter(|_| is_due)).filter(|it| it != url)?;
        site.renewed_at = Some(now);
        Some(place)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cookies::header;

    const PLAIN: CookieContext = CookieContext {
        is_demand: false,
        is_redirect: false,
        is_seed: false,
        language: None,
        content_names: &[],
    };

    fn url(text: &str) -> Url {
        Url::parse("https://www.a.example/").unwrap().join(text).unwrap()
    }

    fn give(jar: &mut Jar, at: &str, line: &str, context: CookieContext) -> CookieScope {
        let mut cookie = Cookie::parse(line, &url(at), Instant::now()).unwrap();
        jar.take(&mut cookie, context);
        cookie.scope
    }

    fn sent(jar: &Jar, to: &str, after_seconds: u64) -> String {
        let now = Instant::now() + Duration::from_secs(after_seconds);
        header(jar.cookies_for(&url(to), CookieScope::Shared).iter(), &url(to), now).unwrap_or_default()
    }

    #[test]
    fn no_cookie_outlives_five_minutes_and_its_source_is_asked_again() {
        let mut jar = Jar::default();
        give(&mut jar, "/", "pass=1x; Expires=Fri, 01-Jan-2100 00:00:00 GMT", PLAIN);
        give(&mut jar, "/", "brief=2x; Max-Age=10", PLAIN);
        assert_eq!(
            [0, 11, 301].map(|seconds| sent(&jar, "/a", seconds)),
            ["pass=1x; brief=2x", "pass=1x", ""]
        );
        give(&mut jar, "/", "brief=; expires=Thu, 01 Jan 1970 00:00:00 GMT", PLAIN);
        assert_eq!(sent(&jar, "/a", 0), "pass=1x");
        let later = Instant::now() + MAX_LIFETIME;
        assert_eq!(
            [(); 2].map(|()| jar.page_to_renew(&url("/a"), Some(url("/b")), later)),
            [Some(url("/")), None]
        );
    }

    #[test]
    fn a_cookie_goes_only_where_it_belongs() {
        let mut jar = Jar::default();
        for (at, line) in [("/in/a", "folder=x"), ("/", "safe=x; Secure"), ("/", "wide=x; Domain=.A.example")]
        {
            give(&mut jar, at, line, PLAIN);
        }
        assert_eq!(sent(&jar, "/in/b", 0), "folder=x; safe=x; wide=x");
        assert_eq!(sent(&jar, "http://www.a.example:8080/inner", 0), "wide=x");
        assert_eq!([sent(&jar, "//img.a.example/", 0), sent(&jar, "//c.example/", 0)], ["wide=x", ""]);
    }

    #[test]
    fn a_cookie_for_a_foreign_or_public_domain_is_refused() {
        for (at, line) in [
            ("/", "a=x; Domain=example"),
            ("//b.example/", "a=x; Domain=a.example"),
            ("//a.co.uk/", "a=x; Domain=.co.uk"),
            ("//127.0.0.1/", "a=x; Domain=0.1"),
        ] {
            assert!(Cookie::parse(line, &url(at), Instant::now()).is_none(), "{line}");
        }
    }

    #[test]
    fn what_may_affect_content_is_not_shared() {
        let (mut jar, known) = (Jar::default(), ["p".to_owned()]);
        assert!(!jar.is_unusual_language(&url("/"), "en"));
        for (at, line, context, expected) in [
            ("/", "site_lang=en", CookieContext { is_demand: true, ..PLAIN }, CookieScope::VisitOnly),
            ("/?lang=kn", "sid=0123456789abcdef01", PLAIN, CookieScope::VisitOnly),
            ("/", "p=1", CookieContext { content_names: &known, ..PLAIN }, CookieScope::VisitOnly),
            ("/kn/", "a=kn", PLAIN, CookieScope::OnRefusal),
            ("/set?to=7", "b=x", PLAIN, CookieScope::OnRefusal),
            ("/kannada", "c=x", CookieContext { is_redirect: true, ..PLAIN }, CookieScope::OnRefusal),
            ("/kannada", "d=x", CookieContext { language: Some("kn"), ..PLAIN }, CookieScope::OnRefusal),
            ("/one", "e=x", PLAIN, CookieScope::Shared),
            ("/two", "e=y", PLAIN, CookieScope::OnRefusal),
            ("/gate?back=1", "ok=yes", CookieContext { is_demand: true, ..PLAIN }, CookieScope::Shared),
        ] {
            assert_eq!(give(&mut jar, at, line, context), expected, "{line}");
        }
        assert_eq!(sent(&jar, "/", 0), "ok=yes");
    }
}
