use serde_json::Value as Json;
use warchain_changes::{Change, Segment};
use warchain_common::text::excerpt;
use warchain_network::{Multiaddr, parse_address};
use warchain_node::{SiteExported, SnapshotTaken, TakeSnapshot, names, reading, storing};
use warchain_sites::{
    ChangeCounts, ChangeKind, DatabaseUrl, EntryKind, Restore, RestoreReport, SiteChange, SiteChanges,
    SiteFile, SiteRow, SiteSummary, SnapshotInfo, TypeMapping, XML_SCHEMA,
};
use warchain_store::IoContext;

use crate::input;
use crate::output::text::describe_commit;
use crate::prelude::*;

/// Of two long values that have no list of edits, this many characters are shown before their first difference.
const CONTEXT_CHARS: usize = 40;

/// Archive and restore a database-driven site
#[derive(Parser)]
#[command(after_help = examples(&[
    "warchain site snapshot --files /var/www/news",
    "warchain site show site-news",
]))]
pub(crate) enum Arguments {
    /// Store a site's folder and database as one snapshot, and commit it
    ///
    /// The database is read in one transaction, and only what changed takes space. A snapshot holds the
    /// site's secrets, so it is closed to peers and readers unless --open is given.
    #[command(after_help = examples(&[
        "warchain site snapshot --files /var/www/news --db mysql://reader@localhost/news",
    ]))]
    Snapshot {
        #[command(flatten)]
        parts: SiteParts,
        /// Add it to this collection [default: site- and the name of the database or folder]
        #[arg(long, value_name = "NAME")]
        collection: Option<String>,
        /// Let every peer and reader have it
        #[arg(long)]
        open: bool,
        /// A node of the chain to commit through; may be repeated
        #[arg(long = "peer", value_name = "MULTIADDR", value_parser = parse_address)]
        peers: Vec<Multiaddr>,
        /// How long to wait for another writer, and for the commit
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Write a snapshot into a folder and any vendor's database, and check both
    ///
    /// On its own vendor it runs the snapshot's SQL with your account's rights, as any dump does.
    #[command(after_help = examples(&["warchain site restore ROOT --files copy --db sqlite:copy.db"]))]
    Restore {
        /// A snapshot, a collection for its latest, or an export; - is standard input
        #[arg(value_name = "ROOT|FILE.xml")]
        source: PathBuf,
        #[command(flatten)]
        parts: SiteParts,
        /// Replace files and tables of the same names in a target that is not empty; others stay
        #[arg(long)]
        force: bool,
        /// Use the standard schema even on the snapshot's own vendor, and run none of its SQL
        #[arg(long)]
        standard: bool,
    },
    /// Write a snapshot as one XML document
    #[command(after_help = examples(&["warchain site export ROOT -o news.xml"]))]
    Export {
        /// A snapshot, or a collection for its latest
        root: String,
        /// The file to write; - is standard output
        #[arg(long, short, value_name = "FILE.xml")]
        output: PathBuf,
    },
    /// Show the files, tables and rows that were added, changed and removed
    #[command(after_help = examples(&["warchain site diff ROOT_A ROOT_B --summary"]))]
    Diff {
        /// The earlier snapshot
        #[arg(value_name = "ROOT_A")]
        before: String,
        /// The later one
        #[arg(value_name = "ROOT_B")]
        after: String,
        /// Only count them
        #[arg(long)]
        summary: bool,
    },
    /// Show a snapshot's source, counts and tables
    #[command(after_help = examples(&["warchain site show ROOT"]))]
    Show {
        /// A snapshot, or a collection for its latest
        root: String,
    },
    /// List a snapshot's files, or the rows of one table
    #[command(after_help = examples(&["warchain site ls ROOT --table articles"]))]
    Ls {
        /// A snapshot, or a collection for its latest
        root: String,
        /// List this table's rows
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
    },
    /// Print the XML Schema that every export is valid against
    #[command(after_help = examples(&["warchain site schema > site.xsd"]))]
    Schema,
}

#[derive(Args)]
pub(crate) struct SiteParts {
    /// The site's folder
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
    /// Its database: postgres://USER@HOST/NAME, mysql://USER@HOST/NAME or sqlite:FILE
    #[arg(long, value_name = "URL")]
    db: Option<String>,
    /// Read that URL from a file, which keeps its password out of the list of processes
    #[arg(long, value_name = "FILE", conflicts_with = "db")]
    db_file: Option<PathBuf>,
    /// A TOML file that overrides the type mapping
    #[arg(long, value_name = "FILE")]
    types: Option<PathBuf>,
}

impl SiteParts {
    fn database(&self) -> Result<Option<DatabaseUrl>> {
        let Some(path) = &self.db_file else { return Ok(self.db.as_deref().map(DatabaseUrl::new)) };
        let text = std::fs::read_to_string(path).context("read", path)?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        match Vec::from_iter(lines.filter(|it| !it.is_empty() && !it.starts_with('#')))[..] {
            [url] if url.split(':').next().is_some_and(|scheme| !scheme.contains('=')) => {
                Ok(Some(DatabaseUrl::new(url)))
            }
            _ => Err(CliError::InvalidDbFile.because(format!(
                "{} must have one line with the database's URL, and no name before it",
                path.display()
            ))),
        }
    }

    fn types(&self) -> Result<TypeMapping> {
        self.types.as_deref().map_or(Ok(TypeMapping::default()), TypeMapping::read)
    }
}

impl Command for Arguments {
    fn run(&self, invocation: &Invocation, output: &mut Output) -> Result<()> {
        match self {
            Self::Snapshot { parts, collection, open, timeout, .. } => {
                let request = TakeSnapshot {
                    files: parts.files.clone(),
                    database: parts.database()?,
                    collection: collection.clone(),
                    open: *open,
                    types: parts.types()?,
                    timeout: *timeout,
                };
                let context = invocation.context()?;
                output.report(&storing::snapshot_site(&context, &request)?)
            }
            Self::Restore { source, parts, force, standard } => {
                let request = Restore {
                    files: parts.files.clone(),
                    database: parts.database()?,
                    force: *force,
                    standard: *standard,
                    types: parts.types()?,
                };
                if is_export(source) {
                    let (xml, scratch) = (input::open(source)?, std::env::temp_dir());
                    return output.report(&request.from_xml(xml, &scratch, &*invocation.terminal)?);
                }
                let context = invocation.context()?;
                output.report(&reading::restore_site(
                    &context,
                    &names::resolve(&context, &source.to_string_lossy())?,
                    &request,
                )?)
            }
            Self::Export { root, output: path } => {
                output.send_secrets_to(path)?;
                let context = invocation.context()?;
                let exported = reading::export_site(&context, &names::resolve(&context, root)?, output)?;
                output.report(&exported)
            }
            Self::Diff { before, after, summary } => {
                output.expect_arrays(if *summary { &[] } else { &["changes"] });
                let context = invocation.context()?;
                let (before, after) = (names::resolve(&context, before)?, names::resolve(&context, after)?);
                let listed = 0..if *summary { 0 } else { u64::MAX };
                let totals =
                    reading::diff_sites(&context, &before, &after, listed, |it| output.item("changes", &it))?;
                output.report(&totals)
            }
            Self::Show { root } => {
                let context = invocation.context()?;
                output.report(&reading::describe_site(&context, &names::resolve(&context, root)?)?)
            }
            Self::Ls { root, table } => {
                let context = invocation.context()?;
                match table {
                    Some(table) => {
                        reading::list_site_rows(&context, &names::resolve(&context, root)?, table, |it| {
                            output.report(&it)
                        })
                    }
                    None => reading::list_site_files(&context, &names::resolve(&context, root)?, |it| {
                        output.report(&it)
                    }),
                }
            }
            Self::Schema => output.write_data(XML_SCHEMA.as_bytes()),
        }
    }

    fn repository_use(&self) -> RepositoryUse {
        if matches!(self, Self::Snapshot { .. }) { RepositoryUse::Creates } else { RepositoryUse::Reads }
    }

    fn peer_options(&self) -> PeerOptions {
        match self {
            Self::Snapshot { peers, timeout, .. } => PeerOptions { peers: peers.clone(), timeout: *timeout },
            _ => PeerOptions::default(),
        }
    }
}

fn is_export(source: &Path) -> bool {
    let is_file = source.metadata().is_ok_and(|it| !it.is_dir());
    is_file || source == "-" || source.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml"))
}

fn describe_source(out: &mut dyn Write, about: &SnapshotInfo) -> io::Result<()> {
    field(out, "taken", format_args!("{} on {}", about.taken.whole_seconds(), about.system))?;
    if let Some(folder) = &about.folder {
        let size = DecimalBytes(about.file_bytes);
        field(out, "files", format_args!("{} ({size}) from {folder}", about.files))?;
    }
    about.database.iter().try_for_each(|it| {
        let (rows, tables) = (counted(about.rows, "row"), counted(about.tables, "table"));
        let source = format!("{} ({} {})", it.name, it.vendor, it.version);
        field(out, "database", format_args!("{rows} in {tables} from {source}"))
    })
}

pub(crate) fn holdings(about: &SnapshotInfo) -> String {
    amounts(about.files, about.rows, about.tables)
}

fn amounts(files: u64, rows: u64, tables: u64) -> String {
    format!("{} and {} in {}", counted(files, "file"), counted(rows, "row"), counted(tables, "table"))
}

/// One line for each kind of thing that changed.
pub(crate) fn describe_changes(out: &mut dyn Write, indent: &str, totals: &SiteChanges) -> io::Result<()> {
    let kinds = [
        ("files", totals.files),
        ("directories", totals.directories),
        ("definitions", totals.definitions),
        ("rows", totals.rows),
    ];
    for (kind, ChangeCounts { added, changed, removed }) in
        kinds.into_iter().filter(|(_, it)| *it != ChangeCounts::default())
    {
        writeln!(out, "{indent}{kind:<11} {added} added, {changed} changed, {removed} removed")?;
    }
    if totals.total() == 0 { writeln!(out, "{indent}nothing differs") } else { Ok(()) }
}

impl Report for SnapshotTaken {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        describe_source(out, &self.about)?;
        field(out, "collection", &self.collection)?;
        field(out, "access", if self.closed { "closed" } else { "open to all" })?;
        describe_commit(out, self.added_bytes, &self.chain, self.height)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.committed { Exit::Done } else { Exit::StoredWithTrouble }
    }
}

impl Report for RestoreReport {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", or_dash(self.root))?;
        field(out, "restored", amounts(self.files, self.rows, self.tables))?;
        for it in &self.widened {
            let rows = counted(it.rows, "row");
            let (label, change) = match it.from == it.to {
                true => ("converted", format!("{rows} to {}", it.to)),
                false => ("widened", format!("{} to {} for {rows}", it.from, it.to)),
            };
            let column = format!("table {}, column {}", it.table, it.column);
            field(out, label, format_args!("{column}: {change}, first {} in row {}", it.value, it.row))?;
        }
        fields(out, "problem", &self.problems)?;
        match self.verified {
            true => writeln!(out, "All of it has its recorded counts and hashes."),
            false => writeln!(out, "All but what is named above is restored."),
        }
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn exit(&self) -> Exit {
        if self.verified { Exit::Done } else { Exit::No }
    }
}

impl Report for SiteExported {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "wrote {}", holdings(&self.about))
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn marked(Segment { change, text }: &Segment) -> String {
    match change {
        Change::Same => text.clone(),
        Change::Removed => format!("[-{}-]", excerpt(text)),
        Change::Added => format!("{{+{}+}}", excerpt(text)),
    }
}

impl Report for SiteChange {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let change = match self.change {
            ChangeKind::Added => "added",
            ChangeKind::Changed => "changed",
            ChangeKind::Removed => "removed",
        };
        let key = self.key.as_ref().map(|key| format!(": {key}")).unwrap_or_default();
        let what = if self.what == "row" { "row of" } else { &self.what };
        field(out, change, format_args!("{what} {}{key}", self.name))?;
        for it in self.fields.iter().filter(|_| self.change == ChangeKind::Changed) {
            if let Some(edits) = &it.edits {
                for passage in &edits.passages {
                    let text = String::from_iter(passage.iter().map(marked));
                    field(out, "", format_args!("  {}: {text}", it.name))?;
                }
                continue;
            }
            let [before, after] = [&it.before, &it.after].map(Json::to_string);
            let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
            let skipped = if excerpt(&before) == before && excerpt(&after) == after {
                0
            } else {
                shared.saturating_sub(CONTEXT_CHARS)
            };
            let shown = |text: &str| {
                let rest = String::from_iter(text.chars().skip(skipped));
                format!("{}{}", if skipped > 0 { "…" } else { "" }, excerpt(&rest))
            };
            field(out, "", format_args!("  {}: {} -> {}", it.name, shown(&before), shown(&after)))?;
        }
        Ok(())
    }
}

impl Report for SiteChanges {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        describe_changes(out, "", self)
    }
}

impl Report for SiteSummary {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        field(out, "root", self.root)?;
        describe_source(out, &self.about)?;
        for table in &self.schema {
            field(out, "table", format_args!("{} ({})", table.name, counted(table.rows, "row")))?;
            for column in &table.columns {
                let key = if table.primary_key.contains(&column.name) { ", key" } else { "" };
                let types = format!("{} (from {})", column.sql_type, column.source_type);
                field(out, "", format_args!("  {}  {types}{key}", column.name))?;
            }
        }
        fields(out, "source text", &self.programs)
    }
}

impl Report for SiteFile {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let ending = match (self.kind, &self.target) {
            (EntryKind::Directory, _) => "/".into(),
            (EntryKind::Hardlink, Some(target)) => format!(" = {target}"),
            (_, target) => target.as_ref().map(|it| format!(" -> {it}")).unwrap_or_default(),
        };
        let name = format!("{}{ending}", self.path);
        let (cid, modified) = (or_dash(self.cid), self.modified.whole_seconds());
        writeln!(out, "{cid:<59}  {}  {:>10}  {modified}  {}", self.mode, self.size, printable(&name))
    }
}

impl Report for SiteRow {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let cells = self.values.iter().map(|value| printable(&excerpt(&value.to_string())).into_owned());
        writeln!(out, "{}", Vec::from_iter(cells).join("\t"))
    }
}
