//! Queues a response's outlinks and its redirect target, unless they lead into a crawler trap.

use warchain_common::text::excerpt;
use warchain_common::{Digest, Result};

use super::state::State;
use super::visit::Exchange;
use crate::extract::traps::{self, MAX_REDIRECTS};
use crate::frontier::Entry;
use crate::frontier::session_evidence::is_confirmed_session;
use crate::link::referrer::Referrer;
use crate::link::{Key, Link, Role, host_of};
use crate::{Cause, Skip};

const MAX_SENT_AWAY: usize = 1000;

/// Records whether a page duplicates earlier ones, and whether its links are dropped for that reason.
pub fn judge_repetition(state: &mut State, key: Key, entry: &mut Entry, own: &Exchange) -> Result<()> {
    let Some(marks) = own.reading.marks.filter(|_| !own.reading.links.found.is_empty()) else {
        return Ok(());
    };
    let link = &entry.link;
    let is_repeat = |place: &str, mark: u64| {
        Ok::<_, warchain_common::Error>(
            state.frontier.claim(Digest::of(place.as_bytes()).short_key() ^ mark, key, &())?.is_some(),
        )
    };
    let (most, url) = (state.job.max_similar, &link.url);
    entry.is_repeat = is_repeat(&format!("text {}", host_of(url)), marks.text)?;
    let has_pages = own.reading.links.found.iter().any(|it| it.role == Role::Page);
    let reason = if !has_pages || own.reading.unfollowed.is_some() || link.is_seed {
        return Ok(());
    } else if own.reading.copy_mark.map_or(Ok(false), |mark| is_one_copy_too_many(state, mark))? {
        "it repeats a page whose URL differs only in an id, so its links are left".to_owned()
    } else if is_repeat(host_of(url), marks.words)? && state.staleness.is_past(url, most) {
        format!("over {most} pages like it had no new words, so its links are left; see --max-similar")
    } else {
        return Ok(());
    };
    entry.is_dead_end = true;
    // Duplicates under a known session id are expected, and not worth a report.
    if is_confirmed_session(&state.frontier, url)? {
        Ok(())
    } else {
        state.report.trouble(link, Cause::Trap, &reason)
    }
}

fn is_one_copy_too_many(state: &State, mark: u64) -> Result<bool> {
    let name = format!("copies {mark:x}");
    let earlier = state.frontier.note::<u64>(&name)?;
    state.frontier.set_note(&name, &(earlier + 1))?;
    Ok(earlier >= traps::COPIES_OF_A_TRAP)
}

pub fn offer(state: &mut State, parent: &Link, key: Key, link: Link) -> Result<()> {
    match state.scope.reason_to_skip(&parent.url, &link) {
        None => state.admit(key, link),
        Some(_) if link.role == Role::Guess => Ok(()),
        Some(reason) => state.skip(key, &link, reason).map(drop),
    }
}

pub fn follow_links(state: &mut State, entry: &Entry, exchange: &Exchange) -> Result<()> {
    let (parent, reading) = (Link { url: exchange.url.clone(), ..entry.link.clone() }, &exchange.reading);
    let (links, mut growth) = (&reading.links, None);
    let unfollowed = reading.unfollowed.or(entry.is_dead_end.then_some(Skip::Repeat));
    for found in &links.found {
        if state.remembers(&found.key, parent.depth_of(found.role)) {
            continue;
        }
        let (key, mut link) = (found.key, parent.child(found.url.clone(), found.role));
        let source = Referrer { url: Some(parent.url.clone()), policy: found.policy.unwrap_or(links.policy) };
        link.referrer = source.towards(&link.url);
        if found.role == Role::Part {
            link.import_map = links.import_map.clone();
            link.nesting = if reading.is_script { parent.nesting } else { link.nesting };
        }
        let is_too_deep = traps::is_too_deep(&parent.url, &link.url);
        let trap = entry.is_repeat.then_some(Skip::Repeat).or(is_too_deep.then_some(Skip::Depth));
        if let Some(reason) = unfollowed.filter(|_| found.role != Role::Part) {
            state.skip(key, &link, reason)?;
        } else if let Some((reason, how)) =
            trap.and_then(|it| Some((it, traps::growth(&parent.url, &link.url)?)))
        {
            growth = state.skip(key, &link, reason)?.then_some(how).or(growth);
        } else {
            offer(state, &parent, key, link)?;
        }
    }
    for (key, written, reason) in &links.left {
        state.skip_named(*key, written, Some(parent.url.as_str()), *reason)?;
    }
    growth.map_or(Ok(()), |how| {
        state.report.trouble(&parent, Cause::Trap, &format!("a link of it is left that {how}"))
    })
}

pub fn follow_redirect(state: &mut State, link: &Link, last: &Exchange) -> Result<()> {
    let Some(target) = last.reading.location.clone() else { return Ok(()) };
    let (key, referrer) = (Key::of(&target), last.referrer.towards(&target));
    let next = Link { referrer, ..link.redirected(target, matches!(last.answer.status(), Some(301 | 308))) };
    if next.trail.contains(&key) {
        state.report.trouble(link, Cause::Trap, "its redirects form a loop")
    } else if next.trail.len() > MAX_REDIRECTS {
        state.report.trouble(link, Cause::Trap, &format!("more than {MAX_REDIRECTS} redirects lead here"))
    } else {
        if link.is_seed
            && !next.is_seed
            && state.scope.has_site(&link.url)
            && !state.scope.has_site(&next.url)
        {
            state.report.notices.push(format!(
                "{} leads for now to {}, which is out of scope; name that as a seed to crawl it",
                link.url,
                excerpt(next.url.as_str())
            ));
        }
        offer(state, link, key, next)
    }
}

/// When a page that was redirected (to a consent page, for example) is finally served, the other pages that were
/// redirected to the same URL are fetched again.
pub fn recall_sent_away(state: &mut State, visited: Key, exchanges: &[Exchange]) -> Result<()> {
    let Some(last) = exchanges.last() else { return Ok(()) };
    let (key, sent_away) = (Key::of(&last.url), &mut state.hosts.get(host_of(&last.url)).sent_away);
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
        .try_for_each(|(other, _)| state.fetch_again(other, state.frontier.require_entry(&other)?))
}
