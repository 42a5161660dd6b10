//! The words that differ between two captures.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use warchain_common::{Result, Time, text};
use warchain_formats::archive::Capture;
use warchain_store::Cid;

use crate::align::{Hunk, align};
use crate::judge::Judgement;
use crate::words::words;
use crate::{Holdings, Verdict};

/// How many unchanged words are shown on each side of a change.
const CONTEXT_WORDS: usize = 12;

/// What became of some words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// They are in both.
    Same,
    /// They are only in the first.
    Removed,
    /// They are only in the second.
    Added,
}

/// Words that share a fate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Their fate.
    pub change: Change,
    /// The words, with the space or line end after them.
    pub text: String,
}

/// Changes that lie close together, with the words around them.
pub type Passage = Vec<Segment>;

/// How two captures differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// The first capture.
    #[serde(with = "text")]
    pub before: Cid,
    /// The second.
    #[serde(with = "text")]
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
    /// Why, where the verdict does not say it all.
    pub reason: Option<String>,
    /// Whether both have text. If not, there are no passages.
    pub is_text: bool,
    /// The changes to the headline and article.
    pub article: Vec<Passage>,
    /// The changes to the title and all other text, where an edit that the extractor missed shows.
    pub other: Vec<Passage>,
    /// How many words left the article.
    pub removed_words: u64,
    /// How many came into it.
    pub added_words: u64,
}

impl Holdings<'_> {
    /// Compares two captures word by word.
    pub fn diff(&self, before: (Cid, &Capture), after: (Cid, &Capture)) -> Result<Difference> {
        let (before, after) =
            (self.sighting(before.0, before.1, None)?, self.sighting(after.0, after.1, None)?);
        let Judgement { verdict, reason, .. } = self.judge(&before, &after, &Default::default())?;
        let texts = self.read(&before)?.zip(self.read(&after)?).and_then(|(old, new)| old.text.zip(new.text));
        let (mut article, mut other, mut counts) = Default::default();
        if let Some((old, new)) =
            texts.as_ref().filter(|_| before.is_crawler_record && after.is_crawler_record)
        {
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
}

/// Two texts as words, and the stretches in which they differ.
pub(crate) struct WordDiff<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    hunks: Vec<Hunk>,
}

impl<'a> WordDiff<'a> {
    /// Lines are matched first, so that a change stays within its paragraph.
    pub fn of(old: &'a str, new: &'a str) -> Self {
        let ((old_lines, old_starts, old), (new_lines, new_starts, new)) = (cut(old), cut(new));
        let mut diff = Self { old, new, hunks: Vec::new() };
        for (removed, added) in align(&old_lines, &new_lines) {
            let removed = old_starts[removed.start]..old_starts[removed.end];
            let added = new_starts[added.start]..new_starts[added.end];
            let shifted = |range: Range<usize>, by: usize| range.start + by..range.end + by;
            for hunk in align(&bare(&diff.old[removed.clone()]), &bare(&diff.new[added.clone()])) {
                let hunk = (shifted(hunk.0, removed.start), shifted(hunk.1, added.start));
                if !diff.is_drop_cap(&hunk) {
                    diff.hunks.push(hunk);
                }
            }
        }
        diff
    }

    /// How many words were removed, and how many added.
    pub fn counts(&self) -> (u64, u64) {
        self.hunks.iter().fold((0, 0), |sum, (old, new)| (sum.0 + old.len() as u64, sum.1 + new.len() as u64))
    }

    pub fn passages(&self) -> Vec<Passage> {
        let is_close = |a: &Hunk, b: &Hunk| b.1.start - a.1.end <= 2 * CONTEXT_WORDS;
        self.hunks.chunk_by(is_close).map(|hunks| self.passage(hunks)).collect()
    }

    fn passage(&self, hunks: &[Hunk]) -> Passage {
        let mut passage = Passage::new();
        let mut push = |change, words: &[&str]| {
            passage.extend((!words.is_empty()).then(|| Segment { change, text: words.concat() }))
        };
        let mut done = hunks[0].1.start.saturating_sub(CONTEXT_WORDS);
        for (removed, added) in hunks {
            push(Change::Same, &self.new[done..added.start]);
            push(Change::Removed, &self.old[removed.clone()]);
            push(Change::Added, &self.new[added.clone()]);
            done = added.end;
        }
        push(Change::Same, &self.new[done..self.new.len().min(done + CONTEXT_WORDS)]);
        passage
    }

    /// Whether all that differs is a space after the first letter of a paragraph.
    fn is_drop_cap(&self, (removed, added): &Hunk) -> bool {
        let splits = |words: &[&str], parts: &Range<usize>, whole: &[&str]| {
            let ([initial, rest], [whole]) = (&words[parts.clone()], whole) else { return false };
            let is_first =
                words[..parts.start].iter().rev().take(2).any(|word| word.ends_with('\n')) || parts.start < 2;
            let is_letter =
                initial.trim_end().chars().count() == 1 && initial.starts_with(char::is_alphabetic);
            is_first
                && is_letter
                && whole.trim_end().strip_prefix(initial.trim_end()) == Some(rest.trim_end())
        };
        splits(&self.old, removed, &self.new[added.clone()])
            || splits(&self.new, added, &self.old[removed.clone()])
    }
}

/// A text's lines, the number of words before each and in all, and its words.
fn cut(text: &str) -> (Vec<&str>, Vec<usize>, Vec<&str>) {
    let (mut lines, mut starts, mut all) = (Vec::new(), vec![0], Vec::new());
    for line in text.split_inclusive('\n').filter(|line| !line.trim().is_empty()) {
        lines.push(line.trim());
        all.extend(words(line));
        starts.push(all.len());
    }
    (lines, starts, all)
}

fn bare<'a>(words: &[&'a str]) -> Vec<&'a str> {
    words.iter().map(|word| word.trim_end()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(old: &str, new: &str) -> Vec<String> {
        let mark = |segment: &Segment| match segment.change {
            Change::Same => segment.text.clone(),
            Change::Removed => format!("[{}]", segment.text),
            Change::Added => format!("{{{}}}", segment.text),
        };
        WordDiff::of(old, new).passages().iter().map(|passage| passage.iter().map(mark).collect()).collect()
    }

    #[test]
    fn a_change_is_shown_among_its_neighbours() {
        assert_eq!(
            marked("Title\nIt cost 4.2 million.\n", "Title\nIt never cost 6.9 million.\n"),
            ["Title\nIt {never }cost [4.2 ]{6.9 }million.\n"]
        );
        assert_eq!(marked("市議会は承認した。", "市議会は否決した。"), ["市議会は[承認]{否決}した。"]);
        let middle = "and so on ".repeat(20);
        assert_eq!(marked(&format!("one {middle}two"), &format!("1 {middle}2")).len(), 2);
    }

    #[test]
    fn spacing_paragraph_breaks_and_drop_caps_are_no_change() {
        assert_eq!(marked("Title\nT he end , at last.\nMore", "Title\nThe end, at last. More"), [""; 0]);
        assert_eq!(marked("It is now here", "It is nowhere"), ["It is [now here]{nowhere}"]);
        assert_eq!(marked("They said it was a part of it", "They said it was apart of it").len(), 1);
    }
}
