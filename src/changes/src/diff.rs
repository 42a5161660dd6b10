//! The words that differ between two captures.

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, text};
use warchain_formats::archive::Capture;
use warchain_store::Cid;

use crate::judge::judge_captures;
use crate::text::word_diff::{Passage, WordDiff};
use crate::verdict::Judgement;
use crate::{Sources, Verdict};

/// How two captures differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Difference {
    /// The first capture.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub before: Cid,
    /// The second.
    #[serde(with = "text")]
    #[schema(value_type = text::CidSchema)]
    pub after: Cid,
    /// The first one's URL.
    pub before_url: String,
    /// The second one's.
    pub after_url: String,
    /// The first one's time.
    pub before_time: Option<Time>,
    /// The second one's.
    pub after_time: Option<Time>,
    /// What `compare` would say.
    pub verdict: Verdict,
    /// An explanation, if the verdict needs one.
    pub reason: Option<String>,
    /// Whether both have text. If not, there are no passages.
    pub is_text: bool,
    /// The changes to the headline and article.
    pub article: Vec<Passage>,
    /// The changes to the title and all other text, where an edit that the extractor missed shows.
    pub other: Vec<Passage>,
    /// How many words left the article.
    pub removed_words: u64,
    /// How many words were added to the article.
    pub added_words: u64,
}

pub fn diff(sources: &Sources, before: (Cid, &Capture), after: (Cid, &Capture)) -> Result<Difference> {
    let (before, after) =
        (sources.summarize(before.0, before.1, None)?, sources.summarize(after.0, after.1, None)?);
    let Judgement { verdict, reason, .. } = judge_captures(sources, &before, &after, &Default::default())?;
    let texts =
        sources.read(&before)?.zip(sources.read(&after)?).and_then(|(old, new)| old.text.zip(new.text));
    let (mut article, mut other, mut counts) = Default::default();
    if let Some((old, new)) = texts.as_ref().filter(|_| before.is_crawler_record && after.is_crawler_record) {
        other = WordDiff::of(&old.article, &new.article).passages();
    } else if let Some((old, new)) = &texts {
        let diff = WordDiff::of(&old.article, &new.article);
        (article, counts) = (diff.passages(), diff.counts());
        other = WordDiff::of(&old.other(), &new.other()).passages();
    }
    let (removed_words, added_words) = counts;
    Ok(Difference {
        before: before.cid,
        after: after.cid,
        before_url: before.url,
        after_url: after.url,
        before_time: before.time,
        after_time: after.time,
        verdict,
        reason,
        is_text: texts.is_some(),
        article,
        other,
        removed_words,
        added_words,
    })
}
