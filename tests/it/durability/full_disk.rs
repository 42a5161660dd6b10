//! `serve` on a real disk that is full or read-only.

use std::path::PathBuf;
use std::process::Command;

use crate::support::archives::*;
use crate::support::client::Client;
use crate::support::command::{Ended, Place, text};
use crate::support::server::{Running, SERVE, Serving, wait_until};

const URL: &str = "https://a.example/";

/// A copy of a repository on a small disk, which only commands in one mount namespace see.
struct Disk {
    place: Place,
    namespace: Running,
    root: String,
}

impl Disk {
    fn new(prepare: impl FnOnce(&Place)) -> Self {
        let place = Place::new();
        let warc = place.write("a.warc", response(URL, HTML, "<p>Hello"));
        let root = text(&place.json(&["put", warc, "--collection", "news"])["root"]).to_owned();
        prepare(&place);
        let mut unshare = Command::new("unshare");
        let namespace =
            Running(unshare.args(["--map-root-user", "--mount", "sleep", "900"]).spawn().unwrap());
        let name = format!("/proc/{}/comm", namespace.0.id());
        wait_until("the namespace exists", || std::fs::read_to_string(&name).unwrap().trim() == "sleep");
        let disk = Self { place, namespace, root };
        disk.shell("mkdir disk; mount -t tmpfs -o size=32m,nr_inodes=500 none disk; cp -r repo disk/");
        Ended::of(disk.command(env!("CARGO_BIN_EXE_warchain")).args(["chain", "resume"])).exits(0);
        disk
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        let target = self.namespace.0.id().to_string();
        command.args(["--target", &target, "--user", "--mount", "--preserve-credentials", program]);
        command.env("WARCHAIN_REPO", self.path("disk/repo"));
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.place.path(name)
    }

    fn shell(&self, script: &str) -> String {
        let mut shell = self.command("sh");
        Ended::of(shell.args(["-ec", &format!("cd \"$0\"; {script}")]).arg(self.path(""))).exits(0).text()
    }

    fn fill(&self) {
        self.shell("cat /dev/zero >>disk/filler || true");
    }

    fn serve(&self) -> Serving {
        let mut command = self.command(env!("CARGO_BIN_EXE_warchain"));
        command.args(SERVE).arg("--json");
        Serving::start(&self.place, command)
    }

    fn put(&self, site: &str) -> Ended {
        let file = self.path(self.place.write("b.warc", crawl(site, 2)));
        Ended::of(self.command(env!("CARGO_BIN_EXE_warchain")).arg("put").arg(file))
    }

    fn owner(&self, serving: &Serving) -> Client {
        serving
            .client()
            .with("Authorization", &format!("Bearer {}", self.shell("cat disk/repo/http-token").trim()))
    }

    #[track_caller]
    fn serves_reads_only(&self, serving: &Serving, cause: &str) {
        let health = serving.client().get("/health").is(503).has(cause).json();
        assert!(health["ok"] == false && health["writable"] == false);
        serving.reader().follow(&format!("/news/2024/{URL}")).is(200).has("Hello");
        for route in ["ls/news", "verify/news", "stats", "id", "chain", "export/news?format=warc"] {
            serving.client().get(&format!("/api/v1/{route}")).is(200);
        }
        serving.client().get("/metrics").is(200);
        Place::new().json(&["pin", "add", &self.root, "--peer", serving.address()]);
        assert_ne!(self.put("refused.example").code, 0);
        let listed = Ended::of(self.command(env!("CARGO_BIN_EXE_warchain")).args(["ls", "news"])).exits(0);
        assert!(listed.text().contains(URL));
    }

    #[track_caller]
    fn recovers(&self, serving: Serving) {
        wait_until("it is healthy", || serving.client().get("/health?strict").status == 200);
        let stored = self.owner(&serving).post("/api/v1/put", crawl("b.example", 2)).is(200).json();
        assert_eq!(stored["committed"], true, "{stored}");
        self.put("c.example").exits(0);
        serving.client().get(&format!("/api/v1/verify/{}", text(&stored["root"]))).is(200);
        assert_eq!(serving.stop(), 0);
        Ended::of(self.command(env!("CARGO_BIN_EXE_warchain")).arg("check")).exits(0);
    }
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_server_starts_on_a_full_disk_and_writes_once_there_is_room() {
    let disk = Disk::new(|_| {});
    disk.fill();
    let serving = disk.serve();
    disk.serves_reads_only(&serving, "full");
    disk.shell("rm disk/filler");
    disk.recovers(serving);
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_server_that_was_killed_starts_on_a_disk_with_no_room_for_a_file() {
    let disk = Disk::new(|place| drop(place.serve(&[])));
    disk.shell(
        "rm -r disk/repo/run; mkdir disk/files; for n in $(seq 500); do true >disk/files/$n || break; done",
    );
    disk.fill();
    let serving = disk.serve();
    disk.serves_reads_only(&serving, "full");
    disk.owner(&serving).post("/api/v1/put", crawl("b.example", 2)).fails(507, "full");
    disk.shell("rm -rf disk/files disk/filler");
    disk.recovers(serving);
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_server_starts_on_a_read_only_disk_and_obeys_its_rules() {
    for lost in ["", "rm -r disk/repo/index disk/repo/lock;"] {
        let disk = Disk::new(|place| {
            place.put("b.warc", response("https://blocked.example/", HTML, "<p>Secret"));
            place.json(&["access", "block", "https://blocked.example/"]);
        });
        disk.shell(&format!("{lost} mount -o remount,bind,ro disk"));
        assert_eq!(disk.serve().stop(), 0);
        let serving = disk.serve();
        disk.serves_reads_only(&serving, "no writes");
        assert_eq!(disk.place.log().contains("indexes in memory"), !lost.is_empty(), "{}", disk.place.log());
        serving.reader().get("/web/2024/https://blocked.example/").is(451);
        disk.shell("mount -o remount,bind,rw disk");
        disk.recovers(serving);
    }
}

#[test]
fn a_server_starts_where_no_file_may_grow() {
    let place = Place::new();
    place.put("a.warc", response(URL, HTML, "<p>Hello"));
    let mut command = Command::new("sh");
    command.args([
        "-c",
        "trap '' XFSZ; ulimit -f 0; exec \"$0\" \"$@\" 2>/dev/null",
        env!("CARGO_BIN_EXE_warchain"),
    ]);
    command.args(SERVE).arg("--json");
    command.env("WARCHAIN_REPO", place.path("repo"));
    let serving = Serving::start(&place, command);
    serving.client().get("/health").is(503).has("full");
    serving.reader().follow(&format!("/web/2024/{URL}")).is(200).has("Hello");
}

#[test]
fn health_fails_while_a_lost_file_stops_puts_and_not_for_a_bad_one() {
    let place = Place::new();
    place.put("a.warc", crawl("a.example", 1));
    let serving = place.serve(&[]);
    let owner = serving.client().owning(&place);
    owner.post("/api/v1/put", "no archive").is(400);
    owner.get("/health").is(200);
    std::fs::rename(place.path("repo/roots/home/chain"), place.path("chain")).unwrap();
    assert_ne!(owner.post("/api/v1/put", crawl("b.example", 1)).status, 200);
    wait_until("it fails", || owner.get("/health").status == 503);
    std::fs::rename(place.path("chain"), place.path("repo/roots/home/chain")).unwrap();
    wait_until("it is healthy", || owner.get("/health").status == 200);
    owner.post("/api/v1/put", crawl("b.example", 1)).is(200);
}

#[test]
#[ignore = "needs mount namespaces"]
fn health_fails_while_a_running_servers_puts_do() {
    let disk = Disk::new(|_| {});
    let serving = disk.serve();
    serving.client().get("/health").is(200);
    disk.fill();
    disk.serves_reads_only(&serving, "full");
    // Now there is room for this body, and not for its pack too.
    disk.shell("truncate -s -6M disk/filler");
    let large = response("https://a.example/film", "", noise(1, 4 << 20));
    disk.owner(&serving).post("/api/v1/put", large).is(507);
    serving.client().get("/health").is(503).has("no room");
    disk.shell("rm disk/filler");
    disk.recovers(serving);
}
