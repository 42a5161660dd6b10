//! URLs in module imports, which the browser loads without a call that could be intercepted.

use std::ops::Range;

use memchr::{memchr3_iter, memmem};

use super::framing::{AROUND_WINDOW, outer_windows};
use super::{Edits, Links, ResourceKind};

/// How much code before a string is read to tell whether it is imported.
const MAX_CONTEXT_BYTES: usize = 256;
/// Other relative URLs stay in the archive by themselves. JSON may escape its slashes.
const URL_STARTS: [&str; 6] = ["/", r"\/", "http://", "https://", r"http:\/\/", r"https:\/\/"];

pub fn rewrite_script(script: &[u8], links: &Links) -> Vec<u8> {
    let mut edits = Edits::new(script);
    rewrite_within(&mut edits, 0..script.len(), links, is_imported);
    edits.finish()
}

/// Rewrites the strings that start like a URL, and follow something that `counts`. Also rewrites
/// the questions about [framing](super::framing).
pub(super) fn rewrite_within(
    edits: &mut Edits,
    range: Range<usize>,
    links: &Links,
    counts: fn(&[u8]) -> bool,
) {
    let script = &edits.source[range.clone()];
    let mut insertions = Vec::new();
    for window in outer_windows(script) {
        insertions.extend([(window.start, [AROUND_WINDOW[0], ""]), (window.end, [AROUND_WINDOW[1], ""])]);
    }
    for quote in memchr3_iter(b'"', b'\'', b'`', script) {
        let url = &script[quote + 1..];
        if URL_STARTS.iter().any(|it| url.starts_with(it.as_bytes()))
            && counts(&script[quote.saturating_sub(MAX_CONTEXT_BYTES)..quote])
        {
            let lead = match url {
                [b'/', b'/', ..] | [b'\\', b'/', b'\\', b'/', ..] => links.base.scheme.as_str(),
                [b'h', ..] => "",
                _ => &links.base.origin,
            };
            insertions.push((quote + 1, [links.prefix(ResourceKind::Script), lead]));
        }
    }
    insertions.sort_by_key(|(at, _)| *at);
    for (at, text) in insertions {
        edits.replace(range.start + at..range.start + at, &text);
    }
}

/// Whether a string after `code` names a module. `from` alone does not show that: it is common in messages
/// and patterns.
pub(super) fn is_imported(code: &[u8]) -> bool {
    let code = trim_end(code);
    let Some(names) = strip_keyword(code, "from").map(trim_end) else {
        return strip_keyword(code.strip_suffix(b"(").map_or(code, trim_end), "import").is_some();
    };
    let before_name =
        trim_end(&names[..names.iter().rposition(|it| !is_in_name(*it)).map_or(0, |at| at + 1)]);
    matches!(names.last(), Some(b'}' | b'*'))
        || ["import", "as"].iter().any(|word| strip_keyword(before_name, word).is_some())
}

fn strip_keyword<'a>(code: &'a [u8], keyword: &str) -> Option<&'a [u8]> {
    code.strip_suffix(keyword.as_bytes()).filter(|before| {
        before.ends_with(b"*/") || before.last().is_none_or(|it| !is_in_name(*it) && !b".@/^".contains(it))
    })
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$".contains(&byte)
}

/// Without the spaces and block comments at its end.
fn trim_end(code: &[u8]) -> &[u8] {
    let code = code.trim_ascii_end();
    let comment = code.strip_suffix(b"*/").and_then(|it| memmem::rfind(it, b"/*"));
    comment.map_or(code, |start| trim_end(&code[..start]))
}
