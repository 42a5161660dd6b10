//! Takes a snapshot. The folder is read on one thread, and the database on another.

pub(crate) mod scan;

use std::path::{Path, PathBuf};
use std::thread;

use warchain_common::external_sort::Sorter;
use warchain_common::{Code, Observer, Result, Time, parallel};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::dag::list::List;
use warchain_store::{Cid, FrameWriter, IoContext, Writer};

use self::scan::Scan;
use crate::SiteError;
use crate::database::{self, Catalog, Connection, DatabaseUrl};
use crate::snapshot::{Contents, HASH, RowWriter, Snapshot, SnapshotInfo, TableNode, check_definitions};
use crate::sql::{MAX_ROW_BYTES, Statement, Table, encode, sort_key};
use crate::type_mapping::TypeMapping;

/// A site that is known to be readable.
pub struct SiteSource {
    folder: Option<PathBuf>,
    database: Option<DatabaseUrl>,
    left_out: Vec<(PathBuf, Option<&'static str>)>,
    repository: PathBuf,
    /// The default name of its collection.
    pub name: String,
}

pub struct StoredSnapshot {
    pub root: Cid,
    pub about: SnapshotInfo,
    pub warnings: Vec<String>,
}

impl SiteSource {
    /// Refuses what cannot be read, before anything is stored or waited for.
    pub fn find(folder: Option<&Path>, database: Option<&DatabaseUrl>, repository: &Path) -> Result<Self> {
        let real = |path: &Path| path.canonicalize().context("read", path);
        let (folder, repository) = (folder.map(real).transpose()?, real(repository)?);
        let mut name = None;
        if let Some(folder) = &folder {
            folder.read_dir().context("read the folder", folder)?;
            if folder.starts_with(&repository) {
                return Err(SiteError::InvalidRequest.because(format!(
                    "{} is in the repository, which cannot hold itself",
                    folder.display()
                )));
            }
            name = Some(folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
        }
        let mut left_out = vec![(repository.clone(), Some("is left out: the repository cannot hold itself"))];
        if let Some(url) = database {
            name = Some(database::open_for_reading(url)?.source.name.clone());
            // A copy of a live database's files would be torn.
            for file in url.file()?.as_deref().map(real).transpose()?.iter() {
                let beside = |ending| {
                    [file.as_os_str().to_owned(), ending].into_iter().collect::<std::ffi::OsString>()
                };
                left_out.extend(["", "-wal", "-shm", "-journal"].map(|it| (beside(it.into()).into(), None)));
            }
        }
        let name =
            name.ok_or_else(|| SiteError::InvalidRequest.because("a snapshot needs --files, --db or both"))?;
        let name =
            name.chars().take(40).map(|c| if c.is_alphanumeric() || "_.".contains(c) { c } else { '-' });
        let name = "site-".chars().chain(name).collect();
        Ok(Self { folder, database: database.cloned(), left_out, repository, name })
    }

    pub fn store(
        &self,
        mapping: &TypeMapping,
        writer: &Writer,
        observer: &dyn Observer,
    ) -> Result<StoredSnapshot> {
        let system = rustix::system::uname();
        let system = [system.nodename(), system.sysname(), system.release(), system.machine()]
            .map(|it| it.to_string_lossy());
        let about = SnapshotInfo {
            taken: Time::now(),
            system: system.join(" "),
            folder: self.folder.as_ref().map(|it| it.display().to_string()),
            ..SnapshotInfo::default()
        };
        let mut dump =
            DatabaseDumper { about, warnings: Vec::new(), mapping, scratch: &self.repository, observer };
        let (scanned, dumped) = thread::scope(|scope| {
            let scanning = scope.spawn(|| in_lane(writer, |lane| self.scan(lane, observer)));
            let dumped = in_lane(writer, |lane| dump.run(self.database.as_ref(), lane));
            (parallel::joined(scanning), dumped)
        });
        let ((entries, counts, warnings), (tables, statements), (kind, v)) =
            (scanned?, dumped?, Default::default());
        let about = SnapshotInfo {
            entries: counts.entries,
            files: counts.files,
            file_bytes: counts.file_bytes,
            ..dump.about
        };
        let root = in_lane(writer, |lane| {
            Snapshot::write(&about, &Contents { kind, v, entries, tables, statements }, lane)
        })?;
        Ok(StoredSnapshot { root, about, warnings: [warnings, dump.warnings].concat() })
    }

    fn scan(
        &self,
        lane: &mut FrameWriter,
        observer: &dyn Observer,
    ) -> Result<(List, SnapshotInfo, Vec<String>)> {
        let Some(folder) = &self.folder else {
            return Ok((List::write([], HASH, lane)?, SnapshotInfo::default(), Vec::new()));
        };
        let mut scan = Scan::new(folder, &self.left_out);
        Ok((scan.run(lane, observer)?, scan.about, scan.warnings))
    }
}

/// Finishes the lane even after a failure, or the other thread would report that lane and hide the cause.
fn in_lane<T>(writer: &Writer, work: impl FnOnce(&mut FrameWriter) -> Result<T>) -> Result<T> {
    let mut lane = writer.frame_writer();
    let (done, finished) = (work(&mut lane), lane.finish());
    done.and_then(|done| Ok(finished.map(|()| done)?))
}

struct DatabaseDumper<'a> {
    about: SnapshotInfo,
    warnings: Vec<String>,
    mapping: &'a TypeMapping,
    scratch: &'a Path,
    observer: &'a dyn Observer,
}

impl DatabaseDumper<'_> {
    /// Returns the lists of tables and of statements.
    fn run(&mut self, url: Option<&DatabaseUrl>, lane: &mut FrameWriter) -> Result<(List, List)> {
        let (mut nodes, mut catalog) = (Vec::new(), Catalog::default());
        if let Some(url) = url {
            let mut connection = database::open_for_reading(url)?;
            catalog = database::begin_consistent_read(&mut connection)?;
            let omissions = catalog.warnings.iter().chain(&catalog.minor_omissions);
            catalog.statements.extend(omissions.map(|words| Statement::new(Statement::OMISSION, words, "")));
            check_definitions(catalog.statements.len() as u64)?;
            self.warnings.append(&mut catalog.warnings);
            self.warnings.extend(self.mapping.unused(None, catalog.tables.values()));
            for table in catalog.tables.values() {
                self.observer.advance("reading tables", self.about.tables, catalog.tables.len() as u64);
                nodes.push(self.table(&mut connection, &catalog, table, lane)?.write(HASH, lane)?);
            }
            self.about.database = Some(connection.source.clone());
        }
        let statements: Vec<_> =
            catalog.statements.iter().map(|it| it.write(HASH, lane)).collect::<Result<_, _>>()?;
        Ok((List::write(nodes, HASH, lane)?, List::write(statements, HASH, lane)?))
    }

    /// Rows are sorted here and not by the server, whose order depends on its collation.
    fn table(
        &mut self,
        connection: &mut Connection,
        catalog: &Catalog,
        table: &Table,
        lane: &mut FrameWriter,
    ) -> Result<TableNode> {
        let (mut sorter, key) = (Sorter::new(self.scratch), table.key());
        connection.read_table(catalog, table, |values| {
            let row = encode(&values);
            if row.len() > MAX_ROW_BYTES {
                let (row, limit) = (table.describe_row(&values), MAX_ROW_BYTES >> 20);
                return Err(SiteError::TooLarge
                    .because(format!("table {}, row {row} is over the limit of {limit} MiB", table.name)));
            }
            self.about.row_bytes += row.len() as u64;
            sorter.push(&sort_key(&values, &key), &row)
        })?;
        let mut rows = RowWriter::new();
        sorter.finish()?.try_for_each(|row| rows.push(&row?.1, lane))?;
        let ((runs, sum), mut definition, (kind, v)) =
            (rows.finish(lane)?, table.clone(), Default::default());
        for column in &mut definition.columns {
            column.sql_type = self.mapping.standard(table, column).unwrap_or(column.sql_type);
        }
        self.about.tables += 1;
        self.about.rows += sum.rows;
        Ok(TableNode { kind, v, definition, rows: sum.rows, sum: sum.digest(), runs })
    }
}
