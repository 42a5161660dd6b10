//! Storing a plain file or a folder as UnixFS.
//!
//! One thread reads and cuts, a worker on each core hashes and compresses, and the caller's thread
//! joins the leaves into files and directories in the order that they were read.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::{fs, thread};

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, bounded};
use serde::{Deserialize, Serialize};
use warchain_common::{Error, Observer, Result, parallel, text};
use warchain_store::dag::Walk;
use warchain_store::dag::chunks::Chunker;
use warchain_store::dag::directory::{write_directory, write_symlink};
use warchain_store::dag::pb::Link;
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::{self, Cid, Codec, HashKind, IoContext, Lane, Store, Writer};

use crate::add_source::{Item, Source};
use crate::repository::PINS;
use crate::socket::forward;
use crate::tombstones::PARTLY_ERASED;
use crate::{Node, Request};

const HASH: HashKind = HashKind::Sha2_256;
/// How far reading may run ahead for each worker. A step holds at most 1 MiB.
const STEPS_PER_WORKER: usize = 16;
/// One reader cannot feed more.
const MAX_WORKERS: usize = 8;

/// A set of rules under which all IPFS software gives the same CID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Profile {
    /// Chunks of 1 MiB and no hidden files, as IPIP-499 defines it
    #[serde(rename = "unixfs-v1-2025")]
    #[value(name = "unixfs-v1-2025")]
    UnixfsV1_2025,
}

/// What to add, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Add {
    /// A file or folder; `-` is standard input.
    #[serde(with = "text::path")]
    pub path: PathBuf,
    /// The rules to follow in place of warchain's own.
    pub profile: Option<Profile>,
    /// Takes names that start with a dot even under a profile.
    pub hidden: bool,
}

impl Add {
    /// Adds `path` with the defaults.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

/// What a file or tree consists of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Its files.
    pub files: u64,
    /// Its directories, the top one included.
    pub directories: u64,
    /// Its symbolic links.
    pub symlinks: u64,
    /// The length of all its files.
    pub size: u64,
}

/// What an add did. The root is durable and pinned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    /// The file or the top directory.
    #[serde(with = "text")]
    pub root: Cid,
    /// What is under it.
    #[serde(flatten)]
    pub tally: Tally,
    /// What was left out.
    pub warnings: Vec<String>,
    /// The size of the new packs.
    pub added_bytes: u64,
    /// The size of the blocks that were not stored again.
    pub duplicate_bytes: u64,
}

impl Node {
    /// Stores a file or a folder, and pins it.
    pub fn add(&self, request: &Add) -> Result<Added> {
        forward!(self, |server| Request::Add(Add { path: server.share(&request.path)?, ..request.clone() }));
        let source = Source::survey(request, &self.folder)?;
        let repository = self.writing()?;
        let writer = repository.store.writer()?;
        let chunker = if request.profile.is_some() { Chunker::Fixed } else { Chunker::ByContent };
        let (root, tally) = store_source(&source, chunker, &writer, &*self.observer)?;
        let written = writer.finish()?;
        if repository.store.is_erased(&root)? {
            return Err(Error::Refused(format!(
                "{root} was erased here, and is not stored again; see `warchain access ls`"
            )));
        }
        let mut warnings = source.warnings;
        if !repository.access.book().obeyed.is_empty() && has_erased_part(&repository.store, root)? {
            warnings.push(PARTLY_ERASED.into());
        }
        if !repository.access.book().obeyed.is_empty() {
            warnings.push("erasures do not look inside added files; `put` a web archive instead".into());
        }
        repository.keep(PINS, &root)?;
        repository.index_roots(&*self.observer)?;
        warnings.extend(repository.warnings_of_withheld_files(&root)?);
        let (added_bytes, duplicate_bytes) = (written.pack_bytes(), written.duplicate_bytes());
        drop(written);
        self.merge_small_packs(&repository);
        Ok(Added { root, tally, warnings, added_bytes, duplicate_bytes })
    }
}

fn has_erased_part(store: &Store, root: Cid) -> Result<bool> {
    let mut walk = Walk::from_root(root);
    while let Some(cid) = walk.next_cid() {
        if store.is_erased(&cid)? {
            return Ok(true);
        }
        if Codec::of(&cid) != Some(Codec::Raw) {
            walk.descend(&store.get(&cid)?)?;
        }
    }
    Ok(false)
}

/// A chunk, and where to send its leaf.
type Job = (Bytes, Sender<warchain_store::Result<Part>>);

/// What the reader has come to. A folder's content comes between its start and its end.
enum Step {
    Leaf(Receiver<warchain_store::Result<Part>>),
    EndOfFile { name: Vec<u8> },
    Symlink { name: Vec<u8>, target: PathBuf },
    StartOfFolder,
    EndOfFolder { name: Vec<u8> },
}

fn store_source(
    source: &Source,
    chunker: Chunker,
    writer: &Writer,
    observer: &dyn Observer,
) -> Result<(Cid, Tally)> {
    let worker_count = parallel::cores().min(MAX_WORKERS);
    let (jobs, job_queue) = bounded(worker_count * STEPS_PER_WORKER);
    let (steps, step_queue) = bounded(worker_count * STEPS_PER_WORKER);
    thread::scope(|scope| {
        let reader = scope.spawn(move || read(source, chunker, &jobs, &steps));
        let queues = std::iter::repeat_n(job_queue, worker_count);
        let workers =
            Vec::from_iter(queues.map(|jobs| scope.spawn(move || store_leaves(jobs, writer.lane()))));
        let joined =
            join(step_queue, writer.lane(), |done| observer.advance("adding", done, source.size.max(done)));
        let read = parallel::joined(reader);
        let stored = Vec::from_iter(workers.into_iter().map(parallel::joined));
        // The reader's error is the cause of what follows it, unless it was only cut off.
        let (root, tally) = match (read, joined) {
            (Ok(()) | Err(Halt::Unheard), joined) => joined?,
            (Err(Halt::Failed(error)), _) => return Err(error),
        };
        stored.into_iter().collect::<warchain_store::Result<()>>()?;
        let gone = || Error::Refused("the input disappeared while it was being added".into());
        Ok((root.ok_or_else(gone)?, tally))
    })
}

/// Why the reader stopped early.
enum Halt {
    Failed(Error),
    /// A later stage has failed, and has the cause.
    Unheard,
}

impl From<warchain_store::Error> for Halt {
    fn from(error: warchain_store::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl<T> From<crossbeam_channel::SendError<T>> for Halt {
    fn from(_: crossbeam_channel::SendError<T>) -> Self {
        Self::Unheard
    }
}

fn read(source: &Source, chunker: Chunker, jobs: &Sender<Job>, steps: &Sender<Step>) -> Result<(), Halt> {
    let mut open_folders = Vec::new();
    for found in source.walk() {
        let found = found.map_err(Halt::Failed)?;
        for name in open_folders.drain(found.depth.min(open_folders.len())..).rev() {
            steps.send(Step::EndOfFolder { name })?;
        }
        let (path, name) = (&found.path, found.path.file_name().unwrap_or_default().as_bytes().to_vec());
        match found.item {
            Item::File => {
                for chunk in chunker.chunks(found.open()?) {
                    let (answer, leaf) = bounded(1);
                    jobs.send((chunk.context("read", path)?, answer))?;
                    steps.send(Step::Leaf(leaf))?;
                }
                steps.send(Step::EndOfFile { name })?;
            }
            Item::Symlink => {
                steps.send(Step::Symlink { name, target: fs::read_link(path).context("read", path)? })?
            }
            Item::Folder => {
                open_folders.push(name);
                steps.send(Step::StartOfFolder)?;
            }
            Item::LeftOut(_) => {}
        }
    }
    Ok(open_folders.into_iter().rev().try_for_each(|name| steps.send(Step::EndOfFolder { name }))?)
}

fn store_leaves(jobs: Receiver<Job>, mut lane: Lane) -> warchain_store::Result<()> {
    for (chunk, answer) in jobs {
        // Nobody listens once another leaf has failed.
        _ = answer.send(Part::leaf(chunk, HASH, &mut lane));
    }
    lane.finish()
}

/// Builds the nodes above the leaves. There is no root if the steps end early.
fn join(steps: Receiver<Step>, mut lane: Lane, progress: impl Fn(u64)) -> Result<(Option<Cid>, Tally)> {
    let (mut file, mut tally, mut root) = (FileBuilder::new(HASH), Tally::default(), None);
    let mut open_folders: Vec<Vec<Link>> = Vec::new();
    for step in steps {
        let entry = match step {
            Step::Leaf(leaf) => {
                let leaf = leaf
                    .recv()
                    .map_err(|_| warchain_store::Error::Stopped("a worker has ended".into()))??;
                file.push(leaf, &mut lane)?;
                tally.size += leaf.size;
                progress(tally.size);
                continue;
            }
            Step::StartOfFolder => {
                open_folders.push(Vec::new());
                continue;
            }
            Step::EndOfFile { name } => {
                tally.files += 1;
                std::mem::replace(&mut file, FileBuilder::new(HASH)).finish(&mut lane)?.link().named(name)
            }
            Step::Symlink { name, target } => {
                tally.symlinks += 1;
                write_symlink(&target.into_os_string().into_vec(), HASH, &mut lane)?.named(name)
            }
            Step::EndOfFolder { name } => {
                tally.directories += 1;
                write_directory(open_folders.pop().unwrap_or_default(), HASH, &mut lane)?.named(name)
            }
        };
        match open_folders.last_mut() {
            Some(entries) => entries.push(entry),
            None => root = Some(entry.cid),
        }
    }
    lane.finish()?;
    Ok((root, tally))
}
