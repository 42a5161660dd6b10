//! What the packs cost, and what happens when they or the index are harmed.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::archives::*;
use crate::support::command::{Ended, Place, text};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// Captures whose bodies do not compress, so that the middle of the pack is one of them.
fn noisy(date: &str, count: u64) -> Vec<u8> {
    let one = |seed| {
        let body = noise(seed, 100_000);
        answer(&format!("https://a.example/{seed}"), date, &payload_digest(&body), 200, "", &body)
    };
    (0..count).flat_map(one).collect()
}

fn flip_a_bit(place: &Place, at: impl Fn(usize) -> usize) {
    let pack = &place.packs()[0];
    let mut bytes = fs::read(pack).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 4;
    fs::write(pack, bytes).unwrap();
}

#[test]
fn a_second_crawl_stores_no_payload_twice() {
    let place = Place::new();
    place.put("a.warc", noisy(DATE, 20));
    let second = place.json(&["put", place.write("b.warc.gz", gzip(&noisy("2024-04-01T00:00:00Z", 20)))]);
    assert!(number(&second["added_bytes"]) < 20_000, "{second}");
    let stats = place.json(&["stats"]);
    assert!((2_000_000..2_001_000).contains(&number(&stats["deduplicated_bytes"])), "{stats}");
    assert_eq!(number(&stats["bytes_saved"]), number(&stats["content_bytes"]) - number(&stats["pack_bytes"]));
}

#[test]
fn one_byte_inserted_in_64_mib_adds_under_2_mib() {
    let place = Place::new();
    let mut payload = noise(7, 64 << 20);
    place.put("a.warc", response("https://a.example/film", "", &payload));
    let before = number(&place.json(&["stats"])["pack_bytes"]);
    payload.insert(20_000_003, 0);
    let root = place.put("a.warc", response("https://a.example/film", "", &payload));
    assert!(number(&place.json(&["stats"])["pack_bytes"]) - before < 2 << 20);
    assert!(place.get(&place.rows(&["ls", &root])[0]["cid"]) == payload);
}

#[test]
fn many_small_puts_leave_few_packs() {
    let place = Place::new();
    let roots: Vec<_> =
        (0..30).map(|number| place.put("a.warc", crawl(&format!("{number}.example"), 1))).collect();
    assert!(place.packs().len() <= 25, "{}", place.packs().len());
    place.json(&["gc"]);
    assert_eq!(place.packs().len(), 1);
    assert_eq!(place.json(&["verify", &roots[0]])["height"], 1);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_flipped_bit_is_reported_with_its_captures_never_served_and_repaired() {
    let place = Place::new();
    let root = place.put("a.warc", noisy(DATE, 12));
    let revisits =
        (0..12).flat_map(|seed| revisit(&format!("https://b.example/{seed}"), DATE, &noise(seed, 100_000)));
    let rows = [root.clone(), place.put("b.warc", Vec::from_iter(revisits))]
        .map(|root| place.rows(&["ls", &root]))
        .concat();
    flip_a_bit(&place, |length| length / 2);

    let report = place.run(&["check", "--json"]).exits(1).json();
    let named = report["damaged_captures"].as_array().unwrap();
    let unreadable = rows.iter().filter(|row| {
        let got = place.run(&["get", text(&row["cid"]), "-o", "body"]);
        let seed = text(&row["url"]).rsplit('/').next().unwrap().parse().unwrap();
        match fs::read(place.path("body")) {
            Ok(body) => assert!(body == noise(seed, 100_000) && got.code == 0),
            Err(_) => _ = got.exits(1).says("damaged"),
        }
        fs::remove_file(place.path("body")).is_err()
    });
    let name = |row: &Value| (text(&row["cid"]).to_owned(), text(&row["url"]).to_owned());
    assert_eq!(BTreeSet::from_iter(named.iter().map(name)), unreadable.map(name).collect());
    assert!(named.len() >= 2 && named.len() < 12, "{report}");
    place.run(&["verify", text(&named[0]["cid"])]).exits(1);
    place.run(&["verify", &root]).exits(1);
    place.run(&["export", &root, "--format", "warc", "-o", "out"]).exits(1);
    assert!(!place.path("out").exists());
    place.run(&["gc"]).exits(2);

    let repaired = place.run(&["check", "--repair", "--json"]).exits(1).json();
    assert_eq!(repaired["damaged_captures"], report["damaged_captures"]);
    assert_eq!(fs::read_dir(place.path("repo/quarantine")).unwrap().count(), 1);
    place.put("c.warc", crawl("c.example", 1));
    assert_eq!(place.json(&["put", "a.warc"])["height"], 1);
    assert_eq!(place.json(&["check"])["clean"], true);
    place.json(&["verify", &root]);
}

#[test]
fn a_bit_flipped_anywhere_in_a_pack_is_found_and_repaired_by_the_same_input() {
    let length = |place: &Place| fs::metadata(&place.packs()[0]).unwrap().len() as usize;
    for step in 0..=16 {
        let place = Place::new();
        // The chain starts with another crawl, so that its genesis block is in no pack that is harmed.
        place.put("first.warc", record("metadata", "urn:first", DATE, "", b""));
        let root = place.put("a.warc", crawl("a.example", 40));
        let at = (length(&place) - 1) * step / 16;
        flip_a_bit(&place, |_| at);
        assert_eq!(
            place.run(&["check", "--json"]).exits(1).json()["damaged_packs"].as_array().unwrap().len(),
            1,
            "{at}"
        );
        place.json(&["put", "a.warc"]);
        assert_eq!(place.json(&["check", "--repair"])["clean"], true, "{at}");
        assert_eq!(place.json(&["verify", &root])["height"], 2, "{at}");
    }
}

#[test]
fn a_missing_pack_is_found() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 20));
    fs::remove_file(&place.packs()[0]).unwrap();
    assert!(place.run(&["check"]).exits(1).text().contains(&root));
}

#[test]
fn roots_that_are_lost_with_their_records_fail_check_and_stop_gc() {
    for (lost, without_index) in
        ["", "/pins", "/chains", "/home"].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let place = Place::new();
        let root = place.put("a.warc", crawl("a.example", 3));
        let packs = place.packs();
        for folder in ["repo/roots", "repo/inventory/roots"] {
            fs::remove_dir_all(place.path(&format!("{folder}{lost}"))).unwrap();
        }
        if without_index {
            fs::remove_dir_all(place.path("repo/index")).unwrap();
        }
        place.run(&["check"]).exits(1);
        assert_ne!(place.run(&["gc"]).code, 0, "{lost}");
        assert_eq!((place.packs().len(), place.rows(&["ls", &root]).len()), (packs.len(), 3));
        if lost == "/pins" {
            place.json(&["check", "--repair"]);
            place.json(&["gc"]);
            place.json(&["verify", &root]);
        } else {
            place.run(&["put", "a.warc"]).exits(2).says("backup");
        }
    }
}

#[test]
fn every_answer_is_the_same_without_the_index_or_with_a_ruined_one() {
    let place = Place::new();
    let later =
        place.put("b.warc", revisit("https://a.example/0", "2024-04-01T00:00:00Z", &noise(0, 100_000)));
    let stored = place.json(&["put", place.write("a.warc", noisy(DATE, 3)), "--collection", "news"]);
    place.put("again.warc", noisy(DATE, 2));
    let cids = [later.as_str(), "news"].map(|root| text(&place.rows(&["ls", root])[0]["cid"]).to_owned());
    let answers = || {
        let mut questions =
            vec![vec!["ls", &later], vec!["ls", "news"], vec!["verify", "news"], vec!["id"], vec!["check"]];
        questions.push(vec!["verify", text(&stored["files"][0]["cid"])]);
        questions.push(vec!["export", "news", "--format", "car", "-o", "-"]);
        for cid in &cids {
            questions.extend([vec!["get", cid], vec!["verify", cid], vec!["proof", cid, "-o", "-"]]);
        }
        let mut stats = place.json(&["stats"]);
        stats["index_bytes"] = json!(0);
        let answer = |question: &Vec<&str>| place.run(&[&question[..], &["--json"]].concat()).exits(0).stdout;
        (stats, Vec::from_iter(questions.iter().map(answer)))
    };
    let before = answers();
    fs::remove_dir_all(place.path("repo/index")).unwrap();
    assert!(answers() == before);
    for name in ["repo/index/blocks.redb", "repo/index/catalog.redb"] {
        place.write(name, noise(1, 50_000));
        assert!(answers() == before, "{name}");
    }
}

#[test]
fn a_second_writer_waits_its_turn_and_readers_do_not() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 1));
    let lock = warchain_store::Lock::acquire(&place.path("repo")).unwrap();
    let input = place.write("b.warc", crawl("b.example", 1));
    let mut second =
        place.command(&["put", input]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let notice = BufReader::new(second.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(notice.contains("waiting"), "{notice}");
    place.json(&["verify", &root]);
    place.run(&["put", input, "--timeout", "0.1"]).exits(2).says("still writing");
    assert_eq!(place.json(&["stats"])["height"], 1);
    drop(lock);
    assert!(second.wait().unwrap().success());
    assert_eq!(place.json(&["stats"])["height"], 2);
}

#[test]
fn puts_gcs_and_readers_run_side_by_side() {
    let place = Place::new();
    let first = place.put("first.warc", crawl("first.example", 50));
    let names = Vec::from_iter((0..4).map(|number| format!("{number}.warc")));
    let mut children = Vec::new();
    for name in &names {
        place.write(name, [crawl("first.example", 50), crawl(name, 50)].concat());
        for arguments in [&["put", name, "--collection", "all"][..], &["gc"], &["verify", &first], &["check"]]
        {
            children.push(
                place.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
            );
        }
    }
    children.into_iter().for_each(|child| _ = Ended::from(child.wait_with_output().unwrap()).exits(0));
    assert_eq!(place.json(&["verify", "all"])["captures"], 400);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_flipped_bit_at_the_start_of_any_index_page_ends_gc_in_order_and_loses_nothing() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 3));
    place.put("b.warc", crawl("b.example", 3));
    let listed = place.rows(&["ls", &root]);
    let index = place.read("repo/index/blocks.redb");
    let pages = (0..index.len()).step_by(4096).skip(1).filter(|start| index[*start] != 0);
    for at in pages.flat_map(|start| [start + 4, start + 9, start + 41]) {
        let (copy, mut flipped) = (Place::new(), index.clone());
        let original = place.path("repo");
        crate::ingest::other_tools::tool(&copy, "cp", &["-r", original.to_str().unwrap(), "repo"]).exits(0);
        flipped[at] ^= 0x20;
        copy.write("repo/index/blocks.redb", flipped);
        let gc = copy.run(&["gc"]);
        assert!(
            gc.code == 0 || ([1, 2].contains(&gc.code) && gc.stderr.contains("error: ")),
            "byte {at}: {gc:?}"
        );
        assert_eq!(copy.json(&["check", "--repair"])["clean"], true, "byte {at}");
        assert_eq!(copy.rows(&["ls", &root]), listed);
    }
}

#[test]
fn compressed_packs_are_smaller_keep_all_and_still_let_an_erased_page_go() {
    let place = Place::new();
    let content = [response("https://a.example/secret", HTML, "Sesame."), crawl("a.example", 1500)].concat();
    let stored = place.json(&["put", place.write("a.warc", &content), "--collection", "news"]);
    let pack_bytes = || number(&place.json(&["stats"])["pack_bytes"]);
    let has_secret =
        || place.packs().iter().any(|pack| crate::access::reveals(&fs::read(pack).unwrap(), "Sesame."));
    let (before, freed) = (pack_bytes(), number(&place.json(&["gc", "--compress"])["bytes_freed"]));
    assert!(
        pack_bytes() < before * 95 / 100 && freed == before - pack_bytes(),
        "{} of {before}, {freed} freed",
        pack_bytes()
    );
    assert!(place.get(&stored["files"][0]["cid"]) == content);
    assert_eq!(place.json(&["gc", "--compress"])["packs_removed"], 0);

    assert!(has_secret());
    place.json(&["access", "erase", "https://a.example/secret", "--yes"]);
    assert!(!has_secret());
    fs::remove_dir_all(place.path("repo/index")).unwrap();
    assert_eq!(place.json(&["check"])["clean"], true);
    assert_eq!(place.rows(&["ls", "news", "--no-titles"]).len(), 1500);
}

#[test]
fn a_server_takes_puts_and_stops_while_it_compresses_at_a_rate() {
    let place = Place::new();
    // Two batches, so that the rate makes it pause between them.
    for seed in [1, 2] {
        place.put(
            &format!("{seed}.warc"),
            response(
                &format!("https://a.example/{seed}"),
                "",
                Vec::from_iter(noise(seed, 19 << 20).iter().map(|byte| byte >> 1)),
            ),
        );
    }
    let (server, first) = (
        place.serve(&[]),
        place.packs().into_iter().min_by_key(|it| it.metadata().unwrap().modified().unwrap()).unwrap(),
    );
    let mut compressing =
        place.command(&["gc", "--compress", "--rate", "1kB"]).stderr(Stdio::null()).spawn().unwrap();
    crate::support::server::wait_until("the first pack is replaced", || !first.exists());
    place.put("later.warc", crawl("b.example", 2));
    assert_eq!(place.json(&["check"])["clean"], true);
    assert!(compressing.try_wait().unwrap().is_none());
    assert_eq!(server.stop(), 0);
    assert_eq!(compressing.wait().unwrap().code(), Some(2));
    assert_eq!(place.json(&["check"])["clean"], true);
}
