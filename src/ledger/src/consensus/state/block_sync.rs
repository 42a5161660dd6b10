//! The state of fetching final blocks from a peer that is ahead.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use warchain_common::Digest;

use crate::chain::{Certificate, Sealed};
use crate::consensus::Link;
use crate::consensus::message::Bundle;

#[derive(Default)]
pub(crate) struct CatchUp {
    /// The link that is asked, the greatest height that it was asked for, and when it last helped.
    pub source: Option<(Link, u64, Instant)>,
    /// Its answers, which cannot be checked before their turn.
    pub waiting: BTreeMap<u64, (Sealed, Bundle)>,
    /// The next block's certificate, while its entries come.
    pub certified: Option<Certificate>,
    pub behind_since: Option<(u64, Instant)>,
    pub forks: BTreeSet<u64>,
}

impl CatchUp {
    /// The next block's header, if it is known to be final.
    pub fn certified(&self) -> Option<Digest> {
        self.certified.as_ref().map(|certificate| Digest::in_cid(&certificate.header))
    }

    pub fn give_up_on(&mut self, link: Link) {
        if self.source.take_if(|source| source.0 == link).is_some() {
            self.waiting.clear();
        }
    }
}
