//! What follows from a task's answers: records, further links, another try, or a pause.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warchain_common::Result;
use warchain_common::text::excerpt;

use crate::dispatch::Task;
use crate::freshness::Pace;
use crate::frontier::{Entry, Lane, Stage};
use crate::hosts::Rules;
use crate::link::{Key, Link, Role, host_of};
use crate::outlinks::MAX_LINKS;
use crate::records::labelled;
use crate::robots::Robots;
use crate::segments::Recovered;
use crate::sessions::differ_at_most_in_session;
use crate::setback::{LONGEST_PAUSE, Setback};
use crate::state::State;
use crate::visit::Exchange;
use crate::{Cause, Failure, Skip};

const MAX_ATTEMPTS: u8 = 3;
/// As RFC 9309 says.
const RULES_LIFE: Duration = Duration::from_secs(86_400);

impl State {
    pub fn finish(&mut self, task: Task, outcome: Result<Vec<Exchange>, Failure>) -> Result<()> {
        let (name, setback) = (host_of(&task.link.url), Setback::of(&outcome));
        let host = self.hosts.get(name);
        (host.active, host.prefers_new) = (host.active - 1, !host.prefers_new);
        host.is_reading_rules &= task.key.is_some();
        self.active -= 1;
        let outcome = match outcome {
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Stopped) => {
                return task
                    .key
                    .map_or(Ok(()), |key| self.queue_anew(&key, &mut self.frontier.require_entry(&key)?));
            }
            Err(Failure::Passing(cause, reason) | Failure::Final(cause, reason)) => Err((cause, reason)),
            Ok(exchanges) => Ok(exchanges),
        };
        match task.key {
            Some(key) => self.finish_visit(key, outcome, setback)?,
            None => self.finish_rules(&task.link, outcome, setback)?,
        }
        self.segments.forget_recovered(&self.frontier)?;
        let delay = self.delay_for(&task.link.url);
        self.hosts.get(name).rest(delay);
        // Now, and not after its rest, so that the crawl can end if it has nothing left.
        self.hosts.look_at(name, Instant::now());
        Ok(())
    }

    fn finish_rules(
        &mut self,
        link: &Link,
        outcome: Result<Vec<Exchange>, (Cause, String)>,
        setback: Option<Setback>,
    ) -> Result<()> {
        let name = host_of(&link.url);
        if let Some(setback) = setback {
            self.back_off(
                name,
                &Setback {
                    is_of_host: true,
                    reason: format!("for robots.txt, {}", setback.reason),
                    ..setback
                },
                1,
            )?;
            let (host, most) =
                (self.hosts.get(name), if setback.cause == Cause::Slow { 2 } else { MAX_ATTEMPTS });
            // A host that was there keeps its queue for when it is back.
            if host.failures < most.into() || host.has_answered || host.is_suspended {
                return Ok(());
            }
            let reason = match setback.cause {
                Cause::ServerError => {
                    format!("for robots.txt {}, which forbids all crawling", setback.reason)
                }
                _ => setback.reason,
            };
            self.bar(link, setback.cause, reason);
            return Ok(());
        }
        let exchanges = match outcome {
            Ok(exchanges) => exchanges,
            Err((cause, reason)) => {
                self.bar(link, cause, reason);
                return Ok(());
            }
        };
        self.record(&exchanges, None)?;
        let Some(Exchange { url, answer, reading, .. }) = exchanges.last() else { return Ok(()) };
        let robots = match answer.status().unwrap_or_default() {
            200..300 => Arc::new(Robots::parse(&reading.start, &self.job.user_agent)),
            status @ 500.. => {
                self.bar(
                    link,
                    Cause::ServerError,
                    format!("for robots.txt it answers with status {status}, which forbids all crawling"),
                );
                return Ok(());
            }
            _ => Arc::default(),
        };
        let host = self.hosts.get(name);
        (host.failures, host.has_answered) = (0, true);
        host.set_rules(&link.url, Rules::Read(robots.clone()), RULES_LIFE);
        let named = robots.sitemaps.iter().map(|it| (it.as_str(), Role::Listing));
        let guessed = robots.sitemaps.is_empty().then_some(("/sitemap.xml", Role::Guess));
        let parent = Link::seed(link.url.join("/robots.txt").unwrap_or_else(|_| url.clone()));
        for (reference, role) in named.chain(guessed) {
            match parent.url.join(reference).ok().and_then(crate::link::fetchable) {
                Some(url) => self.offer(&parent, Key::of(&url), parent.child(url, role))?,
                None => {
                    let (key, via) = (Key::of_text(reference), Some(parent.url.as_str()));
                    self.skip_named(key, &excerpt(reference), via, Skip::Unsupported)?;
                }
            }
        }
        Ok(())
    }

    fn bar(&mut self, link: &Link, cause: Cause, reason: String) {
        let life = if self.job.watch { self.job.interval.min(RULES_LIFE) } else { LONGEST_PAUSE };
        let host = self.hosts.get(host_of(&link.url));
        (host.failures, host.rests_until) = (0, host.rests_until.filter(|_| cause == Cause::ServerError));
        host.set_rules(&link.url, Rules::Barred(cause, reason), life);
    }

    fn finish_visit(
        &mut self,
        key: Key,
        outcome: Result<Vec<Exchange>, (Cause, String)>,
        setback: Option<Setback>,
    ) -> Result<()> {
        let mut entry = self.frontier.require_entry(&key)?;
        let name = host_of(&entry.link.url).to_owned();
        match &setback {
            None => self.hosts.get(&name).failures = 0,
            Some(setback) => {
                // Waiting in vain costs far more than being refused.
                entry.attempts =
                    entry.attempts.saturating_add(if setback.cause == Cause::Slow { 2 } else { 1 });
                let is_last = entry.attempts >= MAX_ATTEMPTS || entry.link.role == Role::Guess;
                if !is_last || setback.is_of_host {
                    self.back_off(&name, setback, entry.attempts.into())?;
                }
                if self.hosts.get(&name).is_suspended {
                    entry.attempts = 1;
                    return self.queue_anew(&key, &mut entry);
                } else if !is_last {
                    return self.queue_anew(&key, &mut entry);
                }
            }
        }
        let exchanges = match outcome {
            Ok(exchanges) => exchanges,
            Err((cause, reason)) => return self.give_up(key, entry, cause, &reason),
        };
        let Some(own) = exchanges.iter().rfind(|it| differ_at_most_in_session(&it.url, &entry.link.url))
        else {
            return self.conclude(key, entry);
        };
        if entry.link.role == Role::Guess
            && own.reading.links.found.is_empty()
            && own.reading.location.is_none()
        {
            return self.conclude(key, entry);
        }
        self.hosts.get(&name).has_answered = true;
        let place = self.record(&exchanges, entry.link.via.as_deref())?;
        self.report_flaws(&entry.link, own, setback.as_ref())?;
        exchanges.iter().try_for_each(|exchange| self.learn_of_sessions(exchange))?;
        if entry.pace.is_none() {
            self.judge_repetition(key, &mut entry, own)?;
        }
        for exchange in &exchanges {
            self.follow_links(&entry, exchange)?;
        }
        exchanges.last().map_or(Ok(()), |last| self.follow_redirect(&entry.link, last))?;
        self.recall_sent_away(key, &exchanges)?;
        if setback.is_none() {
            self.learn_pace(&mut entry, own)?;
        }
        let Some((segment, end)) = place else { return self.conclude(key, entry) };
        self.hosts.get(&name).unannounced += 1;
        self.segments.unstored.entry(segment).or_default().push(key);
        self.segments.is_pressing |= entry.is_suspect;
        self.frontier.save(&key, &Entry { stage: Stage::Written { segment, end }, ..entry })
    }

    /// Returns the segment, and where the records end in it, if any were written.
    fn record(&mut self, exchanges: &[Exchange], via: Option<&str>) -> Result<Option<(u64, u64)>> {
        let mut place = None;
        for Exchange { url, answer, records, is_revisit, .. } in exchanges {
            let recovered = self.segments.recovered(&self.frontier, url)?;
            if records.is_empty() || recovered == Some(Recovered::Erased) {
                self.count_skip(Key::of(url), url.as_str(), via, Skip::Erased)?;
                continue;
            }
            self.report.fetched(url, via, answer.status(), answer.payload.len(), *is_revisit)?;
            if recovered != Some(Recovered::Payload(labelled(answer.payload_digest))) {
                place = Some(self.segments.append(records, &self.job)?);
            }
        }
        Ok(place)
    }

    fn report_flaws(&mut self, link: &Link, own: &Exchange, setback: Option<&Setback>) -> Result<()> {
        let flaws = [
            setback.filter(|it| it.cause == Cause::ServerError).map(|it| (it.cause, it.reason.clone())),
            own.answer
                .status()
                .filter(|it| *it >= 400 && link.is_seed && setback.is_none())
                .map(|it| (Cause::ServerError, format!("this seed answers with status {it}"))),
            own.answer.cut.as_ref().map(|cut| (Cause::CutShort, format!("cut short: {}", cut.reason))),
            own.reading
                .warning
                .clone()
                .filter(|_| own.answer.cut.is_none())
                .map(|it| (Cause::Undecodable, it)),
            own.reading
                .links
                .is_cut
                .then(|| (Cause::Limit, format!("only its first {MAX_LINKS} links are followed"))),
            own.reading
                .searched_bytes
                .map(|bytes| (Cause::Limit, format!("only its first {bytes} bytes are searched for links"))),
        ];
        flaws.into_iter().flatten().try_for_each(|(cause, reason)| self.report.trouble(link, cause, &reason))
    }

    fn learn_pace(&mut self, entry: &mut Entry, own: &Exchange) -> Result<()> {
        let (time, mark) =
            (own.answer.time, own.version.filter(|_| own.reading.is_index).unwrap_or(own.reading.mark));
        let has_changed = entry.pace.as_mut().map(|pace| pace.observe(time, mark));
        entry.pace.get_or_insert(Pace::first(time, mark));
        // The mark only saves work. For a page that the user named, the archive always decides.
        let is_story = entry.link.role == Role::Page && !own.reading.is_index && has_changed != Some(false);
        entry.is_suspect |= self.job.watch && own.differs_from_archive && (is_story || entry.link.is_named());
        if self.job.watch && entry.link.is_named() && own.reading.location.is_none() {
            let latest = (own.url != entry.link.url).then(|| own.url.to_string());
            entry.session_urls = [entry.session_urls[1].take(), latest];
            entry.is_suspect |= has_changed.is_some() && entry.session_urls[0] != entry.session_urls[1];
        }
        // Any page under a name may have changed with its root.
        if has_changed == Some(true)
            && entry.link.url.scheme() == "ipns"
            && (entry.link.is_seed || entry.link.url.path() == "/")
        {
            let later =
                self.frontier.queue(host_of(&entry.link.url), Lane::Again).collect::<Result<Vec<_>>>()?;
            for (_, key) in later {
                let mut page = self.frontier.require_entry(&key)?;
                self.take_from_queue(&key, &page)?;
                self.queue_again(&key, &mut page, time)?;
            }
        }
        Ok(())
    }
}
