//! Telling public cookies, which any visitor gets, from secret ones that an operator supplied or logged in
//! for.
//!
//! A cookie is public if a response set it for a request that lacked it. But any cookie may carry a login, so
//! on a site where the crawl used a credential, and on sites it redirected to, only preferences are public.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;

use warchain_common::{Digest, Result, Time};
use warchain_formats::urlkey;
use warchain_formats::warc::Fields;

use super::names::looks_secret;
use super::signs::{is_preference, is_session_name};
use crate::access::content::records::RecordHead;

/// How many requests or responses may wait to be paired.
const WINDOW_RECORDS: usize = 64;
/// How many values of a cookie that was set but never sent are recorded for later crawls.
const REMEMBERED_VALUES: usize = 64;
/// The most that a browser keeps for one site.
const MAX_COOKIES: usize = 256;
/// Some clients send these back as if they were cookies.
const ATTRIBUTES: [&str; 6] = ["path", "domain", "max-age", "expires", "samesite", "version"];

#[derive(Clone, Copy)]
pub(crate) struct Cookie {
    /// A hash of its site, name and value.
    pub key: u64,
    /// A hash of its site and name.
    name: u64,
    site: Site,
    is_session: bool,
    /// Whether its value is likely to be one visitor's alone.
    is_unique: bool,
    is_preference: bool,
}

impl Cookie {
    /// The cookies that a request sends or a response sets.
    pub fn all_in(head: &RecordHead, http: &Fields) -> Vec<Self> {
        let (header, separator) = if head.is_capture() { ("Set-Cookie", ',') } else { ("Cookie", ';') };
        let (mut cookies, mut site) = (Vec::new(), None);
        for line in http.all(header) {
            let site = *site.get_or_insert_with(|| Site::of(&head.url));
            // Some tools join a response's cookies by commas, which a value may have too.
            let joined = line.split(separator).filter(|_| line.contains(separator));
            let whole = (head.is_capture() || !line.contains(separator)).then_some(&*line);
            let pairs = whole.into_iter().chain(joined).filter_map(|it| it.split(';').next());
            let pairs =
                pairs.enumerate().filter(|(at, it)| *at == 0 || !head.is_capture() || it.contains('='));
            cookies.extend(pairs.filter_map(|(_, pair)| Self::parse(site, pair)));
        }
        cookies
    }

    fn parse(site: Site, pair: &str) -> Option<Self> {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let (name, value) = (name.trim(), value.trim().trim_matches('"'));
        let is_attribute = ATTRIBUTES.iter().any(|it| name.trim_start_matches('$').eq_ignore_ascii_case(it));
        let hash = |value: &str| Digest::of(format!("{}\0{name}\0{value}", site.0).as_bytes()).short_key();
        (!is_attribute && !matches!(value, "" | "deleted")).then(|| Self {
            key: hash(value),
            name: hash(""),
            site,
            is_session: is_session_name(name),
            is_unique: looks_secret(value.as_bytes()),
            is_preference: is_preference(name, value),
        })
    }
}

/// A hash of the widest domain that a URL can share cookies with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site(u64);

impl Site {
    pub fn of(url: &str) -> Self {
        let url = url::Url::parse(url).ok();
        let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
        let domain = psl::domain_str(host).filter(|_| host.parse::<IpAddr>().is_err()).unwrap_or(host);
        Self(Digest::of(domain.as_bytes()).short_key())
    }
}

/// What other crawls have shown of a cookie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Unknown,
    Public,
    Login,
}

struct Message {
    url: String,
    id: Option<String>,
    concurrent_to: Vec<String>,
    time: Time,
    cookies: Vec<Cookie>,
}

impl Message {
    fn new(head: &RecordHead, mut cookies: Vec<Cookie>) -> Self {
        cookies.truncate(MAX_COOKIES);
        let unwrapped = |id: std::borrow::Cow<str>| urlkey::unwrapped(&id).to_owned();
        let concurrent = head.fields.all("WARC-Concurrent-To").take(WINDOW_RECORDS);
        let (id, concurrent_to) =
            (head.fields.get("WARC-Record-ID").map(unwrapped), concurrent.map(unwrapped).collect());
        let time = if cookies.is_empty() { Time::default() } else { head.time() };
        Self { url: head.url.clone(), id, concurrent_to, time, cookies }
    }

    /// Removes and returns its matching request or response.
    fn take_other(&self, waiting: &mut VecDeque<Self>) -> Option<Self> {
        let names =
            |one: &Self, other: &Self| other.id.as_ref().is_some_and(|id| one.concurrent_to.contains(id));
        let is_unlinked = |other: &Self| self.concurrent_to.is_empty() && other.concurrent_to.is_empty();
        let linked = waiting.iter().rposition(|it| names(self, it) || names(it, self));
        waiting
            .remove(linked.or_else(|| waiting.iter().rposition(|it| it.url == self.url && is_unlinked(it)))?)
    }
}

/// What the records of one crawl show of its cookies. Each is named by its key.
#[derive(Default)]
pub(crate) struct CookieTracker {
    requests: VecDeque<Message>,
    responses: VecDeque<Message>,
    first_sent: HashMap<u64, Time>,
    public: HashSet<u64>,
    /// When each was first set by a response whose request was not recorded.
    first_set_unasked: HashMap<u64, Time>,
    all: HashMap<u64, Cookie>,
    logins: HashSet<Site>,
    /// The other sites that each has redirected to.
    redirects: HashMap<Site, HashSet<Site>>,
    /// The most recently set cookies, by name.
    latest: HashMap<u64, VecDeque<u64>>,
}

#[derive(Default)]
pub(crate) struct CookieVerdict {
    pub secret: HashSet<u64>,
    /// Cookies that a later crawl may show to be public or secret.
    pub watched: Vec<u64>,
    /// Origins to record for other crawls.
    pub origins: Vec<(u64, Origin)>,
}

impl CookieVerdict {
    /// Adds what `other` has to record for other crawls.
    pub fn extend(&mut self, other: Self) {
        self.watched.extend(other.watched);
        self.origins.extend(other.origins);
    }
}

impl CookieTracker {
    /// Notes that the crawl has given a site a password or a key.
    pub fn log_in(&mut self, site: Site) {
        self.logins.insert(site);
    }

    pub fn request(&mut self, head: &RecordHead, cookies: Vec<Cookie>, started_without_cookies: bool) {
        for cookie in &cookies {
            self.public.extend(started_without_cookies.then_some(cookie.key));
            self.all.insert(cookie.key, *cookie);
        }
        let keys = Vec::from_iter(cookies.iter().map(|cookie| cookie.key));
        let request = Message::new(head, cookies);
        keys.into_iter().for_each(|key| keep_earliest(&mut self.first_sent, key, request.time));
        match request.take_other(&mut self.responses) {
            Some(response) => self.exchange(Some(&request), &response),
            None => {
                self.requests.push_back(request);
                self.requests.drain(..self.requests.len().saturating_sub(WINDOW_RECORDS));
            }
        }
    }

    pub fn response(&mut self, head: &RecordHead, http: &Fields) {
        for target in http.all("Location").chain(http.all("Refresh")) {
            if let Some(start) = target.find("//") {
                let target = Site::of(&format!("http:{}", target[start..].trim_end_matches(['"', '\''])));
                self.redirects.entry(Site::of(&head.url)).or_default().insert(target);
            }
        }
        let cookies = Cookie::all_in(head, http);
        self.all.extend(cookies.iter().map(|cookie| (cookie.key, *cookie)));
        let response = Message::new(head, cookies);
        match response.take_other(&mut self.requests) {
            Some(request) => self.exchange(Some(&request), &response),
            None => self.responses.push_back(response),
        }
        if self.responses.len() > WINDOW_RECORDS
            && let Some(response) = self.responses.pop_front()
        {
            self.exchange(None, &response);
        }
    }

    fn exchange(&mut self, request: Option<&Message>, response: &Message) {
        for cookie in &response.cookies {
            let is_echo = request.is_some_and(|it| it.cookies.iter().any(|sent| sent.key == cookie.key));
            if is_echo && !cookie.is_preference {
                continue;
            }
            match request.is_some() || cookie.is_preference {
                true => _ = self.public.insert(cookie.key),
                false => keep_earliest(&mut self.first_set_unasked, cookie.key, response.time),
            }
            let latest = self.latest.entry(cookie.name).or_default();
            latest.extend((!latest.contains(&cookie.key)).then_some(cookie.key));
            latest.drain(..latest.len().saturating_sub(REMEMBERED_VALUES));
        }
    }

    pub fn judge(mut self, origin_of: impl Fn(u64) -> Result<Origin>) -> Result<CookieVerdict> {
        std::mem::take(&mut self.responses).iter().for_each(|response| self.exchange(None, response));
        let known =
            HashSet::<u64>::from_iter(self.first_sent.keys().chain(self.latest.values().flatten()).copied());
        let (mut verdict, mut brought_to) = (CookieVerdict::default(), HashSet::new());
        for cookie in known.iter().filter_map(|key| self.all.get(key)) {
            let (origin, was_set) = (origin_of(cookie.key)?, self.was_set(cookie.key));
            if origin == Origin::Login || (origin == Origin::Unknown && !was_set) {
                verdict.secret.insert(cookie.key);
                brought_to.extend((!was_set && !cookie.is_preference).then_some(cookie.site));
            }
            let may_change = cookie.is_unique || (origin == Origin::Unknown && !was_set);
            verdict.watched.extend(may_change.then_some(cookie.key));
        }
        let (logins, brought_to) =
            (self.with_redirects(self.logins.clone()), self.with_redirects(brought_to));
        for cookie in self.all.values().filter(|cookie| !cookie.is_preference) {
            let is_logged_in = logins.contains(&cookie.site);
            if is_logged_in || brought_to.contains(&cookie.site) {
                verdict.secret.insert(cookie.key);
            }
            // A value that every visitor gets must not count against the crawls that did not log in.
            if is_logged_in && cookie.is_unique && (cookie.is_session || !self.was_set(cookie.key)) {
                verdict.origins.push((cookie.key, Origin::Login));
            }
        }
        verdict.origins.extend(known.difference(&verdict.secret).map(|key| (*key, Origin::Public)));
        Ok(verdict)
    }

    /// Whether this crawl was given a cookie before it sent it.
    fn was_set(&self, key: u64) -> bool {
        let is_in_time = |set: &Time| self.first_sent.get(&key).is_none_or(|sent| set <= sent);
        self.public.contains(&key) || self.first_set_unasked.get(&key).is_some_and(is_in_time)
    }

    fn with_redirects(&self, mut sites: HashSet<Site>) -> HashSet<Site> {
        let mut pending = Vec::from_iter(sites.iter().copied());
        while let Some(site) = pending.pop() {
            pending.extend(self.redirects.get(&site).into_iter().flatten().filter(|it| sites.insert(**it)));
        }
        sites
    }
}

fn keep_earliest(times: &mut HashMap<u64, Time>, key: u64, time: Time) {
    times.entry(key).and_modify(|earliest| *earliest = time.min(*earliest)).or_insert(time);
}
