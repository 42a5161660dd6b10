//! Runs the commands of each page in `docs/guides`, as a reader would type them.
//!
//! The `sh` blocks of a guide run in order, in one bash session. A `text` block shows lines that the `sh` block
//! before it prints, where `...` stands for any text. Only the port numbers are changed.

use std::collections::HashMap;
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use regex_lite::{Captures, Regex};

use crate::support::command::{Place, in_project};

/// Ends a guide that waits for something that never happens.
const TIMEOUT_SECONDS: &str = "180";
const STEP_MARKER: &str = "\n=== next step ===\n";
const SCRIPT_START: &str = r#"
set -eEo pipefail
exec > output.txt 2>&1
trap 'echo "failed with exit code $?: $BASH_COMMAND" >&2' ERR
trap 'kill $(jobs -p) 2> /dev/null || true; wait' EXIT
"#;
const SCRIPT_END: &str = r#"[ -z "$(jobs -pr)" ] || { echo "the guide leaves a process running"; exit 1; }"#;

struct Step<'a> {
    commands: &'a str,
    shown: &'a str,
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands, shown: "" }),
            ("text", shown) => {
                let step = steps.last_mut().expect("output is shown before any command");
                assert_eq!(step.shown, "", "output is shown twice for {}", step.commands);
                step.shown = shown;
            }
            (language, _) => panic!("a block of {language:?} would not be tested"),
        }
    }
    steps
}

/// A port below those that the system hands out, since another test could get one of those before the guide uses it.
fn free_port() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let first = 10_000 + std::process::id() % 200 * 100;
    std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed))
        .take(100)
        .find(|port| TcpListener::bind(format!("127.0.0.1:{port}")).is_ok())
        .expect("no port is free")
}

fn with_free_ports(page: &str) -> String {
    let mut chosen = HashMap::new();
    let port = Regex::new(r"(127\.0\.0\.1:|localhost:|/tcp/|http\.server )(\d{4})\b").unwrap();
    let replace = |found: &Captures| {
        format!("{}{}", &found[1], chosen.entry(found[2].to_owned()).or_insert_with(free_port))
    };
    port.replace_all(page, replace).into_owned()
}

/// Whether the output has the line, whatever the width of its columns.
fn has_line(output: &str, shown: &str) -> bool {
    let single_spaced = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let parts = Vec::from_iter(single_spaced(shown).split("...").map(regex_lite::escape));
    let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
    output.lines().any(|line| pattern.is_match(&single_spaced(line)))
}

fn follow(guide: &str) {
    let page = with_free_ports(&fs::read_to_string(in_project("docs/guides").join(guide)).unwrap());
    let steps = steps(&page);
    assert!(steps.iter().any(|step| !step.shown.is_empty()), "{guide} shows no result");
    let commands = steps.iter().map(|step| format!("{}printf '{STEP_MARKER}'\n", step.commands));

    let place = Place::new();
    std::os::unix::fs::symlink(in_project("examples"), place.path("examples")).unwrap();
    let script = place.write("guide.sh", [SCRIPT_START, &String::from_iter(commands), SCRIPT_END].concat());
    let binaries = Path::new(env!("CARGO_BIN_EXE_warchain")).parent().unwrap();
    let status = Command::new("timeout")
        .args(["--kill-after=10", TIMEOUT_SECONDS, "bash", script])
        .current_dir(place.path(""))
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .env("WARCHAIN_REPO", place.path("repo"))
        .env("no_proxy", "*")
        .stdin(Stdio::null())
        .status()
        .unwrap();

    let output = String::from_utf8_lossy(&place.read("output.txt")).into_owned();
    assert!(status.success(), "{guide} ended with {status}:\n{output}");
    let printed = Vec::from_iter(output.split(STEP_MARKER));
    assert_eq!(printed.len(), steps.len() + 1, "{guide} ended early:\n{output}");
    for (step, printed) in steps.iter().zip(printed) {
        for line in step.shown.lines() {
            assert!(
                has_line(printed, line),
                "{guide} shows {line:?}, but\n{}printed\n{printed}",
                step.commands
            );
        }
    }
}

#[test]
fn every_guide_has_a_test() {
    for entry in in_project("docs/guides").read_dir().unwrap() {
        let name = entry.unwrap().file_name();
        assert!(include_str!("guides.rs").contains(&format!("follow({name:?});")), "{name:?} has no test");
    }
}

#[test]
fn a_shown_line_must_match_a_whole_line() {
    let output = "root   abc\ncaptures    40\n";
    assert!(has_line(output, "captures 40") && has_line(output, "root ..."));
    assert!(!has_line(output, "captures 4") && !has_line(output, "root ... 40"));
}

#[test]
fn first_archive() {
    follow("first-archive.md");
}

#[test]
fn existing_warcs() {
    follow("existing-warcs.md");
}

#[test]
#[ignore = "needs python3"]
fn watch_a_site() {
    follow("watch-a-site.md");
}

#[test]
fn collections() {
    follow("collections.md");
}

#[test]
fn partner_copies() {
    follow("partner-copies.md");
}

#[test]
fn consortium() {
    follow("consortium.md");
}

#[test]
fn takedown() {
    follow("takedown.md");
}

#[test]
#[ignore = "needs nginx, openssl and curl"]
fn production() {
    follow("production.md");
}
