//! A block written as copies from another block, its base, and the bytes between them.
//!
//! A delta is not compressed on its own. It goes into a frame like any block, so its new text gains from its
//! neighbours and from the site's dictionary.

use unsigned_varint::decode;

use crate::block::MAX_FOREIGN_BLOCK_BYTES;
use crate::dag::car::push_length;

/// Shorter matches are left to zstd.
const WINDOW_BYTES: usize = 32;
const BASE_STEP_BYTES: usize = 16;
/// After this many places without a match, the search takes longer steps.
const MISSES_PER_STEP: usize = 1024;

/// The delta that makes `target` from `base`, unless it would be longer than `max_bytes`.
pub(crate) fn encode(base: &[u8], target: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let (windows, mut delta) = (Windows::of(base), Vec::new());
    push_length(&mut delta, target.len());
    let (mut written, mut at) = (0, 0);
    while let Some(window) = target.get(at..).and_then(<[u8]>::first_chunk) {
        let Some(found) = windows.find(window) else {
            // An odd step still meets the windows of the base, which start at even places.
            at += 1 + (at - written) / MISSES_PER_STEP * 2;
            continue;
        };
        let before = target[written..at].iter().rev().zip(base[..found].iter().rev());
        let before = before.take_while(|(a, b)| a == b).count();
        let length = before + common_prefix(&target[at..], &base[found..]);
        push_step(&mut delta, &target[written..at - before], found - before, length);
        written = at - before + length;
        at = written;
    }
    if written < target.len() {
        push_step(&mut delta, &target[written..], 0, 0);
    }
    (delta.len() <= max_bytes).then_some(delta)
}

/// The size of the block that `delta` makes.
pub(crate) fn target_bytes(delta: &[u8]) -> Option<usize> {
    decode::usize(delta).ok().map(|(size, _)| size).filter(|size| *size <= MAX_FOREIGN_BLOCK_BYTES)
}

/// `None` if the delta is malformed.
pub(crate) fn apply(base: &[u8], delta: &[u8]) -> Option<Vec<u8>> {
    let (size, mut steps) = (target_bytes(delta)?, decode::usize(delta).ok()?.1);
    let mut target = Vec::with_capacity(size);
    while !steps.is_empty() && target.len() < size {
        let (inserted, rest) = decode::usize(steps).ok().and_then(|(it, rest)| rest.split_at_checked(it))?;
        let (offset, rest) = decode::usize(rest).ok()?;
        let (length, rest) = decode::usize(rest).ok()?;
        target.extend_from_slice(inserted);
        target.extend_from_slice(base.get(offset..)?.get(..length)?);
        steps = rest;
    }
    (target.len() == size).then_some(target)
}

fn push_step(delta: &mut Vec<u8>, inserted: &[u8], offset: usize, length: usize) {
    push_length(delta, inserted.len());
    delta.extend_from_slice(inserted);
    push_length(delta, offset);
    push_length(delta, length);
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let chunks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    let whole = 16 * chunks.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

/// A hash table of places in the base. A collision only loses a match.
struct Windows<'a> {
    base: &'a [u8],
    places: Vec<u32>,
}

impl<'a> Windows<'a> {
    fn of(base: &'a [u8]) -> Self {
        let mut windows =
            Self { base, places: vec![0; (2 * base.len() / BASE_STEP_BYTES).next_power_of_two()] };
        for place in (0..base.len()).step_by(BASE_STEP_BYTES).rev() {
            if let Some(slot) = base[place..].first_chunk().map(|window| windows.slot(window)) {
                windows.places[slot] = place as u32;
            }
        }
        windows
    }

    fn find(&self, window: &[u8; WINDOW_BYTES]) -> Option<usize> {
        let place = self.places[self.slot(window)] as usize;
        (self.base[place..].first_chunk() == Some(window)).then_some(place)
    }

    fn slot(&self, window: &[u8; WINDOW_BYTES]) -> usize {
        let words = window.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let mixed = words.fold(0u64, |mixed, word| mixed.rotate_left(23).wrapping_add(word));
        ((mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize & (self.places.len() - 1)
    }
}
