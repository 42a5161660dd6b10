//! WACZ files that hold others, that were altered, or that are signed.

mod signatures;
mod signing;
mod stored_unread;

use serde_json::{Value, json};

use super::put::zip_of;
use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

const MANIFEST: &str = "datapackage.json";
const DIGEST: &str = "datapackage-digest.json";
const WARC: &str = "archive/data.warc.gz";
const PAGES: &str = "pages/pages.jsonl";

type Entries = Vec<(String, Vec<u8>)>;

fn hash(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

/// The files of a package with one page of `site`.
fn files_of(site: &str) -> Entries {
    let pages = json!({"url": format!("https://{site}/00000"), "title": format!("The title at {site}")});
    vec![(WARC.into(), gzip(&crawl(site, 1))), (PAGES.into(), pages.to_string().into())]
}

/// `files`, with a manifest that lists them and its digest. `sign` gets the manifest's hash.
fn signed(mut files: Entries, sign: impl FnOnce(&str) -> Value) -> Entries {
    let resources =
        Vec::from_iter(files.iter().map(|(path, bytes)| json!({"path": path, "hash": hash(bytes)})));
    let manifest = json!({"created": DATE, "resources": resources}).to_string().into_bytes();
    let digest = json!({"path": MANIFEST, "hash": hash(&manifest), "signedData": sign(&hash(&manifest))});
    files.extend([(MANIFEST.into(), manifest), (DIGEST.into(), digest.to_string().into())]);
    files
}

fn packaged(files: Entries) -> Entries {
    signed(files, |_| Value::Null)
}

fn zipped(entries: &Entries) -> Vec<u8> {
    zip_of(&Vec::from_iter(entries.iter().map(|(path, bytes)| (&**path, &bytes[..]))))
}

fn without(entries: &Entries, path: &str) -> Entries {
    entries.iter().filter(|(name, _)| name != path).cloned().collect()
}

fn with(entries: &Entries, path: &str, bytes: impl Into<Vec<u8>>) -> Entries {
    [without(entries, path), vec![(path.into(), bytes.into())]].concat()
}

fn entry(entries: &Entries, path: &str) -> Vec<u8> {
    entries.iter().find(|(name, _)| name == path).unwrap().1.clone()
}

fn wrapped(inner: &[(&str, &Entries)]) -> Entries {
    packaged(inner.iter().map(|(name, entries)| (name.to_string(), zipped(entries))).collect())
}

/// The answer of `put`, once `verify` is seen to say the same of the packages.
#[track_caller]
fn put(place: &Place, entries: &Entries, exit: i32) -> Value {
    let stored = place.run(&["put", place.write("a.wacz", zipped(entries)), "--json"]).exits(exit).json();
    assert_eq!(place.json(&["verify", text(&stored["root"])])["packages"], stored["files"][0]["packages"]);
    stored
}

fn packages(stored: &Value) -> &[Value] {
    stored["files"][0]["packages"].as_array().unwrap()
}

#[test]
fn a_multi_wacz_gives_the_captures_that_its_packages_give_alone() {
    let (place, alone) = (Place::new(), Place::new());
    let [one, two, three] = ["a.example", "b.example", "c.example"].map(|site| packaged(files_of(site)));
    let (deeper, empty) = (wrapped(&[("three.wacz", &three)]), packaged(Vec::new()));
    let all =
        wrapped(&[("one.wacz", &one), ("x/TWO.WACZ", &two), ("more.wacz", &deeper), ("none.wacz", &empty)]);
    let stored = put(&place, &all, 0);
    assert_eq!(stored["warnings"], json!([]));
    assert_eq!(
        Vec::from_iter(packages(&stored).iter().map(|it| &text(&it["name"])["a.wacz".len()..])),
        ["", "/one.wacz", "/x/TWO.WACZ", "/more.wacz", "/more.wacz/three.wacz", "/none.wacz"]
    );
    let root = text(&stored["root"]);
    let expected = [one, two, three].map(|it| alone.rows(&["ls", &alone.put("a.wacz", zipped(&it))]));
    assert_eq!(place.rows(&["ls", root]), expected.concat());
    let records = ["a.example", "b.example", "c.example"].map(|site| crawl(site, 1)).concat();
    assert_eq!(place.get(&stored["files"][0]["cid"]), records);
    place.json(&["export", root, "--format", "warc", "-o", "out.warc.gz"]);
    assert_eq!(alone.json(&["put", alone.write("out.warc.gz", place.read("out.warc.gz"))])["captures"], 3);
}

#[test]
fn a_package_that_lies_too_deep_is_kept_and_named() {
    let place = Place::new();
    let nested =
        |depth| (1..depth).fold(packaged(files_of("a.example")), |it, _| wrapped(&[("in.wacz", &it)]));
    assert_eq!(put(&place, &nested(4), 0)["captures"], 1);
    let stored = put(&place, &nested(5), 3);
    assert!(text(&stored["warnings"][0]).contains("at most 4 deep"), "{stored}");

    let verified = place.json(&["verify", text(&stored["root"])]);
    let advice = text(&verified["warnings"][0]).split_once("warchain get ").unwrap().1;
    let unread = place.get(&advice.split(' ').next().into());
    assert_eq!(place.run_with_input(&["put", "-", "--json"], &unread).exits(0).json()["captures"], 1);
}

#[test]
fn inner_packages_share_the_limit_on_what_is_unpacked() {
    // Each declares 600 MB in its directory: under the limit alone, and over it together.
    let claiming = |site| {
        let mut zip = zipped(&vec![("archive/a.warc".into(), crawl(site, 1)), ("big".into(), vec![0])]);
        let header = memchr::memmem::rfind(&zip, b"PK\x01\x02").unwrap();
        zip[header + 24..header + 28].copy_from_slice(&600_000_000u32.to_le_bytes());
        zip
    };
    let both =
        packaged(vec![("a.wacz".into(), claiming("a.example")), ("b.wacz".into(), claiming("b.example"))]);
    let stored = put(&Place::new(), &both, 3);
    assert_eq!(stored["captures"], 1);
    assert!(stored["warnings"].to_string().contains("b.wacz: this WACZ is kept, but not read"), "{stored}");
}

#[test]
fn erasure_reaches_the_page_list_of_an_inner_package() {
    let (place, inner) = (Place::new(), packaged(files_of("a.example")));
    let root = place.put("a.wacz", zipped(&wrapped(&[("one.wacz", &inner)])));
    let list = warchain_common::Digest::of(&entry(&inner, PAGES)).0;
    let list =
        warchain_store::Cid::new_v1(0x55, cid::multihash::Multihash::wrap(0x12, &list).unwrap()).to_string();
    place.run(&["get", &list]).exits(0);
    place.json(&["access", "erase", "https://a.example/00000", "--reason", "asked", "--yes"]);
    place.run(&["get", &list]).exits(1);
    assert_eq!(place.json(&["verify", &root])["erased"], 1);
}

#[test]
fn every_alteration_is_named_by_put_and_by_verify() {
    let (place, intact) = (Place::new(), packaged(files_of("a.example")));
    let stored = put(&place, &intact, 0);
    assert_eq!((&stored["warnings"], &packages(&stored)[0]["intact"]), (&json!([]), &json!(true)));

    let other = gzip(&crawl("b.example", 1));
    let relisted = packaged(with(&files_of("a.example"), WARC, other.clone()));
    for (entries, kind, path, exit) in [
        (with(&intact, WARC, other.clone()), "changed", WARC, 0),
        (with(&intact, PAGES, "{}"), "changed", PAGES, 0),
        (without(&intact, PAGES), "missing", PAGES, 3),
        (with(&intact, "archive/more.warc.gz", other.clone()), "unlisted", "archive/more.warc.gz", 0),
        (with(&intact, "notes.txt", "a"), "unlisted", "notes.txt", 0),
        (with(&intact, "./archive/data.warc.gz", other), "repeated", WARC, 0),
        (with(&relisted, DIGEST, entry(&intact, DIGEST)), "wrong-digest", MANIFEST, 0),
        (without(&intact, MANIFEST), "no-manifest", MANIFEST, 0),
        (without(&without(&intact, MANIFEST), DIGEST), "no-manifest", MANIFEST, 0),
        (with(&without(&intact, DIGEST), MANIFEST, "{"), "unreadable", MANIFEST, 0),
        (with(&intact, DIGEST, "[]"), "unreadable", DIGEST, 0),
        (with(&intact, DIGEST, r#"{"hash": "sha256:00"}"#), "unreadable", DIGEST, 0),
    ] {
        let stored = put(&place, &entries, exit);
        assert_eq!(packages(&stored)[0]["faults"], json!([{"kind": kind, "path": path}]));
        assert!(text(&stored["warnings"][0]).starts_with(&format!("a.wacz: {path}: ")), "{stored}");
        assert!(
            place.run(&["verify", text(&stored["root"])]).says(path).text().contains("a.wacz is altered")
        );
    }

    let stored = put(&place, &wrapped(&[("one.wacz", &with(&intact, PAGES, "{}"))]), 0);
    assert_eq!(Vec::from_iter(packages(&stored).iter().map(|it| &it["intact"])), [true, false]);
    assert!(text(&stored["warnings"][0]).starts_with("a.wacz: one.wacz: pages/"), "{stored}");
}

#[test]
fn an_alteration_is_not_lost_among_doubts_about_records() {
    let doubtful = |number| answer(&format!("https://a.example/{number}"), "soon", "", 200, "", b"a");
    let records = gzip(&Vec::from_iter((0..120).flat_map(doubtful)));
    let stored = put(&Place::new(), &with(&packaged(files_of("a.example")), WARC, records), 0);
    assert!(stored["warnings"].to_string().contains("does not match its hash or size in datapackage.json"));
}

#[test]
fn what_can_be_checked_is_and_the_rest_is_warned_of() {
    use md5::Digest;
    let (place, records, path) = (Place::new(), crawl("a.example", 1), "archive/a.warc");
    let listing = |path: &str, bytes: &[u8], mut resource: Value| -> Entries {
        resource["path"] = path.into();
        vec![
            (path.into(), bytes.into()),
            (MANIFEST.into(), json!({"resources": [resource]}).to_string().into()),
        ]
    };
    let sha384 = |bytes| hex::encode(ring::digest::digest(&ring::digest::SHA384, bytes));
    let md5 = format!("md5:{}", hex::encode(md5::Md5::digest(b"other")));
    for (resource, kind) in [
        (json!({"hash": format!("sha384:{}", sha384(&records))}), None),
        (json!({"hash": sha384(b"other")}), Some("changed")),
        (json!({"hash": md5}), Some("changed")),
        (json!({"bytes": 5}), Some("changed")),
        (json!({"hash": "blake9:00", "stats": {"bytes": "5"}}), Some("changed")),
        (json!({"bytes": records.len()}), Some("unchecked")),
        (json!({"hash": "blake9:00"}), Some("unchecked")),
    ] {
        let stored = put(&place, &listing(path, &records, resource), 0);
        let faults = Vec::from_iter(kind.map(|kind| json!({"kind": kind, "path": path})));
        assert_eq!(packages(&stored)[0]["faults"], json!(faults));
        for answer in [&stored, &place.json(&["verify", text(&stored["root"])])] {
            assert_eq!(answer["warnings"].to_string().contains(path), kind.is_some(), "{answer}");
        }
    }
    let first_version = vec![(path.into(), records.clone()), ("webarchive.yaml".into(), b"title: a".into())];
    assert!(put(&place, &first_version, 0)["warnings"].to_string().contains("may have been altered"));

    // Only a kept original has the compressed bytes that an MD5 is of.
    let swapped = place.write("b.wacz", zipped(&listing(WARC, &gzip(&records), json!({"hash": md5}))));
    for (arguments, kind) in [(&["put", swapped][..], "unchecked"), (&["put", swapped, "--exact"], "changed")]
    {
        let verified = place.json(&["verify", text(&place.json(arguments)["root"])]);
        assert_eq!(verified["packages"][0]["faults"], json!([{"kind": kind, "path": WARC}]));
        assert!(verified["warnings"].to_string().contains(WARC), "{verified}");
    }
}

#[test]
fn hashes_are_checked_in_every_form_that_writers_use() {
    use md5::Digest;
    let (place, records) = (Place::new(), gzip(&crawl("a.example", 1)));
    for (hashed, faults) in
        [(&records[..], json!([])), (b"other", json!([{"kind": "changed", "path": WARC}]))]
    {
        for resource in [
            json!({"path": WARC, "hash": sha256(hashed)}),
            json!({"path": WARC, "hash": format!("md5:{}", hex::encode(md5::Md5::digest(hashed)))}),
            json!({"path": WARC, "stats": {"hash": sha256(hashed)}, "hashing": "sha256"}),
        ] {
            let manifest = json!({"resources": [resource]}).to_string();
            let wacz = zip_of(&[(WARC, &records), (MANIFEST, manifest.as_bytes())]);
            assert_eq!(packages(&place.json(&["put", place.write("a.wacz", wacz)]))[0]["faults"], faults);
        }
    }
    let plain = place.json(&["put", place.write("a.zip", zip_of(&[("a.warc.gz", &records)]))]);
    assert_eq!((&plain["warnings"], plain["files"][0].get("packages")), (&json!([]), None));
}
