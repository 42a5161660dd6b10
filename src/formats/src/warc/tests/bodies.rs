use std::io::{self, BufReader, Read};

use flate2::read::{DeflateEncoder, ZlibEncoder};
use warchain_common::Digest;

use super::{gzip, span, zstd};
use crate::warc::body;
use crate::warc::body::Encoding::{self, Br, Chunked, Deflate, Gzip, RawDeflate, Zstd};
use crate::warc::{DeclaredDigest, HttpHead};

const TEXT: &[u8] = b"A body, a body, a body, and its end.";
const TEXT_IN_BROTLI: &[u8] = b"\x1b\x23\x00\xf8\x1d\x87\x71\x2c\xb1\xca\xd0\x48\x5c\x28\x41\x82\xc2\x5a\xac\xcc\xed\x4d\xb3\xb8\x90\xe5\xc9\x42\x44\xd1\xa7\x1c\xf0\xe7\x84\x1b\xb3\x3a\x4b";
const CHUNKED: &str = "Transfer-Encoding: chunked";

fn all(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map(|_| bytes)
}

fn chunked(bytes: &[u8]) -> Vec<u8> {
    let chunk = |data: &[u8]| [format!("{:X};a=b\r\n", data.len()).as_bytes(), data, b"\r\n"].concat();
    bytes.chunks(11).chain([&[][..]]).flat_map(chunk).collect()
}

/// The name that a server would give, the payload, and the encoding that it really has.
fn compressed() -> [(&'static str, Vec<u8>, Encoding); 5] {
    let level = flate2::Compression::fast();
    [
        ("X-Gzip", gzip(TEXT), Gzip),
        ("deflate", all(ZlibEncoder::new(TEXT, level)).unwrap(), Deflate),
        ("deflate", all(DeflateEncoder::new(TEXT, level)).unwrap(), RawDeflate),
        ("br", TEXT_IN_BROTLI.to_vec(), Br),
        ("zstd", zstd(TEXT), Zstd),
    ]
}

/// Decodes as ingest does, and checks that a later reader gets the same body in any read size.
fn decode(headers: &str, payload: &[u8], truncated: bool) -> (Vec<u8>, Vec<Encoding>, Option<String>) {
    let http = HttpHead::parse(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n").into());
    let Some(decoded) = body::decode(&span(payload), &http, truncated, 1 << 20).unwrap() else {
        return (payload.to_vec(), Vec::new(), None);
    };
    assert_eq!(
        (decoded.body.sha256, decoded.body.size),
        (Digest::of(&decoded.start), decoded.start.len() as u64)
    );
    for step in [1, 7] {
        assert_eq!(read(payload, step, &decoded.body.encodings).unwrap(), decoded.start);
    }
    (decoded.start, decoded.body.encodings, decoded.warning)
}

fn read(payload: &[u8], step: usize, encodings: &[Encoding]) -> io::Result<Vec<u8>> {
    all(body::reader(BufReader::with_capacity(step, payload), payload.len() as u64, encodings)?)
}

#[test]
fn each_encoding_is_undone_with_or_without_chunks() {
    for (name, payload, encoding) in compressed() {
        let header = format!("Content-Encoding: {name}");
        assert_eq!(decode(&header, &payload, false), (TEXT.to_vec(), vec![encoding], None));
        let both = format!("{header}\r\n{CHUNKED}");
        assert_eq!(decode(&both, &chunked(&payload), false), (TEXT.to_vec(), vec![Chunked, encoding], None));
        assert_eq!(decode(&both, &payload, false), (TEXT.to_vec(), vec![encoding], None));
    }
    let layered = decode("Content-Encoding: zstd, identity, gzip", &gzip(&zstd(TEXT)), false);
    assert_eq!(layered, (TEXT.to_vec(), vec![Gzip, Zstd], None));
    let members = [gzip(&TEXT[..9]), gzip(&TEXT[9..]), b"\r\n".to_vec()].concat();
    assert_eq!(decode("Content-Encoding: gzip", &members, false), (TEXT.to_vec(), vec![Gzip], None));
}

#[test]
fn a_body_that_was_stored_decoded_is_taken_as_it_is() {
    for header in [CHUNKED, "Content-Encoding: gzip", "Content-Encoding: zstd"] {
        for payload in [TEXT, b"", b"0", b"cafe\r\nau lait"] {
            assert_eq!(decode(header, payload, false), (payload.to_vec(), Vec::new(), None));
        }
    }
}

#[test]
fn text_that_starts_like_an_empty_brotli_stream_is_kept() {
    assert_eq!(decode("Content-Encoding: br", b";(function(){})()", false).0, b";(function(){})()");
}

#[test]
fn a_compressed_body_cut_short_stays_undecoded_with_a_warning() {
    for (name, payload, _) in compressed() {
        for length in 4..payload.len() {
            let (bytes, encodings, warning) =
                decode(&format!("Content-Encoding: {name}"), &payload[..length], true);
            assert_eq!((&bytes[..], &encodings[..]), (&payload[..length], &[][..]), "{name} at {length}");
            assert!(warning.unwrap().contains("kept undecoded"));
        }
    }
}

#[test]
fn sloppy_chunks_are_undone_as_far_as_they_go() {
    for (payload, truncated, expected) in [
        ("2\nab\n0\nExpires: 0\n\n", false, Some("ab")),
        ("0\r\n\r\n", false, Some("")),
        ("2\r\nab\r\n", false, Some("ab")),
        ("2\r\nab\r\n\r\n \r\n", false, Some("ab")),
        ("2\r\nab\r\n5\r\ncd", false, Some("abcd")),
        ("5\r\ncd", true, Some("cd")),
        ("5\r\ncd", false, None),
        ("2\r\nabc\r\n0\r\n\r\n", false, None),
        ("2\r\nab\r\n+1\r\nc\r\n0\r\n\r\n", false, None),
        ("10000000000000000\r\nab", true, None),
    ] {
        let (bytes, encodings, _) = decode(CHUNKED, payload.as_bytes(), truncated);
        assert_eq!(
            (&bytes[..], encodings.len()),
            (expected.unwrap_or(payload).as_bytes(), expected.iter().len())
        );
    }
}

#[test]
fn bytes_after_the_end_are_refused_wherever_a_read_stops() {
    let [_, _, (_, raw_deflate, _), ..] = compressed();
    for (start, encoding) in
        [(&b"2\r\nab\r\n\r\n  "[..], Chunked), (TEXT_IN_BROTLI, Br), (&raw_deflate, RawDeflate)]
    {
        for step in 1..=start.len() + 1 {
            assert!(read(&[start, b"x"].concat(), step, &[encoding]).is_err(), "{encoding:?} by {step}");
        }
    }
}

#[test]
fn a_body_past_a_limit_stays_undecoded_with_the_reason() {
    let layered = |count| (0..count).fold(TEXT.to_vec(), |bytes, _| gzip(&bytes));
    assert_eq!(decode("Content-Encoding: gzip,gzip,gzip,gzip,gzip", &layered(5), false).0, TEXT);
    for (names, payload, cause) in [
        ("gzip,gzip,gzip,gzip,gzip,gzip", layered(6), "too many encodings"),
        ("zstd", zstd(&vec![0; 1 << 20]).repeat(257), "the limit of 268435456 bytes"),
        // An empty frame that asks for a window of 64 MiB.
        ("zstd", b"\x28\xb5\x2f\xfd\x00\x80\x01\x00\x00".to_vec(), "memory"),
        ("br", b"\x11\x1e\x03".to_vec(), "large-window"),
        ("compress", TEXT.to_vec(), "unknown"),
    ] {
        let (bytes, _, warning) = decode(&format!("Content-Encoding: {names}"), &payload, false);
        assert_eq!(bytes, payload);
        assert!(warning.as_ref().unwrap().contains(cause), "{warning:?}");
    }
}

#[test]
fn a_declared_digest_is_read_in_any_spelling() {
    for spelling in [
        "sha1:VGMT4NSHA2AWVOR6EVYXQUGCNSONBWE5",
        "SHA-1: vgmt4nsha2awvor6evyxqugcnsonbwe5",
        "sha1:a9993e364706816aba3e25717850c26c9cd0d89d",
        "sha1:qZk+NkcGgWq6PiVxeFDCbJzQ2J0=",
        "sha1:qZk-NkcGgWq6PiVxeFDCbJzQ2J0",
    ] {
        let digest = DeclaredDigest::parse(spelling).unwrap();
        assert_eq!(digest.to_string(), "sha1:VGMT4NSHA2AWVOR6EVYXQUGCNSONBWE5");
        assert!(digest.matches(&b"abc"[..]).unwrap() && !digest.matches(&b"abd"[..]).unwrap());
    }
    assert_eq!(DeclaredDigest::parse("sha256:VGMT4NSHA2AWVOR6EVYXQUGCNSONBWE5"), None);
}
