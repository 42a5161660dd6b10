//! Telling the cookies that a site hands to any visitor from those that an operator brought or logged in for.
//!
//! A cookie is public if a response set it for a request that did not have it yet, and that did not log in.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::IpAddr;

use super::signs::{is_preference, is_session_name};
use crate::access::records::Head;
use crate::warc::Fields;
use crate::{Digest, Result, Time, urlkey};

/// A record waits for the other half of its exchange until this many of its like wait after it.
const WINDOW_RECORDS: usize = 64;
/// Later crawls are told of this many values of a cookie that was set and never sent.
const REMEMBERED_VALUES: usize = 64;
/// No browser keeps more for one site.
const MAX_COOKIES: usize = 256;
/// Some clients send these back as if they were cookies.
const ATTRIBUTES: [&str; 6] = ["path", "domain", "max-age", "expires", "samesite", "version"];

#[derive(Clone, Copy)]
pub(super) struct Cookie {
    /// A hash of its site, name and value.
    pub key: u64,
    /// A hash of its site and name.
    name: u64,
    is_session: bool,
    is_preference: bool,
}

impl Cookie {
    /// Those that a request sends, or that a response sets.
    pub fn all_in(head: &Head, http: &Fields) -> Vec<Self> {
        let (header, separator) = if head.is_answer() { ("Set-Cookie", ',') } else { ("Cookie", ';') };
        let (mut cookies, mut site) = (Vec::new(), None);
        for line in http.all(header) {
            let site = site.get_or_insert_with(|| site_of(&head.url));
            // Some tools join a response's cookies by commas, which a value may have too.
            let joined = line.split(separator).filter(|_| line.contains(separator));
            let whole = (head.is_answer() || !line.contains(separator)).then_some(&*line);
            let pairs = whole.into_iter().chain(joined).filter_map(|it| it.split(';').next());
            let pairs =
                pairs.enumerate().filter(|(at, it)| *at == 0 || !head.is_answer() || it.contains('='));
            cookies.extend(pairs.filter_map(|(_, pair)| Self::parse(site, pair)));
        }
        cookies
    }

    fn parse(site: &str, pair: &str) -> Option<Self> {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let (name, value) = (name.trim(), value.trim().trim_matches('"'));
        let is_attribute = ATTRIBUTES.iter().any(|it| name.trim_start_matches('$').eq_ignore_ascii_case(it));
        let hash = |value: &str| Digest::of(format!("{site}\0{name}\0{value}").as_bytes()).short_key();
        (!is_attribute && !matches!(value, "" | "deleted")).then(|| Self {
            key: hash(value),
            name: hash(""),
            is_session: is_session_name(name),
            is_preference: is_preference(name, value),
        })
    }
}

/// The widest domain that a URL can share cookies with.
fn site_of(url: &str) -> String {
    let url = url::Url::parse(url).ok();
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
    psl::domain_str(host).filter(|_| host.parse::<IpAddr>().is_err()).unwrap_or(host).to_owned()
}

/// How a request says who is asking, apart from its cookies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Login {
    None,
    Header,
    Password,
}

/// What other crawls have shown of a cookie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Unknown,
    Public,
    Login,
}

/// A request or a response.
struct Half {
    url: String,
    id: Option<String>,
    concurrent_to: Vec<String>,
    time: Time,
    cookies: Vec<Cookie>,
    login: Login,
}

impl Half {
    fn new(head: &Head, mut cookies: Vec<Cookie>, login: Login) -> Self {
        cookies.truncate(MAX_COOKIES);
        let unwrapped = |id: std::borrow::Cow<str>| urlkey::unwrapped(&id).to_owned();
        Self {
            url: head.url.clone(),
            id: head.fields.get("WARC-Record-ID").map(unwrapped),
            concurrent_to: head
                .fields
                .all("WARC-Concurrent-To")
                .take(WINDOW_RECORDS)
                .map(unwrapped)
                .collect(),
            time: if cookies.is_empty() { Time::default() } else { head.time() },
            cookies,
            login,
        }
    }

    /// Takes the other half of its exchange out of `waiting`.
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
pub(super) struct CookieTrail {
    requests: VecDeque<Half>,
    responses: VecDeque<Half>,
    first_sent: HashMap<u64, Time>,
    public: HashSet<u64>,
    /// When each was first set by a response whose request was not recorded.
    first_set_unasked: HashMap<u64, Time>,
    from_logins: HashSet<u64>,
    /// Those that were set in exchange for each, and so are as secret as it is.
    renewals: HashMap<u64, Vec<u64>>,
    /// The last that were set, by name.
    latest: HashMap<u64, VecDeque<u64>>,
}

/// The judgement on a crawl's cookies.
#[derive(Default)]
pub(super) struct CookieVerdict {
    pub secret: HashSet<u64>,
    /// Those among the secret ones that another crawl may yet show to be public.
    pub unexplained: Vec<u64>,
    /// What other crawls should know.
    pub origins: Vec<(u64, Origin)>,
}

impl CookieTrail {
    /// `is_from_empty_jar` says that the client is known to start without cookies.
    pub fn request(&mut self, head: &Head, cookies: Vec<Cookie>, login: Login, is_from_empty_jar: bool) {
        for cookie in &cookies {
            self.public.extend(is_from_empty_jar.then_some(cookie.key));
            // A site may keep the session that a visitor had before logging in.
            self.from_logins.extend((login == Login::Password && cookie.is_session).then_some(cookie.key));
        }
        let keys = Vec::from_iter(cookies.iter().map(|cookie| cookie.key));
        let request = Half::new(head, cookies, login);
        keys.into_iter().for_each(|key| keep_earliest(&mut self.first_sent, key, request.time));
        match request.take_other(&mut self.responses) {
            Some(response) => self.exchange(Some(&request), &response),
            None => {
                self.requests.push_back(request);
                self.requests.drain(..self.requests.len().saturating_sub(WINDOW_RECORDS));
            }
        }
    }

    pub fn response(&mut self, head: &Head, cookies: Vec<Cookie>) {
        let response = Half::new(head, cookies, Login::None);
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

    fn exchange(&mut self, request: Option<&Half>, response: &Half) {
        for cookie in &response.cookies {
            let (sent, login) = request.map_or((&[][..], Login::None), |it| (&it.cookies[..], it.login));
            if !cookie.is_preference {
                if login == Login::Password || (login == Login::Header && cookie.is_session) {
                    self.from_logins.insert(cookie.key);
                    continue;
                }
                if sent.iter().any(|it| it.key == cookie.key) {
                    continue;
                }
                let is_renewed =
                    |it: &&Cookie| it.name == cookie.name || (it.is_session && cookie.is_session);
                for old in sent.iter().filter(|it| !it.is_preference).filter(is_renewed) {
                    self.renewals.entry(old.key).or_default().push(cookie.key);
                }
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
        let (mut verdict, mut pending) = (CookieVerdict::default(), Vec::from_iter(self.from_logins.clone()));
        for (key, time) in &self.first_sent {
            let was_set =
                self.public.contains(key) || self.first_set_unasked.get(key).is_some_and(|set| set <= time);
            match origin_of(*key)? {
                Origin::Login => pending.push(*key),
                Origin::Unknown if !was_set => verdict.unexplained.push(*key),
                _ => {}
            }
        }
        pending.extend(&verdict.unexplained);
        while let Some(key) = pending.pop() {
            if verdict.secret.insert(key) {
                pending.extend(self.renewals.remove(&key).unwrap_or_default());
            }
        }
        let known = self.first_sent.into_keys().chain(self.latest.into_values().flatten());
        verdict.origins =
            known.filter(|key| !verdict.secret.contains(key)).map(|key| (key, Origin::Public)).collect();
        verdict.origins.extend(self.from_logins.into_iter().map(|key| (key, Origin::Login)));
        Ok(verdict)
    }
}

fn keep_earliest(times: &mut HashMap<u64, Time>, key: u64, time: Time) {
    times.entry(key).and_modify(|earliest| *earliest = time.min(*earliest)).or_insert(time);
}
