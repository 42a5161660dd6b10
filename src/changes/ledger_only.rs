//! Comparing two crawls from their ledger entries, for a node that holds none of their content.
//!
//! An entry has no body hash, so `identical` and `furniture` merge into `unchanged`. It has no text
//! either, so a wall that is served as a page counts as `edited`.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::compare::Gravest;
use super::judge::{Judgement, by_status};
use super::sighting::{State, is_passing};
use super::{Holdings, Pairing, Verdict};
use crate::error::require;
use crate::ledger::{Entries, Entry};
use crate::spill::Sorter;
use crate::store::dag::cbor;
use crate::store::{Cid, Codec};
use crate::{Error, Result, Time};

const MAX_FORMS: usize = 16;

#[derive(Serialize, Deserialize)]
struct Row {
    cid: Cid,
    entry: ByteBuf,
    extractor: u16,
}

struct Candidate {
    cid: Cid,
    entry: Entry,
    extractor: u16,
}

impl Holdings<'_> {
    /// As [`Holdings::compare`], in the order of the URLs' hashes.
    pub fn compare_entries(
        &self,
        sides: [&[Cid]; 2],
        each: &mut dyn FnMut(Pairing) -> Result<()>,
    ) -> Result<()> {
        let mut rows = Sorter::new(self.scratch);
        for (side, roots) in (0..).zip(sides) {
            roots.iter().try_for_each(|root| self.sort_entries(side, root, &mut rows))?;
        }
        let (mut rows, mut gravest) = (rows.finish()?, Gravest::default());
        while let Some(key) = rows.peek_key().map(|key| key[..key.len() - RANK_BYTES].to_vec()) {
            let mut case: [Vec<Candidate>; 2] = Default::default();
            while let Some((ranked, value)) = rows.next_under(&key)? {
                let Row { cid, entry, extractor } = cbor::decode(&value)?;
                let entry = Entry::from_bytes(&entry)
                    .ok_or_else(|| Error::Unproven("an entry is malformed".into()))?;
                let (forms, is_poor) =
                    (&mut case[usize::from(ranked[key.len()])], ranked[key.len() + 1] != 0);
                let is_new_form =
                    forms.len() < MAX_FORMS && forms.iter().all(|form| are_variants(&form.entry, &entry));
                if forms.is_empty() || (is_new_form && !is_poor) {
                    forms.push(Candidate { cid, entry, extractor });
                }
            }
            for pairing in decide(&case) {
                gravest.push(pairing).map_or(Ok(()), &mut *each)?;
            }
        }
        gravest.finish().map_or(Ok(()), each)
    }

    fn sort_entries(&self, side: u8, root: &Cid, rows: &mut Sorter) -> Result<()> {
        let batches = self.ledger.whole_commit(root, &self.trusted)?;
        for (done, recorded) in (0..).zip(&batches) {
            self.observer.advance("reading the ledger", done, batches.len() as u64);
            let statement = &recorded.commitment.batch.statement;
            let (hash, entries) = (statement.hash()?, Entries::read(self.store, statement)?);
            require(
                recorded.attestation(self.store)?.root == *root,
                "the index names another crawl's batch",
            )?;
            for entry in entries.iter() {
                let entry = entry?;
                let is_poor = is_passing(entry.status) || entry.truncated || entry.is_revisit();
                let latest_first = Time::sort_key(entry.time).map(|byte| !byte);
                let key = [&entry.url.0[..], &entry.request, &[side, is_poor.into()], &latest_first].concat();
                let cid = hash.cid(Codec::DagCbor, &entry.capture.0);
                rows.push(
                    &key,
                    &cbor::encode(&Row {
                        cid,
                        entry: entry.to_bytes().to_vec().into(),
                        extractor: statement.extractor,
                    })?,
                )?;
            }
        }
        Ok(())
    }
}

/// The side, whether the entry is a poor one, and its time.
const RANK_BYTES: usize = 2 + size_of::<i64>();

fn decide([before, after]: &[Vec<Candidate>; 2]) -> Vec<Pairing> {
    let pairing = |judgement, sides: [Option<&Candidate>; 2]| {
        let url = sides[0].or(sides[1])?.entry.url;
        Some(Pairing::new(url, judgement, sides.map(|side| side.map(|it| (it.cid, it.entry.time)))))
    };
    let Some(first) = before.first().filter(|_| !after.is_empty()) else {
        let verdict = if after.is_empty() { Verdict::Absent } else { Verdict::New };
        return Vec::from_iter(pairing(verdict.into(), [before.first(), after.first()]));
    };
    let with_its_like = |new: &Candidate| {
        let old = before.iter().find(|old| !are_variants(&old.entry, &new.entry)).unwrap_or(first);
        let judgement = match old.extractor == new.extractor {
            true => judge(&old.entry, &new.entry),
            false => Verdict::Unknown.because("different versions of the extractor made the hashes"),
        };
        pairing(judgement, [Some(old), Some(new)])
    };
    after.iter().filter_map(with_its_like).collect()
}

fn are_variants(a: &Entry, b: &Entry) -> bool {
    a.variant != b.variant && ![a.variant, b.variant].contains(&[0; 3])
}

pub(super) fn judge(before: &Entry, after: &Entry) -> Judgement {
    if before.capture == after.capture {
        return Verdict::Identical.into();
    }
    let says_nothing =
        |entry: &Entry| entry.status == Some(304) || (entry.is_revisit() && entry.status.is_none());
    if let Some(judgement) =
        by_status(before.status, after.status).filter(|_| !says_nothing(before) && !says_nothing(after))
    {
        return judgement;
    }
    if [before, after].iter().any(|entry| entry.is_revisit() || says_nothing(entry)) {
        Verdict::Unknown.because("the ledger has no document hash for a revisit or \"not modified\"")
    } else if before.document == after.document || State::of(after.status) != State::Served {
        Verdict::Unchanged.into()
    } else if [before, after].iter().any(|entry| entry.truncated || entry.status == Some(206)) {
        Verdict::Unknown.because("one is cut short")
    } else if are_variants(before, after) {
        Verdict::Variant.because("their languages or negotiating headers differ")
    } else {
        Verdict::Edited.into()
    }
}
