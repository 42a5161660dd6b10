//! Changing collections on one node.

use super::*;
use crate::support::archives::request;
use crate::support::archives::{noise, payload_digest, revisit};

fn change(place: &Place, arguments: &[&str]) -> Value {
    place.json(&[&["collection"], arguments].concat())
}

#[test]
fn a_file_leaves_a_crawl_of_many_and_an_undo_brings_it_back() {
    let (place, other) = (Place::new(), Place::new());
    let stored = three_files(&place);
    let (arrived, capture) =
        (place.rows(&["ls", "news", "--files"])[0]["arrived"].clone(), first_capture(&place, "news"));
    let gone = text(&place.rows(&["ls", "news"])[2]["cid"]).to_owned();
    place.json(&["proof", &gone, "-o", "given.proof"]);

    let removed = change(&place, &["rm", "news", text(&stored["files"][1]["cid"])]);
    let as_put = other.json(&[
        "put",
        other.write("a.warc", place.read("a.warc")),
        other.write("c.warc", place.read("c.warc")),
    ]);
    assert_eq!(
        (&removed["removed"], &removed["added"]),
        (&json!([stored["root"]]), &json!([as_put["root"]]))
    );
    assert_eq!((&removed["freed_files"], &removed["freed_bytes"]), (&json!(1), &stored["files"][1]["size"]));
    assert_eq!(file_names(&place, "news"), ["a.warc", "c.warc"]);
    assert_eq!(place.rows(&["ls", "news", "--files"])[0]["arrived"], arrived);
    assert_eq!(place.json(&["verify", "news"])["captures"], 6);
    place.run(&["search", "b.example"]).exits(1);
    assert_eq!(place.json(&["info", &capture])["commits"].as_array().unwrap().len(), 2);

    place.json(&["gc"]);
    other.json(&[
        "verify",
        "--proof",
        other.write("given.proof", place.read("given.proof")),
        "--chain",
        text(&stored["chain"]),
    ]);
    assert_eq!(change(&place, &["undo", "news"])["undoes"], "remove");
    assert_eq!(change(&place, &["show", "news"])["crawls"], json!([stored["root"]]));
    assert_eq!(place.json(&["verify", "news"])["captures"], 9);
    assert_eq!(column(&place.rows(&["log", "news"]), "change"), ["undo", "remove", "put"]);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_copy_that_was_cut_short_takes_its_broken_capture_with_it() {
    let (place, whole) = (Place::new(), crawl("a.example", 2));
    let files = [place.write("cut.warc", &whole[..whole.len() - 50]), place.write("whole.warc", &whole)];
    let stored =
        place.run(&[&["put", "--json", "--collection", "news"], &files[..]].concat()).exits(3).json();
    change(&place, &["rm", "news", text(&stored["files"][0]["cid"])]);
    assert_eq!(column(&place.rows(&["ls", "news"]), "truncated"), [false, false]);
}

#[test]
fn what_leaves_is_freed_once_the_time_for_an_undo_is_over_and_the_history_stays() {
    let place = Place::new();
    place.configure("undo_seconds = 0\n");
    let film = place.write("film.warc", response("https://a.example/film", "", noise(1, 300_000)));
    let stored =
        place.json(&["put", film, place.write("a.warc", crawl("a.example", 2)), "--collection", "news"]);
    change(&place, &["describe", "news", "--title", "News"]);
    change(&place, &["rm", "news", text(&stored["files"][0]["cid"])]);
    assert!(number(&place.json(&["gc"])["bytes_freed"]) >= 300_000);
    place.run(&["collection", "undo", "news"]).exits(2).says("can no longer be undone");
    assert_eq!(column(&place.rows(&["log", "news"]), "change"), ["remove", "describe", "put"]);
    assert_eq!(place.json(&["check"])["clean"], true);

    // The history and the description travel with a pin, and with a CAR.
    let (head, server) = (change(&place, &["show", "news"])["version"].clone(), place.serve(&[]));
    let (pinner, importer) = (Place::new(), Place::new());
    pinner.json(&["pin", "add", text(&head), "--peer", server.address()]);
    place.json(&["export", "news", "--format", "car", "-o", "news.car"]);
    importer.json(&["import", importer.write("news.car", place.read("news.car"))]);
    for other in [pinner, importer] {
        other.json(&["gc"]);
        assert_eq!(other.rows(&["log", text(&head)]).len(), 3);
        let listed = &other.rows(&["collection", "ls"])[0];
        assert_eq!(
            [&listed["name"], &listed["title"], &listed["captures"]],
            [&json!("news"), &json!("News"), &json!(2)]
        );
        assert_eq!(other.json(&["check"])["clean"], true);
    }
}

#[test]
fn a_delete_says_what_it_frees_and_what_stays_and_can_be_undone() {
    let (place, body) = (Place::new(), page("First.", "Offers"));
    let put = |name: &str, content: Vec<u8>, collection: &str| {
        place.json(&["put", place.write(name, content), "--collection", collection])["root"].clone()
    };
    let original = answer(
        "https://a.example/",
        "2024-01-01T00:00:00Z",
        &payload_digest(body.as_bytes()),
        200,
        HTML,
        body.as_bytes(),
    );
    put("original.warc", original, "news");
    let shared = put("shared.warc", crawl("b.example", 2), "news");
    let repeating =
        put("again.warc", revisit("https://a.example/", "2024-02-01T00:00:00Z", body.as_bytes()), "later");
    let alone = place.put("alone.warc", crawl("c.example", 1));
    change(&place, &["add", "later", text(&shared)]);
    change(&place, &["add", "news", &alone]);
    let name = place.json(&["name", "publish", "news"])["name"].clone();

    place
        .run(&["collection", "delete", "news"])
        .exits(2)
        .says("give --yes")
        .says("also in the collection later");
    let plan = change(&place, &["delete", "news", "--dry-run"]);
    assert_eq!((&plan["changed"], &plan["freed_files"]), (&json!(false), &json!(1)));
    assert_eq!(column(plan["stays"].as_array().unwrap(), "cid"), [shared, json!(alone), repeating.clone()]);
    assert!(change(&place, &["delete", "news", "--yes"])["undo_until"].is_string());
    place.json(&["gc"]);
    assert_eq!(column(&place.rows(&["collection", "ls"]), "name"), ["later"]);
    assert_eq!(column(&place.rows(&["collection", "ls", "--deleted"]), "name"), ["news"]);
    assert_eq!(place.get(&json!(first_capture(&place, text(&repeating)))), body.as_bytes());
    place
        .run(&["collection", "rename", "news", "old"])
        .exits(2)
        .says("`warchain collection undo news` brings it back");
    assert_eq!(place.json(&["check"])["clean"], true);

    change(&place, &["undo", "news"]);
    assert_eq!(place.json(&["verify", "news"])["captures"], 4);
    assert_eq!(place.json(&["name", "publish", "news"])["name"], name);
    assert_eq!(place.rows(&["collection", "ls", "--deleted"]).len(), 0);
}

#[test]
fn a_rename_keeps_readers_rules_and_the_ipns_name_and_the_old_name_publishes_nothing() {
    let place = Place::new();
    let token = place.json(&["access", "close", "news", "--token", "clerk"])["tokens"][0]["token"].clone();
    let stored = three_files(&place);
    let (name, server) = (place.json(&["name", "publish", "news"])["name"].clone(), place.serve(&[]));
    let reader = server.client().with("Authorization", &format!("Bearer {}", text(&token)));
    let curator = staff(&place, &server, "ana", &["--role", "curator", "--collection", "news"]);

    change(&place, &["rename", "news", "press"]);
    let derived = change(&place, &["rm", "press", text(&stored["files"][0]["cid"])])["added"][0].clone();
    change(&place, &["add", "open", text(&stored["files"][2]["cid"])]);
    for client in [&reader, &curator] {
        assert_eq!(client.get("/api/v1/ls/press").is(200).rows().len(), 7);
    }
    server.client().get(&format!("/api/v1/ls/{}", text(&derived))).is(404);
    assert_eq!(server.client().get("/api/v1/ls/open").text(), "");
    assert_eq!(column(&server.client().get("/api/v1/collections").rows(), "captures"), [0]);
    assert_eq!(place.json(&["name", "publish", "press"])["name"], name);
    place.run(&["put", "a.warc", "--collection", "news"]).exits(2).says("was renamed");

    // A new collection with the old name gets an IPNS name of its own.
    place.json(&["access", "rm", "press"]);
    change(&place, &["add", "news", &place.put("new.warc", crawl("new.example", 1))]);
    assert_ne!(place.json(&["name", "publish", "news"])["name"], name);
    change(&place, &["undo", "press"]);
    place.run(&["collection", "undo", "press"]).exits(2).says("there is a collection news already");
}

#[test]
fn a_description_is_changed_part_by_part_and_a_wacz_gives_the_rest() {
    let place = Place::new();
    let mut package = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let pages = "{\"format\":\"json-pages-1.0\",\"title\":\"All\"}\r\n\r\n{\"url\":\"https://a.example/00000\",\"title\":\"Bridge\"}\r\n";
    let members = [
        (
            "datapackage.json",
            br#"{"title":"Town news","description":"From the crawler","resources":[]}"#.to_vec(),
        ),
        ("pages/pages.jsonl", pages.into()),
        ("archive/data.warc", crawl("a.example", 2)),
    ];
    for (name, content) in members {
        let options =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        package.start_file(name, options).unwrap();
        std::io::Write::write_all(&mut package, &content).unwrap();
    }
    place.run(&[
        "put",
        place.write("town.wacz", package.finish().unwrap().into_inner()),
        "--collection",
        "news",
    ]);
    let shown = change(&place, &["show", "news"]);
    assert_eq!((&shown["title"], &shown["description"]), (&json!("Town news"), &json!("From the crawler")));
    assert_eq!(shown["pages"], json!([{"url": "https://a.example/00000", "title": "Bridge"}]));
    let place_of_record = place.json(&["info", &first_capture(&place, "news")])["file"].clone();
    assert_eq!([&place_of_record["name"], &place_of_record["member"]], ["town.wacz", "archive/data.warc"]);

    change(
        &place,
        &[
            "describe",
            "news",
            "--title",
            " Mine\r\n",
            "--subject",
            "bridges",
            "--subject",
            "bridges",
            "--rights",
            "CC0",
        ],
    );
    change(&place, &["describe", "news", "--rights", "", "--page", "https://a.example/00001"]);
    let shown = change(&place, &["show", "news"]);
    assert_eq!(
        [&shown["title"], &shown["rights"], &shown["subjects"]],
        [&json!("Mine"), &Value::Null, &json!(["bridges"])]
    );
    assert_eq!(shown["pages"][0]["url"], "https://a.example/00001");
    assert_eq!(change(&place, &["describe", "news", "--title", "Mine"])["changed"], false);
    change(&place, &["undo", "news"]);
    assert_eq!(change(&place, &["show", "news"])["rights"], "CC0");
}

#[test]
fn a_change_that_cannot_be_made_says_what_to_do_and_changes_nothing() {
    let (place, other) = (Place::new(), Place::new());
    let (stored, outside) = (three_files(&place), place.put("outside.warc", crawl("d.example", 1)));
    change(&place, &["add", "other", &outside]);
    let refused = |arguments: &[&str], code, words| {
        place.run(&[&["collection"], arguments].concat()).exits(code).says(words)
    };
    refused(&["rename", "news", "other"], 2, "choose another name");
    refused(
        &["rm", "news", text(&stored["root"]), &outside],
        2,
        "`warchain collection show news` lists its crawls",
    );
    refused(&["rm", "news", &first_capture(&place, "news")], 2, "One capture cannot be taken out");
    refused(
        &["add", "news", &other.put("far.warc", crawl("e.example", 1))],
        1,
        "`warchain put` or `warchain pin add` stores it",
    );
    refused(&["describe", "news", "--page", "front page"], 2, "whole URL");
    refused(&["undo", "nothing"], 2, "`warchain collection ls`");
    assert_eq!(place.rows(&["log", "news"]).len(), 1);

    place.json(&["export", "news", "--format", "car", "-o", "news.car"]);
    other.json(&["import", other.write("news.car", place.read("news.car"))]);
    change(&other, &["add", "theirs", text(&stored["root"])]);
    other
        .run(&["collection", "rm", "theirs", text(&stored["files"][0]["cid"])])
        .exits(2)
        .says("another institution");
}

#[test]
fn rules_and_erasures_reach_what_is_kept_for_an_undo() {
    let place = Place::new();
    let (stored, captures) = (three_files(&place), place.rows(&["ls", "news"]));
    change(&place, &["delete", "news", "--yes"]);
    place.json(&["gc"]);
    place.json(&["access", "block", "https://a.example/"]);
    place.run(&["get", text(&captures[0]["cid"])]).exits(1).says("blocked");
    place.json(&["access", "erase", text(&captures[2]["url"]), "--yes"]);
    change(&place, &["undo", "news"]);
    place.run(&["get", text(&captures[2]["cid"])]).exits(1).says("erased");
    change(&place, &["rm", "news", text(&stored["files"][2]["cid"])]);
    assert_eq!(place.rows(&["ls", "news"]).len(), 2);
    assert_eq!(place.json(&["check"])["clean"], true);
    assert_eq!(place.json(&["pin", "rm", text(&stored["root"])])["released"], json!([stored["root"]]));
    place.run(&["collection", "undo", "news"]).exits(2).says("can no longer be undone");
}

#[test]
fn a_password_is_not_separated_from_the_form_that_shows_it_to_be_one() {
    let place = Place::new();
    let form = "<form method=post action=/send><input type=password name=zz></form>";
    let (url, date) = ("https://a.example/send", "2024-03-01T10:00:00Z");
    let post =
        request(url, date, "POST", "Content-Type: application/x-www-form-urlencoded\r\n", "zz=hunter22");
    place.write("form.warc", response("https://a.example/form", HTML, form));
    let sent = response(url, HTML, "Thanks.");
    place.write("post.warc", [sent, post].concat());
    place.write("other.warc", crawl("b.example", 1));
    let stored = place.json(&["put", "form.warc", "other.warc", "post.warc", "--collection", "news"]);
    let [form, other, post] = [0, 1, 2].map(|at| text(&stored["files"][at]["cid"]));
    place.run(&["collection", "rm", "news", form]).exits(2).says("keep those files together");
    place.run(&["collection", "add", "apart", post]).exits(2).says("keep those files together");
    let kept = change(&place, &["rm", "news", other]);
    assert!(place.run(&["access", "ls"]).exits(0).text().contains(text(&kept["added"][0])));
    place.json(&["pin", "add", text(&kept["version"])]);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_name_that_is_used_again_neither_publishes_nor_hides_a_deleted_collection() {
    let place = Place::new();
    three_files(&place);
    place.json(&["access", "close", "news"]);
    change(&place, &["rename", "news", "press"]);
    place.json(&["put", place.write("d.warc", crawl("d.example", 1)), "--collection", "open"]);
    place.run(&["collection", "rename", "open", "news"]).exits(2).says("was renamed");
    place.run(&["collection", "add", "news", "open"]).exits(2).says("was renamed");
    change(&place, &["undo", "press"]);

    change(&place, &["delete", "open", "--yes"]);

    place.json(&["put", place.write("e.warc", crawl("e.example", 1)), "--collection", "open"]);
    place.run(&["collection", "undo", "open"]).exits(2).says("collection rename open");
    change(&place, &["rename", "open", "later"]);
    change(&place, &["undo", "open"]);
    assert_eq!([file_names(&place, "open"), file_names(&place, "later")], [["d.warc"], ["e.warc"]]);
}

#[test]
fn an_undo_passes_over_the_puts_in_a_watched_collection_and_keeps_them() {
    let place = Place::new();
    let stored = three_files(&place);
    super::watches::watch(&place, &["http://127.0.0.1:1/", "--collection", "news"]);
    place.run(&["collection", "undo", "news"]).exits(2).says("no change but puts");
    change(&place, &["describe", "news", "--title", "Wrong"]);
    let put = |name: &str| {
        place.json(&[
            "put",
            place.write(&format!("{name}.warc"), crawl(&format!("{name}.example"), 1)),
            "--collection",
            "news",
        ])
    };
    put("d");
    change(&place, &["rm", "news", text(&stored["root"])]);
    put("e");
    assert_eq!(change(&place, &["undo", "news"])["undoes"], "remove");
    put("f");
    assert_eq!(change(&place, &["undo", "news"])["undoes"], "describe");
    assert_eq!(file_names(&place, "news"), ["a", "b", "c", "d", "e", "f"].map(|it| format!("{it}.warc")));
    assert_eq!(change(&place, &["show", "news"])["title"], Value::Null);
    place.json(&["gc"]);
    let other = Place::new();
    other.write("all.car", place.run(&["export", "news", "--format", "car", "-o", "-"]).exits(0).stdout);
    other.json(&["import", "all.car"]);
    assert_eq!(other.rows(&["collection", "ls"])[0]["captures"], 12);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_crawl_that_was_added_to_a_withheld_collection_by_mistake_can_be_opened_again() {
    let place = Place::new();
    three_files(&place);
    place.json(&["put", place.write("d.warc", crawl("d.example", 1)), "--collection", "sealed"]);
    place.json(&["access", "embargo", "sealed", "--until", "2200-01-01"]);
    change(&place, &["add", "sealed", "news"]);
    let captures = |name| place.rows(&["ls", name]).len();
    place.json(&["access", "allow", "news"]);
    assert_eq!(captures("news"), 0);
    place.run(&["collection", "undo", "sealed"]).exits(0).says("access allow");
    place.json(&["access", "allow", "news"]);
    assert_eq!(captures("news"), 9);
    place.run(&["get", "https://d.example/00000"]).exits(1).says("embargo");
}

#[test]
fn a_file_in_two_collections_counts_once_and_an_excluded_one_is_not_mentioned() {
    let place = Place::new();
    let stored = three_files(&place);
    let file = text(&stored["files"][1]["cid"]);
    change(&place, &["add", "extra", file]);
    assert_eq!(column(&place.rows(&["stats", "--by", "host"]), "captures"), [4, 3, 2]);
    place.json(&["access", "exclude", "https://b.example/"]);
    let server = place.serve(&[]);
    assert_eq!(column(&server.client().get("/api/v1/ls/news?files").rows(), "name"), ["a.warc", "c.warc"]);
    for name in [file, text(&stored["root"])] {
        assert!(!server.client().get(&format!("/api/v1/info/{name}")).text().contains("b.warc"));
    }
}
