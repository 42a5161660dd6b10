//! Reading by URL: the views that replay, search and `bias` work on, and their way to peers.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use warchain_changes::PageForms;
use warchain_common::text::excerpt;
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::url_forms::PageUrl;
use warchain_formats::{archive, urlkey};
use warchain_ledger::chain::Entry;
use warchain_ledger::index::CommittedBatch;
use warchain_replay::{
    Address, Bias, CapturePin, FetchingBlocks, Found, HostBias, ReplayCache, Search, SearchContext, View,
};
use warchain_repository::catalog::url_index::{UrlRow, key_of};
use warchain_repository::chain::trust;
use warchain_repository::handle::captures::{self, require_shown};
use warchain_repository::handle::{Repository, RootKind};
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::{Cid, Codec};

use super::sources::sources_in;
use crate::context::Context;
use crate::error::NodeError;
use crate::names::local::resolve_local;
use crate::transfer::copier::go_online;
use crate::transfer::need::{Need, copy_needed};

/// How long a reader waits for peers.
const FETCH_TIME: Duration = Duration::from_secs(20);
/// How many committed captures are fetched to answer one request.
const MAX_FETCHED: usize = 4;

/// One page of the URLs that match.
pub fn search(context: &Context, search: &Search) -> Result<Found> {
    with_search_view(context, search, |view, known| warchain_replay::search_urls(view, search, known))
}

/// A capture of `url` in a period or nearest to it, or else the latest, after any redirects.
pub fn capture_at(context: &Context, url: &str, period: Option<(Time, Time)>) -> Result<Cid> {
    let url = warchain_replay::whole_url(url.trim())?;
    let found = with_view(context, None, false, |view| {
        let nearest = |time| warchain_replay::page_at(view, &url, time, &|url| refusal_of_url(context, url));
        // A crawler's clock may have been ahead.
        let Some((start, end)) = period else { return nearest(Time(i64::MAX)) };
        match nearest(end)? {
            Some(page) if page.capture.time.is_some_and(|it| (start..=end).contains(&it)) => Ok(Some(page)),
            // Any capture in the period is nearer to its middle than one outside it.
            _ => nearest(Time(start.0.midpoint(end.0))),
        }
    })?;
    let Some(page) = found else {
        return Err(NodeError::NotHere.because(format!(
            "{} has no capture here that shows a page; `warchain search` finds the URLs that have",
            excerpt(&url)
        )));
    };
    let (archive::Capture { url, time, .. }, cid) = (&page.capture, page.row.cid);
    let date = time.map_or_else(|| "an unknown time".to_owned(), |time| time.whole_seconds().to_string());
    let status = if (200..300).contains(&page.status) {
        String::new()
    } else {
        let target = page.location().map(|it| format!(", which leads to {}", excerpt(&it)));
        format!(", with status {}{}", page.status, target.unwrap_or_default())
    };
    // A server's log must not tell what its readers read.
    if context.server.is_none() {
        context.observer.notice(&format!("this is {} as captured at {date}{status}: {cid}", excerpt(url)));
    }
    Ok(cid)
}

/// As `with_view`, with what a search must know besides.
pub fn with_search_view<T>(
    context: &Context,
    search: &Search,
    work: impl FnOnce(&View, &SearchContext) -> Result<T>,
) -> Result<T> {
    let has_rules = !context.reading_unfiltered()?.access.rule_set().is_empty();
    // Most results have one form only, and need no ledger.
    let opened = OnceCell::new();
    let forms_of = |url: &str| -> Result<Vec<String>> {
        let repository = match opened.get() {
            Some(repository) => repository,
            None => context.reading_ledger().map(|repository| opened.get_or_init(|| repository))?,
        };
        Ok(PageForms::of(&sources_in(context, repository, &[])?, url)?.addresses)
    };
    let known = SearchContext { has_rules, forms_of: &forms_of };
    with_view(context, search.collection.as_deref(), false, |view| work(view, &known))
}

/// Calls `each` with the languages of every host in a crawl or collection, and what decided them.
pub fn bias(context: &Context, name: &str, each: impl FnMut(HostBias) -> Result<()>) -> Result<Bias> {
    with_view(context, Some(name), false, |view| {
        let kept = HashSet::<Cid>::from_iter(view.catalog.crawls()?);
        match view.crawls.iter().flat_map(|crawls| crawls.difference(&kept)).min() {
            Some(crawl) => {
                Err(NodeError::NotHere.because(format!("the crawl {crawl} is not kept here; pin it first")))
            }
            None => warchain_replay::bias(view, &*context.observer, each),
        }
    })
}

/// With `fetches`, a server asks its peers for the blocks that it lacks.
pub fn with_view<T, E: From<Error>>(
    context: &Context,
    collection: Option<&str>,
    fetches: bool,
    work: impl FnOnce(&View) -> Result<T, E>,
) -> Result<T, E> {
    with_view_among(context, collection, None, fetches, work)
}

/// As `with_view`, leaving out the crawls that are not `among` these.
pub fn with_view_among<T, E: From<Error>>(
    context: &Context,
    collection: Option<&str>,
    among: Option<HashSet<Cid>>,
    fetches: bool,
    work: impl FnOnce(&View) -> Result<T, E>,
) -> Result<T, E> {
    let (repository, unshared) = (context.reading()?, ReplayCache::default());
    let cache = context.server.as_ref().map_or(&unshared, |server| server.state::<ReplayCache>());
    let crawls =
        collection.map(|name| cache.crawls_under(&repository.store, resolve_local(&repository, name)?));
    let fetch = |cid: &Cid, crawl: &Cid| match fetch_for_reader(context, cid, crawl) {
        Err(error) if !error.is_negative_answer() => {
            context.observer.notice(&format!("cannot fetch {cid} for a reader: {error}"));
            false
        }
        outcome => outcome.is_ok(),
    };
    let fetches =
        fetches && context.server.as_ref().is_some_and(|server| server.network.config.replay_fetches);
    let blocks = FetchingBlocks::new(&repository.store, fetches.then_some(&fetch));
    let crawls = match (crawls.transpose()?, among) {
        (Some(named), Some(among)) => Some(Arc::new(&*named & &among)),
        (named, among) => named.or(among.map(Arc::new)),
    };
    work(&View { catalog: repository.catalog(), crawls, blocks, cache })
}

fn fetch_for_reader(context: &Context, cid: &Cid, crawl: &Cid) -> Result<()> {
    let limited = context.clone().with_timeout(FETCH_TIME);
    let online = go_online(&limited)?;
    online.copy(crawl, |copier| {
        copier.session.stop_waiting();
        if Codec::of(cid) == Some(Codec::DagCbor) {
            copier.ask_for_terms(cid)?;
        }
        copy_needed(copier, cid, Need::Content)
    })?;
    merge_small_packs(&online.repository, &*context.observer);
    Ok(())
}

/// The captures nearest to an address that a ledger lists, whether or not they are here.
pub fn committed_near(context: &Context, view: &View, address: &Address, time: Time) -> Result<Vec<UrlRow>> {
    let (repository, mut rows) = (context.reading_ledger()?, Vec::new());
    let forms = [address.url.clone()].into_iter().chain(similar_urls(&address.url));
    let hashes = Vec::from_iter(forms.map(|url| urlkey::hash(&url)));
    let trust = trust::trust(&repository, None)?;
    repository.ledger().for_each_entry_of(&hashes, |recorded, hits| {
        for hit in hits {
            let row = row_of(&repository, recorded, &hit.entry, &address.url)?;
            let is_wanted = |row: &UrlRow| match address.pin {
                Some(pin) => pin == CapturePin::of(&row.cid),
                None => trust.contains(&recorded.chain),
            };
            rows.extend(row.filter(|row| is_wanted(row) && view.includes(&row.crawl)));
        }
        Ok(())
    })?;
    rows.sort_by_key(|row| (row.seconds_from(time), row.cid));
    rows.dedup_by_key(|row| row.cid);
    rows.truncate(MAX_FETCHED);
    Ok(rows)
}

/// What a person may have meant: each form of the address, with and without a last slash.
pub(super) fn similar_urls(url: &str) -> Vec<String> {
    let forms = PageUrl::of(url).forms().into_iter();
    forms.flat_map(|(_, url)| ["", "/"].map(|end| format!("{}{end}", url.trim_end_matches('/')))).collect()
}

/// The refusal of a URL by its prefix alone.
pub fn refusal_of_url(context: &Context, url: &str) -> Result<Option<warchain_store::Error>> {
    Ok(context.reading_unfiltered()?.filter_for(context.viewer).refusal_of_url(url))
}

pub fn is_on_ledger(context: &Context, capture: &Cid) -> Result<bool> {
    Ok(!context.reading_ledger()?.ledger().batches_with(&[Digest::in_cid(capture)])?.is_empty())
}

/// A capture by its CID, which is fetched only if a ledger lists it.
pub fn row_by_cid(context: &Context, view: &View, cid: &Cid) -> Result<(UrlRow, archive::Capture)> {
    let repository = context.reading_ledger()?;
    let listed = repository.ledger().batches_with(&[Digest::in_cid(cid)])?;
    let crawl = listed.first().map(|it| it.commitment.batch.statement.root()).transpose()?;
    let capture = match crawl {
        Some(crawl) => {
            view.blocks.set_crawl(crawl);
            archive::Capture::read(&view.blocks, cid)?
        }
        None => captures::capture(&repository, cid)?,
    };
    require_shown(&repository.store, cid)?;
    Ok((UrlRow::of(*cid, &capture, crawl.unwrap_or(*cid)), capture))
}

/// `None` if its crawl was unpinned on purpose.
fn row_of(
    repository: &Repository,
    recorded: &CommittedBatch,
    entry: &Entry,
    url: &str,
) -> Result<Option<UrlRow>> {
    let statement = &recorded.commitment.batch.statement;
    let (crawl, cid) = (statement.root()?, statement.hash()?.cid(Codec::DagCbor, &entry.capture.0));
    let ([a, b, c, d, ..], time) = (entry.url.0, entry.time.unwrap_or_default());
    let is_released = repository.roots().has(RootKind::Released, &crawl)?;
    Ok((!is_released).then(|| UrlRow { key: key_of(url), time, cid, crawl, url_mark: [a, b, c, d] }))
}
