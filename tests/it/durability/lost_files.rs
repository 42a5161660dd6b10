//! Files of a repository that are deleted, cut short or rolled back.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::ingest::other_tools::tool;
use crate::network::discovery::swarm_key;
use crate::support::archives::{crawl, response};
use crate::support::command::{Place, in_project, text};
use crate::support::server::{SERVE, add, pins, wait_until};

const LETTER: &str = "https://club.example/private/letter";
/// Derived, or valid in one folder alone. Losing these costs nothing that was stored.
const DISPENSABLE: [&str; 7] = ["hints", "index", "inventory", "lock", "seats", "signing", "state"];

pub fn put(place: &Place, site: &str, collection: &str) -> Value {
    place.json(&["put", place.write(site, crawl(site, 2)), "--collection", collection])
}

/// A repository that has used most kinds of file.
fn full_repository() -> Place {
    let (place, other) = (Place::new(), Place::new());
    place.write("repo/swarm.key", swarm_key(1));
    let plain = add(&place, b"a plain file");
    put(&place, "a.example", "news");
    place.json(&["access", "close", "vault", "--token", "reader"]);
    put(&place, "b.example", "vault");
    place.json(&["access", "erase", "a.example/00001", "--yes"]);
    place.json(&["name", "publish", "news"]);
    place.json(&["key", "next"]);
    let foreign = other.put("c.warc", crawl("c.example", 1));
    let car = other.run(&["export", &foreign, "--format", "car", "-o", "-"]).exits(0).stdout;
    place.json(&["import", place.write("c.car", car)]);
    let server = place.serve(&[]);
    server.client().owning(&place).post("/pins", json!({"cid": plain}).to_string()).is(202);
    assert_eq!(server.stop(), 0);
    place.json(&["gc"]);
    place.json(&["pin", "rm", &place.put("d.warc", crawl("d.example", 1))]);
    place.json(&["check", "--repair"]);
    place
}

/// The content of each file under `folder`, by its path there.
pub fn files_in(place: &Place, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let files = walkdir::WalkDir::new(place.path(folder)).into_iter().map(|entry| entry.unwrap());
    let read = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(place.path(folder)).unwrap().to_str().unwrap().to_owned();
        (name, fs::read(file.path()).unwrap())
    };
    files.filter(|entry| entry.file_type().is_file()).map(read).collect()
}

/// The largest file of each folder, and each file at the top.
fn one_file_of_each_kind(place: &Place) -> BTreeMap<String, (String, Vec<u8>)> {
    let mut files = Vec::from_iter(files_in(place, "repo"));
    files.sort_by_key(|(_, content)| content.len());
    let kind = |name: &str| name.rsplit_once('/').map_or(name, |(folder, _)| folder).to_owned();
    files.into_iter().map(|file| (kind(&file.0), file)).collect()
}

fn is_dispensable(kind: &str) -> bool {
    DISPENSABLE.contains(&kind.split('/').next().unwrap())
}

/// Deletes the file, or cuts it to this many bytes.
pub fn harm(place: &Place, name: &str, length: Option<usize>) {
    let path = place.path("repo").join(name);
    match length {
        None => fs::remove_file(path).unwrap(),
        Some(length) => fs::write(&path, &fs::read(&path).unwrap()[..length]).unwrap(),
    }
}

/// Deletes a file or folder together with its records, as a partial restore may.
pub fn lose_with_record(place: &Place, name: &str) {
    let paths = [name.to_owned(), format!("inventory/{name}"), format!("inventory/{name}.record")];
    for path in paths.map(|it| place.path("repo").join(it)).iter().filter(|it| it.exists()) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }
}

#[track_caller]
pub fn assert_check_names(place: &Place, name: &str) {
    let report = place.run(&["check"]).exits(1).text();
    assert!(report.contains(name), "{name} is not in {report}");
}

#[track_caller]
pub fn assert_gc_removes_nothing(place: &Place) {
    let packs = files_in(place, "repo/packs");
    assert_ne!(place.run(&["gc"]).code, 0);
    assert!(files_in(place, "repo/packs") == packs);
}

fn answers(place: &Place) -> [Vec<Value>; 4] {
    [&["pin", "ls"][..], &["access", "ls"], &["ls", "news"], &["ls", "vault"]].map(|it| place.rows(it))
}

/// The release's sample repository, which has no inventory.
pub fn released_repository() -> Place {
    let (place, file) = (Place::new(), fs::File::open(in_project("tests/released/format-1.zip")).unwrap());
    zip::ZipArchive::new(file).unwrap().extract(place.path("")).unwrap();
    place
}

#[test]
fn each_kind_of_file_is_named_when_it_is_deleted_or_cut_short_and_comes_back() {
    let place = full_repository();
    let (before, mut kinds) = (answers(&place), one_file_of_each_kind(&place));
    kinds.retain(|kind, _| !is_dispensable(kind) && kind != "packs");
    for kind in ["format", "access.json", "roots/names", "roots/seals", "tombstones/obeyed", "pin-requests"] {
        assert!(kinds.contains_key(kind), "{kind} is not among {:?}", kinds.keys());
    }
    let is_typed_in = |kind: &str| ["config.toml", "http-token"].contains(&kind);
    for halves in [None, Some(0), Some(1)] {
        let length = |content: &[u8]| halves.map(|halves: usize| halves * content.len() / 2);
        // Half of a file that is typed in may be just as valid.
        for (kind, (name, content)) in kinds.iter().filter(|it| halves != Some(1) || !is_typed_in(it.0)) {
            println!("{name} at {:?}", length(content));
            harm(&place, name, length(content));
            let left = fs::read(place.path("repo").join(name)).ok();
            if kind == "http-token" && halves.is_none() {
                place.run(&["check"]).exits(0).says(name);
            } else {
                assert_check_names(&place, name);
                assert_gc_removes_nothing(&place);
            }
            assert_eq!(fs::read(place.path("repo").join(name)).ok(), left);
            place.write(&format!("repo/{name}"), content);
        }

        let copied = || kinds.iter().filter(|it| !is_typed_in(it.0) && !it.0.contains("key")).map(|it| it.1);
        copied().for_each(|(name, content)| harm(&place, name, length(content)));
        assert_eq!(answers(&place), before);
        assert_eq!(place.json(&["check", "--repair"])["clean"], true);
        copied()
            .for_each(|(name, content)| assert!(place.read(&format!("repo/{name}")) == *content, "{name}"));
    }
    place.json(&["gc"]);
    assert_eq!(answers(&place), before);
}

#[test]
fn a_lost_journal_or_clone_guard_is_named_and_commits_go_on() {
    let place = Place::new();
    let chain = text(&put(&place, "a.example", "news")["chain"]).to_owned();
    for name in [format!("signing/{chain}/journal"), format!("seats/{chain}")] {
        for length in [None, Some(0)] {
            harm(&place, &name, length);
            place.run(&["check"]).exits(0).says(&name);
            place.json(&["chain", "resume"]);
            let site = format!("{}{}.example", &name[..2], length.is_some());
            assert_eq!(put(&place, &site, "news")["chain"], chain);
        }
    }
}

#[test]
fn a_pack_that_is_deleted_or_cut_short_stops_gc_until_it_is_copied_back() {
    let place = full_repository();
    let (name, content) = &one_file_of_each_kind(&place)["packs"];
    for length in [None, Some(0), Some(content.len() / 2)] {
        harm(&place, name, length);
        place.run(&["check"]).exits(1);
        assert_gc_removes_nothing(&place);
        place.write(&format!("repo/{name}"), content);
        assert_eq!(place.json(&["check", "--repair"])["clean"], true);
    }
}

#[test]
fn losing_a_derived_file_changes_no_answer() {
    let place = full_repository();
    let (before, mut kinds) = (answers(&place), one_file_of_each_kind(&place));
    kinds.retain(|kind, _| {
        is_dispensable(kind) && !["seats", "signing"].iter().any(|it| kind.starts_with(it))
    });
    for (name, _) in kinds.values() {
        for length in [Some(0), None] {
            println!("{name} at {length:?}");
            harm(&place, name, length);
            place.json(&["check"]);
            assert_eq!(answers(&place), before);
            assert!(!name.ends_with(".record") || !place.read(&format!("repo/{name}")).is_empty());
        }
    }
    fs::remove_dir_all(place.path("repo/inventory")).unwrap();
    place.json(&["check", "--accept-loss", "inventory"]);
    place.json(&["gc"]);
    assert_eq!(answers(&place), before);
    harm(&place, "roots/collections/news", None);
    assert_check_names(&place, "roots/collections/news");
}

#[test]
fn a_lost_collection_or_name_is_not_started_afresh() {
    let place = Place::new();
    put(&place, "a.example", "news");
    let other = put(&place, "b.example", "sport");
    place.json(&["name", "publish", "news"]);
    for name in ["roots/collections/news", "roots/names/news"] {
        harm(&place, name, None);
    }
    let later = ["put", place.write("c.warc", crawl("c.example", 2)), "--collection", "news"];
    place.run(&later).exits(2).says("roots/collections/news is lost");
    place.run(&["name", "publish", text(&other["root"]), "--key", "news"]).exits(2).says("roots/names/news");
    put(&place, "d.example", "sport");

    place.json(&["check", "--repair"]);
    place.json(&later);
    assert_eq!(place.rows(&["ls", "news"]).len(), 4);
}

#[test]
fn a_root_from_an_older_backup_is_named_and_gives_way_to_the_later_one() {
    let (place, path) = (Place::new(), "repo/roots/collections/news");
    put(&place, "a.example", "news");
    let older = place.read(path);
    put(&place, "b.example", "news");
    place.write(path, &older);
    assert_check_names(&place, "roots/collections/news was replaced by an older one");
    assert_gc_removes_nothing(&place);
    place.json(&["check", "--repair"]);
    assert_eq!(place.rows(&["ls", "news"]).len(), 4);

    place.write(path, &older);
    place.run(&["check", "--accept-loss", "roots/pins"]).exits(2).says("names no lost file");
    place.json(&["check", "--accept-loss", path]);
    assert_eq!(place.rows(&["ls", "news"]).len(), 2);
}

#[test]
fn a_server_names_a_lost_pin_and_restores_it() {
    let place = Place::new();
    let server = place.configure("scrub_seconds = 1").serve(&[]);
    let file = add(&place, b"a plain file");
    harm(&place, &format!("roots/pins/{file}"), None);
    wait_until("a scrub finds it", || place.run(&["fixity"]).text().contains(&file));
    place.run(&["fixity"]).exits(1);
    server.client().get("/health?strict").is(503);
    assert_check_names(&place, &file);
    assert_gc_removes_nothing(&place);
    place.json(&["check", "--repair"]);
    place.json(&["gc"]);
    assert_eq!(place.get(&file.into()), b"a plain file");
}

#[test]
fn lost_settings_and_swarm_keys_give_way_to_no_default() {
    for name in ["config.toml", "swarm.key"] {
        let place = Place::new();
        place.write("repo/swarm.key", swarm_key(1));
        assert_eq!(place.configure("name = 'Library'").serve(&[]).stop(), 0);
        harm(&place, name, None);
        assert_check_names(&place, name);
        place.run(&SERVE).exits(2).says(&format!("--accept-loss {name}"));
        assert!(!place.path("repo").join(name).exists());
        place.json(&["check", "--accept-loss", name]);
        assert_eq!(place.serve(&[]).stop(), 0);
    }
}

/// A repository with a blocked page, and that page's CID.
fn with_blocked_letter() -> (Place, String) {
    let place = Place::new();
    let root = place.put("a.warc", response(LETTER, "", "Withheld words."));
    let capture = text(&place.rows(&["ls", &root])[0]["cid"]).to_owned();
    place.json(&["access", "block", "https://other.example/"]);
    place.write("older.json", place.read("repo/access.json"));
    place
        .write("older.record", fs::read(place.path("repo/inventory/access.json.record")).unwrap_or_default());
    place.json(&["access", "block", LETTER]);
    (place, capture)
}

#[test]
fn lost_or_older_rules_open_nothing() {
    for is_older in [false, true] {
        let (place, _) = with_blocked_letter();
        match is_older {
            true => _ = place.write("repo/access.json", place.read("older.json")),
            false => harm(&place, "access.json", None),
        }
        fs::remove_dir_all(place.path("repo/index")).unwrap();
        place.serve(&[]).reader().follow(&format!("/web/2024id_/{LETTER}")).is(451);
        place.run(&["access", "block", "https://third.example/"]).exits(2).says("check --repair");
        place.json(&["check", "--repair"]);
        assert_eq!(place.json(&["access", "ls"])["rules"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn rules_that_are_lost_with_their_record_stop_all_reading_until_that_is_accepted() {
    for is_older in [false, true] {
        let (place, capture) = with_blocked_letter();
        lose_with_record(&place, "access.json");
        if is_older {
            place.write("repo/access.json", place.read("older.json"));
            place.write("repo/inventory/access.json.record", place.read("older.record"));
        }
        fs::remove_dir_all(place.path("repo/index")).unwrap();
        place.run(&["get", &capture]).exits(2).says("access.json");
        place.run(&SERVE).exits(2).says("access.json");
        place.run(&["check", "--repair"]).exits(1);
        assert_check_names(&place, "access.json");
        place.json(&["check", "--accept-loss", "access.json"]);
        assert_eq!(place.get(&capture.into()), b"Withheld words.");
    }
}

#[test]
fn a_lost_tombstone_lets_no_erased_content_back_in() {
    let place = Place::new();
    let root = place.put("a.warc", response(LETTER, "", "Withheld words."));
    let capture = text(&place.rows(&["ls", &root])[0]["cid"]).to_owned();
    place.json(&["access", "erase", LETTER, "--yes"]);
    tool(&place, "cp", &["-a", "repo/tombstones", "saved"]).exits(0);

    fs::remove_dir_all(place.path("repo/tombstones")).unwrap();
    place.run(&["put", "a.warc"]);
    place.run(&["get", &capture]).exits(1).says("erased");
    assert_check_names(&place, "tombstones/obeyed/");

    lose_with_record(&place, "tombstones");
    place.run(&["put", "a.warc"]).exits(2).says("tombstones/obeyed/");
    assert_check_names(&place, "tombstones/obeyed/");
    fs::rename(place.path("saved"), place.path("repo/tombstones")).unwrap();
    place.json(&["check"]);
    place.run(&["get", &capture]).exits(1).says("erased");
}

#[test]
fn a_released_repository_is_guarded_from_the_first_command_that_reads_it() {
    let place = released_repository();
    let (before, mut kinds) = (answers(&place), one_file_of_each_kind(&place));
    kinds.retain(|kind, _| !is_dispensable(kind) && !["packs", "key.json"].contains(&kind.as_str()));
    kinds.values().for_each(|(name, _)| harm(&place, name, None));
    let report = place.run(&["check"]).exits(1).text();
    assert!(kinds.len() > 8 && kinds.values().all(|(name, _)| report.contains(name)), "{report}");
    assert_gc_removes_nothing(&place);
    place.json(&["check", "--repair"]);
    assert_eq!(answers(&place), before);
}

#[test]
fn what_a_released_repository_lost_before_the_upgrade_is_found() {
    let folder =
        pins(&released_repository()).into_iter().find(|(cid, _)| cid.starts_with("bafybei")).unwrap().0;
    for name in ["format", &format!("roots/pins/{folder}")] {
        let place = released_repository();
        harm(&place, name, None);
        assert_gc_removes_nothing(&place);
        assert_check_names(&place, name);
        place.json(&["check", "--repair"]);
        place.json(&["gc"]);
        assert_eq!(place.rows(&["ls", &folder]).len(), 2);
    }
    for name in ["access.json", "tombstones"] {
        let place = released_repository();
        lose_with_record(&place, name);
        place.run(&["ls", "vault"]).exits(2).says(name);
        assert_check_names(&place, name);
        place.run(&["check", "--accept-loss", name]);
        place.rows(&["ls", "vault"]);
    }
}

#[test]
fn no_command_that_reads_or_checks_makes_a_repository() {
    let (place, url) = (Place::new(), "https://a.example/");
    let cid = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku";
    let refused = "check, check --repair, audit, fixity, backup copy, gc, pin rm CID, chain status, \
                   chain sync, chain commit";
    let empty = "ls CID, get CID, verify CID, proof CID -o -, export CID --format car -o -, compare CID CID, \
                 diff CID CID, history URL, seen URL, search a.example, bias CID, hints URL, log news, peers, \
                 site show CID, chain genesis -o -, chain checkpoint -o -, name resolve CID, \
                 stats, changes, duplicates, pin ls, access ls";
    for is_mount_point in [false, true] {
        if is_mount_point {
            fs::create_dir(place.path("repo")).unwrap();
        }
        for line in refused.split(", ").chain(empty.split(", ")) {
            let words = line.replace("CID", cid).replace("URL", url);
            let ended = place.run(&Vec::from_iter(words.split(' '))).says("there is no repository at");
            assert!(ended.code == 2 || !refused.split(", ").any(|it| it == line), "{line}");
            assert_eq!(fs::read_dir(place.path("")).unwrap().count(), usize::from(is_mount_point), "{line}");
            assert!(!is_mount_point || fs::read_dir(place.path("repo")).unwrap().count() == 0, "{line}");
        }
    }
}
