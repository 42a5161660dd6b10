//! Keeps a snapshot's stored SQL from acting outside the database that it is restored into.
//!
//! Statements are stored as their source gave them, and changed only here, so old snapshots are as safe as new.

mod mysql;
mod mysql_dynamic;
mod mysql_names;
mod postgresql;
mod postgresql_effects;
mod refusal;

use warchain_common::Result;

use super::RestoreReport;
use crate::database::{self, Connection};
use crate::snapshot::SourceDatabase;
use crate::sql::{Dialect, Statement};

/// The statements to run in place of `statements`. Every change is reported.
pub(super) fn confine(
    statements: Vec<Statement>,
    source: &SourceDatabase,
    target: &mut Connection,
    report: &mut RestoreReport,
) -> Result<Vec<Statement>> {
    match target.dialect {
        Dialect::Mysql => {
            let other_databases = database::list_databases(target)?;
            mysql::confine(statements, source, &target.source, &other_databases, report)
        }
        Dialect::Postgresql => postgresql::confine(statements, report),
        // Its connection refuses the few statements that name a file.
        Dialect::Sqlite => Ok(statements),
    }
}
