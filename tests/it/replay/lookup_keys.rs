//! The keys that captures are looked up by, and the session ids that they leave out.

use std::collections::BTreeSet;

use warchain_formats::urlkey::{lookup_key, sessionless_key};

use super::*;
use crate::access::reveals;
use crate::ingest::corpus::{expected, full_path};
use crate::ingest::other_tools::tool;
use crate::support::command::{in_project, text};

const PLAIN: &str = "Content-Type: text/plain\r\n";

/// 32 characters.
fn id(number: u64) -> String {
    hex::encode(noise(number + 1, 16))
}

/// Other archives take the end of its parameter's name for `sid`, so all stories have one lookup key.
fn story(number: u64) -> String {
    format!("https://a.example/story?newsid={}", id(number))
}

fn stories(numbers: std::ops::Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(|number| response(&story(number), PLAIN, format!("Story {number}."))).collect()
}

fn at(url: &str) -> String {
    format!("/web/{STAMP}id_/{url}")
}

#[test]
fn keys_are_those_of_other_archives() {
    for (url, key) in [
        ("http://a.example/p?PHPSESSID={}&b=1", "example,a)/p?b=1"),
        ("http://a.example/p?b=1&sid={}", "example,a)/p?&b=1"),
        ("http://a.example/p?sid=17", "example,a)/p?sid=17"),
        ("http://a.example/p?CFID=1&CFTOKEN=2", "example,a)/p"),
        ("http://a.example/(S(abcdefghijklmnopqrstuvwx))/p.aspx", "example,a)/p.aspx"),
        ("http://a.example/%252541%2520b/", "example,a)/a%20b"),
        ("http://BÜCHER.example/../a", "example,xn--bcher-kva)/../a"),
        ("http://😀ß.example/", "example,xn--ss-mo82a)/"),
        ("http://0177.1:8080", "1,0,0,127:8080)/"),
        ("https://[::1]/", "::1)/"),
        ("http://a.example:99999/", "example,a:99999)/"),
    ] {
        assert_eq!(lookup_key(&url.replace("{}", &id(0))), key);
    }
    assert_eq!(lookup_key(&format!("http://a.example/%{}41", "25".repeat(1 << 20))), "example,a)/a");
    for (path, without) in [
        (";jsessionid=1", ""),
        ("b/;jsessionid=1.node2?c", "b?c"),
        ("(S(1))/", ""),
        ("b;v=2?PHPSESSID=1&sid=2", "b;v=2?sid=2"),
        ("b?PHPSESSID=1;topic=2&a=1", "b?a=1&topic=2"),
        ("b?sid={}&CFID=1&CFTOKEN=2", "b"),
        ("b?cfid=1&newsid={}", "b?cfid=1&newsid={}"),
    ] {
        let [url, key] = [format!("http://a.example/{path}"), format!("example,a)/{without}")];
        assert_eq!(sessionless_key(&url.replace("{}", &id(0))), key.replace("{}", &id(0)));
    }
}

/// Returns for how many of the URLs Python has a key.
fn compare_with_python(urls: &[String]) -> usize {
    let (place, script) = (Place::new(), in_project("tests/clients/surt_keys.py"));
    let file = place.write("urls.json", serde_json::to_vec(urls).unwrap());
    let keys = tool(&place, "python3", &[script.to_str().unwrap(), file]).exits(0).stdout;
    let keys: Vec<Option<String>> = serde_json::from_slice(&keys).unwrap();
    assert_eq!(keys.len(), urls.len());
    let pairs =
        Vec::from_iter(urls.iter().zip(keys).filter_map(|(url, key)| Some((url, lookup_key(url), key?))));
    let differing = Vec::from_iter(pairs.iter().filter(|(_, ours, theirs)| ours != theirs));
    assert!(differing.is_empty(), "{} differ: {:#?}", differing.len(), &differing[..differing.len().min(20)]);
    println!("{} of {} URLs have a key in Python, and the same here", pairs.len(), urls.len());
    pairs.len()
}

#[test]
#[ignore = "needs python3 with surt"]
fn generated_urls_get_the_keys_of_pythons_surt() {
    let hosts = "a|B|.|.|..|www.|www2.|1|0|017|256|4294967297|.1|.0.1|é|É|ß|。|😀|\u{ad}|א|%41|%2e|%c3|%c3%a9|-|@|:|:80|:443|:0|[::1]|xn--";
    let rest = format!(
        "/|/|/|//|.|..|/../|/./|a|B|?|?|&|&|=|#|;|%|%25|%2541|%2f|%3f|%26|%23|%e9|é| |\t|+|x.aspx|sid={0}|PHPSESSID={0}|\
         jsessionid={0}|ASPSESSIONIDabcdEFGH={1}|cfid=1&cftoken=2|cfid=|&cftoken=|/(S({1}))/|/({1})/|/(a({1})f({1}))/",
        id(1),
        "aBcD".repeat(6)
    );
    let starts = [
        "http://",
        "http://",
        "https://",
        "HTTP://",
        "ftp://",
        "dns:",
        "urn:x:",
        "",
        "http:///",
        "http://https://",
    ];
    let pick = |words: &str, dice: &[u8]| {
        let words = Vec::from_iter(words.split('|'));
        let count = usize::from(dice[0]) % dice.len();
        String::from_iter(dice[1..=count].iter().map(|die| words[usize::from(*die) % words.len()]))
    };
    let url = |dice: &[u8]| {
        let host = if dice[1].is_multiple_of(2) { "a.example".into() } else { pick(hosts, &dice[2..8]) };
        let mark = ["", "/", "/", "/p?"][usize::from(dice[8]) % 4];
        format!("{}{host}{mark}{}", starts[usize::from(dice[0]) % starts.len()], pick(&rest, &dice[9..]))
    };
    assert!(compare_with_python(&Vec::from_iter(noise(7, 20 * 50_000).chunks(20).map(url))) > 40_000);
}

#[test]
#[ignore = "needs python3 with surt, and WARCHAIN_SHARED"]
fn the_urls_of_the_public_files_get_the_keys_of_pythons_surt() {
    let place = Place::new();
    let paths =
        Vec::from_iter(["ordinary", "irregular"].into_iter().flat_map(expected).map(|it| full_path(&it)));
    let arguments = Vec::from_iter(["put", "--json"].into_iter().chain(paths.iter().map(String::as_str)));
    let stored = place.run(&arguments).json();
    let rows = place.rows(&["ls", text(&stored["root"])]);
    let urls = BTreeSet::from_iter(rows.iter().map(|row| text(&row["url"]).to_owned()));
    assert!(compare_with_python(&Vec::from_iter(urls)) > 500);
}

#[test]
fn a_link_with_another_session_id_or_none_leads_to_its_page() {
    let forms = [
        ("/quay.jsp;jsessionid={}", "/quay.jsp", 32),
        ("/ferry.do;jsessionid={}.node1?day=2", "/ferry.do?day=2", 20),
        ("/tides.php?port=1&PHPSESSID={}", "/tides.php?port=1", 26),
        ("/boats.php?PHPSESSID={}&port=1", "/boats.php?port=1", 32),
        ("/forum?topic=1&sid={}", "/forum?topic=1", 32),
        ("/(S({}))/shop.aspx", "/shop.aspx", 24),
    ];
    let url = |form: &str, number, length: usize| {
        format!("https://a.example{}", form.replace("{}", &id(number)[..length]))
    };
    let mut records = Vec::from(forms.map(|(form, _, length)| response(&url(form, 0, length), PLAIN, form)));
    records.push(response("https://a.example/plain", PLAIN, "Plain."));
    records.push(response("https://a.example/news?sid=17", PLAIN, "Story 17."));
    let (_place, _server, reader) = replaying(&records);
    for (form, bare, length) in forms {
        assert_eq!(reader.get(&at(&url(form, 0, length))).is(200).header("warchain-caveat"), "");
        for link in [url(form, 1, length), url(bare, 1, length)] {
            let page = reader.get(&at(&link)).is(200);
            assert_eq!(
                (page.text().as_str(), page.header("warchain-caveat")),
                (form, "approximate"),
                "{link}"
            );
        }
    }
    reader.get(&at("https://a.example/plain;jsessionid=1A")).is(200).has("Plain.");
    for other in ["/ferry.do;jsessionid=1?day=3", "/tides.php?port=2&PHPSESSID=1", "/news?sid=18"] {
        reader.get(&at(&format!("https://a.example{other}"))).is(404);
    }
    let listed = reader.get(&format!("/web/cdx?url=a.example/boats.php%3FPHPSESSID={}%26port=1", id(2)));
    assert!(listed.text().starts_with("example,a)/boats.php?port=1 "));
}

#[test]
fn pages_that_share_a_lookup_key_are_each_replayed_found_and_withheld_by_themselves() {
    let (place, server, reader) = replaying(&stories(0..30));
    let count = |target: String| reader.get(&target).is(200).text().lines().count();
    let listed = || count(format!("/web/cdx?url={}", story(0)));
    assert_eq!((listed(), count(format!("/web/timemap/cdxj/{}", story(0)))), (30, 1));
    for number in [0, 29] {
        let story = story(number);
        for link in [story.clone(), story.replace("https://", "http://www."), story + "&utm_source=letter"] {
            assert_eq!(reader.get(&at(&link)).is(200).text(), format!("Story {number}."));
        }
    }
    reader.get(&at(&story(40))).is(404);
    let found = server.client().get("/api/v1/search?url=a.example/story%3Fnewsid&limit=7").is(200).json();
    assert!(found["urls"].as_array().unwrap().len() == 7 && found["next"].is_string(), "{found}");

    assert_eq!(place.json(&["access", "block", &story(1)])["captures"], 1);
    // A rule also meets the captures that come after it, and an address that has none.
    for number in [30, 32] {
        place.json(&["access", "block", &story(number)]);
    }
    place.put("later.warc", stories(30..32).concat());
    place.json(&["access", "erase", &story(3), "--yes"]);
    for (number, status) in [(1, 451), (2, 200), (3, 410), (30, 451), (31, 200), (32, 451)] {
        reader.get(&at(&story(number))).is(status);
        let grounds = server.client().get(&format!("/api/v1/withheld?url={}", story(number))).is(200).json();
        assert_eq!(grounds["withheld"].as_array().unwrap().len(), usize::from(status != 200), "{number}");
    }
    assert_eq!(listed(), 29);
}

#[test]
fn a_timemap_has_every_session_unless_the_id_may_name_a_page() {
    let forms = ["quay;jsessionid=", "tides?PHPSESSID=", "read?sid="];
    let url = |form: &str, number| format!("https://a.example/{form}{}", id(number));
    let records = forms.map(|form| [0, 1].map(|number| response(&url(form, number), PLAIN, id(number))));
    let (_place, _server, reader) = replaying(&records.concat());
    for (form, counts) in forms.into_iter().zip([[2, 2], [2, 2], [1, 2]]) {
        let count = |number| {
            reader.get(&format!("/web/timemap/cdxj/{}", url(form, number))).is(200).text().lines().count()
        };
        assert_eq!([count(0), count(2)], counts, "{form}");
    }
}

#[test]
fn no_other_session_stands_in_for_a_refused_one_and_an_excluded_one_seems_never_held() {
    let url = |number| format!("https://a.example/read?sid={}", id(number));
    let records = Vec::from_iter((0..3).map(|number| response(&url(number), PLAIN, id(number))));
    let (place, server, reader) = replaying(&records);
    let grounds = || server.client().get(&format!("/api/v1/withheld?url={}", url(9))).is(200).json();
    place.json(&["access", "exclude", &url(1)]);
    for excluded_or_never_held in [1, 9] {
        let shown = reader.get(&at(&url(excluded_or_never_held))).is(200);
        assert!(shown.header("warchain-caveat") == "approximate" && shown.text() != id(1));
    }
    for with_a_capture_or_none in [2, 8] {
        place.json(&["access", "block", &url(with_a_capture_or_none)]);
        reader.get(&at(&url(with_a_capture_or_none))).is(451);
    }
    assert_eq!(reader.get(&at(&url(9))).is(200).text(), id(0));
    assert_eq!(grounds()["withheld"], serde_json::json!([]));
    place.json(&["access", "block", &url(0)]);
    assert_eq!(grounds()["withheld"][0]["captures"], 2);
}

#[test]
fn a_rule_goes_by_the_surt_and_not_by_the_lookup_key() {
    let place = Place::new();
    let session = format!("https://a.example/p?PHPSESSID={}&page=1", id(0));
    let urls = [
        &session[..],
        "https://a.example/p?page=1",
        "https://a.example/100%2525/a",
        "http://[::1]/a",
        "https://a.example/open/../../q",
    ];
    let root = place.put("a.warc", urls.map(|url| response(url, PLAIN, url)).concat());
    for (target, covered) in [
        ("https://a.example/p?page=1&PHPSESSID=", 0),
        ("https://a.example/100%2525", 2),
        ("http://[::1]/", 3),
        ("https://a.example/q", 4),
    ] {
        assert_eq!(place.json(&["access", "block", target])["captures"], 1, "{target}");
        for _ in 0..2 {
            let shown = place.rows(&["ls", &root]);
            assert!(
                shown.len() == urls.len() - 1 && shown.iter().all(|it| it["url"] != urls[covered]),
                "{target}"
            );
            std::fs::remove_dir_all(place.path("repo/index")).unwrap();
        }
        place.json(&["access", "rm", target]);
    }
}

#[test]
fn an_exported_index_has_the_body_of_a_post_unless_that_holds_a_credential() {
    let post = |path: &str, headers: &str, body: &str| {
        let (url, form) =
            (format!("https://a.example/{path}"), "Content-Type: application/x-www-form-urlencoded\r\n");
        [request(&url, DATE, "POST", &format!("{form}{headers}"), body), response(&url, PLAIN, path)].concat()
    };
    let place = Place::new();
    let posts = [
        post("enter", "", "user=ann&password=hunter2hunter2"),
        post("file", "Transfer-Encoding: chunked\r\n", "2\r\nq=\r\n4\r\npier\r\n0\r\n\r\n"),
        post("find", "Authorization: Bearer tokentokentoken17\r\n", "q=Old+Ferry"),
    ];
    let root = place.put("a.warc", posts.concat());
    let own = place.run(&["export", &root, "--format", "cdxj", "-o", "-"]).exits(0).text();
    let server = place.serve(&[]);
    let exported =
        |format: &str| server.client().get(&format!("/api/v1/export/{root}?format={format}")).is(200);
    for index in [own, exported("cdxj").text()] {
        assert_eq!(
            Vec::from_iter(index.lines().map(|line| line.split(' ').next().unwrap())),
            [
                "example,a)/enter?__wb_method=post",
                "example,a)/file?__wb_method=post&q=pier",
                "example,a)/find?__wb_method=post&q=old%20ferry"
            ]
        );
        assert!(index.contains(r#""requestBody":"q=Old Ferry""#), "{index}");
        assert!(!index.contains("hunter2") && !index.contains("tokentoken"), "{index}");
    }
    assert!(!reveals(&exported("wacz").body, "hunter2"));
}
