//! Getting final blocks from peers that are further on, and giving them to those that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use warchain_common::error::require;
use warchain_common::{Digest, Error, Result};
use warchain_store::dag::cbor::Node;

use super::message::{Bundle, INLINE_ENTRIES, Message, Parcel};
use super::{Disk, Link, Replica};
use crate::chain::{Body, Certificate, Draft, Entries, Fork, Lineage, Sealed};

/// How many blocks are asked for at once.
const WINDOW: u64 = 32;
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// A validator that is one block behind is most likely about to decide it too.
const VOTERS_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct CatchUp {
    /// The link that is asked, the greatest height that it was asked for, and when it last helped.
    source: Option<(Link, u64, Instant)>,
    /// Its answers, which cannot be checked before their turn.
    waiting: BTreeMap<u64, (Sealed, Bundle)>,
    /// The next block's certificate, while its entries come.
    certified: Option<Certificate>,
    behind_since: Option<(u64, Instant)>,
    forks: BTreeSet<u64>,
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

impl<D: Disk> Replica<D> {
    pub(super) fn ask_for_blocks(&mut self) -> Result<()> {
        let (height, now) = (self.tip.height(), self.now.instant);
        if let Some((link, asked, helped)) = self.catch_up.source
            && (asked <= height || now > helped + ANSWER_TIME)
        {
            self.catch_up.give_up_on(link);
            self.peers.links.entry(link).and_modify(|peer| peer.is_doubted = asked > height);
        }
        // A doubted peer is asked again once there is no other.
        let claims = self.peers.links.iter().filter(|(_, peer)| peer.height() > Some(height));
        let is_member = |key: &_| self.tip.validators().place_of(key).is_some();
        let best = claims.max_by_key(|(link, peer)| {
            let is_source = self.catch_up.source.is_some_and(|source| source.0 == **link);
            (!peer.is_doubted, peer.key.as_ref().is_some_and(is_member), is_source, peer.height())
        });
        let Some((link, claimed)) = best.and_then(|(link, peer)| Some((*link, peer.height()?))) else {
            return Ok(());
        };
        self.catch_up.behind_since.take_if(|(at, _)| *at != height);
        let (_, since) = *self.catch_up.behind_since.get_or_insert((height, now));
        if self.voter.is_voting() && claimed == height + 1 && now < since + VOTERS_DELAY {
            return Ok(());
        }
        if let Some((other, ..)) = self.catch_up.source.filter(|source| source.0 != link) {
            self.catch_up.give_up_on(other);
        }
        let (_, asked, _) = self.catch_up.source.get_or_insert((link, height, now));
        while *asked < claimed.min(height + WINDOW) {
            *asked += 1;
            self.peers.send(link, &Message::WantBlock(*asked))?;
        }
        Ok(())
    }

    /// A block that is damaged here goes unanswered, and the peer asks another.
    pub(super) fn give_block(&mut self, link: Link, height: u64) -> Result<()> {
        require(
            (1..=self.tip.height()).contains(&height),
            "the peer asks for a block that was never claimed",
        )?;
        let read = || -> Result<_> {
            let Some(block) = self.sealed_at(height)? else { return Ok(None) };
            let bundle = Bundle::new(&Draft::read(&self.disk, &block.header)?, |submission| {
                let small = submission.batch().filter(|_| submission.entry_count() <= INLINE_ENTRIES);
                let entries = small.map(|batch| Entries::read(&self.disk, &batch.statement)).transpose()?;
                Ok(Parcel::new(submission, entries.as_ref(), INLINE_ENTRIES))
            })?;
            Ok(Some(Message::Block(block.into(), bundle)))
        };
        Error::if_available(read())?.flatten().map_or(Ok(()), |message| self.peers.send(link, &message))
    }

    pub(super) fn on_block(&mut self, link: Link, block: Sealed, bundle: Bundle) -> Result<()> {
        let height = block.header.height;
        if self.peers.links.get(&link).is_some_and(|peer| peer.forked_at == Some(height)) {
            return self.examine_fork(&block).and_then(|()| self.charge(link));
        }
        match self.catch_up.source {
            Some((source, asked, _))
                if source == link && (self.tip.height() + 1..=asked).contains(&height) =>
            {
                self.catch_up.waiting.insert(height, (block, bundle));
                Ok(())
            }
            _ => self.charge(link),
        }
    }

    /// Appends the blocks that have come, as far as their entries are here.
    pub(super) fn apply_blocks(&mut self) -> Result<()> {
        loop {
            let next = self.tip.height() + 1;
            self.catch_up.waiting.retain(|height, _| *height >= next);
            if let (Some((block, bundle)), Some((link, ..))) =
                (self.catch_up.waiting.remove(&next), self.catch_up.source)
            {
                let outcome = self.take_block(link, &block, &bundle);
                self.blame(link, outcome)?;
            }
            let certified = self.catch_up.certified.as_ref();
            let candidate = certified.and_then(|it| self.contest.candidates.get(&Digest::in_cid(&it.header)));
            let is_ready = candidate
                .is_some_and(|it| it.is_complete(&self.supply) && !it.has_future_capture(&self.supply));
            let Some(certificate) = self.catch_up.certified.take_if(|_| is_ready) else { return Ok(()) };
            self.commit(certificate)?;
            self.catch_up.source.iter_mut().for_each(|(.., helped)| *helped = self.now.instant);
        }
    }

    fn take_block(&mut self, link: Link, block: &Sealed, bundle: &Bundle) -> Result<()> {
        if block.header.parent != self.tip.head() && self.tip.height() > 0 {
            return self.suspect(link, self.tip.height());
        }
        block.check(&self.tip.chain().id(), self.tip.validators())?;
        let certificate = block.certificate()?;
        self.consider(Digest::in_cid(&certificate.header), bundle, Some(link)).inspect_err(|cause| {
            self.peers
                .notice(format!("a quorum signed block {}, which is refused: {cause}", block.header.height));
        })?;
        self.catch_up.certified = Some(certificate);
        Ok(())
    }

    /// Tells whether a peer's head contradicts the ledger.
    pub(super) fn look_for_fork(&mut self, link: Link, height: u64, head: Digest) -> Result<bool> {
        let own = match height {
            _ if height == self.tip.height() => Some(self.tip.head()),
            _ if height == 0 || height > self.tip.height() => None,
            _ => Error::if_available(self.sealed_at(height))?
                .flatten()
                .map(|it| it.header.cid())
                .transpose()?,
        };
        let differs = own.is_some_and(|own| Digest::in_cid(&own) != head);
        if differs { self.suspect(link, height).map(|()| true) } else { Ok(false) }
    }

    /// The link stays open, so that the peer can ask for this side's block too.
    fn suspect(&mut self, link: Link, height: u64) -> Result<()> {
        require(height > 0, "the peer's genesis block is not its chain's")?;
        self.catch_up.give_up_on(link);
        self.peers.links.entry(link).and_modify(|peer| peer.forked_at = Some(height));
        self.peers.send(link, &Message::WantBlock(height))
    }

    fn examine_fork(&mut self, other: &Sealed) -> Result<()> {
        let (chain, height) = (self.tip.chain(), other.header.height);
        let Some(own) = self.sealed_at(height)?.filter(|_| !self.catch_up.forks.contains(&height)) else {
            return Ok(());
        };
        let set =
            Lineage::read_validators(&self.disk, chain, Body::read(&self.disk, &own.header.body)?.lineage)?;
        let fork = Fork::between(&chain.id(), [(&own, &set), (other, &set)])?;
        let fork =
            fork.ok_or_else(|| Error::Unproven("the peer's block is not the head that it claims".into()))?;
        self.disk.keep_fork(other)?;
        self.catch_up.forks.insert(height);
        self.peers.notice(fork.to_string());
        Ok(())
    }

    pub(super) fn sealed_at(&self, height: u64) -> Result<Option<Sealed>> {
        self.disk
            .certificate_at(height)?
            .map(|certificate| Sealed::read(&self.disk, &certificate))
            .transpose()
    }
}
