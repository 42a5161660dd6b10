//! Kubo, warcio and py-wacz reading what warchain wrote, and the other way round.

use std::process::Command;

use super::corpus::{expected, full_path};
use crate::durability::recrawls::visit;
use crate::support::archives::*;
use crate::support::command::{Ended, Place, in_project, shared, text};

pub fn tool(place: &Place, program: &str, arguments: &[&str]) -> Ended {
    Ended::of(
        Command::new(program)
            .args(arguments)
            .current_dir(place.path(""))
            .env("IPFS_PATH", place.path("kubo")),
    )
}

pub fn with_kubo() -> Place {
    let place = Place::new();
    tool(&place, "bash", &[shared("tools/kubo-local.sh").to_str().unwrap(), "kubo"]).exits(0);
    place
}

#[test]
#[ignore = "needs ipfs, zstd, python3 and WARCHAIN_SHARED"]
fn the_recovery_script_gives_kubo_every_file() {
    let place = with_kubo();
    let large =
        [crawl("a.example", 1200), response("https://a.example/film", "", noise(1, 5 << 20))].concat();
    let mut files = Vec::new();
    for hash in ["sha2-256", "blake2b-256", "blake3"] {
        files.push(
            place.json(&["put", place.write("a.warc.gz", gzip(&large)), "--hash", hash, "--exact"])["files"]
                [0]
            .clone(),
        );
    }
    let public: Vec<_> = expected("ordinary").iter().step_by(4).map(full_path).collect();
    let arguments: Vec<&str> = ["put"].into_iter().chain(public.iter().map(String::as_str)).collect();
    files.extend(place.json(&arguments)["files"].as_array().unwrap().clone());
    files.extend(
        [0, 1].map(|it| place.json(&["put", place.write("visit.warc", visit(it))])["files"][0].clone()),
    );
    // Some packs are then of version 1.
    let release = std::fs::File::open(in_project("tests/released/format-1.zip")).unwrap();
    zip::ZipArchive::new(release).unwrap().extract(place.path("released")).unwrap();
    let script = in_project("examples/recover.py");
    for repository in ["repo", "released/repo"] {
        tool(&place, script.to_str().unwrap(), &[repository]).exits(0);
    }
    for pin in place.path("released/repo/roots/pins").read_dir().unwrap() {
        tool(&place, "ipfs", &["--offline", "block", "stat", pin.unwrap().file_name().to_str().unwrap()])
            .exits(0);
    }
    for cid in files.iter().flat_map(|file| [file.get("cid"), file.get("original")]).flatten() {
        assert!(
            tool(&place, "ipfs", &["--offline", "cat", text(cid)]).exits(0).stdout == place.get(cid),
            "{cid}"
        );
    }
}

#[test]
#[ignore = "needs ipfs, zstd and WARCHAIN_SHARED"]
fn the_recovery_script_goes_on_past_a_damaged_table() {
    let place = with_kubo();
    place.put("a.warc", crawl("a.example", 5));
    for pack in place.packs() {
        let mut bytes = std::fs::read(&pack).unwrap();
        let footer = bytes.len() - 16;
        let table = footer - u32::from_le_bytes(*bytes[footer + 8..].first_chunk().unwrap()) as usize;
        // The number of dictionaries.
        bytes[table + 20] ^= 0x40;
        std::fs::write(pack, bytes).unwrap();
    }
    let intact = Place::new();
    let file = &intact.json(&["put", intact.write("b.warc", visit(0))])["files"][0]["cid"];
    for pack in intact.packs() {
        std::fs::copy(&pack, place.path("repo/packs").join(pack.file_name().unwrap())).unwrap();
    }
    tool(&place, in_project("examples/recover.py").to_str().unwrap(), &["repo"])
        .exits(1)
        .says("table is damaged");
    assert!(tool(&place, "ipfs", &["--offline", "cat", text(file)]).exits(0).stdout == visit(0));
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn car_files_pass_between_warchain_and_kubo() {
    let (place, other) = (with_kubo(), Place::new());
    let root = place.put("a.warc", crawl("a.example", 5));
    place.json(&["export", &root, "--format", "car", "-o", "a.car"]);
    assert!(
        tool(&place, "ipfs", &["dag", "import", "a.car"])
            .exits(0)
            .text()
            .contains(&format!("{root}\tsuccess"))
    );
    other
        .run_with_input(&["import", "-"], &tool(&place, "ipfs", &["dag", "export", &root]).exits(0).stdout)
        .exits(0);
    assert_eq!(other.rows(&["ls", &root]), place.rows(&["ls", &root]));

    let content = noise(3, 3_000_000);
    for flags in [&["--cid-version=1"][..], &["--cid-version=0", "--raw-leaves=false"]] {
        let cid = tool(&place, "ipfs", &[&["add", "-Q", place.write("plain", &content)], flags].concat())
            .exits(0)
            .text();
        other
            .run_with_input(
                &["import", "-"],
                &tool(&place, "ipfs", &["dag", "export", cid.trim()]).exits(0).stdout,
            )
            .exits(0);
        other.json(&["gc"]);
        assert!(other.run(&["get", cid.trim()]).exits(0).stdout == content);
    }
    assert_eq!(other.json(&["check"])["clean"], true);
}

#[test]
#[ignore = "needs warcio and WARCHAIN_SHARED"]
fn warcio_reads_every_capture_of_every_export() {
    for file in expected("ordinary").into_iter().chain(expected("irregular")) {
        let place = Place::new();
        let stored = place.run(&["put", &full_path(&file), "--json"]).json();
        place.json(&["export", text(&stored["root"]), "--format", "warc", "-o", "out.warc.gz"]);
        let index = tool(&place, "warcio", &["index", "-f", "warc-type", "out.warc.gz"]);
        assert!(
            index.code == 0 && !index.stderr.contains("not followed by newline"),
            "{}: {}",
            file.path,
            index.stderr
        );
        let is_capture = |line: &&str| {
            ["response", "resource", "revisit"].iter().any(|it| line.to_lowercase().contains(it))
        };
        assert_eq!(stored["captures"], index.text().lines().filter(is_capture).count(), "{}", file.path);
    }
}

#[test]
#[ignore = "needs warcio, wacz and WARCHAIN_SHARED"]
fn warcio_checks_the_warc_and_py_wacz_validates_the_wacz() {
    let place = Place::new();
    let public = expected("ordinary")
        .into_iter()
        .filter(|file| file.path.starts_with("ukwa/") || file.path.ends_with(".wacz"));
    let own = ["examples/sample.warc", "examples/sample-later.warc"]
        .map(|name| in_project(name).display().to_string());
    own.iter().for_each(|path| _ = place.json(&["put", path, "--collection", "own"]));
    place.json(&[
        "put",
        place.write("note.txt", "a note"),
        "--url",
        "https://a.example/note",
        "--collection",
        "own",
    ]);
    public.for_each(|file| _ = place.json(&["put", &full_path(&file), "--collection", "public"]));

    place.json(&["export", "own", "--format", "warc", "-o", "out.warc.gz"]);
    assert!(tool(&place, "warcio", &["check", "-v", "out.warc.gz"]).exits(0).text().contains("digest pass"));
    for collection in ["own", "public"] {
        place.json(&["export", collection, "--format", "wacz", "-o", "out.wacz"]);
        assert!(
            tool(&place, "wacz", &["validate", "-f", "out.wacz"])
                .exits(0)
                .text()
                .contains("Validation succeeded")
        );
    }
    let mut altered = place.read("out.wacz");
    altered[5000] ^= 1;
    assert_ne!(tool(&place, "wacz", &["validate", "-f", place.write("altered.wacz", altered)]).code, 0);
}
