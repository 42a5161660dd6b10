//! Reads an export in one pass, and continues after damage.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::BufRead;
use std::path::Path;
use std::sync::LazyLock;

use data_encoding::BASE64;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use warchain_common::text::pattern;
use warchain_common::{Code, Result};
use warchain_store::{self, IoContext};

use super::splitter::{Piece, Pieces, lines_in};
use super::spool::Spool;
use crate::SiteError;
use crate::restore::{Folder, OpenFile, RestoreReport};
use crate::snapshot::{RecordedTable, SnapshotInfo, SourceDatabase, check_definitions};
use crate::sql::{Statement, Value, encode};
use crate::xml::element::Element;
use crate::xml::records::{self, FORMAT, Metadata};

/// How much of a damaged record is searched for its name.
const NAMING_BYTES: usize = 8 << 10;

static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(path|table|name)="([^"]*)"#));
static CELL: LazyLock<Regex> = LazyLock::new(|| pattern(r"<([nifdtub])(?:/>|>([^<]*))"));

/// The database of an export.
pub(crate) struct Export {
    pub source: SourceDatabase,
    pub tables: Vec<RecordedTable>,
    pub statements: Vec<Statement>,
    pub rows: Spool,
}

pub(crate) struct Reader<R> {
    pieces: Pieces<R>,
    /// The metadata's piece, which was read ahead.
    first: Option<Piece>,
    metadata: Option<Metadata>,
    tables: BTreeMap<String, RecordedTable>,
    statements: Vec<Statement>,
    statement_names: HashSet<(String, String)>,
    rows: Spool,
    entries: u64,
    file: Option<OpenFile>,
    /// These two locate a damaged record whose own name is lost.
    last_path: String,
    last_row: Option<(String, Vec<Value>)>,
}

fn next_of(pieces: &mut Pieces<impl BufRead>) -> Result<Option<Piece>> {
    Ok(pieces.next().context("read", "the export")?)
}

fn metadata_of(element: &Element) -> Result<Option<Metadata>> {
    match element.get("format") {
        Some(version) if version != FORMAT => {
            Err(warchain_store::Error::Version { what: "the export".into(), version }.into())
        }
        _ => Ok(records::to_metadata(element)),
    }
}

impl<R: BufRead> Reader<R> {
    /// Reads as far as the metadata. Rows are kept only with a folder for them.
    pub fn open(input: R, scratch: Option<&Path>) -> Result<Self> {
        let mut pieces = Pieces::new(input);
        let prolog = next_of(&mut pieces)?.map(|it| it.bytes).unwrap_or_default();
        if memchr::memmem::find(&prolog, b"<!DOCTYPE").is_some() {
            return Err(SiteError::NotAnExport
                .because("the XML has a DOCTYPE, which no export has; its entities are not expanded"));
        }
        if !matches!(pieces.ahead(), Some("site" | "metadata" | "files")) {
            return Err(SiteError::NotAnExport
                .because("this is no export of a site: it does not start with <site>, in UTF-8"));
        }
        if pieces.ahead() == Some("site") {
            next_of(&mut pieces)?;
        }
        let first = next_of(&mut pieces)?;
        let piece = first.as_ref().filter(|it| it.tag == "metadata");
        let element = piece.and_then(|it| Element::parse(&it.bytes, false)?.0.verified());
        let metadata = element.as_ref().map(metadata_of).transpose()?.flatten();
        let rows = scratch.map(Spool::create).transpose()?.unwrap_or_default();
        Ok(Self {
            pieces,
            first,
            metadata,
            tables: BTreeMap::new(),
            statements: Vec::new(),
            statement_names: HashSet::new(),
            rows,
            entries: 0,
            file: None,
            last_path: String::new(),
            last_row: None,
        })
    }

    /// `None` if the metadata at the start is damaged.
    pub fn about(&self) -> Option<&SnapshotInfo> {
        self.metadata.as_ref().map(|it| &it.about)
    }

    /// Writes the files as they come.
    pub fn read(mut self, mut folder: Option<&mut Folder>, report: &mut RestoreReport) -> Result<Export> {
        let mut has_ended = false;
        while let Some(piece) =
            self.first.take().map_or_else(|| next_of(&mut self.pieces), |first| Ok(Some(first)))?
        {
            has_ended |= piece.tag == "/site";
            if piece.tag != "data" {
                self.file.take().map(|file| file.finish(report)).transpose()?;
            }
            let (rest, is_record) = match self.take(&piece, folder.as_deref_mut(), report)? {
                Some(rest) => (rest.trim_ascii_start(), false),
                None => (&piece.bytes[..], true),
            };
            // Damage inside a file's content is reported when its hash is checked.
            if !rest.is_empty() && self.file.as_ref().is_none_or(OpenFile::is_full) {
                let line = piece.line + lines_in(&piece.bytes[..piece.bytes.len() - rest.len()]);
                let damage = self.describe_damage(if is_record { piece.tag } else { "" }, rest);
                report.problem(format!("line {line}: {damage}"));
            }
        }
        self.file.take().map(|file| file.finish(report)).transpose()?;
        self.rows.flush()?;
        if !has_ended {
            report.problem("the export is cut short: it does not end with </site>".into());
        }
        self.conclude(report)
    }

    /// Returns what follows the record, or `None` if that is damaged.
    fn take<'p>(
        &mut self,
        piece: &'p Piece,
        folder: Option<&mut Folder>,
        report: &mut RestoreReport,
    ) -> Result<Option<&'p [u8]>> {
        if piece.tag.starts_with('/') || ["files", "database", "copy"].contains(&piece.tag) {
            let rest = piece.bytes.get(piece.tag.len() + 1..).unwrap_or_default();
            return Ok(rest.strip_prefix(b">").or(rest.strip_prefix(b"/>")));
        }
        let Some((element, rest)) = Element::parse(&piece.bytes, piece.tag == "file") else {
            return Ok(None);
        };
        if piece.tag == "data" {
            let Some(file) = &mut self.file else { return Ok(Some(rest)) };
            let Ok(bytes) = BASE64.decode(element.text.as_bytes()) else { return Ok(None) };
            return file.write(&bytes).map(|()| Some(rest));
        }
        let Some(element) = element.verified() else { return Ok(None) };
        let is_taken = match piece.tag {
            "metadata" => metadata_of(&element)?.map(|it| _ = self.metadata.insert(it)),
            "table" => {
                records::to_table(&element).map(|it| _ = self.tables.insert(it.definition.name.clone(), it))
            }
            "statement" => records::to_statement(&element).map(|it| {
                self.statements.extend(
                    self.statement_names.insert((it.object_type.clone(), it.name.clone())).then_some(it),
                );
            }),
            "row" => {
                records::to_row(&element).map(|row| self.take_row(row, piece.line, report)).transpose()?
            }
            _ => (records::to_entry(&element).map(|entry| {
                (self.entries, self.last_path) = (self.entries + 1, entry.display_path());
                folder.map_or(Ok(None), |folder| folder.add(entry, report)).map(|file| self.file = file)
            }))
            .transpose()?,
        };
        check_definitions(self.tables.len().max(self.statements.len()) as u64)?;
        Ok(is_taken.map(|()| rest))
    }

    /// Drops a duplicated row, as a git merge can leave. It would make the table lose its primary key.
    fn take_row(&mut self, row: (String, Vec<Value>), line: u64, report: &mut RestoreReport) -> Result<()> {
        let last = self.last_row.as_ref().filter(|(table, _)| *table == row.0).zip(self.tables.get(&row.0));
        if let Some(((_, last), RecordedTable { definition: table, .. })) = last {
            let is_same =
                |at: &usize| last.get(*at).is_some_and(|it| *it != Value::Null && row.1.get(*at) == Some(it));
            if !table.primary_key.is_empty() && table.key().iter().all(is_same) {
                report.problem(format!(
                    "line {line}: table {}, row {} is there twice; the first is kept",
                    table.name,
                    table.describe_row(last)
                ));
                return Ok(());
            }
        }
        let (table, values) = self.last_row.insert(row);
        self.rows.push(table, &encode(values))
    }

    fn describe_damage(&self, tag: &str, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(NAMING_BYTES)]);
        let named = NAME
            .captures(&text)
            .map(|it| (it[1].to_owned(), percent_decode_str(&it[2]).decode_utf8_lossy().into_owned()));
        let name = named.as_ref().map_or("?", |(_, name)| name);
        match (tag, named.as_ref().map(|(attribute, _)| attribute.as_str())) {
            ("metadata", _) => "one of the two copies of the metadata is damaged".into(),
            ("table" | "statement", _) | ("", Some("name")) => {
                format!("one of the two copies of the definition of {name} is damaged")
            }
            ("row", _) | ("", Some("table")) => self.describe_row(name, &text),
            ("file" | "directory" | "symlink" | "hardlink", _) | ("", Some("path")) => {
                format!("the entry {name} is damaged and lost; it follows {:?}", self.last_path)
            }
            _ => "the document is damaged here".into(),
        }
    }

    /// Identifies a damaged row by the rest of its key, and by the row before it.
    fn describe_row(&self, name: &str, text: &str) -> String {
        let last =
            self.last_row.as_ref().filter(|(table, _)| table == name || !self.tables.contains_key(name));
        let Some(RecordedTable { definition: table, .. }) =
            self.tables.get(last.map_or(name, |(table, _)| table))
        else {
            return format!("a row of table {name} is damaged and lost");
        };
        let cells = CELL
            .captures_iter(text)
            .map(|it| records::to_value(&it[1], it.get(2).map_or("", |it| it.as_str())));
        let own = table.describe_row(&Vec::from_iter(cells.map_while(|it| it)));
        let after = last
            .map(|(_, values)| format!("; it follows {}", table.describe_row(values)))
            .unwrap_or_default();
        let own = if own.is_empty() { "?" } else { &own };
        format!("table {}, row {own} is damaged and lost{after}", table.name)
    }

    /// Compares the counts, which reveal records that are missing entirely.
    fn conclude(self, report: &mut RestoreReport) -> Result<Export> {
        let source = self.about().and_then(|it| it.database.clone()).unwrap_or_default();
        if let Some(Metadata { root, about, statements }) = &self.metadata {
            let counts = [
                ("files, directories and links", self.entries, about.entries),
                ("tables", self.tables.len() as u64, about.tables),
                ("statements", self.statements.len() as u64, *statements),
            ];
            for (what, found, recorded) in counts.into_iter().filter(|(_, found, recorded)| found != recorded)
            {
                report.problem(format!("the export has {found} of its {recorded} {what}"));
            }
            report.root = Some(*root);
        } else {
            report.problem("both copies of the metadata are lost, so the counts cannot be checked".into());
        }
        for table in BTreeSet::from_iter(self.rows.tables().filter(|it| !self.tables.contains_key(*it))) {
            report.problem(format!("table {table} is lost with both copies of its definition"));
        }
        let Self { tables, statements, rows, .. } = self;
        Ok(Export { source, tables: tables.into_values().collect(), statements, rows })
    }
}
