//! Undoing the encodings of a payload that no capture describes.

use std::io::Read;

use warchain_formats::warc::Fields;
use warchain_formats::warc::body::{self, Encoding};

/// Up to `max_bytes` of a payload, decoded. Encodings that are declared but not used are ignored.
pub(crate) fn decoded(mut bytes: Vec<u8>, http: &Fields, max_bytes: u64) -> Vec<u8> {
    let (codings, is_chunked) = body::declared_codings(http);
    let outermost_first = codings.iter().rev().take(body::MAX_ENCODINGS).map(String::as_str);
    for coding in is_chunked.then_some("chunked").into_iter().chain(outermost_first) {
        let encodings: &[Encoding] = match coding {
            "chunked" => &[Encoding::Chunked],
            "gzip" | "x-gzip" => &[Encoding::Gzip],
            "deflate" => &[Encoding::Deflate, Encoding::RawDeflate],
            "br" => &[Encoding::Br],
            "zstd" => &[Encoding::Zstd],
            _ => &[],
        };
        let decoded = encodings.iter().find_map(|encoding| {
            let decoded =
                start_of(body::reader(&bytes[..], bytes.len() as u64, &[*encoding]).ok()?, max_bytes);
            (!decoded.is_empty()).then_some(decoded)
        });
        bytes = decoded.unwrap_or(bytes);
    }
    bytes
}

pub(crate) fn start_of(input: impl Read, max_bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    // Keep the bytes that were read before an error.
    _ = input.take(max_bytes).read_to_end(&mut start);
    start
}
