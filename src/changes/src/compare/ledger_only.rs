//! Comparing two crawls from their ledger entries, for a node that holds none of their content.
//!
//! An entry has no body hash, so `unchanged` covers both identical pages and boilerplate changes. It has no
//! text either, so a paywall with status 200 or a new translation counts as `edited`.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::external_sort::Sorter;
use warchain_common::{Code, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_ledger::chain::{Entries, Entry, HashScheme};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, Codec};

use super::result::{EachVerdict, WorstPerUrl};
use super::selection::{self, Case};
use crate::ChangesError::{KeyedEntries, LedgerEntryMismatch};
use crate::captures::state::{Candidate, PageState, RANK_BYTES, is_transient};
use crate::captures::summary::Summary;
use crate::judge::entries::{are_variants, has_counterpart, judge_entries};
use crate::judge::judge_captures;
use crate::verdict::Judgement;
use crate::{Sources, UrlVerdict, Verdict};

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
    fn is_unreliable(&self) -> bool {
        is_transient(self.entry.status) || self.entry.truncated || self.entry.is_revisit()
    }

    fn time(&self) -> Option<Time> {
        self.entry.time
    }

    fn state(&self) -> PageState {
        PageState::of(self.entry.status)
    }

    fn repeats(&self, other: &Self) -> bool {
        let version = |it: &Self| (it.state(), it.entry.document, it.entry.variant);
        version(self) == version(other)
    }
}

/// As [`compare`](crate::compare()), in the order of the URLs' hashes.
pub fn compare_entries(sources: &Sources, sides: [&[Cid]; 2], each: &mut EachVerdict) -> Result<()> {
    let mut rows = Sorter::new(sources.scratch);
    for (side, roots) in (0..).zip(sides) {
        roots.iter().try_for_each(|root| sort_entries(sources, side, root, &mut rows))?;
    }
    let (mut rows, mut worst) = (rows.finish()?, WorstPerUrl::default());
    while let Some(key) = rows.peek_key().map(|key| key[..key.len() - 1 - RANK_BYTES].to_vec()) {
        let mut case = Case::default();
        while let Some((ranked, value)) = rows.next_under(&key)? {
            let Row { cid, entry, extractor } = cbor::decode(&value)?;
            let entry = Entry::from_bytes(&entry)
                .ok_or_else(|| LedgerEntryMismatch.because("an entry is malformed"))?;
            selection::admit(&mut case[usize::from(ranked[key.len()])], Committed { cid, entry, extractor });
        }
        let by_content = |old: &_, new: &_| Error::if_available(judge_by_content(sources, old, new));
        let result = decide(&case, |old, new| Ok(by_content(old, new)?.flatten()))?;
        result.and_then(|result| worst.push(result)).map_or(Ok(()), &mut *each)?;
    }
    worst.finish().map_or(Ok(()), each)
}

/// The verdict from the content, if that is here and the ledger entries are known to be misleading.
fn judge_by_content(sources: &Sources, old: &Committed, new: &Committed) -> Result<Option<Judgement>> {
    let summarize_one = |it: &Committed| {
        sources.summarize(it.cid, &Capture::read(sources.store, &it.cid)?, it.entry.document)
    };
    let (old, new) = (summarize_one(old)?, summarize_one(new)?);
    let misleads =
        |it: &Summary| it.is_crawler_record || it.content.as_ref().is_some_and(|it| it.is_corrected);
    if !misleads(&old) && !misleads(&new) {
        return Ok(None);
    }
    let judgement = judge_captures(sources, &old, &new, &Default::default())?;
    let is_unchanged = matches!(judgement.verdict, Verdict::Identical | Verdict::Boilerplate);
    Ok(Some(if is_unchanged { Judgement { verdict: Verdict::Unchanged, ..judgement } } else { judgement }))
}

fn sort_entries(sources: &Sources, side: u8, root: &Cid, rows: &mut Sorter) -> Result<()> {
    let batches = sources.ledger.whole_commit(root, &sources.trusted)?;
    for (done, recorded) in (0..).zip(&batches) {
        sources.observer.advance("reading the ledger", done, batches.len() as u64);
        let statement = &recorded.commitment.batch.statement;
        if statement.scheme != HashScheme::Plain {
            return Err(KeyedEntries
                .because(format!("the entries of {root} are keyed, so only its content can be compared")));
        }
        let (hash, entries) = (statement.hash()?, Entries::read(sources.store, statement)?);
        let is_of_root = recorded.attestation(sources.store)?.root == *root;
        LedgerEntryMismatch.unless(is_of_root, "the index names another crawl's batch")?;
        for entry in entries.iter() {
            let entry = entry?;
            let (cid, extractor) = (hash.cid(Codec::DagCbor, &entry.capture.0), statement.extractor);
            if sources.store.hides(&cid)? {
                continue;
            }
            let rank = Committed { cid, entry, extractor }.rank();
            let key = [&entry.url.0[..], &entry.request, &[side], &rank].concat();
            let row = Row { cid, entry: entry.to_bytes().to_vec().into(), extractor };
            rows.push(&key, &cbor::encode(&row)?)?;
        }
    }
    Ok(())
}

fn decide(
    case: &Case<Committed>,
    judge_by_content: impl Fn(&Committed, &Committed) -> Result<Option<Judgement>>,
) -> Result<Option<UrlVerdict>> {
    let [before, after] = case;
    let Some(url) = before.first().or(after.first()).map(|it| it.entry.url) else { return Ok(None) };
    let result = |judgement, sides: [Option<&Committed>; 2]| {
        UrlVerdict::new(url, judgement, sides.map(|side| side.map(|it| (it.cid, it.entry.time))))
    };
    let judge = |old: &Committed, new: &Committed| {
        let judgement = match old.extractor == new.extractor {
            true => judge_entries(
                &old.entry,
                &new.entry,
                has_counterpart(&new.entry, before.iter().map(|it| &it.entry)),
            ),
            false => Verdict::Unknown.because("different versions of the extractor made the hashes"),
        };
        let is_change = judgement.verdict.is_change() || judgement.verdict == Verdict::New;
        let judgement = if is_change { judge_by_content(old, new)?.unwrap_or(judgement) } else { judgement };
        Ok(result(judgement, [Some(old), Some(new)]))
    };
    let verdict = if after.is_empty() { Verdict::Absent } else { Verdict::New };
    let paired = selection::worst(case, |a, b| Ok(are_variants(&a.entry, &b.entry)), judge)?;
    Ok(paired.or_else(|| Some(result(verdict.into(), [before.first(), after.first()]))))
}
