//! Validators that are killed, cut off, restored or run twice.

use serde_json::json;

use super::{Consortium, Member, assert_one_chain};
use crate::support::command::{Place, text};
use crate::support::namespaces::Host;
use crate::support::server::{number, wait_until};

#[test]
fn with_one_of_four_killed_the_chain_goes_on_and_a_late_joiner_catches_up() {
    let mut consortium = Consortium::start();
    let mut puts = vec![consortium.crawler.put()];
    consortium.validators[1].server = None;
    puts.extend((0..5).map(|_| consortium.crawler.put()));
    let status = consortium.crawler.status();
    let attendance =
        [0, 1].map(|at| ["signed", "blocks"].map(|field| number(&status["validators"][at][field])));
    assert!(attendance[0][0] >= 5 && attendance[1][0] <= 1 && attendance[1][1] >= 6, "{status}");

    consortium.serve(1);
    let late = consortium.newcomer();
    assert_one_chain([&late].into_iter().chain(&consortium.validators), &consortium.crawler, &puts);
}

#[test]
fn validators_that_are_killed_at_any_moment_never_sign_twice() {
    let Consortium { mut validators, crawler, .. } = Consortium::start();
    let puts = crawler.under_load(|| {
        for turn in 0..8 {
            std::thread::sleep(std::time::Duration::from_millis(70 * turn as u64));
            let victims = if turn % 4 == 3 { vec![0, 1, 2, 3] } else { vec![turn % 4] };
            victims.iter().for_each(|victim| validators[*victim].server = None);
            for victim in victims {
                let others = validators.iter().filter(|it| it.server.is_some()).map(Member::address);
                let peers = Vec::from_iter(others.chain([crawler.address()]));
                validators[victim].serve(&peers);
            }
        }
    });
    assert_one_chain(&validators, &crawler, &puts);
    assert_eq!(crawler.status()["former"], json!([]));
}

#[test]
fn without_a_quorum_put_get_and_pin_go_on_and_the_batch_waits_through_a_kill() {
    let mut consortium = Consortium::found();
    let alone = consortium.crawler.try_put(&[]).exits(3).says("no peer on this chain").json();
    (0..2).for_each(|number| consortium.serve(number));
    consortium.crawler.serve(&consortium.addresses());
    let put = consortium.crawler.try_put(&["--timeout", "4"]).exits(3).says("no quorum").json();
    let (library, capture) = (Place::new(), consortium.crawler.first_capture(&put));
    library.json(&["pin", "add", text(&put["root"]), "--peer", &consortium.crawler.address()]);
    assert_eq!(library.get(&json!(capture)), consortium.crawler.place.get(&json!(capture)));
    assert!(
        text(&consortium.crawler.place.run(&["verify", &capture, "--json"]).exits(1).json()["reason"])
            .contains("pending")
    );

    consortium.crawler.server = None;
    consortium.validators.iter_mut().for_each(|validator| validator.server = None);
    (1..4).for_each(|number| consortium.serve(number));
    consortium.crawler.serve(&consortium.addresses());
    wait_until("both are committed", || consortium.crawler.status()["pending"] == 0);
    assert_one_chain(&consortium.validators[1..], &consortium.crawler, &[alone, put]);
    let height = consortium.crawler.height();
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(consortium.crawler.height(), height);
}

#[test]
fn a_validator_restored_from_a_backup_waits_for_its_peers() {
    let mut consortium = Consortium::found();
    let backup = consortium.validators[1].copy();
    (0..4).for_each(|number| consortium.serve(number));
    let mut puts = Vec::from_iter((0..3).map(|_| consortium.validators[0].put()));

    // Alone, it has work and it is its turn to propose block 1.
    consortium.validators[1] = backup;
    consortium.validators[1].serve(&[]);
    consortium.validators[1].try_put(&["--timeout", "3"]).exits(3);
    assert!(consortium.validators[1].status()["warnings"].to_string().contains("signs nothing"));
    assert!(!consortium.validators[1].place.path("repo/signing").exists());

    consortium.validators[1].server = None;
    consortium.serve(1);
    consortium.validators[2].server = None;
    puts.push(consortium.validators[0].put());
    let [first, restored, ..] = &consortium.validators;
    wait_until("its own crawl is committed", || restored.status()["pending"] == 0);
    assert_one_chain([restored], first, &puts);
    assert_eq!(first.status()["former"], json!([]));
}

#[test]
fn twins_that_share_a_key_cause_no_fork_and_are_slashed() {
    let mut consortium = Consortium::found();
    let mut twin = consortium.validators[3].copy();
    (0..3).for_each(|number| consortium.serve(number));
    twin.serve(&consortium.addresses());
    consortium.crawler.serve(&[consortium.addresses(), vec![twin.address()]].concat());
    let peers = [consortium.addresses(), vec![consortium.crawler.address()]].concat();
    consortium.validators[3].serve(&peers);
    let Consortium { validators, crawler, .. } = &consortium;
    let mut puts = crawler
        .under_load(|| wait_until("the twins are slashed", || validators[0].status()["former"] != json!([])));
    puts.push(crawler.put());
    assert_one_chain(validators.iter().chain([&twin]), crawler, &puts);
    let status = crawler.status();
    assert_eq!(
        (&status["former"][0]["key"], &status["former"][0]["reason"]),
        (&json!(twin.key), &json!("slashed"))
    );
    assert_eq!(status["total_stake"], 30);
}

#[test]
#[ignore = "needs ip and network namespaces"]
fn a_partition_of_two_and_two_commits_nothing_and_heals_to_one_chain() {
    let left = Host::first();
    let right = left.another();
    left.cable("trunk", &right, "192.168.9.2");
    left.shell("ip address add 192.168.9.1/24 dev trunk");
    let Consortium { mut validators, .. } = Consortium::found();
    let mut peers = Vec::new();
    for (number, validator) in validators.iter_mut().enumerate() {
        let listen = format!("--listen=/ip4/192.168.9.{}/tcp/0", 1 + number / 2);
        let arguments = Vec::from_iter(peers.iter().chain([&listen]).map(String::as_str));
        validator.server = Some([&left, &right][number / 2].serve(&validator.place, &arguments));
        peers.push(format!("--peer={}", validator.address()));
    }
    let before = validators[0].put();
    assert_one_chain(&validators, &validators[0], std::slice::from_ref(&before));

    right.shell("ip link set up0 down");
    let [west, east] =
        [0, 3].map(|side| validators[side].try_put(&["--timeout", "12"]).exits(3).says("no quorum").json());
    assert!(validators.iter().all(|validator| validator.height() == 1));

    right.shell("ip link set up0 up");
    wait_until("both sides have committed", || {
        validators.iter().all(|validator| validator.status()["pending"] == 0)
    });
    assert_one_chain(&validators, &validators[0], &[before, west]);
    assert_one_chain(&validators, &validators[3], &[east]);
}

#[test]
fn a_restored_validator_that_decides_alone_first_takes_its_blocks_back_from_a_peer() {
    let (mut validator, mut crawler) = (Member::new(), Member::new());
    validator.put();
    crawler.join(&validator.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    crawler.serve(&[]);
    validator.vote(&["crawler", &crawler.key]);
    validator.place.json(&["chain", "sync", "--peer", &crawler.address()]);
    let restored = validator.copy();
    validator.serve(&[]);
    let put = crawler.put();
    validator.server = None;
    assert_eq!(restored.put()["height"], 4);
    assert_one_chain([&restored], &crawler, &[put]);
}
