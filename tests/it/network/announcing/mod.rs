//! What a server announces in the DHT, in which order, and at what cost.

mod addresses;
mod mock_dht;
mod withheld;

use serde_json::{Value, json};

use self::mock_dht::MockDht;
use super::names::dht_client::{ADD_PROVIDER, FIND_NODE, LOCAL_DHT, PUT_VALUE, ask, key_of};
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{Serving, add, wait_until};

/// Puts a crawl of `count` files, and returns the CIDs of the crawl and of the files.
pub(super) fn put_files(place: &Place, site: &str, count: usize, options: &[&str]) -> (Value, Vec<String>) {
    let names = Vec::from_iter((0..count).map(|number| format!("{site}-{number}.warc")));
    let write = |name| place.write(name, response(&format!("https://{site}/{name}"), "", name));
    let files = names.iter().map(String::as_str).map(write);
    let stored = place.json(&Vec::from_iter(["put"].into_iter().chain(files).chain(options.iter().copied())));
    let files =
        stored["files"].as_array().unwrap().iter().map(|file| text(&file["cid"]).to_owned()).collect();
    (stored, files)
}

fn metric(server: &Serving, name: &str) -> u64 {
    let (metrics, start) = (server.client().get("/metrics").text(), format!("warchain_{name} "));
    metrics.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
}

fn provides(server: &Serving, cid: &str) -> bool {
    ask(server, cid).providers == [server.peer()]
}

/// Connects to every server first. On a busy machine, a walk that had to dial them all would take some for dead.
fn serve_in(dht: &MockDht, library: &Place) -> Serving {
    let addresses = dht.addresses();
    let server = library.serve(&Vec::from_iter(addresses.iter().flat_map(|it| ["--peer", it.as_str()])));
    wait_until("all are connected", || {
        let state = server.client().get("/api/v1/peers").json();
        let peers = state["peers"].as_array().unwrap().iter();
        peers.filter(|it| it["connected"] == true && it["agent"].is_string()).count() == addresses.len()
    });
    server
}

#[test]
fn neighbouring_keys_share_walks_and_each_reaches_its_twenty_closest_peers() {
    let (library, dht) = (Place::new(), MockDht::start(LOCAL_DHT, "127.0.0.1", 60));
    let server = serve_in(&dht, &library);
    let (_, files) = put_files(&library, "a.example", 300, &[]);
    let places = Vec::from_iter(files.iter().map(|cid| key_of(cid)).map(|key| (dht.closest(&key), key)));
    wait_until("every record is where it belongs", || {
        let holders = dht.holders();
        places.iter().all(|(closest, key)| holders.get(key).is_some_and(|it| it.is_superset(closest)))
    });
    // The routing table is filled by looking for peer ids, which do not start as these keys do.
    let questions = dht.heard().iter().filter(|(_, it)| it.kind == FIND_NODE && it.key[0] == 0x12).count();
    assert!(questions < 10 * files.len(), "{questions} questions, where a walk for each key takes 20");
    assert!(metric(&server, "announce_walks_total") < files.len() as u64 / 4);
}

#[test]
fn records_arrive_though_some_peers_are_dead_and_others_hang_up() {
    let (library, dht) = (Place::new(), MockDht::start(LOCAL_DHT, "127.0.0.1", 30));
    let server = serve_in(&dht, &library);
    let (dead, (_, files)) = (dht.list_dead_peers(10), put_files(&library, "a.example", 40, &[]));
    let have_arrived = |cids: &[String]| {
        let holders = dht.holders();
        let is_placed =
            |key: Vec<u8>| holders.get(&key).is_some_and(|it| it.is_superset(&(&dht.closest(&key) - &dead)));
        cids.iter().map(|cid| key_of(cid)).all(is_placed)
    };
    wait_until("every record is where it belongs", || have_arrived(&files));
    wait_until("nothing waits", || metric(&server, "announce_backlog{kind=\"files\"}") == 0);

    // Other peers take the record at once, so it does not count as undelivered.
    let cid = add(&Place::new(), b"notice");
    dht.hang_up_once((&dht.closest(&key_of(&cid)) - &dead).into_iter().take(3).collect());
    add(&library, b"notice");
    wait_until("it is sent again", || have_arrived(std::slice::from_ref(&cid)));
}

#[test]
fn names_and_roots_go_before_files_and_the_backlog_is_reported() {
    let (library, dht) = (Place::new(), MockDht::start(LOCAL_DHT, "127.0.0.1", 1));
    let puts = ["a.example", "b.example", "c.example"]
        .map(|it| put_files(&library, it, 20, &["--collection", "news"]));
    library.json(&["name", "publish", "news"]);
    let server = library.serve(&[]);
    let counts = |total: u64, waiting: u64| json!({"total": total, "waiting": waiting, "undelivered": 0});
    let backlog = |state: Value| ["names", "roots", "files"].map(|kind| state["announcing"][kind].clone());
    assert_eq!(backlog(library.json(&["peers"])), [counts(1, 1), counts(4, 4), counts(60, 60)]);
    assert!(library.run(&["peers"]).exits(0).text().contains("files: 60 in all, 60 waiting, 0 undelivered"));
    assert_eq!(metric(&server, "announce_backlog{kind=\"roots\"}"), 4);
    assert_eq!(server.stop(), 0);

    let server = library.serve(&["--peer", &dht.address()]);
    wait_until("nothing waits", || {
        backlog(server.client().get("/api/v1/peers").json()) == [counts(1, 0), counts(4, 0), counts(60, 0)]
    });
    assert_eq!(metric(&server, "announce_backlog{kind=\"files\"}"), 0);
    assert_eq!(metric(&server, "announce_records{kind=\"files\"}"), 60);
    let heard = dht.heard();
    let place = |cid: &str| {
        let key = key_of(cid);
        heard.iter().position(|(_, it)| it.kind == ADD_PROVIDER && it.key == key).unwrap()
    };
    let first_file = puts.iter().flat_map(|(_, files)| files).map(|cid| place(cid)).min().unwrap();
    assert!(heard.iter().position(|(_, it)| it.kind == PUT_VALUE).unwrap() < first_file);
    for root in puts.iter().map(|(stored, _)| &stored["root"]).chain([&puts[2].0["collection"]]) {
        assert!(place(text(root)) < first_file);
    }
}

#[test]
fn a_put_costs_the_announcer_the_same_however_much_is_kept() {
    let library = Place::new();
    for (number, collection) in (0..24).zip(["open", "closed"].iter().cycle()) {
        put_files(&library, &format!("{number}.example"), 1, &["--collection", collection]);
    }
    library.json(&["access", "close", "collection:closed"]);
    let server = library.serve(&[]);
    let before = metric(&server, "announce_examined_total");
    assert!(before >= 48, "{before}");
    let (closed, _) = put_files(&library, "closed.example", 1, &["--collection", "closed"]);
    let (open, _) = put_files(&library, "open.example", 1, &["--collection", "open"]);
    wait_until("the new version is announced", || provides(&server, text(&open["collection"])));
    assert!(!provides(&server, text(&closed["root"])) && !provides(&server, text(&closed["collection"])));
    // Each put has a crawl, a version and the version before, and may be seen in several steps.
    let examined = metric(&server, "announce_examined_total") - before;
    assert!((6..=24).contains(&examined), "{examined}");
}

#[test]
fn announcements_follow_versions_rules_and_removals() {
    let library = Place::new();
    let server = library.serve(&[]);
    let are = |expected: bool, cids: &[&str]| {
        wait_until("the announcements follow", || cids.iter().all(|cid| provides(&server, cid) == expected));
    };
    let (first, files) = put_files(&library, "a.example", 2, &["--collection", "news"]);
    let [crawl, version] = ["root", "collection"].map(|field| text(&first[field]));
    are(true, &[crawl, version, &files[0], &files[1]]);
    let (second, _) = put_files(&library, "b.example", 1, &["--collection", "news"]);
    let head = text(&second["collection"]);
    are(true, &[head, text(&second["root"]), crawl]);
    are(false, &[version]);

    let plain = add(&library, b"a plain file");
    are(true, &[&plain]);
    library.json(&["access", "exclude", &plain]);
    are(false, &[&plain]);
    library.json(&["access", "close", "collection:news"]);
    are(false, &[head, crawl, &files[0]]);
    library.json(&["access", "allow", "collection:news"]);
    are(true, &[head, crawl, &files[0]]);
    library.json(&["access", "exclude", &files[1]]);
    are(false, &[&files[1]]);

    library.json(&["pin", "rm", "news"]);
    are(false, &[head]);
    assert!(provides(&server, crawl) && provides(&server, &files[0]));
    library.json(&["pin", "rm", crawl]);
    are(false, &[crawl, &files[0]]);
    assert!(provides(&server, text(&second["root"])));
}
