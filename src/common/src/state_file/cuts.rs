//! Telling that the settings or the token were cut short. Both may be edited by hand, so only the start
//! of what was last seen counts, and only if it ends in the middle of a line.

use std::fs;
use std::path::{Path, PathBuf};

use warchain_store::{Fault, Loss, durable};

use super::kinds::{CONFIG, TOKEN};
use crate::{Error, Result};

const FILES: [&str; 2] = [CONFIG, TOKEN];

fn copy_path(folder: &Path, name: &str) -> PathBuf {
    folder.join("inventory").join(format!("{name}.seen"))
}

/// The file, unless it is empty, and what was last seen of it. Whoever needs the file reports a failure to read it.
fn now_and_before(folder: &Path, name: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let read = |path: PathBuf| path.is_file().then(|| fs::read(path).ok()).flatten();
    let now = read(folder.join(name)).filter(|now| !now.is_empty())?;
    Some((now, read(copy_path(folder, name)).unwrap_or_default()))
}

fn is_cut(name: &str, now: &[u8], before: &[u8]) -> bool {
    let Some(rest) = before.strip_prefix(now) else { return false };
    let rest_of_line = rest.split(|byte| *byte == b'\n').next().unwrap_or_default();
    // Where an editor ends no last line, shortening a value there looks the same as a cut.
    !now.ends_with(b"\n") && !rest_of_line.trim_ascii().is_empty() && (name == TOKEN || rest.contains(&b'\n'))
}

/// What a file held before it was cut, if it is.
fn uncut(folder: &Path, name: &str) -> Option<Vec<u8>> {
    now_and_before(folder, name).filter(|(now, before)| is_cut(name, now, before)).map(|(_, before)| before)
}

pub fn losses(folder: &Path) -> Vec<Loss> {
    FILES.iter().filter_map(|name| loss_of(folder, name)).collect()
}

fn loss_of(folder: &Path, name: &str) -> Option<Loss> {
    uncut(folder, name)?;
    let mut loss = Loss::without_copy(name, Fault::Damaged);
    loss.can_restore = true;
    Some(loss)
}

/// Fails if `path` is one of these files, and is cut.
pub fn require_whole(path: &Path) -> Result<()> {
    let loss = FILES.iter().find(|name| path.ends_with(name)).and_then(|name| loss_of(path.parent()?, name));
    loss.map_or(Ok(()), |loss| Err(Error::Store(loss.into())))
}

/// Keeps a private copy of each file that is whole. Nothing depends on it, so a full disk is no obstacle.
pub fn remember_all(folder: &Path) {
    for name in FILES {
        if let Some((now, before)) = now_and_before(folder, name)
            && now != before
            && !is_cut(name, &now, &before)
        {
            _ = durable::replace_secret(&copy_path(folder, name), &now);
        }
    }
}

/// Writes the cut files again, and gives their names.
pub fn restore_all(folder: &Path) -> Result<Vec<&'static str>> {
    let mut restored = Vec::new();
    for name in FILES {
        if let Some(content) = uncut(folder, name) {
            // The file may be a link to where its owner keeps it.
            let path = folder.join(name);
            durable::replace_secret(&path.canonicalize().unwrap_or(path), &content)?;
            restored.push(name);
        }
    }
    Ok(restored)
}
