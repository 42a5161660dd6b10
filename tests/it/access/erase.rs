//! Erasing for good.

use serde_json::json;

use super::*;
use crate::replication::{BRISK, flip_bits, partners, replicate, serve_all};
use crate::support::archives::{DATE, answer, payload_digest, record, revisit};
use crate::support::server::{eventually, wait_until};

const NONE: [&str; 0] = [];

fn urls(captures: &Value) -> Vec<&str> {
    captures.as_array().unwrap().iter().map(|it| text(&it["url"])).collect()
}

#[test]
fn it_names_what_is_shared_asks_and_removes_nothing_without_a_yes() {
    let place = Place::new();
    put_sensitive(&place);
    let (packs, erase) = (place.packs(), ["access", "erase", URL]);
    let plan = place.json(&[&erase[..], &["--dry-run"]].concat());
    assert_eq!(
        (urls(&plan["captures"]), urls(&plan["shared"]), &plan["erased"]),
        (vec![URL], vec![MIRROR], &false.into())
    );
    assert_eq!(
        (&plan["copies"], &plan["remaining_urls"]),
        (&json!(["the kept original of vault.warc.gz"]), &json!([URL, MIRROR]))
    );
    assert_eq!(
        urls(&place.json(&[&erase[..], &["--dry-run", "--spare-shared"]].concat())["spared"]),
        [MIRROR]
    );
    place.run(&erase).exits(2).says(MIRROR).says("nothing is erased");
    place.run_with_input(&erase, b"no\n").exits(2);
    assert_eq!((place.packs(), files_with_secret(&place).len()), (packs, 1));
    place.run_with_input(&erase, b"Yes\r\n").exits(0);
    assert_eq!(files_with_secret(&place), NONE);
    place.run(&[&erase[..], &["--yes"]].concat()).exits(1).says("erased already");
}

#[test]
fn the_ledger_and_other_proofs_hold_and_export_gives_the_rest() {
    let (place, other) = (Place::new(), Place::new());
    let stored = put_sensitive(&place);
    let (root, chain) = (text(&stored["root"]), text(&stored["chain"]));
    let (open, secret) =
        (capture_of(&place, root, "https://open.example/00001"), capture_of(&place, root, URL));
    let prove = |cid: &str| place.run(&["proof", cid, "-o", "-"]).exits(0).stdout;
    let (proof, earlier) = (prove(&open), prove(&secret));
    place.json(&["access", "erase", URL, "--yes"]);
    assert!(prove(&open) == proof);
    other.json(&["verify", "--proof", other.write("proof", earlier), "--chain", chain]);
    place.json(&["gc"]);
    assert_eq!(
        (&place.json(&["check"])["clean"], &place.json(&["verify", root])["erased"]),
        (&true.into(), &2.into())
    );
    place.run(&["get", &secret]).exits(1).says("it was erased");

    let exported = place
        .run(&["export", root, "--format", "warc", "-o", "rest.warc.gz", "--json"])
        .exits(0)
        .says("withheld")
        .json();
    assert_eq!((&exported["items"], urls(&exported["withheld"])), (&3.into(), vec![URL, MIRROR]));
    let rest = other.put("rest.warc.gz", place.read("rest.warc.gz"));
    assert_eq!(other.rows(&["ls", &rest]), place.rows(&["ls", root]));
    place.json(&["export", root, "--format", "car", "-o", other.path("a.car").to_str().unwrap()]);
    other.json(&["import", "a.car"]);
    // The erased captures' nodes come along, and their bodies do not.
    assert_eq!((other.rows(&["ls", root]).len(), &other.json(&["check"])["clean"]), (5, &true.into()));
    other.run(&["get", &secret]).exits(1).says("erased");
    assert_eq!(files_with_secret(&other), NONE);
}

#[test]
fn nothing_brings_the_bytes_back() {
    let (place, holder) = (Place::new(), Place::new());
    let stored = put_sensitive(&place);
    let root = text(&stored["root"]);
    put_sensitive(&holder);
    holder.json(&["export", root, "--format", "car", "-o", place.path("whole.car").to_str().unwrap()]);
    // A quarantined pack has them too.
    place.json(&["add", place.write("unrelated", "x")]);
    let (server, pack) = (holder.serve(&[]), place.packs().remove(0));
    std::fs::create_dir(place.path("repo/quarantine")).unwrap();
    std::fs::copy(&pack, place.path("repo/quarantine").join(pack.file_name().unwrap())).unwrap();
    place.json(&["access", "erase", URL, "--yes"]);
    place.write(
        "other.warc",
        response(
            "https://third.example/",
            &format!("{HTML}Transfer-Encoding: chunked\r\n"),
            [crate::support::client::chunk(secret_page().as_bytes()), b"0\r\n\r\n".to_vec()].concat(),
        ),
    );
    place.write("page.html", secret_page());
    let attempts: [&[&str]; 9] = [
        &["put", "vault.warc.gz", "--exact"],
        &["put", "vault.warc.gz", "--exact", "--hash", "blake3"],
        &["put", "other.warc"],
        &["put", "page.html", "--url", "https://fourth.example/"],
        &["add", "page.html"],
        &["import", "whole.car"],
        &["pin", "add", root, "--peer", server.address()],
        &["check", "--repair", "--peer", server.address()],
        &["gc"],
    ];
    std::fs::create_dir(place.path("folder")).unwrap();
    place.write("folder/page.html", secret_page());
    place.run(&["add", "folder"]).exits(0).says("part of it was erased");
    place.run(&["add", "page.html"]).exits(2).says("what was erased here");
    for attempt in attempts {
        let ended = place.run(attempt);
        assert_eq!(files_with_secret(&place), NONE, "{attempt:?}");
        assert!(ended.code == 0 || attempt[0] == "add", "{attempt:?}: {}", ended.stderr);
        assert_eq!(place.json(&["check"])["clean"], true, "{attempt:?}");
    }
}

#[test]
fn revisits_and_records_that_were_made_from_the_page_go_with_it() {
    let (place, body) = (Place::new(), secret_page());
    let original = answer(URL, DATE, &payload_digest(body.as_bytes()), 200, HTML, body.as_bytes());
    let derived = [("resource", format!("urn:text:{URL}")), ("conversion", URL.into())]
        .map(|(kind, url)| record(kind, &url, DATE, "", format!("{kind}: {SECRET}").as_bytes()));
    let root = place.put("a.warc", [original, derived.concat(), crawl("open.example", 1)].concat());
    let later = place.put("b.warc", revisit(MIRROR, "2024-06-01T00:00:00Z", body.as_bytes()));
    assert!(urls(&place.json(&["access", "erase", URL, "--exact", "--yes"])["shared"]).contains(&MIRROR));
    assert_eq!((files_with_secret(&place), place.rows(&["ls", &root]).len()), (Vec::new(), 1));
    place.serve(&[]).reader().follow(&format!("/web/2024/{MIRROR}")).is(410);
    assert_eq!(
        (&place.json(&["check"])["clean"], &place.json(&["verify", &later])["verified"]),
        (&true.into(), &true.into())
    );
}

#[test]
fn a_revisit_at_another_address_gives_the_ground_on_which_its_original_is_withheld() {
    let (place, body) = (Place::new(), secret_page());
    let original = answer(URL, DATE, &payload_digest(body.as_bytes()), 200, HTML, body.as_bytes());
    let root = place.put("a.warc", original);
    place.put("b.warc", revisit(MIRROR, "2024-06-01T00:00:00Z", body.as_bytes()));
    let serving = place.serve(&[]);
    for (rule, status) in [
        (&["embargo", URL, "--until", "2200-01-01"][..], 403),
        (&["block", URL], 451),
        (&["exclude", URL], 404),
        (&["block", URL], 451),
        (&["close", &root], 404),
    ] {
        place.json(&[&["access"], rule].concat());
        serving.reader().follow(&format!("/web/2024/{MIRROR}")).is(status);
    }
}

#[test]
fn replicas_that_accept_the_authority_erase_too_and_no_repair_undoes_it() {
    let settings = BRISK.replace("scrub_seconds = 0", "scrub_seconds = 1").replace("= 2", "= 10");
    let mut all = partners::<4>(|all, number| {
        format!("{settings}authorities = {:?}", Vec::from_iter((number % 2 == 1).then_some(&all[0].key)))
    });
    serve_all(&mut all[..3]);
    let stored = put_sensitive(&all[0].place);
    replicate(&all[0], "vault", 3);
    all[0].proven(&stored["collection"], 3);
    all[0].place.json(&["access", "erase", URL, "--yes", "--reason", "order 7"]);
    let erasure = || all[0].place.json(&["access", "ls"])["erasures"][0].clone();
    let answered = eventually("both answer", || {
        Some(erasure()).filter(|it| it["acknowledged_by"][0].is_string() && it["declined_by"][0].is_string())
    });
    assert_eq!(
        (&answered["acknowledged_by"], &answered["declined_by"]),
        (&json!([all[1].key]), &json!([all[2].key]))
    );
    assert_eq!(answered["unanswered_by"], json!([]));
    assert_eq!([0, 1, 2].map(|number| files_with_secret(&all[number].place).is_empty()), [true, true, false]);

    // The one that declined still has the bytes to give, to a repair and to a newcomer.
    let packs = all[1].place.packs();
    flip_bits(&packs[0], &[100, 400]);
    wait_until("it is mended", || !all[1].events("repaired").is_empty());
    serve_all(&mut all);
    replicate(&all[0], "vault", 4);
    all[0].proven(&stored["collection"], 4);
    for accepting in [&all[0], &all[1], &all[3]] {
        assert_eq!(files_with_secret(&accepting.place), NONE);
        accepting.serving().reader().follow(&format!("/web/2024/{URL}")).is(410);
        assert_eq!(
            accepting.place.json(&["verify", text(&stored["root"]), "--chain", text(&stored["chain"])])["erased"],
            2
        );
    }
}

#[test]
fn a_holder_that_has_not_answered_an_erasure_is_named() {
    let mut all = partners::<2>(|_, _| BRISK.into());
    serve_all(&mut all);
    let stored = put_sensitive(&all[0].place);
    replicate(&all[0], "vault", 2);
    all[0].proven(&stored["collection"], 2);
    all[1].server = None;
    all[0].place.json(&["access", "erase", URL, "--yes"]);
    assert_eq!(all[0].place.json(&["access", "ls"])["erasures"][0]["unanswered_by"], json!([all[1].key]));
}
