//! Turns text as written into text as read: references resolved, spaces collapsed, in NFC.
//!
//! Characters are classed by the ranges written here, never by the standard library's tables,
//! which change with each version of Unicode.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// The length of the longest named reference, with its `&` and `;`.
const LONGEST_REFERENCE: usize = 33;
/// The length of the longest named reference that needs no `;`.
const LONGEST_BARE_REFERENCE: usize = 7;
/// The first byte of U+0300 in UTF-8. Text below that code point is always in NFC.
const FIRST_COMBINING_BYTE: u8 = 0xCC;

static REFERENCES: LazyLock<HashMap<&[u8], &str>> = LazyLock::new(|| {
    let all = entities::ENTITIES.iter();
    all.map(|named| (named.entity.as_bytes(), named.characters)).collect()
});

/// The blocks of a page, one after another with nothing between them.
#[derive(Default)]
pub struct Text {
    buffer: String,
    block_start: usize,
    space_is_due: bool,
}

impl Text {
    pub fn as_str(&self) -> &str {
        &self.buffer
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.buffer.reserve(bytes);
    }

    /// Ends the current block. No block begins or ends with a space.
    pub fn end_block(&mut self) {
        self.block_start = self.buffer.len();
    }

    /// Puts one space before the block's next character.
    pub fn push_space(&mut self) {
        self.space_is_due = true;
    }

    /// Adds the text between two tags to the current block, and returns its weight.
    pub fn push(&mut self, written: &str) -> u32 {
        let start = self.buffer.len();
        let mut rest = written;
        while !rest.is_empty() {
            let (plain, after) = rest.split_at(plain_length(rest.as_bytes()));
            if !plain.is_empty() {
                self.push_due_space();
                self.buffer.push_str(plain);
            }
            rest = self.push_special(after);
        }
        if self.buffer.len() == start {
            return 0;
        }
        self.compose(start);
        weight(&self.buffer[start..])
    }

    /// Takes one run of spaces, reference or character from `written`, and returns the rest.
    fn push_special<'a>(&mut self, written: &'a str) -> &'a str {
        let mut characters = written.chars();
        match characters.next() {
            None => {}
            Some('&') => return &written[self.push_reference(written.as_bytes())..],
            Some(' ' | '\n' | '\t' | '\r') => {
                self.push_space();
                return written.trim_ascii_start();
            }
            Some(character) => self.push_character(character),
        }
        characters.as_str()
    }

    /// Resolves the reference that `written` begins with, and returns its length.
    fn push_reference(&mut self, written: &[u8]) -> usize {
        if let Some((character, length)) = numeric_reference(written) {
            self.push_character(character);
            return length;
        }
        let (characters, length) = named_reference(written).unwrap_or(("&", 1));
        characters.chars().for_each(|each| self.push_character(each));
        length
    }

    fn push_character(&mut self, character: char) {
        match character {
            '\0'..=' ' | '\u{A0}' | '\u{1680}' | '\u{2000}'..='\u{200A}' => self.push_space(),
            '\u{2028}' | '\u{2029}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => self.push_space(),
            // Hints for line breaking and direction, which show nothing.
            '\u{AD}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{2060}' | '\u{FEFF}' => {}
            '\u{80}'..='\u{9F}' => {
                self.push_due_space();
                let byte = [character as u8];
                let (meant, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(&byte);
                self.buffer.push_str(&meant);
            }
            _ => {
                self.push_due_space();
                self.buffer.push(character);
            }
        }
    }

    fn push_due_space(&mut self) {
        if std::mem::take(&mut self.space_is_due) && self.buffer.len() > self.block_start {
            self.buffer.push(' ');
        }
    }

    fn compose(&mut self, start: usize) {
        let added = &self.buffer[start..];
        if added.bytes().fold(0, u8::max) >= FIRST_COMBINING_BYTE
            && is_nfc_quick(added.chars()) != IsNormalized::Yes
        {
            let composed: String = added.nfc().collect();
            self.buffer.replace_range(start.., &composed);
        }
    }
}

/// Text as read, for a title or an attribute.
pub fn read(written: &str) -> String {
    let mut text = Text::default();
    text.push(written);
    text.buffer
}

/// An attribute's value with its references replaced. Unlike in text, `?a&copy=1` has none.
pub fn unescaped(written: &str) -> Cow<'_, str> {
    let Some((start, mut rest)) = written.find('&').map(|at| written.split_at(at)) else {
        return written.into();
    };
    let mut value = start.to_owned();
    while !rest.is_empty() {
        let bytes = rest.as_bytes();
        let is_closed = |length: usize| {
            bytes[length - 1] == b';'
                || bytes.get(length).is_none_or(|next| *next != b'=' && !next.is_ascii_alphanumeric())
        };
        let (meaning, length) = (numeric_reference(bytes)
            .map(|(character, length)| (character.to_string(), length)))
        .or_else(|| {
            named_reference(bytes)
                .filter(|it| is_closed(it.1))
                .map(|(text, length)| (text.to_owned(), length))
        })
        .unwrap_or(("&".into(), 1));
        let next = rest[length..].find('&').map_or(rest.len(), |at| length + at);
        value.extend([&meaning, &rest[length..next]]);
        rest = &rest[next..];
    }
    value.into()
}

/// The amount of text: 1 for each character but a space, and 2 for one of U+3000 to U+DFFF, whose scripts
/// write a syllable or a word in one character.
pub fn weight(text: &str) -> u32 {
    let of_byte = |byte: u8| {
        u8::from(byte != b' ' && !matches!(byte, 0x80..=0xBF)) + u8::from(matches!(byte, 0xE3..=0xED))
    };
    // Sums that fit a byte are vectorised well.
    let of_chunk = |chunk: &[u8]| u32::from(chunk.iter().copied().map(of_byte).sum::<u8>());
    text.as_bytes().chunks(96).map(of_chunk).fold(0, u32::saturating_add)
}

/// How many bytes can be copied as they are: those of ordinary characters, with single spaces
/// between them.
fn plain_length(written: &[u8]) -> usize {
    let is_special = |byte: u8| {
        (byte < b' ') | (byte == b'&') | (byte == 0xC2) | (byte == 0xEF) | (byte.wrapping_sub(0xE1) < 3)
    };
    if written.first().is_none_or(|&first| first <= b' ') {
        return 0;
    }
    length_before(written, |byte, next| {
        is_special(byte) | (byte == b' ') & ((next == b' ') | is_special(next))
    })
}

/// How many bytes come before the first at which `stops` holds. It is also given the next byte,
/// which after the last is a space. It should not branch, so that the search is vectorised.
#[inline]
pub(crate) fn length_before(bytes: &[u8], stops: impl Fn(u8, u8) -> bool) -> usize {
    const STRIDE: usize = 16;
    let mut at = 0;
    while let Some(window) = bytes[at..].first_chunk::<{ STRIDE + 1 }>() {
        let flags: [u8; STRIDE] = std::array::from_fn(|i| u8::from(stops(window[i], window[i + 1])));
        let flags = u128::from_le_bytes(flags);
        if flags != 0 {
            return at + flags.trailing_zeros() as usize / 8;
        }
        at += STRIDE;
    }
    while at < bytes.len() && !stops(bytes[at], *bytes.get(at + 1).unwrap_or(&b' ')) {
        at += 1;
    }
    at
}

fn numeric_reference(written: &[u8]) -> Option<(char, usize)> {
    let (radix, start) = match written {
        [_, b'#', b'x' | b'X', ..] => (16, 3),
        [_, b'#', ..] => (10, 2),
        _ => return None,
    };
    let digits = written[start..].iter().map_while(|&byte| char::from(byte).to_digit(radix));
    let (number, end) = digits.fold((0_u32, start), |(number, end), digit| {
        (number.saturating_mul(radix).saturating_add(digit), end + 1)
    });
    let character = char::from_u32(number).filter(|_| number != 0);
    let length = end + usize::from(written.get(end) == Some(&b';'));
    (end > start).then_some((character.unwrap_or(char::REPLACEMENT_CHARACTER), length))
}

fn named_reference(written: &[u8]) -> Option<(&'static str, usize)> {
    let name = written[1..].iter().take(LONGEST_REFERENCE);
    let bare_length = 1 + name.take_while(|byte| byte.is_ascii_alphanumeric()).count();
    std::iter::once(bare_length + 1)
        .chain((3..=bare_length.min(LONGEST_BARE_REFERENCE)).rev())
        .find_map(|length| Some((*REFERENCES.get(written.get(..length)?)?, length)))
}
