//! robots.txt by RFC 9309, with the common extensions `Crawl-delay` and `Sitemap`.
//!
//! The `texting_robots` crate was tested and is not used, since it departs from the RFC: it does not normalise
//! percent-escapes, and obeys rules that are in no group.

pub(crate) mod user_agent;

use std::borrow::Cow;
use std::time::Duration;

use url::{Position, Url};
use warchain_formats::urlkey;

use self::user_agent::{RobotNames, token_in};

/// The RFC demands that at least 500 KiB be read.
const MAX_BYTES: usize = 512 << 10;
/// A longer delay would keep a crawl from ever ending.
const MAX_DELAY: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(crate) struct Robots {
    /// Each pattern and whether it allows, the one that takes precedence first.
    rules: Vec<(String, bool)>,
    pub delay: Duration,
    pub sitemaps: Vec<String>,
}

impl Robots {
    pub fn parse(file: &[u8], user_agent: &str) -> Self {
        let (text, own) =
            (warchain_formats::article::decode_plain(readable_part(file), None), RobotNames::of(user_agent));
        // For this crawler by name, and for every crawler.
        let (mut groups, mut applies) = ([None::<Self>, None], [false; 2]);
        let (mut sitemaps, mut is_in_rules) = (Vec::new(), false);
        for line in text.split(['\r', '\n']) {
            let line = line.split('#').next().unwrap_or_default().trim();
            // A line with a missing colon is still unambiguous.
            let without_colon =
                || line.split_once([' ', '\t']).filter(|_| line.split_whitespace().count() == 2);
            let Some((name, value)) = line.split_once(':').or_else(without_colon) else { continue };
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            match name.as_str() {
                "sitemap" => sitemaps.push(value.to_owned()),
                "user-agent" => {
                    if std::mem::take(&mut is_in_rules) {
                        applies = [false; 2];
                    }
                    applies[0] |= own.include(token_in(value));
                    applies[1] |= value.split_whitespace().next() == Some("*");
                    for (group, _) in groups.iter_mut().zip(applies).filter(|it| it.1) {
                        group.get_or_insert_default();
                    }
                }
                "allow" | "disallow" | "crawl-delay" => {
                    // In the RFC, only Allow and Disallow end a group's list of user agents.
                    is_in_rules |= name != "crawl-delay";
                    for (group, _) in groups.iter_mut().zip(applies).filter(|it| it.1) {
                        group.get_or_insert_default().add(&name, value);
                    }
                }
                _ => {}
            }
        }
        let mut robots = groups.into_iter().flatten().next().unwrap_or_default();
        robots.rules.sort_by_key(|(pattern, allows)| std::cmp::Reverse((pattern.len(), *allows)));
        Self { sitemaps, ..robots }
    }

    fn add(&mut self, name: &str, value: &str) {
        if name == "crawl-delay" {
            let seconds =
                value.replace(',', ".").parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            self.delay = self.delay.max(seconds.unwrap_or_default().min(MAX_DELAY));
        } else if !value.is_empty() {
            let start = if value.starts_with(['/', '*']) { "" } else { "/" };
            let (value, end) = value.strip_suffix('$').map_or((value, ""), |it| (it, "$"));
            self.rules.push((format!("{start}{}{end}", normalised(value)), name == "allow"));
        }
    }

    pub fn allows(&self, url: &Url) -> bool {
        if self.rules.is_empty() || url.path() == "/robots.txt" {
            return true;
        }
        let path = normalised(&url[Position::BeforePath..]).replace('*', "%2A");
        let loose_path = with_plain_query(&path);
        let matches = |pattern: &str| fits(pattern, &path) || fits(&with_plain_query(pattern), &loose_path);
        self.rules.iter().find(|(pattern, _)| matches(pattern)).is_none_or(|(_, allows)| *allows)
    }
}

/// Removes a byte order mark, even a partial one, and a line cut by the size limit, which would match too much.
fn readable_part(file: &[u8]) -> &[u8] {
    let file = match file {
        [0xef, 0xbb, 0xbf, rest @ ..] | [0xef, 0xbb, rest @ ..] | [0xef, rest @ ..] | rest => rest,
    };
    match file.get(..=MAX_BYTES) {
        Some(start) => &start[..start.iter().rposition(|byte| b"\r\n".contains(byte)).unwrap_or(0)],
        None => file,
    }
}

/// Gives paths and rules the same escapes. URL parsers escape `'` in a query, and a literal `$` is `%24`.
fn normalised(path: &str) -> String {
    let escapes = [("$", "%24"), ("'", "%27"), ("`", "%60"), ("{", "%7B"), ("}", "%7D"), ("|", "%7C")];
    escapes.iter().fold(urlkey::escaped(path), |path, (plain, escaped)| path.replace(plain, escaped))
}

/// A URL inside a query matches whether or not its `:` and `/` are escaped.
fn with_plain_query(path: &str) -> Cow<'_, str> {
    match path.split_once('?').filter(|(_, query)| query.contains('%')) {
        Some((path, query)) => format!("{path}?{}", query.replace("%3A", ":").replace("%2F", "/")).into(),
        None => path.into(),
    }
}

/// Matches a pattern with `*` and `$`. The first occurrence of each piece is enough, so there is no backtracking.
fn fits(pattern: &str, path: &str) -> bool {
    let (pattern, is_anchored) = pattern.strip_suffix('$').map_or((pattern, false), |it| (it, true));
    let mut pieces = pattern.split('*');
    let Some(rest) = path.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let last = if is_anchored { pieces.next_back() } else { Some("") };
    let rest = pieces.try_fold(rest, |rest, piece| rest.find(piece).map(|at| &rest[at + piece.len()..]));
    rest.is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(file: &str, paths: &str) -> Vec<bool> {
        let robots = Robots::parse(file.as_bytes(), "warchain/1.0");
        paths
            .split(' ')
            .map(|path| robots.allows(&format!("https://a.example{path}").parse().unwrap()))
            .collect()
    }

    #[test]
    fn the_longest_rule_wins_and_a_tie_allows() {
        let file = "User-agent: *\nDisallow: /a\nAllow: /a/open\nDisallow: /b\nAllow: /b\nDisallow: /*.pdf$\nDisallow: /c$\nDisallow: /*?*sort=\nDisallow:";
        assert_eq!(allowed(file, "/ab /a/x /x.pdf /c /l?a=1&sort=2"), [false; 5]);
        assert_eq!(allowed(file, "/ /a/open/1 /b /x.pdf?v /cd /A /sort="), [true; 7]);
    }

    #[test]
    fn groups_for_this_crawler_are_joined_and_replace_the_general_one() {
        let file = "Disallow: /stray\nUser-agent: *\nDisallow: /\n\nUser-agent: other\n\nUser-agent: WarChain/2\nDisallow: /a\n\
                    User-agent: warchains\nDisallow: /b\nUser-agent: warchain\nSitemap: /s\nDisallow: /c";
        assert_eq!(allowed(file, "/a /b /c /stray"), [false, true, false, true]);
        assert_eq!(allowed("User-agent: *\nDisallow: /\nUser-agent: warchain\n", "/"), [true]);
        assert_eq!(allowed("User-agent: *\nDisallow: /", "/ /robots.txt"), [false, true]);
    }

    #[test]
    fn special_characters_match_themselves_when_escaped() {
        let file = "User-agent: *\nDisallow: /a-%24\nDisallow: /b-%2A\nDisallow: /c?to=https://b.example\nDisallow: /d?it's";
        assert_eq!(allowed(file, "/a-$ /b-* /c?to=https%3A%2F%2Fb.example /d?it's"), [false; 4]);
        assert_eq!(allowed(file, "/a- /b-x"), [true; 2]);
    }

    #[test]
    fn only_a_rule_ends_the_names_of_a_group() {
        assert_eq!(
            allowed("User-agent: warchain\nCrawl-delay: 1\nUser-agent: other\nDisallow: /", "/"),
            [false]
        );
        assert_eq!(allowed("User-agent: *bot\nUser-agent: warchain2\nDisallow: /", "/"), [true]);
    }

    #[test]
    fn a_broken_start_and_a_cut_end_change_no_rule() {
        let url = "https://a.example/page".parse().unwrap();
        assert!(!Robots::parse(b"\xef\xbbUser-agent: *\nDisallow: /", "warchain").allows(&url));
        let start = "User-agent: *\nDisallow: /\n#";
        let padding = " ".repeat(MAX_BYTES - start.len() - "\nAllow: /".len());
        assert_eq!(allowed(&format!("{start}{padding}\nAllow: /open"), "/page"), [false]);
    }

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let clean = "User-agent: *\nDisallow: /café\nDisallow: /%7eme\nCrawl-delay: 1.5\nSitemap: https://a.example/s.xml\n";
        let untidy = "\u{feff}USER-AGENT : * # all\r\n\r\n disallow:/caf%c3%a9 \rDISALLOW: ~me\rcrawl-delay: 1,5\rsitemap:https://a.example/s.xml";
        for file in [clean, untidy] {
            assert_eq!(allowed(file, "/café/1 /~me /cafe"), [false, false, true]);
            let robots = Robots::parse(file.as_bytes(), "warchain");
            assert_eq!(
                (robots.delay.as_millis(), &robots.sitemaps[..]),
                (1500, &["https://a.example/s.xml".to_owned()][..])
            );
        }
    }
}
