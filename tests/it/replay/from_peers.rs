//! Replaying what is not here.

use std::fs;

use super::*;
use crate::support::command::text;

#[test]
fn damaged_blocks_come_from_a_peer_and_are_otherwise_unavailable() {
    let (library, copy, film) = (Place::new(), Place::new(), noise(2, 3 << 20));
    let root = library.put("a.warc", response("https://a.example/film", "", &film));
    let server = library.serve(&[]);
    copy.json(&["pin", "add", &root, "--peer", server.address()]);
    let pack = &copy.packs()[0];
    let mut bytes = fs::read(pack).unwrap();
    bytes[20_000] ^= 1;
    fs::remove_file(pack).and_then(|()| fs::write(pack, bytes)).unwrap();

    let target = format!("/web/{STAMP}id_/https://a.example/film");
    let alone = copy.configure("replay_fetches = false").serve(&[]);
    alone.reader().get(&target).fails(503, "was archived");
    alone.reader().get(&format!("/web/{STAMP}id_/https://a.example/never")).fails(404, "is not archived");
    alone.stop();
    assert!(
        copy.configure("replay_fetches = true")
            .serve(&["--peer", server.address()])
            .reader()
            .get(&target)
            .is(200)
            .body
            == film
    );
}

#[test]
fn a_follower_of_the_ledger_replays_what_only_its_peer_holds() {
    let (library, follower) = (Place::new(), Place::new());
    let key = library.json(&["id"])["key"].clone();
    library.json(&["genesis", "--validator", &format!("{}:1", text(&key)), "-o", "genesis.json"]);
    for place in [&library, &follower] {
        place.json(&["join", library.path("genesis.json").to_str().unwrap()]);
    }
    let old = |number| {
        answer(&format!("https://a.example/0000{number}"), "2001-01-01T00:00:00Z", "", 200, HTML, b"old")
    };
    let (old, root) =
        (library.put("old.warc", [old(3), old(4)].concat()), library.put("a.warc", crawl("a.example", 5)));
    let server = library.serve(&[]);
    let serving = follower.serve(&["--peer", server.address()]);
    follower.json(&["chain", "sync"]);
    follower.json(&["pin", "add", &old]);
    let (reader, cid) = (serving.reader(), library.rows(&["ls", &root])[2]["cid"].clone());
    reader.follow("/web/2024/http://a.example/00001").is(200).has("heard 1 objections");
    reader.follow(&format!("/_warchain/capture/{}", text(&cid))).is(200).has("heard 2 objections");
    assert_eq!(reader.get(&format!("/_warchain/status/web/{}", text(&cid))).json()["verified"], true);
    let part = |number| reader.get(&format!("/web/{STAMP}im_/https://a.example/0000{number}")).is(200);
    part(3).has("heard 3 objections");
    drop(server);
    assert_eq!(part(4).has("old").header("warchain-caveat"), "far-off");
    reader.get("/web/2024/https://a.example/00000").fails(503, "was archived");
    reader.get("/web/2024/https://a.example/00009").fails(404, "is not archived");
}
