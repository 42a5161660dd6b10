//! The catalog of MySQL and MariaDB.

mod grants;
mod programs;
mod queries;

use std::sync::LazyLock;

use regex_lite::Regex;
use warchain_common::text::pattern;
use warchain_common::{Code, Result};

use self::programs::programs;
use self::queries::{COLUMNS, FOREIGN_KEYS, INDEXES, TABLES, quote};
use super::try_execute::MYSQL_MODES;
use super::{Catalog, Connection};
use crate::SiteError;
use crate::sql::{Column, ColumnDefault, Dialect, SqlType, Statement};

static COUNTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\n\) ENGINE=\S+) AUTO_INCREMENT=(\d+)"));
static ACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" ON (DELETE|UPDATE) (CASCADE|RESTRICT|NO ACTION|SET NULL|SET DEFAULT)"));

pub(super) fn init_session(connection: &mut Connection) -> Result<[String; 2]> {
    connection.execute(&format!(
        "SET @usual_collation = @@collation_connection; \
         {MYSQL_MODES}, foreign_key_checks = 0, sql_quote_show_create = 1, net_write_timeout = 3600, wait_timeout = 86400"
    ))?;
    // Each of these is known to only some servers. MySQL may hide a key that it added, or add one.
    for setting in [
        "check_constraint_checks = 0",
        "show_gipk_in_create_table_and_information_schema = 1",
        "sql_generate_invisible_primary_key = 0",
    ] {
        connection.try_execute(&format!("SET SESSION {setting}"))?;
    }
    match connection.first("SELECT VERSION(), DATABASE()")? {
        [_, name] if name.is_empty() => Err(SiteError::InvalidDatabaseUrl
            .because("the URL names no database; write it as mysql://USER@HOST/NAME")),
        answer => Ok(answer),
    }
}

/// The databases on the server that the account can see.
pub(crate) fn list_databases(connection: &mut Connection) -> Result<Vec<String>> {
    Ok(connection.texts::<1>("SELECT SCHEMA_NAME FROM information_schema.SCHEMATA")?.concat())
}

/// Views and routines come first, since a session with locks may open nothing else.
pub(super) fn begin_consistent_read(connection: &mut Connection) -> Result<Catalog> {
    let programs = programs(connection)?;
    let warnings = [grants::missing_privileges(connection)?, lock_or_begin(connection)?];
    let mut catalog = add_tables(connection, programs)?;
    catalog.warnings.extend(warnings.into_iter().flatten());
    Ok(catalog)
}

pub(super) fn catalog(connection: &mut Connection) -> Result<Catalog> {
    let programs = programs(connection)?;
    add_tables(connection, programs)
}

/// Starts a consistent read. Tables without transactions need a lock for that, which blocks writers.
fn lock_or_begin(connection: &mut Connection) -> Result<Option<String>> {
    let mut tables = connection.texts::<3>(TABLES)?;
    tables.retain(|[_, kind, _]| kind != "VIEW");
    let mut warning = None;
    if let Some([unlocked, ..]) =
        tables.iter().find(|[_, kind, has_transactions]| has_transactions == "NO" && kind != "SEQUENCE")
    {
        let locks = Vec::from_iter(tables.iter().map(|[name, ..]| format!("{} READ", quote(name))));
        let Some(refusal) = connection.try_execute(&format!("LOCK TABLES {}", locks.join(", ")))? else {
            return Ok(None);
        };
        warning = Some(format!(
            "table {unlocked} has no transactions and cannot be locked, so a write meanwhile may show in part; grant LOCK TABLES ({refusal})"
        ));
    }
    connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
    // A table that has been read cannot be altered until the transaction ends.
    tables
        .iter()
        .try_for_each(|[name, ..]| connection.execute(&format!("SELECT 1 FROM {} LIMIT 0", quote(name))))?;
    Ok(warning)
}

fn add_tables(connection: &mut Connection, mut catalog: Catalog) -> Result<Catalog> {
    let [collation] = connection.first("SELECT @@collation_database")?;
    catalog.statements.push(Statement::new(Statement::DATABASE_SETTING, "collation", collation));
    let mut texts = std::collections::HashMap::new();
    for [name, kind] in connection.texts(TABLES)? {
        match &*kind {
            "VIEW" => {}
            "SEQUENCE" => add_sequence(connection, &mut catalog, &quote(&name))?,
            _ => _ = texts.insert(name.clone(), add_table(connection, &mut catalog, &name, &kind)?),
        }
    }
    for [table, name, source_type, is_nullable, has_no_default, default, extra, charset] in
        connection.texts(COLUMNS)?
    {
        let Some((sql, next)) = texts.get(&table) else { continue };
        if !matches!(&*charset, "" | "utf8mb4" | "utf8mb3" | "utf8" | "latin1") {
            catalog.lossy_charsets.insert((table.clone(), name.clone()), charset.clone());
        }
        if matches!(&*charset, "" | "binary" | "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030")
            && [&source_type, &default].iter().any(|it| it.contains(['?', '\u{fffd}']))
        {
            catalog.warnings.push(format!(
                "table {table}, column {name}: the server shows any emoji or raw byte in its type or default as ?, and so that is stored"
            ));
        }
        // MariaDB's JSON is text with this check.
        let is_json = sql.contains(&format!(" CHECK (json_valid({}))", quote(&name)));
        let plain_type = if is_json { "json" } else { source_type.split(" /*").next().unwrap_or_default() };
        let (extra, table) = (extra.to_lowercase(), catalog.table(&table));
        let default = match (has_no_default == "1", connection.source.vendor == "mariadb") {
            (true, _) => None,
            (false, true) => {
                ColumnDefault::of(&without_database(connection, &default)).map(without_backslashes)
            }
            (false, false) if extra.contains("default_generated") || default.starts_with("b'") => {
                ColumnDefault::of(&default)
            }
            (false, false) => Some(ColumnDefault::Value(default)),
        };
        table.extras.extend(extra.contains("on update").then(|| format!("ON UPDATE of column {name}")));
        table.columns.push(Column {
            name,
            sql_type: SqlType::of(Dialect::Mysql, plain_type),
            source_type,
            nullable: is_nullable == "YES",
            default,
            next: extra.contains("auto_increment").then_some(*next),
            generated: ["virtual generated", "stored generated"].iter().any(|it| extra.contains(it)),
        });
    }
    catalog.add_indexes(&connection.texts(INDEXES)?);
    // The catalog shows a key's actions only to those who may change its table.
    let with_actions = |[table, name, parent, own, theirs]: [String; 5]| {
        let start = format!("  CONSTRAINT {} FOREIGN KEY", quote(&name));
        let sql = texts.get(&table).map_or("", |(sql, _)| sql);
        let line = sql.lines().find(|it| it.starts_with(&start)).unwrap_or_default();
        let action = |event: &str| {
            let clause = ACTION.captures_iter(line).find(|it| &it[1] == event);
            clause.map_or("NO ACTION".into(), |it| it[2].to_owned())
        };
        [table.clone(), name, parent, action("UPDATE"), action("DELETE"), own, theirs]
    };
    catalog.add_foreign_keys(&Vec::from_iter(connection.texts(FOREIGN_KEYS)?.into_iter().map(with_actions)));
    Ok(catalog)
}

/// A default qualifies its sequence with the database's name, which a copy does not have.
fn without_database(connection: &Connection, sql: &str) -> String {
    sql.replace(&format!("nextval({}.", quote(&connection.source.name)), "nextval(")
}

fn without_backslashes(default: ColumnDefault) -> ColumnDefault {
    let ColumnDefault::Value(text) = default else { return default };
    let pieces =
        text.split("\\\\").map(|it| it.replace("\\n", "\n").replace("\\r", "\r").replace("\\0", "\0"));
    ColumnDefault::Value(Vec::from_iter(pieces).join("\\"))
}

/// Returns the table's statement and its next AUTO_INCREMENT value.
fn add_table(
    connection: &mut Connection,
    catalog: &mut Catalog,
    name: &str,
    kind: &str,
) -> Result<(String, u64)> {
    let [_, sql] = connection.first(&format!("SHOW CREATE TABLE {}", quote(name)))?;
    let next = COUNTER.captures(&sql).and_then(|it| it[2].parse::<u64>().ok());
    let sql = without_database(connection, &COUNTER.replace(&sql, "$1"));
    catalog
        .merge_tables
        .extend(sql.to_lowercase().contains("\n) engine=mrg_myisam").then(|| name.to_owned()));
    let has_checks = sql.replace(" CHECK (json_valid(", "").contains(" CHECK (");
    catalog.table(name).extras.extend(has_checks.then(|| "its CHECK constraints".into()));
    catalog.warnings.extend(
        (kind == "SYSTEM VERSIONED")
            .then(|| format!("the earlier versions of rows in table {name} are not stored")),
    );
    catalog.statements.push(Statement::new(Statement::TABLE, name, &sql));
    let position = |next| format!("ALTER TABLE {} AUTO_INCREMENT = {next}", quote(name));
    catalog.statements.extend(next.map(|next| Statement::new(Statement::COUNTER, name, position(next))));
    Ok((sql, next.unwrap_or(1)))
}

fn add_sequence(connection: &mut Connection, catalog: &mut Catalog, name: &str) -> Result<()> {
    let [_, sql] = connection.first(&format!("SHOW CREATE SEQUENCE {name}"))?;
    let [next] = connection.first(&format!("SELECT next_not_cached_value FROM {name}"))?;
    catalog.statements.push(Statement::new("sequence", name, sql));
    let set_counter = format!("SELECT SETVAL({name}, {next}, 0)");
    catalog.statements.push(Statement::new(Statement::COUNTER, name, set_counter));
    Ok(())
}
