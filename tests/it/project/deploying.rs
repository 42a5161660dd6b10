//! What an administrator installs beside the program.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::command::{Ended, Place, in_project, text};
use crate::support::namespaces::Host;
use crate::support::server::{Running, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_warchain");

#[test]
fn bash_completes_a_command_and_each_has_a_man_page() {
    let place = Place::new();
    let script = place.run(&["completions", "bash"]).exits(0).text();
    let typed =
        "COMP_WORDS=(warchain site res); COMP_CWORD=2; _warchain warchain res site; echo ${COMPREPLY[@]}";
    let file = place.path(place.write("complete.sh", script + typed));
    assert_eq!(Ended::of(Command::new("bash").arg(file)).exits(0).text(), "restore\n");
    place.run(&["man", "man/man1"]).exits(0);
    let page = String::from_utf8(place.read("man/man1/warchain-site-restore.1")).unwrap();
    for words in [r"\-\-force", env!("CARGO_PKG_VERSION"), ".BR warchain-site (1)"] {
        assert!(page.contains(words), "{words}");
    }
    assert!(place.path("man/man1/warchain.1").exists() && !place.path("repo").exists());
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit() {
    let (place, unit) =
        (Place::new(), std::fs::read_to_string(in_project("examples/deploy/warchain.service")).unwrap());
    let unit = place.path(place.write("warchain.service", unit.replace("/usr/local/bin/warchain", BINARY)));
    assert_eq!(
        Ended::of(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(unit)).exits(0).stderr,
        ""
    );
}

#[test]
#[ignore = "needs ip and network namespaces"]
fn the_containers_script_founds_a_chain_of_four_that_survives_a_restart() {
    let (names, shared, bridge) = (["north", "south", "east", "west"], Place::new(), Host::first());
    bridge.shell("ip link add name world type bridge; ip link set world up");
    shared.write(
        "hosts",
        String::from_iter((1..).zip(names).map(|(number, name)| format!("10.0.0.{number} {name}\n"))),
    );
    let machines = Vec::from_iter((1..).zip(names).map(|(number, name)| {
        let host = bridge.another();
        bridge.cable(name, &host, &format!("10.0.0.{number}"));
        bridge.shell(&format!("ip link set {name} master world"));
        (name, host, Place::new())
    }));
    let start = |(name, host, place): &(&str, Host, Place)| {
        let mut command = host.command("unshare");
        command.args([
            "--mount",
            "sh",
            "-c",
            "mount --bind \"$FOUNDING/hosts\" /etc/hosts && exec \"$0\" \"$@\"",
        ]);
        command
            .arg(in_project("examples/deploy/validators.sh"))
            .args(names)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.env(
            "PATH",
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap()),
        );
        Running(
            command
                .env("VALIDATOR", name)
                .env("FOUNDING", shared.path(""))
                .env("WARCHAIN_REPO", place.path("repo"))
                .spawn()
                .unwrap(),
        )
    };
    for (sample, (_, _, place)) in
        ["examples/sample.warc", "examples/sample-later.warc"].iter().zip(&machines)
    {
        let _running = Vec::from_iter(machines.iter().map(start));
        wait_until("it serves", || {
            std::os::unix::net::UnixStream::connect(place.path("repo/run/socket")).is_ok()
        });
        let stored = place.json(&["put", in_project(sample).to_str().unwrap(), "--timeout", "100"]);
        let verified = place.json(&["verify", text(&stored["root"])]);
        assert!(
            verified["total_stake"] == 4 && verified["signers"].as_array().unwrap().len() >= 3,
            "{verified}"
        );
    }
}
