//! Founding and joining, and what validators, crawlers, followers and readers can do.

use std::process::Stdio;

use serde_json::json;
use warchain_ledger::chain::{GenesisFile, Validator};

use super::{Consortium, Member, assert_one_chain};
use crate::support::archives::{HTML, crawl, page, response};
use crate::support::command::{Place, text};
use crate::support::server::{Running, number, wait_until};

#[test]
fn a_genesis_file_is_made_and_joined_only_from_sound_input() {
    let member = Member::new();
    let genesis =
        |founder: &str| member.place.run(&["genesis", "--validator", founder, "-o", "genesis.json"]);
    genesis(&member.key).exits(2).says("KEY:STAKE");
    genesis(&format!("{}:0", member.key)).exits(2).says("above 0");
    genesis("12D3KooW:1").exits(2).says("64 hex digits");
    genesis(&format!("{}:1", "0".repeat(64))).exits(2).says("no ed25519 key");
    assert!(!member.place.path("genesis.json").exists());
    assert_eq!(member.status()["chain"], json!(null));

    genesis(&format!("{}: 5 :North: reading room", member.key.to_uppercase())).exits(0);
    let file = String::from_utf8(member.place.read("genesis.json")).unwrap();
    member
        .place
        .run(&["join", member.place.write("edited", file.replace("North", "South"))])
        .exits(2)
        .says("was changed");
    member.place.run(&["join", member.place.write("other", "{}")]).exits(2).says("not a genesis file");
    let joined = member.join(file.as_bytes());
    assert_eq!(
        (&joined["height"], &joined["head"], &joined["role"]),
        (&json!(0), &joined["chain"], &json!("validator"))
    );
    assert_eq!(joined["validators"][0]["name"], "North: reading room");
    assert_eq!(
        (&member.put()["chain"], number(&member.join(file.as_bytes())["height"])),
        (&joined["chain"], 1)
    );
    assert_eq!(member.place.run(&["chain", "genesis", "-o", "-"]).exits(0).text(), file);
}

#[test]
fn a_put_through_a_peer_needs_its_chain_and_join_can_sync_at_once() {
    let (mut validator, late, alone) = (Member::new(), Member::new(), Member::new());
    let put = validator.put();
    validator.serve(&[]);
    let peer = ["--peer", &validator.address()];
    late.try_put(&peer).exits(2).says("join");
    alone.put();
    alone.try_put(&peer).exits(0).says("own chain of one");
    late.place.write("genesis.json", validator.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    assert_eq!(late.place.json(&[&["join", "genesis.json"], &peer[..]].concat())["height"], 1);

    let capture = validator.first_capture(&put);
    validator.server = None;
    late.place
        .run(&["verify", &capture])
        .exits(1)
        .says(&format!("a ledger lists it in the crawl {}", text(&put["root"])));
}

#[test]
fn a_chain_whose_time_is_ahead_says_so_and_can_still_vote() {
    let member = Member::new();
    let validator = Validator::new(member.key.parse().unwrap(), 1, "");
    let genesis_file = GenesisFile::new("2200-01-01".parse().unwrap(), vec![validator], Vec::new()).unwrap();
    assert!(
        text(&member.join(genesis_file.to_json().as_bytes())["warnings"][0]).contains("ahead of this clock")
    );
    member.put();
    assert_eq!(member.status()["warnings"], json!([]));
    assert_eq!(member.vote(&["stake", &member.key, "2"])["passed"], true);
}

#[test]
fn a_watcher_commits_what_was_pending_once_its_validator_is_back() {
    let (mut validator, crawler) = (Member::new(), Member::new());
    validator.put();
    validator.vote(&["crawler", &crawler.key]);
    crawler.join(&validator.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    validator.serve(&[]);
    let (address, listener) = (validator.address(), validator.server.take().unwrap().listener().to_owned());
    crawler.place.write("folder/a.warc", crawl("a.example", 1));
    let mut watch = crawler.place.command(&["put", "--watch", "folder", "--settle", "0", "--peer", &address]);
    let _watcher = Running(
        watch
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(crawler.place.path("log")).unwrap())
            .spawn()
            .unwrap(),
    );
    wait_until("the put has given up", || {
        String::from_utf8_lossy(&crawler.place.read("log")).contains("is pending")
    });
    validator.server = Some(validator.place.serve(&["--listen", &listener]));
    wait_until("it is committed", || validator.height() == 3);
}

#[test]
fn crawlers_submit_through_any_node_and_readers_see_who_agrees() {
    let mut consortium = Consortium::found();
    (0..4).for_each(|number| consortium.serve(number));
    let (follower, url) = (consortium.newcomer(), "https://gazette.example/bridge");
    let Consortium { validators, crawler, chain, .. } = &mut consortium;
    let saw = |member: &Member, story, boilerplate, arguments: &[&str]| {
        let warc = member.place.write("seen.warc", response(url, HTML, page(story, boilerplate)));
        member.place.json(&[&["put", warc], arguments].concat())
    };
    let put = saw(crawler, "It passed.", "Offers", &["--peer", &follower.address()]);
    saw(&validators[0], "It passed.", "Sale", &[]);
    saw(&validators[0], "It passed.", "Subscribe", &[]);
    saw(&validators[1], "It failed.", "Offers", &[]);
    let refused = follower.try_put(&[]).exits(3).says("has not admitted").json();
    follower.place.json(&["pin", "rm", text(&refused["root"])]);
    assert_eq!(follower.status()["pending"], 0);
    assert_eq!(
        (&follower.status()["role"], &crawler.status()["role"]),
        (&json!("follower"), &json!("crawler"))
    );

    let capture = crawler.first_capture(&put);
    assert_eq!(number(&crawler.place.json(&["chain", "sync"])["height"]), 4);
    crawler.serve(&[]);
    assert_one_chain(validators.iter().chain([&follower]), crawler, std::slice::from_ref(&put));
    assert_eq!(crawler.place.json(&["verify", text(&put["root"])])["corroborated"], 1);
    assert_eq!(validators[3].place.json(&["stats"])["captures"], 0);

    // The reader knows one validator, which has no content.
    let (reader, peer) = (Place::new(), validators[3].address());
    reader.json(&[
        "proof",
        &capture,
        "--chain",
        chain,
        "--peer",
        &peer,
        "--timeout",
        "100",
        "-o",
        "page.proof",
    ]);
    assert!(reader.read("page.proof").len() <= 4096);
    let offline = Place::new()
        .run_with_input(&["verify", "--json", "--proof", "-", "--chain", chain], &reader.read("page.proof"));
    assert_eq!(offline.exits(0).json()["crawler_name"], "Press");
    reader.run(&["verify", &capture]).exits(1);
    let verified = reader.json(&["verify", &capture, "--chain", chain, "--peer", &peer]);
    assert_eq!((&verified["independent_crawlers"], &verified["self_attested"]), (&json!(2), &json!(false)));
    assert!(verified["signers"].as_array().unwrap().len() >= 3);
}

#[test]
fn a_chain_of_one_grows_into_a_consortium_and_its_proofs_cross_the_change() {
    let (mut founder, mut second) = (Member::new(), Member::new());
    let early = founder.put();
    let chain = text(&early["chain"]);
    founder.place.json(&["proof", &founder.first_capture(&early), "-o", "early.proof"]);
    let admit = ["chain", "vote", "validator", &format!("{}:1:Second", second.key)];
    founder.place.run(&admit).exits(2).says("the chain would stop");

    founder.serve(&[]);
    second.join(&founder.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    second.serve(&[founder.address()]);
    wait_until("the newcomer has synced", || second.height() == 1 && founder.status()["peers"] != 0);
    assert_eq!(founder.place.json(&admit)["passed"], true);
    let late = second.put();
    second.place.json(&["proof", &second.first_capture(&late), "-o", "late.proof"]);
    for (member, proof, signers) in [(&founder, "early.proof", 1), (&second, "late.proof", 2)] {
        let verified = member.place.json(&["verify", "--proof", proof, "--chain", chain]);
        assert_eq!(verified["signers"].as_array().unwrap().len(), signers);
    }

    // A copy carries the change with it.
    let library = Place::new();
    second.place.json(&["export", text(&late["root"]), "--format", "car", "-o", "late.car"]);
    library.json(&["import", library.write("late.car", second.place.read("late.car"))]);
    library.json(&["gc"]);
    assert_eq!(library.json(&["verify", text(&late["root"]), "--chain", chain])["total_stake"], 2);
}

#[test]
fn a_repository_that_joins_keeps_its_proofs_and_commits_its_crawls_again() {
    let (mut validator, mut crawler) = (Member::new(), Member::new());
    let put = crawler.place.json(&[
        "put",
        crawler.place.write("old.warc", crawl("old.example", 40)),
        "--collection",
        "old",
    ]);
    let (capture, old_chain) = (crawler.first_capture(&put), text(&put["chain"]));
    crawler.place.json(&["proof", &capture, "-o", "old.proof"]);
    let founders = ["--validator", &format!("{}:1", validator.key), "--crawler", &crawler.key];
    let genesis = validator.place.run(&[&["genesis", "-o", "-"], &founders[..]].concat()).exits(0).stdout;

    // Both join while they serve.
    let verify = ["verify", &capture];
    validator.serve(&[]);
    crawler.serve(&[validator.address()]);
    let chain = validator.join(&genesis)["chain"].clone();
    assert!(text(&crawler.join(&genesis)["warnings"][0]).contains("chain commit"));
    assert_eq!(crawler.place.json(&verify)["chain"], old_chain);
    assert_eq!(crawler.place.json(&["chain", "commit"])["roots"], json!([put["root"]]));
    assert_eq!(crawler.place.json(&["chain", "commit", "old"])["roots"], json!([]));

    crawler.place.json(&["gc"]);
    assert_eq!(crawler.place.json(&verify)["chain"], chain);
    assert_eq!(crawler.place.json(&[&verify[..], &["--chain", old_chain]].concat())["self_attested"], true);
    crawler.place.json(&["verify", "--proof", "old.proof", "--chain", old_chain]);
    assert_one_chain([&validator], &crawler, &[put]);
    validator.place.json(&["gc"]);
}
