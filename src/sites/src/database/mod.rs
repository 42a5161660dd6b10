//! Connects to PostgreSQL, MySQL or MariaDB, and SQLite, and reads their catalogs and rows.

mod advice;
mod catalog;
mod collations;
mod connection;
mod mysql;
mod postgresql;
mod rows;
mod sqlite;
mod try_execute;
mod url;

pub(crate) use self::catalog::Catalog;
pub(crate) use self::collations::register_collations;
pub(crate) use self::connection::Connection;
pub(crate) use self::mysql::list_databases;
pub(crate) use self::postgresql::{ANY_BYTES, with_escapes_as_text, without_escapes};
pub(crate) use self::rows::{BatchInserter, parse_cell};
pub(crate) use self::sqlite::set_counter;
pub use self::url::DatabaseUrl;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use warchain_common::Result;
use warchain_store::IoContext;

use crate::snapshot::SourceDatabase;
use crate::sql::Dialect;

pub(crate) fn open_for_reading(url: &DatabaseUrl) -> Result<Connection> {
    url.file()?.iter().try_for_each(|file| File::open(file).map(drop).context("read", file))?;
    open(url, false)
}

/// Creates an SQLite file, for its owner alone, but no server's database.
pub(crate) fn open_for_writing(url: &DatabaseUrl) -> Result<Connection> {
    for file in url.file()?.iter().filter(|file| !file.exists()) {
        File::options().append(true).create(true).mode(0o600).open(file).context("create", file)?;
    }
    open(url, true)
}

fn open(url: &DatabaseUrl, writes: bool) -> Result<Connection> {
    let mut connection = Connection::open(url, writes)?;
    let [version, name] = match connection.dialect {
        Dialect::Postgresql => postgresql::init_session(&mut connection)?,
        Dialect::Mysql => mysql::init_session(&mut connection)?,
        Dialect::Sqlite => sqlite::init_session(&mut connection, &url.file()?.unwrap_or_default())?,
    };
    let vendor = if version.contains("MariaDB") { "mariadb" } else { connection.dialect.name() };
    connection.source = SourceDatabase { vendor: vendor.into(), version, name };
    Ok(connection)
}

pub(crate) fn read_catalog(connection: &mut Connection) -> Result<Catalog> {
    match connection.dialect {
        Dialect::Postgresql => postgresql::catalog(connection),
        Dialect::Mysql => mysql::catalog(connection),
        Dialect::Sqlite => sqlite::catalog(connection),
    }
}

/// Starts a consistent read, so that all later queries see the database as it is now.
pub(crate) fn begin_consistent_read(connection: &mut Connection) -> Result<Catalog> {
    match connection.dialect {
        Dialect::Postgresql => {
            postgresql::begin_consistent_read(connection).and_then(|()| read_catalog(connection))
        }
        Dialect::Mysql => mysql::begin_consistent_read(connection),
        Dialect::Sqlite => connection.execute("BEGIN").and_then(|()| read_catalog(connection)),
    }
}
