//! The CDX API, with the parameters of pywb and of the Internet Archive's server.
//!
//! A [`CdxQuery`] names a range of the index. `pages` narrows that, `lines` or `closest` reads it, and
//! `output` writes the answer.

mod closest;
mod filter;
mod line;
mod lines;
mod output;
mod pages;
mod request;

use warchain_common::Result;
use warchain_repository::catalog::url_index::KeyRange;
use warchain_store::index::Order;

use self::lines::{LineReader, Listing};
use self::pages::{Page, PageCount};
use crate::View;

pub use self::filter::{Collapse, Dialect, Filter};
pub(crate) use self::line::Line;
pub use self::line::{COUNTERS, field_named};
pub use self::request::{CdxOutput, CdxQuery, Sort};

/// The same as pywb's default.
pub(crate) const MAX_LINES: usize = 100_000;

pub struct CdxAnswer {
    pub text: String,
    pub media_type: &'static str,
    /// Where the query goes on, if this is not all.
    pub next: Option<Vec<u8>>,
}

/// `base` is the collection's URL, for links.
pub fn query(view: &View, query: &CdxQuery, base: &str) -> Result<CdxAnswer> {
    let media_type = output::media_type(query);
    let page = match query.page {
        Some(number) => pages::numbered(view, query, number)?,
        None => Some(Page { range: query.range.clone(), is_last: true }),
    };
    let Some(page) = page else { return Ok(CdxAnswer { text: String::new(), media_type, next: None }) };
    let listing = list(LineReader::new(view, query), page.range)?;
    let (next, mut text) = (listing.next.clone(), output::text(query, listing, base));
    // cdx_toolkit takes an empty answer for the end, and would miss the pages after it.
    if text.is_empty() && !page.is_last && query.output == CdxOutput::Json {
        text = "[]\n".into();
    }
    Ok(CdxAnswer { text, media_type, next })
}

/// The answer to `showNumPages`.
pub fn count_pages(view: &View, query: &CdxQuery) -> Result<CdxAnswer> {
    let PageCount { pages, page_size, usual_blocks } = pages::count(view, query)?;
    let (text, media_type) = match (query.output, query.dialect) {
        (CdxOutput::Json, Dialect::Pywb) => (
            format!(r#"{{"pages": {pages}, "pageSize": {page_size}, "blocks": {usual_blocks}}}"#),
            output::JSON,
        ),
        _ => (pages.to_string(), output::PLAIN_TEXT),
    };
    Ok(CdxAnswer { text: text + "\n", media_type, next: None })
}

fn list(lines: LineReader, mut range: KeyRange) -> Result<Listing> {
    let query = lines.query;
    let limit = query.limit.unwrap_or(MAX_LINES).min(MAX_LINES);
    match (query.resume.clone(), query.sort) {
        (None, _) if query.takes_last => range = lines.clone().end_with(range, limit)?,
        (None, _) => {}
        (Some(resume), Sort::Reverse) => range.end = range.end.min([resume, vec![0xff]].concat()),
        (Some(resume), _) => range.start = range.start.max(resume),
    }
    match query.sort {
        Sort::Ascending => lines.first(range, Order::Ascending, limit),
        Sort::Reverse => lines.first(range, Order::Descending, limit),
        Sort::Closest(time) => {
            let wanted = limit.saturating_add(query.offset).min(MAX_LINES);
            let rows = closest::nearest(lines.clone(), range, time, wanted)?.into_iter().skip(query.offset);
            let read = rows.map(|row| lines.read(&row).map(|line| (row, line)));
            Ok(Listing { lines: read.collect::<Result<_>>()?, next: None })
        }
    }
}
