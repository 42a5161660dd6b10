//! The crawler's names in its User-Agent, and the directives for them in a robots `<meta>` or an X-Robots-Tag. Those
//! have no standard grammar, so they are parsed leniently.

/// The words of a browser's User-Agent, which name no crawler.
const BROWSER_WORDS: &str = "android applewebkit chrome chromium compatible cpu cros edg edge firefox gecko \
    headlesschrome ipad iphone khtml like linux macintosh mobile mozilla msie opera opr rv safari trident u \
    ubuntu version win64 windows wow64 x11 x64";
/// The directives that take a value after a colon.
const WITH_VALUES: [&str; 4] = ["max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"];

/// The product token that starts a text. Real ones have digits and dots too, as `MJ12bot` does.
pub(crate) fn token_in(text: &str) -> &str {
    let mut pieces = text.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    pieces.next().unwrap_or_default().trim_end_matches('.')
}

/// The product tokens of a User-Agent that stand for the crawler.
pub(crate) struct RobotNames<'a>(Vec<&'a str>);

impl<'a> RobotNames<'a> {
    /// Normally the first word. A browser-like User-Agent has it later: `Mozilla/5.0 (compatible; examplebot/1.0)`.
    pub fn of(user_agent: &'a str) -> Self {
        let is_browser = |name: &str| BROWSER_WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(name));
        let first = token_in(user_agent);
        if !is_browser(first) {
            return Self(vec![first]);
        }
        let mut names = Vec::new();
        for (place, part) in user_agent.split(['(', ')']).enumerate() {
            let is_comment = place % 2 == 1;
            let words = part.split(|c| ";,".contains(c) || (c == ' ' && !is_comment));
            let products = words.filter_map(|it| it.split_whitespace().next());
            names.extend(products.filter(|it| !it.contains([':', '@'])).map(token_in));
        }
        let declared =
            names.windows(2).find(|it| it[0].eq_ignore_ascii_case("compatible") && !is_browser(it[1]));
        if let Some(pair) = declared.filter(|pair| !pair[1].is_empty()) {
            return Self(vec![pair[1]]);
        }
        names.retain(|name| name.contains(char::is_alphabetic) && !is_browser(name));
        Self(if names.is_empty() { vec![first] } else { names })
    }

    pub fn include(&self, name: &str) -> bool {
        !name.is_empty() && self.0.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Reads one `<meta>` or header line. A name and a colon confine the directives after them to that crawler.
    pub fn may_not_follow(&self, directives: &str) -> bool {
        let mut applies = true;
        directives.to_ascii_lowercase().split([',', ';']).any(|mut item| {
            if let Some((name, rest)) = item.split_once(':').map(|(name, rest)| (name.trim(), rest))
                && !WITH_VALUES.contains(&name)
                && !name.contains(' ')
                && !name.starts_with(|c: char| c.is_ascii_digit())
            {
                (applies, item) = (matches!(name, "*" | "robots") || self.include(token_in(name)), rest);
            }
            let mut words = item.split_whitespace();
            applies && (item.trim() == "none" || words.any(|word| word == "nofollow"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_wherever_a_user_agent_has_it() {
        for (user_agent, expected) in [
            ("examplebot/1.0 (Example Library)", "examplebot"),
            (
                "Mozilla/5.0 (compatible; archive.example_bot +https://a.example/; Library)",
                "archive.example_bot",
            ),
            ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Ex12bot/1.0)", "Ex12bot"),
            (
                "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0 examplebot/2",
                "examplebot",
            ),
            ("Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1; examplebot; bot@a.example)", "examplebot"),
            ("Mozilla/5.0 (Macintosh) Safari/605.1", "Mozilla"),
        ] {
            assert_eq!(RobotNames::of(user_agent).0, [expected]);
        }
    }

    #[test]
    fn directives_count_only_for_those_whom_they_name() {
        let forbids = |line| RobotNames::of("examplebot/1.0").may_not_follow(line);
        for line in [
            "NONE",
            "noindex nofollow",
            "ExampleBot: nofollow",
            "other: noindex, examplebot: noarchive, nofollow",
            "unavailable_after: Friday, 25-Jun-10 15:00:00 PST, nofollow",
        ] {
            assert!(forbids(line), "{line}");
        }
        for line in ["noindex", "other: noindex, nofollow", "max-image-preview: none", "other: none"] {
            assert!(!forbids(line), "{line}");
        }
    }
}
