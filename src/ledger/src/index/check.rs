//! Checking a stored chain against every rule, from its genesis block on.

use std::collections::HashSet;

use warchain_common::{Code, Digest, ErrorKind, Observer, Result};
use warchain_store::Cid;
use warchain_store::dag::cbor::TypedNode;

use super::LedgerIndex;
use crate::LedgerError::BrokenRule;
use crate::chain::{BlockDraft, Chain, Entries, Header, SignedHeader, Tip};

impl LedgerIndex<'_> {
    /// The last block of a chain whose root points at `end`: a certificate, or the genesis block.
    pub fn last_block(&self, chain: &Cid, end: &Cid) -> Result<Option<SignedHeader>> {
        (end != chain).then(|| SignedHeader::read(self.store, end)).transpose()
    }

    /// The blocks from `end` back to the first, each with the certificate that its successor names.
    pub fn blocks_back_from(
        &self,
        chain: &Cid,
        end: Cid,
    ) -> impl Iterator<Item = Result<SignedHeader>> + use<'_> {
        let parent = |block: &Result<SignedHeader>| {
            Some(SignedHeader::read(self.store, &block.as_ref().ok()?.header.certificate?))
        };
        std::iter::successors(self.last_block(chain, &end).transpose(), parent)
    }

    /// Builds every block up to `end` again, and returns the resulting tip.
    pub fn audit(&self, chain: &Cid, end: &Cid, observer: &dyn Observer) -> Result<Tip> {
        let last = self.last_block(chain, end)?;
        let headers = self
            .blocks_back_from(chain, *end)
            .map(|block| block?.header.cid())
            .collect::<Result<Vec<_>>>()?;
        let (mut tip, mut slots) =
            (Tip::read(self.store, Chain::read(self.store, chain)?, None)?, HashSet::new());
        for (height, cid) in (1..).zip(headers.iter().rev()) {
            observer.count("checking the ledger", height, headers.len() as u64);
            tip = self.audit_block(&tip, cid, &mut slots).map_err(|error| match error.kind() {
                Some(ErrorKind::Unproven) => {
                    error.reworded(|cause| format!("block {height} is invalid: {cause}"))
                }
                _ => error,
            })?;
        }
        last.map(|block| block.check(chain, tip.signers()).map(drop)).transpose()?;
        Ok(tip)
    }

    fn audit_block(&self, tip: &Tip, header: &Cid, slots: &mut HashSet<Digest>) -> Result<Tip> {
        let draft = BlockDraft::read(self.store, &Header::read(self.store, header)?)?;
        let step = tip.next(&draft)?;
        BrokenRule.unless(step.tip.head() == *header, "its header does not follow from its content")?;
        tip.check(&draft, |slot| Ok(slots.contains(&Digest::of(slot))))?;
        for statement in draft.submissions.iter().filter_map(|it| Some(&it.batch()?.statement)) {
            BlockDraft::admits(draft.time, Entries::read(self.store, statement)?.check(statement)?)?;
        }
        slots.extend(draft.submissions.iter().filter_map(|it| Some(Digest::of(&it.slot()?))));
        // These were just rebuilt in memory, so nothing has read the stored copies yet.
        step.blocks.iter().try_for_each(|block| self.store.get(block.cid()).map(drop))?;
        Ok(step.tip)
    }
}
