//! The commands that are interrupted, and what must hold afterwards.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::disk::{Disk, Image};
use super::ledger;
use super::shim::{Fault, Shim, Step};
use crate::support::archives::{crawl, noise, response};
use crate::support::command::{Ended, Place, text};

/// Two levels deep, so that a first put has to create a parent too.
const REPOSITORY: &str = "data/repo";
const COLLECTION: &str = "news";

/// A copy of an image to run commands on.
pub struct Machine<'a> {
    place: Place,
    shim: Option<&'a Shim>,
}

impl<'a> Machine<'a> {
    pub fn new(image: &Image, shim: Option<&'a Shim>) -> Self {
        let machine = Self { place: Place::new(), shim };
        image.write_to(&machine.folder());
        machine
    }

    pub fn folder(&self) -> PathBuf {
        self.place.path("").canonicalize().unwrap()
    }

    pub fn image(&self) -> Image {
        Image::of(&self.folder())
    }

    pub fn command(&self, arguments: &[&str], fault: Option<Fault>) -> Command {
        let mut command = self.place.command(arguments);
        command.arg("--json").env("WARCHAIN_REPO", self.folder().join(REPOSITORY));
        self.shim.inspect(|shim| shim.preload(&mut command, &self.place, fault));
        command
    }

    pub fn run(&self, arguments: &[&str], fault: Option<Fault>) -> Ended {
        Ended::of(&mut self.command(arguments, fault))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(arguments, None).exits(0).json()
    }

    /// The names in a folder of the repository, drafts aside.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let mut names =
            warchain_store::durable::names_in(&self.folder().join(REPOSITORY).join(folder)).unwrap();
        names.retain(|name| !name.starts_with('.'));
        names
    }
}

/// A crawl, and what a put of it answered.
pub struct Crawl {
    content: Vec<u8>,
    stored: Value,
}

impl Crawl {
    fn put(machine: &Machine, input: &str, options: &[&str]) -> Self {
        Self { content: fs::read(input).unwrap(), stored: machine.json(&[&["put", input], options].concat()) }
    }

    pub fn root(&self) -> &str {
        text(&self.stored["root"])
    }

    fn assert_bytes_read_back(&self, machine: &Machine) {
        let file = machine.run(&["get", text(&self.stored["files"][0]["cid"])], None).exits(0);
        assert!(file.stdout == self.content, "the file of {} has changed", self.root());
    }

    /// The height shows that nothing was committed twice.
    pub fn assert_committed(&self, machine: &Machine, options: &[&str], fault: Option<Fault>) {
        let verified = machine.run(&[&["verify", self.root()], options].concat(), fault).exits(0).json();
        assert_eq!((&verified["verified"], &verified["height"]), (&true.into(), &self.stored["height"]));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    FirstPut,
    /// Adds to a collection.
    LaterPut,
    /// The same, where an earlier try was killed between storing and committing.
    RepeatedPut,
    Gc,
    Import,
    Repair,
}

/// One command, and the repository that it starts from.
pub struct Scenario {
    pub job: Job,
    pub before: Image,
    /// Acknowledged before the command.
    pub earlier: Option<Crawl>,
    /// What the command adds.
    pub added: Option<Crawl>,
    arguments: Vec<String>,
    _inputs: Place,
}

impl Scenario {
    pub fn new(job: Job, shim: Option<&Shim>) -> Self {
        let inputs = Place::new();
        let path = |name: &str| inputs.path(name).to_str().unwrap().to_owned();
        // Both crawls have the picture, and a version of the notice, so the second relies on blocks of the first.
        let picture = response("https://pictures.example/bridge", "", noise(1, 5_000));
        let [first, second] = ["first.example", "second.example"].map(|site| {
            let notice =
                response("https://notices.example/", "", format!("{site} {}", hex::encode(noise(2, 1_000))));
            path(inputs.write(&format!("{site}.warc"), [crawl(site, 2), picture.clone(), notice].concat()))
        });
        let (car, collection) = (path("crawl.car"), ["--collection", COLLECTION]);

        let machine = Machine::new(&Image::default(), shim);
        // gc then has to remove a base.
        let unpinned = (job == Job::Gc).then(|| Crawl::put(&machine, &second, &[]));
        let earlier = (job != Job::FirstPut).then(|| Crawl::put(&machine, &first, &collection));
        unpinned.iter().for_each(|crawl| _ = machine.json(&["pin", "rm", crawl.root()]));
        let mut before = machine.image();
        let (arguments, added) = match job {
            Job::FirstPut => (vec!["put", &second], Some(Crawl::put(&machine, &second, &[]))),
            Job::LaterPut | Job::RepeatedPut => (
                [&["put", &second], &collection[..]].concat(),
                Some(Crawl::put(&machine, &second, &collection)),
            ),
            Job::Import => {
                let elsewhere = Machine::new(&Image::default(), shim);
                let added = Crawl::put(&elsewhere, &second, &[]);
                elsewhere.json(&["export", added.root(), "--format", "car", "-o", &car]);
                (vec!["import", &car], Some(added))
            }
            Job::Gc => (vec!["gc"], None),
            Job::Repair => (vec!["check", "--repair"], None),
        };
        match job {
            Job::RepeatedPut => before = killed_once_pending(&before, &shim.unwrap().journal()),
            Job::Repair => damage_a_table_of_contents(&mut before),
            _ => {}
        }
        let arguments = arguments.into_iter().map(str::to_owned).collect();
        Self { job, before, earlier, added, arguments, _inputs: inputs }
    }

    pub fn arguments(&self) -> Vec<&str> {
        self.arguments.iter().map(String::as_str).collect()
    }

    pub fn is_put(&self) -> bool {
        self.arguments[0] == "put"
    }

    /// Runs the command to its end, and returns what it did.
    pub fn record(&self, shim: &Shim) -> Vec<Step> {
        let machine = Machine::new(&self.before, Some(shim));
        machine.json(&self.arguments());
        let (steps, mut disk) = (shim.journal(), Disk::holding(&self.before));
        steps.iter().for_each(|step| disk.apply(step));
        assert!(disk.after_kill().unseated() == machine.image().unseated(), "the shim has missed a change");
        steps
    }

    /// The repository is sound, has all that was acknowledged, and lets the command be repeated.
    /// `written` is all that the interrupted command wrote, whether or not it survived.
    pub fn assert_recovers(&self, machine: &Machine, written: &Image, is_acknowledged: bool) {
        self.assert_sound(machine, is_acknowledged);
        if !is_acknowledged {
            machine.json(&self.arguments());
            self.assert_sound(machine, true);
        }
        if let Some(earlier) = &self.earlier {
            earlier.assert_bytes_read_back(machine);
            earlier.assert_committed(machine, &[], None);
        }
        ledger::assert_one_certificate_for_each_height(&[written, &machine.image()]);
    }

    fn assert_sound(&self, machine: &Machine, is_acknowledged: bool) {
        let was_stored = self.is_put() && !machine.names("roots/pending").is_empty();
        let checked = machine.run(&["check"], None);
        if self.job == Job::Repair && !is_acknowledged && checked.code == 1 {
            let checked = checked.json();
            let count = |field: &str| checked[field].as_array().unwrap().len();
            assert_eq!(["damaged_packs", "damaged_captures", "problems"].map(count), [1, 0, 0], "{checked}");
        } else if self.job == Job::FirstPut
            && !is_acknowledged
            && !machine.names("").contains(&"format".into())
        {
            checked.exits(2).says("there is no repository");
        } else {
            assert_eq!(checked.exits(0).json()["clean"], true);
        }
        assert_eq!(machine.names("roots/pending"), [""; 0], "check left a commit pending");
        if is_acknowledged || was_stored {
            self.assert_done(machine);
        }
    }

    fn assert_done(&self, machine: &Machine) {
        if let Some(added) = &self.added {
            let foreign = ["--chain", text(&added.stored["chain"])];
            added.assert_bytes_read_back(machine);
            added.assert_committed(machine, if self.job == Job::Import { &foreign } else { &[] }, None);
            assert!(machine.names("roots/pins").iter().any(|pin| pin == added.root()), "it is not pinned");
        }
        match self.job {
            Job::LaterPut | Job::RepeatedPut => {
                assert_eq!(machine.run(&["ls", COLLECTION], None).exits(0).text().lines().count(), 8);
            }
            Job::Gc => assert_eq!(machine.names("packs").len(), 1),
            Job::Repair => assert_eq!(machine.names("quarantine").len(), 1),
            Job::FirstPut | Job::Import => {}
        }
    }
}

fn killed_once_pending(before: &Image, put: &[Step]) -> Image {
    let is_stored = |step: &Step| matches!(step, Step::Sync(path) if path.ends_with("pending"));
    let mut disk = Disk::holding(before);
    for step in put {
        disk.apply(step);
        if is_stored(step) && disk.after_kill().files_in("pending").count() == 1 {
            return disk.after_kill();
        }
    }
    panic!("the put was never pending");
}

/// This costs no block, so a repair can make the repository whole.
fn damage_a_table_of_contents(image: &mut Image) {
    let largest = image.files_in("packs").max_by_key(|(_, pack)| pack.len()).unwrap().0.to_owned();
    let pack = image.0.get_mut(&largest).unwrap().as_mut().unwrap();
    *pack.last_mut().unwrap() ^= 1;
}

/// Names the case in which an assertion fails.
pub struct Case(pub String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in this case: {}", self.0);
        }
    }
}

/// One ignored test for each job, which calls `$test` with its scenario and the shim.
macro_rules! for_each_job {
    ($test:ident) => {
        mod $test {
            $crate::durability::crashes::scenario::for_each_job!($test: first_put FirstPut, later_put LaterPut,
                repeated_put RepeatedPut, gc Gc, import Import, repair Repair);
        }
    };
    ($test:ident: $($name:ident $job:ident),*) => {$(
        #[test]
        #[ignore = "needs Linux with glibc, and cc"]
        fn $name() {
            use $crate::durability::crashes::{scenario::{Job, Scenario}, shim::Shim};
            let shim = Shim::compile();
            super::$test(&Scenario::new(Job::$job, Some(&shim)), &shim);
        }
    )*};
}
pub(super) use for_each_job;
