//! A withheld capture stays so wherever it is put again.

use super::*;
use crate::replication::{BRISK, partners, replicate, serve_all};
use crate::support::archives::{DATE, answer, noise, record, request};
use crate::support::server::{Serving, add};

const STYLE_URL: &str = "https://cdn.example/site.css";
const STYLE: &str = "p { color: navy }";
const OPEN_URL: &str = "https://open.example/00000";
const EMBARGO: [&str; 5] = ["access", "embargo", "deposit", "--until", "2200-01-01"];

fn style_sheet(date: &str) -> Vec<u8> {
    answer(STYLE_URL, date, "", 200, "Content-Type: text/css\r\n", STYLE.as_bytes())
}

fn first_file() -> Vec<u8> {
    [response(URL, HTML, secret_page()), style_sheet(DATE)].concat()
}

/// Puts two files into `deposit`.
fn deposit(place: &Place) -> Value {
    let files = [place.write("1.warc", first_file()), place.write("2.warc", crawl("second.example", 1))];
    place.json(&["put", files[0], files[1], "--collection", "deposit"])
}

/// Puts the first of them into `part1`, in one file with a page that is no secret.
fn put_mixed(place: &Place, options: &[&str]) -> Value {
    let mixed = place.write("mixed.warc.gz", gzip(&[first_file(), crawl("open.example", 1)].concat()));
    place.json(&[&["put", mixed, "--collection", "part1"], options].concat())
}

fn status(server: &Serving, url: &str) -> u16 {
    server.reader().follow(&format!("/web/2024/{url}")).status
}

fn gives_secret(server: &Serving, root: &Value) -> bool {
    let export = |format| server.client().get(&format!("/api/v1/export/{}?format={format}", text(root))).body;
    reveals(&export("car"), SECRET) || reveals(&export("warc"), SECRET)
}

#[test]
fn no_later_put_or_pin_opens_an_embargoed_capture() {
    let place = Place::new();
    let stored = deposit(&place);
    let (capture, server) = (capture_of(&place, text(&stored["root"]), URL), place.serve(&[]));
    let (file, body) = (text(&stored["files"][0]["cid"]), add(&place, secret_page().as_bytes()));
    place.json(&["pin", "add", file]);
    place.json(&EMBARGO);
    let again = place.json(&["put", "1.warc", "--collection", "part1"]);
    assert!(again["warnings"].to_string().contains("they stay withheld"), "{again}");
    let puts = [again, put_mixed(&place, &["--exact"]), put_mixed(&place, &["--hash", "blake3"])];
    for cid in [&capture[..], file, &body, text(&puts[1]["files"][0]["original"])] {
        server.client().get(&format!("/api/v1/get/{cid}")).is(403);
    }
    assert!(!puts.iter().any(|put| gives_secret(&server, &put["root"])));
    assert_eq!([URL, STYLE_URL, OPEN_URL].map(|url| status(&server, url)), [403, 403, 200]);
    assert!(!server.client().get("/api/v1/search").is(200).text().contains("court"));

    // The same bytes, fetched at another time by an unrelated crawl.
    let unrelated = place.put("unrelated.warc", style_sheet("2023-01-01T00:00:00Z"));
    assert_eq!(place.get(&place.rows(&["ls", &unrelated])[0]["cid"]), STYLE.as_bytes());
    assert_eq!(server.stop(), 0);
    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    let server = place.serve(&[]);
    assert_eq!([URL, STYLE_URL, OPEN_URL].map(|url| status(&server, url)), [403, 200, 200]);

    place.json(&["access", "allow", "part1"]);
    assert_eq!([URL, "https://second.example/00000"].map(|url| status(&server, url)), [200, 403]);
    place.json(&["access", "rm", "part1"]);
    assert_eq!(status(&server, URL), 403);
    place.json(&["access", "rm", "deposit"]);
    assert!(puts.iter().all(|put| gives_secret(&server, &put["root"])));
}

#[test]
fn a_put_into_a_closed_collection_closes_what_an_earlier_put_left_open() {
    for is_still_pinned in [true, false] {
        let place = Place::new();
        let earlier = put_mixed(&place, &[]);
        place.json(&["pin", "rm", "part1"]);
        if !is_still_pinned {
            place.json(&["pin", "rm", text(&earlier["root"])]);
        }
        place.json(&["access", "close", "deposit"]);
        let (stored, server) = (deposit(&place), place.serve(&[]));
        assert_eq!(stored["warnings"].to_string().contains(text(&earlier["root"])), is_still_pinned);
        assert_eq!(status(&server, URL), 404);
        assert!(!gives_secret(&server, &earlier["root"]));
        assert_eq!(status(&server, OPEN_URL) == 200, is_still_pinned);
    }
}

#[test]
fn a_rule_names_the_other_places_where_it_holds_and_lifting_their_own_opens_nothing() {
    let place = Place::new();
    let (mixed, _) = (put_mixed(&place, &[]), deposit(&place));
    place.json(&["put", "1.warc", "2.warc", "--collection", "twin"]);
    place.run(&EMBARGO).exits(0).says(text(&mixed["root"])).says("also in the collection twin");
    place.json(&["access", "block", "part1"]);
    place.run(&["access", "allow", "part1"]).exits(0).says("still holds");
    assert_eq!(Vec::from_iter(place.rows(&["ls", "part1"]).iter().map(|it| text(&it["url"]))), [OPEN_URL]);
}

#[test]
fn the_readers_and_holders_of_the_other_crawl_withhold_them_too() {
    let (place, friend) = (Place::new(), Place::new());
    place.json(&["access", "close", "deposit", "--peer", text(&friend.json(&["id"])["key"])]);
    deposit(&place);
    let (mixed, server) = (put_mixed(&place, &[]), place.serve(&[]));
    friend
        .run(&["pin", "add", text(&mixed["root"]), "--peer", server.address()])
        .exits(0)
        .says("is closed by");
    assert_eq!(status(&friend.serve(&[]), URL), 404);

    let mut all = partners::<2>(|_, _| BRISK.into());
    serve_all(&mut all);
    let [owner, holder] = &all;
    deposit(&owner.place);
    owner.place.json(&EMBARGO);
    let mixed = put_mixed(&owner.place, &[]);
    replicate(owner, "part1", 2);
    owner.proven(&mixed["collection"], 2);
    assert_eq!(status(holder.serving(), URL), 403);
}

fn status_of(server: &Serving, cid: &str) -> u16 {
    server.client().get(&format!("/api/v1/get/{cid}")).status
}

/// A backup has no index.
fn restored(place: &Place) -> Place {
    let copy = Place::new();
    place.json(&["backup", copy.path("repo").to_str().unwrap()]);
    copy
}

#[test]
fn an_embargo_outlasts_gc_of_its_crawl_in_a_backup() {
    let place = Place::new();
    let stored = deposit(&place);
    let root = text(&stored["root"]);
    place.json(&EMBARGO);
    put_mixed(&place, &["--hash", "blake3"]);
    let body = add(&place, secret_page().as_bytes());
    for command in [&["pin", "rm", "deposit"][..], &["pin", "rm", root], &["gc"], &["gc"]] {
        place.json(command);
    }
    let copy = restored(&place);
    copy.run(&["check"]).exits(0);
    // The commit stays pending in a backup.
    copy.run(&["put", copy.write("2.warc", crawl("second.example", 1))]).exits(3);
    let server = copy.serve(&[]);
    let urls = [URL, "https://second.example/00000", OPEN_URL];
    assert_eq!(urls.map(|url| status(&server, url)), [403, 403, 200]);
    assert_eq!(status_of(&server, &body), 403);
    assert_eq!(server.stop(), 0);

    for folder in ["repo/withheld", "repo/inventory/withheld", "repo/index"] {
        std::fs::remove_dir_all(copy.path(folder)).unwrap();
    }
    assert!(copy.run(&["check"]).exits(1).text().contains(&format!("withheld/{root}")));
    assert!(!copy.command(&["get", &body]).output().unwrap().status.success());

    place.json(&["access", "rm", "collection:deposit"]);
    place.json(&["gc"]);
    assert!(!place.path(&format!("repo/withheld/{root}")).exists());
    place.run(&["check"]).exits(0);
    assert_eq!(place.get(&body.into()), secret_page().as_bytes());
}

#[test]
fn a_block_on_a_url_still_reaches_the_same_body_after_gc_in_a_backup() {
    let place = Place::new();
    let root = place.put("1.warc", first_file());
    place.put("mirror.warc", response(MIRROR, HTML, secret_page()));
    place.json(&["access", "block", URL]);
    place.json(&["pin", "rm", &root]);
    place.json(&["gc"]);
    assert_eq!(status(&restored(&place).serve(&[]), MIRROR), 451);
}

#[test]
fn a_document_stays_withheld_under_any_time_or_url_but_not_where_it_was_fetched() {
    for document in [SECRET.as_bytes().to_vec(), [SECRET.as_bytes(), &noise(1, 3 << 19)].concat()] {
        let place = Place::new();
        let put = |url, time, collection| {
            let file = place.write("report.txt", &document);
            place.json(&["put", file, "--url", url, "--time", time, "--collection", collection])
        };
        let earlier = put(MIRROR, "2019-01-01T00:00:00Z", "earlier");
        put(URL, "2020-01-01T00:00:00Z", "deposit");
        place.json(&EMBARGO);
        let (later, server) = (put(URL, DATE, "part1"), place.serve(&[]));
        assert!(later["warnings"].to_string().contains("they stay withheld"), "{later}");
        assert_eq!([URL, MIRROR].map(|url| status(&server, url)), [403, 403]);
        for put in [earlier, later] {
            assert!(!gives_secret(&server, &put["root"]));
            assert_eq!(status_of(&server, text(&put["files"][0]["cid"])), 403);
        }
        place.put("fetched.warc", response(OPEN_URL, "Content-Type: text/plain\r\n", &document));
        assert_eq!([URL, OPEN_URL].map(|url| status(&server, url)), [403, 200]);
    }
}

#[test]
fn rewritten_record_ids_and_a_warc_put_as_a_document_open_nothing() {
    let place = Place::new();
    let asked = request(URL, DATE, "GET", &format!("X-Note: {SECRET}\r\n"), "");
    let extract = record("conversion", URL, DATE, "", SECRET.as_bytes());
    let warc = String::from_utf8([asked, response(URL, HTML, secret_page()), extract].concat()).unwrap();
    place.json(&["put", place.write("1.warc", &warc), "--collection", "deposit"]);
    place.json(&EMBARGO);
    let renamed = [warc.replace("urn:uuid:", "urn:copy:").into_bytes(), crawl("open.example", 1)].concat();
    let puts = [
        place.json(&["put", place.write("renamed.warc", renamed)]),
        place.json(&["put", "1.warc", "--url", "https://files.example/1.warc"]),
        place.json(&["put", place.write("1.warc.gz", gzip(warc.as_bytes())), "--url", MIRROR]),
    ];
    let server = place.serve(&[]);
    assert_eq!([URL, MIRROR, OPEN_URL].map(|url| status(&server, url)), [403, 403, 200]);
    assert!(!puts.iter().any(|put| gives_secret(&server, &put["root"])));
}

#[test]
fn added_files_that_repeat_withheld_content_are_withheld() {
    for (rule, refusal) in [(&EMBARGO[..], 403), (&["access", "block", URL][..], 451)] {
        let place = Place::new();
        let large = noise(2, 3 << 19);
        let warc = [first_file(), answer(URL, "2024-04-01T00:00:00Z", "", 200, "", &large)].concat();
        place.json(&["put", place.write("1.warc", &warc), "--collection", "deposit"]);
        let earlier = add(&place, &gzip(&first_file()));
        place.json(rule);
        let same = place.json(&["add", "1.warc"]);
        assert!(same["warnings"].to_string().contains("holds for those files too"), "{same}");
        std::fs::create_dir(place.path("folder")).unwrap();
        place.write("folder/large", &large);
        place.write("folder/open", "Opening hours");
        let folder = place.json(&["add", "folder", "--profile", "unixfs-v1-2025"]);
        let (folder, server) = (text(&folder["root"]), place.serve(&[]));
        assert_eq!([&earlier[..], text(&same["root"])].map(|cid| status_of(&server, cid)), [refusal; 2]);
        let in_folder = |name| server.client().get(&format!("/ipfs/{folder}/{name}?format=car")).status;
        assert_eq!(["large", "open"].map(in_folder), [refusal, 200]);
        place.json(&["access", "allow", &earlier]);
        assert_eq!(status_of(&server, &earlier), 200);
    }
}

#[test]
fn a_new_rule_keeps_the_bodies_that_gc_saved_for_the_old_one() {
    let place = Place::new();
    let root = place.put("1.warc", first_file());
    place.put("mirror.warc", response(MIRROR, HTML, secret_page()));
    for command in [&["access", "block", URL][..], &["pin", "rm", &root], &["gc"]] {
        place.json(command);
    }
    assert_eq!(place.json(&["access", "exclude", URL])["shared"][0]["url"], MIRROR);
    assert_eq!(status(&place.serve(&[]), MIRROR), 404);
    place.json(&["access", "embargo", "https://court.example/", "--until", "2200-01-01"]);
    place.json(&["access", "rm", URL]);
    place.json(&["gc"]);
    assert_eq!(status(&restored(&place).serve(&[]), MIRROR), 403);
}

#[test]
fn a_rule_by_url_and_an_erasure_look_inside_supplied_and_added_warcs() {
    let place = Place::new();
    let supply = |url: &str, warc: &[u8]| place.json(&["put", place.write("given.warc", warc), "--url", url]);
    let mirrored =
        response(MIRROR, &format!("{HTML}Content-Encoding: gzip\r\n"), gzip(secret_page().as_bytes()));
    let urls = ["earlier", "later", "harmless"].map(|name| format!("https://files.example/{name}"));
    place.put("1.warc", first_file());
    supply(&urls[0], &gzip(&first_file()));
    supply(&urls[2], &crawl("open.example", 1));
    let added = [gzip(&mirrored), crawl("open.example", 2)].map(|warc| add(&place, &warc));
    place.json(&["access", "block", URL]);
    supply(&urls[1], &mirrored);
    let server = place.serve(&[]);
    assert_eq!(urls.each_ref().map(|url| status(&server, url)), [451, 451, 200]);
    assert_eq!(added.each_ref().map(|cid| status_of(&server, cid)), [451, 200]);
    assert_eq!(server.stop(), 0);

    place.json(&["access", "rm", URL]);
    let erased = place.json(&["access", "erase", URL, "--yes"]);
    assert_eq!(
        Vec::from_iter(erased["supplied_archives"].as_array().unwrap().iter().map(|it| text(&it["url"]))),
        urls[..2]
    );
    assert!(erased["copies"].to_string().contains(&added[0]), "{erased}");
    let again = [crawl("open.example", 3), first_file()].concat();
    place.run(&["add", place.write("given.warc", &again)]).exits(2).says("holds what was erased");
    supply("https://files.example/again", &[crawl("open.example", 4), first_file()].concat());
    assert_eq!(files_with_secret(&place), [""; 0]);
    assert_eq!(place.get(&added[1].as_str().into()), crawl("open.example", 2));
    place.run(&["check"]).exits(0);
}
