//! The votes that make a block final.

use serde::{Deserialize, Serialize};
use warchain_common::{Code, Digest, Result};
use warchain_formats::keys::{PublicKey, Signature};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::TypedNode;
use warchain_store::{Cid, typed_node};

use super::{Header, Validator, ValidatorSet};
use crate::LedgerError::BrokenRule;

const VOTE_DOMAIN: &[u8] = b"warchain vote 1\0";

/// The two votes of a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VoteKind {
    Prevote = 1,
    /// The second, which certificates hold.
    Precommit = 2,
}

/// What a validator signs to vote for a header's digest, or for none.
pub fn vote_bytes(chain: &Cid, kind: VoteKind, height: u64, round: u32, header: Option<Digest>) -> Vec<u8> {
    let header = header.as_ref().map_or(&[][..], |digest| &digest.0);
    [
        VOTE_DOMAIN,
        &Digest::in_cid(chain).0,
        &[kind as u8],
        &height.to_be_bytes(),
        &round.to_be_bytes(),
        header,
    ]
    .concat()
}

/// A validator's index in the set, and its signature on a precommit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote(pub u16, pub Signature);

typed_node!(
    "certificate",
    1,
    /// The votes that make a header final.
    pub struct QuorumCertificate {
        pub header: Cid,
        pub round: u32,
        pub votes: Vec<Vote>,
    }
);

impl QuorumCertificate {
    pub fn new(header: Cid, round: u32, votes: Vec<Vote>) -> Self {
        let (kind, v) = Default::default();
        Self { kind, v, header, round, votes }
    }

    /// Checks that more than two thirds of the stake signed, and returns the signers.
    pub fn check<'a>(&self, chain: &Cid, height: u64, set: &'a ValidatorSet) -> Result<Vec<&'a Validator>> {
        let header = Some(Digest::in_cid(&self.header));
        let signed = vote_bytes(chain, VoteKind::Precommit, height, self.round, header);
        Vote::check_quorum(&self.votes, &signed, set)
            .map_err(|cause| BrokenRule.because(format!("block {height}: {cause}")))
    }
}

impl Vote {
    /// Checks that more than two thirds of the stake signed `signed`, and returns the signers.
    pub fn check_quorum<'a>(
        votes: &[Self],
        signed: &[u8],
        set: &'a ValidatorSet,
    ) -> Result<Vec<&'a Validator>> {
        BrokenRule.unless(votes.is_sorted_by(|a, b| a.0 < b.0), "the votes repeat or are out of order")?;
        let signer = |Self(index, signature): &Self| {
            let valid = set.get(usize::from(*index)).filter(|it| it.key.verifies(signed, signature));
            valid.ok_or_else(|| BrokenRule.because("a signature is invalid"))
        };
        let signers = votes.iter().map(signer).collect::<Result<Vec<_>>>()?;
        let stake: u64 = signers.iter().map(|signer| signer.stake).sum();
        BrokenRule.unless(stake >= set.quorum(), "no more than two thirds of the stake signed")?;
        Ok(signers)
    }
}

/// A header with the votes of its certificate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedHeader {
    pub header: Header,
    pub round: u32,
    pub votes: Vec<Vote>,
}

impl SignedHeader {
    pub fn read(source: &impl BlockSource, certificate: &Cid) -> Result<Self> {
        let QuorumCertificate { header, round, votes, .. } = QuorumCertificate::read(source, certificate)?;
        Ok(Self { header: Header::read(source, &header)?, round, votes })
    }

    /// Checks that the header names `set` and that a quorum of it signed, and returns the signers.
    pub fn check<'a>(&self, chain: &Cid, set: &'a ValidatorSet) -> Result<Vec<&'a Validator>> {
        let is_named = self.header.validators == set.hash()?;
        BrokenRule.unless(is_named, "the header names other validators than the chain has")?;
        self.certificate()?.check(chain, self.header.height, set)
    }

    pub fn certificate(&self) -> Result<QuorumCertificate> {
        Ok(QuorumCertificate::new(self.header.cid()?, self.round, self.votes.clone()))
    }
}

/// One vote on its own, for a header's digest or for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedVote {
    pub kind: VoteKind,
    pub height: u64,
    pub round: u32,
    pub header: Option<Digest>,
    #[serde(rename = "place")]
    pub index: u16,
    pub signature: Signature,
}

impl SignedVote {
    pub fn is_by(&self, key: &PublicKey, chain: &Cid) -> bool {
        key.verifies(&vote_bytes(chain, self.kind, self.height, self.round, self.header), &self.signature)
    }
}
