//! The bytes of mementos: encodings, charsets and ranges.

use super::*;
use crate::support::client::chunk;

#[test]
fn headers_describe_the_bytes_that_are_sent() {
    let (url, page) = ("https://a.example/", "<img src=/i.png>");
    let headers = format!(
        "{HTML}Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\nContent-Security-Policy: default-src *\r\n"
    );
    let (_place, _serving, reader) =
        replaying(&[response(url, &headers, [chunk(&gzip(page.as_bytes())), chunk(b"")].concat())]);
    let rewritten =
        reader.get(&format!("/web/{STAMP}/{url}")).has(&format!("src=/web/{STAMP}im_/{url}i.png"));
    assert!(rewritten.is_whole && rewritten.header("content-encoding").is_empty());
    assert!(rewritten.header("content-security-policy").starts_with("default-src 'self'"));
    for modifier in ["id_", "oe_", "im_"] {
        assert_eq!(reader.get(&format!("/web/{STAMP}{modifier}/{url}")).text(), page);
    }
    assert!(!reader.get(&format!("/web/{STAMP}if_/{url}")).has("im_/").text().contains("data-banner"));
    reader.get(&format!("/web/{STAMP}bn_/{url}")).has("data-banner").has(page);
    let head = reader.call("HEAD", &format!("/web/{STAMP}id_/{url}")).is(200);
    assert_eq!((head.header("content-length"), head.body.len()), ("16", 0));
}

#[test]
fn a_page_keeps_its_charset() {
    let legacy = b"<html><head><meta charset=iso-8859-2></head><a href=/\xf5>t\xfbz</a>";
    let wide = Vec::from_iter("\u{feff}<a href=/x>tűz</a>".encode_utf16().flat_map(u16::to_le_bytes));
    let plain = "Content-Type: text/html\r\n";
    let (_place, _serving, reader) = replaying(&[
        response("https://a.example/legacy", plain, legacy),
        response("https://a.example/wide", plain, wide),
        response("https://a.example/untyped", "", "<html><a href=/x>"),
    ]);
    let page = reader.get(&format!("/web/{STAMP}/https://a.example/legacy"));
    assert_eq!(page.header("content-type"), "text/html; charset=iso-8859-2");
    assert!(page.body.ends_with(b"/https://a.example/\xf5>t\xfbz</a>"));
    let page = reader.get(&format!("/web/{STAMP}/https://a.example/wide")).has("/https://a.example/x>tűz");
    assert_eq!(page.header("content-type"), "text/html; charset=utf-8");
    assert_eq!(
        reader
            .get(&format!("/web/{STAMP}/https://a.example/untyped"))
            .has("a.example/x")
            .header("content-type"),
        "text/html"
    );
}

#[test]
fn any_range_of_a_large_body_is_exact() {
    let (film, size) = (noise(1, 5 << 20), 5 << 20);
    let (_place, _serving, reader) = replaying(&[
        response("https://a.example/film", "Content-Type: video/mp4\r\n", &film),
        response(
            "https://a.example/packed",
            "Content-Type: video/mp4\r\nContent-Encoding: gzip\r\n",
            gzip(&film),
        ),
    ]);
    for name in ["film", "packed"] {
        let target = format!("/web/{STAMP}oe_/https://a.example/{name}");
        for (asked, range) in [
            ("0-0", 0..1),
            ("1000000-3500000", 1_000_000..3_500_001),
            ("-10", size - 10..size),
            ("5242870-9999999", size - 10..size),
            ("4000000-", 4_000_000..size),
        ] {
            let answer = reader.with("Range", &format!("bytes={asked}")).get(&target).is(206);
            assert_eq!(
                answer.header("content-range"),
                format!("bytes {}-{}/{size}", range.start, range.end - 1)
            );
            assert!(answer.body == film[range], "{asked}");
        }
        assert_eq!(
            reader.with("Range", "bytes=6000000-").get(&target).is(416).header("content-range"),
            format!("bytes */{size}")
        );
        let whole = reader.with("Range", "bytes=0-1").with("If-Range", "\"other\"").get(&target).is(200);
        assert!(whole.body == film);
        reader.with("If-None-Match", whole.header("etag")).get(&target).is(304);
    }
}

#[test]
fn a_film_that_was_captured_in_ranges_is_given_in_any_range_that_one_holds() {
    let part = |date, range, bytes: &str| {
        answer(
            "https://a.example/film",
            date,
            "",
            206,
            &format!("Content-Range: bytes {range}/10\r\n"),
            bytes.as_bytes(),
        )
    };
    let (_place, _serving, reader) =
        replaying(&[part(DATE, "0-4", "01234"), part("2024-03-01T10:00:01Z", "5-9", "56789")]);
    for modifier in ["id_", "oe_"] {
        for (asked, given, bytes) in
            [("0-", "0-4", "01234"), ("5-9", "5-9", "56789"), ("6-7", "6-7", "67"), ("-1", "9-9", "9")]
        {
            let answer = reader
                .with("Range", &format!("bytes={asked}"))
                .get(&format!("/web/{STAMP}{modifier}/https://a.example/film"))
                .is(206);
            assert_eq!(
                (answer.header("content-range"), &answer.text()[..]),
                (&format!("bytes {given}/10")[..], bytes)
            );
        }
    }
}
