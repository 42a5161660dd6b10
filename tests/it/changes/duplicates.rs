//! Copies and near copies.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::history::from_another_crawler;
use crate::support::archives::*;
use crate::support::command::{Place, text};

#[test]
fn copies_under_several_urls_are_grouped_with_the_bytes_saved() {
    let place = Place::new();
    let (story, film) = (|menu| page("The same story.", menu), noise(1, 5000));
    let input = [
        response("https://a.example/story", HTML, story("x")),
        response("https://b.example/story", HTML, story("y")),
        response("https://a.example/film", "", &film),
        response("https://b.example/film", "", &film),
        response("https://c.example/film", "", &film),
        // One URL twice is no duplicate, and neither are errors or empty bodies.
        answer("https://a.example/film", "2024-05-01", "", 200, "", &film),
        answer("https://a.example/1", DATE, "", 404, "", b"no"),
        answer("https://a.example/2", DATE, "", 404, "", b"no"),
        response("https://a.example/3", "", ""),
        response("https://a.example/4", "", ""),
        crawl("c.example", 2),
    ];
    let root = place.put("a.warc", input.concat());
    let found = place.json(&["duplicates", &root]);
    let figures =
        |of: &Value| json!(["duplicates", "bytes_saved", "redundant_bytes"].map(|field| &of[field]));
    assert_eq!(figures(&found["groups"][0]), json!([2, 10_000, 10_000]));
    assert_eq!(figures(&found["groups"][1]), json!([1, 0, story("y").len()]));
    assert_eq!(
        json!([found["documents"], found["duplicates"], found["across_urls"], found["across_crawlers"]]),
        json!([4, 3, 2, 0])
    );
    assert_eq!(found, place.json(&["duplicates"]));
    assert_eq!(place.json(&["duplicates", "--ledger"])["duplicates"], 3);
    assert!(place.run(&["duplicates"]).exits(0).text().contains("https://c.example/film"));
    assert_eq!(
        place.json(&["duplicates", &place.put("b.warc", crawl("d.example", 2)), "--near"])["groups"],
        json!([])
    );
}

#[test]
fn a_node_without_content_counts_what_two_crawlers_both_captured() {
    let (validator, library) = (Place::new(), Place::new());
    for (place, format) in [(&validator, "ledger"), (&library, "car")] {
        from_another_crawler(place, &crawl("a.example", 5), format);
        from_another_crawler(place, &[crawl("a.example", 3), crawl("b.example", 4)].concat(), format);
        let found = place.json(&["duplicates"]);
        assert_eq!(
            json!([found["documents"], found["duplicates"], found["across_crawlers"], found["across_urls"]]),
            json!([9, 3, 3, 0])
        );
        assert_eq!(found["groups"][0]["copies"][0]["url"].is_null(), format == "ledger");
        assert_eq!(
            [&found, &found["groups"][0]].map(|it| it["bytes_saved"].is_null()),
            [format == "ledger"; 2]
        );
        assert_eq!(place.run(&["duplicates"]).exits(0).text().contains("saved"), format == "car");
    }
    assert!(
        validator.json(&["stats"])["crawls"] == 0
            && validator.json(&["duplicates"])["ledger_only_crawls"] == 2
    );
}

#[test]
fn near_copies_are_those_of_exact_jaccard() {
    // Families of six: a text of 300 words, and copies with more and more of them replaced.
    let words = |seed, count: usize| {
        Vec::from_iter(
            noise(seed, 2 * count).chunks(2).map(|it| format!("w{}", u16::from_le_bytes([it[0], it[1]]))),
        )
    };
    let member = |number: u64| {
        let mut text = words(number / 6 + 1, 300);
        for (word, at) in words(1000 + number, [0, 1, 3, 5, 8, 20][number as usize % 6])
            .into_iter()
            .zip(noise(5000 + number, 20))
        {
            text[usize::from(at)] = word;
        }
        text
    };
    let texts: Vec<_> = (0..240).map(member).collect();
    let url = |number| format!("https://a.example/{number:03}");
    let input = texts.iter().enumerate().flat_map(|(number, it)| {
        response(&url(number), HTML, format!("<article><p>{}.</article>", it.join(" ")))
    });
    let place = Place::new();
    place.put("a.warc", Vec::from_iter(input));
    let runs: Vec<HashSet<String>> =
        texts.iter().map(|it| it.windows(5).map(|run| run.join(" ")).collect()).collect();
    let jaccard = |(a, b): (usize, usize)| {
        let shared = runs[a].intersection(&runs[b]).count();
        shared as f64 / (runs[a].len() + runs[b].len() - shared) as f64
    };
    // Texts of different families share no run of five random words.
    let related: Vec<_> = (0..240).flat_map(|a| (a + 1..a / 6 * 6 + 6).map(move |b| (a, b))).collect();
    for least in [0.5, 0.8, 0.9] {
        let truth: BTreeSet<_> = related
            .iter()
            .filter(|pair| jaccard(**pair) >= least)
            .map(|(a, b)| BTreeSet::from([url(*a), url(*b)]))
            .collect();
        let answer = place.json(&["duplicates", "--near", "--similarity", &least.to_string()]);
        let pairs = answer["near"].as_array().unwrap();
        let urls =
            |pair: &Value| BTreeSet::from([0, 1].map(|side| text(&pair["copies"][side]["url"]).to_owned()));
        let found: BTreeSet<_> = pairs.iter().map(urls).collect();
        assert!(truth.len() > 50 && truth.len() < related.len() && found.is_subset(&truth), "{least}");
        assert!(
            found.len() * 100 >= truth.len() * 98 && answer["near_pairs"] == found.len(),
            "{} of {}",
            found.len(),
            truth.len()
        );
        assert!(pairs.is_sorted_by(|a, b| a["similarity"].as_f64() >= b["similarity"].as_f64()));
    }
    place.run(&["duplicates", "--near", "--similarity", "80"]).exits(2).says("such as 0.8");
}

#[test]
fn a_crowd_of_near_copies_is_not_measured_pair_by_pair() {
    let place = Place::new();
    let common = String::from_iter((0..100).map(|number| format!("word{number} ")));
    let copy = |number| {
        response(
            &format!("https://a.example/{number}"),
            "Content-Type: text/plain\r\n",
            format!("{common} {number}"),
        )
    };
    place.put("a.warc", Vec::from_iter((0..250).flat_map(copy)));
    let answer =
        place.run(&["duplicates", "--near", "--json"]).exits(0).says("not every pair is listed").json();
    assert!((250..250 * 249 / 2).contains(&answer["near_pairs"].as_u64().unwrap()));
}
