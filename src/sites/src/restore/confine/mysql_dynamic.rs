//! Finds the dynamic SQL of a MySQL program.

use std::collections::HashSet;

use crate::sql::{Syntax, Token, TokenKind};

/// The SQL of each `PREPARE` and `EXECUTE IMMEDIATE`, where it is one constant string.
pub(super) fn executed(tokens: &[Token], syntax: Syntax) -> Vec<Option<String>> {
    let is = |at: usize, word: &str| tokens.get(at).is_some_and(|it| it.is(word));
    let starts = (0..tokens.len()).filter_map(|at| match () {
        () if is(at, "EXECUTE") && is(at + 1, "IMMEDIATE") => Some(at + 2),
        () if is(at, "PREPARE") && is(at + 2, "FROM") => Some(at + 3),
        () => None,
    });
    Vec::from_iter(starts.map(|at| {
        let is_alone = tokens.get(at + 1).is_none_or(|it| it.is_any(&[";", "USING"]));
        tokens.get(at).filter(|it| it.kind == TokenKind::Text && is_alone).map(|it| it.unescaped(syntax))
    }))
}

/// All string literals of a program, in lower case and without quotes around names. It may build SQL from them.
pub(super) struct Fragments(Vec<String>);

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_$-".contains(character)
}

impl Fragments {
    pub fn of(tokens: &[Token], syntax: Syntax) -> Self {
        let texts = tokens.iter().filter(|it| it.kind == TokenKind::Text);
        Self(texts.map(|it| it.unescaped(syntax).to_lowercase().replace(['`', '"'], "")).collect())
    }

    /// One of `databases` that stands before a dot, or would once the texts are put together.
    pub fn database(&self, databases: &HashSet<String>) -> Option<String> {
        let (joined, has_loose_dot) = (self.0.concat(), self.0.iter().any(|it| it.starts_with('.')));
        let texts = self.0.iter().chain([&joined]);
        let before_dots = texts.flat_map(|it| it.rsplit('.').skip(1));
        let ends = self.0.iter().filter(|_| has_loose_dot).map(String::as_str);
        let mut names =
            before_dots.chain(ends).filter_map(|it| it.trim_end().rsplit(|c| !is_in_name(c)).next());
        names.find(|it| databases.contains(*it)).map(String::from)
    }

    pub fn has(&self, words: &[&str]) -> bool {
        let mut found = self.0.iter().flat_map(|it| it.split(|c| !is_in_name(c)));
        found.any(|it| words.iter().any(|word| it.eq_ignore_ascii_case(word)))
    }
}
