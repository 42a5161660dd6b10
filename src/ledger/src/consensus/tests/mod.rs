//! Replicas under faults that a seed decides.

mod halts;
mod hostile;
mod wal;
mod world;

use std::time::Duration;

use self::world::{CRAWLER, World};
use crate::chain::tests::key;
use crate::chain::{MAX_BATCH_ENTRIES, MemberChange};

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn an_idle_chain_does_not_grow() {
    let mut world = World::new(1, &[1; 4], &[0, 1, 2, 3]);
    world.run(MINUTE / 4);
    world.put(2, 1);
    world.settle();
    world.run(MINUTE / 4);
    assert_eq!(world.heights(), [1; 4]);
}

#[test]
fn a_crawler_and_a_follower_at_the_end_of_a_line_take_part() {
    let mut world = World::new(2, &[1; 4], &[0, 1, 2, 3, 12, CRAWLER]);
    world.connect(|one, other| one + 1 == other);
    for entries in [1, 100, 3, 40, 1] {
        world.put(5, entries);
        world.settle();
    }
    assert_eq!(world.heights(), [5; 6]);
    assert_eq!(world.node(4).tip().header().map(|it| it.count), Some(1));
}

#[test]
fn kills_and_partitions_lose_no_batch_and_make_nobody_sign_twice() {
    for seed in 0..6 {
        let mut world = World::new(seed, &[3, 2, 2, 2], &[0, 1, 2, 3, CRAWLER]);
        for _ in 0..14 {
            let (node, cut, pause) = (world.random(5), world.random(32), world.random(600));
            match world.random(4) {
                0 => world.restart(node),
                1 => world.kill_at_write(node, 1 + pause % 5),
                2 => world.connect(|one, other| (cut >> one & 1) == (cut >> other & 1)),
                _ => world.connect(|_, _| true),
            }
            world.put(node, 1 + pause % 50);
            world.run(Duration::from_millis(pause as u64));
        }
        world.connect(|_, _| true);
        world.settle();
        assert_eq!((world.forked_heights(), world.double_signers()), (vec![], vec![]), "seed {seed}");
    }
}

#[test]
fn two_and_two_commit_nothing_and_then_heal() {
    let mut world = World::new(3, &[1; 4], &[0, 1, 2, 3]);
    world.run(MINUTE / 60);
    world.connect(|one, other| one / 2 == other / 2);
    [0, 3].into_iter().for_each(|node| world.put(node, 2));
    world.run(MINUTE);
    assert_eq!(world.heights(), [0; 4]);
    world.connect(|_, _| true);
    world.settle();
}

#[test]
fn twins_never_cause_two_commits_and_are_slashed() {
    let mut slashings = 0;
    for seed in 0..4 {
        let mut world = World::new(seed, &[1; 4], &[0, 1, 2, 3, 3]);
        world.run(MINUTE / 60);
        for _ in 0..16 {
            // The twins are always apart, and the others change sides.
            let cut = world.random(8) | 8;
            world.connect(|one, other| (cut >> one & 1) == (cut >> other & 1));
            [3, 4].into_iter().for_each(|node| world.put(node, 1));
            world.run(Duration::from_millis(700));
        }
        world.connect(|_, _| true);
        world.settle();
        // A twin that hears the other's vote first takes it as its own.
        let is_slashed = world.node(0).tip().membership().members[3].slashed.is_some();
        let twins = Vec::from_iter(is_slashed.then_some(3));
        assert_eq!((world.forked_heights(), world.double_signers()), (vec![], twins), "seed {seed}");
        slashings += usize::from(is_slashed);
    }
    assert!(slashings >= 2);
}

/// This is past what the rules withstand, which also shows that the tests above could see a fork.
#[test]
fn twins_with_half_of_the_stake_fork_the_chain_and_are_named() {
    let mut world = World::new(5, &[1; 4], &[0, 2, 3, 1, 2, 3]);
    world.connect(|one, other| one / 3 == other / 3);
    [0, 3].into_iter().for_each(|node| world.put(node, 1));
    world.run(MINUTE / 6);
    assert_eq!(world.forked_heights(), [1]);
    world.connect(|_, _| true);
    world.run(MINUTE / 60);
    let report = world.notices(0).into_iter().find(|notice| notice.contains("fork at height 1")).unwrap();
    assert_eq!(
        [0, 1, 2, 3].map(|number| report.contains(&key(number).public().to_string())),
        [false, false, true, true]
    );
}

#[test]
fn a_restored_validator_signs_nothing_while_it_is_behind_and_repeats_its_open_vote() {
    let mut world = World::new(6, &[1; 4], &[0, 1, 2, 3, 12]);
    let backup = world.backup(1);
    world.connect(|_, other| other != 4);
    for _ in 0..4 {
        world.put(0, 1);
        world.settle_among(0..4);
    }
    // It proposes and votes at height 5, which then lacks a quorum.
    world.connect(|_, other| other == 1);
    world.put(1, 1);
    world.run(MINUTE / 60);
    let signed = world.signatures(1);

    // Its only peer is a follower that is as far behind as the backup.
    world.connect(|one, other| (one, other) == (1, 4));
    world.restore(1, backup);
    world.put(1, 2);
    world.run(MINUTE);
    assert_eq!((world.signatures(1), world.node(1).is_holding_back()), (signed, true));

    // With one validator away, no block can be made without it.
    world.connect(|_, other| other < 3);
    world.settle_among(0..3);
    assert!(world.notices(1).iter().any(|notice| notice.contains("as after a restore")));
    assert_eq!(world.double_signers(), [0; 0]);
}

#[test]
fn a_restored_validator_waits_for_the_slow_peer_that_alone_has_its_vote() {
    let mut world = World::new(12, &[1; 4], &[0, 1, 2, 3]);
    world.run(MINUTE / 60);
    let backup = world.backup(1);
    world.connect(|one, other| (one, other) == (1, 3));
    world.put(1, 1);
    world.run(MINUTE / 120);
    assert_eq!(world.signatures(1), 1);

    world.connect(|_, other| other < 3);
    world.restore(1, backup);
    world.node(1).mark_as_restored();
    world.put(1, 2);
    world.run(MINUTE / 4);
    world.connect(|_, _| true);
    world.settle();
    assert_eq!(world.double_signers(), [0; 0]);
}

#[test]
fn a_validator_whose_clock_is_wrong_gets_no_block_through() {
    let mut world = World::new(7, &[1; 4], &[0, 1, 2, 3]);
    world.run(MINUTE / 60);
    world.set_clock(1, 60 * MINUTE);
    world.run(MINUTE / 15);
    world.put(1, 1);
    world.settle();
    assert!(world.node(0).tip().time() <= world.now().time);
    assert!(world.notices(0).iter().any(|notice| notice.contains("from this clock")));
    assert!(matches!(world.node(0).wrong_clocks()[..], [(wrong, _)] if wrong == key(1).public()));
}

#[test]
fn a_locked_block_is_proposed_again_and_committed_long_after_its_time() {
    let mut world = World::new(10, &[1; 4], &[0, 1, 2, 3]);
    world.run(MINUTE / 60);
    let start = world.now().time;
    // Validator 3 hears nothing, and 2 leaves as soon as it has prevoted, so only 0 and 1 lock.
    world.connect(|_, other| other < 3);
    world.put(1, 1);
    while world.signatures(2) == 0 {
        world.run(Duration::from_millis(1));
    }
    world.deafen(2);
    world.run(2 * MINUTE);
    assert_eq!(([0, 1].map(|index| world.signatures(index)), world.heights()), ([2, 2], vec![0; 4]));
    // 3 finds the block too old, and its vote for none ends the round.
    world.connect(|one, other| one != 2 && other != 2);
    world.settle_among(0..2);
    assert!(world.node(3).tip().time() < start.plus(MINUTE));
}

#[test]
fn a_batch_that_had_no_place_is_offered_again_by_whoever_relays_it() {
    let mut world = World::new(11, &[1], &[0, 12, 13]);
    world.connect(|one, other| one + 1 == other);
    world.vote(0, &MemberChange::Crawler { key: key(13).public(), name: String::new() });
    world.run(MINUTE / 60);
    world.set_clock(1, 10 * MINUTE);
    world.put_dated(2, world.now().time.plus(5 * MINUTE + MINUTE / 6));
    world.run(MINUTE / 10);
    assert_eq!(world.height_of_last_put(2), None);
    world.settle();
}

#[test]
fn the_validators_change_while_batches_come() {
    let mut world = World::new(8, &[1], &[0, 1, 2, CRAWLER]);
    let admit =
        |number, stake| MemberChange::Validator { key: key(number).public(), stake, name: String::new() };
    for (voters, change) in [
        (&[0][..], admit(1, 1)),
        (&[0, 1], admit(2, 2)),
        (&[1, 2], MemberChange::Remove { key: key(0).public() }),
    ] {
        world.put(3, 40);
        voters.iter().for_each(|voter| world.vote(*voter, &change));
        world.run(MINUTE / 20);
    }
    world.connect(|one, _| one != 0);
    world.put(3, 1);
    world.settle_among(1..4);
    assert_eq!(Vec::from_iter(world.node(3).tip().signers().iter().map(|it| it.stake)), [1, 2]);
}

#[test]
fn a_crawler_with_a_backlog_does_not_hold_up_another() {
    let mut world = World::new(9, &[1], &[0, CRAWLER]);
    world.connect(|_, _| false);
    (0..600).for_each(|_| world.put(0, 1));
    world.put(1, 1);
    world.pause(0, MINUTE / 60);
    world.connect(|_, _| true);
    world.settle();
    assert_eq!((world.height_of_last_put(1), world.heights()[0] >= 5), (Some(1), true));
}

#[test]
fn a_full_pool_makes_room_for_a_newcomer_at_the_cost_of_the_greatest_share() {
    use crate::chain::tests::TestChain;
    use crate::chain::{Batch, Submission};

    let (mut ledger, mut mempool) = (TestChain::new(&[1]), super::state::mempool::Mempool::default());
    let mut statement = ledger.batches(0, [])[0].batch().unwrap().statement.clone();
    statement.count = MAX_BATCH_ENTRIES as u32;
    let mut offer = |crawler| {
        statement.index += 1;
        let batch =
            Submission::of(&Batch::sign(statement.clone(), &ledger.id(), &key(crawler)).unwrap()).unwrap();
        mempool.has_room_for(&batch).then(|| mempool.insert(batch)).is_some()
    };
    let taken = Vec::from_iter((0..9).map(|crawler| (0..20).filter(|_| offer(crawler)).count()));
    assert_eq!(taken, [16, 16, 16, 16, 16, 16, 16, 16, 14]);
    assert_eq!(mempool.iter().count(), 128);
}
