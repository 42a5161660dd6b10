//! Scripts that ask whether their page is in a frame, as in `if (top !== self)`.
//!
//! Many hide the page if it is, and the reading view always frames it. No script can redefine `top`, so the
//! question itself is rewritten.

use std::ops::Range;

use memchr::memmem;

/// What is put around `top` or `parent`. The archive's script defines the function, which changes only the
/// reading view's window. So a variable of the same name, or a worker without that script, is not harmed.
pub(super) const AROUND_WINDOW: [&str; 2] = ["Reflect.apply(globalThis.warchainWindow||(it=>it),0,[", "])"];

/// The names that make up the two sides of such a question.
const NAMES: [&str; 11] =
    ["window", "self", "top", "parent", "document", "location", "href", "host", "hostname", "origin", "URL"];
/// How far from `top` or `parent` the question is read.
const MAX_QUESTION_BYTES: usize = 128;

/// Where `script` names an outer window in order to compare it with its own.
pub(super) fn outer_windows(script: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let found = move |name: &'static str| memmem::find_iter(script, name).map(move |at| at..at + name.len());
    found("top").chain(found("parent")).filter_map(move |name| {
        let before = &script[name.start.saturating_sub(MAX_QUESTION_BYTES)..name.start];
        let after = &script[name.end..script.len().min(name.end + MAX_QUESTION_BYTES)];
        let ((before, owner), (members, after)) = (split_last_path(before), split_first_path(after));
        // The dot before a member may end the line before.
        let is_window = matches!(owner, b"" | b"window." | b"self." | b"window.self.")
            && !before.trim_ascii_end().ends_with(b".");
        let is_compared = (members.is_empty() || members.strip_prefix(b".").is_some_and(is_known))
            && (compared_after(after).is_some_and(is_known) || compared_before(before).is_some_and(is_known));
        (is_window && (is_compared || members == b".frames.length"))
            .then(|| name.start - owner.len()..name.end)
    })
}

fn is_known(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'.').all(|name| NAMES.iter().any(|known| known.as_bytes() == name))
}

/// The right side of the comparison that `code` starts with.
fn compared_after(code: &[u8]) -> Option<&[u8]> {
    let code = code.trim_ascii_start();
    let rest = ["===", "!==", "==", "!="].iter().find_map(|it| code.strip_prefix(it.as_bytes()))?;
    Some(split_first_path(rest.trim_ascii_start()).0)
}

/// The left side of the comparison that `code` ends with.
fn compared_before(code: &[u8]) -> Option<&[u8]> {
    let code = code.trim_ascii_end();
    let rest = ["===", "!==", "==", "!="].iter().find_map(|it| code.strip_suffix(it.as_bytes()))?;
    Some(split_last_path(rest.trim_ascii_end()).1)
}

/// A path is names with dots between them.
fn is_in_path(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$.#".contains(byte)
}

fn split_first_path(code: &[u8]) -> (&[u8], &[u8]) {
    code.split_at(code.iter().take_while(|it| is_in_path(it)).count())
}

fn split_last_path(code: &[u8]) -> (&[u8], &[u8]) {
    code.split_at(code.len() - code.iter().rev().take_while(|it| is_in_path(it)).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_comparisons_of_windows_are_found() {
        for marked in [
            "if (self === «top») show(); else top.location = self.location",
            "if(«window.top»!==window.self)hide()",
            "«top».location.href != document.location.href || window == «parent»",
            "if («parent».frames.length > 0 || «self.parent»\n!= «top») leave()",
            "box.top == self; stop === window; top == 0; topic != self; a().top == window; this.#top == self; a. top == self",
            "top.location = location; parent.postMessage(self); top <= self; node.self === parent; top",
        ] {
            let script = marked.replace(['«', '»'], "");
            let mut found = Vec::from_iter(outer_windows(script.as_bytes()));
            found.sort_by_key(|it| it.start);
            let mark = |text: String, at: &Range<usize>| {
                format!("{}«{}»{}", &text[..at.start], &text[at.clone()], &text[at.end..])
            };
            assert_eq!(found.iter().rev().fold(script.clone(), mark), marked);
        }
    }
}
