//! Finds where a MySQL statement names a database. In `a.b`, `a` may also be a table or an alias.

use std::collections::HashSet;

use crate::sql::Token;

/// A name after one of these is not a column.
const BEFORE_OBJECT: &[&str] = &["CALL", "REFERENCES", "TRUNCATE", "EXISTS", "HANDLER", "DESCRIBE"];
const SEQUENCE_FUNCTIONS: &[&str] = &["NEXTVAL", "LASTVAL", "SETVAL"];
const INSERTS: &[&str] = &["INSERT", "REPLACE"];
const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO", "QUICK"];
const AFTER_TABLES: &[&str] = &[
    ";",
    "SELECT",
    "WHERE",
    "SET",
    "GROUP",
    "ORDER",
    "HAVING",
    "LIMIT",
    "VALUES",
    "VALUE",
    "DUPLICATE",
    "INTO",
];

/// The state within one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// `FROM` also stands in calls such as `EXTRACT`.
    is_query: bool,
    lists_tables: bool,
}

/// The positions of the tokens that name a database. Before `head`, every name in front of a dot does.
pub(super) fn databases(tokens: &[Token], head: usize) -> Vec<usize> {
    let is = |at: usize, word: &str| tokens.get(at).is_some_and(|it| it.is(word));
    let folded = |token: &Token| token.unquoted().to_lowercase();
    let alone = tokens.iter().enumerate().filter(|(at, it)| it.is_name() && !is(at + 1, "."));
    let mut local = HashSet::<_>::from_iter(alone.map(|(_, it)| folded(it)));
    local.extend(["new".into(), "old".into()]);
    let is_database = |at: &usize, is_object: bool| {
        let is_qualifier = tokens[*at].is_name()
            && is(at + 1, ".")
            && tokens.get(at + 2).is_some_and(Token::is_name)
            && !(*at > 0 && is(at - 1, "."));
        is_qualifier
            && (*at < head
                || is_object
                || is(at + 3, ".")
                || is(at + 3, "(")
                || !local.contains(&folded(&tokens[*at])))
    };
    let objects = objects(tokens);
    (0..tokens.len()).filter(|at| is_database(at, objects[*at])).collect()
}

/// For each token, whether it stands where a table, a routine or a sequence does.
fn objects(tokens: &[Token]) -> Vec<bool> {
    let (mut level, mut outer, mut expects) = (Level::default(), Vec::new(), false);
    let mut objects = Vec::with_capacity(tokens.len());
    for (at, token) in tokens.iter().enumerate() {
        objects.push(expects);
        let follows = |words: &[&str]| at > 0 && tokens[at - 1].is_any(words);
        let is_call = tokens.get(at + 1).is_some_and(|it| it.is("("));
        expects = if follows(&["."]) {
            false
        } else if token.is("(") {
            let lists_tables = expects && level.lists_tables;
            outer.push(std::mem::replace(&mut level, Level { is_query: false, lists_tables }));
            lists_tables || follows(SEQUENCE_FUNCTIONS)
        } else if token.is(")") {
            level = outer.pop().unwrap_or_default();
            false
        } else if expects && token.is_any(MODIFIERS) {
            true
        } else if token.is_any(&["JOIN", "TABLE", "TABLES"])
            || (token.is("UPDATE") && !follows(&["KEY", "FOR", "ON"]))
            || (token.is_any(&["FROM", "USING"]) && level.is_query)
            || (token.is("STRAIGHT_JOIN") && level.lists_tables)
        {
            level.lists_tables = true;
            true
        } else {
            level.is_query = token.is_any(&["SELECT", "DELETE"]) || (level.is_query && !token.is(";"));
            level.lists_tables &= !token.is_any(AFTER_TABLES);
            (token.is(",") && level.lists_tables)
                || token.is_any(BEFORE_OBJECT)
                || (token.is_any(INSERTS) && !is_call)
                || (token.is("FOR") && follows(&["VALUE"]))
        };
    }
    objects
}
