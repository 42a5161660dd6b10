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
use warchain_common::{Code, Error, Observer, Result, parallel, text};
use warchain_repository::handle::indexing::index_roots;
use warchain_repository::handle::kept::keep_root;
use warchain_repository::handle::roots::RootKind;
use warchain_repository::handle::rule_scope::mark_loose;
use warchain_repository::integrity::gc::merge_small_packs;
use warchain_repository::rules::credentials::{search_for_credentials, warning_of_credentials};
use warchain_repository::rules::shared_records::warnings_of_withheld_files;
use warchain_repository::rules::tombstones::PARTLY_ERASED;
use warchain_store::dag::Walk;
use warchain_store::dag::chunks::Chunker;
use warchain_store::dag::directory::{write_directory, write_symlink};
use warchain_store::dag::pb::Link;
use warchain_store::dag::unixfs::{FileBuilder, Part};
use warchain_store::{self, Cid, Codec, FrameWriter, HashKind, IoContext, Store, Writer};

use super::add_source::{Add, AddInput, InputKind};
use crate::access::enforce::enforce_erasures_again;
use crate::context::Context;
use crate::context::operation::{Operation, ServerConnection};
use crate::error::NodeError;
use crate::reading::tree::TreeCounts;

const HASH: HashKind = HashKind::Sha2_256;
/// How far reading may run ahead for each worker. A step holds at most 1 MiB.
const STEPS_PER_WORKER: usize = 16;
/// One reader cannot feed more.
const MAX_WORKERS: usize = 8;

/// What an add did. The root is durable and pinned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Added {
    /// The file or the top directory.
    #[serde(with = "text")]
    pub root: Cid,
    /// What is under it.
    #[serde(flatten)]
    pub counts: TreeCounts,
    /// What was left out.
    pub warnings: Vec<String>,
    /// The size of the new packs.
    pub added_bytes: u64,
    /// The size of the blocks that were not stored again.
    pub duplicate_bytes: u64,
}

/// Stores a file or a folder, and pins it.
pub fn add(context: &Context, request: &Add) -> Result<Added> {
    context.execute(request)
}

impl Operation for Add {
    const NAME: &str = "add";
    type Output = Added;

    fn share_inputs(&self, server: &ServerConnection) -> Result<Self> {
        Ok(Self { path: server.share(&self.path)?, ..self.clone() })
    }

    fn activity(&self, output: &Added) -> Option<(&'static str, String, String)> {
        Some(("add", output.root.to_string(), String::new()))
    }

    fn run(&self, context: &Context) -> Result<Added> {
        let source = AddInput::survey(self, &context.folder)?;
        let repository = context.writing()?;
        let writer = repository.store.writer()?;
        let chunker = if self.profile.is_some() { Chunker::Fixed } else { Chunker::ByContent };
        let (root, counts) = store_source(&source, chunker, &writer, &*context.observer)?;
        let written = writer.finish()?;
        if !repository.access.rule_set().obeyed.is_empty() && !repository.store.is_erased(&root)? {
            mark_loose(&repository, &[root])?;
            enforce_erasures_again(context, &repository)?;
        }
        if repository.store.is_erased(&root)? {
            return Err(NodeError::InvalidRequest.because(format!(
                "{root} is or holds what was erased here, and is not stored again; see `warchain access ls`"
            )));
        }
        let mut warnings = source.warnings;
        if !repository.access.rule_set().obeyed.is_empty() && has_erased_part(&repository.store, root)? {
            warnings.push(PARTLY_ERASED.into());
        }
        search_for_credentials(&repository, &root)?;
        keep_root(&repository, RootKind::Pins, &root)?;
        index_roots(&repository, &*context.observer)?;
        warnings.extend(warning_of_credentials(&repository, &root)?);
        warnings.extend(warnings_of_withheld_files(&repository, &root)?);
        let (added_bytes, duplicate_bytes) = (written.pack_bytes(), written.duplicate_bytes());
        drop(written);
        merge_small_packs(&repository, &*context.observer);
        Ok(Added { root, counts, warnings, added_bytes, duplicate_bytes })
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

/// One step of the reader. A folder's content comes between its start and its end.
enum Step {
    Leaf(Receiver<warchain_store::Result<Part>>),
    EndOfFile { name: Vec<u8> },
    Symlink { name: Vec<u8>, target: PathBuf },
    StartOfFolder,
    EndOfFolder { name: Vec<u8> },
}

fn store_source(
    source: &AddInput,
    chunker: Chunker,
    writer: &Writer,
    observer: &dyn Observer,
) -> Result<(Cid, TreeCounts)> {
    let worker_count = parallel::cores().min(MAX_WORKERS);
    let (jobs, job_queue) = bounded(worker_count * STEPS_PER_WORKER);
    let (steps, step_queue) = bounded(worker_count * STEPS_PER_WORKER);
    thread::scope(|scope| {
        let reader = scope.spawn(move || read(source, chunker, &jobs, &steps));
        let queues = std::iter::repeat_n(job_queue, worker_count);
        let workers =
            Vec::from_iter(queues.map(|jobs| scope.spawn(move || store_leaves(jobs, writer.frame_writer()))));
        let joined = join(step_queue, writer.frame_writer(), |done| {
            observer.advance("adding", done, source.size.max(done))
        });
        let read = parallel::joined(reader);
        let stored = Vec::from_iter(workers.into_iter().map(parallel::joined));
        // The reader's error is the cause of what follows it, unless it was only cut off.
        let (root, counts) = match (read, joined) {
            (Ok(()) | Err(ReadEnd::Disconnected), joined) => joined?,
            (Err(ReadEnd::Failed(error)), _) => return Err(error),
        };
        stored.into_iter().collect::<warchain_store::Result<()>>()?;
        let gone = || NodeError::InvalidRequest.because("the input disappeared while it was being added");
        Ok((root.ok_or_else(gone)?, counts))
    })
}

/// Why the reader stopped early.
enum ReadEnd {
    Failed(Error),
    /// A later stage has failed, and has the cause.
    Disconnected,
}

impl From<warchain_store::Error> for ReadEnd {
    fn from(error: warchain_store::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl<T> From<crossbeam_channel::SendError<T>> for ReadEnd {
    fn from(_: crossbeam_channel::SendError<T>) -> Self {
        Self::Disconnected
    }
}

fn read(
    source: &AddInput,
    chunker: Chunker,
    jobs: &Sender<Job>,
    steps: &Sender<Step>,
) -> Result<(), ReadEnd> {
    let mut open_folders = Vec::new();
    for found in source.walk() {
        let found = found.map_err(ReadEnd::Failed)?;
        for name in open_folders.drain(found.depth.min(open_folders.len())..).rev() {
            steps.send(Step::EndOfFolder { name })?;
        }
        let (path, name) = (&found.path, found.path.file_name().unwrap_or_default().as_bytes().to_vec());
        match found.item {
            InputKind::File => {
                for chunk in chunker.chunks(found.open()?) {
                    let (answer, leaf) = bounded(1);
                    jobs.send((chunk.context("read", path)?, answer))?;
                    steps.send(Step::Leaf(leaf))?;
                }
                steps.send(Step::EndOfFile { name })?;
            }
            InputKind::Symlink => {
                steps.send(Step::Symlink { name, target: fs::read_link(path).context("read", path)? })?
            }
            InputKind::Folder => {
                open_folders.push(name);
                steps.send(Step::StartOfFolder)?;
            }
            InputKind::LeftOut(_) => {}
        }
    }
    Ok(open_folders.into_iter().rev().try_for_each(|name| steps.send(Step::EndOfFolder { name }))?)
}

fn store_leaves(jobs: Receiver<Job>, mut lane: FrameWriter) -> warchain_store::Result<()> {
    for (chunk, answer) in jobs {
        // Nobody listens once another leaf has failed.
        _ = answer.send(Part::leaf(chunk, HASH, &mut lane));
    }
    lane.finish()
}

/// Builds the nodes above the leaves. There is no root if the steps end early.
fn join(
    steps: Receiver<Step>,
    mut lane: FrameWriter,
    progress: impl Fn(u64),
) -> Result<(Option<Cid>, TreeCounts)> {
    let (mut file, mut counts, mut root) = (FileBuilder::new(HASH), TreeCounts::default(), None);
    let mut open_folders: Vec<Vec<Link>> = Vec::new();
    for step in steps {
        let entry = match step {
            Step::Leaf(leaf) => {
                let leaf = leaf
                    .recv()
                    .map_err(|_| warchain_store::Error::Stopped("a worker has ended".into()))??;
                file.push(leaf, &mut lane)?;
                counts.size += leaf.size;
                progress(counts.size);
                continue;
            }
            Step::StartOfFolder => {
                open_folders.push(Vec::new());
                continue;
            }
            Step::EndOfFile { name } => {
                counts.files += 1;
                std::mem::replace(&mut file, FileBuilder::new(HASH)).finish(&mut lane)?.link().named(name)
            }
            Step::Symlink { name, target } => {
                counts.symlinks += 1;
                write_symlink(&target.into_os_string().into_vec(), HASH, &mut lane)?.named(name)
            }
            Step::EndOfFolder { name } => {
                counts.directories += 1;
                write_directory(open_folders.pop().unwrap_or_default(), HASH, &mut lane)?.named(name)
            }
        };
        match open_folders.last_mut() {
            Some(entries) => entries.push(entry),
            None => root = Some(entry.cid),
        }
    }
    lane.finish()?;
    Ok((root, counts))
}
