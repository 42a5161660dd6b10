//! Damaged archives, files that are none, and input past a limit.

use serde_json::Value;
use warchain_formats::archive::Capture;
use warchain_formats::warc::body::Encoding;
use warchain_store::Store;
use warchain_store::dag::cbor::TypedNode as _;

use super::put::zip_of;
use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

fn put_damaged(place: &Place, name: &str, bytes: &[u8], cause: &str) -> Value {
    let stored =
        place.run(&["put", place.write(name, bytes), "--json"]).exits(3).says(name).says(cause).json();
    assert_eq!(stored["committed"], true);
    assert_eq!(place.json(&["verify", text(&stored["root"])])["verified"], true);
    stored
}

fn members(count: u64) -> Vec<Vec<u8>> {
    (0..count)
        .map(|number| gzip(&response(&format!("https://a.example/{number}"), "", noise(number, 3000))))
        .collect()
}

#[test]
fn a_truncated_gzip_names_the_offset_and_keeps_the_file() {
    let (place, members) = (Place::new(), members(3));
    let whole = members.concat();
    let cut = &whole[..whole.len() - 1500];
    let stored =
        put_damaged(&place, "cut.warc.gz", cut, &format!("offset {}", members[0].len() + members[1].len()));
    assert_eq!(place.get(&stored["files"][0]["original"]), cut);
    let rows = place.rows(&["ls", text(&stored["root"])]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["truncated"] == true)), [false, false, true]);
}

#[test]
fn a_damaged_gzip_member_costs_only_its_record() {
    let (place, mut members) = (Place::new(), members(3));
    members[1][10..40].fill(0xff);
    let stored =
        put_damaged(&place, "hit.warc.gz", &members.concat(), &format!("offset {}", members[0].len()));
    let rows = place.rows(&["ls", text(&stored["root"])]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| place.get(&row["cid"]))),
        [noise(0, 3000), noise(2, 3000)]
    );
    assert_eq!(place.get(&stored["files"][0]["original"]), members.concat());
}

#[test]
fn a_wrong_length_or_junk_costs_no_other_record_and_no_byte() {
    let good = |path| response(&format!("https://a.example/{path}"), "", "body");
    let with_length =
        |length| String::from_utf8(good("b")).unwrap().replace("Length: 27", length).into_bytes();
    let middles = [
        (with_length("Length: 5"), "does not end after"),
        (with_length("Length: 90"), "declares 90 bytes"),
        (with_length("Length: 99999999999999"), "declares 99999999999999 bytes"),
        (with_length("Length: many"), "no readable length"),
        (b"\0\0 stray bytes \xff\r\n".to_vec(), "are not a record"),
    ];
    for (middle, cause) in middles {
        let place = Place::new();
        let input = [good("a"), middle, good("c")].concat();
        let stored = put_damaged(&place, "a.warc", &input, cause);
        assert!(text(&stored["warnings"][0]).contains(&format!("offset {}", good("a").len())), "{stored}");
        assert_eq!(place.get(&stored["files"][0]["cid"]), input);
        let rows = place.rows(&["ls", text(&stored["root"])]);
        let whole =
            rows.iter().filter(|row| row["body_sha256"] == sha256(b"body") && row["truncated"] == false);
        assert_eq!(
            Vec::from_iter(whole.map(|row| text(&row["url"]))),
            ["https://a.example/a", "https://a.example/c"]
        );
    }
}

#[test]
fn a_truncated_wacz_is_kept_and_its_records_are_read() {
    let place = Place::new();
    let whole = zip_of(&[("archive/data.warc.gz", &members(2).concat()), ("datapackage.json", b"{}")]);
    let cut = &whole[..whole.len() - 60];
    let stored = put_damaged(&place, "cut.wacz", cut, "ZIP directory");
    assert_eq!((place.get(&stored["files"][0]["original"]), &stored["captures"]), (cut.to_vec(), &2.into()));
}

#[test]
fn what_is_no_archive_is_refused_with_a_hint_and_nothing_is_stored() {
    let place = Place::new();
    place.write("good.warc", crawl("a.example", 1));
    let others = [
        page("x", "y").into_bytes(),
        gzip(b"plain words"),
        noise(1, 5000),
        zip_of(&[("a.txt", b"a")]),
        zip_of(&[("word/my.archive.xml", b"a"), ("archive/2020.html", b"a")]),
    ];
    for bytes in others {
        place
            .run(&["put", "good.warc", place.write("other.bin", bytes)])
            .exits(2)
            .says("other.bin")
            .says("--url");
    }
    place.run(&["put", place.write("empty.warc", "")]).exits(2).says("empty");
    place.run(&["put", "absent.warc"]).exits(2).says("absent.warc");
    place.run(&["put", "good.warc", "--url", "a.example/page"]).exits(2).says("not a whole URL");
    place
        .run(&["put", "good.warc", "--url", "https://a.example/", "--time", "03/04/2020"])
        .exits(2)
        .says("03/04/2020");
    assert_eq!(place.json(&["stats"])["packs"], 0);
}

#[test]
fn a_body_past_its_limit_is_stored_undecoded() {
    let place = Place::new();
    let bomb = zstd::encode_all(&vec![0; 8 << 20][..], 1).unwrap().repeat(40);
    let input = place.write("a.warc", response("https://a.example/", "Content-Encoding: zstd\r\n", &bomb));
    let stored = place.run(&["put", input, "--json"]).exits(0).says("limit").json();
    assert_eq!(place.get(&place.rows(&["ls", text(&stored["root"])])[0]["cid"]), bomb);
}

#[test]
fn a_header_past_its_limit_costs_only_its_record() {
    let place = Place::new();
    let huge =
        answer("https://a.example/", DATE, &format!("X-Long: {}\r\n", "x".repeat(300 << 10)), 200, "", b"");
    let input = [crawl("a.example", 1), huge, crawl("b.example", 1)].concat();
    let stored = put_damaged(&place, "a.warc", &input, "over the limit of 256 KiB");
    assert_eq!((place.get(&stored["files"][0]["cid"]), &stored["captures"]), (input, &2.into()));
}

#[test]
fn archived_text_cannot_drive_a_terminal() {
    let place = Place::new();
    let root = place.put("a.warc", response("https://a.example/\u{1b}[2J", "", "x"));
    let listing = place.run(&["ls", &root]).exits(0).text();
    let verdict = place.run(&["verify", listing.split(' ').next().unwrap()]).exits(0).text();
    assert!([listing, verdict].iter().all(|shown| shown.contains("[2J") && !shown.contains('\u{1b}')));
}

#[test]
fn a_ruined_first_record_of_any_size_costs_only_itself() {
    let mut ruined = response("https://a.example/large", "", noise(1, 600_000));
    ruined[..4].fill(0);
    for name in ["a.warc", "download"] {
        let stored =
            put_damaged(&Place::new(), name, &[&ruined[..], &crawl("b.example", 2)].concat(), "not a record");
        assert_eq!(stored["captures"], 2);
    }
}

#[test]
fn in_a_folder_every_damaged_archive_is_kept_and_named_whatever_else_is_there() {
    let place = Place::new();
    let junk_between = [crawl("a.example", 1), b"junk".to_vec()].concat().repeat(120);
    place.write("crawls/a.warc", junk_between);
    (0..120).for_each(|number| _ = place.write(&format!("crawls/b{number}.warc.gz.cdx"), "an index"));
    place.write("crawls/c.warc.gz", noise(1, 3000));
    std::os::unix::fs::symlink("nowhere", place.path("crawls/a.link")).unwrap();
    let ended = place.run(&["put", "crawls", "--json"]).exits(3);
    let stored =
        ended.says("c.warc.gz: offset 0").says("a.link: skipped").says("101 more skipped files").json();
    assert_eq!(place.get(&stored["files"][1]["cid"]), noise(1, 3000));
}

#[test]
fn a_member_that_fails_its_checksum_is_doubted_by_put_and_export() {
    let (place, mut members) = (Place::new(), members(2));
    let checksum = members[1].len() - 8;
    members[1][checksum] ^= 1;
    let size = response("https://a.example/0", "", noise(0, 3000)).len();
    let doubt = format!("decompressed offsets {size} to {} may be altered", 2 * size);
    let stored = put_damaged(&place, "a.warc.gz", &members.concat(), &doubt);
    place
        .run(&["export", text(&stored["root"]), "--format", "warc", "-o", "out"])
        .exits(0)
        .says("a.warc.gz was damaged");
}

#[test]
fn no_warc_of_a_damaged_wacz_is_lost_unnoticed() {
    let (one, two) = (crawl("a.example", 1), crawl("b.example", 2));
    let mut repeated = zip_of(&[("archive/a.warc", &one), ("archive/b.warc", &two)]);
    for at in Vec::from_iter(memchr::memmem::find_iter(&repeated, b"archive/b")) {
        repeated[at + 8] = b'a';
    }
    let plain = zip_of(&[("archive/a.warc", &one), ("archive/b.warc", &two)]);
    let manifest = br#"{"resources": [{"path": "archive/b.warc"}]}"#;
    for (bytes, cause, captures) in [
        (repeated, "two have one name", 3),
        (plain[..plain.len() - 30].to_vec(), "ZIP directory", 3),
        (zip_of(&[("archive/a.warc", &one), ("archive/b.warc", &noise(1, 900))]), "holds no records", 1),
        (
            zip_of(&[("archive/a.warc", &one), ("datapackage.json", manifest)]),
            "b.warc: datapackage.json lists",
            1,
        ),
    ] {
        assert_eq!(put_damaged(&Place::new(), "a.wacz", &bytes, cause)["captures"], captures, "{cause}");
    }
}

#[test]
fn a_wacz_entry_is_held_to_the_hash_that_is_listed() {
    let (place, records) = (Place::new(), crawl("a.example", 1));
    for (hashed, warnings) in [(&records[..], 0), (b"other", 1)] {
        let manifest = serde_json::json!({"resources": [{"path": "archive/a.warc", "hash": format!("sha256:{}", sha256(hashed))}]});
        let wacz =
            zip_of(&[("archive/a.warc", &records), ("datapackage.json", manifest.to_string().as_bytes())]);
        assert_eq!(
            place.json(&["put", place.write("a.wacz", wacz)])["warnings"].as_array().unwrap().len(),
            warnings
        );
    }
}

#[test]
fn a_car_is_refused_with_the_command_that_reads_it() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 1));
    place.json(&["export", &root, "--format", "car", "-o", "a.car"]);
    place.run(&["put", "a.car"]).exits(2).says("warchain import");
}

#[test]
fn a_zstd_window_is_read_up_to_its_limit_and_refused_beyond() {
    let place = Place::new();
    let with_window = |log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(log).unwrap();
        std::io::copy(&mut &crawl("a.example", 2)[..], &mut encoder).unwrap();
        place.write("a.warc.zst", encoder.finish().unwrap())
    };
    assert_eq!(place.json(&["put", with_window(28)])["captures"], 2);
    place.run(&["put", with_window(29)]).exits(2).says("limit of 256 MiB");
}

#[test]
fn a_payload_that_lacks_its_captures_encoding_is_blamed_and_not_the_output() {
    let place = Place::new();
    let root = place.put("plain.warc", response("https://a.example/", "", "not compressed at all"));
    let cid = text(&place.rows(&["ls", &root])[0]["cid"]).parse().unwrap();
    let store = Store::open_for_reading(&place.path("repo")).unwrap().unwrap();
    let mut capture = Capture::read(&store, &cid).unwrap();
    for encoding in [Encoding::Gzip, Encoding::Deflate, Encoding::Br, Encoding::Zstd] {
        capture.body.as_mut().unwrap().encodings = vec![encoding];
        let error = capture.read_body(&store, 1000).unwrap_err();
        assert!(error.to_string().starts_with("the payload does not decode"), "{encoding:?}: {error}");
        assert!(error.is_negative_answer());
    }
}
