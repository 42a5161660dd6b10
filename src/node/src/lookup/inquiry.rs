//! Asking several archives for one URL at once, and merging what they say.

use std::collections::{BTreeSet, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use url::Url;
use warchain_changes;
use warchain_common::text::{self, excerpt};
use warchain_common::{Result, Time, parallel};
use warchain_formats::article::{self, Page};
use warchain_formats::urlkey;
use warchain_network::{Readers, check_base_url};
use warchain_replay::escaped;
use warchain_repository::catalog::url_index::{host_in, key_of};
use warchain_store::{Cid, parse_cid};

use super::cache::LookupCache;
use super::client::{HttpClient, HttpResponse};
use super::outcome::LookupOutcome;
use super::{link_format, redirect};

/// The most archives asked in one round.
const MAX_ARCHIVES: usize = 32;
const MAX_TIMEMAP_BYTES: u64 = 8 << 20;
const MAX_TIMEMAP_PAGES: usize = 16;
/// The nearest are kept, of each archive and of all.
const MAX_MEMENTOS: usize = 10_000;
const MAX_URI_BYTES: usize = 4096;
/// How many of an archive's nearest mementos are opened to find one of use.
const MAX_PROBES: usize = 8;
const MAX_PROBE_BYTES: u64 = 1 << 20;

/// An archive to ask.
#[derive(Clone)]
pub struct RemoteArchive {
    pub name: String,
    /// A URL's TimeMap is this and the URL.
    pub timemaps: String,
    pub readers: Readers,
    pub may_be_private: bool,
}

/// One archive's part in a lookup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchiveResult {
    /// The name that it gives itself, or its host.
    pub name: String,
    /// Its TimeMap for the URL.
    pub timemap: String,
    /// What came of it.
    pub outcome: LookupOutcome,
    /// Why, where the outcome does not say it all.
    pub reason: Option<String>,
    /// How many mementos it listed.
    pub mementos: u64,
}

/// A memento, as another archive describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteMemento {
    /// Where to read it.
    pub uri: String,
    /// When it is said to have been captured.
    pub time: Time,
    /// The name of the archive that listed it.
    pub archive: String,
    /// Its capture, if the archive names one. `verify` checks that.
    #[serde(with = "text::optional")]
    pub cid: Option<Cid>,
}

/// The answer to a lookup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LookupReport {
    /// The URL.
    pub url: String,
    /// The time that was asked for.
    pub at: Time,
    /// The nearest memento that opened, and was no login page, error or redirect to another page.
    pub memento: Option<RemoteMemento>,
    /// The merged TimeMaps, by time; at most the nearest 10,000.
    pub mementos: Vec<RemoteMemento>,
    /// Every archive that might hold the URL.
    pub archives: Vec<ArchiveResult>,
    /// Whether the hints came from the cache, so that no peer was asked.
    pub hints_cached: bool,
    /// The nearest capture in this repository that is a copy by the same rules, if there is one.
    #[serde(with = "text::optional")]
    pub here: Option<Cid>,
    /// What should give the reader pause.
    pub warnings: Vec<String>,
}

struct InquiryFailure {
    outcome: LookupOutcome,
    reason: String,
    /// Whether it would be the same for any URL at this archive.
    is_general: bool,
}

struct Inquiry<'a> {
    archive: &'a RemoteArchive,
    url: &'a str,
    at: Time,
    client: HttpClient,
    mementos: Vec<RemoteMemento>,
    listed: u64,
}

/// First asks the open archives that have not refused this reader, and the rest only if that finds nothing. Each of
/// the two rounds has `timeout`.
pub fn look_up(
    url: &str,
    at: Time,
    archives: Vec<RemoteArchive>,
    cache: &mut LookupCache,
    timeout: Duration,
) -> LookupReport {
    let (key, (mementos, warnings)) = (key_of(url), Default::default());
    let (host, url, asked) = (host_in(&key).unwrap_or_default(), url.to_owned(), Vec::new());
    let mut looked = LookupReport {
        url,
        at,
        memento: None,
        mementos,
        archives: asked,
        hints_cached: false,
        here: None,
        warnings,
    };
    let doubt = |archive: &RemoteArchive| match (cache.past_refusal(&archive.timemaps, host), archive.readers)
    {
        (Some(LookupOutcome::Login), _) => Some("it gave a login page before"),
        (Some(_), _) => Some("it refused this reader before"),
        (None, Readers::Anyone) => None,
        (None, _) => Some("it is not open to everyone"),
    };
    let (preferred, others): (Vec<_>, Vec<_>) =
        archives.iter().map(|it| (it, doubt(it))).partition(|it| it.1.is_none());
    for round in [preferred, others] {
        let (now, later) =
            round.split_at(if looked.memento.is_some() { 0 } else { round.len().min(MAX_ARCHIVES) });
        let deadline = Instant::now() + timeout;
        let inquiries = thread::scope(|scope| {
            let url = &looked.url;
            let started =
                now.iter().map(|(archive, _)| scope.spawn(move || Inquiry::run(archive, url, at, deadline)));
            Vec::from_iter(Vec::from_iter(started).into_iter().map(parallel::joined))
        });
        for ((archive, _), (mementos, listed, result)) in now.iter().zip(inquiries) {
            let (outcome, is_general) = result
                .as_ref()
                .map_or_else(|it| (it.outcome, it.is_general), |_| (LookupOutcome::Useful, true));
            cache.note_outcome(&archive.timemaps, host, outcome, is_general);
            let reason = result.as_ref().err().map(|failure| failure.reason.clone());
            looked.archives.push(archive.asked(&looked.url, outcome, reason, listed));
            looked.mementos.extend(mementos);
            looked.memento =
                looked.memento.take().into_iter().chain(result).min_by_key(|it| it.time.distance(at));
        }
        for (archive, doubt) in later {
            let reason = doubt.unwrap_or("too many archives may hold the URL").to_owned();
            looked.archives.push(archive.asked(&looked.url, LookupOutcome::Skipped, Some(reason), 0));
        }
    }
    keep_nearest(&mut looked.mementos, at);
    looked.mementos.sort_by_key(|memento| memento.time);
    looked
}

/// Sorts by distance from `at`, removes duplicates, and applies the limit.
fn keep_nearest(mementos: &mut Vec<RemoteMemento>, at: Time) {
    mementos.sort_by(|a, b| (a.time.distance(at), &a.uri).cmp(&(b.time.distance(at), &b.uri)));
    mementos.dedup_by(|a, b| a.uri == b.uri);
    mementos.truncate(MAX_MEMENTOS);
}

impl RemoteArchive {
    fn timemap_of(&self, url: &str) -> String {
        format!("{}{}", self.timemaps, escaped(url.split('#').next().unwrap_or(url)))
    }

    fn asked(
        &self,
        url: &str,
        outcome: LookupOutcome,
        reason: Option<String>,
        mementos: u64,
    ) -> ArchiveResult {
        ArchiveResult { name: self.name.clone(), timemap: self.timemap_of(url), outcome, reason, mementos }
    }
}

impl Inquiry<'_> {
    fn run(
        archive: &RemoteArchive,
        url: &str,
        at: Time,
        deadline: Instant,
    ) -> (Vec<RemoteMemento>, u64, Result<RemoteMemento, InquiryFailure>) {
        let host = check_base_url(&archive.timemaps).ok().and_then(|url| Some(url.host_str()?.to_owned()));
        let client = HttpClient::new(host.filter(|_| archive.may_be_private), deadline);
        let mut inquiry = Inquiry { archive, url, at, client, mementos: Vec::new(), listed: 0 };
        let result = inquiry.read_timemaps().and_then(|()| inquiry.probe());
        (inquiry.mementos, inquiry.listed, result)
    }

    fn read_timemaps(&mut self) -> Result<(), InquiryFailure> {
        let first = self.archive.timemap_of(self.url);
        let (mut seen, mut pages) = (BTreeSet::from([first.clone()]), VecDeque::from([first]));
        while let Some(page) = pages.pop_front() {
            let more = match self.read_page(&page) {
                // What has been read is of use, though a later page fails.
                Err(_) if !self.mementos.is_empty() => break,
                more => more?,
            };
            pages.extend(
                more.into_iter().filter(|page| seen.len() < MAX_TIMEMAP_PAGES && seen.insert(page.clone())),
            );
        }
        Ok(())
    }

    /// Returns the other pages that it links to.
    fn read_page(&mut self, page: &str) -> Result<Vec<String>, InquiryFailure> {
        let answer = self
            .client
            .get(page, "application/link-format", MAX_TIMEMAP_BYTES)
            .map_err(InquiryFailure::failed)?;
        if answer.status == 404 {
            return Ok(Vec::new());
        }
        check_response(&answer, page_in(&answer).as_ref(), true)?;
        let (text, mut pages, mut is_timemap) = (String::from_utf8_lossy(&answer.body), Vec::new(), false);
        let (base, mut found, now) = (Url::parse(&answer.url).ok(), Vec::new(), Time::now());
        for link in link_format::links(&text) {
            is_timemap |= link.get("rel").is_some();
            let is_other = || urlkey::sessionless_key(link.target) != urlkey::sessionless_key(self.url);
            if link.is("original") && !link.target.is_empty() && is_other() {
                return Err(InquiryFailure::failed(format!(
                    "its TimeMap is of another URL, {}",
                    excerpt(link.target)
                )));
            }
            let uri = base.as_ref().and_then(|base| base.join(link.target).ok()).map(String::from);
            let Some(uri) = uri.filter(|uri| {
                uri.len() <= MAX_URI_BYTES && uri.starts_with("http") && check_base_url(uri).is_ok()
            }) else {
                continue;
            };
            let time = link.get("datetime").and_then(Time::parse).filter(|time| *time <= now);
            if let Some(time) = time.filter(|_| link.is("memento")) {
                let (archive, cid) =
                    (self.archive.name.clone(), link.get("cid").and_then(|it| parse_cid(it).ok()));
                found.push(RemoteMemento { uri, time, archive, cid });
            } else if link.is("timemap")
                && link.get("type").is_none_or(|it| it.contains("link-format"))
                && pages.len() < MAX_TIMEMAP_PAGES
            {
                pages.push(uri);
            }
        }
        if !is_timemap && !text.trim().is_empty() {
            return Err(InquiryFailure::failed("its answer is no TimeMap".into()));
        }
        self.listed += found.len() as u64;
        self.mementos.extend(found);
        keep_nearest(&mut self.mementos, self.at);
        Ok(pages)
    }

    fn probe(&self) -> Result<RemoteMemento, InquiryFailure> {
        let mut first = None;
        for memento in self.mementos.iter().take(MAX_PROBES) {
            let answer = self
                .client
                .get(&memento.uri, "text/html, */*", MAX_PROBE_BYTES)
                .map_err(InquiryFailure::failed);
            match answer.and_then(|answer| self.as_copy(memento, &answer)) {
                Ok(opened) => return Ok(opened),
                Err(failure) if failure.is_general => return Err(failure),
                Err(failure) => _ = first.get_or_insert(failure),
            }
        }
        if let Some(first) = first.as_mut().filter(|_| self.mementos.len() > MAX_PROBES) {
            first.reason = format!(
                "only its nearest {MAX_PROBES} mementos were opened, and for the first {}",
                first.reason
            );
        }
        Err(first.unwrap_or(InquiryFailure {
            outcome: LookupOutcome::Lacking,
            reason: "it lists no memento".into(),
            is_general: false,
        }))
    }

    fn as_copy(
        &self,
        listed: &RemoteMemento,
        answer: &HttpResponse,
    ) -> Result<RemoteMemento, InquiryFailure> {
        let page = page_in(answer);
        check_response(answer, page.as_ref(), false)?;
        let opened = as_opened(listed, answer)?;
        let links = answer.headers.get_all("link").iter().filter_map(|it| it.to_str().ok());
        let stated = links.flat_map(link_format::links).find(|link| link.is("original")).map(|it| it.target);
        let reached =
            stated.filter(|it| urlkey::is_absolute(it)).or_else(|| redirect::original_in(&answer.url));
        let objection =
            redirect::objection(self.url, reached.unwrap_or(self.url), page.as_ref(), &answer.body);
        objection.map_or(Ok(opened), |(outcome, reason)| {
            Err(InquiryFailure { outcome, reason, is_general: false })
        })
    }
}

/// An archive may lead to another capture than its TimeMap lists, so the answer's own date counts.
fn as_opened(listed: &RemoteMemento, answer: &HttpResponse) -> Result<RemoteMemento, InquiryFailure> {
    let stated = answer.headers.get("memento-datetime").and_then(|it| Time::parse(it.to_str().ok()?));
    let time = stated.filter(|time| *time <= Time::now()).ok_or_else(|| {
        InquiryFailure::failed(
            "it gave a page of its own for the memento, with no true Memento-Datetime".into(),
        )
    })?;
    Ok(RemoteMemento { time, cid: listed.cid.filter(|_| time == listed.time), ..listed.clone() })
}

/// `None` unless the answer is HTML.
fn page_in(HttpResponse { headers, body, .. }: &HttpResponse) -> Option<Page> {
    let media_type = headers.get("content-type").and_then(|it| it.to_str().ok()?.split(';').next());
    article::is_html(media_type.map(|it| it.trim().to_ascii_lowercase()).as_deref(), body)
        .then(|| article::extract(body, None))
}

/// Only an answer with Memento-Datetime is an archived one. Any other is the archive's own.
fn check_response(
    answer: &HttpResponse,
    page: Option<&Page>,
    is_timemap: bool,
) -> Result<(), InquiryFailure> {
    let HttpResponse { status, headers, .. } = answer;
    let is_archived = headers.contains_key("memento-datetime") && !is_timemap;
    let is_login = !answer.is_cut && page.is_some_and(warchain_changes::is_login_page);
    let (outcome, reason) = match (status, is_archived) {
        (401 | 403 | 407 | 451, false) => (LookupOutcome::Refused, format!("it answered {status}")),
        (_, false) if is_login => (LookupOutcome::Login, "it asks this reader to log in".into()),
        (_, true) if is_login => {
            (LookupOutcome::Login, "it archived a login page in the page's place".into())
        }
        (200..300, _) => return Ok(()),
        (_, true) => (LookupOutcome::Lacking, format!("it archived the status {status}")),
        (_, false) => (LookupOutcome::Failed, format!("it answered {status}")),
    };
    // A takedown concerns one page, and a failure one request.
    let is_general = !is_archived && *status != 451 && outcome != LookupOutcome::Failed;
    Err(InquiryFailure { outcome, reason, is_general })
}

impl InquiryFailure {
    fn failed(reason: String) -> Self {
        Self { outcome: LookupOutcome::Failed, reason: excerpt(&reason).into_owned(), is_general: false }
    }
}
