//! One blocking connection to any of the vendors.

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
use warchain_common::{Code, Error, Result};

use super::DatabaseUrl;
use super::advice::{cannot_open, with_advice};
use crate::SiteError;
use crate::snapshot::SourceDatabase;
use crate::sql::{Dialect, Value};

const CONNECT_TIME: Duration = Duration::from_secs(30);
pub(super) const UNREADABLE_REFUSAL: &str =
    "the database refused it in words that are not UTF-8; the server's log has them";

pub(super) enum Driver {
    Postgresql(PgConnection),
    Mysql(MySqlConnection),
    Sqlite(SqliteConnection),
}

pub(crate) struct Connection {
    // Declared first, since its socket belongs to the runtime.
    pub(super) driver: Driver,
    pub(super) runtime: Runtime,
    pub(super) url: DatabaseUrl,
    pub dialect: Dialect,
    pub source: SourceDatabase,
}

impl Connection {
    pub(super) fn open(url: &DatabaseUrl, writes: bool) -> Result<Self> {
        let dialect = url.dialect()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| cannot_open(url, &cause.into()))?;
        let connect = async {
            Ok(match dialect {
                Dialect::Postgresql => {
                    Driver::Postgresql(url.0.parse::<PgConnectOptions>()?.connect().await?)
                }
                Dialect::Mysql => {
                    Driver::Mysql(url.0.parse::<MySqlConnectOptions>()?.charset("utf8mb4").connect().await?)
                }
                Dialect::Sqlite => {
                    let options =
                        url.0.parse::<SqliteConnectOptions>()?.foreign_keys(false).busy_timeout(CONNECT_TIME);
                    Driver::Sqlite(options.row_buffer_size(16).read_only(!writes).connect().await?)
                }
            })
        };
        let driver = runtime.block_on(async { tokio::time::timeout(CONNECT_TIME, connect).await });
        let driver = driver
            .unwrap_or_else(|late| Err(sqlx::Error::Io(late.into())))
            .map_err(|it| cannot_open(url, &it))?;
        Ok(Self { driver, runtime, url: url.clone(), dialect, source: SourceDatabase::default() })
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.send(sql).map_err(|cause| self.failure(&cause))
    }

    pub(super) fn send(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = raw_sql(AssertSqlSafe(sql));
        self.runtime.block_on(async {
            match &mut self.driver {
                Driver::Postgresql(driver) => sql.execute(driver).await.map(drop),
                Driver::Mysql(driver) => sql.execute(driver).await.map(drop),
                Driver::Sqlite(driver) => sql.execute(driver).await.map(drop),
            }
        })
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
            let mut rows = match &mut self.driver {
                Driver::Postgresql(driver) => {
                    sql.fetch(driver).map(|row| values_of(&row?, postgresql_value)).boxed()
                }
                Driver::Mysql(driver) => sql.fetch(driver).map(|row| values_of(&row?, mysql_value)).boxed(),
                Driver::Sqlite(driver) => sql.fetch(driver).map(|row| values_of(&row?, sqlite_value)).boxed(),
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

    /// The first `N` columns of a small result, with NULL as an empty string.
    pub(super) fn texts<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.each_row(sql, |values| {
            let text = |at| values.get(at).map(Value::to_lossy_string);
            rows.push(std::array::from_fn(|at| text(at).unwrap_or_default()));
            Ok(())
        })?;
        Ok(rows)
    }

    pub(super) fn first<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        self.texts(sql)?.into_iter().next().ok_or_else(|| self.failure(&sqlx::Error::RowNotFound))
    }

    pub(super) fn failure(&self, cause: &sqlx::Error) -> Error {
        SiteError::DatabaseFailed.because(match cause {
            sqlx::Error::Database(refusal) if refusal.message().contains("readonly database") => {
                "SQLite may not write to the database or its folder, which even a reader of one in WAL mode must".into()
            }
            sqlx::Error::Database(refusal) => {
                format!("the database says: {}", with_advice(refusal.message(), cause, &self.url))
            }
            other if is_unreadable_refusal(other) => UNREADABLE_REFUSAL.into(),
            other => format!("the connection to the database failed: {other}"),
        })
    }
}

/// PostgreSQL quotes the value that it refuses, and sqlx takes a message that is not UTF-8 for a failed login.
pub(super) fn is_unreadable_refusal(cause: &sqlx::Error) -> bool {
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
