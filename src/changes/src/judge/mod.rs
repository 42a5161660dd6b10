//! The verdict on two captures of one URL.

pub(crate) mod catch_all;
pub(crate) mod entries;
pub(crate) mod truncation;
pub(crate) mod wall;

use warchain_common::Result;
use warchain_common::text::excerpt;
use warchain_formats::url_forms::PageUrl;
use warchain_formats::urlkey;

use self::catch_all::CatchAlls;
use self::truncation::{Truncation, is_start_of};

use crate::Sources;
use crate::captures::state::{Candidate, PageState};
use crate::captures::summary::{LoadedBody, Summary};
use crate::text::word_diff::WordDiff;
use crate::text::words::percent_within;
use crate::verdict::{Judgement, Verdict};

/// Captures that share this much text are one page with an edit, whatever language they declare.
const SAME_TEXT_PERCENT: usize = 50;
const MAX_LANGUAGES: usize = 32;

/// The verdict, if the two HTTP statuses alone decide it.
pub(crate) fn by_status(before: Option<u16>, after: Option<u16>) -> Option<Judgement> {
    let verdict = match PageState::of(after) {
        same if same == PageState::of(before) => return None,
        PageState::Served => {
            return Some(Verdict::New.because(format!("it was status {}", before.unwrap_or_default())));
        }
        PageState::Redirected => Verdict::Moved,
        PageState::Gone => Verdict::Gone,
        PageState::Refused => Verdict::Walled,
    };
    Some(verdict.because(format!("status {}", after.unwrap_or_default())))
}

pub(crate) fn judge_captures(
    sources: &Sources,
    before: &Summary,
    after: &Summary,
    catch_alls: &CatchAlls,
) -> Result<Judgement> {
    let target = |it: &Summary| it.location.as_deref().map(|location| PageUrl::of(location).page);
    if let Some(location) = after.location.as_ref().filter(|_| target(after) != target(before)) {
        return Ok(Verdict::Moved.because(format!("to {}", excerpt(location))));
    }
    if let Some(judgement) = by_status(before.status, after.status) {
        return Ok(judgement);
    }
    let (Some(old), Some(new)) = (&before.content, &after.content) else {
        let is_same = before.cid == after.cid
            || (before.declared_digest.is_some() && before.declared_digest == after.declared_digest);
        let unknown =
            || Verdict::Unknown.because("one is a revisit or \"not modified\", and its original is not here");
        return Ok(if is_same { Verdict::Identical.into() } else { unknown() });
    };
    if old.body == new.body {
        return Ok(Verdict::Identical.into());
    }
    if before.is_crawler_record && after.is_crawler_record {
        return Ok(Verdict::Boilerplate.because("it is a crawler's own record, and no page"));
    }
    // The text of an error page or a redirect is not an article.
    if old.document == new.document || after.state() != PageState::Served {
        return Ok(Verdict::Boilerplate.into());
    }
    let bodies = [sources.load_body(&old.body_cid)?, sources.load_body(&new.body_cid)?];
    if bodies.iter().any(|it| it.capture.correction.is_undecodable) {
        return Ok(Verdict::Unknown.because("one cannot be decompressed"));
    }
    let is_partial = match Truncation::of(&bodies, sources.store)? {
        Truncation::CutOn(side) => [side == 0 || old.is_partial, side == 1 || new.is_partial],
        Truncation::Differs => [false; 2],
        Truncation::Unknown => [old.is_partial, new.is_partial],
    };
    Ok(by_content([before, after], &bodies, is_partial, catch_alls.contains(&new.document)))
}

/// Whether two captures from one side are different variants, so that neither replaces the other.
pub(crate) fn are_variants(sources: &Sources, a: &Summary, b: &Summary) -> Result<bool> {
    if a.document() == b.document() || [a, b].iter().any(|it| it.state() != PageState::Served) {
        return Ok(false);
    }
    let bodies = sources.read(a)?.zip(sources.read(b)?);
    Ok(bodies.is_some_and(|bodies| variation([a, b], &bodies.into()).is_some()))
}

fn by_content(
    summaries: [&Summary; 2],
    bodies: &[LoadedBody; 2],
    is_partial: [bool; 2],
    is_catch_all: bool,
) -> Judgement {
    let cut_short = || Verdict::Unknown.because("one is cut short, and no edit shows in what there is");
    let variant = variation(summaries, bodies).map(|reason| Verdict::Variant.because(reason));
    let [old, new] = match bodies {
        [LoadedBody { text: Some(old), .. }, LoadedBody { text: Some(new), .. }] => [old, new],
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
        return Verdict::Boilerplate.because("the same text is in another charset");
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
                excerpt(&urlkey::resolve(&summaries[1].url, target))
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

/// Why two captures are different variants. Labels alone are not enough, as they may change with an edit.
fn variation([a, b]: [&Summary; 2], bodies: &[LoadedBody; 2]) -> Option<String> {
    let [old, new] = bodies;
    let in_markup = |body: &LoadedBody| body.text.as_ref()?.page.as_ref()?.language.clone();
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

/// Whether two lists of language tags share a language. Regions are ignored, but scripts are not.
fn share_language(old: &str, new: &str) -> bool {
    fn language_and_script(tag: &str) -> (Option<&str>, Option<&str>) {
        let mut parts = tag.trim().split(['-', '_']);
        (parts.next(), parts.next().filter(|part| part.len() == 4))
    }
    let tags = |list| str::split(list, ',').take(MAX_LANGUAGES).map(language_and_script);
    tags(old).any(|old| tags(new).any(|new| old.0 == new.0 && old.1.zip(new.1).is_none_or(|(a, b)| a == b)))
}
