//! Bodies that broke off, odd status lines and crawlers' own records, in every command that reads them.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::archives::*;
use crate::support::command::{Place, sha256, shared, text};

const LATER: &str = "2024-06-01T10:00:00Z";
const GZIP: &str = "Content-Encoding: gzip\r\n";
const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";

/// A page that is long enough for a cut to fall in its article.
fn story(cost: &str) -> Vec<u8> {
    let sentence = |number: u64| {
        let name = hex::encode(noise(number, 12));
        format!("Councillor {name} spoke on the plan for {number} minutes, and then took questions.</p><p>")
    };
    let speeches = String::from_iter((1..60).map(sentence));
    page(&format!("The work on the bridge will cost {cost} million.</p><p>{speeches}That was all."), "Offers")
        .into()
}

fn start_of(bytes: &[u8]) -> Vec<u8> {
    bytes[..bytes.len() * 2 / 3].to_vec()
}

fn in_chunks(bytes: &[u8]) -> Vec<u8> {
    let chunk = |it: &[u8]| [format!("{:x}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat();
    bytes.chunks(700).chain([&[][..]]).flat_map(chunk).collect()
}

fn length(bytes: &[u8]) -> String {
    format!("Content-Length: {}\r\n", bytes.len())
}

/// `body` cut off in each way that it can travel: the headers, and the payload.
fn cuts_of(body: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(body).unwrap();
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    body.chunks(500).for_each(|part| zstd.write_all(part).and_then(|()| zstd.flush()).unwrap());
    // Brotli's form for bytes that are not compressed: a window, a length, and an empty last block.
    let header = ((body.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    let brotli = [&header[..3], body, &[3]].concat();
    let packed = gzip(body);
    [
        (length(body), body.to_vec()),
        (CHUNKED.into(), in_chunks(body)),
        (CHUNKED.into(), [format!("{:x}\r\n", body.len()).as_bytes(), body].concat()),
        (format!("{GZIP}{}", length(&packed)), packed.clone()),
        (GZIP.into(), packed.clone()),
        (format!("{GZIP}{CHUNKED}"), in_chunks(&packed)),
        ("Content-Encoding: deflate\r\n".into(), deflated.finish().unwrap()),
        ("Content-Encoding: zstd\r\n".into(), zstd.finish().unwrap()),
        ("Content-Encoding: br\r\n".into(), brotli),
    ]
    .map(|(headers, payload)| (headers, start_of(&payload)))
    .into()
}

fn url(number: usize) -> String {
    format!("https://a.example/{number:02}")
}

/// Puts each answer under a URL of its own.
fn put_all(place: &Place, date: &str, media_type: &str, answers: &[(String, Vec<u8>)]) -> String {
    let one = |(number, (headers, payload)): (usize, &(String, Vec<u8>))| {
        answer(&url(number), date, "", 200, &format!("Content-Type: {media_type}\r\n{headers}"), payload)
    };
    place.put("a.warc", Vec::from_iter(answers.iter().enumerate().flat_map(one)))
}

fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn verdicts(place: &Place, arguments: &[&str]) -> Vec<Value> {
    column(&place.rows(&[&["compare", "--list"], arguments].concat()), "verdict")
}

#[test]
fn a_body_that_broke_off_is_no_edit_unless_what_there_is_shows_one() {
    let count = cuts_of(b"any").len();
    for (media_type, start) in [("text/html", ""), ("text/plain", ""), ("application/pdf", "%PDF-1.7\n")] {
        let file = |cost| [start.as_bytes(), &story(cost)].concat();
        let (place, whole) = (Place::new(), file("4.2"));
        let before = put_all(&place, DATE, media_type, &vec![(length(&whole), whole.clone()); count]);
        let cut = put_all(&place, LATER, media_type, &cuts_of(&whole));
        for arguments in [&[&*before, &cut][..], &[&cut, &before], &[&before, &cut, "--ledger"]] {
            assert_eq!(verdicts(&place, arguments), vec!["unknown"; count], "{media_type} {arguments:?}");
        }
        let history = place.json(&["history", &url(3)]);
        assert_eq!((&history["versions"], text(&history["captures"][1]["verdict"])), (&json!(1), "unknown"));
        let edited = put_all(&place, LATER, media_type, &cuts_of(&file("6.9")));
        assert_eq!(verdicts(&place, &[&before, &edited]), vec!["edited"; count], "{media_type}");
    }
}

#[test]
fn what_there_is_of_a_body_is_read_decoded_and_its_proof_still_holds() {
    let (place, whole) = (Place::new(), story("4.2"));
    let root = put_all(&place, DATE, "text/html", &cuts_of(&whole));
    place.run(&["put", "a.warc"]).exits(0).says("breaks off before its end");
    let serving = place.serve(&[]);
    for row in place.rows(&["ls", &root]) {
        let (cid, body) = (text(&row["cid"]), place.get(&row["cid"]));
        assert!(body.len() > 1000 && whole.starts_with(&body), "{row}");
        assert_eq!((&row["truncated"], &row["body_sha256"]), (&json!(true), &json!(sha256(&body))));
        assert!(place.run(&["get", cid, "--text"]).exits(0).text().contains("will cost 4.2 million"));
        let replayed = serving.reader().get(&format!("/web/20240301100000id_/{}", text(&row["url"]))).is(200);
        assert_eq!((&replayed.body, replayed.header("warchain-truncated")), (&body, "true"));

        let verified = place.json(&["verify", cid]);
        assert_eq!(verified["truncated"], true);
        place.json(&["proof", cid, "-o", "proof"]);
        place.json(&["get", cid, "--committed", "-o", "body"]);
        place.json(&["verify", "--proof", "proof", "--chain", text(&verified["chain"]), "--file", "body"]);
        assert_eq!(
            serving.client().get(&format!("/api/v1/get/{cid}?committed=true")).body,
            place.read("body")
        );
    }
}

#[test]
fn a_whole_body_under_misleading_headers_is_not_called_cut() {
    let (place, whole) = (Place::new(), story("4.2"));
    let shortened = String::from_utf8(whole.clone()).unwrap().replace("That was all.", "").into_bytes();
    let answers = [
        // Crawlers store decoded bodies under the headers that came with them.
        (format!("{GZIP}{}", length(&gzip(&whole))), whole.clone()),
        (CHUNKED.into(), whole.clone()),
        ("Content-Encoding: br\r\n".into(), whole.clone()),
        (CHUNKED.into(), in_chunks(&whole)),
        (length(&whole), shortened),
    ];
    let before = put_all(&place, DATE, "text/html", &vec![(String::new(), whole.clone()); answers.len()]);
    let after = put_all(&place, LATER, "text/html", &answers);
    assert_eq!(column(&place.rows(&["ls", &after]), "truncated"), [false; 5]);
    assert_eq!(
        verdicts(&place, &[&before, &after]),
        ["identical", "identical", "identical", "identical", "edited"]
    );

    let head = [request(&url(0), DATE, "HEAD", "", ""), response(&url(0), &length(&whole), "")];
    let unmodified = answer(&url(1), DATE, "", 304, &length(&whole), b"");
    let numbers = response(&url(2), &format!("Content-Type: text/csv\r\n{CHUNKED}"), "9999\r\n".repeat(200));
    let root = place.put("b.warc", [head.concat(), unmodified, numbers].concat());
    assert_eq!(column(&place.rows(&["ls", &root]), "truncated"), [false; 3]);
}

#[test]
fn a_page_that_stops_early_with_nothing_to_mark_its_end_is_no_edit() {
    let (place, whole) = (Place::new(), story("4.2"));
    let before = put_all(&place, DATE, "text/html", &[(String::new(), whole.clone())]);
    let after = put_all(&place, LATER, "text/html", &[(String::new(), start_of(&whole))]);
    assert_eq!(verdicts(&place, &[&before, &after]), ["unknown"]);
}

#[test]
fn a_cut_that_nothing_marks_is_no_edit_though_the_markup_differs() {
    let place = Place::new();
    let marked = |cost, token: &str, end: &str| {
        let html = String::from_utf8(story(cost)).unwrap().replace("</body></html>", end);
        html.replace("<head>", &format!("<head><meta name=csrf content={token}>")).into_bytes()
    };
    for end in ["</body></html>", ""] {
        let (whole, again) = (marked("4.2", "a", end), marked("4.2", "b", end));
        let cut = again[..memchr::memmem::rfind(&again, b"took questions").unwrap()].to_vec();
        let padded = marked("4.2", &"c".repeat(9000), end);
        let answers = [
            (String::new(), cut.clone()),
            (format!("X-Crawler-{}{}", length(&again), length(&cut)), cut),
            (String::new(), padded[..memchr::memmem::rfind(&padded, b"took questions").unwrap()].to_vec()),
            (String::new(), start_of(&marked("6.9", "b", end))),
        ];
        let before = put_all(&place, DATE, "text/html", &vec![(String::new(), whole); answers.len()]);
        let after = put_all(&place, LATER, "text/html", &answers);
        for pair in [[&*before, &after], [&after, &before]] {
            assert_eq!(verdicts(&place, &pair), ["unknown", "unknown", "unknown", "edited"], "{end}");
        }
    }
}

#[test]
fn a_response_that_broke_off_in_its_head_is_no_edit() {
    let (place, head) = (Place::new(), "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nServer: a\r\n");
    let cuts = [0, 3, 7, 11, 15, 17, 33, 38, head.len()];
    let before = put_all(&place, DATE, "text/html", &vec![(String::new(), story("4.2")); cuts.len()]);
    let cut =
        |(number, &at): (usize, &usize)| record("response", &url(number), LATER, "", &head.as_bytes()[..at]);
    let after = place.put("b.warc", Vec::from_iter(cuts.iter().enumerate().flat_map(cut)));
    assert_eq!(column(&place.rows(&["ls", &after]), "truncated"), [true; 9]);
    for arguments in [&[&*before, &after][..], &[&before, &after, "--ledger"]] {
        assert_eq!(verdicts(&place, arguments), ["unknown"; 9], "{arguments:?}");
    }
    let emptied = put_all(&place, LATER, "text/html", &[(String::new(), Vec::new())]);
    assert_eq!(column(&place.rows(&["ls", &emptied]), "truncated"), [false]);
}

#[test]
fn a_status_given_as_a_field_or_after_any_word_is_read_as_a_head() {
    let (place, body) = (Place::new(), story("4.2"));
    let lines = ["Status: 200 OK", "status:404", "Server: a\r\nStatus: 410 Gone", "null 200 OK"];
    let records = lines.iter().enumerate().flat_map(|(number, line)| odd(number, line, "", &body));
    let rows = place.rows(&["ls", &place.put("a.warc", Vec::from_iter(records))]);
    assert_eq!(column(&rows, "status"), [200, 404, 410, 200]);
    assert!(rows.iter().all(|row| place.get(&row["cid"]) == body));
    let prose = record("response", &url(9), DATE, "", b"Status: 200 of them left\n\nBy ferry.\n");
    assert!(place.rows(&["ls", &place.put("c.warc", prose)])[0]["status"].is_null());
}

#[test]
fn damaged_gzip_is_no_edit_and_is_replayed_as_gzip() {
    let (place, whole) = (Place::new(), story("4.2"));
    let mut damaged = gzip(&whole);
    damaged[10..40].fill(0xff);
    let before = put_all(&place, DATE, "text/html", &[(String::new(), whole)]);
    let after = put_all(&place, LATER, "text/html", &[(GZIP.into(), damaged.clone())]);
    assert_eq!(verdicts(&place, &[&before, &after]), ["unknown"]);
    let serving = place.serve(&[]);
    let replayed = serving.reader().get(&format!("/web/20240601100000/{}", url(0))).is(200);
    assert_eq!((replayed.header("content-encoding"), &replayed.body), ("gzip", &damaged));
}

#[test]
fn a_revisit_is_cut_short_only_if_its_original_is() {
    let place = Place::new();
    let pair = |number, fields: &str, body: &[u8]| {
        let original =
            answer(&url(number), DATE, &format!("{fields}{}", payload_digest(body)), 200, HTML, body);
        let again = String::from_utf8(revisit(&url(number), LATER, body)).unwrap();
        [original, again.replacen("WARC-Date:", "WARC-Truncated: length\r\nWARC-Date:", 1).into()].concat()
    };
    let root =
        place.put("a.warc", [pair(0, "", b"whole"), pair(1, "WARC-Truncated: time\r\n", b"cu")].concat());
    let rows = place.rows(&["ls", &root]);
    assert_eq!(column(&rows, "truncated"), [false, false, true, true]);
    for row in &rows {
        let verified = place.json(&["verify", text(&row["cid"])]);
        place.json(&["proof", text(&row["cid"]), "-o", "proof"]);
        let alone = place.json(&["verify", "--proof", "proof", "--chain", text(&verified["chain"])]);
        assert_eq!([&verified["truncated"], &alone["truncated"]], [&row["truncated"]; 2]);
    }
}

fn odd(number: usize, line: &str, headers: &str, payload: &[u8]) -> Vec<u8> {
    let block = [format!("{line}\r\n{HTML}{headers}\r\n").as_bytes(), payload].concat();
    record("response", &url(number), LATER, "Content-Type: application/http; msgtype=response\r\n", &block)
}

#[test]
fn an_odd_status_line_is_read_as_a_head_and_the_cid_stays() {
    let (place, body) = (Place::new(), story("4.2"));
    let before = put_all(&place, DATE, "text/html", &vec![(String::new(), body.clone()); 6]);
    let records = [
        odd(0, "HTTP 200 OK", "", &body),
        odd(1, "ICY 200 OK", "", &body),
        odd(2, "200 OK", "", &body),
        odd(3, "HTTP 200", &format!("{GZIP}{CHUNKED}"), &in_chunks(&gzip(&body))),
        odd(4, "HTTP/1.1 100 Continue\r\n\r\nHTTP 200 OK", "", &body),
        odd(5, "HTTP 404 Not Found", "", &body),
    ];
    let after = place.put("b.warc", records.concat());
    let (rows, serving) = (place.rows(&["ls", &after]), place.serve(&[]));
    assert_eq!(column(&rows, "status"), [200, 200, 200, 200, 200, 404]);
    let fixed = place.rows(&["ls", &place.put("d.warc", odd(8, "HTTP 200 OK", "", b"fixed"))]);
    assert_eq!(fixed[0]["cid"], "bafyreibbdb3b3ehbkp4bikmmssk4k46a4hx3rxfi6fzjpz6ybonxqit5tq");
    for row in &rows {
        assert_eq!((text(&row["media_type"]), &place.get(&row["cid"])), ("text/html", &body));
        let replayed = serving.reader().get(&format!("/web/20240601100000id_/{}", text(&row["url"])));
        assert_eq!((&json!(replayed.status), &replayed.body), (&row["status"], &body));
    }
    assert_eq!(verdicts(&place, &[&before, &after]), [&["identical"; 5][..], &["gone"]].concat());
    assert_eq!(place.json(&["verify", &after])["captures"], 6);
    let (cid, chain) = (text(&rows[0]["cid"]), place.json(&["verify", &after])["chain"].clone());
    place.json(&["proof", cid, "-o", "proof"]);
    place.run(&["get", cid, "-o", "body"]).exits(0).says("get --committed");
    let refusal =
        place.run(&["verify", "--proof", "proof", "--chain", text(&chain), "--file", "body", "--json"]);
    assert!(text(&refusal.exits(1).json()["reason"]).contains("get --committed"));
    let index = place.run(&["export", &after, "--format", "cdxj", "-o", "-"]).exits(0).text();
    assert_eq!(index.matches(r#""mime":"text/html","status":"200""#).count(), 5, "{index}");

    // An answer with no head at all may begin with a number.
    let headless = record("response", &url(9), DATE, "", b"404 ways to cross a river\n\nBy ferry.\n");
    let row = &place.rows(&["ls", &place.put("c.warc", headless)])[0];
    assert!(row["status"].is_null() && place.get(&row["cid"]).starts_with(b"404 ways"));
}

#[test]
fn a_crawlers_own_records_are_never_edited_articles() {
    let place = Place::new();
    let [before, after] = [(DATE, "20240301100000"), (LATER, "20240601100000")].map(|(date, stamp)| {
        let block = format!("{stamp}\na.example. 300 IN A 192.0.2.1\n");
        let own = |kind, url, media_type| {
            record(kind, url, date, &format!("Content-Type: {media_type}\r\n"), block.as_bytes())
        };
        let records = [
            own("response", "dns:a.example", "text/dns"),
            own("resource", "metadata://gnu.org/software/wget/warc/wget.log", "text/plain"),
            own("resource", "urn:pageinfo:https://a.example/", "application/json"),
            own("resource", "ftp://a.example/zone.txt", "text/plain"),
        ];
        place.put("a.warc", records.concat())
    });
    let edited = place.rows(&["compare", &before, &after, "--only", "edited"]);
    assert_eq!(column(&edited, "url"), ["ftp://a.example/zone.txt"]);
    assert_eq!(place.json(&["compare", &before, &after, "--ledger"])["counts"]["edited"], 1);
    assert_eq!(place.json(&["history", "dns:a.example"])["captures"][1]["verdict"], "furniture");
}

#[test]
#[ignore = "needs the shared corpus in WARCHAIN_SHARED"]
fn the_name_lookups_of_two_heritrix_crawls_are_boilerplate() {
    let place = Place::new();
    let [before, after] = ["20140325121225068", "20140325122341434"].map(|time| {
        let path = shared(&format!("warcs/ukwa/BL-{time}-00000-32090~opera~8443.warc.gz"));
        text(&place.json(&["put", path.to_str().unwrap()])["root"]).to_owned()
    });
    let mut rows = place.rows(&["compare", &before, &after, "--list"]);
    rows.retain(|row| text(&row["url"]).starts_with("dns:"));
    assert!(!rows.is_empty() && rows.iter().all(|row| row["verdict"] == "furniture"), "{rows:?}");
}
