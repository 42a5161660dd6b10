//! kill -9, on the real file system and with nothing preloaded.

use std::process::Stdio;
use std::thread;
use std::time::Instant;

use super::scenario::{Case, Job, Machine, Scenario};
use crate::support::archives::noise;
use crate::support::command::Ended;

const ROUNDS: u64 = 4;
/// Kills in a row, so that recovery is interrupted too.
const KILLS: usize = 2;

#[test]
fn a_put_is_killed_at_random_moments() {
    assert!(kill(Job::FirstPut) + kill(Job::LaterPut) > 0, "no put was still running");
}

#[test]
fn upkeep_and_import_are_killed_at_random_moments() {
    assert!(kill(Job::Gc) + kill(Job::Import) + kill(Job::Repair) > 0, "no command was still running");
}

/// Returns how many kills came before the command's end.
fn kill(job: Job) -> usize {
    let scenario = Scenario::new(job, None);
    let (undisturbed, start) = (Machine::new(&scenario.before, None), Instant::now());
    undisturbed.json(&scenario.arguments());
    let (duration, mut killed) = (start.elapsed(), 0);
    for round in 0..ROUNDS {
        let (machine, mut is_acknowledged) = (Machine::new(&scenario.before, None), false);
        let moments = noise(job as u64 * ROUNDS + round, KILLS);
        let _case = Case(format!("{job:?}, killed at {moments:?} 256ths of {duration:?}"));
        for moment in moments {
            let mut command = machine.command(&scenario.arguments(), None);
            let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            thread::sleep(duration * u32::from(moment) / 256);
            child.kill().unwrap();
            let ended = Ended::from(child.wait_with_output().unwrap());
            if ended.code == -1 {
                killed += 1;
            } else {
                ended.exits(0);
                is_acknowledged = true;
            }
        }
        scenario.assert_recovers(&machine, &machine.image(), is_acknowledged);
    }
    killed
}
