//! The URLs that match a search, with the pages first and each with its title.

use serde::Serialize;
use warchain_common::{Error, Result, text};
use warchain_formats::archive::Capture;
use warchain_formats::article;
use warchain_repository::catalog::page_index::{first_page_key, may_be_page};
use warchain_repository::catalog::segments::joined;
use warchain_repository::catalog::url_index::exactly;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::index::Order;

use super::ranges::{ranges_after, ranges_of};
use super::{FoundUrl, Search, SearchContext, require_valid_limit, urls_of_key};
use crate::View;

/// Starts an `after` that is past the pages. No key has a space.
const AMONG_FILES: &str = "files ";
/// One answer passes over at most this many pages while it looks for other files.
const MAX_PASSED_KEYS: usize = 10_000;
/// For a page that is now gone, this many captures are looked through for one that can be read.
const MAX_EARLIER_CAPTURES: usize = 64;
/// A title is looked for in this much of a page.
const MAX_HEAD_BYTES: u64 = 512 << 10;

/// Which URLs a listing has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Selection {
    /// The pages, and then the other files
    #[default]
    PagesFirst,
    /// Only the pages
    Pages,
    /// Only the other files
    Files,
}

/// One part of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct UrlListing {
    /// The pages, and then the other files, each in the order of a search.
    pub urls: Vec<ListedUrl>,
    /// What to give as `after` to go on. There may be more even if this part is empty.
    pub next: Option<String>,
}

/// A URL in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct ListedUrl {
    /// The URL, and its latest capture.
    #[serde(flatten)]
    pub found: FoundUrl,
    /// Its latest capture that is a page, if it has one.
    pub page: Option<ListedPage>,
}

/// A capture of an HTML page that a site served.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct ListedPage {
    /// Its CID.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub cid: Cid,
    /// Its title, or else its headline.
    pub title: Option<String>,
}

pub fn list_urls(
    view: &View,
    search: &Search,
    selection: Selection,
    context: &SearchContext,
) -> Result<UrlListing> {
    require_valid_limit(search)?;
    let (ranges, scope) = (ranges_of(view, &search.url, search.matching)?, view.crawls.as_deref());
    let rest =
        |after: Option<&str>| after.map_or_else(|| ranges.clone(), |key| ranges_after(ranges.clone(), key));
    let (mut urls, mut last) = (Vec::new(), search.after.clone());
    let after_file = search.after.as_deref().and_then(|it| it.strip_prefix(AMONG_FILES));
    if selection != Selection::Files && after_file.is_none() {
        for mut range in rest(search.after.as_deref()) {
            while let Some(key) = first_page_key(view.catalog, range.clone(), scope)? {
                range.start = exactly(&key).end;
                let found = urls_of_key(view, &key, &search.filter, context)?;
                // An `after` must not name a key that is withheld.
                if found.is_empty() {
                    continue;
                }
                if urls.len() >= search.limit {
                    return Ok(UrlListing { urls, next: last });
                }
                urls.extend(with_pages(view, &key, found)?);
                last = Some(key);
            }
        }
    }
    if selection == Selection::Pages {
        return Ok(UrlListing { urls, next: None });
    }
    let mut passed = 0;
    for mut range in rest(after_file) {
        while let Some(row) = view.rows(range.clone(), Order::Ascending)?.next().transpose()? {
            let is_page = first_page_key(view.catalog, exactly(&row.key), scope)?.is_some();
            if passed >= MAX_PASSED_KEYS || (!is_page && urls.len() >= search.limit) {
                return Ok(UrlListing { urls, next: last });
            }
            if is_page {
                passed += 1;
            } else {
                let found = urls_of_key(view, &row.key, &search.filter, context)?;
                passed += usize::from(found.is_empty());
                urls.extend(found.into_iter().map(|found| ListedUrl { found, page: None }));
            }
            (range.start, last) = (exactly(&row.key).end, Some(format!("{AMONG_FILES}{}", row.key)));
        }
    }
    Ok(UrlListing { urls, next: None })
}

/// The URLs that share a key, those with a page first.
fn with_pages(view: &View, key: &str, found: Vec<FoundUrl>) -> Result<Vec<ListedUrl>> {
    let mut listed = Vec::new();
    for found in found {
        let mut page = None;
        let earlier = view.rows(exactly(key), Order::Descending)?.take(MAX_EARLIER_CAPTURES);
        for cid in [Ok(found.cid)].into_iter().chain(earlier.map(|row| row.map(|row| row.cid))) {
            let cid = cid?;
            let Some(capture) = Error::if_available(Capture::read(view.catalog.store, &cid))? else {
                continue;
            };
            if may_be_page(&capture) && found.addresses.contains(&capture.url) {
                // A body that is lost or does not decode costs only its title.
                page = page_of(view, cid, capture)
                    .or_else(|it| if it.is_io_failure() { Err(it) } else { Ok(None) })?;
                break;
            }
        }
        listed.push(ListedUrl { found, page });
    }
    listed.sort_by_key(|it| it.page.is_none());
    Ok(listed)
}

fn page_of(view: &View, cid: Cid, capture: Capture) -> Result<Option<ListedPage>> {
    let store = view.catalog.store;
    let content = view.catalog.original_of(&capture)?.map_or(capture, |original| original.capture);
    let content = joined(view.catalog, &content)?.corrected(store)?;
    if content.body.is_none() || !may_be_page(&content) {
        return Ok(None);
    }
    let start = content.read_body(store, MAX_HEAD_BYTES)?;
    Ok(article::is_html(content.media_type.as_deref(), &start).then(|| {
        let page = article::extract(&start, content.charset.as_deref());
        let title = [page.title, page.headline].into_iter().find(|it| !it.trim().is_empty());
        ListedPage { cid, title: title.map(|it| text::excerpt(&it).into_owned()) }
    }))
}
