//! Comparing two crawls from their ledger entries, for a node that holds none of their content.
//!
//! An entry has no body hash, so `unchanged` covers both identical pages and boilerplate changes. It has no
//! text either, so a paywall with status 200 or a new translation counts as `edited`. The forms of one address
//! have unrelated hashes, so they meet only if one of the crawls is here to give the URL.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::external_sort::{Sorted, Sorter};
use warchain_common::{Code, Digest, Error, Result, Time};
use warchain_formats::archive::Capture;
use warchain_formats::url_forms::{FORMS, Form, PageUrl};
use warchain_formats::urlkey;
use warchain_ledger::chain::{Entries, Entry, HashScheme};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, Codec};

use super::result::{EachVerdict, WorstPerPage};
use super::selection::{self, Case, each_crawl};
use crate::ChangesError::{KeyedEntries, LedgerEntryMismatch};
use crate::captures::state::{Candidate, PageState, RANK_BYTES, is_transient};
use crate::captures::summary::Summary;
use crate::forms::split::{Answer, SplitSearch, Splits};
use crate::judge::entries::{are_variants, has_counterpart, judge_entries};
use crate::judge::judge_captures;
use crate::verdict::Judgement;
use crate::{Sources, UrlVerdict, Verdict};

const HASH_BYTES: usize = size_of::<Digest>();

#[derive(Serialize, Deserialize)]
struct Row {
    cid: Cid,
    entry: ByteBuf,
    extractor: u16,
    crawl: u32,
    form: Form,
}

#[derive(Clone, Copy)]
struct Committed {
    cid: Cid,
    entry: Entry,
    extractor: u16,
    crawl: u32,
}

impl Row {
    fn committed(&self) -> Result<Committed> {
        let entry = Entry::from_bytes(&self.entry)
            .ok_or_else(|| LedgerEntryMismatch.because("an entry is malformed"))?;
        Ok(Committed { cid: self.cid, entry, extractor: self.extractor, crawl: self.crawl })
    }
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
    let (mut rows, mut aliases) = (Sorter::new(sources.scratch), Sorter::new(sources.scratch));
    for (crawl, (side, root)) in (0..).zip(each_crawl(sides)) {
        sort_entries(sources, (side, crawl), root, &mut rows, &mut aliases)?;
    }
    let (mut rows, splits) = sort_by_page(sources, rows.finish()?, aliases.finish()?)?;
    let mut worst = WorstPerPage::default();
    while let Some(key) = rows.peek_key().map(|key| key[..key.len() - 1 - RANK_BYTES].to_vec()) {
        let mut by_form = <[Case<Committed>; FORMS]>::default();
        while let Some((ranked, value)) = rows.next_under(&key)? {
            let (row, side): (Row, _) = (cbor::decode(&value)?, usize::from(ranked[key.len()]));
            selection::admit(&mut by_form[usize::from(row.form)][side], row.committed()?);
        }
        let address = address_in(&key);
        let (split, mut by_part) = (splits.of(&address), <[Case<Committed>; FORMS]>::default());
        for (form, case) in (0..).zip(by_form) {
            let part = &mut by_part[usize::from(split.part_of(form))];
            part.iter_mut().zip(case).for_each(|(all, side)| all.extend(side));
        }
        for (part, case) in (0..).zip(by_part) {
            let by_content = |old: &_, new: &_| Error::if_available(judge_by_content(sources, old, new));
            let result = decide(&case.map(of_one_page), |old, new| Ok(by_content(old, new)?.flatten()))?;
            result.map_or(Ok(()), |result| worst.push((address, part), result, each))?;
        }
    }
    worst.flush(each)
}

fn address_in(key: &[u8]) -> Digest {
    Digest(std::array::from_fn(|at| key[at]))
}

/// Chooses among the candidates of several forms. A redirect is taken to lead to a form that its crawl was served.
fn of_one_page(mut all: Vec<Committed>) -> Vec<Committed> {
    all.sort_by_key(Candidate::rank);
    let forwards = |it: &Committed| {
        let is_target =
            |to: &Committed| to.is_served() && to.crawl == it.crawl && to.entry.url != it.entry.url;
        it.state() == PageState::Redirected && all.iter().any(is_target)
    };
    let mut held = Vec::new();
    all.iter().filter(|it| !forwards(it)).for_each(|it| selection::admit(&mut held, *it));
    held
}

/// Gives the rows of all forms of an address one key. `aliases` has that key and the form for a URL's hash.
fn sort_by_page(sources: &Sources, rows: Sorted, mut aliases: Sorted) -> Result<(Sorted, Splits)> {
    if aliases.peek_key().is_none() {
        return Ok((rows, Splits::default()));
    }
    let (mut by_page, mut splits, mut alias) =
        (Sorter::new(sources.scratch), SplitSearch::new(sources.scratch), None);
    for row in rows {
        let (mut key, mut value) = row?;
        while aliases.peek_key().is_some_and(|url| url <= &key[..HASH_BYTES]) {
            alias = aliases.next().transpose()?;
        }
        if let Some((_, page)) = alias.as_ref().filter(|(url, _)| key.starts_with(url)) {
            let row = Row { form: page[HASH_BYTES], ..cbor::decode(&value)? };
            splits.push(&address_in(page), row.crawl, row.form, Answer::of_entry(&row.committed()?.entry))?;
            key[..HASH_BYTES].copy_from_slice(&page[..HASH_BYTES]);
            value = cbor::encode(&row)?;
        }
        by_page.push(&key, &value)?;
    }
    Ok((by_page.finish()?, splits.finish()?))
}

/// Notes the forms of a capture's address, if the capture is here and the ledger has several of them.
fn add_aliases(sources: &Sources, cid: &Cid, aliases: &mut Sorter) -> Result<()> {
    let Some(capture) = Error::if_available(Capture::read(sources.store, cid))? else { return Ok(()) };
    let mut listed = Vec::new();
    for (form, url) in PageUrl::of(&capture.url).forms() {
        let hash = urlkey::hash(&url);
        listed.extend(sources.ledger.postings_of_url(&hash, (0, 0), 1)?.first().map(|_| (form, hash)));
    }
    let [(_, address), _, ..] = listed[..] else { return Ok(()) };
    listed.iter().try_for_each(|(form, hash)| aliases.push(&hash.0, &[&address.0[..], &[*form]].concat()))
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

fn sort_entries(
    sources: &Sources,
    (side, crawl): (u8, u32),
    root: &Cid,
    rows: &mut Sorter,
    aliases: &mut Sorter,
) -> Result<()> {
    let (is_here, mut last_url) = (sources.store.has(root)?, None);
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
            if is_here && last_url.replace(entry.url) != Some(entry.url) {
                add_aliases(sources, &cid, aliases)?;
            }
            let rank = Committed { cid, entry, extractor, crawl }.rank();
            let key = [&entry.url.0[..], &entry.request, &[side], &rank].concat();
            let row = Row { cid, entry: entry.to_bytes().to_vec().into(), extractor, crawl, form: 0 };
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
    let Some(url) = after.first().or(before.first()).map(|it| it.entry.url) else { return Ok(None) };
    let result = |judgement, sides: [Option<&Committed>; 2]| {
        let url = sides[1].map_or(url, |it| it.entry.url);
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
