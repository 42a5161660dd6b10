//! What peers say of commits and originals, and how far it is believed.

use crate::network::sharing::with_revisit;
use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::server::{pins, wait_until};

const URL: &str = "https://a.example/story";

fn carry(from: &Place, root: &str, to: &Place) {
    from.json(&["export", root, "--format", "car", "-o", "carried.car"]);
    to.json(&["import", from.path("carried.car").to_str().unwrap()]);
}

#[test]
fn a_forged_original_is_refused_and_the_true_one_comes_later() {
    let [library, forger, copy] = [(); 3].map(|()| Place::new());
    let ([_, second], body) = with_revisit(&library);
    let (root, chain) = (text(&second["root"]), text(&second["chain"]));
    let revisit = library.rows(&["ls", root]).remove(0)["cid"].clone();
    carry(&library, root, &forger);
    forger.put(
        "forged.warc",
        answer(URL, DATE, &payload_digest(body.as_bytes()), 200, HTML, b"nothing happened"),
    );
    assert_eq!(forger.json(&["verify", root, "--chain", chain])["revisits_without_original"], 1);

    let server = forger.serve(&[]);
    Place::new().run(&["get", text(&revisit), "--peer", server.address()]).exits(1).says("bears out");
    copy.run(&["pin", "add", root, "--peer", server.address()]).exits(0).says("bears out");
    copy.run(&["get", text(&revisit)]).exits(1);
    let honest = library.serve(&[]);
    copy.json(&["pin", "add", root, "--peer", honest.address()]);
    assert_eq!(copy.get(&revisit), body.as_bytes());
    assert_eq!(copy.json(&["verify", root, "--chain", chain])["revisits_without_original"], 0);
}

#[test]
fn an_older_capture_of_ones_own_does_not_stand_in_for_a_peers_original() {
    let (library, copy) = (Place::new(), Place::new());
    copy.put("own.warc", answer(URL, "2023-12-01T00:00:00Z", "", 200, HTML, b"December"));
    library.put("first.warc", answer(URL, "2024-01-01T00:00:00Z", "", 200, HTML, b"January"));
    let fields = "Content-Type: application/http; msgtype=response\r\n\
                  WARC-Profile: http://netpreserve.org/warc/1.1/revisits/server-not-modified\r\n";
    let root = library
        .put("second.warc", record("revisit", URL, "2024-02-01T00:00:00Z", fields, &http(304, "", b"")));
    let server = library.serve(&[]);
    copy.run(&["pin", "add", &root, "--peer", server.address()]).exits(0).says("no digest ties");
    assert_eq!(copy.get(&copy.rows(&["ls", &root])[0]["cid"]), b"January");
}

#[test]
fn a_file_is_verified_on_the_named_chain_though_another_committed_it_first() {
    let (earlier, library, content) = (Place::new(), Place::new(), crawl("a.example", 2));
    earlier.put("other-name.warc", &content);
    let stored = library.json(&["put", library.write("a.warc", &content)]);
    let servers = [earlier.serve(&[]), library.serve(&[])];
    let verify = ["verify", text(&stored["files"][0]["cid"]), "--chain", text(&stored["chain"])];
    let peers = ["--peer", servers[0].address(), "--peer", servers[1].address()];
    assert_eq!(Place::new().json(&[verify, peers].concat())["chain"], stored["chain"]);
}

#[test]
fn a_server_fetches_a_lacking_commit_once_a_peer_has_it() {
    let [library, mirror, copy] = [(); 3].map(|()| Place::new());
    let stored = library.json(&["put", library.write("a.warc", crawl("a.example", 2))]);
    let root = text(&stored["root"]);
    carry(&library, root, &mirror);
    for folder in ["repo/roots/receipts", "repo/inventory/roots/receipts"] {
        std::fs::remove_dir_all(mirror.path(folder)).unwrap();
    }
    mirror.json(&["check", "--repair"]);
    let (without, server) = (mirror.serve(&[]), copy.configure("follow_seconds = 1").serve(&[]));
    copy.run(&["pin", "add", root, "--peer", without.address()]).exits(0).says("no peer gave the commit");
    assert_eq!(pins(&copy), [(root.to_owned(), true)]);
    let _with = library.serve(&["--peer", server.address()]);
    wait_until("the copy is proven", || {
        copy.run(&["verify", root, "--chain", text(&stored["chain"])]).code == 0
    });
}
