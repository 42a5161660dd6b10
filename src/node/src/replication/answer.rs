//! Answering partners' questions and audits.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde_bytes::ByteBuf;
use warchain_common::{Digest, Error, Result};
use warchain_formats::keys::{self, PublicKey};
use warchain_ledger::chain::{Chain, GenesisFile};
use warchain_repository::access::Viewer;
use warchain_repository::chain::state::{chain_tip, home_chain};
use warchain_repository::handle::Repository;
use warchain_repository::rules::scope::versions_and_crawls;
use warchain_repository::rules::sharing::is_ruled_by;
use warchain_store::Cid;
use warchain_store::dag::cbor;

use super::records::message::{Challenge, MAX_ASKED, PartnerAnswer, PartnerQuestion, pack_blocks};
use super::records::sample::MAX_SAMPLE;
use super::state::ReplicationState;

/// How many challenges of one policy an auditor may make at once. It gets another for each poll interval.
const BURST: u32 = 4;
/// The size limit of one answer.
const MAX_ANSWER_BYTES: usize = 3 << 20;

/// Hashes the blocks as they are on this disk. Nothing here can reach the network.
fn answer_challenge(
    replication: &ReplicationState,
    repository: &Repository,
    auditor: PublicKey,
    challenge: &Challenge,
) -> Result<PartnerAnswer> {
    let policy =
        replication.records.read().policy(&challenge.policy).filter(|it| it.includes(&auditor)).cloned();
    let Some(policy) = policy.filter(|_| challenge.blocks.len() <= MAX_SAMPLE) else {
        return Ok(PartnerAnswer::Refused("it knows of no such policy".into()));
    };
    let (mut allowances, now, interval) =
        (replication.allowances.lock(), Instant::now(), replication.periods.poll());
    allowances.retain(|_, full_at| *full_at > now);
    let full_at = allowances.entry((auditor, challenge.policy)).or_insert(now);
    if *full_at > now + interval * (BURST - 1) {
        replication.counters.challenges_refused.fetch_add(1, Relaxed);
        return Ok(PartnerAnswer::Refused(format!(
            "it was audited {BURST} times just now; try again in {} s",
            interval.as_secs().max(1)
        )));
    }
    *full_at += interval;
    let (filter, rule_set, nonce) =
        (repository.filter_for(Viewer::Peer(auditor)), repository.access.rule_set(), Digest(keys::random()?));
    let (mut hashes, mut roots) = (Vec::new(), None);
    for cid in &challenge.blocks {
        // A proof would reveal that a block is here, so a block that another rule withholds gets none.
        let mut is_open = true;
        for rule in filter.rules_against(&rule_set, cid)? {
            let roots = match &roots {
                Some(roots) => roots,
                None => roots.insert(versions_and_crawls(repository, &policy.root)?),
            };
            is_open &= is_ruled_by(repository, rule, roots)?;
        }
        let block = if is_open { replication.read_from_disk(repository, cid)? } else { None };
        hashes.push(block.map(|block| challenge.hash(&nonce, &replication.key, &block)));
    }
    replication.counters.challenges_answered.fetch_add(1, Relaxed);
    Ok(PartnerAnswer::Proof { nonce, hashes })
}

/// `None` if the question is not about copies. `repository` has the asker's access filter.
pub(crate) fn answer_partner(
    replication: &ReplicationState,
    repository: &Repository,
    question: &[u8],
) -> Option<Vec<u8>> {
    let answer = answer_question(replication, repository, cbor::decode(question).ok()?);
    // An error may name paths on this disk.
    cbor::encode(&answer.unwrap_or_else(|_| PartnerAnswer::Refused("it cannot use its repository".into())))
        .ok()
}

fn answer_question(
    replication: &ReplicationState,
    filtered: &Repository,
    question: PartnerQuestion,
) -> Result<PartnerAnswer> {
    let repository = &filtered.unfiltered();
    let asker = match filtered.viewer {
        Some(Viewer::Peer(key)) if replication.known_keys(repository)?.contains(&key) => key,
        _ => return Ok(PartnerAnswer::Refused("it does not have this key among its partners".into())),
    };
    Ok(match question {
        PartnerQuestion::Status { known, has_news } => {
            if has_news {
                replication.news.notify();
            }
            let answer = PartnerAnswer::Status(replication.status_for(repository, &asker)?);
            if known == Some(Digest::of(&cbor::encode(&answer)?)) {
                PartnerAnswer::Unchanged {}
            } else {
                answer
            }
        }
        PartnerQuestion::Records(hashes) => {
            PartnerAnswer::Records(records_for(replication, repository, &asker, &hashes)?)
        }
        PartnerQuestion::Challenge(challenge) => {
            answer_challenge(replication, repository, asker, &challenge)?
        }
        PartnerQuestion::Blocks(cids) => blocks_for(filtered, &asker, &cids)?,
        PartnerQuestion::Genesis {} => match home_chain(repository)? {
            Some(chain) if chain_tip(repository, &chain)?.membership().author(&asker).is_ok() => {
                PartnerAnswer::Genesis(
                    GenesisFile::of(&repository.store, &Chain::read(&repository.store, &chain)?)?.to_json(),
                )
            }
            _ => PartnerAnswer::Refused("the key is no member of its chain".into()),
        },
    })
}

fn records_for(
    replication: &ReplicationState,
    repository: &Repository,
    asker: &PublicKey,
    hashes: &[Digest],
) -> Result<Vec<ByteBuf>> {
    let shown = BTreeSet::from_iter(replication.status_for(repository, asker)?.records);
    let rule_set = repository.access.rule_set();
    let (mut records, mut bytes) = (Vec::new(), 0);
    for hash in hashes.iter().take(MAX_ASKED).filter(|hash| shown.contains(hash)) {
        let record = rule_set
            .tombstone(hash)
            .map_or_else(|| replication.records.read().bytes_of(hash), |it| it.to_bytes().map(Some))?;
        bytes += record.as_ref().map_or(0, Vec::len);
        if bytes > MAX_ANSWER_BYTES {
            break;
        }
        records.extend(record.map(ByteBuf::from));
    }
    Ok(records)
}

/// Blocks are sent in pack order, so that similar ones compress together.
fn blocks_for(filtered: &Repository, asker: &PublicKey, cids: &[Cid]) -> Result<PartnerAnswer> {
    // The lock is held to the end. Otherwise blocks that a new audit hides would seem lost to the asker.
    let sampled = filtered.access.temporary.sampled.read();
    if sampled.contains_key(asker) {
        return Ok(PartnerAnswer::Auditing {});
    }
    let (mut held, mut blocks, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (place, cid) in cids.iter().enumerate().take(MAX_ASKED) {
        held.extend(filtered.store.pack_order(cid)?.map(|order| (order, place)));
    }
    held.sort_unstable();
    for (_, place) in held {
        let Some(block) = Error::if_available(filtered.store.get(&cids[place]))? else {
            continue;
        };
        bytes += block.data().len();
        if bytes > MAX_ANSWER_BYTES {
            break;
        }
        blocks.push((place, block));
    }
    pack_blocks(&blocks).map(PartnerAnswer::Blocks)
}
