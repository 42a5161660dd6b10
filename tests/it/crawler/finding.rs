//! The addresses that are found in scripts, late images and style sheets, and the count of what is left.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::*;
use crate::support::command::sha256;

fn script(code: impl AsRef<[u8]>) -> Vec<u8> {
    reply(200, "Content-Type: text/javascript\r\n", code)
}

#[test]
fn imports_are_followed_to_any_depth_and_through_an_import_map() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => html(
            r#"<script type=importmap>{"imports": {"tide": "/tide.js", "lib/": "/js/lib/"}}</script>
               <script type=module>import "/0.js"</script><script type=text/plain>import "/no.js"</script>"#,
        ),
        "/9.js" => {
            script(r#"import "tide"; export * from "lib/a.js"; import("./late.js") // import "/no.js""#)
        }
        path => match path[1..].trim_end_matches(".js").parse::<u8>() {
            Ok(number) => script(format!("import{{a}}from'./{}.js'", number + 1)),
            Err(_) => missing(),
        },
    });
    crawl(&Place::new(), &[&site.url, "--scope", "page"]).exits(0);
    assert_eq!(site.paths()[10..], ["/9.js", "/js/lib/a.js", "/late.js", "/tide.js"]);
}

#[test]
fn late_images_and_escaped_addresses_are_fetched_and_other_data_is_not() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => html(
            r#"<img data-lazy-src=a data-original=b.jpg data-lazy-srcset="c 1x, d 2x" data-id=7 data-lazy=true>
               <div data-bg=/e data-background-image="url(f)" data-original-title=and/or data-src="{{no}}.png">
               <style>@\69mport "\67"; p { background: u\72l(\2f h\00002d i) }</style>"#,
        ),
        _ => missing(),
    });
    crawl(&Place::new(), &[&site.url]).exits(0);
    assert_eq!(site.paths().join(" "), "/ /a /b.jpg /c /d /e /f /g /h-i");
}

#[test]
fn a_parameter_that_is_named_like_a_session_drops_no_story() {
    let id = |number: u64| sha256(&number.to_be_bytes());
    let site = Site::new(move |hit| match hit.path.split_once('=') {
        None if hit.path == "/" => {
            let listed =
                (0..6).flat_map(|it| [format!("a?sid=202001010{it}"), format!("b?PHPSESSID={}", id(it))]);
            html(links(listed.chain([format!("c?sessionid={}", id(0)), "x/x/x/x/story".into()])))
        }
        // Each of these leads only to the next, and they differ only in a number.
        Some(("/c?sessionid", value)) => {
            let place = (0..6).find(|it| id(*it) == value).unwrap();
            html(format!("Sitting {place}{}", links([format!("c?sessionid={}", id((place + 1) % 6))])))
        }
        _ => html(format!("The story {}", hit.path)),
    });
    let crawled = crawl(&Place::new(), &[&site.url]).exits(0).json();
    let fetched = |start: &str| site.paths().iter().filter(|path| path.starts_with(start)).count();
    assert_eq!((["/a", "/b", "/c", "/x"].map(fetched), &crawled["skipped"]), ([6, 6, 6, 1], &json!({})));
}

#[test]
fn a_session_is_left_once_its_pages_have_shown_that_it_changes_nothing() {
    let sessions = AtomicU64::new(0);
    let site = Site::new(move |hit| {
        let id = sha256(&sessions.fetch_add(1, Relaxed).to_be_bytes());
        let name = hit.path[1..].split('?').next().unwrap();
        let Ok(number) = format!("0{name}").parse::<u8>() else { return missing() };
        let next = (number < 8).then(|| format!("/{}", number + 1));
        html(format!("Page {number}{}", links(next.into_iter().chain([format!("/9?sid={id}")]))))
    });
    let crawled = crawl(&Place::new(), &[&site.url, "--connections", "1"]).exits(0).json();
    assert_eq!(site.paths().iter().filter(|path| path.starts_with("/9?")).count(), 10);
    assert!(number(&crawled["skipped"]["session"]) >= 6, "{crawled}");
}

#[test]
fn each_url_that_is_left_is_counted_once_by_its_reason() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => html(
            links(["http://127.0.0.3/", "mailto:a@a.example", "out", "shy", "gone", "near", "moved", "last"])
                + "<form action=search></form>",
        ),
        "/shy" => html_with("X-Robots-Tag: nofollow\r\n", links(["hidden", "near"])),
        "/gone" => reply(404, "Content-Type: text/html\r\n", links(["help"])),
        "/near" => html(links(["far", "out", "http://127.0.0.3/"])),
        "/moved" => redirect(302, "ftp://127.0.0.3/", ""),
        _ => missing(),
    });
    let (place, arguments) = (Place::new(), [&site.url[..], "--depth", "1", "--exclude", "/out$"]);
    assert_eq!(
        crawl(&place, &[&arguments[..], &["--log", "log"]].concat()).exits(0).json()["skipped"],
        json!({"out-of-scope": 1, "excluded": 1, "depth": 1, "nofollow": 1, "error-page": 1, "form": 1, "unsupported": 2})
    );
    assert_eq!(String::from_utf8(place.read("log")).unwrap().matches("\"skipped\"").count(), 8);
    let told = place.run(&[&QUICK[..4], &arguments].concat()).exits(0).text();
    assert!(told.contains("out-of-scope: 1, excluded: 1, depth: 1, nofollow: 1"), "{told}");
}

#[test]
fn an_import_is_found_after_any_slash_on_its_line() {
    const BEFORE: [&str; 10] = [
        "x=a++/2",
        "x=a--/2",
        "if(f(a))/'/.test(b)",
        "while(a)/\"/.test(b)",
        "x=a.in/2",
        "x=a.with(1)/2",
        "x=of/2",
        "for(a of/'/.exec(b))c()",
        "x=1./2",
        "x=[.../'/.exec(b)]",
    ];
    let site = Site::new(|hit| match hit.path[1..].parse::<usize>() {
        Ok(number) => script(format!("{};import(\"./m{number}\")", BEFORE[number])),
        Err(_) if hit.path == "/" => {
            html(String::from_iter((0..BEFORE.len()).map(|it| format!("<script src=/{it}></script>"))))
        }
        Err(_) => missing(),
    });
    crawl(&Place::new(), &[&site.url]).exits(0);
    for (number, code) in BEFORE.iter().enumerate() {
        assert_eq!(site.hits_of(&format!("/m{number}")).len(), 1, "{code}");
    }
}

#[test]
fn images_are_found_under_any_library_s_names_and_inside_drawings() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => html(
            r#"<img nitro-lazy-src=a nitro-lazy-srcset="b 2x" :src=no.url alt=no.jpg><amp-img src=c></amp-img>
               <img data-original="/d 1.jpg"><div data-background-image="e/f 1.jpg"></div><img src=v.svg>"#,
        ),
        "/v.svg" => reply(
            200,
            "Content-Type: image/svg+xml\r\n",
            r##"<?xml version="1.0"?><?xml-stylesheet href="w"?><svg><image href="x"/><use href="#no"/>
                <use xlink:href="y#a"/><style><![CDATA[ a { fill: url(z) } ]]></style></svg>"##,
        ),
        _ => missing(),
    });
    crawl(&Place::new(), &[&site.url]).exits(0);
    assert_eq!(site.paths().join(" "), "/ /a /b /c /d%201.jpg /e/f%201.jpg /v.svg /w /x /y /z");
}

/// Crawls 16 days that each link to one `/story?sid=`, and expects every story to be fetched.
#[track_caller]
fn assert_no_story_is_dropped(id: fn(u64) -> String, story: fn(u64, &str) -> String) {
    let site = Site::new(move |hit| {
        if let Some((path, value)) = hit.path.split_once("?sid=") {
            let day = (0..16).find(|it| id(*it) == value);
            return day.map_or_else(missing, |it| {
                html(if path == "/story" { story(it, value) } else { it.to_string() })
            });
        }
        let Ok(day @ 0..16) = format!("0{}", &hit.path[1..]).parse::<u64>() else { return missing() };
        html(format!("Day {day}{}", links([format!("/story?sid={}", id(day)), format!("/{}", day + 1)])))
    });
    let crawled = crawl(&Place::new(), &[&site.url, "--connections", "1"]).exits(0).json();
    let missed = (0..16).filter(|it| site.hits_of(&format!("/story?sid={}", id(*it))).is_empty());
    assert_eq!((missed.count(), &crawled["skipped"]), (0, &json!({})));
}

fn random_id(number: u64) -> String {
    sha256(&number.to_be_bytes())
}

#[test]
fn stories_that_look_alike_do_not_make_their_id_a_session() {
    let withdrawn = |day: u64, _: &str| {
        let text = if day < 13 { "No longer available." } else { "A story." };
        format!("{text}{}", links([format!("/story?sid={}", random_id(0))]))
    };
    assert_no_story_is_dropped(random_id, withdrawn);
    let echo = |_: u64, id: &str| format!("No longer available.{}", links([format!("?sid={id}")]));
    assert_no_story_is_dropped(|it| (2_020_010_101 + it).to_string(), echo);
    assert_no_story_is_dropped(|it| format!("council-meeting-{it}"), echo);
    assert_no_story_is_dropped(random_id, |day, id| {
        format!("<script>DAY={day}</script><a href=?sid={id}></a>")
    });
    assert_no_story_is_dropped(random_id, |_, id| format!("<iframe src=/text?sid={id}></iframe>"));
}

#[test]
fn pages_with_one_text_are_no_repeats_if_they_lead_to_different_documents() {
    let site = Site::new(|hit| {
        let number = (0..15).find(|it| hit.path.ends_with(&random_id(*it)));
        match (hit.path.split('/').nth(1).unwrap(), number) {
            ("", _) => html(links(["doc", "app"].map(|it| format!("/{it}/{}", random_id(0))))),
            ("doc", Some(it)) => html(links([format!("/file/{}", random_id(it)), random_id((it + 1) % 15)])),
            ("app", Some(it)) => {
                html(format!("<script>show({it})</script>{}", links([random_id((it + 1) % 15)])))
            }
            _ => missing(),
        }
    });
    let crawled = crawl(&Place::new(), &[&site.url]).exits(0).json();
    let fetched = |start: &str| site.paths().iter().filter(|path| path.starts_with(start)).count();
    assert_eq!((["/doc", "/file", "/app"].map(fetched), &crawled["skipped"]), ([15; 3], &json!({})));
}
