//! Small JSON files of a repository, each with a version and replaced whole.
//!
//! Those that [`kinds`] lists as recorded are entered in the repository's inventory. They must be removed
//! with [`remove`], or they count as lost.

pub mod kinds;
pub mod restriction_marks;
pub mod truncation;

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warchain_store::{self, Inventory, IoContext, durable};

use self::kinds::StateClass;
use crate::{Code, CommonError, Result};

const VERSION: u64 = 1;
/// How far from its repository a recorded file lies.
const MAX_DEPTH: usize = 3;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    /// Counts the changes of the access rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<u64>,
    #[serde(flatten)]
    content: T,
}

/// The inventory that records `path`, and the file's name there.
fn inventory_of(path: &Path) -> Option<(Inventory, String)> {
    path.ancestors().skip(1).take(MAX_DEPTH).find_map(|folder| {
        let (inventory, name) = (Inventory::new(folder), path.strip_prefix(folder).ok()?.to_str()?);
        (matches!(StateClass::of(name), StateClass::Recorded | StateClass::Expected) && inventory.exists())
            .then(|| (inventory, name.to_owned()))
    })
}

pub fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    Ok(inventory_of(path).map_or_else(|| durable::read(path), |(inventory, name)| inventory.read(&name))?)
}

/// Makes the file's folder too.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let Some((inventory, name)) = inventory_of(path) else {
        path.parent().map(durable::create_dir).transpose()?;
        return Ok(durable::replace(path, bytes)?);
    };
    inventory.write(&name, bytes)?;
    restriction_marks::mark_written(&inventory, &name)
}

/// For a file that only its owner may read. The inventory keeps no copy of it.
pub fn write_secret(path: &Path, bytes: &[u8]) -> Result<()> {
    durable::replace_secret(path, bytes)?;
    Ok(inventory_of(path).map_or(Ok(()), |(inventory, name)| inventory.record_existence(&name))?)
}

pub fn remove(path: &Path) -> Result<()> {
    Ok(inventory_of(path)
        .map_or_else(|| durable::remove(path), |(inventory, name)| inventory.remove(&name))?)
}

/// Fails if a key or settings file is missing, empty or truncated, since a default must not replace it.
pub fn require_not_lost(path: &Path) -> Result<()> {
    truncation::require_whole(path)?;
    Ok(inventory_of(path).map_or(Ok(()), |(inventory, name)| inventory.require_intact(&name))?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = read_bytes(path)? else { return Ok(None) };
    let damaged = |cause| {
        CommonError::StateFileDamaged
            .because(format!("{} is damaged ({cause}); restore it from a backup", path.display()))
    };
    match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(damaged)? {
        Versioned { version: VERSION, content, .. } => {
            serde_json::from_value(content).map(Some).map_err(damaged)
        }
        Versioned { version, .. } => {
            Err(warchain_store::Error::Version { what: path.display().to_string(), version }.into())
        }
    }
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let revision =
        inventory_of(path).map(|(inventory, name)| restriction_marks::next(&inventory, &name)).transpose()?;
    write_bytes(path, &encode_revision(path, revision.flatten(), content)?)
}

pub fn encode(path: &Path, content: &impl Serialize) -> Result<Vec<u8>> {
    encode_revision(path, None, content)
}

fn encode_revision(path: &Path, revision: Option<u64>, content: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec_pretty(&Versioned { version: VERSION, revision, content });
    Ok([&json.map_err(io::Error::from).context("write", path)?[..], b"\n"].concat())
}

/// The names in a folder, with those of lost files and without unfinished writes.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    match inventory_of(folder) {
        Some((inventory, name)) => Ok(inventory.names_in(&name)?),
        None => Ok(durable::names_in(folder)?.into_iter().filter(|name| !name.starts_with('.')).collect()),
    }
}
