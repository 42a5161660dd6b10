//! A crash in a change of a collection leaves the old version or the new.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::disk::{Disk, Image};
use super::scenario::{Case, Machine};
use super::shim::Shim;
use crate::support::archives::crawl;
use crate::support::command::{Place, text};

/// The collections with their crawls, the targets of the rules and tokens, and whether any capture can be read.
fn state(machine: &Machine, capture: &str) -> Value {
    let rows = |arguments: &[&str]| {
        let lines = machine.run(arguments, None).exits(0).text();
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let collections = Vec::from_iter(
        rows(&["collection", "ls"]).iter().map(|it| [it["name"].clone(), it["captures"].clone()]),
    );
    machine.run(&["get", capture], None).exits(1).says("embargo");
    assert_eq!(machine.json(&["check"])["clean"], true);
    json!([
        collections,
        machine.json(&["access", "ls"])["rules"][0]["target"],
        rows(&["token", "ls"])[0]["collections"]
    ])
}

/// The files that decide what a repository holds.
fn decisive(image: &Image) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let decides = |path: &str| {
        !path.contains("/.")
            && !path.contains("inventory")
            && (path.contains("roots/") || path.ends_with(".json"))
    };
    image
        .0
        .clone()
        .into_iter()
        .filter(|(path, file)| file.is_some() && decides(path.to_str().unwrap()))
        .collect()
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_kill_after_each_file_of_a_change_leaves_the_old_version_or_the_new() {
    let (shim, inputs) = (Shim::compile(), Place::new());
    let [a, b] = ["a", "b"]
        .map(|it| inputs.path(inputs.write(it, crawl(&format!("{it}.example"), 2))).display().to_string());
    let machine = Machine::new(&Image::default(), Some(&shim));
    let stored = machine.json(&["put", &a, &b, "--collection", "news"]);
    let capture = machine.json(&["info", "https://a.example/00000"])["cid"].clone();
    machine.json(&["access", "embargo", "news", "--until", "2200-01-01"]);
    machine.json(&["token", "add", "ana", "--role", "curator", "--collection", "news"]);
    let mut before = machine.image();
    let changes = [
        &["rm", "news", text(&stored["files"][1]["cid"])][..],
        &["rename", "news", "press"],
        &["delete", "press", "--yes"],
        &["undo", "press"],
    ];
    for change in changes {
        let state_of = |image: &Image| state(&Machine::new(image, Some(&shim)), text(&capture));
        let machine = Machine::new(&before, Some(&shim));
        machine.json(&[&["collection"], change].concat());
        let (steps, after) = (shim.journal(), machine.image());
        let (states, mut disk, mut last) =
            ([state_of(&before), state_of(&after)], Disk::holding(&before), decisive(&before));
        let mut found = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            disk.apply(step);
            let image = disk.after_kill();
            if std::mem::replace(&mut last, decisive(&image)) != last {
                let (_case, state) =
                    (Case(format!("{change:?}, killed after step {number}")), state_of(&image));
                found.push(
                    states
                        .iter()
                        .position(|it| *it == state)
                        .unwrap_or_else(|| panic!("{state} is not in {states:?}")),
                );
            }
        }
        assert!(found.is_sorted() && found.len() > 3 && states[0] != states[1], "{change:?}: {found:?}");
        before = after;
    }
}
