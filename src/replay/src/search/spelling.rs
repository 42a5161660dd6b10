//! What a person means by the address that they paste or type.

use warchain_common::text::starts_with;

use crate::whole_url;

/// Parameters that tell a site where its visitor came from, and select no content.
const TRACKING_NAMES: [&str; 30] = [
    "__twitter_impression",
    "_ga",
    "_gl",
    "_hsenc",
    "_hsmi",
    "dclid",
    "fbclid",
    "gad_source",
    "gbraid",
    "gclid",
    "gclsrc",
    "igsh",
    "igshid",
    "li_fat_id",
    "mc_cid",
    "mc_eid",
    "mibextid",
    "mkt_tok",
    "msclkid",
    "oly_anon_id",
    "oly_enc_id",
    "ref_src",
    "ref_url",
    "srsltid",
    "ttclid",
    "twclid",
    "vero_id",
    "wbraid",
    "xtor",
    "yclid",
];
const TRACKING_STARTS: [&str; 5] = ["utm_", "mtm_", "pk_campaign", "at_campaign", "at_medium"];
const DEFAULT_DOCUMENTS: [&str; 4] = ["index.html", "index.htm", "index.php", "default.aspx"];
const OPENING_MARKS: &str = "\"'`‘’“”„«»<([";
const CLOSING_MARKS: &str = "\"'`‘’“”«»>)].,;:!…";
/// So many closing marks are taken off one by one, since an address may itself end in one.
const MAX_CLOSING_MARKS: usize = 4;

/// The whole URLs that `text` may stand for, the most literal first.
pub fn likely_urls(text: &str) -> Vec<String> {
    let mut urls = Vec::new();
    for url in spellings(text) {
        let plain = without_tracking(&url);
        for url in [Some(url), Some(plain.clone()), without_default_document(&plain)].into_iter().flatten() {
            urls.extend((!urls.contains(&url)).then_some(url));
        }
    }
    urls
}

/// `text` as a whole URL without its fragment: as it is, and then without what copying may have added.
pub(super) fn spellings(text: &str) -> Vec<String> {
    let is_invisible = |c| matches!(c, '\t' | '\n' | '\r' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
    let visible = text.replace(is_invisible, "").replace("&amp;", "&");
    let mut tidy = visible.trim().trim_start_matches(|c| OPENING_MARKS.contains(c));
    tidy = tidy.strip_prefix("view-source:").unwrap_or(tidy);
    tidy = replayed_url(tidy).unwrap_or(tidy);
    let shorter = std::iter::successors(Some(tidy), |it| it.strip_suffix(|c| CLOSING_MARKS.contains(c)));
    let texts = [text].into_iter().chain(shorter.take(1 + MAX_CLOSING_MARKS));
    let mut urls = Vec::from_iter(texts.filter_map(|text| whole_url(text).ok()).map(|url| plain_url(&url)));
    urls.dedup();
    urls
}

/// Drops the fragment, and lowers the host's case also outside ASCII, as a browser does.
fn plain_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| !scheme.contains(':')) else {
        return url.into();
    };
    let rest = rest.split('#').next().unwrap_or(rest);
    let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", host.to_lowercase())
}

/// The original in a web archive's address, such as `https://archive.example/web/2024/https://example.org/`.
fn replayed_url(text: &str) -> Option<&str> {
    text.match_indices("/http").find_map(|(at, _)| {
        let (time, url) = (text[..at].rsplit('/').next()?, &text[at + 1..]);
        let is_time = time == "*" || time.bytes().take_while(u8::is_ascii_digit).count() >= 4;
        (is_time && (url.starts_with("http:/") || url.starts_with("https:/"))).then_some(url)
    })
}

/// A URL or a key without its tracking parameters.
pub(super) fn without_tracking(url: &str) -> String {
    let Some((path, query)) = url.split_once('?') else { return url.into() };
    let is_kept = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default();
        let is_tracking = TRACKING_NAMES.iter().any(|it| name.eq_ignore_ascii_case(it))
            || TRACKING_STARTS.iter().any(|start| starts_with(name, start));
        !parameter.is_empty() && !is_tracking
    };
    match Vec::from_iter(query.split('&').filter(is_kept)).join("&") {
        kept if kept.is_empty() && !query.is_empty() => path.into(),
        kept => format!("{path}?{kept}"),
    }
}

/// The folder, if the URL ends in a name such as `index.html`.
pub(super) fn without_default_document(url: &str) -> Option<String> {
    let (folder, name) = url.rsplit_once('/')?;
    DEFAULT_DOCUMENTS.iter().any(|it| name.eq_ignore_ascii_case(it)).then(|| format!("{folder}/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_copying_adds_is_taken_off() {
        for (text, meant) in [
            ("“https://a.example/b”.", "https://a.example/b"),
            ("(a.example/b_(c)),", "http://a.example/b_(c)"),
            ("https://a.example/b?x=1&amp;UTM_Source=y&fbclid=z#top", "https://a.example/b?x=1"),
            ("https://a.exam\u{200b}ple/long-\nname", "https://a.example/long-name"),
            ("https://archive.example/web/20240301id_/http://a.example/b", "http://a.example/b"),
            ("BÜCHER.example/b/index.html?utm_source=", "http://bücher.example/b/"),
        ] {
            assert!(likely_urls(text).contains(&meant.to_owned()), "{text}: {:?}", likely_urls(text));
        }
        assert_eq!(likely_urls("https://a.example/b?source=x"), ["https://a.example/b?source=x"]);
        assert_eq!(likely_urls("two words"), [""; 0]);
    }
}
