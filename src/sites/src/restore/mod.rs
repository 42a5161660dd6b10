//! Restores a snapshot: its files into a folder, and its tables into a database of any vendor.

mod confine;
mod folder;
mod report;
mod request;
pub(crate) mod tables;
pub(crate) mod xml;

use std::io::BufRead;
use std::path::Path;

use warchain_common::{Code, Observer, Result};
use warchain_store::Store;
use warchain_store::dag::unixfs::FileReader;

use self::request::{Dump, Rows};
use self::tables::load;
use self::xml::reader::Reader;
use crate::SiteError;
use crate::error::reword_refusal;
use crate::snapshot::{Entry, RecordedTable, Snapshot, SnapshotInfo, runs};

pub(crate) use self::folder::{Folder, OpenFile};
pub use self::report::{RestoreReport, WidenedColumn};
pub use self::request::Restore;

impl Restore {
    /// Restores from an XML export, which it reads once. Rows wait in an unnamed file in `scratch`.
    pub fn from_xml(
        &self,
        input: impl BufRead,
        scratch: &Path,
        observer: &dyn Observer,
    ) -> Result<RestoreReport> {
        let reader = Reader::open(input, self.database.as_ref().map(|_| scratch))?;
        self.run(reader.about().cloned().as_ref(), |folder, report| {
            let export = reader.read(folder, report)?;
            let Some(url) = &self.database else { return Ok(()) };
            let names = Vec::from_iter(export.tables.iter().map(|it| it.definition.name.clone()));
            let rows = |table: usize| export.rows.of(&names[table]);
            let (tables, statements) = (export.tables, export.statements);
            let dump = Dump { source: &export.source, tables, statements, rows: &rows };
            load::load(&dump, url, self, (scratch, observer), report)
        })
    }

    pub fn of_snapshot(
        &self,
        snapshot: &Snapshot,
        scratch: &Path,
        observer: &dyn Observer,
    ) -> Result<RestoreReport> {
        let Snapshot { root, about, store, contents } = snapshot;
        self.run(Some(about), |folder, report| {
            report.root = Some(*root);
            if let Some(folder) = folder {
                for (done, entry) in (0..).zip(runs::items(store, contents.entries, runs::read_entries)) {
                    observer.advance("writing files", done, about.entries);
                    if let Some(entry) = report.unless_lost(|| "part of the list of files".into(), entry)? {
                        let (path, written) =
                            (entry.display_path(), write_entry(store, entry, folder, report));
                        report.unless_lost(|| format!("file {path}"), written)?;
                    }
                }
            }
            let Some((url, source)) = self.database.as_ref().zip(about.database.as_ref()) else {
                return Ok(());
            };
            let nodes = snapshot.tables()?;
            let rows =
                |table: usize| Box::new(runs::items(store, nodes[table].runs, runs::read_rows)) as Rows;
            let tables = nodes.iter().map(RecordedTable::from);
            let dump =
                Dump { source, tables: tables.collect(), statements: snapshot.statements()?, rows: &rows };
            load::load(&dump, url, self, (scratch, observer), report)
        })
    }

    /// Checks both targets before `fill` touches either.
    fn run(
        &self,
        about: Option<&SnapshotInfo>,
        fill: impl FnOnce(Option<&mut Folder>, &mut RestoreReport) -> Result<()>,
    ) -> Result<RestoreReport> {
        let mut report = RestoreReport::default();
        self.check_parts(about, &mut report)?;
        self.database.iter().try_for_each(|url| load::check_target(url, self.force))?;
        let mut folder = self.files.as_deref().map(|path| Folder::create(path, self.force)).transpose()?;
        let filled = fill(folder.as_mut(), &mut report);
        // Links and modes come last, since an SQLite file may lie in the folder.
        let finished = folder.map_or(Ok(()), |folder| folder.finish(&mut report));
        filled.map_err(|error| match error {
            error if report.entries == 0 => error,
            error => {
                reword_refusal(error, |it| format!("{it}; the files are restored, so go on without --files"))
            }
        })?;
        finished.map(|()| report.finished())
    }

    fn check_parts(&self, about: Option<&SnapshotInfo>, report: &mut RestoreReport) -> Result<()> {
        if self.files.is_none() && self.database.is_none() {
            return Err(SiteError::InvalidRequest.because("a restore needs --files, --db or both"));
        }
        let Some(about) = about else { return Ok(()) };
        let parts = [
            ("files", "--files", about.folder.is_some(), self.files.is_some()),
            ("database", "--db", about.database.is_some(), self.database.is_some()),
        ];
        for (part, flag, is_held, is_wanted) in parts {
            match (is_held, is_wanted) {
                (false, true) => {
                    return Err(SiteError::InvalidRequest
                        .because(format!("the snapshot has no {part}; leave out {flag}")));
                }
                (true, false) => {
                    report.warn(format!("without {flag}, the snapshot's {part} will not be restored"))
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn write_entry(store: &Store, entry: Entry, folder: &mut Folder, report: &mut RestoreReport) -> Result<()> {
    let content = entry.content;
    let Some(mut file) = folder.add(entry, report)? else { return Ok(()) };
    if let Some(content) = content {
        let mut reader = FileReader::open(store, &content)?;
        while let Some(chunk) = reader.next_chunk()? {
            file.write(&chunk)?;
        }
    }
    file.finish(report)
}
