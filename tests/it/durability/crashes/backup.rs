//! Power cuts during a backup, and during changes to the files that withhold content.

use super::disk::{Disk, Image};
use super::scenario::{Case, Machine};
use super::shim::{Shim, Step};
use crate::support::archives::{crawl, noise};
use crate::support::command::Place;

/// Runs a command on a copy of `before`, and hands over each disk that a power cut could leave.
fn for_each_power_cut(shim: &Shim, before: &Image, arguments: &[&str], examine: impl Fn(&Machine)) {
    let machine = Machine::new(before, Some(shim));
    // The shim sees only whole paths.
    let copy = machine.folder().join("copy");
    machine.json(&Vec::from_iter(
        arguments.iter().map(|it| if *it == "copy" { copy.to_str().unwrap() } else { it }),
    ));
    let (steps, mut disk, mut tried) = (shim.journal(), Disk::holding(before), Vec::new());
    let mut coins = noise(7, 1 << 16).into_iter().cycle().map(|byte| byte < 128);
    for (number, step) in steps.iter().enumerate() {
        if matches!(step, Step::Sync(_) | Step::Answer) {
            for mut image in [disk.after_kill(), disk.after_power_cut(|| coins.next().unwrap())] {
                image.0.retain(|path, _| !path.to_string_lossy().contains(".draft-"));
                if !tried.contains(&image) {
                    let _case = Case(format!("step {number}: {:#?}", image.0.keys()));
                    examine(&Machine::new(&image, Some(shim)));
                    tried.push(image);
                }
            }
        }
        disk.apply(step);
    }
    assert!(tried.len() > 5);
}

fn put(machine: &Machine, site: &str) {
    let inputs = Place::new();
    let path = inputs.path(inputs.write("a.warc", crawl(site, 2)));
    machine.json(&["put", path.to_str().unwrap(), "--collection", "news"]);
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_backup_that_is_cut_short_is_the_earlier_one_or_the_later() {
    let shim = Shim::compile();
    let machine = Machine::new(&Image::default(), Some(&shim));
    put(&machine, "a.example");
    for_each_power_cut(&shim, &machine.image(), &["backup", "copy"], |machine| {
        if machine.run(&["check", "--repo", "copy"], None).code != 2 {
            assert_eq!(machine.json(&["verify", "news", "--repo", "copy"])["captures"], 2);
        }
        machine.json(&["backup", "copy"]);
        machine.json(&["check", "--repo", "copy"]);
    });

    machine.json(&["backup", "copy"]);
    put(&machine, "b.example");
    machine.json(&["gc"]);
    for_each_power_cut(&shim, &machine.image(), &["backup", "copy"], |machine| {
        machine.json(&["check", "--repo", "copy"]);
        let verified = machine.json(&["verify", "news", "--repo", "copy"]);
        assert!(verified["captures"] == 2 || verified["captures"] == 4);
        machine.json(&["backup", "copy"]);
        assert_eq!(machine.json(&["verify", "news", "--repo", "copy"])["captures"], 4);
    });
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_rule_an_erasure_or_an_unpinning_that_is_cut_short_looks_like_no_loss() {
    let shim = Shim::compile();
    let machine = Machine::new(&Image::default(), Some(&shim));
    put(&machine, "a.example");
    machine.json(&["access", "block", "https://b.example/"]);
    for arguments in [
        &["access", "block", "https://a.example/"][..],
        &["access", "erase", "a.example/00001", "--yes"],
        &["pin", "rm", "news"],
    ] {
        for_each_power_cut(&shim, &machine.image(), arguments, |machine| {
            machine.json(&["check"]);
            machine.json(&["gc"]);
        });
    }
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_power_cut_while_packs_are_compressed_loses_nothing() {
    let shim = Shim::compile();
    let machine = Machine::new(&Image::default(), Some(&shim));
    put(&machine, "a.example");
    machine.json(&["gc"]);
    for_each_power_cut(&shim, &machine.image(), &["gc", "--compress"], |machine| {
        assert_eq!(machine.json(&["verify", "news"])["captures"], 2);
        machine.json(&["check"]);
    });
}
