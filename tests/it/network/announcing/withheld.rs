//! What is withheld stays out of the DHT.

use serde_json::Value;

use super::mock_dht::MockDht;
use super::{metric, provides, put_files};
use crate::network::names::dht_client::{LOCAL_DHT, PUT_VALUE, key_of};
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{Serving, add, wait_until};

/// Returns once all that was due has been announced.
fn wait_for_announcements(library: &Place, server: &Serving, dht: &MockDht) {
    let last = key_of(&add(library, b"the last"));
    wait_until("the last root is announced", || dht.holders().contains_key(&last));
    wait_until("the files follow", || metric(server, "announce_backlog{kind=\"files\"}") == 0);
}

#[test]
fn no_peer_is_ever_sent_the_key_of_what_is_withheld() {
    let (library, dht) = (Place::new(), MockDht::start(LOCAL_DHT, "127.0.0.1", 1));
    let excluded = add(&Place::new(), b"excluded");
    library.json(&["access", "close", "collection:papers"]);
    library.json(&["access", "block", "blocked.example"]);
    library.json(&["access", "exclude", &excluded]);
    let server = library.serve(&["--peer", &dht.address()]);
    let (closed, mut secrets) = put_files(&library, "a.example", 2, &["--collection", "papers"]);
    secrets.extend(["root", "collection"].map(|field| text(&closed[field]).to_owned()));
    secrets.push(add(&library, b"excluded"));
    secrets.push(add(&library, &response("https://blocked.example/", "", "blocked")));
    let (_, open) = put_files(&library, "b.example", 1, &[]);
    wait_for_announcements(&library, &server, &dht);

    assert!(dht.holders().contains_key(&key_of(&open[0])));
    // A walk gives its key away too.
    let heard = dht.heard();
    for cid in secrets {
        assert!(heard.iter().all(|(_, message)| message.key != key_of(&cid)), "{cid}");
    }
}

#[test]
fn a_put_that_brings_a_file_of_another_crawl_under_a_rule_ends_its_announcement() {
    let library = Place::new();
    library.json(&["access", "close", "collection:papers"]);
    library.json(&["access", "block", "blocked.example"]);
    let ((open, files), plain) = (put_files(&library, "a.example", 2, &[]), add(&library, b"a body"));
    let server = library.serve(&[]);
    assert!(provides(&server, &files[0]) && provides(&server, &plain));

    // Its one file is also the first of the open crawl.
    put_files(&library, "a.example", 1, &["--collection", "papers"]);
    wait_until("the shared file is withdrawn", || !provides(&server, &files[0]));
    library.put("blocked.warc", response("https://blocked.example/", "", "a body"));
    wait_until("the file with the same bytes is withdrawn", || !provides(&server, &plain));
    assert!(provides(&server, &files[1]) && provides(&server, text(&open["root"])));
}

#[test]
fn a_name_is_announced_only_while_some_peer_may_read_what_it_points_at() {
    let (library, dht) = (Place::new(), MockDht::start(LOCAL_DHT, "127.0.0.1", 1));
    library.json(&["access", "close", "collection:papers"]);
    put_files(&library, "a.example", 1, &["--collection", "papers"]);
    let server = library.serve(&["--peer", &dht.address()]);
    let published: Value = library.run(&["name", "publish", "papers", "--json"]).exits(0).json();
    assert!(text(&published["warnings"][0]).contains("withheld from every peer"), "{published}");
    wait_for_announcements(&library, &server, &dht);
    let is_sent = || dht.heard().iter().any(|(_, message)| message.kind == PUT_VALUE);
    assert!(!is_sent());

    let reader = Place::new().json(&["id"]);
    library.json(&["access", "close", "papers", "--peer", text(&reader["peer"])]);
    wait_until("the name is announced for the reader", is_sent);
    library.json(&["access", "close", "papers", "--revoke", text(&reader["peer"])]);
    wait_until("it is no longer renewed", || metric(&server, "announce_records{kind=\"names\"}") == 0);
}
