//! The signed records that partners pass on: the latest of each kind, one to a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warchain_common::{Code, Digest, Error, Result, state_file};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{AuditResult, HASH, MAX_AUDITED, StorageAudit};
use warchain_repository::access::{Acknowledgement, Tombstone};
use warchain_repository::handle::held_copies::REPLICATION_FOLDER;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Codec};

use super::policy::{CopyPolicy, MAX_COPIES, SignedPolicy};
use crate::error::NodeError;

/// A record whose signature holds.
#[expect(clippy::large_enum_variant, reason = "a record is only ever handed on, one at a time")]
pub enum SignedRecord {
    Policy(SignedPolicy),
    Audit(StorageAudit),
    Acknowledgement(Acknowledgement),
    /// The rule set keeps these.
    Tombstone(Tombstone),
}

impl SignedRecord {
    pub fn open(bytes: &[u8]) -> Result<Self> {
        let record = match cbor::type_of(&Block::new(Codec::DagCbor, HASH, bytes.to_vec())?).as_deref() {
            Some(SignedPolicy::TYPE) => Self::Policy(SignedPolicy::open(bytes)?),
            Some(StorageAudit::TYPE) => Self::Audit(StorageAudit::open(bytes)?),
            Some(Acknowledgement::TYPE) => Self::Acknowledgement(Acknowledgement::open(bytes)?),
            _ => Self::Tombstone(Tombstone::open(bytes)?),
        };
        let is_bounded = match &record {
            Self::Policy(it) => it.content.copies <= MAX_COPIES,
            Self::Audit(it) => it.content.passed.len() + it.content.failed.len() <= MAX_AUDITED,
            _ => true,
        };
        NodeError::NotProven.unless(is_bounded, "the record names too many copies").map(|()| record)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::Policy(it) => it.to_bytes(),
            Self::Audit(it) => it.to_bytes(),
            Self::Acknowledgement(it) => it.to_bytes(),
            Self::Tombstone(it) => it.to_bytes(),
        }
    }
}

/// Each record is stored with the hash of its bytes, which names its file.
#[derive(Clone, Default)]
pub struct SignedRecords {
    folder: PathBuf,
    policies: BTreeMap<Digest, (Digest, SignedPolicy)>,
    /// By subject, the latest first. Each has its auditor's latest finding on some holder.
    audits: BTreeMap<Digest, Vec<(Digest, StorageAudit)>>,
    /// By tombstone and holder.
    acknowledgements: BTreeMap<(Digest, PublicKey), (Digest, Acknowledgement)>,
}

impl SignedRecords {
    /// A damaged file is passed over, since partners give its record again.
    pub fn read(repository: &Path) -> Result<Self> {
        let mut records =
            Self { folder: repository.join(REPLICATION_FOLDER).join("papers"), ..Self::default() };
        for name in state_file::names_in(&records.folder)? {
            let bytes = state_file::read_bytes(&records.folder.join(&name))?.unwrap_or_default();
            let hash = Digest::of(&bytes);
            match SignedRecord::open(&bytes) {
                _ if hash.to_string() != name => {}
                Ok(record) => drop(records.insert(hash, record)),
                Err(error @ Error::Store(warchain_store::Error::Version { .. })) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(records)
    }

    /// Keeps a record unless a later one makes it needless, and tells whether it did.
    pub fn add(&mut self, record: SignedRecord) -> Result<bool> {
        let bytes = record.to_bytes()?;
        let (hash, is_policy) = (Digest::of(&bytes), matches!(record, SignedRecord::Policy(_)));
        // Written first, so that nothing is acted on that a restart would forget.
        state_file::write_bytes(&self.path(&hash), &bytes)?;
        let mut needless = self.insert(hash, record);
        if is_policy {
            let subjects = std::collections::HashSet::<_>::from_iter(
                self.live().flat_map(|it| it.recent.iter().chain([&it.root])).map(Digest::in_cid),
            );
            let past = self.audits.extract_if(.., |subject, _| !subjects.contains(subject));
            needless.extend(past.flat_map(|(_, audits)| audits).map(|(hash, _)| hash));
        }
        needless.iter().try_for_each(|hash| state_file::remove(&self.path(hash)))?;
        Ok(!needless.contains(&hash))
    }

    /// Returns the records that are needless now.
    fn insert(&mut self, hash: Digest, record: SignedRecord) -> Vec<Digest> {
        match record {
            SignedRecord::Policy(policy) => {
                keep_later(&mut self.policies, policy.content.id(), (hash, policy), |it| it.content.issued)
            }
            SignedRecord::Acknowledgement(it) => {
                let key = (it.content.tombstone, it.content.holder);
                keep_later(&mut self.acknowledgements, key, (hash, it), |it| {
                    (it.content.erased, it.content.time)
                })
            }
            SignedRecord::Audit(audit) => {
                let (audits, mut told) =
                    (self.audits.entry(audit.content.subject).or_default(), std::collections::HashSet::new());
                audits.retain(|(other, _)| *other != hash);
                audits.push((hash, audit));
                audits.sort_by_key(|(hash, it)| std::cmp::Reverse((it.content.time, *hash)));
                let says_nothing_new = |(_, audit): &mut (Digest, StorageAudit)| {
                    let AuditResult { auditor, passed, failed, .. } = &audit.content;
                    passed.iter().chain(failed).filter(|holder| told.insert((*auditor, **holder))).count()
                        == 0
                };
                audits.extract_if(.., says_nothing_new).map(|(hash, _)| hash).collect()
            }
            SignedRecord::Tombstone(_) => vec![hash],
        }
    }

    fn path(&self, hash: &Digest) -> PathBuf {
        self.folder.join(hash.to_string())
    }

    pub fn bytes_of(&self, hash: &Digest) -> Result<Option<Vec<u8>>> {
        state_file::read_bytes(&self.path(hash))
    }

    pub fn policy(&self, id: &Digest) -> Option<&CopyPolicy> {
        self.policies.get(id).map(|(_, policy)| &policy.content)
    }

    /// The policy that an owner has under a name now; one that is live before any that was withdrawn.
    pub fn policy_named(&self, owner: &PublicKey, name: &str) -> Option<&CopyPolicy> {
        self.policies()
            .filter(|it| it.owner == *owner && it.name == name)
            .max_by_key(|it| (it.is_live(), it.issued))
    }

    pub fn policies(&self) -> impl Iterator<Item = &CopyPolicy> {
        self.policies.values().map(|(_, policy)| &policy.content)
    }

    pub fn live(&self) -> impl Iterator<Item = &CopyPolicy> {
        self.policies().filter(|policy| policy.is_live())
    }

    /// What the members of a policy have found of its root, the latest first.
    pub fn audits_of(&self, policy: &CopyPolicy) -> impl Iterator<Item = &StorageAudit> {
        let audits = self.audits.get(&policy.subject()).into_iter().flatten();
        audits.map(|(_, audit)| audit).filter(|audit| policy.includes(&audit.content.auditor))
    }

    /// As [`SignedRecords::audits_of`], followed by the audits of the earlier roots that have all its content.
    pub fn audits_covering(&self, policy: &CopyPolicy) -> impl Iterator<Item = &StorageAudit> {
        let earlier = policy.covering.iter().filter_map(|subject| self.audits.get(subject)).flatten();
        let by_members =
            earlier.map(|(_, audit)| audit).filter(|audit| policy.includes(&audit.content.auditor));
        self.audits_of(policy).chain(by_members)
    }

    pub fn acknowledgements(&self) -> impl Iterator<Item = &Acknowledgement> {
        self.acknowledgements.values().map(|(_, it)| it)
    }

    pub fn acknowledgement(&self, tombstone: Digest, holder: PublicKey) -> Option<&Acknowledgement> {
        self.acknowledgements.get(&(tombstone, holder)).map(|(_, it)| it)
    }

    /// The hashes of the policies that `is_shown`, then of their audits, the tombstones, and all
    /// acknowledgements: each after those that it rests on.
    pub fn hashes(
        &self,
        is_shown: impl Fn(&CopyPolicy) -> bool,
        tombstones: impl Iterator<Item = Digest>,
    ) -> Vec<Digest> {
        let shown = Vec::from_iter(self.policies.values().filter(|(_, policy)| is_shown(&policy.content)));
        let audits =
            shown.iter().filter_map(|(_, policy)| self.audits.get(&policy.content.subject())).flatten();
        let policies = shown.iter().map(|it| it.0);
        policies
            .chain(audits.map(|it| it.0))
            .chain(tombstones)
            .chain(self.acknowledgements.values().map(|it| it.0))
            .collect()
    }
}

fn keep_later<K: Ord, P, O: Ord>(
    records: &mut BTreeMap<K, (Digest, P)>,
    key: K,
    new: (Digest, P),
    order: impl Fn(&P) -> O,
) -> Vec<Digest> {
    match records.get(&key).map(|old| (order(&old.1), old.0).cmp(&(order(&new.1), new.0))) {
        Some(std::cmp::Ordering::Equal) => Vec::new(),
        Some(std::cmp::Ordering::Greater) => vec![new.0],
        _ => Vec::from_iter(records.insert(key, new).map(|old| old.0)),
    }
}
