//! Finding entries by capture or URL, and batches by root.
//!
//! The index only says where to look: whoever reports a commit checks its [`Commitment`]. Batch
//! numbers depend on the order of arrival, so answers are sorted by what the batches say.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Body, Certificate, Chain, Commitment, Entries, Entry, Header, Receipt};
use crate::proof::Attestation;
use crate::store::dag::cbor::{self, Node};
use crate::store::index::{Changes, Index, Posting, Postings, Records};
use crate::store::{Cid, Store};
use crate::{Digest, Error, Observer, Result};

/// Number → [`Place`]. The empty key holds the next number.
const PLACES: Records = Records("batch places");
/// Root ‖ the crawler's signature → number.
const BATCHES: Records = Records("batches by root");
/// Chain id → the certificate up to which all is indexed. Receipt → nothing.
const DONE: Records = Records("ledger done");
const BY_CAPTURE: Postings = Postings("entries by capture");
const BY_URL: Postings = Postings("entries by url");

#[derive(Serialize, Deserialize)]
enum Place {
    Block { chain: Cid, certificate: Cid, index: u32 },
    Receipt(Cid),
}

/// A batch that is said to be on a chain.
#[derive(Clone, Debug)]
pub(crate) struct Recorded {
    pub chain: Cid,
    pub commitment: Commitment,
}

/// An entry that was looked for.
pub(crate) struct Hit {
    /// Which of the keys it has.
    pub asked: usize,
    pub position: u32,
    pub entry: Entry,
}

impl Recorded {
    /// Checks the commitment, and says what it shows.
    pub fn attestation(&self, store: &Store) -> Result<Attestation> {
        Attestation::of(&Chain::read(store, &self.chain)?, &self.commitment)
    }

    /// Earliest first.
    fn order(&self) -> impl Ord + use<> {
        (self.commitment.header.time, self.chain, self.commitment.header.height, self.commitment.index)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Ledger<'a> {
    pub store: &'a Store,
    pub index: &'a Index,
}

impl Ledger<'_> {
    /// Indexes a chain up to `tip`. What is damaged is left for a later call.
    pub fn add_chain(&self, chain: &Cid, tip: &Cid, observer: &dyn Observer) -> Result<()> {
        let done = self.index.record(DONE, &chain.to_bytes())?;
        let mut adding = self.adding()?;
        let (mut next, mut is_whole, mut top) = (Some(*tip), true, None);
        while let Some(certificate) = next.filter(|cid| Some(cid.to_bytes()) != done) {
            let Some(header) = Error::if_available(self.header_of(&certificate))? else {
                is_whole = false;
                break;
            };
            let top = *top.get_or_insert(header.height);
            observer.count("indexing the ledger", top.saturating_sub(header.height) + 1, top);
            is_whole &=
                Error::if_available(self.add_block(&mut adding, chain, &certificate, &header))?.is_some();
            next = header.certificate;
        }
        if is_whole && Some(tip.to_bytes()) != done {
            adding.changes.set(DONE, chain.to_bytes(), tip.to_bytes());
        }
        Ok(self.index.apply(adding.changes)?)
    }

    /// Indexes a receipt unless that is done.
    pub fn add_receipt(&self, receipt: &Cid) -> Result<()> {
        if self.index.record(DONE, &receipt.to_bytes())?.is_none() {
            let mut adding = self.adding()?;
            self.add_batch(&mut adding, &Place::Receipt(*receipt))?;
            adding.changes.set(DONE, receipt.to_bytes(), b"");
            self.index.apply(adding.changes)?;
        }
        Ok(())
    }

    /// The header that `certificate` makes final.
    pub fn header_of(&self, certificate: &Cid) -> Result<Header> {
        Ok(Header::read(self.store, &Certificate::read(self.store, certificate)?.header)?)
    }

    /// Checks a block's votes, batches and entries, and returns its header.
    pub fn check_block(&self, chain: &Chain, certificate: &Cid) -> Result<Header> {
        let header = self.header_of(certificate)?;
        Certificate::read(self.store, certificate)?.check(chain, &header)?;
        for index in 0..header.count {
            let commitment = Commitment::read(self.store, certificate, index)?;
            commitment.check(chain)?;
            Entries::read(self.store, &commitment.batch.statement)?.check(&commitment.batch.statement)?;
        }
        Ok(header)
    }

    /// The batches of `root`, on any chain, earliest first.
    pub fn batches_of(&self, root: &Cid) -> Result<Vec<Recorded>> {
        let rows = self.index.records(BATCHES, &root.to_bytes())?;
        let mut batches = rows.iter().map(|(_, number)| self.recorded(number)).collect::<Result<Vec<_>>>()?;
        batches.sort_by_key(Recorded::order);
        Ok(batches)
    }

    /// Every root that has a batch.
    pub fn roots(&self) -> Result<Vec<Cid>> {
        let rows = self.index.records(BATCHES, b"")?;
        Ok(rows.iter().filter_map(|(key, _)| Cid::read_bytes(&key[..]).ok()).collect())
    }

    /// Where the capture with this digest is committed, earliest first.
    pub fn entries_of_capture(&self, capture: &Digest) -> Result<Vec<(Recorded, u32, Entry)>> {
        let mut found = Vec::new();
        self.visit(
            BY_CAPTURE,
            &[*capture],
            |entry| entry.capture,
            |recorded, hits| {
                found.extend(hits.iter().map(|hit| (recorded.clone(), hit.position, hit.entry)));
                Ok(())
            },
        )?;
        found.sort_by_key(|(recorded, position, _)| (recorded.order(), *position));
        Ok(found)
    }

    /// Every batch that commits any of `captures`, once.
    pub fn batches_with(&self, captures: &[Digest]) -> Result<Vec<Recorded>> {
        let mut found = Vec::new();
        self.visit(
            BY_CAPTURE,
            captures,
            |entry| entry.capture,
            |recorded, hits| {
                found.extend((!hits.is_empty()).then(|| recorded.clone()));
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// For each of `captures`, the chains that commit it.
    pub fn chains_of(&self, captures: &[Cid]) -> Result<Vec<BTreeSet<Cid>>> {
        let mut chains = vec![BTreeSet::new(); captures.len()];
        let digests = Vec::from_iter(captures.iter().map(Digest::in_cid));
        self.visit(
            BY_CAPTURE,
            &digests,
            |entry| entry.capture,
            |recorded, hits| {
                hits.iter().for_each(|hit| _ = chains[hit.asked].insert(recorded.chain));
                Ok(())
            },
        )?;
        Ok(chains)
    }

    /// Hands `each` every batch that has entries for any of `urls`, once, with those entries.
    pub fn for_each_entry_of(
        &self,
        urls: &[Digest],
        each: impl FnMut(&Recorded, &[Hit]) -> Result<()>,
    ) -> Result<()> {
        self.visit(BY_URL, urls, |entry| entry.url, each)
    }

    fn visit(
        &self,
        table: Postings,
        keys: &[Digest],
        field: fn(&Entry) -> Digest,
        mut each: impl FnMut(&Recorded, &[Hit]) -> Result<()>,
    ) -> Result<()> {
        let mut places = Vec::new();
        for (asked, key) in keys.iter().enumerate() {
            for place in self.index.postings(table, key.short_key())? {
                places.push(place.map(|place| (place.owner, place.position, asked))?);
            }
        }
        places.sort_unstable();
        for in_batch in places.chunk_by(|a, b| a.0 == b.0) {
            let recorded = self.recorded(&in_batch[0].0.to_be_bytes())?;
            let entries = Entries::read(self.store, &recorded.commitment.batch.statement)?;
            let hit = |&(_, position, asked): &_| Ok(Hit { asked, position, entry: entries.get(position)? });
            let mut hits = in_batch.iter().map(hit).collect::<Result<Vec<_>>>()?;
            hits.retain(|hit| field(&hit.entry) == keys[hit.asked]);
            each(&recorded, &hits)?;
        }
        Ok(())
    }

    fn recorded(&self, number: &[u8]) -> Result<Recorded> {
        self.read(&cbor::decode(&self.index.record(PLACES, number)?.unwrap_or_default())?)
    }

    fn read(&self, place: &Place) -> Result<Recorded> {
        Ok(match place {
            Place::Block { chain, certificate, index } => {
                Recorded { chain: *chain, commitment: Commitment::read(self.store, certificate, *index)? }
            }
            Place::Receipt(cid) => {
                let receipt = Receipt::read(self.store, cid)?;
                Recorded { chain: receipt.chain, commitment: receipt.open()? }
            }
        })
    }

    fn adding(&self) -> Result<Adding> {
        let stored = self.index.record(PLACES, b"")?;
        let next =
            stored.as_deref().and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_be_bytes(*bytes));
        Ok(Adding { next, changes: Changes::default() })
    }

    fn add_block(&self, adding: &mut Adding, chain: &Cid, certificate: &Cid, header: &Header) -> Result<()> {
        let mut outcome = Ok(());
        for index in 0..Body::read(self.store, &header.body)?.transactions.len() as u32 {
            let place = Place::Block { chain: *chain, certificate: *certificate, index };
            outcome = outcome.and(self.add_batch(adding, &place));
        }
        outcome
    }

    fn add_batch(&self, adding: &mut Adding, place: &Place) -> Result<()> {
        let batch = self.read(place)?.commitment.batch;
        let key = [&batch.statement.root[..], &batch.signature.0].concat();
        if self.index.record(BATCHES, &key)?.is_some() {
            return Ok(());
        }
        let entries: Vec<Entry> =
            Entries::read(self.store, &batch.statement)?.iter().collect::<Result<_>>()?;
        let Adding { next, changes } = adding;
        let owner = std::mem::replace(next, *next + 1);
        changes.set(PLACES, b"", next.to_be_bytes());
        changes.set(PLACES, owner.to_be_bytes(), cbor::encode(place)?);
        changes.set(BATCHES, key, owner.to_be_bytes());
        for (position, entry) in (0..).zip(entries) {
            for (table, digest) in [(BY_CAPTURE, entry.capture), (BY_URL, entry.url)] {
                changes.post(table, Posting { key: digest.short_key(), owner, position, value: 0 });
            }
        }
        if changes.is_full() {
            self.index.apply(std::mem::take(changes))?;
        }
        Ok(())
    }
}

struct Adding {
    next: u32,
    changes: Changes,
}
