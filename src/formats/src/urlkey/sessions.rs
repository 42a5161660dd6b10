//! Session ids in keys, which are in lower case. Such an id names a visitor, and not a page.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::frozen::sorted_query;

/// The names of sessions in web frameworks. ASP adds eight letters to its name.
const FRAMEWORK_NAMES: [&str; 5] = ["jsessionid", "phpsessid", "cftoken", "oscsid", "zenid"];
const ASP_NAME: &str = "aspsessionid";

/// Whether a key has a long `sid`. In a forum that names a session, and on a news site it may name a story.
pub fn has_doubtful_session(key: &str) -> bool {
    key.split(['?', '&', ';']).any(is_long_sid)
}

fn is_long_sid(parameter: &str) -> bool {
    before_long_id(parameter, "sid=") == Some("")
}

/// A key without a long `sid`, and without any id that has a web framework's name, whatever its length and
/// place.
pub(super) fn without_sessions(key: &str) -> String {
    let (path, query) = key.split_once('?').unwrap_or((key, ""));
    let is_coldfusion = key.contains("cftoken=");
    let is_session = |parameter: &str| {
        let name = parameter.split_once('=').unwrap_or_default().0;
        FRAMEWORK_NAMES.contains(&name)
            || name.starts_with(ASP_NAME)
            || (name == "cfid" && is_coldfusion)
            || is_long_sid(parameter)
    };
    // Servlets put theirs after a semicolon in the path, and some sites part parameters with semicolons too.
    let without_attached =
        |part: &str| Vec::from_iter(part.split(';').filter(|it| !is_session(it))).join(";");
    let segments = path.split('/').filter(|it| !(it.starts_with("(s(") && it.ends_with("))")));
    let mut segments = Vec::from_iter(segments.map(without_attached));
    // Only the key of a front page ends in a slash.
    match &segments[..] {
        [host] if host.ends_with(')') => segments.push(String::new()),
        [host, _, .., last] if host.ends_with(')') && last.is_empty() => _ = segments.pop(),
        _ => {}
    }
    let parameters = query.split('&').map(without_attached).filter(|it| !it.is_empty());
    match (segments.join("/"), Vec::from_iter(parameters).join("&")) {
        (path, query) if query.is_empty() => path,
        (path, query) => format!("{path}?{}", sorted_query(&query)),
    }
}

/// Drops the two forms of ASP.NET's session folder that other archives drop.
pub(super) fn path_without_listed_ids(mut path: String) -> String {
    static FOLDERS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"(?:[a-z]\([0-9a-z]{24}\))+", "[0-9a-z]{24}"]
            .map(|id| Regex::new(&format!(r"^.*/(\({id}\)/)[^?]+\.aspx")).expect("the pattern is valid"))
    });
    if path.contains("/(") {
        for folder in FOLDERS.iter() {
            if let Some(found) = folder.captures(&path).and_then(|it| Some(it.get(1)?.range())) {
                path.replace_range(found, "");
            }
        }
    }
    path
}

/// Drops the last id of each kind that other archives know. As there, it may be the end of a longer name.
pub(super) fn query_without_listed_ids(mut query: String) -> String {
    let kinds: [fn(&str) -> Option<&str>; 5] = [
        |text| before_long_id(text, "jsessionid="),
        |text| before_long_id(text, "phpsessid="),
        |text| before_long_id(text, "sid="),
        |text| {
            let name = before_run(text, 24, u8::is_ascii_alphabetic)?.strip_suffix('=')?;
            before_run(name, 8, u8::is_ascii_alphabetic)?.strip_suffix(ASP_NAME)
        },
        before_coldfusion_pair,
    ];
    for before_id in kinds {
        let mut ends = [query.len()].into_iter().chain(query.rmatch_indices('&').map(|(at, _)| at));
        if let Some((start, end)) = ends.find_map(|end| Some((before_id(&query[..end])?.len(), end))) {
            query.replace_range(start..query.len().min(end + 1), "");
        }
    }
    query
}

fn before_long_id<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    before_run(text, 32, u8::is_ascii_alphanumeric)?.strip_suffix(name)
}

/// `text` without its last `length` bytes, if they all fit.
fn before_run(text: &str, length: usize, fits: fn(&u8) -> bool) -> Option<&str> {
    let (before, run) = text.split_at_checked(text.len().checked_sub(length)?)?;
    run.as_bytes().iter().all(fits).then_some(before)
}

fn before_coldfusion_pair(text: &str) -> Option<&str> {
    let (before, token) = text.rsplit_once('&')?;
    token.strip_prefix("cftoken=").filter(|value| !value.is_empty())?;
    let start = before.rfind('&').map_or(0, |at| at + 1);
    // The id has at least one byte.
    let name_at = before.get(start..before.len().checked_sub(1)?)?.rfind("cfid=")?;
    Some(&text[..start + name_at])
}
