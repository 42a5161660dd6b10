//! Power cuts, which lose all or some of what was not synced.

use std::process::Command;

use super::disk::{Disk, Image};
use super::scenario::{Case, Job, Machine, Scenario, for_each_job};
use super::shim::{Fault, Shim, Step, failed};
use crate::support::archives::noise;
use crate::support::command::{Ended, Place};

/// How many random mixtures of kept and lost changes are tried at each point.
const MIXTURES: usize = 2;

for_each_job!(the_power_fails_at_each_sync);
for_each_job!(the_power_fails_after_a_kill_and_a_second_try);

/// Between two syncs the unsynced changes only grow, so the moment before each has the most to lose.
fn the_power_fails_at_each_sync(scenario: &Scenario, shim: &Shim) {
    let (steps, mut disk) = (scenario.record(shim), Disk::holding(&scenario.before));
    let mut coins = noise(7, 1 << 16).into_iter().cycle().map(|byte| byte < 128);
    let (mut points, mut tried) = (0, Vec::<Image>::new());
    for (number, step) in steps.iter().enumerate() {
        let is_acknowledged = matches!(step, Step::Answer);
        if is_acknowledged || matches!(step, Step::Sync(_)) {
            points += 1;
            let mut images = vec![disk.after_power_cut(|| false), disk.after_kill()];
            images.extend((0..MIXTURES).map(|_| disk.after_power_cut(|| coins.next().unwrap())));
            for (variant, image) in images.into_iter().enumerate() {
                if (is_acknowledged && variant == 0) || !tried.contains(&image) {
                    let _case = Case(format!("step {number}, variant {variant}: {:#?}", image.0.keys()));
                    let machine = Machine::new(&image, Some(shim));
                    scenario.assert_recovers(&machine, &disk.after_kill(), is_acknowledged);
                    tried.push(image);
                }
            }
        }
        disk.apply(step);
    }
    println!("{:?}: {points} points, {} disks", scenario.job, tried.len());
    assert!(points > 10 && steps.iter().any(|step| matches!(step, Step::Answer)));
}

/// A killed command leaves names that the next one sees, and that are not yet safe to rely on.
fn the_power_fails_after_a_kill_and_a_second_try(scenario: &Scenario, shim: &Shim) {
    let (steps, mut killed, mut points) = (scenario.record(shim), Disk::holding(&scenario.before), 0);
    for (number, step) in steps.iter().enumerate() {
        killed.apply(step);
        let (Step::Mkdir(path) | Step::Rename(_, path) | Step::Unlink(path)) = step else { continue };
        let _case = Case(format!("step {number}: {}", path.display()));
        Machine::new(&killed.after_kill(), Some(shim)).json(&scenario.arguments());
        let mut disk = killed.clone();
        shim.journal().iter().for_each(|step| disk.apply(step));
        let machine = Machine::new(&disk.after_power_cut(|| false), Some(shim));
        scenario.assert_recovers(&machine, &disk.after_kill(), true);
        points += 1;
    }
    println!("{:?}: {points} points", scenario.job);
    assert!(points > 1);
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_key_that_was_shown_is_never_lost() {
    let shim = Shim::compile();
    for number in 0.. {
        let (machine, mut disk) =
            (Machine::new(&Image::default(), Some(&shim)), Disk::holding(&Image::default()));
        machine.run(&["id"], Some(Fault::Operation(number)));
        let steps = shim.journal();
        let Some(operation) = failed(&steps) else { return assert!(number > 20) };
        let shown = machine.json(&["id"]);
        steps.iter().chain(&shim.journal()).for_each(|step| disk.apply(step));
        let later = Machine::new(&disk.after_power_cut(|| false), Some(&shim)).json(&["id"]);
        assert_eq!(later["key"], shown["key"], "{operation}");
    }
}

/// Replaying the journal shows that the shim sees each change. It swallows the syncs that it sees,
/// so any that reaches the kernel is one that it missed.
#[test]
#[ignore = "needs Linux with glibc, cc and strace"]
fn no_sync_gets_past_the_shim() {
    let shim = Shim::compile();
    let scenario = Scenario::new(Job::LaterPut, Some(&shim));
    let syncs_in_kernel = |shim| {
        let (machine, output) = (Machine::new(&scenario.before, shim), Place::new());
        let put = machine.command(&scenario.arguments(), None);
        let mut strace = Command::new("strace");
        strace.args(["-f", "-e", "trace=/sync", "-o"]).arg(output.path("calls"));
        for (name, value) in put.get_envs() {
            strace
                .arg("-E")
                .arg([Some(name), value].into_iter().flatten().collect::<Vec<_>>().join("=".as_ref()));
        }
        Ended::of(strace.arg(put.get_program()).args(put.get_args())).exits(0);
        String::from_utf8(output.read("calls")).unwrap().matches("sync(").count()
    };
    assert_eq!(syncs_in_kernel(Some(&shim)), 0);
    let seen = shim.journal().iter().filter(|step| matches!(step, Step::Sync(_))).count();
    assert_eq!(syncs_in_kernel(None), seen);
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn any_next_command_commits_what_was_stored() {
    let shim = Shim::compile();
    let scenario = Scenario::new(Job::RepeatedPut, Some(&shim));
    let added = scenario.added.as_ref().unwrap();
    for next in [&["stats"][..], &["id"], &["ls", added.root()], &["verify", added.root()], &["gc"]] {
        let machine = Machine::new(&scenario.before, Some(&shim));
        assert_eq!(machine.names("roots/pending"), [added.root()]);
        machine.run(next, None).exits(0).says("finished an earlier put");
        assert_eq!(machine.names("roots/pending"), [""; 0]);
        added.assert_committed(&machine, &[], None);
    }
}
