//! The block that starts a chain, and whose CID is the chain's id.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::HASH;
use crate::error::require;
use crate::keys::PublicKey;
use crate::store::dag::BlockSource;
use crate::store::dag::cbor::{self, Node};
use crate::store::{Cid, typed_node};
use crate::{Digest, Result, Time};

/// Far enough below `u64::MAX` that no threshold overflows.
const MAX_TOTAL_STAKE: u128 = 1 << 48;
const MAX_VALIDATORS: usize = 1024;

/// An institution that votes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validator {
    /// Its key.
    pub key: PublicKey,
    /// The weight of its vote.
    pub stake: u64,
    /// What it is called; may be empty.
    pub name: String,
}

/// Someone who may submit batches without being a validator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Crawler {
    /// Its key.
    pub key: PublicKey,
    /// What it is called; may be empty.
    pub name: String,
}

typed_node!(
    "genesis",
    1,
    /// Who takes part at the start.
    #[non_exhaustive]
    pub struct Genesis {
        /// When the chain began.
        pub time: Time,
        /// The validators. Votes name them by their place here.
        pub validators: Vec<Validator>,
        /// The other admitted crawlers.
        pub crawlers: Vec<Crawler>,
    }
);

impl Genesis {
    /// A chain of one validator.
    pub fn alone(key: PublicKey, time: Time) -> Self {
        let (kind, v) = Default::default();
        Self {
            kind,
            v,
            time,
            validators: vec![Validator { key, stake: 1, name: String::new() }],
            crawlers: Vec::new(),
        }
    }
}

/// A valid genesis block with its id.
#[derive(Clone, Debug)]
pub struct Chain {
    id: Cid,
    genesis: Genesis,
}

impl Chain {
    /// Checks `genesis` and names it.
    pub fn new(genesis: Genesis) -> Result<Self> {
        let validators = &genesis.validators;
        require((1..=MAX_VALIDATORS).contains(&validators.len()), "a chain needs 1 to 1,024 validators")?;
        let mut keys = HashSet::new();
        require(
            validators.iter().all(|validator| keys.insert(validator.key)),
            "a validator is listed twice",
        )?;
        require(validators.iter().all(|validator| validator.stake > 0), "a validator has no stake")?;
        let total: u128 = validators.iter().map(|validator| u128::from(validator.stake)).sum();
        require(total <= MAX_TOTAL_STAKE, "the stakes add up to more than 2^48")?;
        Ok(Self { id: *genesis.to_block(HASH)?.cid(), genesis })
    }

    /// Reads the chain whose id is `id`.
    pub fn read(source: &impl BlockSource, id: &Cid) -> Result<Self> {
        let chain = Self::new(Genesis::read(source, id)?)?;
        require(chain.id == *id, "the genesis block is not in canonical form")?;
        Ok(chain)
    }

    /// The CID of the genesis block.
    pub fn id(&self) -> Cid {
        self.id
    }

    /// The genesis block.
    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }

    /// The validators, in the order that votes refer to.
    pub fn validators(&self) -> &[Validator] {
        &self.genesis.validators
    }

    /// The stake of all validators.
    pub fn total_stake(&self) -> u64 {
        self.validators().iter().map(|validator| validator.stake).sum()
    }

    /// The hash by which headers name the validators.
    pub fn validators_hash(&self) -> Result<Digest> {
        Ok(Digest::of(&cbor::encode(self.validators())?))
    }

    /// The name under which `key` may submit batches, if it may.
    pub fn crawler_name(&self, key: &PublicKey) -> Option<&str> {
        let validators = self.validators().iter().map(|validator| (&validator.key, &validator.name));
        let crawlers = self.genesis.crawlers.iter().map(|crawler| (&crawler.key, &crawler.name));
        validators.chain(crawlers).find(|(admitted, _)| *admitted == key).map(|(_, name)| name.as_str())
    }
}
