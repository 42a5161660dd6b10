//! Holding what two sources say of one chain against each other.

use warchain_common::{Code, Result};
use warchain_store::Cid;

use crate::LedgerError::{DifferentChains, Forked};
use crate::chain::{Chain, Fork, Lineage, Sealed, Validators};

/// Blocks that are shown to be final on a chain.
#[derive(Clone, Debug)]
pub struct Testimony {
    chain: Chain,
    lineage: Lineage,
    blocks: Vec<Sealed>,
}

impl Testimony {
    /// Checks `lineage`, and each block against it.
    pub fn new(chain: Chain, lineage: Lineage, blocks: Vec<Sealed>) -> Result<Self> {
        lineage.check(&chain)?;
        for block in &blocks {
            block.check(&chain.id(), lineage.validators_at(&chain, block.header.height))?;
        }
        Ok(Self { chain, lineage, blocks })
    }

    /// The chain's id.
    pub fn chain(&self) -> Cid {
        self.chain.id()
    }

    /// Each block with its validators, the handovers first.
    pub fn blocks(&self) -> impl Iterator<Item = (&Sealed, &Validators)> {
        let blocks = self.lineage.0.iter().map(|handover| &handover.block).chain(&self.blocks);
        blocks.map(|block| (block, self.lineage.validators_at(&self.chain, block.header.height)))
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
