//! What each release stored still opens, and gives the answers that it gave. `tests/released/record.py` records one.

use std::fs;

use serde_json::Value;

use crate::support::command::{Ended, Place, in_project, text};

/// Sentences for people, which may be reworded.
const PROSE: [&str; 3] = ["proven", "not_proven", "warnings"];

/// Whether `now` has all that `then` had. Fields may be added.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then.iter().all(|(name, then)| {
            now.get(name).is_some_and(|now| PROSE.contains(&&**name) || keeps(now, then))
        }),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn every_released_repository_and_proof_opens_with_its_indexes_and_without() {
    let releases = fs::read_dir(in_project("tests/released")).unwrap().map(|it| it.unwrap().path());
    let releases = Vec::from_iter(releases.filter(|it| it.extension().is_some_and(|it| it == "zip")));
    assert!(!releases.is_empty());
    for (release, has_indexes) in releases.iter().flat_map(|it| [(it, true), (it, false)]) {
        let place = Place::new();
        zip::ZipArchive::new(fs::File::open(release).unwrap()).unwrap().extract(place.path("")).unwrap();
        if !has_indexes {
            fs::remove_dir_all(place.path("repo/index")).unwrap();
        }
        let run = |arguments: &[&str]| {
            Ended::of(place.command(arguments).arg("--json").env("WARCHAIN_PASSPHRASE", "released")).exits(0)
        };
        for answer in serde_json::from_slice::<Vec<Value>>(&place.read("answers.json")).unwrap() {
            let arguments = Vec::from_iter(answer["arguments"].as_array().unwrap().iter().map(text));
            let lines = Value::from_iter(
                run(&arguments).text().lines().map(|it| serde_json::from_str::<Value>(it).unwrap()),
            );
            assert!(
                keeps(&lines, &answer["lines"]),
                "{release:?}: {arguments:?} gave {} and gives {lines}",
                answer["lines"]
            );
        }
        // Its key still signs, and its chain goes on.
        run(&["chain", "resume"]);
        let stored = run(&[
            "put",
            place.write("new.warc", crate::support::archives::crawl("new.example", 2)),
            "--collection",
            "vault",
        ])
        .json();
        assert_eq!(run(&["verify", "vault"]).json()["height"], stored["height"]);
        run(&["gc"]);
        assert_eq!(run(&["check"]).json()["clean"], true);
    }
}
