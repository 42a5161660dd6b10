//! How trust passes from the first validators to later ones.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Result};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Block, Cid, typed_node};

use super::{Chain, HASH, Sealed, Validators};
use crate::LedgerError::BrokenRule;

/// A longer lineage is refused, so that a stranger's cannot take long to read.
const MAX_HANDOVERS: usize = 10_000;

/// The last block of one set of validators, which names the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    /// The block.
    pub block: Sealed,
    /// Who votes after it.
    pub validators: Validators,
}

typed_node!(
    "handover",
    1,
    struct Link {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<Cid>,
        /// A [`Sealed`] in dag-cbor. As bytes, its links do not draw in the whole chain.
        block: ByteBuf,
        validators: Validators,
    }
);

impl Handover {
    pub(super) fn to_block(&self, previous: Option<Cid>) -> Result<Block> {
        let ((kind, v), block) = (Default::default(), cbor::encode(&self.block)?.into());
        Ok(Link { kind, v, previous, block, validators: self.validators.clone() }.to_block(HASH)?)
    }
}

/// A chain's handovers, earliest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(pub Vec<Handover>);

impl Lineage {
    /// Reads the handovers up to `last`, without checking them.
    pub fn read(source: &impl BlockSource, mut last: Option<Cid>) -> Result<Self> {
        let mut handovers = Vec::new();
        while let Some(cid) = last {
            BrokenRule
                .unless(handovers.len() < MAX_HANDOVERS, "the validators changed more than 10,000 times")?;
            let Link { previous, block, validators, .. } = Link::read(source, &cid)?;
            handovers.push(Handover { block: cbor::decode_canonical(&block)?, validators });
            last = previous;
        }
        handovers.reverse();
        Ok(Self(handovers))
    }

    /// The validators that `last` hands over to, for a lineage that was checked before.
    pub fn read_validators(
        source: &impl BlockSource,
        chain: &Chain,
        last: Option<Cid>,
    ) -> Result<Validators> {
        let link = last.map(|cid| Link::read(source, &cid)).transpose()?;
        Ok(link.map_or_else(|| chain.genesis().validators.clone(), |link| link.validators))
    }

    /// The CID of the last handover's node, as a [`Body`](super::Body) names it.
    pub fn cid(&self) -> Result<Option<Cid>> {
        self.0.iter().try_fold(None, |previous, handover| Ok(Some(*handover.to_block(previous)?.cid())))
    }

    /// Checks that each set named the next, from the genesis block on.
    pub fn check(&self, chain: &Chain) -> Result<()> {
        let (mut set, mut height) = (&chain.genesis().validators, 0);
        for Handover { block, validators } in &self.0 {
            BrokenRule.unless(block.header.height > height, "the changes of validators are out of order")?;
            block.check(&chain.id(), set)?;
            let is_named = block.header.next == validators.hash()? && validators != set;
            BrokenRule.unless(is_named, "a change of validators is not the one that was voted")?;
            (set, height) = (validators, block.header.height);
        }
        Ok(())
    }

    /// Who votes at `height`, as far as this lineage knows.
    pub fn validators_at<'a>(&'a self, chain: &'a Chain, height: u64) -> &'a Validators {
        let last = self.0.iter().rfind(|handover| handover.block.header.height < height);
        last.map_or(&chain.genesis().validators, |handover| &handover.validators)
    }
}
