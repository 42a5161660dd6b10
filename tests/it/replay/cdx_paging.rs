//! The CDX API's pages, and what clients of pywb and of the Internet Archive send.

use serde_json::{Value, json};

use super::listings::all_lines;
use super::*;
use crate::ingest::other_tools::tool;
use crate::support::command::{in_project, text};

const SITE: &str = "url=a.example/*";
const WORDS: &str = "output=text&fl=timestamp,url,mime,status";

/// 100 URLs with 6 captures each, of which the last is a revisit. Only the first and the last URL have a 404.
fn site() -> Vec<Vec<u8>> {
    let capture = |number: usize| {
        let (page, year) = (number / 6, 2010 + number % 6);
        let (url, date) = (format!("https://a.example/{page:02}"), format!("{year}-03-01T10:00:00Z"));
        let body = format!("Page {page} in its form {}.", year.min(2014) / 2);
        let status = if page % 99 == 0 && year == 2011 { 404 } else { 200 };
        match year {
            2015 => revisit(&url, &date, body.as_bytes()),
            _ => answer(&url, &date, &payload_digest(body.as_bytes()), status, HTML, body.as_bytes()),
        }
    };
    (0..600).map(capture).collect()
}

fn lines(reader: &Client, target: &str) -> Vec<String> {
    reader.get(target).is(200).text().lines().map(String::from).collect()
}

fn page_count(reader: &Client, target: &str) -> usize {
    reader.get(&format!("{target}&showNumPages=true")).is(200).text().trim().parse().unwrap()
}

#[test]
fn numbered_pages_and_resumed_answers_add_up_to_the_plain_list() {
    let (_place, _server, reader) = replaying(&site());
    for (options, count) in [
        ("from=2010", 600),
        ("sort=reverse", 600),
        ("from=2012&to=2013", 200),
        ("filter=statuscode:[45]..", 2),
        ("filter=!mime:text/.*", 100),
        ("filter=mime:text/.*&resolveRevisits=true", 600),
        ("collapse=urlkey", 100),
        ("collapse=urlkey&sort=reverse", 100),
        ("collapse=digest", 300),
        ("collapse=timestamp:3&filter=status:200", 1),
        ("collapse=digest&collapse=mimetype", 100),
        ("collapseTime=3", 204),
    ] {
        let target = format!("/web/cdx?{SITE}&{WORDS}&{options}");
        let (plain, sized) = (lines(&reader, &target), format!("{target}&pageSize=2"));
        let pages = page_count(&reader, &sized);
        let page = |number| lines(&reader, &format!("{sized}&page={number}"));
        assert!(pages > 2 && page(pages).is_empty(), "{pages}");
        assert_eq!(plain.len(), count, "{options}");
        assert_eq!(Vec::from_iter((0..pages).flat_map(page)), plain, "{options}");
        assert_eq!(all_lines(&reader, &format!("{target}&limit=97")).0, plain, "{options}");
    }
    let counted = reader.get(&format!("/web/cdx?{SITE}&showNumPages=true&output=json")).json();
    assert_eq!(counted, json!({"pages": 1, "pageSize": 50, "blocks": 1}));
    assert_eq!(page_count(&reader, "/web/cdx?url=b.example/*"), 0);
    assert!(lines(&reader, &format!("/web/cdx?{SITE}&page={}&sort=reverse", i64::MAX)).is_empty());
}

#[test]
fn captures_with_session_ids_are_paged_in_the_order_of_their_keys() {
    // By SURT, those with an id would come before all others, in the order of their ids.
    let capture = |number: u64| {
        let id = format!("sid={}&", hex::encode(noise(number + 1, 16)));
        let id = if number.is_multiple_of(3) { "" } else { &id };
        let url = format!("https://a.example/forum?{id}topic={:02}", number / 5);
        response(&url, HTML, number.to_string())
    };
    let (_place, _server, reader) = replaying(&Vec::from_iter((0..300).map(capture)));
    for sort in ["regular", "reverse"] {
        let target = format!("/web/cdx?{SITE}&output=text&fl=urlkey,cid&pageSize=1&sort={sort}");
        let (plain, pages) = (lines(&reader, &target), page_count(&reader, &target));
        let mut keys = Vec::from_iter((0..300).map(|it| format!("example,a)/forum?topic={:02}", it / 5)));
        if sort == "reverse" {
            keys.reverse();
        }
        assert_eq!(Vec::from_iter(plain.iter().map(|line| line.split(' ').next().unwrap())), keys);
        let paged = Vec::from_iter((0..pages).flat_map(|it| lines(&reader, &format!("{target}&page={it}"))));
        assert!(pages > 1 && paged == plain, "{pages}");
        assert_eq!(all_lines(&reader, &format!("{target}&limit=23")).0, plain);
    }
    assert_eq!(lines(&reader, "/web/cdx?url=a.example/forum%3Ftopic=07&closest=2024").len(), 5);
}

#[test]
fn pages_say_nothing_of_excluded_captures() {
    let (all, rest) = (&site()[..360], [&site()[60..240], &site()[300..360]].concat());
    let ((place, _server, reader), (_other, _its_server, never_held)) = (replaying(all), replaying(&rest));
    for start in [0, 4] {
        place.json(&["access", "exclude", &format!("https://a.example/{start}")]);
    }
    let pages = |reader: &Client| {
        let target = format!("/web/cdx?{SITE}&pageSize=1");
        Vec::from_iter(
            (0..page_count(reader, &target)).map(|it| lines(reader, &format!("{target}&page={it}"))),
        )
    };
    assert_eq!((pages(&reader), pages(&reader).concat().len()), (pages(&never_held), 240));
}

#[test]
fn the_internet_archives_path_has_its_formats_and_filters() {
    let (_place, _server, reader) = replaying(&site()[..12]);
    let ask = |options: &str| reader.get(&format!("/cdx/search/cdx?url=a.example/00&{options}")).is(200);
    let first = ask("limit=1&gzip=false").text();
    assert!(first.starts_with("example,a)/00 20100301100000 https://a.example/00 text/html 200 "), "{first}");
    assert_eq!(first.split(' ').count(), 7);
    for (options, years) in [
        ("limit=-2&fastLatest=true", "2014 2015"),
        ("limit=-2&collapse=digest", "2012 2014"),
        ("offset=4", "2014 2015"),
        ("closest=2013&offset=1&limit=1&to=2013", "2012"),
        ("filter=statuscode:4", ""),
        ("filter=4:4..", "2011"),
        ("filter=statuscode:-", "2015"),
        ("filter=~!mimetype:html", "2015"),
        ("filter=.*%20404%20.*", "2011"),
    ] {
        let text = ask(&format!("fl=timestamp&{options}")).text();
        assert_eq!(Vec::from_iter(text.lines().map(|it| &it[..4])).join(" "), years, "{options}");
    }
    let rows = ask("fl=statuscode&output=json&offset=1&limit=1&showResumeKey=true").json();
    assert_eq!(rows.as_array().unwrap()[..3], [json!(["statuscode"]), json!(["404"]), json!([])]);
    let resumed = ask(&format!("fl=timestamp&offset=1&limit=1&resumeKey={}", text(&rows[3][0])));
    assert_eq!(
        (resumed.text().as_str(), ask("from=2020&output=json").json()),
        ("20120301100000\n", json!([]))
    );
    assert_eq!(ask("fl=statuscode&showDupeCount=true&limit=3").text(), "200 0\n404 1\n200 0\n");
    let skips = ask("fl=timestamp&collapse=digest&showSkipCount=true&lastSkipTimestamp=true&limit=1");
    assert_eq!(skips.text(), "20100301100000 1 20110301100000\n");
    for (options, cause) in [
        ("filter=original:(", "pattern"),
        ("collapse=timestamp:x", "FIELD:LENGTH"),
        ("collapse=stamp", "none of the fields"),
        ("page=first", "page"),
        ("limit=-1&sort=reverse", "negative limit"),
    ] {
        reader.get(&format!("/cdx/search/cdx?{SITE}&{options}")).fails(400, cause);
    }
}

#[test]
#[ignore = "needs python3 with cdx_toolkit and wayback"]
fn cdx_toolkit_and_wayback_list_what_a_plain_query_does() {
    let ((place, _server, reader), script) = (replaying(&site()), in_project("tests/clients/cdx_clients.py"));
    let (mut searches, mut expected) = (Vec::new(), Vec::new());
    for (client, options, plain) in [
        ("cdx_toolkit", json!({"pageSize": 2}), "from=2010"),
        // The pages between the first and the last have no such line.
        ("cdx_toolkit", json!({"pageSize": 1, "filter": "status:4.."}), "filter==status:404"),
        ("cdx_toolkit", json!({"pageSize": 1, "from_ts": "2014", "limit": 150}), "from=2014&limit=150"),
        ("wayback", json!({"limit": 70}), "resolveRevisits=true"),
        ("wayback", json!({"limit": 70, "resolve_revisits": false, "offset": 5}), "offset=5"),
        (
            "wayback",
            json!({"limit": 30, "collapse": "urlkey", "filter_field": "!statuscode:[45].."}),
            "to=2010",
        ),
    ] {
        let plain = lines(&reader, &format!("/web/cdx?{SITE}&{WORDS}&{plain}"));
        for path in ["/web/cdx", "/cdx/search/cdx"] {
            searches.push(json!([client, path, "a.example/*", options]));
            expected.push(plain.clone());
        }
    }
    let arguments = [script.to_str().unwrap(), &reader.authority, &json!(searches).to_string()];
    let listed = tool(&place, "python3", &arguments).exits(0).json();
    for (at, (search, plain)) in searches.iter().zip(expected).enumerate() {
        assert!(plain.len() >= 2 && listed[at]["requests"].as_u64() > Some(3), "{search}");
        assert_eq!(listed[at]["lines"], Value::from(plain), "{search}");
    }
}
