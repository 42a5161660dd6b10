//! Beside pywb, on the same WARCs. docs/reference/replay.md explains each difference that is allowed here.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::*;
use crate::ingest::other_tools::tool;
use crate::support::command::{shared, text};
use crate::support::server::{Running, wait_until};

const WARCS: [&str; 6] = [
    "pywb/iana.warc.gz",
    "pywb/dupes.warc.gz",
    "pywb/example2.warc.gz",
    "pywb/example-wget-1-14.warc.gz",
    "warc2zim/http-return-codes.warc.gz",
    "js-wacz/lil-projects.warc.gz",
];
const SHARED_FIELDS: &str = "urlkey,timestamp,url,mime,status,digest";

/// Some records have their SHA-1 in hex, and one has the status 0.
fn as_we_write(line: &str) -> String {
    let line = line.replace(" \"status\": \"0\",", "").replace(" unk 0 ", " unk - ");
    let last = line.trim_end_matches(['"', '}']).rsplit(['"', ' ']).next().unwrap();
    match hex::decode(last) {
        Ok(sha1) if sha1.len() == 20 => line.replace(last, &data_encoding::BASE32.encode(&sha1)),
        _ => line,
    }
}

/// A WACZ keeps its own index.
fn with_pywb(place: &Place, files: &[&str]) -> (Running, Client) {
    tool(place, "wb-manager", &["init", "web"]).exits(0);
    for file in files {
        let unpack = if file.ends_with(".wacz") { &["--unpack-wacz"][..] } else { &[] };
        tool(place, "wb-manager", &[&["add", "web", *file][..], unpack].concat()).exits(0);
    }
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("wayback");
    command.args(["-b", "127.0.0.1", "-p", &address.port().to_string()]).current_dir(place.path(""));
    let running = Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("pywb listens", || TcpStream::connect(address).is_ok());
    (running, Client::of(&format!("http://{address}")))
}

/// Captures of one key and second come in an order that neither program defines.
fn lines(client: &Client, query: &str) -> Vec<String> {
    let mut lines =
        Vec::from_iter(client.get(&format!("/web/cdx?{query}")).is(200).text().lines().map(str::to_owned));
    let start =
        |line: &str| Vec::from_iter(line.split(' ').take(if line.starts_with('{') { 4 } else { 2 })).concat();
    lines.chunk_by_mut(|a, b| start(a) == start(b)).for_each(<[_]>::sort);
    lines
}

#[test]
#[ignore = "needs pywb and WARCHAIN_SHARED"]
fn the_cdx_api_agrees_with_pywb() {
    let (place, paths) =
        (Place::new(), WARCS.map(|name| shared(&format!("warcs/{name}")).display().to_string()));
    let paths = Vec::from_iter(paths.iter().map(String::as_str));
    place.json(&[&["put"], &paths[..]].concat());
    let ((_pywb, theirs), serving) = (with_pywb(&place, &paths), place.serve(&[]));
    let (ours, css) = (serving.reader(), "url=http://www.iana.org/_css/2013.1/screen.css");
    let mut queries = Vec::from_iter(
        [
            "url=iana.org",
            "url=HTTPS://WWW.IANA.ORG/About/",
            "url=example.com",
            "url=example.com?example=1",
            "url=iana.org/domains*",
            "url=iana.org/domains/*",
            "url=iana.org/_img/&matchType=prefix",
            "url=iana.org/x&matchType=host",
            "url=*.iana.org",
            "url=org&matchType=domain",
            "url=*.com",
            "url=*.edu",
            "url=iana.org/*&limit=7",
            "url=iana.org/*&sort=reverse&limit=5",
            "url=iana.org/*&filter=mime:css",
            "url=iana.org/*&filter==status:302",
            "url=iana.org/*&filter=!=statuscode:200&filter=!mime:revisit",
            "url=iana.org/*&filter=~url:.*%5C.(svg|png)$",
            "url=iana.org/*&filter=!~urlkey:.*/_",
            "url=iana.org/*&filter=root/db",
        ]
        .map(String::from),
    );
    let of_one_url = [
        "from=2014&to=201401262008",
        "from=20140127",
        "to=20140126200700",
        "closest=20140126200826",
        "closest=2013&limit=3",
        "closest=20140126&sort=closest&limit=2",
        "sort=reverse",
        "reverse=true&limit=2",
        "collapseTime=12",
    ];
    queries.extend(of_one_url.map(|options| format!("{css}&{options}")));
    let mut compared = 0;
    for query in queries {
        for output in ["json", "text", "cdxj"] {
            // Wget's own logs declare no digest, so each program makes its own.
            let query = format!("{query}&filter=!url:metadata:&output={output}&fl={SHARED_FIELDS}");
            let expected = Vec::from_iter(lines(&theirs, &query).iter().map(|line| as_we_write(line)));
            assert_eq!(lines(&ours, &query), expected, "{query}");
            compared += expected.len();
        }
    }
    let logs = "url=*.gnu.org&fl=urlkey,timestamp,url,mime,status";
    assert_eq!((lines(&ours, logs), 3), (lines(&theirs, logs), lines(&theirs, logs).len()));
    assert!(compared > 2000, "{compared}");
    assert!([&ours, &theirs].iter().all(|client| lines(client, "url=absent.example").is_empty()));
}

#[test]
#[ignore = "needs pywb and WARCHAIN_SHARED"]
fn a_post_is_listed_under_its_own_url_and_not_under_one_made_of_its_body() {
    let (place, warc) =
        (Place::new(), shared("warcs/cdxj-indexer/post-test-more.warc").display().to_string());
    place.json(&["put", &warc]);
    let ((_pywb, theirs), serving) = (with_pywb(&place, &[&warc]), place.serve(&[]));
    let listed = |client: &Client| {
        let lines = lines(client, "url=*.org&output=json&fl=timestamp,url,method,digest,urlkey");
        let mut rows = Vec::from_iter(lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let keys = Vec::from_iter(rows.iter_mut().map(|row| row["urlkey"].take()));
        rows.sort_by_key(Value::to_string);
        (rows, keys.iter().filter(|key| text(key).contains("__wb_method=post")).count())
    };
    let (ours, theirs) = (listed(&serving.reader()), listed(&theirs));
    assert_eq!((&ours.0, ours.1, theirs.1), (&theirs.0, 0, 3));
}

#[test]
#[ignore = "needs pywb and WARCHAIN_SHARED"]
fn lookup_reads_pywb_as_an_ordinary_memento_archive() {
    let place = Place::new();
    let (_pywb, pywb) = with_pywb(&place, &[shared("warcs/pywb/iana.warc.gz").to_str().unwrap()]);
    let archive = format!("http://{}/web/timemap/link/", pywb.authority);
    let url = "http://www.iana.org/_css/2013.1/screen.css";
    let looked =
        place.json(&["lookup", url, "--at", "20140126200815", "--archive", &archive, "--timeout", "100"]);
    assert_eq!(
        (text(&looked["memento"]["time"]), &looked["archives"][0]["mementos"]),
        ("2014-01-26T20:08:16Z", &16.into())
    );
}

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const API: &str = "https://a.example/api?v=1";

/// Bodies that pywb and cdxj-indexer both give one key, with their types.
fn usual_bodies() -> Vec<(&'static str, Vec<u8>)> {
    let parts = |word: &str, file: &[u8]| {
        let start = format!(
            "--cut\r\nContent-Disposition: form-data; name=\"q;1\"\r\n\r\n{word} é+&\r\nline\r\n\
             --cut\r\nContent-Disposition: form-data; name=\"empty\"\r\n\r\n\r\n\
             --cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n"
        );
        ("multipart/form-data; boundary=cut", [start.as_bytes(), file, b"\r\n--cut--\r\n"].concat())
    };
    let many = Vec::from_iter((0..900).map(|number| format!("{{\"z\": \"é {number}\", \"a\": {number}}}")));
    vec![
        (FORM, "q=ferry".into()),
        (FORM, "q=pier".into()),
        (
            "application/x-www-form-urlencoded; charset=UTF-8",
            "z=a+b%2Bc&a=%C3%A9%26x%2541&bad=%E9&end=%23top".into(),
        ),
        (FORM, b"q=\xe9t\xe9".into()),
        (FORM, format!("long={}", "é%C3%A8".repeat(3000)).into()),
        (
            JSON,
            r#"{"z": 1, "a": {"z": "two & 2", "list": [3, [4], {"z": true}]}, "": 5, "b": 6, "b": 7}"#.into(),
        ),
        (JSON, r#"{"n": [52.520006599999995, -0.5, 1e-7, 0.0001, 123456789012345678901234567890]}"#.into()),
        (JSON, format!("[{}]", many.join(",")).into()),
        (JSON, "{broken".into()),
        ("text/plain;charset=UTF-8", r#"{"text": "\u00e9\n"}"#.into()),
        ("text/plain", "only words".into()),
        parts("ferry", b"\x00\xff\r\n--cu"),
        parts("pier", &noise(1, 5000)),
        ("multipart/form-data", "no boundary".into()),
        ("application/octet-stream", noise(2, 20)),
        ("application/x-protobuf", noise(3, 9000)),
    ]
}

/// cdxj-indexer writes these values as Python does, and pywb and ReplayWeb.page as JavaScript does.
fn disputed_body() -> (&'static str, Vec<u8>) {
    (JSON, r#"{"nothing": null, "whole": [2.0, 1e21, -0.0]}"#.into())
}

/// Each body is answered with its number, a second after the one before.
fn posts(bodies: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let exchange = |(number, (content_type, body)): (usize, &(&str, Vec<u8>))| {
        let date = format!("2024-03-01T10:00:{number:02}Z");
        let response =
            answer(API, &date, "", 200, "Content-Type: text/plain\r\n", format!("{number}").as_bytes());
        let head = String::from_utf8_lossy(&response).into_owned();
        let id = head.lines().find_map(|line| line.strip_prefix("WARC-Record-ID: ")).unwrap();
        let fields =
            format!("WARC-Concurrent-To: {id}\r\nContent-Type: application/http; msgtype=request\r\n");
        let head = format!(
            "POST /api?v=1 HTTP/1.1\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        [response, record("request", API, &date, &fields, &[head.as_bytes(), body].concat())].concat()
    };
    bodies.iter().enumerate().flat_map(exchange).collect()
}

#[test]
#[ignore = "needs pywb, cdxj-indexer and WARCHAIN_SHARED"]
fn exported_posts_have_the_keys_that_pywb_and_cdxj_indexer_give_them() {
    // A request of the public file that was sent in chunks. The two programs disagree about it.
    const CHUNKED_AT: &str = "20200810055049";
    let (pywb, indexer) =
        (&["cdx-indexer", "--postappend", "--cdxj"][..], &["cdxj-indexer", "--post-append"][..]);
    let public = |name: &str| std::fs::read(shared(&format!("warcs/{name}"))).unwrap();
    for (warc, programs) in [
        (posts(&usual_bodies()), &[pywb, indexer][..]),
        (posts(&[disputed_body()]), &[pywb][..]),
        (public("cdxj-indexer/post-test-more.warc"), &[pywb, indexer][..]),
    ] {
        let place = Place::new();
        let root = place.put("a.warc", warc);
        let keys = |index: String| {
            let keys = index.lines().map(|line| line.split_once(" {").unwrap().0.to_owned());
            std::collections::BTreeSet::from_iter(keys.filter(|key| !key.ends_with(CHUNKED_AT)))
        };
        let ours = keys(place.run(&["export", &root, "--format", "cdxj", "-o", "-"]).exits(0).text());
        assert!(!ours.is_empty() && ours.iter().all(|key| key.contains("__wb_method=post")), "{ours:?}");
        for program in programs {
            let theirs = tool(&place, program[0], &[&program[1..], &["a.warc"]].concat()).exits(0).text();
            assert_eq!(ours, keys(theirs), "{program:?}");
        }
    }
}

#[test]
#[ignore = "needs pywb"]
fn pywb_replays_an_exported_wacz_with_its_posts_and_session_ids() {
    let (place, mut bodies) = (Place::new(), usual_bodies());
    bodies.push(disputed_body());
    let (captured, other) = ("0123456789abcdef".repeat(2), "fedcba9876543210".repeat(2));
    let forms = [
        "/boats.php?port=1&PHPSESSID={}",
        "/forum?sid={}&topic=2",
        "/quay.do?jsessionid={}",
        "/tides.cfm?CFID=17&CFTOKEN={}",
        "/twice%2520escaped",
    ];
    let url = |form: &str, id: &str| format!("https://a.example{}", form.replace("{}", id));
    let pages = forms.map(|form| response(&url(form, &captured), "Content-Type: text/plain\r\n", form));
    let (upload, words) = ("https://a.example/upload", ["ferry", "canoe"]);
    let in_chunks = words.map(|word| {
        let head = format!("Content-Type: {FORM}\r\nTransfer-Encoding: chunked\r\n");
        let sent = request(upload, DATE, "POST", &head, &format!("2\r\nq=\r\n5\r\n{word}\r\n0\r\n\r\n"));
        [sent, response(upload, "Content-Type: text/plain\r\n", word)].concat()
    });
    let root = place.put("a.warc", [posts(&bodies), pages.concat(), in_chunks.concat()].concat());
    place.json(&["export", &root, "--format", "wacz", "-o", "out.wacz"]);
    let (_pywb, pywb) = with_pywb(&place, &["out.wacz"]);
    for (form, id) in forms.into_iter().flat_map(|form| [(form, &captured), (form, &other)]) {
        assert_eq!(pywb.get(&format!("/web/{STAMP}id_/{}", url(form, id))).is(200).text(), form);
    }
    for word in words {
        let (target, body) = (format!("/web/{STAMP}id_/{upload}"), format!("q={word}"));
        assert_eq!(pywb.with("Content-Type", FORM).post(&target, body).is(200).text(), word);
    }
    for (number, (content_type, body)) in bodies.iter().enumerate() {
        let replayed = pywb.with("Content-Type", content_type).post(&format!("/web/{STAMP}id_/{API}"), body);
        assert_eq!(replayed.is(200).text(), number.to_string(), "{content_type}");
    }
}
