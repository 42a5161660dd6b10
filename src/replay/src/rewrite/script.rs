//! URLs in module imports, which the browser loads without a call that could be intercepted.

use std::ops::Range;

use memchr::memmem;

use super::{Edits, Links, ResourceKind};

pub fn rewrite_script(script: &[u8], links: &Links) -> Vec<u8> {
    let mut edits = Edits::new(script);
    rewrite_within(&mut edits, 0..script.len(), links, is_imported);
    edits.finish()
}

/// Rewrites the strings that are whole web URLs, and follow something that `counts`.
pub(super) fn rewrite_within(
    edits: &mut Edits,
    range: Range<usize>,
    links: &Links,
    counts: fn(&[u8]) -> bool,
) {
    let script = &edits.source[range.clone()];
    for colon in memmem::find_iter(script, b"://") {
        let before = &script[..colon];
        let Some(before) = before.strip_suffix(b"https").or_else(|| before.strip_suffix(b"http")) else {
            continue;
        };
        if let [code @ .., b'"' | b'\'' | b'`'] = before
            && counts(code.trim_ascii_end())
        {
            let at = range.start + before.len();
            edits.replace(at..at, &[links.prefix(ResourceKind::Script)]);
        }
    }
}

pub(super) fn is_imported(code: &[u8]) -> bool {
    let called = code.strip_suffix(b"(").map(<[u8]>::trim_ascii_end);
    let keyword = called.unwrap_or(code).strip_suffix(b"import").or_else(|| code.strip_suffix(b"from"));
    keyword.is_some_and(|before| {
        before.last().is_none_or(|it| !it.is_ascii_alphanumeric() && !b"._$".contains(it))
    })
}
