//! The inputs of a restore: its options, and the tables to load.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warchain_common::Result;

use crate::database::DatabaseUrl;
use crate::snapshot::{RecordedTable, SourceDatabase};
use crate::sql::{Statement, Value, decode};
use crate::type_mapping::TypeMapping;

/// Where to restore to, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restore {
    /// The folder for the files. Without it they are left out.
    pub files: Option<PathBuf>,
    /// The database for the tables. Without it they are left out.
    pub database: Option<DatabaseUrl>,
    /// Replaces files and tables of the same names, where a target is not empty.
    pub force: bool,
    /// Uses the standard schema even on the snapshot's own vendor, and so runs none of its SQL.
    pub standard: bool,
    /// Overrides of the types that columns get.
    pub types: TypeMapping,
}

pub(crate) type Rows<'a> = Box<dyn Iterator<Item = Result<Vec<u8>>> + 'a>;

/// A database, from a repository or from an export.
pub(crate) struct Dump<'a> {
    pub source: &'a SourceDatabase,
    pub tables: Vec<RecordedTable>,
    pub statements: Vec<Statement>,
    /// Reads the rows of the table with this index. It can be called more than once.
    pub rows: &'a dyn Fn(usize) -> Rows<'a>,
}

impl Dump<'_> {
    pub fn values(&self, table: usize) -> impl Iterator<Item = Result<Vec<Value>>> {
        (self.rows)(table).map(move |row| decode(&row?, self.tables[table].definition.columns.len()))
    }
}
