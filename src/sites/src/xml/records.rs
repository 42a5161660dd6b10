//! Converts each kind of record to an XML element, and back.

use data_encoding::BASE64;
use warchain_store::Cid;

use super::element::Element;
use crate::snapshot::{Entry, EntryKind, RecordedTable, SnapshotInfo, SourceDatabase};
use crate::sql::{Column, ColumnDefault, ForeignKey, Index, IndexPart, Statement, Table, Value};

pub(crate) const FORMAT: u64 = 1;
/// Short values such as dates and slugs stay readable, which helps in a diff.
const MAX_PLAIN_BYTES: usize = 80;
/// libxml2 takes at most ten million characters in one text.
const MAX_PIECE_BYTES: usize = 3 << 20;

pub(crate) struct Metadata {
    pub root: Cid,
    pub about: SnapshotInfo,
    pub statements: u64,
}

pub(crate) fn of_metadata(Metadata { root, about, statements }: &Metadata) -> Element {
    let database = about.database.as_ref();
    (Element::new("metadata").with("format", FORMAT).with("root", root).with("taken", about.taken))
        .with("system", &about.system)
        .with_optional("folder", about.folder.as_ref())
        .with_optional("vendor", database.map(|it| &it.vendor))
        .with_optional("version", database.map(|it| &it.version))
        .with_optional("database", database.map(|it| &it.name))
        .with("entries", about.entries)
        .with("files", about.files)
        .with("file-bytes", about.file_bytes)
        .with("tables", about.tables)
        .with("statements", statements)
        .with("rows", about.rows)
        .with("row-bytes", about.row_bytes)
}

pub(crate) fn to_metadata(it: &Element) -> Option<Metadata> {
    let database = || {
        Some(SourceDatabase {
            vendor: it.get("vendor")?,
            version: it.get("version")?,
            name: it.get("database")?,
        })
    };
    let about = SnapshotInfo {
        taken: it.get("taken")?,
        system: it.get("system")?,
        folder: it.get("folder"),
        database: database(),
        entries: it.get("entries")?,
        files: it.get("files")?,
        file_bytes: it.get("file-bytes")?,
        tables: it.get("tables")?,
        rows: it.get("rows")?,
        row_bytes: it.get("row-bytes")?,
    };
    Some(Metadata { root: it.get("root")?, about, statements: it.get("statements")? })
}

pub(crate) fn of_entry(entry: &Entry) -> Element {
    let element = (Element::new(entry.kind.name()).with_bytes("path", &entry.path))
        .with("mode", entry.display_mode())
        .with("modified", entry.modified)
        .with_optional("size", (entry.kind == EntryKind::File).then_some(entry.size))
        .with_optional("sha256", entry.sha256);
    entry.target.iter().fold(element, |element, target| element.with_bytes("target", target))
}

pub(crate) fn to_entry(it: &Element) -> Option<Entry> {
    Some(Entry {
        path: it.bytes("path")?.into(),
        kind: EntryKind::ALL.into_iter().find(|kind| kind.name() == it.name)?,
        mode: u32::from_str_radix(&it.get::<String>("mode")?, 8).ok()?,
        modified: it.get("modified")?,
        size: it.get("size").unwrap_or(0),
        content: None,
        sha256: it.get("sha256"),
        target: it.bytes("target").map(Into::into),
    })
}

pub(crate) fn of_table(RecordedTable { definition: table, rows, sum }: &RecordedTable) -> Element {
    let index = |it: &Index| {
        let part = |it: &IndexPart| {
            Element::new("part")
                .with("column", &it.column)
                .with_optional("descending", it.descending.then_some(true))
        };
        Element::new("index")
            .with("name", &it.name)
            .with("unique", it.unique)
            .with_children(it.parts.iter().map(part))
    };
    let foreign_key = |it: &ForeignKey| {
        (Element::new("foreign-key").with("name", &it.name).with("parent", &it.parent))
            .with("on-update", &it.on_update)
            .with("on-delete", &it.on_delete)
            .with_children(
                it.columns
                    .iter()
                    .map(|(own, theirs)| Element::new("pair").with("column", own).with("references", theirs)),
            )
    };
    (Element::new("table").with("name", &table.name).with_optional("schema", table.schema.as_ref()))
        .with("rows", rows)
        .with("sum", sum)
        .with_children(table.columns.iter().map(of_column))
        .with_children(table.primary_key.iter().map(|it| Element::new("key").with("column", it)))
        .with_children(table.indexes.iter().map(index))
        .with_children(table.foreign_keys.iter().map(foreign_key))
        .with_children(table.extras.iter().map(|it| Element::new("extra").with("what", it)))
}

pub(crate) fn to_table(it: &Element) -> Option<RecordedTable> {
    let part = |it: &Element| {
        Some(IndexPart { column: it.get("column")?, descending: it.get("descending").unwrap_or(false) })
    };
    let foreign_key = |it: &Element| {
        let columns = it.all("pair", |it| it.get("column").zip(it.get("references")))?;
        Some(ForeignKey {
            name: it.get("name")?,
            parent: it.get("parent")?,
            columns,
            on_update: it.get("on-update")?,
            on_delete: it.get("on-delete")?,
        })
    };
    let definition = Table {
        name: it.get("name")?,
        schema: it.get("schema"),
        columns: it.all("column", to_column)?,
        primary_key: it.all("key", |it| it.get("column"))?,
        indexes: it.all("index", |it| {
            Some(Index { name: it.get("name")?, unique: it.get("unique")?, parts: it.all("part", part)? })
        })?,
        foreign_keys: it.all("foreign-key", foreign_key)?,
        extras: it.all("extra", |it| it.get("what"))?,
    };
    Some(RecordedTable { definition, rows: it.get("rows")?, sum: it.get("sum")? })
}

fn of_column(column: &Column) -> Element {
    let element = (Element::new("column").with("name", &column.name).with("type", column.sql_type))
        .with("source-type", &column.source_type)
        .with("nullable", column.nullable)
        .with_optional("next", column.next)
        .with_optional("generated", column.generated.then_some(true));
    match &column.default {
        None => element,
        Some(ColumnDefault::Value(text)) => element.with("default", text),
        Some(ColumnDefault::Now) => element.with("default-now", true),
        Some(ColumnDefault::Expression(text)) => element.with("default-expression", text),
    }
}

fn to_column(it: &Element) -> Option<Column> {
    Some(Column {
        name: it.get("name")?,
        sql_type: it.get("type")?,
        source_type: it.get("source-type")?,
        nullable: it.get("nullable")?,
        default: (it.get("default").map(ColumnDefault::Value))
            .or(it.get("default-expression").map(ColumnDefault::Expression))
            .or(it.bytes("default-now").map(|_| ColumnDefault::Now)),
        next: it.get("next"),
        generated: it.get("generated").unwrap_or(false),
    })
}

pub(crate) fn of_statement(it: &Statement) -> Element {
    Element::new("statement")
        .with("makes", &it.object_type)
        .with("name", &it.name)
        .with_text(it.sql.as_bytes())
}

pub(crate) fn to_statement(it: &Element) -> Option<Statement> {
    Some(Statement::new(it.get::<String>("makes")?, it.get::<String>("name")?, it.plain_text()?))
}

pub(crate) fn of_row(table: &str, values: &[Value]) -> Element {
    let is_plain = |text: &[u8]| {
        text.len() <= MAX_PLAIN_BYTES
            && text.trim_ascii() == text
            && text.iter().all(|it| (b' '..=b'~').contains(it) && !b"%<>&".contains(it))
    };
    let mut row = Element::new("row").with("table", table);
    for value in values {
        let (name, bytes) = match value {
            Value::Null => ("n", None),
            Value::Integer(_) => ("i", None),
            Value::Real(_) => ("f", None),
            Value::Decimal(_) => ("d", None),
            Value::Text(text) if is_plain(text) => ("t", None),
            Value::Text(text) => ("u", Some(text)),
            Value::Bytes(bytes) => ("b", Some(bytes).filter(|it| !it.is_empty())),
        };
        let Some(bytes) = bytes else {
            row.children.push(Element::new(name).with_text(&value.to_bytes()));
            continue;
        };
        for (place, piece) in bytes.chunks(MAX_PIECE_BYTES).enumerate() {
            let mut cell = Element::new(if place == 0 { name } else { "more" });
            cell.text = BASE64.encode(piece);
            row.children.push(cell);
        }
    }
    row
}

pub(crate) fn to_row(row: &Element) -> Option<(String, Vec<Value>)> {
    let mut values = Vec::with_capacity(row.children.len());
    for cell in &row.children {
        match (&*cell.name, values.last_mut()) {
            ("more", Some(Value::Text(bytes) | Value::Bytes(bytes))) => {
                bytes.extend(BASE64.decode(cell.text.as_bytes()).ok()?)
            }
            (name, _) => values.push(to_value(name, &cell.text)?),
        }
    }
    Some((row.get("table")?, values))
}

pub(crate) fn to_value(name: &str, text: &str) -> Option<Value> {
    Some(match name {
        "n" => Value::Null,
        "i" => Value::Integer(text.parse().ok()?),
        "f" => Value::Real(text.parse().ok()?),
        "d" => Value::Decimal(text.into()),
        "t" => Value::text(text),
        "u" => Value::Text(BASE64.decode(text.as_bytes()).ok()?),
        "b" => Value::Bytes(BASE64.decode(text.as_bytes()).ok()?),
        _ => return None,
    })
}
