//! The source keeps its layers: a module imports only from those above it.

use std::fs;

use crate::command::in_project;

const LAYERS: &[&[&str]] = &[
    &[
        "store",
        "digest",
        "error",
        "ip_address",
        "observer",
        "parallel",
        "sled_sync",
        "spill",
        "state_file",
        "testing",
        "text",
        "time",
    ],
    &["warc", "urlkey", "article", "references", "merkle", "keys", "signed"],
    &["archive"],
    &["ledger", "proof"],
    &["access"],
    &["changes", "preserve", "replay", "site"],
    &["aggregate", "crawler"],
    &["net"],
    &["consensus"],
    &["node"],
    &["http"],
    &["cli"],
    &["fuzzing", "lib", "main"],
];

/// Each source file's top module, path and code.
fn sources() -> Vec<(String, String, String)> {
    let root = in_project("src");
    let files =
        walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let source = |entry: walkdir::DirEntry| {
        let path = entry.path().strip_prefix(&root).unwrap().display().to_string();
        let text = fs::read_to_string(entry.path()).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.split(['/', '.']).next().unwrap().to_owned(), path, code.join("\n"))
    };
    files.map(source).collect()
}

fn layer_of(module: &str) -> Option<usize> {
    let module = if module == "Node" { "node" } else { module };
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The first names of the paths that start at the crate's root.
fn imports(code: &str) -> Vec<&str> {
    let name = |path| str::split(str::trim_start(path), |c: char| !c.is_alphanumeric()).next().unwrap();
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(name).collect()
}

#[test]
fn no_module_imports_from_below() {
    assert_eq!(imports("use crate::{Error,\n cli};\nuse crate::node::Put;"), ["Error", "cli", "node"]);
    for (module, path, code) in sources().into_iter().filter(|(_, path, _)| !path.contains("tests")) {
        let own = layer_of(&module).unwrap_or_else(|| panic!("{module} has no layer"));
        let upward: Vec<_> = imports(&code).into_iter().filter(|name| layer_of(name) > Some(own)).collect();
        assert!(upward.is_empty(), "{path} imports {upward:?}");
    }
}

#[test]
fn only_consensus_names_the_engine() {
    let mut naming: Vec<_> =
        sources().into_iter().filter(|it| it.2.contains("malachitebft")).map(|it| it.0).collect();
    naming.dedup();
    assert_eq!(naming, ["consensus"]);
}

#[test]
fn the_verifier_touches_no_disk_or_clock() {
    for (_, path, code) in
        sources().iter().filter(|(module, path, _)| module == "proof" && !path.contains("tests"))
    {
        assert!(!["std::fs", "Store", "now()", "std::net"].iter().any(|name| code.contains(name)), "{path}");
    }
}
