//! Makes the requests of one task: usually one, and a few more if the site requires cookies.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use url::Url;
use warchain_common::Time;

use super::dispatch::Task;
use super::state::Desk;
use crate::cookies::jar::{Jar, Occasion, ends_in_language, switches_language};
use crate::cookies::{self, Cookie, Range};
use crate::extract::analysis::Reading;
use crate::extract::sessions::differ_at_most_in_session;
use crate::link::referrer::{Policy, Referrer};
use crate::link::{Key, Role, host_of, is_dweb};
use crate::segments::records::{self, Record};
use crate::{Answer, Archive, Cause, Failure, Fetcher, Job, Original, Payload, Request, Skip};

const MAX_REQUESTS: usize = 6;
/// As many redirects as RFC 9309 asks for, and the answer.
const MAX_ROBOTS_REQUESTS: usize = 6;
const MAX_ROBOTS_BYTES: u64 = 1 << 20;

pub(crate) struct Exchange {
    pub url: Url,
    pub answer: Answer,
    pub reading: Reading,
    /// The referrer for the target, if this is a redirect.
    pub referrer: Referrer,
    /// Empty if its body is erased.
    pub records: Vec<Record>,
    pub is_revisit: bool,
    /// Whether the archive has an earlier capture that is not the same.
    pub differs_from_archive: bool,
    /// For the distributed web, a hash of its CID.
    pub version: Option<u64>,
}

impl Exchange {
    pub fn is_served(&self) -> bool {
        self.answer.status().is_none_or(|status| (200..300).contains(&status))
    }

    fn is_refused(&self) -> bool {
        matches!(self.answer.status(), Some(401 | 403))
    }

    pub fn is_sent_away(&self) -> bool {
        matches!(self.answer.status(), Some(302 | 303 | 307)) && self.reading.location.is_some()
    }
}

/// What a worker needs to run tasks.
pub(crate) struct Visitor<'a> {
    pub job: &'a Job,
    pub desk: &'a Desk,
    pub jar: &'a Mutex<Jar>,
    pub web: &'a dyn Fetcher,
    pub dweb: &'a dyn Fetcher,
    pub archive: &'a dyn Archive,
    pub folder: &'a Path,
    pub is_stopping: &'a AtomicBool,
}

struct Visit<'a> {
    visitor: &'a Visitor<'a>,
    task: &'a Task,
    referrer: Referrer,
    /// The cookies that this visit has received, or has taken from the jar after a refusal.
    purse: Vec<Cookie>,
    /// Each requested URL, with its Cookie header.
    asked: Vec<(Url, Option<String>)>,
    /// Whether the site has refused a page for lack of a cookie.
    was_demanded: bool,
    exchanges: Vec<Exchange>,
}

impl Visitor<'_> {
    pub fn carry_out(&self, task: &Task) -> Result<Vec<Exchange>, Failure> {
        let mut visit = Visit {
            visitor: self,
            task,
            referrer: task.key.map(|_| task.link.referrer.clone()).unwrap_or_default(),
            purse: Vec::new(),
            asked: Vec::new(),
            was_demanded: false,
            exchanges: Vec::new(),
        };
        match task.key {
            None => visit.read_robots()?,
            Some(_) if is_dweb(&task.link.url) => {
                visit.exchanges = vec![visit.ask(task.link.url.clone(), None)?]
            }
            Some(_) => visit.browse()?,
        }
        visit.exchanges.iter_mut().try_for_each(|exchange| self.write_down(exchange))?;
        Ok(visit.exchanges)
    }

    fn write_down(&self, exchange: &mut Exchange) -> warchain_common::Result<()> {
        let Exchange { url, answer, reading, .. } = exchange;
        if reading.body.size > 0 && self.archive.is_erased(&reading.body.sha256) {
            return Ok(());
        }
        // The ledger has no document hash for a revisit, so it could not show that witnesses agree.
        let may_repeat = answer.cut.is_none() && reading.body.size > 0 && self.job.witnesses == 1;
        let latest = self.archive.latest_original(url)?;
        let is_same = |it: &Original| it.body == reading.body && it.status == answer.status();
        exchange.differs_from_archive =
            latest.as_ref().is_some_and(|it| !is_same(it) || reading.body.size == 0);
        let mut original = latest.filter(|it| may_repeat && is_same(it) && !it.payload_digest.is_empty());
        if is_dweb(url) && may_repeat && original.is_none() {
            let first = (url.to_string(), answer.time);
            let earlier = self.desk.state.lock().frontier.claim::<(String, Time)>(
                reading.body.sha256.short_key(),
                Key::of(url),
                &first,
            )?;
            let (payload_digest, body) = (records::labelled(answer.payload_digest), reading.body.clone());
            original = earlier.map(|(url, time)| Original { url, time, payload_digest, body, status: None });
            reading.unfollowed = reading.unfollowed.or(original.as_ref().map(|_| Skip::Repeat));
        }
        (exchange.records, exchange.is_revisit) =
            (records::of_exchange(url, answer, original.as_ref())?, original.is_some());
        Ok(())
    }
}

impl Visit<'_> {
    fn ask(&mut self, url: Url, cookie: Option<String>) -> Result<Exchange, Failure> {
        let (Visitor { job, desk, .. }, link) = (self.visitor, &self.task.link);
        if !self.asked.is_empty() {
            self.pause()?;
        }
        let (fetcher, is_robots) =
            (if is_dweb(&url) { self.visitor.dweb } else { self.visitor.web }, self.task.key.is_none());
        self.referrer = self.referrer.towards(&url);
        let request = Request {
            url: &url,
            cookie: cookie.as_deref(),
            referrer: self.referrer.url.as_ref().map(Url::as_str),
            is_entry: link.is_seed || url.path() == "/",
        };
        let located = fetcher.locate(&request)?;
        if let Some(mark) = located.as_ref().and_then(|it| it.sameness)
            && let Some(first) = desk.state.lock().frontier.claim(mark, Key::of(&url), &url.to_string())?
        {
            return Err(Failure::Final(Cause::Seen, format!("it has the same hash as {first}")));
        }
        let (room, role) =
            if is_robots { (MAX_ROBOTS_BYTES, Role::Part) } else { (job.max_body_bytes, link.role) };
        let answer = fetcher.fetch(&request, Payload::new(self.visitor.folder, room))?;
        let reading = Reading::of(&answer, &url, role, link, job)?;
        let redirect = answer.head.as_ref().filter(|_| reading.location.is_some());
        self.referrer.policy =
            redirect.and_then(|(_, http)| Policy::of_header(&http.fields)).unwrap_or(self.referrer.policy);
        self.asked.push((url.clone(), cookie));
        let (records, is_revisit, differs_from_archive) = Default::default();
        Ok(Exchange {
            url,
            answer,
            reading,
            referrer: self.referrer.clone(),
            records,
            is_revisit,
            differs_from_archive,
            version: located.map(|it| it.version),
        })
    }

    fn pause(&self) -> Result<(), Failure> {
        let start = Instant::now();
        while let Some(rest) = self.task.delay.checked_sub(start.elapsed()) {
            if self.visitor.is_stopping.load(Relaxed) {
                return Err(Failure::Stopped);
            }
            std::thread::sleep(rest.min(Duration::from_millis(100)));
        }
        Ok(())
    }

    fn read_robots(&mut self) -> Result<(), Failure> {
        let mut next = self.task.link.url.join("/robots.txt").ok();
        while let Some(url) = next.filter(|url| self.asked.len() < MAX_ROBOTS_REQUESTS && !is_dweb(url)) {
            let exchange = self.ask(url, None).map_err(|failure| match failure {
                Failure::Final(cause, reason) if !self.asked.is_empty() => {
                    Failure::Final(cause, format!("its robots.txt redirects, and {reason}"))
                }
                other => other,
            })?;
            next = exchange.reading.location.clone();
            self.exchanges.push(exchange);
        }
        Ok(())
    }

    fn browse(&mut self) -> Result<(), Failure> {
        // A stack of the URLs to request.
        let mut plan = vec![self.task.link.url.clone()];
        while let Some(url) = plan.pop().filter(|_| self.asked.len() < MAX_REQUESTS) {
            let cookie = self.header_for(&url);
            let exchange = self.ask(url, cookie)?;
            let exchange = self.without_drift(exchange)?;
            self.take_cookies(&exchange)?;
            if plan.is_empty() {
                plan = self.plan_after(&exchange);
            }
            // A response that only demanded a cookie is not a version of its page.
            self.exchanges.retain(|earlier| earlier.url != exchange.url);
            self.exchanges.push(exchange);
        }
        Ok(())
    }

    fn header_for(&self, url: &Url) -> Option<String> {
        let shared = if switches_language(url) || ends_in_language(url) {
            Vec::new()
        } else {
            self.visitor.jar.lock().cookies_for(url, Range::Shared)
        };
        cookies::header(shared.iter().chain(&self.purse), url, Instant::now())
    }

    /// A page in an unusual language is fetched again without cookies, which may have chosen it.
    fn without_drift(&mut self, exchange: Exchange) -> Result<Exchange, Failure> {
        let (jar, had_cookies) = (self.visitor.jar, self.asked.last().is_some_and(|it| it.1.is_some()));
        let Some(language) = &exchange.reading.language else { return Ok(exchange) };
        if !jar.lock().doubts(&exchange.url, language) || !had_cookies || self.was_demanded {
            return Ok(exchange);
        }
        let second = self.ask(exchange.url.clone(), None)?;
        // If the site refuses this request, it starts a new session, which also resets the language.
        let were_the_cause = second.reading.language != exchange.reading.language;
        jar.lock().judge(&exchange.url, language, were_the_cause);
        Ok(if were_the_cause { second } else { exchange })
    }

    fn take_cookies(&mut self, exchange: &Exchange) -> warchain_common::Result<()> {
        let Exchange { url, answer, reading, .. } = exchange;
        let mut given = Vec::from_iter(
            answer.head.iter().flat_map(|(_, http)| Cookie::all_in(&http.fields, url, Instant::now())),
        );
        let is_demand = self.was_demanded && exchange.is_served();
        if given.is_empty() && !is_demand {
            return Ok(());
        }
        let content_names =
            [&self.visitor.job.content_cookies[..], &self.visitor.archive.content_cookies(url)?].concat();
        let (is_redirect, is_seed) = (reading.location.is_some(), self.task.link.is_seed);
        let occasion = Occasion {
            is_demand: false,
            is_redirect,
            is_seed,
            language: reading.language.as_deref(),
            content_names: &content_names,
        };
        let mut jar = self.visitor.jar.lock();
        self.purse
            .iter_mut()
            .filter(|_| is_demand)
            .for_each(|cookie| jar.take(cookie, Occasion { is_demand, ..occasion }));
        given.iter_mut().for_each(|cookie| jar.take(cookie, occasion));
        self.purse.extend(given);
        Ok(())
    }

    /// What to request next, if the site seems to require cookies. Other redirects go through the frontier.
    fn plan_after(&mut self, exchange: &Exchange) -> Vec<Url> {
        let (url, link, target) = (&exchange.url, &self.task.link, exchange.reading.location.as_ref());
        let is_met = |to: &&Url| {
            link.trail.contains(&Key::of(to))
                || self.asked.iter().any(|it| differ_at_most_in_session(&it.0, to))
        };
        let has_plain_cookies =
            !self.purse.is_empty() && self.purse.iter().all(|it| it.range != Range::Content);
        // A link such as "accept" sets a cookie, and leads back to the page that was withheld.
        let was_withheld = |to: &Url| {
            has_plain_cookies
                && self
                    .visitor
                    .desk
                    .state
                    .lock()
                    .hosts
                    .all
                    .get(host_of(to))
                    .is_some_and(|it| it.sent_away.contains_key(&Key::of(to)))
        };
        let is_repeated = exchange.is_refused()
            || (exchange.reading.links.reloads && !self.purse.is_empty() && self.asked.len() == 1);
        if let Some(wanted) =
            target.filter(|to| is_met(to) || was_withheld(to)).or(is_repeated.then_some(url))
        {
            self.was_demanded = true;
            self.purse.splice(..0, self.visitor.jar.lock().cookies_for(wanted, Range::Doubtful));
            let attempt = (wanted.clone(), self.header_for(wanted));
            // A site may also put its session into the URL.
            if (attempt.1.is_some() || differ_at_most_in_session(wanted, url))
                && !self.asked.contains(&attempt)
                && self.may_ask(wanted)
            {
                return vec![attempt.0];
            }
        } else if let Some(onward) =
            target.filter(|to| exchange.is_sent_away() && host_of(to) == host_of(url))
            && !link.trail.is_empty()
            && self.purse.iter().any(|cookie| cookie.range == Range::Doubtful)
            && self.may_ask(onward)
        {
            // The site began this chain of redirects, so its cookie is not a choice made by following a link.
            self.purse.retain(|cookie| cookie.range != Range::Content);
            return vec![onward.clone()];
        }
        if !exchange.is_refused() && !exchange.is_sent_away() {
            return Vec::new();
        }
        let referrer = link.via.as_ref().and_then(|via| Url::parse(via).ok());
        let referrer = referrer
            .filter(|via| exchange.is_refused() && host_of(via) == host_of(url) && !switches_language(via));
        let source = self.visitor.jar.lock().place_to_renew(url, referrer, Instant::now());
        source.map_or_else(Vec::new, |source| vec![url.clone(), source])
    }

    fn may_ask(&self, url: &Url) -> bool {
        let link = &self.task.link;
        (host_of(url) != host_of(&link.url) || self.task.robots.allows(url))
            && !is_dweb(url)
            && self.visitor.desk.state.lock().scope.follows(&link.url, &link.redirected(url.clone(), false))
    }
}
