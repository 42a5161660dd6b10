//! Unmodified Kubo on the same loopback network, in both directions.

mod reaching;

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::announcing::put_files;
use super::discovery::swarm_key;
use crate::ingest::other_tools::{tool, with_kubo};
use crate::support::archives::*;
use crate::support::command::{Ended, Place, text};
use crate::support::server::{Running, add, entry_for, eventually, number, wait_until};

pub struct Kubo {
    _daemon: Running,
    pub place: Place,
    address: String,
}

impl Kubo {
    pub fn start(place: Place) -> Self {
        Self::start_with(place, Command::new("ipfs"))
    }

    fn start_with(place: Place, mut command: Command) -> Self {
        command
            .arg("daemon")
            .env("IPFS_PATH", place.path("kubo"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let daemon = Running(command.spawn().unwrap());
        wait_until("Kubo is ready", || place.path("kubo/api").exists());
        let address = eventually("Kubo listens", || {
            let id: Value = serde_json::from_slice(&tool(&place, "ipfs", &["id"]).stdout).ok()?;
            Some(id["Addresses"][0].as_str()?.to_owned())
        });
        Self { _daemon: daemon, place, address }
    }

    fn run(&self, arguments: &[&str]) -> Ended {
        tool(&self.place, "ipfs", &[&["--timeout=100s"], arguments].concat())
    }

    pub fn line(&self, arguments: &[&str]) -> String {
        self.run(arguments).exits(0).text().trim().to_owned()
    }

    fn peer(&self) -> &str {
        self.address.rsplit('/').next().unwrap()
    }

    /// Connects, and waits until its DHT routes through that peer.
    fn join(&self, address: &str) {
        self.line(&["swarm", "connect", address]);
        let peer = address.rsplit('/').next().unwrap();
        wait_until("Kubo routes through it", || self.line(&["stats", "dht", "lan"]).contains(peer));
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_pins_a_crawl_from_us_and_cat_gives_the_warc() {
    let (library, kubo) = (Place::new(), Kubo::start(with_kubo()));
    let content =
        [crawl("a.example", 1500), response("https://a.example/film", "", noise(1, 5 << 20))].concat();
    let stored = library.json(&["put", library.write("a.warc.gz", gzip(&content))]);
    let server = library.serve(&[]);
    kubo.line(&["swarm", "connect", server.address()]);
    kubo.line(&["pin", "add", text(&stored["root"])]);
    assert!(number(&entry_for(&library, kubo.peer()).unwrap()["sent_bytes"]) > 5 << 20);
    drop(server);
    assert!(kubo.run(&["--offline", "cat", text(&stored["files"][0]["cid"])]).exits(0).stdout == content);

    // Kubo has the crawl, but knows nothing of its commit.
    let copy = Place::new();
    copy.run(&["pin", "add", text(&stored["root"]), "--peer", &kubo.address])
        .exits(0)
        .says("no peer gave the commit");
    assert_eq!(copy.rows(&["ls", text(&stored["root"])]), library.rows(&["ls", text(&stored["root"])]));
    assert_eq!(entry_for(&copy, kubo.peer()).unwrap()["wrong_blocks"], 0);
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn we_pin_a_directory_from_kubo_in_either_cid_version() {
    let kubo = Kubo::start(with_kubo());
    kubo.place.write("tree/large.bin", noise(2, 6 << 20));
    kubo.place.write("tree/empty", "");
    (0..1500)
        .for_each(|number| _ = kubo.place.write(&format!("tree/many/{number:0200}"), number.to_string()));
    for flags in [&[][..], &["--cid-version=0", "--raw-leaves=false", "--chunker=size-262144"]] {
        let (root, copy) = (kubo.line(&[&["add", "-rQ", "tree"], flags].concat()), Place::new());
        copy.json(&["pin", "add", &root, "--peer", &kubo.address]);
        copy.json(&["peers", "--forget", kubo.peer()]);
        copy.json(&["gc"]);
        copy.json(&["get", &root, "-o", "tree"]);
        tool(&copy, "diff", &["-r", "tree", kubo.place.path("tree").to_str().unwrap()]).exits(0);

        let (server, other) = (copy.serve(&[]), Kubo::start(with_kubo()));
        other.line(&["swarm", "connect", server.address()]);
        assert!(other.run(&["cat", &format!("{root}/large.bin")]).exits(0).stdout == noise(2, 6 << 20));
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn each_finds_the_others_content_through_a_third_nodes_dht() {
    let (hub_place, kubo_hub) = (Place::new(), Kubo::start(with_kubo()));
    let our_hub = hub_place.serve(&[]);
    for (seed, hub) in [(3, our_hub.address()), (4, &kubo_hub.address)] {
        let (kubo, library, content) = (Kubo::start(with_kubo()), Place::new(), noise(seed, 300_000));
        kubo.join(hub);
        let theirs = kubo.line(&["add", "-Q", kubo.place.write("file", &content)]);
        kubo.line(&["routing", "provide", &theirs]);
        let reader = Place::new();
        let pinned = reader.json(&["pin", "add", &theirs, "--peer", hub, "--timeout", "100"]);
        assert_eq!(pinned["providers"][0]["peer"], kubo.peer());

        let root = library.put("a.warc", crawl(&format!("{seed}.example"), 3));
        let server = library.serve(&["--peer", hub]);
        let finds = |kubo: &Kubo| kubo.line(&["routing", "findprovs", "-n", "1", &root]) == server.peer();
        let newcomer = Kubo::start(with_kubo());
        newcomer.join(hub);
        wait_until("Kubo finds us", || finds(&newcomer));
        // With the provider stopped, only the third node can tell a later Kubo.
        drop((kubo, newcomer));
        let (late, id, listener) =
            (Kubo::start(with_kubo()), server.peer().to_owned(), server.listener().to_owned());
        assert_eq!(server.stop(), 0);
        late.join(hub);
        assert_eq!(late.line(&["routing", "findprovs", "-n", "1", &root]), id);
        let _server = library.serve(&["--listen", &listener]);
        late.line(&["pin", "add", &root]);
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn kubo_holds_the_records_that_it_was_sent_on_one_stream() {
    let (library, kubo) = (Place::new(), Kubo::start(with_kubo()));
    let (_, files) = put_files(&library, "a.example", 300, &[]);
    let server = library.serve(&["--peer", &kubo.address]);
    let state = eventually("nothing waits", || {
        let state = server.client().get("/api/v1/peers").json()["announcing"].clone();
        (state["files"]["waiting"] == 0 && number(&state["delivered"]) > 300).then_some(state)
    });
    assert!(state["files"]["undelivered"] == 0 && number(&state["walks"]) < 10, "{state}");
    let peer = server.peer().to_owned();
    drop(server);
    for cid in files.iter().step_by(50) {
        assert_eq!(kubo.line(&["routing", "findprovs", "-n", "1", cid]), peer);
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn each_resolves_the_others_name() {
    let (hub_place, library, reader) = (Place::new(), Place::new(), Place::new());
    let (hub, kubo) = (hub_place.serve(&[]), Kubo::start(with_kubo()));
    kubo.join(hub.address());
    let stored =
        library.json(&["put", library.write("a.warc", crawl("a.example", 2)), "--collection", "news"]);
    let ours = library.json(&["name", "publish", "news", "--peer", hub.address()]);
    assert_eq!(ours["peers"], 2);
    assert_eq!(
        kubo.line(&["name", "resolve", "--nocache", text(&ours["name"])]),
        format!("/ipfs/{}", text(&stored["collection"]))
    );

    let mut names = Vec::new();
    for kind in ["ed25519", "rsa"] {
        kubo.line(&["key", "gen", "--type", kind, kind]);
        for version in ["first", kind] {
            let cid = kubo.line(&["add", "-Q", kubo.place.write("file", version)]);
            let name = kubo.line(&["name", "publish", "-Q", "--key", kind, &cid]);
            assert_eq!(
                reader.run(&["get", &format!("/ipns/{name}"), "--peer", &kubo.address]).exits(0).text(),
                version
            );
            names.extend((version == kind).then_some((name, cid)));
        }
    }
    drop(kubo);
    for (name, cid) in names {
        assert_eq!(Place::new().json(&["name", "resolve", &name, "--peer", hub.address()])["cid"], cid);
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn a_swarm_key_admits_one_kubo_and_shuts_out_another() {
    let (library, member) = (Place::new(), with_kubo());
    library.write("repo/swarm.key", swarm_key(1));
    member.write("kubo/swarm.key", swarm_key(1));
    let (cid, server) = (add(&library, b"for members"), library.serve(&[]));
    let (member, stranger) = (Kubo::start(member), Kubo::start(with_kubo()));
    member.line(&["swarm", "connect", server.address()]);
    assert_eq!(member.line(&["cat", &cid]), "for members");
    let theirs = member.line(&["add", "-Q", member.place.write("file", noise(5, 2 << 20))]);
    assert!(library.get(&theirs.clone().into()) == noise(5, 2 << 20));

    stranger.run(&["swarm", "connect", server.address()]).exits(1);
    assert_eq!(entry_for(&library, stranger.peer()), None);
    Place::new().run(&["get", &theirs, "--peer", &member.address]).exits(1).says("swarm key");
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn a_kubo_whose_disk_has_rotted_loses_standing_and_another_peer_fills_in() {
    let (place, library, content) = (with_kubo(), Place::new(), noise(6, 12 << 20));
    let cid =
        tool(&place, "ipfs", &["add", "-Q", place.write("file", &content)]).exits(0).text().trim().to_owned();
    let blocks = walkdir::WalkDir::new(place.path("kubo/blocks")).into_iter().flatten();
    for block in blocks.filter(|it| it.metadata().unwrap().len() == 1 << 20) {
        fs::write(block.path(), noise(7, 1 << 20)).unwrap();
    }
    library.json(&["add", library.write("file", &content), "--profile", "unixfs-v1-2025"]);
    let (kubo, copy) = (Kubo::start(place), Place::new());
    let _server = copy.serve(&["--peer", &kubo.address]);
    copy.run(&["get", &cid, "--timeout", "1"]).exits(1);
    let honest = library.serve(&[]);
    assert!(
        copy.run(&["get", &cid, "--peer", honest.address(), "--timeout", "100"]).exits(0).stdout == content
    );
    wait_until("Kubo has lost standing", || entry_for(&copy, kubo.peer()).unwrap()["share"] == 0.125);
}
