//! Which addresses go into each DHT.

use std::collections::BTreeSet;

use libp2p::Multiaddr;

use super::mock_dht::MockDht;
use crate::network::names::dht_client::{ADD_PROVIDER, LOCAL_DHT, PUBLIC_DHT, Peer, ask_in};
use crate::support::command::Place;
use crate::support::namespaces::is_inside_namespace;
use crate::support::server::{add, eventually, wait_until};

/// The IP addresses at which these peers are said to be.
fn hosts<'a>(peers: impl IntoIterator<Item = &'a Peer>) -> Vec<String> {
    let addresses = peers.into_iter().flat_map(|peer| peer.addresses.clone());
    let host = |bytes: Vec<u8>| {
        Multiaddr::try_from(bytes).unwrap().to_string().split('/').nth(2).unwrap().to_owned()
    };
    addresses.map(host).collect::<BTreeSet<_>>().into_iter().collect()
}

fn announced_hosts(dht: &MockDht) -> Vec<String> {
    hosts(dht.heard().iter().filter(|(_, it)| it.kind == ADD_PROVIDER).flat_map(|(_, it)| &it.providers))
}

#[test]
#[ignore = "needs ip and network namespaces"]
fn the_public_dht_gets_only_public_addresses() {
    let test = "the_public_dht_gets_only_public_addresses";
    if !is_inside_namespace(module_path!(), test, &["11.0.0.1", "192.168.1.1"]) {
        return;
    }
    let (public, lan) =
        (MockDht::start(PUBLIC_DHT, "11.0.0.1", 1), MockDht::start(LOCAL_DHT, "192.168.1.1", 1));
    let (hidden, library) = (Place::new(), Place::new());
    let cid = add(&hidden, b"notice");
    let server = hidden.serve(&["--listen", "/ip4/192.168.1.1/tcp/0", "--peer", &public.address()]);
    wait_until("it says that it cannot announce", || {
        hidden.json(&["peers"])["announcing"]["roots"]["undelivered"] == 1
    });
    assert!(public.holders().is_empty());
    assert!(ask_in(PUBLIC_DHT, server.address(), &cid).providers.is_empty());
    drop(server);

    add(&library, b"notice");
    let everywhere =
        ["--listen", "/ip4/0.0.0.0/tcp/0", "--peer", &public.address(), "--peer", &lan.address()];
    let server = library.serve(&everywhere);
    wait_until("both have a record", || !public.holders().is_empty() && !lan.holders().is_empty());
    wait_until("it has all its addresses", || announced_hosts(&lan).contains(&"192.168.1.1".to_owned()));
    assert_eq!(announced_hosts(&public), ["11.0.0.1"]);
    assert_eq!(hosts(&ask_in(PUBLIC_DHT, server.address(), &cid).providers), ["11.0.0.1"]);
    assert_eq!(hosts(&ask_in(LOCAL_DHT, server.address(), &cid).providers), ["11.0.0.1", "192.168.1.1"]);

    // A peer that is dialled on the LAN is passed on with its public address alone.
    let (neighbour, port) = (Place::new(), server.listener().rsplit('/').next().unwrap());
    let on_lan = format!("/ip4/192.168.1.1/tcp/{port}/p2p/{}", server.peer());
    let second = neighbour.serve(&["--listen", "/ip4/0.0.0.0/tcp/0", "--peer", &on_lan]);
    let answer = eventually("the neighbour holds the record", || {
        Some(ask_in(PUBLIC_DHT, second.address(), &cid)).filter(|it| !it.providers.is_empty())
    });
    assert_eq!(hosts(answer.providers.iter().chain(&answer.closer)), ["11.0.0.1"]);
}
