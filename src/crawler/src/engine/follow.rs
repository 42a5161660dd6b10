//! Queues a response's outlinks and its redirect target, unless they lead into a crawler trap.

use warchain_common::text::excerpt;
use warchain_common::{Digest, Result};

use super::state::CrawlState;
use super::visit::Exchange;
use crate::extract::traps::{self, MAX_REDIRECTS};
use crate::frontier::Entry;
use crate::frontier::session_evidence::is_confirmed_session;
use crate::link::referrer::Referrer;
use crate::link::{Link, Role, UrlKey, host_of};
use crate::{CrawlProblem, SkipReason};

const MAX_REDIRECTED_PAGES: usize = 1000;

/// Records whether a page duplicates earlier ones, and whether its links are dropped for that reason.
pub fn detect_duplicate(
    state: &mut CrawlState,
    key: UrlKey,
    entry: &mut Entry,
    own: &Exchange,
) -> Result<()> {
    let Some(fingerprints) = own.analysis.fingerprints.filter(|_| !own.analysis.links.found.is_empty())
    else {
        return Ok(());
    };
    let link = &entry.link;
    let is_duplicate = |place: &str, fingerprint: u64| {
        Ok::<_, warchain_common::Error>(
            state
                .frontier
                .first_seen(Digest::of(place.as_bytes()).short_key() ^ fingerprint, key, &())?
                .is_some(),
        )
    };
    let (max, url) = (state.job.max_similar, &link.url);
    entry.is_duplicate = is_duplicate(&format!("text {}", host_of(url)), fingerprints.text)?;
    let has_pages = own.analysis.links.found.iter().any(|it| it.role == Role::Page);
    let reason = if !has_pages || own.analysis.unfollowed.is_some() || link.is_seed {
        return Ok(());
    } else if own
        .analysis
        .copy_fingerprint
        .map_or(Ok(false), |fingerprint| is_one_copy_too_many(state, fingerprint))?
    {
        "it repeats a page whose URL differs only in an id, so its links are left".to_owned()
    } else if is_duplicate(host_of(url), fingerprints.words)?
        && state.duplicate_counts.count_and_check(url, max)
    {
        format!("over {max} pages like it had no new words, so its links are left; see --max-similar")
    } else {
        return Ok(());
    };
    entry.is_dead_end = true;
    // Duplicates under a known session id are expected, and not worth a report.
    if is_confirmed_session(&state.frontier, url)? {
        Ok(())
    } else {
        state.report.problem(link, CrawlProblem::Trap, &reason)
    }
}

fn is_one_copy_too_many(state: &CrawlState, fingerprint: u64) -> Result<bool> {
    let name = format!("copies {fingerprint:x}");
    let earlier = state.frontier.get_meta::<u64>(&name)?;
    state.frontier.set_meta(&name, &(earlier + 1))?;
    Ok(earlier >= traps::COPIES_OF_A_TRAP)
}

pub fn admit_if_in_scope(state: &mut CrawlState, parent: &Link, key: UrlKey, link: Link) -> Result<()> {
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

pub fn follow_redirect(state: &mut CrawlState, link: &Link, last: &Exchange) -> Result<()> {
    let Some(target) = last.analysis.location.clone() else { return Ok(()) };
    let (key, referrer) = (UrlKey::of(&target), last.referrer.towards(&target));
    let next =
        Link { referrer, ..link.redirected(target, matches!(last.response.status(), Some(301 | 308))) };
    if next.redirect_chain.contains(&key) {
        state.report.problem(link, CrawlProblem::Trap, "its redirects form a loop")
    } else if next.redirect_chain.len() > MAX_REDIRECTS {
        state.report.problem(
            link,
            CrawlProblem::Trap,
            &format!("more than {MAX_REDIRECTS} redirects lead here"),
        )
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
        admit_if_in_scope(state, link, key, next)
    }
}

/// When a page that was redirected (to a consent page, for example) is finally served, the other pages that were
/// redirected to the same URL are fetched again.
pub fn refetch_redirected_pages(
    state: &mut CrawlState,
    visited: UrlKey,
    exchanges: &[Exchange],
) -> Result<()> {
    let Some(last) = exchanges.last() else { return Ok(()) };
    let (key, redirected_pages) =
        (UrlKey::of(&last.url), &mut state.hosts.get(host_of(&last.url)).redirected_pages);
    let earlier = redirected_pages.remove(&key).filter(|_| last.is_served());
    if let Some(target) = last.analysis.location.as_ref().filter(|_| {
        last.is_temporary_redirect() && key == visited && redirected_pages.len() < MAX_REDIRECTED_PAGES
    }) {
        redirected_pages.insert(key, UrlKey::of(target));
    }
    let others = Vec::from_iter(
        earlier.iter().flat_map(|place| redirected_pages.extract_if(|_, to| to == place).collect::<Vec<_>>()),
    );
    others
        .into_iter()
        .filter(|(other, _)| *other != visited)
        .try_for_each(|(other, _)| state.fetch_again(other, state.frontier.require_entry(&other)?))
}
