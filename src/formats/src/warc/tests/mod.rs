mod bodies;
mod containers;
mod framing;

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;

use super::Span;

fn span(bytes: &[u8]) -> Span {
    Bytes::copy_from_slice(bytes).into()
}

fn record(number: usize, block: &[u8]) -> Vec<u8> {
    let head = format!(
        "WARC/1.1\r\nWARC-Target-URI: http://example.org/{number}\r\nWARC-Type: response\r\n\
         Content-Length: {}\r\n\r\n",
        block.len()
    );
    [head.as_bytes(), block, b"\r\n\r\n"].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ::zstd::bulk::compress(bytes, 1).unwrap()
}
