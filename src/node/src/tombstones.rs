//! Keeping tombstones, and seeing that what they name stays away.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use warchain_common::digest::Hasher;
use warchain_common::text::{self, counted};
use warchain_common::{Digest, Error, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey};
use warchain_network::Config;
use warchain_repository::access::{Erasure, Reach, Tombstone, for_each_capture};
use warchain_store::dag::cbor;
use warchain_store::index::{Changes, Records};
use warchain_store::{Cid, Codec, HashKind};

use crate::Node;
use crate::holders::holders;
use crate::replicas::Papers;
use crate::repository::{LOOSE, PENDING, PINS, Repository, WANTED};

pub(crate) const PARTLY_ERASED: &str =
    "part of it was erased here, and is not stored again; see `warchain access ls`";

/// A root → a hash of the tombstones that it was cleared under. The empty key stands for all roots.
const CLEARED: Records = Records("cleared roots");

/// One tombstone in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureSummary {
    /// Its id.
    pub id: Digest,
    /// Who signed it.
    pub authority: PublicKey,
    /// When.
    pub time: Time,
    /// Why.
    pub reason: Option<String>,
    /// How many captures it names.
    pub captures: u64,
    /// How many blocks.
    pub blocks: u64,
    /// Whether it is carried out here. If not, it only explains why blocks are absent.
    pub obeyed: bool,
    /// The partners that have signed that they erased it too.
    #[serde(with = "text::list")]
    pub acknowledged_by: Vec<PublicKey>,
    /// Those that have signed that they do not accept the authority.
    #[serde(with = "text::list")]
    pub declined_by: Vec<PublicKey>,
    /// The keepers of this repository's copies that have done neither.
    #[serde(with = "text::list")]
    pub unanswered_by: Vec<PublicKey>,
}

impl Node {
    /// As [`Node::enforce_erasures`], after blocks have come for a root that was known before.
    pub(crate) fn clear_again(&self, repository: &Repository) -> Result<()> {
        if !repository.access.book().obeyed.is_empty() {
            let mut changes = Changes::default();
            changes.unset(CLEARED, b"");
            repository.catalog().index.apply(changes)?;
        }
        self.enforce_erasures(repository)
    }

    /// Obeys a tombstone that is this repository's own order or an accepted authority's, and else notes it.
    pub(crate) fn take_tombstone(
        &self,
        repository: &Repository,
        tombstone: &Tombstone,
        config: &Config,
    ) -> Result<bool> {
        let Erasure { authority, is_order, .. } = tombstone.content;
        let is_own = Some(authority) == repository.public_key()?;
        if repository.would_harm_ledger(tombstone)? {
            return Ok(false);
        }
        let obeys = is_own || (is_order && config.authorities.contains(&authority));
        repository.keep_tombstones(std::slice::from_ref(tombstone), obeys)?;
        if obeys {
            self.enforce_erasures(repository)?;
            repository.index_roots(&*self.observer)?;
            let (id, captures) = (tombstone.id()?, tombstone.content.captures.len() as u64);
            let message =
                format!("erased {} by the tombstone {id} of {authority}", counted(captures, "capture"));
            self.observer.record(
                "erased",
                &message,
                &json!({"tombstone": id, "authority": authority, "captures": captures}),
            );
        }
        Ok(obeys)
    }

    /// Removes whatever has come since that shows erased content: other encodings, hashes and originals.
    pub(crate) fn enforce_erasures(&self, repository: &Repository) -> Result<()> {
        repository.clear_unstored()?;
        if repository.are_erasures_done()? {
            return Ok(());
        }
        let (book, index) = (repository.access.book(), repository.catalog().index);
        let orders = || book.obeyed.values().map(|it| &it.content);
        let (bodies, state) =
            (HashSet::<_>::from_iter(orders().flat_map(|it| it.bodies.clone())), repository.orders_state());
        let (mut reach, mut changes) = (Reach::new(repository.catalog(), &[]), Changes::default());

        changes.set(CLEARED, b"", repository.erasures_state()?.0);
        for holder in holders(&repository.store)?.all() {
            if index.record(CLEARED, &holder.to_bytes())?.is_some_and(|cleared| cleared == state.0) {
                continue;
            }
            let is_whole = for_each_capture(&repository.store, holder, |cid, capture| {
                if capture.body.as_ref().is_some_and(|body| bodies.contains(&body.sha256)) {
                    reach.take(holder, cid, capture, true)?;
                } else if book.is_erased_capture(cid) {
                    reach.holders.insert(*holder);
                    reach.take_heads(cid, capture, false)?;
                }
                Ok(())
            })?;
            if is_whole {
                changes.set(CLEARED, holder.to_bytes(), state.0);
            }
        }
        reach.finish(None)?;
        let captures = Vec::from_iter(
            reach
                .captures
                .iter()
                .filter(|(_, it)| !book.is_erased_capture(&it.cid))
                .map(|(digest, _)| *digest),
        );
        let (blocks, known) =
            (new_blocks(repository, &reach), HashSet::<_>::from_iter(orders().flat_map(|it| &it.roots)));
        let has_new_root = reach.holders.iter().any(|root| !known.contains(&Digest::in_cid(root)));
        if !blocks.is_empty() || !captures.is_empty() || has_new_root {
            let key = self
                .served
                .as_ref()
                .map_or_else(|| self.visiting_key(repository), |served| Ok(served.key.clone()))?;
            // Whoever copies a new root must learn of all that it lacks.
            let lacking = if has_new_root { reach.taken_leaves() } else { blocks };
            if !captures.is_empty() {
                self.observer.notice(&format!(
                    "{} had erased content, which is removed again",
                    counted(captures.len() as u64, "further capture")
                ));
            }
            repository.bury(Erasure { captures, ..erasure_of(&key, &reach, lacking) }, &key)?;
        }
        repository.store.purge()?;
        Ok(index.apply(changes)?)
    }
}

pub(crate) fn as_raw(digest: &Digest) -> Cid {
    HashKind::Sha2_256.cid(Codec::Raw, &digest.0)
}

pub(crate) fn new_blocks(repository: &Repository, reach: &Reach) -> Vec<Digest> {
    let mut blocks = reach.taken_leaves();
    blocks.retain(|digest| !repository.store.is_barred(&as_raw(digest)));
    blocks
}

pub(crate) fn erasure_of(key: &SecretKey, reach: &Reach, blocks: Vec<Digest>) -> Erasure {
    let (roots, (reason, is_order, captures, bodies)) =
        (reach.holders.iter().map(Digest::in_cid).collect(), Default::default());
    Erasure { authority: key.public(), time: Time::now(), reason, is_order, roots, captures, bodies, blocks }
}

impl Repository {
    /// Signs and obeys the tombstones for an erasure, and gives their ids.
    pub fn bury(&self, erasure: Erasure, key: &SecretKey) -> Result<Vec<Digest>> {
        let tombstones = erasure
            .into_parts()
            .into_iter()
            .map(|part| Tombstone::sign(part, key))
            .collect::<Result<Vec<_>>>()?;
        self.keep_tombstones(&tombstones, true)?;
        tombstones.iter().map(Tombstone::id).collect()
    }

    /// For the holder of the turn. Those that are obeyed keep their blocks from being read at once.
    pub fn keep_tombstones(&self, tombstones: &[Tombstone], obeys: bool) -> Result<()> {
        let book = self.access.book().with_tombstones(self.store.folder(), tombstones, obeys)?;
        book.instruct(&self.store);
        self.access.replace(book);
        Ok(())
    }

    /// Whether a tombstone names a part of a ledger or of a DAG's structure, as no true one does.
    pub fn would_harm_ledger(&self, tombstone: &Tombstone) -> Result<bool> {
        for digest in &tombstone.content.blocks {
            let cid = HashKind::Sha2_256.cid(Codec::DagCbor, &digest.0);
            let Some(block) = Error::if_available(self.store.get(&cid))? else {
                continue;
            };
            if cbor::type_of(&block).is_some() || self.ledger().is_entries(&block)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether no root or tombstone has come since the packs were last cleared.
    pub fn are_erasures_done(&self) -> Result<bool> {
        Ok(self.access.book().obeyed.is_empty()
            || self.catalog().index.record(CLEARED, b"")? == Some(self.erasures_state()?.0.to_vec()))
    }

    fn orders_state(&self) -> Digest {
        let book = self.access.book();
        Digest::of(&Vec::from_iter(
            book.obeyed.iter().filter(|(_, it)| it.content.is_order).flat_map(|(id, _)| id.0),
        ))
    }

    fn erasures_state(&self) -> Result<Digest> {
        let mut hasher = Hasher::default();
        hasher.update(&self.orders_state().0);
        for kind in [PINS, PENDING, WANTED, LOOSE] {
            hasher.update(format!("{kind}{:?}", self.store.roots().names(kind)?).as_bytes());
        }
        Ok(hasher.finish())
    }

    /// `keepers` has those of each crawl, by its digest.
    pub fn erasures(&self, keepers: &BTreeMap<Digest, BTreeSet<PublicKey>>) -> Result<Vec<ErasureSummary>> {
        let (book, papers) = (self.access.book(), Papers::read(self.store.folder())?);
        let summary = |(id, tombstone): (&Digest, &std::sync::Arc<Tombstone>)| {
            let Erasure { authority, time, reason, captures, blocks, roots, .. } = &tombstone.content;
            let concerned =
                BTreeSet::from_iter(roots.iter().filter_map(|root| keepers.get(root)).flatten().copied());
            let by = |erased| {
                let answers = papers.acknowledgements().map(|it| &it.content);
                answers.filter(|it| it.tombstone == *id && it.erased == erased).map(|it| it.keeper).collect()
            };
            ErasureSummary {
                id: *id,
                authority: *authority,
                time: *time,
                reason: reason.clone(),
                captures: captures.len() as u64,
                blocks: blocks.len() as u64,
                obeyed: book.obeyed.contains_key(id),
                acknowledged_by: by(true),
                declined_by: by(false),
                unanswered_by: concerned
                    .into_iter()
                    .filter(|key| key != authority && papers.acknowledgement(*id, *key).is_none())
                    .collect(),
            }
        };
        let mut erasures = Vec::from_iter(book.tombstones().map(summary));
        erasures.sort_by_key(|it| it.time);
        Ok(erasures)
    }
}
