//! Verdicts on real pages, and on a made-up portal whose truth is known.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use serde_json::Value;

use super::compare::{LATER, changed};
use crate::ingest::corpus::{expected, full_path};
use crate::support::archives::*;
use crate::support::command::{Ended, Place, shared, text};

fn shared_json(path: &str) -> Value {
    serde_json::from_slice(&fs::read(shared(path)).unwrap()).unwrap()
}

#[test]
#[ignore = "needs python3 and WARCHAIN_SHARED"]
fn every_url_of_the_portal_gets_its_true_verdict() {
    for seed in ["2", "77"] {
        let place = Place::new();
        let mut generate = Command::new("python3");
        Ended::of(generate.arg(shared("tools/newscorpus.py")).arg(place.path("news")).args([
            "--articles",
            "400",
            "--seed",
            seed,
        ]))
        .exits(0);
        let [a, b] =
            ["news/a", "news/b"].map(|folder| text(&place.json(&["put", folder])["root"]).to_owned());
        let mut found: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for row in place.rows(&["compare", &a, &b, "--list"]) {
            found.entry(text(&row["verdict"]).into()).or_default().insert(text(&row["url"]).into());
        }
        let truth: Value = serde_json::from_slice(&place.read("news/truth.json")).unwrap();
        assert_eq!(found, serde_json::from_value(truth["urls"].clone()).unwrap());
    }
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn real_recaptures_get_their_labels_but_for_one_false_alarm() {
    let (place, labels) = (Place::new(), shared_json("articles/pairs/labels.json"));
    let labels = labels.as_object().unwrap();
    let [a, b] = [(0, DATE), (1, LATER)].map(|(side, date)| {
        let capture =
            |site: &String| answer(&format!("https://{site}/"), date, "", 200, HTML, &recapture(site, side));
        place.put("a.warc", Vec::from_iter(labels.keys().flat_map(capture)))
    });
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    let outcomes = rows.iter().map(|row| {
        (text(&labels[text(&row["url"]).split('/').nth(2).unwrap()]["label"]), text(&row["verdict"]))
    });
    let wrong: Vec<_> = outcomes
        .filter(|it| !matches!(it, ("edited", "edited") | ("article-unchanged", "furniture")))
        .collect();
    assert!(rows.len() == 9 && matches!(wrong[..], [] | [("article-unchanged", "edited")]), "{wrong:?}");
}

fn unpacked(path: &std::path::Path) -> Vec<u8> {
    std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(path).unwrap())).unwrap().into_bytes()
}

fn recapture(site: &str, side: usize) -> Vec<u8> {
    let files = walkdir::WalkDir::new(shared("articles/pairs")).sort_by_file_name().into_iter().flatten();
    let mut ours =
        files.filter(|file| file.file_type().is_file() && file.path().to_str().unwrap().contains(site));
    unpacked(ours.nth(side).unwrap().path())
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn a_real_recrawl_compares_with_its_revisits_as_identical() {
    let place = Place::new();
    let files = expected("ordinary").into_iter().filter(|file| file.path.starts_with("ukwa/BL-"));
    let roots: Vec<_> =
        files.map(|file| text(&place.json(&["put", &full_path(&file)])["root"]).to_owned()).collect();
    let rows = place.rows(&["compare", &roots[0], &roots[1], "--list"]);
    let revisits: Vec<_> =
        place.rows(&["ls", &roots[1]]).into_iter().filter(|row| row["revisit"] == true).collect();
    let verdict = |revisit: &Value| &rows.iter().find(|row| row["url"] == revisit["url"]).unwrap()["verdict"];
    assert_eq!(Vec::from_iter(revisits.iter().map(verdict)), ["identical"; 55]);
}

/// The page with `start` in place of its article's text: of the headline, and then of each paragraph.
/// `None` unless all of that is in headings, paragraphs and list items.
fn with_article(html: &str, start: &[&str]) -> Option<String> {
    let page = warchain_formats::article::extract(html.as_bytes(), Some("utf-8"));
    let (mut changed, mut rest, mut replaced) = (String::new(), html, 0);
    let next_element = |rest: &str| {
        let is_wanted = |(at, _): &(usize, &str)| {
            ["<p>", "<p ", "<h1>", "<h1 ", "<h2", "<h3", "<li>"]
                .iter()
                .any(|tag| rest[*at..].starts_with(tag))
        };
        let at = rest.match_indices('<').find(is_wanted)?.0;
        let name = rest[at + 1..].split([' ', '>', '\n']).next()?;
        let content = at + rest[at..].find('>')? + 1;
        Some(content..content + rest[content..].find(&format!("</{name}>")).unwrap_or(0))
    };
    while let Some(content) = next_element(rest) {
        let read = warchain_formats::article::extract(rest[content.clone()].as_bytes(), Some("utf-8")).text();
        changed += &rest[..content.start];
        let place = if read == page.headline {
            Some(0)
        } else {
            page.paragraphs.iter().position(|it| *it == read).map(|at| at + 1)
        };
        rest = match place.filter(|_| !read.is_empty()) {
            Some(place) => {
                changed += start.get(place).unwrap_or(&"");
                replaced += 1;
                &rest[content.end..]
            }
            None => &rest[content.start..],
        };
    }
    (page.found && replaced > page.paragraphs.len()).then(|| changed + rest)
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn walls_and_retractions_in_real_markup_are_told_apart() {
    let (place, mut before, mut after) = (Place::new(), Vec::new(), Vec::new());
    for name in shared_json("articles/ground-truth.json").as_object().unwrap().keys() {
        let html = String::from_utf8(unpacked(&shared(&format!("articles/html/{name}.html.gz")))).unwrap();
        let page = warchain_formats::article::extract(html.as_bytes(), Some("utf-8"));
        let escaped = [Some(&page.headline), page.paragraphs.first()]
            .map(|text| text.map(|text| text.replace('&', "&amp;").replace('<', "&lt;")).unwrap_or_default());
        let [headline, lead] = escaped.each_ref().map(String::as_str);
        // Each error has words of its own, so that none is known by its many URLs.
        let error = format!("Sorry, we have nothing at {name}.");
        for (kind, start) in [
            ("walled/error", &["Page not found", &error][..]),
            ("walled/paywall", &[headline, lead, "Subscribe to continue reading."]),
            ("edited/retraction", &[headline, "This story is no longer available, as it was wrong."]),
            ("edited/statement", &["Statement", "An earlier version was wrong, and we regret that."]),
            ("edited/cut", &[headline, lead]),
        ] {
            let Some(changed) = with_article(&html, start).filter(|_| page.paragraphs.len() > 2) else {
                continue;
            };
            let url = format!("https://a.example/{kind}/{name}");
            before.extend(response(&url, HTML, &html));
            after.extend(answer(&url, LATER, "", 200, HTML, changed.as_bytes()));
        }
    }
    let rows = place.rows(&["compare", &place.put("a.warc", before), &place.put("b.warc", after), "--list"]);
    for (verdict, least_percent) in [("edited", 100), ("walled", 90)] {
        let planted = Vec::from_iter(rows.iter().filter(|row| text(&row["url"]).contains(verdict)));
        let wrong = planted.iter().filter(|row| row["verdict"] != verdict);
        let wrong = Vec::from_iter(wrong.map(|row| format!("{} {}", text(&row["url"]), row["reason"])));
        let right = planted.len() - wrong.len();
        println!("{right} of {} are {verdict}, and these not: {wrong:#?}", planted.len());
        assert!(planted.len() > 100 && 100 * right >= least_percent * planted.len());
    }
}

/// Up to five copies of a page, each with one word replaced in another of its labelled paragraphs:
/// the first, the last, and some between.
fn with_planted_edits(page: &str, article: &str) -> Vec<String> {
    let lower = page.to_ascii_lowercase();
    let is_inside = |at: usize, open: &str, close: &str| lower[..at].rfind(open) > lower[..at].rfind(close);
    let is_visible = |at: &usize| {
        let hiding = [
            ("<", ">"),
            ("<script", "</script"),
            ("<!--", "-->"),
            ("<title", "</title"),
            ("<textarea", "</textarea"),
        ];
        !hiding.iter().any(|(open, close)| is_inside(*at, open, close))
    };
    let plant = |paragraph: &str| {
        let words: Vec<_> = paragraph.split(' ').collect();
        words.windows(5).skip(words.len() / 3).find_map(|run| {
            let phrase = run.join(" ");
            let mut places = page.match_indices(&phrase).map(|(at, _)| at).filter(is_visible);
            let start = places.next().filter(|_| places.next().is_none())? + run[0].len() + run[1].len() + 2;
            Some(format!("{}zqplantedqz{}", &page[..start], &page[start + run[2].len()..]))
        })
    };
    let paragraphs: Vec<_> = article.lines().filter(|line| line.chars().count() >= 60).collect();
    let chosen: BTreeSet<_> = (0..5).map(|step| paragraphs.len().saturating_sub(1) * step / 4).collect();
    chosen.into_iter().filter_map(|at| plant(paragraphs.get(at)?)).collect()
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn one_word_edits_in_real_articles_are_edited_and_diff_shows_all() {
    let (place, mut before, mut after) = (Place::new(), Vec::new(), Vec::new());
    for (name, labelled) in shared_json("articles/ground-truth.json").as_object().unwrap() {
        let page = String::from_utf8(unpacked(&shared(&format!("articles/html/{name}.html.gz")))).unwrap();
        for (number, edited) in with_planted_edits(&page, text(&labelled["articleBody"])).iter().enumerate() {
            let url = format!("https://a.example/{name}/{number}");
            before.extend(response(&url, HTML, &page));
            after.extend(answer(&url, LATER, "", 200, HTML, edited.as_bytes()));
        }
    }
    let rows = place.rows(&["compare", &place.put("a.warc", before), &place.put("b.warc", after), "--list"]);
    let edited = rows.iter().filter(|row| row["verdict"] == "edited").count();
    println!("{edited} of {} planted edits are edited", rows.len());
    assert!(rows.len() > 300 && edited * 100 >= rows.len() * 98, "{edited} of {}", rows.len());
    for row in &rows {
        let diff = place.json(&["diff", text(&row["before"]), text(&row["after"])]);
        assert!(
            ["article", "other"].iter().any(|part| changed(&diff[part], "added").contains("zqplantedqz")),
            "{}",
            row["url"]
        );
    }
}
