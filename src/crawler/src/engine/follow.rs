//! Queues a response's outlinks and its redirect target, unless they lead into a crawler trap.

use std::time::Instant;

use warchain_common::text::excerpt;
use warchain_common::{Digest, Result};

use super::state::CrawlState;
use super::visit::Exchange;
use crate::extract::{Analysis, MAX_REDIRECTS, traps};
use crate::frontier::{Entry, is_confirmed_session};
use crate::link::{Link, Referrer, Role, UrlKey, host_of};
use crate::{CrawlProblem, SkipReason};

const MAX_REDIRECTED_PAGES: usize = 1000;

/// Records whether a page duplicates earlier ones, and whether its links are dropped for that reason.
pub(crate) fn detect_duplicate(
    state: &mut CrawlState,
    key: UrlKey,
    entry: &mut Entry,
    own: &Analysis,
) -> Result<()> {
    let Some(hashes) = own.fingerprints.filter(|_| !own.links.found.is_empty()) else { return Ok(()) };
    let (frontier, link, url) = (&state.frontier, &entry.link, &entry.link.url);
    let was_seen = |namespace: &str, hash: u64| {
        let fingerprint = Digest::of(namespace.as_bytes()).short_key() ^ hash;
        frontier.first_seen(fingerprint, key, &()).map(|first| first.is_some())
    };
    let count_copy = |fingerprint: u64| {
        let name = format!("copies {fingerprint:x}");
        let earlier = frontier.get_meta::<u64>(&name)?;
        frontier.set_meta(&name, &(earlier + 1)).map(|()| earlier)
    };
    entry.is_duplicate = was_seen(&format!("text {}", host_of(url)), hashes.text)?;
    let (max, has_pages) = (state.job.max_similar, own.links.found.iter().any(|it| it.role == Role::Page));
    let reason = if !has_pages || own.unfollowed.is_some() || link.is_seed {
        return Ok(());
    } else if own.copy_fingerprint.map_or(Ok(0), count_copy)? >= traps::COPIES_OF_A_TRAP {
        "it repeats a page whose URL differs only in an id, so its links are left".to_owned()
    } else if was_seen(host_of(url), hashes.words)? && state.duplicate_counts.count_and_check(url, max) {
        format!("over {max} pages like it had no new words, so its links are left; see --max-similar")
    } else {
        return Ok(());
    };
    entry.is_dead_end = true;
    // Duplicates under a known session id are expected, and not worth a report.
    let is_expected = is_confirmed_session(frontier, url)?;
    if is_expected { Ok(()) } else { state.report.problem(link, CrawlProblem::Trap, &reason) }
}

pub(crate) fn admit_if_in_scope(
    state: &mut CrawlState,
    parent: &Link,
    key: UrlKey,
    link: Link,
) -> Result<()> {
    match state.scope.reason_to_skip(&parent.url, &link) {
        None => state.admit(key, link),
        Some(_) if link.role == Role::GuessedSitemap => Ok(()),
        Some(reason) => state.skip(key, &link, reason).map(drop),
    }
}

pub fn follow_links(state: &mut CrawlState, entry: &Entry, exchange: &Exchange) -> Result<()> {
    let (parent, analysis) = (Link { url: exchange.url.clone(), ..entry.link.clone() }, &exchange.analysis);
    let (links, mut growth) = (&analysis.links, None);
    let unfollowed = analysis.unfollowed.or(entry.is_dead_end.then_some(SkipReason::Repeat));
    for found in &links.found {
        if state.is_recently_seen(&found.key, parent.depth_of(found.role)) {
            continue;
        }
        let (key, mut link) = (found.key, parent.child(found.url.clone(), found.role));
        let source = Referrer { url: Some(parent.url.clone()), policy: found.policy.unwrap_or(links.policy) };
        link.referrer = source.towards(&link.url);
        if found.role == Role::Embed {
            link.import_map = links.import_map.clone();
            link.nesting = if analysis.is_script { parent.nesting } else { link.nesting };
        }
        let is_too_deep = traps::is_too_deep(&parent.url, &link.url);
        let trap =
            entry.is_duplicate.then_some(SkipReason::Repeat).or(is_too_deep.then_some(SkipReason::Depth));
        if let Some(reason) = unfollowed.filter(|_| found.role != Role::Embed) {
            state.skip(key, &link, reason)?;
        } else if let Some((reason, how)) =
            trap.and_then(|it| Some((it, traps::growth(&parent.url, &link.url)?)))
        {
            growth = state.skip(key, &link, reason)?.then_some(how).or(growth);
        } else {
            admit_if_in_scope(state, &parent, key, link)?;
        }
    }
    for (key, written, reason) in &links.skipped {
        state.skip_named(*key, written, Some(parent.url.as_str()), *reason)?;
    }
    growth.map_or(Ok(()), |how| {
        state.report.problem(&parent, CrawlProblem::Trap, &format!("a link of it is left that {how}"))
    })
}

pub(crate) fn follow_redirect(state: &mut CrawlState, link: &Link, last: &Exchange) -> Result<()> {
    let Some(target) = last.analysis.location.clone() else { return Ok(()) };
    let (key, referrer) = (UrlKey::of(&target), last.referrer.towards(&target));
    let next =
        Link { referrer, ..link.redirected(target, matches!(last.response.status(), Some(301 | 308))) };
    if next.redirect_chain.contains(&key) {
        state.report.problem(link, CrawlProblem::Trap, "its redirects form a loop")
    } else if next.redirect_chain.len() > MAX_REDIRECTS {
        let reason = format!("more than {MAX_REDIRECTS} redirects lead here");
        state.report.problem(link, CrawlProblem::Trap, &reason)
    } else {
        let leaves_scope = state.scope.has_site(&link.url) && !state.scope.has_site(&next.url);
        if link.is_seed && !next.is_seed && leaves_scope {
            state.report.notices.push(format!(
                "{} leads for now to {}, which is out of scope; name that as a seed to crawl it",
                link.url,
                excerpt(next.url.as_str())
            ));
        }
        admit_if_in_scope(state, link, key, next)
    }
}

/// When a page that was redirected (to a consent page, for example) is finally served, the other pages that were
/// redirected to the same URL are fetched again.
pub(crate) fn refetch_redirected_pages(
    state: &mut CrawlState,
    visited: UrlKey,
    last: &Exchange,
) -> Result<()> {
    let (key, pages) = (UrlKey::of(&last.url), &mut state.hosts.get(host_of(&last.url)).redirected_pages);
    let earlier_target = pages.remove(&key).filter(|_| last.is_served());
    if last.is_temporary_redirect() && key == visited && pages.len() < MAX_REDIRECTED_PAGES {
        pages.extend(last.analysis.location.as_ref().map(|target| (key, UrlKey::of(target))));
    }
    let Some(earlier_target) = earlier_target else { return Ok(()) };
    let others = Vec::from_iter(pages.extract_if(|_, target| *target == earlier_target).map(|it| it.0));
    state.hosts.get(host_of(&last.url)).consented_at = Some(Instant::now());
    let mut others = others.into_iter().filter(|other| *other != visited);
    others.try_for_each(|other| state.fetch_again(other, state.frontier.require_entry(&other)?))
}
