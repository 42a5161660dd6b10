//! Detects the loss or rollback of the files that withhold content: the access rules, the hashes that are
//! kept for them, and the obeyed tombstones. Each has a mark, which is stored as a root.
//!
//! A partial restore can lose or roll back such a file together with its record in the inventory. A mark
//! is named by the tombstone or by the revision of the rules, so an older backup never overwrites a later one.
//! A mark is written after its file, and read before it.

use serde::Deserialize;
use warchain_store::{Inventory, Loss, LossKind, parse_cid};

use crate::{Error, Result};

pub const RULES: &str = "access.json";
pub const OBEYED: &str = "tombstones/obeyed";
pub const WITHHELD: &str = "withheld";
const KIND: &str = "restrictions";
/// The mark of tombstones whose ids are not known.
const ANY_TOMBSTONE: &str = "tombstones";
/// The identity CID of no bytes. A mark is only a name, so it points at this.
const NOTHING: &str = "bafkqaaa";

/// The revision of the rules that a mark stands for.
fn marked_revision(mark: &str) -> Option<u64> {
    mark.strip_prefix(RULES)?.strip_prefix('.')?.parse().ok()
}

fn file_of(mark: &str) -> String {
    match mark {
        ANY_TOMBSTONE => OBEYED.to_owned(),
        _ if marked_revision(mark).is_some() => RULES.to_owned(),
        _ if mark.starts_with(WITHHELD) => mark.replacen('.', "/", 1),
        id => format!("{OBEYED}/{id}"),
    }
}

/// `None` if the file is missing or damaged.
fn revision_of_rules(inventory: &Inventory) -> Result<Option<u64>> {
    #[derive(Deserialize)]
    struct Head {
        #[serde(default)]
        revision: u64,
    }
    let head = inventory.read(RULES)?.and_then(|bytes| serde_json::from_slice::<Head>(&bytes).ok());
    Ok(head.map(|head| head.revision))
}

fn mark(inventory: &Inventory, name: &str) -> Result<()> {
    Ok(inventory.roots().set(KIND, name, &parse_cid(NOTHING)?)?)
}

/// The revision to write into the file `name`, if it has revisions.
pub(super) fn next(inventory: &Inventory, name: &str) -> Result<Option<u64>> {
    if name != RULES {
        return Ok(None);
    }
    let marked = inventory.roots().names(KIND)?.iter().filter_map(|it| marked_revision(it)).max();
    Ok(Some(marked.max(revision_of_rules(inventory)?).unwrap_or(0).saturating_add(1)))
}

/// Marks the file `name`, which was just written, if it withholds content.
pub(super) fn mark_written(inventory: &Inventory, name: &str) -> Result<()> {
    match name.strip_prefix(OBEYED).and_then(|it| it.strip_prefix('/')) {
        Some(id) => mark(inventory, id),
        None if name == RULES => mark_all(inventory),
        None if name.starts_with(WITHHELD) => mark(inventory, &name.replacen('/', ".", 1)),
        None => Ok(()),
    }
}

/// Makes the marks that a crash or an earlier release left out.
pub fn mark_all(inventory: &Inventory) -> Result<()> {
    let (marks, revision) = (inventory.roots().names(KIND)?, revision_of_rules(inventory)?);
    let mut wanted = inventory.recorded_under(OBEYED)?;
    wanted.iter_mut().for_each(|name| *name = name.split_off(OBEYED.len() + 1));
    wanted.extend(revision.map(|revision| format!("{RULES}.{revision}")));
    wanted.iter().filter(|it| marks.binary_search(it).is_err()).try_for_each(|it| mark(inventory, it))?;
    let mut outdated = marks.iter().filter(|it| marked_revision(it).is_some_and(|it| Some(it) < revision));
    Ok(outdated.try_for_each(|it| inventory.roots().remove(KIND, it))?)
}

/// Marks [`RULES`] or [`OBEYED`] as having existed.
pub fn mark_lost(inventory: &Inventory, name: &str) -> Result<()> {
    mark(inventory, &if name == RULES { format!("{RULES}.0") } else { ANY_TOMBSTONE.to_owned() })
}

/// Drops the marks of the file `name`, so that it counts as it is now.
pub fn forget(inventory: &Inventory, name: &str) -> Result<()> {
    let marks = inventory.roots().names(KIND)?;
    Ok(marks.iter().filter(|it| file_of(it) == name).try_for_each(|it| inventory.roots().remove(KIND, it))?)
}

/// The marked files that are gone or older, and of which the inventory has no later copy either.
pub fn losses(inventory: &Inventory) -> Result<Vec<Loss>> {
    let marks = inventory.roots().names(KIND)?;
    if marks.is_empty() {
        return Ok(Vec::new());
    }
    let (ids, mut losses) = (inventory.names_in(OBEYED)?, Vec::new());
    let withheld = inventory.names_in(WITHHELD)?;
    for mark in marks.iter().filter(|mark| marked_revision(mark).is_none()) {
        let is_there = match mark.split_once('.') {
            Some((WITHHELD, name)) => withheld.binary_search_by(|it| it.as_str().cmp(name)).is_ok(),
            _ if mark == ANY_TOMBSTONE => !ids.is_empty(),
            _ => ids.binary_search(mark).is_ok(),
        };
        losses.extend((!is_there).then(|| Loss::without_copy(&file_of(mark), LossKind::Missing)));
    }
    if let Some(marked) = marks.iter().filter_map(|mark| marked_revision(mark)).max() {
        match inventory.loss_of(RULES)? {
            Some(loss) if !loss.can_restore => losses.push(loss),
            _ => losses.extend(match revision_of_rules(inventory)? {
                Some(revision) => (revision < marked).then(|| Loss::without_copy(RULES, LossKind::Older)),
                None if inventory.read(RULES)?.is_some() => {
                    Some(Loss::without_copy(RULES, LossKind::Damaged))
                }
                None => Some(Loss::without_copy(RULES, LossKind::Missing)),
            }),
        }
    }
    Ok(losses)
}

/// Fails unless the rules and tombstones can be read as they were last written.
pub fn require_latest(inventory: &Inventory) -> Result<()> {
    losses(inventory)?.into_iter().next().map_or(Ok(()), |loss| Err(Error::Store(loss.into())))
}
