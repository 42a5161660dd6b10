//! A database's schema: tables in standard SQL, and the vendor's own statements.

use serde::{Deserialize, Serialize};
use warchain_common::text;
use warchain_store::typed_node;

use super::dialect::Dialect;
use super::types::SqlType;
use super::value::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Table {
    /// With its schema and a dot in front, if it has one.
    pub name: String,
    /// A PostgreSQL schema other than `public`.
    pub schema: Option<String>,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Descriptions of the features that only the vendor's own statements have.
    pub extras: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    #[serde(with = "text")]
    pub sql_type: SqlType,
    pub source_type: String,
    pub nullable: bool,
    pub default: Option<ColumnDefault>,
    /// The next value, if it auto-increments.
    pub next: Option<u64>,
    /// Whether the database computes it. Its values are stored all the same.
    pub generated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ColumnDefault {
    Value(String),
    Now,
    /// As its vendor spells it.
    Expression(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Index {
    pub name: String,
    pub unique: bool,
    pub parts: Vec<IndexPart>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexPart {
    pub column: String,
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ForeignKey {
    pub name: String,
    pub parent: String,
    /// Each column, and the parent's that it refers to.
    pub columns: Vec<(String, String)>,
    pub on_update: String,
    pub on_delete: String,
}

typed_node!(
    "statement",
    1,
    /// One of the vendor's own statements.
    pub(crate) struct Statement {
        /// What it makes, such as `table` or `view`.
        #[serde(rename = "makes")]
        pub object_type: String,
        /// A table's name as [`Table`] has it; any other as the vendor's `DROP` takes it.
        pub name: String,
        pub sql: String,
    }
);

impl Statement {
    pub const TABLE: &str = "table";
    pub const FOREIGN_KEY: &str = "foreign key";
    /// Sets a counter, and so changes whenever rows are added.
    pub const COUNTER: &str = "position";
    /// Has no SQL. Its name says what the source had and the snapshot lacks.
    pub const OMISSION: &str = "omission";
    /// Has a value in place of SQL, which is compared with the target's.
    pub const DATABASE_SETTING: &str = "database setting";
    pub const EVENT_TRIGGER: &str = "event trigger";

    pub fn new(object_type: impl Into<String>, name: impl Into<String>, sql: impl Into<String>) -> Self {
        let (kind, v) = Default::default();
        Self { kind, v, object_type: object_type.into(), name: name.into(), sql: sql.into() }
    }

    pub fn setting<'a>(statements: &'a [Self], name: &str) -> Option<&'a str> {
        statements
            .iter()
            .find(|it| it.is(Self::DATABASE_SETTING) && it.name == name)
            .map(|it| it.sql.as_str())
    }

    pub fn is(&self, object_type: &str) -> bool {
        self.object_type == object_type
    }

    pub fn is_sql(&self) -> bool {
        self.object_type != Self::OMISSION && self.object_type != Self::DATABASE_SETTING
    }

    pub fn precedes_rows(&self) -> bool {
        matches!(
            &*self.object_type,
            "schema"
                | "extension"
                | "collation"
                | "text search dictionary"
                | "text search configuration"
                | "type"
                | "domain"
                | "sequence"
                | "function"
                | "table"
                | "partition"
                | "virtual table"
        )
    }

    /// Whether it creates a view, trigger, routine or similar object, which the standard schema cannot express.
    pub fn is_program(&self) -> bool {
        matches!(
            &*self.object_type,
            "view"
                | "materialized view"
                | "trigger"
                | "function"
                | "procedure"
                | "event"
                | Self::EVENT_TRIGGER
                | "package"
                | "package body"
                | "rule"
                | "policy"
                | "virtual table"
        )
    }

    pub fn describe(&self) -> String {
        format!("{} {}", self.object_type, self.name)
    }
}

impl Table {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == column)
    }

    /// The positions of the primary key's columns.
    pub fn key(&self) -> Vec<usize> {
        self.primary_key.iter().filter_map(|name| self.position(name)).collect()
    }

    pub fn quoted_name(&self, dialect: Dialect) -> String {
        match (dialect, &self.schema) {
            (Dialect::Postgresql, Some(schema)) => {
                format!("{}.{}", dialect.quote(schema), dialect.quote(&self.name[schema.len() + 1..]))
            }
            (Dialect::Postgresql, None) => format!("public.{}", dialect.quote(&self.name)),
            _ => dialect.quote(&self.name),
        }
    }

    /// Names a row by its key or, if there is none, by its first values.
    pub fn describe_row(&self, values: &[Value]) -> String {
        let shown =
            if self.primary_key.is_empty() { (0..self.columns.len().min(3)).collect() } else { self.key() };
        let pair = |at: usize| Some(format!("{}={}", self.columns[at].name, values.get(at)?.describe()));
        Vec::from_iter(shown.into_iter().filter_map(pair)).join(", ")
    }
}

impl ColumnDefault {
    /// Reads a default as catalogs spell it. `None` stands for NULL.
    pub fn of(expression: &str) -> Option<Self> {
        let bare =
            expression.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(expression).trim();
        let is_type = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _.,\"()[]".contains(c));
        let bare = bare.rsplit_once("::").filter(|(_, cast)| is_type(cast)).map_or(bare, |(value, _)| value);
        let quoted = bare.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        if let Some(text) = quoted.filter(|text| !text.replace("''", "").contains('\'')) {
            return Some(Self::Value(text.replace("''", "'")));
        }
        Some(match bare.to_ascii_lowercase().trim_end_matches(|c| "()0123456".contains(c)) {
            _ if bare.bytes().any(|it| it.is_ascii_digit()) && bare.parse::<f64>().is_ok() => {
                Self::Value(bare.into())
            }
            "null" => return None,
            "true" | "b'1'" => Self::Value("1".into()),
            "false" | "b'0'" => Self::Value("0".into()),
            "now" | "current_timestamp" | "localtimestamp" | "current_date" | "curdate" | "current_time"
            | "localtime" | "curtime" | "datetime('now'" => Self::Now,
            _ => Self::Expression(expression.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_defaults_are_taken_for_values() {
        let value = |text: &str| Some(ColumnDefault::Value(text.into()));
        assert_eq!(ColumnDefault::of("'it''s::x'::character varying"), value("it's::x"));
        assert_eq!(ColumnDefault::of("'a::b'"), value("a::b"));
        assert_eq!(ColumnDefault::of("(-1.50)"), value("-1.50"));
        assert_eq!(ColumnDefault::of("NULL::text"), None);
        assert_eq!(ColumnDefault::of("current_timestamp(6)"), Some(ColumnDefault::Now));
        for expression in
            ["('a'::text || 'b'::text)", "'a' || 'b'", "now() + 1", "(1) + (2)", "uuid()", "nan"]
        {
            assert_eq!(ColumnDefault::of(expression), Some(ColumnDefault::Expression(expression.into())));
        }
    }
}
