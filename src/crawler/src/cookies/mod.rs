//! Cookies by RFC 6265. The `cookie` crate parses a line, and `psl` knows the public suffixes. Matching is done here,
//! since the jar applies more rules than the RFC does.

mod date;
mod jar;

pub(crate) use self::jar::{CookieContext, Jar, ends_in_language, switches_language};

use std::time::{Duration, Instant};

use jiff::Timestamp;
use url::Url;
use warchain_formats::warc::Fields;

/// No cookie is kept longer than this, whatever its expiry.
pub(crate) const MAX_LIFETIME: Duration = Duration::from_secs(300);
/// The minimum limits that RFC 6265 requires of clients.
const MAX_COOKIE_BYTES: usize = 4096;
pub(crate) const MAX_COOKIES: usize = 50;

/// Which requests a cookie is sent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CookieScope {
    /// All requests to its site.
    Shared,
    /// Only requests for pages that are refused without it.
    OnRefusal,
    /// Only requests of the visit that received it, since it may change what pages say.
    VisitOnly,
}

#[derive(Clone, Debug)]
pub(crate) struct Cookie {
    pub name: String,
    pub value: String,
    /// The host that set it, or the domain that it names.
    pub domain: String,
    is_host_only: bool,
    path: String,
    is_secure: bool,
    pub expires: Instant,
    /// When it was first set, and its position in that response.
    pub created: (Instant, usize),
    pub source: Url,
    pub scope: CookieScope,
}

impl Cookie {
    pub fn all_in(fields: &Fields, source: &Url, now: Instant) -> Vec<Self> {
        let (given, mut cookies) = (fields.all("Set-Cookie"), Vec::<Self>::new());
        for cookie in given.filter_map(|line| Self::parse(&line, source, now)).take(MAX_COOKIES) {
            match cookies.iter_mut().find(|it| it.has_same_key(&cookie)) {
                Some(earlier) => *earlier = Self { created: earlier.created, ..cookie },
                None => cookies.push(Self { created: (now, cookies.len()), ..cookie }),
            }
        }
        cookies
    }

    pub fn parse(line: &str, source: &Url, now: Instant) -> Option<Self> {
        let parsed = cookie::Cookie::parse(line).ok()?;
        let (name, value) = parsed.name_value();
        if name.len() + value.len() > MAX_COOKIE_BYTES
            || [name, value].iter().any(|it| it.contains(|c: char| c.is_ascii_control() && c != '\t'))
        {
            return None;
        }
        // The crate parses few date formats, and ignores an empty Path, which must cancel an earlier one.
        let last_first = |wanted: &'static str| {
            let attributes = line.split_once(';').map_or("", |it| it.1).rsplit(';');
            let pairs = attributes.map(|it| it.split_once('=').unwrap_or((it, "")));
            pairs.filter(move |it| it.0.trim_ascii().eq_ignore_ascii_case(wanted)).map(|it| it.1.trim_ascii())
        };
        let by_date = || Some(last_first("expires").find_map(date::parse)?.duration_since(Timestamp::now()));
        let seconds = parsed.max_age().map(|it| it.whole_seconds()).or_else(|| Some(by_date()?.as_secs()));
        let life = seconds
            .map_or(MAX_LIFETIME, |it| Duration::from_secs(it.max(0).unsigned_abs()).min(MAX_LIFETIME));
        let folder = source.path().rsplit_once('/').map(|it| it.0).filter(|it| !it.is_empty()).unwrap_or("/");
        let path = last_first("path").next().filter(|it| it.starts_with('/')).unwrap_or(folder);
        let (domain, is_host_only) = domain_for(parsed.domain().unwrap_or_default(), source)?;
        (path.len() <= MAX_COOKIE_BYTES).then(|| Self {
            name: name.into(),
            value: value.into(),
            domain,
            is_host_only,
            path: path.into(),
            is_secure: parsed.secure() == Some(true),
            expires: now + life,
            created: (now, 0),
            source: source.clone(),
            scope: CookieScope::Shared,
        })
    }

    fn is_for(&self, url: &Url, now: Instant) -> bool {
        let is_on_path = url
            .path()
            .strip_prefix(&self.path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/'));
        let is_on_host =
            domains_of(url).take(if self.is_host_only { 1 } else { usize::MAX }).any(|it| it == self.domain);
        is_on_host && is_on_path && now < self.expires && (!self.is_secure || url.scheme() == "https")
    }

    pub fn has_same_key(&self, other: &Self) -> bool {
        (&self.name, &self.domain, &self.path) == (&other.name, &other.domain, &other.path)
    }
}

/// A URL's host without its port, and then each domain above that.
pub(crate) fn domains_of(url: &Url) -> impl Iterator<Item = &str> {
    std::iter::successors(url.host_str(), |host| {
        Some(host.split_once('.').filter(|_| url.domain().is_some())?.1)
    })
}

/// A cookie's domain, and whether it is for that host alone. `None` if its source may not name that domain.
fn domain_for(named: &str, source: &Url) -> Option<(String, bool)> {
    let (named, host) = (named.to_ascii_lowercase(), source.host_str()?);
    // Otherwise any site under `co.uk` could set the cookies of all the others.
    let is_public = psl::domain(named.as_bytes()).is_none();
    if named.is_empty() || (is_public && named == host) {
        return Some((host.into(), true));
    }
    (!is_public && domains_of(source).any(|it| it == named)).then_some((named, false))
}

/// The Cookie header for a URL. A later cookie replaces an earlier one with the same name, domain and path.
pub(crate) fn header<'a>(
    cookies: impl Iterator<Item = &'a Cookie>,
    url: &Url,
    now: Instant,
) -> Option<String> {
    let mut chosen = Vec::<(&Cookie, _)>::new();
    for cookie in cookies {
        let replaced = chosen.extract_if(.., |it| it.0.has_same_key(cookie)).last();
        let created = replaced.map_or(cookie.created, |it| it.1);
        chosen.extend(cookie.is_for(url, now).then_some((cookie, created)));
    }
    chosen.sort_by_key(|(cookie, created)| (std::cmp::Reverse(cookie.path.len()), *created));
    (!chosen.is_empty())
        .then(|| Vec::from_iter(chosen.iter().map(|(it, _)| format!("{}={}", it.name, it.value))).join("; "))
}
