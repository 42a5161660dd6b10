//! Finding where two sequences differ, in time that stays near linear on any input.
//!
//! A shortest edit script takes quadratic time, so long ranges are first split at items that occur once on
//! each side, or else in the middle. The result is always correct, but not always the shortest.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use similar::{Algorithm, DiffTag};

const MAX_EXACT_ITEMS: usize = 1024;
/// After this many levels only halving is left, which always makes progress.
const MAX_ANCHORED_DEPTH: usize = 6;

/// A range of the old sequence, and the range that replaces it in the new one.
pub(crate) type Hunk = (Range<usize>, Range<usize>);

/// The ranges that differ, in order and never adjacent.
pub fn align<T: Hash + Ord>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut aligner = Aligner { old, new, hunks: Vec::new() };
    aligner.stretch(0..old.len(), 0..new.len(), 0);
    aligner.hunks
}

struct Aligner<'a, T> {
    old: &'a [T],
    new: &'a [T],
    hunks: Vec<Hunk>,
}

impl<T: Hash + Ord> Aligner<'_, T> {
    fn stretch(&mut self, mut old: Range<usize>, mut new: Range<usize>, depth: usize) {
        while !old.is_empty() && !new.is_empty() && self.old[old.start] == self.new[new.start] {
            (old.start, new.start) = (old.start + 1, new.start + 1);
        }
        while !old.is_empty() && !new.is_empty() && self.old[old.end - 1] == self.new[new.end - 1] {
            (old.end, new.end) = (old.end - 1, new.end - 1);
        }
        if old.is_empty() || new.is_empty() {
            return self.push(old, new);
        }
        if old.len() + new.len() <= MAX_EXACT_ITEMS {
            return self.exact(old, new);
        }
        let mut cuts = if depth < MAX_ANCHORED_DEPTH { self.anchors(&old, &new) } else { Vec::new() };
        if cuts.is_empty() {
            cuts.push((old.start + old.len() / 2, new.start + new.len() / 2));
        }
        let mut from = (old.start, new.start);
        for to in cuts.into_iter().chain([(old.end, new.end)]) {
            self.stretch(from.0..to.0, from.1..to.1, depth + 1);
            from = to;
        }
    }

    fn exact(&mut self, old: Range<usize>, new: Range<usize>) {
        let mut at = (old.start, new.start);
        for operation in similar::capture_diff_slices(Algorithm::Myers, &self.old[old], &self.new[new]) {
            // Only the lengths are used: the positions that come with an insertion or deletion may lag.
            let (tag, removed, added) = operation.as_tag_tuple();
            let next = (at.0 + removed.len(), at.1 + added.len());
            if tag != DiffTag::Equal {
                self.push(at.0..next.0, at.1..next.1);
            }
            at = next;
        }
    }

    /// The longest run, in order on both sides, of items that occur once on each.
    fn anchors(&self, old: &Range<usize>, new: &Range<usize>) -> Vec<(usize, usize)> {
        let mut seen: HashMap<&T, (u32, u32, usize)> = HashMap::new();
        for item in &self.old[old.clone()] {
            seen.entry(item).or_default().0 += 1;
        }
        for at in new.clone() {
            if let Some((_, count, place)) = seen.get_mut(&self.new[at]) {
                (*count, *place) = (*count + 1, at);
            }
        }
        let single = |at| Some(seen[&self.old[at]]).filter(|it| (it.0, it.1) == (1, 1)).map(|it| (at, it.2));
        longest_rising(&old.clone().filter_map(single).collect::<Vec<_>>())
    }

    fn push(&mut self, old: Range<usize>, new: Range<usize>) {
        match self.hunks.last_mut() {
            _ if old.is_empty() && new.is_empty() => {}
            Some(last) if last.0.end == old.start => (last.0.end, last.1.end) = (old.end, new.end),
            _ => self.hunks.push((old, new)),
        }
    }
}

/// The longest subsequence whose second members rise, by patience sorting.
fn longest_rising(pairs: &[(usize, usize)]) -> Vec<(usize, usize)> {
    let (mut tops, mut before): (Vec<usize>, Vec<Option<usize>>) = Default::default();
    for (index, (_, place)) in pairs.iter().enumerate() {
        let pile = tops.partition_point(|top| pairs[*top].1 < *place);
        before.push(pile.checked_sub(1).map(|lower| tops[lower]));
        match tops.get_mut(pile) {
            Some(top) => *top = index,
            None => tops.push(index),
        }
    }
    let mut run: Vec<_> =
        std::iter::successors(tops.last().copied(), |index| before[*index]).map(|it| pairs[it]).collect();
    run.reverse();
    run
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(warchain_common::seeded!(60))]

        #[test]
        fn applying_the_hunks_gives_the_new_sequence(
            old in vec(any::<u16>(), 0..1500),
            edits in vec((any::<usize>(), 0..40usize, vec(any::<u16>(), 0..40)), 0..12),
            alphabet in prop::sample::select(vec![2, 30, 5000]),
        ) {
            let old: Vec<u16> = old.iter().map(|item| item % alphabet).collect();
            let mut new = old.clone();
            for (at, length, items) in edits {
                let at = at % (new.len() + 1);
                new.splice(at..new.len().min(at + length), items.iter().map(|item| item % alphabet));
            }
            let (mut rebuilt, mut done) = (Vec::<u16>::new(), 0);
            for (removed, added) in align(&old, &new) {
                rebuilt.extend(&old[done..removed.start]);
                prop_assert_eq!(rebuilt.len(), added.start);
                rebuilt.extend(&new[added]);
                done = removed.end;
            }
            rebuilt.extend(&old[done..]);
            prop_assert_eq!(rebuilt, new);
        }
    }

    #[test]
    fn two_distant_edits_in_a_long_text_stay_two() {
        let old: Vec<u32> = (0..100_000).collect();
        let mut new = old.clone();
        new.remove(90_000);
        new.insert(10, 7);
        assert_eq!(align(&old, &new), [(10..10, 10..11), (90_000..90_001, 90_001..90_001)]);
    }
}
