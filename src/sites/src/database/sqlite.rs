//! SQLite's catalog.

use std::path::Path;

use warchain_common::text::pattern;
use warchain_common::{Code, Result};

use super::collations::register_collations;
use super::{Catalog, Connection};
use crate::SiteError;
use crate::sql::{Column, ColumnDefault, Dialect, SqlType, Statement};

/// A virtual table's rows are kept as those of its shadow tables, which needs no knowledge of its module.
const TABLES: &str = r"WITH t AS (SELECT l.name, l.type, m.sql FROM pragma_table_list l JOIN sqlite_schema m ON m.name = l.name
    WHERE l.schema = 'main' AND m.type = 'table' AND l.type <> 'virtual' AND l.name NOT LIKE 'sqlite\_%' ESCAPE '\') ";
const COLUMNS: &str = r#"SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.hidden FROM t, pragma_table_xinfo(t.name) c ORDER BY t.name, c.cid"#;
const PRIMARY_KEYS: &str = "SELECT t.name, '', 'primary', c.name, 0 FROM t, pragma_table_xinfo(t.name) c WHERE c.pk ORDER BY t.name, c.pk";
const INDEXES: &str = r#"SELECT t.name, iif(i.origin = 'u', substr(i.name, length('sqlite_autoindex_') + 1) || '_key', i.name),
    CASE WHEN i.partial THEN 'special' WHEN i."unique" THEN 'unique' ELSE 'plain' END, c.name, c."desc"
    FROM t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c WHERE i.origin <> 'pk' AND c.key ORDER BY t.name, i.name, c.seqno"#;
const FOREIGN_KEYS: &str = r#"SELECT t.name, t.name || '_fk' || k.id, k."table", k.on_update, k.on_delete, k."from", k."to"
    FROM t, pragma_foreign_key_list(t.name) k ORDER BY t.name, k.id, k.seq"#;
const CHECKS: &str =
    "SELECT name, 'its CHECK constraints' FROM t WHERE replace(sql, ' ', '') LIKE '%CHECK(%'";
/// Triggers fire in the reverse of the order in which they were made.
const OTHERS: &str = r"SELECT iif(type = 'table', 'virtual table', type), name, sql FROM sqlite_schema
    WHERE sql IS NOT NULL AND (type <> 'table' OR rootpage = 0) ORDER BY type, iif(type = 'trigger', rowid, name)";

fn query_catalog<const N: usize>(connection: &mut Connection, query: &str) -> Result<Vec<[String; N]>> {
    connection.texts(&format!("{TABLES}{query}"))
}

pub(super) fn init_session(connection: &mut Connection, file: &Path) -> Result<[String; 2]> {
    // A table may hold rows that were written in this way.
    connection.execute("PRAGMA ignore_check_constraints = ON")?;
    match connection.first(
        "SELECT sqlite_version(), encoding, (SELECT count(*) FROM sqlite_schema) FROM pragma_encoding",
    )? {
        [version, encoding] if encoding == "UTF-8" => {
            Ok([version, file.file_name().unwrap_or_default().to_string_lossy().into_owned()])
        }
        [_, encoding] => Err(SiteError::InvalidRequest.because(format!(
            "{} is in {encoding}; make a copy in UTF-8 with `sqlite3 OLD .dump | sqlite3 NEW`",
            file.display()
        ))),
    }
}

pub(super) fn catalog(connection: &mut Connection) -> Result<Catalog> {
    let (mut catalog, quote) = (Catalog::default(), |name: &str| Dialect::Sqlite.quote(name));
    let definitions = connection.texts::<1>("SELECT sql FROM sqlite_schema")?.concat();
    register_collations(connection, definitions.iter().map(String::as_str))?;
    let has_statistics = definitions.iter().any(|it| it.starts_with("CREATE TABLE sqlite_stat"));
    catalog
        .minor_omissions
        .extend(has_statistics.then(|| "the statistics that ANALYZE made are not stored".into()));
    for [object_type, name, sql] in connection.texts(OTHERS)? {
        catalog.statements.push(Statement::new(object_type, quote(&name), sql));
    }
    for [name, kind, sql] in query_catalog(connection, "SELECT name, type, sql FROM t ORDER BY name")? {
        // A virtual table makes its shadow tables, and puts rows in some.
        let sql = if kind == "shadow" { format!("DELETE FROM {}", quote(&name)) } else { sql };
        catalog.statements.push(Statement::new(Statement::TABLE, name, sql));
    }
    for [table, name, source_type, is_required, default, hidden] in query_catalog(connection, COLUMNS)? {
        catalog.table(&table).columns.push(Column {
            name,
            sql_type: SqlType::of(Dialect::Sqlite, &source_type),
            source_type,
            nullable: is_required == "0",
            default: ColumnDefault::of(&default).filter(|_| !default.is_empty()),
            next: None,
            generated: hidden != "0",
        });
    }
    catalog.add_indexes(&query_catalog(connection, PRIMARY_KEYS)?);
    catalog.add_indexes(&query_catalog(connection, INDEXES)?);
    catalog.add_foreign_keys(&query_catalog(connection, FOREIGN_KEYS)?);
    catalog.add_extras(query_catalog(connection, CHECKS)?);
    add_counters(connection, &mut catalog)?;
    add_rebuilds(&mut catalog);
    for name in ["user_version", "application_id"] {
        let [number] = connection.first(&format!("PRAGMA {name}"))?;
        catalog.statements.extend(
            (number != "0").then(|| Statement::new("setting", name, format!("PRAGMA {name} = {number}"))),
        );
    }
    Ok(catalog)
}

/// An INTEGER PRIMARY KEY continues from its largest value or, with AUTOINCREMENT, from the largest that it ever had.
fn add_counters(connection: &mut Connection, catalog: &mut Catalog) -> Result<()> {
    let has_counters =
        !connection.texts::<1>("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'")?.is_empty();
    let counters =
        if has_counters { connection.texts("SELECT name, seq FROM sqlite_sequence")? } else { Vec::new() };
    // Any other primary key has an index of its own.
    let counting = "SELECT t.name, c.name FROM t, pragma_table_xinfo(t.name) c \
        WHERE c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk') ORDER BY t.name";
    for [table, column] in query_catalog(connection, counting)? {
        let [key, quoted] = [&column, &table].map(|it| Dialect::Sqlite.quote(it));
        let [largest] = connection.first(&format!("SELECT max({key}) FROM {quoted}"))?;
        let counted =
            counters.iter().find(|[name, _]| *name == table).and_then(|[_, last]| last.parse::<u64>().ok());
        catalog.statements.extend(
            counted.map(|last| Statement::new(Statement::COUNTER, &table, set_counter(&table, last))),
        );
        for column in catalog.table(&table).columns.iter_mut().filter(|it| it.name == column) {
            (column.next, column.nullable) =
                (Some(counted.max(largest.parse().ok()).unwrap_or(0).saturating_add(1)), false);
        }
    }
    Ok(())
}

/// An external-content full-text index refers to rowids. Only an INTEGER PRIMARY KEY preserves those, so other indexes
/// are rebuilt.
fn add_rebuilds(catalog: &mut Catalog) {
    let content = pattern(r#"(?is)\bUSING\s+fts[45]\b.*\bcontent\s*=\s*['"`\[]?([^'"`\],)]+)"#);
    let has_hidden_ids = |name: &str| {
        catalog.tables.values().any(|it| {
            it.name.eq_ignore_ascii_case(name.trim()) && it.columns.iter().all(|it| it.next.is_none())
        })
    };
    let stale = catalog.statements.iter().filter(|it| {
        it.is("virtual table") && content.captures(&it.sql).is_some_and(|it| has_hidden_ids(&it[1]))
    });
    let rebuild = |it: &Statement| {
        Statement::new("content of", &it.name, format!("INSERT INTO {0} ({0}) VALUES ('rebuild')", it.name))
    };
    catalog.statements.extend(Vec::from_iter(stale.map(rebuild)));
}

pub(crate) fn set_counter(table: &str, last: u64) -> String {
    let name = Dialect::Sqlite.literal(table);
    format!(
        "DELETE FROM sqlite_sequence WHERE name = {name}; INSERT INTO sqlite_sequence VALUES ({name}, {last})"
    )
}
