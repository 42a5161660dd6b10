//! Malachite's state machine for one height.
//!
//! Signatures are checked before it sees a message, so it is told that all are valid. Its rebroadcasts are ignored,
//! since peers get the last rounds when they connect.
//!
//! It can neither drop old rounds nor start with a lock. So the write-ahead log holds the lock and the replica makes
//! the proposals, and a new engine can take over at any round.

use std::collections::{BTreeMap, BTreeSet};

use arc_malachitebft_core_consensus as core;
use arc_malachitebft_core_consensus::r#gen::{CoResult, Gen};
use arc_malachitebft_core_consensus::{Effect, Params, ProposedValue, Resume, State};
use arc_malachitebft_core_types::{
    NilOrVal, PolkaCertificate, PolkaSignature, Round, SignedMessage, Timeout, TimeoutKind, Validity,
    ValueOrigin, ValuePayload, VoteType,
};
use warchain_common::{Code, Digest, Result};
use warchain_formats::keys::{SecretKey, Signature};
use warchain_store::Cid;

use crate::LedgerError::ConsensusFailed;
use crate::chain::{SignedVote, Tip, ValidatorSet, Vote, VoteKind};
use crate::consensus::input::{Input, Phase};
use crate::consensus::malachite::context::{self, Address, Context, Height, Value};
use crate::consensus::message::{Polka, Proposal};
use crate::consensus::wal::WriteAheadLog;

/// The engine needs a reply to every request to sign. To refuse, we reply with this height, which it ignores.
const VOID_HEIGHT: u64 = 0;

pub(crate) struct Engine {
    pub first_round: u32,
    state: State<Context>,
    pub host: EngineHost,
}

/// Carries out the engine's effects, and collects the results for the replica.
pub(crate) struct EngineHost {
    chain: Cid,
    key: SecretKey,
    index: u16,
    set: ValidatorSet,
    pub wal: WriteAheadLog,
    /// For each header, the latest round in which it had a polka.
    pub polkas: BTreeMap<Digest, u32>,
    /// Its own votes, for the caller to take and send.
    pub outbox: Vec<SignedVote>,
    /// The steps of this round whose timeouts are running.
    pub waits: BTreeSet<Phase>,
    pub round: u32,
    /// Whether it is this round's proposer, and has not proposed.
    pub wants_header: bool,
    /// The round, the header and the precommits.
    pub decision: Option<(u32, Digest, Vec<Vote>)>,
}

impl Engine {
    /// Starts `first_round` of the height after `tip`, for the validator at `index`.
    pub fn start(
        tip: &Tip,
        key: &SecretKey,
        index: u16,
        wal: WriteAheadLog,
        first_round: u32,
    ) -> Result<Self> {
        let (height, validators) = (Height(wal.held.height), context::Validators::of(tip.validators()));
        let params = Params {
            address: Address(key.public()),
            threshold_params: Default::default(),
            // The other mode would accept a proposal without asking.
            value_payload: ValuePayload::ProposalAndParts,
            enabled: true,
        };
        let (polkas, outbox, waits, round, wants_header, decision) = Default::default();
        let (chain, key, set) = (tip.chain().id(), key.clone(), tip.validators().clone());
        let host =
            EngineHost { chain, key, index, set, wal, polkas, outbox, waits, round, wants_header, decision };
        let state = State::new(Context, height, validators.clone(), params, 1, 1);
        let mut engine = Self { first_round, state, host };
        engine.process(core::Input::StartHeight(height, validators, false, None, Default::default()))?;
        if let Some(round) = first_round.checked_sub(1) {
            // The engine cannot be told to skip rounds, but it follows a polka to its round. No block has this
            // digest.
            let polka = Polka { height: height.0, round, header: Digest([0; 32]), votes: Vec::new() };
            engine.feed(Input::Polka(polka))?;
            engine.feed(Input::Timeout(Phase::Precommit, round))?;
        }
        Ok(engine)
    }

    pub fn feed(&mut self, input: Input) -> Result<()> {
        if self.host.decision.is_some() {
            return Ok(());
        }
        let (host, height) = (&mut self.host, self.state.height());
        let input = match input {
            Input::Vote(vote) => core::Input::Vote(host.engine_vote(&vote)),
            Input::Proposal(proposal, is_valid) => {
                let signed = host.engine_proposal(&proposal);
                let context::Proposal { round, value, locked_round, proposer, .. } = signed.message;
                let validity = Validity::from_bool(is_valid);
                let value =
                    ProposedValue { height, round, valid_round: locked_round, proposer, value, validity };
                self.process(core::Input::ProposedValue(value, ValueOrigin::Consensus))?;
                core::Input::Proposal(signed)
            }
            Input::Propose(..) => return Ok(()),
            Input::Polka(Polka { round, header, votes, .. }) => {
                let signature = |it: &Vote| PolkaSignature::new(host.address(it.0), it.1);
                let (value_id, polka_signatures) = (Value(header), votes.iter().map(signature).collect());
                core::Input::PolkaCertificate(PolkaCertificate {
                    height,
                    round: round.into(),
                    value_id,
                    polka_signatures,
                })
            }
            Input::Timeout(phase, round) => {
                host.waits.remove(&phase);
                host.wants_header &= phase != Phase::Propose;
                let kind =
                    [TimeoutKind::Propose, TimeoutKind::Prevote, TimeoutKind::Precommit][phase as usize];
                core::Input::TimeoutElapsed(Timeout::new(round.into(), kind))
            }
        };
        if self.host.decision.is_some() { Ok(()) } else { self.process(input) }
    }

    fn process(&mut self, input: core::Input<Context>) -> Result<()> {
        let mut steps = Gen::new(|co| core::handle(co, &mut self.state, &(), input));
        let mut resume = Resume::Start;
        loop {
            match steps.resume_with(resume) {
                CoResult::Yielded(effect) => resume = self.host.answer(effect),
                CoResult::Complete(result) => {
                    return result.map_err(|cause| {
                        ConsensusFailed.because(format!("the consensus engine failed: {cause}"))
                    });
                }
            }
        }
    }
}

impl EngineHost {
    fn answer(&mut self, effect: Effect<Context>) -> Resume<Context> {
        let number = |round: Round| round.as_u32().unwrap_or_default();
        match effect {
            Effect::VerifySignature(..) => return Resume::SignatureValidity(true),
            Effect::VerifyCommitCertificate(..) | Effect::VerifyPolkaCertificate(..) => {
                return Resume::CertificateValidity(Ok(()));
            }
            Effect::SignVote(context::Vote { kind, height, round, value, .. }, _) => {
                let kind = if kind == VoteType::Prevote { VoteKind::Prevote } else { VoteKind::Precommit };
                let header = if let NilOrVal::Val(value) = value { Some(value.0) } else { None };
                let (height, round, index, signature) =
                    (height.0, number(round), self.index, Signature([0; 64]));
                let vote = SignedVote { kind, height, round, header, index, signature };
                let polka = header.and_then(|header| self.polkas.get(&header)).copied();
                let signed = self.wal.sign_vote(&self.chain, &self.key, vote, polka);
                self.outbox.extend(signed);
                let void = SignedVote { height: VOID_HEIGHT, ..vote };
                return Resume::SignedVote(self.engine_vote(&signed.unwrap_or(void)));
            }
            Effect::SignProposal(proposal, _) => {
                self.wants_header = true;
                self.waits.insert(Phase::Propose);
                let void =
                    context::Proposal { height: Height(VOID_HEIGHT), locked_round: Round::Nil, ..proposal };
                return Resume::SignedProposal(SignedMessage::new(void, Signature([0; 64])));
            }
            Effect::StartRound(_, round, ..) => {
                (self.round, self.wants_header) = (number(round), false);
                self.waits.clear();
            }
            Effect::GetValue(..) => self.wants_header = true,
            Effect::ScheduleTimeout(timeout, _) => self.waits.extend(self.phase_of(timeout)),
            Effect::CancelTimeout(timeout, _) => {
                self.phase_of(timeout).iter().for_each(|it| _ = self.waits.remove(it))
            }
            Effect::Decide(it, ..) => {
                let votes = self.votes(it.commit_signatures.iter().map(|it| (it.address, it.signature)));
                self.decision = Some((number(it.round), it.value_id.0, votes));
            }
            _ => {}
        }
        Resume::Continue
    }

    fn phase_of(&self, timeout: Timeout) -> Option<Phase> {
        let phase = match timeout.kind {
            TimeoutKind::Propose => Phase::Propose,
            TimeoutKind::Prevote => Phase::Prevote,
            TimeoutKind::Precommit => Phase::Precommit,
            _ => return None,
        };
        (timeout.round == self.round.into()).then_some(phase)
    }

    fn address(&self, index: u16) -> Address {
        Address(self.set[usize::from(index)].key)
    }

    fn votes(&self, signatures: impl Iterator<Item = (Address, Signature)>) -> Vec<Vote> {
        let vote = |(address, signature): (Address, _)| Some(Vote(self.set.index_of(&address.0)?, signature));
        let mut votes = Vec::from_iter(signatures.filter_map(vote));
        votes.sort_by_key(|vote| vote.0);
        votes
    }

    fn engine_vote(&self, vote: &SignedVote) -> SignedMessage<Context, context::Vote> {
        let kind = if vote.kind == VoteKind::Prevote { VoteType::Prevote } else { VoteType::Precommit };
        let value = vote.header.map_or(NilOrVal::Nil, |header| NilOrVal::Val(Value(header)));
        let (height, round, voter) = (Height(vote.height), vote.round.into(), self.address(vote.index));
        SignedMessage::new(context::Vote { kind, height, round, value, voter }, vote.signature)
    }

    fn engine_proposal(&self, proposal: &Proposal) -> SignedMessage<Context, context::Proposal> {
        let message = context::Proposal {
            height: Height(proposal.height),
            round: proposal.round.into(),
            value: Value(proposal.header),
            locked_round: proposal.locked.into(),
            proposer: Address(proposal.proposer(&self.set)),
        };
        SignedMessage::new(message, proposal.signature)
    }
}
