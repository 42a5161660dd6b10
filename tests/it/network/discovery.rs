//! Finding content and reaching peers: the DHT, relays, private networks and reconnection.

use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{LOOPBACK, Serving, add, entry_for, pins, wait_until};

pub fn swarm_key(seed: u64) -> String {
    format!("/key/swarm/psk/1.0.0/\n/base16/\n{}\n", hex::encode(noise(seed, 32)))
}

fn is_connected(place: &Place, peer: &str) -> bool {
    entry_for(place, peer).is_some_and(|entry| entry["connected"] == true)
}

#[test]
fn twenty_nodes_find_a_cid_held_by_one() {
    let (places, content) = ([(); 20].map(|()| Place::new()), noise(1, 100_000));
    let cid = add(&places[0], &content);
    // Each is told only of the one before.
    let mut servers = vec![places[0].serve(&[])];
    for place in &places[1..] {
        servers.push(place.serve(&["--peer", servers.last().unwrap().address()]));
    }
    // Visitors serve nothing, so each of them must reach the one holder, through a different node.
    for server in &servers[1..] {
        let visitor = Place::new();
        let pinned = visitor.json(&["pin", "add", &cid, "--peer", server.address(), "--timeout", "100"]);
        assert_eq!(pinned["providers"][0]["peer"], servers[0].peer());
    }
    for place in &places[1..] {
        assert!(place.run(&["get", &cid, "--timeout", "100"]).exits(0).stdout == content);
    }
}

#[test]
fn a_bare_capture_is_found_through_the_crawl_that_its_entry_names() {
    let (library, validator) = (Place::new(), Place::new());
    let stored = library.json(&["put", library.write("a.warc", crawl("a.example", 5))]);
    let (root, chain) = (text(&stored["root"]), text(&stored["chain"]));
    let capture = library.rows(&["ls", root]).remove(2);
    library.json(&["export", root, "--format", "ledger", "-o", "ledger.car"]);
    validator.json(&["import", library.path("ledger.car").to_str().unwrap()]);
    let hub = validator.serve(&[]);
    let _holder = library.serve(&["--peer", hub.address()]);

    let verify =
        ["verify", text(&capture["cid"]), "--chain", chain, "--peer", hub.address(), "--timeout", "100"];
    assert_eq!(Place::new().json(&verify)["url"], capture["url"]);
    let file = ["get", text(&stored["files"][0]["cid"]), "--peer", hub.address(), "--timeout", "100"];
    assert_eq!(Place::new().run(&file).exits(0).stdout, crawl("a.example", 5));
}

fn behind_relay(key: Option<&str>) {
    let ([relay, hidden, reader], content) = ([(); 3].map(|()| Place::new()), noise(2, 3 << 20));
    [&relay, &hidden, &reader]
        .iter()
        .zip(key.iter().cycle())
        .for_each(|(place, key)| _ = place.write("repo/swarm.key", key));
    let cid = add(&hidden, &content);
    let first = relay.configure("relay = true").serve(&[]);
    hidden.configure(&format!("listen = []\nrelays = [\"{}\"]", first.address()));
    let server = Serving::start(&hidden, hidden.command(&["serve", "--json", "--http", "127.0.0.1:0"]));
    assert_eq!(server.ready["addresses"].as_array().unwrap().len(), 1);
    assert_eq!(server.address(), format!("{}/p2p-circuit/p2p/{}", first.address(), server.peer()));
    assert!(reader.run(&["get", &cid, "--peer", server.address()]).exits(0).stdout == content);

    // The reservation comes back with the relay, and the DHT leads through it.
    let listener = first.listener().to_owned();
    drop(first);
    let (second, later) = (relay.serve(&["--listen", &listener]), Place::new());
    key.iter().for_each(|key| _ = later.write("repo/swarm.key", key));
    assert!(
        later.run(&["get", &cid, "--peer", second.address(), "--timeout", "100"]).exits(0).stdout == content
    );
}

#[test]
fn a_node_behind_a_relay_is_reached() {
    behind_relay(None);
}

#[test]
fn a_relay_works_in_a_private_network() {
    behind_relay(Some(&swarm_key(1)));
}

#[test]
fn a_swarm_key_admits_only_those_who_have_it() {
    let [library, member, stranger, other] = [(); 4].map(|()| Place::new());
    let cid = add(&library, b"for members");
    library.write("repo/swarm.key", swarm_key(1));
    member
        .configure("swarm_key = '../saved.key'")
        .write("saved.key", format!("\u{feff}{}", swarm_key(1).replace('\n', "\r\n")));
    other.write("repo/swarm.key", swarm_key(2));
    let server = library.serve(&[]);
    let get = ["get", &cid, "--peer", server.address()];
    assert_eq!(member.run(&get).exits(0).text(), "for members");
    std::thread::scope(|scope| {
        for outsider in [&stranger, &other] {
            scope.spawn(|| {
                outsider.run(&[&get[..], &["--timeout", "1"]].concat()).exits(1).says("swarm key");
                outsider.run(&get).exits(1).says("swarm key");
            });
        }
    });
    assert_eq!(library.json(&["peers"])["peers"].as_array().unwrap().len(), 1);

    other.run(&["serve", "--listen", "/ip4/127.0.0.1/udp/0/quic-v1"]).exits(2).says("swarm key");
    other.write("repo/swarm.key", "0123");
    other.run(&["serve", "--listen", LOOPBACK]).exits(2).says("is not a swarm key");
    other
        .configure("swarm_key = 'mislaid.key'")
        .run(&["serve", "--listen", LOOPBACK])
        .exits(2)
        .says("mislaid.key");
}

#[test]
fn a_named_peer_is_dialled_again_after_either_side_restarts() {
    let (library, copy) = (Place::new(), Place::new());
    let first = library.serve(&[]);
    let (listener, id) = (first.listener().to_owned(), first.peer().to_owned());
    let ours = copy.serve(&["--peer", first.address()]);
    assert!(is_connected(&copy, &id));
    drop(first);
    wait_until("the loss is noticed", || !is_connected(&copy, &id));
    // Without its own memory the library dials nobody.
    std::fs::remove_dir_all(library.path("repo/state")).unwrap();
    let _second = library.serve(&["--listen", &listener]);
    wait_until("it is connected again", || is_connected(&copy, &id));

    assert_eq!(ours.stop(), 0);
    let (cid, _ours) = (add(&library, b"remembered"), copy.serve(&[]));
    copy.json(&["pin", "add", &cid]);
    assert_eq!(pins(&copy), [(cid, true)]);
}
