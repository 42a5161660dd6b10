//! The list of URLs that has the pages first.

use serde_json::Value;

use crate::durability::lost_files::released_repository;
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{SERVE, Serving};

const CSS: &str = "Content-Type: text/css\r\n";
const SAME: &[u8] = b"<title>On same</title>";
const LATER: &str = "2025-01-01T00:00:00Z";

/// Each URL's path and title, read in parts of two.
fn listed(serving: &Serving, query: &str) -> Vec<String> {
    let (mut lines, mut after) = (Vec::new(), String::new());
    loop {
        let part = serving.client().get(&format!("/api/v1/urls?{query}&limit=2{after}")).is(200).json();
        let line = |it: &Value| {
            let path = text(&it["url"]).trim_start_matches("https://a.example");
            format!("{path} {}", it["page"]["title"].as_str().unwrap_or("-"))
        };
        lines.extend(part["urls"].as_array().unwrap().iter().map(line));
        let Some(next) = part["next"].as_str() else { return lines };
        assert!(!next.contains("secret"), "{next}");
        after = format!("&after={}", next.replace(' ', "%20"));
    }
}

fn titled(path: &str) -> Vec<u8> {
    response(&format!("https://a.example/{path}"), HTML, format!("<title>On {path}</title>"))
}

#[test]
fn what_a_site_served_as_a_page_comes_first_with_its_title() {
    let place = Place::new();
    let first = [
        response("https://a.example/a.css", CSS, "p {}"),
        answer("https://a.example/b-missing", DATE, "", 404, HTML, b"<title>Not found</title>"),
        answer("https://a.example/c-moved", DATE, "", 301, HTML, b"<title>Moved</title>"),
        response("https://a.example/d-empty", HTML, ""),
        titled("gone"),
        answer("https://a.example/gone", LATER, "", 410, HTML, b"<title>Gone</title>"),
        answer("https://a.example/same", DATE, &payload_digest(SAME), 200, HTML, SAME),
        response("https://a.example/untyped", "", "<!DOCTYPE html><title>Sniffed</title>"),
    ];
    place.json(&["put", place.write("a.warc", first.concat()), "--collection", "first"]);
    let again = revisit("https://a.example/same", LATER, SAME);
    let second = [response("https://a.example/a.css", CSS, "b {}"), again].concat();
    let second = place.json(&["put", place.write("b.warc", second), "--collection", "second"]);
    let serving = place.serve(&[]);
    let pages = ["/gone On gone", "/same On same", "/untyped Sniffed"];
    let files = ["/a.css -", "/b-missing -", "/c-moved -", "/d-empty -"];
    assert_eq!(listed(&serving, "collection=first"), [&pages[..], &files].concat());
    assert_eq!(listed(&serving, "show=pages"), pages);
    assert_eq!(listed(&serving, "url=a.example&show=files"), files);
    assert_eq!(listed(&serving, &format!("collection={}", text(&second["root"]))), [pages[1], files[0]]);
    serving.client().get("/api/v1/urls?limit=0").fails(400, "500");
    serving.client().get("/api/v1/urls?show=all").fails(400, "pages-first");
}

#[test]
fn no_page_is_listed_that_is_withheld_or_no_longer_kept() {
    let place = Place::new();
    place.put("a.warc", ["a", "b", "c-secret", "d"].map(titled).concat());
    place.json(&["put", place.write("b.warc", titled("b-secret")), "--collection", "closed"]);
    let dropped = place.put("c.warc", titled("dropped"));
    place.json(&["access", "close", "closed"]);
    place.json(&["access", "exclude", "https://a.example/c-secret"]);
    place.json(&["pin", "rm", &dropped]);
    assert_eq!(listed(&place.serve(&[]), "url=a.example"), ["/a On a", "/b On b", "/d On d"]);
}

#[test]
fn a_released_repository_has_its_pages_first_and_its_hosts_by_name_without_a_new_put() {
    let place = released_repository();
    let mut serve = place.command(&SERVE);
    serve.arg("--json").env("WARCHAIN_PASSPHRASE", "released");
    let serving = Serving::start(&place, serve);
    let lines = listed(&serving, "url=gaz");
    assert_eq!(lines.len(), 4, "{lines:?}");
    assert!(lines[..3].iter().all(|line| !line.ends_with(" -")), "{lines:?}");
    assert_eq!(lines[3], "https://gazette.example/site.css -");
    let history =
        serving.client().get("/api/v1/history?url=http://www.gazette.example/bridge").is(200).json();
    assert_eq!(history["captures"][1]["verdict"], "edited");
}
