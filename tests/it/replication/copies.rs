//! Placing copies, and keeping their number.

use std::fs;

use serde_json::Value;

use super::*;
use crate::support::archives::{crawl, noise, response};
use crate::support::server::{number, pins, wait_until};

fn by_key<'a>(all: &'a [Partner], key: &str) -> &'a Partner {
    all.iter().find(|it| it.key == key).unwrap()
}

fn sum_of_reports(partner: &Partner, field: &str) -> u64 {
    partner.place.json(&["fixity", "--list"])["reports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| number(&it[field]))
        .sum()
}

#[test]
fn five_nodes_return_to_three_proven_copies_after_rot_a_lost_pack_and_a_lost_holder() {
    let mut all =
        validators::<5>("quota = '1 GB'\ngrace_seconds = 20\naudit_seconds = 4\nscrub_seconds = 3\n");
    serve_all(&mut all);
    let owner = &all[0];
    let first = owner.put("news", crawl("a.example", 1500));
    assert_eq!(replicate(owner, "news", 3)["keepers"].as_array().unwrap().len(), 3);
    let holders = owner.proven(&first["collection"], 3);
    let (second_holder, rotting) = (by_key(&all, &holders[1]), owner.place.packs().remove(0));
    let earlier = second_holder.place.packs();
    let second = owner.put(
        "news",
        [crawl("b.example", 500), response("https://b.example/film", "", noise(1, 600_000))].concat(),
    );
    assert_eq!(owner.proven(&second["collection"], 3), holders);

    // Each of the two that stay loses a part that only the other has.
    let deleted = second_holder.place.packs().into_iter().find(|pack| !earlier.contains(pack)).unwrap();
    let deleted_bytes = deleted.metadata().unwrap().len();
    let gone = all.iter().position(|it| it.key == holders[2]).unwrap();
    all[gone].server = None;
    flip_bits(&rotting, &[50, 300, 550]);
    fs::remove_file(&deleted).unwrap();

    let (owner, second_holder) = (&all[0], by_key(&all, &holders[1]));
    let after = eventually("another has taken over", || {
        Some(owner.proven(&second["collection"], 3)).filter(|it| !it.contains(&holders[2]))
    });
    assert!(after.contains(&holders[0]) && after.contains(&holders[1]));
    assert_eq!(all.iter().map(|it| it.events("copy-taken").len()).sum::<usize>(), 3);
    for holder in after.iter().map(|key| by_key(&all, key)) {
        assert_eq!(holder.place.json(&["check"])["clean"], true);
        assert_eq!(holder.place.json(&["verify", text(&second["collection"])])["captures"], 2001);
    }
    let damaged_bytes = sum_of_reports(owner, "damaged_bytes");
    for (repaired, damage) in [(owner, damaged_bytes), (second_holder, deleted_bytes)] {
        let moved = sum_of_reports(repaired, "moved_bytes");
        println!("moved {moved} bytes for {damage} that were damaged");
        assert!(moved > 0 && moved <= 2 * damage, "{moved} for {damage}");
        assert!(sum_of_reports(repaired, "repaired_captures") > 0);
        assert_eq!(repaired.place.json(&["fixity"])["lost"], serde_json::json!([]));
    }
    assert!(owner.place.path("repo/quarantine").join(rotting.file_name().unwrap()).exists());
    let audited = owner.place.json(&["audit"]);
    assert!(audited["safe"] == true && audited["collections"][0]["height"].is_u64(), "{audited}");
}

#[test]
fn too_little_room_is_refused_with_each_partners_reason() {
    let quotas = ["", "quota = '10 kB'", "", "quota = '1 GB'"];
    let mut all = partners::<4>(|_, number| quotas[number].into());
    all[3].place.configure(quotas[3]);
    serve_all(&mut all[1..]);
    let owner = &all[0];
    owner.put("news", crawl("a.example", 100));
    let peers = all[1..].iter().flat_map(|it| ["--peer", it.serving().address()]);
    let refusal = owner
        .place
        .run(&Vec::from_iter(["pin", "add", "news", "--copies", "2"].into_iter().chain(peers)))
        .exits(2);
    (refusal
        .says("only 1 institution of 2")
        .says(&format!("{}: its quota has no room for it, with 10.00 kB of 10.00 kB left", all[1].key)))
    .says(&format!("{}: it has set no quota", all[2].key))
    .says(&format!("{}: it does not have this key among its partners", all[3].key));
    assert_eq!(owner.copies(), Value::Null);
    owner.place.run(&["pin", "add", "news", "--copies", "17"]).exits(2).says("0..=16");
    owner.place.run(&["audit", "news"]).exits(1).says("no policy is for");
}

#[test]
fn a_holder_lets_go_once_the_policy_is_withdrawn_and_not_before() {
    let mut all = partners::<2>(|_, _| BRISK.into());
    serve_all(&mut all);
    let [owner, holder] = &all;
    let stored = owner.put("news", crawl("a.example", 5));
    replicate(owner, "news", 2);
    owner.proven(&stored["collection"], 2);
    let later = owner.put("news", crawl("b.example", 5));
    owner.proven(&later["collection"], 2);
    wait_until("only the last version is pinned", || {
        pins(&holder.place) == [(text(&later["collection"]).to_owned(), true)]
    });
    holder.place.run(&["pin", "rm", text(&later["collection"])]).exits(2).says("is a copy that is kept for");
    holder.place.json(&["gc"]);
    assert_eq!(
        holder.place.json(&["verify", text(&later["collection"]), "--chain", text(&later["chain"])])["captures"],
        10
    );

    owner.place.json(&["pin", "add", "news", "--copies", "0"]);
    wait_until("the copy is given up", || pins(&holder.place).is_empty());
    holder.place.json(&["gc"]);
    assert_eq!(
        (&holder.place.json(&["stats"])["captures"], &holder.place.json(&["audit"])["used"]),
        (&0.into(), &0.into())
    );
    assert_eq!(owner.place.json(&["stats"])["captures"], 10);
}

#[test]
fn a_collection_that_outgrows_its_holders_quota_moves_to_another() {
    let mut all = partners::<3>(|_, number| BRISK.replace("1 GB", ["0", "200 kB", "1 GB"][number]));
    serve_all(&mut all[..2]);
    let stored = all[0].put("news", crawl("a.example", 5));
    replicate(&all[0], "news", 2);
    all[0].proven(&stored["collection"], 2);
    let later = all[0].put("news", response("https://a.example/film", "", noise(1, 300_000)));
    wait_until("the keeper says so", || all[0].copies()["keepers"][1]["state"] == "leaving");
    all[0].place.run(&["audit"]).exits(1);
    assert_eq!(all[1].place.json(&["stats"])["captures"], 5);
    serve_all(&mut all);
    assert_eq!(all[0].proven(&later["collection"], 2)[1], all[2].key);
    wait_until("the first keeper lets go", || pins(&all[1].place).is_empty());
}

#[test]
fn a_node_that_lost_its_disk_is_rebuilt_from_its_key_and_its_peers() {
    let mut all = validators::<4>(&BRISK.replace("= 2", "= 10"));
    serve_all(&mut all);
    all[0].put("news", crawl("a.example", 20));
    let stored = all[0].put("news", crawl("b.example", 20));
    let alone = all[0].put("drafts", crawl("c.example", 2));
    all[0].place.json(&["access", "block", "a.example/00001", "--reason", "order 7"]);
    all[0].place.json(&["access", "erase", "b.example/00002", "--yes"]);
    replicate(&all[0], "news", 2);
    all[0].proven(&stored["collection"], 2);
    let (listed, rules) = (all[0].place.rows(&["ls", "news"]), all[0].place.json(&["access", "ls"]));
    all[0].server = None;
    let place = &all[0].place;
    place.write("saved-key.json", place.read("repo/key.json"));
    fs::remove_dir_all(place.path("repo")).unwrap();

    place.run(&["rebuild", "--peer", all[1].serving().address()]).exits(2).says("--key names");
    let peers = all[1..].iter().flat_map(|it| ["--peer", it.serving().address()]);
    let rebuilt = place
        .run(&Vec::from_iter(["rebuild", "--json", "--key", "saved-key.json"].into_iter().chain(peers)))
        .exits(1)
        .json();
    assert_eq!(
        (&rebuilt["chain"], &rebuilt["captures"], &rebuilt["lost"]),
        (&stored["chain"], &40.into(), &serde_json::json!([alone["root"]]))
    );
    assert_eq!((listed.len(), place.rows(&["ls", "news"])), (38, listed));
    let restored = place.json(&["access", "ls"]);
    assert_eq!(
        (&restored["rules"][0]["id"], &restored["erasures"][0]["id"]),
        (&rules["rules"][0]["id"], &rules["erasures"][0]["id"])
    );
    assert_eq!(place.json(&["check"])["clean"], true);
    assert_eq!(place.json(&["verify", text(&stored["root"])])["verified"], true);

    serve_all(&mut all);
    let next = all[0].put("news", crawl("d.example", 2));
    assert_eq!((&next["chain"], all[0].place.rows(&["log", "news"]).len()), (&stored["chain"], 3));
    all[0].proven(&next["collection"], 2);
    all[1].place.run(&["rebuild"]).exits(2).says("stop it first");
}

#[test]
fn a_rebuild_opens_no_crawl_whose_rules_were_lost() {
    let mut all = validators::<2>(BRISK);
    serve_all(&mut all);
    let stored = all[0].put("deposit", crawl("a.example", 2));
    let (root, reader) = (text(&stored["root"]), all[1].serving().address().to_owned());
    all[0].place.json(&["access", "close", "deposit", "--peer", &all[1].key]);
    all[1].place.json(&["pin", "add", root, "--timeout", "100"]);
    all[0].server = None;
    let place = &all[0].place;
    place.write("saved-key.json", place.read("repo/key.json"));
    fs::remove_dir_all(place.path("repo")).unwrap();

    let rebuild = ["rebuild", "--key", "saved-key.json", "--peer", &reader];
    place.run(&rebuild).exits(0).says("1 crawl came back without rules");
    assert_eq!(place.rows(&["ls", root]).len(), 2);
    let (server, route) = (place.serve(&[]), format!("/ipfs/{root}?format=raw"));
    server.client().get(&route).is(404);
    place.json(&["access", "rm", "rebuilt-without-rules"]);
    server.client().get(&route).is(200);
}
