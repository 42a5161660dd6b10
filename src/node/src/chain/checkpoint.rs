//! Making checkpoints, starting proofs from them, and looking for forks.

use serde::{Deserialize, Serialize};
use warchain_common::error::require;
use warchain_common::{Digest, Error, Result, Time, text};
use warchain_formats::merkle;
use warchain_ledger::chain::HASH;
use warchain_ledger::proof::{Checkpoint, Proof, Testimony};
use warchain_store::{Block, Cid, Codec};

use crate::Node;
use crate::repository::{BULLETINS, Repository};

/// What a checkpoint stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marked {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// The height of its block.
    pub height: u64,
    /// That block's header.
    #[serde(with = "text")]
    pub head: Cid,
    /// Its time.
    pub time: Time,
    /// The root over all headers up to it, which is the same on every honest node.
    pub history: Option<Digest>,
}

impl Marked {
    /// Sums up a checkpoint.
    pub fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let (header, history) = (&checkpoint.block.header, checkpoint.history);
        Ok(Self {
            chain: checkpoint.chain()?,
            height: header.height,
            head: header.cid()?,
            time: header.time,
            history,
        })
    }
}

/// A comparison that found no fork. One that finds one is an [`Error`] whose answer is no.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    /// The chain's id.
    #[serde(with = "text")]
    pub chain: Cid,
    /// How many blocks both sides have at one height. With none, nothing is shown.
    pub compared: u64,
}

impl Agreement {
    /// Holds two proofs or checkpoints against each other.
    pub fn between(one: &Testimony, other: &Testimony) -> Result<Self> {
        Ok(Self { chain: one.chain(), compared: one.compare(other)? })
    }
}

impl Node {
    /// A checkpoint of this repository's chain at `height`, or at its last block.
    pub fn checkpoint(&self, height: Option<u64>) -> Result<Checkpoint> {
        let repository = self.reading_ledger()?;
        let (chain, ledger) = (repository.require_home_chain()?, repository.ledger());
        let last = ledger.indexed_height(&chain)?;
        let height = height.unwrap_or(last);
        let missing = || Error::NotFound(format!("there is no block {height}: the ledger has {last}"));
        let (_, certificate) = ledger.block_at(&chain, height)?.ok_or_else(missing)?;
        let history = Some(merkle::root(&repository.history(&chain, height)?));
        Checkpoint::read(
            &repository.store,
            &chain,
            warchain_ledger::chain::Sealed::read(&repository.store, &certificate)?,
            history,
        )
    }

    /// A proof that starts from `checkpoint`. This needs the ledger up to there.
    pub fn prove_from(&self, capture: &Cid, checkpoint: &Checkpoint) -> Result<Proof> {
        let chain = checkpoint.chain()?;
        let proof = self.prove_on(capture, Some(chain))?;
        let history = self.reading_ledger()?.history(&chain, checkpoint.height())?;
        require(
            checkpoint.history == Some(merkle::root(&history)),
            "the checkpoint's history is not this ledger's",
        )?;
        Ok(proof.anchored(&history))
    }

    /// Holds a proof or a checkpoint against the ledger.
    pub fn compare_with_ledger(&self, testimony: &Testimony) -> Result<Agreement> {
        let (repository, chain, mut compared) = (self.reading_ledger()?, testimony.chain(), 0);
        if !repository.trust(None)?.contains(&chain) {
            return Err(Error::Refused(format!(
                "this repository has not joined the chain {chain}, so it has no ledger to compare with"
            )));
        }
        for (block, set) in testimony.blocks() {
            repository.require_no_fork(&chain, block, set)?;
            compared += u64::from(repository.ledger().block_at(&chain, block.header.height)?.is_some());
        }
        Ok(Agreement { chain, compared })
    }
}

impl Repository {
    /// The latest state of `chain` that is known here, from its ledger or from a peer.
    pub(crate) fn bulletin(&self, chain: &Cid) -> Result<Option<Checkpoint>> {
        let own = self
            .last_block(chain)?
            .map(|block| Checkpoint::read(&self.store, chain, block, None))
            .transpose()?;
        let told = self.store.roots().get(BULLETINS, &chain.to_string())?;
        let told = told.map(|cid| Checkpoint::from_bytes(self.store.get(&cid)?.data())).transpose()?;
        Ok(told.into_iter().chain(own).max_by_key(Checkpoint::height))
    }

    /// Keeps a peer's checkpoint, if it is valid and goes on from what is known of its chain.
    pub(crate) fn take_bulletin(&self, bytes: &[u8]) -> Result<()> {
        let told = Checkpoint::from_bytes(bytes)?;
        let chain = told.chain()?;
        if let Some(known) = self.bulletin(&chain)? {
            known.testimony()?.compare(&told.testimony()?)?;
            if told.height() <= known.height() {
                return Ok(());
            }
            known.check_block(&told.lineage, &told.block)?;
        }
        let block = Block::new(Codec::Raw, HASH, bytes.to_vec())?;
        let _held = self.store.put([&block])?;
        Ok(self.store.roots().set(BULLETINS, &chain.to_string(), block.cid())?)
    }

    /// A leaf for each header up to `height`.
    fn history(&self, chain: &Cid, height: u64) -> Result<Vec<Digest>> {
        let missing = || Error::NotFound(format!("the ledger of {chain} is not here up to height {height}"));
        let leaf = |at| {
            Ok(merkle::leaf(&Digest::in_cid(&self.ledger().block_at(chain, at)?.ok_or_else(missing)?.0).0))
        };
        (1..=height).map(leaf).collect()
    }
}
