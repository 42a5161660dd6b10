//! Runs statements that the database may refuse, such as the stored SQL of a snapshot.

use std::sync::LazyLock;

use regex_lite::Regex;
use sqlx::AssertSqlSafe;
use sqlx::mysql::MySqlDatabaseError;
use warchain_common::Result;
use warchain_common::text::pattern;

use super::advice::with_advice;
use super::connection::{Connection, Driver, UNREADABLE_REFUSAL, is_unreadable_refusal};
use crate::sql::{Dialect, Program, split_commands};

/// Session settings that accept any value a table can hold, such as an id of 0. The check after a restore finds any
/// value that the server changes under them.
pub(super) const MYSQL_MODES: &str = "SET SESSION sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', \
    time_zone = '+00:00', collation_connection = @usual_collation";

const ER_UNSUPPORTED_PS: u16 = 1295;

impl Connection {
    /// Runs a statement without harm to the transaction if it is refused. Returns the reason for a refusal.
    pub fn try_execute(&mut self, sql: &str) -> Result<Option<String>> {
        let (before, after_success, after_refusal) = match self.dialect {
            Dialect::Postgresql => {
                ("SAVEPOINT attempt", "RELEASE attempt", "ROLLBACK TO attempt; RELEASE attempt")
            }
            // A trigger or routine sets the mode that it was written for.
            Dialect::Mysql => ("", MYSQL_MODES, MYSQL_MODES),
            Dialect::Sqlite if names_other_sqlite_files(sql) => {
                return Ok(Some("it would reach beyond the database".into()));
            }
            Dialect::Sqlite => ("", "", ""),
        };
        let execute =
            |connection: &mut Self, sql: &str| if sql.is_empty() { Ok(()) } else { connection.execute(sql) };
        execute(self, before)?;
        match self.send_guarded(sql) {
            Ok(()) => execute(self, after_success).map(|()| None),
            Err(ref cause @ sqlx::Error::Database(ref refusal)) => {
                execute(self, after_refusal).map(|()| Some(with_advice(refusal.message(), cause, &self.url)))
            }
            Err(cause) if is_unreadable_refusal(&cause) => {
                execute(self, after_refusal).map(|()| Some(UNREADABLE_REFUSAL.into()))
            }
            Err(cause) => Err(self.failure(&cause)),
        }
    }

    /// Sends `sql` in such a way that the server cannot run a hidden extra command.
    fn send_guarded(&mut self, sql: &str) -> sqlx::Result<()> {
        match &mut self.driver {
            // In this protocol the server takes one command at a time.
            Driver::Postgresql(driver) => self.runtime.block_on(async {
                for piece in split_commands(sql).unwrap_or(vec![sql]) {
                    sqlx::query::<sqlx::Postgres>(AssertSqlSafe(piece))
                        .persistent(false)
                        .execute(&mut *driver)
                        .await?;
                }
                Ok(())
            }),
            Driver::Mysql(_) => {
                let Program { settings, sql, .. } = Program::of(sql);
                // PREPARE rejects a second statement as a syntax error, even when the first is of a kind that it cannot
                // prepare.
                let parse = format!(
                    "{settings}SET @sql = CONVERT(X'{}' USING utf8mb4); PREPARE parsed FROM @sql",
                    hex::encode(sql)
                );
                match self.send(&parse) {
                    Err(cause) if !cannot_be_prepared(&cause) => Err(cause),
                    _ => self.send(sql),
                }
            }
            Driver::Sqlite(_) => self.send(sql),
        }
    }
}

fn cannot_be_prepared(error: &sqlx::Error) -> bool {
    let refusal = error.as_database_error().and_then(|it| it.try_downcast_ref::<MySqlDatabaseError>());
    refusal.is_some_and(|it| it.number() == ER_UNSUPPORTED_PS)
}

/// Whether SQL from a snapshot has one of the statements that name a file or change how files are used.
fn names_other_sqlite_files(sql: &str) -> bool {
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?is)(?:^|;)(?:[\s\x{feff}]|--[^\n]*\n|/\*.*?\*/)*(?:attach|vacuum|pragma|explain)\b")
    });
    let is_version = ["user_version", "application_id"].iter().any(|name| {
        sql.strip_prefix(&format!("PRAGMA {name} = ")).is_some_and(|number| number.parse::<i32>().is_ok())
    });
    !is_version && COMMAND.is_match(sql)
}
