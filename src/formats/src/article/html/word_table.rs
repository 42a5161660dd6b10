//! A table from short ASCII words to values, built at compile time.

const SLOTS: usize = 1024;

/// A word of up to 15 bytes, in lower case, as one integer.
pub type Key = u128;

/// The key of a word. Longer words share one key, which no table lists.
pub const fn key(word: &[u8]) -> Key {
    if word.len() >= size_of::<Key>() {
        return Key::MAX;
    }
    // The leading 1 keeps NUL bytes in front of a word from vanishing.
    let (mut key, mut at) = (1, 0);
    while at < word.len() {
        key = key << 8 | word[at].to_ascii_lowercase() as Key;
        at += 1;
    }
    key
}

/// Open addressing in a table that is mostly empty, so that a miss usually costs one probe.
pub struct WordTable<T> {
    keys: [Key; SLOTS],
    values: [Option<T>; SLOTS],
}

impl<T: Copy> WordTable<T> {
    /// Each group is a value, and its words with one space between them.
    pub const fn new(mut groups: &[(T, &str)]) -> Self {
        let mut table = Self { keys: [0; SLOTS], values: [None; SLOTS] };
        while let [(value, words), later @ ..] = groups {
            let mut words = words.as_bytes();
            while !words.is_empty() {
                let mut length = 0;
                while length < words.len() && words[length] != b' ' {
                    length += 1;
                }
                let (word, rest) = words.split_at(length);
                let slot = table.slot_of(key(word));
                assert!(table.keys[slot] == 0, "a word is listed twice");
                table.keys[slot] = key(word);
                table.values[slot] = Some(*value);
                words = rest.trim_ascii_start();
            }
            groups = later;
        }
        table
    }

    pub fn get(&self, key: Key) -> Option<T> {
        self.values[self.slot_of(key)]
    }

    const fn slot_of(&self, key: Key) -> usize {
        let mixed = (key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (mixed >> (u64::BITS - SLOTS.ilog2())) as usize;
        while self.keys[slot] != key && self.keys[slot] != 0 {
            slot = (slot + 1) % SLOTS;
        }
        slot
    }
}
