//! The passages in which two long values differ. Every character counts, white space too.

use serde::{Deserialize, Serialize};
use warchain_changes::{Change, Passage, Segment, align};
use warchain_formats::article::is_spaced_letter;

/// Values up to this length are easier to read whole.
const SHORT_BYTES: usize = 80;
/// Comparing takes many times a value's size in memory.
const MAX_COMPARED_BYTES: usize = 8 << 20;
/// A longer word, such as encoded data, is cut into several.
const MAX_WORD_BYTES: usize = 40;
/// How many unchanged words, spaces and signs are shown on each side of an edit.
const CONTEXT_WORDS: usize = 20;

/// How one text became another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Edits {
    /// In order. Each has the edits that lie close together, and the text around them.
    #[schema(value_type = Vec<Vec<Segment>>)]
    pub passages: Vec<Passage>,
    /// How many further passages did not fit.
    pub omitted: u64,
}

impl Edits {
    /// The passages up to `max_bytes` in all. `None` if both texts are short, or if one is too long.
    pub(crate) fn between(old: &str, new: &str, max_bytes: usize) -> Option<Self> {
        if old == new || !(SHORT_BYTES + 1..=MAX_COMPARED_BYTES).contains(&old.len().max(new.len())) {
            return None;
        }
        let (old, new) = (Vec::from_iter(words(old)), Vec::from_iter(words(new)));
        let mut hunks = align(&old, &new);
        // A space between two replaced words is part of one edit.
        hunks.dedup_by(|next, last| {
            let is_one = matches!(&new[last.1.end..next.1.start], [" "]);
            if is_one {
                (last.0.end, last.1.end) = (next.0.end, next.1.end);
            }
            is_one
        });
        let (mut edits, mut bytes) = (Self::default(), 0);
        for close in hunks.chunk_by(|a, b| b.1.start - a.1.end <= 2 * CONTEXT_WORDS) {
            let (mut runs, mut done) = (Vec::new(), close[0].1.start.saturating_sub(CONTEXT_WORDS));
            for (removed, added) in close {
                runs.push((Change::Same, &new[done..added.start]));
                runs.push((Change::Removed, &old[removed.clone()]));
                runs.push((Change::Added, &new[added.clone()]));
                done = added.end;
            }
            runs.push((Change::Same, &new[done..new.len().min(done + CONTEXT_WORDS)]));
            runs.retain(|(_, words)| !words.is_empty());
            let passage =
                Vec::from_iter(runs.into_iter().map(|(change, it)| Segment { change, text: it.concat() }));
            bytes += passage.iter().map(|it| it.text.len()).sum::<usize>();
            if bytes <= max_bytes { edits.passages.push(passage) } else { edits.omitted += 1 }
        }
        Some(edits)
    }
}

/// Cuts all of a text into runs of letters and digits, and single other characters.
fn words(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let end = rest.char_indices().find(|(at, it)| *at >= MAX_WORD_BYTES || !is_spaced_letter(*it));
        let (word, after) = rest.split_at(end.map_or(rest.len(), |(at, _)| at).max(first.len_utf8()));
        rest = after;
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(old: &str, new: &str, max_bytes: usize) -> (Vec<String>, u64) {
        let edits = Edits::between(old, new, max_bytes).unwrap();
        let marked = edits.passages.iter().flatten().filter_map(|it| match it.change {
            Change::Same => None,
            Change::Removed => Some(format!("-{}", it.text)),
            Change::Added => Some(format!("+{}", it.text)),
        });
        (marked.collect(), edits.omitted)
    }

    #[test]
    fn each_edit_is_found_wherever_it_is() {
        let middle = " and so on".repeat(1000);
        let (old, new) = (format!("one{middle} very good"), format!("two{middle} quite bad"));
        assert_eq!(changed(&old, &new, usize::MAX).0, ["-one", "+two", "-very good", "+quite bad"]);
        assert_eq!(changed(&old, &new, 60), (vec!["-one".to_owned(), "+two".to_owned()], 1));
        assert_eq!(changed(&middle, &format!("{middle}\n"), usize::MAX).0, ["+\n"]);
        assert_eq!(changed(&format!("{middle}承認"), &format!("{middle}否認"), usize::MAX).0, ["-承", "+否"]);
        assert_eq!(changed("", &middle, usize::MAX).0, [format!("+{middle}")]);
    }
}
