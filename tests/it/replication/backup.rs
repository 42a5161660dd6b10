//! Copying a repository while it runs, and going on from the copy.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::support::archives::{crawl, noise, response};
use crate::support::command::{Ended, in_project};
use crate::support::server::number;

fn put(place: &Place, site: &str) -> Value {
    place.json(&["put", place.write(site, crawl(site, 2)), "--collection", "news"])
}

#[test]
fn a_restored_chain_of_one_commits_nothing_until_it_is_resumed_or_renewed() {
    let (library, restored, moved) = (Place::new(), Place::new(), Place::new());
    let copy_to = |place: &Place| {
        Ended::of(Command::new("cp").arg("-a").arg(library.path("repo")).arg(place.path("repo"))).exits(0)
    };
    let first = put(&library, "a.example");
    copy_to(&restored);
    let lost = put(&library, "b.example");
    copy_to(&moved);

    let waiting =
        restored.run(&["put", "--json", restored.write("c", crawl("c.example", 2))]).exits(3).json();
    assert_eq!((&waiting["chain"], &waiting["committed"]), (&first["chain"], &false.into()));
    let after = restored.json(&["chain", "renew"]);
    assert_ne!(after["chain"], first["chain"]);
    assert_eq!(restored.json(&["verify", text(&waiting["root"])])["chain"], after["chain"]);
    assert_eq!(restored.json(&["verify", text(&first["root"])])["chain"], first["chain"]);
    assert_eq!(
        (&put(&restored, "d.example")["chain"], &restored.json(&["check"])["clean"]),
        (&after["chain"], &true.into())
    );

    moved
        .run(&["chain", "vote", "crawler", text(&Place::new().json(&["id"])["key"])])
        .exits(2)
        .says("chain resume");
    moved.json(&["chain", "resume"]);
    let next = put(&moved, "c.example");
    assert_eq!((&next["chain"], number(&next["height"])), (&lost["chain"], number(&lost["height"]) + 1));
    assert_ne!(moved.json(&["chain", "renew"])["chain"], lost["chain"]);
    assert_eq!(moved.json(&["verify", text(&next["root"])])["chain"], lost["chain"]);
}

#[test]
#[ignore = "needs rsync and rclone"]
fn backups_that_are_made_during_puts_gc_and_erasures_are_whole() {
    for tool in ["rsync", "rclone"] {
        let (library, backup, is_done) = (Place::new(), Place::new(), AtomicBool::new(false));
        let (_server, first) = (library.serve(&[]), put(&library, "first.example"));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for round in (0..400).take_while(|_| !is_done.load(Relaxed)) {
                    put(&library, &format!("site{round}.example"));
                    let waste =
                        library.put("waste", response("https://waste.example/", "", noise(round, 200_000)));
                    library.json(&["pin", "rm", &waste]);
                    library.json(&["gc"]);
                    library.json(&["access", "erase", &format!("site{round}.example/00001"), "--yes"]);
                }
            });
            let backups = std::panic::catch_unwind(|| {
                for _ in 0..6 {
                    let committed = number(&library.json(&["stats"])["height"]);
                    let mut script = Command::new(in_project("examples/backup.sh"));
                    Ended::of(script.arg(tool).args([library.path("repo"), backup.path("saved")])).exits(0);
                    let restored = Place::new();
                    Ended::of(
                        Command::new("cp").arg("-a").arg(backup.path("saved")).arg(restored.path("repo")),
                    )
                    .exits(0);
                    assert_eq!(restored.json(&["check"])["clean"], true, "{tool}");
                    assert!(number(&restored.json(&["stats"])["height"]) >= committed);
                    assert_eq!(restored.json(&["verify", text(&first["root"])])["verified"], true);
                    restored.run(&["put", restored.write("later", crawl("later.example", 2))]).exits(3);
                }
            });
            is_done.store(true, Relaxed);
            backups.unwrap();
        });
        // What was erased or collected leaves the backup too.
        let mut script = Command::new(in_project("examples/backup.sh"));
        Ended::of(script.arg(tool).args([library.path("repo"), backup.path("repo")])).exits(0);
        library.json(&["access", "erase", "first.example/00001", "--yes"]);
        Ended::of(&mut script).exits(0);
        let names = |place: &Place| {
            Vec::from_iter(place.packs().iter().map(|pack| pack.file_name().unwrap().to_owned()))
        };
        assert_eq!(names(&backup), names(&library));
        assert!(!library.path("repo/.backup").exists());
    }
}
