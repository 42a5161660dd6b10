//! Comparing two sources' blocks of one chain, to find a fork.

use warchain_common::{Code, Result};
use warchain_store::Cid;

use crate::LedgerError::{DifferentChains, Forked};
use crate::chain::{Chain, Fork, SignedHeader, ValidatorHistory, ValidatorSet};

/// Blocks that are shown to be final on a chain.
#[derive(Clone, Debug)]
pub struct FinalBlocks {
    chain: Chain,
    set_changes: ValidatorHistory,
    blocks: Vec<SignedHeader>,
}

impl FinalBlocks {
    /// Checks `set_changes`, and each block against it.
    pub fn new(chain: Chain, set_changes: ValidatorHistory, blocks: Vec<SignedHeader>) -> Result<Self> {
        set_changes.check(&chain)?;
        for block in &blocks {
            block.check(&chain.id(), set_changes.validators_at(&chain, block.header.height))?;
        }
        Ok(Self { chain, set_changes, blocks })
    }

    pub fn chain(&self) -> Cid {
        self.chain.id()
    }

    /// Each block with its validators, the validator changes first.
    pub fn blocks(&self) -> impl Iterator<Item = (&SignedHeader, &ValidatorSet)> {
        let blocks = self.set_changes.0.iter().map(|change| &change.block).chain(&self.blocks);
        blocks.map(|block| (block, self.set_changes.validators_at(&self.chain, block.header.height)))
    }

    /// Fails, naming who signed both, if the two have different blocks at one height. Otherwise
    /// tells at how many heights both have a block.
    pub fn compare(&self, other: &Self) -> Result<u64> {
        if self.chain() != other.chain() {
            return Err(DifferentChains.because(format!(
                "{} and {} are different chains",
                self.chain(),
                other.chain()
            )));
        }
        let mut shared = 0;
        for own in self.blocks() {
            for others in other.blocks().filter(|it| it.0.header.height == own.0.header.height) {
                if let Some(fork) = Fork::between(&self.chain(), [own, others])? {
                    return Err(Forked.because(fork));
                }
                shared += 1;
            }
        }
        Ok(shared)
    }
}
