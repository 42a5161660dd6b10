//! What one peer was asked, so that its answers find their sessions and a wrong block is noticed.

use std::collections::HashMap;

use crate::bitswap::message::Key;

/// Well above the wants that can be open at once.
const GENERATION: usize = 16_384;

/// A set of sessions, one bit for each.
pub(crate) type Sessions = u64;

#[derive(Default)]
pub(crate) struct Asked {
    open: Recent,
    /// A block that was asked for twice may come twice.
    answered: Recent,
}

impl Asked {
    pub fn ask(&mut self, key: Key, session: Sessions) {
        let others = self.open.remove(key).unwrap_or_default();
        self.open.insert(key, others | session);
    }

    pub fn waiting_for(&self, key: Key) -> Sessions {
        self.open.get(key).unwrap_or_default()
    }

    /// Takes a session's want back, and returns whether no other has it. The block may still come.
    pub fn withdraw(&mut self, key: Key, session: Sessions) -> bool {
        let others = self.answer(key).unwrap_or_default() & !session;
        if others != 0 {
            self.open.insert(key, others);
        }
        others == 0
    }

    /// Closes a want and returns whose it was; `None` if the peer was never asked.
    pub fn answer(&mut self, key: Key) -> Option<Sessions> {
        match self.open.remove(key) {
            Some(sessions) => {
                self.answered.insert(key, sessions);
                Some(sessions)
            }
            None => self.answered.get(key),
        }
    }
}

/// A map that forgets its older half when it is full.
#[derive(Default)]
struct Recent {
    new: HashMap<Key, Sessions>,
    old: HashMap<Key, Sessions>,
}

impl Recent {
    fn insert(&mut self, key: Key, sessions: Sessions) {
        if self.new.len() >= GENERATION {
            self.old = std::mem::take(&mut self.new);
        }
        self.new.insert(key, sessions);
    }

    fn get(&self, key: Key) -> Option<Sessions> {
        self.new.get(&key).or_else(|| self.old.get(&key)).copied()
    }

    fn remove(&mut self, key: Key) -> Option<Sessions> {
        self.new.remove(&key).or_else(|| self.old.remove(&key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_or_repeated_block_is_no_lie_and_an_unasked_one_is() {
        let mut asked = Asked::default();
        asked.ask(1, 0b01);
        asked.ask(1, 0b10);
        assert!(!asked.withdraw(1, 0b01));
        assert_eq!(asked.waiting_for(1), 0b10);
        assert!(asked.withdraw(1, 0b10));
        assert!(asked.answer(1).is_some() && asked.answer(1).is_some());
        assert_eq!(asked.answer(2), None);
    }

    #[test]
    fn an_open_want_outlasts_any_number_of_answered_ones_in_bounded_memory() {
        let mut asked = Asked::default();
        asked.ask(0, 1);
        for key in 1..5 * GENERATION as Key {
            asked.ask(key, 1);
            asked.answer(key);
        }
        assert!(asked.answered.new.len() + asked.answered.old.len() <= 2 * GENERATION);
        assert_eq!(asked.answer(0), Some(1));
    }
}
