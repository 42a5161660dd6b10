//! The URLs that match a search, a page at a time.

pub(crate) mod pages;
pub(crate) mod ranges;
pub(crate) mod spelling;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, text};
use warchain_formats::archive::{Capture, document};
use warchain_formats::url_forms::{PageUrl, is_forwarding};
use warchain_formats::urlkey;
use warchain_repository::catalog::{Catalog, UrlSummary, segments, url_index, url_summaries};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::index::Order;

use self::ranges::{ranges_after, ranges_of};
use crate::ReplayError::InvalidCaptureQuery;
use crate::{CaptureFilter, MatchType, View};

const MAX_URLS: usize = 500;
/// One page passes over at most this many URLs that a filter leaves out.
const MAX_PASSED_KEYS: usize = 10_000;

/// A search for URLs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// A URL or its start, with or without a scheme. An empty one matches all.
    pub url: String,
    /// How much of it must match, unless it starts with `*.` or ends in `*`.
    pub matching: MatchType,
    /// A collection or crawl; by default, all that is kept.
    pub collection: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// About how many URLs a page has; at most 500. The forms of one URL stay together.
    pub limit: usize,
    /// Only these captures count, and only the URLs that have one are found.
    pub filter: CaptureFilter,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            url: String::new(),
            matching: MatchType::default(),
            collection: None,
            after: None,
            limit: 50,
            filter: CaptureFilter::default(),
        }
    }
}

/// One page of a search.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Found {
    /// In SURT order. The hosts that start with a text come in the order of their names.
    pub urls: Vec<FoundUrl>,
    /// What to give as `after` for the next page, if there is one.
    pub next: Option<String>,
}

/// A page, and its latest capture. One that only redirects to another form of the address is passed over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FoundUrl {
    /// The URL as its latest capture spells it.
    pub url: String,
    /// Each form of its address that has captures: http or https, with or without `www.`.
    pub addresses: Vec<String>,
    /// How many captures it has.
    pub captures: u64,
    /// The time of the first.
    pub first: Option<Time>,
    /// The time of the latest.
    pub last: Option<Time>,
    /// The latest capture.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its status.
    pub status: Option<u16>,
    /// Its media type.
    pub media_type: Option<String>,
    /// Its title, if it is a page.
    pub title: Option<String>,
}

/// What a search must know beyond the index of URLs.
pub struct SearchContext<'a> {
    pub has_rules: bool,
    /// The canonical URLs that are one page with a URL.
    pub forms_of: &'a dyn Fn(&str) -> Result<Vec<String>>,
}

fn require_valid_limit(search: &Search) -> Result<()> {
    InvalidCaptureQuery
        .unless((1..=MAX_URLS).contains(&search.limit), &format!("a page has from 1 to {MAX_URLS} URLs"))
}

pub fn search_urls(view: &View, search: &Search, context: &SearchContext) -> Result<Found> {
    require_valid_limit(search)?;
    let mut ranges = ranges_of(view, &search.url, search.matching)?;
    if let Some(after) = &search.after {
        ranges = ranges_after(ranges, after);
    }
    let (mut urls, mut last_key, mut keys) = (Vec::new(), None, 0);
    let max_keys = if search.filter.is_empty() { search.limit } else { MAX_PASSED_KEYS };
    for mut range in ranges {
        while let Some(row) = view.rows(range.clone(), Order::Ascending)?.next().transpose()? {
            if urls.len() >= search.limit || keys >= max_keys {
                return Ok(Found { urls, next: last_key });
            }
            urls.extend(urls_of_key(view, &row.key, &search.filter, context)?);
            range.start = url_index::exactly(&row.key).end;
            (last_key, keys) = (Some(row.key), keys + 1);
        }
    }
    Ok(Found { urls, next: None })
}

/// The pages that share a key, by the time of their first captures.
pub(crate) fn urls_of_key(
    view: &View,
    key: &str,
    filter: &CaptureFilter,
    context: &SearchContext,
) -> Result<Vec<FoundUrl>> {
    let (mut urls, mut places) = (Vec::<FoundUrl>::new(), HashMap::<String, Vec<usize>>::new());
    let summaries = match filter.is_empty() {
        true => url_summaries(view.catalog, key, view.crawls.as_deref(), context.has_rules, MAX_URLS)?,
        false => filtered_summaries(view, key, filter)?,
    };
    for summary in summaries {
        let Some(found) = Error::if_available(describe(view, summary))? else { continue };
        let alike = places.entry(PageUrl::of(&found.url).page).or_default();
        let forms = if alike.is_empty() { Vec::new() } else { (context.forms_of)(&found.url)? };
        match alike.iter().find(|at| forms.contains(&urlkey::canonical(&urls[**at].url))) {
            Some(&at) => urls[at] = joined(view, urls[at].clone(), found)?,
            None => {
                alike.push(urls.len());
                urls.push(found);
            }
        }
    }
    Ok(urls)
}

fn filtered_summaries(view: &View, key: &str, filter: &CaptureFilter) -> Result<Vec<UrlSummary>> {
    let mut summaries = Vec::new();
    for row in view.rows(url_index::exactly(key), Order::Ascending)? {
        let row = row?;
        let is_admitted = || -> Result<bool> {
            let capture = view.capture_in(&row)?;
            Ok(filter.admits(&capture, view.catalog.original_of(&capture)?.as_ref().map(|it| &it.capture)))
        };
        if filter.admits_time(Some(row.time).filter(|time| *time != Time::default()))
            && (!filter.needs_content() || Error::if_available(is_admitted())? == Some(true))
        {
            UrlSummary::of(row).add_to(&mut summaries, MAX_URLS);
        }
    }
    Ok(summaries)
}

/// The title of the page whose body `content` has. A body that is lost or does not decode costs only its title.
pub fn title_of(catalog: Catalog, content: &Capture) -> Result<Option<String>> {
    let read =
        || document::title(&segments::joined(catalog, content)?.corrected(catalog.store)?, catalog.store);
    let title = if document::may_be_page(content.media_type.as_deref()) { read() } else { Ok(None) };
    title.or_else(|error| if error.is_io_failure() { Err(error) } else { Ok(None) })
}

fn describe(view: &View, UrlSummary { first, last, captures }: UrlSummary) -> Result<FoundUrl> {
    let capture = view.capture_in(&last)?;
    let original = view.catalog.original_of(&capture)?.map(|original| original.capture);
    let content = original.as_ref().unwrap_or(&capture);
    let (status, media_type) = (capture.status.or(content.status), content.media_type.clone());
    let title = title_of(view.catalog, content)?;
    let first = Some(first).filter(|time| *time != Time::default());
    let (addresses, url, cid) = (vec![capture.url.clone()], capture.url, last.cid);
    Ok(FoundUrl { url, addresses, captures, first, last: capture.time, cid, status, media_type, title })
}

/// Two forms of one page as one result.
fn joined(view: &View, earlier: FoundUrl, later: FoundUrl) -> Result<FoundUrl> {
    let rank = |found: &FoundUrl| -> Result<_> {
        let forwards = is_forwarding(&Capture::read(&view.blocks, &found.cid)?, &view.blocks);
        Ok((Error::if_available(forwards)? != Some(true), found.last))
    };
    let (first, captures) = (earlier.first.or(later.first), earlier.captures + later.captures);
    let addresses = [&earlier.addresses[..], &later.addresses].concat();
    let shown = if rank(&earlier)? > rank(&later)? { earlier } else { later };
    Ok(FoundUrl { addresses, captures, first, ..shown })
}
