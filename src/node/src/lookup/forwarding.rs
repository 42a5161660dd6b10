//! Finding where a page sends its reader by a meta refresh or a script, if that is all it does.

use warchain_formats::article::{Page, Token, Tokenizer};

/// A page with more words has content of its own.
const MAX_NOTICE_WORDS: usize = 100;
/// A later refresh lets the page be read first.
const MAX_DELAY_SECONDS: u32 = 30;
const CONDITIONS: [&str; 7] = ["if", "else", "switch", "case", "while", "for", "catch"];
/// A function that is given to one of these runs by itself.
const STARTERS: [&str; 5] = ["setTimeout", "onload", "load", "ready", "DOMContentLoaded"];

/// The target, as it is written in `html`, of which `page` was made.
pub(crate) fn target(page: &Page, html: &[u8]) -> Option<String> {
    let is_notice = page.text().split_whitespace().nth(MAX_NOTICE_WORDS).is_none();
    let refresh = page.refresh.clone().filter(|_| !page.found);
    refresh.or_else(|| is_notice.then(|| prompt_target(page, html))?)
}

fn prompt_target(page: &Page, html: &[u8]) -> Option<String> {
    let mut tokens = Tokenizer::new(html);
    loop {
        let target = match tokens.next()? {
            Token::Start(tag) if tag.name.eq_ignore_ascii_case(b"noscript") => {
                tokens.skip_content(&tag);
                None
            }
            Token::Start(tag) if tag.attribute_is("http-equiv", "refresh") => {
                let content = String::from_utf8_lossy(tag.attribute("content").unwrap_or_default());
                let delay = content.trim().split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>();
                page.refresh.clone().filter(|_| delay.is_ok_and(|it| it <= MAX_DELAY_SECONDS))
            }
            Token::Start(tag) if tag.name.eq_ignore_ascii_case(b"body") => {
                tag.attribute("onload").and_then(script_target)
            }
            Token::Raw(tag, script) if tag.name.eq_ignore_ascii_case(b"script") => {
                script_target(&html[script])
            }
            _ => None,
        };
        if target.is_some() {
            return target;
        }
    }
}

/// The fixed address that a script goes to, with no condition and no act of the reader.
fn script_target(script: &[u8]) -> Option<String> {
    let script = String::from_utf8_lossy(script);
    let code =
        String::from_iter(script.split_inclusive('\n').filter(|it| !it.trim_start().starts_with("//")));
    // For each open brace, whether what it holds is sure to run.
    let mut blocks = Vec::new();
    for piece in code.split_inclusive([';', '{', '}']) {
        let is_run = blocks.last() != Some(&false);
        let found = piece
            .match_indices("location")
            .find_map(|(at, word)| Some((&piece[..at], assigned_address(&piece[at + word.len()..])?)));
        if let Some((_, address)) =
            found.filter(|(before, _)| is_run && is_of_window(before) && is_sure(before))
        {
            return Some(address.replace("\\/", "/"));
        }
        if piece.ends_with('{') {
            blocks.push(is_run && is_sure(piece));
        } else if piece.ends_with('}') {
            blocks.pop();
        }
    }
    None
}

fn is_of_window(before: &str) -> bool {
    match before.strip_suffix('.') {
        Some(owner) => ["window", "document", "top", "self", "parent"].iter().any(|it| owner.ends_with(it)),
        None => {
            !before.ends_with(char::is_alphanumeric)
                && !["var", "let", "const"].iter().any(|it| before.trim_end().ends_with(it))
        }
    }
}

/// Whether what follows `code` runs whenever that is reached.
fn is_sure(code: &str) -> bool {
    let has = |words: &[&str]| code.split(|it: char| !it.is_alphanumeric()).any(|it| words.contains(&it));
    let is_function = has(&["function"]) || code.contains("=>");
    !has(&CONDITIONS)
        && !["&&", "||", "?"].iter().any(|it| code.contains(it))
        && (!is_function || has(&STARTERS))
}

/// The address in the code that follows `location`, if that sets it.
fn assigned_address(code: &str) -> Option<&str> {
    let code = code.strip_prefix(".href").unwrap_or(code).trim_start();
    let value = ["=", ".replace(", ".assign("].iter().find_map(|it| code.strip_prefix(it))?.trim_start();
    let (address, rest) = match value.trim_start_matches("window.").strip_prefix("location.origin") {
        Some(rest) => ("/", rest),
        None => {
            let quote = value.chars().next().filter(|it| "'\"`".contains(*it))?;
            value[1..].split_once(quote)?
        }
    };
    (!rest.trim_start().starts_with('+')).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_is_sure_to_leave_has_a_target() {
        for script in [
            "window.location = '/'",
            "track(); document.location.href=\"/\";",
            "setTimeout(function () { location.replace('/') }, 3000)",
            "if (a) { b() } window.onload = () => { top.location.assign(location.origin); }",
        ] {
            assert_eq!(script_target(script.as_bytes()).as_deref(), Some("/"), "{script}");
        }
        for script in [
            "if (isOld) location.href = '/'",
            "if (isOld) { note(); location.href = '/' }",
            "function home() { location.href = '/' }",
            "button.onclick = () => location.assign('/')",
            "location.href = '/' + language",
            "var location = '/'; shop.location = '/'; same = location.href == '/'",
            "// location.href = '/'",
        ] {
            assert_eq!(script_target(script.as_bytes()), None, "{script}");
        }
    }
}
