//! A later point to start from than the genesis block.

use warchain_common::{Code, Digest, Error, Result};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, Node};
use warchain_store::{Cid, typed_node};

use super::Testimony;
use crate::LedgerError::BadProof;
use crate::chain::{Body, Chain, Genesis, HASH, Handover, Lineage, Roll, Sealed};

/// A larger file is refused unread. A checkpoint holds every change of validators.
pub const MAX_CHECKPOINT_BYTES: usize = 8 << 20;

typed_node!(
    "checkpoint",
    1,
    /// A chain as it stood after one block.
    pub struct Checkpoint {
        /// The block whose CID is the chain's id.
        pub genesis: Genesis,
        /// The handovers before the block.
        pub lineage: Lineage,
        /// The block.
        pub block: Sealed,
        /// Its body.
        pub body: Body,
        /// Who belonged to the chain after it.
        pub roll: Roll,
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
        block: Sealed,
        history: Option<Digest>,
    ) -> Result<Self> {
        let ((kind, v), body) = (Default::default(), Body::read(source, &block.header.body)?);
        let (lineage, roll) = (Lineage::read(source, body.lineage)?, Roll::read(source, &body.roll)?);
        Ok(Self { kind, v, genesis: Genesis::read(source, chain)?, lineage, block, body, roll, history })
    }

    /// The bytes of a checkpoint file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = cbor::encode(self)?;
        BadProof
            .unless(bytes.len() <= MAX_CHECKPOINT_BYTES, "the checkpoint would be over the limit of 8 MiB")?;
        Ok(bytes)
    }

    /// Reads a checkpoint file, and checks all in it that is signed.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        BadProof.unless(
            bytes.len() <= MAX_CHECKPOINT_BYTES,
            "the file is not a checkpoint: it is over the limit of 8 MiB",
        )?;
        let read = || {
            let checkpoint: Self = cbor::decode_canonical(bytes)?;
            let Self { block, body, roll, .. } = &checkpoint;
            checkpoint.testimony()?;
            BadProof.unless(checkpoint.lineage.cid()? == body.lineage, "its lineage is not its block's")?;
            let fits =
                *body.to_block(HASH)?.cid() == block.header.body && *roll.to_block(HASH)?.cid() == body.roll;
            BadProof.unless(fits, "its roll is not its block's").map(|()| checkpoint)
        };
        read().map_err(|cause: Error| {
            BadProof.because(format!(
                "the file is damaged, or is not a checkpoint of version {}: {cause}",
                Self::VERSION
            ))
        })
    }

    /// The chain's id.
    pub fn chain(&self) -> Result<Cid> {
        Ok(Chain::new(self.genesis.clone())?.id())
    }

    /// The height of its block.
    pub fn height(&self) -> u64 {
        self.block.header.height
    }

    /// Its final blocks.
    pub fn testimony(&self) -> Result<Testimony> {
        Testimony::new(Chain::new(self.genesis.clone())?, self.lineage.clone(), vec![self.block.clone()])
    }

    /// Checks that `block`, which came with `lineage`, is signed by the validators that this
    /// checkpoint knows for its height, or by their heirs.
    pub fn check_block(&self, lineage: &Lineage, block: &Sealed) -> Result<()> {
        let (chain, lineage) = (Chain::new(self.genesis.clone())?, self.continued_by(lineage)?);
        let is_of_set =
            block.header.validators == lineage.validators_at(&chain, block.header.height).hash()?;
        BadProof.unless(is_of_set, "the block is signed by validators who had retired by its height")
    }

    /// All handovers up to its height, and then those of `later` that come after.
    pub(super) fn continued_by(&self, later: &Lineage) -> Result<Lineage> {
        let (mut all, header) = (self.lineage.0.clone(), &self.block.header);
        if header.next != header.validators {
            all.push(Handover { block: self.block.clone(), validators: self.roll.validators()? });
        }
        let (before, after): (Vec<_>, Vec<_>) =
            later.0.iter().cloned().partition(|it| it.block.header.height <= self.height());
        let is_known = |it: &Handover| all.iter().any(|known| known.block.header == it.block.header);
        BadProof.unless(
            before.iter().all(is_known),
            "the proof has a change of validators that the checkpoint lacks",
        )?;
        Ok(Lineage([all, after].concat()))
    }
}
