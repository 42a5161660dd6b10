//! Copies go only at a request that names them, and no loss passes for safe.

use serde_json::json;

use super::*;
use crate::support::archives::crawl;
use crate::support::command::Ended;
use crate::support::server::{add, pins, wait_until};

/// A sponsor and its keeper, with two proven copies of `news`.
fn with_copies() -> ([Partner; 2], Value) {
    let mut all = partners(|_, _| BRISK.into());
    serve_all(&mut all);
    let stored = all[0].put("news", crawl("a.example", 4));
    replicate(&all[0], "news", 2);
    all[0].proven(&stored["collection"], 2);
    (all, stored)
}

fn has_pin(partner: &Partner, root: &Value) -> bool {
    pins(&partner.place).contains(&(text(root).to_owned(), true))
}

/// Waits until a node's polls have gone on for more than two graces.
fn outlast_the_grace(partner: &Partner) {
    let polled = || {
        let audited = partner.place.run(&["audit", "--recorded", "--json"]).json();
        audited["polled"].as_str()?.parse::<warchain_common::Time>().ok()
    };
    let start = warchain_common::Time::now();
    wait_until("the grace is over", || polled().is_some_and(|it| it.0 - start.0 > 5_000_000_000));
}

#[track_caller]
fn wait_for_problem(partner: &Partner, words: &str) {
    wait_until("the audit names the problem", || {
        let audited = partner.place.run(&["audit", "--recorded"]);
        audited.code == 1 && audited.text().contains(words)
    });
    partner.serving().client().get("/health?strict").is(503).has("with copies");
}

/// Deletes a folder with its records, from which it would otherwise be restored.
fn lose(place: &Place, folder: &str) {
    fs::remove_dir_all(place.path(&format!("repo/{folder}"))).unwrap();
    _ = fs::remove_dir_all(place.path(&format!("repo/inventory/{folder}")));
}

fn copy_folder(place: &Place, from: &str, to: &str) {
    _ = fs::remove_dir_all(place.path(to));
    Ended::of(std::process::Command::new("cp").arg("-a").args([place.path(from), place.path(to)])).exits(0);
}

#[test]
fn nothing_that_has_copies_is_unpinned_until_they_are_given_up_by_name() {
    let ([owner, holder], stored) = with_copies();
    let (place, client) = (&owner.place, owner.serving().client().owning(&owner.place));
    let file = add(&holder.place, b"scans");
    let name = holder.place.json(&["name", "publish", &file]);
    let (name, request) =
        (text(&name["name"]), client.post("/pins", json!({"cid": file}).to_string()).is(202));
    replicate(&owner, name, 2);
    for (target, policy) in [("news", "news"), (name, name), (&format!("/ipns/{name}"), name), (&file, name)]
    {
        place.run(&["pin", "rm", target]).exits(2).says(&format!("pin add {policy} --copies 0"));
    }
    place.run(&["pin", "rm", "news"]).says(&holder.key);
    client.call("DELETE", "/api/v1/pins/news").fails(400, "--copies 0");
    place
        .run(&["pin", "add", text(&stored["collection"]), "--copies", "0"])
        .exits(2)
        .says("asked for as news");

    // Two policies for one root are given up apart, and the pinning service ends neither.
    replicate(&owner, &file, 2);
    place.json(&["pin", "add", &format!("/ipns/{name}"), "--copies", "0"]);
    place.json(&["pin", "rm", name]);
    client.call("DELETE", &format!("/pins/{}", text(&request.json()["requestid"]))).is(202);
    place.run(&["pin", "rm", &file]).exits(2).says(&format!("pin add {file} --copies 0"));
    assert!(has_pin(&owner, &file.clone().into()) && has_pin(&holder, &stored["collection"]));
    assert_eq!(
        place.run(&["audit", "--recorded", "--json"]).json()["collections"].as_array().unwrap().len(),
        2
    );

    place.run(&["pin", "add", "news", "--copies", "1"]).exits(0).says("falls from 2 to 1").says(&holder.key);
    wait_until("the keeper lets go", || !has_pin(&holder, &stored["collection"]));
    place.json(&["pin", "add", "news", "--copies", "0"]);
    place.json(&["pin", "rm", "news"]);
}

#[test]
fn a_holder_that_lost_its_settings_holds_the_copy_until_it_is_named() {
    let (mut all, stored) = with_copies();
    all[1].server = None;
    // The defaults, but for a grace that a test can outlast.
    all[1].place.configure("grace_seconds = 2");
    serve_all(&mut all);
    let [owner, holder] = &all;
    outlast_the_grace(holder);
    assert!(has_pin(holder, &stored["collection"]));
    wait_until("the sponsor is warned", || owner.place.run(&["audit", "--recorded"]).code == 1);
    holder.place.json(&["pin", "rm", text(&stored["collection"])]);
    assert_eq!(
        (pins(&holder.place), &holder.place.run(&["audit", "--json"]).json()["used"]),
        (vec![], &0.into())
    );
}

#[test]
fn a_holder_that_is_shut_out_holds_the_copy_while_nobody_replaces_it() {
    let mut all = partners::<3>(|_, _| BRISK.into());
    serve_all(&mut all);
    let stored = all[0].put("news", crawl("a.example", 4));
    replicate(&all[0], "news", 3);
    all[0].proven(&stored["collection"], 3);
    all[0].place.json(&["access", "close", "news", "--peer", &all[1].key]);
    wait_until("the keeper has heard", || {
        all[2].copies()["keepers"].as_array().unwrap().iter().all(|it| it["own"] == false)
    });
    outlast_the_grace(&all[2]);
    assert!(has_pin(&all[2], &stored["collection"]));
    all[0].place.run(&["audit", "--recorded"]).exits(1);
}

#[test]
fn a_lost_policy_is_a_problem_and_costs_no_copy() {
    let (mut all, stored) = with_copies();
    all.iter_mut().for_each(|it| it.server = None);
    for partner in &mut all {
        lose(&partner.place, "preservation/papers");
    }
    serve_all(&mut all);
    let [owner, holder] = &all;
    wait_for_problem(owner, "has no policy for it");
    wait_for_problem(holder, "is lost");
    owner.place.run(&["pin", "rm", "news"]).exits(2).says("--copies 0");
    outlast_the_grace(holder);
    assert!(has_pin(holder, &stored["collection"]));
    replicate(owner, "news", 2);
    wait_until("all is safe again", || all.iter().all(|it| it.place.run(&["audit", "--recorded"]).code == 0));
}

#[test]
fn an_owner_that_goes_on_from_an_old_backup_costs_no_version() {
    let (mut all, _) = with_copies();
    all[0].server = None;
    copy_folder(&all[0].place, "repo", "backup");
    serve_all(&mut all);
    let later = all[0].put("news", crawl("b.example", 4))["collection"].clone();
    all[0].proven(&later, 2);
    all.iter_mut().for_each(|it| it.server = None);
    copy_folder(&all[0].place, "backup", "repo");
    all[0].place.run(&["put", all[0].place.write("c.warc", crawl("c.example", 4)), "--collection", "news"]);
    let audited = all[0].place.run(&["audit", "--recorded", "--json"]).exits(1).json();
    assert!(text(&audited["problems"][0]).contains("has no copies yet"), "{audited}");

    // The sponsor signs for its other history before it hears of the later version.
    serve_all(&mut all[..1]);
    let head = all[0].place.rows(&["log", "news"])[0]["cid"].clone();
    wait_until("the policy has moved", || all[0].copies()["root"] == head);
    serve_all(&mut all);
    let [owner, holder] = &all;
    wait_for_problem(owner, text(&later));
    outlast_the_grace(holder);
    assert!(has_pin(holder, &later) && has_pin(holder, &head));
    owner.place.json(&["pin", "add", text(&later), "--copies", "0"]);
    wait_until("the keeper lets it go", || !has_pin(holder, &later));
    wait_until("all is safe again", || owner.place.run(&["audit", "--recorded"]).code == 0);
}

#[test]
fn an_owner_that_lost_its_pin_is_not_safe() {
    let place = Place::new();
    let file = add(&place, b"scans");
    place.json(&["pin", "add", &file, "--copies", "1"]);
    place.json(&["audit"]);
    lose(&place, "roots/pins");
    lose(&place, "index");
    assert!(place.run(&["audit", "--recorded"]).exits(1).text().contains("no longer keeps it"));
}
