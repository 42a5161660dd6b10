//! Reads a table's rows, and inserts rows in batches.

use sqlx::AssertSqlSafe;
use warchain_common::{Error, Result};

use super::connection::Driver;
use super::{Catalog, Connection};
use crate::error::reword_refusal;
use crate::sql::{Column, Dialect, SqlType, Table, Value, trim_fraction_zeros};

const BATCH_BYTES: usize = 512 << 10;
/// Well under what MySQL and SQLite allow in a statement.
const BATCH_VALUES: usize = 2000;

/// Converts a value that a server sent as text to its canonical form.
pub(crate) fn parse_cell(dialect: Dialect, sql_type: SqlType, mut cell: Vec<u8>) -> Value {
    if let SqlType::Char(_) = sql_type {
        cell.truncate(cell.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1));
    }
    let parsed = str::from_utf8(&cell).ok().and_then(|text| match sql_type {
        SqlType::Boolean if text == "t" || text == "f" => Some(Value::Integer((text == "t").into())),
        SqlType::Boolean | SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => {
            text.parse().ok().map(Value::Integer)
        }
        SqlType::Decimal(_) => Some(Value::Decimal(text.into())),
        // The shortest decimal that gives this float, so that 0.1 is 0.1 for every vendor.
        SqlType::Real => format!("{:?}", text.parse::<f32>().ok()?).parse().ok().map(Value::Real),
        SqlType::Double => text.parse().ok().map(Value::Real),
        SqlType::TimestampTz(_) if dialect == Dialect::Postgresql => {
            Some(Value::text(text.replacen("+00", "", 1)))
        }
        SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_) if dialect == Dialect::Mysql => {
            Some(Value::text(trim_fraction_zeros(text)))
        }
        SqlType::Blob if dialect == Dialect::Postgresql => {
            hex::decode(text.strip_prefix("\\x")?).ok().map(Value::Bytes)
        }
        _ => None,
    });
    parsed.unwrap_or(if sql_type.is_binary() { Value::Bytes(cell) } else { Value::Text(cell) })
}

/// MySQL converts a byte without a character to `?`. This expression returns such a value as raw bytes followed by `b`,
/// and any other as UTF-8 followed by `t`.
fn text_or_bytes(column: &str, charset: &str) -> String {
    let (text, bytes) = (format!("CONVERT({column} USING utf8mb4)"), format!("CAST({column} AS BINARY)"));
    format!(
        "IF(CAST(CONVERT({text} USING {charset}) AS BINARY) = {bytes}, CONCAT(CAST({text} AS BINARY), 't'), CONCAT({bytes}, 'b'))"
    )
}

fn in_table(table: &Table) -> impl Fn(Error) -> Error {
    move |error| reword_refusal(error, |cause| format!("table {}: {cause}", table.name))
}

impl Connection {
    /// Calls `each` for every row of a table in `catalog`, in no particular order.
    pub fn read_table(
        &mut self,
        catalog: &Catalog,
        table: &Table,
        mut each: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let dialect = self.dialect;
        let charset =
            |column: &Column| catalog.lossy_charsets.get(&(table.name.clone(), column.name.clone()));
        let is_marked = Vec::from_iter(table.columns.iter().map(|it| charset(it).is_some()));
        let selected = |column: &Column| match (dialect, dialect.quote(&column.name)) {
            (_, name) if let Some(charset) = charset(column) => text_or_bytes(&name, charset),
            // MySQL would print six digits of a float, and bits as bytes.
            (Dialect::Mysql, name) if column.sql_type == SqlType::Real => format!("{name} + 0e0"),
            (Dialect::Mysql, name) if column.source_type.starts_with("bit") => format!("{name} + 0"),
            (_, name) => name,
        };
        let columns = Vec::from_iter(table.columns.iter().map(selected));
        let only = if catalog.inherited.contains(&table.name) { "ONLY " } else { "" };
        let typed = |(value, (column, is_marked)): (Value, (&Column, &bool))| match value {
            Value::Text(mut cell) if dialect != Dialect::Sqlite => match cell.pop_if(|_| *is_marked) {
                Some(b'b') => Value::Bytes(cell),
                _ => parse_cell(dialect, column.sql_type, cell),
            },
            other => other,
        };
        let clause = catalog.extension_tables.get(&table.name).map_or("", String::as_str);
        let sql = format!("SELECT {} FROM {only}{} {clause}", columns.join(", "), table.quoted_name(dialect));
        self.each_row(&sql, |values| {
            each(values.into_iter().zip(table.columns.iter().zip(&is_marked)).map(typed).collect())
        })
        .map_err(in_table(table))
    }

    /// The most bytes that the server takes in one row, if it has such a limit.
    pub fn max_row_bytes(&mut self) -> Result<Option<usize>> {
        if self.dialect != Dialect::Mysql {
            return Ok(None);
        }
        let [packet] = self.first("SELECT @@max_allowed_packet")?;
        Ok(packet.parse::<usize>().ok())
    }
}

pub(crate) struct BatchInserter<'a> {
    connection: &'a mut Connection,
    table: &'a Table,
    /// All but those that the database computes.
    columns: Vec<&'a Column>,
    batch: Vec<Vec<Value>>,
    batch_bytes: usize,
}

impl<'a> BatchInserter<'a> {
    /// `table` is as the target's catalog has it.
    pub fn new(connection: &'a mut Connection, table: &'a Table) -> Self {
        let columns = table.columns.iter().filter(|it| !it.generated).collect();
        Self { connection, table, columns, batch: Vec::new(), batch_bytes: 0 }
    }

    pub fn push(&mut self, values: Vec<Value>, bytes: usize) -> Result<()> {
        let is_crowded = self.connection.dialect != Dialect::Postgresql
            && (self.batch.len() + 1) * self.columns.len() > BATCH_VALUES;
        if is_crowded || self.batch_bytes + bytes > BATCH_BYTES {
            self.flush()?;
        }
        let given = values.into_iter().zip(&self.table.columns).filter(|(_, column)| !column.generated);
        self.batch.push(given.map(|(value, _)| value).collect());
        self.batch_bytes += bytes;
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let (batch, dialect) = (std::mem::take(&mut self.batch), self.connection.dialect);
        self.batch_bytes = 0;
        let names = if self.columns.is_empty() {
            String::new()
        } else {
            format!("({})", dialect.quote_all(self.columns.iter().map(|it| &it.name)))
        };
        let target = format!("{} {names}", self.table.quoted_name(dialect));
        let sent = self.connection.runtime.block_on(async {
            match &mut self.connection.driver {
                Driver::Postgresql(driver) => {
                    let mut copy = driver.copy_in_raw(&format!("COPY {target} FROM STDIN")).await?;
                    copy.send(copy_text(&batch)).await?;
                    copy.finish().await.map(drop)
                }
                Driver::Mysql(driver) => {
                    let query = sqlx::query::<sqlx::MySql>(insertion(&target, &batch, |_| "?"));
                    let values = batch.into_iter().flat_map(|row| row.into_iter().zip(&self.columns));
                    let bound = values.fold(query, |query, (value, column)| match value {
                        Value::Null => query.bind(None::<i64>),
                        Value::Integer(number) => match (i64::try_from(number), u64::try_from(number)) {
                            (Ok(signed), _) => query.bind(signed),
                            (_, Ok(unsigned)) => query.bind(unsigned),
                            _ => query.bind(number.to_string()),
                        },
                        Value::Real(number) if column.sql_type == SqlType::Real => {
                            query.bind(f64::from(number as f32))
                        }
                        Value::Real(number) => query.bind(number),
                        Value::Bytes(bytes) => query.bind(bytes),
                        text => query.bind(text.to_lossy_string()),
                    });
                    bound.execute(driver).await.map(drop)
                }
                Driver::Sqlite(driver) => {
                    let place = |value: &Value| if value.is_malformed() { "CAST(? AS TEXT)" } else { "?" };
                    let query = sqlx::query::<sqlx::Sqlite>(insertion(&target, &batch, place));
                    let bound = batch.into_iter().flatten().fold(query, |query, value| match value {
                        Value::Null => query.bind(None::<i64>),
                        Value::Integer(number) if i64::try_from(number).is_ok() => query.bind(number as i64),
                        Value::Real(number) => query.bind(number),
                        Value::Bytes(bytes) => query.bind(bytes),
                        text => match String::from_utf8(text.to_bytes().into_owned()) {
                            Ok(text) => query.bind(text),
                            Err(malformed) => query.bind(malformed.into_bytes()),
                        },
                    });
                    bound.execute(driver).await.map(drop)
                }
            }
        });
        sent.map_err(|cause| self.connection.failure(&cause)).map_err(in_table(self.table))
    }
}

fn insertion(
    target: &str,
    batch: &[Vec<Value>],
    place: impl Fn(&Value) -> &'static str,
) -> AssertSqlSafe<String> {
    let rows = Vec::from_iter(batch.iter().map(|row| Vec::from_iter(row.iter().map(&place)).join(",")));
    AssertSqlSafe(format!("INSERT INTO {target} VALUES ({})", rows.join("),(")))
}

/// The text format of PostgreSQL's COPY.
fn copy_text(batch: &[Vec<Value>]) -> Vec<u8> {
    let mut text = Vec::new();
    for row in batch {
        for (place, value) in row.iter().enumerate() {
            text.extend((place > 0).then_some(b'\t'));
            match value {
                Value::Null => text.extend(b"\\N"),
                Value::Bytes(bytes) => text.extend(b"\\\\x".iter().chain(hex::encode(bytes).as_bytes())),
                other => other.to_bytes().iter().for_each(|byte| match byte {
                    b'\\' => text.extend(b"\\\\"),
                    b'\t' => text.extend(b"\\t"),
                    b'\n' => text.extend(b"\\n"),
                    b'\r' => text.extend(b"\\r"),
                    plain => text.push(*plain),
                }),
            }
        }
        text.push(b'\n');
    }
    text
}
