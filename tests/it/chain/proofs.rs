//! Verifying in a repository, and proving to someone who has none.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use warchain_ledger::proof::Proof;

use crate::support::archives::*;
use crate::support::command::{Ended, Place, in_project, sha256, text, without_standing};

/// A repository with one crawl; `proof` and `body` are files for its second capture.
fn proven() -> (Place, Value, Value) {
    let place = Place::new();
    let stored = place.json(&["put", place.write("a.warc", crawl("a.example", 3))]);
    let cid = place.rows(&["ls", text(&stored["root"])])[1]["cid"].clone();
    place.json(&["proof", text(&cid), "-o", "proof"]);
    place.json(&["get", text(&cid), "-o", "body"]);
    (place, stored, cid)
}

#[test]
fn a_proof_gives_the_same_answer_with_no_repository() {
    let (place, stored, cid) = proven();
    let (inside, key) = (place.json(&["verify", text(&cid)]), place.json(&["id"])["key"].clone());
    fs::remove_dir_all(place.path("repo")).unwrap();
    let outside =
        place.json(&["verify", "--proof", "proof", "--chain", text(&stored["chain"]), "--file", "body"]);
    assert_eq!(without_standing(outside.clone()), without_standing(inside));
    assert!(!place.path("repo").exists());
    let found = ["verified", "height", "chain", "signers", "self_attested", "body_sha256"]
        .map(|field| &outside[field]);
    assert_eq!(json!(found), json!([true, 1, stored["chain"], [key], true, sha256(&place.read("body"))]));
}

#[test]
fn verify_says_what_is_not_proven() {
    let (place, stored, _) = proven();
    let words = place.run(&["verify", "--proof", "proof", "--chain", text(&stored["chain"])]).exits(0).text();
    for limit in ["that the site served it", "self-attested", "revoked", "add --file BODY"] {
        assert!(words.lines().any(|line| line.starts_with("not proven") && line.contains(limit)), "{words}");
    }
}

#[test]
fn changing_any_byte_of_the_proof_the_body_or_the_chain_id_fails() {
    let (place, stored, _) = proven();
    let (proof, body) = (place.read("proof"), place.read("body"));
    let chain: warchain_store::Cid = text(&stored["chain"]).parse().unwrap();
    let holds = |proof: &[u8], chain: &[u8], body: &[u8]| {
        let Ok(chain) = warchain_store::Cid::try_from(chain) else { return false };
        Proof::from_bytes(proof).and_then(|proof| proof.verify(&chain)?.check_body(body)).is_ok()
    };
    let changed =
        |bytes: &[u8], at: usize| [&bytes[..at], &[bytes[at] ^ 1 << (at % 8)], &bytes[at + 1..]].concat();
    let id = chain.to_bytes();
    assert!(holds(&proof, &id, &body));
    assert_eq!((0..proof.len()).find(|at| holds(&changed(&proof, *at), &id, &body)), None);
    assert_eq!((0..id.len()).find(|at| holds(&proof, &changed(&id, *at), &body)), None);
    let proven = Proof::from_bytes(&proof).unwrap().verify(&chain).unwrap();
    assert_eq!((0..body.len()).find(|at| proven.check_body(&changed(&body, *at)[..]).is_ok()), None);
}

#[test]
fn a_failed_verification_exits_1_and_gives_its_reason() {
    let (place, stored, cid) = proven();
    let (chain, other_chain) = (text(&stored["chain"]), proven().1["chain"].clone());
    place.write("edited", [place.read("body"), b" ".to_vec()].concat());
    place.write("cut", &place.read("proof")[..500]);
    place.write("huge", vec![0; 3 << 20]);
    let cases: [(&[&str], &str); 7] = [
        (&["--proof", "proof", "--chain", chain, "--file", "edited"], "not the committed one"),
        (&["--proof", "proof", "--chain", text(&other_chain)], "is for the chain"),
        (&["--proof", "proof", "--chain", chain, text(&stored["root"])], "the proof is for"),
        (&["--proof", "cut", "--chain", chain], "damaged"),
        (&["--proof", "huge", "--chain", chain], "over the limit"),
        (&[text(&cid), "--chain", text(&other_chain)], "no commit on"),
        (&[text(&other_chain)], "not in this repository"),
    ];
    for (arguments, reason) in cases {
        let answer = place.run(&[&["verify", "--json"], arguments].concat()).exits(1).says(reason).json();
        assert_eq!(answer["verified"], false);
    }
    place.run(&["verify", "--proof", "proof"]).exits(2).says("--chain");
}

#[test]
fn a_crawl_of_several_batches_verifies_and_its_proofs_fit_4_kib() {
    let place = Place::new();
    let url = |number| format!("https://a.example/{number:05}");
    let original = |number: usize| {
        let body = number.to_string().into_bytes();
        let asked = request(&url(number), DATE, "GET", "", "");
        [asked, answer(&url(number), DATE, &payload_digest(&body), 200, HTML, &body)].concat()
    };
    let root = place.put("a.warc", Vec::from_iter((0..8200).flat_map(original)));
    assert_eq!(place.json(&["verify", &root])["captures"], 8200);
    let later = place.put("b.warc", revisit(&url(7), "2024-05-01T00:00:00Z", b"7"));
    let (rows, chain) = (place.rows(&["ls", &root]), place.json(&["id"])["chain"].clone());
    for row in [&rows[0], &rows[8191], &rows[8192], &place.rows(&["ls", &later])[0]] {
        place.json(&["proof", text(&row["cid"]), "-o", "proof"]);
        assert!(place.read("proof").len() <= 4096);
        place.write("body", place.get(&row["cid"]));
        place.json(&["verify", "--proof", "proof", "--chain", text(&chain), "--file", "body"]);
    }
}

#[test]
fn a_file_and_a_crawl_without_captures_verify() {
    let place = Place::new();
    let stored = place
        .json(&["put", place.write("a.warc", record("metadata", "https://a.example/", DATE, "", b"note"))]);
    assert_eq!(place.json(&["verify", text(&stored["root"])])["captures"], 0);
    assert_eq!(place.json(&["verify", text(&stored["files"][0]["cid"])])["root"], stored["root"]);
}

#[test]
fn the_key_is_its_owners_alone_and_can_go_under_a_passphrase() {
    let place = Place::new();
    let identity = place.json(&["id"]);
    assert!(text(&identity["peer"]).starts_with("12D3KooW") && text(&identity["key"]).len() == 64);
    place.json(&["key", "protect", "--new-passphrase-file", place.write("words", "correct horse\r\n")]);
    assert_eq!(place.path("repo/key.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(place.json(&["id"])["key"], identity["key"]);

    let input = place.write("a.warc", crawl("a.example", 1));
    place.run(&["put", input]).exits(2).says("WARCHAIN_PASSPHRASE");
    Ended::of(place.command(&["put", input]).env("WARCHAIN_PASSPHRASE", "wrong"))
        .exits(2)
        .says("does not unlock");
    assert_eq!(place.json(&["stats"])["crawls"], 0);
    let stored =
        Ended::of(place.command(&["put", input, "--json"]).env("WARCHAIN_PASSPHRASE", "correct horse"))
            .exits(0)
            .json();
    assert_eq!(place.json(&["verify", text(&stored["root"])])["signers"], json!([identity["key"]]));
    assert_eq!(place.json(&["key", "unprotect", "--passphrase-file", "words"])["encrypted"], false);
}

#[test]
fn a_lost_key_is_not_replaced_in_silence() {
    let (place, stored, _) = proven();
    fs::remove_file(place.path("repo/key.json")).unwrap();
    place.run(&["put", "a.warc"]).exits(2).says("restore it from a backup");
    place.run(&["check"]).exits(1).says("key.json is missing");
    place.json(&["verify", text(&stored["root"])]);
}

#[test]
fn a_file_that_was_put_with_a_url_is_said_to_be_supplied_wherever_it_is_verified() {
    let (place, ..) = proven();
    let page = place.write("page.html", page("story", "menu"));
    for (options, is_usual) in [
        (&[][..], true),
        (&["--time", "2020-01-02", "--media-type", "text/html; charset=UTF-8"], true),
        (&["--media-type", "Text/Plain; format=flowed"], false),
    ] {
        let stored = place.json(&[&["put", page, "--url", "https://b.example/a page"], options].concat());
        let capture = place.rows(&["ls", text(&stored["root"])])[0]["cid"].clone();
        assert_eq!(place.json(&["verify", text(&capture)])["supplied_as_file"], true);
        assert_eq!(place.json(&["verify", text(&stored["root"])])["supplied_files"], 1);
        place.json(&["proof", text(&capture), "-o", "file.proof"]);
        let offline = ["--proof", "file.proof", "--chain", text(&stored["chain"])];
        let proven = place.json(&[&["verify"], &offline[..]].concat());
        assert_eq!((&proven["supplied_as_file"], &proven["resource"]), (&json!(is_usual), &json!(true)));
        for subject in
            [&[text(&capture)][..], &[text(&stored["root"])], &[text(&stored["files"][0]["cid"])], &offline]
        {
            let said = place.run(&[&["verify"], subject].concat()).exits(0).text();
            assert!(said.contains("supplied as a file"), "{said}");
        }
        let server = place.serve(&[]);
        let answer = server.client().get(&format!("/api/v1/verify/{}", text(&capture))).is(200).json();
        assert_eq!(answer["supplied_as_file"], true);
    }

    let resource = record("resource", "https://c.example/", DATE, "Content-Type: text/plain\r\n", b"words");
    let root = place.put("c.warc", [resource, response("https://d.example/", HTML, "words")].concat());
    for row in place.rows(&["ls", &root]) {
        assert_eq!(place.json(&["verify", text(&row["cid"])])["supplied_as_file"], false);
    }
}

#[test]
fn a_file_that_the_first_release_stored_or_proved_is_said_to_be_supplied() {
    let (place, release) = (Place::new(), fs::File::open(in_project("tests/released/format-1.zip")).unwrap());
    zip::ZipArchive::new(release).unwrap().extract(place.path("")).unwrap();
    let vault = place.json(&["verify", "vault"]);
    assert_eq!(vault["supplied_files"], 1);
    for (proof, is_supplied) in [("keyed.proof", true), ("page.proof", false)] {
        let verified = place.json(&["verify", "--proof", proof, "--chain", text(&vault["chain"])]);
        assert_eq!(verified["supplied_as_file"], is_supplied);
    }
}
