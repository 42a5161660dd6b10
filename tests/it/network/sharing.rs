//! Reading and verifying from peers, with an empty repository and no server of one's own.

use serde_json::Value;

use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{LOOPBACK, add, entry_for, number, sent_bytes, wait_until};

const LATER: &str = "2024-06-01T00:00:00Z";
pub const ABSENT: &str = "bafkreibm6jg3ux5qumhcn2b3flc3tyu6dmlb4xa7u5bf44yegnrjhc4yeq";

/// Puts a page in one crawl and a revisit of it in another. Returns both puts and the page.
pub fn with_revisit(place: &Place) -> ([Value; 2], String) {
    let (url, body) = ("https://a.example/story", page("The vote was close.", "Offers"));
    let first = [
        answer(url, DATE, &payload_digest(body.as_bytes()), 200, HTML, body.as_bytes()),
        crawl("b.example", 20),
    ];
    let crawls = [("first.warc", first.concat()), ("second.warc", revisit(url, LATER, body.as_bytes()))];
    (crawls.map(|(name, content)| place.json(&["put", place.write(name, content)])), body)
}

#[test]
fn a_reader_gets_one_capture_and_no_more_than_that() {
    let (library, reader) = (Place::new(), Place::new());
    let root = library.put("a.warc", crawl("a.example", 300));
    let (server, capture) = (library.serve(&[]), library.rows(&["ls", &root]).remove(7));
    let body = reader.run(&["get", text(&capture["cid"]), "--peer", server.address()]).exits(0).stdout;
    assert_eq!(body, library.get(&capture["cid"]));
    assert!(sent_bytes(&library) < 3000);
    assert!(reader.rows(&["pin", "ls"]).is_empty());

    // The peer is remembered, and what has come is not asked for again.
    let other = library.rows(&["ls", &root]).remove(8);
    assert_eq!(reader.get(&other["cid"]), library.get(&other["cid"]));
    assert_eq!(server.stop(), 0);
    assert_eq!(reader.get(&capture["cid"]), body);
    reader.json(&["gc"]);
    reader.run(&["get", text(&capture["cid"])]).exits(1).says("cannot reach");
}

#[test]
fn a_capture_a_file_and_a_crawl_verify_from_a_peer_on_the_named_chain_only() {
    let library = Place::new();
    let stored = library.json(&["put", library.write("a.warc", crawl("a.example", 30))]);
    let (server, chain) = (library.serve(&[]), text(&stored["chain"]));
    let capture = library.rows(&["ls", text(&stored["root"])]).remove(3);
    for (cid, kind) in
        [(&capture["cid"], "capture"), (&stored["files"][0]["cid"], "file"), (&stored["root"], "crawl")]
    {
        let reader = Place::new();
        let verdict = reader.json(&["verify", text(cid), "--chain", chain, "--peer", server.address()]);
        assert_eq!(
            (&verdict["verified"], text(&verdict["kind"]), &verdict["height"]),
            (&true.into(), kind, &1.into())
        );
        reader.run(&["verify", text(cid)]).exits(1).says("name it with --chain");
        reader.json(&["gc"]);
        assert_eq!(reader.json(&["check"])["clean"], true);
    }
    let reader = Place::new();
    reader.run(&["get", text(&capture["cid"]), "--peer", server.address()]).exits(0);
    assert_eq!(reader.json(&["verify", text(&capture["cid"]), "--chain", chain])["verified"], true);
}

#[test]
fn a_revisit_comes_with_its_original() {
    let (library, reader) = (Place::new(), Place::new());
    let ([_, second], body) = with_revisit(&library);
    let (server, revisit) = (library.serve(&[]), library.rows(&["ls", text(&second["root"])]).remove(0));
    let cid = text(&revisit["cid"]);
    assert_eq!(reader.run(&["get", cid, "--peer", server.address()]).exits(0).text(), body);
    assert_eq!(reader.json(&["verify", cid, "--chain", text(&second["chain"])])["content_checked"], true);
    drop(server);
    reader.json(&["gc"]);
    assert_eq!(reader.json(&["check"])["clean"], true);
    reader.run(&["get", cid]).exits(1);
}

#[test]
fn a_path_fetches_only_what_it_leads_to_and_a_tree_comes_whole() {
    let (library, reader) = (Place::new(), Place::new());
    library.write("site/large.bin", noise(1, 3 << 20));
    library.write("site/docs/small.txt", "small");
    let root = text(&library.json(&["add", "site"])["root"]).to_owned();
    let server = library.serve(&[]);
    let path = format!("/ipfs/{root}/docs/small.txt");
    assert_eq!(reader.run(&["get", &path, "--peer", server.address()]).exits(0).text(), "small");
    assert!(sent_bytes(&library) < 1000);
    reader.run(&["get", &format!("{root}/docs/absent")]).exits(1).says("absent");
    reader.json(&["get", &root, "-o", "copy"]);
    assert!(reader.read("copy/large.bin") == library.read("site/large.bin"));
}

#[test]
fn a_fetch_that_fails_says_what_is_missing_and_why() {
    let (library, reader) = (Place::new(), Place::new());
    let server = library.serve(&[]);
    reader
        .run(&["get", ABSENT, "--peer", server.address(), "-o", "out"])
        .exits(1)
        .says(ABSENT)
        .says("nobody has it (asked 1 peer)");
    reader.run(&["get", ABSENT, "--timeout", "0.5"]).exits(1).says(ABSENT).says("the time is up");
    assert!(!reader.path("out").exists());

    let other = text(&reader.json(&["id"])["peer"]).to_owned();
    let impostor = format!("{}/p2p/{other}", server.listener());
    Place::new().run(&["get", ABSENT, "--peer", &impostor]).exits(1).says("another peer");
    reader.run(&["get", ABSENT, "--peer", "localhost:4737"]).exits(2).says("is not an address");
}

#[test]
fn a_repository_that_was_never_given_a_peer_stays_off_the_network() {
    let place = Place::new();
    place.run(&["get", ABSENT]).exits(1).says("not in this repository");
    assert_eq!(place.json(&["peers"])["peers"], serde_json::json!([]));
    assert!(!place.path("repo/state").exists());
}

#[test]
fn quic_and_an_address_without_an_id_work_too() {
    let (library, content) = (Place::new(), noise(2, 2 << 20));
    let cid = add(&library, &content);
    let server = library.serve(&["--listen", LOOPBACK, "--listen", "/ip4/127.0.0.1/udp/0/quic-v1"]);
    let quic = text(&server.ready["addresses"][1]);
    assert!(quic.contains("/quic-v1/p2p/"));
    for address in [quic, server.listener(), &server.address().replace("/ip4/127.0.0.1", "/dns4/localhost")] {
        assert!(Place::new().run(&["get", &cid, "--peer", address]).exits(0).stdout == content, "{address}");
    }
}

#[test]
fn balances_show_on_both_sides_and_outlast_a_restart() {
    let (library, reader) = (Place::new(), Place::new());
    let cid = add(&library, &noise(3, 1 << 20));
    let server = library.serve(&[]);
    let bytes = number(&reader.json(&["pin", "add", &cid, "--peer", server.address()])["bytes"]);
    let (id, library_id) = (text(&reader.json(&["id"])["peer"]).to_owned(), server.peer().to_owned());
    assert_eq!(number(&entry_for(&reader, &library_id).unwrap()["received_bytes"]), bytes);
    wait_until("all is counted", || sent_bytes(&library) == bytes);
    assert_eq!(server.stop(), 0);
    let entry = entry_for(&library, &id).unwrap();
    assert_eq!((number(&entry["debt_bytes"]), &entry["connected"]), (bytes, &false.into()));
    assert!(library.run(&["peers"]).exits(0).text().contains(&format!("{id}  away")));

    reader.json(&["peers", "--forget", &library_id]);
    assert_eq!(entry_for(&reader, &library_id), None);
    library.write("repo/state/db", noise(4, 100_000));
    library.write("repo/state/conf", "damaged");
    assert_eq!(library.serve(&[]).stop(), 0);
}
