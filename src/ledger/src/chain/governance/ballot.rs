//! A validator's vote on a change to the membership.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, Time};
use warchain_formats::keys::{PublicKey, SecretKey, Signature};
use warchain_store::dag::cbor;
use warchain_store::{Cid, typed_node};

use crate::LedgerError::BrokenRule;

/// How long a ballot can be committed, and how long a pending change stays open.
pub const BALLOT_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const DOMAIN: &[u8] = b"warchain ballot 1\0";

/// What validators can decide. An empty `name` leaves a member's as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemberChange {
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

impl MemberChange {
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
impl fmt::Display for MemberChange {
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
pub struct PendingChange {
    /// The change.
    pub change: MemberChange,
    /// The time of the block with its first vote.
    pub opened: Time,
    /// The voters' indexes in the list of members.
    pub voters: Vec<u32>,
}

/// What a voter signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BallotContent {
    /// The digest of the chain's id.
    pub chain: Digest,
    pub voter: PublicKey,
    pub time: Time,
    pub change: MemberChange,
    pub withdrawn: bool,
}

typed_node!(
    "ballot",
    1,
    pub struct Ballot {
        pub choice: BallotContent,
        pub signature: Signature,
    }
);

impl Ballot {
    pub fn new(
        chain: &Cid,
        key: &SecretKey,
        time: Time,
        change: MemberChange,
        withdrawn: bool,
    ) -> Result<Self> {
        let choice =
            BallotContent { chain: Digest::in_cid(chain), voter: key.public(), time, change, withdrawn };
        let (kind, v) = Default::default();
        Ok(Self { kind, v, signature: key.sign(&signed_bytes(&choice)?), choice })
    }

    pub fn check(&self) -> Result<()> {
        let is_signed = self.choice.voter.verifies(&signed_bytes(&self.choice)?, &self.signature);
        BrokenRule.unless(is_signed, "the signature on a ballot is invalid")
    }
}

fn signed_bytes(choice: &BallotContent) -> Result<Vec<u8>> {
    Ok([DOMAIN, &cbor::encode(choice)?].concat())
}
