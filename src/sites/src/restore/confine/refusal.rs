//! Reports a stored statement that is not safe to run.

use warchain_common::{Code, Result};

use crate::SiteError;
use crate::restore::RestoreReport;
use crate::sql::Statement;

pub(super) const UNEXPECTED_SQL: &str = "its SQL is not what a snapshot has for that";

/// A refused table ends the restore before it starts, since MySQL cannot roll back the tables before it.
pub(super) fn refuse(statement: &Statement, cause: &str, report: &mut RestoreReport) -> Result<()> {
    if statement.is(Statement::TABLE) {
        return Err(SiteError::CannotRestore.because(format!(
            "cannot create {}: {cause}; --standard does without the source's own SQL",
            statement.describe()
        )));
    }
    report.not_restored(statement, cause);
    Ok(())
}
