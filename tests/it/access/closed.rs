//! Collections for named peers and tokens.

use data_encoding::BASE64;

use super::*;
use crate::replication::{BRISK, partners, replicate, serve_all};
use crate::support::server::wait_until;

#[test]
fn tokens_and_named_peers_read_a_closed_collection_until_they_are_revoked() {
    let (place, friend, third) = (Place::new(), Place::new(), Place::new());
    let closed = place.json(&[
        "access",
        "close",
        "vault",
        "--token",
        "reading-room",
        "--peer",
        text(&friend.json(&["id"])["peer"]),
    ]);
    let (stored, token, server) =
        (put_sensitive(&place), text(&closed["tokens"][0]["token"]), place.serve(&[]));
    let (root, memento) = (text(&stored["root"]), format!("/web/2024/{URL}"));
    assert!(!reveals(&place.read("repo/access.json"), token));
    let basic = format!("Basic {}", BASE64.encode(format!("anyone:{token}").as_bytes()));
    for authorization in [format!("Bearer {token}"), basic.clone()] {
        server.reader().with("Authorization", &authorization).follow(&memento).has(SECRET);
        let car =
            server.client().with("Authorization", &authorization).get(&format!("/ipfs/{root}?format=car"));
        assert!(reveals(&car.body, SECRET) && car.header("cache-control").starts_with("private"));
        server.client().with("Authorization", &authorization).post("/api/v1/put", "x").is(401);
    }
    assert!(server.reader().get("/_login").is(401).header("www-authenticate").starts_with("Basic"));
    server.reader().with("Authorization", &basic).get("/_login").is(303);
    server.reader().owning(&place).follow(&memento).is(404);
    server.client().owning(&place).get("/api/v1/ls/vault").has(URL);
    assert!(
        ["stats", "pins"].iter().all(|route| !server
            .client()
            .get(&format!("/api/v1/{route}"))
            .is(200)
            .text()
            .contains("vault"))
    );

    friend.run(&["pin", "add", root, "--peer", server.address()]).exits(0).says("is closed by");
    assert_eq!(friend.json(&["verify", root, "--chain", text(&stored["chain"])])["captures"], 5);
    let onward = friend.serve(&[]);
    onward.reader().follow(&memento).is(404);
    third.run(&["pin", "add", root, "--peer", onward.address()]).exits(1);
    assert_eq!(files_with_secret(&third), [""; 0]);

    place.json(&["access", "close", "vault", "--revoke", "reading-room"]);
    server.reader().with("Authorization", &basic).follow(&memento).is(404);
}

#[test]
fn its_commits_are_keyed_and_its_proofs_show_one_salt() {
    let (place, follower) = (Place::new(), Place::new());
    let public =
        place.json(&["put", place.write("a.warc", crawl("early.example", 1)), "--collection", "vault"]);
    place.run(&["access", "close", "vault"]).exits(0).says("closing cannot hide earlier commits");
    let (stored, server) = (put_sensitive(&place), place.serve(&[]));
    let (root, chain) = (text(&stored["root"]), text(&stored["chain"]));
    place.json(&["chain", "genesis", "-o", follower.path("genesis.json").to_str().unwrap()]);
    assert_eq!(follower.json(&["join", "genesis.json", "--peer", server.address()])["height"], 2);
    let seen = |url| follower.json(&["seen", url])["urls"][0]["seen"] == true;
    assert_eq!([seen("https://early.example/00000"), seen(URL)], [true, false]);
    let ledger = Vec::from_iter(
        follower.packs().iter().flat_map(|pack| zstd::decode_all(&std::fs::read(pack).unwrap()[..]).unwrap()),
    );
    let has = |bytes: &[u8], part: &[u8]| memchr::memmem::find(bytes, part).is_some();
    assert!(
        has(&ledger, &warchain_formats::urlkey::hash("https://early.example/00000").0)
            && public["committed"] == true
    );
    for guess in [warchain_formats::urlkey::hash(URL), warchain_common::Digest::of(secret_page().as_bytes())]
    {
        assert!(!has(&ledger, &guess.0[..16]));
    }

    let seal = std::fs::read_dir(place.path("repo/roots/seals")).unwrap().next().unwrap().unwrap().path();
    let seal: warchain_store::Cid =
        std::fs::read_to_string(seal).unwrap().split_whitespace().last().unwrap().parse().unwrap();
    let proof = place.run(&["proof", &capture_of(&place, root, URL), "-o", "-"]).exits(0).stdout;
    assert!(!has(&proof, seal.hash().digest()) && !has(&ledger, seal.hash().digest()));
    let check = |body: &str| {
        follower.run(&[
            "verify",
            "--proof",
            follower.write("proof", &proof),
            "--chain",
            chain,
            "--file",
            follower.write("body", body),
        ])
    };
    assert!(check(&secret_page()).exits(0).text().contains(URL));
    check("another body").exits(1);
    assert_eq!(place.json(&["verify", root])["captures"], 5);
}

#[test]
fn only_named_peers_keep_its_copies_and_earlier_holders_close_theirs() {
    let mut all = partners::<3>(|_, _| BRISK.into());
    serve_all(&mut all[..2]);
    let stored = put_sensitive(&all[0].place);
    replicate(&all[0], "vault", 2);
    all[0].proven(&stored["collection"], 2);
    serve_all(&mut all);
    let [owner, earlier, named] = &all;
    let status =
        |server: &crate::support::server::Serving| server.reader().follow(&format!("/web/2024/{URL}")).status;
    assert_eq!(status(earlier.serving()), 200);
    owner.place.json(&["access", "close", "vault", "--peer", &named.key]);
    wait_until("the copy moves", || owner.proven(&stored["collection"], 2)[1] == named.key);
    wait_until("the earlier keeper lets go", || crate::support::server::pins(&earlier.place).is_empty());
    assert_eq!([status(earlier.serving()), status(named.serving())], [404, 404]);
    earlier.serving().client().get(&format!("/ipfs/{}?format=car", text(&stored["root"]))).is(404);
    owner
        .place
        .run(&["pin", "add", "vault", "--copies", "3"])
        .exits(2)
        .says("not among the peers of this closed collection");
}
