//! Applies a task's result: writes its records, queues its outlinks, or schedules a retry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;
use warchain_common::Result;
use warchain_common::text::excerpt;

use super::dispatch::Task;
use super::follow::{
    admit_if_in_scope, detect_duplicate, follow_links, follow_redirect, refetch_redirected_pages,
};
use super::retry::{Retry, back_off};
use super::state::CrawlState;
use super::visit::{Exchange, Fetched};
use crate::extract::{MAX_LINKS, differ_at_most_in_session};
use crate::frontier::{
    ChangeRate, Entry, MAX_BACKOFF, Queue, RobotsState, Stage, Visit, record_session_evidence,
};
use crate::link::{Link, Role, UrlKey, host_of};
use crate::robots::Robots;
use crate::segments::{Recovered, labelled};
use crate::{CrawlProblem, FetchFailure, SkipReason};

const MAX_ATTEMPTS: u8 = 3;
/// How long a robots.txt is cached, as in RFC 9309.
const ROBOTS_CACHE_TIME: Duration = Duration::from_secs(86_400);

type Outcome = Result<Vec<Exchange>, (CrawlProblem, String)>;

pub fn finish(state: &mut CrawlState, task: Task, outcome: Fetched) -> Result<()> {
    let (name, retry) = (host_of(&task.link.url), Retry::of(&outcome));
    let host = state.hosts.get(name);
    (host.active, host.prefers_new) = (host.active - 1, !host.prefers_new);
    host.is_fetching_robots &= task.key.is_some();
    state.active -= 1;
    let outcome = match outcome {
        Err(FetchFailure::Fatal(error)) => return Err(error),
        Err(FetchFailure::Stopped) => {
            let Some(key) = task.key else { return Ok(()) };
            return state.queue_last(&key, &mut state.frontier.require_entry(&key)?);
        }
        Err(FetchFailure::Transient(cause, reason) | FetchFailure::Permanent(cause, reason)) => {
            Err((cause, reason))
        }
        Ok(exchanges) => Ok(exchanges),
    };
    let is_redirected =
        outcome.as_ref().is_ok_and(|it| it.last().is_some_and(Exchange::is_temporary_redirect));
    match task.key {
        // The request may have lacked a cookie that came while it was on its way.
        Some(key) if is_redirected && Some(task.started) < state.hosts.get(name).consented_at => {
            let entry = state.frontier.require_entry(&key)?;
            state.queue_last(&key, &mut Entry { attempts: entry.attempts.max(1), ..entry })?
        }
        Some(key) => finish_visit(state, key, outcome, retry)?,
        None => finish_robots(state, &task.link, outcome, retry)?,
    }
    state.segments.forget_recovered(&state.frontier)?;
    let delay = state.politeness_delay(&task.link.url);
    state.hosts.get(name).pause(delay);
    // Now, and not after the delay, so that the crawl can end at once if the host has nothing left.
    state.hosts.schedule_at(name, Instant::now());
    Ok(())
}

fn finish_robots(state: &mut CrawlState, link: &Link, outcome: Outcome, retry: Option<Retry>) -> Result<()> {
    let name = host_of(&link.url);
    if let Some(retry) = retry {
        let reason = format!("for robots.txt, {}", retry.reason);
        back_off(state, name, &Retry { affects_host: true, reason, ..retry }, 1)?;
        let (host, max) =
            (state.hosts.get(name), if retry.cause == CrawlProblem::Slow { 2 } else { MAX_ATTEMPTS });
        // A host that has responded before keeps its queue, since it may come back.
        if host.failures < max.into() || host.has_responded(&link.url) || host.is_suspended {
            return Ok(());
        }
        let reason = match retry.cause {
            CrawlProblem::ServerError => {
                format!("for robots.txt {}, which forbids all crawling", retry.reason)
            }
            _ => retry.reason,
        };
        forbid_host(state, link, retry.cause, reason);
        return Ok(());
    }
    let exchanges = match outcome {
        Ok(exchanges) => exchanges,
        Err((cause, reason)) => {
            forbid_host(state, link, cause, reason);
            return Ok(());
        }
    };
    record(state, &exchanges, None)?;
    let Some(Exchange { url, response, analysis, .. }) = exchanges.last() else { return Ok(()) };
    let robots = match response.status().unwrap_or_default() {
        200..300 => Arc::new(Robots::parse(&analysis.start, &state.job.user_agent)),
        status @ 500.. => {
            let reason =
                format!("for robots.txt it answers with status {status}, which forbids all crawling");
            forbid_host(state, link, CrawlProblem::ServerError, reason);
            return Ok(());
        }
        _ => Arc::default(),
    };
    let host = state.hosts.get(name);
    host.failures = 0;
    host.mark_responded(&link.url);
    host.set_robots(&link.url, RobotsState::Read(robots.clone()), ROBOTS_CACHE_TIME);
    let named = robots.sitemaps.iter().map(|it| (it.as_str(), Role::Sitemap));
    let guessed = robots.sitemaps.is_empty().then_some(("/sitemap.xml", Role::GuessedSitemap));
    let parent = Link::seed(link.url.join("/robots.txt").unwrap_or_else(|_| url.clone()));
    for (reference, role) in named.chain(guessed) {
        match parent.url.join(reference).ok().and_then(crate::link::fetchable) {
            Some(url) => admit_if_in_scope(state, &parent, UrlKey::of(&url), parent.child(url, role))?,
            None => {
                let (key, via) = (UrlKey::of_text(reference), Some(parent.url.as_str()));
                state.skip_named(key, &excerpt(reference), via, SkipReason::Unsupported)?;
            }
        }
    }
    Ok(())
}

fn forbid_host(state: &mut CrawlState, link: &Link, cause: CrawlProblem, reason: String) {
    let life = if state.job.watch { state.job.interval.min(ROBOTS_CACHE_TIME) } else { MAX_BACKOFF };
    let host = state.hosts.get(host_of(&link.url));
    (host.failures, host.paused_until) =
        (0, host.paused_until.filter(|_| cause == CrawlProblem::ServerError));
    host.set_robots(&link.url, RobotsState::Unavailable(cause, reason), life);
}

fn finish_visit(state: &mut CrawlState, key: UrlKey, outcome: Outcome, retry: Option<Retry>) -> Result<()> {
    let mut entry = state.frontier.require_entry(&key)?;
    let name = host_of(&entry.link.url).to_owned();
    let has_closed_port = state.hosts.get(&name).answers_only_otherwise(&entry.link.url);
    let retry = retry
        .map(|it| Retry { affects_host: it.affects_host && !(has_closed_port && outcome.is_err()), ..it });
    match &retry {
        None => state.hosts.get(&name).failures = 0,
        Some(retry) => {
            // A timeout counts twice, since it wastes far more time than a refusal.
            entry.attempts =
                entry.attempts.saturating_add(if retry.cause == CrawlProblem::Slow { 2 } else { 1 });
            let is_last = entry.attempts >= MAX_ATTEMPTS || entry.link.role == Role::GuessedSitemap;
            if (!is_last && !has_closed_port) || retry.affects_host {
                back_off(state, &name, retry, entry.attempts.into())?;
            }
            if state.hosts.get(&name).is_suspended {
                entry.attempts = 1;
                return state.queue_last(&key, &mut entry);
            } else if !is_last {
                return state.queue_last(&key, &mut entry);
            }
        }
    }
    let exchanges = match outcome {
        Ok(exchanges) => exchanges,
        Err((cause, reason)) => return state.mark_failed(key, entry, cause, &reason),
    };
    let Some(own) = exchanges.iter().rfind(|it| differ_at_most_in_session(&it.url, &entry.link.url)) else {
        return state.mark_done(key, entry);
    };
    let leads_nowhere = own.analysis.links.found.is_empty() && own.analysis.location.is_none();
    if entry.link.role == Role::GuessedSitemap && leads_nowhere {
        return state.mark_done(key, entry);
    }
    state.hosts.get(&name).mark_responded(&entry.link.url);
    let place = record(state, &exchanges, entry.link.via.as_deref())?;
    report_problems(state, &entry.link, own, retry.as_ref())?;
    for exchange @ Exchange { url, response, analysis, .. } in &exchanges {
        let sample = analysis.sample.filter(|_| exchange.is_served() && response.truncation.is_none());
        record_session_evidence(&state.frontier, url, &analysis.links.found, sample)?;
    }
    if entry.change_rate.is_none() {
        detect_duplicate(state, key, &mut entry, &own.analysis)?;
    }
    for exchange in &exchanges {
        follow_links(state, &entry, exchange)?;
    }
    let last = exchanges.last().unwrap_or(own);
    follow_redirect(state, &entry.link, last)?;
    refetch_redirected_pages(state, key, last)?;
    entry.last_visit = state.job.watch.then(|| {
        let error = last
            .response
            .status()
            .filter(|status| *status >= 400)
            .map(|it| format!("it answers with status {it}"));
        let failure = retry.as_ref().map(|it| it.reason.clone()).or(error);
        Visit {
            time: own.response.time,
            failure,
            location: last.analysis.location.as_ref().map(Url::to_string),
        }
    });
    if retry.is_none() {
        update_change_rate(state, &mut entry, own)?;
    }
    let Some((segment, end)) = place else { return state.mark_done(key, entry) };
    state.hosts.get(&name).unannounced += 1;
    state.segments.unstored.entry(segment).or_default().push(key);
    state.segments.is_urgent |= entry.may_be_edited;
    state.frontier.save(&key, &Entry { stage: Stage::Written { segment, end }, ..entry })
}

/// Returns the segment, and where the records end in it, if any were written.
fn record(state: &mut CrawlState, exchanges: &[Exchange], via: Option<&str>) -> Result<Option<(u64, u64)>> {
    let mut place = None;
    for Exchange { url, response, records, is_revisit, .. } in exchanges {
        let recovered = state.segments.recovered(&state.frontier, url)?;
        if records.is_empty() || recovered == Some(Recovered::Erased) {
            state.count_skip(UrlKey::of(url), url.as_str(), via, SkipReason::Erased)?;
            continue;
        }
        state.report.fetched(url, via, response.status(), response.payload.len(), *is_revisit)?;
        if recovered != Some(Recovered::Payload(labelled(response.payload_digest))) {
            place = Some(state.segments.append(records, &state.job)?);
        }
    }
    Ok(place)
}

fn report_problems(state: &mut CrawlState, link: &Link, own: &Exchange, retry: Option<&Retry>) -> Result<()> {
    let mut report = |cause, reason: &str| state.report.problem(link, cause, reason);
    match (retry, own.response.status()) {
        (Some(Retry { cause: cause @ CrawlProblem::ServerError, reason, .. }), _) => report(*cause, reason)?,
        (None, Some(status @ 400..)) if link.is_seed => {
            report(CrawlProblem::ServerError, &format!("this seed answers with status {status}"))?
        }
        _ => {}
    }
    if let Some(truncation) = &own.response.truncation {
        report(CrawlProblem::CutShort, &format!("cut short: {}", truncation.reason))?;
    } else if let Some(warning) = &own.analysis.warning {
        report(CrawlProblem::Undecodable, warning)?;
    }
    if own.analysis.links.is_truncated {
        report(CrawlProblem::Limit, &format!("only its first {MAX_LINKS} links are followed"))?;
    }
    let Some(bytes) = own.analysis.searched_bytes else { return Ok(()) };
    report(CrawlProblem::Limit, &format!("only its first {bytes} bytes are searched for links"))
}

fn update_change_rate(state: &mut CrawlState, entry: &mut Entry, own: &Exchange) -> Result<()> {
    let time = own.response.time;
    let fingerprint = own.version.filter(|_| own.analysis.is_index).unwrap_or(own.analysis.fingerprint);
    let has_changed = entry.change_rate.as_mut().map(|change_rate| change_rate.observe(time, fingerprint));
    entry.change_rate.get_or_insert(ChangeRate::first(time, fingerprint));
    // The fingerprint only saves work. For a page that the user named, the archive always compares the captures.
    let is_story = entry.link.role == Role::Page && !own.analysis.is_index && has_changed != Some(false);
    entry.may_be_edited |= state.job.watch && own.differs_from_archive && (is_story || entry.link.is_named());
    // Another crawl may have stored the new version first.
    entry.may_be_edited |= state.job.watch && entry.link.is_named() && has_changed == Some(true);
    if state.job.watch && entry.link.is_named() && own.analysis.location.is_none() {
        let latest = (own.url != entry.link.url).then(|| own.url.to_string());
        entry.session_urls = [entry.session_urls[1].take(), latest];
        entry.may_be_edited |= has_changed.is_some() && entry.session_urls[0] != entry.session_urls[1];
    }
    // When the root of an IPNS name changes, any page under it may have changed.
    let Link { url, is_seed, .. } = &entry.link;
    if has_changed == Some(true) && url.scheme() == "ipns" && (*is_seed || url.path() == "/") {
        let later = state.frontier.queue(host_of(url), Queue::Recrawl).collect::<Result<Vec<_>>>()?;
        for (_, key) in later {
            let mut page = state.frontier.require_entry(&key)?;
            state.take_from_queue(&key, &page)?;
            state.queue_recrawl(&key, &mut page, time)?;
        }
    }
    Ok(())
}
