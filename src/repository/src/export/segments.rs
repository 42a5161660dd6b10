//! Exporting a record in segments as one record, since few tools join them.

use std::collections::HashMap;
use std::io::BufRead;

use warchain_common::{Digest, Result};
use warchain_formats::urlkey;
use warchain_formats::warc::Record;
use warchain_formats::warc::parts::{JoinedPayload, Parts};

use super::Exporter;
use crate::catalog::segments::{self, Joined, origin_of, warnings_of_segments};

/// The records of an export whose segments are all here, by origin and URL.
pub(super) struct WholeRecords<'a> {
    exporter: &'a Exporter<'a>,
    found: HashMap<(Digest, Digest), Joined>,
}

/// What a first segment needs to become the whole record.
pub(super) struct Completion<'a> {
    /// The WARC fields that are true only of the segment.
    pub stale_fields: Vec<&'static str>,
    pub length: u64,
    pub rest: Box<dyn BufRead + 'a>,
}

impl<'a> WholeRecords<'a> {
    /// Adds a warning for each record that stays in segments.
    pub fn find(exporter: &'a Exporter<'a>, warnings: &mut Vec<String>) -> Result<Self> {
        let (catalog, mut found) = (exporter.catalog, HashMap::new());
        for crawl in exporter.crawls {
            warnings.extend(warnings_of_segments(catalog, crawl)?);
            for (holder, cid, capture) in segments::captures_in_segments(catalog, crawl)? {
                if holder == *crawl
                    && !catalog.store.hides(&cid)?
                    && let Some(joined) = segments::join(catalog, &capture)?
                    && joined.capture.correction.segment_fault.is_none()
                {
                    found.insert((joined.segments[0].origin, urlkey::hash(&capture.url)), joined);
                }
            }
        }
        Ok(Self { exporter, found })
    }

    /// Whether `record` is written as a part of another.
    pub fn absorbs(&self, record: &Record) -> bool {
        self.named_by(record, "WARC-Segment-Origin-ID").is_some()
    }

    pub fn completion_of(&self, record: &Record) -> Option<Completion<'a>> {
        let Joined { capture, segments } = self.named_by(record, "WARC-Record-ID")?;
        let parts = Parts::from_iter(segments[1..].iter().flat_map(|it| it.parts.iter().cloned()));
        let rest = JoinedPayload(self.exporter.catalog.store, parts);
        let mut stale_fields = vec!["WARC-Segment-Number", "WARC-Segment-Total-Length", "WARC-Block-Digest"];
        stale_fields.extend(capture.payload_digest.is_none().then_some("WARC-Payload-Digest"));
        let length = record.http_head().len() as u64 + record.payload.len() + rest.length();
        Some(Completion { stale_fields, length, rest: rest.reader_at(0) })
    }

    fn named_by(&self, record: &Record, field: &str) -> Option<&Joined> {
        record.field("WARC-Segment-Number")?;
        self.found.get(&(origin_of(&record.field(field)?), urlkey::hash(&record.uri("WARC-Target-URI")?)))
    }
}
