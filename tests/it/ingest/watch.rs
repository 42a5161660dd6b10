//! `put --watch`.
//!
//! That a file is passed over shows in the line of a marker, which is written later and sorts last.

use std::fs::{self, File};
use std::io::Write;

use serde_json::Value;

use crate::support::archives::*;
use crate::support::command::{Place, sha256, text};
use crate::support::server::{Running, eventually, wait_until};

struct Watching<'a> {
    place: &'a Place,
    process: Running,
    lines_read: usize,
}

impl<'a> Watching<'a> {
    fn start(place: &'a Place, arguments: &[&str]) -> Self {
        fs::create_dir_all(place.path("out")).unwrap();
        let settle: &[&str] = if arguments.contains(&"--settle") { &[] } else { &["--settle", "0.1"] };
        let mut command = place.command(&[&["put", "--watch", "out", "--json"], settle, arguments].concat());
        let [stdout, stderr] = ["watch.out", "watch.log"].map(|name| File::create(place.path(name)).unwrap());
        let process = Running(command.stdout(stdout).stderr(stderr).spawn().unwrap());
        wait_until("it is watching", || {
            String::from_utf8_lossy(&place.read("watch.log")).contains("note: watching")
        });
        Self { place, process, lines_read: 0 }
    }

    #[track_caller]
    fn next(&mut self, path: &str) -> Value {
        let line: Value = eventually("there is a line", || {
            serde_json::from_slice(
                self.place.read("watch.out").split(|it| *it == b'\n').nth(self.lines_read)?,
            )
            .ok()
        });
        self.lines_read += 1;
        assert_eq!(line["path"], path, "{line}");
        line
    }

    #[track_caller]
    fn puts_nothing_else(&mut self) {
        self.next(self.place.write("out/zz.warc", crawl("marker.example", self.lines_read + 1)));
    }

    fn stop(mut self, signal: &str) -> Option<i32> {
        self.process.signal(signal);
        eventually("it ends", || self.process.0.try_wait().unwrap()).code()
    }
}

#[test]
fn each_finished_archive_is_put_once() {
    let (place, other) = (Place::new(), Place::new());
    let input = gzip(&crawl("a.example", 2));
    place.write("out/a.warc.gz", &input);
    let unfinished =
        ["b.warc.gz.open", "c.warc.TMP", ".d.warc", ".hidden/e.warc", "f.tmp/f.warc", "g.tmp.warc"];
    unfinished.iter().for_each(|name| _ = place.write(&format!("out/{name}"), crawl("b.example", 3)));
    place.write("out/crawl.log", "started\n");
    place.write("out/empty.warc", "");
    let mut watching = Watching::start(&place, &["--collection", "news", "--exact"]);
    let expected = other.json(&["put", other.write("a.warc.gz", &input), "--exact"]);
    assert_eq!(watching.next("out/a.warc.gz")["root"], expected["root"]);
    watching.puts_nothing_else();

    fs::rename(place.path("out/b.warc.gz.open"), place.path("out/b.warc.gz")).unwrap();
    assert_eq!(watching.next("out/b.warc.gz")["captures"], 3);
    assert_eq!(watching.next(place.write("out/new/deep/unnamed", crawl("c.example", 4)))["captures"], 4);
    // It holds no lock while idle.
    place.json(&["put", place.write("own.warc", crawl("d.example", 1)), "--timeout", "100"]);
    watching.puts_nothing_else();
    assert_eq!(watching.stop("INT"), Some(0));
    assert_eq!(place.rows(&["log", "news"]).len(), 5);
}

#[test]
fn a_file_waits_while_it_is_open_and_is_put_again_when_it_grows() {
    let place = Place::new();
    let mut watching = Watching::start(&place, &[]);
    let mut file = File::create(place.path("out/a.warc")).unwrap();
    file.write_all(&crawl("a.example", 2)).unwrap();
    let _reader = File::open(place.path("out/a.warc")).unwrap();
    watching.puts_nothing_else();
    drop(file);
    assert_eq!(watching.next("out/a.warc")["captures"], 2);

    File::options()
        .append(true)
        .open(place.path("out/a.warc"))
        .unwrap()
        .write_all(&crawl("b.example", 3))
        .unwrap();
    let grown = watching.next("out/a.warc");
    assert!(
        grown["captures"] == 5 && grown["files"][0]["sha256"] == sha256(&place.read("out/a.warc")),
        "{grown}"
    );
}

#[test]
fn a_file_waits_until_it_has_settled() {
    let place = Place::new();
    place.write("out/a.warc", crawl("a.example", 1));
    let watching = Watching::start(&place, &["--settle", "9999"]);
    // A link to itself is complained of, which shows that the folder was looked at again.
    for link in ["first-link", "second-link"] {
        std::os::unix::fs::symlink(link, place.path("out").join(link)).unwrap();
        wait_until("it has looked", || String::from_utf8_lossy(&place.read("watch.log")).contains(link));
    }
    assert_eq!((watching.stop("TERM"), place.read("watch.out")), (Some(0), Vec::new()));
}

#[test]
fn a_restart_neither_repeats_nor_loses_work() {
    let place = Place::new();
    let mut watching = Watching::start(&place, &[]);
    watching.next(place.write("out/a.warc", crawl("a.example", 1)));
    watching.next(place.write("out/b.warc", crawl("b.example", 1)));
    place.run(&["put", "--watch", "./out/"]).exits(2).says("already watches");
    assert_eq!(watching.stop("TERM"), Some(0));

    place.write("out/b.warc", crawl("b.example", 2));
    let journal = fs::read_dir(place.path("repo/watched")).unwrap().next().unwrap().unwrap().path();
    File::options().append(true).open(journal).unwrap().write_all(b"\n12ab\xff").unwrap();
    let mut watching = Watching::start(&place, &[]);
    assert_eq!(watching.next("out/b.warc")["captures"], 2);
    watching.puts_nothing_else();
    assert_eq!(watching.stop("TERM"), Some(0));

    // A put that is killed while it waits for the lock has not been noted as done.
    let lock = warchain_store::Lock::acquire(&place.path("repo")).unwrap();
    place.write("out/c.warc", crawl("c.example", 1));
    let watching = Watching::start(&place, &[]);
    wait_until("it waits", || String::from_utf8_lossy(&place.read("watch.log")).contains("waiting"));
    assert_eq!(watching.stop("KILL"), None);
    drop(lock);
    Watching::start(&place, &[]).next("out/c.warc");
    assert!(Watching::start(&place, &["--collection", "other"]).next("out/a.warc")["collection"].is_string());
}

#[test]
fn a_bad_file_is_told_of_once_and_stops_nothing() {
    let place = Place::new();
    let input = crawl("a.example", 3);
    place.write("out/a.warc", "no archive");
    place.write("out/b.warc", &input[..input.len() - 99]);
    std::os::unix::fs::symlink("absent", place.path("out/c.warc")).unwrap();
    std::os::unix::fs::symlink(".", place.path("out/loop")).unwrap();
    let mut watching = Watching::start(&place, &["--repo", "out/repository"]);
    assert!(text(&watching.next("out/a.warc")["error"]).contains("not a WARC"));
    assert_eq!(watching.next("out/b.warc")["damaged"], true);
    watching.puts_nothing_else();
    assert_eq!(watching.next(place.write("out/a.warc", &input))["captures"], 3);
    assert_eq!(watching.stop("TERM"), Some(0));
}

#[test]
fn a_put_that_failed_is_tried_again() {
    let place = Place::new();
    place.json(&["id"]);
    let lock = warchain_store::Lock::acquire(&place.path("repo")).unwrap();
    let mut watching = Watching::start(&place, &["--timeout", "1"]);
    assert!(
        text(&watching.next(place.write("out/a.warc", crawl("a.example", 1)))["error"])
            .contains("still writing")
    );
    drop(lock);
    assert_eq!(watching.next("out/a.warc")["captures"], 1);
}

#[test]
fn a_server_may_come_and_go() {
    let place = Place::new();
    let mut watching = Watching::start(&place, &["--collection", "news"]);
    watching.next(place.write("out/a.warc", crawl("a.example", 1)));
    let serving = place.serve(&[]);
    assert_eq!(watching.next(place.write("out/b.warc", crawl("b.example", 1)))["committed"], true);
    assert_eq!(serving.stop(), 0);
    watching.next(place.write("out/c.warc", crawl("c.example", 1)));
    assert_eq!(place.json(&["verify", "news"])["captures"], 3);
}

#[test]
fn what_cannot_be_watched_is_refused_at_the_start() {
    let place = Place::new();
    place.write("out/file", "x");
    place.run(&["put", "--watch", "absent"]).exits(2).says("cannot watch absent");
    place.run(&["put", "--watch", "out/file"]).exits(2).says("cannot watch out/file");
    place.run(&["put", "--watch", "out", "--repo", "out"]).exits(2).says("itself");
    place.run(&["put", "--watch", "out", "--collection", "a/b"]).exits(2).says("cannot be a name");
    place.run(&["put", "--watch", "out", "out/file"]).exits(2).says("cannot be used with");
    place.run(&["put", "--watch", "out", "--url", "https://a.example/"]).exits(2).says("cannot be used with");
}
