//! The `site` commands. The comments on their flags are the text of `--help`.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use warchain_common::{Observer, Result};
use warchain_network::{Multiaddr, parse_address};
use warchain_node::{Event, Request, TakeSnapshot};
use warchain_sites::{DatabaseUrl, Restore, TypeMapping, XML_SCHEMA};
use warchain_store::IoContext;

use crate::args::seconds;
use crate::output::Output;

#[derive(Subcommand)]
pub(crate) enum SiteCommand {
    /// Store a site's folder and database as one snapshot, and commit it
    ///
    /// The database is read in one transaction, and only what changed takes room. A snapshot holds the
    /// site's secrets, so it is closed to peers and readers unless --open is given.
    #[command(
        after_help = "Example:\n  warchain site snapshot --files /var/www/news --db mysql://reader@localhost/news"
    )]
    Snapshot {
        #[command(flatten)]
        parts: Parts,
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
    #[command(after_help = "Example:\n  warchain site restore ROOT --files copy --db sqlite:copy.db")]
    Restore {
        /// A snapshot, a collection for its latest, or an export; - is standard input
        #[arg(value_name = "ROOT|FILE.xml")]
        source: PathBuf,
        #[command(flatten)]
        parts: Parts,
        /// Replace files and tables of the same names in a target that is not empty; others stay
        #[arg(long)]
        force: bool,
        /// Use the standard schema even on the snapshot's own vendor, and run none of its SQL
        #[arg(long)]
        standard: bool,
    },
    /// Write a snapshot as one XML document
    Export {
        /// A snapshot, or a collection for its latest
        root: String,
        /// The file to write; - is standard output
        #[arg(long, short, value_name = "FILE.xml")]
        output: PathBuf,
    },
    /// Show the files, tables and rows that were added, changed and removed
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
    Show {
        /// A snapshot, or a collection for its latest
        root: String,
    },
    /// List a snapshot's files, or the rows of one table
    Ls {
        /// A snapshot, or a collection for its latest
        root: String,
        /// List this table's rows
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
    },
    /// Print the XML Schema that every export is valid against
    Schema,
}

#[derive(Args)]
pub(crate) struct Parts {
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

impl Parts {
    fn database(&self) -> Result<Option<DatabaseUrl>> {
        let Some(path) = &self.db_file else { return Ok(self.db.as_deref().map(DatabaseUrl::new)) };
        let text = std::fs::read_to_string(path).context("read", path)?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        match Vec::from_iter(lines.filter(|it| !it.is_empty() && !it.starts_with('#')))[..] {
            [url] if url.split(':').next().is_some_and(|scheme| !scheme.contains('=')) => {
                Ok(Some(DatabaseUrl::new(url)))
            }
            _ => Err(warchain_common::Error::Refused(format!(
                "{} must have one line with the database's URL, and no name before it",
                path.display()
            ))),
        }
    }

    fn types(&self) -> Result<TypeMapping> {
        self.types.as_deref().map_or(Ok(TypeMapping::default()), TypeMapping::read)
    }
}

fn is_export(source: &Path) -> bool {
    let is_file = source.metadata().is_ok_and(|it| !it.is_dir());
    is_file || source == "-" || source.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml"))
}

/// `None` if the command needed no repository, and is done.
pub(crate) fn to_request(
    command: &SiteCommand,
    observer: &dyn Observer,
    output: &mut Output,
) -> Result<Option<Request>> {
    Ok(Some(match command {
        SiteCommand::Snapshot { parts, collection, open, timeout, .. } => {
            Request::SnapshotSite(TakeSnapshot {
                files: parts.files.clone(),
                database: parts.database()?,
                collection: collection.clone(),
                open: *open,
                types: parts.types()?,
                timeout: *timeout,
            })
        }
        SiteCommand::Restore { source, parts, force, standard } => {
            let request = Restore {
                files: parts.files.clone(),
                database: parts.database()?,
                force: *force,
                standard: *standard,
                types: parts.types()?,
            };
            if !is_export(source) {
                return Ok(Some(Request::RestoreSite {
                    name: source.to_string_lossy().into_owned(),
                    request,
                }));
            }
            let input: Box<dyn io::Read> = if source == "-" {
                Box::new(io::stdin())
            } else {
                Box::new(File::open(source).context("read", source)?)
            };
            let restored = request.from_xml(
                BufReader::with_capacity(256 << 10, input),
                &std::env::temp_dir(),
                observer,
            )?;
            return output.show(Event::Restored(restored)).map(|()| None);
        }
        SiteCommand::Export { root, output: path } => {
            output.send_secrets_to(path)?;
            Request::ExportSite { name: root.clone() }
        }
        SiteCommand::Diff { before, after, summary } => {
            output.expect_arrays(if *summary { &[] } else { &["changes"] });
            Request::DiffSites { before: before.clone(), after: after.clone(), list: !summary }
        }
        SiteCommand::Show { root } => Request::DescribeSite { name: root.clone() },
        SiteCommand::Ls { root, table } => Request::ListSite { name: root.clone(), table: table.clone() },
        SiteCommand::Schema => {
            return output.show(Event::Data(XML_SCHEMA.as_bytes().to_vec().into())).map(|()| None);
        }
    }))
}
