//! Exports with one line for each capture: CDXJ and CSV.

use std::io::{self, Write};

use bytes::Buf;
use serde::Serialize;
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_common::text::escape_csv_formula;
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::archive::{Capture, document};
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, HashKind};

use super::records::write_records;
use super::request_key::index_key;
use super::{Exporter, Written};
use crate::RepositoryError::IndexDamaged;
use crate::catalog::segments::joined;

/// The name that a CDXJ line gives the exported WARC.
pub(super) const WARC_NAME: &str = "data.warc.gz";

/// The JSON of a CDXJ line. Numbers are strings there, as pywb writes them.
#[derive(Serialize)]
struct IndexFields<'a> {
    url: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    /// ReplayWeb.page makes the key again from this.
    #[serde(rename = "requestBody", skip_serializing_if = "Option::is_none")]
    request_body: Option<String>,
    length: String,
    offset: String,
    filename: &'a str,
    cid: String,
}

/// A sorted CDXJ index of the .warc.gz that [`write_warc`](super::write_warc) writes.
pub fn write_cdxj(exporter: &Exporter, output: &mut dyn Write) -> Result<Written> {
    let (mut written, lines) = write_indexed_records(exporter, &mut io::sink())?;
    written.items = write_lines(lines, output)?;
    Ok(written)
}

/// Writes the .warc.gz, and returns its CDXJ lines as sorted keys.
pub(super) fn write_indexed_records(exporter: &Exporter, warc: &mut dyn Write) -> Result<(Written, Sorted)> {
    // Records come in the order of their files and captures in that of URLs: a sort by the
    // digest of the head joins them.
    let mut captures = Sorter::new(exporter.scratch);
    let mut hashes = Vec::new();
    exporter.for_each_capture("reading", |cid, capture| {
        let hash = HashKind::of(&capture.head)?;
        hashes.extend((!hashes.contains(&hash)).then_some(hash));
        captures.push(&Digest::in_cid(&capture.head).0, &cid.to_bytes())
    })?;
    let mut places = Sorter::new(exporter.scratch);
    let written = write_records(exporter, warc, |record, place| {
        let value = [place.start.to_be_bytes(), (place.end - place.start).to_be_bytes()].concat();
        hashes
            .iter()
            .try_for_each(|hash| places.push(&[&hash.digest(&record.head)[..], &value].concat(), b""))
    })?;

    let (mut places, mut lines) = (places.finish()?, Sorter::new(exporter.scratch));
    for row in captures.finish()? {
        let (head, cid) = row?;
        while places.peek_key().is_some_and(|key| key[..head.len()] < head[..]) {
            places.next().transpose()?;
        }
        // A capture that several crawls share is written, and so listed, once.
        let Some((key, _)) = places.next_under(&head)? else { continue };
        let cid = Cid::try_from(cid).map_err(|cause| IndexDamaged.because(cause.to_string()))?;
        let mut place = &key[head.len()..];
        let (offset, length) = (place.get_u64(), place.get_u64());
        let capture = joined(exporter.catalog, &Capture::read(exporter.catalog.store, &cid)?)?
            .with_corrected_head(exporter.catalog.store)?;
        lines.push(index_line(exporter, &cid, &capture, offset, length)?.as_bytes(), b"")?;
    }
    Ok((written, lines.finish()?))
}

/// URL, time and article text, for each capture that has text.
pub fn write_csv(exporter: &Exporter, output: &mut dyn Write) -> Result<Written> {
    let output_error = |error: csv::Error| Error::Output(error.into());
    let mut table = csv::Writer::from_writer(output);
    table.write_record(["url", "time", "text"]).map_err(output_error)?;
    let mut written = Written::default();
    exporter.for_each_capture("exporting", |_, capture| {
        let original = exporter.catalog.original_of(capture)?;
        let content = original.as_ref().map_or(capture, |original| &original.capture);
        let content = &joined(exporter.catalog, content)?.with_corrected_head(exporter.catalog.store)?;
        let text = match document::page(content, exporter.catalog.store) {
            Err(error) if error.is_withheld() => return Ok(()),
            page => page?.map(|page| page.text()),
        };
        let text = match text {
            None if content.media_type.as_deref() == Some("text/plain") => {
                document::text(content, exporter.catalog.store)?
            }
            text => text,
        };
        let time = capture.time.map(|time| time.to_string()).unwrap_or_default();
        written.items += 1;
        table
            .write_record([
                &*escape_csv_formula(&capture.url),
                &time,
                &escape_csv_formula(&text.unwrap_or_default()),
            ])
            .map_err(output_error)
    })?;
    table.flush().map_err(Error::Output)?;
    Ok(written)
}

fn index_line(exporter: &Exporter, cid: &Cid, capture: &Capture, offset: u64, length: u64) -> Result<String> {
    let (key, request_body) = index_key(exporter.catalog, capture)?;
    let of_body = || Some(format!("sha256:{}", capture.body.as_ref()?.sha256));
    let fields = IndexFields {
        url: &capture.url,
        mime: if capture.is_revisit() { Some("warc/revisit") } else { capture.media_type.as_deref() },
        status: capture.status.map(|status| status.to_string()),
        digest: capture.payload_digest.clone().or_else(of_body),
        method: capture.request.as_ref().and_then(|request| request.method.as_deref()),
        request_body,
        length: length.to_string(),
        offset: offset.to_string(),
        filename: WARC_NAME,
        cid: cid.to_string(),
    };
    let time = capture.time.unwrap_or(Time(0)).to_digits();
    Ok(format!("{key} {time} {}", serde_json::to_string(&fields).unwrap_or_default()))
}

pub(super) fn write_lines(lines: Sorted, output: &mut dyn Write) -> Result<u64> {
    let mut count = 0;
    for line in lines {
        output.write_all(&[&line?.0[..], b"\n"].concat()).map_err(Error::Output)?;
        count += 1;
    }
    Ok(count)
}
