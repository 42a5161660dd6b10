//! What travels with content from peer to peer: that it is closed, the keys of its entries, and the
//! tombstones that explain its gaps.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::text::counted;
use warchain_common::{Digest, Error, Result};
use warchain_formats::archive::Capture;
use warchain_formats::keys::PublicKey;
use warchain_ledger::chain::{Entries, Recorded, Scheme, Seal, SealKey, Statement};
use warchain_repository::access::{Action, Rule, RuleId, TargetKind, Tombstone, Viewer};
use warchain_store::dag::cbor::Node as _;
use warchain_store::{Cid, Codec, short_key};

use crate::copy::Copier;
use crate::repository::{Repository, SEALS};

const IDENTITY_HASH: u64 = 0;
/// What one answer spends on tombstones at most.
const MAX_TOMBSTONE_BYTES: usize = 2 << 20;
const MAX_CLOSURES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    closed: Vec<Closure>,
    seals: Vec<Seal>,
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

impl Terms {
    pub fn is_empty(&self) -> bool {
        self.closed.is_empty() && self.tombstones.is_empty()
    }

    pub fn include(&mut self, other: Self) {
        self.closed.extend(other.closed.into_iter().take(MAX_CLOSURES));
        self.seals.extend(other.seals);
        self.tombstones.extend(other.tombstones);
    }
}

/// A snapshot's batch has no entries, and so nothing for a key to open.
fn needs_key(statement: &Statement) -> bool {
    statement.scheme == Scheme::Keyed && statement.count > 0
}

impl Repository {
    /// The terms of those of `subjects` that this handle's viewer may read.
    pub fn terms_of(&self, subjects: &[Cid], batches: &[Recorded]) -> Result<Terms> {
        let (mut terms, book, mut roots) = (Terms::default(), self.access.book(), Vec::new());
        for statement in batches.iter().map(|it| &it.commitment.batch.statement) {
            if !self.store.hides(&statement.root()?)? {
                terms.seals.extend(self.seal_of(statement)?);
            }
        }
        if book.rules().is_empty() && book.tombstones().next().is_none() {
            return Ok(terms);
        }
        let (for_strangers, own) = (self.gate(Viewer::Stranger), self.public_key()?);
        let names_viewer =
            |rule: &&Rule| matches!(self.viewer, Some(Viewer::Peer(key)) if rule.peers.contains(&key));
        let naming_viewer =
            Vec::from_iter(book.rules().iter().filter(|it| it.action == Action::Close).filter(names_viewer));
        for subject in subjects {
            let Some(under) = Error::if_available(self.versions_and_crawls(subject))? else { continue };
            for root in &under {
                let mut closing = for_strangers.rules_against(&book, root)?;
                closing.retain(|rule| rule.action == Action::Close);
                // A reader gets the closed captures that an open crawl has, and can only close all of that.
                for rule in naming_viewer.iter().filter(|rule| !rule.roots.contains(root)) {
                    closing.extend(self.withholds_copies_in(rule, root)?.then_some(*rule));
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
        for tombstone in self.tombstones_for(&roots) {
            let encoded = tombstone.to_bytes()?;
            bytes += encoded.len();
            terms.tombstones.extend((bytes <= MAX_TOMBSTONE_BYTES).then(|| encoded.into()));
        }
        Ok(terms)
    }

    /// The tombstones that took blocks from any of `roots`.
    pub fn tombstones_for(&self, roots: &[Cid]) -> Vec<Tombstone> {
        let (book, roots) = (self.access.book(), HashSet::<_>::from_iter(roots.iter().map(Digest::in_cid)));
        let concerned =
            book.tombstones().filter(|(_, it)| it.content.roots.iter().any(|root| roots.contains(root)));
        concerned.map(|(_, it)| Tombstone::clone(it)).collect()
    }

    /// The key of a batch, if that is keyed and the key is here.
    pub fn seal_of(&self, statement: &Statement) -> Result<Option<Seal>> {
        if !needs_key(statement) {
            return Ok(None);
        }
        let (root, (kind, v)) =
            (self.store.roots().get(SEALS, &statement.entries.to_string())?, Default::default());
        Ok(root.map(|key| Seal {
            kind,
            v,
            entries: Digest::in_cid(&statement.entries),
            key: SealKey(Digest::in_cid(&key).0),
        }))
    }

    /// The key of a batch; `None` if it is plain.
    pub fn required_seal_of(&self, statement: &Statement) -> Result<Option<Seal>> {
        let lacking = "its entries are keyed, and their key is not here; `pin add` gets it from a peer that shares the closed collection";
        let seal = || self.seal_of(statement)?.ok_or_else(|| Error::Unproven(lacking.into()));
        needs_key(statement).then(seal).transpose()
    }

    pub fn keep_seal(&self, statement: &Statement, key: &SealKey) -> Result<()> {
        if !needs_key(statement) {
            return Ok(());
        }
        let inline =
            cid::multihash::Multihash::wrap(IDENTITY_HASH, &key.0).expect("32 bytes fit a multihash");
        Ok(self.store.roots().set(
            SEALS,
            &statement.entries.to_string(),
            &Cid::new_v1(Codec::Raw as u64, inline),
        )?)
    }

    /// Keeps those of `seals` that open an entry of a batch which lacks its key.
    pub fn take_seals<'a>(
        &self,
        seals: &[Seal],
        statements: impl IntoIterator<Item = &'a Statement>,
    ) -> Result<()> {
        for statement in statements.into_iter().filter(|it| needs_key(it) && !seals.is_empty()) {
            let Some(entries) = Error::if_available(Entries::read(&self.store, statement))? else { continue };
            let held = entries.iter().flatten().find_map(|entry| {
                let cid = statement.hash().ok()?.cid(Codec::DagCbor, &entry.capture.0);
                Some((entry, cid, Capture::read(&self.store, &cid).ok()?))
            });
            let opens = |seal: &&Seal| {
                held.as_ref().is_some_and(|(entry, cid, it)| {
                    entry.opened(&seal.key.salt(&entry.capture), cid, it).is_some()
                })
            };
            let offered =
                seals.iter().filter(|seal| seal.entries == Digest::in_cid(&statement.entries)).find(opens);
            if let (Some(seal), None) = (offered, self.seal_of(statement)?) {
                self.keep_seal(statement, &seal.key)?;
            }
        }
        Ok(())
    }
}

impl Copier<'_> {
    /// Closes here what a peer says is closed, and notes the tombstones of those whose word is taken.
    pub fn take_terms(&mut self, terms: &Terms) -> Result<()> {
        if terms.is_empty() {
            return Ok(());
        }
        let (turn, node) = (self.online.turn()?, self.online.node());
        let (mut rules, kept, own) =
            (turn.access.book().rules().to_vec(), turn.crawls()?, turn.public_key()?);
        for Closure { owner, rule, roots, readers } in &terms.closed {
            // Nobody else decides on what is here already.
            let is_new = |root: &&Cid| {
                kept.binary_search(root).is_err()
                    && turn.access.book().rules_over(short_key(root.hash().digest())).next().is_none()
            };
            let Some(first) = roots.iter().find(is_new) else { continue };
            let id = RuleId::of(&[&owner.0[..], &rule.0].concat());
            if !rules.iter().any(|it| it.id == id) {
                let from = Some(*owner).filter(|owner| Some(*owner) != own);
                rules.push(Rule {
                    id,
                    from,
                    ..Rule::new(Action::Close, first.to_string(), TargetKind::Root)
                });
                self.warnings.push(format!("{first} is closed by {owner}, and so is the copy here"));
            }
            for rule in rules.iter_mut().filter(|it| it.id == id) {
                rule.roots = BTreeSet::from_iter(roots.iter().filter(is_new).chain(&rule.roots).copied())
                    .into_iter()
                    .collect();
                rule.peers = [&readers[..], &[*owner]].concat();
            }
        }
        turn.set_rules(rules, node)?;

        let network = &self.online.network;
        let named = self.online.named_keys();
        let believed = HashSet::<_>::from_iter(
            named
                .chain(turn.partners(&network.config)?.into_keys())
                .chain(network.config.authorities.clone())
                .chain(own),
        );
        for tombstone in
            BTreeSet::from_iter(&terms.tombstones).into_iter().filter_map(|bytes| Tombstone::open(bytes).ok())
        {
            let (authority, blocks) =
                (tombstone.content.authority, counted(tombstone.content.blocks.len() as u64, "block"));
            if turn.access.book().tombstone(&tombstone.id()?).is_some() {
                continue;
            }
            match believed.contains(&authority) {
                true => {
                    node.take_tombstone(&turn, &tombstone, &network.config)?;
                    self.warnings.push(format!("{authority} has erased {blocks} of it, which are not fetched"));
                }
                false => node.observer.notice(&format!("{authority} has erased {blocks} of it; name that key in config.toml's partners to do without them")),
            }
        }
        Ok(())
    }

    pub fn take_seals(&self, terms: &Terms, statements: &[Statement]) -> Result<()> {
        self.online.repository.take_seals(&terms.seals, statements)
    }
}
