//! The keys of the content that this node announces.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;
use warchain_store::Cid;

use crate::keyspace::{Position, position_of};

/// A multihash, or `/ipns/` and a name.
pub(crate) type Key = Box<[u8]>;

/// There is a key for each root and file, so both DHTs share them.
pub(crate) type SharedProvided = Arc<RwLock<Provided>>;

/// What a record is for. Earlier ranks are announced first, since the later ones are found through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Name,
    Root,
    File,
}

impl Rank {
    pub(crate) const ALL: [Self; 3] = [Self::Name, Self::Root, Self::File];
    pub(crate) const OF_CONTENT: [Self; 2] = [Self::Root, Self::File];
}

/// Names one of this node's records, in less space than a CID takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId {
    pub(crate) rank: Rank,
    pub(crate) position: Position,
}

impl RecordId {
    pub fn of_content(rank: Rank, cid: &Cid) -> Self {
        Self::of(rank, &content_key(cid))
    }

    pub(crate) fn of(rank: Rank, key: &[u8]) -> Self {
        Self { rank, position: position_of(key) }
    }
}

/// The multihash alone, so that every spelling of a CID finds the same providers.
pub(crate) fn content_key(cid: &Cid) -> Key {
    cid.hash().to_bytes().into()
}

/// Content to announce, and to stop announcing. A key stays until it is removed as often as it was added.
#[derive(Default)]
pub struct ProvidedChanges {
    pub(crate) added: Vec<(RecordId, Key)>,
    pub(crate) removed: Vec<RecordId>,
}

impl ProvidedChanges {
    /// Announces `new` in place of the records in `old`, and leaves its records there.
    pub fn replace(&mut self, old: &mut Box<[RecordId]>, new: &[(Rank, Cid)]) {
        let ids = Box::<[_]>::from_iter(new.iter().map(|(rank, cid)| RecordId::of_content(*rank, cid)));
        if ids != *old {
            self.added.extend(ids.iter().zip(new).map(|(id, (_, cid))| (*id, content_key(cid))));
            self.removed.extend(std::mem::replace(old, ids));
        }
    }
}

/// Each rank's keys in the order of their positions, with how often each was added.
#[derive(Default)]
pub(crate) struct Provided([BTreeMap<Position, (Key, u32)>; 3]);

impl Provided {
    /// Returns whether the key is new.
    pub fn add(&mut self, id: RecordId, key: Key) -> bool {
        let (_, count) = self.0[id.rank as usize].entry(id.position).or_insert((key, 0));
        *count += 1;
        *count == 1
    }

    /// Returns whether the key is now gone.
    pub fn remove(&mut self, id: RecordId) -> bool {
        let Entry::Occupied(mut entry) = self.0[id.rank as usize].entry(id.position) else { return false };
        entry.get_mut().1 -= 1;
        let is_gone = entry.get().1 == 0;
        if is_gone {
            entry.remove();
        }
        is_gone
    }

    pub fn key(&self, id: RecordId) -> Option<&Key> {
        self.0[id.rank as usize].get(&id.position).map(|(key, _)| key)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        let position = position_of(key);
        self.0.iter().any(|keys| keys.contains_key(&position))
    }

    pub fn count(&self, rank: Rank) -> usize {
        self.0[rank as usize].len()
    }

    /// The records of one rank, from a position on.
    pub fn ids(&self, rank: Rank, from: Position) -> impl Iterator<Item = RecordId> {
        self.0[rank as usize].range(from..).map(move |(position, _)| RecordId { rank, position: *position })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_two_crawls_stays_until_both_are_gone() {
        let (mut provided, id) = (Provided::default(), RecordId::of(Rank::File, b"key"));
        assert_eq!([(); 2].map(|()| provided.add(id, b"key"[..].into())), [true, false]);
        assert!(!provided.remove(id) && provided.contains(b"key"));
        assert!(provided.remove(id) && !provided.contains(b"key"));
        assert!(!provided.remove(id));
    }
}
