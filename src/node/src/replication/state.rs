//! What a node knows of its partners and their copies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::PublicKey;
use warchain_network::Config;
use warchain_repository::chain::state::{chain_end, home_chain, is_only_member};
use warchain_repository::handle::Repository;
use warchain_repository::handle::held_copies::{held_copies, used_bytes};
use warchain_repository::handle::kept::has_all_of;
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::rules::scope::versions_and_crawls;
use warchain_store::{Block, Cid};

use super::records::assessment::Assessment;
use super::records::message::{Holding, PartnerStatus, SoloLedger, Superseded};
use super::records::policy::{CopyPolicy, policy_id_of};
use super::records::roster::{Periods, Roster};
use super::records::signed::SignedRecords;
use crate::context::Context;
use crate::context::service::Signal;
use crate::transfer::terms::chain_and_configured_partners;

pub(crate) struct ReplicationState {
    pub(crate) config: Config,
    /// A quota that is 0 only by default, as when the settings are lost, is no request to delete copies.
    pub(crate) is_quota_set: bool,
    pub(crate) key: PublicKey,
    pub(crate) periods: Periods,
    pub(crate) records: RwLock<SignedRecords>,
    pub(crate) roster: RwLock<Roster>,
    /// When each auditor's allowance for each policy is full again. Held while a challenge is answered.
    pub(crate) allowances: Mutex<HashMap<(PublicKey, Digest), Instant>>,
    /// Held while this node audits.
    pub(crate) auditing: Mutex<()>,
    /// Signalled when something has changed here or at a partner.
    pub news: Signal,
    /// Signalled when a copy may have become ready for its audit.
    pub(crate) polled: Signal,
    /// Signalled when a block could not be read.
    pub(crate) suspicion: Signal,
    pub counters: Counters,
}

/// What has happened since the server started.
#[derive(Default)]
pub(crate) struct Counters {
    pub audits_passed: AtomicU64,
    pub audits_failed: AtomicU64,
    pub challenges_answered: AtomicU64,
    pub challenges_refused: AtomicU64,
    pub scrubbed_bytes: AtomicU64,
    pub damaged_packs: AtomicU64,
    pub repaired_blocks: AtomicU64,
    pub moved_bytes: AtomicU64,
}

pub(crate) fn replication_state(context: &Context, repository: &Repository) -> Result<Arc<ReplicationState>> {
    let Some(server) = &context.server else {
        let key = own_public_key(repository)?.unwrap_or(PublicKey([0; 32]));
        return Ok(ReplicationState::open(repository, &Config::read(&context.folder)?, key)?.into());
    };
    Ok(server.state::<ReplicationState>().clone())
}

impl ReplicationState {
    pub fn open(repository: &Repository, config: &Config, key: PublicKey) -> Result<Self> {
        let (folder, (allowances, auditing, news, polled, suspicion, counters)) =
            (repository.store.folder(), Default::default());
        let (records, roster) = (SignedRecords::read(folder)?.into(), Roster::read(folder)?.into());
        let periods = Periods::of_seconds(config.grace_seconds, config.audit_seconds);
        Ok(Self {
            config: config.clone(),
            is_quota_set: Config::sets_quota(folder),
            key,
            periods,
            records,
            roster,
            allowances,
            auditing,
            news,
            polled,
            suspicion,
            counters,
        })
    }

    /// The other partners. While the ledger is damaged they are those of the last poll, who can repair it.
    pub(crate) fn partners(&self, repository: &Repository) -> Result<BTreeSet<PublicKey>> {
        let mut partners = match Error::if_available(chain_and_configured_partners(repository, &self.config))?
        {
            Some(partners) => BTreeSet::from_iter(partners.into_keys()),
            None => self
                .roster
                .read()
                .heard
                .get(&self.key)
                .iter()
                .flat_map(|it| &it.status.partners)
                .chain(&self.config.partners)
                .copied()
                .collect(),
        };
        partners.remove(&self.key);
        Ok(partners)
    }

    /// The partners, the authorities, and the members of each policy that this node is part of.
    pub(crate) fn known_keys(&self, repository: &Repository) -> Result<BTreeSet<PublicKey>> {
        let mut keys = self.partners(repository)?;
        keys.extend(&self.config.authorities);
        keys.extend(self.records.read().policies().flat_map(|it| it.partners.iter().chain([&it.owner])));
        keys.remove(&self.key);
        Ok(keys)
    }

    /// The other holders of each crawl that this node has asked for copies of.
    pub fn holders_by_root(&self, repository: &Repository) -> Result<BTreeMap<Digest, BTreeSet<PublicKey>>> {
        let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
        for policy in self.own_policies() {
            let roster = self.roster.read();
            let keys =
                policy.partners.iter().filter(|key| **key != self.key && roster.is_holder(key, &policy.id()));
            for root in
                Error::if_available(versions_and_crawls(repository, &policy.root))?.unwrap_or_default()
            {
                holders.entry(Digest::in_cid(&root)).or_default().extend(keys.clone());
            }
        }
        Ok(holders)
    }

    /// This node's status, as far as `asker` may know it.
    pub(crate) fn status_for(&self, repository: &Repository, asker: &PublicKey) -> Result<PartnerStatus> {
        let (kept, partners, rule_set) =
            (held_copies(repository)?, self.partners(repository)?, repository.access.rule_set());
        let (records, roster) = (self.records.read(), self.roster.read());
        let is_shown = |policy: &CopyPolicy| {
            *asker == self.key
                || policy.includes(asker)
                || (policy.former.contains(asker) && roster.is_holder(asker, &policy.id()))
        };
        let mut holdings = Vec::new();
        for policy in records.policies().filter(|policy| is_shown(policy)) {
            let id = policy.id();
            holdings.extend(match kept.get(&id) {
                None if policy.owner == self.key && policy.is_live() => Some(Holding {
                    policy: id,
                    whole: has_all_of(repository, &policy.root)?.then(|| policy.subject()),
                    is_leaving: false,
                }),
                copy => copy.map(|it| Holding {
                    policy: id,
                    whole: it.whole.as_ref().map(Digest::in_cid),
                    is_leaving: it.is_leaving,
                }),
            });
        }
        let earlier = |is_spare: bool| {
            kept.iter()
                .filter(|(id, copy)| **id != policy_id_of(copy) && copy.spare_since.is_some() == is_spare)
                .filter(|(_, copy)| records.policy(&policy_id_of(copy)).is_some_and(is_shown))
                .map(|(_, copy)| Superseded { policy: policy_id_of(copy), root: copy.root })
                .collect()
        };
        let hashes = records.hashes(is_shown, rule_set.tombstones().map(|(id, _)| *id));
        Ok(PartnerStatus {
            quota: self.config.quota,
            used: used_bytes(&kept),
            partners: partners.into_iter().collect(),
            holdings,
            superseded: earlier(false),
            spare: earlier(true),
            records: hashes,
            ledger: solo_ledger(repository, &self.key)?,
        })
    }

    /// Where the copies of `policy` stand as of the last poll.
    pub fn assess(&self, policy: &CopyPolicy) -> Assessment {
        Assessment::of(
            policy,
            &self.records.read(),
            &self.roster.read(),
            &self.key,
            self.periods,
            Time::now(),
        )
    }

    pub fn read_from_disk(&self, repository: &Repository, cid: &Cid) -> Result<Option<Block>> {
        let block = Error::if_available(repository.store.get_from_disk(cid))?;
        if block.is_none() {
            self.suspicion.notify();
        }
        Ok(block)
    }

    pub(crate) fn own_policies(&self) -> Vec<CopyPolicy> {
        self.records.read().live().filter(|policy| policy.owner == self.key).cloned().collect()
    }
}

/// This repository's chain, if `key` is its only member.
fn solo_ledger(repository: &Repository, key: &PublicKey) -> Result<Option<Box<SoloLedger>>> {
    let Some(chain) = home_chain(repository)? else { return Ok(None) };
    let is_alone = Error::if_available(is_only_member(repository, key))? == Some(true);
    is_alone.then(|| Ok(SoloLedger { chain, end: chain_end(repository, &chain)? }.into())).transpose()
}
