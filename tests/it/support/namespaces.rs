//! Network namespaces that have no way out.

use std::process::Command;

use super::command::{Ended, Place};
use super::server::{Running, Serving, wait_until};

/// Runs the test of this name again, in a namespace that has these addresses, so that its mock peers are there too.
/// Returns whether this is that second run.
pub fn is_inside_namespace(module: &str, test: &str, addresses: &[&str]) -> bool {
    const INSIDE: &str = "WARCHAIN_TEST_IN_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let (host, name) = (Host::first(), format!("{}::{test}", module.split_once("::").unwrap().1));
    addresses.iter().for_each(|address| host.shell(&format!("ip address add {address}/32 dev lo")));
    let mut again = host.command(std::env::current_exe().unwrap().to_str().unwrap());
    let output = Ended::of(again.args(["--exact", &name, "--include-ignored"]).env(INSIDE, "1")).text();
    assert!(output.contains(" 1 passed"), "{output}");
    false
}

/// A network namespace, which lives as long as its process.
pub struct Host(Running);

impl Host {
    pub fn first() -> Self {
        Self::start(Command::new("unshare").args(["--map-root-user", "--net", "sleep", "900"]))
    }

    pub fn another(&self) -> Self {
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

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.id(), "--user", "--net", "--preserve-credentials", program]);
        command
    }

    pub fn shell(&self, script: &str) {
        Ended::of(self.command("sh").args(["-ec", script])).exits(0);
    }

    /// Runs a cable, called `name` here, to `other`, which gets `address` on it.
    pub fn cable(&self, name: &str, other: &Self, address: &str) {
        self.shell(&format!(
            "ip link add name {name} type veth peer name up0 netns {}; ip link set {name} up",
            other.id()
        ));
        other.shell(&format!("ip address add {address}/24 dev up0; ip link set up0 up"));
    }

    /// A router on the bridge that lets nothing in unasked, and a machine behind it.
    pub fn home(&self, number: u8) -> [Self; 2] {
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

    pub fn serve(&self, place: &Place, arguments: &[&str]) -> Serving {
        let mut command = self.command(env!("CARGO_BIN_EXE_warchain"));
        command.args(["serve", "--json", "--repo"]).arg(place.path("repo")).args(arguments);
        Serving::start(place, command)
    }
}
