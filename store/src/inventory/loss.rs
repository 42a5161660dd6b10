//! The ways in which a file can differ from its record.

use std::fmt;

use super::record::{FOLDER, Record};
use crate::{Error, root_file, sha256};

/// What is wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossKind {
    /// It is gone.
    Missing,
    /// It is cut short, or is no longer in its format.
    Damaged,
    /// It holds what it held before, as after a partial restore.
    Older,
    /// It holds something else, which may be older or newer than its record.
    Changed,
}

/// A file that is not as it was last written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// Its path in the store.
    pub name: String,
    /// What is wrong.
    pub fault: LossKind,
    /// Whether the inventory has a copy that is known to be the right content.
    pub can_restore: bool,
}

impl Loss {
    /// A loss that the inventory cannot repair.
    pub fn without_copy(name: &str, fault: LossKind) -> Self {
        Self { name: name.to_owned(), fault, can_restore: false }
    }

    /// Compares a file with its record, which is `None` if it is damaged.
    pub(super) fn find(name: &str, record: Option<&Record>, file: Option<&[u8]>) -> Option<Self> {
        let copy = record.and_then(|record| record.copy.as_deref());
        let fault = match (file, copy) {
            (None, _) => LossKind::Missing,
            (Some([]), None) => LossKind::Damaged,
            (Some(_), None) => return None,
            (Some(file), Some(copy)) if file == copy => return None,
            (Some(file), _) if record.is_some_and(|record| record.had_earlier(file)) => LossKind::Older,
            (Some(file), Some(copy)) if copy.starts_with(file) => LossKind::Damaged,
            (Some(file), Some(copy)) if is_well_formed(name, copy) && !is_well_formed(name, file) => {
                LossKind::Damaged
            }
            (Some(_), Some(_)) => LossKind::Changed,
        };
        Some(Self { name: name.to_owned(), fault, can_restore: copy.is_some() && fault != LossKind::Changed })
    }
}

/// Whether `content` is a root, a JSON object, or has the SHA-256 that the file is named by.
pub(super) fn is_well_formed(name: &str, content: &[u8]) -> bool {
    if name.starts_with("roots/") {
        return root_file::parse(content, name.as_ref()).is_ok();
    }
    let hash = || hex::encode(sha256(content));
    serde_json::from_slice::<serde_json::Value>(content).is_ok_and(|json| json.is_object())
        || name.ends_with(&hash())
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        if name == FOLDER {
            return write!(
                out,
                "the folder {name} is lost, and other files may have gone with it; copy back any that a backup has, and run `warchain check --accept-loss {name}`"
            );
        }
        let state = match self.fault {
            LossKind::Missing => "is lost",
            LossKind::Damaged => "is damaged",
            LossKind::Older => "was replaced by an older one",
            LossKind::Changed => "is not as it was last written",
        };
        write!(out, "the file {name} {state}; ")?;
        let accept = format!("`warchain check --accept-loss {name}`");
        match (self.can_restore, self.fault) {
            (true, _) => write!(out, "`warchain check --repair` restores it without a backup"),
            (false, LossKind::Changed) => write!(
                out,
                "delete it and run `warchain check --repair` to get that back, or keep it with {accept}"
            ),
            (false, _) => write!(out, "restore it from a backup, or go on without it with {accept}"),
        }
    }
}

impl From<Loss> for Error {
    fn from(loss: Loss) -> Self {
        Self::Lost(loss.to_string())
    }
}
