//! Splits a stored statement into the commands that are sent to the server.

use std::sync::LazyLock;

use regex_lite::Regex;
use warchain_common::text::pattern;

use super::dialect::Dialect;
use super::tokens::{Syntax, depths, tokenize};

/// `None` if a quote or comment is left open.
pub(crate) fn split_commands(sql: &str) -> Option<Vec<&str>> {
    let tokens = tokenize(sql, Syntax::of(Dialect::Postgresql))?;
    // The body of a routine may have semicolons outside any quotes.
    if tokens.iter().take(4).any(|it| it.is_any(&["FUNCTION", "PROCEDURE"])) && tokens[0].is("CREATE") {
        return Some(vec![sql]);
    }
    let nested = Vec::from_iter(tokens.iter().zip(depths(&tokens)));
    let commands = nested.split(|(token, depth)| *depth == 0 && token.is(";"));
    Some(commands.filter_map(|it| Some(&sql[it.first()?.0.start..it.last()?.0.end()])).collect())
}

/// The session settings that are stored in front of a MySQL program, so that it means the same when it is restored.
static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^SET SESSION sql_mode = '([A-Z0-9_,]*)'(?:, (?:time_zone|collation_connection) = '[\w+:/-]+')*;\n",
    )
});

/// A stored MySQL statement, split from the session settings in front of it.
pub(crate) struct Program<'a> {
    /// Empty, or a statement with its semicolon.
    pub settings: &'a str,
    pub sql: &'a str,
    pub syntax: Syntax,
}

impl<'a> Program<'a> {
    pub fn of(stored: &'a str) -> Self {
        let found = SETTINGS.captures(stored);
        let (settings, sql) = stored.split_at(found.as_ref().map_or(0, |it| it[0].len()));
        Self { settings, sql, syntax: Syntax::of_modes(found.as_ref().map_or("", |it| &it[1])) }
    }
}
