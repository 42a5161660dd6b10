//! The first command on a released repository, cut short.

use std::fs::{self, File};

use super::disk::{Disk, Image};
use super::scenario::{Case, Machine};
use super::shim::{Shim, Step};
use crate::support::command::{Place, in_project};

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn an_upgrade_from_format_1_rewrites_no_pack_and_can_be_cut_short_anywhere() {
    let (place, shim) = (Place::new(), Shim::compile());
    let release = File::open(in_project("tests/released/format-1.zip")).unwrap();
    zip::ZipArchive::new(release).unwrap().extract(place.path("data")).unwrap();
    let before = Image::of(&place.path(""));
    let (machine, mut disk) = (Machine::new(&before, Some(&shim)), Disk::holding(&before));
    let stats = machine.json(&["stats"]);
    let steps = shim.journal();
    assert!(machine.image().files_in("packs").eq(before.files_in("packs")));

    let mut tried = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        disk.apply(step);
        // The inventory's later records are all alike.
        let is_alike =
            matches!(step, Step::Rename(_, path) if path.to_string_lossy().contains("inventory/roots"));
        if is_alike || !matches!(step, Step::Rename(..) | Step::Unlink(_) | Step::Answer) {
            continue;
        }
        for image in [disk.after_kill(), disk.after_power_cut(|| false)] {
            if tried.contains(&image) {
                continue;
            }
            let (_case, machine) = (Case(format!("step {number}")), Machine::new(&image, Some(&shim)));
            assert_eq!(machine.json(&["check"])["clean"], true);
            assert_eq!(machine.json(&["stats"])["captures"], stats["captures"]);
            let format = fs::read_to_string(machine.folder().join("data/repo/format")).unwrap();
            assert_eq!(format, "warchain-repository 2\n");
            tried.push(image);
        }
    }
    assert!(tried.len() > 5 && stats["captures"].as_u64() > Some(0), "{}", tried.len());
}
