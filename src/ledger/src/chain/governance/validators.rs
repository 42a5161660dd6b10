//! Who votes on a block, and with what weight.

use std::collections::HashSet;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Error, Result};
use warchain_formats::keys::PublicKey;
use warchain_store::dag::cbor;

use crate::LedgerError::BrokenRule;

/// Far enough below `u64::MAX` that no threshold overflows.
const MAX_TOTAL_STAKE: u128 = 1 << 48;
const MAX_VALIDATORS: usize = 128;

/// An institution that votes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Validator {
    /// Its key.
    pub key: PublicKey,
    /// The weight of its vote.
    pub stake: u64,
    /// What it is called; may be empty.
    pub name: String,
}

impl Validator {
    pub fn new(key: PublicKey, stake: u64, name: &str) -> Self {
        Self { key, stake, name: name.to_owned() }
    }
}

/// A valid set. Votes name validators by their index in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Validator>")]
pub struct ValidatorSet(Vec<Validator>);

impl TryFrom<Vec<Validator>> for ValidatorSet {
    type Error = Error;

    fn try_from(validators: Vec<Validator>) -> Result<Self> {
        BrokenRule
            .unless((1..=MAX_VALIDATORS).contains(&validators.len()), "a chain needs 1 to 128 validators")?;
        let mut keys = HashSet::new();
        BrokenRule.unless(validators.iter().all(|it| keys.insert(it.key)), "a validator is listed twice")?;
        BrokenRule.unless(validators.iter().all(|it| it.stake > 0), "a validator has no stake")?;
        let total: u128 = validators.iter().map(|it| u128::from(it.stake)).sum();
        BrokenRule.unless(total <= MAX_TOTAL_STAKE, "the stakes add up to more than 2^48")?;
        Ok(Self(validators))
    }
}

impl Deref for ValidatorSet {
    type Target = [Validator];

    fn deref(&self) -> &[Validator] {
        &self.0
    }
}

impl ValidatorSet {
    /// The hash by which headers name the set.
    pub fn hash(&self) -> Result<Digest> {
        Ok(Digest::of(&cbor::encode(self)?))
    }

    pub fn total_stake(&self) -> u64 {
        self.stake_of(|_| true)
    }

    pub fn stake_of(&self, counts: impl Fn(&PublicKey) -> bool) -> u64 {
        self.iter().filter(|it| counts(&it.key)).map(|it| it.stake).sum()
    }

    /// The least stake that is more than two thirds of all.
    pub fn quorum(&self) -> u64 {
        2 * self.total_stake() / 3 + 1
    }

    /// Whether those for whose key `counts` holds have more than two thirds of the stake.
    pub fn have_quorum(&self, counts: impl Fn(&PublicKey) -> bool) -> bool {
        self.stake_of(counts) >= self.quorum()
    }

    pub fn index_of(&self, key: &PublicKey) -> Option<u16> {
        self.iter().position(|it| it.key == *key).map(|index| index as u16)
    }
}
