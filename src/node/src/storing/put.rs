//! Storing archives or a document as a crawl.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Result, Time, parallel, text};
use warchain_ledger::chain::Entry;
use warchain_repository::handle::kept::{check_collection_name, renamed_to};
use warchain_repository::ingest::{self, Document, IngestSettings, Inputs};
use warchain_store::HashKind;

use super::commit::{Purpose, Stored, store_and_commit};
use crate::access::staff::{require_collection, require_no_limits};
use crate::context::Context;
use crate::context::operation::{Operation, ServerConnection};
use crate::error::NodeError;
use crate::reading::verify::packages::trusted_roots;

/// What to put, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Put {
    /// Files and folders; `-` is standard input.
    #[serde(with = "text::paths")]
    pub paths: Vec<PathBuf>,
    /// Takes the one path as a plain document, and not as an archive.
    pub document: Option<Document>,
    /// The collection to add the crawl to.
    pub collection: Option<String>,
    /// Keeps each input as it was given, too.
    pub exact: bool,
    /// The function behind the CIDs.
    pub hash: HashKind,
    /// How long to wait for the commit; a minute by default.
    pub timeout: Option<Duration>,
    /// How many workers to use; by default one for each core. No CID depends on it.
    pub threads: Option<usize>,
}

impl Put {
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// Stores archives or a document, and commits their captures.
pub fn put(context: &Context, request: &Put) -> Result<Stored> {
    match &request.collection {
        Some(name) => require_collection(context, name)?,
        None => require_no_limits(context, "a put needs one of them as its collection")?,
    }
    context.execute(request)
}

/// `started` is when the crawl began that this put is a part of.
fn put_here(context: &Context, request: &Put, started: Option<Time>) -> Result<Stored> {
    let inputs = inputs_of(&context.folder, request)?;
    let threads = request.threads.unwrap_or_else(parallel::cores).max(1);
    let roots = &trusted_roots(&context.folder, &*context.observer);
    let settings =
        IngestSettings { hash: request.hash, exact: request.exact, threads, scratch: &context.folder, roots };
    let (repository, purpose) =
        (context.writing()?, started.map_or(Purpose::Command, |_| Purpose::CrawlSegment));
    // A crawl follows its collection through a rename.
    let renamed =
        request.collection.as_ref().zip(started).map(|(name, since)| renamed_to(&repository, name, since));
    let collection = renamed.transpose()?.flatten().or(request.collection.clone());
    store_and_commit(
        context,
        repository,
        collection.as_ref(),
        request.timeout,
        purpose,
        |repository, writer, enter| {
            let shown = context.for_viewer(repository.share());
            ingest::ingest(
                writer,
                shown.catalog(),
                inputs,
                settings,
                &*context.observer,
                |cid, capture, document| enter(Entry::new(cid, capture, document)),
            )
        },
    )
}

/// Refuses what cannot be put, before anything is stored or waited for.
fn inputs_of(folder: &Path, request: &Put) -> Result<Inputs> {
    request.collection.iter().try_for_each(|name| check_collection_name(name))?;
    match (&request.document, &request.paths[..]) {
        (None, paths) => Inputs::archives(paths, folder),
        (Some(document), [path]) => Inputs::document(path, document, folder),
        (Some(_), _) => Err(NodeError::InvalidRequest.because("--url takes exactly one file")),
    }
}

impl Operation for Put {
    const NAME: &str = "put";
    type Output = Stored;

    fn share_inputs(&self, server: &ServerConnection) -> Result<Self> {
        Ok(Self {
            paths: self.paths.iter().map(|path| server.share(path)).collect::<Result<_>>()?,
            ..self.clone()
        })
    }

    fn run(&self, context: &Context) -> Result<Stored> {
        put_here(context, self, None)
    }
}

/// A put of one file that the crawler has written, and when that crawl began.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PutSegment(pub Put, pub Time);

impl Operation for PutSegment {
    const NAME: &str = "put-segment";
    type Output = Stored;

    fn share_inputs(&self, server: &ServerConnection) -> Result<Self> {
        self.0.share_inputs(server).map(|put| Self(put, self.1))
    }

    fn run(&self, context: &Context) -> Result<Stored> {
        put_here(context, &self.0, Some(self.1))
    }
}
