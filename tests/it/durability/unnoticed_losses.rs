//! Losses that no record in the inventory shows, and what `backup` and `/health` make of a loss.

use std::fs;

use super::lost_files::{
    assert_check_names, assert_gc_removes_nothing, files_in, harm, lose_with_record, put, released_repository,
};
use crate::support::archives::{crawl, noise};
use crate::support::command::Place;
use crate::support::server::{SERVE, add, wait_until};

fn remove(place: &Place, folder: &str) {
    fs::remove_dir_all(place.path("repo").join(folder)).unwrap();
}

/// A repository with the collection `news` and a backup, and the CID of a file in it.
fn backed_up() -> (Place, String) {
    let place = Place::new();
    let file = add(&place, b"a plain file");
    put(&place, "a.example", "news");
    put(&place, "b.example", "news");
    place.json(&["backup", "copy"]);
    (place, file)
}

#[test]
fn a_lost_inventory_is_named_until_that_is_accepted() {
    for is_served in [false, true] {
        let (place, _) = backed_up();
        remove(&place, "index");
        let _server = is_served.then(|| place.serve(&[]));
        fs::rename(place.path("repo/inventory"), place.path("gone")).unwrap();
        put(&place, "c.example", "news");
        assert_check_names(&place, "the folder inventory is lost");
        assert_gc_removes_nothing(&place);
        place.run(&["backup", "copy"]).exits(1).says("inventory is lost");
        place.json(&["check", "--accept-loss", "inventory"]);
        place.json(&["backup", "copy"]);
    }
}

#[test]
fn a_pin_or_collection_that_is_lost_with_its_record_comes_back() {
    for is_pin in [false, true] {
        let (place, file) = backed_up();
        let name = if is_pin { format!("roots/pins/{file}") } else { "roots/collections/news".to_owned() };
        lose_with_record(&place, &name);
        assert_check_names(&place, &name);
        place.run(&["backup", "new"]).exits(1).says(&name);
        place.json(&["check", "--repair"]);

        lose_with_record(&place, &name);
        assert_gc_removes_nothing(&place);
        place.json(&["check", "--repair"]);
        place.json(&["gc"]);
        assert_eq!(place.rows(&["ls", "news"]).len(), 4);
        assert_eq!(place.get(&file.into()), b"a plain file");
    }
}

#[test]
fn a_backup_drops_only_the_roots_that_were_removed() {
    let (place, file) = backed_up();
    for name in [&format!("roots/pins/{file}"), "roots/collections/news"] {
        lose_with_record(&place, name);
        remove(&place, "index");
        place.run(&["backup", "copy"]).exits(1).says(name);
        place.write(&format!("repo/{name}"), place.read(&format!("copy/{name}")));
    }
    for name in [&file, "news"] {
        place.json(&["pin", "rm", name]);
        place.json(&["gc"]);
        place.json(&["backup", "copy"]);
    }
    assert!(!place.path("copy/roots/collections/news").exists());

    add(&place, b"a plain file");
    lose_with_record(&place, &format!("roots/pins/{file}"));
    assert_check_names(&place, &file);
}

#[test]
fn a_lost_key_fails_check_and_backup_until_that_is_accepted() {
    for place in [backed_up().0, released_repository()] {
        harm(&place, "key.json", None);
        assert_check_names(&place, "key.json is lost");
        place.run(&["backup", "new"]).exits(1).says("key.json is lost");
        place.json(&["check", "--accept-loss", "key.json"]);
        place.run(&["backup", "new"]).exits(0).says("key.json is missing");
        place.json(&["check", "--repo", "new"]);
    }
}

#[test]
fn a_backup_that_lacks_blocks_says_so_each_time() {
    let place = Place::new();
    let film = add(&place, &noise(1, 300_000));
    fs::remove_file(&place.packs()[0]).unwrap();
    put(&place, "a.example", "news");
    for _ in 0..2 {
        place.run(&["backup", "copy"]).exits(1).says("is not whole").says(&film);
    }
}

#[test]
fn a_pack_that_is_spoilt_in_the_backup_is_copied_again() {
    let (place, _) = backed_up();
    let (name, mut pack) = files_in(&place, "copy/packs").pop_first().unwrap();
    let middle = pack.len() / 2;
    pack[middle] ^= 1;
    place.write(&format!("copy/packs/{name}"), pack);
    assert_eq!(place.json(&["backup", "copy"])["copied_packs"], 1);
    place.json(&["check", "--repo", "copy"]);
}

#[test]
fn a_seal_that_was_lost_before_the_upgrade_is_named() {
    let place = released_repository();
    let (name, seal) = files_in(&place, "repo/roots/seals").pop_first().unwrap();
    remove(&place, "roots/seals");
    assert_check_names(&place, &format!("roots/seals/{name}"));
    place.write(&format!("repo/roots/seals/{name}"), seal);
    place.json(&["check"]);
}

#[test]
fn a_published_collection_that_was_lost_before_the_upgrade_comes_back_whole() {
    let place = Place::new();
    put(&place, "a.example", "news");
    place.json(&["name", "publish", "news"]);
    put(&place, "b.example", "news");
    ["inventory", "roots/inventory", "index"].iter().for_each(|folder| remove(&place, folder));
    harm(&place, "roots/collections/news", None);
    assert_check_names(&place, "roots/collections/news");
    assert_gc_removes_nothing(&place);
    place.json(&["check", "--repair"]);
    assert_eq!(place.rows(&["ls", "news"]).len(), 4);
}

#[test]
fn health_tells_of_lost_files_and_of_commits_that_are_stuck() {
    let (place, _) = backed_up();
    let server = place.serve(&[]);
    let await_health = |status| {
        wait_until("health follows", || server.client().get("/health?strict").status == status);
    };
    for name in ["key.json", "roots/collections/news"] {
        let content = place.read(&format!("repo/{name}"));
        harm(&place, name, None);
        await_health(503);
        server.client().get("/health").is(200).has("1 lost file");
        place.write(&format!("repo/{name}"), content);
        await_health(200);
    }

    let restored = Place::new();
    fs::rename(place.path("copy"), restored.path("repo")).unwrap();
    restored.run(&["put", restored.write("c.warc", crawl("c.example", 1))]).exits(3);
    let server = restored.serve(&[]);
    server.client().get("/health?strict").is(503).has("commits stay pending");
    restored.json(&["chain", "resume"]);
    wait_until("it is healthy", || server.client().get("/health?strict").status == 200);
}

#[test]
fn settings_or_a_token_that_are_cut_are_named_and_an_edit_is_not() {
    let (place, _) = backed_up();
    assert_eq!(place.configure("# Our node\nname = 'Library'\n").serve(&[]).stop(), 0);
    place.json(&["backup", "copy"]);
    for (name, length) in [("config.toml", 6), ("http-token", 32)] {
        let content = place.read(&format!("repo/{name}"));
        harm(&place, name, Some(length));
        assert_check_names(&place, name);
        place.run(&SERVE).exits(2).says(name);
        place.run(&["backup", "copy"]).exits(1).says(name);
        place.json(&["check", "--repair"]);
        assert_eq!(place.read(&format!("repo/{name}")), content);
    }
    for edit in [
        "# Our node\nname = 'Library'",
        "# Our node\n",
        "# Our\n",
        "scrub_seconds = 600",
        "scrub_seconds = 60",
    ] {
        place.configure(edit).json(&["check"]);
    }
}

#[test]
fn a_put_that_is_refused_leaves_no_folder() {
    let place = Place::new();
    for file in ["absent.warc", place.write("notes.txt", "no archive")] {
        place.run(&["put", file, "--repo", "no/such"]).exits(2);
        assert!(!place.path("no").exists());
    }
}
