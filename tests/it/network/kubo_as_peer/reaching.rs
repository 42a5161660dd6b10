//! What Kubo needs away from loopback: a reason to ask this node, a direct connection, and TLS.

use serde_json::Value;

use super::Kubo;
use crate::ingest::other_tools::{tool, with_kubo};
use crate::network::discovery::swarm_key;
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::namespaces::Host;
use crate::support::server::{add, entry_for, number, wait_until};

/// A Kubo that has no DHT, and treats every peer as a distant one.
fn distant_kubo(settings: &[(&str, &str)]) -> Place {
    let place = with_kubo();
    let distant = [
        ("Internal.Bitswap.BroadcastControl", r#"{"LocalPeers": true, "PeeredPeers": true}"#),
        ("Routing.Type", r#""none""#),
    ];
    for (name, value) in distant.iter().chain(settings) {
        tool(&place, "ipfs", &["config", "--json", name, value]).exits(0);
    }
    place
}

/// The CID of a capture, which is never announced.
fn put_capture(library: &Place) -> String {
    let root = library.put("a.warc", crawl("a.example", 3));
    text(&library.rows(&["ls", &root])[1]["cid"]).to_owned()
}

fn wait_for_greeting(kubo: &Kubo) {
    wait_until("Kubo has heard from the server", || {
        let figures: Value = serde_json::from_str(&kubo.line(&["bitswap", "stat", "--enc=json"])).unwrap();
        number(&figures["MessagesReceived"]) > 0
    });
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn a_distant_kubo_finds_an_unannounced_capture_whichever_side_has_dialled() {
    let library = Place::new();
    let capture = put_capture(&library);
    let [dialled, dialling] = [(); 2].map(|()| Kubo::start(distant_kubo(&[])));
    let server = library.serve(&["--peer", &dialled.address]);
    dialling.line(&["swarm", "connect", server.address()]);
    for kubo in [dialled, dialling] {
        wait_for_greeting(&kubo);
        assert!(kubo.line(&["dag", "get", &capture]).contains("a.example"));
    }
}

/// A bridge with a public address, which homes can be connected to.
fn world() -> Host {
    let world = Host::first();
    world.shell(
        "ip link add name world type bridge; ip address add 11.0.0.1/24 dev world; ip link set world up",
    );
    world
}

/// Has a Kubo on `host` get a capture from a server behind a router, which it knows only through a relay.
fn fetch_through_relay(world: &Host, host: &Host, settings: &[(&str, &str)]) {
    let ([_router, home], public, library) = (world.home(2), Place::new(), Place::new());
    let capture = put_capture(&library);
    let relay = world.serve(public.configure("relay = true"), &["--listen", "/ip4/11.0.0.1/tcp/4737"]);
    let server = home.serve(library.configure(&format!("relays = ['{}']", relay.address())), &[]);
    wait_until("the server has its place at the relay", || {
        library.json(&["peers"])["addresses"].to_string().contains("p2p-circuit")
    });
    // Its commands reach it by a socket, from outside the namespace.
    let place = distant_kubo(settings);
    tool(&place, "ipfs", &["config", "Addresses.API", &format!("/unix{}", place.path("api").display())])
        .exits(0);
    let kubo = Kubo::start_with(place, host.command("ipfs"));
    kubo.line(&["swarm", "connect", &format!("{}/p2p-circuit/p2p/{}", relay.address(), server.peer())]);
    wait_for_greeting(&kubo);
    assert!(kubo.line(&["dag", "get", &capture]).contains("a.example"));
    assert_eq!(entry_for(&library, kubo.peer()).unwrap()["relayed"], false);
}

#[test]
#[ignore = "needs ipfs, WARCHAIN_SHARED, ip, nft and network namespaces"]
fn a_kubo_that_comes_through_a_relay_is_dialled_directly_and_served() {
    let world = world();
    let settings =
        [("Addresses.Swarm", r#"["/ip4/11.0.0.1/tcp/4001"]"#), ("Swarm.EnableHolePunching", "false")];
    fetch_through_relay(&world, &world, &settings);
}

#[test]
#[ignore = "needs ipfs, WARCHAIN_SHARED, ip, nft and network namespaces"]
fn a_kubo_behind_another_router_is_served_through_a_punched_hole() {
    let world = world();
    let [_router, home] = world.home(3);
    // On the internet, its peers would have told it these addresses.
    let settings = [
        ("Addresses.Swarm", r#"["/ip4/0.0.0.0/tcp/4001", "/ip4/0.0.0.0/udp/4001/quic-v1"]"#),
        ("Addresses.Announce", r#"["/ip4/11.0.0.3/tcp/4001", "/ip4/11.0.0.3/udp/4001/quic-v1"]"#),
        ("Swarm.RelayClient.Enabled", "true"),
        ("Swarm.EnableHolePunching", "true"),
    ];
    fetch_through_relay(&world, &home, &settings);
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn a_kubo_with_only_tls_dials_and_is_dialled_with_and_without_a_swarm_key() {
    for key in [None, Some(swarm_key(1))] {
        let (library, reader) = (Place::new(), Place::new());
        let place = distant_kubo(&[("Swarm.Transports.Security.Noise", "false")]);
        for (place, folder) in [(&library, "repo"), (&reader, "repo"), (&place, "kubo")] {
            key.iter().for_each(|key| _ = place.write(&format!("{folder}/swarm.key"), key));
        }
        let (ours, server, kubo) =
            (add(&library, &noise(1, 2 << 20)), library.serve(&[]), Kubo::start(place));
        kubo.line(&["swarm", "connect", server.address()]);
        wait_for_greeting(&kubo);
        assert!(kubo.run(&["cat", &ours]).exits(0).stdout == noise(1, 2 << 20));
        let theirs = kubo.line(&["add", "-Q", kubo.place.write("file", noise(2, 2 << 20))]);
        assert!(reader.run(&["get", &theirs, "--peer", &kubo.address]).exits(0).stdout == noise(2, 2 << 20));
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_is_left_with_no_want_that_it_could_not_meet() {
    let (reader, kubo) = (Place::new(), Kubo::start(with_kubo()));
    let server = reader.serve(&["--peer", &kubo.address]);
    reader.run(&["get", &add(&Place::new(), b"nobody has this")]).exits(1).says("nobody has it");
    wait_until("the want is cancelled", || {
        kubo.line(&["bitswap", "wantlist", "--peer", server.peer()]).is_empty()
    });
}
