//! The list of the copies that are held for partners.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Result, Time, state_file, text};
use warchain_formats::keys::PublicKey;
use warchain_store::Cid;

use super::kept::is_only_followed;
use super::{Repository, WriteRepository};

/// A DAG's nodes make it larger than the content that its owner declares, by far less than this.
const ALLOWED_FACTOR: u64 = 3;
const ALLOWED_EXTRA_BYTES: u64 = 1 << 20;
/// The folder of a repository that has the state of replication.
pub const REPLICATION_FOLDER: &str = "preservation";

/// A copy that is kept for a partner.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldCopy {
    #[serde(rename = "sponsor")]
    pub owner: PublicKey,
    pub name: String,
    /// As in its policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id_name: Option<String>,
    /// The version that is wanted.
    #[serde(with = "text")]
    pub root: Cid,
    /// The last that came whole.
    #[serde(with = "text::optional")]
    pub whole: Option<Cid>,
    pub bytes: u64,
    /// Where the quota is too small, the copies that were taken last go first.
    pub taken: Time,
    /// Whether `root` is not what its owner declared.
    pub is_refused: bool,
    pub is_leaving: bool,
    /// Since when it has not been needed.
    pub spare_since: Option<Time>,
}

/// By the id of the policy; a version that the policy no longer includes, by its own digest.
pub type HeldCopies = BTreeMap<Digest, HeldCopy>;

#[derive(Serialize, Deserialize)]
struct HeldCopiesFile {
    copies: HeldCopies,
}

impl HeldCopy {
    pub fn versions(&self) -> impl Iterator<Item = Cid> + use<> {
        [self.root].into_iter().chain(self.whole)
    }
}

/// How much of the quota these copies take.
pub fn used_bytes(kept: &HeldCopies) -> u64 {
    kept.values().fold(0, |sum, copy| sum.saturating_add(copy.bytes))
}

fn file_path(repository: &Repository) -> PathBuf {
    repository.store.folder().join(REPLICATION_FOLDER).join("kept.json")
}

pub fn held_copies(repository: &Repository) -> Result<HeldCopies> {
    Ok(state_file::read::<HeldCopiesFile>(&file_path(repository))?
        .map(|file| file.copies)
        .unwrap_or_default())
}

pub fn write_held_copies(repository: &WriteRepository, copies: HeldCopies) -> Result<()> {
    state_file::write(&file_path(repository), &HeldCopiesFile { copies })
}

/// The partner for which a root is kept, if any.
pub fn owner_of_copy(repository: &Repository, root: &Cid) -> Result<Option<PublicKey>> {
    Ok(held_copies(repository)?
        .into_values()
        .find(|copy| copy.versions().any(|it| it == *root))
        .map(|copy| copy.owner))
}

/// How much may be fetched for a root that is wanted only for a partner.
pub fn allowance_for(repository: &Repository, root: &Cid) -> Result<Option<u64>> {
    if !is_only_followed(repository, root)? {
        return Ok(None);
    }
    let declared =
        held_copies(repository)?.into_values().filter(|copy| copy.root == *root).map(|copy| copy.bytes).max();
    Ok(declared.map(|bytes| bytes.saturating_mul(ALLOWED_FACTOR).saturating_add(ALLOWED_EXTRA_BYTES)))
}
