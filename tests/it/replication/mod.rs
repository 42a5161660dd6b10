//! Partners that keep, audit and mend copies, each a real process.

mod audits;
mod backup;
mod copies;
mod giving_up;
mod monitoring;
mod remote_pins;
mod repair;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::command::{Place, text};
use crate::support::server::{Serving, eventually};

/// Partners poll each other five times a second, and nothing is scrubbed.
pub const BRISK: &str = "quota = '1 GB'\ngrace_seconds = 2\nscrub_seconds = 0\n";

pub struct Partner {
    pub place: Place,
    pub key: String,
    pub server: Option<Serving>,
}

impl Partner {
    pub fn new() -> Self {
        let place = Place::new();
        Self { key: text(&place.json(&["id"])["key"]).to_owned(), place, server: None }
    }

    pub fn serve(&mut self, peers: &[String]) {
        let peers = peers.iter().flat_map(|peer| ["--peer", peer]);
        self.server =
            Some(self.place.serve(&Vec::from_iter(["--log-format", "json"].into_iter().chain(peers))));
    }

    pub fn serving(&self) -> &Serving {
        self.server.as_ref().unwrap()
    }

    pub fn put(&self, collection: &str, content: impl AsRef<[u8]>) -> Value {
        self.place.json(&["put", self.place.write("input.warc", content), "--collection", collection])
    }

    /// What it has on record of its first policy.
    pub fn copies(&self) -> Value {
        self.place.run(&["audit", "--recorded", "--json"]).json()["collections"][0].clone()
    }

    /// Waits until exactly `count` copies of the version `root` are proven, and returns their keepers.
    #[track_caller]
    pub fn proven(&self, root: &Value, count: usize) -> Vec<String> {
        eventually("the copies are proven", || {
            let copies = self.copies();
            let proven = copies["keepers"].as_array()?.iter().filter(|it| it["state"] == "proven");
            Some(Vec::from_iter(proven.map(|it| text(&it["key"]).to_owned())))
                .filter(|it| it.len() == count && copies["root"] == *root)
        })
    }

    /// The lines of its log for one kind of event.
    pub fn events(&self, event: &str) -> Vec<Value> {
        let log = self.place.log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["event"] == event)
            .collect()
    }
}

/// Nodes that name each other as partners, each on a chain of its own. None serves yet.
pub fn partners<const N: usize>(settings: impl Fn(&[Partner], usize) -> String) -> [Partner; N] {
    let all = [(); N].map(|()| Partner::new());
    let keys = Vec::from_iter(all.iter().map(|it| &it.key));
    (0..N).for_each(|number| {
        _ = all[number].place.configure(&format!("partners = {keys:?}\n{}", settings(&all, number)))
    });
    all
}

/// The validators of one chain, which makes them partners. None serves yet.
pub fn validators<const N: usize>(settings: &str) -> [Partner; N] {
    let all = [(); N].map(|()| Partner::new());
    let founders = Vec::from_iter(
        (0..).zip(&all).map(|(number, it)| format!("--validator={}:10:Library {number}", it.key)),
    );
    all[0].place.json(&Vec::from_iter(
        ["genesis", "-o", "genesis.json"].into_iter().chain(founders.iter().map(String::as_str)),
    ));
    for partner in &all {
        partner
            .place
            .configure(settings)
            .json(&["join", all[0].place.path("genesis.json").to_str().unwrap()]);
    }
    all
}

/// Starts those that are not serving, each with the addresses of those that are.
pub fn serve_all(all: &mut [Partner]) {
    for number in 0..all.len() {
        if all[number].server.is_none() {
            let peers =
                Vec::from_iter(all.iter().flat_map(|it| &it.server).map(|it| it.address().to_owned()));
            all[number].serve(&peers);
        }
    }
}

/// Asks for copies as soon as enough partners have been heard.
pub fn replicate(sponsor: &Partner, name: &str, copies: usize) -> Value {
    let ask = || sponsor.place.run(&["pin", "add", name, "--copies", &copies.to_string(), "--json"]);
    eventually("the partners answer", || Some(ask()).filter(|it| !it.stderr.contains("does not answer")))
        .exits(0)
        .json()
}

/// Flips a bit at each of `places`, given in thousandths of the file.
pub fn flip_bits(pack: &Path, places: &[usize]) {
    let (mut bytes, mut permissions) = (fs::read(pack).unwrap(), pack.metadata().unwrap().permissions());
    let length = bytes.len();
    places.iter().for_each(|place| bytes[length * place / 1000] ^= 0x10);
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, 0o600);
    fs::set_permissions(pack, permissions).unwrap();
    std::io::Write::write_all(&mut fs::File::options().write(true).open(pack).unwrap(), &bytes).unwrap();
}
