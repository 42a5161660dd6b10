//! Hashes text so that only the spaces which separate words count.

use ring::digest::{SHA256, digest};

/// The SHA-256 of some bytes.
pub fn of_bytes(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, bytes).as_ref());
    hash
}

/// The SHA-256 of the canonical headline, a line feed and the canonical paragraphs.
pub fn of_text<'a>(headline: &str, paragraphs: impl Iterator<Item = &'a str>) -> [u8; 32] {
    let mut canonical = String::with_capacity(4096);
    push_canonical(&mut canonical, headline);
    canonical.push('\n');
    for paragraph in paragraphs {
        push_canonical(&mut canonical, paragraph);
    }
    of_bytes(canonical.as_bytes())
}

/// Appends a block. Its start counts as a space, so where paragraphs are cut does not matter.
fn push_canonical(canonical: &mut String, block: &str) {
    if separates(canonical, block) {
        canonical.push(' ');
    }
    let bytes = block.as_bytes();
    let mut copied = 0;
    for (at, window) in bytes.windows(3).enumerate() {
        // One branch that is seldom taken is much faster than one at every space.
        let between_letters = is_latin_letter(window[0]) & is_latin_letter(window[2]);
        if (window[1] == b' ') & !between_letters {
            canonical.push_str(&block[copied..=at]);
            copied = at + 2;
            if separates(canonical, &block[copied..]) {
                canonical.push(' ');
            }
        }
    }
    canonical.push_str(&block[copied..]);
}

fn is_latin_letter(byte: u8) -> bool {
    (byte | 0x20).wrapping_sub(b'a') < 26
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
fn is_spaced_letter(character: char) -> bool {
    match u32::from(character) {
        0..=0x7F => character.is_ascii_alphanumeric(),
        // Signs and punctuation: of Latin-1, Arabic and the Indic scripts, and the general blocks.
        0x80..=0xBB | 0xBF | 0xD7 | 0xF7 | 0x60C | 0x61B | 0x61F | 0x6D4 | 0x964 | 0x965 => false,
        0x2000..=0x206F | 0x20A0..=0x20CF | 0x2190..=0x2BFF | 0x2E00..=0x2E7F => false,
        // Thai, Lao, Tibetan, Myanmar and Khmer.
        0xE00..=0x109F | 0x1780..=0x17FF => false,
        // Chinese and Japanese, their full-width forms, and emoji.
        0x2E80..=0xA4CF | 0xF900..=0xFAFF | 0xFE00..=0xFE6F | 0xFF00..=0xFFEF => false,
        0x1F000..=0x3FFFF => false,
        _ => true,
    }
}
