//! Writes an export.

use std::io::{BufWriter, Read, Write};

use data_encoding::BASE64;
use warchain_common::{Error, Observer, Result};
use warchain_store::Store;
use warchain_store::dag::unixfs::FileReader;

use super::element::Layout;
use super::records::{self, Metadata};
use crate::snapshot::{Entry, Snapshot, runs};
use crate::sql::decode;

const START: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<site xmlns=\"urn:warchain:site\">\n";
const LINE_BYTES: u64 = 3 << 10;

type Put<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Returns a warning for each file that a rule or an erasure keeps out.
pub fn write(snapshot: &Snapshot, output: &mut dyn Write, observer: &dyn Observer) -> Result<Vec<String>> {
    let (Snapshot { root, about, store, contents }, mut output) =
        (snapshot, BufWriter::with_capacity(256 << 10, output));
    let (mut put, mut warnings) =
        (|text: &str| output.write_all(text.as_bytes()).map_err(Error::from_stream), Vec::new());
    let metadata = Metadata { root: *root, about: about.clone(), statements: contents.statements.count };
    let (metadata, tables) =
        (records::of_metadata(&metadata).with_checksum(Layout::OneLine), snapshot.tables()?);
    let mut definitions = String::new();
    for table in &tables {
        definitions += &records::of_table(&table.into()).with_checksum(Layout::ChildOnEachLine);
    }
    definitions.extend(
        snapshot.statements()?.iter().map(|it| records::of_statement(it).with_checksum(Layout::OneLine)),
    );

    [START, &metadata, "<files>\n"].into_iter().try_for_each(&mut put)?;
    for (done, entry) in (0..).zip(runs::items(store, contents.entries, runs::read_entries)) {
        observer.advance("exporting files", done, about.entries);
        warnings.extend(write_entry(store, &entry?, &mut put)?);
    }
    ["</files>\n<database>\n", &definitions].into_iter().try_for_each(&mut put)?;
    let rows = tables.iter().flat_map(|table| {
        runs::items(store, table.runs, runs::read_rows).map(move |row| (&table.definition, row))
    });
    for (done, (table, row)) in (0..).zip(rows) {
        observer.count("exporting rows", done, about.rows);
        put(&records::of_row(&table.name, &decode(&row?, table.columns.len())?)
            .with_checksum(Layout::OneLine))?;
    }
    ["</database>\n<copy>\n", &metadata, &definitions, "</copy>\n</site>\n"]
        .into_iter()
        .try_for_each(&mut put)?;
    output.flush().map_err(Error::from_stream).map(|()| warnings)
}

fn write_entry(store: &Store, entry: &Entry, put: Put) -> Result<Option<String>> {
    let Some(content) = entry.content else {
        return put(&records::of_entry(entry).with_checksum(Layout::OneLine)).map(|()| None);
    };
    put(&records::of_entry(entry).with_checksum(Layout::StartTag))?;
    let mut write_content = || {
        let (mut file, mut line) = (FileReader::open(store, &content)?, Vec::new());
        while (&mut file).take(LINE_BYTES).read_to_end(&mut line).map_err(Error::from_stream)? > 0 {
            put(&format!("<data>{}</data>\n", BASE64.encode(&line)))?;
            line.clear();
        }
        Ok::<_, Error>(())
    };
    let warning = match write_content() {
        Err(error) if error.is_withheld() => {
            Some(format!("file {} is exported without its content: {error}", entry.display_path()))
        }
        written => written.map(|()| None)?,
    };
    put("</file>\n").map(|()| warning)
}
