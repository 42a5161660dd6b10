//! Records in segments, which are joined when they are read.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde_json::{Value, json};

use crate::access::reveals;
use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};

const URL: &str = "https://a.example/report";
const LATER: &str = "2024-04-01T10:00:00Z";
const ENDING: &str = "The last page names the ninth house on Alder Lane.";

/// The records that `block` makes when it is cut at `cuts`. `fields` go into the first.
fn segments(date: &str, fields: &str, block: &[u8], cuts: &[usize]) -> Vec<Vec<u8>> {
    let fields =
        format!("Content-Type: application/http; msgtype=response\r\nWARC-Segment-Number: 1\r\n{fields}");
    let mut records = vec![record("response", URL, date, &fields, &block[..cuts[0]])];
    let head = String::from_utf8_lossy(&records[0]).into_owned();
    let id = head.lines().find_map(|line| line.strip_prefix("WARC-Record-ID: ")).unwrap();
    for (index, start) in cuts.iter().enumerate() {
        let mut fields = format!("WARC-Segment-Origin-ID: {id}\r\nWARC-Segment-Number: {}\r\n", index + 2);
        let end = cuts.get(index + 1).copied();
        fields.extend(end.is_none().then(|| format!("WARC-Segment-Total-Length: {}\r\n", block.len())));
        records.push(record("continuation", URL, date, &fields, &block[*start..end.unwrap_or(block.len())]));
    }
    records
}

/// A page in three segments, of which the last has `story`.
fn report(date: &str, story: &str) -> (String, Vec<Vec<u8>>) {
    let body = page(story, "Offers");
    let records =
        segments(date, &payload_digest(body.as_bytes()), &http(200, HTML, body.as_bytes()), &[150, 250]);
    (body, records)
}

fn row(place: &Place, root: &str) -> Value {
    place.rows(&["ls", root]).into_iter().find(|row| row["url"] == URL).unwrap()
}

fn exported(place: &Place, root: &str) -> Vec<u8> {
    let mut warc = Vec::new();
    let packed = place.run(&["export", root, "--format", "warc", "-o", "-"]).exits(0).stdout;
    MultiGzDecoder::new(&packed[..]).read_to_end(&mut warc).unwrap();
    warc
}

#[test]
fn every_way_of_reading_gives_the_whole_record() {
    let (place, (body, records)) = (Place::new(), report(DATE, ENDING));
    place.write("crawl/b.warc", &records[0]);
    place.write("crawl/a.warc.gz", gzip(&[&records[2][..], &crawl("b.example", 1), &records[1]].concat()));
    let stored = place.json(&["put", "crawl"]);
    assert_eq!(stored["warnings"], json!([]));
    let (root, hash) = (text(&stored["root"]), sha256(body.as_bytes()));
    let listed = row(&place, root);
    assert_eq!([&listed["size"], &listed["truncated"]], [&json!(body.len()), &json!(false)]);
    assert_eq!(place.get(&listed["cid"]), body.as_bytes());
    let cid = text(&listed["cid"]);
    assert!(place.run(&["get", "--text", cid]).exits(0).text().contains(ENDING));
    let verified = place.json(&["verify", cid]);
    assert_eq!(
        verified["joined"],
        json!({"segments": 3, "size": body.len(), "sha256": hash, "committed": true, "fault": null})
    );
    place.json(&["verify", root]);

    // The capture and its proof are those of the first segment alone.
    let alone = Place::new();
    assert_eq!(row(&alone, &alone.put("b.warc", &records[0]))["cid"], cid);
    assert_eq!(verified["body_sha256"], sha256(&place.run(&["get", "--committed", cid]).exits(0).stdout));

    let (warc, other) = (exported(&place, root), Place::new());
    assert!(!reveals(&warc, "WARC-Segment"));
    let again = other.json(&["put", other.write("out.warc", warc)]);
    assert_eq!(
        (&again["warnings"], &row(&other, text(&again["root"]))["body_sha256"]),
        (&json!([]), &json!(hash))
    );
    assert!(place.run(&["export", root, "--format", "csv", "-o", "-"]).exits(0).text().contains(ENDING));

    place.put("revisit.warc", revisit(URL, LATER, body.as_bytes()));
    std::fs::remove_dir_all(place.path("repo/index")).unwrap();
    let serving = place.serve(&[]);
    for stamp in ["20240301100000", "20240401100000"] {
        let whole = serving.reader().get(&format!("/web/{stamp}id_/{URL}")).is(200);
        assert_eq!((whole.text(), whole.headers.get("warchain-truncated")), (body.clone(), None));
    }
    let part = serving.reader().with("Range", "bytes=60-299").get(&format!("/web/20240301100000id_/{URL}"));
    assert_eq!(part.is(206).text(), body[60..300]);
    assert_eq!(
        serving.client().get(&format!("/api/v1/find?sha256={hash}")).json()["captures"][0]["cid"],
        cid
    );
}

#[test]
fn a_cut_may_lie_in_the_head_in_a_chunk_or_between_blocks() {
    let (place, body) = (Place::new(), noise(1, 3 << 20));
    let packed = gzip(&body);
    let chunked = [format!("{:x}\r\n", packed.len()).as_bytes(), &packed, b"\r\n0\r\n\r\n"].concat();
    let block = http(200, "Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n", &chunked);
    for cuts in [&[2][..], &[30, 40], &[100, 100, 1 << 20], &[block.len() - 2]] {
        let root = place.put("a.warc", segments(DATE, &payload_digest(&packed), &block, cuts).concat());
        let listed = row(&place, &root);
        assert_eq!([&listed["status"], &listed["truncated"]], [&json!(200), &json!(false)], "{cuts:?}");
        assert!(place.get(&listed["cid"]) == body, "{cuts:?}");
    }
}

#[test]
fn an_edit_in_a_later_segment_is_found() {
    let place = Place::new();
    let [old, new] = [(DATE, "Members voted for the plan."), (LATER, "Members voted against the plan.")]
        .map(|(date, story)| place.put("a.warc", report(date, story).1.concat()));
    let compared = place.run(&["compare", &old, &new, "--json"]).text();
    assert!(compared.contains(r#""verdict":"edited""#), "{compared}");
    let [old, new] = [old, new].map(|root| row(&place, &root)["cid"].clone());
    assert!(place.run(&["diff", text(&old), text(&new)]).text().contains("against"));
}

#[test]
fn a_missing_segment_is_named_until_it_is_put() {
    let (place, (body, records)) = (Place::new(), report(DATE, ENDING));
    let cause = "segment 2 is not here";
    let put = place.run(&["put", place.write("a.warc", [&records[0][..], &records[2]].concat()), "--json"]);
    let root = text(&put.exits(0).json()["root"]).to_owned();
    let listed = row(&place, &root);
    let cid = text(&listed["cid"]);
    let start = place.run(&["get", cid]).exits(0).says(cause).stdout;
    assert!(listed["truncated"] == true && start.len() < 150 && body.as_bytes().starts_with(&start));
    assert!(place.json(&["verify", cid])["not_proven"].to_string().contains(cause));
    place.run(&["verify", &root]).exits(0).says(cause);
    assert!(reveals(&exported(&place, &root), "WARC-Segment-Number: 3"));

    let mut forged = records[1].clone();
    let at = forged.len() - 10;
    forged[at] ^= 1;
    let forged = place.put("forged.warc", forged);
    assert_eq!(place.run(&["get", cid]).exits(0).says("do not match its WARC-Payload-Digest").stdout, start);
    place.json(&["pin", "rm", &forged]);
    place.put("b.warc", &records[1]);
    assert_eq!(place.get(&listed["cid"]), body.as_bytes());
}

#[test]
fn a_rule_or_an_erasure_reaches_every_segment_whenever_it_is_put() {
    for (action, by_cid, is_late) in [
        ("block", true, false),
        ("block", true, true),
        ("block", false, true),
        ("erase", true, false),
        ("erase", true, true),
    ] {
        let (place, (_, records)) = (Place::new(), report(DATE, ENDING));
        let capture = row(&place, &place.put("a.warc", records[..2].concat()));
        let put_rest = || place.put("b.warc", [&records[2][..], &crawl("b.example", 1)].concat());
        let early = (!is_late).then(put_rest);
        let target = if by_cid { text(&capture["cid"]) } else { URL };
        place.run_with_input(&["access", action, target], b"yes\n").exits(0);
        let warc = exported(&place, &early.unwrap_or_else(put_rest));
        assert!(reveals(&warc, "b.example") && !reveals(&warc, ENDING), "{action} {by_cid} {is_late}");
        let is_stored = place.packs().iter().any(|pack| reveals(&std::fs::read(pack).unwrap(), ENDING));
        assert_eq!(is_stored, action == "block", "{action} {is_late}");
    }
}

#[test]
fn erasing_one_version_leaves_the_segments_of_another() {
    let place = Place::new();
    let [erased, kept] = [(DATE, 1), (LATER, 2)]
        .map(|(date, seed)| segments(date, "", &http(200, "", &noise(seed, 300)), &[100, 200]));
    let rows = place.rows(&["ls", &place.put("a.warc", [erased.concat(), kept.concat()].concat())]);
    place.json(&["access", "erase", text(&rows[0]["cid"]), "--yes"]);
    assert_eq!(place.get(&rows[1]["cid"]), noise(2, 300));
}

#[test]
fn a_rule_or_an_erasure_follows_a_body_into_segments_and_out_of_them() {
    for (action, is_whole_first) in [("block", true), ("erase", true), ("block", false), ("erase", false)] {
        let (place, (body, records)) = (Place::new(), report(DATE, ENDING));
        let (whole, cut) = (response("https://mirror.example/", HTML, &body), records.concat());
        let (first, second) = if is_whole_first { (whole, cut) } else { (cut, whole) };
        let target = place.rows(&["ls", &place.put("a.warc", first)])[0]["cid"].clone();
        place.run_with_input(&["access", action, text(&target)], b"yes\n").exits(0);
        let root = place.put("b.warc", [second, crawl("b.example", 1)].concat());
        let warc = exported(&place, &root);
        assert!(reveals(&warc, "b.example") && !reveals(&warc, ENDING), "{action} {is_whole_first}");
        assert_eq!(place.rows(&["ls", &root]).len(), 1, "{action} {is_whole_first}");
        let is_stored = place.packs().iter().any(|pack| reveals(&std::fs::read(pack).unwrap(), ENDING));
        assert_eq!(is_stored, action == "block", "{action} {is_whole_first}");
    }
}

#[test]
fn a_segment_in_a_closed_collection_is_joined_only_for_its_readers() {
    let (place, (body, records)) = (Place::new(), report(DATE, ENDING));
    let rule = place.json(&["access", "close", "vault", "--token", "reader"]);
    let cid = row(&place, &place.put("a.warc", records[..2].concat()))["cid"].clone();
    let rest = [&records[2][..], &crawl("b.example", 1)].concat();
    place.json(&["put", place.write("b.warc", rest), "--collection", "vault"]);
    let (serving, login) = (place.serve(&[]), format!("Bearer {}", text(&rule["tokens"][0]["token"])));
    let (cid, hash) = (text(&cid), sha256(body.as_bytes()));
    for (client, target, secret) in [
        (serving.reader(), format!("/web/20240301100000id_/{URL}"), ENDING),
        (serving.client(), format!("/api/v1/get/{cid}"), ENDING),
        (serving.client(), format!("/api/v1/verify/{cid}"), &*hash),
        (serving.client(), format!("/api/v1/find?sha256={hash}"), cid),
    ] {
        client.with("Authorization", &login).get(&target).is(200).has(secret);
        assert!(!client.get(&target).is(200).text().contains(secret), "{target}");
    }
}

#[test]
fn segments_from_another_crawler_are_read_but_not_vouched_for() {
    let (place, other, (body, records)) = (Place::new(), Place::new(), report(DATE, ENDING));
    let cid = row(&place, &place.put("a.warc", records[..2].concat()))["cid"].clone();
    let rest = other.put("b.warc", [&records[2][..], &crawl("b.example", 1)].concat());
    other.json(&["export", &rest, "--format", "car", "-o", "b.car"]);
    place.json(&["import", other.path("b.car").to_str().unwrap()]);
    assert_eq!(place.get(&cid), body.as_bytes());
    let verified = place.json(&["verify", text(&cid)]);
    assert_eq!(verified["joined"]["committed"], false);
    assert!(verified["warnings"].to_string().contains("its crawler has not committed"), "{verified}");
}

#[test]
fn listings_describe_the_whole_record() {
    let (place, body) = (Place::new(), page(ENDING, "Offers"));
    place.put("a.warc", segments(DATE, "", &http(200, HTML, body.as_bytes()), &[4, 60]).concat());
    let line = place.serve(&[]).reader().get(&format!("/web/cdx?url={URL}&output=json")).is(200);
    line.has("text/html").has("200").has(&sha256(body.as_bytes()));
}
