//! Numbered pages. As in other archives, a page is a run of the index's blocks, before any filter.

use warchain_common::Result;
use warchain_repository::catalog::url_index::{CAPTURES_PER_BLOCK, KeyRange};
use warchain_store::index::Order;

use super::request::{CdxQuery, Sort};
use crate::View;

/// Clients estimate the size of a result from blocks of this many lines.
const USUAL_BLOCK_LINES: usize = 3000;
const DEFAULT_PAGE_BLOCKS: usize = 50;
/// So that a page fits in one answer.
const MAX_PAGE_BLOCKS: usize = 200;

pub(super) struct PageCount {
    pub pages: usize,
    pub page_size: usize,
    /// How many blocks of the usual size the captures would fill.
    pub usual_blocks: usize,
}

pub(super) struct Page {
    pub range: KeyRange,
    pub is_last: bool,
}

fn page_size(query: &CdxQuery) -> usize {
    query.page_size.filter(|size| *size > 0).unwrap_or(DEFAULT_PAGE_BLOCKS).min(MAX_PAGE_BLOCKS)
}

fn has_rows(view: &View, range: KeyRange) -> Result<bool> {
    Ok(view.rows_with_lookup_keys(range, Order::Ascending)?.next().transpose()?.is_some())
}

pub(super) fn count(view: &View, query: &CdxQuery) -> Result<PageCount> {
    let (mut rest, mut blocks, page_size) = (query.range.clone(), 0, page_size(query));
    for end in view.catalog.block_ends(query.range.clone(), view.crawls.as_deref())? {
        (rest.start, blocks) = (end?, blocks + 1);
    }
    blocks += usize::from(has_rows(view, rest)?);
    let usual_blocks = (blocks * CAPTURES_PER_BLOCK).div_ceil(USUAL_BLOCK_LINES);
    Ok(PageCount { pages: blocks.div_ceil(page_size), page_size, usual_blocks })
}

/// `None` past the last page.
pub(super) fn numbered(view: &View, query: &CdxQuery, number: usize) -> Result<Option<Page>> {
    if query.sort != Sort::Reverse {
        return from_start(view, query, number);
    }
    let Some(place) = count(view, query)?.pages.checked_sub(number.saturating_add(1)) else {
        return Ok(None);
    };
    Ok(from_start(view, query, place)?.map(|page| Page { is_last: place == 0, ..page }))
}

fn from_start(view: &View, query: &CdxQuery, number: usize) -> Result<Option<Page>> {
    let (mut range, size, mut passed) = (query.range.clone(), page_size(query), 0);
    for (at, end) in view.catalog.block_ends(query.range.clone(), view.crawls.as_deref())?.enumerate() {
        let end = end?;
        if !(at + 1).is_multiple_of(size) {
            continue;
        }
        if passed == number {
            let is_last = !has_rows(view, end.clone()..range.end)?;
            return Ok(Some(Page { range: range.start..end, is_last }));
        }
        (range.start, passed) = (end, passed + 1);
    }
    Ok((passed == number && has_rows(view, range.clone())?).then_some(Page { range, is_last: true }))
}
