//! Nodes behind NAT and on one LAN, in network namespaces that have no way out.

use crate::support::archives::noise;
use crate::support::command::{Place, text};
use crate::support::namespaces::Host;
use crate::support::server::{add, entry_for, wait_until};

#[test]
#[ignore = "needs ip, nft and network namespaces"]
fn two_nodes_behind_nat_find_a_relay_and_each_other_and_punch_through() {
    let world = Host::first();
    world.shell(
        "ip link add name world type bridge; ip address add 11.0.0.1/24 dev world; ip link set world up",
    );
    let ([_router, library_host], [_other_router, reader_host]) = (world.home(2), world.home(3));
    let ([public, library, reader], content) = ([(); 3].map(|()| Place::new()), noise(1, 2 << 20));
    let cid = add(&library, &content);
    let relay = world.serve(public.configure("relay = true"), &["--listen", "/ip4/11.0.0.1/tcp/4737"]);
    let holder = library_host.serve(&library, &["--peer", relay.address()]);
    let _reader = reader_host.serve(&reader, &["--peer", relay.address()]);

    wait_until("the library knows that it is behind NAT, and has a relay", || {
        let state = library.json(&["peers"]);
        let is_relayed =
            state["addresses"].as_array().unwrap().iter().any(|it| text(it).contains("p2p-circuit"));
        state["reachability"] == "private" && is_relayed
    });
    assert!(reader.run(&["get", &cid, "--timeout", "100"]).exits(0).stdout == content);
    wait_until("the connection is direct", || {
        entry_for(&reader, holder.peer()).is_some_and(|it| it["connected"] == true && it["relayed"] == false)
    });
    drop(relay);
    let later = add(&library, b"without the relay");
    assert_eq!(reader.run(&["get", &later, "--timeout", "100"]).exits(0).text(), "without the relay");
}

#[test]
#[ignore = "needs ip and network namespaces"]
fn mdns_finds_a_neighbour_only_when_it_is_switched_on() {
    let left = Host::first();
    let right = left.another();
    left.cable("lan", &right, "192.168.9.2");
    left.shell("ip address add 192.168.9.1/24 dev lan");
    let [library, reader, hermit] = [(); 3].map(|()| Place::new());
    let cid = add(&library, b"next door");
    let _hermit = right.serve(&hermit, &[]);
    let _library = left.serve(library.configure("mdns = true"), &[]);
    let _reader = right.serve(reader.configure("mdns = true"), &[]);
    assert_eq!(reader.run(&["get", &cid, "--timeout", "100"]).exits(0).text(), "next door");
    hermit.run(&["get", &cid]).exits(1).says("no peer is connected");
}
