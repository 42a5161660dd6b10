//! Detects that the settings file or the token file was truncated.
//!
//! Both may be edited by hand, so a change is not a loss. A file counts as truncated only if it is a prefix
//! of the copy that was last saved, and ends in the middle of a line.

use std::fs;
use std::path::{Path, PathBuf};

use warchain_store::{Loss, LossKind, durable};

use super::kinds::{CONFIG, TOKEN};
use crate::{Error, Result};

const FILES: [&str; 2] = [CONFIG, TOKEN];

fn copy_path(folder: &Path, name: &str) -> PathBuf {
    folder.join("inventory").join(format!("{name}.seen"))
}

/// The file, unless it is empty, and its saved copy. Read errors are left to the code that needs the file.
fn current_and_saved(folder: &Path, name: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let read = |path: PathBuf| path.is_file().then(|| fs::read(path).ok()).flatten();
    let now = read(folder.join(name)).filter(|now| !now.is_empty())?;
    Some((now, read(copy_path(folder, name)).unwrap_or_default()))
}

fn is_truncated(name: &str, now: &[u8], before: &[u8]) -> bool {
    let Some(rest) = before.strip_prefix(now) else { return false };
    let rest_of_line = rest.split(|byte| *byte == b'\n').next().unwrap_or_default();
    // If the saved file has no final newline, a shortened last value looks like truncation, and is allowed.
    !now.ends_with(b"\n") && !rest_of_line.trim_ascii().is_empty() && (name == TOKEN || rest.contains(&b'\n'))
}

/// What a file held before it was truncated, if it is.
fn original_content(folder: &Path, name: &str) -> Option<Vec<u8>> {
    current_and_saved(folder, name)
        .filter(|(now, before)| is_truncated(name, now, before))
        .map(|(_, before)| before)
}

pub fn losses(folder: &Path) -> Vec<Loss> {
    FILES.iter().filter_map(|name| loss_of(folder, name)).collect()
}

fn loss_of(folder: &Path, name: &str) -> Option<Loss> {
    original_content(folder, name)?;
    let mut loss = Loss::without_copy(name, LossKind::Damaged);
    loss.can_restore = true;
    Some(loss)
}

/// Fails if `path` is one of these files, and is truncated.
pub fn require_whole(path: &Path) -> Result<()> {
    let loss = FILES.iter().find(|name| path.ends_with(name)).and_then(|name| loss_of(path.parent()?, name));
    loss.map_or(Ok(()), |loss| Err(Error::Store(loss.into())))
}

/// Saves a private copy of each file that is whole. Errors are ignored, since nothing depends on the copy.
pub fn remember_all(folder: &Path) {
    for name in FILES {
        if let Some((now, before)) = current_and_saved(folder, name)
            && now != before
            && !is_truncated(name, &now, &before)
        {
            _ = durable::replace_secret(&copy_path(folder, name), &now);
        }
    }
}

/// Writes the truncated files again, and gives their names.
pub fn restore_all(folder: &Path) -> Result<Vec<&'static str>> {
    let mut restored = Vec::new();
    for name in FILES {
        if let Some(content) = original_content(folder, name) {
            // The file may be a link to where its owner keeps it.
            let path = folder.join(name);
            durable::replace_secret(&path.canonicalize().unwrap_or(path), &content)?;
            tracing::debug!(name, "restored a truncated file");
            restored.push(name);
        }
    }
    Ok(restored)
}
