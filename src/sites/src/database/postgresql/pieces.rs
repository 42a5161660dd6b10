//! The single commands of a stored statement.

use crate::database::Dialect;
use crate::tokens::{Syntax, depths, tokens};

/// `None` if a quote or comment is left open.
pub(crate) fn pieces(sql: &str) -> Option<Vec<&str>> {
    let tokens = tokens(sql, Syntax::of(Dialect::Postgresql))?;
    // The body of a routine may have semicolons outside any quotes.
    if tokens.iter().take(4).any(|it| it.is_any(&["FUNCTION", "PROCEDURE"])) && tokens[0].is("CREATE") {
        return Some(vec![sql]);
    }
    let nested = Vec::from_iter(tokens.iter().zip(depths(&tokens)));
    let commands = nested.split(|(token, depth)| *depth == 0 && token.is(";"));
    Some(commands.filter_map(|it| Some(&sql[it.first()?.0.start..it.last()?.0.end()])).collect())
}
