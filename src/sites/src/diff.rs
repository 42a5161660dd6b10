//! What was added, changed and removed between two snapshots.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use warchain_common::{Result, text};
use warchain_store::Cid;

use crate::edits::Edits;
use crate::snapshot::{Entry, EntryKind, RowSorter, Snapshot, TableNode, merge, runs, to_json};
use crate::sql::{Statement, Table, Value, decode};

/// A value's edits may be this many times as long as a value that is not cut short.
const EDITS_PER_VALUE: usize = 4;

/// The kind of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// Only the later snapshot has it.
    Added,
    /// Both have it, with different content.
    Changed,
    /// Only the earlier one has it.
    Removed,
}

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SiteChange {
    /// Whether it was added, changed or removed.
    pub change: ChangeKind,
    /// `file`, `directory`, `symlink`, `hardlink`, `row`, `table`, or another part of a database, such as `view`.
    pub what: String,
    /// Its path or name; for a row, its table's.
    pub name: String,
    /// A row's primary key, as text.
    pub key: Option<String>,
    /// The columns or properties that differ. All do, in what was added or removed.
    pub fields: Vec<FieldChange>,
}

/// One column or property of something that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FieldChange {
    /// Its name.
    pub name: String,
    /// What it was.
    pub before: Json,
    /// What it is.
    pub after: Json,
    /// Where two texts differ, if one has more than 80 bytes and neither has more than 8 MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub edits: Option<Edits>,
}

/// The differences of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ChangeCounts {
    /// How many only the later snapshot has.
    pub added: u64,
    /// How many differ.
    pub changed: u64,
    /// How many only the earlier one has.
    pub removed: u64,
}

/// The counts of all differences.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SiteChanges {
    /// The earlier snapshot.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub before: Cid,
    /// The later one.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub after: Cid,
    /// Files and links.
    pub files: ChangeCounts,
    /// Directories, whose times are not compared.
    pub directories: ChangeCounts,
    /// Tables, views, triggers and routines.
    pub definitions: ChangeCounts,
    /// Rows. In a table without a key, one that changed is removed and added.
    pub rows: ChangeCounts,
}

impl ChangeCounts {
    fn total(self) -> u64 {
        self.added.saturating_add(self.changed).saturating_add(self.removed)
    }

    fn add(&mut self, change: ChangeKind, count: u64) {
        let sum = match change {
            ChangeKind::Added => &mut self.added,
            ChangeKind::Changed => &mut self.changed,
            ChangeKind::Removed => &mut self.removed,
        };
        *sum = sum.saturating_add(count);
    }
}

impl SiteChanges {
    pub fn total(&self) -> u64 {
        [self.files, self.directories, self.definitions, self.rows]
            .iter()
            .fold(0, |sum, it| it.total().saturating_add(sum))
    }
}

/// Which differences to list in full.
pub struct DiffListing<'a> {
    /// Their indexes, from 0. The rest are only counted.
    pub numbers: Range<u64>,
    /// Longer values are cut short.
    pub max_value_bytes: usize,
    pub each: &'a mut dyn FnMut(SiteChange) -> Result<()>,
}

impl DiffListing<'_> {
    fn edits(&self, before: &str, after: &str) -> Option<Edits> {
        Edits::between(before, after, self.max_value_bytes.saturating_mul(EDITS_PER_VALUE))
    }
}

type Properties = BTreeMap<String, Json>;

struct Differ<'a, 'b> {
    snapshots: [&'a Snapshot; 2],
    scratch: &'a Path,
    listing: DiffListing<'b>,
    sum: SiteChanges,
}

pub fn diff(
    before: &Snapshot,
    after: &Snapshot,
    scratch: &Path,
    listing: DiffListing,
) -> Result<SiteChanges> {
    let sum = SiteChanges { before: before.root, after: after.root, ..SiteChanges::default() };
    let mut differ = Differ { snapshots: [before, after], scratch, listing, sum };
    let [old, new] = [before, after].map(|it| merge::entries(&it.store, it.contents.entries));
    merge::join(old, new, |old, new| differ.entry(old, new))?;
    if before.contents.statements != after.contents.statements {
        differ.statements([before.statements()?, after.statements()?])?;
    }
    if before.contents.tables != after.contents.tables {
        for (name, pair) in paired([before.tables()?, after.tables()?], |it| it.definition.name.clone()) {
            differ.table(&name, pair)?;
        }
    }
    Ok(differ.sum)
}

fn paired<T, K: Ord>(sides: [Vec<T>; 2], key: impl Fn(&T) -> K) -> BTreeMap<K, [Option<T>; 2]> {
    let mut pairs = BTreeMap::<K, [Option<T>; 2]>::new();
    for (side, item) in
        sides.into_iter().enumerate().flat_map(|(side, items)| items.into_iter().map(move |it| (side, it)))
    {
        let key = key(&item);
        pairs.entry(key).or_default()[side] = Some(item);
    }
    pairs
}

fn kind_of<T>(before: &Option<T>, after: &Option<T>) -> ChangeKind {
    match (before, after) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Removed,
        _ => ChangeKind::Changed,
    }
}

fn entry_properties(entry: Entry) -> Properties {
    let is_file = entry.kind == EntryKind::File;
    let properties = [
        ("type", json!(entry.kind)),
        ("mode", json!(entry.display_mode())),
        ("modified", json!(Some(entry.modified).filter(|_| is_file))),
        ("size", json!(Some(entry.size).filter(|_| is_file))),
        ("content", json!(entry.content.map(|it| it.to_string()))),
        ("target", json!(entry.display_target())),
    ];
    let present = properties.into_iter().filter(|(_, value)| !value.is_null());
    present.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Leaves out the auto-increment counters, which change with the rows.
fn table_properties(table: &Table) -> Properties {
    let columns = table.columns.iter().map(|it| {
        let default = it.default.as_ref().map(|it| format!(" default {}", json!(it))).unwrap_or_default();
        let not_null = if it.nullable { "" } else { " not null" };
        (format!("column {}", it.name), json!(format!("{}{not_null}{default}", it.source_type)))
    });
    let indexes = table
        .indexes
        .iter()
        .map(|it| (format!("index {}", it.name), json!({"unique": it.unique, "parts": it.parts})));
    let keys = table.foreign_keys.iter().map(|it| (format!("foreign key {}", it.name), json!(it)));
    let rest = [("primary key", &table.primary_key), ("extras", &table.extras)]
        .into_iter()
        .filter(|(_, it)| !it.is_empty());
    columns.chain(indexes).chain(keys).chain(rest.map(|(name, it)| (name.to_owned(), json!(it)))).collect()
}

impl Differ<'_, '_> {
    /// Counts a difference, and returns whether it is to be listed.
    fn count(&mut self, what: &str, change: ChangeKind) -> bool {
        let number = self.sum.total();
        let counts = match what {
            "row" => &mut self.sum.rows,
            "directory" => &mut self.sum.directories,
            "file" | "symlink" | "hardlink" => &mut self.sum.files,
            _ => &mut self.sum.definitions,
        };
        counts.add(change, 1);
        self.listing.numbers.contains(&number)
    }

    fn compare(&mut self, what: &str, name: &str, [before, after]: [Option<Properties>; 2]) -> Result<()> {
        let change = kind_of(&before, &after);
        if before == after || !self.count(what, change) {
            return Ok(());
        }
        let pairs = paired([before, after].map(|it| Vec::from_iter(it.unwrap_or_default())), |(name, _)| {
            name.clone()
        });
        let fields = pairs.into_iter().filter(|(_, [before, after])| before != after).map(|(name, pair)| {
            let [before, after] = pair.map(|it| it.map_or(Json::Null, |(_, value)| value));
            let edits = match (&before, &after) {
                (Json::Null, _) | (_, Json::Null) => None,
                (Json::String(before), Json::String(after)) => self.listing.edits(before, after),
                _ => self.listing.edits(&before.to_string(), &after.to_string()),
            };
            FieldChange { name, before, after, edits }
        });
        let fields = fields.collect();
        (self.listing.each)(SiteChange { change, what: what.into(), name: name.into(), key: None, fields })
    }

    fn entry(&mut self, before: Option<Entry>, after: Option<Entry>) -> Result<()> {
        let Some((what, path)) =
            after.as_ref().or(before.as_ref()).map(|it| (it.kind.name(), it.display_path()))
        else {
            return Ok(());
        };
        self.compare(what, &path, [before, after].map(|it| it.map(entry_properties)))
    }

    fn statements(&mut self, mut sides: [Vec<Statement>; 2]) -> Result<()> {
        sides.iter_mut().for_each(|side| side.retain(Statement::is_program));
        for ((object_type, name), pair) in paired(sides, |it| (it.object_type.clone(), it.name.clone())) {
            let properties = pair.map(|it| it.map(|it| [("sql".to_owned(), json!(it.sql))].into()));
            self.compare(&object_type, &name, properties)?;
        }
        Ok(())
    }

    fn table(&mut self, name: &str, pair: [Option<TableNode>; 2]) -> Result<()> {
        let properties = pair.each_ref().map(|it| it.as_ref().map(|it| table_properties(&it.definition)));
        self.compare("table", name, properties)?;
        let [old_store, new_store] = self.snapshots.map(|it| &it.store);
        match &pair {
            [Some(old), Some(new)] => {
                let shape =
                    |it: &Table| (Vec::from_iter(it.columns.iter().map(|it| it.name.clone())), it.key());
                if shape(&old.definition) != shape(&new.definition) {
                    return self.table_with_new_columns([old, new]);
                }
                merge::join(merge::rows(old_store, old), merge::rows(new_store, new), |a, b| {
                    self.row(&new.definition, a, b)
                })
            }
            [Some(old), None] => self.whole_table(0, old),
            [None, new] => new.iter().try_for_each(|new| self.whole_table(1, new)),
        }
    }

    /// The rows of a table that only one side has. They are read only as far as they are listed.
    fn whole_table(&mut self, side: usize, node: &TableNode) -> Result<()> {
        let (first, mut counted) = (self.sum.total(), 0);
        if first.saturating_add(node.rows) > self.listing.numbers.start {
            let listed = self.listing.numbers.end.saturating_sub(first).min(node.rows);
            for row in
                runs::items(&self.snapshots[side].store, node.runs, runs::read_rows).take(listed as usize)
            {
                let values = Some(decode(&row?, node.definition.columns.len())?);
                if side == 0 {
                    self.row(&node.definition, values, None)?
                } else {
                    self.row(&node.definition, None, values)?
                }
                counted += 1;
            }
        }
        self.sum.rows.add([ChangeKind::Removed, ChangeKind::Added][side], node.rows - counted);
        Ok(())
    }

    /// For a table whose columns or key changed: compares the shared columns, by the later key if both sides have it.
    fn table_with_new_columns(&mut self, nodes: [&TableNode; 2]) -> Result<()> {
        let mut shared = nodes[1].definition.clone();
        shared.columns.retain(|it| nodes[0].definition.position(&it.name).is_some());
        if shared.key().len() < shared.primary_key.len() {
            shared.primary_key.clear();
        }
        let sorted = |side: usize| {
            let (table, mut rows) =
                (&nodes[side].definition, RowSorter::new(self.scratch, shared.key(), shared.columns.len()));
            let positions = Vec::from_iter(shared.columns.iter().filter_map(|it| table.position(&it.name)));
            for row in runs::items(&self.snapshots[side].store, nodes[side].runs, runs::read_rows) {
                let values = decode(&row?, table.columns.len())?;
                rows.push(&Vec::from_iter(positions.iter().map(|at| values[*at].clone())))?;
            }
            rows.finish()
        };
        merge::join(sorted(0)?, sorted(1)?, |before, after| self.row(&shared, before, after))
    }

    fn row(&mut self, table: &Table, before: Option<Vec<Value>>, after: Option<Vec<Value>>) -> Result<()> {
        let change = kind_of(&before, &after);
        let positions: Vec<usize> = match before.as_ref().zip(after.as_ref()) {
            Some((before, after)) => merge::changed_positions(before, after).collect(),
            None => (0..table.columns.len()).collect(),
        };
        if (change == ChangeKind::Changed && positions.is_empty()) || !self.count("row", change) {
            return Ok(());
        }
        let field = |at: usize| {
            let edits = before.as_ref().zip(after.as_ref()).and_then(|(old, new)| {
                // Some programs, such as MediaWiki, keep their text in binary columns.
                let [old, new] = [&old[at], &new[at]].map(|it| (*it != Value::Null).then(|| it.to_bytes()));
                self.listing.edits(str::from_utf8(&old?).ok()?, str::from_utf8(&new?).ok()?)
            });
            let [before, after] = [&before, &after].map(|it| {
                it.as_ref().map_or(Json::Null, |it| to_json(&it[at], self.listing.max_value_bytes))
            });
            FieldChange { name: table.columns[at].name.clone(), before, after, edits }
        };
        let fields = positions.into_iter().map(field).collect();
        let key = after.as_ref().or(before.as_ref()).map(|it| table.describe_row(it));
        (self.listing.each)(SiteChange { change, what: "row".into(), name: table.name.clone(), key, fields })
    }
}
