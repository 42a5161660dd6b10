//! Sites that demand cookies, and sites whose cookies stick.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::support::client::Client;

const LANGUAGES: &str = "ar bg bn ca cs da de el es eu fa fi fr ga gl gu he hi hr hu id it ja ko mr ms nl no pl pt ro ru sk sr \
                         sv ta te th tr uk ur vi zh cy sw is kn";
const STORIES: usize = 40;

/// How a site remembers a choice of language.
#[derive(Clone, Copy, Debug)]
enum Switch {
    /// `?lang=kn` sets `lang=kn`.
    Query,
    /// `/go/46` sets `p=46`, and redirects to a neutral page.
    Redirect,
    /// `/46/` sets `p=46`, and no page declares its language.
    Undeclared,
    /// `/go/46` notes it in the session, and redirects to a neutral page.
    Session,
    /// `/kn/` notes it in the session, and no page declares its language.
    Folder,
}

fn polyglot(switch: Switch) -> Site {
    let (languages, sessions) = (Vec::from_iter(LANGUAGES.split_whitespace()), Mutex::new(HashMap::new()));
    assert_eq!(languages.len(), 47);
    Site::new(move |hit| {
        let switches = Vec::from_iter((0..).zip(&languages).map(|(number, code)| match switch {
            Switch::Query => format!("/?lang={code}"),
            Switch::Undeclared => format!("/{number}/"),
            Switch::Folder => format!("/{code}/"),
            _ => format!("/go/{number}"),
        }));
        let (chosen, mut sessions) =
            (switches.iter().position(|it| *it == hit.path), sessions.lock().unwrap());
        let session =
            hit.cookie("s").map_or_else(|| format!("{:024x}", 0xabc0_0000 + sessions.len()), str::to_owned);
        let remembered = match switch {
            Switch::Query => hit.cookie("lang").and_then(|code| languages.iter().position(|it| *it == code)),
            Switch::Session | Switch::Folder => sessions.get(&session).copied().flatten(),
            _ => hit.cookie("p").map(|number| number.parse().unwrap()),
        };
        sessions.insert(session.clone(), chosen.or(remembered));
        let mut headers = format!("Set-Cookie: s={session}; Path=/\r\n");
        match (switch, chosen) {
            (Switch::Session | Switch::Folder, _) | (_, None) => {}
            (Switch::Query, Some(number)) => {
                headers += &format!("Set-Cookie: lang={}; Path=/; Max-Age=31536000\r\n", languages[number])
            }
            (_, Some(number)) => headers += &format!("Set-Cookie: p={number}; Path=/; Max-Age=31536000\r\n"),
        }
        let language = chosen.or(remembered).map_or("en", |number| languages[number]);
        let story = hit.path.strip_prefix("/story/").map_or(0, |it| it.parse::<usize>().unwrap() + 1);
        let onward = (2 * story..STORIES).take(2).map(|number| format!("/story/{number}"));
        let markup = if let Switch::Undeclared | Switch::Folder = switch {
            "<html>".into()
        } else {
            format!("<html lang={language}>")
        };
        match (switch, chosen) {
            (Switch::Redirect | Switch::Session, Some(number)) => {
                redirect(302, &format!("/story/{}", number % STORIES), &headers)
            }
            _ if hit.path.contains('.') => missing(),
            _ => html_with(
                &headers,
                format!("{markup}<p>Written in {language}.</p>{}", links(switches.into_iter().chain(onward))),
            ),
        }
    })
}

fn is_neutral(path: &str) -> bool {
    path.starts_with("/story/") || path == "/"
}

/// The neutral pages that a breadth-first crawl with an ordinary jar gets in the wrong language.
fn wrong_with_a_plain_jar(site: &Site) -> usize {
    let (mut queue, mut seen, mut jar, mut wrong) =
        (VecDeque::from(["/".to_owned()]), vec!["/".to_owned()], HashMap::<String, String>::new(), 0);
    while let Some(path) = queue.pop_front() {
        let sent = Vec::from_iter(jar.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
        let answer = Client::of(&site.url).with("Cookie", &sent).get(&path);
        let set = answer.headers.get("set-cookie").and_then(|line| line.split(';').next()?.split_once('='));
        jar.extend(set.map(|(name, value)| (name.into(), value.into())));
        wrong += usize::from(is_neutral(&path) && !answer.text().contains("Written in en."));
        for link in answer.text().split('"').skip(1).step_by(2).map(str::to_owned) {
            if !seen.contains(&link) {
                seen.push(link.clone());
                queue.push_back(link);
            }
        }
    }
    wrong
}

#[test]
fn among_47_languages_every_neutral_url_is_captured_in_the_default_one() {
    for switch in [Switch::Query, Switch::Redirect, Switch::Undeclared, Switch::Session, Switch::Folder] {
        let (site, place) = (polyglot(switch), Place::new());
        let crawled = crawl(&place, &[&site.url]).exits(0).json();
        let (rows, records) = (captures(&place, &crawled["root"]), warc(&place, &crawled["root"]));
        let responses = records.split("WARC-Type: response").skip(1);
        let path_of =
            |record: &str| record.split_once(&site.url).unwrap().1.lines().next().unwrap().to_owned();
        let neutral = Vec::from_iter(
            responses.filter(|it| is_neutral(&path_of(it))).map(|it| it.contains("Written in en.")),
        );
        assert_eq!((neutral, rows.len()), (vec![true; STORIES + 1], STORIES + 1 + 47), "{switch:?}");
        assert!(records.contains("\r\nCookie: s="));
        if let Switch::Query = switch {
            assert!(body(&place, capture(&rows, "?lang=kn")).contains("Written in kn."));
        }
        let wrong = wrong_with_a_plain_jar(&site);
        println!("{switch:?}: a plain jar gets {wrong} of {} wrong", STORIES + 1);
        assert!(wrong > STORIES / 2);
    }
}

#[test]
fn sites_that_demand_a_cookie_get_it() {
    let gates: [fn(&Hit) -> Vec<u8>; 7] = [
        |_| html_with("Set-Cookie: pass=yes; Path=/\r\n", "<meta http-equiv=refresh content=0>"),
        |hit| match &hit.path[..] {
            "/consent" => html(links(["/a", "/accept"])),
            "/accept" => redirect(302, "/", "Set-Cookie: pass=yes; Path=/\r\n"),
            _ => redirect(302, "/consent", ""),
        },
        |hit| redirect(302, &hit.path, "Set-Cookie: pass=yes; Path=/\r\n"),
        |_| reply(403, "Set-Cookie: pass=yes; Path=/\r\n", "Try again."),
        |hit| {
            if hit.path == "/" {
                html_with("Set-Cookie: pass=yes\r\n", links(["/a"]))
            } else {
                reply(403, "", "")
            }
        },
        |hit| match hit.path.strip_prefix("/gate?to=") {
            Some(back) => redirect(302, back, "Set-Cookie: pass=yes; Path=/\r\n"),
            None => redirect(302, &format!("/gate?to={}", hit.path), ""),
        },
        |hit| match hit.path.strip_prefix("/gate?to=") {
            Some(back) => redirect(302, &format!("/check?to={back}"), "Set-Cookie: pass=yes; Path=/\r\n"),
            None if hit.path.starts_with("/check") => html("Please allow cookies."),
            None => redirect(302, &format!("/gate?to={}", hit.path), ""),
        },
    ];
    for (number, gate) in gates.into_iter().enumerate() {
        let place = Place::new();
        let site = Site::new(move |hit| {
            match (&hit.path[..], hit.cookie("pass"), hit.path.strip_prefix("/check?to=")) {
                ("/robots.txt" | "/sitemap.xml", ..) => missing(),
                (_, Some(_), Some(back)) => redirect(302, back, ""),
                ("/" | "/a" | "/b", Some(_), _) => html(links(["/a", "/b"])),
                _ => gate(hit),
            }
        });
        let crawled = crawl(&place, &[&site.url]).exits(0).json();
        let rows = captures(&place, &crawled["root"]);
        assert_eq!(["/a", "/b"].map(|path| number_of_served(&rows, path)), [1, 1], "gate {number}: {rows:?}");
        assert!(
            warc(&place, &crawled["root"]).contains("\r\nCookie: pass=yes\r\n")
                && crawled["warnings"][0].is_null(),
            "gate {number}: {crawled}"
        );
    }
}

#[test]
fn a_page_that_was_on_its_way_when_consent_was_given_is_fetched_again() {
    let [is_a_asked, is_b_asked] = [(); 2].map(|()| AtomicBool::new(false));
    let site = Site::new(move |hit| match (&hit.path[..], hit.cookie("pass")) {
        ("/robots.txt" | "/sitemap.xml", _) => missing(),
        ("/consent", _) => html(links(["/a", "/accept"])),
        ("/accept", _) => {
            wait_until("/a is on its way", || is_a_asked.load(Relaxed));
            redirect(302, "/", "Set-Cookie: pass=yes; Path=/\r\n")
        }
        (path, Some(_)) => {
            is_b_asked.fetch_or(path == "/b", Relaxed);
            html(links(["/a", "/b"]))
        }
        (path, None) => {
            is_a_asked.fetch_or(path == "/a", Relaxed);
            wait_until("the crawl is past the consent", || path != "/a" || is_b_asked.load(Relaxed));
            redirect(302, "/consent", "")
        }
    });
    let place = Place::new();
    let rows = captures(&place, &crawl(&place, &[&site.url]).exits(0).json()["root"]);
    assert_eq!(["/a", "/b"].map(|path| number_of_served(&rows, path)), [1, 1], "{rows:?}");
}

fn number_of_served(rows: &[Value], path: &str) -> usize {
    rows.iter().filter(|row| text(&row["url"]).ends_with(path) && row["status"] == 200).count()
}

#[test]
fn a_cookie_that_is_named_as_affecting_content_is_not_carried() {
    for (flags, expected) in [(&[][..], "view=wide"), (&["--content-cookie", "view"], "")] {
        let site = Site::new(|hit| {
            if hit.path == "/" { html_with("Set-Cookie: view=wide\r\n", links(["a"])) } else { missing() }
        });
        crawl(&Place::new(), &[&[&site.url[..]], flags].concat()).exits(0);
        assert_eq!(site.hits_of("/a")[0].header("Cookie"), expected);
    }
}

#[test]
fn dates_paths_and_order_are_read_as_rfc_6265_says() {
    let given = [
        "first=0",
        "old=1; Expires=Thursday, 01-Jan-70 00:00:01 GMT",
        "odd=1; expires=2001 12:00:00 apr 15th",
        "bare",
        "foreign=1; Domain=a.example",
        "deep=1; Path=/in",
        "aged=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "first=1",
    ];
    let headers = given.map(|line| format!("Set-Cookie: {line}\r\n")).concat();
    let site = Site::new(
        move |hit| if hit.path == "/" { html_with(&headers, links(["in/page"])) } else { missing() },
    );
    crawl(&Place::new(), &[&site.url]).exits(0);
    assert_eq!(site.hits_of("/in/page")[0].header("Cookie"), "deep=1; first=1; aged=1");
}
