//! One capture as a WARC that other tools can replay.

use std::io::{self, Read, Write};

use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_formats::archive::Capture;
use warchain_formats::warc::{Framer, PieceKind};
use warchain_store::dag::unixfs::FileReader;
use warchain_store::{Cid, IoContext};

use super::records::write_record;
use super::segments::WholeRecords;
use super::{Exporter, Written};

/// Writes the records of a capture and its request, after those of its original if it is a revisit. The exporter's
/// crawls are searched for later segments.
pub fn write_capture(exporter: &Exporter, capture: &Capture, mut output: &mut dyn Write) -> Result<Written> {
    let (store, mut written, mut withheld) = (exporter.catalog.store, Written::default(), 0);
    let whole_records = WholeRecords::find(exporter, &mut Vec::new())?;
    let original = exporter.catalog.original_of(capture)?.map(|it| it.capture);
    if capture.is_revisit() && original.is_none() {
        written
            .warnings
            .push("this is a revisit whose original is withheld or not here, so it has no content".into());
    }
    let mut write = |head: &Cid, payload: Option<Cid>| -> Result<()> {
        let head = store.get(head)?;
        let payload: Box<dyn Read> = match payload {
            Some(payload) => Box::new(FileReader::open(store, &payload)?),
            None => Box::new(io::empty()),
        };
        let bytes = head.data()[..].chain(payload);
        let mut framer = Framer::new(bytes.chain(&b"\r\n\r\n"[..]), exporter.scratch);
        let piece = framer.next_piece().context("spool a record in", exporter.scratch)?;
        if let Some(PieceKind::Record(record)) = piece.map(|piece| piece.kind) {
            written.items += u64::from(write_record(&mut output, &record, &whole_records)?);
        }
        Ok(())
    };
    for capture in original.iter().chain([capture]) {
        write(&capture.head, Some(capture.payload))?;
        match capture.request.as_ref().map(|request| write(&request.head, request.payload)) {
            Some(Err(error)) if Error::is_withheld(&error) => withheld += 1,
            outcome => outcome.unwrap_or(Ok(()))?,
        }
    }
    written
        .warnings
        .extend((withheld > 0).then(|| format!("{} withheld, and left out", counted(withheld, "request"))));
    Ok(written)
}
