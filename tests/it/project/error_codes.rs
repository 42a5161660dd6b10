//! The codes that programs test for, in place of an error's words.

use std::fs;

use regex_lite::Regex;

use super::layout::modules;
use crate::support::command::{Place, in_project};

#[test]
fn the_manual_lists_every_code_and_no_two_errors_share_one() {
    let (in_macro, in_match) =
        (Regex::new(r#"\w+ = "([a-z-]+)": \w+,"#).unwrap(), Regex::new(r#"=> "([a-z-]+)","#).unwrap());
    let mut codes = Vec::new();
    for (module, code) in modules() {
        let is_matched = ["store::error", "common::error"].contains(&&*module.join("::"));
        let found = in_macro.captures_iter(&code).chain(in_match.captures_iter(&code).filter(|_| is_matched));
        codes.extend(found.map(|it| it[1].to_owned()));
    }
    codes.sort();
    let manual = fs::read_to_string(in_project("docs/reference/errors.md")).unwrap();
    let rows = manual.split_once("## Codes").unwrap().1.lines().filter_map(|line| line.strip_prefix("| `"));
    assert_eq!(Vec::from_iter(rows.filter_map(|row| row.split('`').next())), codes);
}

#[test]
fn an_error_has_the_same_code_with_and_without_a_server() {
    let place = Place::new();
    let sample = in_project("examples/sample.warc");
    let sample = sample.to_str().unwrap();
    place.json(&["put", sample]);
    let check = || {
        for (arguments, exit, code) in [
            (&["import", sample][..], 2, "not-a-car"),
            (&["put", "absent.warc"], 2, "io-failed"),
            (&["get", "front page", "-o", "page"], 2, "not-a-cid"),
            (&["get", "https://example.org/", "-o", "page"], 1, "not-in-repository"),
            (&["put", "--colour"], 2, "usage"),
        ] {
            assert_eq!(place.run(&[arguments, &["--json"]].concat()).exits(exit).json()["code"], code);
        }
    };
    check();
    let serving = place.serve(&[]);
    check();
    assert_eq!(serving.client().get("/api/v1/ls/absent").is(400).json()["code"], "no-such-collection");
}
