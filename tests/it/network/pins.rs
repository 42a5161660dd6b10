//! Pinning from a peer, and unpinning.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::sharing::{ABSENT, with_revisit};
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{add, entry_for, number, pins, wait_until};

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
fn dropping_a_collection_names_what_stays_and_opens_nothing() {
    let place = Place::new();
    let put = |site: &str, collection: &str| {
        let stored = place.json(&["put", place.write("a.warc", crawl(site, 2)), "--collection", collection]);
        text(&stored["root"]).to_owned()
    };
    let (open, withheld) = (put("a.example", "news"), put("b.example", "deposit"));
    put("a.example", "best");
    place.json(&["access", "embargo", "deposit", "--until", "2199-01-01"]);

    let dropped =
        place.run(&["pin", "rm", "news"]).exits(0).says("1 of them public").says("`warchain pin rm`").text();
    assert!(dropped.contains(&format!("{open}  public, also kept by best")), "{dropped}");
    assert!(!dropped.contains("unpinned") && !dropped.contains("removes"), "{dropped}");
    let dropped = place.json(&["pin", "rm", "deposit"]);
    assert_eq!(dropped["left"], serde_json::json!([{"cid": withheld, "public": false, "kept_by": []}]));
    place.json(&["gc"]);
    place.json(&["check", "--repair"]);
    let server = place.serve(&[]);
    server.client().get(&format!("/ipfs/{withheld}?format=raw")).is(403);
    server.client().get(&format!("/ipfs/{open}?format=raw")).is(200);
}

#[test]
fn an_original_that_outlasts_its_withheld_crawl_stays_withheld() {
    let place = Place::new();
    let ([first, second], _) = with_revisit(&place);
    let original = place.rows(&["ls", text(&second["root"])]).remove(0)["original"].clone();
    place.json(&["access", "block", text(&first["root"])]);
    let left = place.json(&["pin", "rm", text(&first["root"])])["left"].clone();
    assert_eq!((&left[0]["kept_by"][0], &left[0]["public"]), (&second["root"], &false.into()));
    place.json(&["gc"]);
    place.json(&["check", "--repair"]);
    place.run(&["get", text(&original)]).says("is withheld");
}

#[test]
fn a_dropped_collection_does_not_come_back_with_a_pending_commit() {
    let (place, absent) = (Place::new(), Place::new());
    let validators = [&place, &absent].map(|it| format!("--validator={}:1", text(&it.json(&["id"])["key"])));
    place.json(&["genesis", "-o", "genesis.json", &validators[0], &validators[1]]);
    place.json(&["join", "genesis.json"]);
    let input = place.write("a.warc", crawl("a.example", 2));
    let stored = place.run(&["put", input, "--collection", "news", "--timeout", "1", "--json"]).json();
    assert_eq!(stored["committed"], false);
    place.json(&["pin", "rm", "news"]);
    add(&place, b"the next write finishes what is pending");
    place.run(&["log", "news"]).exits(2).says("nor the name of a collection");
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
fn pinning_again_repairs_a_damaged_copy_and_a_bare_verify_does_not_hide_it() {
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

/// Forwards one connection to `address`. Gives its own address, and then the bytes that came back.
fn counting_proxy(address: &str) -> (String, std::thread::JoinHandle<u64>) {
    let (listener, parts) = (TcpListener::bind("127.0.0.1:0").unwrap(), Vec::from_iter(address.split('/')));
    let own = format!("/ip4/127.0.0.1/tcp/{}/p2p/{}", listener.local_addr().unwrap().port(), parts[6]);
    let far = TcpStream::connect(format!("127.0.0.1:{}", parts[4])).unwrap();
    let forward = move || {
        let (near, _) = listener.accept().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (io::copy(&mut &near, &mut &far), far.shutdown(Shutdown::Both)));
            let (mut count, mut buffer) = (0, vec![0; 1 << 16]);
            while let Ok(length @ 1..) = (&far).read(&mut buffer) {
                count += length as u64;
                _ = (&near).write_all(&buffer[..length]);
            }
            count
        })
    };
    (own, std::thread::spawn(forward))
}

#[test]
fn a_copy_crosses_the_wire_in_about_the_size_of_its_packs() {
    let (library, copy) = (Place::new(), Place::new());
    let page = |number| {
        format!("{}{}", "<li>A menu that every page has.".repeat(600), hex::encode(noise(number, 2000)))
    };
    let pages =
        (0..200).flat_map(|number| response(&format!("https://a.example/{number}"), HTML, page(number)));
    let (root, server) = (library.put("a.warc", Vec::from_iter(pages)), library.serve(&[]));
    let (address, count) = counting_proxy(server.address());
    copy.json(&["pin", "add", &root, "--peer", &address]);
    let (sent, packs) = (count.join().unwrap(), number(&library.json(&["stats"])["pack_bytes"]));
    assert!((packs / 2..packs * 3 / 2).contains(&sent), "{sent} bytes for {packs}");
}
