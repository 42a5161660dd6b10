//! Writing a crawl or collection in another tool's format.

use std::io::{BufWriter, Write};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Code, Error, Result};
use warchain_formats::archive::{self, Capture};
use warchain_repository::access::Viewer;
use warchain_repository::export::{self, Exporter, Written};
use warchain_repository::handle::kept::crawls_in_pin;
use warchain_repository::handle::unpacked::crawls_to_read;
use warchain_repository::handle::{Repository, captures};
use warchain_repository::rules::request::NamedCapture;
use warchain_repository::rules::withheld::{count_withheld_credential_blocks, withheld_under};
use warchain_sites::Snapshot;
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode as _;

use super::car::{write_car, write_ledger};
use crate::context::Context;
use crate::error::NodeError;

/// What to export as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    /// A .warc.gz with one gzip member for each record
    Warc,
    /// A WACZ with its index and list of pages
    Wacz,
    /// Every block, with the evidence of its commit, for `import` or IPFS
    Car,
    /// A sorted CDXJ index of the WARC export
    Cdxj,
    /// URL, time and article text, a row for each page
    Csv,
    /// A CAR of the ledger entries and their commit alone, with no URL or content
    Ledger,
}

/// What an export wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exported {
    /// What was exported.
    #[serde(with = "text")]
    pub root: Cid,
    /// As what.
    pub format: ExportFormat,
    /// Records, captures, blocks or rows, as the format counts.
    pub items: u64,
    /// The captures that a rule or an erasure keeps out of it; at most 1,000. Only the owner is told.
    #[serde(default)]
    pub withheld: Vec<NamedCapture>,
    /// What was left out or changed on the way.
    pub warnings: Vec<String>,
}

/// How many captures, and blocks with credentials, an export leaves out, as far as the viewer may know.
pub fn count_withheld(context: &Context, root: &Cid) -> Result<u64> {
    let repository = context.reading()?;
    Ok(withheld_under(&repository, root, &mut Vec::new())?
        + count_withheld_credential_blocks(&repository, root)?)
}

/// How many blocks with credentials a CAR of `root` lacks.
pub fn count_credentials_withheld(context: &Context, root: &Cid) -> Result<u64> {
    count_withheld_credential_blocks(&context.reading()?, root)
}

/// Exports a crawl or a collection; as a WARC, also one capture; as a CAR, any DAG.
pub fn export(
    context: &Context,
    root: &Cid,
    format: ExportFormat,
    output: &mut dyn Write,
) -> Result<Exported> {
    let repository = context.reading_ledger()?;
    let mut output = BufWriter::with_capacity(256 << 10, output);
    let capture =
        Capture::from_block(&repository.store.get(root)?).ok().filter(|_| format != ExportFormat::Car);
    let crawls = match format {
        ExportFormat::Warc if capture.is_some() => crawls_of_capture(&repository, root)?,
        _ if capture.is_some() => {
            return Err(NodeError::IsACapture
                .because(format!("{root} is one capture, which exports with --format warc or car")));
        }
        ExportFormat::Car if crawls_in_pin(&repository.store, root)?.is_empty() => Vec::new(),
        ExportFormat::Car => archive::visible_crawls_under(&repository.store, root)?,
        _ => crawls_to_read(&repository.store, root)?,
    };
    let exporter = Exporter {
        catalog: repository.catalog(),
        crawls: &crawls,
        scratch: &context.scratch,
        observer: &*context.observer,
    };
    if let Some(capture) = &capture {
        let Written { items, warnings } = export::write_capture(&exporter, capture, &mut output)?;
        output.flush().map_err(Error::from_stream)?;
        return Ok(Exported { root: *root, format, items, withheld: Vec::new(), warnings });
    }
    let Written { items, mut warnings } = match format {
        ExportFormat::Warc => export::write_warc(&exporter, &mut output),
        ExportFormat::Wacz => export::write_wacz(&exporter, &root.to_string(), &mut output),
        ExportFormat::Car => write_car(&repository, root, &crawls, &mut output, &*context.observer),
        ExportFormat::Ledger => write_ledger(&repository, &crawls, &mut output, &*context.observer),
        ExportFormat::Cdxj => export::write_cdxj(&exporter, &mut output),
        ExportFormat::Csv => export::write_csv(&exporter, &mut output),
    }?;
    output.flush().map_err(Error::from_stream)?;
    if matches!(format, ExportFormat::Warc | ExportFormat::Wacz | ExportFormat::Car) {
        warnings.extend(exporter.warning_of_revisits()?);
    }
    for crawl in crawls.iter().filter(|_| !matches!(format, ExportFormat::Car | ExportFormat::Ledger)) {
        let left_out = |_| {
            format!("{crawl} is the snapshot of a site, and is left out; `warchain site export` writes it")
        };
        warnings.extend(Snapshot::open(&repository.store, crawl)?.map(left_out));
    }
    let mut withheld = Vec::new();
    if format != ExportFormat::Ledger && context.viewer == Viewer::Owner {
        let count = withheld_under(&repository, root, &mut withheld)?;
        warnings
            .extend((count > 0).then(|| {
                format!("{} withheld by a rule or erased, and left out", counted(count, "capture"))
            }));
    }
    if format != ExportFormat::Ledger
        && let count @ 1.. = count_withheld_credential_blocks(&repository, root)?
    {
        warnings.push(format!("{} with credentials withheld, and left out", counted(count, "block")));
    }
    let has_gaps = withheld.iter().any(|it| !repository.access.rule_set().is_erased_capture(&it.cid));
    warnings.extend((format == ExportFormat::Car && has_gaps).then(|| {
        "a CAR that lacks what a rule withholds cannot be imported; the WARC export can be put".into()
    }));
    Ok(Exported { root: *root, format, items, withheld, warnings })
}

/// The crawls that hold a capture or its original.
fn crawls_of_capture(repository: &Repository, cid: &Cid) -> Result<Vec<Cid>> {
    let (catalog, capture) = (repository.catalog(), captures::capture(repository, cid)?);
    let mut crawls = catalog.crawls_with_capture(cid, &capture)?;
    if let Some(original) = catalog.original_of(&capture)? {
        crawls.extend(catalog.crawls_with_capture(&original.cid, &original.capture)?);
    }
    Ok(crawls)
}
