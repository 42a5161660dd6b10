//! Heights that fail round after round, since the validators' clocks disagree.

use std::time::Duration;

use super::MINUTE;
use super::world::World;

/// Longer than any wait for votes, so that a round takes a few of these.
const LONG_STEP: Duration = Duration::from_secs(8);

/// Validator 0 has a batch, and a clock that is a minute ahead of the others'.
fn halted(seed: u64, stakes: &[u64], keys: &[u8]) -> World {
    let mut world = World::new(seed, stakes, keys);
    world.run(MINUTE / 60);
    world.set_clock(0, MINUTE);
    world.put(0, 1);
    world
}

fn fail_until(world: &mut World, round: u32) {
    for _ in 0..20 * round {
        if world.node(0).round() >= round {
            return;
        }
        world.run_in_steps(LONG_STEP, LONG_STEP);
    }
    panic!("the rounds have stopped at {}, at heights {:?}", world.node(0).round(), world.heights());
}

#[test]
fn a_height_that_has_failed_5000_rounds_stays_small_and_commits_once_the_clock_is_right() {
    let mut world = halted(1, &[1, 1], &[0, 1, 12]);
    world.connect(|_, other| other == 1);
    fail_until(&mut world, 5000);
    for node in 0..2 {
        let replica = world.node(node);
        assert!(replica.current.log.len() < 30 && replica.current.candidates.len() < 6);
        assert!(replica.storage.files.len() < 6 && replica.storage.files["journal"].len() < 300_000);
        assert!(replica.storage.rewrites < 100, "{}", replica.storage.rewrites);
    }

    // All links are new, and the follower has seen no round at all.
    world.connect(|_, _| false);
    world.sent = 0;
    world.connect(|_, _| true);
    world.run(MINUTE / 60);
    assert!(world.sent < 300 && world.node(2).round() >= 5000, "{}", world.sent);
    assert_eq!(world.heights(), [0; 3]);

    world.set_clock(0, Duration::ZERO);
    world.run(MINUTE / 2);
    assert_eq!((world.heights(), world.double_signers()), (vec![1; 3], vec![]));
}

#[test]
fn a_validator_that_has_missed_many_rounds_joins_the_present_one() {
    let mut world = halted(2, &[2, 1, 1, 1], &[0, 1, 2, 3]);
    world.connect(|_, other| other < 3);
    fail_until(&mut world, 70);
    world.connect(|one, other| one != 2 && other != 2);
    world.set_clock(0, Duration::ZERO);
    world.run(MINUTE / 2);
    assert_eq!(world.heights(), [1, 1, 0, 1]);
}

#[test]
fn kills_restarts_and_partitions_during_a_halt_make_nobody_sign_twice() {
    for seed in 0..8 {
        let mut world = halted(seed, &[2, 1, 1, 1], &[0, 1, 2, 3]);
        fail_until(&mut world, 8 + 3 * seed as u32);
        for _ in 0..40 {
            let (node, cut, steps) = (world.random(4), world.random(16), world.random(8));
            // Only here can a block get a polka, which the next faults often keep from being committed.
            let is_right = world.random(4) == 0;
            world.set_clock(0, if is_right { Duration::ZERO } else { MINUTE });
            match world.random(5) {
                0 => world.restart(node),
                1 => world.kill_at_write(node, 1 + steps % 3),
                2 => world.connect(|one, other| (cut >> one & 1) == (cut >> other & 1)),
                _ => world.connect(|_, _| true),
            }
            world.run_in_steps(LONG_STEP / 4 * steps as u32, LONG_STEP / 4);
        }
        world.set_clock(0, Duration::ZERO);
        world.connect(|_, _| true);
        world.settle();
        assert_eq!((world.forked_heights(), world.double_signers()), (vec![], vec![]), "seed {seed}");
    }
}
