//! What the reading view's frame is sent. `tests/browser/reading.py` shows the view in a browser.

use crate::support::archives::*;
use crate::support::command::{Place, text};

#[test]
fn the_frame_gets_archived_content_only_for_the_capture_that_it_names() {
    let url = |name: &str| format!("https://a.example/{name}");
    let moved = |from, to: &str| answer(&url(from), DATE, "", 302, &format!("Location: {to}\r\n"), b"");
    let warc = [
        response(&url("page"), HTML, "<p>The page itself"),
        response(&url("note"), "Content-Type: text/plain; charset=latin1\r\n", b"<b>caf\xe9"),
        response(&url("files"), "Content-Type: application/zip\r\n", "PK"),
        moved("old", "/older#part"),
        moved("older", "/page"),
        moved("ping", "/pong"),
        moved("pong", "/ping"),
        moved("away", "/nowhere"),
    ];
    let place = Place::new();
    let rows = place.rows(&["ls", &place.put("a.warc", warc.concat())]);
    let serving = place.serve(&[]);
    let reader = serving.reader().with("Accept", "text/html");
    let cid = |name: &str| text(&rows.iter().find(|row| row["url"] == url(name)).unwrap()["cid"]).to_owned();
    let read = |name, query: &str| reader.follow(&format!("/_warchain/read/{}{query}", cid(name)));

    read("page", "").is(200).has("The page itself");
    for pointer in [read("note", &format!("?link={}", url("page"))), read("old", "").has("#part")] {
        assert!(!pointer.is(200).has(&cid("page")).text().contains("The page itself"));
    }
    assert!(!read("note", "").is(200).has("café").text().contains("<b>"));
    read("files", "").is(200).has("download=\"files.zip\"");
    read("ping", "").is(200).has(&cid("ping")).has("leads to no page");
    read("away", "").is(200).has(&url("nowhere")).has("leads to no page");
    read("page", &format!("?link={}", url("nowhere"))).is(404).has("Not in this archive");
    read("page", "?link=https://").is(400);
}
