//! The changes of the validator set, by which trust passes from the first validators to later ones.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Code, Result};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Cid, typed_node};

use super::{Chain, HASH, SignedHeader, ValidatorSet};
use crate::LedgerError::BrokenRule;

/// A longer history is refused, so that a hostile one cannot take long to read.
const MAX_CHANGES: usize = 10_000;

/// The last block of one set of validators, which names the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidatorChange {
    pub block: SignedHeader,
    pub validators: ValidatorSet,
}

typed_node!(
    "handover",
    1,
    struct ChangeNode {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        previous: Option<Cid>,
        /// A [`SignedHeader`] in dag-cbor. It is kept as bytes, so that copying this node does not copy the whole chain.
        block: ByteBuf,
        validators: ValidatorSet,
    }
);

impl ValidatorChange {
    pub(super) fn to_block(&self, previous: Option<Cid>) -> Result<Block> {
        let ((kind, v), block) = (Default::default(), cbor::encode(&self.block)?.into());
        Ok(ChangeNode { kind, v, previous, block, validators: self.validators.clone() }.to_block(HASH)?)
    }
}

/// A chain's validator changes, earliest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidatorHistory(pub Vec<ValidatorChange>);

impl ValidatorHistory {
    /// Reads the validator changes up to `last`, without checking them.
    pub fn read(source: &impl BlockSource, mut last: Option<Cid>) -> Result<Self> {
        let mut changes = Vec::new();
        while let Some(cid) = last {
            BrokenRule
                .unless(changes.len() < MAX_CHANGES, "the validators changed more than 10,000 times")?;
            let ChangeNode { previous, block, validators, .. } = ChangeNode::read(source, &cid)?;
            changes.push(ValidatorChange { block: cbor::decode_canonical(&block)?, validators });
            last = previous;
        }
        changes.reverse();
        Ok(Self(changes))
    }

    /// The validators after the change `last`, in a history that was checked before.
    pub fn read_validators(
        source: &impl BlockSource,
        chain: &Chain,
        last: Option<Cid>,
    ) -> Result<ValidatorSet> {
        let node = last.map(|cid| ChangeNode::read(source, &cid)).transpose()?;
        Ok(node.map_or_else(|| chain.genesis().validators.clone(), |node| node.validators))
    }

    /// The CID of the last validator change's node, as a [`BlockBody`](super::BlockBody) names it.
    pub fn cid(&self) -> Result<Option<Cid>> {
        self.0.iter().try_fold(None, |previous, change| Ok(Some(*change.to_block(previous)?.cid())))
    }

    /// Checks that each set named the next, from the genesis block on.
    pub fn check(&self, chain: &Chain) -> Result<()> {
        let (mut set, mut height) = (&chain.genesis().validators, 0);
        for ValidatorChange { block, validators } in &self.0 {
            BrokenRule.unless(block.header.height > height, "the changes of validators are out of order")?;
            block.check(&chain.id(), set)?;
            let is_named = block.header.next == validators.hash()? && validators != set;
            BrokenRule.unless(is_named, "a change of validators is not the one that was voted")?;
            (set, height) = (validators, block.header.height);
        }
        Ok(())
    }

    /// Who votes at `height`, according to this history.
    pub fn validators_at<'a>(&'a self, chain: &'a Chain, height: u64) -> &'a ValidatorSet {
        let last = self.0.iter().rfind(|change| change.block.header.height < height);
        last.map_or(&chain.genesis().validators, |change| &change.validators)
    }
}
