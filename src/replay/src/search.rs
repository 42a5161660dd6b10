//! The URLs that match a search, a page at a time.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Error, Result, Time, text};
use warchain_repository::catalog::{UrlSummary, url_index, url_summaries};
use warchain_store::Cid;
use warchain_store::index::Order;

use crate::ReplayError::InvalidCaptureQuery;
use crate::{MatchType, View};

const MAX_URLS: usize = 500;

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
}

impl Default for Search {
    fn default() -> Self {
        Self { url: String::new(), matching: MatchType::default(), collection: None, after: None, limit: 50 }
    }
}

/// One page of a search.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Found {
    /// In SURT order.
    pub urls: Vec<FoundUrl>,
    /// What to give as `after` for the next page, if there is one.
    pub next: Option<String>,
}

/// A URL, and its latest capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FoundUrl {
    /// The URL as its latest capture spells it.
    pub url: String,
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
}

pub fn search_urls(view: &View, search: &Search, has_rules: bool) -> Result<Found> {
    if !(1..=MAX_URLS).contains(&search.limit) {
        return Err(InvalidCaptureQuery.because(format!("a page has from 1 to {MAX_URLS} URLs")));
    }
    let (wildcard, url) = MatchType::of_wildcards(search.url.trim());
    let mut range =
        if url.is_empty() { url_index::under("") } else { wildcard.unwrap_or(search.matching).range(url)? };
    if let Some(after) = &search.after {
        range.start = range.start.max(url_index::exactly(after).end);
    }
    let (mut summaries, mut next) = (Vec::<UrlSummary>::new(), None);
    while let Some(row) = view.rows(range.clone(), Order::Ascending)?.next().transpose()? {
        if summaries.len() >= search.limit {
            next = summaries.last().map(|summary| summary.last.key.clone());
            break;
        }
        summaries.extend(url_summaries(view.catalog, &row.key, view.crawls.as_deref(), has_rules, MAX_URLS)?);
        range.start = url_index::exactly(&row.key).end;
    }
    let describe = |UrlSummary { first, last, captures }| -> Result<_> {
        let capture = view.capture_in(&last)?;
        let original = view.catalog.original_of(&capture)?.map(|original| original.capture);
        let content = original.as_ref().unwrap_or(&capture);
        let (status, media_type) = (capture.status.or(content.status), content.media_type.clone());
        let first = Some(first).filter(|time| *time != Time::default());
        let (url, cid) = (capture.url, last.cid);
        Ok(FoundUrl { url, captures, first, last: capture.time, cid, status, media_type })
    };
    let urls = summaries.into_iter().filter_map(|summary| Error::if_available(describe(summary)).transpose());
    Ok(Found { urls: urls.collect::<Result<_>>()?, next })
}
