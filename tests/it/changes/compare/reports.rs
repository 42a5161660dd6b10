//! Diffs and reports.

use super::*;

#[test]
fn a_diff_shows_the_article_and_apart_from_it_all_other_text() {
    let place = Place::new();
    let after = html(page(&STORY.replace("4.2", "6.9 \u{1b}[2J"), "Bargains"));
    let [a, b] = put_cases(
        &place,
        &[becomes("edited", after), ("edited", vec![file("image/png", "1")], vec![file("image/png", "2")])],
    );
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    let arguments = |row: usize| ["diff", text(&rows[row]["before"]), text(&rows[row]["after"])];
    let diff = place.json(&arguments(0));
    assert_eq!(
        [changed(&diff["article"], "removed"), changed(&diff["other"], "added")]
            .map(|it| it.trim().to_owned()),
        ["4.2", "Bargains"]
    );
    assert!(
        changed(&diff["article"], "added").starts_with("6.9")
            && diff["removed_words"] == 1
            && diff["verdict"] == "edited"
    );
    let shown = place.run(&arguments(0)).exits(0).text();
    assert!(
        shown.contains("will cost [-4.2-]{+6.9")
            && shown.contains("[-Offers-]{+Bargains+}")
            && !shown.contains('\u{1b}'),
        "{shown}"
    );
    assert!(place.run(&arguments(1)).exits(0).text().contains("no words to compare"));
    place.run(&["diff", &a, &b]).exits(2).says("whole crawl");
}

#[test]
fn a_diff_shows_text_in_drawings_and_says_when_a_page_has_none() {
    let place = Place::new();
    let chart = |figure| html(page(&format!("{STORY}<svg><text>{figure}</text></svg>"), "x"));
    let shell = |script| html(format!("<div id=app></div><script src={script}></script>"));
    let cases = [
        ("furniture", vec![chart("12")], vec![chart("13")]),
        ("edited", vec![shell("a.js")], vec![shell("b.js")]),
    ];
    let [a, b] = put_cases(&place, &cases);
    let rows = place.rows(&["compare", &a, &b, "--list"]);
    let diff = place.json(&["diff", text(&rows[0]["before"]), text(&rows[0]["after"])]);
    assert_eq!(changed(&diff["other"], "added"), "13\n");
    assert!(rows[1]["verdict"] == "edited" && text(&rows[1]["reason"]).contains("no text"), "{}", rows[1]);
}

#[test]
fn reports_put_the_largest_edit_first_and_keep_page_text_as_text() {
    let place = Place::new();
    let hostile = "&lt;script&gt;alert(1)&lt;/script&gt; &lt;img src=x onerror=alert(2)&gt;";
    let pages = |date, stories: [&str; 3]| -> Vec<u8> {
        let urls = ["https://a.example/small", "https://a.example/<b>large", "=cmd|a:b"];
        urls.iter()
            .zip(stories)
            .flat_map(|(url, story)| answer(url, date, "", 200, HTML, page(story, "x").as_bytes()))
            .collect()
    };
    let a = place.put("a.warc", pages(DATE, [STORY; 3]));
    let b =
        place.put("b.warc", pages(LATER, [&STORY.replace("4.2", "5"), &format!("{STORY} {hostile}"), STORY]));

    let sum = place.json(&["compare", &a, &b, "-o", "report.HTML"]);
    assert_eq!(sum["largest_edits"][0]["url"], "https://a.example/<b>large");
    let report = String::from_utf8(place.read("report.HTML")).unwrap();
    assert!(report.find("large</bdi>").unwrap() < report.find("small</bdi>").unwrap());
    assert!(report.contains("<svg") && report.contains("<del>4.2") && report.contains("alert(1)"));
    assert!(["<script", "<img", "<b>", "href=\"http", "url("].iter().all(|markup| !report.contains(markup)));
    let limited = place.run(&["compare", &a, &b, "--format", "html", "--limit", "1"]).exits(0).text();
    assert!(
        limited.contains("large</bdi>")
            && !limited.contains("small</bdi>")
            && limited.contains("The first 1 are shown")
    );

    let table = place.run(&["compare", &a, &b, "--format", "csv"]).exits(0).stdout;
    let rows: Vec<_> = csv::Reader::from_reader(&table[..]).records().map(Result::unwrap).collect();
    assert!(rows.len() == 3 && rows.iter().any(|row| (&row[0], &row[1]) == ("'=cmd|a:b", "identical")));
    assert_eq!(place.run(&["compare", &a, &b, "--only", "Edited,gone"]).exits(0).text().lines().count(), 2);
    for format in ["csv", "html", "table"] {
        assert_eq!(place.rows(&["compare", &a, &b, "--format", format]).len(), 3);
    }
    assert_eq!(place.json(&["compare", &a, &b, "--format", "csv", "-o", "rows"])["urls"], 3);
    assert_eq!(place.read("rows"), table);
    place.json(&["compare", &a, &b, "-o", "rows.jsonl"]);
    assert_eq!(place.read("rows.jsonl"), place.run(&["compare", &a, &b, "--list", "--json"]).stdout);
}
