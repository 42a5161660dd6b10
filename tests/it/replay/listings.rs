//! TimeMaps and the CDX API.

use super::*;
use crate::support::client::Answer;
use crate::support::command::text;

fn next_page(answer: &Answer) -> Option<&str> {
    Some(answer.header("link").strip_suffix(">; rel=\"next\"")?.rsplit_once('<')?.1)
}

/// The lines of every page.
pub(super) fn all_lines(reader: &Client, target: &str) -> (Vec<String>, usize) {
    let (mut lines, mut pages, mut next) = (Vec::new(), 0, Some(target.to_owned()));
    while let Some(target) = next {
        let page = reader.get(reader.local(&target)).is(200);
        lines.extend(page.text().lines().map(str::to_owned));
        (pages, next) = (pages + 1, next_page(&page).map(str::to_owned));
    }
    (lines, pages)
}

#[test]
fn a_long_timemap_is_paged_and_loses_nothing() {
    let url = "https://a.example/";
    let at = |second: i64| warchain_common::Time((1_700_000_000 + second) * 1_000_000_000).to_string();
    // Three share the second in which the first page would end.
    let records = (0..10_010).map(|it| {
        answer(
            url,
            &at(if (9999..10_002).contains(&it) { 9999 } else { it }),
            "",
            200,
            "",
            it.to_string().as_bytes(),
        )
    });
    let (_place, _serving, reader) = replaying(&Vec::from_iter(records));
    let (lines, pages) = all_lines(&reader, &format!("/web/timemap/link/{url}"));
    let count = |words| lines.iter().filter(|line| line.contains(words)).count();
    assert_eq!(
        (pages, count("memento\""), count("first memento"), count("last memento"), count("rel=\"timemap\"")),
        (2, 10_010, 1, 1, 1)
    );
    let (lines, _) = all_lines(&reader, &format!("/web/timemap/cdxj/{url}"));
    assert!(lines.len() == 10_010 && lines[0].starts_with("example,a)/ 20231114221320 {\"url\": "));
    let first = reader.get(&format!("/web/timemap/json/{url}")).json();
    let second = reader.get(reader.local(text(&first["pages"]["next"]["uri"]))).json();
    assert_eq!(first["mementos"]["first"]["datetime"], at(0));
    assert_eq!(
        (second["mementos"]["list"].as_array().unwrap().len(), &second["mementos"]["last"]["datetime"]),
        (8, &at(10_009).into())
    );
    reader.get("/web/timemap/link/https://b.example/").is(404);
}

#[test]
fn cdx_queries_select_sort_and_page() {
    let one = |url, year, status| answer(url, &format!("{year}-01-01T00:00:00Z"), "", status, HTML, b"x");
    let (place, _serving, reader) = replaying(&[
        one("https://a.example/", 2020, 200),
        one("http://www.a.example/", 2022, 404),
        one("https://a.example/", 2024, 200),
        one("https://a.example/news/1", 2021, 200),
        one("https://a.example/newsletter", 2023, 200),
        one("https://sub.a.example/", 2019, 200),
        one("https://a-b.example/", 2018, 200),
    ]);
    place.put("again.warc", one("https://a.example/", 2020, 200));
    for (query, years) in [
        ("url=a.example", "2020 2022 2024"),
        ("url=a.example/news*", "2021 2023"),
        ("url=a.example/news/&matchType=prefix", "2021"),
        ("url=a.example/x&matchType=host", "2020 2022 2024 2021 2023"),
        ("url=*.a.example", "2020 2022 2024 2021 2023 2019"),
        ("url=a.example&from=2021&to=2022", "2022"),
        ("url=a.example&closest=20230201", "2024 2022 2020"),
        ("url=a.example&sort=reverse", "2024 2022 2020"),
        ("url=a.example&filter=!=status:200", "2022"),
        ("url=a.example/*&filter=~url:.*/news/&filter=mime:html", "2021"),
        ("url=b.example", ""),
    ] {
        let target = format!("/web/cdx?{query}&fl=timestamp&output=text");
        let limited = format!("{target}{}", if query.contains("closest") { "" } else { "&limit=2" });
        for target in [target, limited] {
            assert_eq!(
                Vec::from_iter(all_lines(&reader, &target).0.iter().map(|it| &it[..4])).join(" "),
                years,
                "{target}"
            );
        }
    }
}
