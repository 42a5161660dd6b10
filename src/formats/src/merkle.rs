//! The Merkle trees of RFC 6962, over SHA-256.

use warchain_common::Digest;
use warchain_common::digest::Hasher;

/// The hash of a leaf. The prefixes keep a leaf from passing as an inner node.
pub fn leaf(data: &[u8]) -> Digest {
    prefixed(0, &[data])
}

fn node(left: &Digest, right: &Digest) -> Digest {
    prefixed(1, &[&left.0, &right.0])
}

fn prefixed(prefix: u8, parts: &[&[u8]]) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update(&[prefix]);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finish()
}

/// An unpaired last node moves up as it is, which equals the RFC's split at a power of two.
fn parents(level: &[Digest]) -> Vec<Digest> {
    level.chunks(2).map(|pair| pair.get(1).map_or(pair[0], |right| node(&pair[0], right))).collect()
}

pub fn root(leaves: &[Digest]) -> Digest {
    match leaves {
        [] => Digest::of(b""),
        [only] => *only,
        level => root(&parents(level)),
    }
}

/// The siblings that lead from leaf `index` to the root, lowest first.
pub fn path(leaves: &[Digest], mut index: usize) -> Vec<Digest> {
    let (mut level, mut path) = (leaves.to_vec(), Vec::new());
    while level.len() > 1 {
        path.extend(level.get(index ^ 1));
        level = parents(&level);
        index /= 2;
    }
    path
}

/// The root that `path` leads to from `leaf`, as leaf `index` of `size`. `None` if the index is
/// out of range or the path is not of exactly the right length.
pub fn root_from_path(leaf: Digest, mut index: u64, mut size: u64, path: &[Digest]) -> Option<Digest> {
    if index >= size {
        return None;
    }
    let (mut hash, mut siblings) = (leaf, path.iter());
    while size > 1 {
        if index % 2 == 1 {
            hash = node(siblings.next()?, &hash);
        } else if index + 1 < size {
            hash = node(&hash, siblings.next()?);
        }
        index /= 2;
        size = size.div_ceil(2);
    }
    siblings.next().is_none().then_some(hash)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn leaves(count: usize) -> Vec<Digest> {
        (0..count).map(|number| leaf(&number.to_be_bytes())).collect()
    }

    /// The definitions of RFC 6962 section 2.1, as slow as they read.
    fn reference(leaves: &[Digest], index: usize) -> (Digest, Vec<Digest>) {
        if leaves.len() == 1 {
            return (leaves[0], Vec::new());
        }
        let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
        let (left_root, left_path) = reference(left, index.min(left.len() - 1));
        let (right_root, right_path) = reference(right, index.saturating_sub(left.len()));
        let path =
            if index < left.len() { [left_path, vec![right_root]] } else { [right_path, vec![left_root]] };
        (Digest::of(&[&[1][..], &left_root.0, &right_root.0].concat()), path.concat())
    }

    #[test]
    fn every_small_tree_agrees_with_the_rfc() {
        assert_eq!(leaf(b"").to_string(), "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d");
        assert_eq!(root(&[]), Digest::of(b""));
        for size in 1..=33 {
            let leaves = leaves(size);
            for index in 0..size {
                let (expected_root, expected_path) = reference(&leaves, index);
                assert_eq!((root(&leaves), path(&leaves, index)), (expected_root, expected_path.clone()));
                assert_eq!(
                    root_from_path(leaves[index], index as u64, size as u64, &expected_path),
                    Some(expected_root)
                );
            }
        }
    }

    proptest! {
        #![proptest_config(warchain_common::seeded!(200))]

        #[test]
        fn an_altered_path_fails(size in 2..200usize, index: prop::sample::Index, at: prop::sample::Index, bit in 0..256usize) {
            let (leaves, index) = (leaves(size), index.index(size));
            let good = path(&leaves, index);
            let holds = |index: usize, path: &[Digest], leaf| root_from_path(leaf, index as u64, size as u64, path) == Some(root(&leaves));
            let mut flipped = good.clone();
            flipped[at.index(good.len())].0[bit / 8] ^= 1 << (bit % 8);

            prop_assert!(holds(index, &good, leaves[index]));
            prop_assert!(!holds(index, &flipped, leaves[index]));
            prop_assert!(!holds(index + 1, &good, leaves[index]));
            prop_assert!(!holds(index, &good[1..], leaves[index]));
            prop_assert!(!holds(index, &[&good[..], &good[..1]].concat(), leaves[index]));
            prop_assert!(!holds(index, &good, leaves[(index + 1) % size]));
        }
    }
}
