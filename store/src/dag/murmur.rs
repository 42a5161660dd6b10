//! The hash that places a name in a sharded directory.

const MULTIPLIERS: [u64; 2] = [0x87c3_7b91_1142_53d5, 0x4cf5_ad43_2745_937f];

/// The first half of MurmurHash3 x64 128 with seed 0.
pub(crate) fn murmur3_x64_64(data: &[u8]) -> u64 {
    let (mut low, mut high) = (0u64, 0u64);
    let (rounds, tail) = data.as_chunks::<16>();
    for round in rounds {
        let (first, second) = scramble(*round);
        low = (low ^ first).rotate_left(27).wrapping_add(high).wrapping_mul(5).wrapping_add(0x52dc_e729);
        high = (high ^ second).rotate_left(31).wrapping_add(low).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let mut padded = [0; 16];
    padded[..tail.len()].copy_from_slice(tail);
    let ((first, second), length) = (scramble(padded), data.len() as u64);
    let high = high ^ second ^ length;
    let low = (low ^ first ^ length).wrapping_add(high);
    avalanche(low).wrapping_add(avalanche(high.wrapping_add(low)))
}

fn scramble(bytes: [u8; 16]) -> (u64, u64) {
    let (words, [a, b]) = (u128::from_le_bytes(bytes), MULTIPLIERS);
    (
        (words as u64).wrapping_mul(a).rotate_left(31).wrapping_mul(b),
        ((words >> 64) as u64).wrapping_mul(b).rotate_left(33).wrapping_mul(a),
    )
}

fn avalanche(word: u64) -> u64 {
    let fold = |word: u64| word ^ (word >> 33);
    fold(fold(fold(word).wrapping_mul(0xff51_afd7_ed55_8ccd)).wrapping_mul(0xc4ce_b9fe_1a85_ec53))
}
