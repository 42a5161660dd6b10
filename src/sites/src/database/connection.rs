//! One blocking connection to any of the vendors.

use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use futures::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlRow};
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{
    AssertSqlSafe, ConnectOptions, MySqlConnection, PgConnection, Row, SqliteConnection, TypeInfo, ValueRef,
    raw_sql,
};
use tokio::runtime::Runtime;
use warchain_common::{Error, Result};
use warchain_store::IoContext;

use super::advice::with_next_step;
use super::{DatabaseUrl, Dialect, mysql, postgresql, sqlite};
use crate::snapshot::SourceDatabase;
use crate::value::Value;

const CONNECT_TIME: Duration = Duration::from_secs(30);
const UNREADABLE_REFUSAL: &str =
    "the database refused it in words that are not UTF-8; the server's log has them";

pub(super) enum Link {
    Postgresql(PgConnection),
    Mysql(MySqlConnection),
    Sqlite(SqliteConnection),
}

pub(crate) struct Connection {
    // Declared first, since its socket belongs to the runtime.
    pub(super) link: Link,
    pub(super) runtime: Runtime,
    url: DatabaseUrl,
    pub dialect: Dialect,
    pub source: SourceDatabase,
}

impl Connection {
    pub fn for_reading(url: &DatabaseUrl) -> Result<Self> {
        url.file()?.iter().try_for_each(|file| std::fs::File::open(file).map(drop).context("read", file))?;
        Self::open(url, false)
    }

    /// Creates an SQLite file, for its owner alone, but no server's database.
    pub fn for_writing(url: &DatabaseUrl) -> Result<Self> {
        for file in url.file()?.iter().filter(|file| !file.exists()) {
            std::fs::File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(file)
                .context("create", file)?;
        }
        Self::open(url, true)
    }

    fn open(url: &DatabaseUrl, writes: bool) -> Result<Self> {
        let (dialect, file) = (url.dialect()?, url.file()?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| url.unreachable(&cause.into()))?;
        let connect = async {
            Ok(match dialect {
                Dialect::Postgresql => Link::Postgresql(url.0.parse::<PgConnectOptions>()?.connect().await?),
                Dialect::Mysql => {
                    Link::Mysql(url.0.parse::<MySqlConnectOptions>()?.charset("utf8mb4").connect().await?)
                }
                Dialect::Sqlite => {
                    let options =
                        url.0.parse::<SqliteConnectOptions>()?.foreign_keys(false).busy_timeout(CONNECT_TIME);
                    Link::Sqlite(options.row_buffer_size(16).read_only(!writes).connect().await?)
                }
            })
        };
        let link = runtime.block_on(async { tokio::time::timeout(CONNECT_TIME, connect).await });
        let link = link
            .unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())))
            .map_err(|it| url.unreachable(&it))?;
        let source =
            SourceDatabase { vendor: dialect.name().into(), version: String::new(), name: String::new() };
        let mut connection = Self { link, runtime, url: url.clone(), dialect, source };
        let [version, name] = match dialect {
            Dialect::Postgresql => postgresql::greet(&mut connection)?,
            Dialect::Mysql => mysql::greet(&mut connection)?,
            Dialect::Sqlite => sqlite::greet(&mut connection, &file.unwrap_or_default())?,
        };
        let vendor = if version.contains("MariaDB") { "mariadb" } else { dialect.name() };
        connection.source = SourceDatabase { vendor: vendor.into(), version, name };
        Ok(connection)
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.send(sql).map_err(|cause| self.failure(&cause))
    }

    fn send(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = raw_sql(AssertSqlSafe(sql));
        self.runtime.block_on(async {
            match &mut self.link {
                Link::Postgresql(link) => sql.execute(link).await.map(drop),
                Link::Mysql(link) => sql.execute(link).await.map(drop),
                Link::Sqlite(link) => sql.execute(link).await.map(drop),
            }
        })
    }

    /// Sends no more than the commands that `sql` appears to have, whatever else it hides.
    fn send_singly(&mut self, sql: &str) -> sqlx::Result<()> {
        match &mut self.link {
            // In this protocol the server takes one command at a time.
            Link::Postgresql(link) => self.runtime.block_on(async {
                for piece in postgresql::pieces(sql).unwrap_or(vec![sql]) {
                    sqlx::query::<sqlx::Postgres>(AssertSqlSafe(piece))
                        .persistent(false)
                        .execute(&mut *link)
                        .await?;
                }
                Ok(())
            }),
            Link::Mysql(_) => {
                let mysql::Program { settings, sql, .. } = mysql::Program::of(sql);
                // Not every statement can be prepared, but each is parsed, and a second one is then a fault.
                let parse = format!(
                    "{settings}SET @sql = CONVERT(X'{}' USING utf8mb4); PREPARE parsed FROM @sql",
                    hex::encode(sql)
                );
                match self.send(&parse) {
                    Err(cause) if !mysql::cannot_be_prepared(&cause) => Err(cause),
                    _ => self.send(sql),
                }
            }
            Link::Sqlite(_) => self.send(sql),
        }
    }

    /// Runs a statement that may be refused without harm to the transaction, and returns why it was.
    pub fn attempt(&mut self, sql: &str) -> Result<Option<String>> {
        let (before, after_success, after_refusal) = match self.dialect {
            Dialect::Postgresql => {
                ("SAVEPOINT attempt", "RELEASE attempt", "ROLLBACK TO attempt; RELEASE attempt")
            }
            // A trigger or routine sets the mode that it was written for.
            Dialect::Mysql => ("", mysql::MODES, mysql::MODES),
            Dialect::Sqlite if sqlite::reaches_other_files(sql) => {
                return Ok(Some("it would reach beyond the database".into()));
            }
            Dialect::Sqlite => ("", "", ""),
        };
        let execute =
            |connection: &mut Self, sql: &str| if sql.is_empty() { Ok(()) } else { connection.execute(sql) };
        execute(self, before)?;
        match self.send_singly(sql) {
            Ok(()) => execute(self, after_success).map(|()| None),
            Err(ref cause @ sqlx::Error::Database(ref refusal)) => execute(self, after_refusal)
                .map(|()| Some(with_next_step(refusal.message(), cause, &self.url))),
            Err(cause) if is_unreadable_refusal(&cause) => {
                execute(self, after_refusal).map(|()| Some(UNREADABLE_REFUSAL.into()))
            }
            Err(cause) => Err(self.failure(&cause)),
        }
    }

    /// Streams a query's rows. The servers give every value but NULL as text.
    pub(super) fn each_row(
        &mut self,
        sql: &str,
        mut each: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let sql = raw_sql(AssertSqlSafe(sql));
        let streamed = self.runtime.block_on(async {
            use futures::StreamExt;
            let mut rows = match &mut self.link {
                Link::Postgresql(link) => {
                    sql.fetch(link).map(|row| values_of(&row?, postgresql_value)).boxed()
                }
                Link::Mysql(link) => sql.fetch(link).map(|row| values_of(&row?, mysql_value)).boxed(),
                Link::Sqlite(link) => sql.fetch(link).map(|row| values_of(&row?, sqlite_value)).boxed(),
            };
            while let Some(values) = rows.try_next().await? {
                if let Err(error) = each(values) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        });
        streamed.map_err(|cause| self.failure(&cause))?
    }

    /// The first `N` columns of a short answer, with NULL as empty text.
    pub(super) fn texts<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.each_row(sql, |values| {
            let text =
                |at| values.get(at).map(|it: &Value| String::from_utf8_lossy(&it.spelled()).into_owned());
            rows.push(std::array::from_fn(|at| text(at).unwrap_or_default()));
            Ok(())
        })?;
        Ok(rows)
    }

    pub(super) fn first<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.texts(sql)?.into_iter().next().ok_or_else(|| self.failure(&sqlx::Error::RowNotFound))
    }

    pub(super) fn failure(&self, cause: &sqlx::Error) -> Error {
        Error::Refused(match cause {
            sqlx::Error::Database(refusal) if refusal.message().contains("readonly database") => {
                "SQLite may not write to the database or its folder, which even a reader of one in WAL mode must".into()
            }
            sqlx::Error::Database(refusal) => {
                format!("the database says: {}", with_next_step(refusal.message(), cause, &self.url))
            }
            other if is_unreadable_refusal(other) => UNREADABLE_REFUSAL.into(),
            other => format!("the connection to the database failed: {other}"),
        })
    }
}

/// PostgreSQL quotes the value that it refuses, and sqlx takes a message that is not UTF-8 for a failed login.
fn is_unreadable_refusal(cause: &sqlx::Error) -> bool {
    matches!(cause, sqlx::Error::Protocol(text) if text.contains("ErrorResponse") && text.contains("non-UTF-8"))
}

fn values_of<R: Row>(row: &R, value: fn(&R, usize) -> sqlx::Result<Value>) -> sqlx::Result<Vec<Value>> {
    (0..row.len()).map(|at| value(row, at)).collect()
}

fn postgresql_value(row: &PgRow, at: usize) -> sqlx::Result<Value> {
    let value = row.try_get_raw(at)?;
    Ok(if value.is_null() {
        Value::Null
    } else {
        Value::Text(value.as_bytes().map_err(sqlx::Error::Decode)?.into())
    })
}

fn mysql_value(row: &MySqlRow, at: usize) -> sqlx::Result<Value> {
    Ok(row.try_get_unchecked::<Option<Vec<u8>>, _>(at)?.map_or(Value::Null, Value::Text))
}

/// In SQLite the type is the value's, whatever its column declares.
fn sqlite_value(row: &SqliteRow, at: usize) -> sqlx::Result<Value> {
    let value = row.try_get_raw(at)?;
    Ok(match value.type_info().name() {
        _ if value.is_null() => Value::Null,
        "INTEGER" => Value::Integer(row.try_get_unchecked::<i64, _>(at)?.into()),
        "REAL" => Value::Real(row.try_get_unchecked(at)?),
        "TEXT" => Value::Text(row.try_get_unchecked(at)?),
        _ => Value::Bytes(row.try_get_unchecked(at)?),
    })
}
