//! Keeping a snapshot's own SQL to the database that it is restored into.
//!
//! Statements are stored as their source gave them, and changed only here, so old snapshots are as safe as new.

mod mysql;
mod mysql_dynamic;
mod mysql_names;
mod postgresql;
mod postgresql_reach;

use warchain_common::{Error, Result};

use super::Restored;
use crate::database::{Connection, Dialect};
use crate::schema::Statement;
use crate::snapshot::SourceDatabase;

const FOREIGN_SQL: &str = "its SQL is not what a snapshot has for that";

/// What is to be run in place of `statements`. The report names all that differs.
pub(super) fn confine(
    statements: Vec<Statement>,
    source: &SourceDatabase,
    target: &mut Connection,
    report: &mut Restored,
) -> Result<Vec<Statement>> {
    match target.dialect {
        Dialect::Mysql => {
            let neighbours = target.mysql_databases()?;
            mysql::confine(statements, source, &target.source, &neighbours, report)
        }
        Dialect::Postgresql => postgresql::confine(statements, report),
        // Its connection refuses the few statements that name a file.
        Dialect::Sqlite => Ok(statements),
    }
}

/// A table cannot be done without, and MySQL could not undo the tables before it.
fn refuse(statement: &Statement, cause: &str, report: &mut Restored) -> Result<()> {
    if statement.makes == Statement::TABLE {
        return Err(Error::Refused(format!(
            "cannot create {}: {cause}; --standard does without the source's own SQL",
            statement.in_words()
        )));
    }
    report.problem(format!("{} is not restored: {cause}", statement.in_words()));
    Ok(())
}
