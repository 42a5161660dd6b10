//! Escapes for the bytes that are not UTF-8, which string literals in an SQL_ASCII database may have.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use warchain_common::text::pattern;

use crate::sql::{Dialect, Syntax, Token, TokenKind, edited, tokenize};

static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\(?:\\|x[89a-f][0-9a-f])"));

fn with_each_stray_byte(bytes: &[u8], spell: impl Fn(u8) -> String) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| spell(*byte)));
    }
    text
}

/// Each string literal, and whether backslashes are escapes in it.
fn texts(sql: &str) -> Vec<(Token<'_>, bool)> {
    let tokens = tokenize(sql, Syntax::of(Dialect::Postgresql)).unwrap_or_default();
    let pairs = tokens.windows(2).filter(|pair| pair[1].kind == TokenKind::Text);
    pairs.map(|pair| (pair[1], pair[0].is("E") && pair[0].end() == pair[1].start)).collect()
}

/// The same statement in UTF-8, with escapes for such bytes. Outside a literal they cannot be escaped, and are lost.
pub(super) fn with_escapes(sql: &[u8]) -> String {
    if let Ok(sql) = str::from_utf8(sql) {
        return sql.into();
    }
    // One character for each byte keeps the positions.
    let (outline, mut result, mut at) = (with_each_stray_byte(sql, |_| "x".into()), String::new(), 0);
    for (token, has_escapes) in texts(&outline) {
        let bytes = &sql[token.start..token.end()];
        if str::from_utf8(bytes).is_ok() {
            continue;
        }
        let is_dollars = token.text.starts_with('$');
        let width = if is_dollars { (bytes.len() - token.unquoted().len()) / 2 } else { 1 };
        let mut inside = Vec::new();
        for byte in &bytes[width..bytes.len() - width] {
            let is_doubled = (*byte == b'\\' && !has_escapes) || (*byte == b'\'' && is_dollars);
            inside.extend(std::iter::repeat_n(*byte, 1 + usize::from(is_doubled)));
        }
        result += &String::from_utf8_lossy(&sql[at..token.start]);
        result += if has_escapes { "'" } else { "E'" };
        result += &with_each_stray_byte(&inside, |byte| format!("\\x{byte:02x}"));
        result += "'";
        at = token.end();
    }
    result + &String::from_utf8_lossy(&sql[at..])
}

/// For a database that takes no such bytes: each becomes the four characters of its escape.
pub(crate) fn with_escapes_as_text(sql: &str) -> String {
    let spell = |found: &Captures| format!(r"\\{}", found[0].trim_start_matches('\\'));
    let escaped = texts(sql).into_iter().filter(|(_, has_escapes)| *has_escapes);
    let edits = escaped.map(|(it, _)| (it.start..it.end(), ESCAPE.replace_all(it.text, spell).into_owned()));
    edited(sql, edits.collect())
}

/// Decodes a literal with these escapes, with U+FFFD for each such byte. `None` if it has other escapes.
pub(crate) fn without_escapes(text: &str) -> Option<String> {
    let spell = |found: &Captures| if &found[0] == r"\\" { r"\" } else { "\u{fffd}" };
    (!ESCAPE.replace_all(text, "").contains('\\')).then(|| ESCAPE.replace_all(text, spell).into_owned())
}
