//! `warchain backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::lost_files::files_in;
use crate::access::reveals;
use crate::ingest::other_tools::tool;
use crate::support::archives::{crawl, noise, response};
use crate::support::command::{Place, text};
use crate::support::server::{add, number};

fn put(place: &Place, site: &str) -> Value {
    place.json(&["put", place.write(site, crawl(site, 2)), "--collection", "news"])
}

fn in_backup(place: &Place, arguments: &[&str]) -> Value {
    place.json(&[arguments, &["--repo", "copy"]].concat())
}

#[test]
fn a_backup_opens_as_a_repository_and_the_next_copies_only_what_is_new() {
    let place = Place::new();
    let (film, first) = (add(&place, &noise(1, 1 << 20)), put(&place, "a.example"));
    assert!(number(&place.json(&["backup", "copy"])["copied_bytes"]) > 1 << 20);
    assert_eq!(in_backup(&place, &["check"])["clean"], true);
    assert_eq!(in_backup(&place, &["id"]), place.json(&["id"]));
    assert_eq!(in_backup(&place, &["verify", text(&first["root"])])["chain"], first["chain"]);
    assert!(place.run(&["get", &film, "--repo", "copy"]).exits(0).stdout == noise(1, 1 << 20));
    for name in ["copy", "copy/key.json"] {
        assert_eq!(place.path(name).metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    assert_eq!(place.json(&["backup", "copy"])["copied_bytes"], 0);
    put(&place, "b.example");
    assert!((1..50_000).contains(&number(&place.json(&["backup", "copy"])["copied_bytes"])));
    assert_eq!(in_backup(&place, &["verify", "news"])["captures"], 4);
}

#[test]
fn a_restore_over_the_repository_forks_no_chain() {
    let place = Place::new();
    let chain = put(&place, "a.example")["chain"].clone();
    place.json(&["backup", "copy"]);
    put(&place, "b.example");
    for file in walkdir::WalkDir::new(place.path("copy")).into_iter().flatten() {
        let restored = place.path("repo").join(file.path().strip_prefix(place.path("copy")).unwrap());
        if file.file_type().is_file() {
            fs::write(restored, fs::read(file.path()).unwrap()).unwrap();
        }
    }
    place.run(&["put", place.write("c.warc", crawl("c.example", 2))]).says("chain renew");
    place.json(&["chain", "renew"]);
    assert_ne!(put(&place, "c.example")["chain"], chain);
}

#[test]
fn backups_are_whole_while_puts_gc_and_erasures_go_on() {
    for is_served in [false, true] {
        let (place, is_done) = (Place::new(), AtomicBool::new(false));
        let (_server, _) = (is_served.then(|| place.serve(&[])), put(&place, "first.example"));
        let rounds = || (0..200).take_while(|_| !is_done.load(Relaxed));
        std::thread::scope(|scope| {
            scope.spawn(|| rounds().for_each(|round| _ = put(&place, &format!("steady{round}.example"))));
            scope.spawn(|| {
                for round in rounds() {
                    put(&place, &format!("site{round}.example"));
                    place.json(&["pin", "rm", &add(&place, &noise(round, 100_000))]);
                    place.json(&["gc"]);
                    place.json(&["access", "erase", &format!("site{round}.example/00001"), "--yes"]);
                }
            });
            let backups = std::panic::catch_unwind(|| {
                for _ in 0..8 {
                    let committed = number(&place.json(&["stats"])["height"]);
                    place.json(&["backup", "copy"]);
                    assert_eq!(in_backup(&place, &["check"])["clean"], true);
                    assert!(number(&in_backup(&place, &["stats"])["height"]) >= committed);
                }
            });
            is_done.store(true, Relaxed);
            backups.unwrap();
        });
    }
}

#[test]
fn what_is_erased_or_collected_leaves_the_backup() {
    let (place, url, words) = (Place::new(), "https://a.example/letter", "Words that a court has struck out");
    let root = place.put("a.warc", [response(url, "", words), crawl("b.example", 1)].concat());
    let (capture, waste) = (place.rows(&["ls", &root])[0]["cid"].clone(), add(&place, b"waste"));
    let has_words = || files_in(&place, "copy").values().any(|file| reveals(file, words));
    place.json(&["backup", "copy"]);
    assert!(has_words() && in_backup(&place, &["check"])["clean"] == true);

    place.json(&["access", "erase", url, "--yes"]);
    place.json(&["backup", "copy"]);
    assert!(!has_words());
    place.run(&["get", text(&capture), "--repo", "copy"]).exits(1).says("erased");

    place.json(&["pin", "rm", &waste]);
    place.json(&["gc"]);
    place.json(&["backup", "copy"]);
    assert!(files_in(&place, "copy/packs") == files_in(&place, "repo/packs"));
    assert_eq!(in_backup(&place, &["check"])["clean"], true);
}

#[test]
fn files_of_no_known_kind_are_copied_and_the_backups_own_are_left() {
    let place = Place::new();
    put(&place, "a.example");
    place.write("repo/notes/partners.txt", "first");
    place.json(&["backup", "copy"]);
    place.write("copy/label.txt", "tape 4");
    place.write("repo/notes/partners.txt", "the second");
    assert_eq!(place.json(&["backup", "copy"])["copied_packs"], 0);
    assert_eq!(place.read("copy/notes/partners.txt"), b"the second");
    fs::remove_dir_all(place.path("repo/notes")).unwrap();
    place.json(&["backup", "copy"]);
    let exists = |name: &str| place.path("copy").join(name).exists();
    assert_eq!(
        ["notes/partners.txt", "label.txt", "signing", "seats"].map(exists),
        [false, true, false, false]
    );
}

#[test]
fn a_loss_in_the_repository_never_reaches_the_backup() {
    let place = Place::new();
    let film = add(&place, &noise(1, 300_000));
    place.json(&["backup", "copy"]);
    let saved = files_in(&place, "copy");
    fs::remove_file(place.path(&format!("repo/roots/pins/{film}"))).unwrap();
    place.run(&["backup", "copy"]).exits(1).says("is lost");
    place.json(&["check", "--repair"]);

    let pack = &place.packs()[0];
    fs::write(pack, &fs::read(pack).unwrap()[..1000]).unwrap();
    place.run(&["backup", "copy"]).exits(2).says("is damaged");
    assert!(files_in(&place, "copy") == saved);

    fs::remove_file(pack).unwrap();
    place.run(&["backup", "copy"]).exits(1).says("the backup still has");
    tool(&place, "cp", &["-r", "copy/packs", "repo"]).exits(0);
    place.json(&["check", "--repair"]);
    assert!(place.get(&film.into()) == noise(1, 300_000));
    place.json(&["backup", "copy"]);
}

#[test]
fn a_backup_overwrites_only_an_earlier_backup_of_the_same_repository() {
    let place = Place::new();
    put(&place, "a.example");
    place.json(&["backup", "early"]);
    put(&place, "b.example");
    place.json(&["backup", "copy"]);
    place.json(&["backup", "used"]);
    place.json(&["add", "a.example", "--repo", "used"]);
    place.json(&["put", "a.example", "--repo", "other"]);
    place.write("documents/letter.txt", "");
    for (source, target, why) in [
        ("repo", "repo/inside", "overlaps"),
        ("repo", ".", "overlaps"),
        ("repo", "a.example", "is a file"),
        ("repo", "documents", "holds other files"),
        ("repo", "other", "another repository"),
        ("repo", "used", "data of its own"),
        ("copy", "repo", "data of its own"),
        ("early", "copy", "later commits"),
    ] {
        place.run(&["backup", target, "--repo", source]).exits(2).says(why);
    }
    assert_eq!(in_backup(&place, &["verify", "news"])["captures"], 4);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_damaged_backup_is_repaired_by_the_next() {
    let place = Place::new();
    put(&place, "a.example");
    place.json(&["backup", "copy"]);
    let pack = files_in(&place, "copy/packs").into_keys().next().unwrap();
    for name in [&format!("packs/{pack}"), "roots/collections/news", "format", "backup.json"] {
        place.write(&format!("copy/{name}"), "");
    }
    place.json(&["backup", "copy"]);
    assert_eq!(in_backup(&place, &["check"])["clean"], true);
}
