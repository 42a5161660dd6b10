//! The standard SQL types, and their mapping to and from each vendor's types.

use std::fmt;
use std::str::FromStr;

use warchain_common::{Code, Error};

use super::dialect::Dialect;
use crate::SiteError;

/// No vendor keeps time more finely than this.
pub(crate) const MICROSECONDS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SqlType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    /// With its precision and scale, if it has limits.
    Decimal(Option<(u32, u32)>),
    Real,
    Double,
    Char(u32),
    Varchar(u32),
    Clob,
    Varbinary(u32),
    Blob,
    Date,
    /// This and the next two have the number of fractional digits of a second.
    Time(u32),
    Timestamp(u32),
    /// TIMESTAMP WITH TIME ZONE. Its values are in UTC.
    TimestampTz(u32),
    Json,
}

/// Splits a declared type into its name, in lower case, and its arguments.
fn parts(declared: &str) -> (String, &str) {
    let (start, rest) = declared.split_once('(').unwrap_or((declared, ""));
    let (arguments, end) = rest.rsplit_once(')').unwrap_or_default();
    let words = Vec::from_iter(start.split_whitespace().chain(end.split_whitespace()));
    (words.join(" ").to_ascii_lowercase(), arguments)
}

impl SqlType {
    /// The standard type for a vendor's. An unknown type becomes text.
    pub fn of(dialect: Dialect, declared: &str) -> Self {
        let (name, arguments) = parts(declared);
        let is_unsigned = name.contains(" unsigned");
        let name = name.replace(" unsigned", "").replace(" zerofill", "");
        let known = Self::named(&name, arguments);
        match (dialect, name.as_str()) {
            (Dialect::Mysql, "tinyint" | "bit") if arguments == "1" => Self::Boolean,
            (Dialect::Mysql, "smallint") if is_unsigned => Self::Integer,
            (Dialect::Mysql, "int" | "integer") if is_unsigned => Self::BigInt,
            (Dialect::Mysql, "bit") => Self::BigInt,
            (Dialect::Mysql, "year") => Self::SmallInt,
            (Dialect::Mysql, "float") => Self::Real,
            (Dialect::Mysql, "time") => Self::Time(arguments.parse().unwrap_or(0)),
            (Dialect::Mysql, "datetime") => Self::Timestamp(arguments.parse().unwrap_or(0)),
            (Dialect::Mysql, "timestamp") => Self::TimestampTz(arguments.parse().unwrap_or(0)),
            (Dialect::Mysql, "enum") => {
                let longest = arguments.trim_matches('\'').split("','").map(|it| it.chars().count()).max();
                Self::Varchar(longest.unwrap_or(0).max(1) as u32)
            }
            (Dialect::Mysql, name)
                if ["geom", "point", "linestring", "polygon", "vector", "blob"]
                    .iter()
                    .any(|it| name.contains(it)) =>
            {
                Self::Blob
            }
            (Dialect::Sqlite, "integer") => Self::BigInt,
            (Dialect::Sqlite, "real") => Self::Double,
            (Dialect::Sqlite, name) if known.is_none() && name.contains("int") => Self::BigInt,
            _ => known.unwrap_or(Self::Clob),
        }
    }

    fn named(name: &str, arguments: &str) -> Option<Self> {
        let numbers: Vec<u32> =
            arguments.split(',').map(|it| it.trim().parse().ok()).collect::<Option<_>>().unwrap_or_default();
        let length = numbers.first().copied().filter(|length| *length > 0);
        let digits = numbers.first().map_or(MICROSECONDS, |digits| MICROSECONDS.min(*digits));
        Some(match name {
            "boolean" | "bool" => Self::Boolean,
            "smallint" | "int2" | "tinyint" => Self::SmallInt,
            "integer" | "int" | "int4" | "mediumint" => Self::Integer,
            "bigint" | "int8" => Self::BigInt,
            "decimal" | "numeric" => {
                let scale = numbers.get(1).copied().unwrap_or(0);
                Self::Decimal(
                    length.filter(|precision| (scale..=1000).contains(precision)).map(|it| (it, scale)),
                )
            }
            "real" | "float4" => Self::Real,
            "double precision" | "double" | "float8" | "float" => Self::Double,
            "character" | "char" | "nchar" => length.map_or(Self::Clob, Self::Char),
            "uuid" => Self::Char(36),
            "character varying" | "varchar" | "nvarchar" => length.map_or(Self::Clob, Self::Varchar),
            "character large object" | "clob" | "text" => Self::Clob,
            "binary varying" | "varbinary" | "binary" => length.map_or(Self::Blob, Self::Varbinary),
            "binary large object" | "blob" | "bytea" => Self::Blob,
            "date" => Self::Date,
            "time" | "time without time zone" => Self::Time(digits),
            "timestamp" | "timestamp without time zone" | "datetime" => Self::Timestamp(digits),
            "timestamp with time zone" | "timestamptz" => Self::TimestampTz(digits),
            "json" | "jsonb" => Self::Json,
            _ => return None,
        })
    }

    pub fn type_name(self, dialect: Dialect) -> String {
        match (dialect, self) {
            (Dialect::Postgresql | Dialect::Sqlite, Self::Clob) | (Dialect::Sqlite, Self::Json) => {
                "TEXT".into()
            }
            (Dialect::Postgresql, Self::Varbinary(_) | Self::Blob) => "BYTEA".into(),
            (Dialect::Mysql, Self::Real) => "FLOAT".into(),
            // MySQL's own JSON would rewrite the text.
            (Dialect::Mysql, Self::Clob | Self::Json) => "LONGTEXT".into(),
            (Dialect::Mysql, Self::Blob) => "LONGBLOB".into(),
            // Its TIMESTAMP spans only 1970 to 2038.
            (Dialect::Mysql, Self::Timestamp(digits) | Self::TimestampTz(digits)) => {
                format!("DATETIME({digits})")
            }
            (Dialect::Sqlite, Self::Varbinary(_)) => "BLOB".into(),
            (Dialect::Sqlite, Self::Timestamp(_) | Self::TimestampTz(_)) => "DATETIME".into(),
            _ => self.to_string(),
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Blob | Self::Varbinary(_))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => write!(formatter, "BOOLEAN"),
            Self::SmallInt => write!(formatter, "SMALLINT"),
            Self::Integer => write!(formatter, "INTEGER"),
            Self::BigInt => write!(formatter, "BIGINT"),
            Self::Decimal(None) => write!(formatter, "DECIMAL"),
            Self::Decimal(Some((precision, scale))) => write!(formatter, "DECIMAL({precision},{scale})"),
            Self::Real => write!(formatter, "REAL"),
            Self::Double => write!(formatter, "DOUBLE PRECISION"),
            Self::Char(length) => write!(formatter, "CHAR({length})"),
            Self::Varchar(length) => write!(formatter, "VARCHAR({length})"),
            Self::Clob => write!(formatter, "CLOB"),
            Self::Varbinary(length) => write!(formatter, "VARBINARY({length})"),
            Self::Blob => write!(formatter, "BLOB"),
            Self::Date => write!(formatter, "DATE"),
            Self::Time(digits) => write!(formatter, "TIME({digits})"),
            Self::Timestamp(digits) => write!(formatter, "TIMESTAMP({digits})"),
            Self::TimestampTz(digits) => write!(formatter, "TIMESTAMP({digits}) WITH TIME ZONE"),
            Self::Json => write!(formatter, "JSON"),
        }
    }
}

impl FromStr for SqlType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, arguments) = parts(text);
        Self::named(&name, arguments).ok_or_else(|| {
            SiteError::InvalidTypeMapping.because(format!(
                "{text:?} is no standard type; those are BOOLEAN, SMALLINT, INTEGER, BIGINT, DECIMAL(p,s), REAL, \
                 DOUBLE PRECISION, CHAR(n), VARCHAR(n), CLOB, VARBINARY(n), BLOB, DATE, TIME, TIMESTAMP, \
                 TIMESTAMP WITH TIME ZONE and JSON"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendors_types_come_to_standard_ones_that_read_back() {
        use Dialect::*;
        for (dialect, declared, standard) in [
            (Postgresql, "timestamp(3) with time zone", "TIMESTAMP(3) WITH TIME ZONE"),
            (Postgresql, "character varying(20)[]", "CLOB"),
            (Postgresql, "numeric(5,-2)", "DECIMAL"),
            (Postgresql, "time with time zone", "CLOB"),
            (Mysql, "int(10) unsigned zerofill", "BIGINT"),
            (Mysql, "tinyint(1)", "BOOLEAN"),
            (Mysql, "enum('a','b (c)')", "VARCHAR(5)"),
            (Mysql, "datetime", "TIMESTAMP(0)"),
            (Mysql, "mediumblob", "BLOB"),
            (Sqlite, "Decimal ( 10, 2 )", "DECIMAL(10,2)"),
            (Sqlite, "UNSIGNED BIG INT", "BIGINT"),
            (Sqlite, "", "CLOB"),
        ] {
            assert_eq!(SqlType::of(dialect, declared).to_string(), standard, "{declared}");
            assert_eq!(standard.parse::<SqlType>().unwrap(), SqlType::of(dialect, declared));
        }
    }
}
