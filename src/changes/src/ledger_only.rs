//! Comparing two crawls from their ledger entries, for a node that holds none of their content.
//!
//! An entry has no body hash, so `identical` and `furniture` merge into `unchanged`. It has no text
//! either, so a wall that is served as a page counts as `edited`, and so does a new translation.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::error::require;
use warchain_common::spill::Sorter;
use warchain_common::{Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_ledger::chain::{Entries, Entry, Scheme};
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Cid, Codec};

use crate::compare::Gravest;
use crate::judge::{Judgement, by_status};
use crate::sighting::{Sighting, State, is_passing};
use crate::standing::{self, Candidate, Case, RANK_BYTES};
use crate::{Holdings, Pairing, Verdict};

#[derive(Serialize, Deserialize)]
struct Row {
    cid: Cid,
    entry: ByteBuf,
    extractor: u16,
}

struct Committed {
    cid: Cid,
    entry: Entry,
    extractor: u16,
}

impl Candidate for Committed {
    fn is_poor(&self) -> bool {
        is_passing(self.entry.status) || self.entry.truncated || self.entry.is_revisit()
    }

    fn time(&self) -> Option<Time> {
        self.entry.time
    }

    fn state(&self) -> State {
        State::of(self.entry.status)
    }

    fn repeats(&self, other: &Self) -> bool {
        let version = |it: &Self| (it.state(), it.entry.document, it.entry.variant);
        version(self) == version(other)
    }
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
        while let Some(key) = rows.peek_key().map(|key| key[..key.len() - 1 - RANK_BYTES].to_vec()) {
            let mut case = Case::default();
            while let Some((ranked, value)) = rows.next_under(&key)? {
                let Row { cid, entry, extractor } = cbor::decode(&value)?;
                let entry = Entry::from_bytes(&entry)
                    .ok_or_else(|| Error::Unproven("an entry is malformed".into()))?;
                standing::admit(
                    &mut case[usize::from(ranked[key.len()])],
                    Committed { cid, entry, extractor },
                );
            }
            let pairing =
                decide(&case, |old, new| Ok(Error::if_available(self.overrule(old, new))?.flatten()))?;
            pairing.and_then(|pairing| gravest.push(pairing)).map_or(Ok(()), &mut *each)?;
        }
        gravest.finish().map_or(Ok(()), each)
    }

    /// The verdict on two captures that are here, if their entries are known to mislead.
    fn overrule(&self, old: &Committed, new: &Committed) -> Result<Option<Judgement>> {
        let sight =
            |it: &Committed| self.sighting(it.cid, &Capture::read(self.store, &it.cid)?, it.entry.document);
        let (old, new) = (sight(old)?, sight(new)?);
        let misleads =
            |it: &Sighting| it.is_crawler_record || it.content.as_ref().is_some_and(|it| it.is_corrected);
        if !misleads(&old) && !misleads(&new) {
            return Ok(None);
        }
        let judgement = self.judge(&old, &new, &Default::default())?;
        let is_unchanged = matches!(judgement.verdict, Verdict::Identical | Verdict::Furniture);
        Ok(Some(if is_unchanged {
            Judgement { verdict: Verdict::Unchanged, ..judgement }
        } else {
            judgement
        }))
    }

    fn sort_entries(&self, side: u8, root: &Cid, rows: &mut Sorter) -> Result<()> {
        let batches = self.ledger.whole_commit(root, &self.trusted)?;
        for (done, recorded) in (0..).zip(&batches) {
            self.observer.advance("reading the ledger", done, batches.len() as u64);
            let statement = &recorded.commitment.batch.statement;
            if statement.scheme != Scheme::Plain {
                return Err(Error::Refused(format!(
                    "the entries of {root} are keyed, so only its content can be compared"
                )));
            }
            let (hash, entries) = (statement.hash()?, Entries::read(self.store, statement)?);
            require(
                recorded.attestation(self.store)?.root == *root,
                "the index names another crawl's batch",
            )?;
            for entry in entries.iter() {
                let entry = entry?;
                let (cid, extractor) = (hash.cid(Codec::DagCbor, &entry.capture.0), statement.extractor);
                if self.store.hides(&cid)? {
                    continue;
                }
                let rank = Committed { cid, entry, extractor }.rank();
                let key = [&entry.url.0[..], &entry.request, &[side], &rank].concat();
                rows.push(
                    &key,
                    &cbor::encode(&Row { cid, entry: entry.to_bytes().to_vec().into(), extractor })?,
                )?;
            }
        }
        Ok(())
    }
}

fn decide(
    case: &Case<Committed>,
    overrule: impl Fn(&Committed, &Committed) -> Result<Option<Judgement>>,
) -> Result<Option<Pairing>> {
    let [before, after] = case;
    let Some(url) = before.first().or(after.first()).map(|it| it.entry.url) else { return Ok(None) };
    let pairing = |judgement, sides: [Option<&Committed>; 2]| {
        Pairing::new(url, judgement, sides.map(|side| side.map(|it| (it.cid, it.entry.time))))
    };
    let judge = |old: &Committed, new: &Committed| {
        let judgement = match old.extractor == new.extractor {
            true => judge(&old.entry, &new.entry, has_like(&new.entry, before.iter().map(|it| &it.entry))),
            false => Verdict::Unknown.because("different versions of the extractor made the hashes"),
        };
        let is_change = judgement.verdict.is_change() || judgement.verdict == Verdict::New;
        let judgement = if is_change { overrule(old, new)?.unwrap_or(judgement) } else { judgement };
        Ok(pairing(judgement, [Some(old), Some(new)]))
    };
    let verdict = if after.is_empty() { Verdict::Absent } else { Verdict::New };
    let paired = standing::gravest(case, |a, b| Ok(are_variants(&a.entry, &b.entry)), judge)?;
    Ok(paired.or_else(|| Some(pairing(verdict.into(), [before.first(), after.first()]))))
}

pub(crate) fn are_variants(a: &Entry, b: &Entry) -> bool {
    a.variant != b.variant
        && [a, b].iter().all(|entry| entry.variant != [0; 3] && State::of(entry.status) == State::Served)
}

/// Whether any of the `earlier` entries was served in the form that `entry` has.
pub(crate) fn has_like<'a>(entry: &Entry, mut earlier: impl Iterator<Item = &'a Entry>) -> bool {
    earlier.any(|other| State::of(other.status) == State::Served && !are_variants(other, entry))
}

/// Labels may change along with an edit, so they make `after` a variant only if it [`has_like`] elsewhere.
pub(crate) fn judge(before: &Entry, after: &Entry, has_like: bool) -> Judgement {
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
    } else if !are_variants(before, after) {
        Verdict::Edited.into()
    } else if has_like {
        Verdict::Variant.because("their languages or negotiating headers differ")
    } else {
        Verdict::Edited.because("its language or negotiating headers differ too, so it may be a variant")
    }
}
