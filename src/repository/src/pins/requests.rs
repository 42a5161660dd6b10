//! The files of the IPFS Pinning Service API's requests.

use std::path::PathBuf;

use warchain_common::{Digest, Result, state_file};
use warchain_store::Cid;

use crate::handle::Repository;

pub const PIN_REQUESTS_FOLDER: &str = "pin-requests";
/// How many hex digits of a request's id stand for its CID, so that a CID's requests are found by name.
const CID_DIGITS: usize = 32;

pub fn request_path(repository: &Repository, id: &str) -> PathBuf {
    repository.store.folder().join(PIN_REQUESTS_FOLDER).join(id)
}

pub fn requests_for(repository: &Repository, root: &Cid) -> Result<Vec<String>> {
    let (start, mut ids) =
        (id_start(root), state_file::names_in(&repository.store.folder().join(PIN_REQUESTS_FOLDER))?);
    ids.retain(|id| id.starts_with(&start));
    Ok(ids)
}

pub fn id_start(root: &Cid) -> String {
    Digest::of(&root.to_bytes()).to_string()[..CID_DIGITS].to_owned()
}
