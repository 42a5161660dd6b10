//! Applies a task's result: writes its records, queues its outlinks, or schedules a retry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warchain_common::Result;
use warchain_common::text::excerpt;

use super::dispatch::Task;
use super::follow::{follow_links, follow_redirect, judge_repetition, offer, recall_sent_away};
use super::retry::{Setback, back_off};
use super::state::State;
use super::visit::Exchange;
use crate::extract::outlinks::MAX_LINKS;
use crate::extract::sessions::differ_at_most_in_session;
use crate::frontier::freshness::Pace;
use crate::frontier::hosts::{LONGEST_PAUSE, Rules};
use crate::frontier::session_evidence::learn_of_sessions;
use crate::frontier::{Entry, Lane, Stage};
use crate::link::{Key, Link, Role, host_of};
use crate::robots::Robots;
use crate::segments::Recovered;
use crate::segments::records::labelled;
use crate::{Cause, Failure, Skip};

const MAX_ATTEMPTS: u8 = 3;
/// How long a robots.txt is cached, as in RFC 9309.
const RULES_LIFE: Duration = Duration::from_secs(86_400);

pub fn finish(state: &mut State, task: Task, outcome: Result<Vec<Exchange>, Failure>) -> Result<()> {
    let (name, setback) = (host_of(&task.link.url), Setback::of(&outcome));
    let host = state.hosts.get(name);
    (host.active, host.prefers_new) = (host.active - 1, !host.prefers_new);
    host.is_reading_rules &= task.key.is_some();
    state.active -= 1;
    let outcome = match outcome {
        Err(Failure::Fatal(error)) => return Err(error),
        Err(Failure::Stopped) => {
            return task
                .key
                .map_or(Ok(()), |key| state.queue_anew(&key, &mut state.frontier.require_entry(&key)?));
        }
        Err(Failure::Passing(cause, reason) | Failure::Final(cause, reason)) => Err((cause, reason)),
        Ok(exchanges) => Ok(exchanges),
    };
    match task.key {
        Some(key) => finish_visit(state, key, outcome, setback)?,
        None => finish_rules(state, &task.link, outcome, setback)?,
    }
    state.segments.forget_recovered(&state.frontier)?;
    let delay = state.delay_for(&task.link.url);
    state.hosts.get(name).rest(delay);
    // Now, and not after the delay, so that the crawl can end at once if the host has nothing left.
    state.hosts.look_at(name, Instant::now());
    Ok(())
}

fn finish_rules(
    state: &mut State,
    link: &Link,
    outcome: Result<Vec<Exchange>, (Cause, String)>,
    setback: Option<Setback>,
) -> Result<()> {
    let name = host_of(&link.url);
    if let Some(setback) = setback {
        back_off(
            state,
            name,
            &Setback { is_of_host: true, reason: format!("for robots.txt, {}", setback.reason), ..setback },
            1,
        )?;
        let (host, most) =
            (state.hosts.get(name), if setback.cause == Cause::Slow { 2 } else { MAX_ATTEMPTS });
        // A host that has responded before keeps its queue, since it may come back.
        if host.failures < most.into() || host.has_answered || host.is_suspended {
            return Ok(());
        }
        let reason = match setback.cause {
            Cause::ServerError => {
                format!("for robots.txt {}, which forbids all crawling", setback.reason)
            }
            _ => setback.reason,
        };
        bar(state, link, setback.cause, reason);
        return Ok(());
    }
    let exchanges = match outcome {
        Ok(exchanges) => exchanges,
        Err((cause, reason)) => {
            bar(state, link, cause, reason);
            return Ok(());
        }
    };
    record(state, &exchanges, None)?;
    let Some(Exchange { url, answer, reading, .. }) = exchanges.last() else { return Ok(()) };
    let robots = match answer.status().unwrap_or_default() {
        200..300 => Arc::new(Robots::parse(&reading.start, &state.job.user_agent)),
        status @ 500.. => {
            bar(
                state,
                link,
                Cause::ServerError,
                format!("for robots.txt it answers with status {status}, which forbids all crawling"),
            );
            return Ok(());
        }
        _ => Arc::default(),
    };
    let host = state.hosts.get(name);
    (host.failures, host.has_answered) = (0, true);
    host.set_rules(&link.url, Rules::Read(robots.clone()), RULES_LIFE);
    let named = robots.sitemaps.iter().map(|it| (it.as_str(), Role::Listing));
    let guessed = robots.sitemaps.is_empty().then_some(("/sitemap.xml", Role::Guess));
    let parent = Link::seed(link.url.join("/robots.txt").unwrap_or_else(|_| url.clone()));
    for (reference, role) in named.chain(guessed) {
        match parent.url.join(reference).ok().and_then(crate::link::fetchable) {
            Some(url) => offer(state, &parent, Key::of(&url), parent.child(url, role))?,
            None => {
                let (key, via) = (Key::of_text(reference), Some(parent.url.as_str()));
                state.skip_named(key, &excerpt(reference), via, Skip::Unsupported)?;
            }
        }
    }
    Ok(())
}

fn bar(state: &mut State, link: &Link, cause: Cause, reason: String) {
    let life = if state.job.watch { state.job.interval.min(RULES_LIFE) } else { LONGEST_PAUSE };
    let host = state.hosts.get(host_of(&link.url));
    (host.failures, host.rests_until) = (0, host.rests_until.filter(|_| cause == Cause::ServerError));
    host.set_rules(&link.url, Rules::Barred(cause, reason), life);
}

fn finish_visit(
    state: &mut State,
    key: Key,
    outcome: Result<Vec<Exchange>, (Cause, String)>,
    setback: Option<Setback>,
) -> Result<()> {
    let mut entry = state.frontier.require_entry(&key)?;
    let name = host_of(&entry.link.url).to_owned();
    match &setback {
        None => state.hosts.get(&name).failures = 0,
        Some(setback) => {
            // A timeout counts twice, since it wastes far more time than a refusal.
            entry.attempts = entry.attempts.saturating_add(if setback.cause == Cause::Slow { 2 } else { 1 });
            let is_last = entry.attempts >= MAX_ATTEMPTS || entry.link.role == Role::Guess;
            if !is_last || setback.is_of_host {
                back_off(state, &name, setback, entry.attempts.into())?;
            }
            if state.hosts.get(&name).is_suspended {
                entry.attempts = 1;
                return state.queue_anew(&key, &mut entry);
            } else if !is_last {
                return state.queue_anew(&key, &mut entry);
            }
        }
    }
    let exchanges = match outcome {
        Ok(exchanges) => exchanges,
        Err((cause, reason)) => return state.give_up(key, entry, cause, &reason),
    };
    let Some(own) = exchanges.iter().rfind(|it| differ_at_most_in_session(&it.url, &entry.link.url)) else {
        return state.conclude(key, entry);
    };
    if entry.link.role == Role::Guess && own.reading.links.found.is_empty() && own.reading.location.is_none()
    {
        return state.conclude(key, entry);
    }
    state.hosts.get(&name).has_answered = true;
    let place = record(state, &exchanges, entry.link.via.as_deref())?;
    report_flaws(state, &entry.link, own, setback.as_ref())?;
    for exchange @ Exchange { url, answer, reading, .. } in &exchanges {
        let sample = reading.sample.filter(|_| exchange.is_served() && answer.cut.is_none());
        learn_of_sessions(&state.frontier, url, &reading.links.found, sample)?;
    }
    if entry.pace.is_none() {
        judge_repetition(state, key, &mut entry, own)?;
    }
    for exchange in &exchanges {
        follow_links(state, &entry, exchange)?;
    }
    exchanges.last().map_or(Ok(()), |last| follow_redirect(state, &entry.link, last))?;
    recall_sent_away(state, key, &exchanges)?;
    if setback.is_none() {
        learn_pace(state, &mut entry, own)?;
    }
    let Some((segment, end)) = place else { return state.conclude(key, entry) };
    state.hosts.get(&name).unannounced += 1;
    state.segments.unstored.entry(segment).or_default().push(key);
    state.segments.is_pressing |= entry.is_suspect;
    state.frontier.save(&key, &Entry { stage: Stage::Written { segment, end }, ..entry })
}

/// Returns the segment, and where the records end in it, if any were written.
fn record(state: &mut State, exchanges: &[Exchange], via: Option<&str>) -> Result<Option<(u64, u64)>> {
    let mut place = None;
    for Exchange { url, answer, records, is_revisit, .. } in exchanges {
        let recovered = state.segments.recovered(&state.frontier, url)?;
        if records.is_empty() || recovered == Some(Recovered::Erased) {
            state.count_skip(Key::of(url), url.as_str(), via, Skip::Erased)?;
            continue;
        }
        state.report.fetched(url, via, answer.status(), answer.payload.len(), *is_revisit)?;
        if recovered != Some(Recovered::Payload(labelled(answer.payload_digest))) {
            place = Some(state.segments.append(records, &state.job)?);
        }
    }
    Ok(place)
}

fn report_flaws(state: &mut State, link: &Link, own: &Exchange, setback: Option<&Setback>) -> Result<()> {
    let flaws = [
        setback.filter(|it| it.cause == Cause::ServerError).map(|it| (it.cause, it.reason.clone())),
        own.answer
            .status()
            .filter(|it| *it >= 400 && link.is_seed && setback.is_none())
            .map(|it| (Cause::ServerError, format!("this seed answers with status {it}"))),
        own.answer.cut.as_ref().map(|cut| (Cause::CutShort, format!("cut short: {}", cut.reason))),
        own.reading.warning.clone().filter(|_| own.answer.cut.is_none()).map(|it| (Cause::Undecodable, it)),
        own.reading
            .links
            .is_cut
            .then(|| (Cause::Limit, format!("only its first {MAX_LINKS} links are followed"))),
        own.reading
            .searched_bytes
            .map(|bytes| (Cause::Limit, format!("only its first {bytes} bytes are searched for links"))),
    ];
    flaws.into_iter().flatten().try_for_each(|(cause, reason)| state.report.trouble(link, cause, &reason))
}

fn learn_pace(state: &mut State, entry: &mut Entry, own: &Exchange) -> Result<()> {
    let (time, mark) =
        (own.answer.time, own.version.filter(|_| own.reading.is_index).unwrap_or(own.reading.mark));
    let has_changed = entry.pace.as_mut().map(|pace| pace.observe(time, mark));
    entry.pace.get_or_insert(Pace::first(time, mark));
    // The fingerprint only saves work. For a page that the user named, the archive always compares the captures.
    let is_story = entry.link.role == Role::Page && !own.reading.is_index && has_changed != Some(false);
    entry.is_suspect |= state.job.watch && own.differs_from_archive && (is_story || entry.link.is_named());
    if state.job.watch && entry.link.is_named() && own.reading.location.is_none() {
        let latest = (own.url != entry.link.url).then(|| own.url.to_string());
        entry.session_urls = [entry.session_urls[1].take(), latest];
        entry.is_suspect |= has_changed.is_some() && entry.session_urls[0] != entry.session_urls[1];
    }
    // When the root of an IPNS name changes, any page under it may have changed.
    if has_changed == Some(true)
        && entry.link.url.scheme() == "ipns"
        && (entry.link.is_seed || entry.link.url.path() == "/")
    {
        let later =
            state.frontier.queue(host_of(&entry.link.url), Lane::Again).collect::<Result<Vec<_>>>()?;
        for (_, key) in later {
            let mut page = state.frontier.require_entry(&key)?;
            state.take_from_queue(&key, &page)?;
            state.queue_again(&key, &mut page, time)?;
        }
    }
    Ok(())
}
