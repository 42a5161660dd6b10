//! Telling what a crawler records for itself from what a site published.

use warchain_common::text::starts_with;

/// Name lookups, logs, reports, and what browser-based crawlers derive from a page.
const PREFIXES: [&str; 11] = [
    "dns:",
    "whois:",
    "metadata:",
    "urn:x-wpull:",
    "urn:pageinfo:",
    "urn:text:",
    "urn:textfinal:",
    "urn:view:",
    "urn:thumbnail:",
    "urn:fullpage:",
    "urn:fullpagefinal:",
];
/// Schemes that wrap a URL and still name the site's content.
const CONTENT_SCHEMES: [&str; 3] = ["blob", "view-source", "youtube-dl"];

/// Whether a capture is such a record. These differ in every crawl, and no difference is an edit.
pub(crate) fn is_crawler_record(url: &str, media_type: Option<&str>) -> bool {
    // As in screenshot:https://example.org/
    let is_derived = url.split_once(':').is_some_and(|(scheme, rest)| {
        (starts_with(rest, "http://") || starts_with(rest, "https://"))
            && !CONTENT_SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(scheme))
    });
    let is_web = starts_with(url, "http:") || starts_with(url, "https:");
    !is_web
        && (is_derived || media_type == Some("text/dns") || PREFIXES.iter().any(|it| starts_with(url, it)))
}
