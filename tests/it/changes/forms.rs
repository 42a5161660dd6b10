//! The http, https and www forms of an address are one page, unless one crawl got different content from them.

use serde_json::{Value, json};

use super::history::{column, from_another_crawler};
use crate::support::archives::*;
use crate::support::command::{Place, text};

const OLD: &str = "http://a.example/bridge";
const NEW: &str = "https://www.a.example/bridge";
const FORMS: [&str; 4] = [OLD, NEW, "https://a.example/bridge", "http://www.a.example/bridge"];

fn served(url: &str, date: &str, cost: &str) -> Vec<u8> {
    // The menu names the address, so no two forms have the same bytes.
    answer(url, date, "", 200, HTML, page(&format!("It costs {cost} million."), url).as_bytes())
}

fn redirect(url: &str, date: &str, to: &str) -> Vec<u8> {
    answer(url, date, "", 301, &format!("Location: {to}\r\n"), b"")
}

/// A crawl that meets the redirect before the page, and again after it.
fn after_the_move(month: &str, cost: &str) -> Vec<u8> {
    let day = |day| format!("2024-{month}-0{day}");
    [redirect(OLD, &day(1), NEW), served(NEW, &day(2), cost), redirect(OLD, &day(3), NEW)].concat()
}

fn sorted(mut verdicts: Vec<Value>) -> Value {
    verdicts.sort_by_key(|verdict| text(verdict).to_owned());
    verdicts.into()
}

#[test]
fn a_history_goes_on_across_a_move_under_each_form() {
    let crawls =
        [served(OLD, "2024-01-01", "four"), after_the_move("02", "nine"), after_the_move("03", "nine")];
    for (format, same) in [("car", "identical"), ("ledger", "unchanged")] {
        let place = Place::new();
        crawls.iter().for_each(|crawl| _ = from_another_crawler(&place, crawl, format));
        for asked in FORMS {
            let history = place.json(&["history", asked]);
            let captures = &history["captures"];
            assert_eq!(column(captures, "url"), json!([OLD, OLD, NEW, OLD, OLD, NEW, OLD]));
            assert_eq!(
                column(captures, "verdict"),
                json!(["new", "moved", "edited", "variant", "variant", same, "variant"])
            );
            assert_eq!(column(captures, "version"), json!([1, null, 2, null, null, 2, null]));
            assert_eq!(captures[2]["previous"], captures[0]["cid"]);
            assert_eq!([&history["url"], &history["separate"]], [&json!(asked), &json!([])]);
        }
        let table = place.run(&["history", NEW]).exits(0).text();
        assert!(table.contains("2 versions in 7 captures") && table.contains(OLD), "{table}");
    }
}

#[test]
fn a_search_lists_the_forms_as_one_page_and_not_as_its_redirect() {
    let place = Place::new();
    place.put("old.warc", served(OLD, "2024-01-01", "four"));
    place.put("new.warc", after_the_move("02", "nine"));
    let urls = &place.json(&["search", "a.example"])["urls"];
    assert_eq!(
        json!(["url", "addresses", "captures", "status", "first"].map(|field| column(urls, field))),
        json!([[NEW], [[OLD, NEW]], [4], [200], ["2024-01-01T00:00:00Z"]])
    );
}

#[test]
fn forms_from_which_one_crawl_got_different_content_keep_their_own_histories() {
    let [plain, secure_www, secure, plain_www] = FORMS;
    for format in ["car", "ledger"] {
        let place = Place::new();
        let urls = |asked| column(&place.json(&["history", asked])["captures"], "url");
        let put = |crawl: [Vec<u8>; 2]| from_another_crawler(&place, &crawl.concat(), format);
        put([served(plain, "2024-01-01", "four"), served(plain_www, "2024-01-02", "four")]);
        put([answer(secure, "2024-02-01", "", 503, "", b""), served(secure_www, "2024-02-02", "four")]);
        assert_eq!(urls(secure), json!([plain, plain_www, secure, secure_www]));

        put([served(secure, "2024-03-01", "four"), served(secure_www, "2024-03-02", "nine")]);
        assert_eq!(urls(plain), json!([plain, secure, secure]));
        assert_eq!(urls(plain_www), json!([plain_www, secure_www, secure_www]));
        assert_eq!(place.json(&["history", plain])["separate"], json!([secure_www]));
        if format == "car" {
            assert_eq!(column(&place.json(&["search", plain])["urls"], "captures"), json!([3, 3]));
        }

        put([served(plain, "2024-04-01", "four"), answer(secure, "2024-04-02", "", 404, "", b"")]);
        assert_eq!(urls(plain), json!([plain, plain]));
    }
}

#[test]
fn a_withheld_capture_is_in_no_history_and_keeps_no_forms_apart() {
    let place = Place::new();
    let old = place.put("old.warc", served(OLD, "2024-01-01", "four"));
    place.put("new.warc", served(NEW, "2024-02-01", "nine"));
    let both =
        place.put("both.warc", [served(OLD, "2024-03-01", "one"), served(NEW, "2024-03-02", "two")].concat());
    let urls = |asked| column(&place.json(&["history", asked])["captures"], "url");
    assert_eq!(urls(OLD), json!([OLD, OLD]));
    place.run(&["access", "exclude", &both]).exits(0);
    assert_eq!(urls(OLD), json!([OLD, NEW]));
    place.run(&["access", "exclude", &old]).exits(0);
    assert_eq!(urls(OLD), json!([NEW]));
    assert_eq!(column(&place.json(&["search", OLD])["urls"], "addresses"), json!([[NEW]]));

    let server = place.serve(&[]);
    let ask = |url: &str| server.client().get(&format!("/api/v1/history?url={url}")).is(404).text();
    place.run(&["access", "exclude", NEW]).exits(0);
    assert_eq!(ask(OLD), ask("http://b.example/bridge").replace("b.example", "a.example"));
}

#[test]
fn a_comparison_pairs_the_forms_by_content_and_from_the_ledger() {
    let (early, late) = ("2024-01-01", "2024-02-02");
    let both = |date, costs: [&str; 2]| [served(OLD, date, costs[0]), served(NEW, date, costs[1])].concat();
    let before = || served(OLD, early, "four");
    for (old, new, by_content, by_ledger) in [
        (before(), served(NEW, late, "nine"), json!(["edited"]), json!(["edited"])),
        (before(), after_the_move("02", "nine"), json!(["edited"]), json!(["edited"])),
        (before(), after_the_move("02", "four"), json!(["furniture"]), json!(["unchanged"])),
        (
            after_the_move("01", "four"),
            after_the_move("02", "four"),
            json!(["identical"]),
            json!(["unchanged"]),
        ),
        (before(), both(late, ["nine", "nine"]), json!(["edited"]), json!(["edited"])),
        (before(), both(late, ["four", "nine"]), json!(["identical", "new"]), json!(["new", "unchanged"])),
        (
            both(early, ["one", "two"]),
            served(NEW, late, "two"),
            json!(["absent", "identical"]),
            json!(["absent", "unchanged"]),
        ),
        (before(), redirect(OLD, late, NEW), json!(["moved"]), json!(["moved"])),
        (after_the_move("01", "four"), redirect(OLD, late, NEW), json!(["absent"]), json!(["moved"])),
        (
            redirect(OLD, early, "/new"),
            redirect(NEW, late, "/new"),
            json!(["identical"]),
            json!(["unchanged"]),
        ),
    ] {
        let place = Place::new();
        let [a, b] = [old, new].map(|crawl| place.put("crawl.warc", crawl));
        let verdicts = |flags: &[&str]| {
            let rows = place.rows(&[&["compare", &a, &b, "--list"], flags].concat());
            sorted(rows.iter().map(|row| row["verdict"].clone()).collect())
        };
        assert_eq!([verdicts(&[]), verdicts(&["--ledger"])], [by_content, by_ledger]);
    }
}

#[test]
fn a_comparison_names_both_addresses_and_needs_the_urls_of_only_one_crawl() {
    let (crawler, auditor) = (Place::new(), Place::new());
    let a = crawler.put("a.warc", served(OLD, "2024-01-01", "four"));
    let b = crawler.put("b.warc", after_the_move("02", "nine"));
    let rows = json!(crawler.rows(&["compare", &a, &b, "--list"]));
    let hash = warchain_formats::urlkey::hash(NEW);
    assert_eq!(
        json!(["before_url", "url", "url_hash"].map(|field| column(&rows, field))),
        json!([[OLD], [NEW], [hash]])
    );
    for format in ["table", "csv", "html"] {
        let report = crawler.run(&["compare", &a, &b, "--format", format]).exits(0).text();
        assert!(report.contains(OLD) && report.contains(NEW), "{report}");
    }
    for (root, format) in [(&a, "car"), (&b, "ledger")] {
        let car = crawler.run(&["export", root, "--format", format, "-o", "-"]).exits(0).stdout;
        auditor.run_with_input(&["import", "-"], &car).exits(0);
    }
    let chain = crawler.json(&["id"])["chain"].clone();
    let rows = json!(auditor.rows(&["compare", &a, &b, "--chain", text(&chain), "--list"]));
    assert_eq!(json!([column(&rows, "verdict"), column(&rows, "url_hash")]), json!([["edited"], [hash]]));
}
