//! Damaged archives, files that are none, and input past a limit.

use serde_json::Value;

use crate::command::{Place, sha256, text};
use crate::ingest::zip_of;
use crate::records::*;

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
    let others =
        [page("x", "y").into_bytes(), gzip(b"plain words"), noise(1, 5000), zip_of(&[("a.txt", b"a")])];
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
