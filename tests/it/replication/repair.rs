//! Scrubbing, mending, and saying exactly what is lost.

use std::collections::BTreeSet;

use super::*;
use crate::support::archives::{crawl, noise, response};
use crate::support::server::{number, wait_until};

fn films(count: u64) -> Vec<u8> {
    (0..count)
        .flat_map(|seed| response(&format!("https://a.example/{seed}"), "", noise(seed, 100_000)))
        .collect()
}

fn cids(captures: &Value) -> BTreeSet<String> {
    captures.as_array().unwrap().iter().map(|it| text(&it["cid"]).to_owned()).collect()
}

#[test]
fn with_no_good_copy_the_signed_report_lists_exactly_the_lost_captures_until_one_turns_up() {
    let (mut library, other) = (Partner::new(), Place::new());
    let (stored, place) = (library.put("films", films(20)), &library.place);
    other.put("a.warc", films(20));
    let listed = place.rows(&["ls", "films"]);
    place.run(&["fixity"]).exits(1).says("no report yet");
    flip_bits(&place.packs()[0], &[200, 700]);
    let is_unreadable = |cid: &String| place.run(&["get", cid]).code == 1;
    let unreadable = BTreeSet::from_iter(cids(&listed.clone().into()).into_iter().filter(is_unreadable));
    assert!((2..20).contains(&unreadable.len()));

    place.configure("scrub_seconds = 1\ngrace_seconds = 2");
    library.serve(&[]);
    wait_until("the loss is found", || !library.events("lost").is_empty());
    let place = &library.place;
    assert_eq!(cids(&place.run(&["fixity", "--json"]).exits(1).json()["lost"]), unreadable);
    assert_eq!(library.serving().client().get("/health?strict").is(503).json()["ok"], false);
    for file in ["report.json", "report.csv", "report.HTML"] {
        place.run(&["fixity", "-o", file]).exits(1);
        let report = String::from_utf8(place.read(file)).unwrap();
        assert!(
            listed
                .iter()
                .all(|it| report.contains(text(&it["cid"])) == unreadable.contains(text(&it["cid"]))),
            "{report}"
        );
        assert_eq!(
            other.json(&["fixity", "--verify", other.write(file, &report), "--key", &library.key])["key"],
            library.key
        );
        other.run(&["fixity", "--verify", file, "--key", &"ab".repeat(32)]).exits(1).says("is signed by");
        other
            .run(&["fixity", "--verify", other.write(file, report.replace("a.example", "b.example"))])
            .exits(1)
            .says("not as it was signed");
    }

    // A stranger with the same bytes will do.
    let _stranger = other.serve(&["--peer", library.serving().address()]);
    wait_until("all is whole again", || place.run(&["fixity"]).code == 0);
    assert_eq!(place.json(&["verify", text(&stored["root"])])["captures"], 20);
    let reports = place.json(&["fixity", "--list"])["reports"].clone();
    assert_eq!(
        reports.as_array().unwrap().iter().map(|it| number(&it["repaired_captures"])).sum::<u64>(),
        unreadable.len() as u64
    );
    library.serving().client().get("/health?strict").is(200);
}

#[test]
fn check_repair_fetches_a_lost_pack_from_a_peer_now() {
    let (library, copy) = (Place::new(), Place::new());
    let stored = library.json(&["put", library.write("a.warc", crawl("a.example", 300))]);
    let (root, server) = (text(&stored["root"]), library.serve(&[]));
    copy.json(&["pin", "add", root, "--peer", server.address()]);
    copy.json(&["peers", "--forget", server.peer()]);
    copy.packs().iter().for_each(|pack| fs::remove_file(pack).unwrap());
    copy.run(&["check", "--repair"]).exits(1);
    let checked = copy.json(&["check", "--repair", "--peer", server.address()]);
    let report = copy.json(&["fixity"]);
    assert_eq!((&report["id"], &report["repaired_captures"]), (&checked["report"], &300.into()));
    drop(server);
    assert_eq!(copy.json(&["verify", root, "--chain", text(&stored["chain"])])["captures"], 300);
    assert_eq!(copy.rows(&["ls", root]), library.rows(&["ls", root]));
}

#[test]
fn a_scrub_keeps_to_its_rate_and_goes_on_after_a_restart() {
    let mut library = Partner::new();
    (0..3)
        .for_each(|seed| _ = library.put("films", response("https://a.example/", "", noise(seed, 100_000))));
    let packs = library.place.packs().len();
    let reports =
        |library: &Partner| library.place.json(&["fixity", "--list"])["reports"].as_array().unwrap().clone();
    // At this rate the first pack takes longer than any test.
    library.place.configure("scrub_seconds = 1\ngrace_seconds = 2\nscrub_rate = 1");
    library.serve(&[]);
    let begun = eventually("the scrub begins", || reports(&library).pop());
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(library.server.take().unwrap().stop(), 0);
    assert_eq!((&reports(&library)[0]["packs"], &begun["finished"]), (&1.into(), &Value::Null));

    library.place.configure("grace_seconds = 2");
    library.serve(&[]);
    let ended = eventually("the scrub ends", || library.events("scrubbed").pop());
    assert_eq!((&ended["id"], &ended["packs"], reports(&library).len()), (&begun["id"], &packs.into(), 1));
    assert_eq!(ended["bytes"], library.place.json(&["stats"])["pack_bytes"]);
}

#[test]
fn an_owner_on_a_chain_of_one_gets_its_ledger_back_from_its_holder() {
    let mut all = partners::<2>(|_, _| "quota = '1 GB'\ngrace_seconds = 2".into());
    serve_all(&mut all);
    let [owner, holder] = &all;
    owner.put("news", crawl("a.example", 30));
    replicate(owner, "news", 2);
    let stored = owner.put("news", crawl("b.example", 30));
    owner.proven(&stored["collection"], 2);
    // The owner may have audited itself alone first. This commits the audit of both, after which no block follows.
    owner.place.json(&["audit"]);
    let roots = |partner: &Partner, kind: &str| {
        let files = partner.place.path("repo/roots").join(kind).read_dir().into_iter().flatten();
        Vec::from_iter(files.filter_map(|file| fs::read(file.ok()?.path()).ok()))
    };
    wait_until("the keeper has the ledger, with the audit", || {
        owner.copies()["height"].is_u64() && roots(holder, "ledgers") == roots(owner, "chains")
    });
    owner.place.packs().iter().for_each(|pack| fs::remove_file(pack).unwrap());
    wait_until("all is back", || owner.place.run(&["check"]).code == 0);
    assert_eq!(owner.place.json(&["verify", "news"])["captures"], 60);
    assert_eq!(owner.put("news", crawl("c.example", 1))["chain"], stored["chain"]);

    owner.place.json(&["pin", "add", "news", "--copies", "1"]);
    wait_until("the keeper lets go", || roots(holder, "ledgers").is_empty());
}
