//! Heuristics for values that a server generated, such as session ids.

/// A random value switches between letters and digits at least this often. A title with a year in it does not.
const MIN_SWITCHES: usize = 4;

/// Whether a value is long and mixed enough to have been drawn at random.
pub(crate) fn is_identifier(value: &str) -> bool {
    let is_mixed =
        |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    value.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(|run| run.len() >= 16 && is_mixed(run))
}

/// Whether an identifier is too irregular to be a name that a person chose.
pub(crate) fn is_random(value: &str) -> bool {
    let digits =
        Vec::from_iter(value.bytes().filter(u8::is_ascii_alphanumeric).map(|it| it.is_ascii_digit()));
    is_identifier(value) && digits.windows(2).filter(|pair| pair[0] != pair[1]).count() >= MIN_SWITCHES
}
