//! Running the `warchain` binary on a repository of its own.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

/// A temporary working folder, with a repository in `repo`.
pub struct Place(TempDir);

/// A command that has ended.
#[derive(Debug)]
pub struct Ended {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and returns its name for use as an argument.
    pub fn write<'a>(&self, name: &'a str, content: impl AsRef<[u8]>) -> &'a str {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        name
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warchain"));
        command.args(arguments).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("WARCHAIN_REPO", self.path("repo")).env_remove("WARCHAIN_PASSPHRASE");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ended {
        Ended::of(&mut self.command(arguments))
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Ended {
        let mut command = self.command(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that refuses its input need not read all of it.
            scope.spawn(move || stdin.write_all(input).is_ok());
            child.wait_with_output().unwrap().into()
        })
    }

    /// The one object of a command that succeeds.
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--json"]].concat()).exits(0).json()
    }

    /// The lines of a command that succeeds.
    pub fn rows(&self, arguments: &[&str]) -> Vec<Value> {
        let text = self.run(&[arguments, &["--json"]].concat()).exits(0).text();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Puts `content` under `name`, and returns the crawl's root.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        text(&self.json(&["put", self.write(name, content)])["root"]).to_owned()
    }

    pub fn get(&self, cid: &Value) -> Vec<u8> {
        self.run(&["get", text(cid)]).exits(0).stdout
    }

    /// The packs, largest first.
    pub fn packs(&self) -> Vec<PathBuf> {
        let mut packs: Vec<_> =
            fs::read_dir(self.path("repo/packs")).unwrap().map(|it| it.unwrap().path()).collect();
        packs.sort_by_key(|pack| std::cmp::Reverse(pack.metadata().unwrap().len()));
        packs
    }
}

impl From<std::process::Output> for Ended {
    fn from(output: std::process::Output) -> Self {
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Self { code: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr }
    }
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()))
            .into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let start = String::from_utf8_lossy(&self.stdout[..self.stdout.len().min(2000)]);
        assert_eq!(self.code, code, "stderr: {}\nstdout: {start}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {:?}", self.stderr);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn sha256(bytes: &[u8]) -> String {
    warchain_common::Digest::of(bytes).to_string()
}

/// A file of this project.
pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file of the shared corpus.
pub fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("WARCHAIN_SHARED").expect("WARCHAIN_SHARED names the shared folder"))
        .join(path)
}

/// An answer of `verify` without what only a ledger can tell.
pub fn without_standing(mut answer: Value) -> Value {
    for field in ["independent_crawlers", "seen_by", "revocations_known_to", "in_history", "not_proven"] {
        answer.as_object_mut().unwrap().remove(field).unwrap();
    }
    answer
}

/// `value` after a trip through JSON, as between a command and a server. It must come back equal.
pub fn through_json<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: T) -> T {
    let back = serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap();
    assert_eq!(value, back);
    back
}
