//! Records that wait in a crawl's own files: a crash keeps them, and rules and erasures reach them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::*;

const SECRET: &str = "The witness lives at 12 Quay Street.";

/// A crawl that is held up at its last page, with the others fetched and not stored.
struct Held {
    site: Site,
    place: Place,
    is_released: Arc<AtomicBool>,
    process: Option<Running>,
}

impl Held {
    /// Once it is released, the site has lost its story.
    fn running(place: Place) -> Self {
        let is_released = Arc::<AtomicBool>::default();
        let released = is_released.clone();
        let site = Site::new(move |hit| match &hit.path[..] {
            "/" => html(links(["secret", "twin", "story", "last"])),
            "/secret" | "/twin" => html(SECRET),
            "/story" if !released.load(Relaxed) => html("The story."),
            "/last" => {
                let waits = (0..3000).take_while(|_| !released.load(Relaxed));
                waits.for_each(|_| std::thread::sleep(Duration::from_millis(20)));
                html("The end.")
            }
            _ => missing(),
        });
        let arguments = [&site.url[..], "--collection", "news", "--connections", "1"];
        let process = Some(start(&place, &[&QUICK[..], &arguments].concat()));
        wait_until("it is at the last page", || !site.hits_of("/last").is_empty());
        Self { site, place, is_released, process }
    }

    fn killed(place: Place) -> Self {
        let held = Self { process: None, ..Self::running(place) };
        assert!(held.has_in_working_files(SECRET));
        held
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.site.url)
    }

    fn folder(&self) -> PathBuf {
        self.place.path("repo/crawls").read_dir().unwrap().next().unwrap().unwrap().path()
    }

    fn has_in_working_files(&self, words: &str) -> bool {
        fn has(path: &Path, words: &str) -> bool {
            match path.read_dir() {
                Ok(entries) => entries.flatten().any(|entry| has(&entry.path(), words)),
                Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(words),
            }
        }
        has(&self.folder(), words)
    }

    fn go_on(&self, arguments: &[&str]) -> Value {
        self.is_released.store(true, Relaxed);
        crawl(&self.place, &[&[&self.site.url[..], "--collection", "news"], arguments].concat())
            .exits(0)
            .json()
    }

    /// The paths that have a capture with the status 200, each as often as it has.
    fn served(&self) -> Vec<String> {
        let rows = captures(&self.place, &"news".into()).into_iter().filter(|row| row["status"] == 200);
        let mut paths = Vec::from_iter(rows.map(|row| text(&row["url"])[self.site.url.len()..].to_owned()));
        paths.sort();
        paths
    }
}

#[test]
fn whole_records_outlast_a_frontier_that_is_rolled_back() {
    for tail in [&b""[..], b"WARC/1.1\r\nWARC-Type: resp", &[0; 5000]] {
        let held = Held::killed(Place::new());
        let segment = held.folder().join("000001.warc");
        fs::write(&segment, [&fs::read(&segment).unwrap(), tail].concat()).unwrap();
        fs::remove_dir_all(held.folder().join("frontier")).unwrap();
        assert_eq!(held.go_on(&[])["damaged"], false);
        assert_eq!(held.served(), ["/", "/last", "/secret", "/story", "/twin"]);
    }
}

#[test]
fn beginning_anew_stores_what_was_fetched() {
    let held = Held::killed(Place::new());
    held.go_on(&["--restart"]);
    assert!(held.served().contains(&"/story".into()), "{:?}", held.served());
}

#[test]
#[ignore = "needs strace"]
fn the_frontier_is_synced_to_the_disk_after_it_is_flushed() {
    let (site, place) = (tree(3, 0), Place::new());
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-e", "trace=fsync,fdatasync,sync_file_range", "-o"]).arg(place.path("calls"));
    strace
        .arg(env!("CARGO_BIN_EXE_warchain"))
        .args(QUICK)
        .arg(&site.url)
        .env("WARCHAIN_REPO", place.path("repo"));
    Ended::of(&mut strace).exits(0);
    let calls = String::from_utf8(place.read("calls")).unwrap();
    let calls = Vec::from_iter(calls.lines().take_while(|call| !call.contains("/stored")));
    let last = calls.iter().rfind(|call| call.contains("/frontier/db>")).unwrap();
    assert!(last.contains("fsync("), "{last}");
}

#[test]
fn an_erasure_reaches_a_killed_crawl_and_publishes_nothing_of_it() {
    let held = Held::killed(Place::new());
    let shown = held.place.json(&["access", "erase", &held.url("/secret"), "--dry-run"]);
    let copies = shown["copies"].to_string();
    assert!(copies.contains("/secret") && copies.contains("/twin") && !copies.contains("/story"), "{copies}");
    assert!(held.has_in_working_files(SECRET) && crate::support::server::pins(&held.place).is_empty());

    held.place.json(&["access", "erase", &held.url("/secret"), "--yes"]);
    assert!(!held.has_in_working_files(SECRET) && held.has_in_working_files("The story."));
    held.go_on(&[]);
    assert_eq!(held.served(), ["/", "/last", "/story"]);
    assert_eq!(held.go_on(&[])["skipped"]["erased"], 2);
    assert_eq!(held.place.json(&["check"])["clean"], true);
}

#[test]
fn an_erasure_of_a_collection_takes_all_that_waits_for_it() {
    let held = Held::killed(Place::new());
    held.place.json(&["access", "erase", "collection:news", "--yes"]);
    assert!(!held.has_in_working_files(SECRET) && !held.has_in_working_files("The story."));
    held.go_on(&[]);
    assert_eq!(held.served(), ["/last"]);
}

#[test]
fn an_erasure_may_spare_a_waiting_record_of_another_url() {
    let held = Held::killed(Place::new());
    held.place.json(&["access", "erase", &held.url("/secret"), "--spare-shared", "--yes"]);
    held.go_on(&[]);
    assert_eq!(held.served(), ["/", "/last", "/story", "/twin"]);
}

#[test]
fn an_erasure_of_a_stored_capture_takes_its_body_out_of_a_killed_crawl() {
    let place = Place::new();
    place.put("a.warc", crate::support::archives::response("https://a.example/secret", "", SECRET));
    let held = Held::killed(place);
    held.place.json(&["access", "erase", "https://a.example/secret", "--yes"]);
    assert!(!held.has_in_working_files(SECRET) && held.has_in_working_files("The story."));
}

#[test]
fn a_tombstone_that_never_reached_a_killed_crawl_does_so_with_the_next_write() {
    let held = Held::killed(Place::new());
    fs::rename(held.place.path("repo/crawls"), held.place.path("aside")).unwrap();
    held.place.put("a.warc", crate::support::archives::response("https://a.example/secret", "", SECRET));
    held.place.json(&["access", "erase", "https://a.example/secret", "--yes"]);
    fs::rename(held.place.path("aside"), held.place.path("repo/crawls")).unwrap();
    held.place.json(&["gc"]);
    assert!(!held.has_in_working_files(SECRET) && held.has_in_working_files("The story."));
}

#[test]
fn an_erasure_reaches_a_running_crawl() {
    for is_served in [false, true] {
        let place = Place::new();
        let _server = is_served.then(|| place.serve(&[]));
        let mut held = Held::running(place);
        let erased = held.place.json(&["access", "erase", &held.url("/secret"), "--yes"]);
        assert!(!held.has_in_working_files(SECRET));
        held.is_released.store(true, Relaxed);
        end(&held.place, held.process.take().unwrap()).exits(0);
        let refused = held.place.run(&["get", text(&erased["captures"][0]["cid"])]);
        assert!(refused.code != 0 && refused.stderr.contains("erased"), "{refused:?}");
    }
}

#[test]
fn a_rule_covers_the_records_that_waited_when_it_was_made() {
    let held = Held::killed(Place::new());
    held.place.json(&["access", "block", &held.url("/secret")]);
    held.go_on(&["--restart"]);
    let (server, address) = (held.place.serve(&[]), |path| format!("/news/2100id_/{}", held.url(path)));
    assert!(!server.reader().follow(&address("/secret")).text().contains(SECRET));
    server.reader().follow(&address("/last")).has("The end.");
}
