//! WACZ 1.1.1: the WARC, its index and a list of pages in one ZIP file.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use serde_json::{Value, json};
use warchain_common::digest::Hasher;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::document;
use warchain_store::IoContext;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::records::CountingWriter;
use super::tables::{WARC_NAME, write_indexed_records, write_lines};
use super::{Exporter, Written};
use crate::catalog::segments::joined;

type Zip = ZipWriter<BufWriter<File>>;

/// A WACZ named `title`. It is built in a temporary file, since a ZIP entry whose size
/// follows its bytes cannot be read as a stream.
pub fn write_wacz(exporter: &Exporter, title: &str, output: &mut dyn Write) -> Result<Written> {
    let file = tempfile::tempfile_in(exporter.scratch).context("write in", exporter.scratch)?;
    let mut zip = ZipWriter::new(BufWriter::new(file));
    let ((written, lines), warc) =
        add(&mut zip, &format!("archive/{WARC_NAME}"), |it| write_indexed_records(exporter, it))?;
    let (_, index) = add(&mut zip, "indexes/index.cdx", |entry| write_lines(lines, entry))?;
    let (latest, pages) = add(&mut zip, "pages/pages.jsonl", |entry| write_pages(exporter, entry))?;
    let package = json!({
        "profile": "data-package",
        "wacz_version": "1.1.1",
        "title": title,
        "created": latest.unwrap_or(Time(0)).whole_seconds(),
        "software": concat!("warchain ", env!("CARGO_PKG_VERSION")),
        "resources": [warc, index, pages],
    });
    let ((), package) = add(&mut zip, "datapackage.json", |entry| write_json(entry, &package))?;
    let digest = json!({ "path": package["path"], "hash": package["hash"] });
    add(&mut zip, "datapackage-digest.json", |entry| write_json(entry, &digest))?;

    let finished = zip.finish().map_err(io::Error::from).and_then(|it| Ok(it.into_inner()?));
    let mut file = finished.context("write in", exporter.scratch)?;
    file.rewind().context("read in", exporter.scratch)?;
    io::copy(&mut file, output).map_err(Error::Output)?;
    Ok(written)
}

/// Lists the HTML pages that were served, and returns the latest time of any capture.
fn write_pages(exporter: &Exporter, output: &mut dyn Write) -> Result<Option<Time>> {
    write_json(output, &json!({ "format": "json-pages-1.0", "id": "pages", "title": "All pages" }))?;
    let mut latest = None;
    exporter.for_each_capture("listing pages", |cid, capture| {
        latest = latest.max(capture.time);
        let capture = &capture.with_corrected_head(exporter.catalog.store)?;
        let was_served = capture.status.is_none_or(|status| status == 200) && capture.request_key().is_none();
        let Some(time) = capture.time.filter(|_| was_served) else { return Ok(()) };
        let original = exporter.catalog.original_of(capture)?;
        let content = original.as_ref().map_or(capture, |original| &original.capture);
        let page = match document::page(&joined(exporter.catalog, content)?, exporter.catalog.store) {
            Err(error) if error.is_withheld() => None,
            page => page?,
        };
        let Some(page) = page else { return Ok(()) };
        write_json(
            output,
            &json!({ "id": cid.to_string(), "url": capture.url, "ts": time, "title": page.title }),
        )
    })?;
    Ok(latest)
}

/// Adds an entry, and returns its description for the data package.
fn add<T>(zip: &mut Zip, path: &str, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<(T, Value)> {
    // Replay reads ranges of the WARC, so it must be stored as it is.
    let is_warc = path.starts_with("archive/");
    let method = if is_warc { CompressionMethod::Stored } else { CompressionMethod::Deflated };
    let options =
        SimpleFileOptions::default().compression_method(method).large_file(!path.ends_with(".json"));
    zip.start_file(path, options).map_err(|cause| Error::Output(cause.into()))?;
    let mut entry = CountingWriter { output: zip, bytes: 0, hasher: Some(Hasher::default()) };
    let done = write(&mut entry)?;
    let hash = format!("sha256:{}", entry.hasher.unwrap_or_default().finish());
    Ok((done, json!({ "name": path.rsplit('/').next(), "path": path, "hash": hash, "bytes": entry.bytes })))
}

fn write_json(output: &mut dyn Write, value: &Value) -> Result<()> {
    output.write_all(format!("{value}\n").as_bytes()).map_err(Error::Output)
}
