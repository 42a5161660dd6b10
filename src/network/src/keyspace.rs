//! Places in the DHT. A record belongs at the peers whose positions are nearest to its own, by XOR.

use std::ops::RangeInclusive;

/// The first half of a Kademlia identifier, which is enough to tell keys and peers apart.
pub(crate) type Position = u128;

/// Where a key, or a peer id in binary, lies.
pub(crate) fn position_of(key: &[u8]) -> Position {
    Position::from_be_bytes(*warchain_store::sha256(key).first_chunk().expect("a hash has 32 bytes"))
}

/// The positions that begin with the same bits. They are nearer to each other than to any position outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Area {
    start: Position,
    /// How many leading bits they share.
    pub depth: u32,
}

impl Area {
    pub const WHOLE: Self = Self { start: 0, depth: 0 };

    pub fn around(position: Position, depth: u32) -> Self {
        Self { start: position & !free_bits(depth), depth }
    }

    /// The positions that first differ from `position` in the bit after the first `depth`.
    pub fn beside(position: Position, depth: u32) -> Self {
        Self::around(position ^ free_bits(depth) ^ free_bits(depth + 1), depth + 1)
    }

    pub fn range(self) -> RangeInclusive<Position> {
        self.start..=self.start | free_bits(self.depth)
    }

    pub fn contains(self, position: Position) -> bool {
        self.range().contains(&position)
    }
}

fn free_bits(depth: u32) -> Position {
    Position::MAX.checked_shr(depth).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_that_of_the_specifications_example() {
        let key = "1220e536c7f88d731f374dccb568aff6f56e838a19382e488039b1ca8ad2599e82fe";
        assert_eq!(position_of(&hex::decode(key).unwrap()), 0xd623250f3f660ab4c3a53d3c97b3f6a0);
    }

    #[test]
    fn an_area_and_the_one_beside_it_make_up_the_next_larger() {
        let position = 0b0110 << 124 | 5;
        assert_eq!(Area::around(position, 0), Area::WHOLE);
        assert_eq!(Area::around(position, 3).range(), 0b011 << 125..=(1 << 127) - 1);
        assert_eq!(Area::beside(position, 2).range(), 0b010 << 125..=(0b011 << 125) - 1);
        assert_eq!(Area::beside(position, 127).range(), position - 1..=position - 1);
    }
}
