//! The source stays easy to find one's way in. Cargo keeps the crates in order, and these tests do the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex_lite::Regex;
use walkdir::WalkDir;

use crate::support::command::in_project;

const MAX_FOLDER_ENTRIES: usize = 16;
const MAX_FILES_WITH_METHODS: usize = 3;

/// A crate's name, and then the modules or items within it.
type Path = Vec<String>;

/// The code of each module, without its tests and comments.
pub fn modules() -> BTreeMap<Path, String> {
    let mut modules = BTreeMap::new();
    for entry in ["src", "store"].into_iter().flat_map(|it| WalkDir::new(in_project(it))).map(Result::unwrap)
    {
        let file = entry.path().strip_prefix(in_project("")).unwrap().to_str().unwrap();
        let Some(file) = file.strip_suffix(".rs").filter(|it| it.contains("/src/") && !it.contains("/tests"))
        else {
            continue;
        };
        let path = file.split('/').filter(|part| !["src", "lib", "mod"].contains(part)).map(String::from);
        let text = fs::read_to_string(entry.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        modules.insert(
            path.collect(),
            Vec::from_iter(code.filter(|it| !it.trim().starts_with("//"))).join("\n"),
        );
    }
    assert!(modules.len() > 100);
    modules
}

/// `path` as seen from the crate's root, if it stays in the crate.
fn resolve(modules: &BTreeMap<Path, String>, module: &Path, path: &str) -> Option<Path> {
    let (mut whole, first) = (module.clone(), path.split("::").next()?);
    let is_child = modules.contains_key(&[&module[..], &[first.to_owned()]].concat());
    (is_child || ["crate", "self", "super"].contains(&first)).then_some(())?;
    for part in path.split("::") {
        match part {
            "crate" => whole.truncate(1),
            "super" => drop(whole.pop()),
            "self" => {}
            name => whole.push(name.to_owned()),
        }
    }
    Some(whole)
}

/// For each module, the other modules whose items its own code names.
fn imports(modules: &BTreeMap<Path, String>) -> BTreeSet<(Path, Path)> {
    let (statement, mention) = (
        Regex::new(r"\buse ((?:\w+::)*)\{?([^;{}]*)\}?;").unwrap(),
        Regex::new(r"[.$]?\w+(::\w+)*").unwrap(),
    );
    let mut names = BTreeMap::<Path, Path>::new();
    for (module, code) in modules {
        for found in statement.captures_iter(code) {
            for item in found[2].split(',').map(str::trim).filter(|it| !it.is_empty()) {
                let (path, alias) = item.split_once(" as ").unzip();
                let Some(path) = resolve(modules, module, &format!("{}{}", &found[1], path.unwrap_or(item)))
                else {
                    continue;
                };
                let name = alias.map_or_else(|| path[path.len() - 1].clone(), String::from);
                names.insert([&module[..], &[name]].concat(), path);
            }
        }
    }
    let home = |mut path: Path| loop {
        let length = (1..=path.len()).rfind(|length| modules.contains_key(&path[..*length])).unwrap();
        match path.get(..=length).and_then(|name| names.get(name)) {
            Some(imported) => path = [imported, &path[length + 1..]].concat(),
            None => break path[..length].to_vec(),
        }
    };
    let mut imports = BTreeSet::new();
    for (module, code) in modules {
        let code = statement.replace_all(code, "");
        for found in BTreeSet::from_iter(mention.find_iter(&code).map(|it| it.as_str())) {
            let local = Vec::from_iter(module.iter().cloned().chain(found.split("::").map(String::from)));
            let path = resolve(modules, module, found).unwrap_or(local);
            // A bare module's name is a `mod` line, a visibility or a variable.
            if found.contains("::") || !modules.contains_key(names.get(&path).unwrap_or(&path)) {
                imports.insert((module.clone(), home(path)));
            }
        }
    }
    imports
}

/// The imports between entries of one folder that lie on or between circles.
fn circles(modules: &BTreeMap<Path, String>) -> BTreeSet<(String, String)> {
    let mut edges = BTreeSet::new();
    for (from, to) in imports(modules).into_iter().filter(|(from, to)| from != to) {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let entry = |path: &Path| {
            format!("{}::{}", path[..shared].join("::"), path.get(shared).map_or("self", |it| it))
        };
        edges.insert((entry(&from), entry(&to)));
    }
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        if edges.extract_if(.., |(from, to)| !used.contains(from) || !users.contains(to)).count() == 0 {
            return edges;
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let sample = [
        ("x", "mod a; pub use a::A;"),
        ("x::a", "use super::b; fn f() { b::g() }"),
        ("x::b", "fn g(_: crate::A)"),
    ];
    let sample = sample.map(|(path, code)| (path.split("::").map(String::from).collect(), code.to_owned()));
    assert_eq!(circles(&sample.into()).len(), 2);
    assert_eq!(circles(&modules()), BTreeSet::new());
}

#[test]
fn no_type_has_its_methods_in_many_files() {
    let (block, mut files) =
        (Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap(), BTreeMap::new());
    for (module, code) in modules() {
        for found in block.captures_iter(&code) {
            files
                .entry((module[0].clone(), found[1].to_owned()))
                .or_insert_with(BTreeSet::new)
                .insert(module.clone());
        }
    }
    assert!(files.len() > 100);
    files.retain(|_, files| files.len() > MAX_FILES_WITH_METHODS);
    assert_eq!(files, BTreeMap::new());
}

#[test]
fn no_folder_is_crowded() {
    let tree = ["src", "store", "docs", "tests/it"].into_iter().flat_map(|it| WalkDir::new(in_project(it)));
    // The assets' places are their addresses in the web interface.
    for folder in tree.map(Result::unwrap).filter(|it| it.file_type().is_dir() && it.file_name() != "assets")
    {
        assert!(
            folder.path().read_dir().unwrap().count() <= MAX_FOLDER_ENTRIES,
            "{}",
            folder.path().display()
        );
    }
}

#[test]
fn only_consensus_names_the_engine() {
    let naming = modules().into_iter().filter(|(_, code)| code.contains("malachitebft"));
    let folders = BTreeSet::from_iter(naming.map(|(module, _)| module[..2].join("::")));
    assert_eq!(Vec::from_iter(folders), ["ledger::consensus"]);
}

#[test]
fn the_verifier_touches_no_disk_or_clock() {
    let mut verifier = modules();
    verifier.retain(|module, _| module.join("::").starts_with("ledger::proof"));
    assert!(!verifier.is_empty());
    for (module, code) in verifier {
        assert!(
            !["std::fs", "Store", "now()", "std::net"].iter().any(|name| code.contains(name)),
            "{module:?}"
        );
    }
}
