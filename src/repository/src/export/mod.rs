//! Writing crawls in the formats of other tools.

mod capture;
mod records;
mod request_key;
mod segments;
mod tables;
mod wacz;

use std::collections::HashSet;
use std::path::Path;

use warchain_common::text::counted;
use warchain_common::{Observer, Result};
use warchain_formats::archive::{Capture, Crawl};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode;

use crate::catalog::Catalog;

pub use self::capture::write_capture;
pub use self::records::write_warc;
pub use self::tables::{write_cdxj, write_csv};
pub use self::wacz::write_wacz;

#[derive(Debug, Default)]
pub struct Written {
    /// Records, captures or rows, as the format counts.
    pub items: u64,
    pub warnings: Vec<String>,
}

/// The crawls to export. Each format is a function that takes this, in a file of its own.
pub struct Exporter<'a> {
    pub catalog: Catalog<'a>,
    pub crawls: &'a [Cid],
    pub scratch: &'a Path,
    pub observer: &'a dyn Observer,
}

impl Exporter<'_> {
    /// A warning if any revisit's original is in none of the crawls.
    pub fn warning_of_revisits(&self) -> Result<Option<String>> {
        let (crawls, mut count) = (HashSet::<&Cid>::from_iter(self.crawls), 0);
        self.for_each_capture("finding originals", |_, capture| {
            let original = self.catalog.original_among(capture, &|crawl| crawls.contains(crawl))?;
            count += u64::from(capture.is_revisit() && original.is_none());
            Ok(())
        })?;
        Ok((count > 0).then(|| {
            format!("the content of {} is in other crawls, and is left out", counted(count, "revisit"))
        }))
    }

    fn for_each_capture(&self, task: &str, mut each: impl FnMut(&Cid, &Capture) -> Result<()>) -> Result<()> {
        let store = self.catalog.store;
        for root in self.crawls {
            let crawl = Crawl::read(store, root)?;
            for capture in crawl.visible_captures(store) {
                let (done, cid, capture) = capture?;
                self.observer.count(task, done, crawl.captures.count);
                each(&cid, &capture)?;
            }
        }
        Ok(())
    }
}
