//! Evidence that validators broke the rules: equivocation (voting twice), or a fork.

use std::fmt;

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result, text};
use warchain_formats::keys::{PublicKey, Signature};
use warchain_store::{Cid, typed_node};

use super::{SignedHeader, SignedVote, Validator, ValidatorSet, VoteKind, vote_bytes};
use crate::LedgerError::BrokenRule;

typed_node!(
    "evidence",
    1,
    /// Two different votes by one key, where the rules allow one.
    pub struct Equivocation {
        pub key: PublicKey,
        pub vote: VoteKind,
        pub height: u64,
        pub round: u32,
        /// The vote for the lesser digest, or for none, and its signature.
        pub first: (Option<Digest>, Signature),
        pub second: (Option<Digest>, Signature),
    }
);

impl Equivocation {
    /// Pairs two votes, unchecked.
    pub fn new(key: PublicKey, mut votes: [SignedVote; 2]) -> Self {
        votes.sort_by_key(|vote| vote.header);
        let [first, second] = votes.map(|vote| (vote.header, vote.signature));
        let (SignedVote { kind: vote, height, round, .. }, (kind, v)) = (votes[0], Default::default());
        Self { kind, v, key, vote, height, round, first, second }
    }

    /// Checks that the votes differ, and that the key signed both for `chain`.
    pub fn check(&self, chain: &Cid) -> Result<()> {
        let is_signed = |(header, signature): &_| {
            self.key.verifies(&vote_bytes(chain, self.vote, self.height, self.round, *header), signature)
        };
        let is_double = self.first.0 < self.second.0 && is_signed(&self.first) && is_signed(&self.second);
        BrokenRule.unless(is_double, "the evidence shows no double vote")
    }
}

/// Two final blocks at one height.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fork {
    /// The height.
    pub height: u64,
    /// The two headers.
    #[serde(with = "text::list")]
    #[schema(value_type = Vec<text::CidSchema>)]
    pub headers: Vec<Cid>,
    /// Who signed both.
    pub signers: Vec<Validator>,
}

impl Fork {
    /// The fork that two blocks show, each checked against its validators; `None` if they agree
    /// or are at different heights.
    pub fn between(chain: &Cid, blocks: [(&SignedHeader, &ValidatorSet); 2]) -> Result<Option<Self>> {
        let [(one, its), (other, others)] = blocks;
        if one.header.height != other.header.height || one.header == other.header {
            return Ok(None);
        }
        let (mut signers, others) = (one.check(chain, its)?, other.check(chain, others)?);
        signers.retain(|signer| others.iter().any(|it| it.key == signer.key));
        let headers = vec![one.header.cid()?, other.header.cid()?];
        Ok(Some(Self { height: one.header.height, headers, signers: signers.into_iter().cloned().collect() }))
    }
}

impl fmt::Display for Fork {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signers = Vec::from_iter(self.signers.iter().map(|it| it.key.named(&it.name))).join(", ");
        let signers = if signers.is_empty() { "nobody, since their validators differ" } else { &signers };
        let headers = Vec::from_iter(self.headers.iter().map(Cid::to_string)).join(" and ");
        write!(
            formatter,
            "the chain has a fork at height {}: {headers} are both final, signed by ",
            self.height
        )?;
        write!(formatter, "{}", text::printable(signers))
    }
}
