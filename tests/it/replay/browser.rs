//! Replay and the web interface in headless Chromium. The scripts in `tests/browser` drive it.

use crate::ingest::other_tools::tool;
use crate::support::command::{Place, in_project};

fn run(script: &str) {
    let script = in_project(&format!("tests/browser/{script}"));
    tool(&Place::new(), "python3", &[script.to_str().unwrap(), env!("CARGO_BIN_EXE_warchain")]).exits(0);
}

#[test]
#[ignore = "needs Chromium, Playwright and WARCHAIN_SHARED"]
fn archived_sites_replay_and_nothing_leaves_the_archive() {
    run("replay.py");
}

#[test]
#[ignore = "needs Chromium, Playwright and WARCHAIN_SHARED"]
fn a_reader_goes_from_search_to_diff_to_proof() {
    run("interface.py");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn no_page_reads_a_closed_collection_but_its_own() {
    run("closed.py");
}
