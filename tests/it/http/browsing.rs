//! The routes behind the web interface.

use serde_json::json;

use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

#[test]
fn a_search_is_paged_and_the_same_from_the_command() {
    let place = Place::new();
    let later = answer("https://a.example/00001", "2025-01-01T00:00:00Z", "", 404, HTML, b"");
    place
        .put("a.warc", [crawl("a.example", 7), later, response("http://a.example/00001", HTML, "")].concat());
    place.json(&["put", place.write("b.warc", crawl("b.example", 2)), "--collection", "other"]);
    let serving = place.serve(&[]);
    let search = |query: &str| serving.client().get(&format!("/api/v1/search?{query}"));
    let (mut urls, mut page) = (Vec::new(), search("url=a.example&limit=2").json());
    assert_eq!(page, place.json(&["search", "a.example", "--limit", "2"]));
    loop {
        urls.extend(page["urls"].as_array().unwrap().clone());
        let Some(after) = page["next"].as_str() else { break };
        page = search(&format!("url=a.example&limit=2&after={after}")).json();
    }
    let twice = urls.iter().find(|it| it["url"] == "https://a.example/00001").unwrap();
    assert_eq!(
        (urls.len(), &twice["captures"], &twice["first"], &twice["status"]),
        (8, &2.into(), &DATE.into(), &404.into())
    );
    assert_eq!(search("collection=other").json()["urls"].as_array().unwrap().len(), 2);
    search("limit=501").fails(400, "500");
    place.run(&["search", "c.example"]).exits(1);
}

fn put_pages(place: &Place, collection: &str, urls: &[&str]) -> String {
    let warc = Vec::from_iter(urls.iter().flat_map(|url| response(url, HTML, url)));
    text(&place.json(&["put", place.write("pages.warc", warc), "--collection", collection])["root"]).into()
}

fn urls_in(found: &serde_json::Value) -> Vec<String> {
    found["urls"].as_array().unwrap().iter().map(|it| text(&it["url"]).into()).collect()
}

#[test]
fn a_page_is_found_however_its_address_is_pasted() {
    let [folder, inside, beside, story, tracked, foreign] = [
        "https://lab.law.example/projects/",
        "https://lab.law.example/projects/one",
        "https://lab.law.example/projects-old",
        "http://www.news.example/Story?id=7&page=2",
        "https://news.example/shared?fbclid=1&id=8",
        "https://xn--bcher-kva.example/a_(b)",
    ];
    let place = Place::new();
    put_pages(&place, "all", &[folder, inside, beside, story, tracked, foreign]);
    let serving = place.serve(&[]);
    let search = |typed: &str, matching: &str| {
        let query = format!(
            "url={}&match={matching}",
            String::from_iter(typed.bytes().map(|byte| format!("%{byte:02X}")))
        );
        let found = serving.client().get(&format!("/api/v1/search?{query}")).is(200).json();
        assert_eq!(found, place.run(&["search", typed, "--match", matching, "--json"]).json());
        urls_in(&found)
    };
    for (typed, url) in [
        ("https://lab.law.example/projects/", folder),
        ("HTTP://WWW.LAB.LAW.EXAMPLE/Projects/#team", folder),
        ("lab.law.example/projects/?utm_source=", folder),
        ("https://lab.law.example/projects/?utm_source=letter&utm_medium=mail#top", folder),
        (" <https://lab.law.example/projects/>. ", folder),
        ("https://archive.example/web/2024/https://lab.law.example/projects/", folder),
        ("https://lab.law.example/projects/one/", inside),
        ("news.example/story?page=2&gclid=x&id=7", story),
        ("“https://news.example/story?id=7&amp;page=2”", story),
        ("news.example/shared?id=8", tracked),
        ("news.example/shared?id=8&utm_source=x", tracked),
        ("(BÜCHER.example/a_(b))", foreign),
    ] {
        let expected = if url == folder { vec![folder, inside] } else { vec![url] };
        assert_eq!(search(typed, "prefix"), expected, "{typed}");
        assert_eq!(search(typed, "exact"), [url], "{typed}");
    }
    assert_eq!(search("lab.law.example/projects/index.html", "prefix"), [folder]);
    assert_eq!(search("lab.law.example/projects", "prefix"), [folder, beside, inside]);
    assert_eq!(search("news.example/story?id=9", "prefix"), [""; 0]);
    assert_eq!(search("büch", "prefix"), [foreign]);
    let tracked_folder = format!("{folder}?utm_source=x");
    place.run(&["history", &tracked_folder]).exits(1).says(&format!("but {folder} has"));
}

#[test]
fn a_story_whose_id_looks_like_a_session_is_found_among_many() {
    let (place, story) = (Place::new(), |number: u64| format!("https://news.example/read?sid={number:032x}"));
    let one = |number: u64| {
        let date = if number == 7 { "2025-01-01" } else { DATE };
        answer(&story(number), date, "", 200, HTML, b"")
    };
    place.put("stories.warc", Vec::from_iter((0..510).flat_map(one)));
    let typed = story(7).replace("https://", "www.") + "&utm_source=x";
    assert_eq!(urls_in(&place.json(&["search", &typed])), [story(7)]);
}

#[test]
fn a_page_is_found_under_another_visitors_session_id_or_the_start_of_its_own() {
    let [plain, servlet, php, long] = [
        "https://shop.example/about",
        "https://shop.example/cart;jsessionid=A1.node2",
        "https://shop.example/item?PHPSESSID=abc&id=7",
        "https://shop.example/read?sid=0123456789abcdef0123456789abcdef",
    ];
    let place = Place::new();
    put_pages(&place, "all", &[plain, servlet, php, long]);
    let search = |typed: &str, matching: &str| {
        let typed = format!("shop.example/{typed}");
        urls_in(&place.run(&["search", &typed, "--match", matching, "--json"]).json())
    };
    for (typed, url) in [
        ("about;jsessionid=B2", plain),
        ("cart", servlet),
        ("cart;jsessionid=B2?utm_source=x", servlet),
        ("item?id=7&PHPSESSID=def", php),
    ] {
        assert_eq!([search(typed, "prefix"), search(typed, "exact")], [[url], [url]], "{typed}");
    }
    assert_eq!(search("read?sid=0123", "prefix"), [long]);
    assert_eq!(search("item?id=8&PHPSESSID=abc", "prefix"), [""; 0]);
    place.run(&["access", "exclude", servlet]).exits(0);
    assert_eq!(search("cart;jsessionid=B2", "prefix"), [""; 0]);
}

#[test]
fn the_start_of_a_hosts_name_finds_each_host_that_may_be_shown() {
    let place = Place::new();
    let [own, longer, port] =
        ["https://www.town.example/", "https://town.example.at/", "http://town.example:8080/"];
    put_pages(&place, "first", &[own, longer, port, "https://old.town.example/", "http://10.1.2.3/"]);
    let second = put_pages(&place, "second", &["https://tower.example/"]);
    let search =
        |arguments: &[&str]| urls_in(&place.run(&[&["search", "--json"], arguments].concat()).json());
    for typed in ["town", "Town.exa", "https://www.town.", "town.example", "town.example*"] {
        assert_eq!(search(&[typed]), [own, longer, port], "{typed}");
    }
    assert_eq!(search(&["town.example/"]), [own]);
    assert_eq!(search(&["10.1"]), ["http://10.1.2.3/"]);
    assert_eq!(search(&["tow", "--collection", "second"]), ["https://tower.example/"]);

    let (mut listed, mut page) = (Vec::new(), place.json(&["search", "tow", "--limit", "1"]));
    while let Some(after) = page["next"].as_str() {
        listed.extend(urls_in(&page));
        page = place.json(&["search", "tow", "--limit", "1", "--after", after]);
    }
    assert_eq!([listed, urls_in(&page)].concat(), ["https://tower.example/", own, longer, port]);

    place.run(&["access", "exclude", &second]).exits(0);
    assert_eq!(place.run(&["search", "towe"]).exits(1).stderr, "");
    place.run(&["access", "block", longer, "--reason", "a court order"]).exits(0);
    assert_eq!(search(&["tow"]), [own, port]);
    place.run(&["search", longer]).exits(1).says("a court order");
}

#[test]
fn a_file_is_found_as_a_body_or_an_input_and_blocks_are_paged() {
    let (place, warc) =
        (Place::new(), gzip(&response("https://a.example/report", HTML, "<title>Report</title>")));
    let root = place.put("a.warc.gz", &warc);
    (1..3).for_each(|count| _ = place.put("b.warc", crawl("b.example", count)));
    let serving = place.serve(&[]);
    let client = serving.client();
    let found = client.post("/api/v1/find", "<title>Report</title>").json();
    let capture = client.get(&format!("/api/v1/captures/{}", text(&found["captures"][0]["cid"]))).json();
    assert_eq!(
        (&capture["title"], &capture["headers"]),
        (&"Report".into(), &json!([["Content-Type", "text/html; charset=utf-8"]]))
    );
    serving.reader().follow(serving.reader().local(text(&capture["replay"]))).has("<title>Report");
    let by_hash = || client.get(&format!("/api/v1/find?sha256={}", sha256(&warc))).json();
    assert_eq!((text(&by_hash()["files"][0]["crawl"]), &by_hash()["captures"]), (&*root, &json!([])));
    place.json(&["pin", "rm", &root]);
    assert_eq!(by_hash()["files"], json!([]));

    let page = client.get("/api/v1/blocks?limit=2").json();
    let newest = &page["blocks"][0];
    assert_eq!(
        (&newest["height"], &newest["captures"], &newest["proposer"]),
        (&3.into(), &2.into(), &place.json(&["id"])["key"])
    );
    let last = client.get(&format!("/api/v1/blocks?limit=2&before={}", page["next"])).json();
    assert_eq!((&last["blocks"][0]["height"], &last["next"]), (&1.into(), &json!(null)));
}
