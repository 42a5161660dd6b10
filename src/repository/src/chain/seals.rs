//! The keys of keyed batches, which closed collections use.

use warchain_common::{Code, Digest, Error, Result};
use warchain_formats::archive::Capture;
use warchain_ledger::chain::{BatchKey, Entries, EntryKey, HashScheme, Statement};
use warchain_store::Codec;
use warchain_store::dag::cbor::TypedNode as _;

use crate::handle::kept::identity_cid;
use crate::handle::{Repository, RootKind, StateError};

/// A snapshot's batch has no entries, and so nothing for a key to open.
fn needs_key(statement: &Statement) -> bool {
    statement.scheme == HashScheme::Keyed && statement.count > 0
}

/// The key of a batch, if that is keyed and the key is here.
pub fn seal_of(repository: &Repository, statement: &Statement) -> Result<Option<BatchKey>> {
    if !needs_key(statement) {
        return Ok(None);
    }
    let (root, (kind, v)) =
        (repository.roots().get(RootKind::Seals, &statement.entries.to_string())?, Default::default());
    Ok(root.map(|key| BatchKey {
        kind,
        v,
        entries: Digest::in_cid(&statement.entries),
        key: EntryKey(Digest::in_cid(&key).0),
    }))
}

/// The key of a batch; `None` if it is plain.
pub fn required_seal_of(repository: &Repository, statement: &Statement) -> Result<Option<BatchKey>> {
    let lacking = "its entries are keyed, and their key is not here; `pin add` gets it from a peer that shares the closed collection";
    let seal = || seal_of(repository, statement)?.ok_or_else(|| StateError::CommitInvalid.because(lacking));
    needs_key(statement).then(seal).transpose()
}

pub fn keep_seal(repository: &Repository, statement: &Statement, key: &EntryKey) -> Result<()> {
    if !needs_key(statement) {
        return Ok(());
    }
    Ok(repository.roots().set(RootKind::Seals, &statement.entries.to_string(), &identity_cid(&key.0))?)
}

/// Keeps those of `seals` that open an entry of a batch which lacks its key.
pub fn keep_matching_seals<'a>(
    repository: &Repository,
    seals: &[BatchKey],
    statements: impl IntoIterator<Item = &'a Statement>,
) -> Result<()> {
    for statement in statements.into_iter().filter(|it| needs_key(it) && !seals.is_empty()) {
        let Some(entries) = Error::if_available(Entries::read(&repository.store, statement))? else {
            continue;
        };
        let held = entries.iter().flatten().find_map(|entry| {
            let cid = statement.hash().ok()?.cid(Codec::DagCbor, &entry.capture.0);
            Some((entry, cid, Capture::read(&repository.store, &cid).ok()?))
        });
        let opens = |seal: &&BatchKey| {
            held.as_ref().is_some_and(|(entry, cid, it)| {
                entry.opened(&seal.key.salt(&entry.capture), cid, it).is_some()
            })
        };
        let offered =
            seals.iter().filter(|seal| seal.entries == Digest::in_cid(&statement.entries)).find(opens);
        if let (Some(seal), None) = (offered, seal_of(repository, statement)?) {
            keep_seal(repository, statement, &seal.key)?;
        }
    }
    Ok(())
}
