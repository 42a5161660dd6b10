//! Peers that die, lie, stall or flood, and peers that compete.

use std::process::Stdio;

use prost::Message as _;
use warchain_store::{Block, Codec, HashKind};

use crate::support::archives::*;
use crate::support::command::{Place, text};
use crate::support::mock_peer::{Manner, Message, MockPeer, Payload, Want, Wantlist};
use crate::support::server::{
    Running, Serving, add, entry_for, eventually, number, pins, sent_bytes, wait_until,
};

/// About 8 MB in 2,000 blocks.
fn archive() -> Vec<u8> {
    (0..700)
        .flat_map(|page| response(&format!("https://a.example/{page}"), "", noise(page, 11_000)))
        .collect()
}

/// A server of [`archive`], and the crawl's root.
fn provider(bytes_a_second: u64) -> (Place, Serving, String) {
    let place = Place::new();
    let root = place.configure(&format!("upload_limit = {bytes_a_second}")).put("a.warc", archive());
    let server = place.serve(&[]);
    (place, server, root)
}

fn in_background(place: &Place, arguments: &[&str]) -> Running {
    Running(place.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

#[test]
fn a_pin_completes_though_a_provider_dies_another_lies_and_the_fetcher_restarts() {
    let ((doomed_place, doomed, root), (steady_place, steady, _)) = (provider(400_000), provider(400_000));
    let (liar, copy) = (MockPeer::start(Manner::Lying), Place::new());
    let peers = ["--peer", doomed.address(), "--peer", &liar.address, "--peer", steady.address()];
    let fetcher = in_background(&copy, &[&["pin", "add", &root], &peers[..]].concat());
    wait_until("the first provider has given some", || sent_bytes(&doomed_place) > 500_000);
    drop(doomed);
    let given = sent_bytes(&steady_place);
    wait_until("the second has taken over", || sent_bytes(&steady_place) > given + 1_500_000);
    drop(fetcher);
    assert_eq!(pins(&copy), [(root.clone(), false)]);
    copy.json(&["gc"]);
    let kept = number(&copy.json(&["stats"])["pack_bytes"]);
    assert!((300_000..7_000_000).contains(&kept), "{kept}");

    let (given, _restarted) = (sent_bytes(&steady_place), copy.serve(&[]));
    wait_until("the pin is finished", || pins(&copy) == [(root.clone(), true)]);
    assert!(sent_bytes(&steady_place) - given < archive().len() as u64 + 600_000 - kept);
    assert!(number(&entry_for(&copy, &liar.peer).unwrap()["wrong_blocks"]) > 0);
    let chain = steady_place.json(&["id"])["chain"].clone();
    assert_eq!(copy.json(&["verify", &root, "--chain", text(&chain)])["verified"], true);
    assert_eq!(copy.json(&["check"])["clean"], true);
}

#[test]
fn a_liar_gets_nothing_stored_and_is_banned() {
    let (liar, reader) = (MockPeer::start(Manner::Lying), Place::new());
    let cid = add(&Place::new(), b"the true bytes");
    let _server = reader.serve(&["--peer", &liar.address]);
    reader.run(&["get", &cid]).exits(1).says(&cid).says("wrong bytes");
    let entry = entry_for(&reader, &liar.peer).unwrap();
    assert_eq!(
        (&entry["banned"], &entry["connected"], &entry["received_bytes"]),
        (&true.into(), &false.into(), &0.into())
    );
    assert_eq!(reader.json(&["stats"])["blocks"], 0);
}

#[test]
fn a_silent_peer_and_a_slow_one_are_left_for_a_quick_one() {
    let ((_slow_place, slow, root), (_quick_place, quick, _)) = (provider(20_000), provider(0));
    let (silent, copy) = (MockPeer::start(Manner::Silent), Place::new());
    let pinned = copy.json(&[
        "pin",
        "add",
        &root,
        "--peer",
        &silent.address,
        "--peer",
        slow.address(),
        "--peer",
        quick.address(),
    ]);
    let from_quick =
        pinned["providers"].as_array().unwrap().iter().find(|it| it["peer"] == quick.peer()).unwrap();
    assert!(number(&from_quick["bytes"]) * 10 > number(&pinned["bytes"]) * 8, "{pinned}");
    let wants = silent.heard.try_iter().flat_map(|message| message.wantlist).flat_map(|list| list.entries);
    assert!(wants.into_iter().any(|want| want.cancel));
}

#[test]
fn three_providers_share_the_work_with_few_duplicates() {
    let (providers, copy) = ([(); 3].map(|()| provider(1_000_000)), Place::new());
    let mut arguments = vec!["pin", "add", &providers[0].2];
    arguments.extend(providers.iter().flat_map(|(_, server, _)| ["--peer", server.address()]));
    let needed = number(&copy.json(&arguments)["bytes"]);
    let sent = providers.each_ref().map(|(place, ..)| sent_bytes(place));
    assert!(sent.iter().all(|bytes| *bytes > needed / 8), "{sent:?}");
    assert!(sent.iter().sum::<u64>() * 100 < needed * 105, "{sent:?} for {needed}");
}

#[test]
fn a_dag_is_pieced_together_from_peers_that_each_have_part() {
    let (halves, whole, copy) = ([Place::new(), Place::new()], Place::new(), Place::new());
    let files = [noise(1, 600_000), noise(2, 600_000)];
    whole.write("tree/a", &files[0]);
    whole.write("tree/b", &files[1]);
    let root = text(&whole.json(&["add", "tree"])["root"]).to_owned();
    let source = whole.serve(&[]);
    for (place, name) in halves.iter().zip(["a", "b"]) {
        place.run(&["get", &format!("{root}/{name}"), "--peer", source.address()]).exits(0);
    }
    drop(source);
    let servers = halves.each_ref().map(|place| place.serve(&[]));
    let missing = text(&whole.rows(&["ls", &root])[1]["cid"]).to_owned();
    copy.run(&["get", &root, "-o", "tree", "--peer", servers[0].address()]).exits(1).says(&missing);
    Place::new().json(&[
        "get",
        &root,
        "-o",
        copy.path("tree").to_str().unwrap(),
        "--peer",
        servers[0].address(),
        "--peer",
        servers[1].address(),
    ]);
    assert!([copy.read("tree/a"), copy.read("tree/b")] == files);
}

#[test]
fn under_contention_a_debtor_gets_less_but_is_not_starved() {
    let (library, debtor, newcomer) = (Place::new(), Place::new(), Place::new());
    // Compressible, so that running up a debt is cheap.
    let large: Vec<u8> = (0..16u32 << 20).flat_map(|count| u64::from(count >> 8).to_le_bytes()).collect();
    let (large, contested) = (add(&library, &large), add(&library, &noise(1, 32 << 20)));
    let server = library.serve(&[]);
    debtor.json(&["pin", "add", &large, "--peer", server.address()]);
    assert_eq!(server.stop(), 0);

    let server = library.configure("upload_limit = 1_000_000").serve(&[]);
    let ids = [&debtor, &newcomer].map(|place| text(&place.json(&["id"])["peer"]).to_owned());
    let sent =
        || ids.each_ref().map(|id| entry_for(&library, id).map_or(0, |entry| number(&entry["sent_bytes"])));
    let owed = sent()[0];
    let _fetchers = [&debtor, &newcomer]
        .map(|it| in_background(it, &["pin", "add", &contested, "--peer", server.address()]));
    let before = eventually("both are served", || {
        Some(sent()).filter(|now| now[0] > owed + 500_000 && now[1] > 500_000)
    });
    let after =
        eventually("the newcomer has had 6 MB", || Some(sent()).filter(|now| now[1] > before[1] + 6_000_000));
    let ratio = (after[0] - before[0]) as f64 / (after[1] - before[1]) as f64;
    assert!((0.125..0.7).contains(&ratio), "{ratio} with a debt of {owed}");
}

#[test]
fn wants_fall_in_priority_and_one_that_a_peer_cannot_meet_is_cancelled() {
    let (lacking, reader) = (MockPeer::start(Manner::Lacking), Place::new());
    let _server = reader.serve(&["--peer", &lacking.address]);
    reader.run(&["get", &add(&Place::new(), b"nobody has this")]).exits(1).says("nobody has it");
    let mut heard = Vec::new();
    let cancel = eventually("the want is cancelled", || {
        heard.extend(lacking.heard.try_iter().flat_map(|message| message.wantlist).flat_map(|it| it.entries));
        heard.iter().position(|want| want.cancel)
    });
    let wants = &heard[..cancel];
    assert!(wants.len() >= 2 && wants.is_sorted_by(|earlier, later| earlier.priority > later.priority));
    assert!(wants.iter().any(|want| want.kind == 0 && want.cid == heard[cancel].cid));
}

#[test]
fn a_peers_wants_are_served_by_priority() {
    let library = Place::new();
    let ranked = [(2, "second"), (1, "last"), (9, "first")].map(|(priority, content)| {
        let cid = add(&library, content.as_bytes()).parse::<warchain_store::Cid>().unwrap().to_bytes();
        Want { cid, priority, ..Want::default() }
    });
    let wants = Message { wantlist: Some(Wantlist { entries: ranked.into() }), ..Message::default() };
    let peer = MockPeer::start(Manner::Sending(vec![wants.encode_length_delimited_to_vec()]));
    let _server = library.serve(&["--peer", &peer.address]);
    let mut blocks = Vec::new();
    wait_until("all have come", || {
        blocks.extend(peer.heard.try_iter().flat_map(|message| message.payload).map(|block| block.data));
        blocks.len() == 3
    });
    assert_eq!(blocks, ["first", "second", "last"].map(str::as_bytes));
}

#[test]
fn floods_and_junk_are_capped_and_leave_the_server_working() {
    let library = Place::new();
    let cid = add(&library, b"still here");
    let want = |number: u32| {
        let block = Block::new(Codec::Raw, HashKind::Sha2_256, number.to_be_bytes().to_vec()).unwrap();
        Want { cid: block.cid().to_bytes(), send_dont_have: true, ..Want::default() }
    };
    let flood = Message {
        wantlist: Some(Wantlist { entries: (0..50_000).map(want).collect() }),
        ..Message::default()
    };
    let unasked = Payload { prefix: vec![1, 0x55, 0x12, 0x20], data: b"unasked".into() };
    let rude = MockPeer::start(Manner::Sending(vec![
        flood.encode_length_delimited_to_vec(),
        Message { payload: vec![unasked], ..Message::default() }.encode_length_delimited_to_vec(),
        [&[0xff, 0xff, 0xff, 0xff, 0x07][..], &noise(1, 1000)].concat(),
        [&[100][..], &noise(2, 100)].concat(),
        vec![50, 1, 2],
    ]));
    let server = library.serve(&["--peer", &rude.address]);
    let answer = rude.heard.iter().find(|message| !message.presences.is_empty()).unwrap();
    assert_eq!(answer.presences.len(), 8192);
    wait_until("the block is held against it", || {
        entry_for(&library, &rude.peer).unwrap()["wrong_blocks"] == 1
    });
    assert_eq!(Place::new().run(&["get", &cid, "--peer", server.address()]).exits(0).text(), "still here");
    assert_eq!(library.json(&["stats"])["blocks"], 1);
    assert_eq!(server.stop(), 0);
    assert!(!library.log().contains("panicked"));
}

#[test]
fn a_fetcher_that_is_killed_on_quic_resumes_at_once_and_blames_nobody() {
    let (library, copy) = (Place::new(), Place::new());
    let cid = add(library.configure("upload_limit = 3_000_000"), &noise(1, 12 << 20));
    let server = library.serve(&["--listen", "/ip4/127.0.0.1/udp/0/quic-v1"]);
    let pin = ["pin", "add", &cid, "--peer", server.address()];
    let fetcher = in_background(&copy, &pin);
    wait_until("it is under way", || sent_bytes(&library) > 1_000_000);
    drop(fetcher);
    copy.json(&pin);
    assert_eq!(entry_for(&copy, server.peer()).unwrap()["wrong_blocks"], 0);
}

#[test]
fn a_provider_says_what_it_has_while_its_line_is_taken() {
    let (library, pinner) = (Place::new(), Place::new());
    let large =
        library.json(&["add", library.write("large", noise(1, 4 << 20)), "--profile", "unixfs-v1-2025"]);
    // One block takes the line for longer than a silent peer is waited for.
    let server = library.configure("upload_limit = 10_000").serve(&[]);
    let _pinning = in_background(&pinner, &["pin", "add", text(&large["root"]), "--peer", server.address()]);
    wait_until("the root has gone", || sent_bytes(&library) > 0);
    Place::new()
        .run(&["get", crate::network::sharing::ABSENT, "--peer", server.address()])
        .exits(1)
        .says("nobody has it");
}

#[test]
fn a_block_that_the_only_provider_has_damaged_ends_the_fetch() {
    let library = Place::new();
    let cid = add(&library, &noise(1, 3 << 20));
    let pack = library.packs().remove(0);
    let mut bytes = std::fs::read(&pack).unwrap();
    bytes[1 << 20] ^= 1;
    std::fs::write(pack, bytes).unwrap();
    let server = library.serve(&[]);
    Place::new().run(&["get", &cid, "--peer", server.address()]).exits(1).says("nobody has it");
}

#[test]
fn a_hash_that_cannot_be_checked_is_refused_before_anyone_is_asked() {
    let (liar, copy) = (MockPeer::start(Manner::Lying), Place::new());
    let sha512 = format!("f01551340{}", "ab".repeat(64));
    copy.run(&["pin", "add", &sha512, "--peer", &liar.address]).exits(2).says("multihash 0x13");
    assert_eq!((pins(&copy), &entry_for(&copy, &liar.peer).unwrap()["wrong_blocks"]), (vec![], &0.into()));
}
