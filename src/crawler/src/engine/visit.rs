//! Makes the requests of one task: usually one, and a few more if the site requires cookies.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use url::Url;
use warchain_formats::url_forms::PageUrl;

use super::dispatch::Task;
use super::state::CrawlHandle;
use crate::cookies::{self, Cookie, CookieContext, CookieScope, Jar, ends_in_language, switches_language};
use crate::extract::{Analysis, differ_at_most_in_session};
use crate::link::{Referrer, ReferrerPolicy, Role, UrlKey, host_of, is_dweb};
use crate::segments::{Record, records};
use crate::{
    CrawlArchive, CrawlProblem, FetchFailure, FetchRequest, FetchResponse, Fetcher, Job, OriginalCapture,
    PayloadBuffer, SkipReason,
};

const MAX_REQUESTS: usize = 6;
/// As many redirects as RFC 9309 asks for, and the final response.
const MAX_ROBOTS_REQUESTS: usize = 6;
const MAX_ROBOTS_BYTES: u64 = 1 << 20;

pub(crate) struct Exchange {
    pub url: Url,
    pub response: FetchResponse,
    pub analysis: Analysis,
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
        self.response.status().is_none_or(|status| (200..300).contains(&status))
    }

    fn is_refused(&self) -> bool {
        matches!(self.response.status(), Some(401 | 403))
    }

    pub fn is_temporary_redirect(&self) -> bool {
        matches!(self.response.status(), Some(302 | 303 | 307)) && self.analysis.location.is_some()
    }
}

/// The result of a task.
pub(crate) type Fetched = Result<Vec<Exchange>, FetchFailure>;

/// What a worker needs to run tasks.
pub(crate) struct Worker<'a> {
    pub job: &'a Job,
    pub handle: &'a CrawlHandle,
    pub jar: &'a Mutex<Jar>,
    pub web: &'a dyn Fetcher,
    pub dweb: &'a dyn Fetcher,
    pub archive: &'a dyn CrawlArchive,
    pub folder: &'a Path,
    pub is_stopping: &'a AtomicBool,
}

struct Visit<'a> {
    worker: &'a Worker<'a>,
    task: &'a Task,
    referrer: Referrer,
    /// The cookies that this visit has received, or has taken from the jar after a refusal.
    cookies: Vec<Cookie>,
    /// Each requested URL, with its Cookie header.
    requested: Vec<(Url, Option<String>)>,
    /// Whether the site has refused a page for lack of a cookie.
    was_demanded: bool,
    exchanges: Vec<Exchange>,
}

impl Worker<'_> {
    pub fn run_task(&self, task: &Task) -> Fetched {
        let mut visit = Visit {
            worker: self,
            task,
            referrer: task.key.map(|_| task.link.referrer.clone()).unwrap_or_default(),
            cookies: Vec::new(),
            requested: Vec::new(),
            was_demanded: false,
            exchanges: Vec::new(),
        };
        match task.key {
            None => visit.read_robots()?,
            Some(_) if is_dweb(&task.link.url) => {
                visit.exchanges = vec![visit.fetch(task.link.url.clone(), None)?]
            }
            Some(_) => visit.browse()?,
        }
        visit.exchanges.iter_mut().try_for_each(|exchange| self.build_records(exchange))?;
        Ok(visit.exchanges)
    }

    /// Whether the page was captured at another form of its address, as before a move to https.
    fn archive_has_other_form(&self, url: &Url) -> warchain_common::Result<bool> {
        let page = PageUrl::of(url.as_str());
        let others = page.forms().into_iter().filter(|(form, _)| *form != page.form);
        for other in others.filter_map(|(_, other)| Url::parse(&other).ok()) {
            if self.archive.latest_original(&other)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn build_records(&self, exchange: &mut Exchange) -> warchain_common::Result<()> {
        let Exchange { url, response, analysis, .. } = exchange;
        if analysis.body.size > 0 && self.archive.is_erased(&analysis.body.sha256) {
            return Ok(());
        }
        // The ledger has no document hash for a revisit, so it could not show that witnesses agree.
        let may_repeat = response.truncation.is_none() && analysis.body.size > 0 && self.job.witnesses == 1;
        let latest = self.archive.latest_original(url)?;
        let is_same = |it: &OriginalCapture| it.body == analysis.body && it.status == response.status();
        exchange.differs_from_archive = match &latest {
            Some(latest) => !is_same(latest) || analysis.body.size == 0,
            None => self.job.watch && self.archive_has_other_form(url)?,
        };
        let mut original = latest.filter(|it| may_repeat && is_same(it) && !it.payload_digest.is_empty());
        if is_dweb(url) && may_repeat && original.is_none() {
            let (hash, first) = (analysis.body.sha256.short_key(), (url.to_string(), response.time));
            let earlier = self.handle.state.lock().frontier.first_seen(hash, UrlKey::of(url), &first)?;
            let (payload_digest, body) = (records::labelled(response.payload_digest), analysis.body.clone());
            original =
                earlier.map(|(url, time)| OriginalCapture { url, time, payload_digest, body, status: None });
            analysis.unfollowed = analysis.unfollowed.or(original.as_ref().map(|_| SkipReason::Repeat));
        }
        (exchange.records, exchange.is_revisit) =
            (records::of_exchange(url, response, original.as_ref())?, original.is_some());
        Ok(())
    }
}

impl Visit<'_> {
    fn fetch(&mut self, url: Url, cookie: Option<String>) -> Result<Exchange, FetchFailure> {
        let (Worker { job, handle, .. }, link) = (self.worker, &self.task.link);
        if !self.requested.is_empty() {
            self.pause()?;
        }
        let (fetcher, is_robots) =
            (if is_dweb(&url) { self.worker.dweb } else { self.worker.web }, self.task.key.is_none());
        self.referrer = self.referrer.towards(&url);
        let request = FetchRequest {
            url: &url,
            cookie: cookie.as_deref(),
            referrer: self.referrer.url.as_ref().map(Url::as_str),
            resolves_name: link.is_seed || url.path() == "/",
        };
        let located = fetcher.locate(&request)?;
        if let Some(fingerprint) = located.as_ref().and_then(|it| it.dedup_key)
            && let Some(first) =
                handle.state.lock().frontier.first_seen(fingerprint, UrlKey::of(&url), &url.to_string())?
        {
            let reason = format!("it has the same hash as {first}");
            return Err(FetchFailure::Permanent(CrawlProblem::Seen, reason));
        }
        let (limit, role) =
            if is_robots { (MAX_ROBOTS_BYTES, Role::Embed) } else { (job.max_body_bytes, link.role) };
        let response = fetcher.fetch(&request, PayloadBuffer::new(self.worker.folder, limit))?;
        let analysis = Analysis::of(&response, &url, role, link, job)?;
        let redirect = response.head.as_ref().filter(|_| analysis.location.is_some());
        self.referrer.policy = redirect
            .and_then(|(_, http)| ReferrerPolicy::of_header(&http.fields))
            .unwrap_or(self.referrer.policy);
        self.requested.push((url.clone(), cookie));
        let (referrer, version) = (self.referrer.clone(), located.map(|it| it.version));
        let (records, is_revisit, differs_from_archive) = Default::default();
        Ok(Exchange { url, response, analysis, referrer, records, is_revisit, differs_from_archive, version })
    }

    fn pause(&self) -> Result<(), FetchFailure> {
        let start = Instant::now();
        while let Some(rest) = self.task.delay.checked_sub(start.elapsed()) {
            if self.worker.is_stopping.load(Relaxed) {
                return Err(FetchFailure::Stopped);
            }
            std::thread::sleep(rest.min(Duration::from_millis(100)));
        }
        Ok(())
    }

    fn read_robots(&mut self) -> Result<(), FetchFailure> {
        let mut next = self.task.link.url.join("/robots.txt").ok();
        while let Some(url) = next.filter(|url| self.requested.len() < MAX_ROBOTS_REQUESTS && !is_dweb(url)) {
            let exchange = self.fetch(url, None).map_err(|failure| match failure {
                FetchFailure::Permanent(cause, reason) if !self.requested.is_empty() => {
                    FetchFailure::Permanent(cause, format!("its robots.txt redirects, and {reason}"))
                }
                other => other,
            })?;
            next = exchange.analysis.location.clone();
            self.exchanges.push(exchange);
        }
        Ok(())
    }

    fn browse(&mut self) -> Result<(), FetchFailure> {
        // A stack of the URLs to request.
        let mut plan = vec![self.task.link.url.clone()];
        while let Some(url) = plan.pop().filter(|_| self.requested.len() < MAX_REQUESTS) {
            let cookie = self.header_for(&url);
            let exchange = self.fetch(url, cookie)?;
            let exchange = self.refetch_if_language_changed(exchange)?;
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
            self.worker.jar.lock().cookies_for(url, CookieScope::Shared)
        };
        cookies::header(shared.iter().chain(&self.cookies), url, Instant::now())
    }

    /// A page in an unusual language is fetched again without cookies, which may have chosen it.
    fn refetch_if_language_changed(&mut self, exchange: Exchange) -> Result<Exchange, FetchFailure> {
        let (jar, had_cookies) = (self.worker.jar, self.requested.last().is_some_and(|it| it.1.is_some()));
        let Some(language) = &exchange.analysis.language else { return Ok(exchange) };
        if !jar.lock().is_unusual_language(&exchange.url, language) || !had_cookies || self.was_demanded {
            return Ok(exchange);
        }
        let second = self.fetch(exchange.url.clone(), None)?;
        // If the site refuses this request, it starts a new session, which also resets the language.
        let were_the_cause = second.analysis.language != exchange.analysis.language;
        jar.lock().record_refetch(&exchange.url, language, were_the_cause);
        Ok(if were_the_cause { second } else { exchange })
    }

    fn take_cookies(&mut self, exchange: &Exchange) -> warchain_common::Result<()> {
        let Exchange { url, response, analysis, .. } = exchange;
        let mut given = Vec::from_iter(
            response.head.iter().flat_map(|(_, http)| Cookie::all_in(&http.fields, url, Instant::now())),
        );
        let is_demand = self.was_demanded && exchange.is_served();
        if given.is_empty() && !is_demand {
            return Ok(());
        }
        let content_names =
            [&self.worker.job.content_cookies[..], &self.worker.archive.content_cookies(url)?].concat();
        let (is_redirect, is_seed) = (analysis.location.is_some(), self.task.link.is_seed);
        let context = CookieContext {
            is_demand: false,
            is_redirect,
            is_seed,
            language: analysis.language.as_deref(),
            content_names: &content_names,
        };
        let mut jar = self.worker.jar.lock();
        for cookie in self.cookies.iter_mut().filter(|_| is_demand) {
            jar.take(cookie, CookieContext { is_demand, ..context });
        }
        given.iter_mut().for_each(|cookie| jar.take(cookie, context));
        self.cookies.extend(given);
        Ok(())
    }

    /// What to request next, if the site seems to require cookies. Other redirects go through the frontier.
    fn plan_after(&mut self, exchange: &Exchange) -> Vec<Url> {
        let (url, link, target) = (&exchange.url, &self.task.link, exchange.analysis.location.as_ref());
        let is_met = |to: &&Url| {
            link.redirect_chain.contains(&UrlKey::of(to))
                || self.requested.iter().any(|it| differ_at_most_in_session(&it.0, to))
        };
        let has_plain_cookies =
            !self.cookies.is_empty() && self.cookies.iter().all(|it| it.scope != CookieScope::VisitOnly);
        // A link such as "accept" sets a cookie, and leads back to the page that was withheld.
        let was_withheld = |to: &Url| {
            let hosts = &self.worker.handle.state.lock().hosts.all;
            hosts.get(host_of(to)).is_some_and(|it| it.redirected_pages.contains_key(&UrlKey::of(to)))
        };
        let is_repeated = exchange.is_refused()
            || (exchange.analysis.links.reloads && !self.cookies.is_empty() && self.requested.len() == 1);
        if let Some(wanted) = target
            .filter(|to| is_met(to) || (has_plain_cookies && was_withheld(to)))
            .or(is_repeated.then_some(url))
        {
            self.was_demanded = true;
            self.cookies.splice(..0, self.worker.jar.lock().cookies_for(wanted, CookieScope::OnRefusal));
            let attempt = (wanted.clone(), self.header_for(wanted));
            // A site may also put its session into the URL.
            if (attempt.1.is_some() || differ_at_most_in_session(wanted, url))
                && !self.requested.contains(&attempt)
                && self.may_fetch(wanted)
            {
                return vec![attempt.0];
            }
        } else if let Some(onward) =
            target.filter(|to| exchange.is_temporary_redirect() && host_of(to) == host_of(url))
            && !link.redirect_chain.is_empty()
            && self.cookies.iter().any(|cookie| cookie.scope == CookieScope::OnRefusal)
            && self.may_fetch(onward)
        {
            // The site began this chain of redirects, so its cookie is not a choice made by following a link.
            self.cookies.retain(|cookie| cookie.scope != CookieScope::VisitOnly);
            return vec![onward.clone()];
        }
        if !exchange.is_refused() && !exchange.is_temporary_redirect() {
            return Vec::new();
        }
        let referrer = link.via.as_ref().and_then(|via| Url::parse(via).ok());
        let referrer = referrer
            .filter(|via| exchange.is_refused() && host_of(via) == host_of(url) && !switches_language(via));
        let source = self.worker.jar.lock().page_to_renew(url, referrer, Instant::now());
        source.map_or_else(Vec::new, |source| vec![url.clone(), source])
    }

    fn may_fetch(&self, url: &Url) -> bool {
        let link = &self.task.link;
        (host_of(url) != host_of(&link.url) || self.task.robots.allows(url))
            && !is_dweb(url)
            && self.worker.handle.state.lock().scope.follows(&link.url, &link.redirected(url.clone(), false))
    }
}
