//! The parts of the index that a search lists.

use std::collections::{BTreeSet, HashSet};

use warchain_common::Result;
use warchain_repository::catalog::host_names::hosts_starting_like;
use warchain_repository::catalog::url_index::{KeyRange, OtherKey, exactly, key_of, under};
use warchain_store::index::Order;

use super::spelling::{spellings, without_default_document, without_tracking};
use crate::{MatchType, View, whole_url};

/// How many queries of one path are looked at for one that differs only in its tracking parameters.
const MAX_QUERIES: usize = 1000;
/// How many captures are looked at for the addresses that a page has in other sessions.
const MAX_SESSION_CAPTURES: usize = 1000;

/// The ranges that match `text`, in the order of the listing. They do not overlap. The most literal reading
/// of the text that finds anything is used.
pub(crate) fn ranges_of(view: &View, text: &str, matching: MatchType) -> Result<Vec<KeyRange>> {
    let (wildcard, text) = MatchType::of_wildcards(text.trim());
    if text.is_empty() {
        return Ok(vec![under("")]);
    }
    let (matching, urls) = (wildcard.unwrap_or(matching), spellings(text));
    if urls.is_empty() {
        whole_url(text)?;
    }
    for url in &urls {
        let plain = without_tracking(url);
        let readings = match matching {
            MatchType::Host | MatchType::Domain => vec![vec![matching.range(url)?]],
            MatchType::Exact => [url, &plain].map(|url| vec![exactly(&key_of(url))]).into(),
            MatchType::Prefix if is_only_host(url) => {
                let hosts = hosts_starting_like(view.catalog, url, view.crawls.as_deref())?;
                // Several names can have one key.
                let mut seen = HashSet::new();
                vec![hosts.iter().filter(|host| seen.insert(*host)).map(|host| under(host)).collect()]
            }
            MatchType::Prefix => vec![merged([starting_with(url), starting_with(&plain)].concat())],
        };
        let folder = without_default_document(&plain).map(|folder| vec![exactly(&key_of(&folder))]);
        for ranges in readings.into_iter().chain(folder) {
            if has_rows(view, &ranges)? {
                return Ok(ranges);
            }
        }
        let tracked = with_any_tracking(view, &key_of(&plain))?;
        if !tracked.is_empty() {
            return Ok(tracked);
        }
        let in_other_sessions = in_any_session(view, &plain)?;
        if !in_other_sessions.is_empty() {
            return Ok(in_other_sessions);
        }
    }
    Ok(Vec::new())
}

/// What is left of `ranges` after the rows of `key`.
pub(crate) fn ranges_after(mut ranges: Vec<KeyRange>, key: &str) -> Vec<KeyRange> {
    let done = exactly(key);
    match ranges.iter().position(|range| range.contains(&done.start)) {
        Some(at) => {
            ranges.drain(..at);
            ranges[0].start = done.end;
        }
        None => ranges.retain(|range| range.start >= done.end),
    }
    ranges
}

fn is_only_host(url: &str) -> bool {
    url.split_once("://").is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains(['/', '?']))
}

/// A key has no last slash. `/news/` is that page and what is below it, but not `/newsletter`.
fn starting_with(url: &str) -> Vec<KeyRange> {
    let key = key_of(url);
    let marks: &[&str] = match url.chars().last() {
        _ if key.contains('?') || key.ends_with('/') => return vec![under(&key)],
        Some('/') => &["/", "?"],
        Some('?') => &["?"],
        _ => return vec![under(&key)],
    };
    [exactly(&key)].into_iter().chain(marks.iter().map(|mark| under(&format!("{key}{mark}")))).collect()
}

fn merged(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.sort_by(|a, b| a.start.cmp(&b.start));
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps && next.end > kept.end {
            kept.end.clone_from(&next.end);
        }
        overlaps
    });
    ranges
}

fn has_rows(view: &View, ranges: &[KeyRange]) -> Result<bool> {
    for range in ranges {
        if view.rows(range.clone(), Order::Ascending)?.next().transpose()?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The keys that are `plain` once their tracking parameters are dropped, as a crawler follows such links too.
fn with_any_tracking(view: &View, plain: &str) -> Result<Vec<KeyRange>> {
    let path = plain.split('?').next().unwrap_or(plain);
    let (mut rest, mut found) = (under(&format!("{path}?")), Vec::new());
    for _ in 0..MAX_QUERIES {
        let Some(row) = view.rows(rest.clone(), Order::Ascending)?.next().transpose()? else { break };
        rest.start = exactly(&row.key).end;
        found.extend((without_tracking(&row.key) == plain).then(|| exactly(&row.key)));
    }
    Ok(found)
}

/// The keys that `url` has with any session id or none.
fn in_any_session(view: &View, url: &str) -> Result<Vec<KeyRange>> {
    let rows = view.rows_of_any_session(exactly(&OtherKey::Sessionless.of(url)), Order::Ascending)?;
    let keys = rows.take(MAX_SESSION_CAPTURES).map(|row| row.map(|row| row.key));
    Ok(keys.collect::<Result<BTreeSet<_>>>()?.iter().map(|key| exactly(key)).collect())
}
