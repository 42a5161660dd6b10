//! Keeping the crawls that a change took out of a collection, for as long as that change can be undone.
//!
//! They are not pinned, so nothing lists them. They stay marked as loose, so that rules and erasures reach them.

use std::collections::BTreeSet;

use warchain_common::{Result, Time, text};
use warchain_ledger::chain::HASH;
use warchain_store::dag::cbor::TypedNode as _;
use warchain_store::dag::list::List;
use warchain_store::{Cid, typed_node};

use crate::handle::{Repository, RootKind, WriteRepository};

typed_node!(
    "undo",
    1,
    /// What is needed to undo one change.
    pub struct UndoHold {
        /// The version that made the change.
        #[serde(with = "text")]
        pub version: Cid,
        /// From then on, gc gives it up.
        pub until: Time,
        /// The crawls that left.
        pub crawls: List,
        /// The collection's versions as raw blocks, since a deleted collection has no root that keeps them.
        pub history: List,
        /// For a delete, how many copies were asked for.
        pub copies: u8,
        /// For a delete, the label of each name that was published for the collection, and its publication.
        pub names: Vec<(String, Cid)>,
    }
);

impl UndoHold {
    pub fn read_crawls(&self, repository: &Repository) -> Result<Vec<Cid>> {
        Ok(self.crawls.iter(&repository.store).collect::<Result<_, _>>()?)
    }
}

pub fn undo_holds(repository: &Repository) -> Result<Vec<UndoHold>> {
    let holds = repository.roots().list(RootKind::Undo)?;
    holds.iter().map(|(_, cid)| Ok(UndoHold::read(&repository.store, cid)?)).collect()
}

pub fn undo_hold_of(repository: &Repository, version: &Cid) -> Result<Option<UndoHold>> {
    let root = repository.roots().get(RootKind::Undo, &version.to_string())?;
    Ok(root.map(|cid| UndoHold::read(&repository.store, &cid)).transpose()?)
}

/// Every crawl that is kept so that a change can be undone.
pub fn crawls_held_for_undo(repository: &Repository) -> Result<BTreeSet<Cid>> {
    let mut crawls = BTreeSet::new();
    for hold in undo_holds(repository)? {
        crawls.extend(hold.read_crawls(repository)?);
    }
    Ok(crawls)
}

/// Stops keeping one crawl for an undo, and returns whether it was kept so.
pub fn give_up_held_crawl(repository: &WriteRepository, crawl: &Cid) -> Result<bool> {
    let mut was_held = false;
    for hold in undo_holds(repository)? {
        let crawls = hold.read_crawls(repository)?;
        if crawls.contains(crawl) {
            let (mut blocks, name) = (Vec::new(), hold.version.to_string());
            let crawls = List::write(crawls.into_iter().filter(|it| it != crawl), HASH, &mut blocks)?;
            let root = UndoHold { crawls, ..hold }.write(HASH, &mut blocks)?;
            let _held = repository.store.put(&blocks)?;
            repository.roots().set(RootKind::Undo, &name, &root)?;
            was_held = true;
        }
    }
    Ok(was_held)
}

pub(crate) fn drop_expired_holds(repository: &WriteRepository) -> Result<()> {
    for hold in undo_holds(repository)?.iter().filter(|hold| hold.until <= Time::now()) {
        repository.roots().remove(RootKind::Undo, &hold.version.to_string())?;
    }
    Ok(())
}
