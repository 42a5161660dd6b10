//! The routes behind the web interface.

use serde_json::json;

use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

#[test]
fn a_search_is_paged_and_the_same_from_the_command() {
    let place = Place::new();
    let later = answer("https://a.example/00001", "2025-01-01T00:00:00Z", "", 404, HTML, b"");
    place
        .put("a.warc", [crawl("a.example", 7), later, response("http://a.example/00001", HTML, "")].concat());
    place.json(&["put", place.write("b.warc", crawl("b.example", 2)), "--collection", "other"]);
    let serving = place.serve(&[]);
    let search = |query: &str| serving.client().get(&format!("/api/v1/search?{query}"));
    let (mut urls, mut page) = (Vec::new(), search("url=a.example&limit=2").json());
    assert_eq!(page, place.json(&["search", "a.example", "--limit", "2"]));
    loop {
        urls.extend(page["urls"].as_array().unwrap().clone());
        let Some(after) = page["next"].as_str() else { break };
        page = search(&format!("url=a.example&limit=2&after={after}")).json();
    }
    let twice = urls.iter().find(|it| it["url"] == "https://a.example/00001").unwrap();
    assert_eq!(
        (urls.len(), &twice["captures"], &twice["first"], &twice["status"]),
        (8, &2.into(), &DATE.into(), &404.into())
    );
    assert_eq!(search("collection=other").json()["urls"].as_array().unwrap().len(), 2);
    search("limit=501").fails(400, "500");
    place.run(&["search", "c.example"]).exits(1);
}

#[test]
fn a_file_is_found_as_a_body_or_an_input_and_blocks_are_paged() {
    let (place, warc) =
        (Place::new(), gzip(&response("https://a.example/report", HTML, "<title>Report</title>")));
    let root = place.put("a.warc.gz", &warc);
    (1..3).for_each(|count| _ = place.put("b.warc", crawl("b.example", count)));
    let serving = place.serve(&[]);
    let client = serving.client();
    let found = client.post("/api/v1/find", "<title>Report</title>").json();
    let capture = client.get(&format!("/api/v1/captures/{}", text(&found["captures"][0]["cid"]))).json();
    assert_eq!(
        (&capture["title"], &capture["headers"]),
        (&"Report".into(), &json!([["Content-Type", "text/html; charset=utf-8"]]))
    );
    serving.reader().follow(serving.reader().local(text(&capture["replay"]))).has("<title>Report");
    let by_hash = || client.get(&format!("/api/v1/find?sha256={}", sha256(&warc))).json();
    assert_eq!((text(&by_hash()["files"][0]["crawl"]), &by_hash()["captures"]), (&*root, &json!([])));
    place.json(&["pin", "rm", &root]);
    assert_eq!(by_hash()["files"], json!([]));

    let page = client.get("/api/v1/blocks?limit=2").json();
    let newest = &page["blocks"][0];
    assert_eq!(
        (&newest["height"], &newest["captures"], &newest["proposer"]),
        (&3.into(), &2.into(), &place.json(&["id"])["key"])
    );
    let last = client.get(&format!("/api/v1/blocks?limit=2&before={}", page["next"])).json();
    assert_eq!((&last["blocks"][0]["height"], &last["next"]), (&1.into(), &json!(null)));
}
