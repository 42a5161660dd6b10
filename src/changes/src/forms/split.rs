//! When the forms of one address are different pages: if one crawl got different content from two of them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warchain_common::external_sort::Sorter;
use warchain_common::{Digest, Result};
use warchain_formats::url_forms::{FORMS, Form, HTTP, WWW};
use warchain_ledger::chain::Entry;
use warchain_store::dag::cbor;

use crate::captures::state::{Candidate, PageState, is_transient};
use crate::captures::summary::Summary;

/// What one capture shows of its form.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    /// It redirects to another form.
    Forwards,
    /// Short hashes of the request, and of the document if one was served.
    Shows(u64, Option<u64>),
}

impl Answer {
    /// `None` for an outage, a partial body and the like.
    pub fn of_summary(summary: &Summary) -> Option<Self> {
        if summary.forwards_to().is_some() {
            return Some(Self::Forwards);
        }
        let request = summary.request.map_or(0, |it| it.short_key());
        let document = summary.document().filter(|_| summary.is_served());
        (!summary.is_unreliable()).then(|| Self::Shows(request, document.map(|it| it.short_key())))
    }

    /// The ledger does not say where a redirect leads, so each is taken to be the usual one.
    pub fn of_entry(entry: &Entry) -> Option<Self> {
        let request = u16::from_be_bytes(entry.request).into();
        match PageState::of(entry.status) {
            PageState::Redirected => Some(Self::Forwards),
            _ if is_transient(entry.status) || entry.truncated => None,
            PageState::Served => Some(Self::Shows(request, Some(entry.document?.short_key()))),
            PageState::Gone | PageState::Refused => Some(Self::Shows(request, None)),
        }
    }
}

/// All that one crawl got from one form.
#[derive(Default)]
pub(crate) struct Answers {
    pub forwards: bool,
    requests: HashSet<u64>,
    /// With the request for each.
    documents: HashSet<(u64, u64)>,
}

impl Answers {
    pub fn add(&mut self, answer: Answer) {
        match answer {
            Answer::Forwards => self.forwards = true,
            Answer::Shows(request, document) => {
                self.requests.insert(request);
                self.documents.extend(document.map(|document| (request, document)));
            }
        }
    }

    /// Whether one was served something that the other was asked for too, and they share no document.
    pub fn differ_from(&self, other: &Self) -> bool {
        let was_asked = |served: &Self, asked: &Self| {
            served.documents.iter().any(|(request, _)| asked.requests.contains(request))
        };
        !self.forwards
            && !other.forwards
            && (was_asked(self, other) || was_asked(other, self))
            && self.documents.is_disjoint(&other.documents)
    }
}

/// How the forms of one address divide into pages.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Split {
    /// Whether two forms have shown different content that differ in these respects.
    by_difference: [bool; FORMS],
}

impl Split {
    pub fn add(&mut self, [one, other]: [Form; 2]) {
        self.by_difference[usize::from(one ^ other)] = true;
    }

    /// Whether it would change nothing if these two forms differed.
    pub fn covers(&self, [one, other]: [Form; 2]) -> bool {
        self.by_difference[usize::from(one ^ other)]
    }

    /// Forms with the same part are one page. They are divided by host if that is enough, or else by scheme.
    pub fn part_of(&self, form: Form) -> Form {
        match [HTTP, WWW].map(|difference| self.covers([0, difference])) {
            _ if *self == Self::default() => 0,
            [false, _] => form & WWW,
            [true, false] => form & HTTP,
            [true, true] => form,
        }
    }
}

/// The addresses that are more than one page.
#[derive(Default)]
pub(crate) struct Splits(HashMap<u64, Split>);

impl Splits {
    pub fn of(&self, address: &Digest) -> Split {
        self.0.get(&address.short_key()).copied().unwrap_or_default()
    }
}

/// Finds the [`Splits`] in whole crawls.
pub(crate) struct SplitSearch(Sorter);

impl SplitSearch {
    pub fn new(scratch: &Path) -> Self {
        Self(Sorter::new(scratch))
    }

    /// `address` is any hash that its forms share.
    pub fn push(&mut self, address: &Digest, crawl: u32, form: Form, answer: Option<Answer>) -> Result<()> {
        let Some(answer) = answer else { return Ok(()) };
        let key = [&address.short_key().to_be_bytes()[..], &crawl.to_be_bytes()].concat();
        self.0.push(&key, &[&[form][..], &cbor::encode(&answer)?].concat())
    }

    pub fn finish(self) -> Result<Splits> {
        let (mut rows, mut splits) = (self.0.finish()?, Splits::default());
        while let Some(key) = rows.peek_key().map(<[u8]>::to_vec) {
            let mut by_form = <[Answers; FORMS]>::default();
            while let Some((_, value)) = rows.next_under(&key)? {
                by_form[usize::from(value[0])].add(cbor::decode(&value[1..])?);
            }
            let address = u64::from_be_bytes(std::array::from_fn(|at| key[at]));
            for (one, other) in pairs(FORMS).filter(|(a, b)| by_form[*a].differ_from(&by_form[*b])) {
                splits.0.entry(address).or_default().add([one as Form, other as Form]);
            }
        }
        Ok(splits)
    }
}

/// Each pair of positions below `count`, once.
pub(super) fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|later| (0..later).map(move |earlier| (earlier, later)))
}
