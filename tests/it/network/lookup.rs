//! Hints between real nodes, and lookups in archives that help, refuse or mislead.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;

use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{Serving, wait_until};

const URL: &str = "https://news.example/story";
const LOGIN: &str = "<html><title>Sign in</title><form><input name=user><input type=password></form>";

/// An HTTP server on loopback that counts its requests.
struct Front {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Front {
    /// `answer` gets the server's own URL and the request's target. If it gives nothing, the request hangs.
    fn new(answer: impl Fn(&str, &str) -> Option<Vec<u8>> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (url, requests) = (front.url.clone(), front.requests.clone());
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().flatten().take(100) {
                let head = Vec::from_iter(
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()),
                );
                requests.fetch_add(1, SeqCst);
                match answer(&url, head[0].split(' ').nth(1).unwrap()) {
                    Some(bytes) => _ = stream.write_all(&bytes),
                    None => hanging.push(stream),
                }
            }
        });
        front
    }

    fn timemaps(&self) -> String {
        format!("{}/timemap/", self.url)
    }
}

fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    Some(http(status, &format!("Connection: close\r\n{headers}"), body.as_ref()))
}

fn archive(settings: &str, records: Vec<u8>, peer: Option<&Serving>) -> (Place, Serving) {
    let place = Place::new();
    place.put("a.warc", records);
    let serving =
        place.configure(settings).serve(&Vec::from_iter(peer.iter().flat_map(|it| ["--peer", it.address()])));
    (place, serving)
}

fn story(date: &str) -> Vec<u8> {
    answer(URL, date, "", 200, HTML, page("The vote was close.", "Offers").as_bytes())
}

fn holders(serving: &Serving, url: &str) -> Vec<Value> {
    serving.client().get(&format!("/api/v1/hints?url={url}&at=2024-03-01")).json()["archives"]
        .as_array()
        .unwrap()
        .clone()
}

fn outcomes(looked: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {}", text(&it["name"]), text(&it["outcome"]));
    let mut outcomes = Vec::from_iter(looked["archives"].as_array().unwrap().iter().map(describe));
    outcomes.sort();
    outcomes
}

#[test]
fn past_a_refusal_and_a_login_page_lookup_ends_at_the_useful_copy_and_remembers() {
    let refusing = Front::new(|_, _| reply(403, "", ""));
    let asking = Front::new(|own, target| match target {
        "/login" => reply(200, HTML, LOGIN),
        _ => reply(302, &format!("Location: {own}/login\r\n"), ""),
    });
    let behind = |name, front: &Front| format!("name = '{name}'\nreplay_url = '{}'", front.url);
    // The useful copy is the furthest in time, and its hints reach the reader only by way of the others.
    let (_open, open) = archive("name = 'open'", story("2023-01-01T00:00:00Z"), None);
    let (_closed, closed) = archive(&behind("closed", &refusing), story(DATE), Some(&open));
    let (_gated, gated) = archive(&behind("gated", &asking), story(DATE), Some(&closed));
    let (_walled, walled) = archive("name = 'walled'", response(URL, HTML, LOGIN), Some(&gated));
    let (_other, other) = archive("name = 'other'", crawl("other.example", 1), Some(&walled));
    wait_until("the hints have spread", || holders(&other, URL).len() == 4);

    let (reader, lookup) = (Place::new(), ["lookup", URL, "--at", "2024-03-01"]);
    let first = reader.json(&[&lookup[..], &["--peer", other.address()]].concat());
    assert_eq!(outcomes(&first), ["closed refused", "gated login", "open useful", "walled login"]);
    assert_eq!(first["memento"]["uri"], format!("{}/web/20230101000000/{URL}", text(&open.ready["replay"])));
    assert_eq!(
        Vec::from_iter(first["mementos"].as_array().unwrap().iter().map(|it| &it["archive"])),
        ["open", "walled"]
    );

    drop(other);
    let asked = || [&refusing, &asking].map(|front| front.requests.load(SeqCst));
    let (before, second) = (asked(), reader.json(&lookup));
    assert_eq!(outcomes(&second), ["closed skipped", "gated skipped", "open useful", "walled skipped"]);
    assert_eq!(
        (asked(), &first["hints_cached"], &second["hints_cached"]),
        (before, &false.into(), &true.into())
    );

    drop(open);
    let third = reader.run(&[&lookup[..], &["--json"]].concat()).exits(1).json();
    assert_eq!(outcomes(&third), ["closed refused", "gated login", "open failed", "walled login"]);
}

#[test]
fn hints_follow_what_is_kept_and_export_as_a_mementomap() {
    let (library, serving) = archive(
        "name = 'Library'\nreaders = 'on-site'",
        [story("2020-05-05T12:00:00Z"), story("2021-06-06T12:00:00Z")].concat(),
        None,
    );
    let (_quiet, quiet) = archive("hints = false", story(DATE), Some(&serving));
    wait_until("the hints have come", || !holders(&quiet, URL).is_empty());
    let [hint] = &holders(&quiet, URL)[..] else { panic!("one archive publishes") };
    let fields = ["name", "prefix", "earliest", "latest", "readers"].map(|name| text(&hint[name]));
    assert_eq!(
        fields,
        ["Library", "example,news)/", "2020-05-05T00:00:00Z", "2021-06-06T23:59:59Z", "on-site"]
    );
    assert_eq!((&hint["count"], &hint["covers"], &hint["own"]), (&2.into(), &false.into(), &false.into()));
    serving.reader().follow(serving.reader().local(text(&hint["timegate"]))).has("The vote was close.");

    let root = library.put("b.warc", crawl("later.example", 3));
    wait_until("the new host is told", || holders(&quiet, "later.example").len() == 1);
    assert_eq!(library.json(&["hints", "-o", "map.ukvs"])["hints"], 2);
    let map = String::from_utf8(library.read("map.ukvs")).unwrap();
    assert!(
        map.lines().is_sorted()
            && map.contains("\"type\":\"MementoMap\"")
            && map.contains("\nexample,later)/* 3 {")
    );
    assert_eq!(quiet.client().get(&format!("/api/v1/mementomap?key={}", text(&hint["key"]))).text(), map);
    library.json(&["pin", "rm", &root]);
    wait_until("the host is withdrawn", || holders(&quiet, "later.example").is_empty());
}

#[test]
fn other_archives_replies_are_capped_and_distrusted() {
    let memento = |target: &str, year| {
        format!("<{target}>; rel=\"memento\"; datetime=\"01 Jan {year} 00:00:00 GMT\",\n")
    };
    let ordinary = Front::new(move |_, target| match target {
        "/copy" => reply(
            200,
            &format!("{HTML}Memento-Datetime: Wed, 01 Jan 2020 00:00:00 GMT\r\n"),
            page("Kept.", ""),
        ),
        "/page/2" => reply(
            200,
            "",
            memento("/copy", 2020) + &memento("javascript:alert(1)", 2021) + &memento("/future", 2200),
        ),
        _ => reply(200, "", "</page/2>;rel=timemap, <>; rel=\"timemap\""),
    });
    let silent = Front::new(|_, _| None);
    let endless = Front::new(move |_, target| match target.starts_with("/timemap") {
        true => reply(200, "", String::from_iter((0..200_000).map(|it| memento(&format!("/{it}"), 2001)))),
        false => reply(500, "", ""),
    });
    let lying = Front::new(move |_, _| {
        reply(200, "", format!("<https://else.example/>; rel=original, {}", memento("/x", 2024)))
    });
    // This address is on loopback too, but it is not the archive's.
    let bystander = TcpListener::bind("127.0.0.2:0").unwrap();
    let inside = format!("http://{}/", bystander.local_addr().unwrap());
    let leading = Front::new(move |_, _| reply(200, "", memento(&inside, 2024)));

    let reader = Place::new();
    reader.configure(&format!("archives = ['{}', '{}']", ordinary.timemaps(), silent.timemaps()));
    let named = [&endless, &lying, &leading].map(|front| format!("--archive={}", front.timemaps()));
    let looked = reader.json(&["lookup", URL, "--timeout", "15", &named[0], &named[1], &named[2]]);
    assert_eq!(looked["memento"]["uri"], format!("{}/copy", ordinary.url));
    assert_eq!(
        (looked["mementos"].as_array().unwrap().len(), &looked["archives"][0]["mementos"]),
        (10_000, &1.into())
    );
    for (at, cause) in [(1, "in time"), (3, "of another URL"), (4, "private address")] {
        assert!(text(&looked["archives"][at]["reason"]).contains(cause), "{}", looked["archives"][at]);
    }
    assert!(looked["archives"][2]["mementos"].as_u64().unwrap() < 200_000);
    bystander.set_nonblocking(true).unwrap();
    assert!(bystander.accept().is_err());
    reader.run(&["lookup", URL, "--at", "soon"]).exits(2).says("not a time");
    reader.run(&["lookup", URL, "--archive", "file:///etc"]).exits(2).says("not an http");
}

#[test]
fn a_memento_is_judged_by_its_own_answer_and_not_by_its_listing() {
    let with_mementos = |answer: fn(u32) -> Option<Vec<u8>>| {
        Front::new(move |_, target| match target[1..].parse() {
            Ok(year) => answer(year),
            Err(_) => reply(
                200,
                "",
                String::from_iter(
                    (2020..2025)
                        .map(|it| format!("</{it}>; rel=memento; datetime=\"01 Jan {it} 00:00:00 GMT\",")),
                ),
            ),
        })
    };
    let gate = with_mementos(|_| reply(200, HTML, "Continue with your institution."));
    let drifting = with_mementos(|year| {
        reply(
            if year > 2020 { 503 } else { 200 },
            "Memento-Datetime: Fri, 01 Jan 2010 00:00:00 GMT\r\n",
            "Kept.",
        )
    });
    let looked =
        Place::new().json(&["lookup", URL, "--archive", &gate.timemaps(), "--archive", &drifting.timemaps()]);
    assert_eq!(
        [&looked["archives"][0]["outcome"], &looked["memento"]["time"]],
        ["failed", "2010-01-01T00:00:00Z"]
    );
}

#[test]
fn a_redirect_is_a_copy_only_if_it_leads_to_the_page_itself() {
    let notice = |head: &str| {
        format!(
            "<html>{head}<article><h1>Notice</h1><p>The page that you have asked for was taken off this site in May.</p></article>"
        )
    };
    let at = |path: &str| format!("https://news.example{path}");
    let moved = |path, to: &str| answer(&at(path), DATE, "", 302, &format!("Location: {}\r\n", at(to)), b"");
    let served = |path| response(&at(path), HTML, page("The vote was close.", "Offers"));
    let records = [
        ["/", "/en/index.html", "/town/", "/login", "/not-found", "/2024/old-name", "/slash/"]
            .map(served)
            .concat(),
        moved("/removed", "/"),
        moved("/localised", "/en/index.html?utm_source=old"),
        moved("/twice", "/removed"),
        moved("/town/story", "/town/"),
        moved("/members", "/login?next=/members"),
        moved("/lost", "/not-found"),
        response(&at("/refreshed"), HTML, "<html><meta http-equiv=refresh content='0;url=/'>"),
        response(&at("/scripted"), HTML, "<html><script>window.location.href = '/';</script>"),
        response(&at("/notice"), HTML, notice("<meta http-equiv=refresh content='5;url=/'>")),
        response(
            &at("/timed"),
            HTML,
            notice("<script>setTimeout(() => location.replace('/'), 5000)</script>"),
        ),
        response(&at("/kiosk"), HTML, notice("<meta http-equiv=refresh content='900;url=/'>")),
        response(&at("/button"), HTML, notice("<script>function home() { location = '/' }</script>")),
        response(&at("/called"), HTML, notice("<script>function go() { location = '/' } $(go)</script>")),
        response(&at("/idle"), HTML, notice("<script>setTimeout(() => location = '/login', 18e5)</script>")),
        moved("/old-name", "/2024/old-name"),
        moved("/slash", "/slash/"),
        moved("/index.php", "/"),
        ["/en/index.html?utm_source=old", "/login?next=/members"].map(served).concat(),
    ];
    let (holder, serving) = archive("", records.concat(), None);
    let (reader, timemaps) = (Place::new(), format!("{}/web/timemap/link/", text(&serving.ready["replay"])));
    for (paths, outcome) in [
        (&["/removed", "/localised", "/twice", "/town/story", "/lost", "/refreshed"][..], "lacking"),
        (&["/scripted", "/notice", "/timed", "/called"], "lacking"),
        (&["/old-name", "/slash", "/index.php", "/", "/kiosk", "/button", "/idle"], "useful"),
        (&["/members"], "login"),
    ] {
        for url in paths.iter().map(|path| at(path)) {
            let looked = reader.run(&["lookup", &url, "--archive", &timemaps, "--json"]);
            let looked = looked.exits((outcome != "useful").into()).json();
            assert_eq!(looked["archives"][0]["outcome"], outcome, "{looked}");
            let here = &holder.run(&["lookup", &url, "--json"]).json()["here"];
            assert_eq!(here.is_string(), outcome == "useful", "{url}");
        }
    }
}

#[test]
fn a_redirect_is_a_copy_only_on_a_sign_that_the_page_is_the_same() {
    let fronts = [
        "/?sid=12345",
        "/?siteid=1",
        "/Pages/default.aspx",
        "/web/guest/home",
        "/wiki/Main_Page",
        "/portal/",
        "/eng/",
        "/welcome",
        "/index_en.html",
        "/accueil?missing=/news/2019/story-9",
    ];
    let mut cases = Vec::new();
    for (number, to) in fronts.into_iter().enumerate() {
        cases.extend(
            [format!("/news/2019/story-{number}"), format!("/node/7{number}")].map(|it| (it, to, false)),
        );
    }
    let others = [
        ("/show.php?id=5", "/show.php", false),
        ("/news/pier?sid=12345", "/?sid=12345", false),
        ("/news/ferry-fares-rise-again", "/news/school-gets-new-roof", false),
        ("/story/48211/view", "/portal/view", false),
        ("/story/48212", "/topic/90001", false),
        ("https://blog.news.example/", "/welcome", false),
        ("https://bit.ly/gone", "/portal/", false),
        ("/", "/wiki/Main_Page", true),
        ("/Old_Bridge.html", "/town/old-bridge/", true),
        ("/story.php?id=4711", "/stories/4711", true),
        ("/news/48213-first-words", "/a/48213", true),
        ("/news/bridge-vote-was-close", "/news/bridge-vote-is-very-close", true),
        ("/bridge-vote", "/a/90002", true),
        ("/?p=12", "/news/school-gets-new-roof", true),
        ("https://sho.example/x7Yz", "/a/90002", true),
        ("/declared", "/renamed", true),
    ];
    cases.extend(others.map(|(from, to, is_copy)| (from.to_owned(), to, is_copy)));
    let at = |it: &str| if it.starts_with('/') { format!("https://news.example{it}") } else { it.to_owned() };
    let body = page("The vote was close.", "Offers");
    let declaring = body.replace("<head>", "<head><link rel=canonical href=/declared>");
    let records = cases.iter().flat_map(|(from, to, _)| {
        let moved = answer(&at(from), DATE, "", 302, &format!("Location: {}\r\n", at(to)), b"");
        [moved, response(&at(to), HTML, if *to == "/renamed" { &declaring } else { &body })].concat()
    });
    let (holder, serving) = archive("", Vec::from_iter(records), None);
    let timemaps = format!("{}/web/timemap/link/", text(&serving.ready["replay"]));
    for (from, to, is_copy) in cases {
        let looked = holder.run(&["lookup", &at(&from), "--archive", &timemaps, "--json"]).json();
        let found = (text(&looked["archives"][0]["outcome"]), looked["here"].is_string());
        assert_eq!(found, (if is_copy { "useful" } else { "lacking" }, is_copy), "{from} to {to}: {looked}");
    }
}
