//! What is stored, where it came from, and reading by URL.

use std::io::Read;

use super::*;
use crate::support::archives::{gzip, payload_digest, request, revisit};
use crate::support::command::sha256;

/// A story, its edit, a revisit of that, a redirect to it, a missing page, and a picture on another host.
fn records() -> Vec<Vec<u8>> {
    let (url, old, new) = ("https://a.example/story", page("Old.", "Offers"), page("New.", "Offers"));
    vec![
        answer(url, "2023-06-01T10:00:00Z", "", 200, HTML, old.as_bytes()),
        answer(
            url,
            "2024-03-31T23:59:59Z",
            &format!("WARC-IP-Address: 192.0.2.7\r\n{}", payload_digest(new.as_bytes())),
            200,
            HTML,
            new.as_bytes(),
        ),
        request(url, "2024-03-31T23:59:59Z", "GET", "Accept: text/html\r\n", ""),
        revisit(url, "2024-04-01T00:00:00Z", new.as_bytes()),
        answer("https://a.example/short", "2024-03-01T10:00:00Z", "", 301, "Location: /story\r\n", b""),
        answer("https://a.example/gone", "2024-03-02T10:00:00Z", "", 404, "Content-Type: =cmd/x\r\n", b"No."),
        answer(
            "https://b.example/bridge.png",
            "2024-05-01T10:00:00Z",
            "",
            200,
            "Content-Type: image/png\r\n",
            b"picture",
        ),
    ]
}

fn archive() -> (Place, Value) {
    let place = Place::new();
    let inputs = [
        place.write("first.warc", crawl("c.example", 1)),
        place.write("year.warc.gz", gzip(&records().concat())),
    ];
    let stored = place.json(&[&["put", "--collection", "news"], &inputs[..]].concat());
    (place, stored)
}

#[test]
fn info_names_a_captures_file_offset_server_collections_and_commits() {
    let ((place, stored), other) = (archive(), Place::new());
    let file = &place.rows(&["ls", "news", "--files"])[1];
    assert_eq!([&file["name"], &file["sha256"]], ["year.warc.gz", &sha256(&place.read("year.warc.gz"))]);
    assert_eq!(number(&file["bytes"]), records().concat().len() as u64);
    let theirs = other.json(&["put", other.write("again.warc", records().concat())]);
    other.json(&["export", text(&theirs["root"]), "--format", "car", "-o", "theirs.car"]);
    place.json(&["import", place.write("theirs.car", other.read("theirs.car"))]);

    let info = place.json(&["info", "https://a.example/story", "--at", "2024-03-31T23:59:59Z"]);
    assert_eq!(
        [&info["kind"], &info["file"]["name"], &info["ip_address"]],
        ["capture", "year.warc.gz", "192.0.2.7"]
    );
    assert_eq!(
        (number(&info["file"]["offset"]), &info["collections"]),
        (records()[0].len() as u64, &json!(["news"]))
    );
    assert_eq!(info["request_headers"], json!([["Accept", "text/html"]]));
    let commits = info["commits"].as_array().unwrap();
    assert_eq!(column(commits, "chain"), [stored["chain"].clone(), theirs["chain"].clone()]);
    assert_eq!(column(commits, "trusted"), [true, false]);
    std::fs::create_dir(place.path("papers")).unwrap();
    place.write("papers/note.txt", "A note.");
    let directory = place.json(&["add", "papers"])["root"].clone();
    for (name, kind) in [
        ("news", "collection"),
        (text(&stored["root"]), "crawl"),
        (text(&file["cid"]), "file"),
        (text(&directory), "directory"),
    ] {
        assert_eq!(place.json(&["info", name])["kind"], kind);
        assert!(place.run(&["info", name]).exits(0).text().contains(kind));
    }
}

#[test]
fn statistics_count_by_each_grouping_and_tell_a_stranger_nothing_withheld() {
    let (place, _) = archive();
    place.put("loose.warc", crawl("b.example", 2));
    let counts = |rows: Vec<Value>| {
        Vec::from_iter(rows.iter().map(|it| format!("{} {}", text(&it["key"]), it["captures"])))
    };
    let by = |grouping| counts(place.rows(&["stats", "--by", grouping]));
    assert_eq!(by("collection"), ["news 7", "(none) 2"]);
    assert_eq!(by("host"), ["a.example 5", "b.example 3", "c.example 1"]);
    assert_eq!(by("year"), ["2023 1", "2024 8"]);
    assert_eq!(by("type"), ["text/html 6", "=cmd/x 1", "image/png 1", "unknown 1"]);
    let table = place.run(&["stats", "--by", "type", "--collection", "news", "--csv"]).exits(0).text();
    assert!(
        table.starts_with("key,captures,bytes\n") && table.contains("\n'=cmd/x,1,3\nimage/png,1,7\n"),
        "{table}"
    );
    let sizes = place.rows(&["ls", "news"]).iter().filter_map(|it| it["size"].as_u64()).sum::<u64>();
    assert_eq!(place.rows(&["collection", "ls"])[0]["bytes"], sizes);

    place.json(&["access", "exclude", "https://a.example/story"]);
    place.json(&["access", "exclude", "https://c.example/"]);
    let server = place.serve(&[]);
    let public =
        |grouping: &str| counts(server.client().get(&format!("/api/v1/stats/{grouping}")).is(200).rows());
    assert_eq!(public("host"), ["b.example 3", "a.example 2"]);
    assert_eq!(public("year"), ["2024 5"]);
    place.json(&["access", "close", "news"]);
    assert_eq!([public("collection"), public("host")], [["(none) 2"], ["b.example 2"]]);
}

#[test]
fn listings_filter_by_date_status_and_type_and_show_titles() {
    let (place, _) = archive();
    let listed = |options: &[&str]| place.rows(&[&["ls", "news"], options].concat()).len();
    for spelling in
        ["2024-03", "202403", "2024-03-31", "20240331", "2024-03-31T23:59:59Z", " 2024-03-31 23:59:59"]
    {
        assert_eq!(listed(&["--from", "2024", "--to", spelling]), 4, "{spelling}");
    }
    assert_eq!(
        [listed(&["--status", "3XX,404"]), listed(&["--type", "Image/*"]), listed(&["--type", "html"])],
        [2, 1, 4]
    );
    place.run(&["ls", "news", "--status", "ok"]).exits(2).says("is not an HTTP status");
    place.run(&["ls", "news", "--from", "2025", "--to", "2024"]).exits(2).says("swap");
    assert_eq!(column(&place.rows(&["ls", "news", "--type", "text/html"]), "title"), ["Bridge vote"; 4]);

    let found = &place.json(&["search", "a.example", "--to", "2024-03", "--status", "200"])["urls"];
    assert_eq!(found.as_array().unwrap().len(), 1);
    assert_eq!(
        [&found[0]["captures"], &found[0]["last"], &found[0]["title"]],
        [&json!(2), &json!("2024-03-31T23:59:59Z"), &json!("Bridge vote")]
    );
    let server = place.serve(&[]);
    assert_eq!(server.client().get("/api/v1/ls/news?type=png").rows().len(), 1);
    assert_eq!(
        server.client().get("/api/v1/urls?status=404").json()["urls"][0]["url"],
        "https://a.example/gone"
    );
}

#[test]
fn get_takes_a_url_at_a_time_and_one_capture_exports_as_a_warc() {
    let ((place, _), other) = (archive(), Place::new());
    let got = |arguments: &[&str]| place.run(&[&["get"], arguments].concat()).exits(0).text();
    for url in [
        "https://a.example/story",
        "HTTP://www.A.example/story#top",
        "a.example/story",
        "https://a.example/short",
    ] {
        assert_eq!(got(&[url]), page("New.", "Offers"), "{url}");
    }
    assert_eq!(got(&["https://a.example/short", "--at", "2023-06-01"]), page("Old.", "Offers"));
    assert_eq!(got(&["https://a.example/story", "--at", "2023"]), page("Old.", "Offers"));
    place.run(&["get", "https://a.example/gone"]).exits(0).says("with status 404");
    place.run(&["get", "https://a.example/never"]).exits(1).says("has no capture here");

    assert_eq!(
        place.json(&["export", "https://a.example/story", "--format", "warc", "-o", "one.warc.gz"])["items"],
        3
    );
    let mut exported = Vec::new();
    flate2::read::MultiGzDecoder::new(&place.read("one.warc.gz")[..]).read_to_end(&mut exported).unwrap();
    assert_eq!(exported, records()[1..4].concat());
    other.put("one.warc.gz", place.read("one.warc.gz"));
    assert_eq!(
        other.json(&["info", "https://a.example/story"])["cid"],
        place.json(&["info", "https://a.example/story"])["cid"]
    );

    place.json(&["access", "block", "https://a.example/story"]);
    for command in [&["get", "https://a.example/short"][..], &["info", "a.example/story"]] {
        place.run(command).exits(1).says("blocked");
    }
}
