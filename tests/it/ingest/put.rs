//! Putting sound archives in every form, and getting their content back.

use std::io::{Cursor, Write};

use serde_json::{Value, json};
use warchain_node::reading;

use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

fn cids(place: &Place, stored: &Value) -> Vec<Value> {
    place.rows(&["ls", text(&stored["root"])]).iter().map(|row| row["cid"].clone()).collect()
}

pub fn zip_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in entries {
        zip.start_file(*name, options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_container_gives_the_same_file_and_capture_cids_whatever_its_name() {
    let place = Place::new();
    let records =
        [response("https://a.example/", HTML, page("One.", "x")), response("https://b.example/", "", "two")];
    let plain = records.concat();
    let expected = place.json(&["put", place.write("plain.warc.gz", &plain)]);
    let by_record: Vec<u8> = records.iter().flat_map(|record| gzip(record)).collect();
    let forms = [
        ("whole.warc", gzip(&plain)),
        ("by-record.txt", by_record.clone()),
        ("zstd.arc.gz", zstd::encode_all(&plain[..], 1).unwrap()),
        ("package.bin", zip_of(&[("archive/data.warc.gz", &by_record), ("datapackage.json", b"{}")])),
    ];
    for (name, bytes) in forms {
        let stored = place.json(&["put", place.write(name, &bytes)]);
        assert_eq!(stored["files"][0]["sha256"], sha256(&bytes), "{name}");
        assert_eq!(place.get(&stored["files"][0]["cid"]), plain, "{name}");
        assert_eq!(stored["files"][0]["cid"], expected["files"][0]["cid"], "{name}");
        assert_eq!(cids(&place, &stored), cids(&place, &expected), "{name}");
    }
    let piped = place.run_with_input(&["put", "-", "--json"], &by_record).exits(0).json();
    assert_eq!(cids(&place, &piped), cids(&place, &expected));
}

#[test]
fn cids_depend_on_neither_the_repository_nor_the_threads() {
    let input = [crawl("a.example", 1500), response("https://a.example/big", "", noise(1, 3 << 20))].concat();
    let roots = ["1", "2", "7"].map(|threads| {
        let place = Place::new();
        place.json(&["put", place.write("a.warc", &input), "--threads", threads])["root"].clone()
    });
    assert!(roots.iter().all(|root| *root == roots[0]), "{roots:?}");
}

#[test]
fn putting_again_stores_and_commits_nothing() {
    let place = Place::new();
    let arguments = ["put", place.write("a.warc.gz", gzip(&crawl("a.example", 3))), "--collection", "news"];
    let first = place.json(&arguments);
    place.put("other.warc", crawl("b.example", 1));
    let (packs, stats) = (place.packs(), place.json(&["stats"]));
    let again = place.json(&arguments);
    for field in ["root", "files", "height", "chain", "collection", "committed"] {
        assert_eq!(again[field], first[field], "{field}");
    }
    assert_eq!((&again["added_bytes"], place.packs()), (&json!(0), packs));
    assert_eq!(place.json(&["stats"])["height"], stats["height"]);
}

#[test]
fn bodies_are_decoded_for_hashing_and_get() {
    let body = page("The vote was close.", "x").into_bytes();
    let chunked = |bytes: &[u8]| -> Vec<u8> {
        let chunk = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        bytes.chunks(100).chain([&b""[..]]).flat_map(chunk).collect()
    };
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    let mut raw = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
    zlib.write_all(&body).and_then(|()| raw.write_all(&body)).unwrap();
    // RFC 7932: one uncompressed meta-block, then an empty last one.
    let brotli = [&((body.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], &body, &[3]].concat();
    let forms = [
        ("", body.clone()),
        ("Transfer-Encoding: chunked\r\n", chunked(&body)),
        ("Content-Encoding: gzip\r\n", gzip(&body)),
        ("transfer-encoding: Chunked\r\nCONTENT-ENCODING: x-gzip\r\n", chunked(&gzip(&body))),
        ("Content-Encoding: deflate\r\n", zlib.finish().unwrap()),
        ("Content-Encoding: deflate\r\n", raw.finish().unwrap()),
        ("Content-Encoding: br\r\n", brotli),
        ("Content-Encoding: zstd\r\n", zstd::encode_all(&body[..], 1).unwrap()),
        // Labelled, but already decoded by the crawler.
        ("Transfer-Encoding: chunked\r\n", body.clone()),
        ("Content-Encoding: gzip\r\n", body.clone()),
    ];
    let one = |(number, (headers, payload)): (usize, &(&str, Vec<u8>))| {
        response(&format!("https://a.example/{number}"), &format!("{HTML}{headers}"), payload)
    };
    let place = Place::new();
    let rows =
        place.rows(&["ls", &place.put("a.warc", Vec::from_iter(forms.iter().enumerate().flat_map(one)))]);
    assert_eq!(rows.len(), forms.len());
    for row in &rows {
        assert_eq!(place.get(&row["cid"]), body, "{}", row["url"]);
        assert_eq!(
            (text(&row["body_sha256"]), &row["document_hash"]),
            (&*sha256(&body), &rows[0]["document_hash"])
        );
    }
    assert_ne!(rows[0]["document_hash"], rows[0]["body_sha256"]);
    let article = place.run(&["get", text(&rows[3]["cid"]), "--text"]).exits(0).text();
    assert!(
        article.starts_with("Bridge vote\n")
            && article.contains("The vote was close.")
            && !article.contains("Home")
    );
}

#[test]
fn a_payload_digest_may_cover_chunk_framing_or_not_and_a_wrong_one_is_a_warning() {
    let place = Place::new();
    let framed = b"5\r\nhello\r\n0\r\n\r\n";
    let warnings = |digested: &[u8]| {
        let record = answer(
            "https://a.example/",
            DATE,
            &payload_digest(digested),
            200,
            "Transfer-Encoding: chunked\r\n",
            framed,
        );
        place.json(&["put", place.write("a.warc", record)])["warnings"].clone()
    };
    assert_eq!((warnings(framed), warnings(b"hello")), (json!([]), json!([])));
    assert!(text(&warnings(b"other")[0]).contains("a.warc: offset 0: the payload does not match"));
}

#[test]
fn empty_bodies_redirects_and_each_post_are_captures() {
    let place = Place::new();
    let post = |sent, got: &str| {
        [
            request("https://a.example/find", DATE, "POST", "", sent),
            response("https://a.example/find", "", got),
        ]
        .concat()
    };
    let input = [
        answer("https://a.example/empty", DATE, "", 204, "", b""),
        answer("https://a.example/away", DATE, "", 302, "Location: /empty\r\n", b""),
        post("q=1", "one"),
        post("q=2", "two"),
    ];
    let root = place.put("a.warc", input.concat());
    let rows = place.rows(&["ls", &root]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["status"].as_u64().unwrap())), [302, 204, 200, 200]);
    assert_eq!((text(&rows[1]["body_sha256"]), place.get(&rows[1]["cid"])), (&*sha256(b""), Vec::new()));

    let node = warchain_node::Context::new(place.path("repo"));
    let keys = [2, 3].map(|row| {
        let proof = reading::prove(&node, &text(&rows[row]["cid"]).parse().unwrap()).unwrap();
        warchain_ledger::chain::Entry::from_bytes(&proof.subject.entry).unwrap().request
    });
    assert!(rows[2]["method"] == "POST" && keys[0] != keys[1] && !keys.contains(&[0, 0]), "{keys:?}");
}

#[test]
fn sloppy_dates_uris_and_line_ends_give_what_clean_ones_would() {
    let place = Place::new();
    let dates = [
        "2024-03",
        "2024-03-01",
        "2024-03-01T01:00+01:00",
        "2024-03-01T00:00:00.000000000Z",
        "20240301000000",
    ];
    let mut input: Vec<u8> =
        dates.iter().flat_map(|date| answer("<https://a.example/a b>", date, "", 200, "", b"x")).collect();
    let bare = "WARC/1.0\nwarc-type: Response\nwarc-target-uri: https://a.example/a b\nwarc-date: 2024-03-01T00:00:00Z\n\
                content-length: 18\n\nHTTP/1.0 200 OK\n\nx\n\n";
    input.extend(bare.bytes());
    let rows = place.rows(&["ls", &place.put("a.warc", input)]);
    assert_eq!(rows.len(), 6);
    for row in rows {
        let found = [&row["url"], &row["time"], &row["body_sha256"]].map(text);
        assert_eq!(found, ["https://a.example/a b", "2024-03-01T00:00:00Z", &sha256(b"x")]);
    }
}

#[test]
fn an_arc_file_is_read() {
    let place = Place::new();
    let version = "1 0 Test\nURL IP-address Archive-date Content-type Archive-length\n\n";
    let block = String::from_utf8(http(200, HTML, b"old")).unwrap();
    let input = format!(
        "filedesc://a.arc 0.0.0.0 20010203040506 text/plain {}\n{version}\n\
         http://a.example/ 192.0.2.1 20010203040506 text/html {}\n{block}\n",
        version.len(),
        block.len()
    );
    let rows = place.rows(&["ls", &place.put("a.arc", input)]);
    assert_eq!((rows.len(), text(&rows[0]["time"])), (1, "2001-02-03T04:05:06Z"));
    assert_eq!(place.get(&rows[0]["cid"]), b"old");
}

#[test]
fn a_future_or_unreadable_date_is_committed_as_unknown() {
    for (date, warning) in [("2190-01-01T00:00:00Z", "lies in the future"), ("last week", "cannot be read")] {
        let place = Place::new();
        let input = place.write("a.warc", answer("https://a.example/", date, "", 200, "", b"x"));
        let stored = place.run(&["put", input, "--json"]).exits(0).says(warning).json();
        let verified = place.json(&["verify", text(&cids(&place, &stored)[0])]);
        assert_eq!((&verified["verified"], &verified["time"]), (&json!(true), &Value::Null));
        place.json(&["verify", text(&stored["root"])]);
    }
}

#[test]
fn secrets_in_requests_are_warned_of_once() {
    let place = Place::new();
    let asked = |header| request("https://a.example/", DATE, "GET", header, "");
    let input =
        [asked("Cookie: id=1\r\n"), asked("Authorization: Basic eDp5\r\n"), crawl("a.example", 1)].concat();
    let stored = place.json(&["put", place.write("a.warc", &input), place.write("b.warc", &input)]);
    assert_eq!(stored["warnings"].as_array().unwrap().len(), 1);
    assert!(text(&stored["warnings"][0]).contains("Cookie") && !stored.to_string().contains("id=1"));
}

#[test]
fn a_revisit_finds_its_original_in_either_order() {
    let original = answer("https://a.example/", DATE, &payload_digest(b"same"), 200, "", b"same");
    let later = revisit("https://mirror.example/", "2024-04-01T00:00:00Z", b"same");
    for is_original_first in [true, false] {
        let place = Place::new();
        if is_original_first {
            place.put("original.warc", &original);
        }
        let root = place.put("revisit.warc", &later);
        let cid = place.rows(&["ls", &root])[0]["cid"].clone();
        if !is_original_first {
            place.run(&["get", text(&cid)]).exits(1).says("its original is not here");
            assert_eq!(place.json(&["verify", text(&cid)])["content_checked"], false);
            assert_eq!(place.json(&["verify", &root])["revisits_without_original"], 1);
            place.put("original.warc", &original);
        }
        place.json(&["gc"]);
        assert_eq!(place.get(&cid), b"same");
        assert_eq!(place.json(&["verify", text(&cid)])["body_sha256"], sha256(b"same"));
        let row = &place.rows(&["ls", &root])[0];
        assert!(row["document_hash"].is_null() && row["original"].is_string());
    }
}

#[test]
fn a_revisit_passes_over_captures_that_only_claim_its_digest() {
    let (place, url, digest) = (Place::new(), "https://a.example/", payload_digest(b"the whole body"));
    let root = place.put("revisit.warc", revisit(url, "2024-04-01T00:00:00Z", b"the whole body"));
    let cid = place.rows(&["ls", &root])[0]["cid"].clone();
    place.put("liar.warc", answer("https://other.example/", DATE, &digest, 200, "", b"planted"));
    place.run(&["get", text(&cid)]).exits(1);
    let cut = answer(url, "2024-03-02T00:00:00Z", &digest, 200, "", b"the whole body");
    place.run(&["put", place.write("cut.warc", &cut[..cut.len() - 9])]).exits(3);
    assert_eq!(place.get(&cid), b"the whole");
    place.put("whole.warc", answer("https://mirror.example/", DATE, &digest, 200, "", b"the whole body"));
    assert_eq!(place.get(&cid), b"the whole body");
    place
        .run(&["export", &root, "--format", "wacz", "-o", "out"])
        .exits(0)
        .says("1 revisit is in other crawls");
}

#[test]
fn a_revisit_may_digest_a_payload_without_its_chunks_and_still_compressed() {
    let (place, url, packed) = (Place::new(), "https://a.example/", gzip(b"the body"));
    let chunked = [crate::support::client::chunk(&packed), crate::support::client::chunk(b"")].concat();
    place.put(
        "original.warc",
        response(url, "Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n", chunked),
    );
    let root = place.put("revisit.warc", revisit(url, "2024-04-01T00:00:00Z", &packed));
    assert_eq!(place.get(&place.rows(&["ls", &root])[0]["cid"]), b"the body");
}

#[test]
fn a_revisit_that_names_a_record_gets_that_one() {
    let (place, url) = (Place::new(), "https://a.example/");
    let named = String::from_utf8(response(url, "", "named")).unwrap();
    let id = named.lines().find_map(|line| line.strip_prefix("WARC-Record-ID: ")).unwrap();
    let fields = format!("WARC-Refers-To: {id}\r\nWARC-Profile: revisits/server-not-modified\r\n");
    let later = answer(url, "2024-03-02T00:00:00Z", "", 200, "", b"later");
    let root =
        place.put("b.warc", [later, record("revisit", url, "2024-03-03T00:00:00Z", &fields, b"")].concat());
    let cid = place.rows(&["ls", &root])[1]["cid"].clone();
    place.run(&["get", text(&cid)]).exits(1);
    place.put("a.warc", named);
    assert_eq!(place.get(&cid), b"named");
}

#[test]
fn a_record_in_segments_is_warned_of() {
    let place = Place::new();
    let first = answer("https://a.example/", DATE, "WARC-Segment-Number: 1\r\n", 200, "", b"first");
    place.run(&["put", place.write("a.warc", first)]).exits(0).says("segment 2 is not here");
}

#[test]
fn the_input_itself_is_kept_when_asked_or_signed() {
    let place = Place::new();
    let packed = gzip(&crawl("a.example", 2));
    assert!(place.json(&["put", place.write("a.warc.gz", &packed)])["files"][0].get("original").is_none());
    assert_eq!(place.get(&place.json(&["put", "a.warc.gz", "--exact"])["files"][0]["original"]), packed);

    let signed = zip_of(&[
        ("archive/a.warc.gz", &packed),
        ("datapackage-digest.json", br#"{"signedData":{"signature":"x"}}"#),
    ]);
    assert_eq!(
        place.get(&place.json(&["put", place.write("a.wacz", &signed)])["files"][0]["original"]),
        signed
    );
}

#[test]
fn a_folder_is_searched_and_what_is_no_archive_is_named() {
    let place = Place::new();
    place.write("crawls/one.warc", crawl("a.example", 2));
    place.write("crawls/deeper/two.warc.gz", gzip(&crawl("b.example", 3)));
    place.write("crawls/notes.txt", "a note");
    let stored = place.run(&["put", "crawls", "--json"]).exits(0).says("notes.txt: skipped").json();
    assert_eq!((&stored["captures"], &stored["files"][0]["name"]), (&json!(5), &json!("deeper/two.warc.gz")));
}

#[test]
fn one_document_is_a_capture_like_any_other() {
    let place = Place::new();
    let body = page("A single page.", "x");
    let arguments =
        ["put", place.write("page.html", &body), "--url", "https://a.example/p", "--time", "2020-01-02"];
    let stored = place.json(&arguments);
    let row = &place.rows(&["ls", text(&stored["root"])])[0];
    assert_eq!([&row["url"], &row["time"]].map(text), ["https://a.example/p", "2020-01-02T00:00:00Z"]);
    assert_eq!(
        (place.get(&row["cid"]), place.get(&stored["files"][0]["cid"])),
        (body.clone().into(), body.clone().into())
    );
    let crawled = place.rows(&["ls", &place.put("a.warc", response("https://a.example/p", HTML, &body))]);
    assert_eq!(row["document_hash"], crawled[0]["document_hash"]);
    assert_eq!(place.json(&["verify", text(&row["cid"])])["verified"], true);
    assert_eq!(place.json(&arguments[..4])["root"], place.json(&arguments[..4])["root"]);
}

#[test]
fn each_hash_function_stores_verifies_and_proves() {
    for (name, code) in [("sha2-256", 0x12), ("blake2b-256", 0xb220), ("blake3", 0x1e)] {
        let place = Place::new();
        let stored = place.json(&["put", place.write("a.warc", crawl("a.example", 2)), "--hash", name]);
        let cid = cids(&place, &stored).remove(1);
        assert_eq!(warchain_store::parse_cid(text(&cid)).unwrap().hash().code(), code);
        place.json(&["verify", text(&stored["root"])]);
        place.json(&["proof", text(&cid), "-o", "proof"]);
        place.write("body", place.get(&cid));
        place.json(&["verify", "--proof", "proof", "--chain", text(&stored["chain"]), "--file", "body"]);
    }
}

#[test]
fn a_collection_lists_and_verifies_all_its_crawls() {
    let place = Place::new();
    for site in ["a.example", "b.example"] {
        place.json(&["put", place.write("a.warc", crawl(site, 2)), "--collection", "news"]);
    }
    assert_eq!(place.rows(&["ls", "news"]).len(), 4);
    let verified = place.json(&["verify", "news"]);
    assert_eq!(
        [&verified["kind"], &verified["captures"], &verified["height"]],
        [&json!("collection"), &json!(4), &json!(2)]
    );
    place.run(&["put", "a.warc", "--collection", "../up"]).exits(2).says("cannot be a name");
}
