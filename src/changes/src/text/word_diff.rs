//! A word-by-word diff of two texts.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::align::{Hunk, align};
use super::words::words;

/// How many unchanged words are shown on each side of a change.
const CONTEXT_WORDS: usize = 12;

/// Whether words were kept, removed or added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// They are in both.
    Same,
    /// They are only in the first.
    Removed,
    /// They are only in the second.
    Added,
}

/// A run of words with the same change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Segment {
    /// Whether they were kept, removed or added.
    pub change: Change,
    /// The words, with the space or line end after them.
    pub text: String,
}

/// Changes that lie close together, with the words around them.
pub type Passage = Vec<Segment>;

/// Two texts as words, and the ranges in which they differ.
pub(crate) struct WordDiff<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    hunks: Vec<Hunk>,
}

impl<'a> WordDiff<'a> {
    /// Lines are matched first, so that a change stays within its paragraph.
    pub fn of(old: &'a str, new: &'a str) -> Self {
        let ((old_lines, old_starts, old), (new_lines, new_starts, new)) =
            (split_lines(old), split_lines(new));
        let mut diff = Self { old, new, hunks: Vec::new() };
        for (removed, added) in align(&old_lines, &new_lines) {
            let removed = old_starts[removed.start]..old_starts[removed.end];
            let added = new_starts[added.start]..new_starts[added.end];
            let shifted = |range: Range<usize>, by: usize| range.start + by..range.end + by;
            for hunk in align(&trimmed(&diff.old[removed.clone()]), &trimmed(&diff.new[added.clone()])) {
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
fn split_lines(text: &str) -> (Vec<&str>, Vec<usize>, Vec<&str>) {
    let (mut lines, mut starts, mut all) = (Vec::new(), vec![0], Vec::new());
    for line in text.split_inclusive('\n').filter(|line| !line.trim().is_empty()) {
        lines.push(line.trim());
        all.extend(words(line));
        starts.push(all.len());
    }
    (lines, starts, all)
}

fn trimmed<'a>(words: &[&'a str]) -> Vec<&'a str> {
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
