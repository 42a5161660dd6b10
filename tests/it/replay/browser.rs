//! Replay and the web interface in headless browsers. The scripts in `tests/browser` drive them.

use crate::ingest::other_tools::tool;
use crate::support::command::{Place, in_project};

fn run(script: &str, options: &[&str]) {
    let script = in_project(&format!("tests/browser/{script}"));
    let arguments = [&[script.to_str().unwrap(), env!("CARGO_BIN_EXE_warchain")], options].concat();
    tool(&Place::new(), "python3", &arguments).exits(0);
}

#[test]
#[ignore = "needs Chromium, Playwright and WARCHAIN_SHARED"]
fn archived_sites_replay_and_nothing_leaves_the_archive() {
    run("replay.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn a_reader_goes_from_search_to_diff_to_proof() {
    run("interface.py", &[]);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn jsonp_and_styled_xml_replay_and_other_origins_read_the_gateway() {
    run("other_origins.py", &[]);
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn no_page_reads_a_closed_collection_but_its_own() {
    run("closed.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright, axe-core and WARCHAIN_SHARED"]
fn no_screen_has_a_serious_barrier_or_is_too_wide() {
    run("accessibility.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright, axe-core and WARCHAIN_SHARED"]
fn a_page_is_found_under_any_form_of_its_address() {
    run("finding.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright, axe-core and WARCHAIN_SHARED"]
fn lists_show_pages_first_and_keep_their_place() {
    run("listings.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn an_operator_sees_what_is_lost_and_who_is_down() {
    run("operating.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn staff_manage_collections_watches_and_tokens() {
    run("managing.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn a_reader_browses_snapshots_of_sqlite() {
    run("snapshots.py", &["--only", "sqlite"]);
}

#[test]
#[ignore = "needs Chromium, Playwright, axe-core, PostgreSQL and MariaDB"]
fn a_reader_browses_snapshots_of_postgresql_and_mariadb() {
    run("snapshots.py", &["--only", "server"]);
}

#[test]
#[ignore = "needs Chromium, Playwright, wget, two Debian manuals and WARCHAIN_SHARED"]
fn the_bar_names_what_is_shown_throughout_a_real_crawl() {
    run("walk.py", &[]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn reading_works_in_chromium() {
    run("reading.py", &[]);
}

#[test]
#[ignore = "needs Firefox and Playwright"]
fn reading_works_in_firefox() {
    run("reading.py", &["--in", "firefox"]);
}

#[test]
#[ignore = "needs Chromium, Playwright, nginx and openssl"]
fn reading_works_behind_tls() {
    run("reading.py", &["--in", "tls"]);
}

#[test]
#[ignore = "needs Chromium, Playwright and axe-core"]
fn verifying_works_in_chromium() {
    run("verifying.py", &[]);
}

#[test]
#[ignore = "needs Firefox and Playwright"]
fn verifying_works_in_firefox() {
    run("verifying.py", &["--in", "firefox"]);
}

#[test]
#[ignore = "needs Chromium, Playwright, nginx and openssl"]
fn verifying_works_behind_tls() {
    run("verifying.py", &["--in", "tls"]);
}
