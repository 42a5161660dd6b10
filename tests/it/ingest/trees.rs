//! Plain files and directory trees: `add`, `get` and `ls`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use serde_json::json;
use warchain_node::{Add, Context, DirectoryEntry, names, reading, storing};
use warchain_store::dag::car;
use warchain_store::dag::directory::write_symlink;
use warchain_store::dag::pb::{Link, PbNode};
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::{Block, HashKind};

use crate::support::archives::noise;
use crate::support::command::{Place, sha256, text, through_json};

pub const PROFILE: &str = "--profile=unixfs-v1-2025";
const HASH: HashKind = HashKind::Sha2_256;

/// Adds, and returns the root.
pub fn add(place: &Place, arguments: &[&str]) -> String {
    text(&place.json(&[&["add"], arguments].concat())["root"]).to_owned()
}

/// Makes a folder with one of everything that can be stored.
pub fn varied_tree(place: &Place, name: &str) {
    let names =
        ["empty", ".hidden", ".git/config", "a/b/c/deep", "caf\u{e9}", "cafe\u{301}", "新闻 100%+\\\n"];
    for (length, file) in names.into_iter().enumerate() {
        place.write(&format!("{name}/{file}"), noise(1, length));
    }
    place.write(&format!("{name}/a/large"), noise(2, 5_000_000));
    let top = place.path(name);
    fs::write(top.join(OsStr::from_bytes(b"caf\xe9")), "Latin-1").unwrap();
    fs::create_dir(top.join("a/nothing")).unwrap();
    for (link, target) in [("to-folder", "a/b"), ("a/to-top", ".."), ("dangling", "absent")] {
        symlink(target, top.join(link)).unwrap();
    }
}

/// Makes a folder that is too large for one block.
pub fn wide_folder(place: &Place, name: &str) {
    (0..1500).for_each(|number| _ = place.write(&format!("{name}/{number:0150}"), number.to_string()));
}

/// Every path under a folder, with what it is.
pub fn snapshot(place: &Place, name: &str) -> BTreeMap<PathBuf, String> {
    let top = place.path(name);
    let describe = |entry: walkdir::DirEntry| {
        let content = match entry.file_type() {
            kind if kind.is_file() => sha256(&fs::read(entry.path()).unwrap()),
            kind if kind.is_symlink() => format!("-> {:?}", fs::read_link(entry.path()).unwrap()),
            _ => "folder".to_owned(),
        };
        (entry.path().strip_prefix(&top).unwrap().to_owned(), content)
    };
    walkdir::WalkDir::new(&top).into_iter().map(Result::unwrap).map(describe).collect()
}

fn names_in(place: &Place, folder: &str) -> Vec<String> {
    warchain_store::durable::names_in(&place.path(folder)).unwrap()
}

/// Blocks that no honest writer would make.
#[derive(Default)]
struct Forged(Vec<Block>);

impl Forged {
    fn file(&mut self, content: &[u8]) -> Part {
        Part::leaf(content.to_vec().into(), HASH, &mut self.0).unwrap()
    }

    fn directory(&mut self, entries: &[(&str, &Link)]) -> Link {
        let links = entries.iter().map(|(name, link)| (*link).clone().named(name.to_string())).collect();
        PbNode { links, data: vec![8, 1].into() }.write(HASH, &mut self.0).unwrap()
    }

    fn import(&self, place: &Place, root: &Link) -> String {
        let mut stream = car::header(&[root.cid]).unwrap();
        self.0.iter().for_each(|block| car::push_section(&mut stream, block));
        place.run_with_input(&["import", "-"], &stream).exits(0);
        root.cid.to_string()
    }
}

#[test]
fn a_tree_comes_back_as_it_was_after_gc_and_through_a_car() {
    let (place, other) = (Place::new(), Place::new());
    varied_tree(&place, "in");
    wide_folder(&place, "in/wide");
    let added = place.json(&["add", "in"]);
    let root = text(&added["root"]);
    assert_eq!([&added["files"], &added["directories"], &added["symlinks"]], [1509, 7, 3]);
    assert_eq!(added["warnings"], json!([]));
    assert_eq!(place.json(&["gc"])["blocks_removed"], 0);
    assert_eq!(place.json(&["check"])["clean"], true);
    let got = place.json(&["get", root, "-o", "out/"]);
    assert_eq!((&got["size"], &got["warnings"]), (&added["size"], &json!([])));
    assert_eq!(snapshot(&place, "out"), snapshot(&place, "in"));
    assert_eq!(names_in(&place, ""), ["in", "out", "repo"]);

    let again = place.json(&["add", "out"]);
    assert_eq!((text(&again["root"]), &again["added_bytes"]), (root, &json!(0)));
    let car = place.run(&["export", root, "--format", "car", "-o", "-"]).exits(0).stdout;
    other.run_with_input(&["import", "-"], &car).exits(0);
    other.json(&["get", root, "-o", "out"]);
    assert_eq!(snapshot(&other, "out"), snapshot(&place, "in"));
}

#[test]
fn a_file_has_one_cid_from_a_path_a_link_or_a_pipe() {
    let place = Place::new();
    symlink("file", place.path("link")).unwrap();
    for length in [0, 1 << 20, 9_000_000] {
        let content = noise(3, length);
        let root = add(&place, &[place.write("file", &content)]);
        assert_eq!(add(&place, &["link"]), root);
        for pipe in ["-", "/dev/stdin"] {
            assert_eq!(
                place.run_with_input(&["add", pipe, "--json"], &content).exits(0).json()["root"],
                root
            );
        }
        let alone = warchain_store::dag::unixfs::write_file(&content[..], HASH, &mut Vec::new()).unwrap();
        assert_eq!(alone.cid.to_string(), root);
        assert_eq!(place.json(&["get", &root, "-o", "copy"])["sha256"], sha256(&content));
    }
}

#[test]
fn the_profile_gives_the_vector_of_ipip_499_and_hidden_files_only_on_request() {
    let place = Place::new();
    assert_eq!(
        add(&place, &[place.write("in/hello", "hello world"), PROFILE]),
        "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
    );
    let visible = add(&place, &["in", PROFILE]);
    place.write("in/.git/config", "x");
    let added = place.run(&["add", "in", PROFILE, "--json"]).exits(0).says("left out in/.git").json();
    assert_eq!(added["root"], visible);
    assert_eq!(add(&place, &["in", PROFILE, "--hidden"]), add(&place, &["in"]));
    assert_ne!(add(&place, &["in"]), visible);
    place.run(&["add", "in", "--profile", "other"]).exits(2).says("unixfs-v1-2025");
}

#[test]
fn paths_and_listings_reach_inside_a_tree() {
    let place = Place::new();
    varied_tree(&place, "in");
    wide_folder(&place, "in/wide");
    let root = add(&place, &["in"]);
    for prefix in ["", "/ipfs/", "ipfs://"] {
        assert_eq!(place.get(&json!(format!("{prefix}{root}/wide/{:0150}", 77))), b"77");
    }
    place.json(&["get", &format!("{root}/a/b/"), "-o", "b"]);
    assert_eq!(snapshot(&place, "b"), snapshot(&place, "in/a/b"));
    place.run(&["get", &format!("{root}/dangling")]).exits(2).says("symbolic link to absent");
    place.run(&["get", &format!("{root}/dangling"), "-o", "link"]).exits(0).says("may lead out");
    assert_eq!(fs::read_link(place.path("link")).unwrap(), *"absent");
    place.run(&["get", &format!("{root}/a/absent")]).exits(1).says("has no entry \"absent\"");
    place.run(&["get", &format!("{root}/a/../empty")]).exits(2).says("climbs");

    let rows = place.rows(&["ls", &format!("{root}/a")]);
    assert_eq!(
        json!(Vec::from_iter(
            rows.iter().map(|row| ["name", "type", "size", "target"].map(|field| &row[field]))
        )),
        json!([
            ["b", "directory", null, null],
            ["large", "file", 5_000_000, null],
            ["nothing", "directory", null, null],
            ["to-top", "symlink", null, ".."]
        ])
    );
    assert!(place.get(&rows[1]["cid"]) == place.read("in/a/large"));
    let wide = place.rows(&["ls", &format!("{root}/wide")]);
    assert!(wide.iter().map(|row| text(&row["name"])).eq(names_in(&place, "in/wide")));
    assert_eq!(place.run(&["ls", &root]).exits(0).text().lines().count(), names_in(&place, "in").len());
}

#[test]
fn a_tree_needs_a_new_path() {
    let place = Place::new();
    place.write("in/file", "new");
    let root = add(&place, &["in"]);
    place.run(&["get", &root]).exits(2).says("is a directory").says("-o");
    place.write("taken/folder/file", "old");
    fs::create_dir(place.path("taken/empty")).unwrap();
    symlink("absent", place.path("taken/link")).unwrap();
    let before = snapshot(&place, "taken");
    for path in ["taken/folder", "taken/folder/file", "taken/empty", "taken/link", "taken/link/", "."] {
        place.run(&["get", &root, "-o", path]).exits(2).says("exists");
    }
    place.run(&["get", &root, "-o", "taken/absent/out"]).exits(2).says("taken/absent");
    assert_eq!(snapshot(&place, "taken"), before);
}

#[test]
fn what_cannot_be_stored_is_left_out_by_name_or_refused() {
    let place = Place::new();
    place.write("in/file", "x");
    let plain = add(&place, &["in"]);
    let _socket = UnixListener::bind(place.path("in/socket")).unwrap();
    assert_eq!(place.run(&["add", "in", "--json"]).exits(0).says("left out in/socket").json()["root"], plain);
    place.run(&["add", "in", PROFILE]).exits(2).says("in/socket");

    let whole = place.run(&["add", ".", "--json"]).exits(0).says("left out ./repo").json();
    assert_eq!(whole["files"], 1);
    place.run(&["add", "repo/packs"]).exits(2).says("cannot hold itself");
    place.run(&["add", "absent"]).exits(2).says("absent");

    fs::create_dir_all(place.path(&"d/".repeat(257))).unwrap();
    place.run(&["add", "d"]).exits(2).says("limit of 256");
    assert_eq!(place.json(&["get", &add(&place, &["d/d"]), "-o", "out"])["directories"], 256);
}

#[test]
fn a_file_that_fails_to_read_pins_nothing() {
    let place = Place::new();
    // Opens, but has nothing mapped at its start.
    place.run(&["add", "/proc/self/mem"]).exits(2).says("cannot read /proc/self/mem");
    assert!(names_in(&place, "repo/roots/pins").is_empty());
}

#[test]
fn damage_leaves_no_half_tree_and_adding_again_repairs_it() {
    let place = Place::new();
    varied_tree(&place, "in");
    let root = add(&place, &["in"]);
    let pack = &place.packs()[0];
    let mut bytes = fs::read(pack).unwrap();
    bytes[2_500_000] ^= 1;
    fs::write(pack, bytes).unwrap();
    place.run(&["get", &root, "-o", "out"]).exits(1).says("damaged");
    assert_eq!(names_in(&place, ""), ["in", "repo"]);
    assert!(text(&place.run(&["check", "--json"]).exits(1).json()["problems"][0]).contains(&root));
    add(&place, &["in"]);
    place.json(&["get", &root, "-o", "out"]);
    assert_eq!(snapshot(&place, "out"), snapshot(&place, "in"));
}

#[test]
fn no_name_climbs_out_of_the_target() {
    let (place, mut forged) = (Place::new(), Forged::default());
    place.write("work/outside/kept", "kept");
    let (before, outside) = (snapshot(&place, "work"), place.path("work/outside"));
    let file = forged.file(b"planted").link();
    let folder = forged.directory(&[("planted", &file)]);
    let link = write_symlink(outside.as_os_str().as_bytes(), HASH, &mut forged.0).unwrap();
    let nowhere = write_symlink(b"", HASH, &mut forged.0).unwrap();
    let absolute = outside.join("planted");
    for (entries, cause) in [
        (&[("..", &folder)][..], "no file name"),
        (&[("../../../planted", &file)], "no file name"),
        (&[(absolute.to_str().unwrap(), &file)], "no file name"),
        (&[("", &folder)], "no file name"),
        (&[("a\0b", &file)], "no file name"),
        (&[("a", &link), ("a/planted", &file)], "no file name"),
        (&[("a", &link), ("b", &file), ("a", &folder)], "twice"),
        (&[("a", &nowhere)], "no valid path"),
        (&[(&"n".repeat(300), &file)], "too long"),
    ] {
        let inner = forged.directory(entries);
        let root = forged.directory(&[("first", &file), ("second", &inner)]);
        place.run(&["get", &forged.import(&place, &root), "-o", "work/out"]).exits(2).says(cause);
        assert_eq!(snapshot(&place, "work"), before, "{entries:?}");
    }
}

#[test]
fn dags_that_expand_without_bound_are_kept_and_moved_but_not_unfolded() {
    let (place, mut forged) = (Place::new(), Forged::default());
    let leaf = forged.file(&[0; 1024]);
    let wide = (0..70).fold(leaf.link(), |below, _| forged.directory(&[("a", &below), ("b", &below)]));
    let deep = (0..20_000).fold(leaf.link(), |below, _| forged.directory(&[("a", &below)]));
    let long = (0..4).fold(leaf, |below, _| {
        let mut file = FileBuilder::new(HASH);
        (0..1024).for_each(|_| file.push(below, &mut forged.0).unwrap());
        file.finish(&mut forged.0).unwrap()
    });
    let all = forged.directory(&[("deep", &deep), ("long", &long.link()), ("wide", &wide)]);
    let root = forged.import(&place, &all);
    for (name, cause) in [("wide", "expands too far"), ("long", "expands too far"), ("deep", "nested deeper")]
    {
        place.run(&["get", &format!("{root}/{name}"), "-o", "out"]).exits(2).says(cause);
    }
    assert!(place.run(&["get", &format!("{root}/long")]).exits(2).says("expands too far").stdout.is_empty());
    assert_eq!(names_in(&place, ""), ["repo"]);
    assert_eq!(place.rows(&["ls", &root])[1]["size"], 1u64 << 50);
    assert_eq!(place.get(&json!(format!("{root}/wide{}", "/b".repeat(70)))), [0; 1024]);
    assert_eq!(place.json(&["export", &root, "--format", "car", "-o", "a.car"])["items"], forged.0.len());
    assert_eq!(place.json(&["gc"])["blocks_removed"], 0);
    assert_eq!(place.json(&["check"])["clean"], true);
}

#[test]
fn the_requests_for_trees_and_their_reports_survive_serialisation() {
    let place = Place::new();
    place.write("in/file", "content");
    let context = Context::new(place.path("repo"));
    let added = through_json(storing::add(&context, &through_json(Add::new(place.path("in")))).unwrap());
    let mut sizes = Vec::new();
    let keep = |entry| {
        sizes.push(through_json::<DirectoryEntry>(entry).size);
        Ok(())
    };
    reading::list_directory(&context, &added.root, keep).unwrap();
    assert_eq!(sizes, [Some(7)]);
    let file = names::resolve(&context, &format!("{}/file", added.root)).unwrap();
    let got = through_json(reading::get_tree(&context, &file, &place.path("out"), true).unwrap());
    assert_eq!(got.counts.size, 7);
    assert_eq!(place.read("out"), b"content");
}
