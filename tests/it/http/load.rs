//! Clients that are slow, idle or gone must cost the others nothing. `tests/bench/load.py` times this.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;

use crate::support::archives::*;
use crate::support::client::{Answer, Client};
use crate::support::command::Place;
use crate::support::server::{SERVE, Serving, wait_until};

const PAGE: &str = "https://a.example/";
const FILM: &str = "https://a.example/film";
const EXPORT: &str = "/api/v1/export/news?format=wacz";

/// A small crawl whose WACZ takes many minutes, since each revisit has a long page read for its title.
fn with_endless_export() -> Place {
    let (place, page) = (Place::new(), "<p>Words <b>and</b> words.</p>".repeat(30_000));
    let mut warc = response(PAGE, HTML, &page);
    let (date, placeholder) = ("2024-04-01T00:00:00Z", "2024-04-01T##:##:##Z");
    let revisit = String::from_utf8(revisit(PAGE, date, page.as_bytes())).unwrap().replace(date, placeholder);
    for second in 0..4000 {
        let time = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
        warc.extend(revisit.replace("##:##:##", &time).bytes());
    }
    place.json(&["put", place.write("a.warc", warc), "--collection", "news"]);
    place
}

fn with_film() -> Place {
    let place = Place::new();
    place.put("a.warc", [response(PAGE, HTML, "<p>Hello"), response(FILM, "", noise(1, 16 << 20))].concat());
    place
}

/// Serves with its temporary files in the folder `tmp`.
fn serve_with_file_limit(place: &Place, open_files: u32) -> Serving {
    place.write("tmp/.keep", "");
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("ulimit -n {open_files} && exec \"$0\" \"$@\""),
        env!("CARGO_BIN_EXE_warchain"),
    ]);
    command.args(SERVE).arg("--json");
    command.env("WARCHAIN_REPO", place.path("repo")).env("TMPDIR", place.path("tmp"));
    Serving::start(place, command)
}

fn temporary_files(place: &Place, serving: &Serving) -> usize {
    let open = std::fs::read_dir(format!("/proc/{}/fd", serving.process.0.id())).unwrap();
    open.filter_map(|it| it.ok()?.path().read_link().ok())
        .filter(|it| it.starts_with(place.path("tmp")))
        .count()
}

#[track_caller]
fn others_are_served(serving: &Serving) {
    serving.reader().get(&format!("/web/2024id_/{PAGE}")).is(200);
    serving.client().get("/api/v1/stats").is(200);
    serving.client().get(&format!("/api/v1/search?url={PAGE}")).is(200);
}

/// A download whose first byte has come.
fn started(client: &Client, target: &str) -> TcpStream {
    let (stream, mut status) = (client.begin("GET", target), [0; 12]);
    stream.peek(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    stream
}

#[test]
fn exports_keep_to_their_pool_and_end_with_their_client_or_the_server() {
    let place = with_endless_export();
    let serving = serve_with_file_limit(&place, 1024);
    let exports = Vec::from_iter((0..36).map(|_| serving.client().begin("GET", EXPORT)));
    wait_until("exports have begun", || temporary_files(&place, &serving) >= 4);
    others_are_served(&serving);
    assert_eq!(temporary_files(&place, &serving), 4);
    drop(exports);
    wait_until("they have ended", || temporary_files(&place, &serving) == 0);

    // This client can still read why its export ended.
    let half_closed = serving.client().owning(&place).begin("GET", EXPORT);
    half_closed.shutdown(Shutdown::Write).unwrap();
    Answer::read(half_closed).fails(400, "cancelled");

    let waiting = serving.client().begin("GET", EXPORT);
    wait_until("another has begun", || temporary_files(&place, &serving) == 1);
    assert_eq!(serving.stop(), 0);
    Answer::read(waiting).fails(503, "stopping");
    assert!(!place.log().contains("failed") && place.json(&["check"])["clean"] == true, "{}", place.log());
}

#[test]
fn downloads_that_wait_hold_no_slot_and_come_whole() {
    let place = with_film();
    let serving = place.serve(&[]);
    let capture = place.json(&["history", FILM])["captures"][0]["cid"].as_str().unwrap().to_owned();
    let targets = [
        (serving.reader(), format!("/web/2024id_/{FILM}")),
        (serving.client(), format!("/api/v1/get/{capture}")),
    ];
    let mut waiting =
        targets.map(|(client, target)| Vec::from_iter((0..36).map(|_| started(&client, &target))));
    others_are_served(&serving);
    for streams in &mut waiting {
        let answer = Answer::read(streams.remove(0));
        assert!(answer.is_whole && answer.body == noise(1, 16 << 20));
    }
}

#[test]
fn bodies_that_come_slowly_hold_no_slot() {
    let place = with_film();
    let serving = place.serve(&[]);
    let begin = |client: Client, target| {
        let mut stream =
            client.with("Content-Length", "12").with("Expect", "100-continue").begin("POST", target);
        stream.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
        stream
    };
    let _replays = Vec::from_iter((0..36).map(|_| begin(serving.reader(), "/web/2024/a.example")));
    let mut questions = Vec::from_iter((0..36).map(|_| begin(serving.client(), "/api/v1/seen")));
    others_are_served(&serving);
    questions[0].write_all(br#"{"urls": []}"#).unwrap();
    Answer::read(questions.remove(0)).is(200);
}

#[test]
fn idle_connections_give_way_before_downloads_and_leave_files_for_the_store() {
    let place = with_film();
    let serving = serve_with_file_limit(&place, 160);
    let download = started(&serving.reader(), &format!("/web/2024id_/{FILM}"));
    let upload = crawl("b.example", 1);
    let owner = serving.client().owning(&place);
    let mut put = owner.with("Content-Length", &upload.len().to_string()).begin("POST", "/api/v1/put");
    let mut idle =
        Vec::from_iter((0..150).flat_map(|_| [serving.client().connect(), serving.reader().connect()]));
    idle[2].write_all(b"GET /api/v1/id HTT").ok();
    others_are_served(&serving);
    assert!(matches!(idle[0].read(&mut [0]), Ok(0)));
    put.write_all(&upload).unwrap();
    Answer::read(put).is(200);
    assert!(Answer::read(download).is_whole);
}

#[test]
fn a_client_that_closes_its_sending_side_gets_its_download() {
    let place = with_film();
    let serving = place.serve(&[]);
    let download = started(&serving.reader(), &format!("/web/2024id_/{FILM}"));
    download.shutdown(Shutdown::Write).unwrap();
    // Longer than the server gives a request that makes no progress of its own.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(Answer::read(download).is_whole);
}
