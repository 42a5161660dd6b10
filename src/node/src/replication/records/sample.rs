//! Choosing the blocks that an audit asks for.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use warchain_store::Cid;

/// Each draw takes this many, so a holder that lacks 5% passes with a chance of 0.95¹²⁸, or 0.14%.
const DRAW: usize = 128;
pub const MAX_SAMPLE: usize = 2 * DRAW;

/// Samples twice: by count, and by size, since a few large blocks may be most of the bytes. A block's rank follows
/// from its CID and a secret, so a block that is offered twice has no second chance.
pub struct Sampler<S> {
    secret: S,
    by_count: BTreeSet<(u64, Cid)>,
    by_size: BTreeSet<(u64, Cid)>,
}

impl<S: BuildHasher> Sampler<S> {
    pub fn new(secret: S) -> Self {
        Self { secret, by_count: BTreeSet::new(), by_size: BTreeSet::new() }
    }

    pub fn offer(&mut self, cid: &Cid) {
        keep_least(&mut self.by_count, self.secret.hash_one((false, cid)), cid);
    }

    /// Weighted sampling: each rank is exponential with the size as its rate, and the lowest ranks win.
    pub fn offer_sized(&mut self, cid: &Cid, bytes: u64) {
        let uniform = ((self.secret.hash_one((true, cid)) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        // The bits of a float that is not negative sort as it does.
        keep_least(&mut self.by_size, (uniform.ln().abs() / bytes.max(1) as f64).to_bits(), cid);
    }

    pub fn finish(self) -> Vec<Cid> {
        BTreeSet::from_iter(self.by_count.into_iter().chain(self.by_size).map(|(_, cid)| cid))
            .into_iter()
            .collect()
    }
}

fn keep_least(drawn: &mut BTreeSet<(u64, Cid)>, lot: u64, cid: &Cid) {
    let may_stay = drawn.len() < DRAW || drawn.last().is_some_and(|(worst, _)| lot < *worst);
    if may_stay && drawn.insert((lot, *cid)) && drawn.len() > DRAW {
        drawn.pop_last();
    }
}
