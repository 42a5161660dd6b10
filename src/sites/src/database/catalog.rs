//! A database's catalog, built from rows that each vendor's queries return in the same shape.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::sql::{ForeignKey, Index, IndexPart, Statement, Table};

#[derive(Default)]
pub(crate) struct Catalog {
    pub tables: BTreeMap<String, Table>,
    pub statements: Vec<Statement>,
    /// Parent tables. Without `ONLY`, a query would return their children's rows too.
    pub(super) inherited: HashSet<String>,
    /// By table and column, the character sets in which some bytes have no character.
    pub(super) lossy_charsets: HashMap<(String, String), String>,
    /// The tables that an extension makes, each with the WHERE clause that finds its users' rows.
    pub extension_tables: HashMap<String, String>,
    /// MySQL's MERGE tables, which only show the rows of others.
    pub merge_tables: HashSet<String>,
    /// What a snapshot would lack.
    pub warnings: Vec<String>,
    /// Omissions too common to warn of at each snapshot. A restore still names them.
    pub minor_omissions: Vec<String>,
}

impl Catalog {
    pub fn setting(&self, name: &str) -> Option<&str> {
        Statement::setting(&self.statements, name)
    }

    pub(super) fn table(&mut self, name: &str) -> &mut Table {
        self.tables.entry(name.into()).or_insert_with(|| Table { name: name.into(), ..Table::default() })
    }

    /// Takes a row for each part of each index, in order. `kind` is `primary`, `unique`, `plain` or `special`.
    pub(super) fn add_indexes(&mut self, rows: &[[String; 5]]) {
        for parts in rows.chunk_by(|a, b| a[..2] == b[..2]) {
            let [table, name, kind, ..] = &parts[0];
            let Some(table) = self.tables.get_mut(table) else { continue };
            let parts = Vec::from_iter(parts.iter().map(|[.., column, descending]| IndexPart {
                column: column.clone(),
                descending: descending == "1",
            }));
            if kind == "special" || parts.iter().any(|part| table.position(&part.column).is_none()) {
                table.extras.push(format!("index {name}"));
            } else if kind == "primary" {
                table.primary_key = parts.into_iter().map(|part| part.column).collect();
            } else {
                table.indexes.push(Index { name: name.clone(), unique: kind == "unique", parts });
            }
        }
    }

    /// Takes a row for each column of each key, in order. The primary keys must be known.
    pub(super) fn add_foreign_keys(&mut self, rows: &[[String; 7]]) {
        for pairs in rows.chunk_by(|a, b| a[..2] == b[..2]) {
            let [table, name, parent, on_update, on_delete, ..] = pairs[0].clone();
            // SQLite keeps these names in the case in which they were typed, and has none if the primary key is meant.
            let in_any_case = || self.tables.values().find(|it| it.name.eq_ignore_ascii_case(&parent));
            let found = self.tables.get(&parent).or_else(in_any_case);
            let pair = |(place, [.., own, theirs]): (usize, &[String; 7])| {
                let names = || found.iter().flat_map(|it| &it.columns).map(|it| &it.name);
                let named = names()
                    .find(|it| *it == theirs)
                    .or_else(|| names().find(|it| it.eq_ignore_ascii_case(theirs)));
                let in_key = found?.primary_key.get(place).filter(|_| theirs.is_empty());
                Some((own.clone(), named.or(in_key)?.clone()))
            };
            let columns: Option<_> = pairs.iter().enumerate().map(pair).collect();
            let known = columns.zip(found.map(|it| it.name.clone()));
            let Some(table) = self.tables.get_mut(&table) else { continue };
            match known {
                Some((columns, parent)) => {
                    table.foreign_keys.push(ForeignKey { name, parent, columns, on_update, on_delete })
                }
                None => table.extras.push(format!("foreign key {name} to {parent}")),
            }
        }
    }

    pub(super) fn add_extras(&mut self, rows: Vec<[String; 2]>) {
        for [table, extra] in rows {
            self.tables.entry(table).and_modify(|table| table.extras.push(extra));
        }
    }
}
