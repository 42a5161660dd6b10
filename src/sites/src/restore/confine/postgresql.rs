//! Confines SQL on PostgreSQL. Only server-wide commands and certain functions can act outside a database there.

use std::sync::LazyLock;

use regex_lite::Regex;
use warchain_common::Result;
use warchain_common::text::pattern;

use super::postgresql_effects::{Effect, Effects};
use super::refusal::{UNEXPECTED_SQL, refuse};
use crate::restore::RestoreReport;
use crate::sql::{Dialect, Statement, Syntax, Token, depths, edited, split_commands, tokenize};

const BEFORE_KIND: &[&str] = &["OR", "REPLACE", "UNIQUE", "UNLOGGED", "CONSTRAINT"];
const OBJECT_TYPES: &[&str] = &[
    "SCHEMA",
    "EXTENSION",
    "COLLATION",
    "TEXT",
    "TYPE",
    "DOMAIN",
    "SEQUENCE",
    "FUNCTION",
    "PROCEDURE",
    "TABLE",
    "INDEX",
    "VIEW",
    "MATERIALIZED",
    "STATISTICS",
    "TRIGGER",
    "RULE",
    "POLICY",
    "EVENT",
];
const ALTERED: &[&str] = &["TABLE", "SEQUENCE", "DOMAIN", "INDEX", "STATISTICS", "EVENT", "TEXT"];
/// Creating these runs none of their code.
const INERT: &[&str] = &["FUNCTION", "PROCEDURE", "VIEW"];
/// These run when the database is used.
const FIRED: &[&str] = &["TRIGGER", "RULE", "EVENT", "POLICY"];

static COUNTER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^SELECT setval\('(?:[^']|'')+', -?\d+, (?:true|false)\)$"));

pub(super) fn confine(statements: Vec<Statement>, report: &mut RestoreReport) -> Result<Vec<Statement>> {
    let (effects, mut kept) = (Effects::of(&statements), Vec::new());
    for mut statement in statements.into_iter().flat_map(|it| with_late_checks(it, &effects)) {
        drop_outward_formulas(&mut statement, &effects, report);
        let Some(outward) = outward_call(&statement, &effects) else {
            refuse(&statement, UNEXPECTED_SQL, report)?;
            continue;
        };
        if let Some(name) = outward {
            let cause = format!("it uses {name}, which may act outside the database");
            let Some((sql, change)) = without_running(&statement) else {
                refuse(&statement, &cause, report)?;
                continue;
            };
            report.warn(format!("{} {change}: {cause}", statement.describe()));
            statement.sql = sql;
        }
        kept.push(statement);
    }
    Ok(kept)
}

/// Takes out each formula or default of a column that may act outside. The snapshot has the column's values.
fn drop_outward_formulas(statement: &mut Statement, effects: &Effects, report: &mut RestoreReport) {
    if !statement.is(Statement::TABLE) && !statement.is("partition") {
        return;
    }
    let tokens = tokenize(&statement.sql, Syntax::of(Dialect::Postgresql)).unwrap_or_default();
    let mut edits = Vec::new();
    for column in columns(&tokens) {
        let is_required = matches!(column, [.., not, null] if not.is("NOT") && null.is("NULL"));
        let end = column.len() - if is_required { 2 } else { 0 };
        let Some(start) = column[..end].iter().position(|it| it.is_any(&["GENERATED", "DEFAULT"])) else {
            continue;
        };
        // A formula is run on each row, and a default on none.
        let (what, least) = if column[start].is("DEFAULT") {
            ("default", Effect::Outside)
        } else {
            ("formula", Effect::Unknown)
        };
        let used = effects.in_command(&column[start..end], false);
        if let Some((_, name, _)) = used.iter().find(|(_, _, effect)| *effect >= least) {
            report.warn(format!(
                "{} has the values of column {} without its {what}: it uses {name}, which may act outside the database",
                statement.describe(),
                column[0].text
            ));
            edits.push((column[start].start..column[end - 1].end(), String::new()));
        }
    }
    statement.sql = edited(&statement.sql, edits);
}

/// What stands between the commas in a command's first brackets.
fn columns<'a, 'b>(tokens: &'a [Token<'b>]) -> Vec<&'a [Token<'b>]> {
    let (mut columns, mut start, mut open) = (Vec::new(), 0, 0usize);
    for (at, token) in tokens.iter().enumerate() {
        if open == 1 && token.is_any(&[",", ")"]) {
            columns.push(&tokens[start..at]);
            if token.is(")") {
                break;
            }
        }
        if open == 0 || (open == 1 && token.is(",")) {
            start = at + 1;
        }
        open = (open + usize::from(token.is_any(&["(", "["])))
            .saturating_sub(usize::from(token.is_any(&[")", "]"])));
    }
    columns
}

/// The word for what a command makes or changes, if that is within a database.
fn kind_of<'a>(command: &[Token<'a>]) -> Option<Token<'a>> {
    let (verb, rest) = command.split_first()?;
    let kind = *rest.iter().find(|it| !it.is_any(BEFORE_KIND))?;
    let is_inside =
        (verb.is("CREATE") && kind.is_any(OBJECT_TYPES) && (!kind.is("SCHEMA") || command.len() <= 6))
            || (verb.is("ALTER") && kind.is_any(ALTERED))
            || (verb.is("COMMENT") && !rest.get(1)?.is_any(&["DATABASE", "ROLE", "TABLESPACE"]));
    is_inside.then_some(kind)
}

/// The name that would act outside the database when the statement runs or its trigger fires. The outer `None` means
/// that the statement must not run at all.
fn outward_call(statement: &Statement, effects: &Effects) -> Option<Option<String>> {
    if COUNTER.is_match(&statement.sql) {
        return Some(None);
    }
    let mut found = None;
    for piece in split_commands(&statement.sql)? {
        let command = tokenize(piece, Syntax::of(Dialect::Postgresql))?;
        let kind = kind_of(&command)?;
        let is_fired = kind.is_any(FIRED);
        let has_query = command.iter().zip(depths(&command)).any(|(it, depth)| depth == 0 && it.is("AS"));
        if (is_fired && statement.precedes_rows()) || (kind.is("TABLE") && has_query) {
            return None;
        }
        if kind.is_any(INERT) || command[0].is("COMMENT") {
            continue;
        }
        // No default is computed during a restore, since every value is given.
        let is_default = |at: usize| {
            let clause =
                command[..at].iter().rfind(|it| it.is_any(&["DEFAULT", "GENERATED", "CHECK", "PARTITION"]));
            command[0].is("CREATE") && clause.is_some_and(|it| it.is("DEFAULT"))
        };
        let used = effects.in_command(&command, kind.is_any(&["MATERIALIZED", "RULE"]));
        let mut risks = used
            .into_iter()
            .filter(|(at, _, effect)| *effect == Effect::Outside || !(is_fired || is_default(*at)));
        found = found.or(risks.next().map(|(_, name, _)| name));
    }
    Some(found)
}

/// The statement in a form that runs nothing, and what that changes.
fn without_running(Statement { object_type, name, sql, .. }: &Statement) -> Option<(String, &'static str)> {
    let (first, ending) = (*split_commands(sql)?.first()?, |end: &str| {
        format!("{} {end}", sql.trim_end_matches(end).trim_end())
    });
    let parts = tokenize(name, Syntax::of(Dialect::Postgresql))?;
    let is_plain = parts.iter().all(|it| it.is_name() || it.is("."));
    let on = parts.get(1).filter(|it| it.is("ON")).map(|on| (parts[0].text, &name[on.end()..]));
    Some(match (object_type.as_str(), on) {
        _ if !is_plain => return None,
        ("materialized view", _) if first == sql => {
            (ending("WITH NO DATA"), "is empty until it is refreshed")
        }
        ("constraint", _) if first == sql && sql.contains(" CHECK (") => {
            (ending("NOT VALID"), "holds only for new rows")
        }
        ("trigger" | "rule", Some((own, table))) => {
            (format!("{first}; ALTER TABLE {table} DISABLE {object_type} {own}"), "is disabled")
        }
        ("event trigger", _) => (format!("{first}; ALTER EVENT TRIGGER {name} DISABLE"), "is disabled"),
        _ => return None,
    })
}

/// A domain's check becomes a statement that follows the rows, if those may break it or it may act outside.
fn with_late_checks(statement: Statement, effects: &Effects) -> Vec<Statement> {
    let sql = &statement.sql;
    let tokens = statement.is("domain").then(|| tokenize(sql, Syntax::of(Dialect::Postgresql)));
    let Some(tokens) = tokens.flatten() else { return vec![statement] };
    let outer = Vec::from_iter(depths(&tokens).into_iter().enumerate().filter(|it| it.1 == 0).map(|it| it.0));
    let (mut edits, mut late) = (Vec::new(), Vec::new());
    for window in outer.windows(5).filter(|it| tokens[it[0]].is("CONSTRAINT") && tokens[it[2]].is("CHECK")) {
        let (name, close) = (tokens[window[1]], window[4]);
        let valid = tokens.get(close + 2).filter(|it| it.is("VALID"));
        if valid.is_some() || !effects.in_command(&tokens[window[3]..close], false).is_empty() {
            let end = valid.unwrap_or(&tokens[close]).end();
            let (part, domain) = (tokens[window[0]].start..end, &statement.name);
            let addition = format!("ALTER DOMAIN {domain} ADD {}", &sql[part.clone()]);
            late.push(Statement::new("constraint", format!("{} ON {domain}", name.text), addition));
            edits.push((part, String::new()));
        }
    }
    let sql = edited(sql, edits);
    [Statement { sql, ..statement }].into_iter().chain(late).collect()
}
