//! Detects crawler traps: URLs that keep growing, and pages that have nothing new.

use std::collections::HashMap;

use url::Url;
use warchain_common::Digest;

use super::outlinks::Outlink;
use crate::link::{host_of, is_random};

pub(crate) const MAX_REDIRECTS: usize = 10;
/// How many pages must duplicate one whose URL differs only in an id, before their links are skipped.
pub(crate) const COPIES_OF_A_TRAP: u64 = 10;
const MAX_SEGMENTS: usize = 32;
const SEPARATORS: [char; 5] = ['/', '?', '&', '=', ';'];
const MAX_REPEATS: usize = 3;
/// A host's limit on pages without new words, as a multiple of the limit for one URL pattern.
const PATTERNS_PER_HOST: u64 = 10;
const MAX_PATTERNS: usize = 1 << 18;

/// How a link grows beyond the URL of its page, as it does in a trap. That alone is no proof.
pub(crate) fn growth(page: &Url, link: &Url) -> Option<String> {
    let [page, link] = [page, link].map(|url| {
        let segments = Vec::from_iter(url.path().split('/').filter(|segment| !segment.is_empty()));
        let parameters = Vec::from_iter(url.query().unwrap_or_default().split('&'));
        (segments.len(), most_repeats(&segments).max(most_repeats(&parameters)))
    });
    if link.1 > MAX_REPEATS && (2..link.1).contains(&page.1) {
        return Some(format!("repeats a part more than {MAX_REPEATS} times"));
    }
    (link.0 > MAX_SEGMENTS && page.0 < link.0).then(|| format!("has more than {MAX_SEGMENTS} segments"))
}

/// Whether a link leads still deeper from a page that is as deep as any is followed.
pub(crate) fn is_too_deep(page: &Url, link: &Url) -> bool {
    let [page, link] = [page, link].map(|url| url.path().split('/').filter(|it| !it.is_empty()).count());
    (MAX_SEGMENTS..link).contains(&page)
}

fn most_repeats(parts: &[&str]) -> usize {
    // Short numbers repeat in ordinary URLs, such as dates and map tiles.
    let is_word = |it: &&str| it.len() > 2 || it.contains(|c: char| !c.is_ascii_digit());
    let mut words = Vec::from_iter(parts.iter().copied().filter(is_word));
    words.sort_unstable();
    words.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or_default()
}

/// The URL without its long random values.
fn without_ids(url: &Url) -> String {
    url.as_str().split_inclusive(SEPARATORS).filter(|it| !is_random(it)).collect()
}

/// If a page links to its own URL with a fresh id, returns a hash of the URL and the page without that id. All other
/// ids are hashed, since they may name documents.
pub(crate) fn fingerprint_without_new_id(url: &Url, html: &str, links: &[Outlink]) -> Option<u64> {
    let rest = Some(without_ids(url)).filter(|it| it != url.as_str())?;
    let to_itself = links.iter().filter(|it| without_ids(&it.url) == rest);
    let mut pieces = to_itself.flat_map(|it| it.url.as_str().split(SEPARATORS));
    let id = pieces.find(|it| is_random(it) && !url.as_str().contains(it))?;
    Some(Digest::of((rest + &html.replace(id, "")).as_bytes()).short_key())
}

/// How many pages of each URL pattern, and of each host, had no new words.
#[derive(Default)]
pub(crate) struct DuplicateCounts(HashMap<u64, u64>);

impl DuplicateCounts {
    /// Counts one more such page. Returns whether the limit is passed.
    pub fn count_and_check(&mut self, url: &Url, max: u64) -> bool {
        if self.0.len() >= MAX_PATTERNS {
            self.0.retain(|_, count| *count > max / 100 + 1);
        }
        let mut count = |name: &str| {
            let count = self.0.entry(Digest::of(name.as_bytes()).short_key()).or_default();
            *count += 1;
            *count
        };
        count(&pattern_of(url)) > max || count(host_of(url)) > max.saturating_mul(PATTERNS_PER_HOST)
    }
}

/// The URL without its values, and without the segments that have a digit.
fn pattern_of(url: &Url) -> String {
    let segments =
        url.path().split('/').map(|it| if it.contains(|c: char| c.is_ascii_digit()) { "*" } else { it });
    let names = url.query().unwrap_or_default().split('&').filter_map(|it| Some(it.split_once('=')?.0));
    Vec::from_iter([host_of(url)].into_iter().chain(segments).chain(names)).join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_grows_if_it_repeats_more_than_its_page_does() {
        let url = |path: &str| format!("https://a.example{path}").parse().unwrap();
        let grows = |(page, link): (&str, &str)| growth(&url(page), &url(link)).is_some();
        let deep = "/1".repeat(33);
        let growing =
            [("/a/b/a/b/a/b", "/a/b/a/b/a/b/a/b"), ("/?p=1&p=1", "/?p=1&p=1&p=1&p=1"), ("/1/1", &deep)];
        assert_eq!(growing.map(grows), [true; 3]);
        let honest =
            [("/11/11/11", "/11/11/11/11"), ("/", "/a/a/a/a"), ("/a/a/a/a/b", "/a/a/a/a/c"), (&deep, &deep)];
        assert_eq!(honest.map(grows), [false; 4]);
    }
}
