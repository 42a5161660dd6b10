//! File operations that fail: each in turn, and all that need space.

use serde_json::Value;

use super::disk::Disk;
use super::ledger::signed_headers;
use super::scenario::{Case, Job, Machine, Scenario, for_each_job};
use super::shim::{Fault, Shim, Step, failed};
use crate::support::command::{Ended, text};

for_each_job!(each_operation_fails_in_turn);
for_each_job!(the_disk_fills_up);

fn each_operation_fails_in_turn(scenario: &Scenario, shim: &Shim) {
    with_each_fault(scenario, shim, Fault::Operation, "Input/output error", |_| ());
}

fn the_disk_fills_up(scenario: &Scenario, shim: &Shim) {
    let read_while_still_full = |machine: &Machine| {
        if let Some(earlier) = &scenario.earlier {
            earlier.assert_committed(machine, &[], Some(Fault::FullAfter(0)));
        }
    };
    with_each_fault(scenario, shim, Fault::FullAfter, "No space left on device", read_while_still_full);
}

/// Exit 1 would tell the user that the archive is damaged or unproven.
#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_failed_read_never_changes_an_answer() {
    let shim = Shim::compile();
    let scenario = Scenario::new(Job::Gc, Some(&shim));
    let (machine, root) =
        (Machine::new(&scenario.before, Some(&shim)), scenario.earlier.as_ref().unwrap().root());
    let capture = machine.run(&["ls", root], None).text().lines().next().unwrap().parse::<Value>().unwrap();
    let capture = text(&capture["cid"]);
    for arguments in
        [&["check"][..], &["ls", root], &["verify", root], &["verify", capture], &["get", capture]]
    {
        let answer = machine.run(arguments, None).exits(0).stdout;
        for number in 0.. {
            let ended = machine.run(arguments, Some(Fault::Operation(number)));
            let steps = shim.journal();
            let Some(operation) = failed(&steps) else {
                assert!(number > 10, "the shim sees too little");
                break;
            };
            let _case = Case(format!("{arguments:?}: {operation}"));
            match ended.code {
                0 => assert!(ended.stdout == answer, "{}", ended.text()),
                _ => _ = ended.exits(2).says("Input/output error"),
            }
        }
    }
}

fn with_each_fault(
    scenario: &Scenario,
    shim: &Shim,
    fault: fn(usize) -> Fault,
    cause: &str,
    meanwhile: impl Fn(&Machine),
) {
    let mut count = 0;
    loop {
        let machine = Machine::new(&scenario.before, Some(shim));
        let ended = machine.run(&scenario.arguments(), Some(fault(count)));
        let steps = shim.journal();
        let Some(operation) = failed(&steps) else { break };
        let _case = Case(format!("{:?}: {operation}\n{}{}", fault(count), ended.text(), ended.stderr));
        let disk = replay(scenario, &steps);
        if is_acknowledged(scenario, ended, cause) {
            let after_power_cut = Machine::new(&disk.after_power_cut(|| false), Some(shim));
            scenario.assert_recovers(&after_power_cut, &disk.after_kill(), true);
        } else {
            meanwhile(&machine);
            scenario.assert_recovers(&machine, &disk.after_kill(), false);
        }
        count += 1;
    }
    println!("{:?}: {count} faults", scenario.job);
    assert!(count > 20, "the shim sees too little");
}

fn is_acknowledged(scenario: &Scenario, ended: Ended, cause: &str) -> bool {
    match ended.code {
        0 => return true,
        // Stored, with the commit pending.
        3 if scenario.is_put() => _ = ended.says(cause),
        _ => {
            ended.exits(2).says(cause);
            return false;
        }
    }
    true
}

/// Also checks that no header was signed which a power cut could make the validator forget.
fn replay(scenario: &Scenario, steps: &[Step]) -> Disk {
    let (mut disk, mut signed) = (Disk::holding(&scenario.before), signed_headers(&scenario.before));
    for step in steps {
        disk.apply(step);
        if !scenario.is_put()
            || !matches!(step, Step::Rename(_, to) if to.parent().unwrap().ends_with("packs"))
        {
            continue;
        }
        for header in signed_headers(&disk.after_kill()) {
            if !signed.contains(&header) {
                let safe = disk.after_power_cut(|| false);
                let names_it = |journal: &[u8]| journal.windows(32).any(|it| it == header.hash().digest());
                assert!(safe.files_named("journal").any(names_it), "signed too early");
                signed.push(header);
            }
        }
    }
    disk
}
