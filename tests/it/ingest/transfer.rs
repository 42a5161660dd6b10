//! Exports, and CAR files between repositories.

use std::io::Read;

use flate2::read::{GzDecoder, MultiGzDecoder};
use serde_json::Value;

use crate::support::archives::*;
use crate::support::command::{Place, text, without_standing};

fn export(place: &Place, root: &str, format: &str) -> Vec<u8> {
    place.json(&["export", root, "--format", format, "-o", "out"]);
    place.read("out")
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn the_cdxj_points_at_each_record_of_the_warc() {
    let place = Place::new();
    let input = [crawl("b.example", 2), crawl("a.example", 1)].concat();
    let root = place.put("a.warc", &input);
    let (warc, index) =
        (export(&place, &root, "warc"), String::from_utf8(export(&place, &root, "cdxj")).unwrap());
    assert_eq!(all_of(MultiGzDecoder::new(&warc[..])), input);
    assert!(
        index.starts_with("example,a)/00000 20240301100000 {")
            && index.lines().count() == 3
            && index.lines().is_sorted()
    );
    for line in index.lines() {
        let fields: Value = serde_json::from_str(line.splitn(3, ' ').nth(2).unwrap()).unwrap();
        let [offset, length] = ["offset", "length"].map(|name| text(&fields[name]).parse::<usize>().unwrap());
        let record = all_of(GzDecoder::new(&warc[offset..offset + length]));
        assert_eq!(record, response(text(&fields["url"]), HTML, place.get(&fields["cid"])));
    }
}

#[test]
fn the_csv_holds_article_text_that_no_spreadsheet_runs() {
    let place = Place::new();
    let formula = response("https://b.example/", "Content-Type: text/plain\r\n", "=1+1");
    let root = place.put(
        "a.warc",
        [response("https://a.example/", HTML, page("He said \"no\", twice.", "x")), formula].concat(),
    );
    let table = export(&place, &root, "CSV");
    let mut table = csv::Reader::from_reader(&table[..]);
    assert_eq!(table.headers().unwrap(), vec!["url", "time", "text"]);
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    assert!(
        &rows[0][1] == DATE && rows[0][2].contains("He said \"no\", twice.") && !rows[0][2].contains("Home")
    );
    assert_eq!(&rows[1][2], "'=1+1");
}

#[test]
fn an_imported_crawl_verifies_only_on_a_chain_that_is_named() {
    let (here, there) = (Place::new(), Place::new());
    let stored = here.json(&["put", here.write("a.warc", crawl("a.example", 3))]);
    let (root, chain) = (text(&stored["root"]), text(&stored["chain"]));
    there.put("own.warc", crawl("own.example", 1));
    let imported =
        there.run_with_input(&["import", "-", "--json"], &export(&here, root, "car")).exits(0).json();
    assert_eq!([&imported["root"], &imported["chains"][0]].map(text), [root, chain]);
    there.json(&["gc"]);

    let rows = there.rows(&["ls", root]);
    assert_eq!(rows, here.rows(&["ls", root]));
    for cid in [root, text(&rows[2]["cid"])] {
        there.run(&["verify", cid]).exits(1).says("name it with --chain");
        let answers = [there.json(&["verify", cid, "--chain", chain]), here.json(&["verify", cid])]
            .map(without_standing);
        assert_eq!(answers[0], answers[1]);
    }
    let proof = |place: &Place| place.run(&["proof", text(&rows[0]["cid"]), "-o", "-"]).exits(0).stdout;
    assert_eq!(proof(&there), proof(&here));
    assert_eq!(export(&there, root, "car"), export(&here, root, "car"));
    assert_eq!(there.json(&["check"])["clean"], true);
}

#[test]
fn a_damaged_car_is_refused_and_pins_nothing() {
    let (here, there) = (Place::new(), Place::new());
    let car = export(&here, &here.put("a.warc", crawl("a.example", 3)), "car");
    let mut reader = warchain_store::dag::car::CarReader::new(&car[..]).unwrap();
    (0..3).for_each(|_| _ = reader.next_block().unwrap());
    let boundary = reader.offset() as usize;
    let flipped = [&car[..boundary - 1], &[car[boundary - 1] ^ 1], &car[boundary..]].concat();
    let cases = [
        (&car[..boundary], "lacks part of"),
        (&car[..boundary + 9], "truncated"),
        (&flipped, "offset"),
        (b"words", "CAR header"),
    ];
    for (bytes, cause) in cases {
        there.run(&["import", there.write("bad.car", bytes)]).exits(2).says("bad.car").says(cause);
    }
    there.json(&["gc"]);
    let stats = there.json(&["stats"]);
    assert!(stats["crawls"] == 0 && stats["blocks"] == 0, "{stats}");
}
