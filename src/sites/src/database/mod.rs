//! Talking to PostgreSQL, MySQL or MariaDB, and SQLite.

mod advice;
mod catalog;
mod collations;
mod connection;
mod mysql;
mod postgresql;
mod rows;
mod sqlite;
mod url;

pub(crate) use self::catalog::Catalog;
pub(crate) use self::connection::Connection;
pub(crate) use self::mysql::Program;
pub(crate) use self::postgresql::{ANY_BYTES, pieces, with_escapes_as_text, without_escapes};
pub(crate) use self::rows::{Loader, parse_cell};
pub(crate) use self::sqlite::set_counter;
pub use self::url::DatabaseUrl;

use crate::schema::Table;

/// The vendors, with MariaDB as a kind of MySQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgresql,
    Mysql,
    Sqlite,
}

impl Dialect {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "postgresql" | "postgres" => Some(Self::Postgresql),
            "mysql" | "mariadb" => Some(Self::Mysql),
            "sqlite" => Some(Self::Sqlite),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Postgresql => "postgresql",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
        }
    }

    pub fn quote(self, identifier: &str) -> String {
        match self {
            Self::Mysql => format!("`{}`", identifier.replace('`', "``")),
            _ => format!("\"{}\"", identifier.replace('"', "\"\"")),
        }
    }

    pub fn quote_all(self, identifiers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        Vec::from_iter(identifiers.into_iter().map(|it| self.quote(it.as_ref()))).join(", ")
    }

    pub fn literal(self, text: &str) -> String {
        let text = text.replace('\'', "''");
        format!("'{}'", if self == Self::Mysql { text.replace('\\', "\\\\") } else { text })
    }

    pub fn quote_table(self, table: &Table) -> String {
        match (self, &table.schema) {
            (Self::Postgresql, Some(schema)) => {
                format!("{}.{}", self.quote(schema), self.quote(&table.name[schema.len() + 1..]))
            }
            (Self::Postgresql, None) => format!("public.{}", self.quote(&table.name)),
            _ => self.quote(&table.name),
        }
    }
}
