//! What one crawler finds, records and goes on with.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::ingest::other_tools::tool;
use crate::support::archives::{self, gzip, payload_digest};

/// A site with every kind of link, and a second host that it takes a picture from.
fn portal() -> (Site, Site, Arc<AtomicBool>) {
    portal_with_chunks(true)
}

fn portal_with_chunks(has_chunks: bool) -> (Site, Site, Arc<AtomicBool>) {
    let (other, is_edited) = (
        Site::new(|hit| if hit.path == "/logo.png" { reply(200, "", "logo") } else { missing() }),
        Arc::<AtomicBool>::default(),
    );
    let (elsewhere, edited) = (other.url.clone(), is_edited.clone());
    let site = Site::new(move |hit| match &hit.path[..] {
        "/robots.txt" => reply(200, "", "User-agent: *\r\nDisallow: /private\r\nSitemap: /maps.xml\r\n"),
        "/" => html(format!(
            "<link rel=stylesheet href=a.css><link rel=alternate type=application/atom+xml href=feed><img src={elsewhere}/logo.png>{}",
            links([
                "story#top",
                "/story",
                "old",
                "private/1",
                "gone",
                "packed",
                &format!("{elsewhere}/away")
            ])
        )),
        "/a.css" => reply(200, "Content-Type: text/css\r\n", "body { background: url(paper.png) }"),
        "/story" => html(if edited.load(Relaxed) { "<p>Corrected.</p>" } else { "<p>First.</p>" }),
        "/old" => redirect(301, "/new", ""),
        "/packed" if !has_chunks => reply(
            200,
            "Content-Type: text/html\r\nContent-Encoding: gzip\r\n",
            gzip(links(["unpacked"]).as_bytes()),
        ),
        "/packed" => {
            let head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n";
            [
                head.as_bytes(),
                &crate::support::client::chunk(&gzip(links(["unpacked"]).as_bytes())),
                b"0\r\n\r\n",
            ]
            .concat()
        }
        "/maps.xml" => {
            reply(200, "", "<sitemapindex><sitemap><loc>/map.xml.gz</loc></sitemap></sitemapindex>")
        }
        "/map.xml.gz" => reply(
            200,
            "",
            gzip(
                format!(
                    "<urlset><url><loc>/mapped</loc></url><url><loc>{elsewhere}/away</loc></url></urlset>"
                )
                .as_bytes(),
            ),
        ),
        "/feed" => {
            reply(200, "Content-Type: text/html\r\n", "<feed><entry><link href='/fed'/></entry></feed>")
        }
        "/paper.png" | "/new" | "/unpacked" | "/mapped" | "/fed" => html(&hit.path),
        _ => missing(),
    });
    (site, other, is_edited)
}

#[test]
fn every_page_and_part_is_fetched_once_and_committed() {
    let ((site, other, _), place) = (portal(), Place::new());
    let crawled = crawl(&place, &[&site.url]).exits(0).says("/private/1: robots.txt forbids it").json();
    let expected = "/ /a.css /fed /feed /gone /map.xml.gz /mapped /maps.xml /new /old /packed /paper.png /story /unpacked";
    assert_eq!((site.paths().join(" "), other.paths().join(" ")), (expected.into(), "/logo.png".into()));
    assert_eq!(
        (number(&crawled["captures"]), &crawled["committed"], &crawled["finished"]),
        (17, &true.into(), &true.into())
    );
    assert_eq!(place.json(&["verify", text(&crawled["root"])])["captures"], 17);

    let rows = captures(&place, &crawled["root"]);
    assert_eq!([&capture(&rows, "/gone")["status"], &capture(&rows, "/old")["status"]], [404, 301]);
    assert_eq!(body(&place, capture(&rows, "/packed")), links(["unpacked"]));
    let records = warc(&place, &crawled["root"]);
    assert_eq!(
        ["warcinfo", "request"]
            .map(|kind| records.matches(&format!("WARC/1.1\r\nWARC-Type: {kind}")).count()),
        [1, 17]
    );
    assert!(
        site.hits().iter().all(|hit| records.contains(&hit.head)),
        "a request is not recorded as it was sent"
    );
    assert_eq!(place.path("repo/crawls").read_dir().unwrap().count(), 0);
}

#[test]
fn a_second_crawl_records_what_is_unchanged_as_revisits() {
    let ((site, _other, is_edited), place) = (portal(), Place::new());
    let first = crawl(&place, &[&site.url]).exits(0).json();
    is_edited.store(true, Relaxed);
    let server = place.serve(&[]);
    let second = crawl(&place, &[&site.url, "--collection", "later"]).exits(0).json();
    let rows = captures(&place, &second["root"]);
    let stored_again = Vec::from_iter(
        rows.iter().filter(|row| row["revisit"] == false).map(|row| &text(&row["url"])[site.url.len()..]),
    );
    assert_eq!((stored_again, &second["revisits"]), (vec!["/old", "/story"], &15.into()));
    assert_eq!(body(&place, capture(&rows, "/packed")), links(["unpacked"]));
    let compared = place.json(&["compare", text(&first["root"]), "later"]);
    assert_eq!([&compared["counts"]["edited"], &compared["counts"]["identical"]], [1, 16]);
    server.reader().follow(&format!("/later/2100/{}/a.css", site.url)).has("paper.png");

    // Who may read a new collection might not be allowed to read these.
    for name in [text(&first["name"]), "later"] {
        place.json(&["access", "close", name]);
    }
    assert_eq!(crawl(&place, &[&site.url, "--collection", "open"]).exits(0).json()["revisits"], 0);
}

#[test]
fn digests_and_revisits_are_as_the_standard_says() {
    let ((site, _other, _), place) = (portal(), Place::new());
    let [first, second] = [(); 2]
        .map(|()| warc(&place, &crawl(&place, &[&format!("{}/packed", site.url)]).exits(0).json()["root"]));
    let without_chunks = payload_digest(&gzip(links(["unpacked"]).as_bytes()));
    assert!(first.contains(&without_chunks) && second.contains(&without_chunks), "{first}");
    assert!(
        second.contains("WARC-Profile: http://netpreserve.org/warc/1.1/revisit/identical-payload-digest\r\n")
    );
}

#[test]
fn the_digests_and_revisits_of_earlier_releases_still_read() {
    let ((site, _other, _), place) = (portal(), Place::new());
    let (url, body) = (format!("{}/packed", site.url), links(["unpacked"]));
    let packed = gzip(body.as_bytes());
    let chunked = [format!("{:x}\r\n", packed.len()).as_bytes(), &packed, b"\r\n0\r\n\r\n"].concat();
    let headers = "Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n";
    // The digest covers the framing, and the revisit's profile has `revisits`.
    let original = archives::answer(&url, archives::DATE, &payload_digest(&chunked), 200, headers, &chunked);
    let repeat = archives::revisit(&url, "2024-04-01T10:00:00Z", &chunked);
    let earlier =
        place.json(&["put", place.write("a.warc", [original, repeat].concat()), "--collection", "c"]);
    assert_eq!(earlier["warnings"], serde_json::json!([]));
    let later = crawl(&place, &[&url, "--collection", "c", "--scope", "page"]).exits(0).json();
    assert_eq!(later["revisits"], 1);
    let rows = Vec::from_iter(place.rows(&["ls", "c"]).into_iter().filter(|row| row["url"] == *url));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| place.get(&row["cid"]))), [body.as_bytes(); 3]);
}

#[test]
#[ignore = "needs FastWARC"]
fn fastwarc_accepts_every_digest() {
    let ((site, _other, _), place) = (portal(), Place::new());
    for _ in 0..2 {
        crawl(&place, &[&site.url, "--collection", "portal"]).exits(0);
    }
    assert!(warc(&place, &"portal".into()).contains("Transfer-Encoding: chunked"));
    tool(&place, "fastwarc", &["check", "--verify-payloads", "-q", "-o", "report", "export.warc.gz"])
        .exits(0);
    let report = String::from_utf8(place.read("report")).unwrap();
    assert!(report.matches("PAYLOAD_OK").count() >= 17 && !report.contains("FAIL"), "{report}");
}

#[test]
#[ignore = "needs warcio"]
fn warcio_accepts_responses_revisits_and_their_digests() {
    // Unlike the standard, warcio takes the framing of chunks for a part of the payload.
    let ((site, _other, _), place) = (portal_with_chunks(false), Place::new());
    for _ in 0..2 {
        crawl(&place, &[&site.url, "--collection", "portal"]).exits(0);
    }
    place.json(&["export", "portal", "--format", "warc", "-o", "portal.warc.gz"]);
    let checked = Ended::of(Command::new("warcio").args(["check", "-v"]).arg(place.path("portal.warc.gz")))
        .exits(0)
        .text();
    assert!(checked.matches("digest pass").count() >= 2 * 17 + 17 && !checked.contains("fail"), "{checked}");
}

#[test]
fn scope_and_limits_bound_what_is_fetched() {
    for (arguments, expected) in [
        (&["--depth", "2"][..], "/ /1 /2 /3 /4 /5 /6"),
        (&["--scope", "PAGE"], "/"),
        (&["--scope", "page", "--include", "/[137]$"], "/ /1 /3 /7"),
        (&["--exclude", "/(2|3)$"], "/ /1 /10 /4 /9"),
        (&["--max-pages", "3"], "/ /1 /2"),
        (&["--max-host-urls", "4"], "/ /1 /2"),
    ] {
        let site = tree(12, 0);
        assert_eq!(
            crawl(&Place::new(), &[&[&site.url[..]], arguments].concat()).exits(0).json()["finished"],
            true
        );
        assert_eq!(site.paths().join(" "), expected, "{arguments:?}");
    }
}

#[test]
fn a_limit_that_is_reached_and_a_seed_that_is_not_there_are_mentioned() {
    let site = tree(2, 0);
    crawl(&Place::new(), &[&site.url, "--max-pages", "1"])
        .exits(0)
        .says("/1: the limit of 1 page is reached");
    crawl(&Place::new(), &[&format!("{}/typo", site.url)]).exits(0).says("this seed answers with status 404");
}

#[test]
fn a_seed_that_has_moved_for_good_takes_the_scope_along() {
    for (status, expected) in [(301, "/ /1 /2"), (302, "/")] {
        let new = tree(3, 0);
        let target = new.url.clone();
        let old =
            Site::new(move |hit| if hit.path == "/" { redirect(status, &target, "") } else { missing() });
        assert_eq!(crawl(&Place::new(), &[&old.url]).exits(0).stderr.contains("out of scope"), status == 302);
        assert_eq!(new.paths().join(" "), expected);
    }
}

#[test]
fn it_goes_on_after_kills_a_stop_and_its_time_limit() {
    let (site, place) = (tree(600, 10), Place::new());
    let arguments = [&QUICK[..], &[&site.url, "--connections", "1"]].concat();
    for pages in [30, 250] {
        let _killed = start(&place, &arguments);
        wait_until("it has fetched some", || site.hits().len() > pages);
        crawl(&place, &[&site.url]).exits(2).says("already running");
    }
    let (process, fetched) = (start(&place, &arguments), site.hits().len());
    wait_until("it has gone on", || site.hits().len() > fetched + 10);
    process.signal("INT");
    let stopped = end(&place, process).exits(3).says("going on with").says("the same command goes on").json();
    assert_eq!((&stopped["finished"], &stopped["committed"]), (&false.into(), &true.into()));
    assert_eq!(
        crawl(&place, &[&site.url, "--max-time", "0.1", "--connections", "1"]).exits(0).json()["finished"],
        false
    );

    let crawled = crawl(&place, &[&site.url]).exits(0).json();
    let rows = captures(&place, &crawled["root"]);
    assert_eq!((rows.len(), BTreeSet::from_iter(rows.iter().map(|row| text(&row["url"]))).len()), (600, 600));
    assert!(site.paths().len() < 600 + 230, "the kill after 250 pages cost all of them");
    assert_eq!(
        (&crawled["damaged"], &place.json(&["verify", text(&crawled["root"])])["captures"]),
        (&false.into(), &crawled["captures"])
    );
}

#[test]
fn https_at_a_plain_port_is_named() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(10) {
            _ = std::io::Write::write_all(&mut stream, b"HTTP/1.1 400 Bad Request\r\n\r\n");
            _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    crawl(&Place::new(), &[&url]).exits(2).says("try http://");
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let (issued, place) = (rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(), Place::new());
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(issued.key_pair.serialize_der());
    #[expect(deprecated, reason = "it is the provider that the product has")]
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into());
    let answer = |hit: &Hit, _: &[u8], output: &mut dyn std::io::Write| {
        output.write_all(&if hit.path.len() < 3 { html(links(["/a"])) } else { missing() })
    };
    let site = Site::start("127.0.0.1", Some(config.unwrap().into()), Arc::new(answer));
    crawl(&place, &[&site.url]).exits(2).says("nothing was captured").says("certificate");
    crawl(&place, &[&site.url, "--ca-file", place.write("empty.pem", "")]).exits(2).says("no certificate");
    crawl(&place, &[&site.url, "--ca-file", place.write("ca.pem", issued.cert.pem().replace('\n', "\r\n"))])
        .exits(0);
    assert_eq!(site.paths(), ["/", "/a"]);
}

#[test]
fn private_addresses_are_refused_after_dns_and_at_each_redirect() {
    let (inner, place) = (Site::at("127.0.0.2", |_| html("Inside.")), Place::new());
    let hidden = inner.url.clone();
    let outer = Site::new(move |hit| match &hit.path[..] {
        "/" => html(format!("<img src={hidden}/image>{}", links(["hop"]))),
        "/hop" => redirect(302, "/further", ""),
        "/further" => redirect(302, &format!("{hidden}/page"), ""),
        _ => missing(),
    });
    for spelling in ["127.0.0.1", "localhost", "0x7f.1", "[::ffff:127.0.0.1]"] {
        place
            .run(&["crawl", &outer.url.replace("127.0.0.1", spelling)])
            .exits(2)
            .says("private address")
            .says("--allow-private");
    }
    assert_eq!(outer.hits().len(), 0);

    let guarded = ["crawl", "--delay", "0", "--allow-address", "127.0.0.1", "--log", "log"];
    place.json(&[&guarded[..], &[&outer.url]].concat());
    assert_eq!((logged(&place, "private").len(), outer.paths().len()), (2, 3));
    let hidden = inner.url.clone();
    let by_robots = Site::new(move |_| redirect(302, &format!("{hidden}/robots.txt"), ""));
    place.run(&[&guarded[..], &[&by_robots.url]].concat()).exits(2).says("private address");
    assert_eq!(inner.hits().len(), 0);
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_request() {
    let (site, place) = (tree(1, 0), Place::new());
    for (arguments, cause) in [
        (&["ftp://a.example/"][..], "the scheme must be"),
        (&["--exclude", "("], "not a regular expression"),
        (&["--user-agent", "a\r\nCookie: b"], "cannot be sent as a header"),
        (&["--collection", "a/b"], "cannot be a name"),
        (&["--witnesses", "2"], "--job"),
        (&["--max-body", "lots"], "500MB"),
        (&["--patience", "1e18"], "ten years"),
        (&["--log", "no/such/log"], "no/such/log"),
        (&["--watch", "--webhook", "hook"], "not an http"),
    ] {
        crawl(&place, &[&[&site.url[..]], arguments].concat()).exits(2).says(cause);
    }
    assert_eq!(site.hits().len(), 0);
}
