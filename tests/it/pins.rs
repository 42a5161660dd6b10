//! Pinning from a peer, and unpinning.

use std::fs;

use crate::command::{Place, text};
use crate::records::*;
use crate::serving::{add, entry_for, number, pins, wait_until};
use crate::sharing::{ABSENT, with_revisit};

#[test]
fn a_pinned_crawl_is_indexed_proven_and_as_small_as_the_original() {
    let (library, copy, third) = (Place::new(), Place::new(), Place::new());
    let content =
        [crawl("a.example", 3000), response("https://a.example/film", "", noise(1, 300_000))].concat();
    let stored = library.json(&["put", library.write("a.warc", &content)]);
    let (root, chain, server) = (text(&stored["root"]), text(&stored["chain"]), library.serve(&[]));
    let pinned = copy.json(&["pin", "add", root, "--peer", server.address()]);
    assert_eq!(
        (&pinned["captures"], &pinned["chains"][0], &pinned["duplicate_bytes"]),
        (&3001.into(), &stored["chain"], &0.into())
    );
    assert_eq!(pinned["warnings"], serde_json::json!([]));
    drop(server);

    copy.json(&["gc"]);
    assert_eq!(copy.rows(&["ls", root]), library.rows(&["ls", root]));
    assert!(copy.get(&stored["files"][0]["cid"]) == content);
    assert_eq!(copy.json(&["verify", root, "--chain", chain])["verified"], true);
    assert_eq!(copy.json(&["compare", root, root])["counts"]["identical"], 3001);
    assert_eq!(copy.json(&["check"])["clean"], true);
    let [ours, theirs] = [&copy, &library].map(|place| number(&place.json(&["stats"])["pack_bytes"]));
    assert!(ours * 100 <= theirs * 103, "{ours} against {theirs}");

    let server = copy.serve(&[]);
    third.json(&["pin", "add", root, "--peer", server.address()]);
    assert_eq!(third.json(&["verify", root, "--chain", chain])["verified"], true);
    assert_eq!(third.json(&["pin", "add", root])["blocks"], 0);
}

#[test]
fn pin_and_gc_keep_the_originals_of_revisits() {
    let (library, copy) = (Place::new(), Place::new());
    let ([first, second], body) = with_revisit(&library);
    let (server, root) = (library.serve(&[]), text(&second["root"]));
    copy.json(&["pin", "add", root, "--peer", server.address()]);
    drop(server);
    library.json(&["pin", "rm", text(&first["root"])]);
    for place in [&copy, &library] {
        place.json(&["gc"]);
        place.json(&["check", "--repair"]);
        let revisit = place.rows(&["ls", root]).remove(0);
        assert_eq!(place.get(&revisit["cid"]), body.as_bytes());
        let verdict = place.json(&["verify", text(&revisit["cid"]), "--chain", text(&second["chain"])]);
        assert_eq!(verdict["content_checked"], true);
        assert_eq!(pins(place), [(root.to_owned(), true)]);
        place.run(&["ls", text(&first["root"])]).exits(1);

        place.json(&["pin", "rm", root]);
        place.json(&["gc"]);
        place.run(&["get", text(&revisit["original"])]).exits(1);
        assert_eq!(place.json(&["check"])["clean"], true);
    }
}

#[test]
fn an_unpinned_crawl_leaves_the_index_and_the_disk_and_can_come_back() {
    let place = Place::new();
    let content = response("https://a.example/film", "", noise(1, 1 << 20));
    let (root, other) = (place.put("a.warc", &content), place.put("b.warc", crawl("b.example", 2)));
    assert_eq!(place.json(&["pin", "rm", &root])["released"][0], *root);
    assert_eq!(place.json(&["stats"])["crawls"], 1);
    assert!(number(&place.json(&["gc"])["bytes_freed"]) > 1 << 20);
    assert_eq!(place.json(&["check", "--repair"])["clean"], true);
    assert_eq!(pins(&place), [(other, true)]);
    place.run(&["pin", "rm", &root]).exits(1).says("is not pinned");

    assert_eq!(place.put("a.warc", &content), root);
    assert_eq!(place.json(&["verify", &root])["height"], 1);
    fs::remove_file(place.path(&format!("repo/roots/pins/{root}"))).unwrap();
    place.run(&["gc"]).exits(1).says("is lost");
}

#[test]
fn a_crawl_stays_while_its_collection_does() {
    let place = Place::new();
    let stored = place.json(&["put", place.write("a.warc", crawl("a.example", 2)), "--collection", "news"]);
    place.run(&["pin", "rm", text(&stored["root"])]).exits(2).says("part of the collection news");
    assert_eq!(place.json(&["pin", "rm", "news"])["roots"][0], stored["collection"]);
    assert_eq!(pins(&place), [(text(&stored["root"]).to_owned(), true)]);
    place.json(&["pin", "rm", text(&stored["root"])]);
    place.json(&["gc"]);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_pin_that_nobody_can_meet_stays_wanted_until_someone_can() {
    let (library, copy, elsewhere) = (Place::new(), Place::new(), Place::new());
    let (content, server) = (noise(2, 500_000), library.serve(&[]));
    let cid = add(&elsewhere, &content);
    for wanted in [&cid[..], ABSENT] {
        copy.run(&["pin", "add", wanted, "--peer", server.address()])
            .exits(1)
            .says(wanted)
            .says("goes on from there");
    }
    copy.json(&["gc"]);
    assert_eq!(copy.json(&["check"])["clean"], true);
    copy.json(&["pin", "rm", ABSENT]);
    assert_eq!(pins(&copy), [(cid.clone(), false)]);

    let _resuming = copy.serve(&[]);
    add(&library, &content);
    wait_until("the pin is finished", || pins(&copy) == [(cid.clone(), true)]);
    drop(server);
    assert!(copy.get(&cid.into()) == content);
}

#[test]
fn pinning_again_mends_a_damaged_copy_and_a_bare_verify_does_not_hide_it() {
    let (library, copy) = (Place::new(), Place::new());
    let stored = library
        .json(&["put", library.write("a.warc", response("https://a.example/", "", noise(1, 2 << 20)))]);
    let (root, server) = (text(&stored["root"]), library.serve(&[]));
    copy.json(&["pin", "add", root, "--peer", server.address()]);
    let pack = copy.packs().remove(0);
    let mut bytes = fs::read(&pack).unwrap();
    bytes[1 << 20] ^= 1;
    fs::write(&pack, bytes).unwrap();

    let verify = ["verify", root, "--chain", text(&stored["chain"])];
    copy.run(&verify).exits(1).says("damaged");
    let (damaged, third) = (copy.serve(&[]), Place::new());
    third.run(&["pin", "add", root, "--peer", damaged.address(), "--timeout", "100"]).exits(0);
    assert_eq!(entry_for(&third, damaged.peer()).unwrap()["wrong_blocks"], 0);
    drop(damaged);

    assert!((1..1 << 20).contains(&number(&copy.json(&["pin", "add", root])["bytes"])));
    copy.run(&verify).exits(0);
}

#[test]
fn a_dag_over_the_limit_is_refused_and_not_kept() {
    let library = Place::new();
    let (cid, server) = (add(&library, &noise(3, 8 << 20)), library.serve(&[]));
    for (setting, limit) in [("max_fetch_blocks", 5), ("max_fetch_bytes", 100_000)] {
        let copy = Place::new();
        copy.configure(&format!("{setting} = {limit}"));
        copy.run(&["pin", "add", &cid, "--peer", server.address()]).exits(2).says(setting);
        assert_eq!(pins(&copy), []);
    }
}
