//! Votes on who belongs to a chain, and what they mean for proofs.

use serde_json::json;

use super::{Consortium, Member, assert_one_chain};
use crate::support::command::{Place, text};
use crate::support::server::wait_until;

#[test]
fn validators_are_added_and_removed_under_load() {
    let mut consortium = Consortium::start();
    let newcomer = consortium.newcomer();
    let Consortium { validators, crawler, chain, .. } = &mut consortium;
    let first = crawler.put();
    let mut puts = crawler.under_load(|| {
        let (admit, leaving) = (format!("{}:10:Newcomer", newcomer.key), validators[0].key.clone());
        let votes = Vec::from_iter(
            validators.iter().map(|voter| voter.vote(&["validator", &admit])["stake"].clone()),
        );
        assert_eq!(votes, [json!(10), json!(20), json!(null), json!(null)]);
        wait_until("the newcomer knows", || newcomer.status()["role"] == "validator");
        validators[1..]
            .iter()
            .for_each(|voter| assert_eq!(voter.vote(&["remove", &leaving])["passed"], false));
        assert_eq!(newcomer.vote(&["remove", &leaving])["passed"], true);
    });
    // No quorum is left without the newcomer.
    validators[..2].iter_mut().for_each(|validator| validator.server = None);
    let last = crawler.put();
    for (put, is_signer) in [(&first, false), (&last, true)] {
        crawler.place.json(&["proof", &crawler.first_capture(put), "-o", "proof"]);
        let verified = crawler.place.json(&["verify", "--proof", "proof", "--chain", chain]);
        assert_eq!(verified["signers"].as_array().unwrap().contains(&json!(newcomer.key)), is_signer);
    }
    puts.extend([first, last]);
    assert_one_chain([&newcomer].into_iter().chain(&validators[2..]), crawler, &puts);
    assert_eq!(crawler.status()["former"][0]["reason"], "removed");
    // The second would also leave no quorum, which is not why a crawler cannot vote for it.
    for change in [["remove", &newcomer.key], ["validator", &format!("{}:99", Member::new().key)]] {
        crawler.place.run(&[&["chain", "vote"], &change[..]].concat()).exits(2).says("no validator's key");
    }
}

#[test]
fn a_crawler_is_admitted_rotates_its_key_and_has_the_old_one_revoked() {
    let (mut validator, mut crawler, reader) = (Member::new(), Member::new(), Place::new());
    let chain = text(&validator.put()["chain"]).to_owned();
    crawler.join(&validator.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    validator.serve(&[]);
    let put = crawler.try_put(&["--peer", &validator.address()]).exits(3).says("has not admitted").json();
    validator.vote(&["crawler", &format!("{}:Press", crawler.key)]);
    assert_eq!(crawler.place.json(&["chain", "sync"])["pending"], 0);
    let capture = crawler.first_capture(&put);
    crawler.place.json(&["proof", &capture, "-o", "old.proof"]);

    let next = text(&crawler.place.json(&["key", "next"])["key"]).to_owned();
    crawler.place.run(&["key", "switch"]).exits(2).says("has not admitted the next key");
    validator.vote(&["rotate", &crawler.key, &next]);
    let waiting = crawler.try_put(&[]).exits(3).says("was replaced").json();
    assert_eq!(crawler.place.json(&["key", "switch"])["key"], next);
    crawler.serve(&[]);
    wait_until("the waiting crawl is signed anew", || crawler.status()["pending"] == 0);
    let verified = crawler.place.json(&["verify", text(&waiting["root"])]);
    assert_eq!((&verified["crawler"], &verified["crawler_name"]), (&json!(next), &json!("Press")));

    let remote = ["verify", "--json", &capture, "--chain", &chain, "--peer", &crawler.address()];
    assert_eq!(reader.run(&remote).exits(0).json()["revoked"], json!([]));
    let height = validator.vote(&["revoke", &crawler.key])["height"].clone();
    wait_until("the crawler knows", || crawler.status()["height"] == height);
    crawler.place.json(&["chain", "checkpoint", "-o", "checkpoint"]);
    let offline = ["verify", "--json", "--proof", "old.proof", "--checkpoint", "checkpoint"];
    for ended in
        [crawler.place.run(&["verify", "--json", &capture]), reader.run(&remote), crawler.place.run(&offline)]
    {
        let verified = ended.exits(0).says("was later revoked").json();
        assert_eq!(
            (&verified["revoked"][0]["key"], &verified["revoked"][0]["height"]),
            (&json!(crawler.key), &height)
        );
    }
    assert_eq!(crawler.place.json(&["verify", &capture])["independent_crawlers"], 0);
    crawler.place.run(&["proof", &capture, "-o", "old.proof"]).exits(0).says("was later revoked");

    crawler.place.json(&["chain", "commit", text(&put["root"])]);
    for subject in [&capture, text(&put["root"])] {
        let verified = crawler.place.json(&["verify", subject]);
        assert_eq!((&verified["crawler"], &verified["revoked"]), (&json!(next), &json!([])));
    }
}

#[test]
fn no_vote_hands_the_chain_to_a_key_that_is_not_running() {
    let (member, absent) = (Member::new(), Member::new());
    member.put();
    let vote = |change: &[&str]| member.place.run(&[&["chain", "vote"], change].concat());
    vote(&["stake", &member.key, "10", "--timeout", "100"]).exits(0);
    vote(&["validator", &format!("{}:1", absent.key)]).exits(0);
    vote(&["stake", &absent.key, "100"]).exits(2).says("the chain would stop");
    vote(&["remove", &member.key]).exits(2).says("the chain would stop");
    let next = text(&member.place.json(&["key", "next"])["key"]).to_owned();
    vote(&["rotate", &member.key, &Member::new().key]).exits(2).says("key next");
    vote(&["rotate", &member.key, &next]).exits(0).says("key switch");
    member.place.json(&["key", "switch"]);
    let put = member.put();
    assert_eq!(member.place.json(&["verify", text(&put["root"])])["signers"], json!([next]));
}

#[test]
fn a_vote_can_be_withdrawn_and_a_proof_can_start_from_a_checkpoint() {
    let (mut member, mut other) = (Member::new(), Member::new());
    let early = member.put();
    let chain = text(&early["chain"]);
    for stake in ["2", "3"] {
        assert_eq!(member.vote(&["stake", &member.key, stake])["passed"], true);
    }
    let marked = member.place.json(&["chain", "checkpoint", "-o", "checkpoint"]);
    assert_eq!((&marked["height"], &marked["head"]), (&json!(3), &member.status()["head"]));
    member.place.json(&["chain", "checkpoint", "--height", "2", "-o", "earlier"]);
    for (put, in_history) in [(&early, true), (&member.put(), false)] {
        member.place.json(&[
            "proof",
            &member.first_capture(put),
            "--checkpoint",
            "checkpoint",
            "-o",
            "proof",
        ]);
        let verify =
            |from: &[&str]| member.place.run(&[&["verify", "--json", "--proof", "proof"], from].concat());
        assert_eq!(
            verify(&["--checkpoint", "checkpoint", "--chain", chain]).exits(0).json()["in_history"],
            in_history
        );
        for from in [["--checkpoint", "earlier"], ["--checkpoint", "proof"], ["--chain", chain]] {
            assert!(text(&verify(&from).exits(1).json()["reason"]).contains("checkpoint"));
        }
    }

    let change = ["crawler", &Member::new().key];
    other.join(&member.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    member.vote(&["--force", "validator", &format!("{}:3", other.key)]);
    other.serve(&[]);
    member.serve(&[other.address()]);
    assert_eq!(member.vote(&change)["stake"], 3);
    assert_eq!(member.status()["motions"][0]["voters"], json!([member.key]));
    other
        .place
        .run(&["chain", "vote", "crawler", &format!("{}:Press", change[1])])
        .exits(0)
        .says("counts apart");
    assert_eq!(member.vote(&[&change[..], &["--withdraw"]].concat())["stake"], 0);
    assert_eq!(other.vote(&change)["passed"], false);
}

#[test]
fn two_certificates_at_one_height_are_reported_as_a_fork_with_who_signed_both() {
    let mut one = Member::new();
    one.put();
    let (mut other, mut follower) = (one.copy(), Member::new());
    other.place.json(&["chain", "resume"]);
    let puts = [&one, &other].map(|member| {
        let put = member.put();
        member.place.json(&["proof", &member.first_capture(&put), "-o", "proof"]);
        put
    });
    one.place.write("rival", other.place.read("proof"));
    one.place.json(&["chain", "checkpoint", "-o", "checkpoint"]);
    assert_eq!(one.place.json(&["chain", "compare", "proof", "checkpoint"])["compared"], 1);
    other.place.json(&["export", text(&puts[1]["root"]), "--format", "car", "-o", "rival.car"]);
    one.place.json(&["import", one.place.write("rival.car", other.place.read("rival.car"))]);
    for arguments in [
        &["chain", "compare", "proof", "rival"][..],
        &["chain", "compare", "rival"],
        &["verify", "--proof", "rival", "--checkpoint", "checkpoint"],
        &["verify", text(&puts[1]["root"])],
    ] {
        let said = one.place.run(&[arguments, &["--json"]].concat()).exits(1).text();
        assert!(said.contains("fork at height 2") && said.contains(&one.key), "{said}");
    }

    follower.join(&one.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    one.serve(&[]);
    follower.place.json(&["chain", "sync", "--peer", &one.address()]);
    one.server = None;
    other.put();
    other.serve(&[]);
    follower.serve(&[other.address()]);
    wait_until("the longer side has seen the fork", || other.status()["forks"][0]["height"] == 2);
    wait_until("the follower has seen the fork", || {
        follower.status()["forks"][0]["signers"][0]["key"] == one.key
    });
    follower.server = None;
    follower.place.json(&["gc"]);
    follower.place.run(&["chain", "status"]).exits(0).says("fork at height 2");
}
