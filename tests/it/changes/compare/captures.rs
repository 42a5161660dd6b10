//! Which captures are compared, from crawls, collections or the ledger.

use super::*;

#[test]
fn the_latest_good_capture_stands_for_a_url_and_each_post_meets_its_like() {
    let edited = || html(page("Nothing was decided, and the members went home to think it over.", "x"));
    let post = |sent, got| Got { asked: Some(("POST", "", sent)), ..file("application/json", got) };
    expect(&[
        ("identical", vec![edited(), article()], vec![article()]),
        ("edited", vec![article()], vec![article(), edited()]),
        ("identical", vec![article()], vec![article(), status(503, "")]),
        ("identical", vec![article()], vec![article(), status(302, "Location: /03\r\n")]),
        ("gone", vec![article()], vec![article(), status(404, "")]),
        (
            "identical",
            vec![post("q=1", "1"), post("q=2", "2")],
            vec![post("q=2", "2"), post("q=1", "1"), post("q=3", "3")],
        ),
        ("edited", vec![post("q=1", "1"), post("q=2", "2")], vec![post("q=2", "two"), post("q=1", "1")]),
        ("variant", vec![post("q=1", "1")], vec![post("q=2", "2")]),
    ]);
}

#[test]
fn captures_that_share_a_time_hide_no_edit() {
    let at_once = |answers: [Got; 2]| Vec::from(answers.map(|got| Got { second: Some(0), ..got }));
    let redirect = || status(302, "Location: /consent\r\n");
    let mut cases = vec![
        ("identical", at_once([redirect(), article()]), vec![article()]),
        ("identical", at_once([redirect(), article()]), at_once([article(), redirect()])),
        ("edited", at_once([redirect(), article()]), at_once([costing(9), redirect()])),
        ("gone", vec![article()], at_once([article(), Got { status: 404, ..article() }])),
    ];
    // Ties are stored in the order of their hashes, so several versions are needed to meet both orders.
    for millions in 1..7 {
        let both = || at_once([article(), costing(millions)]);
        cases.extend([
            ("edited", vec![article()], both()),
            ("edited", both(), vec![article()]),
            ("identical", both(), both()),
        ]);
    }
    expect(&cases);
    expect_from_ledger(&cases);
}

#[test]
fn a_page_that_comes_back_is_compared_with_what_was_last_served() {
    let errors = (0..20).map(|number| Got { status: 403, ..costing(number) });
    let cases = [
        ("edited", vec![article(), status(403, "")], vec![costing(9)]),
        ("edited", vec![article(), status(302, "Location: /login\r\n")], vec![costing(9)]),
        ("edited", [article()].into_iter().chain(errors).collect(), vec![costing(99)]),
        ("identical", vec![costing(9), article(), status(404, "")], vec![article()]),
        ("identical", vec![article(), status(404, "")], vec![status(404, "")]),
    ];
    expect(&cases);
    expect_from_ledger(&cases);
}

#[test]
fn a_revisit_is_judged_by_its_original_wherever_that_is() {
    let place = Place::new();
    let (old, new) =
        (page(STORY, "x"), page("It will be free, since a gift to the town is to pay for all of it.", "x"));
    let served = |url, date, body: &String| {
        answer(url, date, &payload_digest(body.as_bytes()), 200, HTML, body.as_bytes())
    };
    let a = place.put(
        "a.warc",
        [served("https://a.example/1", DATE, &old), served("https://a.example/2", DATE, &old)].concat(),
    );
    let b = place.put(
        "b.warc",
        [
            revisit("https://a.example/1", LATER, old.as_bytes()),
            revisit("https://a.example/2", LATER, new.as_bytes()),
        ]
        .concat(),
    );
    let verdicts = || {
        json!(Vec::from_iter(place.rows(&["compare", &a, &b, "--list"]).iter().map(|row| &row["verdict"])))
    };
    assert_eq!(verdicts(), json!(["identical", "unknown"]));
    place.put("between.warc", served("https://a.example/2", "2024-04-01T00:00:00Z", &new));
    assert_eq!(verdicts(), json!(["identical", "edited"]));
}

#[test]
fn collections_compare_by_name() {
    let place = Place::new();
    let put = |name, input: Vec<u8>| place.json(&["put", place.write("a.warc", input), "--collection", name]);
    put("spring", crawl("a.example", 3));
    put("spring", crawl("b.example", 2));
    put("summer", answer("https://a.example/00001", LATER, "", 404, "", b""));
    put("summer", crawl("a.example", 4));
    let counts = &place.json(&["compare", "spring", "summer"])["counts"];
    assert_eq!(
        json!(["identical", "gone", "new", "absent", "edited"].map(|verdict| &counts[verdict])),
        json!([2, 1, 1, 2, 0])
    );
    place.run(&["compare", "spring", "winter"]).exits(2).says("winter");
}

#[test]
fn a_node_without_content_compares_from_the_ledger() {
    let (crawler, validator) = (Place::new(), Place::new());
    let labelled = |got, language| Got { headers: format!("{HTML}Content-Language: {language}\r\n"), ..got };
    let translated = || labelled(html(hungarian("Igen.")), "hu");
    let cases = [
        becomes("unchanged", article()),
        becomes("unchanged", html(page(STORY, "Summer offers"))),
        becomes("edited", html(page(&STORY.replace("4.2", "4.3"), "Offers"))),
        becomes("gone", status(404, "")),
        becomes("moved", status(301, "Location: /\r\n")),
        becomes("walled", status(403, "")),
        ("edited", vec![labelled(article(), "en")], vec![labelled(costing(9), "en-GB")]),
        (
            "edited",
            vec![labelled(article(), "en")],
            vec![labelled(article(), "en"), labelled(costing(9), "de")],
        ),
        ("unchanged", vec![labelled(article(), "en")], vec![labelled(article(), "en-GB")]),
        (
            "unchanged",
            vec![labelled(article(), "en"), translated()],
            vec![translated(), labelled(article(), "en")],
        ),
        ("unchanged", vec![article()], vec![article(), status(503, "")]),
        ("absent", vec![article()], vec![]),
        ("new", vec![], vec![article()]),
    ];
    let [a, b] = put_cases(&crawler, &cases);
    for root in [&a, &b] {
        let car = crawler.run(&["export", root, "--format", "ledger", "-o", "-"]).exits(0).stdout;
        assert!(!String::from_utf8_lossy(&car).contains("example"));
        assert_eq!(
            validator.run_with_input(&["import", "-", "--json"], &car).exits(0).json()["commits"],
            json!([root])
        );
    }
    validator.json(&["gc"]);
    validator.run(&["ls", &a]).exits(1);
    validator.run(&["compare", &a, &b]).exits(1).says("name it with --chain");
    let chain = crawler.json(&["id"])["chain"].clone();
    let rows = validator.rows(&["compare", &a, &b, "--chain", text(&chain), "--list"]);
    assert_eq!(rows, crawler.rows(&["compare", &a, &b, "--ledger", "--list"]));
    for (number, (verdict, ..)) in cases.iter().enumerate() {
        let hash = warchain_formats::urlkey::hash(&format!("https://a.example/{number:02}")).to_string();
        assert_eq!(rows.iter().find(|row| row["url_hash"] == hash).unwrap()["verdict"], *verdict, "{number}");
    }
}
