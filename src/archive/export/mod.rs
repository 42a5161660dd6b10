//! Writing crawls in the formats of other tools.

mod records;
mod tables;
mod wacz;

use std::io::Write;
use std::path::Path;

pub(crate) use self::records::record_id;
use super::Catalog;
use crate::store::Cid;
use crate::{Observer, Result};

/// What was written.
#[derive(Debug, Default)]
pub(crate) struct Written {
    /// Records, captures or rows, as the format counts.
    pub items: u64,
    pub warnings: Vec<String>,
}

/// Exports some crawls.
pub(crate) struct Exporter<'a> {
    pub catalog: Catalog<'a>,
    pub crawls: &'a [Cid],
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub observer: &'a dyn Observer,
}

impl Exporter<'_> {
    /// A .warc.gz with one gzip member for each record.
    pub fn warc(&self, output: &mut dyn Write) -> Result<Written> {
        self.write_records(output, |_, _| Ok(()))
    }
}
