//! The name and the content of a root's file.

use std::path::Path;

use crate::{Cid, Error, Result};

const TAG: &str = "warchain-root";
const VERSION: u64 = 1;
const MAX_NAME_BYTES: usize = 128;

/// Refuses a name that could not be a plain file name on every system.
pub fn check_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if name.starts_with(char::is_alphanumeric) && name.len() <= MAX_NAME_BYTES && name.chars().all(plain) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:?} cannot be a name: use up to {MAX_NAME_BYTES} bytes of letters, digits, '-', '_' and '.', starting with a letter or digit"
    )))
}

/// As [`check_name`], but a root may also be named by a long identity CID.
pub(crate) fn check_file_name(name: &str) -> Result<()> {
    let is_cid = || name.parse::<Cid>().is_ok_and(|cid| cid.to_string() == name);
    check_name(name).or_else(|error| if is_cid() { Ok(()) } else { Err(error) })
}

pub(crate) fn line(cid: &Cid) -> String {
    format!("{TAG} {VERSION} {cid}\n")
}

pub(crate) fn parse(content: &[u8], path: &Path) -> Result<Cid> {
    let damaged =
        || Error::Invalid(format!("the root {} is damaged; restore it from a backup", path.display()));
    let text = String::from_utf8_lossy(content);
    let [TAG, version, cid] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(damaged());
    };
    match version.parse().map_err(|_| damaged())? {
        VERSION => cid.parse().map_err(|_| damaged()),
        version => Err(Error::Version { what: path.display().to_string(), version }),
    }
}
