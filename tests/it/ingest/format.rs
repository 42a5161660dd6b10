//! `docs/reference/formats/format.md` against the product: its vectors, and the second reader that follows it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::process::Command;

use flate2::read::{DeflateEncoder, ZlibEncoder};
use serde_json::{Value, json};
use warchain_common::Digest;
use warchain_formats::archive::Crawl;
use warchain_formats::keys::{KeyFile, SecretKey};
use warchain_formats::urlkey;
use warchain_ledger::chain::{Ballot, GenesisFile, MemberChange, ValidatorHistory, VoteKind, vote_bytes};
use warchain_ledger::proof::{Checkpoint, Proof};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::dag::unixfs;
use warchain_store::{Cid, Codec, HashKind, Lock, Store};

use crate::chain::consortium::clocks::Clock;
use crate::support::archives::{
    DATE, HTML, answer, crawl, gzip, http, noise, payload_digest, record, request, response, revisit,
};
use crate::support::command::{Ended, Place, in_project, text};

const LATER: &str = "2024-05-01T00:00:00Z";
const START: &str = "2200-01-01T00:00:00Z";

fn documented_vectors() -> BTreeMap<String, String> {
    let page =
        fs::read_to_string(in_project("docs/reference/formats/format.md")).unwrap().replace("\n  ", "");
    let blocks = page.split_once("\n## Vectors\n").unwrap().1.split("```").skip(1).step_by(2);
    let vectors = blocks.flat_map(|block| block.lines().skip(1)).map(|line| line.split_once(" =").unwrap());
    vectors.map(|(name, value)| (name.into(), value.trim().into())).collect()
}

fn chunk_vectors() -> [(&'static str, String); 2] {
    let data: Vec<u8> = (0..65536u32).flat_map(|number| Digest::of(&number.to_be_bytes()).0).collect();
    let mut blocks = Vec::new();
    let file = unixfs::write_file(&data[..], HashKind::Sha2_256, &mut blocks).unwrap();
    blocks.retain(|block| Codec::of(block.cid()) == Some(Codec::Raw));
    let lengths: Vec<String> = blocks.iter().map(|block| block.data().len().to_string()).collect();
    [("chunk lengths", lengths.join(" ")), ("chunked file", file.cid.to_string())]
}

/// A repository whose chain depends on neither chance nor the clock.
fn fixed_repository(key: &SecretKey) -> Place {
    let place = Place::new();
    let store = Store::open_for_writing(Lock::acquire(&place.path("repo")).unwrap()).unwrap();
    let genesis_file = GenesisFile::alone(key.public(), START.parse().unwrap()).unwrap();
    let held = store.put(&genesis_file.blocks().unwrap()).unwrap();
    store.roots().set("home", "chain", &genesis_file.chain).unwrap();
    KeyFile::new(key, None).unwrap().write(&place.path("repo/key.json")).unwrap();
    drop(held);
    drop(store);
    place.json(&["chain", "resume"]);
    place
}

fn sample_vectors(seed: &str) -> Vec<(&'static str, String)> {
    let key = SecretKey::from_seed(seed.parse::<Digest>().unwrap().0);
    let place = fixed_repository(&key);
    let sample = in_project("examples/sample.warc");
    let put = Clock::new().run_at(START.parse().unwrap(), &place, &["put", sample.to_str().unwrap()]);
    let stored = put.exits(0).json();
    let first = place.rows(&["ls", text(&stored["root"])]).remove(0);
    let file = proof_of(&place, &first);
    let Proof { genesis, subject, .. } = Proof::from_bytes(&file).unwrap();
    let checkpoint = place.json(&["chain", "checkpoint", "-o", "checkpoint"]);

    let store = Store::open_for_reading(&place.path("repo")).unwrap().unwrap();
    let block = |cid: &Cid| hex::encode(store.get(cid).unwrap().data());
    let [chain, root, capture] =
        [&stored["chain"], &stored["root"], &first["cid"]].map(|cid| text(cid).parse().unwrap());
    let header = cbor::encode(&subject.commitment.block.header).unwrap();
    let change = MemberChange::Stake { key: key.public(), stake: 5 };
    let ballot = Ballot::new(&chain, &key, START.parse().unwrap(), change, false).unwrap();
    vec![
        ("seed", seed.into()),
        ("public key", key.public().to_string()),
        ("roll node", block(&genesis.membership)),
        ("genesis node", block(&chain)),
        ("chain id", chain.to_string()),
        ("stream", text(&stored["files"][0]["cid"]).into()),
        ("file node", block(&Crawl::read(&store, &root).unwrap().files.get(&store, 0).unwrap())),
        ("crawl node", block(&root)),
        ("crawl", root.to_string()),
        ("capture node", block(&capture)),
        ("capture", capture.to_string()),
        ("body hash", text(&first["body_sha256"]).into()),
        ("document hash", text(&first["document_hash"]).into()),
        ("entry", hex::encode(&subject.entry)),
        ("batch node", hex::encode(cbor::encode(&subject.commitment.batch).unwrap())),
        ("body node", block(&subject.commitment.block.header.body)),
        ("header node", hex::encode(&header)),
        (
            "signed precommit",
            hex::encode(vote_bytes(&chain, VoteKind::Precommit, 1, 0, Some(Digest::of(&header)))),
        ),
        ("certificate node", block(&store.roots().get("chains", &chain.to_string()).unwrap().unwrap())),
        ("proof", hex::encode(file)),
        ("history", text(&checkpoint["history"]).into()),
        ("checkpoint hash", Digest::of(&place.read("checkpoint")).to_string()),
        ("ballot node", hex::encode(cbor::encode(&ballot).unwrap())),
    ]
}

fn proof_of(place: &Place, capture: &Value) -> Vec<u8> {
    place.json(&["proof", text(&capture["cid"]), "-o", "proof"]);
    place.read("proof")
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn the_documented_vectors_are_what_the_product_makes() {
    let documented = documented_vectors();
    let made = sample_vectors(&documented["seed"]).into_iter().chain(chunk_vectors());
    let mut made: BTreeMap<String, String> = made.map(|(name, value)| (name.into(), value)).collect();
    for name in documented.keys() {
        made.extend(name.strip_prefix("canonical ").map(|url| (name.clone(), urlkey::canonical(url))));
        made.extend(name.strip_prefix("surt ").map(|url| (name.clone(), urlkey::surt(url))));
    }
    let differing = made.iter().filter(|(name, value)| documented.get(*name) != Some(value));
    let differing: Vec<String> = differing.map(|(name, value)| format!("{name} = {value}")).collect();
    assert!(differing.is_empty(), "the product makes:\n{}", differing.join("\n"));
    assert_eq!(made.len(), documented.len(), "a documented vector is not checked");
}

fn second_reader(place: &Place, arguments: &[&str]) -> Ended {
    let mut command = Command::new("python3");
    command.arg("-B").arg(in_project("tests/reader/main.py")).args(arguments).current_dir(place.path(""));
    Ended::of(&mut command)
}

/// `trusted` is a chain's id, or the name of a checkpoint file.
fn second_verdicts(place: &Place, trusted: &str, body: &[u8], proofs: &[Vec<u8>]) -> Vec<Value> {
    let names: Vec<String> = (0..proofs.len()).map(|number| format!("p/{number}")).collect();
    let command = if trusted.parse::<Cid>().is_ok() { "verify" } else { "verify-from" };
    let mut arguments = vec![command, trusted, place.write("body", body)];
    arguments.extend(names.iter().zip(proofs).map(|(name, proof)| place.write(name, proof)));
    let ended = second_reader(place, &arguments);
    let verdicts: Vec<Value> = ended.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(verdicts.len(), proofs.len(), "{}", ended.stderr);
    verdicts
}

/// `good` with a bit flipped in each byte in turn, cut short, and extended.
fn damaged(good: &[u8]) -> Vec<Vec<u8>> {
    let flipped = |at: usize| [&good[..at], &[good[at] ^ 1 << (at % 8)], &good[at + 1..]].concat();
    (0..good.len()).map(flipped).chain([good[..good.len() - 1].to_vec(), [good, &[0]].concat()]).collect()
}

/// Each record with the body that it has.
fn encoded_responses() -> Vec<(Vec<u8>, Vec<u8>)> {
    let (body, level) = (b"A body, a body, a body, and its end.", flate2::Compression::fast());
    let all = |encoder: &mut dyn Read| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    };
    let zipped = [gzip(&body[..9]), gzip(&body[9..]), b"\r\n".to_vec()].concat();
    let chunks = [format!("{:x};a\r\n", zipped.len()).as_bytes(), &zipped, b"\r\n0\r\n\r\n"].concat();
    let encoded = [
        ("gzip\r\nTransfer-Encoding: chunked", chunks),
        ("deflate", all(&mut ZlibEncoder::new(&body[..], level))),
        ("deflate", all(&mut DeflateEncoder::new(&body[..], level))),
        ("zstd", body.chunks(20).flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect()),
        // One uncompressed meta-block of 36 bytes, and an empty last one.
        ("br", [&b"\x30\x02\x10"[..], body, b"\x03"].concat()),
    ];
    let mut responses = Vec::from_iter(
        encoded.map(|(name, payload)| (format!("Content-Encoding: {name}\r\n"), payload, body.to_vec())),
    );
    responses.extend([noise(1, 3_000_001), Vec::new()].map(|body| (String::new(), body.clone(), body)));
    let numbered = responses.into_iter().enumerate();
    numbered
        .map(|(number, (headers, payload, body))| {
            (response(&format!("https://a.example/{number}"), &headers, payload), body)
        })
        .collect()
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_reader_gets_files_and_bodies_back_from_the_packs() {
    let (records, bodies): (Vec<_>, Vec<_>) = encoded_responses().into_iter().unzip();
    // More than 1,024 captures give the list and the file a second level.
    for (hash, pages) in [("sha2-256", 1100), ("blake2b-256", 1), ("blake3", 1)] {
        let place = Place::new();
        let stream = [crawl("b.example", pages), records.concat()].concat();
        let stored = place.json(&["put", "--hash", hash, place.write("a.warc.gz", gzip(&stream))]);
        if hash == "blake3" {
            place.json(&["gc", "--compress"]);
        }
        let rows = place.rows(&["ls", text(&stored["root"])]);
        fs::remove_dir_all(place.path("repo/index")).unwrap();

        second_reader(&place, &["extract", "repo", "out"]).exits(0);
        let extracted = |cid: &Value| place.read(&format!("out/{}", text(cid)));
        assert!(extracted(&stored["files"][0]["cid"]) == stream);
        assert_eq!(rows.len(), bodies.len() + pages);
        for (row, body) in rows.iter().zip(&bodies) {
            assert!(extracted(&row["cid"]) == *body, "{row}");
        }
        for row in &rows {
            assert_eq!(Digest::of(&extracted(&row["cid"])).to_string(), row["body_sha256"]);
        }
    }
    // With a dictionary and deltas.
    let (place, visits) = (Place::new(), [0, 1].map(crate::durability::recrawls::visit));
    let stored = visits.each_ref().map(|visit| place.json(&["put", place.write("a.warc", visit)]));
    second_reader(&place, &["extract", "repo", "out"]).exits(0);
    assert!(stored.map(|it| place.read(&format!("out/{}", text(&it["files"][0]["cid"])))) == visits);
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_verifier_accepts_real_proofs_and_no_altered_one() {
    let (place, body) = (Place::new(), b"the body");
    let url = |name: &str| format!("HTTP://Hírek.example:80/x/../{name}");
    let negotiated = "Content-Language: hu\r\nVary: Accept-Language\r\n";
    let originals = [
        request(&url("a"), DATE, "POST", "Accept-Language: hu\r\n", "a=1"),
        answer(&url("a"), DATE, &(payload_digest(body) + "WARC-Truncated: time\r\n"), 200, negotiated, body),
        response(&url("b"), HTML, body),
        answer(&url("c"), "2250-01-01T00:00:00Z", "", 404, "", body),
    ];
    let reference = format!("WARC-Refers-To-Target-URI: {}\r\nWARC-Refers-To-Date: {DATE}\r\n", url("b"));
    let revisits = [
        revisit(&url("a"), LATER, body),
        record("revisit", &url("b"), LATER, "", &http(304, "", b"")),
        record("revisit", &url("d"), LATER, &reference, b""),
    ];
    let first = place.json(&["put", "--hash", "blake3", place.write("a.warc", originals.concat())]);
    let roots = [text(&first["root"]), &place.put("b.warc", revisits.concat())];
    let rows = roots.map(|root| place.rows(&["ls", root])).concat();
    let (chain, proofs) =
        (text(&first["chain"]), Vec::from_iter(rows.iter().map(|row| proof_of(&place, row))));

    let bases = [None, None, None, Some("digest"), Some("earlier-capture"), Some("reference")];
    let expected = rows.iter().zip(bases).map(|(row, basis)| {
        json!({ "verified": true, "cid": row["cid"], "height": 1 + basis.iter().len(), "basis": basis })
    });
    assert_eq!(second_verdicts(&place, chain, body, &proofs), Vec::from_iter(expected));

    let good = &proofs[3];
    let mut altered = damaged(good);
    for original in [None, Some(Proof::from_bytes(&proofs[2]).unwrap().subject)] {
        let mut proof = Proof::from_bytes(good).unwrap();
        proof.original = original;
        altered.push(proof.to_bytes().unwrap());
    }
    let verdicts = second_verdicts(&place, chain, body, &altered);
    assert_eq!(verdicts.iter().position(|verdict| verdict["verified"] != false), None);
    for (chain, body, reason) in [(chain, b"the bodY", "body"), (roots[1], body, "another chain")] {
        assert!(text(&second_verdicts(&place, chain, body, &proofs)[0]["reason"]).contains(reason));
    }
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_verifier_opens_keyed_entries_with_their_salts() {
    let (place, body) = (Place::new(), b"the body");
    place.json(&["access", "close", "vault"]);
    let put = |record| place.json(&["put", place.write("a.warc", record), "--collection", "vault"]);
    let original =
        put(answer("https://a.example/", DATE, &payload_digest(body), 200, "Content-Language: hu\r\n", body));
    put(revisit("https://a.example/", LATER, body));
    let rows = place.rows(&["ls", "vault"]);
    let (chain, proofs) =
        (text(&original["chain"]), Vec::from_iter(rows.iter().map(|row| proof_of(&place, row))));
    assert!(proofs.iter().all(|file| Proof::from_bytes(file).unwrap().subject.salt.is_some()));
    assert!(second_verdicts(&place, chain, body, &proofs).iter().all(|it| it["verified"] == true));
    assert!(
        second_verdicts(&place, chain, body, &damaged(&proofs[1])).iter().all(|it| it["verified"] == false)
    );
}

/// A chain whose validators change at heights 2 and 4, and its captures of `body` at heights 1, 3 and 5.
/// The last is a revisit of the first.
fn changing_chain(body: &[u8]) -> (Place, String, [Value; 3]) {
    let place = Place::new();
    let put = |record: Vec<u8>| place.rows(&["ls", &place.put("a.warc", record)]).remove(0);
    let first = put(answer("https://a.example/", DATE, &payload_digest(body), 200, "", body));
    let identity = place.json(&["id"]);
    let key = text(&identity["key"]);
    place.json(&["chain", "vote", "stake", key, "5"]);
    let second = put(response("https://b.example/", HTML, body));
    place.json(&["chain", "vote", "validator", &format!("{key}:7:Könyvtár")]);
    let third = put(revisit("https://a.example/", LATER, body));
    (place, text(&identity["chain"]).into(), [first, second, third])
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_verifier_follows_changes_of_validators() {
    let body = b"the body";
    let (place, chain, rows) = changing_chain(body);
    let files = rows.each_ref().map(|row| proof_of(&place, row));
    let expected = rows.iter().zip([(1, None), (3, None), (5, Some("digest"))]).map(
        |(row, (height, basis))| json!({ "verified": true, "cid": row["cid"], "height": height, "basis": basis }),
    );
    assert_eq!(second_verdicts(&place, &chain, body, &files), Vec::from_iter(expected));

    let proofs = files.each_ref().map(|file| Proof::from_bytes(file).unwrap());
    assert_eq!(proofs.each_ref().map(|proof| proof.set_changes.0.len()), [0, 1, 2]);
    let with_handovers = |number: usize, places: &[usize]| {
        let mut proof = proofs[number].clone();
        proof.set_changes =
            ValidatorHistory(places.iter().map(|at| proofs[2].set_changes.0[*at].clone()).collect());
        proof.to_bytes().unwrap()
    };
    let mut altered = damaged(&files[2]);
    altered.extend([&[][..], &[0], &[1], &[1, 0], &[0, 0, 1]].map(|places| with_handovers(2, places)));
    altered.extend([with_handovers(0, &[0]), with_handovers(1, &[]), with_handovers(1, &[0, 1])]);
    let verdicts = second_verdicts(&place, &chain, body, &altered);
    assert_eq!(verdicts.iter().position(|verdict| verdict["verified"] != false), None);
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_verifier_starts_from_a_checkpoint() {
    let body = b"the body";
    let (place, chain, rows) = changing_chain(body);
    let verified = |trusted: &str, proofs: &[Vec<u8>]| {
        Vec::from_iter(second_verdicts(&place, trusted, body, proofs).iter().map(|it| it["verified"] == true))
    };
    let plain = rows.each_ref().map(|row| proof_of(&place, row));
    let mut anchored = Vec::new();
    for height in ["1", "2", "5", "4", "3"] {
        place.json(&["chain", "checkpoint", "--height", height, "-o", "checkpoint"]);
        assert!(anchored.is_empty() || verified("checkpoint", &anchored) == [false; 3], "{height}");
        anchored = Vec::from_iter(rows.iter().map(|row| {
            place.json(&["proof", text(&row["cid"]), "--checkpoint", "checkpoint", "-o", "proof"]);
            place.read("proof")
        }));
        assert_eq!(verified("checkpoint", &[&plain[..], &anchored].concat()), [true; 6], "{height}");
    }
    assert_eq!(verified(&chain, &anchored), [false; 3]);
    // This one has a path into the checkpoint's history, and a handover after it.
    assert!(!verified("checkpoint", &damaged(&anchored[2])).contains(&true));

    let mut checkpoint = Checkpoint::from_bytes(&place.read("checkpoint")).unwrap();
    checkpoint.membership.members[0].name = "another".into();
    assert_eq!(verified(place.write("checkpoint", checkpoint.to_bytes().unwrap()), &plain), [false; 3]);
}

#[test]
#[ignore = "needs python3 with blake3, brotli, cryptography and zstandard"]
fn the_second_reader_gives_urls_the_same_keys() {
    let starts = ["http://", "HTTPS://www1.", "<ftp://", "dns:", ""];
    let words: Vec<&str> =
        "a|B|é|É|.|..|/|/|:|:080|:21|@|[|]|?|&|=|#|%|%41|%2e|%2f|%26|%c3| |>".split('|').collect();
    let url = |dice: &[u8]| {
        let rest: String = dice[1..].iter().map(|die| words[usize::from(*die) % words.len()]).collect();
        format!("{}{rest}", starts[usize::from(dice[0]) % starts.len()])
    };
    let urls: Vec<String> = noise(2, 40_000).chunks(10).map(url).collect();
    let arguments: Vec<&str> = ["keys"].into_iter().chain(urls.iter().map(String::as_str)).collect();
    let keys = second_reader(&Place::new(), &arguments).exits(0).text();
    assert_eq!(keys.lines().count(), urls.len());
    for (url, line) in urls.iter().zip(keys.lines()) {
        let canonical = urlkey::canonical(url);
        assert_eq!(line, format!("{canonical} {}", urlkey::surt(url)), "{url:?}");
        assert_eq!(urlkey::canonical(&canonical), canonical, "{url:?}");
    }
}
