//! Files and trees beside real Kubo, whose repository here has the profile `unixfs-v1-2025`.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};

use super::other_tools::{tool, with_kubo};
use super::trees::{PROFILE, add, snapshot, varied_tree, wide_folder};
use crate::support::archives::noise;
use crate::support::command::Place;

const MIB: usize = 1 << 20;
const SHARDING_THRESHOLD: usize = 256 << 10;

fn ipfs(place: &Place, arguments: &[&str]) -> Vec<u8> {
    tool(place, "ipfs", &[&["--offline"], arguments].concat()).exits(0).stdout
}

fn kubo_add(place: &Place, arguments: &[&str]) -> String {
    String::from_utf8(ipfs(place, &[&["add", "-rQ"], arguments].concat())).unwrap().trim().to_owned()
}

#[track_caller]
fn agreed_root(place: &Place, arguments: &[&str]) -> String {
    let root = add(place, &[arguments, &[PROFILE]].concat());
    assert_eq!(root, kubo_add(place, &[arguments, &["--only-hash"]].concat()), "{arguments:?}");
    root
}

fn root_block_bytes(place: &Place, root: &str) -> usize {
    let store = warchain_store::Store::open_for_reading(&place.path("repo")).unwrap().unwrap();
    store.get(&root.parse().unwrap()).unwrap().data().len()
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn files_have_kubos_cids_on_both_sides_of_a_chunk_and_of_a_full_node() {
    let place = with_kubo();
    for length in [0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB, 4 * MIB, 4 * MIB + 1] {
        agreed_root(&place, &[place.write(&format!("{length}"), noise(1, length))]);
    }
    let sparse = File::create(place.path("sparse")).unwrap();
    sparse.write_all_at(&noise(2, 3 * MIB), 500 * MIB as u64).unwrap();
    for length in [1024 * MIB, 1024 * MIB + 1] {
        sparse.set_len(length as u64).unwrap();
        agreed_root(&place, &["sparse"]);
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn trees_have_kubos_cids_whatever_they_hold() {
    let place = with_kubo();
    varied_tree(&place, "in");
    wide_folder(&place, "in/wide");
    varied_tree(&place, "in/wide/inner");
    // The hash of a name takes another course for each length up to 16.
    (1..40).for_each(|length| _ = place.write(&format!("in/wide/{}", "n".repeat(length)), "x"));
    symlink("in", place.path("link")).unwrap();
    assert_ne!(agreed_root(&place, &["in"]), agreed_root(&place, &["in", "--hidden"]));
    for path in ["in/a/nothing", "in/a/", "in/.git", "in/.hidden", "in/dangling", "link", "link/", "link/a"] {
        agreed_root(&place, &[path]);
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn directories_have_kubos_cids_on_both_sides_of_the_sharding_threshold() {
    let place = with_kubo();
    // Each of these links takes 256 bytes.
    (0..1023).for_each(|number| _ = place.write(&format!("in/{number:0210}"), "x"));
    let mut last = place.path(place.write(&format!("in/{}", "z".repeat(150)), "x"));
    for size in SHARDING_THRESHOLD - 1..=SHARDING_THRESHOLD + 1 {
        let room = size - root_block_bytes(&place, &add(&place, &["in", PROFILE]));
        let longer = last.with_file_name("z".repeat(last.file_name().unwrap().len() + room));
        fs::rename(std::mem::replace(&mut last, longer), &last).unwrap();
        let root_bytes = root_block_bytes(&place, &agreed_root(&place, &["in"]));
        assert!(if size > SHARDING_THRESHOLD { root_bytes < size / 4 } else { root_bytes == size });
    }
}

#[test]
#[ignore = "needs ipfs and WARCHAIN_SHARED"]
fn trees_pass_between_warchain_and_kubo_as_car_files() {
    let place = with_kubo();
    varied_tree(&place, "in");
    wide_folder(&place, "in/wide");
    let (expected, inside) = (snapshot(&place, "in"), format!("wide/{:0150}", 77));

    let root = add(&place, &["in"]);
    place.json(&["export", &root, "--format", "car", "-o", "ours.car"]);
    ipfs(&place, &["dag", "import", "ours.car"]);
    ipfs(&place, &["get", &root, "-o", "out"]);
    assert_eq!(snapshot(&place, "out"), expected);
    assert_eq!(ipfs(&place, &["cat", &format!("{root}/{inside}")]), b"77");

    for flags in [
        &[][..],
        &["--cid-version=0", "--raw-leaves=false", "--chunker=size-262144"],
        &[
            "--trickle",
            "--raw-leaves=false",
            "--chunker=size-8192",
            "--max-hamt-fanout=8",
            "--preserve-mtime",
        ],
        &["--inline", "--hash=blake3", "--max-hamt-fanout=1024"],
    ] {
        let (root, other) = (kubo_add(&place, &[&["in", "--hidden"], flags].concat()), Place::new());
        other.run_with_input(&["import", "-"], &ipfs(&place, &["dag", "export", &root])).exits(0);
        other.json(&["gc"]);
        other.json(&["get", &root, "-o", "out"]);
        assert_eq!(snapshot(&other, "out"), expected, "{flags:?}");
        assert_eq!(other.run(&["get", &format!("/ipfs/{root}/{inside}")]).exits(0).stdout, b"77");
        assert_eq!(other.json(&["check"])["clean"], true);
    }
}
