//! A page of a list is that part of the whole list, and costs no more than it holds.
//!
//! Work is counted in the bytes that a new server reads for a request.

use std::ops::Range;

use serde_json::{Value, json};

use crate::changes::history::from_another_crawler;
use crate::support::archives::*;
use crate::support::client::{Answer, Client};
use crate::support::command::{Place, text};
use crate::support::server::{Serving, add, eventually};

const URL: &str = "https://a.example/bridge";
const PLAIN: &str = "Content-Type: text/plain\r\n";

/// Ten minutes after the one before.
fn date(number: u64, seconds: u64) -> String {
    warchain_common::Time((1_600_000_200 + 600 * number + seconds) as i64 * 1_000_000_000).to_string()
}

fn plain(date: &str, body: &str) -> Vec<u8> {
    answer(URL, date, &payload_digest(body.as_bytes()), 200, PLAIN, body.as_bytes())
}

fn words(number: u64) -> String {
    format!("Edition {} of the notice.", number / 50 % 7)
}

/// Editions that come back, with revisits, another language, errors, redirects and a long outage between them.
fn mixed(numbers: Range<u64>) -> Vec<u8> {
    let one = |number| {
        let (date, language) = (date(number, 0), |tag| format!("{PLAIN}Content-Language: {tag}\r\n"));
        let english = words(number);
        match (number, number % 50) {
            (600..680, _) | (_, 13) => answer(URL, &date, "", 503, PLAIN, b"busy"),
            (3 | 900, _) => answer(URL, &date, "", 200, &language("hu"), format!("Igen {number}").as_bytes()),
            (_, 20 | 21) => answer(URL, &date, "", 404, PLAIN, b"none"),
            (_, 30) => answer(URL, &date, "", 302, &format!("Location: /{}\r\n", number % 3), b""),
            (_, 40..45) => revisit(URL, &date, english.as_bytes()),
            (77, _) => revisit(URL, &date, b"Found elsewhere."),
            _ => answer(
                URL,
                &date,
                &payload_digest(english.as_bytes()),
                200,
                &language("en"),
                english.as_bytes(),
            ),
        }
    };
    numbers.flat_map(one).collect()
}

/// Bytes that do not compress, so that reading a capture shows.
fn distinct(numbers: Range<u64>) -> Vec<u8> {
    numbers.flat_map(|number| plain(&date(number, 0), &hex::encode(noise(number + 1, 1500)))).collect()
}

fn bytes_read(server: &Serving) -> u64 {
    let counts = std::fs::read_to_string(format!("/proc/{}/io", server.process.0.id())).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

fn cost(server: &Serving, client: &Client, target: &str) -> (Answer, u64) {
    let before = eventually("the server rests", || {
        let before = bytes_read(server);
        std::thread::sleep(std::time::Duration::from_millis(100));
        (bytes_read(server) - before < 1000).then_some(before)
    });
    let answer = client.get(target).is(200);
    (answer, bytes_read(server) - before)
}

fn history(client: &Client, query: &str) -> Value {
    client.get(&format!("/api/v1/history?url={URL}{query}")).is(200).json()
}

#[track_caller]
fn assert_pages_are_parts_of_the_whole(client: &Client, query: &str) -> Value {
    let whole = history(client, query);
    let (all, mut disagreements) = (whole["captures"].as_array().unwrap(), Vec::new());
    // The first four hold all the captures that are near another crawler's.
    let (near, end) = ([(548, 10), (598, 20), (850, 14), (898, 16)], all.len());
    let pages = near.into_iter().chain([(0, 0), (4, 1), (405, 50), (679, 4), (end - 1, 10), (end + 5, 10)]);
    for (number, (skip, limit)) in pages.enumerate() {
        let page = history(client, &format!("{query}&skip={skip}&limit={limit}"));
        let part = Vec::from_iter(all.iter().skip(skip).take(limit));
        assert_eq!(page["captures"].as_array().unwrap().len(), part.len(), "from {skip}");
        page["captures"]
            .as_array()
            .unwrap()
            .iter()
            .zip(part)
            .for_each(|(a, b)| assert_eq!(a, b, "from {skip}"));
        assert_eq!([&page["url"], &page["versions"]], [&whole["url"], &whole["versions"]]);
        if number < near.len() {
            disagreements.extend(page["disagreements"].as_array().unwrap().clone());
        }
    }
    assert_eq!(json!(disagreements), whole["disagreements"]);
    whole
}

#[test]
fn pages_of_a_long_history_follow_puts_in_any_order_rules_and_removals() {
    let place = Place::new();
    place.put("first.warc", [mixed(0..400), mixed(450..1100)].concat());
    let server = place.serve(&[]);
    let client = server.client();
    let check = || assert_pages_are_parts_of_the_whole(&client, "");
    let versions = check()["versions"].as_u64().unwrap();

    place.put("later.warc", mixed(1100..1103));
    let between = place.put("between.warc", [mixed(400..450), plain(&date(410, 5), "Only here.")].concat());
    assert_eq!(check()["versions"], versions + 1);

    let body = b"Found elsewhere.";
    place.put(
        "original.warc",
        answer("https://b.example/", &date(0, 0), &payload_digest(body), 200, PLAIN, body),
    );
    assert_eq!(history(&client, "&limit=1")["versions"], versions + 2);

    let theirs = [plain(&date(602, 9), "Another."), plain(&date(902, 9), "Yet another.")].concat();
    let other = from_another_crawler(&place, &theirs, "ledger");
    assert_ne!(check()["disagreements"], json!([]));
    assert_pages_are_parts_of_the_whole(&client, &format!("&chain={}&within=700", text(&other["chain"])));

    place.run(&["access", "block", &between]).exits(0);
    assert_eq!(check()["captures"].as_array().unwrap().len(), 1055);
    place.run(&["access", "rm", &between]).exits(0);
    place.run(&["pin", "rm", &between]).exits(0);
    place.run(&["gc"]).exits(0);
    check();
}

/// As the site answers at `url`, which has moved to `URL` if `forwards`.
fn at_form(url: &str, date: &str, forwards: bool, body: &str) -> Vec<u8> {
    match forwards {
        true => answer(url, date, "", 301, &format!("Location: {URL}\r\n"), b""),
        false => answer(url, date, "", 200, PLAIN, body.as_bytes()),
    }
}

#[test]
fn pages_of_a_long_history_follow_its_forms_as_they_join_and_part() {
    let (place, old) = (Place::new(), "http://www.a.example/bridge");
    let of_old = |numbers: Range<u64>, forwards| {
        Vec::from_iter(numbers.flat_map(|number| at_form(old, &date(number, 1), forwards, &words(number))))
    };
    place.put("first.warc", of_old(0..1010, false));
    let server = place.serve(&[]);
    let client = server.client();
    let count = || assert_pages_are_parts_of_the_whole(&client, "")["captures"].as_array().unwrap().len();
    assert_eq!(count(), 1010);
    place.put("moved.warc", [of_old(1010..1030, true), mixed(1010..2020)].concat());
    assert_eq!(count(), 2040);

    let both = [plain(&date(500, 5), "For one."), at_form(old, &date(500, 6), false, "For the other.")];
    let both = place.put("both.warc", both.concat());
    assert_eq!((count(), &history(&client, "&limit=1")["separate"]), (1011, &json!([old])));
    place.run(&["access", "exclude", &both]).exits(0);
    assert_eq!((count(), &history(&client, "&limit=1")["separate"]), (2040, &json!([])));
}

#[test]
fn a_long_history_under_two_forms_is_paged_as_cheaply_as_under_one() {
    let place = Place::new();
    let redirects =
        (0..6000).step_by(10).flat_map(|it| at_form("http://a.example/bridge", &date(it, 1), true, ""));
    place.put("long.warc", [distinct(0..6000), redirects.collect()].concat());
    let (stored, server) = (place.packs()[0].metadata().unwrap().len(), place.serve(&[]));
    let (page, read) =
        cost(&server, &server.client(), &format!("/api/v1/history?url={URL}&skip=3300&limit=2"));
    let (page, fields) = (page.json(), ["version", "verdict"]);
    assert_eq!(page["versions"], 6000);
    assert_eq!(
        json!([0, 1].map(|at| fields.map(|field| &page["captures"][at][field]))),
        json!([[3001, "edited"], [null, "variant"]])
    );
    assert!(read < stored / 4, "{read} of {stored} bytes were read");
}

#[test]
fn a_page_counts_no_capture_that_is_withheld_for_its_password() {
    let place = Place::new();
    let secret = answer("https://ann:pw@a.example/bridge", &date(500, 5), "", 200, PLAIN, b"For Ann.");
    let open = (0..1010).flat_map(|number| plain(&date(number, 0), "Same."));
    place.put("long.warc", Vec::from_iter(open.chain(secret)));
    let server = place.serve(&[]);
    let (whole, page) = (history(&server.client(), ""), history(&server.client(), "&skip=900&limit=1"));
    assert_eq!([&page["versions"], &page["captures"][0]], [&json!(1), &whole["captures"][900]]);
}

#[test]
fn a_page_of_a_short_history_has_all_disagreements() {
    let place = Place::new();
    place.put("own.warc", mixed(0..10));
    from_another_crawler(&place, &plain(&date(8, 9), "Another."), "car");
    let server = place.serve(&[]);
    let (whole, page) = (history(&server.client(), ""), history(&server.client(), "&limit=1"));
    assert!(page["disagreements"] == whole["disagreements"] && whole["disagreements"] != json!([]));
}

#[test]
fn the_first_and_later_pages_of_a_long_history_read_a_small_part_of_it() {
    let place = Place::new();
    // The search for this revisit's original must not read the history for each page.
    place.put("long.warc", [distinct(0..6000), revisit(URL, &date(6000, 0), b"Found nowhere.")].concat());
    let stored = place.packs()[0].metadata().unwrap().len();
    for skip in [0, 3000, 5990] {
        let server = place.serve(&[]);
        let (page, read) =
            cost(&server, &server.client(), &format!("/api/v1/history?url={URL}&skip={skip}&limit=10"));
        assert_eq!([&page.json()["versions"], &page.json()["captures"][9]["version"]], [6000, skip + 10]);
        assert!(read < stored / 4, "{read} of {stored} bytes were read from {skip}");
        server.stop();
    }
}

#[test]
fn cdx_goes_straight_to_a_period_and_to_the_closest_captures() {
    let place = Place::new();
    place.put("long.warc", Vec::from_iter((0..6000).flat_map(|number| plain(&date(number, 0), "Same."))));
    let digits = |number, seconds| date(number, seconds).replace(|c: char| !c.is_ascii_digit(), "");
    let cdx = |query: &str| {
        let server = place.serve(&[]);
        let (answer, read) =
            cost(&server, &server.reader(), &format!("/web/cdx?fl=timestamp&output=text&{query}"));
        server.stop();
        (Vec::from_iter(answer.text().lines().map(String::from)), read)
    };
    let (_, for_first) = cdx(&format!("url={URL}&limit=3"));
    for (query, numbers) in [
        (format!("url={URL}&from={}&limit=3", digits(5900, 0)), [5900, 5901, 5902]),
        (format!("url=a.example/*&from={}&to={}", digits(10, 0), digits(12, 0)), [10, 11, 12]),
        (format!("url={URL}&to={}&sort=reverse&limit=3", digits(20, 0)), [20, 19, 18]),
        (format!("url={URL}&closest={}&limit=3&filter=status:200", digits(3000, 300)), [3000, 3001, 2999]),
        (
            format!("url={URL}&closest={}&to={}&limit=3&filter=status:200", digits(5000, 0), digits(9, 0)),
            [9, 8, 7],
        ),
        (format!("url=*.a.example&closest={}&limit=3", digits(3000, 300)), [3000, 3001, 2999]),
        // The hours begin at the captures 3, 9, 15 and so on.
        (format!("url=a.example/*&closest={}&limit=3&collapseTime=10", digits(3004, 0)), [3003, 3009, 2997]),
    ] {
        let (lines, read) = cdx(&query);
        assert_eq!(lines, numbers.map(|number| digits(number, 0)), "{query}");
        assert!(read < for_first + 200_000, "{query} read {read} bytes, and the first page {for_first}");
    }
}

#[test]
fn the_closest_captures_are_the_nearest_lines_of_the_plain_list() {
    let place = Place::new();
    let other = |path: &str, number: u64| {
        let status = if number % 7 == 3 { 404 } else { 200 };
        answer(
            &format!("https://a.example/{path}"),
            &date(number / 2 * 3, 0),
            "",
            status,
            PLAIN,
            &noise(number + 1, 8),
        )
    };
    let others = [("a", 20..25), ("b", 0..17), ("c", 10..70), ("d", 68..69)]
        .map(|(path, numbers)| Vec::from_iter(numbers.flat_map(|number| other(path, number))));
    place.put("a.warc", [mixed(0..120), others.concat()].concat());
    let server = place.serve(&[]);
    let digits = |number| date(number, 0).replace(|c: char| !c.is_ascii_digit(), "");
    let lines = |query: String| {
        let answer =
            server.reader().get(&format!("/web/cdx?url=a.example/*&fl=timestamp,cid&output=text&{query}"));
        Vec::from_iter(answer.is(200).text().lines().map(String::from))
    };
    let number_of = |line: &String| (0..120).find(|it| line.starts_with(&digits(*it))).unwrap();
    for narrowing in [
        "from=2020".into(),
        "filter=status:404".into(),
        "collapseTime=10".into(),
        "collapseTime=8&filter=!status:503".into(),
        format!("collapseTime=10&from={}&to={}", digits(31), digits(80)),
    ] {
        let all = lines(narrowing.clone());
        for (near, limit) in [(0, 1), (33, 2), (34, 9), (102, 4), (60, 1000)] {
            let mut nearest = all.clone();
            nearest.sort_by_cached_key(|line| number_of(line).abs_diff(near));
            nearest.truncate(limit);
            assert!(!nearest.is_empty());
            assert_eq!(
                lines(format!("{narrowing}&closest={}&limit={limit}", digits(near))),
                nearest,
                "{narrowing}"
            );
        }
    }
}

#[test]
fn a_search_counts_captures_without_reading_their_rows_and_follows_every_change() {
    let (place, older) = (Place::new(), "http://a.example/bridge");
    // A rule on a capture reaches all that have its body.
    let body = |number| if number == 600 { "Its own." } else { "Same." };
    let same = |numbers: Range<u64>| {
        Vec::from_iter(numbers.flat_map(|number| plain(&date(number, 0), body(number))))
    };
    let of_older = (700..1000).flat_map(|number| answer(older, &date(number, 5), "", 200, PLAIN, b"Old."));
    let warc =
        [same(100..3000), same(3100..6000), of_older.collect(), response("https://b.example/", PLAIN, "b")];
    place.json(&["put", place.write("long.warc", warc.concat()), "--collection", "long"]);
    let found = |server: &Serving, query: &str| {
        let page = server.client().get(&format!("/api/v1/search?url=a.example{query}")).is(200).json();
        let row = |it: &Value| json!([it["url"], it["captures"], it["first"], it["last"]]);
        Vec::from_iter(page["urls"].as_array().unwrap().iter().map(row))
    };
    let expected = |captures: u64, first, last| {
        [
            json!([URL, captures, date(first, 0), date(last, 0)]),
            json!([older, 300, date(700, 5), date(999, 5)]),
        ]
    };
    let assert_is_cheap = || {
        let server = place.serve(&[]);
        let [for_one, read] = ["b", "a"]
            .map(|host| cost(&server, &server.client(), &format!("/api/v1/search?url={host}.example")).1);
        assert!(read < 250_000, "{read} bytes were read, after {for_one} for a single capture");
        server.stop();
    };
    assert_is_cheap();

    let server = place.serve(&[]);
    assert_eq!(found(&server, ""), expected(5800, 100, 5999));
    // Half of each hundred are captures that the first crawl has too.
    let more = place.put("more.warc", [same(50..150), same(2950..3050), same(5950..6050)].concat());
    assert_eq!(found(&server, ""), expected(5950, 50, 6049));
    assert_eq!(found(&server, "&collection=long"), expected(5800, 100, 5999));
    assert_eq!(found(&server, &format!("&collection={more}"))[0][1], 300);
    place.run(&["pin", "rm", &more]).exits(0);
    assert_eq!(found(&server, ""), expected(5800, 100, 5999));
    server.stop();
    assert_is_cheap();

    let (between, server) = (place.put("between.warc", same(3000..3100)), place.serve(&[]));
    assert_eq!(found(&server, ""), expected(5900, 100, 5999));
    place.run(&["access", "block", &between]).exits(0);
    assert_eq!(found(&server, ""), expected(5800, 100, 5999));
    // The ledger still lists the captures from 50 on.
    let one = history(&server.client(), "&skip=550&limit=1");
    place.run(&["access", "block", text(&one["captures"][0]["cid"])]).exits(0);
    assert_eq!(found(&server, ""), expected(5799, 100, 5999));
}

#[test]
fn a_later_page_of_the_remote_pins_reads_no_request_until_one_changes() {
    let place = Place::new();
    let cid = add(&place, b"own");
    let server = place.serve(&[]);
    let client = server.client().owning(&place);
    let request = || client.post("/pins", json!({"cid": cid, "name": "n".repeat(250)}).to_string()).is(202);
    (0..60).for_each(|_| _ = request());
    eventually("a page is cheap", || (cost(&server, &client, "/pins?limit=1").1 < 10_000).then_some(()));
    request();
    assert_eq!(client.get("/pins?limit=1").json()["count"], 61);
    eventually("a page is cheap", || (cost(&server, &client, "/pins?limit=1").1 < 10_000).then_some(()));
    assert_eq!(client.get("/pins?limit=1").json()["count"], 61);
}

#[test]
fn a_later_page_of_a_comparison_makes_no_new_one_until_a_rule_changes() {
    let place = Place::new();
    let side = |seed: u64| {
        let one = |at| {
            response(
                &format!("https://a.example/{at:03}"),
                PLAIN,
                hex::encode(noise(2 * (seed + at), 20_000)),
            )
        };
        Vec::from_iter((0..100).flat_map(one))
    };
    let [before, after] = [1, 1000].map(|seed| place.put(&format!("{seed}.warc"), side(seed)));
    let server = place.configure("cache = \"1 MiB\"").serve(&[]);
    let (client, target) =
        (server.client(), format!("/api/v1/compare?before={before}&after={after}&sample=2"));
    let (_, for_first) = cost(&server, &client, &target);
    let (later, read) = cost(&server, &client, &format!("{target}&skip=50"));
    assert!(read < for_first / 10, "{read} bytes, after {for_first} for the first page");
    assert_eq!(later.json()["rows"]["edited"][0]["url"], "https://a.example/050");
    place.run(&["access", "block", "https://a.example/050"]).exits(0);
    assert_eq!(
        client.get(&format!("{target}&skip=50")).json()["rows"]["edited"][0]["url"],
        "https://a.example/051"
    );
}
