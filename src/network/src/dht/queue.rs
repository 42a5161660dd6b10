//! The records that are due to be announced, in the order in which they go.

use std::collections::BTreeSet;

use crate::keyspace::{Area, Position};
use crate::swarm::provided::{Rank, RecordId};

/// Within a rank, what no peer has yet goes before what is only renewed.
#[derive(Default)]
struct Lanes {
    new: BTreeSet<Position>,
    renewed: BTreeSet<Position>,
}

#[derive(Default)]
pub(crate) struct Queue([Lanes; 3]);

impl Queue {
    pub fn add_new(&mut self, id: RecordId) {
        let lanes = &mut self.0[id.rank as usize];
        lanes.renewed.remove(&id.position);
        lanes.new.insert(id.position);
    }

    pub fn renew(&mut self, ids: impl IntoIterator<Item = RecordId>) {
        for id in ids {
            let lanes = &mut self.0[id.rank as usize];
            if !lanes.new.contains(&id.position) {
                lanes.renewed.insert(id.position);
            }
        }
    }

    pub fn remove(&mut self, id: RecordId) {
        let lanes = &mut self.0[id.rank as usize];
        lanes.new.remove(&id.position);
        lanes.renewed.remove(&id.position);
    }

    pub fn count(&self, rank: Rank) -> usize {
        let lanes = &self.0[rank as usize];
        lanes.new.len() + lanes.renewed.len()
    }

    pub fn is_renewing(&self, rank: Rank) -> bool {
        !self.0[rank as usize].renewed.is_empty()
    }

    /// The first rank of content that has records waiting.
    fn content_rank(&self) -> Option<Rank> {
        Rank::OF_CONTENT.into_iter().find(|rank| self.count(*rank) > 0)
    }

    /// Takes the next name, or else the next record of content that is in none of the `busy` areas.
    pub fn pop(&mut self, busy: &[Area]) -> Option<RecordId> {
        let (rank, busy) = match self.count(Rank::Name) {
            0 => (self.content_rank()?, busy),
            _ => (Rank::Name, &[][..]),
        };
        let Lanes { new, renewed } = &self.0[rank as usize];
        let id =
            RecordId { rank, position: first_outside(new, busy).or_else(|| first_outside(renewed, busy))? };
        self.remove(id);
        Some(id)
    }

    /// Whether an area has at least `count` records of content waiting.
    pub fn has_in(&self, area: Area, count: usize) -> bool {
        let lanes = Rank::OF_CONTENT.map(|rank| &self.0[rank as usize]);
        let waiting =
            lanes.iter().flat_map(|it| it.new.range(area.range()).chain(it.renewed.range(area.range())));
        waiting.take(count).count() == count
    }

    /// Takes up to `most` records of content from an area. Files stay while a root waits anywhere.
    pub fn take_in(&mut self, area: Area, most: usize) -> Vec<RecordId> {
        let mut taken = Vec::new();
        for rank in Rank::OF_CONTENT {
            if self.content_rank() == Some(rank) {
                taken.extend(self.take(rank, area, most - taken.len()));
            }
        }
        taken
    }

    pub fn take(&mut self, rank: Rank, area: Area, most: usize) -> Vec<RecordId> {
        let Lanes { new, renewed } = &mut self.0[rank as usize];
        let positions =
            new.extract_if(area.range(), |_| true).chain(renewed.extract_if(area.range(), |_| true));
        positions.take(most).map(|position| RecordId { rank, position }).collect()
    }
}

fn first_outside(positions: &BTreeSet<Position>, areas: &[Area]) -> Option<Position> {
    let mut first = *positions.first()?;
    while let Some(area) = areas.iter().find(|area| area.contains(first)) {
        first = *positions.range(area.range().end().checked_add(1)?..).next()?;
    }
    Some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(rank: Rank, sixteenth: u128) -> RecordId {
        RecordId { rank, position: sixteenth << 124 }
    }

    #[test]
    fn names_go_first_then_roots_and_what_is_new_before_what_is_renewed() {
        let mut queue = Queue::default();
        let order = [(Rank::Name, 15), (Rank::Root, 9), (Rank::Root, 3), (Rank::File, 2), (Rank::File, 1)];
        let order = order.map(|(rank, at)| id(rank, at));
        queue.add_new(order[3]);
        queue.renew(order);
        queue.add_new(order[1]);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| queue.pop(&[]))), order);
    }

    #[test]
    fn files_wait_for_the_roots_of_every_area_and_a_busy_area_is_passed_over() {
        let (mut queue, low, high) = (Queue::default(), Area::around(0, 1), Area::beside(0, 0));
        queue.renew([1, 2, 9].map(|at| id(Rank::Root, at)));
        queue.renew([3, 10, 11, 12].map(|at| id(Rank::File, at)));
        assert!(queue.has_in(low, 3) && !queue.has_in(low, 4));
        assert_eq!(queue.pop(&[low, high]), None);
        assert_eq!(queue.take_in(low, 9), [id(Rank::Root, 1), id(Rank::Root, 2)]);
        assert_eq!(queue.take_in(high, 2), [id(Rank::Root, 9), id(Rank::File, 10)]);
        assert_eq!(queue.pop(&[low]), Some(id(Rank::File, 11)));
        assert_eq!(queue.count(Rank::File), 2);
    }
}
