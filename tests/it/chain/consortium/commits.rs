//! Captures that are on more than one chain, and repositories that are restored.

use serde_json::json;

use super::{Member, found_among};
use crate::support::command::{Place, text};
use crate::support::server::wait_until;

#[test]
fn everyone_gets_the_strongest_commit_and_is_told_of_the_earliest() {
    let (mut owner, mut partner, early_reader) = (Member::new(), Member::new(), Place::new());
    let put = owner.try_put(&["--collection", "news"]).exits(0).json();
    let (capture, root, old) = (owner.first_capture(&put), text(&put["root"]), text(&put["chain"]));
    let first = owner.place.json(&["verify", &capture]);
    assert_eq!(first["earliest_commit"], json!(null));
    owner.serve(&[]);
    let peer = owner.address();
    early_reader.json(&["proof", &capture, "--peer", &peer, "-o", "old.proof"]);

    let new = found_among(&[&owner, &partner]);
    partner.serve(std::slice::from_ref(&peer));
    assert_eq!(owner.place.json(&["chain", "commit"])["committed"], true);
    let is_strongest = |answer: serde_json::Value| {
        assert_eq!((&answer["chain"], &answer["self_attested"]), (&new, &json!(false)));
        let earliest = &answer["earliest_commit"];
        assert_eq!((text(&earliest["chain"]), &earliest["committed_at"]), (old, &first["committed_at"]));
    };
    for subject in [&capture, root, "news", text(&put["files"][0]["cid"])] {
        is_strongest(owner.place.json(&["verify", subject]));
    }
    assert!(owner.place.run(&["verify", &capture]).exits(0).text().contains(old));

    for reader in [&Place::new(), &early_reader] {
        is_strongest(reader.json(&["proof", &capture, "--peer", &peer, "-o", "new.proof"]));
        reader.json(&["verify", "--proof", "new.proof", "--chain", text(&new)]);
    }
    for subject in [&capture, root] {
        let reader = Place::new();
        let refused = reader.run(&["verify", subject, "--peer", &peer, "--json"]).exits(1).json();
        let reason = text(&refused["reason"]);
        assert!(reason.contains(old) && reason.contains(text(&new)) && !reason.contains("only"), "{reason}");
        is_strongest(reader.json(&["verify", subject, "--peer", &peer, "--chain", text(&new)]));
    }

    // A later chain of one does not outweigh the two.
    found_among(&[&owner]);
    assert_eq!(owner.place.json(&["chain", "commit"])["committed"], true);
    is_strongest(owner.place.json(&["verify", &capture]));
}

#[test]
fn a_put_after_a_restore_is_stored_and_waits_until_the_chain_is_resumed() {
    for is_served in [false, true] {
        let original = Member::new();
        let first = original.put();
        let mut restored = original.copy();
        if is_served {
            restored.serve(&[]);
        }
        let put = restored.try_put(&[]).exits(3).says("chain resume").json();
        assert_eq!((&put["chain"], &put["committed"]), (&first["chain"], &json!(false)));
        assert!(!restored.place.get(&json!(restored.first_capture(&put))).is_empty());
        for command in [&["check", "--json"][..], &["chain", "status", "--json"]] {
            let answer = restored.place.run(command).exits(0).json();
            assert!(text(&answer["warnings"][0]).contains("the commit of 1 crawl is pending"), "{answer}");
        }
        assert_eq!((restored.height(), &restored.status()["chain"]), (1, &first["chain"]));

        restored.place.json(&["chain", "resume"]);
        wait_until("it is committed", || restored.status()["pending"] == 0);
        assert_eq!(restored.place.json(&["verify", text(&put["root"])])["chain"], first["chain"]);
        assert_eq!(restored.place.json(&["check"])["warnings"], json!([]));
    }
}

#[test]
fn a_collection_on_two_chains_is_credited_to_each_for_its_own_part() {
    let member = Member::new();
    let put = || member.try_put(&["--collection", "news"]).exits(0).json()["chain"].clone();
    let [_, old] = [put(), put()];
    member.place.json(&["chain", "renew"]);
    let new = put();
    let verified = member.place.json(&["verify", "news"]);
    let captures_on = |chain: &serde_json::Value| {
        verified["chains"].as_array().unwrap().iter().find(|it| it["chain"] == *chain).unwrap()["captures"]
            .clone()
    };
    assert_eq!(json!([verified["chain"], captures_on(&old), captures_on(&new)]), json!([null, 4, 2]));
    let said = member.place.run(&["verify", "news"]).exits(0).text();
    assert!(said.contains(&format!("{} for 2 captures in 1 crawl", text(&new))), "{said}");

    member.place.json(&["chain", "commit"]);
    assert_eq!(member.place.json(&["verify", "news"])["chain"], new);
}
