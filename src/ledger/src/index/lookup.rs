//! Finding entries by capture or URL, and batches by root.
//!
//! The index only says where to look, so a caller checks the [`Commitment`] before it reports a commit.
//! Batch numbers depend on the order of arrival, so results are sorted by block time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Error, Observer, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::index::{Index, IndexChanges, Posting, Postings, Records};
use warchain_store::{self, Block, Cid, Codec, Store};

use crate::chain::{
    AuditResult, Batch, BlockBody, Chain, Commitment, ENTRY_BYTES, Entries, Entry, HASH, Receipt,
    SignedHeader, StorageAudit, Transaction, ValidatorHistory,
};
use crate::proof::Attestation;

/// Number → [`Location`]. The empty key holds the next number.
const PLACES: Records = Records("batch places");
/// Root ‖ the crawler's signature → number.
const BATCHES: Records = Records("batches by root");
/// A batch's or audit's slot → the height of its block, on the chains that are followed.
const SLOTS: Records = Records("batch slots");
/// Chain id ‖ height → header and certificate. The next block may fix another certificate.
const HEIGHTS: Records = Records("blocks by height");
/// Chain id → the height up to which all is indexed. Receipt → nothing.
const DONE: Records = Records("ledger done");
const BY_CAPTURE: Postings = Postings("entries by capture");
const BY_URL: Postings = Postings("entries by url");

#[derive(Serialize, Deserialize)]
enum Location {
    Block { chain: Cid, height: u64, index: u32 },
    Receipt(Cid),
}

/// A batch from the index. Its commitment is not checked yet.
#[derive(Clone, Debug)]
pub struct CommittedBatch {
    pub chain: Cid,
    pub commitment: Commitment,
    /// The last validator change before its block.
    pub set_changes: Option<Cid>,
}

/// An entry that was looked for.
pub struct EntryMatch {
    /// The index of the search key that it matches.
    pub key_index: usize,
    pub position: u32,
    pub entry: Entry,
}

impl CommittedBatch {
    /// Checks the commitment, and says what it shows. Its validator history was checked when it came.
    pub fn attestation(&self, store: &Store) -> Result<Attestation> {
        let set =
            ValidatorHistory::read_validators(store, &Chain::read(store, &self.chain)?, self.set_changes)?;
        Attestation::of(&self.chain, &set, &self.commitment)
    }

    pub fn receipt(&self) -> Result<Block> {
        Ok(Receipt::new(self.chain, &self.commitment, self.set_changes)?.to_block(HASH)?)
    }

    fn order(&self) -> impl Ord + use<> {
        let header = &self.commitment.block.header;
        (header.time, self.chain, header.height, self.commitment.index)
    }
}

#[derive(Clone, Copy)]
pub struct LedgerIndex<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
}

impl LedgerIndex<'_> {
    /// Indexes a chain up to `end`. What is damaged is left for a later call.
    pub fn add_chain(&self, chain: &Cid, end: &Cid, observer: &dyn Observer) -> Result<()> {
        let (done, mut update) = (self.indexed_height(chain)?, self.update()?);
        let ahead = || {
            let (path, cause) = (self.store.folder().join("index"), "it is ahead of the ledger".into());
            Error::from(warchain_store::Error::Index { path, cause })
        };
        if end == chain && done > 0 {
            return Err(ahead());
        }
        let (mut next, mut is_whole, mut top) = ((end != chain).then_some(*end), true, None);
        while let Some(certificate) = next {
            let Some(SignedHeader { header, .. }) =
                Error::if_available(SignedHeader::read(self.store, &certificate))?
            else {
                is_whole = false;
                break;
            };
            let (top, row) = (*top.get_or_insert(header.height), (header.cid()?, certificate));
            let known = self.block_at(chain, header.height)?;
            if top < done || (header.height <= done && known.is_none_or(|known| known.0 != row.0)) {
                return Err(ahead());
            }
            if known != Some(row) {
                update.changes.set(HEIGHTS, height_key(chain, header.height), cbor::encode(&row)?);
            }
            if header.height <= done {
                break;
            }
            observer.count("indexing the ledger", top.saturating_sub(header.height) + 1, top);
            let added = self.add_block(&mut update, chain, header.height, &header.body);
            is_whole &= Error::if_available(added)?.is_some();
            next = header.certificate;
        }
        if let Some(top) = top.filter(|top| is_whole && *top != done) {
            update.changes.set(DONE, chain.to_bytes(), top.to_be_bytes());
        }
        Ok(self.index.apply(update.changes)?)
    }

    /// The height up to which every block of `chain` is indexed.
    pub fn indexed_height(&self, chain: &Cid) -> Result<u64> {
        Ok(number(self.index.record(DONE, &chain.to_bytes())?).unwrap_or_default())
    }

    pub fn block_at(&self, chain: &Cid, height: u64) -> Result<Option<(Cid, Cid)>> {
        let row = self.index.record(HEIGHTS, &height_key(chain, height))?;
        Ok(row.map(|row| cbor::decode(&row)).transpose()?)
    }

    /// The height at which the batch with this slot is committed.
    pub fn height_of(&self, slot: &[u8]) -> Result<Option<u64>> {
        Ok(number(self.index.record(SLOTS, slot)?))
    }

    /// The height of the last block of `chain` with an audit of the root that has this digest.
    pub fn last_audit_of(&self, chain: &Cid, subject: &Digest) -> Result<Option<u64>> {
        let slots = self.index.records(SLOTS, &AuditResult::slot_start(&Digest::in_cid(chain), subject))?;
        Ok(slots.into_iter().filter_map(|(_, height)| number(Some(height))).max())
    }

    /// Whether a block is the entries of some batch.
    pub fn is_entries(&self, block: &Block) -> Result<bool> {
        let Some(first) = block.data().get(..ENTRY_BYTES).and_then(Entry::from_bytes) else {
            return Ok(false);
        };
        let batches = self.batches_with(&[first.capture])?;
        Ok(batches.iter().any(|it| it.commitment.batch.statement.entries.hash() == block.cid().hash()))
    }

    /// The roots of the batches that `crawler` has committed on `chain`.
    pub fn roots_by(&self, chain: &Cid, crawler: &PublicKey) -> Result<BTreeSet<Cid>> {
        let start = [Digest::in_cid(chain).0, crawler.0].concat();
        let rows = self.index.records(SLOTS, &start)?;
        Ok(rows.iter().filter_map(|(slot, _)| Cid::read_bytes(&slot[start.len()..]).ok()).collect())
    }

    pub fn add_receipt(&self, receipt: &Cid) -> Result<()> {
        if self.index.record(DONE, &receipt.to_bytes())?.is_none() {
            let mut update = self.update()?;
            let batch = Receipt::read(self.store, receipt)?.open()?.batch;
            self.add_batch(&mut update, &Location::Receipt(*receipt), &batch)?;
            update.changes.set(DONE, receipt.to_bytes(), b"");
            self.index.apply(update.changes)?;
        }
        Ok(())
    }

    /// The batches of `root`, on any chain, earliest first.
    pub fn batches_of(&self, root: &Cid) -> Result<Vec<CommittedBatch>> {
        let rows = self.index.records(BATCHES, &root.to_bytes())?;
        let mut batches =
            rows.iter().map(|(_, number)| self.committed(number)).collect::<Result<Vec<_>>>()?;
        batches.sort_by_key(CommittedBatch::order);
        Ok(batches)
    }

    /// Whether `root` has a batch. This reads no block.
    pub fn has_batch_of(&self, root: &Cid) -> Result<bool> {
        Ok(!self.index.records(BATCHES, &root.to_bytes())?.is_empty())
    }

    pub fn roots(&self) -> Result<Vec<Cid>> {
        let rows = self.index.records(BATCHES, b"")?;
        Ok(rows.iter().filter_map(|(key, _)| Cid::read_bytes(&key[..]).ok()).collect())
    }

    /// Where the capture with this digest is committed, earliest first.
    pub fn entries_of_capture(&self, capture: &Digest) -> Result<Vec<(CommittedBatch, u32, Entry)>> {
        let mut found = Vec::new();
        self.visit(BY_CAPTURE, &[*capture], |committed, hits| {
            found.extend(hits.iter().map(|hit| (committed.clone(), hit.position, hit.entry)));
            Ok(())
        })?;
        found.sort_by_key(|(committed, position, _)| (committed.order(), *position));
        Ok(found)
    }

    /// Every batch that commits any of `captures`, once.
    pub fn batches_with(&self, captures: &[Digest]) -> Result<Vec<CommittedBatch>> {
        let mut found = Vec::new();
        self.visit(BY_CAPTURE, captures, |committed, hits| {
            found.extend((!hits.is_empty()).then(|| committed.clone()));
            Ok(())
        })?;
        Ok(found)
    }

    /// For each of `captures`, the chains that commit it.
    pub fn chains_of(&self, captures: &[Cid]) -> Result<Vec<BTreeSet<Cid>>> {
        let mut chains = vec![BTreeSet::new(); captures.len()];
        let digests = Vec::from_iter(captures.iter().map(Digest::in_cid));
        self.visit(BY_CAPTURE, &digests, |committed, hits| {
            hits.iter().for_each(|hit| _ = chains[hit.key_index].insert(committed.chain));
            Ok(())
        })?;
        Ok(chains)
    }

    /// Up to `limit` entries whose URL's hash starts like `url`, from a batch's number and a position on.
    pub fn postings_of_url(&self, url: &Digest, from: (u32, u32), limit: usize) -> Result<Vec<Posting>> {
        self.index.postings_from(BY_URL, url.short_key(), from)?.take(limit).map(|it| Ok(it?)).collect()
    }

    /// How many batches are indexed. They are numbered from 0.
    pub fn batch_count(&self) -> Result<u32> {
        Ok(self.update()?.next)
    }

    pub fn batch(&self, number: u32) -> Result<CommittedBatch> {
        self.committed(&number.to_be_bytes())
    }

    /// Calls `each` once for every batch that has entries for any of `urls`, with those entries.
    pub fn for_each_entry_of(
        &self,
        urls: &[Digest],
        each: impl FnMut(&CommittedBatch, &[EntryMatch]) -> Result<()>,
    ) -> Result<()> {
        self.visit(BY_URL, urls, each)
    }

    fn visit(
        &self,
        table: Postings,
        keys: &[Digest],

        mut each: impl FnMut(&CommittedBatch, &[EntryMatch]) -> Result<()>,
    ) -> Result<()> {
        let mut places = Vec::new();
        for (key_index, key) in keys.iter().enumerate() {
            for location in self.index.postings(table, key.short_key())? {
                places.push(location.map(|location| (location.owner, location.position, key_index))?);
            }
        }
        places.sort_unstable();
        for in_batch in places.chunk_by(|a, b| a.0 == b.0) {
            let committed = self.committed(&in_batch[0].0.to_be_bytes())?;
            let entries = Entries::read(self.store, &committed.commitment.batch.statement)?;

            let (hash, mut hits) = (committed.commitment.batch.statement.hash()?, Vec::new());
            for &(_, position, key_index) in in_batch {
                let hit = EntryMatch { key_index, position, entry: entries.get(position)? };
                let cid = hash.cid(Codec::DagCbor, &hit.entry.capture.0);
                // An erased capture is in no listing, but can still be proven.
                let (key, is_withheld) = match table == BY_URL {
                    true => (hit.entry.url, self.store.hides(&cid)?),
                    false => (hit.entry.capture, self.store.refusal(&cid)?.is_some()),
                };
                hits.extend((key == keys[hit.key_index] && !is_withheld).then_some(hit));
            }
            each(&committed, &hits)?;
        }
        Ok(())
    }

    fn committed(&self, number: &[u8]) -> Result<CommittedBatch> {
        self.read(&cbor::decode(&self.index.record(PLACES, number)?.unwrap_or_default())?)
    }

    fn read(&self, location: &Location) -> Result<CommittedBatch> {
        Ok(match location {
            Location::Block { chain, height, index } => {
                let (_, certificate) = self.block_at(chain, *height)?.unwrap_or_default();
                let block = SignedHeader::read(self.store, &certificate)?;
                let body = BlockBody::read(self.store, &block.header.body)?;
                let commitment = Commitment::read(self.store, block, &body, *index)?;
                CommittedBatch { chain: *chain, commitment, set_changes: body.set_changes }
            }
            Location::Receipt(cid) => {
                let receipt = Receipt::read(self.store, cid)?;
                CommittedBatch {
                    chain: receipt.chain,
                    commitment: receipt.open()?,
                    set_changes: receipt.set_changes,
                }
            }
        })
    }

    fn update(&self) -> Result<IndexUpdate> {
        let stored = self.index.record(PLACES, b"")?;
        let next =
            stored.as_deref().and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_be_bytes(*bytes));
        Ok(IndexUpdate { next, changes: IndexChanges::default() })
    }

    fn add_block(&self, update: &mut IndexUpdate, chain: &Cid, height: u64, body: &Cid) -> Result<()> {
        let mut outcome = Ok(());
        for (index, transaction) in (0..).zip(BlockBody::read(self.store, body)?.transactions) {
            if let Transaction::Audit(cid) = transaction {
                let slot = StorageAudit::read(self.store, &cid)
                    .map(|audit| audit.content.slot())
                    .map_err(Error::from);
                outcome = outcome.and(slot.map(|slot| update.changes.set(SLOTS, slot, height.to_be_bytes())));
            }
            let Transaction::Batch(cid, _) = transaction else { continue };
            outcome = outcome.and(Batch::read(self.store, &cid).map_err(Error::from).and_then(|batch| {
                update.changes.set(SLOTS, batch.statement.slot(), height.to_be_bytes());
                self.add_batch(update, &Location::Block { chain: *chain, height, index }, &batch)
            }));
        }
        outcome
    }

    fn add_batch(&self, update: &mut IndexUpdate, location: &Location, batch: &Batch) -> Result<()> {
        let key = [&batch.statement.root[..], &batch.signature.0].concat();
        if self.index.record(BATCHES, &key)?.is_some() {
            return Ok(());
        }
        let entries: Vec<Entry> =
            Entries::read(self.store, &batch.statement)?.iter().collect::<Result<_>>()?;
        let IndexUpdate { next, changes } = update;
        let owner = std::mem::replace(next, *next + 1);
        changes.set(PLACES, b"", next.to_be_bytes());
        changes.set(PLACES, owner.to_be_bytes(), cbor::encode(location)?);
        changes.set(BATCHES, key, owner.to_be_bytes());
        for (position, entry) in (0..).zip(entries) {
            for (table, digest) in [(BY_CAPTURE, entry.capture), (BY_URL, entry.url)] {
                changes.add_posting(table, Posting { key: digest.short_key(), owner, position, value: 0 });
            }
        }
        if changes.is_full() {
            self.index.apply(std::mem::take(changes))?;
        }
        Ok(())
    }
}

struct IndexUpdate {
    next: u32,
    changes: IndexChanges,
}

fn height_key(chain: &Cid, height: u64) -> Vec<u8> {
    [chain.to_bytes(), height.to_be_bytes().to_vec()].concat()
}

fn number(record: Option<Vec<u8>>) -> Option<u64> {
    Some(u64::from_be_bytes(record?.try_into().ok()?))
}
