//! Which of a snapshot's functions and views may act outside their database.

use std::collections::HashMap;

use crate::site::database::Dialect;
use crate::site::schema::Statement;
use crate::site::tokens::{Kind, Syntax, Token, tokens};

/// The starts of the names of functions that reach other databases, the server or its files.
const OUTWARD_CALLS: &[&str] = &[
    "dblink",
    "http_get",
    "http_post",
    "http_put",
    "http_patch",
    "http_delete",
    "lo_export",
    "pg_file_",
    "pg_terminate_backend",
    "pg_cancel_backend",
    "pg_reload_conf",
    "pg_promote",
    "pg_create_physical_",
    "pg_create_logical_",
    "pg_drop_replication_slot",
];
/// These run SQL that they are given as text.
const RUNNING_CALLS: &[&str] = &["query_to_xml", "ts_stat", "ts_rewrite", "crosstab", "connectby"];
const OF_THE_SERVER: &[&str] = &["ROLE", "USER", "GROUP", "DATABASE", "SYSTEM", "SUBSCRIPTION", "TABLESPACE"];
const BEFORE_COMMAND: &[&str] = &[";", "BEGIN", "THEN", "ELSE", "LOOP"];
/// After these, a name and a bracket are a table and its columns.
const BEFORE_TABLE: &[&str] = &["TABLE", "REFERENCES", "INTO", "ON", "ONLY"];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    #[default]
    Inside,
    /// It builds SQL as it runs, or is in a language that may do anything.
    Unknown,
    Outside,
}

/// The reach of each function and view by its last name, where that is not [`Reach::Inside`].
pub(super) struct Reaches(HashMap<Use, Reach>);

/// A name, and whether it is called.
type Use = (String, bool);

fn name_of(token: &Token) -> String {
    if token.kind == Kind::Word { token.text.to_ascii_lowercase() } else { token.bare().into_owned() }
}

/// The names in `tokens`, with their positions.
fn uses(tokens: &[Token]) -> impl Iterator<Item = (usize, Use)> {
    (0..tokens.len()).filter(|at| tokens[*at].is_name()).map(|at| {
        let start = if at >= 2 && tokens[at - 1].is(".") { at - 2 } else { at };
        let is_table = start > 0 && tokens[start - 1].is_any(BEFORE_TABLE);
        (at, (name_of(&tokens[at]), !is_table && tokens.get(at + 1).is_some_and(|it| it.is("("))))
    })
}

fn built_in((name, is_called): &Use) -> Reach {
    let is_among = |starts: &[&str]| *is_called && starts.iter().any(|it| name.starts_with(it));
    match (is_among(OUTWARD_CALLS), is_among(RUNNING_CALLS)) {
        (true, _) => Reach::Outside,
        (_, true) => Reach::Unknown,
        _ => Reach::Inside,
    }
}

/// What a function's own text shows. Adds the names in its body to `used`.
fn of_function(head: &[Token], used: &mut Vec<Use>) -> Reach {
    let after = |word: &'static str| head.windows(2).filter(move |pair| pair[0].is(word)).map(|pair| pair[1]);
    if after("LANGUAGE").any(|it| it.is_any(&["c", "internal"]) || it.bare().ends_with('u')) {
        return Reach::Unknown;
    }
    if after("AS").any(|it| it.is_any(&["E", "U"])) {
        return Reach::Unknown;
    }
    let mut reach = Reach::Inside;
    for body in after("AS").filter(|it| it.kind == Kind::Text).map(|it| it.bare()) {
        let Some(body) = tokens(&body, Syntax::of(Dialect::Postgresql)) else { return Reach::Unknown };
        used.extend(uses(&body).map(|(_, it)| it));
        for (at, token) in body.iter().enumerate() {
            let next = |words: &[&str]| body.get(at + 1).is_some_and(|it| it.is_any(words));
            let is_command = at == 0 || body[at - 1].is_any(BEFORE_COMMAND);
            if is_command
                && ((token.is_any(&["COPY", "LOAD"]) && !next(&[":", "=", "END", "ELSE", "WHEN", "."]))
                    || (token.is_any(&["CREATE", "ALTER", "DROP"]) && next(OF_THE_SERVER)))
            {
                return Reach::Outside;
            }
            if token.is_any(&["EXECUTE", "GRANT", "REVOKE"])
                || (is_command && token.is("DO"))
                || (token.is("U") && next(&["&"]))
            {
                reach = Reach::Unknown;
            }
        }
    }
    reach
}

impl Reaches {
    pub fn of(statements: &[Statement]) -> Self {
        let (mut users, mut found) = (HashMap::<Use, Vec<Use>>::new(), Vec::new());
        for tokens in statements.iter().filter_map(|it| tokens(&it.sql, Syntax::of(Dialect::Postgresql))) {
            let Some(kind) =
                tokens.iter().take(4).position(|it| it.is_any(&["FUNCTION", "PROCEDURE", "VIEW"]))
            else {
                continue;
            };
            let at = kind + if tokens.get(kind + 2).is_some_and(|it| it.is(".")) { 3 } else { 1 };
            // What a materialized view gives is stored.
            let Some(name) =
                tokens.get(at).filter(|_| tokens[0].is("CREATE") && !tokens[1].is("MATERIALIZED"))
            else {
                continue;
            };
            let (own, rest) = ((name_of(name), !tokens[kind].is("VIEW")), &tokens[at + 1..]);
            let mut used = Vec::from_iter(uses(rest).map(|(_, it)| it));
            let reach = if own.1 { of_function(rest, &mut used) } else { Reach::Inside };
            found.push((own.clone(), used.iter().map(built_in).fold(reach, Reach::max)));
            used.into_iter().for_each(|it| users.entry(it).or_default().push(own.clone()));
        }
        let mut reaches = HashMap::new();
        while let Some((name, reach)) = found.pop() {
            if reach > reaches.get(&name).copied().unwrap_or_default() {
                found.extend(users.get(&name).into_iter().flatten().map(|user| (user.clone(), reach)));
                reaches.insert(name, reach);
            }
        }
        Self(reaches)
    }

    /// Each name in a command that may act outside, with its position. Only a query uses views.
    pub fn in_command(&self, tokens: &[Token], is_query: bool) -> Vec<(usize, String, Reach)> {
        let reach = |name: &Use| built_in(name).max(self.0.get(name).copied().unwrap_or_default());
        let found =
            uses(tokens).filter(|(_, name)| is_query || name.1).map(|(at, name)| (at, reach(&name), name.0));
        found
            .filter(|(_, reach, _)| *reach != Reach::Inside)
            .map(|(at, reach, name)| (at, name, reach))
            .collect()
    }
}
