//! Cutting text into the units that diffs and shingles count.

use warchain_formats::article::is_spaced_letter;

/// The words of `text`, each with the white space after it. Each punctuation mark is a word, as is each
/// letter of a script without spaces. A number such as 4.2 is one word.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim_start();
    std::iter::from_fn(move || {
        let length = word_length(rest)?;
        let (word, after) = rest.split_at(rest.len() - rest[length..].trim_start().len());
        rest = after;
        Some(word)
    })
}

fn word_length(text: &str) -> Option<usize> {
    let mut characters = text.char_indices().peekable();
    let (_, mut previous) = characters.next()?;
    if !is_spaced_letter(previous) {
        return Some(previous.len_utf8());
    }
    while let Some((at, character)) = characters.next() {
        let joins_digits = previous.is_ascii_digit()
            && !character.is_whitespace()
            && characters.peek().is_some_and(|(_, next)| next.is_ascii_digit());
        if character.is_whitespace() || !(is_spaced_letter(character) || joins_digits) {
            return Some(at);
        }
        previous = character;
    }
    Some(text.len())
}

/// Whether a word is more than punctuation.
fn is_wordy(word: &&str) -> bool {
    word.starts_with(char::is_alphanumeric)
}

/// How many words `text` has, without punctuation.
pub(crate) fn count_words(text: &str) -> usize {
    words(text).filter(is_wordy).count()
}

/// The length in bytes of the start that two texts share.
pub(crate) fn common_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// Sorted hashes of the distinct runs of `length` words, ignoring punctuation and case. A shorter text is one
/// run.
pub(crate) fn shingles(text: &str, length: usize) -> Vec<u32> {
    let fold = |hash: u64, value: u64| (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let hash_of =
        |word: &str| word.trim_end().chars().flat_map(char::to_lowercase).map(u64::from).fold(1, fold);
    let hashes: Vec<u64> = words(text).filter(is_wordy).map(hash_of).collect();
    let runs = hashes.windows(length.min(hashes.len()).max(1));
    let mut shingles: Vec<u32> =
        runs.map(|run| (fold(run.iter().copied().fold(2, fold), 0) >> 16) as u32).collect();
    shingles.sort_unstable();
    shingles.dedup();
    shingles
}

/// How many values two sorted sets share.
pub(crate) fn shared(a: &[u32], b: &[u32]) -> usize {
    let (mut in_a, mut in_b, mut count) = (0, 0, 0);
    while let (Some(ours), Some(theirs)) = (a.get(in_a), b.get(in_b)) {
        count += usize::from(ours == theirs);
        in_a += usize::from(ours <= theirs);
        in_b += usize::from(theirs <= ours);
    }
    count
}

/// The percentage of `part`'s runs of three words that are in `whole` too.
pub(crate) fn percent_within(part: &str, whole: &str) -> usize {
    let part = shingles(part, 3);
    100 * shared(&part, &shingles(whole, 3)) / part.len().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_hold_together_and_unspaced_scripts_come_apart() {
        let found: Vec<_> = words(" It cost 4.2m, or 1, 5.\n橋の tükör").collect();
        assert_eq!(found, ["It ", "cost ", "4.2m", ", ", "or ", "1", ", ", "5", ".\n", "橋", "の ", "tükör"]);
    }

    #[test]
    fn shingles_ignore_case_and_signs_but_not_order() {
        assert_eq!(shingles("One, two THREE four", 3), shingles("one two three. four", 3));
        assert_eq!(shared(&shingles("a b c d", 3), &shingles("b c d a", 3)), 1);
        assert_eq!((shingles("a b", 3).len(), shingles("...", 3).len()), (1, 0));
    }
}
