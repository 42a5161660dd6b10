//! What drives the consensus engine. The write-ahead log stores the same values.

use serde::{Deserialize, Serialize};
use warchain_common::Digest;

use crate::chain::{SignedVote, VoteKind};
use crate::consensus::message::{Polka, Proposal};

pub(crate) const KEPT_ROUNDS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    Propose,
    Prevote,
    Precommit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Input {
    Vote(SignedVote),
    /// A proposal whose block is available, and whether that may be voted for.
    Proposal(Proposal, bool),
    /// Ignored. Only write-ahead logs of version 1 have it.
    Propose(u32, Digest),
    Polka(Polka),
    Timeout(Phase, u32),
}

impl Input {
    pub fn round(&self) -> u32 {
        match self {
            Self::Vote(SignedVote { round, .. })
            | Self::Proposal(Proposal { round, .. }, _)
            | Self::Polka(Polka { round, .. })
            | Self::Propose(round, _)
            | Self::Timeout(_, round) => *round,
        }
    }
}

/// Whether `vote` binds its voter to a header.
pub(crate) fn is_lock(vote: &SignedVote) -> bool {
    vote.kind == VoteKind::Precommit && vote.header.is_some()
}
