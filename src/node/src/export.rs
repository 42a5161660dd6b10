//! Writing a crawl or collection in another tool's format.

use std::io::{BufWriter, Write};

use serde::{Deserialize, Serialize};
use warchain_common::text::{self, counted};
use warchain_common::{Error, Result};
use warchain_formats::archive;
use warchain_repository::access::{Viewer, for_each_capture};
use warchain_repository::export::{Exporter, Written};
use warchain_sites::Snapshot;
use warchain_store::Cid;

use crate::Node;
use crate::repository::{Repository, crawls_in_pin};
use crate::rules::{MAX_NAMED, Named};

/// What to export as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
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
    pub format: Format,
    /// Records, captures, blocks or rows, as the format counts.
    pub items: u64,
    /// The captures that a rule or an erasure keeps out of it; at most 1,000. Only the owner is told.
    #[serde(default)]
    pub withheld: Vec<Named>,
    /// What was left out or changed on the way.
    pub warnings: Vec<String>,
}

impl Node {
    /// How many captures, and blocks with credentials, an export leaves out, as far as the viewer may know.
    pub fn count_withheld(&self, root: &Cid) -> Result<u64> {
        let repository = self.reading()?;
        Ok(repository.withheld_under(root, &mut Vec::new())? + repository.count_credentials_withheld(root)?)
    }

    /// How many blocks with credentials a CAR of `root` lacks.
    pub fn count_credentials_withheld(&self, root: &Cid) -> Result<u64> {
        self.reading()?.count_credentials_withheld(root)
    }

    /// Exports a crawl or a collection; as a CAR, any DAG.
    pub fn export(&self, root: &Cid, format: Format, output: &mut dyn Write) -> Result<Exported> {
        let repository = self.reading_ledger()?;
        let mut output = BufWriter::with_capacity(256 << 10, output);
        let crawls = match format {
            Format::Car if crawls_in_pin(&repository.store, root)?.is_empty() => Vec::new(),
            _ => archive::shown_crawls_under(&repository.store, root)?,
        };
        let exporter = Exporter {
            catalog: repository.catalog(),
            crawls: &crawls,
            scratch: &self.scratch,
            observer: &*self.observer,
        };
        let Written { items, mut warnings } = match format {
            Format::Warc => exporter.warc(&mut output),
            Format::Wacz => exporter.wacz(&root.to_string(), &mut output),
            Format::Car => self.write_car(&repository, root, &crawls, &mut output),
            Format::Ledger => self.write_ledger(&repository, &crawls, &mut output),
            Format::Cdxj => exporter.cdxj(&mut output),
            Format::Csv => exporter.csv(&mut output),
        }?;
        output.flush().map_err(Error::from_stream)?;
        if matches!(format, Format::Warc | Format::Wacz | Format::Car) {
            warnings.extend(exporter.warning_of_revisits()?);
        }
        for crawl in crawls.iter().filter(|_| !matches!(format, Format::Car | Format::Ledger)) {
            let left_out = |_| {
                format!(
                    "{crawl} is the snapshot of a site, and is left out; `warchain site export` writes it"
                )
            };
            warnings.extend(Snapshot::open(&repository.store, crawl)?.map(left_out));
        }
        let mut withheld = Vec::new();
        if format != Format::Ledger && self.viewer == Viewer::Owner {
            let count = repository.withheld_under(root, &mut withheld)?;
            warnings.extend((count > 0).then(|| {
                format!("{} withheld by a rule or erased, and left out", counted(count, "capture"))
            }));
        }
        if format != Format::Ledger
            && let count @ 1.. = repository.count_credentials_withheld(root)?
        {
            warnings.push(format!("{} with credentials withheld, and left out", counted(count, "block")));
        }
        let is_holed = withheld.iter().any(|it| !repository.access.book().is_erased_capture(&it.cid));
        warnings.extend((format == Format::Car && is_holed).then(|| {
            "a CAR that lacks what a rule withholds cannot be imported; the WARC export can be put".into()
        }));
        Ok(Exported { root: *root, format, items, withheld, warnings })
    }
}

impl Repository {
    fn count_credentials_withheld(&self, root: &Cid) -> Result<u64> {
        Ok(self.credentials_withheld_under(root)?.iter().map(|(_, blocks)| blocks.len() as u64).sum())
    }

    /// Names the captures under `root` that this handle hides, and counts them.
    fn withheld_under(&self, root: &Cid, named: &mut Vec<Named>) -> Result<u64> {
        let (raw, book, mut count) = (self.store.unscreened(), self.access.book(), 0);
        if book.is_empty() && book.noted.is_empty() {
            return Ok(0);
        }
        for crawl in crawls_in_pin(&raw, root)? {
            for_each_capture(&raw, &crawl, |cid, capture| {
                let parts = [cid, &capture.head, &capture.payload].map(|cid| self.store.refusal(cid));
                let refusals =
                    Vec::from_iter(parts.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
                let is_secret =
                    self.viewer != Some(Viewer::Owner) && refusals.iter().any(|it| it.is_hidden());
                if refusals.iter().any(|it| !it.is_for_credentials()) && !is_secret {
                    count += 1;
                    named.extend((named.len() < MAX_NAMED).then(|| Named {
                        cid: *cid,
                        url: capture.url.clone(),
                        time: capture.time,
                    }));
                }
                Ok(())
            })?;
        }
        Ok(count)
    }
}
