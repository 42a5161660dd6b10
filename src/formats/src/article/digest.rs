//! Hashes text so that only the spaces which separate words count.

use warchain_store::sha256;

use super::html::text::length_before;

/// The SHA-256 of the canonical headline, a line feed and the canonical paragraphs.
pub fn of_text<'a>(headline: &str, paragraphs: impl Iterator<Item = &'a str>) -> [u8; 32] {
    let mut canonical = String::with_capacity(4096);
    push_words(&mut canonical, headline);
    canonical.push('\n');
    let mut follows_initial = false;
    for paragraph in paragraphs {
        let (initial, rest) = if follows_initial {
            ("", paragraph)
        } else {
            push_space(&mut canonical, paragraph);
            split_initial(paragraph)
        };
        canonical.push_str(initial);
        push_words(&mut canonical, rest);
        follows_initial = rest.is_empty();
    }
    sha256(canonical.as_bytes())
}

/// Takes off a first word of one letter, with the space after it.
///
/// A drop cap may be parted from its word by a space, or stand in a block of its own. Only a
/// dictionary could tell that from a word of one letter, so the space counts after neither.
fn split_initial(paragraph: &str) -> (&str, &str) {
    let (word, rest) = paragraph.split_once(' ').unwrap_or((paragraph, ""));
    let mut letters = word.chars().skip_while(|&each| !is_spaced_letter(each));
    match (letters.next(), letters.next()) {
        (Some(letter), None) if !letter.is_ascii_digit() => (word, rest),
        _ => ("", paragraph),
    }
}

/// Appends text without the spaces that separate nothing. Those can only be beside a sign.
fn push_words(canonical: &mut String, mut text: &str) {
    while !text.is_empty() {
        let (words, rest) = text.split_at(length_before(text.as_bytes(), |byte, _| may_begin_sign(byte)));
        canonical.push_str(words.trim_ascii_end());
        if words.ends_with(' ') {
            push_space(canonical, rest);
        }
        let mut characters = rest.chars();
        canonical.extend(characters.next());
        text = characters.as_str();
        if let Some(after_space) = text.strip_prefix(' ') {
            push_space(canonical, after_space);
            text = after_space;
        }
    }
}

/// False for the bytes of spaces, ASCII letters and digits, and of U+00C0 to U+05FF.
fn may_begin_sign(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit = byte.wrapping_sub(b'0') < 10;
    let is_other_letter = (0x80..0xD8).contains(&byte) & (byte != 0xC2);
    !(is_letter | is_digit | is_other_letter | (byte == b' '))
}

fn push_space(canonical: &mut String, after: &str) {
    if separates(canonical, after) {
        canonical.push(' ');
    }
}

/// Whether a space between these texts changes how they read: "now here", "1 5" and "1, 5".
fn separates(before: &str, after: &str) -> bool {
    let mut before = before.chars().rev();
    match (before.next(), after.chars().next()) {
        (Some('.' | ','), Some('0'..='9')) => matches!(before.next(), Some('0'..='9')),
        (Some(last), Some(next)) => is_spaced_letter(last) && is_spaced_letter(next),
        _ => false,
    }
}

/// Whether this is a digit, or a letter of a script that puts spaces between its words.
pub fn is_spaced_letter(character: char) -> bool {
    match u32::from(character) {
        0..=0x7F => character.is_ascii_alphanumeric(),
        // Signs and punctuation: of Latin-1, Arabic and the Indic scripts, and the general blocks.
        0x80..=0xBB | 0xBF | 0x60C | 0x61B | 0x61F | 0x6D4 | 0x964 | 0x965 => false,
        0x2000..=0x206F | 0x20A0..=0x20CF | 0x2190..=0x2BFF | 0x2E00..=0x2E7F => false,
        // Thai, Lao, Tibetan, Myanmar and Khmer.
        0xE00..=0x109F | 0x1780..=0x17FF => false,
        // Chinese and Japanese, their full-width forms, and emoji.
        0x2E80..=0xA4CF | 0xF900..=0xFAFF | 0xFE00..=0xFE6F | 0xFF00..=0xFFEF => false,
        0x1F000..=0x3FFFF => false,
        _ => true,
    }
}
