//! The URLs that a rule covers, whatever their scheme, `www` and letter case.

use crate::catalog::url_index::{self, KeyRange, host_in, key_of};

/// The keys of the URL index that a target covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UrlPrefix {
    start: String,
    /// What may follow `start`; `None` for anything.
    next: Option<&'static [char]>,
}

impl UrlPrefix {
    /// `url` is whole, or `*.` and a domain.
    pub fn new(url: &str, is_exact: bool) -> Self {
        if let Some(domain) = url.strip_prefix("*.") {
            let key = key_of(&format!("http://{domain}"));
            let start = host_in(&key).unwrap_or(&key).trim_end_matches(')').to_owned();
            return Self { start, next: Some(&[')', ',', ':']) };
        }
        let start = key_of(url);
        // A key has no last slash, and `/news/` must not cover `/newsletter`.
        let is_folder = url.ends_with('/') && !start.ends_with('/') && !start.contains('?');
        let next: Option<&[char]> = if is_exact { Some(&[]) } else { is_folder.then_some(&['/', '?']) };
        Self { start, next }
    }

    pub fn covers(&self, key: &str) -> bool {
        let rest = key.strip_prefix(&self.start);
        rest.is_some_and(|rest| rest.is_empty() || self.next.is_none_or(|next| rest.starts_with(next)))
    }

    pub fn covers_url(&self, url: &str) -> bool {
        self.covers(&key_of(url))
    }

    /// Whether it names only a part of what `other` does.
    pub fn is_inside(&self, other: &Self) -> bool {
        self != other
            && other.covers(&self.start)
            && (self.start != other.start || other.next.is_none() || self.next == Some(&[]))
    }

    /// A range of the index that contains all rows that it covers.
    pub fn range(&self) -> KeyRange {
        url_index::under(&self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_what_a_person_means() {
        for (target, is_exact, url, expected) in [
            ("http://a.example/news/", false, "https://WWW.a.example/News/1", true),
            ("http://a.example/news/", false, "http://a.example/news?page=2", true),
            ("http://a.example/news/", false, "http://a.example/newsletter", false),
            ("http://a.example/news", false, "http://a.example/newsletter", true),
            ("http://a.example/news", true, "http://a.example/news/", true),
            ("http://a.example/news", true, "http://a.example/news/1", false),
            ("http://a.example", false, "http://a.example/any", true),
            ("http://a.example", false, "http://a.example.org/", false),
            ("http://a.example", false, "http://b.a.example/", false),
            ("*.a.example", false, "http://b.a.example:8080/x", true),
            ("*.a.example", false, "http://a.example/", true),
            ("*.a.example", false, "http://ab.example/", false),
        ] {
            assert_eq!(UrlPrefix::new(target, is_exact).covers(&key_of(url)), expected, "{target} {url}");
        }
    }
}
