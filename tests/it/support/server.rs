//! Running `warchain serve` on loopback.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::command::{Place, text};

pub const LOOPBACK: &str = "/ip4/127.0.0.1/tcp/0";
/// The arguments that serve on free loopback ports, for a test that builds its own command.
pub const SERVE: [&str; 7] =
    ["serve", "--listen", LOOPBACK, "--http", "127.0.0.1:0", "--replay", "127.0.0.1:0"];
/// Only a bound on waiting: no test passes or fails by being quick.
const PATIENCE: Duration = Duration::from_secs(300);

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

/// A server that has said it is ready. Its standard error goes to `serve.log` in its place.
pub struct Serving {
    pub process: Running,
    pub ready: Value,
}

impl Place {
    /// Serves on a free loopback port, unless `arguments` say where.
    pub fn serve(&self, arguments: &[&str]) -> Serving {
        let unless_given = |flag, value| if arguments.contains(&flag) { vec![] } else { vec![flag, value] };
        let defaults = [
            unless_given("--listen", LOOPBACK),
            unless_given("--http", "127.0.0.1:0"),
            unless_given("--replay", "127.0.0.1:0"),
        ]
        .concat();
        Serving::start(self, self.command(&[&["serve", "--json"], arguments, &defaults].concat()))
    }

    /// Writes the repository's `config.toml`.
    pub fn configure(&self, settings: &str) -> &Self {
        self.write("repo/config.toml", settings);
        self
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.read("serve.log")).into_owned()
    }
}

impl Serving {
    pub fn start(place: &Place, mut command: Command) -> Self {
        let log = File::options().create(true).append(true).open(place.path("serve.log")).unwrap();
        let mut process = Running(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let ready = serde_json::from_str(&line).unwrap_or_else(|_| panic!("serve failed: {}", place.log()));
        Self { process, ready }
    }

    pub fn address(&self) -> &str {
        text(&self.ready["addresses"][0])
    }

    /// The address without its `/p2p/ID`, to listen on again.
    pub fn listener(&self) -> &str {
        self.address().rsplit_once("/p2p/").unwrap().0
    }

    pub fn peer(&self) -> &str {
        self.address().rsplit_once("/p2p/").unwrap().1
    }

    /// Asks it to stop, and returns its exit code.
    pub fn stop(mut self) -> i32 {
        self.process.signal("TERM");
        eventually("the server ends", || self.process.0.try_wait().unwrap()).code().unwrap_or(-1)
    }
}

impl Running {
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Tries until there is a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(value) = attempt() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("gave up waiting until {what}");
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// What `peers` says of the peer with this id.
pub fn entry_for(place: &Place, peer: &str) -> Option<Value> {
    place.json(&["peers"])["peers"].as_array().unwrap().iter().find(|it| it["peer"] == peer).cloned()
}

/// The bytes of blocks that a node has sent to all its peers.
pub fn sent_bytes(place: &Place) -> u64 {
    place.json(&["peers"])["peers"].as_array().unwrap().iter().map(|it| number(&it["sent_bytes"])).sum()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

/// The state of each pin: its CID, and whether it is complete.
pub fn pins(place: &Place) -> Vec<(String, bool)> {
    place
        .rows(&["pin", "ls"])
        .iter()
        .map(|pin| (text(&pin["cid"]).to_owned(), pin["complete"] == true))
        .collect()
}

/// Adds `content` as a plain file, and returns its CID.
pub fn add(place: &Place, content: &[u8]) -> String {
    text(&place.json(&["add", place.write("added", content)])["root"]).to_owned()
}
