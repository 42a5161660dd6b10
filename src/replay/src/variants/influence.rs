//! Inferring which cookies affect a host's content, from how its payloads vary with them.
//!
//! All candidate inputs are assumed to matter. Each is then dropped, the least likely first, unless captures
//! that differ only in it differ in content more often than captures with equal inputs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warchain_common::{Digest, Time};
use warchain_formats::language::{language_tag, primary};

use super::input::{Input, Inputs};
use super::variant::preferences;

/// Each candidate takes one bit of a `u32` mask.
const MAX_CANDIDATES: usize = u32::BITS as usize;
/// No site has more languages, currencies or editions.
const MAX_VALUES: usize = 256;
/// Over a longer time, a page's text may have been edited.
const SAME_TEXT_SECONDS: u64 = 24 * 3600;
const SESSION_WORDS: [&str; 6] = ["sess", "token", "csrf", "xsrf", "nonce", "auth"];
/// A run of this many letters and digits, some of them digits, is taken for an identifier.
const IDENTIFIER_LENGTH: usize = 10;

/// An input that affects a host's content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Influence {
    /// The cookie or header.
    #[serde(flatten)]
    pub input: Input,
    /// How many values it had, its absence among them.
    pub values: u64,
    /// The language that goes with each value, where one does. The empty value is its absence.
    pub languages: BTreeMap<String, String>,
    /// The types of content that it was seen to affect.
    pub media_types: BTreeSet<String>,
    /// How many URLs gave other content when only this input differed.
    pub urls: u64,
}

/// One capture whose request is known.
pub(crate) struct Observation {
    /// Equal for captures of one URL by one method and body, which lie together.
    pub group: usize,
    pub time: Time,
    pub inputs: Inputs,
    pub media_type: String,
    pub language: Option<String>,
    pub document: Digest,
    pub body: Digest,
}

/// The ways in which two captures can differ, strongest evidence first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Signal {
    Language,
    Document,
    Bytes,
}

struct Pair<'a> {
    first: &'a Observation,
    second: &'a Observation,
    /// A mask of the candidates in which they differ.
    inputs: u32,
}

#[derive(Default)]
struct PairCounts {
    pairs: u64,
    differing: u64,
}

/// The inputs that have several recurring values, and do not look like session or visitor ids.
pub(crate) fn candidates<'a>(all: impl Iterator<Item = &'a Inputs> + Clone) -> Vec<Input> {
    let (mut seen, total) = (BTreeMap::<_, BTreeMap<&str, usize>>::new(), all.clone().count());
    for (input, value) in all.flat_map(|inputs| &inputs.values) {
        *seen.entry(input).or_default().entry(value).or_default() += 1;
    }
    let mut candidates = Vec::new();
    for (input, values) in seen {
        let count =
            values.len() + usize::from(values.values().sum::<usize>() < total && !values.contains_key(""));
        let are_languages =
            values.keys().all(|value| value.is_empty() || language_in(input, value).is_some());
        let recur = are_languages || 2 * count <= total;
        if (2..=MAX_VALUES).contains(&count) && recur && !is_session(input, values.keys().copied()) {
            candidates.push((!are_languages, count, input.clone()));
        }
    }
    candidates.sort();
    candidates.into_iter().take(MAX_CANDIDATES).map(|(.., input)| input).collect()
}

fn is_session<'a>(input: &Input, mut values: impl Iterator<Item = &'a str>) -> bool {
    let Input::Cookie(name) = input else { return false };
    let is_identifier =
        |run: &str| run.len() >= IDENTIFIER_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    SESSION_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
        || values.all(|value| {
            value.is_empty() || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_identifier)
        })
}

fn language_in(input: &Input, value: &str) -> Option<String> {
    if let Input::Cookie(_) = input { language_tag(value) } else { preferences(value).into_iter().next() }
}

/// `candidates` come most likely first.
pub(crate) fn infer(observations: &[Observation], candidates: &[Input]) -> Vec<Influence> {
    let mut pairs = Vec::new();
    for group in observations.chunk_by(|a, b| a.group == b.group) {
        for (at, first) in group.iter().enumerate() {
            pairs.extend(group[at + 1..].iter().map(|second| Pair::of(first, second, candidates)));
        }
    }
    let (mut kept, mut found) = (u32::MAX, Vec::new());
    for (bit, input) in candidates.iter().enumerate().rev() {
        let (mut media_types, urls) = affected(&pairs, kept, 1 << bit);
        let languages = languages_by_value(observations, input);
        // Where each URL was fetched once, no pair shows it, but the values still name the languages.
        let named = languages.iter().filter(|(value, language)| {
            language_in(input, value).is_some_and(|named| primary(&named) == primary(language))
        });
        let is_naming = BTreeSet::from_iter(named.map(|(_, language)| language)).len() > 1;
        if is_naming {
            media_types.extend(
                observations.iter().filter(|it| it.language.is_some()).map(|it| it.media_type.clone()),
            );
        }
        if media_types.is_empty() {
            kept &= !(1 << bit);
            continue;
        }
        let values = BTreeSet::from_iter(observations.iter().map(|it| it.inputs.value(input))).len() as u64;
        let decides_language = BTreeSet::from_iter(languages.values()).len() > 1;
        let languages = if decides_language { languages } else { BTreeMap::new() };
        found.push(Influence { input: input.clone(), values, languages, media_types, urls });
    }
    found.reverse();
    found
}

/// The media types that `tested` affects while the rest of `kept` stays the same, and in how many URLs.
fn affected(pairs: &[Pair], kept: u32, tested: u32) -> (BTreeSet<String>, u64) {
    let (mut media_types, mut urls) = (BTreeSet::new(), BTreeSet::new());
    let relevant = pairs.iter().filter(|pair| pair.inputs & kept & !tested == 0);
    for signal in [Signal::Language, Signal::Document, Signal::Bytes] {
        let judged = relevant.clone().filter_map(|pair| Some((pair, pair.differs(signal)?)));
        let is_tested = |pair: &Pair| pair.inputs & tested != 0;
        let changed = judged.clone().filter(|(pair, differs)| *differs && is_tested(pair));
        let changed =
            BTreeMap::from_iter(changed.map(|(pair, _)| (pair.first.group, &pair.first.media_type)));
        let mut counts = BTreeMap::<_, [PairCounts; 3]>::new();
        for (pair, differs) in judged {
            let [everywhere, test, control] = counts.entry(&pair.first.media_type).or_default();
            match (is_tested(pair), changed.contains_key(&pair.first.group)) {
                (true, true) => [everywhere, test].into_iter().for_each(|count| count.count(differs)),
                (true, false) => everywhere.count(differs),
                (false, true) => control.count(differs),
                (false, false) => {}
            }
        }
        for (media_type, [everywhere, test, control]) in counts {
            let holds = match (control.pairs, signal) {
                (0, Signal::Language) => test.differing > 0,
                (0, Signal::Document) => everywhere.percent() >= 50,
                (0, Signal::Bytes) => false,
                _ => test.percent() >= control.percent() + 40,
            };
            if holds {
                media_types.insert(media_type.clone());
                urls.extend(changed.iter().filter(|it| *it.1 == media_type).map(|it| *it.0));
            }
        }
    }
    (media_types, urls.len() as u64)
}

/// The values with which at least four pages in five are in one language.
fn languages_by_value(observations: &[Observation], input: &Input) -> BTreeMap<String, String> {
    let mut counts = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for (observation, language) in observations.iter().filter_map(|it| Some((it, it.language.as_ref()?))) {
        *counts.entry(observation.inputs.value(input)).or_default().entry(language).or_default() += 1;
    }
    let usual = |(value, counts): (&str, BTreeMap<&String, usize>)| {
        let (language, most) = counts.iter().max_by_key(|(_, count)| **count)?;
        (5 * most >= 4 * counts.values().sum::<usize>()).then(|| (value.to_owned(), (*language).clone()))
    };
    counts.into_iter().filter_map(usual).collect()
}

impl<'a> Pair<'a> {
    fn of(first: &'a Observation, second: &'a Observation, candidates: &[Input]) -> Self {
        let differs = |input| u32::from(first.inputs.value(input) != second.inputs.value(input));
        Self {
            first,
            second,
            inputs: candidates.iter().enumerate().map(|(bit, input)| differs(input) << bit).sum(),
        }
    }

    /// `None` if this pair gives no evidence.
    fn differs(&self, signal: Signal) -> Option<bool> {
        let Self { first, second, .. } = self;
        match signal {
            Signal::Language => Some(first.language.as_ref()? != second.language.as_ref()?),
            _ if first.time.distance(second.time).as_secs() > SAME_TEXT_SECONDS => None,
            Signal::Document => Some(first.document != second.document),
            Signal::Bytes => Some(first.body != second.body),
        }
    }
}

impl PairCounts {
    fn count(&mut self, differs: bool) {
        self.pairs += 1;
        self.differing += u64::from(differs);
    }

    fn percent(&self) -> u64 {
        (100 * self.differing).checked_div(self.pairs).unwrap_or(0)
    }
}
