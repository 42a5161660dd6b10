//! Whether a column type can hold a value on a vendor, and which wider type to try if it cannot.

use jiff::civil::{Date, Time};

use crate::sql::{Dialect, Digits, MICROSECONDS, SqlType, Value, trim_fraction_zeros};

pub(crate) const MYSQL_PRECISION: u32 = 65;
const MYSQL_SCALE: u32 = 30;
const MYSQL_CHAR: u32 = 255;
const POSTGRESQL_VARCHAR: u32 = 10_485_760;

/// The vendor's nearest type to a standard one.
pub(crate) fn nearest(dialect: Dialect, standard: SqlType) -> SqlType {
    match (dialect, standard) {
        (Dialect::Mysql, SqlType::Decimal(Some((precision, scale))))
            if precision > MYSQL_PRECISION || scale > MYSQL_SCALE =>
        {
            SqlType::Decimal(None)
        }
        (Dialect::Mysql, SqlType::Char(length)) if length > MYSQL_CHAR => SqlType::Varchar(length),
        (Dialect::Postgresql, SqlType::Char(length) | SqlType::Varchar(length))
            if length > POSTGRESQL_VARCHAR =>
        {
            SqlType::Clob
        }
        (Dialect::Mysql | Dialect::Sqlite, SqlType::Json) => SqlType::Clob,
        _ => standard,
    }
}

/// A type that holds all that `narrow` does, and more. Bytes hold everything.
fn wider(narrow: SqlType) -> Option<SqlType> {
    Some(match narrow {
        SqlType::Boolean => SqlType::SmallInt,
        SqlType::SmallInt => SqlType::Integer,
        SqlType::Integer => SqlType::BigInt,
        SqlType::BigInt | SqlType::Decimal(Some(_)) => SqlType::Decimal(None),
        SqlType::Real => SqlType::Double,
        SqlType::Char(length) => SqlType::Varchar(length),
        SqlType::Time(..MICROSECONDS) => SqlType::Time(MICROSECONDS),
        SqlType::Timestamp(..MICROSECONDS) => SqlType::Timestamp(MICROSECONDS),
        SqlType::TimestampTz(..MICROSECONDS) => SqlType::TimestampTz(MICROSECONDS),
        SqlType::Clob | SqlType::Varbinary(_) => SqlType::Blob,
        SqlType::Blob => return None,
        _ => SqlType::Clob,
    })
}

/// `start`, and each wider type in turn.
pub(crate) fn wider_types(start: SqlType) -> impl Iterator<Item = SqlType> {
    std::iter::successors(Some(start), |it| wider(*it))
}

/// The narrowest type that holds all that either does.
pub(crate) fn common(a: SqlType, b: SqlType) -> SqlType {
    match (a, b) {
        _ if a == b => a,
        (SqlType::Char(a) | SqlType::Varchar(a), SqlType::Char(b) | SqlType::Varchar(b)) => {
            SqlType::Varchar(a.max(b))
        }
        _ => wider_types(a).find(|it| wider_types(b).any(|other| other == *it)).unwrap_or(SqlType::Blob),
    }
}

/// What the column returns for `value`, if it can store it without converting it to another kind of value.
pub(crate) fn exactly(dialect: Dialect, column: SqlType, value: &Value) -> Option<Value> {
    match value {
        Value::Null => Some(Value::Null),
        Value::Real(real) if matches!(column, SqlType::Real | SqlType::Double) => {
            as_real(dialect, column, *real)
        }
        Value::Integer(_) | Value::Real(_) | Value::Decimal(_) => {
            as_number(dialect, column, &Digits::parse(&plain_notation(value)?)?)
        }
        Value::Text(text) => as_text(dialect, column, str::from_utf8(text).ok()?),
        Value::Bytes(bytes) => as_bytes(column, bytes),
    }
}

/// The same, but allows conversions: a number to text, digits to a number, or anything to bytes.
pub(crate) fn with_conversion(dialect: Dialect, column: SqlType, value: &Value) -> Option<Value> {
    exactly(dialect, column, value).or_else(|| {
        let utf8 = value.utf8();
        let text = utf8.as_deref();
        let digits = text.and_then(|text| Digits::parse(text).filter(|it| it.with_scale(0) == text));
        (text.and_then(|text| as_text(dialect, column, text)))
            .or_else(|| as_number(dialect, column, &digits?))
            .or_else(|| as_bytes(column, &value.to_bytes()))
    })
}

pub(crate) fn plain_notation(value: &Value) -> Option<String> {
    match value {
        Value::Integer(number) => Some(number.to_string()),
        Value::Real(number) => Some(number.to_string()),
        Value::Decimal(digits) => Some(digits.clone()),
        _ => None,
    }
}

fn as_real(dialect: Dialect, column: SqlType, real: f64) -> Option<Value> {
    let is_ordinary = real.is_finite() && real.to_bits() != (-0.0f64).to_bits();
    let is_short = || !real.is_finite() || format!("{:?}", real as f32).parse() == Ok(real);
    ((is_ordinary || dialect == Dialect::Postgresql) && (column == SqlType::Double || is_short()))
        .then_some(Value::Real(real))
}

fn as_number(dialect: Dialect, column: SqlType, digits: &Digits) -> Option<Value> {
    let plain = digits.with_scale(0);
    let range = |bits: u32| -1 << (bits - 1)..1 << (bits - 1);
    let integer = |bits| plain.parse::<i128>().ok().filter(|it| range(bits).contains(it)).map(Value::Integer);
    let real = || plain.parse::<f64>().ok().filter(|real| real.to_string() == plain);
    let within = |whole: u32, scale: u32| {
        digits.whole.len() <= whole as usize && digits.fraction.len() <= scale as usize
    };
    match column {
        SqlType::Boolean => integer(2).filter(|_| !plain.starts_with('-')),
        SqlType::SmallInt => integer(16),
        SqlType::Integer => integer(32),
        SqlType::BigInt => integer(64),
        SqlType::Real | SqlType::Double => as_real(dialect, column, real()?),
        SqlType::Decimal(Some((precision, scale))) if !within(precision - scale, scale) => None,
        // SQLite has no exact type but its integers.
        SqlType::Decimal(_) if dialect == Dialect::Sqlite => integer(64).or_else(|| real().map(Value::Real)),
        SqlType::Decimal(Some((_, scale))) => Some(Value::Decimal(digits.with_scale(scale as usize))),
        SqlType::Decimal(None)
            if dialect == Dialect::Mysql && !within(MYSQL_PRECISION - MYSQL_SCALE, MYSQL_SCALE) =>
        {
            None
        }
        SqlType::Decimal(None) => Some(Value::Decimal(plain)),
        _ => None,
    }
}

fn as_text(dialect: Dialect, column: SqlType, text: &str) -> Option<Value> {
    let within = |length: u32| text.len() <= length as usize || text.chars().count() <= length as usize;
    let held = match column {
        _ if dialect == Dialect::Postgresql && text.contains('\0') => None,
        SqlType::Char(length) => Some(text).filter(|_| within(length) && !text.ends_with(' ')),
        SqlType::Varchar(length) => Some(text).filter(|_| within(length)),
        SqlType::Clob => Some(text),
        SqlType::Json => Some(text).filter(|_| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()),
        SqlType::Date => Some(text).filter(|_| is_date(text)),
        SqlType::Time(digits) => trimmed_time(text, digits),
        SqlType::Timestamp(digits) | SqlType::TimestampTz(digits) => {
            let (date, time) = text.split_once(' ').filter(|(date, _)| is_date(date))?;
            Some(&text[..date.len() + 1 + trimmed_time(time, digits)?.len()])
        }
        _ => None,
    };
    held.map(Value::text)
}

fn as_bytes(column: SqlType, bytes: &[u8]) -> Option<Value> {
    let fits = column == SqlType::Blob
        || matches!(column, SqlType::Varbinary(length) if bytes.len() <= length as usize);
    fits.then(|| Value::Bytes(bytes.into()))
}

fn is_date(text: &str) -> bool {
    text.parse::<Date>().is_ok_and(|date| date.year() >= 1 && date.to_string() == text)
}

/// A time of day without the zeros that end its fraction.
fn trimmed_time(text: &str, digits: u32) -> Option<&str> {
    let trimmed = trim_fraction_zeros(text);
    let is_time = text.parse::<Time>().is_ok_and(|time| time.to_string() == trimmed);
    (is_time && trimmed.len() <= "00:00:00.".len() + digits as usize).then_some(trimmed)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first type from `start` upward that holds `value`.
    fn settled(dialect: Dialect, start: &str, value: Value) -> String {
        let mut types = wider_types(nearest(dialect, start.parse().unwrap()));
        types.find(|it| with_conversion(dialect, *it, &value).is_some()).unwrap().type_name(dialect)
    }

    #[test]
    fn a_value_that_does_not_fit_finds_a_type_that_holds_it() {
        use Dialect::*;
        let (decimal, huge) = (|text: &str| Value::Decimal(text.into()), || Value::Integer(u64::MAX.into()));
        for (dialect, start, value, end) in [
            (Postgresql, "VARCHAR(9)", Value::text("a\0b"), "BYTEA"),
            (Mysql, "VARCHAR(9)", Value::text("a\0b"), "VARCHAR(9)"),
            (Postgresql, "CHAR(3)", Value::text("a "), "VARCHAR(3)"),
            (Postgresql, "TIMESTAMP(0)", Value::text("0000-00-00 00:00:00"), "TEXT"),
            (Postgresql, "TIMESTAMP(0)", Value::text("2024-02-29 23:59:59.500"), "TIMESTAMP(6)"),
            (Postgresql, "TIME", Value::text("23:59:60"), "TEXT"),
            (Mysql, "DATE", Value::text("2023-02-29"), "LONGTEXT"),
            (Postgresql, "BOOLEAN", Value::Integer(-1), "SMALLINT"),
            (Postgresql, "BIGINT", huge(), "DECIMAL"),
            (Sqlite, "BIGINT", huge(), "TEXT"),
            (Sqlite, "DECIMAL(30,10)", decimal("12.5000000000"), "DECIMAL(30,10)"),
            (Sqlite, "DECIMAL(30,10)", decimal("12345678901234567890.1"), "TEXT"),
            (Mysql, "DECIMAL", decimal("NaN"), "LONGTEXT"),
            (Mysql, "REAL", Value::Real(0.1), "FLOAT"),
            (Mysql, "REAL", Value::Real(0.1 + 0.2), "DOUBLE PRECISION"),
            (Sqlite, "DOUBLE", Value::Real(-0.0), "TEXT"),
            (Mysql, "CLOB", Value::Text(vec![0xff]), "LONGBLOB"),
        ] {
            assert_eq!(settled(dialect, start, value.clone()), end, "{value:?} in {start} on {dialect:?}");
        }
    }
}
