//! Public archives from many writers, against what warcio reads in them.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use crate::support::command::{Place, sha256, shared, text};

pub struct Expected {
    pub path: String,
    captures: String,
    stream_sha256: String,
}

pub fn expected(kind: &str) -> Vec<Expected> {
    let table = fs::read_to_string(shared("warcs/EXPECTED.tsv")).unwrap();
    let rows = table.lines().map(|line| Vec::from_iter(line.split('\t'))).filter(|row| row[1] == kind);
    let files: Vec<_> = rows
        .map(|row| Expected { path: row[0].into(), captures: row[2].into(), stream_sha256: row[3].into() })
        .collect();
    assert!(files.len() > 20);
    files
}

pub fn full_path(file: &Expected) -> String {
    shared("warcs").join(&file.path).display().to_string()
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn ordinary_files_give_their_captures_stream_and_bodies_and_verify() {
    let bodies: HashMap<String, Vec<String>> =
        serde_json::from_slice(&fs::read(shared("warcs/bodies.json")).unwrap()).unwrap();
    let mut faults = Vec::new();
    for file in expected("ordinary") {
        let place = Place::new();
        let put = place.run(&["put", &full_path(&file), "--json"]);
        let mut expect =
            |holds: bool, what: String| faults.extend((!holds).then(|| format!("{}: {what}", file.path)));
        expect(put.code == 0, put.stderr.clone());
        let stored = put.json();
        let mut rows = place.rows(&["ls", text(&stored["root"])]);
        expect(
            file.captures.parse() == Ok(rows.len()) && stored["captures"] == rows.len(),
            format!("{} captures", rows.len()),
        );
        let stream = sha256(&place.get(&stored["files"][0]["cid"]));
        expect(file.stream_sha256.is_empty() || stream == file.stream_sha256, "another stream".into());
        expect(place.json(&["verify", text(&stored["root"])])["captures"] == rows.len(), "unverified".into());
        for body in bodies.get(&file.path).into_iter().flatten() {
            let found =
                rows.iter().position(|row| row["body_sha256"] == *body).map(|at| rows.swap_remove(at));
            expect(found.is_some(), format!("no body {body}"));
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn irregular_files_lose_no_byte() {
    for file in expected("irregular") {
        let (place, path) = (Place::new(), full_path(&file));
        let put = place.run(&["put", &path, "--json"]);
        assert!(put.code == 0 || put.code == 3 && put.stderr.contains("offset"), "{path}: {}", put.stderr);
        let stored = put.json();
        let kept = &stored["files"][0];
        if file.stream_sha256.is_empty() || kept["original"] != Value::Null {
            assert!(place.get(&kept["original"]) == fs::read(&path).unwrap(), "{path}");
        }
        if !file.stream_sha256.is_empty() {
            assert_eq!(sha256(&place.get(&kept["cid"])), file.stream_sha256, "{path}");
        }
        place.json(&["verify", text(&stored["root"])]);
    }
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn a_real_recrawl_resolves_its_revisits_when_it_is_put_first() {
    let place = Place::new();
    let mut files: Vec<_> =
        expected("ordinary").into_iter().filter(|file| file.path.starts_with("ukwa/BL-")).collect();
    files.sort_by(|a, b| b.path.cmp(&a.path));
    let roots: Vec<_> =
        files.iter().map(|file| place.json(&["put", &full_path(file)])["root"].clone()).collect();
    let rows = roots.iter().flat_map(|root| place.rows(&["ls", text(root)]));
    let revisits: Vec<_> = rows.filter(|row| row["revisit"] == true).collect();
    assert_eq!((revisits.len(), revisits.iter().filter(|row| row["original"].is_string()).count()), (55, 55));
}
