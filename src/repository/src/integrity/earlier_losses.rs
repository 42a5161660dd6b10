//! What a repository lost while it had no inventory, as far as its other roots, its ledger and version 4
//! of the catalog still show.

use std::collections::BTreeSet;

use warchain_common::Result;
use warchain_common::digest::Hasher;
use warchain_common::state_file::restriction_marks::{self, OBEYED, RULES};
use warchain_ledger::chain::HashScheme;
use warchain_store::index::{Index, Records};
use warchain_store::{Cid, Codec, Inventory, Store, gc};

use crate::access::RuleSet;
use crate::handle::kept::all_crawls;
use crate::handle::keys::{KEY_FILE, own_public_key};
use crate::handle::{HasRoots, Repository, RootKind};

const CATALOG_VERSION: u32 = 4;
/// How many files are tried, one at a time, as the one whose pin is lost.
const MAX_TRIES: usize = 256;

fn catalog(inventory: &Inventory) -> Result<Option<Index>> {
    Ok(Index::open_for_reading(&Repository::catalog_path(inventory.store()), CATALOG_VERSION)?)
}

/// An index is derived, so damage to it must not keep a repository from being opened.
pub fn unless_damaged<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if error.is_io_failure() { Err(error) } else { Ok(T::default()) })
}

/// For the holder of the lock. Enters the losses in the inventory, before the catalog forgets them.
pub(crate) fn record(inventory: &Inventory) -> Result<()> {
    lost_restrictions(inventory)?
        .into_iter()
        .try_for_each(|name| restriction_marks::mark_lost(inventory, name))?;
    for pin in unless_damaged(lost_pins(inventory))? {
        inventory.typed_roots().record_lost(RootKind::Pins, &pin.to_string(), &pin)?;
    }
    // A repository has its key before it has a chain.
    if !inventory.store().join(KEY_FILE).exists()
        && !inventory.typed_roots().names(RootKind::Home)?.is_empty()
    {
        inventory.record_lost(KEY_FILE)?;
    }
    Ok(())
}

/// As `record`, for the losses that only an open repository shows.
pub(crate) fn record_roots(repository: &Repository) -> Result<()> {
    let inventory = repository.store.inventory();
    for (name, head) in unless_damaged(repository.extension.lost_collections(repository))? {
        inventory.typed_roots().record_lost(RootKind::Collections, &name, &head)?;
    }
    for name in unless_damaged(lost_seals(repository))? {
        inventory.record_lost(&RootKind::Seals.path(name))?;
    }
    Ok(())
}

/// A put keeps the key of each keyed batch before it commits that batch.
fn lost_seals(repository: &Repository) -> Result<Vec<String>> {
    let (crawls, mut lost) = (all_crawls(repository)?, Vec::new());
    if crawls.is_empty() {
        return Ok(lost);
    }
    let (key, seals) = (own_public_key(repository)?, repository.roots().names(RootKind::Seals)?);
    for crawl in crawls {
        for recorded in repository.ledger().batches_of(&crawl)? {
            let statement = &recorded.commitment.batch.statement;
            if Some(statement.crawler) == key && statement.scheme == HashScheme::Keyed && statement.count > 0
            {
                lost.push(statement.entries.to_string());
            }
        }
    }
    lost.retain(|name| seals.binary_search(name).is_err());
    Ok(lost)
}

/// The rules or the folder of tombstones, if they are gone although the catalog has applied them.
pub(crate) fn lost_restrictions(inventory: &Inventory) -> Result<Vec<&'static str>> {
    let find = || {
        let Some(catalog) = catalog(inventory)? else { return Ok(Vec::new()) };
        let (pins, mut lost) = (inventory.typed_roots().names(RootKind::Pins)?, Vec::new());
        let pins = Vec::from_iter(
            pins.iter().filter_map(|pin| Some(warchain_store::parse_cid(pin).ok()?.to_bytes())),
        );
        let has_a_pin =
            |table| pins.iter().any(|pin| catalog.record(Records(table), pin).is_ok_and(|it| it.is_some()));
        if inventory.read(RULES)?.is_none() && (has_a_pin("tried roots") || has_a_pin("walked roots")) {
            lost.push(RULES);
        }
        if inventory.names_in(OBEYED)?.is_empty() && has_a_pin("cleared roots") {
            lost.push(OBEYED);
        }
        Ok(lost)
    };
    unless_damaged(find())
}

/// The old catalog has one hash of all roots. An unreferenced file was pinned if adding it reproduces that hash.
fn lost_pins(inventory: &Inventory) -> Result<Vec<Cid>> {
    let (Some(catalog), Some(store)) = (catalog(inventory)?, Store::open_for_reading(inventory.store())?)
    else {
        return Ok(Vec::new());
    };
    let Some(hash) = catalog.record(Records("indexed roots"), b"")? else { return Ok(Vec::new()) };
    let (pins, rest) = (store.typed_roots().names(RootKind::Pins)?, hashed_after_pins(&store)?);
    let comes_out_with = |more: &[Cid]| {
        let (mut hasher, more) = (Hasher::default(), Vec::from_iter(more.iter().map(Cid::to_string)));
        BTreeSet::from_iter(pins.iter().chain(&more)).iter().for_each(|pin| hasher.update(pin.as_bytes()));
        hasher.update(&rest);
        hasher.finish().0[..] == hash[..]
    };
    if comes_out_with(&[]) {
        return Ok(Vec::new());
    }
    let (mut files, unpinned) = (gc::unreached_roots(&store)?, store.typed_roots().names(RootKind::Loose)?);
    files.retain(|it| {
        Codec::of(it) != Some(Codec::DagCbor) && unpinned.binary_search(&it.to_string()).is_err()
    });
    let mut tries = files.chunks(1).take(MAX_TRIES).chain([&files[..]]);
    Ok(tries.find(|pins| comes_out_with(pins)).unwrap_or_default().to_vec())
}

fn hashed_after_pins(store: &Store) -> Result<Vec<u8>> {
    let (roots, rule_set) = (store.typed_roots(), RuleSet::read(store.folder())?);
    let mut bytes = roots.names(RootKind::Receipts)?.concat().into_bytes();
    for (_, end) in [roots.list(RootKind::Chains)?, roots.list(RootKind::Originals)?].concat() {
        bytes.extend(end.to_bytes());
    }
    if !rule_set.rules().is_empty() || !rule_set.obeyed.is_empty() {
        let mut hasher = Hasher::default();
        for rule in rule_set.rules() {
            hasher.update(&rule.id.0);
            rule.roots.iter().for_each(|root| hasher.update(root.hash().digest()));
        }
        rule_set.obeyed.keys().for_each(|id| hasher.update(&id.0));
        bytes.extend(hasher.finish().0);
        bytes.extend(roots.names(RootKind::Loose)?.concat().into_bytes());
    }
    Ok(bytes)
}
