//! A validator's vote on a change to the roll.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_store::dag::cbor;
use warchain_store::{Cid, typed_node};

use crate::LedgerError::BrokenRule;

/// How long a ballot can be committed, and a motion stays open.
pub const BALLOT_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const DOMAIN: &[u8] = b"warchain ballot 1\0";

/// What validators can decide. An empty `name` leaves a member's as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Change {
    /// Admits a validator, or gives a member this stake and name.
    Validator { key: PublicKey, stake: u64, name: String },
    /// Admits a crawler, or renames one.
    Crawler { key: PublicKey, name: String },
    /// Sets a member's stake. With 0 it is only a crawler.
    Stake { key: PublicKey, stake: u64 },
    /// Ends a member's right to vote and to put. What it committed stands.
    Remove { key: PublicKey },
    /// Gives a member a new key.
    Rotate { key: PublicKey, to: PublicKey },
    /// Marks a present or former key as not to be trusted. A present key is also removed.
    Revoke { key: PublicKey },
}

impl Change {
    /// The key that it is about.
    pub fn key(&self) -> &PublicKey {
        let (Self::Validator { key, .. }
        | Self::Crawler { key, .. }
        | Self::Stake { key, .. }
        | Self::Remove { key }
        | Self::Rotate { key, .. }
        | Self::Revoke { key }) = self;
        key
    }
}

/// The arguments of `warchain chain vote`.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = |name: &str| if name.is_empty() { String::new() } else { format!(":{name}") };
        match self {
            Self::Validator { key, stake, name } => {
                write!(formatter, "validator {key}:{stake}{}", named(name))
            }
            Self::Crawler { key, name } => write!(formatter, "crawler {key}{}", named(name)),
            Self::Stake { key, stake } => write!(formatter, "stake {key} {stake}"),
            Self::Remove { key } => write!(formatter, "remove {key}"),
            Self::Rotate { key, to } => write!(formatter, "rotate {key} {to}"),
            Self::Revoke { key } => write!(formatter, "revoke {key}"),
        }
    }
}

/// A change that some validators have voted for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Motion {
    /// The change.
    pub change: Change,
    /// The time of the block with its first vote.
    pub opened: Time,
    /// The voters' places in the roll.
    pub voters: Vec<u32>,
}

/// What a voter signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// The digest of the chain's id.
    pub chain: Digest,
    /// Who signs.
    pub voter: PublicKey,
    /// When.
    pub time: Time,
    /// What it votes for.
    pub change: Change,
    /// Whether it takes that vote back.
    pub withdrawn: bool,
}

typed_node!(
    "ballot",
    1,
    /// A signed [`Choice`].
    pub struct Ballot {
        /// What is signed.
        pub choice: Choice,
        /// The voter's signature.
        pub signature: Signature,
    }
);

impl Ballot {
    /// Signs a vote on `chain`.
    pub fn new(chain: &Cid, key: &SecretKey, time: Time, change: Change, withdrawn: bool) -> Result<Self> {
        let choice = Choice { chain: Digest::in_cid(chain), voter: key.public(), time, change, withdrawn };
        let (kind, v) = Default::default();
        Ok(Self { kind, v, signature: key.sign(&signed_bytes(&choice)?), choice })
    }

    /// Checks the signature.
    pub fn check(&self) -> Result<()> {
        let is_signed = self.choice.voter.verifies(&signed_bytes(&self.choice)?, &self.signature);
        BrokenRule.unless(is_signed, "the signature on a ballot is invalid")
    }
}

fn signed_bytes(choice: &Choice) -> Result<Vec<u8>> {
    Ok([DOMAIN, &cbor::encode(choice)?].concat())
}
