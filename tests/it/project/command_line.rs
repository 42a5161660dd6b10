//! What scripts and newcomers rely on: spellings, flags, exit codes, help and the samples.

use std::io::Read;
use std::process::Stdio;

use cid::multibase::Base;
use warchain_node::{Context, Put, maintenance, reading, storing};

use crate::support::archives::*;
use crate::support::command::{Ended, Place, in_project, text, through_json};

#[test]
fn a_cid_is_understood_in_every_spelling() {
    let place = Place::new();
    let input = crawl("a.example", 2);
    let stored = place.json(&["put", place.write("a.warc", &input)]);
    let cid: warchain_store::Cid = text(&stored["files"][0]["cid"]).parse().unwrap();
    let bases = [Base::Base58Btc, Base::Base32Upper, Base::Base36Lower, Base::Base16Lower, Base::Base64Url];
    let mut spellings = Vec::from(bases.map(|base| cid.to_string_of_base(base).unwrap()));
    let version_0 = warchain_store::Cid::new_v0(*cid.hash()).unwrap();
    spellings.extend([
        version_0.to_string(),
        format!("ipfs://{cid}"),
        format!("/ipfs/{version_0}"),
        format!(" {cid}\r\n"),
    ]);
    for spelling in spellings {
        assert_eq!(place.run(&["get", &spelling]).exits(0).stdout, input, "{spelling}");
    }
}

#[test]
fn exit_codes_tell_no_from_could_not_run() {
    let place = Place::new();
    let root = place.put("a.warc", response("https://a.example/", "Content-Type: image/png\r\n", "x"));
    let capture = place.rows(&["ls", &root])[0]["cid"].clone();
    let elsewhere = Place::new().put("a.warc", crawl("a.example", 1));
    for command in ["get", "ls", "verify"] {
        place.run(&[command, &elsewhere]).exits(1).says("not in this repository");
        place.run(&[command, "nonsense"]).exits(2).says("nonsense");
    }
    place.run(&["get", text(&capture), "--text"]).exits(1).says("image/png");
    place.run(&["get", &root]).exits(2).says("warchain ls");
    place.run(&["proof", &root, "-o", "proof"]).exits(2).says("warchain ls");
    place.run(&["ls", text(&capture)]).exits(2).says("not a crawl");
    place.run(&["get", text(&capture), "-o", "absent/body"]).exits(2).says("absent");
    assert!(place.run(&["get", &elsewhere, "-o", "body", "--json"]).exits(1).json()["error"].is_string());
}

#[test]
fn a_usage_error_is_json_where_json_is_asked_for() {
    let answer = Place::new().run(&["put", "a.warc", "--threads", "none", "--json"]).exits(2).json();
    assert!(text(&answer["error"]).starts_with("invalid value 'none'"), "{answer}");
}

#[test]
fn general_flags_stand_before_or_after_the_command() {
    let place = Place::new();
    let before = place.run(&["--repo", "other", "--json", "id"]).exits(0).json();
    assert_eq!(before, place.run(&["id", "--json", "--repo", "other"]).exits(0).json());
    assert!(!place.path("repo").exists());
    let mut by_default = place.command(&["id"]);
    Ended::of(
        by_default
            .env_remove("WARCHAIN_REPO")
            .env("XDG_DATA_HOME", place.path("data"))
            .env("HOME", place.path("data")),
    )
    .exits(0);
    assert!(
        walkdir::WalkDir::new(place.path("data"))
            .into_iter()
            .flatten()
            .any(|it| it.path().ends_with("warchain/packs"))
    );
}

#[test]
fn a_repository_of_a_later_version_is_refused() {
    let place = Place::new();
    place.json(&["id"]);
    place.write("repo/format", "warchain-repository 3\n");
    place.run(&["stats"]).exits(2).says("upgrade warchain");
    place.write("repo/format", "warchain-repository 2\n");
    place.write("repo/key.json", r#"{"version": 2, "other": "fields"}"#);
    place.run(&["id"]).exits(2).says("upgrade warchain");
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 1500));
    let mut listing =
        place.command(&["ls", &root]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    listing.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(Ended::from(listing.wait_with_output().unwrap()).exits(0).stderr, "");
}

#[test]
fn the_samples_put_and_verify() {
    let place = Place::new();
    for name in ["examples/sample.warc", "examples/sample-later.warc"] {
        let stored = place.json(&["put", in_project(name).to_str().unwrap()]);
        assert!(stored["captures"] == 4 && stored["warnings"].as_array().unwrap().is_empty(), "{stored}");
        assert_eq!(place.json(&["verify", text(&stored["root"])])["revisits_without_original"], 0);
    }
}

#[test]
fn requests_and_reports_survive_serialisation() {
    let place = Place::new();
    let context = Context::new(place.path("repo"));
    let put = through_json(Put::new([in_project("examples/sample.warc")]));
    let (stored, mut last) = (through_json(storing::put(&context, &put).unwrap()), None);
    let keep = |capture| {
        last = Some(through_json(capture));
        Ok(())
    };
    reading::list(&context, &stored.root, keep).unwrap();
    let last = last.unwrap();
    for cid in [stored.root, last.cid] {
        through_json(reading::verify_or_fetch(&context, &cid.to_string(), Some(stored.chain)).unwrap());
    }
    let got = through_json(reading::get(&context, &last.cid, &mut Vec::new()).unwrap());
    assert_eq!(Some(got.sha256), last.body_sha256);
    assert!(through_json(maintenance::check(&context).unwrap()).clean);
    assert_eq!(through_json(maintenance::stats(&context).unwrap()).captures, 4);
}

#[test]
fn a_newcomers_slip_is_answered_with_the_next_step() {
    let place = Place::new();
    let root = place.put("a.warc", crawl("a.example", 1));
    let capture = text(&place.rows(&["ls", &root])[0]["cid"]).to_owned();
    place.json(&["proof", &capture, "-o", "page.proof"]);
    const ANY_PORT: &str = "/ip4/127.0.0.1/tcp/0";
    let listen = || std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (taken, closed) = (listen(), listen().local_addr().unwrap().port());
    let absent_peer =
        format!("/ip4/127.0.0.1/tcp/{closed}/p2p/{}", text(&Place::new().json(&["id"])["peer"]));
    for (arguments, step) in [
        (&["verify", "page.proof"][..], "--proof page.proof"),
        (&["put", "https://a.example/a.warc"], "warchain put -"),
        (&["import", "a.warc"], "`warchain put`"),
        (&["diff", &root, &root], "`warchain compare`"),
        (&["compare", &capture, &capture], "`warchain diff`"),
        (&["seen", "urls.txt"], "< FILE"),
        (&["join", "page.proof"], "chain genesis"),
        (&["ls", "marc"], "`warchain collection ls`"),
        (&["crawl", "page.proof"], "xargs"),
        (&["compare", &root, &root, "-o", "report.PDF"], ".html"),
        (&["pin", "add", "news", "--peer", &absent_peer], "name publish"),
        (&["serve", "--listen", ANY_PORT, "--http", "http://127.0.0.1:0"], "a host and a port"),
        (
            &["serve", "--listen", ANY_PORT, "--http", &taken.local_addr().unwrap().to_string()],
            "choose another",
        ),
        (&["site", "snapshot", "--db", "sqlite:a.warc"], "a.warc is not an SQLite file"),
        (
            &["site", "snapshot", "--db-file", place.write("env", "URL=sqlite:a.db\n")],
            "env must have one line",
        ),
        (&["site", "snapshot", "--db-file", place.write("latin", b"\xe9")], "save it as UTF-8"),
        (&["site", "snapshot", "--db", &format!("postgres://u@127.0.0.1:{closed}/a")], "the server runs"),
        (&["site", "snapshot", "--db", "mysql://u@localhost/a?socket=absent"], "path of the socket"),
    ] {
        place.run(arguments).exits(2).says(step);
    }
    place
        .run(&["verify", "--proof", "page.proof", "--checkpoint", "page.proof"])
        .exits(1)
        .says("dag-cbor: expected checkpoint");
    place.run(&["get", "https://a.example/absent"]).exits(1).says("`warchain search`");
    place.run(&["check", "--repo", "typo"]).exits(2).says("there is no repository at typo");
    place.run(&["access", "block", "a.example/", "--repo", "slip"]).exits(0).says("no repository at slip");
    place.run(&["check", "--repo", "slip"]).exits(0).says("slip has no packs");
    place.run(&["put", "a.warc", "--repo", "other"]).exits(0).says("note: the repository at other is new");
    assert_eq!(place.run(&["check", "--repo", "other"]).exits(0).stderr, "");
    place.write("www/index.php", "");
    place.run(&["id", "--repo", "www"]).exits(0).says("www has other files");
}

#[test]
fn debug_events_are_shown_only_when_asked_for() {
    let (place, sample) = (Place::new(), in_project("examples/sample.warc"));
    let put =
        |flags: &[&str]| place.run(&[flags, &["put", sample.to_str().unwrap()]].concat()).exits(0).stderr;
    assert!(put(&["-v"]).contains("stored a crawl"));
    assert!(!put(&[]).contains("stored a crawl"));
}
