//! Generates a vendor's DDL from the standard schema.

use std::collections::HashMap;

use super::fit;
use super::names::Names;
use super::survey::{ColumnFit, MYSQL_KEY_BYTES};
use crate::database::{Connection, parse_cell, set_counter};
use crate::restore::RestoreReport;
use crate::snapshot::RecordedTable;
use crate::sql::{
    Column, ColumnDefault, Dialect, ForeignKey, Index, IndexPart, SqlType, Statement, Table, Value,
};

const ACTIONS: [&str; 4] = ["CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT"];

/// One table, with the names that it has on the target.
struct Target<'a> {
    table: &'a Table,
    fits: &'a [ColumnFit],
    name: String,
    columns: Vec<String>,
}

struct Writer<'a> {
    dialect: Dialect,
    /// A binary collation, so that strings are equal only if their bytes are, as with the other vendors.
    mysql_collation: &'static str,
    names: Names,
    statements: Vec<Statement>,
    report: &'a mut RestoreReport,
}

/// Returns each table's name on the target, and the statements that make the tables in `order`.
pub(crate) fn statements(
    connection: &Connection,
    tables: &[RecordedTable],
    fits: &[Vec<ColumnFit>],
    order: &[usize],
    report: &mut RestoreReport,
) -> (Vec<String>, Vec<Statement>) {
    let (dialect, is_mariadb) = (connection.dialect, connection.source.vendor == "mariadb");
    let mysql_collation = if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
    let names = Names::of_database(dialect);
    let mut writer = Writer { dialect, mysql_collation, names, statements: Vec::new(), report };
    let targets = Vec::from_iter(tables.iter().zip(fits).map(|(it, fits)| writer.name(&it.definition, fits)));
    let by_name = HashMap::from_iter(targets.iter().map(|it| (it.table.name.as_str(), it)));
    order.iter().for_each(|place| writer.table(&targets[*place], &by_name));
    // A foreign key needs the unique index that it refers to.
    writer.statements.sort_by_key(|it| it.is(Statement::FOREIGN_KEY));
    (targets.iter().map(|it| it.name.clone()).collect(), writer.statements)
}

impl Target<'_> {
    fn column(&self, name: &str) -> Option<(&str, &ColumnFit)> {
        self.table.position(name).map(|at| (self.columns[at].as_str(), &self.fits[at]))
    }
}

impl Writer<'_> {
    fn name<'a>(&mut self, table: &'a Table, fits: &'a [ColumnFit]) -> Target<'a> {
        let (name, mut names) = (self.names.take(&[&table.name]), Names::of_columns(self.dialect));
        let columns = Vec::from_iter(table.columns.iter().map(|it| names.take(&[&it.name])));
        let mut renamed = |what: String, new: &str| {
            self.report.warn(format!("{what} is called {new:?}, since the target cannot take its name"))
        };
        if name != table.name {
            renamed(format!("table {}", table.name), &name);
        }
        for (old, new) in table.columns.iter().zip(&columns).filter(|(old, new)| old.name != **new) {
            renamed(format!("table {}, column {}", table.name, old.name), new);
        }
        Target { table, fits, name, columns }
    }

    fn add(&mut self, object_type: &str, name: &str, sql: String) {
        self.statements.push(Statement::new(object_type, name, sql));
    }

    fn leave_out(&mut self, table: &Table, what: &str) {
        self.report.warn(format!("table {} is restored without {what}", table.name));
    }

    fn table(&mut self, target: &Target, by_name: &HashMap<&str, &Target>) {
        let (table, dialect, quoted) = (target.table, self.dialect, self.dialect.quote(&target.name));
        let parts = Vec::from_iter(
            table.primary_key.iter().map(|it| IndexPart { column: it.clone(), descending: false }),
        );
        // Only SQLite lets a primary key be NULL.
        let has_key = !parts.is_empty() && !table.key().iter().any(|at| target.fits[*at].has_null);
        let counter = self.counter(target, has_key);
        let mut lines =
            Vec::from_iter((0..table.columns.len()).map(|at| self.column(target, at, counter.contains(&at))));
        let key = format!("PRIMARY KEY ({})", self.parts(target, &parts));
        match dialect {
            _ if parts.is_empty() => {}
            _ if !has_key => {
                self.leave_out(table, "its primary key, which holds NULL; a unique index stands in");
                self.index(target, &Index { name: format!("{}_key", table.name), unique: true, parts });
            }
            Dialect::Postgresql => {
                self.add("primary key of", &table.name, format!("ALTER TABLE {quoted} ADD {key}"))
            }
            Dialect::Sqlite if !counter.is_empty() => {}
            _ => lines.push(key),
        }
        for key in &table.foreign_keys {
            match by_name.get(key.parent.as_str()).and_then(|parent| self.foreign_key(target, key, parent)) {
                None => self.leave_out(table, &format!("foreign key {}, whose parent is lost", key.name)),
                Some(clause) if dialect == Dialect::Sqlite => lines.push(clause),
                Some(clause) => {
                    self.add(Statement::FOREIGN_KEY, &key.name, format!("ALTER TABLE {quoted} ADD {clause}"))
                }
            }
        }
        let options = if dialect == Dialect::Mysql {
            format!(" ENGINE=InnoDB CHARSET=utf8mb4 COLLATE={}", self.mysql_collation)
        } else {
            String::new()
        };
        let sql = format!("CREATE TABLE {quoted} (\n  {}\n){options}", lines.join(",\n  "));
        self.add(Statement::TABLE, &target.name, sql);
        table.indexes.iter().for_each(|index| self.index(target, index));
        table.extras.iter().for_each(|extra| self.leave_out(table, extra));
    }

    /// The columns that can auto-increment on the target. Their counters are set after the rows are loaded.
    fn counter(&mut self, target: &Target, has_key: bool) -> Vec<usize> {
        let (table, key, mut counting) = (target.table, target.table.key(), Vec::new());
        for (at, next) in table.columns.iter().enumerate().filter_map(|(at, it)| Some((at, it.next?))) {
            let (fit, [quoted, column]) =
                (&target.fits[at], [&target.name, &target.columns[at]].map(|it| self.dialect.quote(it)));
            let sql = match self.dialect {
                _ if !fit.sql_type.is_integer() || fit.has_null => None,
                Dialect::Postgresql => {
                    Some(format!("ALTER TABLE {quoted} ALTER {column} RESTART WITH {}", next.max(1)))
                }
                Dialect::Mysql => (has_key && key.first() == Some(&at))
                    .then(|| format!("ALTER TABLE {quoted} AUTO_INCREMENT = {next}")),
                Dialect::Sqlite => (key == [at]).then(|| set_counter(&target.name, next.saturating_sub(1))),
            };
            let can_hold_next =
                fit::exactly(self.dialect, fit.sql_type, &Value::Integer(next.into())).is_some();
            if let Some(sql) = sql.filter(|_| can_hold_next) {
                self.add(Statement::COUNTER, &table.name, sql);
                counting.push(at);
            } else {
                let name = &table.columns[at].name;
                self.leave_out(table, &format!("the counting of column {name}, whose next number is {next}"));
            }
        }
        counting
    }

    fn column(&mut self, target: &Target, at: usize, counts: bool) -> String {
        let (column, fit) = (&target.table.columns[at], &target.fits[at]);
        let (name, type_name) = (self.dialect.quote(&target.columns[at]), fit.type_name(self.dialect));
        if column.generated {
            let what = format!("the formula of column {}, whose values are kept", column.name);
            self.leave_out(target.table, &what);
        }
        match self.dialect {
            _ if !counts => {}
            Dialect::Postgresql => return format!("{name} {type_name} GENERATED BY DEFAULT AS IDENTITY"),
            Dialect::Mysql => return format!("{name} {type_name} NOT NULL AUTO_INCREMENT"),
            Dialect::Sqlite => return format!("{name} INTEGER PRIMARY KEY AUTOINCREMENT"),
        }
        let default = column.default.as_ref().and_then(|default| {
            let clause = self.default(column, default, fit.sql_type).map(|it| format!(" DEFAULT {it}"));
            if clause.is_none() {
                let words = match default {
                    ColumnDefault::Value(text) | ColumnDefault::Expression(text) => text,
                    ColumnDefault::Now => "now",
                };
                self.leave_out(target.table, &format!("the default of column {}, {words}", column.name));
            }
            clause
        });
        let not_null = if column.nullable || fit.has_null { "" } else { " NOT NULL" };
        format!("{name} {type_name}{not_null}{}", default.unwrap_or_default())
    }

    fn default(&self, column: &Column, default: &ColumnDefault, sql_type: SqlType) -> Option<String> {
        let is_mysql = self.dialect == Dialect::Mysql;
        let text = match (default, sql_type) {
            (ColumnDefault::Value(text), _) if !sql_type.is_binary() && !text.contains('\0') => text,
            (ColumnDefault::Now, SqlType::Date) => return Some("(CURRENT_DATE)".into()),
            (ColumnDefault::Now, SqlType::Time(_)) => return Some("(CURRENT_TIME)".into()),
            (ColumnDefault::Now, SqlType::Timestamp(digits) | SqlType::TimestampTz(digits)) if is_mysql => {
                return Some(format!("CURRENT_TIMESTAMP({digits})"));
            }
            (ColumnDefault::Now, SqlType::Timestamp(_) | SqlType::TimestampTz(_) | SqlType::Clob) => {
                return Some("(CURRENT_TIMESTAMP)".into());
            }
            _ => return None,
        };
        let value = parse_cell(Dialect::Postgresql, column.sql_type, text.clone().into_bytes());
        let literal = self
            .dialect
            .literal(str::from_utf8(&fit::with_conversion(self.dialect, sql_type, &value)?.to_bytes()).ok()?);
        // MySQL takes a default for a long text only as an expression.
        Some(if is_mysql && sql_type == SqlType::Clob { format!("({literal})") } else { literal })
    }

    fn index(&mut self, target: &Target, index: &Index) {
        let name = self.names.take(&[&index.name, &format!("{}_{}", target.name, index.name)]);
        let [name, table] = [&name, &target.name].map(|it| self.dialect.quote(it));
        let unique = if index.unique { "UNIQUE " } else { "" };
        let sql = format!("CREATE {unique}INDEX {name} ON {table} ({})", self.parts(target, &index.parts));
        self.add("index", &format!("{} of table {}", index.name, target.table.name), sql);
    }

    /// If the key would be too long for MySQL, only a prefix of each long string is indexed.
    fn parts(&self, target: &Target, parts: &[IndexPart]) -> String {
        let columns = Vec::from_iter(
            parts.iter().filter_map(|part| Some((target.column(&part.column)?, part.descending))),
        );
        let bytes: u64 = columns.iter().map(|((_, it), _)| u64::from(it.string_bytes().unwrap_or(32))).sum();
        let share = MYSQL_KEY_BYTES / columns.len().max(1) as u32;
        let part = |((name, fit), descending): &((&str, &ColumnFit), bool)| {
            let is_cut = self.dialect == Dialect::Mysql
                && bytes > MYSQL_KEY_BYTES.into()
                && fit.string_bytes() > Some(share);
            let prefix = if is_cut { format!("({})", share / 4) } else { String::new() };
            format!("{}{prefix}{}", self.dialect.quote(name), if *descending { " DESC" } else { "" })
        };
        Vec::from_iter(columns.iter().map(part)).join(", ")
    }

    fn foreign_key(&mut self, target: &Target, key: &ForeignKey, parent: &Target) -> Option<String> {
        let pairs =
            key.columns.iter().map(|(own, theirs)| Some((target.column(own)?.0, parent.column(theirs)?.0)));
        let (own, theirs): (Vec<_>, Vec<_>) = pairs.collect::<Option<_>>()?;
        let name = self.names.take(&[&key.name, &format!("{}_{}", target.name, key.name)]);
        let [name, parent] = [&name, &parent.name].map(|it| self.dialect.quote(it));
        let [own, theirs] = [own, theirs].map(|it| self.dialect.quote_all(it));
        let mut clause = format!("CONSTRAINT {name} FOREIGN KEY ({own}) REFERENCES {parent} ({theirs})");
        for (event, action) in [("UPDATE", &key.on_update), ("DELETE", &key.on_delete)] {
            if self.dialect == Dialect::Mysql && action == "SET DEFAULT" {
                self.leave_out(target.table, &format!("ON {event} {action} of foreign key {}", key.name));
            } else if ACTIONS.contains(&action.as_str()) {
                clause += &format!(" ON {event} {action}");
            }
        }
        Some(clause)
    }
}
