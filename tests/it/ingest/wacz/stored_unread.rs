//! Packages within a package, as format 1 stored them.
//!
//! `format-1.zip` is a repository of commit 9afb6a2. Each of its crawls is a WACZ of two packages, which have the
//! pages `https://NAME.example/1` and `/2`. `roots.json` gives each name's crawl.
//!
//! - `news` is in the collections `news` and `mirror`.
//! - `vault` is in a closed collection of that name.
//! - `later` has an embargo on its root.
//! - `erased` lacks its first package, which was erased by its CID.
//! - `loose` is only pinned.

use std::fs::File;

use serde_json::Value;

use crate::support::command::{Place, in_project, text};

fn copied() -> (Place, Value) {
    let (place, zip) = (Place::new(), File::open(in_project("tests/it/ingest/wacz/format-1.zip")).unwrap());
    zip::ZipArchive::new(zip).unwrap().extract(place.path("")).unwrap();
    // A copy cannot commit, so it stays as it is and still verifies.
    assert_eq!(place.json(&["verify", "news"])["captures"], 0);
    let roots = serde_json::from_slice(&place.read("roots.json")).unwrap();
    (place, roots)
}

fn upgraded() -> (Place, Value) {
    let (place, roots) = copied();
    place.json(&["chain", "resume"]);
    (place, roots)
}

fn urls(place: &Place, root: &str) -> Vec<String> {
    place.rows(&["ls", root]).iter().map(|it| text(&it["url"]).to_owned()).collect()
}

#[test]
fn they_gain_proven_captures_once_and_in_each_collection() {
    let (place, roots) = upgraded();
    for root in ["news", "mirror", text(&roots["news"])] {
        assert_eq!(urls(&place, root), ["https://news.example/1", "https://news.example/2"]);
    }
    assert_eq!(urls(&place, text(&roots["erased"])), ["https://erased.example/2"]);
    let verified = place.json(&["verify", "news"]);
    assert_eq!(verified["captures"], 2);
    assert!(text(&verified["warnings"][0]).contains("are in the crawl"), "{verified}");
    let capture = &place.rows(&["ls", "news"])[0]["cid"];
    assert_eq!(place.get(capture), b"Page 1 of news");
    place.json(&["verify", text(capture)]);

    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    place.json(&["gc"]);
    assert_eq!(place.json(&["verify", "news"]), verified);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn their_captures_share_the_rules_and_the_pin_of_the_first_crawl() {
    let (place, roots) = upgraded();
    let (serving, loose) = (place.serve(&[]), text(&roots["loose"]));
    let status = |name: &str| serving.reader().get(&format!("/web/2024id_/https://{name}.example/1")).status;
    assert_eq!(["news", "loose", "vault", "later"].map(status), [200, 200, 404, 403]);
    serving.reader().get(&format!("/{loose}/2024id_/https://loose.example/1")).is(200);
    assert_eq!(place.json(&["verify", "vault"])["captures"], 2);
    assert_eq!(place.path("repo/roots/seals").read_dir().unwrap().count(), 1, "its entries are keyed");

    assert_eq!(place.json(&["access", "block", loose])["captures"], 2);
    assert_eq!(status("loose"), 451);
    assert_eq!(place.json(&["pin", "rm", loose])["released"].as_array().unwrap().len(), 2);
    place.json(&["gc"]);
    place.run(&["history", "https://loose.example/1"]).exits(1);

    place.json(&["access", "erase", "https://news.example/1", "--exact", "--yes"]);
    assert_eq!(
        [status("news"), serving.reader().get("/web/2024id_/https://news.example/2").status],
        [410, 200]
    );
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn erasing_the_first_crawl_erases_their_captures_and_the_packages() {
    let (place, roots) = upgraded();
    let captures = place.rows(&["ls", text(&roots["loose"])]);
    let erased = place.json(&["access", "erase", text(&roots["loose"]), "--yes"]);
    let counts = ["captures", "stored_archives"].map(|field| erased[field].as_array().unwrap().len());
    assert_eq!((captures.len(), counts), (2, [2, 2]), "{erased}");
    for capture in captures {
        place.run(&["get", text(&capture["cid"])]).exits(1).says("erased");
    }
    assert_eq!(urls(&place, "news").len(), 2);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn erasing_the_crawl_while_they_are_unread_leaves_nothing_to_unpack() {
    let (place, roots) = copied();
    let erased = place.json(&["access", "erase", text(&roots["loose"]), "--yes"]);
    let packages = erased["stored_archives"].as_array().unwrap();
    assert_eq!(packages.len(), 2, "{erased}");
    place.json(&["chain", "resume"]);
    for package in packages {
        place.run(&["get", text(package)]).exits(1).says("erased");
    }
    assert_eq!((urls(&place, text(&roots["loose"])).len(), urls(&place, "news").len()), (0, 2));
    assert_eq!(place.json(&["check"])["clean"], true);
}
