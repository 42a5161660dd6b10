//! Every command beside a running server, and the server's own start and end.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::sharing::ABSENT;
use crate::support::archives::*;
use crate::support::command::{Ended, Place, text};
use crate::support::mock_peer::{Manner, MockPeer};
use crate::support::server::{
    LOOPBACK, Running, Serving, add, eventually, number, pins, sent_bytes, wait_until,
};

#[test]
fn every_command_works_while_serve_runs() {
    let (place, reader) = (Place::new(), Place::new());
    let server = place.serve(&[]);
    assert_eq!(place.json(&["id"])["peer"], server.peer());
    let first = place.json(&["put", place.write("in/a.warc", crawl("a.example", 3)), "--collection", "news"]);
    let (root, piped) = (text(&first["root"]), crawl("b.example", 2));
    let second = place.run_with_input(&["put", "-", "--json"], &piped).exits(0).json();
    assert_eq!(
        second["root"],
        reader.run_with_input(&["put", "-", "--json"], &piped).exits(0).json()["root"]
    );
    place.run_with_input(&["put", "-"], &piped[..piped.len() - 50]).exits(3).says("standard input");
    place.run(&["put", "absent.warc"]).exits(2).says("absent.warc");
    assert_eq!(
        place.run_with_input(&["add", "-", "--json"], b"plain").exits(0).json()["root"],
        add(&place, b"plain")
    );

    let capture = place.rows(&["ls", "news"]).remove(0);
    let (cid, url) = (text(&capture["cid"]), text(&capture["url"]));
    place.json(&["export", root, "--format", "car", "-o", "a.car"]);
    for arguments in [
        &["import", "a.car"][..],
        &["get", cid, "-o", "body"],
        &["verify", root],
        &["proof", cid, "-o", "proof"],
        &["compare", root, text(&second["root"])],
        &["history", url],
        &["diff", cid, cid],
        &["duplicates"],
        &["seen", url],
        &["log", "news"],
        &["name", "publish", "news"],
        &["pin", "rm", text(&second["root"])],
        &["gc"],
        &["check"],
        &["check", "--repair"],
        &["stats"],
        &["peers"],
        &["key", "protect", "--new-passphrase-file", place.write("secret", "open sesame")],
    ] {
        place.json(arguments);
    }
    // The server has the key unlocked, and serves from the indexes that the repair built.
    let last = place.put("c.warc", crawl("c.example", 1));
    assert_eq!(reader.json(&["pin", "add", &last, "--peer", server.address()])["captures"], 1);
    assert_eq!(server.stop(), 0);
    assert!(!place.path("repo/run").exists());
    assert_eq!(place.json(&["check"])["clean"], true);
    place.run(&["serve", "--listen", LOOPBACK]).exits(2).says("passphrase");
}

#[test]
fn puts_and_gc_go_on_beside_a_long_pin_which_pin_rm_ends() {
    let (library, place) = (Place::new(), Place::new());
    let cid = add(&library, &noise(1, 40 << 20));
    let source = library.configure("upload_limit = 200_000").serve(&[]);
    let _server = place.serve(&["--peer", source.address()]);
    std::thread::scope(|scope| {
        let pin = scope.spawn(|| place.run(&["pin", "add", &cid]));
        wait_until("the pin is under way", || sent_bytes(&library) > 100_000);
        let puts = ["a", "b", "c"].map(|site| {
            let place = &place;
            scope.spawn(move || place.put(&format!("{site}.warc"), crawl(&format!("{site}.example"), 20)))
        });
        place.json(&["gc"]);
        puts.into_iter().for_each(|put| _ = place.json(&["verify", &put.join().unwrap()]));
        place.json(&["pin", "rm", &cid]);
        pin.join().unwrap().exits(2).says("removed meanwhile");
    });
    assert_eq!(pins(&place).len(), 3);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn a_server_that_is_stopped_midway_keeps_what_it_has_fetched() {
    let (library, place) = (Place::new(), Place::new());
    let cid = add(&library, &noise(2, 40 << 20));
    let source = library.configure("upload_limit = 500_000").serve(&[]);
    let server = place.serve(&["--peer", source.address()]);
    std::thread::scope(|scope| {
        let pin = scope.spawn(|| place.run(&["pin", "add", &cid]));
        wait_until("the pin is under way", || sent_bytes(&library) > 1_000_000);
        assert_eq!(server.stop(), 0);
        pin.join().unwrap().exits(2).says("stopping");
    });
    assert_eq!(pins(&place), [(cid, false)]);
    assert!(number(&place.json(&["stats"])["pack_bytes"]) > 200_000);
}

#[test]
fn a_killed_server_leaves_nothing_in_the_way() {
    let place = Place::new();
    let server = place.serve(&[]);
    let root = place.put("a.warc", crawl("a.example", 3));
    assert_eq!(place.path("repo/run").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    place.run(&["serve", "--listen", LOOPBACK]).exits(2).says("already runs");
    Place::new().run(&["serve", "--listen", server.listener()]).exits(2).says("in use");
    drop(server);
    place.json(&["verify", &root]);
    place.put("b.warc", crawl("b.example", 1));
    assert_eq!(place.serve(&[]).stop(), 0);
}

#[test]
fn a_repository_with_a_long_path_is_served_too() {
    let (place, folder) = (Place::new(), "deep/".repeat(40));
    let serve = ["--repo", &folder, "--json", "serve", "--listen", LOOPBACK, "--http", "127.0.0.1:0"];
    let _server = Serving::start(&place, place.command(&serve));
    assert_eq!(place.json(&["--repo", &folder, "peers"])["serving"], true);
    assert!(fs::read_to_string(place.path(&folder).join("config.toml")).unwrap().contains("# mdns = false"));
}

#[test]
fn a_fetch_ends_with_its_command_and_a_slow_pin_holds_up_no_other() {
    let (library, place, silent) = (Place::new(), Place::new(), MockPeer::start(Manner::Silent));
    let server = place.serve(&["--peer", &silent.address]);
    let abandoned = Running(place.command(&["get", ABSENT, "--timeout", "100000"]).spawn().unwrap());
    assert!(silent.heard.iter().flat_map(|message| message.wantlist).any(|list| !list.entries.is_empty()));
    drop(abandoned);
    let mut repair = Running(
        place.command(&["check", "--repair"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    assert!(eventually("the repair ends", || repair.0.try_wait().unwrap()).success());

    let (slow, quick) = (add(&library, &noise(1, 40 << 20)), add(&library, b"quick"));
    place.json(&["peers", "--forget", &silent.peer]);
    place.run(&["pin", "add", &slow]).exits(1);
    let source = library.configure("upload_limit = 200_000").serve(&["--peer", server.address()]);
    wait_until("the slow pin is under way", || sent_bytes(&library) > 0);
    drop(source);
    place.run(&["pin", "add", &quick, "--timeout", "0.1"]).exits(1);
    let other = Place::new();
    add(&other, b"quick");
    let _other = other.serve(&["--peer", server.address()]);
    wait_until("the quick pin is done", || pins(&place).contains(&(quick.clone(), true)));
    assert!(pins(&place).contains(&(slow, false)));
}

#[test]
fn a_name_that_is_not_utf_8_reaches_the_server() {
    let (place, name) = (Place::new(), OsStr::from_bytes(b"caf\xe9.warc"));
    fs::write(place.path("").join(name), crawl("a.example", 1)).unwrap();
    let _server = place.serve(&[]);
    for command in ["put", "add"] {
        Ended::of(place.command(&[command]).arg(name)).exits(0);
    }
    assert_eq!(pins(&place).len(), 2);
}
