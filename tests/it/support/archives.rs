//! Making archives to test with.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub const DATE: &str = "2024-03-01T10:00:00Z";
pub const HTML: &str = "Content-Type: text/html; charset=utf-8\r\n";

/// One WARC record. `fields` are further header lines, each with its line end.
pub fn record(kind: &str, url: &str, date: &str, fields: &str, block: &[u8]) -> Vec<u8> {
    let id = warchain_common::Digest::of(&[kind.as_bytes(), url.as_bytes(), date.as_bytes(), block].concat())
        .to_string();
    let id = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..32]].join("-");
    let head = format!(
        "WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <urn:uuid:{id}>\r\nWARC-Target-URI: {url}\r\n\
         WARC-Date: {date}\r\n{fields}Content-Length: {}\r\n\r\n",
        block.len()
    );
    [head.as_bytes(), block, b"\r\n\r\n"].concat()
}

pub fn http(status: u16, headers: &str, payload: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} Status\r\n{headers}\r\n").as_bytes(), payload].concat()
}

/// A response record. `fields` go into the WARC head, and `headers` into the HTTP head.
pub fn answer(url: &str, date: &str, fields: &str, status: u16, headers: &str, payload: &[u8]) -> Vec<u8> {
    let fields = format!("Content-Type: application/http; msgtype=response\r\n{fields}");
    record("response", url, date, &fields, &http(status, headers, payload))
}

/// A 200 at [`DATE`].
pub fn response(url: &str, headers: &str, payload: impl AsRef<[u8]>) -> Vec<u8> {
    answer(url, DATE, "", 200, headers, payload.as_ref())
}

pub fn request(url: &str, date: &str, method: &str, headers: &str, payload: &str) -> Vec<u8> {
    let block = format!("{method} / HTTP/1.1\r\n{headers}\r\n{payload}");
    record("request", url, date, "Content-Type: application/http; msgtype=request\r\n", block.as_bytes())
}

pub fn payload_digest(payload: &[u8]) -> String {
    format!("WARC-Payload-Digest: sha256:{}\r\n", warchain_common::Digest::of(payload))
}

/// A revisit of the capture that declared the digest of `payload`.
pub fn revisit(url: &str, date: &str, payload: &[u8]) -> Vec<u8> {
    let fields = format!(
        "Content-Type: application/http; msgtype=response\r\n{}\
         WARC-Profile: http://netpreserve.org/warc/1.1/revisits/identical-payload-digest\r\n",
        payload_digest(payload)
    );
    record("revisit", url, date, &fields, &http(200, HTML, b""))
}

/// A news page whose article follows from `story`, and whose menu from `furniture`.
pub fn page(story: &str, furniture: &str) -> String {
    format!(
        "<!DOCTYPE html><html lang=en><head><title>Bridge vote</title></head><body>\
         <nav><a href=/>Home</a> <a href=/offer>{furniture}</a></nav><article><h1>Bridge vote</h1>\
         <p>The town council met on Tuesday evening to decide the future of the old river bridge, which has \
         been closed to traffic since the spring floods.</p><p>{story}</p>\
         <p>Work is expected to begin in the autumn, and a ferry will run every half hour until the new \
         crossing opens to the public.</p></article><footer><a href=/about>About</a></footer></body></html>"
    )
}

/// `count` different pages under `site`.
pub fn crawl(site: &str, count: usize) -> Vec<u8> {
    let story =
        |number| format!("Members of {site} heard {number} objections before they voted on the plan.");
    let one = |number| response(&format!("https://{site}/{number:05}"), HTML, page(&story(number), "Offers"));
    (0..count).flat_map(one).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Bytes that follow from `seed` and do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut bytes = Vec::with_capacity(length + 8);
    while bytes.len() < length {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(length);
    bytes
}
