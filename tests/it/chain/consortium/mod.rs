//! Chains of several validators, each a real process.

pub mod clocks;
mod commits;
mod damage;
mod faults;
mod governance;
mod rogue;
mod roles;

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use serde_json::Value;

use crate::support::archives::crawl;
use crate::support::command::{Ended, Place, text};
use crate::support::server::{Serving, number, wait_until};

/// A repository with a key.
struct Member {
    place: Place,
    key: String,
    server: Option<Serving>,
}

impl Member {
    fn new() -> Self {
        let place = Place::new();
        Self { key: text(&place.json(&["id"])["key"]).to_owned(), place, server: None }
    }

    /// A copy of a repository that is not serving.
    fn copy(&self) -> Self {
        let place = Place::new();
        Ended::of(Command::new("cp").arg("-r").arg(self.place.path("repo")).arg(place.path("repo"))).exits(0);
        Self { place, key: self.key.clone(), server: None }
    }

    fn join(&self, genesis: &[u8]) -> Value {
        self.place.json(&["join", self.place.write("genesis.json", genesis)])
    }

    fn serve(&mut self, peers: &[String]) {
        self.server = Some(self.place.serve(&Vec::from_iter(peers.iter().flat_map(|peer| ["--peer", peer]))));
    }

    fn address(&self) -> String {
        self.server.as_ref().unwrap().address().to_owned()
    }

    fn status(&self) -> Value {
        self.place.json(&["chain", "status"])
    }

    fn height(&self) -> u64 {
        number(&self.status()["height"])
    }

    /// Puts a crawl that no other put has.
    fn try_put(&self, arguments: &[&str]) -> Ended {
        static CRAWLS: AtomicUsize = AtomicUsize::new(0);
        let name = format!("site{}.example", CRAWLS.fetch_add(1, Relaxed));
        self.place.run(&[&["put", "--json", self.place.write(&name, crawl(&name, 2))], arguments].concat())
    }

    fn put(&self) -> Value {
        self.try_put(&[]).exits(0).json()
    }

    fn first_capture(&self, put: &Value) -> String {
        text(&self.place.rows(&["ls", text(&put["root"])])[0]["cid"]).to_owned()
    }

    fn vote(&self, change: &[&str]) -> Value {
        self.place.json(&[&["chain", "vote"], change].concat())
    }

    /// Whether its ledger has a batch for the crawl that `put` stored in `crawler`.
    fn has_committed(&self, crawler: &Self, put: &Value) -> bool {
        let url = crawler.place.rows(&["ls", text(&put["root"])])[0]["url"].clone();
        self.place.json(&["seen", text(&url)])["urls"][0]["seen"] == true
    }

    /// Puts one crawl after another while `work` runs, and returns what was acknowledged.
    fn under_load(&self, work: impl FnOnce()) -> Vec<Value> {
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let puts = scope.spawn(|| {
                Vec::from_iter((0..500).take_while(|_| !is_done.load(Relaxed)).map(|_| self.put()))
            });
            let ending = Ending(&is_done);
            work();
            drop(ending);
            puts.join().unwrap()
        })
    }
}

/// Has `validators` found a chain with equal stakes, and returns its id.
fn found_among(validators: &[&Member]) -> Value {
    let founders = Vec::from_iter(validators.iter().map(|it| format!("--validator={}:1", it.key)));
    let arguments = ["genesis", "-o", "-"].into_iter().chain(founders.iter().map(String::as_str));
    let genesis = validators[0].place.run(&Vec::from_iter(arguments)).exits(0).stdout;
    Vec::from_iter(validators.iter().map(|it| it.join(&genesis)))[0]["chain"].clone()
}

/// Four validators of equal stake, and a crawler. All have joined.
struct Consortium {
    validators: [Member; 4],
    crawler: Member,
    genesis: Vec<u8>,
    chain: String,
}

impl Consortium {
    fn found() -> Self {
        let (validators, crawler) = ([(); 4].map(|()| Member::new()), Member::new());
        let founders =
            (0..).zip(&validators).map(|(number, it)| format!("--validator={}:10:Library {number}", it.key));
        let founders = Vec::from_iter(founders.chain([format!("--crawler={}:Press", crawler.key)]));
        let arguments = Vec::from_iter(
            ["genesis", "-o", "genesis.json"].into_iter().chain(founders.iter().map(String::as_str)),
        );
        let (chain, genesis) =
            (text(&crawler.place.json(&arguments)["chain"]).to_owned(), crawler.place.read("genesis.json"));
        validators
            .iter()
            .chain([&crawler])
            .for_each(|member| assert_eq!(member.join(&genesis)["chain"], chain));
        Self { validators, crawler, genesis, chain }
    }

    /// With all five serving.
    fn start() -> Self {
        let mut consortium = Self::found();
        (0..4).for_each(|number| consortium.serve(number));
        consortium.crawler.serve(&consortium.addresses());
        consortium
    }

    fn serve(&mut self, validator: usize) {
        let peers = self.addresses();
        self.validators[validator].serve(&peers);
    }

    /// Those of the validators that are serving.
    fn addresses(&self) -> Vec<String> {
        self.validators.iter().filter(|it| it.server.is_some()).map(Member::address).collect()
    }

    fn newcomer(&self) -> Member {
        let mut member = Member::new();
        member.join(&self.genesis);
        member.serve(&self.addresses()[..1]);
        member
    }
}

/// Waits until all have one ledger, and checks that it is valid and has all that `crawler` was told is committed.
#[track_caller]
fn assert_one_chain<'a>(members: impl IntoIterator<Item = &'a Member>, crawler: &Member, puts: &[Value]) {
    let members = Vec::from_iter(members);
    wait_until("all have the same head", || {
        let head = crawler.status()["head"].clone();
        members.iter().all(|member| member.status()["head"] == head)
    });
    for member in &members {
        assert_eq!(member.place.json(&["check"])["clean"], true);
        assert_eq!(member.status()["forks"], serde_json::json!([]));
    }
    assert!(!puts.is_empty() && puts.iter().all(|put| members[0].has_committed(crawler, put)));
}
