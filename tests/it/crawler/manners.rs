//! Delays, robots.txt and retries. A pause is only ever required to be long enough.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::*;

fn shortest_gap(hits: &[Hit]) -> Duration {
    hits.windows(2).map(|pair| pair[1].at - pair[0].at).min().unwrap()
}

#[test]
fn each_host_gets_the_longer_of_the_two_delays() {
    let asking = Site::new(|hit| match &hit.path[..] {
        "/robots.txt" => reply(200, "", "User-agent: warchain\nCrawl-delay: 0.6"),
        "/" => html(links(["a", "b"])),
        _ => missing(),
    });
    let plain = tree(5, 0);
    Place::new().json(&["crawl", &plain.url, &asking.url, "--allow-private", "--delay", "0.2"]);
    assert!(shortest_gap(&plain.hits()) >= Duration::from_millis(200) && plain.paths().len() == 5);
    assert!(shortest_gap(&asking.hits()) >= Duration::from_millis(600) && asking.paths().len() == 3);
}

#[test]
fn retry_after_is_waited_for_and_only_the_last_answer_is_kept() {
    for wish in [
        "Retry-After: 2\r\n",
        "Date: Sun, 06 Nov 1994 08:49:37 GMT\r\nRetry-After: Sun, 06 Nov 1994 08:49:39 GMT\r\n",
    ] {
        let (tries, place) = (AtomicUsize::new(0), Place::new());
        let site = Site::new(move |hit| match &hit.path[..] {
            "/" => html(links(["busy"])),
            "/busy" if tries.fetch_add(1, Relaxed) == 0 => reply(429, wish, ""),
            "/busy" => html("At last."),
            _ => missing(),
        });
        let rows = captures(&place, &crawl(&place, &[&site.url]).exits(0).json()["root"]);
        assert!(shortest_gap(&site.hits_of("/busy")) >= Duration::from_secs(2));
        assert_eq!((rows.len(), body(&place, capture(&rows, "/busy"))), (2, "At last.".into()));
    }
}

#[test]
fn a_broken_connection_is_tried_again_and_a_lasting_error_is_captured() {
    let (tries, place) = (AtomicUsize::new(0), Place::new());
    let site = Site::start(
        "127.0.0.1",
        None,
        Arc::new(move |hit, _, output| match &hit.path[..] {
            "/" => output.write_all(&html(links(["flaky", "broken"]))),
            "/flaky" if tries.fetch_add(1, Relaxed) == 0 => {
                output.write_all(&html("Whole.")[..80]).and(Err(std::io::ErrorKind::Other.into()))
            }
            "/flaky" => output.write_all(&html("Whole.")),
            "/broken" => output.write_all(&reply(500, "", "Sorry.")),
            _ => output.write_all(&missing()),
        }),
    );
    let rows = captures(
        &place,
        &crawl(&place, &[&site.url]).exits(0).says("/broken: it answers with status 500").json()["root"],
    );
    assert_eq!(
        (body(&place, capture(&rows, "/flaky")), &capture(&rows, "/broken")["status"]),
        ("Whole.".into(), &500.into())
    );
    assert_eq!((rows.len(), site.hits_of("/broken").len()), (3, 3));
}

#[test]
fn a_host_that_asks_for_a_long_rest_keeps_its_queue_for_a_later_run() {
    let (is_back, place) = (Arc::<AtomicBool>::default(), Place::new());
    let back = is_back.clone();
    let site = Site::new(move |hit| match &hit.path[..] {
        "/" => html(links(["a", "b"])),
        "/a" | "/b" if back.load(Relaxed) => html("Back."),
        "/a" | "/b" => reply(503, "Retry-After: 86400\r\n", ""),
        _ => missing(),
    });
    assert!(number(&crawl(&place, &[&site.url]).exits(3).says("asks for a rest until").json()["left"]) >= 2);
    is_back.store(true, Relaxed);
    let asked = site.hits().len();
    crawl(&place, &[&site.url]).exits(3).says("asks for a rest until");
    assert_eq!(site.hits().len(), asked);
    let rows = captures(&place, &crawl(&place, &[&site.url, "--restart"]).exits(0).json()["root"]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| number(&row["status"]))), [200; 3]);
}

#[test]
fn a_redirect_to_https_that_does_not_answer_leaves_the_rest_of_the_host_to_be_crawled() {
    // The site speaks no TLS, so it drops each https connection.
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => html(links(["moved", "a"])),
        "/a" => html(links(["b"])),
        "/b" => html("The last page."),
        "/moved" => redirect(301, &format!("https://{}/moved", hit.header("Host")), ""),
        _ => missing(),
    });
    let place = Place::new();
    let ended = place.run(&["crawl", &site.url, "--allow-private", "--delay", "0.01", "--json"]);
    assert_eq!(number(&ended.json()["left"]), 0, "{}", ended.stderr);
    assert_eq!(site.paths(), ["/", "/a", "/b", "/moved"]);
    ended.says(&format!("{}/moved", site.url.replace("http:", "https:")));
}

#[test]
fn a_closed_https_port_does_not_suspend_http_when_robots_are_ignored() {
    let site = Site::new(|hit| match &hit.path[..] {
        "/" => {
            html(links((0..8).map(|it| format!("https://{}/{it}", hit.header("Host"))).chain(["a".into()])))
        }
        _ => html("The last page."),
    });
    let ended = crawl(&Place::new(), &[&site.url, "--ignore-robots"]);
    assert_eq!(number(&ended.json()["left"]), 0, "{}", ended.stderr);
    assert_eq!(site.paths(), ["/", "/a"]);
}

#[test]
fn what_a_site_forbids_is_left_unless_robots_are_ignored() {
    let with_robots = |robots: Vec<u8>| {
        Site::new(move |hit| match &hit.path[..] {
            "/robots.txt" => robots.clone(),
            "/rules" => reply(200, "", "User-agent: *\nDisallow: /b"),
            "/" => html(links(["a", "b"])),
            "/a" => html("<meta name=ROBOTS content='noindex, NoFollow'><img src=picture><a href=c>More</a>"),
            _ => missing(),
        })
    };
    for (robots, flag, code, expected) in [
        (reply(200, "", "User-agent: *\nDisallow: /"), "-q", 3, ""),
        (reply(503, "", ""), "-q", 2, ""),
        (redirect(301, "/rules", ""), "-q", 0, "/ /a /picture /rules"),
        (reply(403, "", ""), "-q", 0, "/ /a /b /picture"),
        (reply(200, "", "User-agent: *\nDisallow: /"), "--ignore-robots", 0, "/ /a /b /c /picture"),
    ] {
        let site = with_robots(robots);
        let ended = crawl(&Place::new(), &[&site.url, flag]).exits(code);
        assert_eq!(
            (site.paths().join(" "), code == 0 || ended.stderr.contains("forbids")),
            (expected.into(), true)
        );
    }
}

#[test]
fn a_site_addresses_the_crawler_by_the_name_inside_its_user_agent() {
    for user_agent in [
        "Mozilla/5.0 (compatible; ExampleBot/1.0; +https://a.example/other)",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 examplebot/2",
    ] {
        let site = Site::new(|hit| match &hit.path[..] {
            "/robots.txt" => {
                reply(200, "", "User-agent: other\nDisallow: /\nUser-agent: examplebot\nDisallow: /closed")
            }
            "/" => html(links(["closed", "ours", "theirs", "meta"])),
            "/ours" => {
                html_with("X-Robots-Tag: noindex\r\nX-Robots-Tag: examplebot: nofollow\r\n", links(["a"]))
            }
            "/theirs" => html_with("X-Robots-Tag: other: noindex, nofollow\r\n", links(["b"])),
            "/meta" => html(format!("<meta name=examplebot content=none>{}", links(["c"]))),
            _ => missing(),
        });
        crawl(&Place::new(), &[&site.url, "--user-agent", user_agent]).exits(0);
        assert_eq!(site.paths().join(" "), "/ /b /meta /ours /theirs", "{user_agent}");
    }
}
