//! What travels with content from peer to peer: that it is closed, the keys of its entries, and the
//! tombstones that explain its gaps.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::text::counted;
use warchain_common::{Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::BatchKey;
use warchain_ledger::index::CommittedBatch;
use warchain_network::Config;
use warchain_repository::access::{Action, Rule, RuleId, TargetKind, Tombstone, Viewer};
use warchain_repository::chain::seals::seal_of;
use warchain_repository::chain::state::{chain_tip, home_chain};
use warchain_repository::handle::Repository;
use warchain_repository::handle::kept::all_crawls;
use warchain_repository::handle::keys::own_public_key;
use warchain_repository::rules::scope::versions_and_crawls;
use warchain_repository::rules::shared_records::withholds_copies_in;
use warchain_repository::rules::tombstones::tombstones_for;
use warchain_repository::rules::update::set_rules;
use warchain_store::{Cid, short_key};

use super::copier::Copier;
use crate::access::enforce::take_tombstone;

/// What one answer spends on tombstones at most.
const MAX_TOMBSTONE_BYTES: usize = 2 << 20;
const MAX_CLOSURES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccessTerms {
    closed: Vec<Closure>,
    pub seals: Vec<BatchKey>,
    tombstones: Vec<ByteBuf>,
}

/// Roots that the asker may have, and must keep from all but `readers`.
#[derive(Serialize, Deserialize)]
struct Closure {
    owner: PublicKey,
    rule: RuleId,
    roots: Vec<Cid>,
    readers: Vec<PublicKey>,
}

impl AccessTerms {
    pub fn is_empty(&self) -> bool {
        self.closed.is_empty() && self.tombstones.is_empty()
    }

    pub fn include(&mut self, other: Self) {
        self.closed.extend(other.closed.into_iter().take(MAX_CLOSURES));
        self.seals.extend(other.seals);
        self.tombstones.extend(other.tombstones);
    }
}

/// The terms of those of `subjects` that this handle's viewer may read.
pub(crate) fn terms_of(
    repository: &Repository,
    subjects: &[Cid],
    batches: &[CommittedBatch],
) -> Result<AccessTerms> {
    let (mut terms, rule_set, mut roots) = (AccessTerms::default(), repository.access.rule_set(), Vec::new());
    for statement in batches.iter().map(|it| &it.commitment.batch.statement) {
        if !repository.store.hides(&statement.root()?)? {
            terms.seals.extend(seal_of(repository, statement)?);
        }
    }
    if rule_set.rules().is_empty() && rule_set.tombstones().next().is_none() {
        return Ok(terms);
    }
    let (for_strangers, own) = (repository.filter_for(Viewer::Stranger), own_public_key(repository)?);
    let names_viewer =
        |rule: &&Rule| matches!(repository.viewer, Some(Viewer::Peer(key)) if rule.peers.contains(&key));
    let naming_viewer =
        Vec::from_iter(rule_set.rules().iter().filter(|it| it.action == Action::Close).filter(names_viewer));
    for subject in subjects {
        let Some(under) = Error::if_available(versions_and_crawls(repository, subject))? else { continue };
        for root in &under {
            let mut closing = for_strangers.rules_against(&rule_set, root)?;
            closing.retain(|rule| rule.action == Action::Close);
            // An open crawl can contain closed captures. The reader gets them, and so must close the whole crawl.
            for rule in naming_viewer.iter().filter(|rule| !rule.roots.contains(root)) {
                closing.extend(withholds_copies_in(repository, rule, root)?.then_some(*rule));
            }
            for (rule, owner) in closing.into_iter().filter_map(|rule| Some((rule, rule.from.or(own)?))) {
                match terms.closed.iter_mut().find(|it| it.rule == rule.id) {
                    Some(closure) => closure.roots.push(*root),
                    None => terms.closed.push(Closure {
                        owner,
                        rule: rule.id,
                        roots: vec![*root],
                        readers: rule.peers.clone(),
                    }),
                }
            }
        }
        roots.extend(under);
    }
    let mut bytes = 0;
    for tombstone in tombstones_for(repository, &roots) {
        let encoded = tombstone.to_bytes()?;
        bytes += encoded.len();
        terms.tombstones.extend((bytes <= MAX_TOMBSTONE_BYTES).then(|| encoded.into()));
    }
    Ok(terms)
}

/// Closes what a peer says is closed, and takes the tombstones of trusted signers.
pub(crate) fn take_terms(copier: &mut Copier, terms: &AccessTerms) -> Result<()> {
    if terms.is_empty() {
        return Ok(());
    }
    let (writable, context) = (copier.online.writing()?, copier.online.context());
    let (mut rules, kept, own) =
        (writable.access.rule_set().rules().to_vec(), all_crawls(&writable)?, own_public_key(&writable)?);
    for Closure { owner, rule, roots, readers } in &terms.closed {
        // A peer cannot close what is already here.
        let is_new = |root: &&Cid| {
            kept.binary_search(root).is_err()
                && writable.access.rule_set().rules_over(short_key(root.hash().digest())).next().is_none()
        };
        let Some(first) = roots.iter().find(is_new) else { continue };
        let id = RuleId::of(&[&owner.0[..], &rule.0].concat());
        if !rules.iter().any(|it| it.id == id) {
            let from = Some(*owner).filter(|owner| Some(*owner) != own);
            rules.push(Rule { id, from, ..Rule::new(Action::Close, first.to_string(), TargetKind::Root) });
            copier.warnings.push(format!("{first} is closed by {owner}, and so is the copy here"));
        }
        for rule in rules.iter_mut().filter(|it| it.id == id) {
            rule.roots = BTreeSet::from_iter(roots.iter().filter(is_new).chain(&rule.roots).copied())
                .into_iter()
                .collect();
            rule.peers = [&readers[..], &[*owner]].concat();
        }
    }
    set_rules(&writable, rules, &*context.observer)?;

    let network = &copier.online.network;
    let named = copier.online.named_keys();
    let believed = HashSet::<_>::from_iter(
        named
            .chain(chain_and_configured_partners(&writable, &network.config)?.into_keys())
            .chain(network.config.authorities.clone())
            .chain(own),
    );
    for tombstone in
        BTreeSet::from_iter(&terms.tombstones).into_iter().filter_map(|bytes| Tombstone::open(bytes).ok())
    {
        let (authority, blocks) =
            (tombstone.content.authority, counted(tombstone.content.blocks.len() as u64, "block"));
        if writable.access.rule_set().tombstone(&tombstone.id()?).is_some() {
            continue;
        }
        match believed.contains(&authority) {
            true => {
                take_tombstone(context, &writable, &tombstone, &network.config)?;
                copier.warnings.push(format!("{authority} has erased {blocks} of it, which are not fetched"));
            }
            false => context.observer.notice(&format!("{authority} has erased {blocks} of it; name that key in config.toml's partners to do without them")),
        }
    }
    Ok(())
}

/// The other members of this repository's chain with their names, and the partners in its settings.
pub(crate) fn chain_and_configured_partners(
    repository: &Repository,
    config: &Config,
) -> Result<BTreeMap<PublicKey, String>> {
    let mut partners = BTreeMap::from_iter(config.partners.iter().map(|key| (*key, String::new())));
    if let Some(chain) = home_chain(repository)? {
        let tip = chain_tip(repository, &chain)?;
        partners.extend(
            tip.membership().members.iter().filter(|it| it.admitted).map(|it| (it.key, it.name.clone())),
        );
    }
    Ok(partners)
}
