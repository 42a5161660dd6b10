//! Staging two crawls and checking the verdicts on them.

mod captures;
mod reports;
mod verdicts;
mod walls;

use serde_json::{Value, json};

use crate::support::archives::*;
use crate::support::command::{Place, text};

pub const LATER: &str = "2024-06-01T10:00:00Z";
const STORY: &str = "The work will cost 4.2 million, and is to be paid for from the roads budget.";

pub fn hungarian(story: &str) -> String {
    format!(
        "<!DOCTYPE html><html lang=hu><title>Hídszavazás</title><article><h1>Hídszavazás</h1><p>A városi tanács kedd \
         este döntött a régi híd jövőjéről, amely a tavaszi árvíz óta zárva van a forgalom elől.</p><p>{story}</p>\
         <p>A munka várhatóan ősszel kezdődik, és az új átkelő megnyitásáig félóránként komp közlekedik.</p></article>"
    )
}

fn notice(title: &str, main: &str) -> String {
    format!(
        "<!DOCTYPE html><html lang=en><title>{title}</title><nav><a href=/>Home</a></nav><main>{main}</main>"
    )
}

/// One answer to a URL that is not yet named.
#[derive(Clone)]
struct Got {
    status: u16,
    headers: String,
    body: Vec<u8>,
    fields: &'static str,
    asked: Option<(&'static str, &'static str, &'static str)>,
    /// When it was captured, if not a second after the answer before it.
    second: Option<usize>,
}

fn html(body: impl Into<Vec<u8>>) -> Got {
    Got { status: 200, headers: HTML.into(), body: body.into(), fields: "", asked: None, second: None }
}

fn article() -> Got {
    html(page(STORY, "Offers"))
}

fn status(status: u16, headers: &str) -> Got {
    Got { status, headers: format!("{HTML}{headers}"), ..html(format!("<h1>{status}</h1>")) }
}

fn file(media_type: &str, body: &str) -> Got {
    Got { headers: format!("Content-Type: {media_type}\r\n"), ..html(body) }
}

type Case = (&'static str, Vec<Got>, Vec<Got>);

/// Puts each case under a URL of its own, later answers at later times, and returns both roots.
fn put_cases(place: &Place, cases: &[Case]) -> [String; 2] {
    [("2024-03-01", false), ("2024-06-01", true)].map(|(day, is_after)| {
        let mut input = response("https://z.example/", "", "steady");
        for (number, (_, before, after)) in cases.iter().enumerate() {
            let url = format!("https://a.example/{number:02}");
            for (second, got) in if is_after { after } else { before }.iter().enumerate() {
                let date = format!("{day}T10:00:{:02}Z", got.second.unwrap_or(second));
                input.extend(
                    got.asked
                        .iter()
                        .flat_map(|(method, headers, sent)| request(&url, &date, method, headers, sent)),
                );
                input.extend(answer(&url, &date, got.fields, got.status, &got.headers, &got.body));
            }
        }
        place.put("crawl.warc", input)
    })
}

#[track_caller]
fn expect(cases: &[Case]) {
    let place = Place::new();
    let [a, b] = put_cases(&place, cases);
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    assert_eq!(rows.len(), cases.len() + 1);
    let wrong = rows.iter().zip(cases).filter(|(row, (verdict, ..))| row["verdict"] != *verdict);
    let wrong = wrong.map(|(row, (verdict, ..))| {
        format!("{}: {} ({}), not {verdict}", row["url"], row["verdict"], row["reason"])
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
    for (verdict, count) in place.json(&["compare", &a, &b])["counts"].as_object().unwrap() {
        assert_eq!(*count, rows.iter().filter(|row| row["verdict"] == *verdict).count(), "{verdict}");
    }
}

/// As `expect`, from the ledger alone, which calls the harmless ones `unchanged`.
#[track_caller]
fn expect_from_ledger(cases: &[Case]) {
    let place = Place::new();
    let [a, b] = put_cases(&place, cases);
    let rows = place.rows(&["compare", &a, &b, "--ledger", "--list"]);
    for (number, (verdict, ..)) in cases.iter().enumerate() {
        let hash = warchain_formats::urlkey::hash(&format!("https://a.example/{number:02}")).to_string();
        let verdict = if matches!(*verdict, "identical" | "furniture") { "unchanged" } else { verdict };
        assert_eq!(rows.iter().find(|row| row["url_hash"] == hash).unwrap()["verdict"], verdict, "{number}");
    }
}

fn costing(millions: usize) -> Got {
    html(page(&STORY.replace("4.2", &millions.to_string()), "Offers"))
}

fn becomes(verdict: &'static str, after: Got) -> Case {
    (verdict, vec![article()], vec![after])
}

pub fn changed(passages: &Value, change: &str) -> String {
    let segments = passages.as_array().unwrap().iter().flat_map(|passage| passage.as_array().unwrap());
    segments.filter(|segment| segment["change"] == change).map(|segment| text(&segment["text"])).collect()
}
