//! Running warchain with `shim.c` preloaded.

use std::path::PathBuf;
use std::process::Command;

use crate::support::command::{Ended, Place, in_project};

/// The compiled shim, in a folder that also takes its journal.
pub struct Shim(Place);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The operation with this number fails once.
    Operation(usize),
    /// The disk is full after this many operations that need space.
    FullAfter(usize),
}

/// One thing that a command did. Paths start below the watched folder.
pub enum Step {
    Create(PathBuf),
    Mkdir(PathBuf),
    Rename(PathBuf, PathBuf),
    Unlink(PathBuf),
    Write(PathBuf, usize, Vec<u8>),
    Truncate(PathBuf, usize),
    Sync(PathBuf),
    /// It began to print its result.
    Answer,
    /// The shim failed the operation described.
    Failed(String),
}

impl Shim {
    pub fn compile() -> Self {
        let place = Place::new();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-pthread", "-o"]).arg(place.path("shim.so"));
        Ended::of(cc.arg(in_project("tests/it/durability/crashes/shim.c")).arg("-ldl")).exits(0);
        Self(place)
    }

    /// Makes `command` run under the shim, which watches all of `place`.
    pub fn preload(&self, command: &mut Command, place: &Place, fault: Option<Fault>) {
        command.env("LD_PRELOAD", self.0.path("shim.so")).env("SHIM_JOURNAL", self.0.path("journal"));
        command.env("SHIM_FOLDER", place.path("").canonicalize().unwrap());
        match fault {
            Some(Fault::Operation(number)) => command.env("SHIM_FAIL", number.to_string()),
            Some(Fault::FullAfter(count)) => command.env("SHIM_FULL_FROM", count.to_string()),
            None => command,
        };
    }

    /// What the last command did, reads aside.
    pub fn journal(&self) -> Vec<Step> {
        let journal = self.0.read("journal");
        let (mut rest, mut steps) = (&journal[..], Vec::new());
        while let Some(end) = memchr::memchr(b'\n', rest) {
            let fields: Vec<&str> = str::from_utf8(&rest[..end]).unwrap().split('\t').collect();
            let [operation, name, argument, length] = fields[..] else { panic!("{fields:?} is no step") };
            let (path, data);
            (path, (data, rest)) = (PathBuf::from(name), rest[end + 1..].split_at(length.parse().unwrap()));
            steps.push(match operation {
                "open" | "read" | "list" => continue,
                "create" => Step::Create(path),
                "mkdir" => Step::Mkdir(path),
                "rename" => Step::Rename(path, argument.into()),
                "unlink" => Step::Unlink(path),
                "write" => Step::Write(path, argument.parse().unwrap(), data.to_vec()),
                "truncate" => Step::Truncate(path, argument.parse().unwrap()),
                "sync" => Step::Sync(path),
                "answer" => Step::Answer,
                "failed" => Step::Failed(format!("{argument} {name}")),
                other => panic!("{other} is no operation"),
            });
        }
        steps
    }
}

/// The first operation that the shim failed.
pub fn failed(steps: &[Step]) -> Option<&str> {
    steps.iter().find_map(|step| if let Step::Failed(what) = step { Some(what.as_str()) } else { None })
}
