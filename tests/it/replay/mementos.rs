//! The TimeGate, the choice of a memento, and what its headers say.

use super::*;
use crate::support::command::text;

const URL: &str = "https://news.example/story";

fn versions() -> Vec<Vec<u8>> {
    let version = |year| {
        answer(URL, &format!("{year}-03-01T10:00:00Z"), "", 200, HTML, format!("<p>of {year}").as_bytes())
    };
    [2020, 2022, 2024].map(version).into()
}

#[test]
fn the_timegate_leads_to_the_nearest_memento_whose_proof_verifies() {
    let (place, _serving, reader) = replaying(&versions());
    let (base, gate) = (format!("http://{}/web", reader.authority), format!("/web/{URL}"));
    let answer = reader.with("Accept-Datetime", "Tue, 01 Jun 2021 00:00:00 GMT").get(&gate).is(302);
    assert_eq!(answer.header("location"), format!("{base}/20220301100000/{URL}"));
    assert!(
        answer.header("vary").contains("accept-datetime") && answer.header("memento-datetime").is_empty()
    );
    assert!(answer.header("link").contains(&format!("<{URL}>; rel=\"original\"")));
    reader.follow(&gate).has("of 2024");

    let memento = reader.get(reader.local(answer.header("location"))).is(200).has("of 2022");
    assert_eq!(memento.header("memento-datetime"), "Tue, 01 Mar 2022 10:00:00 GMT");
    assert!(!memento.header("vary").contains("accept-datetime"));
    let (link, cid) = (memento.header("link"), memento.header("warchain-capture"));
    let target =
        |relation| link.split_once(&format!(">; rel=\"{relation}\"")).unwrap().0.rsplit_once('<').unwrap().1;
    assert_eq!([target("original"), target("cite-as")], [URL, &format!("ipfs://{cid}")]);
    assert_eq!(
        [target("timegate"), target("timemap")],
        [format!("{base}/{URL}"), format!("{base}/timemap/link/{URL}")]
    );

    place.write("proof", reader.get(reader.local(target("describedby"))).is(200).body);
    place.write("body", reader.get(&format!("/web/20220301100000id_/{URL}")).is(200).body);
    let chain = place.json(&["id"])["chain"].clone();
    let verified = place.json(&["verify", "--proof", "proof", "--chain", text(&chain), "--file", "body"]);
    assert_eq!((text(&verified["cid"]), &verified["content_checked"]), (cid, &true.into()));
    let status = reader.get(&format!("/_warchain/status/web/{cid}")).json();
    assert_eq!(
        (&status["verified"], text(&status["proof"])),
        (&true.into(), "Unaltered, on one validator's word")
    );
}

#[test]
fn a_page_is_redirected_to_its_own_time_and_a_part_is_told_when_it_is_far_off() {
    let (_place, _serving, reader) = replaying(&versions());
    for spelling in [
        "2020/news.example/story",
        "20200301/HTTP:/www.News.example/story/",
        "20200301100001/https://news.example/story",
    ] {
        assert!(
            reader
                .get(&format!("/web/{spelling}"))
                .is(302)
                .header("location")
                .ends_with(&format!("/web/20200301100000/{URL}"))
        );
    }
    assert_eq!(reader.get(&format!("/web/20200320im_/{URL}")).is(200).header("warchain-caveat"), "");
    assert_eq!(reader.get(&format!("/web/20200420im_/{URL}")).is(200).header("warchain-caveat"), "far-off");
}

#[test]
fn a_collection_shows_only_its_own_captures_and_an_unpinned_crawl_none() {
    let (place, records) = (Place::new(), versions());
    place.json(&["put", place.write("old.warc", &records[0]), "--collection", "régi"]);
    let serving = place.serve(&[]);
    let (new, reader) = (place.put("new.warc", &records[2]), serving.reader());
    reader.follow(&format!("/r%C3%A9gi/{URL}")).has("of 2020").has("data-collection=\"/r%C3%A9gi\"");
    reader.follow(&format!("/{new}/2019/{URL}")).has("of 2024");
    reader.follow(&format!("/web/{URL}")).has("of 2024");
    reader.get(&format!("/other/{URL}")).fails(404, "no collection");
    place.json(&["pin", "rm", &new]);
    reader.follow(&format!("/web/{URL}")).has("of 2020");
    assert_eq!(reader.get(&format!("/web/cdx?url={URL}")).text().lines().count(), 1);
}

#[test]
fn statuses_and_redirects_are_the_originals_and_stay_in_the_archive() {
    let moved =
        |url, to: &str| answer(url, DATE, "", 301, &format!("Location: {to}\r\nSet-Cookie: a=b\r\n"), b"");
    let (_place, _serving, reader) = replaying(&[
        moved("http://a.example/old", "../new?x#part"),
        moved("http://a.example/secure", "https://a.example/secure"),
        response("https://a.example/secure", HTML, "safe"),
        moved("http://a.example/loop", "https://a.example/loop"),
        answer("http://a.example/gone", DATE, "", 410, HTML, b"gone"),
        answer("http://a.example/empty", DATE, "", 204, HTML, b""),
    ]);
    for modifier in ["", "im_", "id_"] {
        let answer = reader.get(&format!("/web/{STAMP}{modifier}/http://a.example/old")).is(301);
        assert_eq!(
            reader.local(answer.header("location")),
            format!("/web/{STAMP}{modifier}/http://a.example/new?x#part")
        );
        assert_eq!([answer.header("set-cookie"), answer.header("x-archive-orig-set-cookie")], ["", "a=b"]);
    }
    reader.get(&format!("/web/{STAMP}/https://a.example/secure")).is(200).has("safe");
    reader.get(&format!("/web/{STAMP}/http://a.example/loop")).is(301);
    reader.get(&format!("/web/{STAMP}/https://a.example/loop")).is(404);
    reader.get(&format!("/web/{STAMP}/http://a.example/gone")).is(410).has("gone");
    assert!(reader.get(&format!("/web/{STAMP}/http://a.example/empty")).is(204).body.is_empty());
}

#[test]
fn a_revisit_has_its_own_time_and_its_originals_body() {
    let body = b"<p>first seen";
    let (_place, _serving, reader) = replaying(&[
        answer("https://a.example/first", "2020-01-01T00:00:00Z", &payload_digest(body), 200, HTML, body),
        revisit("https://a.example/again", DATE, body),
        revisit("https://a.example/first", DATE, b"lost"),
    ]);
    let again = reader.get(&format!("/web/{STAMP}/https://a.example/again")).is(200).has("first seen");
    assert_eq!(again.header("memento-datetime"), "Fri, 01 Mar 2024 10:00:00 GMT");
    assert!(reader.get("/web/https://a.example/first").header("location").contains("/20200101000000/"));
}

#[test]
fn each_post_gets_its_own_answer() {
    let url = "https://a.example/api";
    let post =
        |sent: &str, got: &str| [request(url, DATE, "POST", "", sent), response(url, "", got)].concat();
    let (_place, _serving, reader) = replaying(&[
        post("page=1", "one"),
        post("page=2&_=1700000000000", "two"),
        post(r#"{"a":1,"b":2}"#, "json"),
        exchange(url, "2024-03-02T00:00:00Z", "", "", "got"),
        exchange("https://a.example/feed?v=1&_=1700000000000", DATE, "", "", "feed"),
    ]);
    let target = format!("/web/{STAMP}oe_/{url}");
    for (sent, got, caveat) in [
        ("page=1", "one", ""),
        ("_=1800000000000&page=2", "two", "approximate"),
        (r#"{"b": 2, "a": 1}"#, "json", "approximate"),
    ] {
        let answer = reader.post(&target, sent).is(200);
        assert_eq!((&*answer.text(), answer.header("warchain-caveat")), (got, caveat));
    }
    reader.post(&target, "page=3").fails(404, "by POST with this body");
    assert_eq!(reader.get(&target).text(), "got");
    reader.get(&format!("/web/{STAMP}oe_/https://a.example/feed?v=1&_=1900000000000")).has("feed");
    reader.get(&format!("/web/{STAMP}oe_/https://a.example/feed?v=2&_=1700000000000")).is(404);

    let map = reader.get(&format!("/web/timemap/json/{url}")).json();
    let listed = map["mementos"]["list"].as_array().unwrap();
    assert_eq!(listed.len(), 4);
    for memento in listed {
        assert_eq!(
            reader.get(reader.local(text(&memento["uri"]))).header("warchain-capture"),
            memento["cid"]
        );
    }
}

#[test]
fn a_request_from_the_root_of_a_page_is_sent_into_the_archive() {
    let (_place, _serving, reader) = replaying(&versions());
    let page = reader.with("Referer", &format!("http://{}/web/{STAMP}~fr/{URL}", reader.authority));
    for path in ["/img/a.png?v=1", "/web/app.js", "/"] {
        assert_eq!(
            page.get(path).is(307).header("location"),
            format!("/web/{STAMP}oe_~fr/https://news.example{path}")
        );
    }
    reader.get("/img/a.png").fails(404, "no collection");
}

#[test]
fn odd_dates_and_urls_get_a_clear_400_and_stay_text() {
    let hostile = "https://a.example/\"><script>alert(1)</script>";
    let (_place, _serving, reader) =
        replaying(&[response(hostile, &format!("{HTML}Link: <x>\r\nBad Name: x\r\n"), "<a href=x>")]);
    for (target, cause) in [
        ("/web/20241301/https://a.example/", "not a timestamp"),
        ("/web/2024-03-01/https://a.example/", "not a timestamp"),
        ("/web/2024zz_/https://a.example/", "modifiers"),
        ("/web/2024/", "no host"),
        ("/web/2024/https://a%20b/", "not a URL"),
        ("/web/2024/http://[bad/", "IPv6"),
        ("/web/2024/https://a.example:99999/", "port"),
        ("/web/cdx?url=a.example&filter=stauts:200", "none of the fields"),
        ("/web/cdx?url=a.example&fl=timestmap", "none of the fields"),
        ("/web/timemap/xml/https://a.example/", "link, json, cdxj"),
        ("/web/cdx", "url is missing"),
        ("/web/cdx?url=a.example&from=yesterday", "not a timestamp"),
        ("/web/cdx?url=a.example&limit=-1", "limit"),
        ("/web/cdx?url=a.example&filter=~url:(", "pattern"),
        ("/web/cdx?url=a.example&matchtype=host", "not a parameter"),
    ] {
        reader.get(target).fails(400, cause);
    }
    reader.with("Accept-Datetime", "soon").get("/web/https://a.example/").fails(400, "Accept-Datetime");
    let escaped = "https://a.example/%22%3E%3Cscript%3Ealert(1)%3C/script%3E";
    let page = reader.get(&format!("/web/{STAMP}/{escaped}")).is(200);
    assert!(
        !page.text().contains("<script>alert") && page.header("link").starts_with(&format!("<{escaped}>"))
    );
    let missing = reader.with("Accept", "text/html").get("/web/2024/https://a.example/'&amp;").is(404);
    assert!(missing.text().contains("Not in this archive") && !missing.text().contains("'&amp;"));
}

#[test]
fn neither_origin_offers_what_the_other_does() {
    let (place, serving, reader) = replaying(&versions());
    reader.owning(&place).get("/api/v1/id").is(404);
    serving.client().get(&format!("/web/{STAMP}/{URL}")).is(404);
    let target = format!("/web/{STAMP}/{URL}");
    reader.with("Host", "rebound.example").get(&target).fails(403, "does not answer");
    reader.with("Service-Worker", "script").get(&target).fails(403, "service workers");
    let policy = |modifier| {
        reader.get(&format!("/web/{STAMP}{modifier}/{URL}")).header("content-security-policy").to_owned()
    };
    assert!(policy("").starts_with("default-src 'self' ") && policy("").contains("allow-scripts"));
    assert!(policy("id_").contains("; sandbox") && !policy("id_").contains("allow-scripts"));
}

#[test]
fn behind_a_proxy_links_name_the_public_urls() {
    let place = Place::new();
    place.put("a.warc", versions().concat());
    place.configure("http_url = 'https://a.example'\nreplay_url = 'https://a.example/'");
    place.run(&["serve", "--listen", crate::support::server::LOOPBACK]).exits(2).says("must differ");
    let serving =
        place.configure("http_url = 'https://a.example'\nreplay_url = 'https://replay.example'").serve(&[]);
    let reader = serving.reader().with("Host", "replay.example");
    assert_eq!(
        reader.get(&format!("/web/{URL}")).header("location"),
        format!("https://replay.example/web/{STAMP}/{URL}")
    );
    reader.get(&format!("/web/{STAMP}/{URL}")).has("data-interface=\"https://a.example\"");
    assert!(
        serving
            .client()
            .get("/")
            .header("content-security-policy")
            .contains("frame-src https://replay.example;")
    );
}
