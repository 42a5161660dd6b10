//! What the fuzz targets do with their input. None may panic, hang or fill the memory.

use std::io::{self, Read};

use bytes::Bytes;
use warchain_formats::warc::{Compression, Decompressor, Framer, HttpHead, PieceKind, Span, body, lenient};
use warchain_ledger::proof::{Checkpoint, FinalBlocks, Proof};
use warchain_sites::{DatabaseUrl, Restore};

pub use warchain_network::bitswap::fuzz as bitswap;

/// Keeps what unpacks to gigabytes from passing for a hang.
const MAX_STREAM_BYTES: u64 = 1 << 20;

/// A WARC or ARC in any container. Its pieces must join up to the stream again.
pub fn warc(data: &[u8]) {
    let (mut stream, mut joined) = (Vec::new(), Vec::new());
    let Ok(container) = Decompressor::new(&Span::from(Bytes::copy_from_slice(data)), Compression::of(data))
    else {
        return;
    };
    _ = container.take(MAX_STREAM_BYTES).read_to_end(&mut stream);
    let mut framer = Framer::new(&stream[..], &std::env::temp_dir());
    while let Some(piece) = framer.next_piece().expect("memory can be read") {
        assert_eq!(piece.offset, joined.len() as u64);
        let copied = match piece.kind {
            PieceKind::Junk(junk) => io::copy(&mut junk.reader(), &mut joined),
            PieceKind::Record(record) => {
                let url = record.uri("WARC-Target-URI").unwrap_or_default();
                _ = (
                    warchain_formats::urlkey::surt(&url),
                    warchain_formats::urlkey::canonical(&url),
                    record.record_type(),
                );
                _ = (record.time("WARC-Date"), record.digest("WARC-Payload-Digest"));
                io::copy(
                    &mut record.head[..].chain(record.payload.reader()).chain(&record.trailer[..]),
                    &mut joined,
                )
            }
        };
        copied.expect("memory can be read");
    }
    assert!(joined == stream, "the pieces are not the stream");
}

/// An HTTP response, as it comes from a server and as it lies in a record, down to its article.
pub fn http(data: &[u8]) {
    warchain_crawler::fuzz(data);
    let (data, end) =
        (Bytes::copy_from_slice(data), warchain_formats::warc::head_length(data).unwrap_or(data.len()));
    let http = HttpHead::parse(data.slice(..end));
    _ = (http.status(), http.method());
    for is_truncated in [false, true] {
        _ = body::decode(&Span::from(data.slice(end..)), &http, is_truncated, MAX_STREAM_BYTES as usize);
    }
    let (payload, fields, media_type) = (&Span::from(data.clone()), &http.fields, None);
    _ = lenient::NonstandardHead::find(payload);
    _ = lenient::ResponseBody { payload, start: end as u64, fields, status: 200, media_type, recorded: None }
        .review();
    warchain_formats::article::extract(&data[end..], None).hash();
}

/// A proof or a checkpoint, against the chain that it names itself.
pub fn proof(data: &[u8]) {
    if let Ok(proof) = Proof::from_bytes(data) {
        _ = proof.chain().and_then(|chain| proof.verify(&chain));
    }
    _ = Checkpoint::from_bytes(data).and_then(|it| it.final_blocks());
    _ = FinalBlocks::from_bytes(data).and_then(|it| it.compare(&it));
}

/// An export, restored through the standard schema so that none of its SQL runs.
pub fn site_xml(data: &[u8]) {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let database = DatabaseUrl::new(&format!("sqlite:{}", folder.path().join("site.db").display()));
    let request = Restore { database: Some(database), standard: true, ..Restore::default() };
    _ = request.from_xml(data, folder.path(), &());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_targets_take_a_sample_that_is_cut_anywhere() {
        let sample = include_bytes!("../../../examples/sample.warc");
        let response = &sample[memchr::memmem::find(sample, b"HTTP/1.1 200").unwrap()..];
        for end in (0..response.len()).step_by(97) {
            [warc, bitswap, proof, site_xml].iter().for_each(|target| target(&sample[..end]));
            http(&response[..end]);
        }
    }
}
