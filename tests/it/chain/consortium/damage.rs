//! Ledgers that lose blocks.

use std::fs;

use super::{Consortium, Member, assert_one_chain};
use crate::support::command::text;
use crate::support::server::wait_until;

/// Spoils every pack, the genesis block's too.
fn spoil(member: &Member) {
    for pack in member.place.packs() {
        let mut bytes = fs::read(&pack).unwrap();
        bytes[200..260].fill(0);
        fs::write(pack, bytes).unwrap();
    }
}

#[test]
fn a_validator_fetches_its_damaged_ledger_again_and_votes_on() {
    let mut consortium = Consortium::start();
    let mut puts = Vec::from_iter((0..3).map(|_| consortium.crawler.put()));
    assert_one_chain(&consortium.validators, &consortium.crawler, &puts);
    consortium.validators[0].server.take().unwrap().stop();
    spoil(&consortium.validators[0]);
    let checked = consortium.validators[0].place.run(&["check", "--json"]).exits(1).json();
    assert!(text(&checked["problems"][0]).contains("chain sync"), "{checked}");

    puts.push(consortium.crawler.put());
    consortium.serve(0);
    wait_until("it is mended", || consortium.validators[0].place.log().contains("is fetched again"));
    consortium.validators[1].server = None;
    puts.push(consortium.crawler.put());
    assert_eq!(consortium.validators[0].place.json(&["check", "--repair"])["clean"], true);
    assert_one_chain(&consortium.validators[..1], &consortium.crawler, &puts);
}

#[test]
fn a_follower_repairs_or_refetches_its_ledger_without_serving() {
    let (mut validator, follower) = (Member::new(), Member::new());
    let puts = [validator.put(), validator.put()];
    let genesis = validator.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout;
    follower.join(&genesis);
    follower.place.run(&["chain", "sync"]).exits(1).says("no peer");
    validator.serve(&[]);
    follower.place.json(&["chain", "sync", "--peer", &validator.address()]);

    validator.server = None;
    spoil(&follower);
    follower.place.run(&["check", "--repair"]).exits(1);
    follower.place.run(&["chain", "status"]).exits(1).says("chain sync");
    validator.serve(&[]);
    follower.place.run(&["chain", "sync", "--peer", &validator.address()]).exits(0).says("fetched again");
    assert_one_chain([&follower], &validator, &puts);

    spoil(&follower);
    assert_eq!(follower.place.json(&["check", "--repair"])["clean"], true);

    fs::remove_dir_all(follower.place.path("repo/roots/chains")).unwrap();
    assert_eq!(follower.join(&genesis)["height"], validator.place.json(&["stats"])["height"]);
    for folder in ["repo/roots/chains", "repo/inventory/roots/chains"] {
        fs::remove_dir_all(follower.place.path(folder)).unwrap();
    }
    assert_eq!(follower.join(&genesis)["height"], 0);
    follower.place.json(&["chain", "sync"]);
    assert_one_chain([&follower], &validator, &puts);
}
