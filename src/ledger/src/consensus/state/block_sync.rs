//! The state of fetching final blocks from a peer that is ahead.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use warchain_common::Digest;

use crate::chain::{QuorumCertificate, SignedHeader};
use crate::consensus::LinkId;
use crate::consensus::message::WireDraft;

#[derive(Default)]
pub(crate) struct BlockSync {
    /// The link in use, the greatest height requested from it, and when it last sent a block.
    pub source: Option<(LinkId, u64, Instant)>,
    /// Its answers. Each can be checked only after the block before it.
    pub waiting: BTreeMap<u64, (SignedHeader, WireDraft)>,
    /// The next block's certificate, while its entries come.
    pub certified: Option<QuorumCertificate>,
    pub behind_since: Option<(u64, Instant)>,
    pub forks: BTreeSet<u64>,
}

impl BlockSync {
    /// The next block's header, if it is known to be final.
    pub fn certified(&self) -> Option<Digest> {
        self.certified.as_ref().map(|certificate| Digest::in_cid(&certificate.header))
    }

    pub fn give_up_on(&mut self, link: LinkId) {
        if self.source.take_if(|source| source.0 == link).is_some() {
            self.waiting.clear();
        }
    }
}
