//! Signing and storing tombstones.

use std::collections::HashSet;

use warchain_common::digest::Hasher;
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::SecretKey;
use warchain_store::dag::cbor;
use warchain_store::index::Records;
use warchain_store::{Cid, Codec, HashKind};

use crate::access::{Coverage, Erasure, Tombstone};
use crate::handle::roots::RootKind;
use crate::handle::{Repository, WriteRepository};

pub const PARTLY_ERASED: &str =
    "part of it was erased here, and is not stored again; see `warchain access ls`";
/// A root → a hash of the tombstones that it was cleared under. The empty key stands for all roots.
pub(crate) const CLEARED: Records = Records("cleared roots");

pub fn as_raw(digest: &Digest) -> Cid {
    HashKind::Sha2_256.cid(Codec::Raw, &digest.0)
}

pub fn new_blocks(repository: &Repository, reach: &Coverage) -> Vec<Digest> {
    let mut blocks = reach.sorted_leaves();
    blocks.retain(|digest| !repository.store.is_banned(&as_raw(digest)));
    blocks
}

pub fn erasure_of(key: &SecretKey, reach: &Coverage, blocks: Vec<Digest>) -> Erasure {
    let (roots, (reason, is_order, captures, bodies)) =
        (reach.roots.iter().map(Digest::in_cid).collect(), Default::default());
    Erasure { authority: key.public(), time: Time::now(), reason, is_order, roots, captures, bodies, blocks }
}

/// Signs and obeys the tombstones for an erasure, and gives their ids.
pub fn sign_tombstones(
    repository: &WriteRepository,
    erasure: Erasure,
    key: &SecretKey,
) -> Result<Vec<Digest>> {
    let tombstones = erasure
        .into_parts()
        .into_iter()
        .map(|part| Tombstone::sign(part, key))
        .collect::<Result<Vec<_>>>()?;
    keep_tombstones(repository, &tombstones, true)?;
    tombstones.iter().map(Tombstone::id).collect()
}

/// Stores tombstones. With `obeys`, their blocks become unreadable at once.
pub fn keep_tombstones(repository: &WriteRepository, tombstones: &[Tombstone], obeys: bool) -> Result<()> {
    let rule_set =
        repository.access.rule_set().with_tombstones(repository.store.folder(), tombstones, obeys)?;
    rule_set.apply_to(&repository.store);
    repository.access.replace(rule_set);
    Ok(())
}

/// Whether a tombstone names a part of a ledger or of a DAG's structure, which an honest one never does.
pub fn would_harm_ledger(repository: &Repository, tombstone: &Tombstone) -> Result<bool> {
    for digest in &tombstone.content.blocks {
        let cid = HashKind::Sha2_256.cid(Codec::DagCbor, &digest.0);
        let Some(block) = Error::if_available(repository.store.get(&cid))? else {
            continue;
        };
        if cbor::type_of(&block).is_some() || repository.ledger().is_entries(&block)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether no root or tombstone has come since the packs were last cleared.
pub(crate) fn are_erasures_done(repository: &Repository) -> Result<bool> {
    Ok(repository.access.rule_set().obeyed.is_empty()
        || repository.catalog().index.record(CLEARED, b"")? == Some(erasures_state(repository)?.0.to_vec()))
}

pub(crate) fn orders_state(repository: &Repository) -> Digest {
    let rule_set = repository.access.rule_set();
    Digest::of(&Vec::from_iter(
        rule_set.obeyed.iter().filter(|(_, it)| it.content.is_order).flat_map(|(id, _)| id.0),
    ))
}

pub(crate) fn erasures_state(repository: &Repository) -> Result<Digest> {
    let mut hasher = Hasher::default();
    hasher.update(&orders_state(repository).0);
    for kind in [RootKind::Pins, RootKind::Pending, RootKind::Wanted, RootKind::Loose] {
        hasher.update(format!("{}{:?}", kind.name(), repository.roots().names(kind)?).as_bytes());
    }
    Ok(hasher.finish())
}

/// The tombstones that took blocks from any of `roots`.
pub fn tombstones_for(repository: &Repository, roots: &[Cid]) -> Vec<Tombstone> {
    let (rule_set, roots) =
        (repository.access.rule_set(), HashSet::<_>::from_iter(roots.iter().map(Digest::in_cid)));
    let concerned =
        rule_set.tombstones().filter(|(_, it)| it.content.roots.iter().any(|root| roots.contains(root)));
    concerned.map(|(_, it)| Tombstone::clone(it)).collect()
}
