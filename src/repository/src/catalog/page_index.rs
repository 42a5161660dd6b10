//! The keys under which a crawl has a page, so that pages are listed without reading past their parts.
//!
//! A capture's node does not always say what its content is, so this index may name too many keys.

use std::collections::HashSet;

use warchain_common::Result;
use warchain_formats::archive::{Capture, document};
use warchain_store::index::{IndexChanges, Order, PackedRecords};

use super::sections::shows_crawl;
use super::url_index::{KeyRange, Scope};
use super::{Catalog, index_damaged};

/// Key ‖ 0 ‖ crawl number → nothing.
const PAGES: PackedRecords = PackedRecords("keys of pages");

/// Without a media type, as in many revisits, a URL with any other extension is taken for no page.
const PAGE_EXTENSIONS: [&str; 10] =
    ["asp", "aspx", "cfm", "cgi", "htm", "html", "jsp", "php", "shtml", "xhtml"];

/// Whether a capture may be an HTML page that a site served, as far as its node tells.
pub fn may_be_page(capture: &Capture) -> bool {
    let is_served = match capture.status {
        None | Some(100..=200 | 203) => true,
        Some(status) => status == 304 && capture.is_revisit(),
    };
    let is_html = match capture.media_type.as_deref() {
        None => has_name_of_page(&capture.url),
        declared => document::may_be_page(declared),
    };
    let is_empty = capture.body.as_ref().is_some_and(|body| body.size == 0);
    is_served && is_html && !is_empty && capture.is_http() && capture.method() == "GET"
}

fn has_name_of_page(url: &str) -> bool {
    let without_query = url.split(['?', '#', ';']).next().unwrap_or_default();
    let name = without_query.split('/').skip(3).last().unwrap_or_default();
    name.rsplit_once('.')
        .is_none_or(|(_, extension)| PAGE_EXTENSIONS.iter().any(|it| it.eq_ignore_ascii_case(extension)))
}

fn row(key: &str, crawl_number: u32) -> Vec<u8> {
    [key.as_bytes(), b"\0", &crawl_number.to_be_bytes()].concat()
}

pub(super) fn add_page(key: &str, crawl_number: u32, changes: &mut IndexChanges) {
    changes.set_packed(PAGES, row(key, crawl_number), Vec::new());
}

pub(super) fn remove_page(key: &str, crawl_number: u32, changes: &mut IndexChanges) {
    changes.unset_packed(PAGES, row(key, crawl_number));
}

/// The first key in `range` under which a crawl that is in scope, and not hidden, may have a page.
pub fn first_page_key(catalog: Catalog, range: KeyRange, scope: Scope) -> Result<Option<String>> {
    let mut passed = HashSet::new();
    for found in catalog.index.scan_packed(PAGES, range, Order::Ascending)? {
        let (row, _) = found?;
        let Some(([key @ .., 0], number)) = row.split_last_chunk() else { return Err(index_damaged()) };
        if passed.insert(*number) && shows_crawl(catalog, u32::from_be_bytes(*number), scope)? {
            return Ok(Some(String::from_utf8_lossy(key).into()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_part_of_the_path_has_an_extension() {
        for page in ["", "/", "/a.b/news", "/index.PHP?file=a.png", "/a.jsp;jsessionid=1.node"] {
            assert!(has_name_of_page(&format!("https://a.example{page}")), "{page}");
        }
        for part in ["/logo.png", "/main.css?from=/a.html"] {
            assert!(!has_name_of_page(&format!("https://a.example{part}")), "{part}");
        }
    }
}
