//! PostgreSQL's catalog, from version 13 on.

mod literals;

pub(crate) use self::literals::{with_escapes_as_text, without_escapes};

use std::collections::HashMap;

use warchain_common::{Code, Result};

use super::{Catalog, Connection};
use crate::SiteError;
use crate::sql::{Column, ColumnDefault, Dialect, SqlType, Statement};

/// Settings that decide how values are spelled, and timeouts that a long read would meet. With
/// `row_security` off, a policy that would hide rows is an error.
const SESSION: &str = "SET client_encoding = 'UTF8'; SET DateStyle = ISO; SET IntervalStyle = postgres; \
    SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; \
    SET standard_conforming_strings = on; SET xmloption = content; SET row_security = off; \
    SET check_function_bodies = off; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; \
    SET jit = off; SET search_path = public";

/// The encoding that accepts any bytes.
pub(crate) const ANY_BYTES: &str = "SQL_ASCII";

fn query_catalog<const N: usize>(connection: &mut Connection, query: &str) -> Result<Vec<[String; N]>> {
    connection.texts(&format!("{}{query}", include_str!("relations.sql")))
}

pub(super) fn init_session(connection: &mut Connection) -> Result<[String; 2]> {
    connection.execute(SESSION)?;
    // Such a database holds any bytes, and would refuse to send as UTF-8 those that are not.
    if connection.first("SHOW server_encoding")? == [ANY_BYTES] {
        connection.execute(&format!("SET client_encoding = {ANY_BYTES}"))?;
    }
    connection.first("SELECT current_setting('server_version'), current_database()")
}

/// The locks come before the first query, which fixes what is seen: TRUNCATE and ALTER ignore snapshots.
pub(super) fn begin_consistent_read(connection: &mut Connection) -> Result<()> {
    let tables = query_catalog::<1>(connection, "SELECT quoted FROM tab ORDER BY oid")?.concat();
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
    if tables.is_empty() {
        Ok(())
    } else {
        connection.execute(&format!("LOCK {} IN ACCESS SHARE MODE", tables.join(", ")))
    }
}

pub(super) fn catalog(connection: &mut Connection) -> Result<Catalog> {
    // Every name in a definition then comes with its schema.
    connection.execute("SET search_path = pg_catalog")?;
    let mut catalog = Catalog::default();
    let tables = "SELECT label, nspname, relkind = 'r' AND relhassubclass, relid IS NOT NULL, clause \
        FROM tab LEFT JOIN config ON relid = tab.oid";
    for [name, schema, is_inherited, is_of_extension, clause] in query_catalog(connection, tables)? {
        if catalog.tables.contains_key(&name) {
            return Err(SiteError::InvalidRequest
                .because(format!("two tables are both called {name}, one by its schema; rename one")));
        }
        catalog.table(&name).schema = Some(schema).filter(|it| it != "public");
        catalog.extension_tables.extend((is_of_extension == "t").then(|| (name.clone(), clause)));
        catalog.inherited.extend((is_inherited == "t").then_some(name));
    }
    connection.each_row(concat!(include_str!("relations.sql"), include_str!("statements.sql")), |row| {
        if let [object_type, name, sql] = &row[..] {
            let [object_type, name] = [object_type, name].map(|it| it.to_lossy_string());
            catalog.statements.push(Statement::new(
                object_type,
                name,
                literals::with_escapes(&sql.to_bytes()),
            ));
        }
        Ok(())
    })?;
    let has_any_bytes = catalog.setting("encoding") == Some(ANY_BYTES);
    if has_any_bytes {
        let garbled = catalog.statements.iter().filter(|it| it.sql.contains(char::REPLACEMENT_CHARACTER));
        let warnings = garbled.map(|it| {
            format!("{} is stored without those bytes of its names that are not UTF-8", it.describe())
        });
        catalog.warnings.extend(Vec::from_iter(warnings));
    }
    for [words, is_usual] in query_catalog(connection, include_str!("omissions.sql"))? {
        let list = if is_usual == "t" { &mut catalog.minor_omissions } else { &mut catalog.warnings };
        list.push(words);
    }
    let positions = read_counters(connection, &mut catalog)?;
    for [table, name, source_type, base_type, is_required, default, generated, sequence] in
        query_catalog(connection, include_str!("columns.sql"))?
    {
        let (next, generated) = (positions.get(&sequence).copied(), !generated.is_empty());
        let initial = match has_any_bytes && default.contains(char::REPLACEMENT_CHARACTER) {
            // Only the table's own statement has its bytes.
            true => Some(ColumnDefault::Expression(default.clone())),
            false => ColumnDefault::of(&default),
        };
        catalog.table(&table).columns.push(Column {
            name,
            sql_type: SqlType::of(Dialect::Postgresql, &base_type),
            source_type,
            nullable: is_required != "t",
            default: initial.filter(|_| !default.is_empty() && next.is_none() && !generated),
            next,
            generated,
        });
    }
    catalog.add_indexes(&query_catalog(connection, include_str!("indexes.sql"))?);
    catalog.add_foreign_keys(&query_catalog(connection, include_str!("foreign_keys.sql"))?);
    let checks = "SELECT label, 'constraint ' || conname FROM tab JOIN pg_constraint ON conrelid = tab.oid WHERE contype = 'c' ORDER BY conname";
    catalog.add_extras(query_catalog(connection, checks)?);
    connection.execute("SET search_path = public").map(|()| catalog)
}

/// Adds a statement that sets each sequence, and returns the number that each gives next.
fn read_counters(connection: &mut Connection, catalog: &mut Catalog) -> Result<HashMap<String, u64>> {
    let mut positions = HashMap::new();
    for [sequence, step] in query_catalog(
        connection,
        "SELECT quoted, seqincrement FROM filled JOIN pg_sequence ON seqrelid = filled.oid ORDER BY quoted",
    )? {
        let [last, is_called, next] = connection.first(&format!(
            "SELECT last_value, is_called::text, last_value::numeric + is_called::int * {step} FROM {sequence}"
        ))?;
        let sql = format!("SELECT setval({}, {last}, {is_called})", Dialect::Postgresql.literal(&sequence));
        catalog.statements.push(Statement::new(Statement::COUNTER, &sequence, sql));
        positions.insert(sequence, next.parse().unwrap_or(1));
    }
    Ok(positions)
}
