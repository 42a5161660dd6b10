//! Changing a collection of which partners keep copies.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::replication::{Partner, replicate, serve_all, validators};
use crate::support::archives::{noise, request};
use crate::support::server::sent_bytes;

const FILM_BYTES: usize = 400_000;

/// Ends the watching thread, also if a step fails.
struct Finished<'a>(&'a AtomicBool);

impl Drop for Finished<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Waits until each holder has the collection's present version, under its present name.
fn wait_for_holders(all: &[Partner], name: &str) {
    let version = all[0].place.json(&["collection", "show", name])["version"].clone();
    for holder in &all[1..] {
        wait_until("the holder has the new version", || {
            let is_it = |it: &Value| {
                it["name"] == name && it["version"] == version && it["owner_name"] == "Library 0"
            };
            holder.place.rows(&["collection", "ls"]).iter().any(is_it)
        });
    }
}

#[test]
fn three_copies_stay_proven_and_embargoed_through_a_removal_a_rename_a_split_and_undos() {
    // Holders keep what was taken out for their grace period, which must outlast the test.
    let mut all = validators::<3>("quota = '1 GB'\ngrace_seconds = 900\nscrub_seconds = 0\n");
    serve_all(&mut all);
    let (owner, place) = (&all[0], &all[0].place);
    let film = |seed: u64| response(&format!("https://a.example/{seed}"), "", noise(seed, FILM_BYTES));
    let files =
        [("a.warc", 1), ("b.warc", 2), ("c.warc", 3)].map(|(name, seed)| place.write(name, film(seed)));
    let first = place.json(&[&["put", "--collection", "news"], &files[..]].concat());
    let second = owner.put("news", film(4));
    let captures = column(&place.rows(&["ls", "news"]), "cid");
    place.json(&["access", "embargo", "news", "--until", "2200-01-01"]);
    replicate(owner, "news", 3);
    owner.proven(&second["collection"], 3);
    wait_for_holders(&all, "news");
    let sent = || all.iter().map(|it| sent_bytes(&it.place)).sum::<u64>();
    let (sent_before, is_finished) = (sent(), AtomicBool::new(false));

    let watch = || {
        let mut looks = 0;
        while !is_finished.load(Relaxed) {
            let copies = owner.serving().client().owning(place).get("/api/v1/copies").is(200).json();
            let own =
                copies["collections"].as_array().unwrap().iter().find(|it| it["name"] != "extra").unwrap();
            assert_eq!(own["proven"], 3, "{copies}");
            for (node, capture) in all.iter().flat_map(|node| captures.iter().map(move |it| (node, it))) {
                node.serving().client().get(&format!("/api/v1/get/{}", text(capture))).fails(403, "embargo");
            }
            looks += 1;
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        looks
    };
    std::thread::scope(|scope| {
        let (watcher, finished) = (scope.spawn(watch), Finished(&is_finished));
        let change = |arguments: &[&str]| {
            let changed = place.json(&[&["collection"], arguments].concat());
            wait_for_holders(&all, text(&changed["name"]));
            changed
        };
        let removed = change(&["rm", "news", text(&first["files"][1]["cid"])]);
        assert_eq!(removed["partners"].as_array().unwrap().len(), 2);
        change(&["rename", "news", "press"]);
        place.json(&["collection", "add", "extra", text(&second["root"])]);
        replicate(owner, "extra", 3);
        wait_for_holders(&all, "extra");
        change(&["rm", "press", text(&second["root"])]);
        all.iter().for_each(|node| _ = node.place.json(&["gc"]));
        ["press", "press", "news"].iter().for_each(|name| _ = change(&["undo", name]));
        drop(finished);
        assert!(watcher.join().unwrap() > 0);
    });

    assert_eq!(place.json(&["collection", "show", "news"])["crawls"], json!([first["root"], second["root"]]));
    let moved = sent() - sent_before;
    assert!(moved < FILM_BYTES as u64 / 4, "{moved} bytes crossed the network");
    wait_until("an audit of the last version passes", || place.run(&["audit"]).code == 0);
    for holder in &all[1..] {
        assert_eq!((holder.events("copy-taken").len(), holder.events("copy-released").len()), (2, 0));
        assert_eq!(holder.place.json(&["check"])["clean"], true);
    }
}

#[test]
fn a_holder_lets_go_of_what_was_taken_out_or_deleted_and_takes_it_again_after_an_undo() {
    let mut all = validators::<2>(crate::replication::BRISK);
    serve_all(&mut all);
    let (place, holder) = (&all[0].place, &all[1].place);
    let stored = three_files(place);
    replicate(&all[0], "news", 2);
    wait_for_holders(&all, "news");
    let captures = || number(&holder.json(&["stats"])["captures"]);
    place.json(&["collection", "rm", "news", text(&stored["files"][2]["cid"])]);
    wait_until("the holder has let go of the file", || captures() == 5);
    let pin = &holder.rows(&["pin", "ls"])[0];
    assert_eq!([&pin["name"], &pin["owner"]], ["news", &all[0].key]);

    let deleted = place.json(&["collection", "delete", "news", "--yes"]);
    assert_eq!(deleted["partners"], json!([{"key": all[1].key, "name": "Library 1"}]));
    wait_until("the holder has let go of all", || captures() == 0);
    let restored = place.json(&["collection", "undo", "news"]);
    all[0].proven(&restored["version"], 2);
    assert_eq!(captures(), 5);
}

#[test]
fn a_holder_follows_a_change_of_a_crawl_whose_credentials_it_does_not_get() {
    let mut all = validators::<2>(crate::replication::BRISK);
    serve_all(&mut all);
    let (place, url) = (&all[0].place, "https://a.example/members");
    let sent = request(url, "2024-03-01T10:00:00Z", "GET", "Authorization: Bearer sesame-0123456789\r\n", "");
    place.write("login.warc", [response(url, HTML, "Welcome."), sent].concat());
    place.write("wrong.warc", crawl("b.example", 1));
    let stored = place.json(&["put", "login.warc", "wrong.warc", "--collection", "news"]);
    replicate(&all[0], "news", 2);
    wait_for_holders(&all, "news");
    let changed = place.json(&["collection", "rm", "news", text(&stored["files"][1]["cid"])]);
    wait_for_holders(&all, "news");
    let file = text(&stored["files"][0]["cid"]);
    assert!(place.run(&["get", file]).exits(0).text().contains("sesame"));
    assert!(!all[1].place.run(&["get", file]).text().contains("sesame"));
    all[0].proven(&changed["version"], 2);
}
