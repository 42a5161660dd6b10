//! MySQL's catalog shows an emoji or a raw byte in an ENUM or SET definition as `?`. The rows have the real values, so
//! the definition is repaired from them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use crate::restore::RestoreReport;
use crate::restore::request::Dump;
use crate::sql::{Dialect, Statement, Syntax, Token, TokenKind, depths, edited, tokenize};

/// Puts the values that the rows use into the CREATE TABLE statements.
pub(crate) fn complete(dump: &Dump, statements: &mut [Statement], report: &mut RestoreReport) {
    let places = HashMap::<_, _>::from_iter(
        dump.tables.iter().enumerate().map(|(place, it)| (&it.definition.name, place)),
    );
    for statement in statements.iter_mut().filter(|it| it.is(Statement::TABLE) && it.sql.contains('?')) {
        let Some(&place) = places.get(&statement.name) else { continue };
        let tokens = tokenize(&statement.sql, Syntax::of(Dialect::Mysql)).unwrap_or_default();
        let (nested, mut edits) = (Vec::from_iter(tokens.iter().copied().zip(depths(&tokens))), Vec::new());
        let parts = nested.split(|(it, depth)| *depth == 0 || (*depth == 1 && it.is(",")));
        for part in parts.filter(|it| it.len() > 3 && it[1].0.is_any(&["ENUM", "SET"])) {
            let (name, is_set) = (part[0].0.unquoted(), part[1].0.is("SET"));
            let listed = part[3..].iter().take_while(|(_, depth)| *depth > 1).map(|(it, _)| *it);
            let choices =
                Vec::from_iter(listed.filter(|it| it.kind == TokenKind::Text && it.text.contains('?')));
            let column = dump.tables[place].definition.position(&name).filter(|_| !choices.is_empty());
            let Some(column) = column else { continue };
            let default = part.windows(2).find(|it| it[0].0.is("DEFAULT") && it[1].0.kind == TokenKind::Text);
            let (found, is_certain) =
                fill(&choices, default.map(|it| it[1].0), is_set, used(dump, place, column, is_set));
            if !found.is_empty() {
                let doubt = if is_certain { "" } else { "; check their order, and the default" };
                report.warn(format!(
                    "table {}, column {name}: the choices with emoji or raw bytes are taken from its rows{doubt}",
                    statement.name
                ));
            }
            edits.extend(found);
        }
        statement.sql = edited(&statement.sql, edits);
    }
}

fn is_hidden(character: char) -> bool {
    character >= char::REPLACEMENT_CHARACTER
}

/// A value as the catalog shows it. Some servers give a `?` for each byte, so several in a row count as one.
fn shown(choice: &[u8]) -> String {
    let text = String::from_utf8_lossy(choice);
    let mut characters = Vec::from_iter(text.chars().map(|it| if is_hidden(it) { '?' } else { it }));
    characters.dedup_by(|a, b| *a == '?' && *b == '?');
    String::from_iter(characters)
}

fn literal(choice: &[u8]) -> String {
    str::from_utf8(choice)
        .map_or_else(|_| format!("X'{}'", hex::encode(choice)), |it| Dialect::Mysql.literal(it))
}

fn members(value: &[u8], is_set: bool) -> impl Iterator<Item = &[u8]> {
    value.split(move |byte| is_set && *byte == b',')
}

/// The choices in a column's rows. A SET's fullest values come first, since they best tell the order.
fn used(dump: &Dump, place: usize, column: usize, is_set: bool) -> Vec<Vec<u8>> {
    let mut values = BTreeSet::new();
    for row in dump.values(place).flatten() {
        let value = row.get(column).map(|it| it.to_bytes()).filter(|it| shown(it).contains('?'));
        values.extend(value.map(|it| (Reverse(members(&it, is_set).count()), it.into_owned())));
        // No column has more choices, so only a SET's smallest values are passed over.
        if values.len() > usize::from(u16::MAX) {
            values.pop_last();
        }
    }
    let mut seen = HashSet::new();
    let choices = values.iter().flat_map(|(_, it)| members(it, is_set));
    choices.filter(|it| seen.insert(*it)).map(Vec::from).collect()
}

/// Matches each used value to a choice that the catalog shows the same way. Also returns whether every match was
/// unique.
fn fill(
    choices: &[Token],
    default: Option<Token>,
    is_set: bool,
    used: Vec<Vec<u8>>,
) -> (Vec<(Range<usize>, String)>, bool) {
    let inside = |it: &Token| it.unescaped(Syntax::of(Dialect::Mysql)).into_bytes();
    let mut free = HashMap::<_, VecDeque<_>>::new();
    choices.iter().for_each(|it| free.entry(shown(&inside(it))).or_default().push_back(it));
    let (mut edits, mut taken, mut is_certain) = (Vec::new(), HashMap::new(), true);
    for choice in used {
        let Some(places) = free.get_mut(&shown(&choice)) else { continue };
        is_certain &= places.len() == 1;
        let Some(token) = places.pop_front() else { continue };
        if String::from_utf8_lossy(&choice).contains(is_hidden) {
            edits.push((token.start..token.end(), literal(&choice)));
        }
        taken.entry(shown(&choice)).or_insert(choice);
    }
    if let Some(default) = default.filter(|it| !edits.is_empty() && shown(it.text.as_bytes()).contains('?')) {
        let value = inside(&default);
        let named = members(&value, is_set).map(|it| taken.get(&shown(it)).map_or(it, Vec::as_slice));
        edits.push((default.start..default.end(), literal(&Vec::from_iter(named).join(&b','))));
    }
    (edits, is_certain)
}
