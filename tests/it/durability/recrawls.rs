//! Pages that are stored against their earlier versions, and against their site's dictionary.

use std::fs;

use serde_json::Value;

use crate::access::reveals;
use crate::support::archives::*;
use crate::support::command::{Place, text};

const PAGES: u64 = 100;

fn url(number: u64) -> String {
    format!("https://paper.example/{number}")
}

fn first_line(number: u64, visit: u64) -> String {
    format!("Visit {visit} to story {number}, {}.", hex::encode(noise(1000 * visit + number + 999, 8)))
}

/// A large template, a story that compresses to half, and a line that changes with each visit.
fn body(number: u64, visit: u64) -> String {
    let story = format!("{} {}", first_line(number, visit), hex::encode(noise(number + 2, 6_000)));
    page(&story, &hex::encode(noise(1, 30_000)))
}

fn date(visit: u64) -> String {
    format!("2024-{:02}-01T00:00:00Z", visit + 1)
}

pub fn visit(visit: u64) -> Vec<u8> {
    (0..PAGES)
        .flat_map(|number| answer(&url(number), &date(visit), "", 200, HTML, body(number, visit).as_bytes()))
        .collect()
}

fn put(place: &Place, number: u64) -> Value {
    place.json(&["put", place.write("visit.warc", visit(number))])
}

fn pack_bytes(place: &Place) -> u64 {
    place.json(&["stats"])["pack_bytes"].as_u64().unwrap()
}

fn damage_first_frame(place: &Place) {
    let (pack, mut bytes) = (&place.packs()[0], fs::read(&place.packs()[0]).unwrap());
    bytes[100..4000].fill(0);
    fs::write(pack, bytes).unwrap();
}

#[track_caller]
fn assert_whole(place: &Place, stored: &Value, number: u64) {
    assert!(place.get(&stored["files"][0]["cid"]) == visit(number), "visit {number}");
}

#[test]
fn a_recrawl_costs_little_in_any_order_and_has_the_cids_that_it_would_have_alone() {
    let (place, alone) = (Place::new(), Place::new());
    let first = put(&place, 3)["added_bytes"].as_u64().unwrap();
    for number in [4, 6, 5, 0] {
        let stored = put(&place, number);
        assert!(stored["added_bytes"].as_u64().unwrap() < first / 10, "{stored} against {first}");
        assert_whole(&place, &stored, number);
    }
    assert_eq!(put(&alone, 5)["root"], put(&place, 5)["root"]);
    fs::remove_dir_all(place.path("repo/index")).unwrap();
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_revisit_or_an_error_between_two_versions_does_not_part_them() {
    let place = Place::new();
    let (old, new) = (body(1, 0), body(1, 3));
    let first = answer(&url(1), &date(0), &payload_digest(old.as_bytes()), 200, HTML, old.as_bytes());
    let between =
        (1..20).flat_map(|day| revisit(&url(1), &format!("2024-02-{day:02}T00:00:00Z"), old.as_bytes()));
    place.put(
        "a.warc",
        [first, between.collect(), answer(&url(1), &date(2), "", 503, HTML, &[b'x'; 2000])].concat(),
    );
    let stored =
        place.json(&["put", place.write("b.warc", answer(&url(1), &date(3), "", 200, HTML, new.as_bytes()))]);
    assert!(stored["added_bytes"].as_u64().unwrap() < 3_000, "{stored}");
}

#[test]
fn each_chunk_of_a_large_page_is_stored_against_its_earlier_version() {
    let place = Place::new();
    // Every chunk changes. The page starts as one block, and then grows past that.
    let body = |visit: u64| {
        let part = |it: u64| format!("{} {}", hex::encode(noise(it + 2, 25_000)), first_line(it, visit));
        String::from_iter((0..if visit == 0 { 20 } else { 30 }).map(part))
    };
    let crawl = |visit: u64| answer(&url(1), &date(visit), "", 200, HTML, body(visit).as_bytes());
    let stored = [0, 1, 2, 3].map(|visit| place.json(&["put", place.write("visit.warc", crawl(visit))]));
    let added = stored.each_ref().map(|it| it["added_bytes"].as_u64().unwrap());
    assert!(added[1] < added[0] * 2 / 3 && added[3] < added[0] / 20, "{added:?}");
    for erased in &stored[..2] {
        let rows = place.rows(&["ls", text(&erased["root"]), "--no-titles"]);
        place.json(&["access", "erase", text(&rows[0]["cid"]), "--yes"]);
    }
    (2..4).for_each(|visit| assert!(place.get(&stored[visit]["files"][0]["cid"]) == crawl(visit as u64)));
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn crawls_in_one_put_are_stored_against_each_other() {
    let place = Place::new();
    let crawl = |visit: u64| {
        let body = |number: u64| format!("{visit} {}", hex::encode(noise(number + 1, 20_000)));
        Vec::from_iter(
            (0..100).flat_map(|it| answer(&url(it), &date(visit), "", 200, "", body(it).as_bytes())),
        )
    };
    (0..4).for_each(|visit| _ = place.write(&format!("crawls/{visit}.warc"), crawl(visit)));
    let stored = place.json(&["put", "crawls"]);
    assert!(pack_bytes(&place) < 3_000_000, "{}", pack_bytes(&place));
    (0..4).for_each(|visit| assert!(place.get(&stored["files"][visit as usize]["cid"]) == crawl(visit)));
}

#[test]
fn compressing_stores_imported_recrawls_against_each_other() {
    let (source, place) = (Place::new(), Place::new());
    let stored = [0, 1, 2, 3].map(|number| put(&source, number));
    for crawl in &stored {
        source.json(&["export", text(&crawl["root"]), "--format", "car", "-o", "crawl.car"]);
        place.json(&["import", place.write("crawl.car", source.read("crawl.car"))]);
        fs::remove_file(source.path("crawl.car")).unwrap();
    }
    place.json(&["gc", "--compress"]);
    assert!(
        pack_bytes(&place) < pack_bytes(&source) * 3 / 2,
        "{} and {}",
        pack_bytes(&place),
        pack_bytes(&source)
    );
    (0..).zip(&stored).for_each(|(number, crawl)| assert_whole(&place, crawl, number));
}

#[test]
fn the_first_crawl_can_go_and_the_later_ones_stay_small() {
    let place = Place::new();
    let stored = [0, 1, 2, 3].map(|number| put(&place, number));
    let before = pack_bytes(&place);
    place.json(&["backup", "backup"]);
    place.json(&["pin", "rm", text(&stored[0]["root"])]);
    place.json(&["gc"]);
    assert!(pack_bytes(&place) < before * 11 / 10, "{} after {before}", pack_bytes(&place));
    assert!(!place.packs().iter().any(|pack| reveals(&fs::read(pack).unwrap(), "Visit 0 to")));
    (1..4).for_each(|number| assert_whole(&place, &stored[number], number as u64));
    assert_eq!(place.json(&["backup", "backup"])["kept_packs"], serde_json::json!([]));
    assert_eq!(place.json(&["--repo", "backup", "check"])["clean"], true);
}

#[test]
fn erasing_a_base_that_a_dictionary_has_text_from_leaves_no_trace_and_takes_nothing_else() {
    let place = Place::new();
    let stored = [0, 1, 2].map(|number| put(&place, number));
    let rows = place.rows(&["ls", text(&stored[0]["root"]), "--no-titles"]);
    let frames_with = |number: u64| {
        let packs = Vec::from_iter(place.packs().iter().flat_map(|pack| fs::read(pack).unwrap()));
        let frames = memchr::memmem::find_iter(&packs, b"\x28\xb5\x2f\xfd").map(|at| &packs[at..]);
        let frames = frames.filter_map(|it| it.get(..zstd::zstd_safe::find_frame_compressed_size(it).ok()?));
        frames.filter(|frame| reveals(frame, &first_line(number, 0))).count()
    };
    // Its own frame, and the two copies of a dictionary.
    let sampled = (0..PAGES).find(|number| frames_with(*number) == 3).unwrap();
    let capture = |number: u64| &rows.iter().find(|row| row["url"] == url(number)).unwrap()["cid"];
    place.json(&["access", "erase", text(capture(sampled)), "--yes"]);
    assert_eq!(frames_with(sampled), 0);
    place.run(&["get", text(capture(sampled))]).exits(1).says("erased");
    (1..3).for_each(|number| assert_whole(&place, &stored[number], number as u64));
    assert!(place.get(capture(sampled + 1)) == body(sampled + 1, 0).as_bytes());
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_page_is_not_stored_against_a_version_that_is_withheld() {
    let place = Place::new();
    let first = put(&place, 0);
    place.json(&["access", "block", text(&first["root"])]);
    assert!(
        put(&place, 1)["added_bytes"].as_u64().unwrap() > first["added_bytes"].as_u64().unwrap() * 9 / 10
    );
}

#[test]
fn a_damaged_base_is_reported_with_its_later_versions_and_any_source_repairs_them() {
    for from_peer in [false, true] {
        let (place, peer) = (Place::new(), Place::new());
        let stored = [0, 1, 2].map(|number| put(&place, number));
        damage_first_frame(&place);
        let report = place.run(&["check", "--json"]).exits(1).json();
        let lost = report["damaged_packs"][0]["lost_blocks"].as_u64().unwrap() as usize;
        assert!(report["damaged_packs"][1].is_null() && (1..10).contains(&lost), "{report}");
        assert_eq!(report["damaged_captures"].as_array().unwrap().len(), 3 * lost, "{report}");

        if from_peer {
            put(&peer, 0);
            place.json(&["check", "--repair", "--peer", peer.serve(&[]).address()]);
        } else {
            let report = place.run(&["check", "--repair", "--json"]).exits(1).json();
            assert_eq!(report["damaged_captures"].as_array().unwrap().len(), 3 * lost, "{report}");
            put(&place, 0);
        }
        assert_eq!(place.json(&["check"])["clean"], true);
        (0..).zip(&stored).for_each(|(number, crawl)| assert_whole(&place, crawl, number));
    }
}

#[test]
fn a_backup_keeps_the_versions_of_a_page_that_is_erased_while_it_is_damaged() {
    let place = Place::new();
    let stored = [0, 1, 2].map(|number| put(&place, number));
    place.json(&["backup", "copy"]);
    damage_first_frame(&place);
    let report = place.run(&["check", "--json"]).exits(1).json();
    let damaged = report["damaged_captures"].as_array().unwrap();
    for capture in damaged.iter().filter(|it| it["crawl"] == stored[0]["root"]) {
        place.json(&["access", "erase", text(&capture["cid"]), "--yes"]);
    }
    place.run(&["backup", "copy"]).exits(1);
    for pack in place.path("copy/packs").read_dir().unwrap().map(Result::unwrap) {
        fs::copy(pack.path(), place.path("repo/packs").join(pack.file_name())).unwrap();
    }
    assert_eq!(place.json(&["check", "--repair"])["clean"], true);
    (1..3).for_each(|number| assert_whole(&place, &stored[number], number as u64));
}
