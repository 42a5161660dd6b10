//! Signing and checking the engine's messages, each bound to one chain.

use std::array::TryFromSliceError;

use arc_malachitebft_app_channel::app::types::core::{
    NilOrVal, SignedMessage, SigningScheme, ValidatorProof, VoteExtensionScope, VoteType,
};
use arc_malachitebft_signing::{Error, Signer, VerificationResult, Verifier};
use async_trait::async_trait;

use super::context::{Context, Proposal, Vote};
use crate::Digest;
use crate::keys::{PublicKey, SecretKey, Signature};
use crate::ledger::{VoteKind, vote_bytes};
use crate::store::Cid;

const PROPOSAL_DOMAIN: &[u8] = b"warchain proposal 1\0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Ed25519;

impl SigningScheme for Ed25519 {
    type DecodingError = TryFromSliceError;
    type Signature = Signature;
    type PublicKey = PublicKey;
    type PrivateKey = SecretKey;

    fn decode_signature(bytes: &[u8]) -> Result<Signature, TryFromSliceError> {
        bytes.try_into().map(Signature)
    }

    fn encode_signature(signature: &Signature) -> Vec<u8> {
        signature.0.to_vec()
    }

    fn decode_public_key(bytes: &[u8]) -> Result<PublicKey, TryFromSliceError> {
        bytes.try_into().map(PublicKey)
    }

    fn encode_public_key(key: &PublicKey) -> Vec<u8> {
        key.0.to_vec()
    }
}

/// A validator's key on one chain.
#[derive(Clone)]
pub(super) struct Seat {
    pub chain: Cid,
    pub key: SecretKey,
}

impl Seat {
    fn vote_bytes(&self, vote: &Vote) -> Result<Vec<u8>, Error> {
        let kind = match vote.kind {
            VoteType::Prevote => VoteKind::Prevote,
            VoteType::Precommit => VoteKind::Precommit,
        };
        let header = match vote.value {
            NilOrVal::Nil => None,
            NilOrVal::Val(value) => Some(value.0),
        };
        Ok(vote_bytes(&self.chain, kind, vote.height.0, vote.round.as_u32().ok_or_else(Error::new)?, header))
    }

    fn proposal_bytes(&self, proposal: &Proposal) -> Vec<u8> {
        let rounds =
            [proposal.round, proposal.locked_round].map(|round| round.as_i64().to_be_bytes()).concat();
        let height = proposal.height.0.to_be_bytes();
        [PROPOSAL_DOMAIN, &Digest::in_cid(&self.chain).0, &height, &rounds, &proposal.value.0.0].concat()
    }
}

/// Votes carry no extensions, and no validator proves its peer id to the engine: both are refused.
#[async_trait]
impl Signer<Context> for Seat {
    async fn sign_vote(&self, vote: Vote) -> Result<SignedMessage<Context, Vote>, Error> {
        let signature = self.key.sign(&self.vote_bytes(&vote)?);
        Ok(SignedMessage::new(vote, signature))
    }

    async fn sign_proposal(&self, proposal: Proposal) -> Result<SignedMessage<Context, Proposal>, Error> {
        let signature = self.key.sign(&self.proposal_bytes(&proposal));
        Ok(SignedMessage::new(proposal, signature))
    }

    async fn sign_vote_extension(
        &self,
        _: VoteExtensionScope<Context>,
        (): (),
    ) -> Result<SignedMessage<Context, ()>, Error> {
        Err(Error::new())
    }

    async fn sign_validator_proof(&self, _: Vec<u8>, _: Vec<u8>) -> Result<ValidatorProof<Context>, Error> {
        Err(Error::new())
    }
}

#[async_trait]
impl Verifier<Context> for Seat {
    async fn verify_signed_vote(
        &self,
        vote: &Vote,
        signature: &Signature,
        key: &PublicKey,
    ) -> Result<VerificationResult, Error> {
        Ok(VerificationResult::from_bool(
            self.vote_bytes(vote).is_ok_and(|bytes| key.verifies(&bytes, signature)),
        ))
    }

    async fn verify_signed_proposal(
        &self,
        proposal: &Proposal,
        signature: &Signature,
        key: &PublicKey,
    ) -> Result<VerificationResult, Error> {
        Ok(VerificationResult::from_bool(key.verifies(&self.proposal_bytes(proposal), signature)))
    }

    async fn verify_signed_vote_extension(
        &self,
        _: &VoteExtensionScope<Context>,
        (): &(),
        _: &Signature,
        _: &PublicKey,
    ) -> Result<VerificationResult, Error> {
        Ok(VerificationResult::from_bool(false))
    }

    async fn verify_validator_proof(&self, _: &ValidatorProof<Context>) -> Result<VerificationResult, Error> {
        Ok(VerificationResult::from_bool(false))
    }
}
