//! The verdict on two captures of one URL.

use std::fmt;

use serde::{Deserialize, Serialize};
use warchain_common::Result;
use warchain_common::text::excerpt;
use warchain_formats::urlkey;

use crate::catch_all::CatchAlls;
use crate::cut_short::{Overlap, is_start_of};
use crate::diff::WordDiff;
use crate::sighting::{Reading, Sighting, State};
use crate::standing::Candidate;
use crate::words::percent_within;
use crate::{Holdings, wall};

/// Forms that share this much of their text are one text with an edit, whatever their labels say.
const SAME_TEXT_PERCENT: usize = 50;
/// How many tags of a list of languages are read.
const MAX_LANGUAGES: usize = 32;

/// What became of a URL. The order is that of precedence, where its captures give several.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The headline or article differs
    Edited,
    /// It is now 404 or 410
    Gone,
    /// A login page, paywall or error stands where it was
    Walled,
    /// It is now a redirect, or redirects elsewhere
    Moved,
    /// The captures cannot tell, as when one is cut short
    Unknown,
    /// The first crawl lacks it, or was not served it
    New,
    /// The second crawl lacks it
    Absent,
    /// The body differs, but not the headline or article
    Furniture,
    /// From the ledger alone: identical or furniture
    Unchanged,
    /// The body is the same, however it travelled
    Identical,
    /// Another language or negotiated form, which is no edit
    Variant,
}

impl Verdict {
    /// Every verdict, in order.
    pub fn all() -> &'static [Self] {
        clap::ValueEnum::value_variants()
    }

    /// What it means, in a few words.
    pub fn meaning(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.and_then(|value| Some(value.get_help()?.to_string())).unwrap_or_default()
    }

    /// Whether what a reader gets at the URL has changed.
    pub fn is_change(self) -> bool {
        self <= Self::Moved
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// For an edit of text, the words removed and added.
    pub words: Option<(u64, u64)>,
}

impl From<Verdict> for Judgement {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, reason: None, words: None }
    }
}

impl Verdict {
    pub(crate) fn because(self, reason: impl Into<String>) -> Judgement {
        Judgement { reason: Some(reason.into()), ..self.into() }
    }
}

/// The verdict that two statuses settle without any content.
pub(crate) fn by_status(before: Option<u16>, after: Option<u16>) -> Option<Judgement> {
    let verdict = match State::of(after) {
        same if same == State::of(before) => return None,
        State::Served => {
            return Some(Verdict::New.because(format!("it was status {}", before.unwrap_or_default())));
        }
        State::Redirected => Verdict::Moved,
        State::Gone => Verdict::Gone,
        State::Refused => Verdict::Walled,
    };
    Some(verdict.because(format!("status {}", after.unwrap_or_default())))
}

impl Holdings<'_> {
    pub(crate) fn judge(
        &self,
        before: &Sighting,
        after: &Sighting,
        catch_alls: &CatchAlls,
    ) -> Result<Judgement> {
        if let Some(location) = after.location.as_ref().filter(|_| after.location != before.location) {
            return Ok(Verdict::Moved.because(format!("to {}", excerpt(location))));
        }
        if let Some(judgement) = by_status(before.status, after.status) {
            return Ok(judgement);
        }
        let (Some(old), Some(new)) = (&before.content, &after.content) else {
            let is_same = before.cid == after.cid
                || (before.declared_digest.is_some() && before.declared_digest == after.declared_digest);
            let unknown = || {
                Verdict::Unknown.because("one is a revisit or \"not modified\", and its original is not here")
            };
            return Ok(if is_same { Verdict::Identical.into() } else { unknown() });
        };
        if old.body == new.body {
            return Ok(Verdict::Identical.into());
        }
        if before.is_crawler_record && after.is_crawler_record {
            return Ok(Verdict::Furniture.because("it is a crawler's own record, and no page"));
        }
        // The words of an error page or a redirect are no article.
        if old.document == new.document || after.state() != State::Served {
            return Ok(Verdict::Furniture.into());
        }
        let readings = [self.read_holder(&old.holder)?, self.read_holder(&new.holder)?];
        if readings.iter().any(|it| it.capture.correction.is_undecodable) {
            return Ok(Verdict::Unknown.because("one cannot be decompressed"));
        }
        let is_partial = match Overlap::of(&readings, self.store)? {
            Overlap::Begins(side) => [side == 0 || old.is_partial, side == 1 || new.is_partial],
            Overlap::Differs => [false; 2],
            Overlap::Unknown => [old.is_partial, new.is_partial],
        };
        Ok(by_content([before, after], &readings, is_partial, catch_alls.contains(&new.document)))
    }

    /// Whether two captures from one side are different forms, so that neither replaces the other.
    pub(crate) fn are_variants(&self, a: &Sighting, b: &Sighting) -> Result<bool> {
        if a.document() == b.document() || [a, b].iter().any(|it| it.state() != State::Served) {
            return Ok(false);
        }
        Ok(self
            .read(a)?
            .zip(self.read(b)?)
            .is_some_and(|readings| variation([a, b], &readings.into()).is_some()))
    }
}

fn by_content(
    sightings: [&Sighting; 2],
    readings: &[Reading; 2],
    is_partial: [bool; 2],
    is_catch_all: bool,
) -> Judgement {
    let cut_short = || Verdict::Unknown.because("one is cut short, and no edit shows in what there is");
    let variant = variation(sightings, readings).map(|reason| Verdict::Variant.because(reason));
    let [old, new] = match readings {
        [Reading { text: Some(old), .. }, Reading { text: Some(new), .. }] => [old, new],
        _ if is_partial.contains(&true) => return variant.unwrap_or_else(cut_short),
        [old, new] => {
            let wall = new.text.as_ref().and_then(|text| wall::instead_of_file(text.page.as_ref()?));
            let kinds =
                [old, new].map(|it| it.capture.media_type.as_deref().unwrap_or("of no declared type"));
            let edited = || match kinds {
                [old, new] if old == new => Verdict::Edited.because("its bytes differ, and it is not text"),
                [old, new] => Verdict::Edited.because(format!("it was {old}, and is now {new}")),
            };
            return wall.map(|reason| Verdict::Walled.because(reason)).or(variant).unwrap_or_else(edited);
        }
    };
    if old.page.is_none() && new.page.is_none() && old.article == new.article && !is_partial.contains(&true) {
        return Verdict::Furniture.because("the same text is in another charset");
    }
    if (is_partial[0] && is_start_of(old, new)) || (is_partial[1] && is_start_of(new, old)) {
        return cut_short();
    }
    if let (Some(was), Some(page)) = (&old.page, &new.page) {
        if let Some(target) =
            page.refresh.as_ref().filter(|_| page.refresh != was.refresh && wall::is_replaced(was, page))
        {
            return Verdict::Moved.because(format!(
                "by a refresh to {}",
                excerpt(&urlkey::resolve(&sightings[1].url, target))
            ));
        }
        if let Some(reason) =
            wall::instead_of_page(was, page, is_catch_all && variant.is_none(), variant.is_some())
        {
            return Verdict::Walled.because(reason);
        }
    }
    variant.unwrap_or_else(|| match WordDiff::of(&old.article, &new.article).counts() {
        (0, 0) if new.article.trim().is_empty() => {
            Verdict::Edited.because("its bytes differ, and it has no text to go by; a script may write that")
        }
        (0, 0) => Judgement {
            words: Some((0, 0)),
            ..Verdict::Edited.because("the same words are set out differently")
        },
        words => Judgement { words: Some(words), ..Verdict::Edited.into() },
    })
}

/// Why two captures are different forms of a page. Labels alone never make them so, since a label
/// may change along with an edit.
fn variation([a, b]: [&Sighting; 2], readings: &[Reading; 2]) -> Option<String> {
    let [old, new] = readings;
    let in_markup = |reading: &Reading| reading.text.as_ref()?.page.as_ref()?.language.clone();
    let labels = [in_markup(old).zip(in_markup(new)), a.language.clone().zip(b.language.clone())];
    let languages = labels.iter().flatten().find(|(old, new)| !share_language(old, new));
    let is_one_language = labels.iter().flatten().any(|(old, new)| share_language(old, new));
    let was_negotiated = a.negotiated.zip(b.negotiated).is_some_and(|(old, new)| old != new);
    let reason = match languages {
        Some((old, new)) => format!("language {} and {}", excerpt(old), excerpt(new)),
        None if was_negotiated && (!is_one_language || old.capture.media_type != new.capture.media_type) => {
            "the requests differ in a header that Vary names".to_owned()
        }
        None => return None,
    };
    let is_one_text = old.text.as_ref().zip(new.text.as_ref()).is_some_and(|(old, new)| {
        percent_within(&old.article, &new.article).max(percent_within(&new.article, &old.article))
            >= SAME_TEXT_PERCENT
    });
    (!is_one_text || old.capture.media_type != new.capture.media_type).then_some(reason)
}

/// Whether two lists of language tags have a language in common. A region makes no other language,
/// but another script does.
fn share_language(old: &str, new: &str) -> bool {
    fn language_and_script(tag: &str) -> (Option<&str>, Option<&str>) {
        let mut parts = tag.trim().split(['-', '_']);
        (parts.next(), parts.next().filter(|part| part.len() == 4))
    }
    let tags = |list| str::split(list, ',').take(MAX_LANGUAGES).map(language_and_script);
    tags(old).any(|old| tags(new).any(|new| old.0 == new.0 && old.1.zip(new.1).is_none_or(|(a, b)| a == b)))
}
