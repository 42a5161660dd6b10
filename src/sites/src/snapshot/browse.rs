//! Lists a snapshot's tables, files and rows without restoring it.

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use warchain_common::text::{self, excerpt};
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_store::dag::list::List;
use warchain_store::{Cid, Store};

use super::runs::{self, flattened};
use super::{EntryKind, Snapshot, SnapshotInfo, TableNode};
use crate::SiteError;
use crate::sql::{Value, decode};

/// A position in a listing is the run's number times this, plus the index within the run.
const POSITIONS_PER_RUN: u64 = 1 << 20;
/// Many readers of JSON round any integer from here on.
const EXACT_IN_JSON: u128 = 1 << 53;

/// What a snapshot holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SiteSummary {
    /// The snapshot.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub root: Cid,
    /// Its source and its counts.
    #[serde(flatten)]
    pub about: SnapshotInfo,
    /// Its tables, by name.
    pub schema: Vec<TableSummary>,
    /// Its views, triggers and routines, each as its kind and name.
    pub programs: Vec<String>,
}

/// One table of a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TableSummary {
    /// Its name.
    pub name: String,
    /// How many rows it has.
    pub rows: u64,
    /// Its columns, in the order of a row's values.
    pub columns: Vec<ColumnSummary>,
    /// The columns of its primary key.
    pub primary_key: Vec<String>,
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ColumnSummary {
    /// Its name.
    pub name: String,
    /// Its standard type.
    pub sql_type: String,
    /// Its type in the source.
    pub source_type: String,
}

/// A file, directory or link in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SiteFile {
    /// Its position, from which a listing can start.
    pub place: u64,
    /// Its path, relative to the site's folder.
    pub path: String,
    /// What it is.
    #[serde(rename = "type")]
    pub kind: EntryKind,
    /// In octal.
    pub mode: String,
    /// When it was last changed.
    pub modified: Time,
    /// A file's length.
    pub size: u64,
    /// A file's content, which `get` writes.
    #[serde(with = "text::optional")]
    #[schema(value_type = Option<text::CidSchema>)]
    pub cid: Option<Cid>,
    /// The SHA-256 of that.
    pub sha256: Option<Digest>,
    /// Where a link leads.
    pub target: Option<String>,
}

/// A row in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SiteRow {
    /// Its position, from which a listing can start.
    pub place: u64,
    /// Its primary key, as text.
    pub key: String,
    /// In the order of the columns. A number that JSON would round is text, and bytes are `{"base64": …}`.
    pub values: Vec<Json>,
}

/// A longer value is given as its `start` and its length in `bytes`.
pub(crate) fn to_json(value: &Value, max_bytes: usize) -> Json {
    let spelled = value.to_bytes();
    match (value, value.utf8().as_deref()) {
        (Value::Null, _) => Json::Null,
        (Value::Integer(number), _) if number.unsigned_abs() < EXACT_IN_JSON => json!(*number as i64),
        (Value::Real(number), _) if number.is_finite() => json!(number),
        (_, text) if spelled.len() > max_bytes => {
            json!({"start": text.map(|text| &text[..text.floor_char_boundary(max_bytes)]), "bytes": spelled.len()})
        }
        (_, Some(text)) => json!(text),
        (_, None) => json!({"base64": BASE64.encode(&spelled)}),
    }
}

impl Snapshot {
    pub fn summary(&self) -> Result<SiteSummary> {
        let table = |TableNode { definition, rows, .. }| TableSummary {
            name: definition.name,
            rows,
            columns: Vec::from_iter(definition.columns.into_iter().map(|it| ColumnSummary {
                name: it.name,
                sql_type: it.sql_type.to_string(),
                source_type: it.source_type,
            })),
            primary_key: definition.primary_key,
        };
        let programs =
            self.statements()?.iter().filter(|it| it.is_program()).map(|it| it.describe()).collect();
        Ok(SiteSummary {
            root: self.root,
            about: self.about.clone(),
            schema: self.tables()?.into_iter().map(table).collect(),
            programs,
        })
    }

    /// The entries from position `from` on.
    pub fn files(&self, from: u64) -> impl Iterator<Item = Result<SiteFile>> {
        self.with_positions(self.contents.entries, from, runs::read_entries).map(|found| {
            let (place, entry) = found?;
            Ok(SiteFile {
                place,
                path: entry.display_path(),
                kind: entry.kind,
                mode: entry.display_mode(),
                modified: entry.modified,
                size: entry.size,
                cid: entry.content,
                sha256: entry.sha256,
                target: entry.display_target(),
            })
        })
    }

    /// A table's rows from position `from` on.
    pub fn rows(
        &self,
        table: &str,
        from: u64,
        max_value_bytes: usize,
    ) -> Result<impl Iterator<Item = Result<SiteRow>>> {
        let unknown = || {
            SiteError::NoSuchTable.because(format!(
                "the snapshot has no table {:?}; `warchain site show` lists them",
                excerpt(table)
            ))
        };
        let TableNode { definition, runs, .. } = self.table(table)?.ok_or_else(unknown)?;
        Ok(self.with_positions(runs, from, runs::read_rows).map(move |found| {
            let (place, row) = found?;
            let values = decode(&row, definition.columns.len())?;
            Ok(SiteRow {
                place,
                key: definition.describe_row(&values),
                values: values.iter().map(|it| to_json(it, max_value_bytes)).collect(),
            })
        }))
    }

    fn with_positions<T>(
        &self,
        runs: List,
        from: u64,
        read: fn(&Store, &Cid) -> Result<Vec<T>>,
    ) -> impl Iterator<Item = Result<(u64, T)>> {
        (from / POSITIONS_PER_RUN..runs.count).flat_map(move |run| {
            let items =
                runs.get(&self.store, run).map_err(Error::from).and_then(|cid| read(&self.store, &cid));
            flattened(items.map(|items| {
                (run * POSITIONS_PER_RUN..).zip(items).filter(|(place, _)| *place >= from).collect()
            }))
        })
    }
}
