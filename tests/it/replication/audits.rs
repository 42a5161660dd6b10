//! Keepers that lack what they claim, auditors that ask too often, and results that nobody may give.

use std::thread;
use std::time::Duration;

use serde_json::json;
use warchain_common::{Digest, Time};
use warchain_formats::keys::SecretKey;
use warchain_ledger::chain::StorageAudit;
use warchain_store::dag::Walk;
use warchain_store::{Cid, Codec, Lock, Store, purge};

use super::*;
use crate::support::archives::crawl;
use crate::support::server::wait_until;

/// Takes a twentieth of the blocks under `root` out of the packs, and leaves no other trace.
fn drop_a_twentieth(place: &Place, root: Cid) {
    let store = Store::open_for_writing(Lock::acquire(&place.path("repo")).unwrap()).unwrap();
    let (mut walk, mut blocks) = (Walk::from_root(root), Vec::new());
    while let Some(cid) = walk.next_cid() {
        walk.descend(&store.get(&cid).unwrap()).unwrap();
        blocks.push(cid);
    }
    let leaves = blocks.iter().filter(|cid| Codec::of(cid) == Some(Codec::Raw));
    store.ban(leaves.take(blocks.len() / 20).map(|cid| Digest::in_cid(cid).0));
    assert_eq!(purge::purge(&store).unwrap().blocks_removed, blocks.len() as u64 / 20);
}

fn with_a_holder(settings: &str, captures: usize) -> ([Partner; 2], Value) {
    let mut all = partners(|_, _| settings.into());
    serve_all(&mut all);
    let version = all[0].put("news", crawl("a.example", captures))["collection"].clone();
    replicate(&all[0], "news", 2);
    all.iter().for_each(|partner| _ = partner.proven(&version, 2));
    (all, version)
}

#[test]
fn a_holder_that_dropped_five_percent_fails_each_audit_and_fetches_nothing_for_it() {
    let (mut all, version) = with_a_holder(BRISK, 700);
    all[0].place.run(&["audit"]).exits(0);
    all[1].server = None;
    drop_a_twentieth(&all[1].place, text(&version).parse().unwrap());
    serve_all(&mut all);
    let ([owner, holder], mut verdicts) = (&all, 0);
    let lacking = || holder.place.run(&["check", "--json"]).exits(1).json()["damaged_captures"].clone();
    let lacked = lacking();
    wait_until("it has answered twenty audits", || {
        let audited = owner.place.run(&["audit", "--json"]).exits(1).json();
        let state = &audited["collections"][0]["keepers"][1]["state"];

        assert!(
            state == "failed" || audited["warnings"] != json!([]) || state == "away" || state == "lost",
            "{audited}"
        );
        verdicts += usize::from(state == "failed" && audited["warnings"] == json!([]));
        verdicts == 20
    });
    assert!(owner.events("audit-failed").iter().filter(|it| it["keeper"] == holder.key).count() >= 20);
    assert_eq!((holder.events("audit-failed").len(), lacking()), (0, lacked));

    holder.place.json(&["check", "--repair"]);
    owner.proven(&version, 2);
}

#[test]
fn a_repair_waits_for_the_blocks_that_an_audit_withholds() {
    let mut all = partners::<3>(|_, _| format!("{BRISK}audit_seconds = 1\n"));
    serve_all(&mut all);
    // So small that each sample has every block.
    let version = all[0].put("news", crawl("a.example", 40))["collection"].clone();
    replicate(&all[0], "news", 3);
    all[0].proven(&version, 3);
    all[0].place.run(&["audit"]).exits(0);
    let [owner, holder, slow] = &mut all;

    // The sponsor's next audit of both stays open until this one answers.
    slow.serving().process.signal("STOP");
    thread::sleep(Duration::from_secs(2));
    holder.server = None;
    drop_a_twentieth(&holder.place, text(&version).parse().unwrap());
    let (place, address) = (&holder.place, owner.serving().address());
    let repaired = thread::scope(|scope| {
        let repair = scope.spawn(|| place.run(&["check", "--repair", "--json", "--peer", address]));
        thread::sleep(Duration::from_secs(8));
        slow.serving().process.signal("CONT");
        repair.join().unwrap()
    });

    assert_eq!(repaired.exits(0).json()["damaged_captures"], json!([]));
}

#[test]
fn audits_past_the_rate_are_refused_and_change_no_verdict() {
    let (all, _) = with_a_holder("quota = '1 GB'", 3);
    let audits = Vec::from_iter((0..8).map(|_| all[0].place.run(&["audit"]).exits(0)));
    assert!(audits.iter().any(|it| it.stderr.contains("it was audited 4 times just now")));
    // The chain takes one a day for each number of passes.
    assert!(crate::support::server::number(&all[0].place.json(&["chain", "status"])["height"]) <= 3);
    assert_eq!(all[0].place.json(&["check"])["clean"], true);
}

#[test]
fn neither_an_outsiders_audit_nor_a_holders_tombstone_is_taken() {
    let (mut all, version) = with_a_holder(BRISK, 3);
    all[1].server = None;
    let (outsider, subject) =
        (SecretKey::from_seed([7; 32]), Digest::in_cid(&text(&version).parse().unwrap()));
    let finding = json!({
        "chain": subject, "auditor": outsider.public(), "time": Time::now(), "subject": subject, "sample": 256, "passed": [], "failed": [all[0].key]
    });
    let forged =
        StorageAudit::sign(serde_json::from_value(finding).unwrap(), &outsider).unwrap().to_bytes().unwrap();
    let name = format!("repo/preservation/papers/{}", Digest::of(&forged));
    all[1].place.write(&name, &forged);
    all[1].place.json(&["access", "erase", "a.example/00001", "--yes"]);
    serve_all(&mut all);
    let audit = || all[0].place.run(&["audit", "--json"]).json()["collections"][0]["keepers"].clone();
    let holders = eventually("the keeper fails", || Some(audit()).filter(|it| it[1]["state"] == "failed"));
    assert_eq!(holders[0]["state"], "proven");
    eventually("it owns up", || {
        Some(all[1].place.run(&["audit", "--json"]).json())
            .filter(|it| it["collections"][0]["keepers"][1]["state"] == "failed")
    });
    assert!(!all[0].place.path(&name).exists());
    assert_eq!(
        (all[0].place.rows(&["ls", "news"]).len(), &all[0].place.json(&["access", "ls"])["erasures"]),
        (3, &json!([]))
    );
}
