//! Where a visit leads on to: its links and its redirect, unless it lies in a trap.

use warchain_common::text::excerpt;
use warchain_common::{Digest, Result};

use crate::frontier::Entry;
use crate::link::{Key, Link, Role, host_of};
use crate::referrer::Referrer;
use crate::state::State;
use crate::traps::{self, MAX_REDIRECTS};
use crate::visit::Exchange;
use crate::{Cause, Skip};

const MAX_SENT_AWAY: usize = 1000;

impl State {
    /// Notes whether a page repeats earlier ones, and whether its links are left for that.
    pub fn judge_repetition(&mut self, key: Key, entry: &mut Entry, own: &Exchange) -> Result<()> {
        let Some(marks) = own.reading.marks.filter(|_| !own.reading.links.found.is_empty()) else {
            return Ok(());
        };
        let link = &entry.link;
        let is_repeat = |place: &str, mark: u64| {
            Ok::<_, warchain_common::Error>(
                self.frontier.claim(Digest::of(place.as_bytes()).short_key() ^ mark, key, &())?.is_some(),
            )
        };
        let (most, url) = (self.job.max_similar, &link.url);
        entry.is_repeat = is_repeat(&format!("text {}", host_of(url)), marks.text)?;
        let has_pages = own.reading.links.found.iter().any(|it| it.role == Role::Page);
        let reason = if !has_pages || own.reading.unfollowed.is_some() || link.is_seed {
            return Ok(());
        } else if own.reading.copy_mark.map_or(Ok(false), |mark| self.is_one_copy_too_many(mark))? {
            "it repeats a page whose URL differs only in an id, so its links are left".to_owned()
        } else if is_repeat(host_of(url), marks.words)? && self.staleness.is_past(url, most) {
            format!("over {most} pages like it had no new words, so its links are left; see --max-similar")
        } else {
            return Ok(());
        };
        entry.is_dead_end = true;
        // A session's other pages are known, so nothing is amiss.
        if self.is_confirmed_session(url)? { Ok(()) } else { self.report.trouble(link, Cause::Trap, &reason) }
    }

    fn is_one_copy_too_many(&self, mark: u64) -> Result<bool> {
        let name = format!("copies {mark:x}");
        let earlier = self.frontier.note::<u64>(&name)?;
        self.frontier.set_note(&name, &(earlier + 1))?;
        Ok(earlier >= traps::COPIES_OF_A_TRAP)
    }

    pub fn offer(&mut self, parent: &Link, key: Key, link: Link) -> Result<()> {
        match self.scope.reason_to_skip(&parent.url, &link) {
            None => self.admit(key, link),
            Some(_) if link.role == Role::Guess => Ok(()),
            Some(reason) => self.skip(key, &link, reason).map(drop),
        }
    }

    pub fn follow_links(&mut self, entry: &Entry, exchange: &Exchange) -> Result<()> {
        let (parent, reading) = (Link { url: exchange.url.clone(), ..entry.link.clone() }, &exchange.reading);
        let (links, mut growth) = (&reading.links, None);
        let unfollowed = reading.unfollowed.or(entry.is_dead_end.then_some(Skip::Repeat));
        for found in &links.found {
            if self.remembers(&found.key, parent.depth_of(found.role)) {
                continue;
            }
            let (key, mut link) = (found.key, parent.child(found.url.clone(), found.role));
            let source =
                Referrer { url: Some(parent.url.clone()), policy: found.policy.unwrap_or(links.policy) };
            link.referrer = source.towards(&link.url);
            if found.role == Role::Part {
                link.import_map = links.import_map.clone();
                link.nesting = if reading.is_script { parent.nesting } else { link.nesting };
            }
            let is_too_deep = traps::is_too_deep(&parent.url, &link.url);
            let trap = entry.is_repeat.then_some(Skip::Repeat).or(is_too_deep.then_some(Skip::Depth));
            if let Some(reason) = unfollowed.filter(|_| found.role != Role::Part) {
                self.skip(key, &link, reason)?;
            } else if let Some((reason, how)) =
                trap.and_then(|it| Some((it, traps::growth(&parent.url, &link.url)?)))
            {
                growth = self.skip(key, &link, reason)?.then_some(how).or(growth);
            } else {
                self.offer(&parent, key, link)?;
            }
        }
        for (key, written, reason) in &links.left {
            self.skip_named(*key, written, Some(parent.url.as_str()), *reason)?;
        }
        growth.map_or(Ok(()), |how| {
            self.report.trouble(&parent, Cause::Trap, &format!("a link of it is left that {how}"))
        })
    }

    pub fn follow_redirect(&mut self, link: &Link, last: &Exchange) -> Result<()> {
        let Some(target) = last.reading.location.clone() else { return Ok(()) };
        let (key, referrer) = (Key::of(&target), last.referrer.towards(&target));
        let next =
            Link { referrer, ..link.redirected(target, matches!(last.answer.status(), Some(301 | 308))) };
        if next.trail.contains(&key) {
            self.report.trouble(link, Cause::Trap, "its redirects form a loop")
        } else if next.trail.len() > MAX_REDIRECTS {
            self.report.trouble(link, Cause::Trap, &format!("more than {MAX_REDIRECTS} redirects lead here"))
        } else {
            if link.is_seed
                && !next.is_seed
                && self.scope.has_site(&link.url)
                && !self.scope.has_site(&next.url)
            {
                self.report.notices.push(format!(
                    "{} leads for now to {}, which is out of scope; name that as a seed to crawl it",
                    link.url,
                    excerpt(next.url.as_str())
                ));
            }
            self.offer(link, key, next)
        }
    }

    /// Once a page is given after all, those that were sent to the same place are fetched again.
    pub fn recall_sent_away(&mut self, visited: Key, exchanges: &[Exchange]) -> Result<()> {
        let Some(last) = exchanges.last() else { return Ok(()) };
        let (key, sent_away) = (Key::of(&last.url), &mut self.hosts.get(host_of(&last.url)).sent_away);
        let earlier = sent_away.remove(&key).filter(|_| last.is_served());
        if let Some(target) = last
            .reading
            .location
            .as_ref()
            .filter(|_| last.is_sent_away() && key == visited && sent_away.len() < MAX_SENT_AWAY)
        {
            sent_away.insert(key, Key::of(target));
        }
        let others = Vec::from_iter(
            earlier.iter().flat_map(|place| sent_away.extract_if(|_, to| to == place).collect::<Vec<_>>()),
        );
        others
            .into_iter()
            .filter(|(other, _)| *other != visited)
            .try_for_each(|(other, _)| self.fetch_again(other, self.frontier.require_entry(&other)?))
    }
}
