//! Storing archives or a document as a crawl.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Error, Result, parallel, text};
use warchain_ledger::chain::Entry;
use warchain_repository::ingest::{self, Document, Inputs, Settings};
use warchain_store::{self, HashKind, Roots};

use crate::socket::forward;
use crate::{Node, Request, Stored};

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
    /// Puts `paths` with the defaults.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

impl Node {
    /// Stores archives or a document, and commits their captures.
    pub fn put(&self, request: &Put) -> Result<Stored> {
        forward!(self, |server| Request::Put(Put {
            paths: request.paths.iter().map(|path| server.share(path)).collect::<Result<_>>()?,
            ..request.clone()
        }));
        let inputs = self.inputs_of(request)?;
        let threads = request.threads.unwrap_or_else(parallel::cores).max(1);
        let roots = &crate::packages::trusted_roots(&self.folder, &*self.observer);
        let settings =
            Settings { hash: request.hash, exact: request.exact, threads, scratch: &self.folder, roots };
        self.store_and_commit(
            self.writing()?,
            request.collection.as_ref(),
            request.timeout,
            |_, writer, enter| {
                ingest::ingest(writer, inputs, settings, &*self.observer, |cid, capture, document| {
                    enter(Entry::new(cid, capture, document))
                })
            },
        )
    }

    /// Refuses what cannot be put, before anything is stored or waited for.
    fn inputs_of(&self, request: &Put) -> Result<Inputs> {
        request.collection.iter().try_for_each(|name| check_collection_name(name))?;
        match (&request.document, &request.paths[..]) {
            (None, paths) => Inputs::archives(paths, &self.folder),
            (Some(document), [path]) => Inputs::document(path, document, &self.folder),
            (Some(_), _) => Err(Error::Refused("--url takes exactly one file".into())),
        }
    }
}

pub(crate) fn check_collection_name(name: &str) -> Result<()> {
    Roots::check_name(name)?;
    match warchain_store::parse_cid(name) {
        Ok(_) => Err(Error::Refused(format!("{name} cannot name a collection, since it is a CID"))),
        Err(_) => Ok(()),
    }
}
