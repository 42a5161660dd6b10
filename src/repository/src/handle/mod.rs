//! The two handles of an open repository, and the state that all other work reads: roots, indexes and keys.

pub mod captures;
pub mod codes;
pub mod completeness;
pub mod held_copies;
pub mod indexing;
pub mod kept;
pub mod keys;
pub mod root_listing;
pub mod roots;
pub mod rule_scope;
pub mod unpacked;

use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use warchain_common::{Observer, Result};
use warchain_ledger::index::LedgerIndex;
use warchain_store::index::Index;
use warchain_store::{Cid, Store};

use self::roots::TypedRoots;
use crate::access::{Access, RuleSet, Viewer, ViewerFilter};
use crate::catalog::Catalog;

pub(crate) use self::codes::StateError;
pub use self::roots::{HasRoots, RootKind};

/// A repository's folder, for work on its small files. It needs no open repository.
pub struct StateFiles<'a> {
    pub folder: &'a Path,
    pub observer: &'a dyn Observer,
    pub extension: &'static dyn Extension,
}

/// An open repository. It only gives access to its parts: the work is done by functions that take it.
pub struct Repository {
    // Declared first so that it is closed before the store gives up the lock.
    index: Arc<Index>,
    pub store: Store,
    /// Held while the ledger's index is written, which a server's chain does without the write guard.
    pub indexing: Arc<Mutex<()>>,
    pub access: Arc<Access>,
    /// Whose access filter the store has, if any.
    pub viewer: Option<Viewer>,
    pub extension: &'static dyn Extension,
}

/// A repository with the right to change its roots and rules.
///
/// In a command, its store holds the repository's lock. A server holds that lock all the time, so there it
/// has the server's write guard.
pub struct WriteRepository {
    repository: Repository,
    _guard: Option<Box<dyn Send + Sync>>,
}

impl WriteRepository {
    /// For a caller that holds the repository's lock in a command, or else passes the server's `guard`.
    pub fn new(repository: Repository, guard: Option<Box<dyn Send + Sync>>) -> Self {
        Self { repository, _guard: guard }
    }

    /// Lets a server's other writers go on, for example while this one waits for the chain.
    pub fn into_reader(self) -> Repository {
        self.repository
    }
}

impl Deref for WriteRepository {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
}

/// What the crates above this one keep in a repository: their derived indexes and their own state.
pub trait Extension: Send + Sync {
    /// Adds ledger batches that were just indexed to the derived indexes.
    fn index_batches(&self, repository: &Repository, numbers: Range<u32>) -> Result<()>;

    /// The collections that are gone although a published name follows them, with their latest versions.
    fn lost_collections(&self, repository: &Repository) -> Result<Vec<(String, Cid)>>;

    /// Parses each file of settings in `folder`, and gives the outcome with the file's name.
    fn check_settings(&self, folder: &Path) -> Vec<(Result<()>, String)>;
}

impl Repository {
    pub fn new(index: Index, store: Store, rule_set: RuleSet, extension: &'static dyn Extension) -> Self {
        let access = Arc::<Access>::default();
        rule_set.apply_to(&store);
        access.replace(rule_set);
        Self { index: Arc::new(index), store, indexing: Arc::default(), access, viewer: None, extension }
    }

    pub fn filter_for(&self, viewer: Viewer) -> ViewerFilter {
        ViewerFilter { access: self.access.clone(), index: self.index.clone(), viewer }
    }

    /// The repository through the access filter of `viewer`.
    pub fn seen_by(mut self, viewer: Viewer) -> Self {
        (self.store, self.viewer) = (self.store.filtered(Arc::new(self.filter_for(viewer))), Some(viewer));
        self
    }

    /// Another handle, without any access filter.
    pub fn unfiltered(&self) -> Self {
        Self { store: self.store.unfiltered(), viewer: None, ..self.share() }
    }

    /// Another handle to the same repository.
    pub fn share(&self) -> Self {
        Self {
            index: self.index.clone(),
            store: self.store.clone(),
            indexing: self.indexing.clone(),
            access: self.access.clone(),
            viewer: self.viewer,
            extension: self.extension,
        }
    }

    pub fn roots(&self) -> TypedRoots {
        self.store.typed_roots()
    }

    pub fn catalog_path(folder: &Path) -> PathBuf {
        folder.join("index").join("catalog.redb")
    }

    pub fn catalog(&self) -> Catalog<'_> {
        Catalog { store: &self.store, index: &self.index }
    }

    pub fn ledger(&self) -> LedgerIndex<'_> {
        LedgerIndex { store: &self.store, index: &self.index }
    }
}
