//! The TOML file that overrides which type a column gets.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result};
use warchain_store::IoContext;

use crate::SiteError;
use crate::sql::{Column, Dialect, SqlType, Table};

const STANDARD: &str = "standard";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Overrides of column types. `[standard]` applies when a snapshot is taken, and a vendor's section at a restore.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TypeMapping(BTreeMap<String, BTreeMap<String, String>>);

/// Keys ignore letter case and white space.
fn normalised(key: &str) -> String {
    key.split_whitespace().collect::<String>().to_lowercase()
}

impl TypeMapping {
    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).context("read", path)?;
        let text =
            std::io::read_to_string(std::io::Read::take(file, MAX_FILE_BYTES + 1)).context("read", path)?;
        let parsed = match text.len() as u64 > MAX_FILE_BYTES {
            true => Err("it is over the limit of 1 MiB".into()),
            false => Self::parse(&text),
        };
        parsed.map_err(|cause| {
            SiteError::InvalidTypeMapping.because(format!("{} is no type mapping: {cause}", path.display()))
        })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (file, mut mapping) = (warchain_common::text::parse_toml::<toml::Table>(text)?, Self::default());
        for (title, entries) in file {
            let section = match Dialect::named(&normalised(&title)) {
                Some(dialect) if entries.is_table() => dialect.name(),
                None if entries.is_table() && normalised(&title) == STANDARD => STANDARD,
                _ => {
                    return Err(format!(
                        "{title:?} is not one of its sections: [standard], [postgresql], [mysql] and [sqlite]"
                    ));
                }
            };
            mapping.insert(section, "", entries)?;
        }
        Ok(mapping)
    }

    /// TOML reads `posts.id` without quotes as a table in a table.
    fn insert(&mut self, section: &str, key: &str, value: toml::Value) -> Result<(), String> {
        let target = match value {
            toml::Value::String(target) if !target.trim().is_empty() => target,
            toml::Value::Table(inner) => {
                let dot = if key.is_empty() { "" } else { "." };
                return inner
                    .into_iter()
                    .try_for_each(|(name, it)| self.insert(section, &format!("{key}{dot}{name}"), it));
            }
            _ => return Err(format!("{key:?} needs the name of a type, in quotes")),
        };
        if section == STANDARD {
            target.parse::<SqlType>().map_err(|it| it.to_string())?;
        }
        match self.0.entry(section.into()).or_default().insert(normalised(key), target) {
            Some(_) => Err(format!("{key:?} is in [{section}] twice")),
            None => Ok(()),
        }
    }

    /// The standard type that a snapshot is to record.
    pub(crate) fn standard(&self, table: &Table, column: &Column) -> Option<SqlType> {
        self.find(STANDARD, table, column)?.parse().ok()
    }

    /// The vendor's type that a restore is to create.
    pub(crate) fn target(&self, dialect: Dialect, table: &Table, column: &Column) -> Option<&str> {
        self.find(dialect.name(), table, column)
    }

    fn find(&self, section: &str, table: &Table, column: &Column) -> Option<&str> {
        let entries = self.0.get(section)?;
        keys_of(table, column).iter().find_map(|key| entries.get(key)).map(String::as_str)
    }

    /// A warning for each entry that names no column: of a vendor's section, or else of `[standard]`.
    pub(crate) fn unused<'a>(
        &self,
        dialect: Option<Dialect>,
        tables: impl Iterator<Item = &'a Table>,
    ) -> Vec<String> {
        let section = dialect.map_or(STANDARD, Dialect::name);
        let Some(mut entries) = self.0.get(section).cloned() else {
            let idle = format!("the type mapping has no section [{section}], and so changes nothing here");
            return Vec::from_iter((!self.0.is_empty()).then_some(idle));
        };
        for key in tables.flat_map(|table| table.columns.iter().flat_map(|column| keys_of(table, column))) {
            entries.remove(&key);
        }
        let warning = |key| format!("no column or type is called {key:?}, which the type mapping names");
        entries.keys().map(warning).collect()
    }
}

/// The keys that can match a column, the most specific first.
fn keys_of(table: &Table, column: &Column) -> [String; 5] {
    let (source, standard) = (normalised(&column.source_type), normalised(&column.sql_type.to_string()));
    let without_arguments = |name: &str| match name.split_once('(').zip(name.rsplit_once(')')) {
        Some(((start, _), (_, end))) => format!("{start}{end}"),
        None => name.to_owned(),
    };
    [
        normalised(&format!("{}.{}", table.name, column.name)),
        source.clone(),
        without_arguments(&source),
        standard.clone(),
        without_arguments(&standard),
    ]
}
