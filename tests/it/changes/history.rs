//! One URL over time and across crawlers, and what a crawler can skip.

use serde_json::{Value, json};

use super::compare::hungarian;
use crate::support::archives::*;
use crate::support::command::{Place, text};

const URL: &str = "https://a.example/bridge";

fn visit(date: &str, status: u16, body: &str) -> Vec<u8> {
    answer(URL, date, &payload_digest(body.as_bytes()), status, HTML, body.as_bytes())
}

pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// Has another crawler put `input`, and brings that here in `format`. Returns that crawler's identity.
pub fn from_another_crawler(place: &Place, input: &[u8], format: &str) -> Value {
    let other = Place::new();
    let car = other
        .run(&["export", &other.put("other.warc", input), "--format", format, "-o", "-"])
        .exits(0)
        .stdout;
    place.run_with_input(&["import", "-"], &car).exits(0);
    other.json(&["id"])
}

#[test]
fn a_history_gives_every_version_with_its_crawler_and_commit() {
    let place = Place::new();
    let (first, second) = (page("It costs four million.", "x"), page("It costs nine million.", "x"));
    place.put("late.warc", [visit("2024-05-01", 200, &first), visit("2024-06-01", 404, "")].concat());
    let early = [
        visit("2024-01-01", 200, &first),
        visit("2024-02-01", 200, &page("It costs four million.", "y")),
        visit("2024-02-15", 200, &hungarian("Igen.")),
        visit("2024-03-01", 200, &second),
        visit("2024-03-15", 503, ""),
        revisit(URL, "2024-04-01", second.as_bytes()),
    ];
    place.put("early.warc", early.concat());
    place.put("again.warc", &early[0]);

    let history = place.json(&["history", "HTTPS://A.example:443/bridge#top"]);
    let captures = &history["captures"];
    assert_eq!(
        column(captures, "verdict"),
        json!(["new", "furniture", "variant", "edited", "walled", "identical", "edited", "gone"])
    );
    assert_eq!(column(captures, "version"), json!([1, 1, 2, 3, null, 3, 1, 4]));
    assert_eq!(column(captures, "height"), json!([2, 2, 2, 2, 2, 2, 1, 1]));
    assert_eq!(
        (&captures[3]["previous"], &captures[3]["crawler"]),
        (&captures[1]["cid"], &place.json(&["id"])["key"])
    );
    assert_eq!((&history["versions"], &history["disagreements"]), (&json!(4), &json!([])));
    assert!(place.run(&["history", URL]).exits(0).text().contains("4 versions in 8 captures"));
    place.run(&["history", "http://www.a.example/bridge/"]).exits(1).says(&format!("but {URL} has"));
    place.run(&["history", "a.example/bridge"]).exits(2).says("not a whole URL");
}

#[test]
fn an_edit_made_behind_an_error_or_a_redirect_is_in_the_history() {
    let (first, second) = (page("It costs four million.", "x"), page("It costs nine million.", "x"));
    let answers = [(200, &*first), (403, ""), (302, ""), (200, &second), (404, ""), (200, &second)];
    let visits =
        (1..).zip(answers).flat_map(|(day, (status, body))| visit(&format!("2024-01-0{day}"), status, body));
    let visits = Vec::from_iter(visits);
    for (format, last) in [("car", "identical"), ("ledger", "unchanged")] {
        let place = Place::new();
        from_another_crawler(&place, &visits, format);
        let captures = &place.json(&["history", URL])["captures"];
        assert_eq!(column(captures, "verdict"), json!(["new", "walled", "moved", "edited", "gone", last]));
        assert_eq!(captures[3]["previous"], captures[0]["cid"]);
    }
}

#[test]
fn from_the_ledger_a_new_language_is_an_edit_once_and_then_a_form_of_its_own() {
    let place = Place::new();
    let visits = (1..).zip(["en", "de", "en", "de"]).flat_map(|(day, language)| {
        let headers = format!("Content-Language: {language}\r\n");
        answer(URL, &format!("2024-01-0{day}"), "", 200, &headers, language.as_bytes())
    });
    from_another_crawler(&place, &Vec::from_iter(visits), "ledger");
    let captures = &place.json(&["history", URL])["captures"];
    assert_eq!(column(captures, "verdict"), json!(["new", "edited", "unchanged", "unchanged"]));
}

#[test]
fn crawlers_disagree_only_on_the_article_and_at_about_the_same_time() {
    let story = |cost: &str, menu| page(&format!("It costs {cost} million."), menu);
    for format in ["car", "ledger"] {
        let place = Place::new();
        let days = ["2024-01-01", "2024-02-01", "2024-03-01"];
        place.put(
            "own.warc",
            days.map(|day| visit(&format!("{day}T10:00:00Z"), 200, &story("four", "x"))).concat(),
        );
        let theirs = [
            visit("2024-01-01T10:05:00Z", 200, &story("four", "y")),
            visit("2024-02-01T10:05:00Z", 200, &story("nine", "y")),
            visit("2024-03-01T15:00:00Z", 200, &story("nine", "y")),
        ];
        let other = from_another_crawler(&place, &theirs.concat(), format);
        let history = place.json(&["history", URL]);
        let captures = &history["captures"];
        let expected = json!([{
            "captures": [captures[2]["cid"], captures[3]["cid"]],
            "crawlers": [place.json(&["id"])["key"], other["key"]],
            "seconds_apart": 300,
            "verdict": "edited",
        }]);
        assert_eq!(history["disagreements"], expected);
        assert_eq!(
            json!([captures[1]["held"], captures[0]["trusted"], captures[1]["trusted"]]),
            json!([format == "car", true, false])
        );
        let wider = place.json(&["history", URL, "--within", "86400", "--chain", text(&other["chain"])]);
        assert!(
            wider["disagreements"].as_array().unwrap().len() == 2 && wider["captures"][1]["trusted"] == true
        );
        assert!(place.run(&["history", URL]).exits(0).text().contains("disagree, 300 seconds apart"));
    }
}

#[test]
fn seen_tells_who_holds_a_page_and_since_when() {
    let place = Place::new();
    let failed = answer("https://a.example/failed", DATE, "", 503, "", b"");
    place.put("own.warc", [visit("2024-02-01", 200, "a"), visit("2024-03-01", 404, "b"), failed].concat());
    let other = from_another_crawler(&place, &visit("2024-01-01", 200, "a"), "ledger");
    let answer = place.json(&["seen", URL, "https://a.example/failed", "https://a.example/never"]);
    assert_eq!((column(&answer["urls"], "seen"), &answer["held"]), (json!([true, false, false]), &json!(1)));
    let held = &answer["urls"][0];
    assert_eq!(
        json!([held["since"], held["last"], held["status"]]),
        json!(["2024-01-01T00:00:00Z", "2024-03-01T00:00:00Z", 404])
    );
    assert_eq!(column(&held["holders"], "crawler"), json!([other["key"], place.json(&["id"])["key"]]));
    assert_eq!(held["holders"][1]["since"], "2024-02-01T00:00:00Z");
    assert!(
        place
            .run(&["seen", URL])
            .exits(0)
            .text()
            .starts_with(&format!("{URL}\theld\t2024-01-01T00:00:00Z\t"))
    );
}

#[test]
fn seen_filters_a_list_as_people_save_it() {
    let place = Place::new();
    place.put("own.warc", visit("2024-02-01", 200, "a"));
    let list =
        format!("\u{feff}# seeds\r\n  {URL} \r\n\r\n\"https://b.example/\"\r\nHTTPS://A.EXAMPLE/bridge");
    let filtered =
        |flags: &[&str]| place.run_with_input(&[&["seen"], flags].concat(), list.as_bytes()).exits(0).text();
    assert_eq!(filtered(&["--new"]), "https://b.example/\n");
    assert_eq!(filtered(&["--held", "-"]), format!("{URL}\nHTTPS://A.EXAMPLE/bridge\n"));
    assert_eq!(filtered(&["--new", "--since", "2024-02-02"]).lines().count(), 3);
    assert_eq!(
        place.json(&["seen"]),
        json!({"urls": [], "asked": 0, "held": 0, "skipped": 0, "warnings": []})
    );
    let mixed = b"https://b.example/\r\r\nbridge\rhttps://c.example/\xe9\nhttps://d.example/\r";
    let ended =
        place.run_with_input(&["seen", "--new"], mixed).exits(0).says("line 3").says("not a whole URL");
    assert_eq!(ended.says("skipped 2 lines").text(), "https://b.example/\nhttps://d.example/\n");
    let columns = format!("{URL}\tA title\n{URL} A title\n");
    let ended = place.run_with_input(&["seen", "--held"], columns.as_bytes()).exits(0);
    assert_eq!(ended.says("line 2 of standard input: it has a space").text(), format!("{URL}\n"));
    place
        .run_with_input(&["seen"], format!("url,title\n{URL},A\n").as_bytes())
        .exits(2)
        .says("several columns");
    place.run_with_input(&["seen"], b"\nbridge\n").exits(2).says("line 2");
    place.run_with_input(&["seen"], b"\xff\xfeh\0t\0").exits(2).says("UTF-8");
}
