//! Keeping a copy of a repository from forking a chain that has no other member.
//!
//! Nobody can tell such a copy which blocks it lacks. So each block leaves a file that names its own inode
//! and time of birth, which no copy of that file has. A copy commits nothing until its owner
//! says whether the chain goes on here.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use warchain_common::text::counted;
use warchain_common::{Code, Error, Result, Time, state_file};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::GenesisFile;
use warchain_store::durable::{self, PendingFile};
use warchain_store::{Cid, IoContext};

use super::state::{chain_tip, home_chain, is_only_member};
use crate::handle::keys::own_public_key;
use crate::handle::{Repository, RootKind, StateError, WriteRepository};

const TAG: &str = "warchain-seat 1";
const COPIED: &str = "this repository was copied, moved or restored, so its chain of one may have blocks that are not \
    here; `warchain chain resume` says that it has none, and `warchain chain renew` starts another";

fn file_identity(file: &Metadata) -> String {
    format!("{} {}", file.ino(), file.created().map_or(0, |born| Time::from(born).0))
}

fn guard_path(repository: &Repository, chain: &Cid) -> PathBuf {
    repository.store.folder().join("seats").join(chain.to_string())
}

/// Records that this folder, and not a copy of it, has `chain` up to `height`.
pub fn write_clone_guard(repository: &Repository, chain: &Cid, height: u64) -> Result<()> {
    let (path, folder) = (guard_path(repository, chain), repository.store.folder().join("seats"));
    durable::create_dir(&folder)?;
    durable::remove_pending_files(&folder)?;
    let draft = PendingFile::beside(&path)?;
    let identity = file_identity(&draft.file().metadata().context("read", &path)?);
    draft.write(format!("{TAG} {identity} {height}\n").as_bytes())?;
    Ok(draft.publish(&path)?)
}

/// Makes this folder count as a clone for `chain`.
pub fn remove_clone_guard(repository: &Repository, chain: &Cid) -> Result<()> {
    Ok(durable::remove(&guard_path(repository, chain))?)
}

/// Whether `key` is its chain's only member, and may have signed later blocks in another folder.
pub fn is_clone(repository: &Repository, key: &PublicKey) -> Result<bool> {
    let Some(chain) = home_chain(repository)? else { return Ok(false) };
    if Error::if_available(is_only_member(repository, key))? != Some(true) {
        return Ok(false);
    }
    let Some(height) = guard_height(repository, &chain)? else { return Ok(true) };
    // The clone guard is written just before the root.
    Ok(height > chain_tip(repository, &chain)?.height() + 1)
}

/// The height in the clone guard for `chain`, if that was written in this very folder.
pub fn guard_height(repository: &Repository, chain: &Cid) -> Result<Option<u64>> {
    let path = guard_path(repository, chain);
    let Some(content) = state_file::read_bytes(&path)? else { return Ok(None) };
    let start = format!("{TAG} {} ", file_identity(&path.metadata().context("read", &path)?));
    Ok(String::from_utf8_lossy(&content).strip_prefix(&start).and_then(|it| it.trim().parse().ok()))
}

pub fn require_original(repository: &Repository, key: &PublicKey) -> Result<()> {
    match is_clone(repository, key)? {
        true => Err(StateError::ChainUnusable.because(COPIED)),
        false => Ok(()),
    }
}

/// Says that commits wait for the owner, if this repository is a copy.
pub fn clone_warning(repository: &Repository) -> Result<Option<String>> {
    if !own_public_key(repository)?.map_or(Ok(false), |key| is_clone(repository, &key))? {
        return Ok(None);
    }
    Ok(Some(match repository.roots().names(RootKind::Pending)?.len() as u64 {
        0 => format!("new commits will stay pending: {COPIED}"),
        crawls => format!("the commit of {} is pending: {COPIED}", counted(crawls, "crawl")),
    }))
}

pub fn start_chain_of_one(repository: &WriteRepository, key: &PublicKey) -> Result<Cid> {
    let genesis = GenesisFile::alone(*key, Time::now())?;
    let _held = repository.store.put(&genesis.blocks()?)?;
    write_clone_guard(repository, &genesis.chain, 0)?;
    repository.roots().set(RootKind::Chains, &genesis.chain.to_string(), &genesis.chain)?;
    repository.roots().set(RootKind::Home, "chain", &genesis.chain)?;
    Ok(genesis.chain)
}
