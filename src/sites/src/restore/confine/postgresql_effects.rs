//! Which of a snapshot's functions and views may act outside their database.

use std::collections::HashMap;

use crate::database::without_escapes;
use crate::sql::{Dialect, Statement, Syntax, Token, TokenKind, tokenize};

/// Name prefixes of the functions that reach other databases, the server or its files.
const EXTERNAL_CALLS: &[&str] = &[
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
const DYNAMIC_SQL_CALLS: &[&str] = &["query_to_xml", "ts_stat", "ts_rewrite", "crosstab", "connectby"];
/// Libraries that come with the server, whose functions only compute.
const COMPUTING_LIBRARIES: &[&str] = &[
    "_int",
    "citext",
    "cube",
    "earthdistance",
    "fuzzystrmatch",
    "hstore",
    "isn",
    "ltree",
    "pg_trgm",
    "pgcrypto",
    "seg",
    "unaccent",
    "uuid-ossp",
];
/// Name prefixes of the built-in functions that only compute.
const COMPUTING_INTERNALS: &[&str] =
    &["array_", "date_", "enum_", "lower", "md5_", "numeric_", "text", "time", "to_", "upper"];
/// How many levels of dynamic SQL are analysed.
const MAX_NESTING: usize = 3;
const OF_THE_SERVER: &[&str] = &["ROLE", "USER", "GROUP", "DATABASE", "SYSTEM", "SUBSCRIPTION", "TABLESPACE"];
const BEFORE_COMMAND: &[&str] = &[";", "BEGIN", "THEN", "ELSE", "LOOP"];
/// After these, a name and a bracket are a table and its columns.
const BEFORE_TABLE: &[&str] = &["TABLE", "REFERENCES", "INTO", "ON", "ONLY"];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    #[default]
    Inside,
    /// It builds SQL as it runs, or is in a language that may do anything.
    Unknown,
    Outside,
}

/// The effect of each function and view by its unqualified name, unless that is [`Effect::Inside`].
pub(super) struct Effects(HashMap<Use, Effect>);

/// A name, and whether it is called.
type Use = (String, bool);

fn name_of(token: &Token) -> String {
    if token.kind == TokenKind::Word {
        token.text.to_ascii_lowercase()
    } else {
        token.unquoted().into_owned()
    }
}

/// The names in `tokens`, with their positions.
fn uses(tokens: &[Token]) -> impl Iterator<Item = (usize, Use)> {
    (0..tokens.len()).filter(|at| tokens[*at].is_name()).map(|at| {
        let start = if at >= 2 && tokens[at - 1].is(".") { at - 2 } else { at };
        let is_table = start > 0 && tokens[start - 1].is_any(BEFORE_TABLE);
        (at, (name_of(&tokens[at]), !is_table && tokens.get(at + 1).is_some_and(|it| it.is("("))))
    })
}

fn built_in((name, is_called): &Use) -> Effect {
    let is_among = |starts: &[&str]| *is_called && starts.iter().any(|it| name.starts_with(it));
    match (is_among(EXTERNAL_CALLS), is_among(DYNAMIC_SQL_CALLS)) {
        (true, _) => Effect::Outside,
        (_, true) => Effect::Unknown,
        _ => Effect::Inside,
    }
}

/// The effect of a function's own code. Adds the names in its body to `used`.
fn of_function(head: &[Token], used: &mut Vec<Use>) -> Effect {
    let after = |word: &'static str| head.windows(2).filter(move |pair| pair[0].is(word)).map(|pair| pair[1]);
    let is_in = |language: &str| after("LANGUAGE").any(|it| it.unquoted().eq_ignore_ascii_case(language));
    if is_in("c") || is_in("internal") {
        let computes = |code: &str| match is_in("c") {
            true => COMPUTING_LIBRARIES.contains(&code.strip_prefix("$libdir/").unwrap_or(code)),
            false => COMPUTING_INTERNALS.iter().any(|it| code.starts_with(it)),
        };
        let is_known = after("AS").count() == 1 && after("AS").all(|it| computes(&it.unquoted()));
        return if is_known { Effect::Inside } else { Effect::Unknown };
    }
    if after("LANGUAGE").any(|it| it.unquoted().ends_with('u')) {
        return Effect::Unknown;
    }
    let mut effect = Effect::Inside;
    for at in (0..head.len()).filter(|at| head[*at].is("AS")) {
        let body = match &head[at + 1..] {
            [body, ..] if body.kind == TokenKind::Text => Some(body.unquoted().into_owned()),
            [mark, body, ..] if mark.is("E") => without_escapes(&body.unquoted()),
            [mark, ..] if mark.is("U") => None,
            _ => continue,
        };
        effect = effect.max(body.map_or(Effect::Unknown, |it| of_body(&it, 0, used)));
    }
    effect
}

fn of_body(sql: &str, nesting: usize, used: &mut Vec<Use>) -> Effect {
    let Some(body) = tokenize(sql, Syntax::of(Dialect::Postgresql)).filter(|_| nesting < MAX_NESTING) else {
        return Effect::Unknown;
    };
    used.extend(uses(&body).map(|(_, it)| it));
    let mut effect = Effect::Inside;
    for (at, token) in body.iter().enumerate() {
        let next = |words: &[&str]| body.get(at + 1).is_some_and(|it| it.is_any(words));
        let is_command = at == 0 || body[at - 1].is_any(BEFORE_COMMAND);
        if is_command
            && ((token.is_any(&["COPY", "LOAD"]) && !next(&[":", "=", "END", "ELSE", "WHEN", "."]))
                || (token.is_any(&["CREATE", "ALTER", "DROP"]) && next(OF_THE_SERVER)))
        {
            return Effect::Outside;
        }
        if token.is("EXECUTE") {
            let rest = &body[at + 1..];
            // The start of dynamic SQL can prove an outside effect. Only a constant string can prove that there is
            // none.
            let start = if next(&["format"]) { rest.get(2) } else { rest.first() };
            let is_fixed = rest.get(1).is_some_and(|it| it.is_any(&[";", "INTO", "USING", "LOOP"]));
            let text = start.filter(|it| it.kind == TokenKind::Text);
            effect =
                effect.max(text.map_or(Effect::Unknown, |it| of_body(&it.unquoted(), nesting + 1, used)));
            effect = effect.max(if is_fixed { Effect::Inside } else { Effect::Unknown });
        } else if token.is_any(&["GRANT", "REVOKE"])
            || (is_command && token.is("DO"))
            || (token.is("U") && next(&["&"]))
            // A function that it makes has a body of its own.
            || (nesting > 0 && token.is_any(&["FUNCTION", "PROCEDURE"]))
        {
            effect = effect.max(Effect::Unknown);
        }
    }
    effect
}

impl Effects {
    pub fn of(statements: &[Statement]) -> Self {
        let (mut users, mut found) = (HashMap::<Use, Vec<Use>>::new(), Vec::new());
        for tokens in statements.iter().filter_map(|it| tokenize(&it.sql, Syntax::of(Dialect::Postgresql))) {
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
            let effect = if own.1 { of_function(rest, &mut used) } else { Effect::Inside };
            found.push((own.clone(), used.iter().map(built_in).fold(effect, Effect::max)));
            used.into_iter().for_each(|it| users.entry(it).or_default().push(own.clone()));
        }
        let mut effects = HashMap::new();
        while let Some((name, effect)) = found.pop() {
            if effect > effects.get(&name).copied().unwrap_or_default() {
                found.extend(users.get(&name).into_iter().flatten().map(|user| (user.clone(), effect)));
                effects.insert(name, effect);
            }
        }
        Self(effects)
    }

    /// Each name in a command that may act outside, with its position. Only a query uses views.
    pub fn in_command(&self, tokens: &[Token], is_query: bool) -> Vec<(usize, String, Effect)> {
        let effect = |name: &Use| built_in(name).max(self.0.get(name).copied().unwrap_or_default());
        let found =
            uses(tokens).filter(|(_, name)| is_query || name.1).map(|(at, name)| (at, effect(&name), name.0));
        let outside = found.filter(|(_, effect, _)| *effect != Effect::Inside);
        outside.map(|(at, effect, name)| (at, name, effect)).collect()
    }
}
