//! Finding the pins, collections and seals that are gone together with their records.
//!
//! The catalog lists each once its file is durable, and a removal leaves a mark first. So a listed root
//! that has neither a file nor a mark is lost, wherever a crash came.

use std::collections::{BTreeMap, BTreeSet};

use warchain_common::Result;
use warchain_formats::archive::Commit;

use warchain_store::index::{Index, IndexChanges, Records};
use warchain_store::{Cid, Store, gc};

use super::Repository;
use super::roots::{HasRoots, RootKind};

/// `KIND/NAME` → what that root points at.
const LISTED: Records = Records("listed roots");
const KINDS: [RootKind; 3] = [RootKind::Pins, RootKind::Collections, RootKind::Seals];

/// A root that is lost with its record.
pub struct VanishedRoot {
    pub kind: RootKind,
    pub name: String,
    cid: Cid,
}

fn listed(index: &Index, kind: RootKind) -> Result<BTreeMap<String, Cid>> {
    let parse = |(key, value): (Vec<u8>, Vec<u8>)| {
        Some((String::from_utf8(key).ok()?.split_once('/')?.1.to_owned(), Cid::read_bytes(&value[..]).ok()?))
    };
    Ok(index.records(LISTED, format!("{}/", kind.name()).as_bytes())?.into_iter().filter_map(parse).collect())
}

/// The changes that bring the catalog's list up to date. A lost root stays in it.
pub(crate) fn changes(store: &Store, index: &Index) -> Result<IndexChanges> {
    let (roots, mut changes) = (store.typed_roots(), IndexChanges::default());
    for kind in KINDS {
        let mut listed = listed(index, kind)?;
        for name in roots.names(kind)? {
            let known = listed.remove(&name);
            // Only a collection's root ever moves.
            if known.is_some() && kind != RootKind::Collections {
                continue;
            }
            match roots.get(kind, &name).map_err(warchain_common::Error::from) {
                Ok(Some(cid)) if known != Some(cid) => {
                    changes.set(LISTED, format!("{}/{name}", kind.name()), cid.to_bytes());
                }
                Err(error) if error.is_io_failure() => return Err(error),
                // `check` names a root that cannot be read.
                _ => {}
            }
        }
        for name in listed.keys() {
            if store.roots().was_removed(kind.name(), name)? {
                changes.unset(LISTED, format!("{}/{name}", kind.name()));
            }
        }
    }
    Ok(changes)
}

/// The longest history that goes on from the version `known`, among those that no root leads to.
pub fn latest_version(store: &Store, unreached: &[Cid], known: Cid) -> Cid {
    let parent = |cid: &Cid| Commit::read(store, cid).ok()?.parent;
    let distance = |head: Cid| std::iter::successors(Some(head), parent).position(|it| it == known);
    let later = unreached.iter().filter_map(|head| Some((distance(*head)?, *head)));
    later.max().map_or(known, |(_, head)| head)
}

pub fn vanished_roots(repository: &Repository) -> Result<Vec<VanishedRoot>> {
    let (roots, mut vanished) = (repository.roots(), Vec::new());
    for kind in KINDS {
        let listed = listed(repository.catalog().index, kind)?;
        if listed.is_empty() {
            continue;
        }
        let names = BTreeSet::from_iter(roots.names(kind)?);
        for (name, cid) in listed.into_iter().filter(|(name, _)| !names.contains(name)) {
            // A writer may have set it again meanwhile, which takes the mark away.
            if !repository.store.roots().was_removed(kind.name(), &name)? && roots.get(kind, &name)?.is_none()
            {
                vanished.push(VanishedRoot { kind, name, cid });
            }
        }
    }
    Ok(vanished)
}

/// Gives each vanished root a record again, which makes it a lost file like any other.
pub fn record_vanished_roots(repository: &Repository) -> Result<()> {
    let vanished = vanished_roots(repository)?;
    // The list may be behind a collection's last put.
    let has_collection = vanished.iter().any(|it| it.kind == RootKind::Collections);
    let unreached = if has_collection { gc::unreached_roots(&repository.store)? } else { Vec::new() };
    for VanishedRoot { kind, name, cid } in vanished {
        let cid = if kind == RootKind::Collections {
            latest_version(&repository.store, &unreached, cid)
        } else {
            cid
        };
        repository.store.inventory().typed_roots().record_lost(kind, &name, &cid)?;
    }
    Ok(())
}
