//! A later point to start from than the genesis block.

use warchain_common::{Code, Digest, Error, Result};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Cid, typed_node};

use super::FinalBlocks;
use crate::LedgerError::BadProof;
use crate::chain::{
    BlockBody, Chain, Genesis, HASH, Membership, SignedHeader, ValidatorChange, ValidatorHistory,
};

/// A larger file is refused unread. A checkpoint holds every change of validators.
pub const MAX_CHECKPOINT_BYTES: usize = 8 << 20;

typed_node!(
    "checkpoint",
    1,
    /// A chain as it stood after one block.
    pub struct Checkpoint {
        /// The block whose CID is the chain's id.
        pub genesis: Genesis,
        #[serde(rename = "lineage")]
        pub set_changes: ValidatorHistory,
        pub block: SignedHeader,
        pub body: BlockBody,
        #[serde(rename = "roll")]
        pub membership: Membership,
        /// The RFC 6962 root over the digests of all headers up to the block's. No validator signs
        /// this, so it is as good as the checkpoint's source.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub history: Option<Digest>,
    }
);

impl Checkpoint {
    pub fn read(
        source: &impl BlockSource,
        chain: &Cid,
        block: SignedHeader,
        history: Option<Digest>,
    ) -> Result<Self> {
        let ((kind, v), body) = (Default::default(), BlockBody::read(source, &block.header.body)?);
        let (set_changes, membership) =
            (ValidatorHistory::read(source, body.set_changes)?, Membership::read(source, &body.membership)?);
        let genesis = Genesis::read(source, chain)?;
        Ok(Self { kind, v, genesis, set_changes, block, body, membership, history })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = cbor::encode(self)?;
        BadProof
            .unless(bytes.len() <= MAX_CHECKPOINT_BYTES, "the checkpoint would be over the limit of 8 MiB")?;
        Ok(bytes)
    }

    /// Reads a checkpoint file, and checks all in it that is signed.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let fits = bytes.len() <= MAX_CHECKPOINT_BYTES;
        BadProof.unless(fits, "the file is not a checkpoint: it is over the limit of 8 MiB")?;
        let read = || {
            let checkpoint: Self = cbor::decode_canonical(bytes)?;
            let Self { block, body, membership, .. } = &checkpoint;
            checkpoint.final_blocks()?;
            let has_history = checkpoint.set_changes.cid()? == body.set_changes;
            BadProof.unless(has_history, "its validator history is not its block's")?;
            let fits = *body.to_block(HASH)?.cid() == block.header.body
                && *membership.to_block(HASH)?.cid() == body.membership;
            BadProof.unless(fits, "its membership is not its block's").map(|()| checkpoint)
        };
        read().map_err(|cause: Error| {
            BadProof.because(format!(
                "the file is damaged, or is not a checkpoint of version {}: {cause}",
                Self::VERSION
            ))
        })
    }

    pub fn chain(&self) -> Result<Cid> {
        Ok(Chain::new(self.genesis.clone())?.id())
    }

    pub fn height(&self) -> u64 {
        self.block.header.height
    }

    pub fn final_blocks(&self) -> Result<FinalBlocks> {
        let chain = Chain::new(self.genesis.clone())?;
        FinalBlocks::new(chain, self.set_changes.clone(), vec![self.block.clone()])
    }

    /// Checks that `block`, which came with `set_changes`, is signed by the validators that this checkpoint knows for
    /// its height, or by their successors.
    pub fn check_block(&self, set_changes: &ValidatorHistory, block: &SignedHeader) -> Result<()> {
        let (chain, set_changes) = (Chain::new(self.genesis.clone())?, self.continued_by(set_changes)?);
        let is_of_set =
            block.header.validators == set_changes.validators_at(&chain, block.header.height).hash()?;
        BadProof.unless(is_of_set, "the block is signed by validators who had retired by its height")
    }

    /// All validator changes up to its height, and then those of `later` that come after.
    pub(super) fn continued_by(&self, later: &ValidatorHistory) -> Result<ValidatorHistory> {
        let (mut all, header) = (self.set_changes.0.clone(), &self.block.header);
        if header.next != header.validators {
            let validators = self.membership.validators()?;
            all.push(ValidatorChange { block: self.block.clone(), validators });
        }
        let (before, after): (Vec<_>, Vec<_>) =
            later.0.iter().cloned().partition(|it| it.block.header.height <= self.height());
        let is_known = |it: &ValidatorChange| all.iter().any(|known| known.block.header == it.block.header);
        let are_known = before.iter().all(is_known);
        BadProof.unless(are_known, "the proof has a change of validators that the checkpoint lacks")?;
        Ok(ValidatorHistory([all, after].concat()))
    }
}
