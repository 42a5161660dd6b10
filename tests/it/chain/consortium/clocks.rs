//! Members whose clocks are wrong, by way of `clock.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use warchain_common::Time;

use super::{Member, assert_one_chain, found_among};
use crate::support::archives::crawl;
use crate::support::command::{Ended, Place, in_project, text};
use crate::support::server::{SERVE, Serving, number, wait_until};

const DAY: i64 = 24 * 3600;

pub struct Clock(Place);

impl Clock {
    pub fn new() -> Self {
        let place = Place::new();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(place.path("clock.so"));
        Ended::of(cc.arg(in_project("tests/it/chain/consortium/clock.c")).arg("-ldl")).exits(0);
        place.write("settings", [0; 16]);
        Self(place)
    }

    fn set(&self, error: i64, skip: i64) {
        let file = File::options().write(true).open(self.0.path("settings")).unwrap();
        file.write_all_at(&[error, skip].map(i64::to_ne_bytes).concat(), 0).unwrap();
    }

    /// Runs a command while the clock stands at `time`.
    pub fn run_at(&self, time: Time, place: &Place, arguments: &[&str]) -> Ended {
        self.set(time.0 / 1_000_000_000, 0);
        Ended::of(self.command(place, arguments).env("CLOCK_STOPPED", "1"))
    }

    fn command(&self, place: &Place, arguments: &[&str]) -> Command {
        let mut command = place.command(arguments);
        command.arg("--json").env("LD_PRELOAD", self.0.path("clock.so"));
        command.env("CLOCK_FILE", self.0.path("settings"));
        command
    }

    /// Puts a new crawl while the clock is `error` seconds ahead.
    fn put(&self, member: &Member, error: i64) -> Ended {
        self.set(error, 0);
        let name = format!("clock{error}.example");
        Ended::of(&mut self.command(&member.place, &["put", member.place.write(&name, crawl(&name, 2))]))
    }

    fn serve(&self, member: &mut Member, peers: &[&str]) {
        member.server =
            Some(Serving::start(&member.place, self.command(&member.place, &[&SERVE, peers].concat())));
    }
}

fn verify(member: &Member, put: &Value) -> Value {
    member.place.json(&["verify", text(&put["root"])])
}

fn is_past(verified: &Value) -> bool {
    text(&verified["committed_at"]).parse::<Time>().unwrap() <= Time::now()
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_commit_under_a_clock_of_ten_years_on_is_named_and_dates_no_other() {
    let clock = Clock::new();
    for is_first in [false, true] {
        let member = Member::new();
        if !is_first {
            member.put();
        }
        let wrong = clock.put(&member, 3650 * DAY).exits(0).json();
        Ended::of(&mut clock.command(&member.place, &["chain", "vote", "stake", &member.key, "2"])).exits(0);
        let later = verify(&member, &member.put());
        assert!(is_past(&later) && later["chain"] == wrong["chain"], "{later}");
        assert_eq!((&later["dated_in_future"], &later["warnings"]), (&json!(false), &json!([])));
        assert_eq!(member.vote(&["stake", &member.key, "3"])["passed"], true);

        let (capture, chain) = (member.first_capture(&wrong), text(&wrong["chain"]));
        member.place.json(&["proof", &capture, "-o", "proof"]);
        for subject in [&[text(&wrong["root"])][..], &[&capture], &["--proof", "proof", "--chain", chain]] {
            let verified = member.place.run(&[&["verify", "--json"], subject].concat()).exits(0);
            assert_eq!(verified.says("dated in the future").json()["dated_in_future"], true);
        }
        member.place.run(&["check"]).exits(0).says("2 blocks dated in the future");
    }
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_block_that_is_dated_before_its_parent_is_named_once_that_date_has_passed() {
    let (clock, member) = (Clock::new(), Member::new());
    clock.put(&member, 800 * DAY).exits(0);
    let backdated = clock.put(&member, 0).exits(0).json();
    let later = Time::now().plus(Duration::from_secs(900 * DAY as u64));
    let warnings = clock.run_at(later, &member.place, &["check"]).json()["warnings"].to_string();
    assert!(warnings.contains("block 2 of") && warnings.contains("before the block that it follows"));

    member.place.json(&["proof", &member.first_capture(&backdated), "-o", "proof"]);
    let offline = ["verify", "--proof", "proof", "--chain", text(&backdated["chain"])];
    clock.run_at(later, &member.place, &offline).exits(0).says("one of the two clocks was wrong");
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_commit_waits_while_the_clock_is_behind_the_chain() {
    let (clock, member) = (Clock::new(), Member::new());
    member.put();
    for error in [-600, -30 * DAY, -7300 * DAY] {
        let early = clock.put(&member, error).exits(3).says("ahead of this clock").json();
        let before = Time::now();
        member.put();
        let committed: Time = text(&verify(&member, &early)["committed_at"]).parse().unwrap();
        assert!(committed.plus(Duration::from_secs(1)) > before);
    }
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn after_a_commit_under_a_fast_clock_a_put_is_stored_and_says_how_to_go_on() {
    let (clock, member) = (Clock::new(), Member::new());
    member.put();
    for error in [3600, DAY, 30 * DAY] {
        clock.put(&member, error).exits(0);
        let waiting = member.try_put(&[]).exits(3).says("ahead of this clock").says("chain renew").json();
        assert!(!member.place.get(&json!(member.first_capture(&waiting))).is_empty());
        member.place.run(&["check"]).exits(0).says("commits wait").says("1 block dated in the future");
        member.place.run(&["chain", "status"]).exits(0).says("commits wait");
        assert_eq!(member.place.json(&["chain", "renew"])["pending"], 0);
        assert!(is_past(&verify(&member, &waiting)));
    }
}

#[test]
#[ignore = "needs Linux with glibc, and cc"]
fn a_halt_by_a_slow_clock_leaves_few_files_and_ends_with_its_cause() {
    let ([mut first, mut second], clocks) = ([(); 2].map(|()| Member::new()), [(); 2].map(|()| Clock::new()));
    found_among(&[&first, &second]);
    clocks[0].serve(&mut first, &[]);
    clocks[1].serve(&mut second, &["--peer", &first.address()]);
    let mut puts = vec![first.put()];
    clocks[0].set(0, 2);
    clocks[1].set(-60, 2);
    puts.push(first.try_put(&["--timeout", "1"]).exits(3).json());
    wait_until("40 rounds have failed", || number(&first.status()["failed_rounds"]) >= 40);
    first.place.run(&["chain", "status"]).exits(0).says("the vote on block 2 has failed");
    for member in [&first, &second] {
        let signing = member.place.path("repo/signing").join(text(&puts[0]["chain"]));
        assert!(fs::read_dir(signing).unwrap().count() < 8);
    }

    let mut follower = Member::new();
    follower.join(&first.place.run(&["chain", "genesis", "-o", "-"]).exits(0).stdout);
    follower.serve(&[first.address()]);
    wait_until("a new link has the round", || number(&follower.status()["failed_rounds"]) >= 40);

    clocks.iter().for_each(|clock| clock.set(0, 0));
    wait_until("the chain goes on", || first.status()["pending"] == 0);
    assert_one_chain([&second, &follower], &first, &puts);
}
