//! Announcing while most peers are stopped, with their connections still open.

use super::dht_client::ask;
use crate::support::command::{Place, text};
use crate::support::server::{Serving, add, entry_for, wait_until};

/// The publisher's server, and those of its peers.
fn serve_among(publisher: &Place, peers: &[Place]) -> (Serving, Vec<Serving>) {
    let servers = Vec::from_iter(peers.iter().map(|place| place.serve(&[])));
    let server = publisher.serve(&Vec::from_iter(servers.iter().flat_map(|it| ["--peer", it.address()])));
    for peer in &servers {
        wait_until("it is known", || {
            entry_for(publisher, peer.peer()).is_some_and(|it| it["agent"].is_string())
        });
    }
    (server, servers)
}

/// What a newcomer learns of a name from one peer.
fn resolves_at(peer: &Serving, name: &str, cid: &str) -> bool {
    let resolved = Place::new().run(&["name", "resolve", name, "--peer", peer.address(), "--timeout", "3"]);
    resolved.text().contains(cid)
}

#[test]
fn names_and_provider_records_reach_the_one_live_peer_among_nine_frozen_ones() {
    let (publisher, peers) = (Place::new(), [(); 10].map(|()| Place::new()));
    let (server, servers) = serve_among(&publisher, &peers);
    servers[1..].iter().for_each(|it| it.process.signal("STOP"));
    let cid = add(&publisher, b"notice");
    let published = publisher.json(&["name", "publish", &cid]);
    assert_eq!((&published["peers"], &published["warnings"]), (&1.into(), &serde_json::json!([])));
    wait_until("the live peer knows the provider", || ask(&servers[0], &cid).providers == [server.peer()]);
    wait_until("the frozen peers are evicted", || ask(&server, &cid).routes == [servers[0].peer()]);

    // The publisher cannot answer for itself.
    server.process.signal("STOP");
    wait_until("the live peer has the name", || resolves_at(&servers[0], text(&published["name"]), &cid));
}

#[test]
fn a_command_without_a_server_reaches_the_live_peer_too() {
    let (publisher, peers) = (Place::new(), [(); 10].map(|()| Place::new()));
    let (server, servers) = serve_among(&publisher, &peers);
    assert_eq!(server.stop(), 0);
    servers[1..].iter().for_each(|it| it.process.signal("STOP"));
    let cid = add(&publisher, b"notice");
    let published = publisher.json(&["name", "publish", &cid]);
    assert_eq!(published["peers"], 1);
    wait_until("the live peer has the name", || resolves_at(&servers[0], text(&published["name"]), &cid));
}

#[test]
fn records_that_reach_nobody_are_reported_and_sent_again() {
    let (publisher, peers) = (Place::new(), [Place::new()]);
    let (server, servers) = serve_among(&publisher, &peers);
    servers[0].process.signal("STOP");
    let cid = add(&publisher, b"notice");
    let published = publisher.run(&["name", "publish", &cid, "--json"]).exits(0).json();
    assert_eq!(published["peers"], 0);
    assert!(text(&published["warnings"][0]).contains("no peer has the record yet"), "{published}");
    // Any write has the server look at its announcements now.
    let logs = |words: &str| {
        add(&publisher, b"notice");
        publisher.log().contains(words)
    };
    wait_until("the failure is logged", || logs("no peer took the records of 1 name"));
    let counts = |count: u64| {
        server.client().get("/metrics").text().contains(&format!("\nwarchain_undelivered_records {count}\n"))
    };
    wait_until("both records are counted", || counts(2));
    servers[0].process.signal("CONT");
    wait_until("the recovery is logged", || logs("the records reach peers again"));
    assert!(counts(0));
    assert_eq!(ask(&servers[0], &cid).providers, [server.peer()]);
    drop(server);
    assert!(resolves_at(&servers[0], text(&published["name"]), &cid));
}

#[test]
fn a_peer_that_comes_late_gets_the_records_and_one_that_is_gone_is_evicted() {
    let (publisher, peers, late) = (Place::new(), [Place::new(), Place::new()], Place::new());
    let cid = add(&publisher, b"notice");
    let (server, mut servers) = serve_among(&publisher, &peers);
    wait_until("it is announced", || ask(&servers[0], &cid).providers == [server.peer()]);
    let newcomer = late.serve(&["--peer", server.address()]);
    wait_until("the newcomer knows the provider", || ask(&newcomer, &cid).providers == [server.peer()]);
    let gone = servers.remove(0).peer().to_owned();
    wait_until("it is no longer routed through", || !ask(&server, &cid).routes.contains(&gone));
    assert_eq!(publisher.json(&["name", "publish", &cid])["peers"], 2);
}
