//! Collections under IPNS names, and DNSLink.

pub(super) mod dht_client;
mod frozen_peers;

use std::net::UdpSocket;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::support::archives::*;
use crate::support::command::{Ended, Place, text};
use crate::support::server::{add, number, pins, sent_bytes, wait_until};

fn put_news(place: &Place, content: Vec<u8>) -> Value {
    place.json(&["put", place.write("crawl.warc", content), "--collection", "news"])
}

fn large_crawl() -> Vec<u8> {
    response("https://a.example/film", "", noise(1, 2 << 20))
}

/// A DNS server on loopback that answers a bounded number of questions from `records`.
fn dns_server(records: Vec<(&'static str, String)>) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let answer_one = move |_| {
        let mut query = [0; 512];
        let (_, client) = socket.recv_from(&mut query).ok()?;
        let question = &query[12..12 + query[12..].iter().position(|byte| *byte == 0)? + 5];
        let wire = |name: &str| {
            name.split('.').flat_map(|it| [it.len() as u8].into_iter().chain(it.bytes())).collect::<Vec<_>>()
        };
        let texts = Vec::from_iter(
            records.iter().filter(|(name, _)| question.starts_with(&wire(name))).map(|(_, it)| it),
        );
        let code = if texts.is_empty() { 3 } else { 0 };
        let mut reply =
            [&query[..2], &[0x81, 0x80 | code, 0, 1, 0, texts.len() as u8, 0, 0, 0, 0], question].concat();
        for text in texts {
            reply.extend([0xc0, 12, 0, 16, 0, 1, 0, 0, 0, 0, 0, text.len() as u8 + 1, text.len() as u8]);
            reply.extend(text.bytes());
        }
        socket.send_to(&reply, client).ok()
    };
    std::thread::spawn(move || (0..200).map_while(answer_one).count());
    address
}

#[test]
fn a_pinned_name_follows_its_collection_and_fetches_only_what_is_new() {
    let (library, copy) = (Place::new(), Place::new());
    let first = put_news(&library, large_crawl());
    let published = library.json(&["name", "publish", "news"]);
    let (name, server) = (text(&published["name"]), library.serve(&[]));
    assert_eq!(copy.json(&["name", "resolve", name, "--peer", server.address()])["cid"], first["collection"]);
    assert_eq!(copy.json(&["pin", "add", name])["root"], first["collection"]);

    let (second, before) = (put_news(&library, crawl("b.example", 3)), sent_bytes(&library));
    wait_until("the name has moved", || copy.json(&["name", "resolve", name])["cid"] == second["collection"]);
    assert_eq!(copy.json(&["pin", "add", &format!("/ipns/{name}")])["captures"], 4);
    let _following = copy.configure("follow_seconds = 1").serve(&[]);
    let third = put_news(&library, crawl("c.example", 2));
    wait_until("the server has caught up", || pins(&copy) == [(text(&third["collection"]).to_owned(), true)]);
    assert!(sent_bytes(&library) - before < 30_000);
    drop(server);

    let log = copy.rows(&["log", name]);
    assert_eq!(log, library.rows(&["log", "news"]));
    assert_eq!(
        Vec::from_iter(log.iter().map(|it| &it["adds"])),
        [&third["root"], &second["root"], &first["root"]]
    );
    assert_eq!(copy.rows(&["ls", name]).len(), 6);
    assert_eq!(copy.json(&["verify", name, "--chain", text(&first["chain"])])["height"], 3);
    assert_eq!(copy.json(&["pin", "rm", name])["released"].as_array().unwrap().len(), 3);
    assert!(number(&copy.json(&["gc"])["bytes_freed"]) > 2 << 20);
    assert_eq!((pins(&copy), &copy.json(&["check"])["clean"]), (vec![], &true.into()));
}

#[test]
fn a_follower_loses_nothing_to_an_old_record_or_a_rewritten_history() {
    let (library, backup, copy) = (Place::new(), Place::new(), Place::new());
    put_news(&library, crawl("a.example", 2));
    let name = text(&library.json(&["name", "publish", "news"])["name"]).to_owned();
    Ended::of(Command::new("cp").arg("-r").args([library.path("repo"), backup.path("repo")])).exits(0);
    let latest = put_news(&library, crawl("b.example", 2))["collection"].clone();
    let server = library.serve(&[]);
    assert_eq!(copy.json(&["pin", "add", &name, "--peer", server.address()])["root"], latest);
    drop(server);

    let stale = backup.serve(&[]);
    assert_ne!(copy.json(&["name", "resolve", &name, "--peer", stale.address()])["cid"], latest);
    assert_eq!(copy.json(&["pin", "add", &name])["root"], latest);
    drop(stale);

    let (other, server) = (add(&library, b"all gone"), library.serve(&[]));
    library.json(&["name", "publish", &other, "--key", "news"]);
    copy.run(&["pin", "add", &name, "--peer", server.address()]).exits(0).says("which stays pinned");
    assert_eq!(pins(&copy).len(), 2);
    assert_eq!(copy.rows(&["ls", text(&latest)]).len(), 4);
}

#[test]
fn a_record_lives_on_in_the_dht_until_it_expires() {
    let (publisher, hub, reader) = (Place::new(), Place::new(), Place::new());
    let (cid, server) = (add(&publisher, b"notice"), hub.serve(&[]));
    let published = publisher.json(&["name", "publish", &cid, "--peer", server.address()]);
    assert_eq!(published["peers"], 1);
    let peer = text(&publisher.json(&["id"])["peer"]).to_owned();
    assert_eq!(
        reader.run(&["name", "resolve", &peer, "--peer", server.address()]).exits(0).text(),
        format!("/ipfs/{cid}\n")
    );

    let brief = publisher.json(&["name", "publish", &cid, "--key", "brief", "--lifetime", "3"]);
    assert_ne!(brief["name"], published["name"]);
    wait_until("it has expired", || reader.run(&["name", "resolve", text(&brief["name"])]).code == 1);
    let _renewing = publisher.serve(&[]);
    reader.json(&["name", "resolve", text(&brief["name"]), "--timeout", "100"]);
    reader.run(&["name", "resolve", "news"]).exits(2).says("neither an IPNS name nor a domain");
    reader.run(&["name", "resolve", server.peer()]).exits(1).says("no peer has a record");
}

#[test]
fn dnslink_leads_to_a_cid_a_path_or_a_key() {
    let (library, copy) = (Place::new(), Place::new());
    library.write("site/docs/a.txt", "linked");
    let (site, stored) =
        (library.json(&["add", "site"])["root"].clone(), put_news(&library, crawl("a.example", 2)));
    let name = library.json(&["name", "publish", "news"])["name"].clone();
    let dns = dns_server(vec![
        ("_dnslink.site.example", "v=spf1 -all".into()),
        ("_dnslink.site.example", format!("dnslink=/ipfs/{}/docs", text(&site))),
        ("_dnslink.news.example", format!("dnslink=/ipns/{}", text(&name))),
        ("_dnslink.loop.example", "dnslink=/ipns/loop.example".into()),
    ]);
    let server = library.serve(&[]);
    copy.configure(&format!("dns_server = '{dns}'\npeers = ['{}']", server.address()));
    assert_eq!(copy.run(&["get", "/ipns/Site.Example/a.txt"]).exits(0).text(), "linked");
    assert_eq!(copy.json(&["name", "resolve", "news.example"])["key"], name);
    assert_eq!(copy.json(&["pin", "add", "news.example"])["root"], stored["collection"]);
    assert_eq!(copy.rows(&["log", "news.example"]).len(), 1);
    copy.json(&["pin", "add", text(&name)]);
    copy.json(&["pin", "rm", "news.example"]);
    assert_eq!(copy.rows(&["pin", "ls"])[0]["name"], name);
    copy.run(&["name", "resolve", "absent.example"]).exits(1).says("has no TXT record");
    copy.run(&["pin", "add", "loop.example"]).exits(2).says("more than 16 names");
}

#[test]
fn what_was_added_or_pinned_by_cid_outlives_a_name_that_led_to_it() {
    let (library, copy) = (Place::new(), Place::new());
    let (own, first) =
        (add(&copy, b"scans"), put_news(&library, crawl("a.example", 2))["collection"].clone());
    let server = library.serve(&[]);
    let names = [&own[..], "news"].map(|target| library.json(&["name", "publish", target])["name"].clone());
    names.iter().for_each(|name| _ = copy.json(&["pin", "add", text(name), "--peer", server.address()]));
    copy.json(&["pin", "add", text(&first)]);
    let second = put_news(&library, crawl("b.example", 2))["collection"].clone();
    wait_until("the name has moved", || copy.json(&["pin", "add", text(&names[1])])["root"] == second);
    names.iter().for_each(|name| _ = copy.json(&["pin", "rm", text(name)]));
    let mut expected = [(own, true), (text(&first).to_owned(), true)];
    expected.sort();
    assert_eq!(pins(&copy), expected);
}

#[test]
fn pinning_a_name_again_repairs_it_and_a_version_over_the_limit_never_comes() {
    let (library, copy) = (Place::new(), Place::new());
    let first = put_news(&library, large_crawl());
    let (name, server) = (library.json(&["name", "publish", "news"])["name"].clone(), library.serve(&[]));
    let pin = ["pin", "add", text(&name), "--peer", server.address()];
    copy.configure("max_fetch_bytes = 3_000_000").json(&pin);
    let pack = copy.packs().remove(0);
    let mut bytes = std::fs::read(&pack).unwrap();
    bytes[1 << 20] ^= 1;
    std::fs::write(pack, bytes).unwrap();
    assert!(number(&copy.json(&pin)["blocks"]) > 0);
    copy.json(&["verify", text(&name), "--chain", text(&first["chain"])]);

    let second = put_news(&library, response("https://a.example/long", "", noise(2, 8 << 20)));
    wait_until("the name has moved", || {
        copy.json(&["name", "resolve", text(&name)])["cid"] == second["collection"]
    });
    (0..4).for_each(|_| _ = copy.run(&pin).exits(2).says("max_fetch_bytes"));
    assert_eq!(pins(&copy), [(text(&first["collection"]).to_owned(), true)]);
}
