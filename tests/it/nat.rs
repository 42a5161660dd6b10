//! Nodes behind NAT and on one LAN, in network namespaces that have no way out.

use std::process::Command;

use crate::command::{Ended, Place, text};
use crate::records::noise;
use crate::serving::{Running, Serving, add, entry_for, wait_until};

/// A network namespace, which lives as long as its process.
struct Host(Running);

impl Host {
    fn first() -> Self {
        Self::start(Command::new("unshare").args(["--map-root-user", "--net", "sleep", "900"]))
    }

    fn another(&self) -> Self {
        Self::start(self.command("unshare").args(["--net", "sleep", "900"]))
    }

    fn start(command: &mut Command) -> Self {
        let host = Self(Running(command.spawn().unwrap()));
        let name = format!("/proc/{}/comm", host.id());
        wait_until("the namespace exists", || std::fs::read_to_string(&name).unwrap().trim() == "sleep");
        host.shell("ip link set lo up");
        host
    }

    fn id(&self) -> String {
        self.0.0.id().to_string()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.id(), "--user", "--net", "--preserve-credentials", program]);
        command
    }

    fn shell(&self, script: &str) {
        Ended::of(self.command("sh").args(["-ec", script])).exits(0);
    }

    /// Runs a cable, called `name` here, to `other`, which gets `address` on it.
    fn cable(&self, name: &str, other: &Self, address: &str) {
        self.shell(&format!(
            "ip link add name {name} type veth peer name up0 netns {}; ip link set {name} up",
            other.id()
        ));
        other.shell(&format!("ip address add {address}/24 dev up0; ip link set up0 up"));
    }

    /// A router on the bridge that lets nothing in unasked, and a machine behind it.
    fn home(&self, number: u8) -> [Self; 2] {
        let (router, machine) = (self.another(), self.another());
        self.cable(&format!("port{number}"), &router, &format!("11.0.0.{number}"));
        self.shell(&format!("ip link set port{number} master world"));
        router.cable("lan", &machine, &format!("192.168.{number}.2"));
        router.shell(&format!(
            "ip address add 192.168.{number}.1/24 dev lan; echo 1 >/proc/sys/net/ipv4/ip_forward
             nft add table ip home
             nft 'add chain ip home out {{ type nat hook postrouting priority 100; }}'
             nft add rule ip home out oifname up0 masquerade
             nft 'add chain ip home in {{ type filter hook input priority 0; policy drop; }}'"
        ));
        machine.shell(&format!("ip route add default via 192.168.{number}.1"));
        [router, machine]
    }

    fn serve(&self, place: &Place, arguments: &[&str]) -> Serving {
        let mut command = self.command(env!("CARGO_BIN_EXE_warchain"));
        command.args(["serve", "--json", "--repo"]).arg(place.path("repo")).args(arguments);
        Serving::start(place, command)
    }
}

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
