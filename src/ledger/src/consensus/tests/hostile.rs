//! What one validator does with messages that no honest peer sends.

use std::time::Duration;

use proptest::prelude::*;
use warchain_common::{Digest, Time};
use warchain_store::dag::cbor;

use super::world::{CRAWLER, World};
use crate::chain::tests::{NOW, cid, entry, key};
use crate::chain::{Batch, BlockDraft, Entries, SignedVote, Submission, VoteKind, vote_bytes};
use crate::consensus::ReplicaAction;
use crate::consensus::message::{Heartbeat, Message, Polka, Proposal, WireDraft, WireSubmission};

const LINK: u64 = 1000;

/// Validator 0 of four, at height 0, with a link to a peer that the test plays.
struct Target(World);

impl Target {
    fn new() -> Self {
        let mut world = World::new(1, &[1; 4], &[0, 2, 3]);
        world.run(Duration::from_secs(1));
        let mut target = Self(world);
        target.reconnect();
        target
    }

    fn reconnect(&mut self) {
        let chain = Digest::in_cid(&self.0.ledger.id());
        self.0.node(0).open(LINK, None).unwrap();
        self.hears(&Message::Status { chain, height: 0, head: chain });
    }

    /// What it sends back, or `None` if it closes the link.
    fn hears(&mut self, message: &Message) -> Option<Vec<Message>> {
        self.hears_bytes(&cbor::encode(message).unwrap())
    }

    fn hears_bytes(&mut self, bytes: &[u8]) -> Option<Vec<Message>> {
        let now = self.0.now();
        self.0.node(0).receive(LINK, bytes, now).unwrap();
        let mut outbox = Vec::new();
        for action in self.0.node(0).advance(now).unwrap() {
            match action {
                ReplicaAction::Close(LINK) => return None,
                ReplicaAction::Send(LINK, bytes) => outbox.push(cbor::decode(&bytes).unwrap()),
                _ => {}
            }
        }
        Some(outbox)
    }

    fn item(&self, batch: &Submission) -> WireSubmission {
        let entries = batch.batch().and_then(|batch| Entries::read(&self.0.ledger, &batch.statement).ok());
        WireSubmission::new(batch, entries.as_ref(), usize::MAX)
    }

    /// By validator 1, whose turn it is.
    fn proposal(&self, draft: &BlockDraft) -> (Proposal, WireDraft) {
        let header =
            self.0.ledger.tip.next(draft).map_or(Digest::of(b""), |step| Digest::in_cid(&step.tip.head()));
        (
            Proposal::signed(&self.0.ledger.id(), &key(1), 1, 0, None, header),
            WireDraft::new(draft, |it| Ok(self.item(it))).unwrap(),
        )
    }

    fn resigned(&mut self, alter: fn(&mut crate::chain::Statement)) -> Submission {
        let mut statement = self.0.ledger.batches(CRAWLER, [entry(0)])[0].batch().unwrap().statement.clone();
        alter(&mut statement);
        Submission::of(&Batch::sign(statement, &self.0.ledger.id(), &key(CRAWLER)).unwrap()).unwrap()
    }

    fn vote(&self, signer: u8, index: u16, round: u32) -> SignedVote {
        let signature = key(signer).sign(&vote_bytes(&self.0.ledger.id(), VoteKind::Prevote, 1, round, None));
        SignedVote { kind: VoteKind::Prevote, height: 1, round, header: None, index, signature }
    }
}

#[test]
fn only_a_block_that_keeps_every_rule_gets_a_prevote() {
    let prevotes = |make: &dyn Fn(&mut Target) -> BlockDraft| {
        let mut target = Target::new();
        let draft = make(&mut target);
        let (proposal, wire) = target.proposal(&draft);
        let outbox = target.hears(&Message::Proposal(proposal, wire)).unwrap_or_default();
        outbox.iter().any(|it| matches!(it, Message::Vote(vote) if vote.header == Some(proposal.header)))
    };
    let with = |make: fn(&mut Target) -> Vec<Submission>, time| {
        move |target: &mut Target| BlockDraft { time, certificate: None, submissions: make(target) }
    };
    let (good, now): (fn(&mut Target) -> _, _) = (|it| vec![it.resigned(|_| ())], Time(NOW.0 + 1));
    assert!(prevotes(&with(good, now)));
    assert!(!prevotes(&with(good, NOW)));
    assert!(!prevotes(&with(good, NOW.plus(Duration::from_secs(40)))));
    assert!(!prevotes(&with(|it| it.0.ledger.batches(9, [entry(0)]), now)));
    assert!(!prevotes(&with(|it| vec![it.resigned(|statement| statement.merkle.0[0] ^= 1)], now)));
    assert!(!prevotes(&with(|it| vec![it.resigned(|_| ()); 2], now)));
}

#[test]
fn a_proposer_cannot_pass_a_wrong_time_off_as_that_of_a_locked_block() {
    let mut target = Target::new();
    let draft =
        BlockDraft { time: NOW.plus(Duration::from_secs(3600)), certificate: None, submissions: Vec::new() };
    let (proposal, wire) = target.proposal(&draft);
    let later = Proposal::signed(&target.0.ledger.id(), &key(1), 1, 4, Some(0), proposal.header);
    target.hears(&Message::Proposal(later, wire.clone())).unwrap();
    let outbox = target.hears(&Message::Proposal(proposal, wire)).unwrap();
    let votes =
        outbox.iter().filter_map(|it| if let Message::Vote(vote) = it { Some(vote.header) } else { None });
    assert_eq!(Vec::from_iter(votes), [None]);
}

#[test]
fn a_forged_or_foreign_message_closes_its_link_and_starts_no_block() {
    let mut target = Target::new();
    let (chain, other, now) = (target.0.ledger.id(), cid("another chain"), target.0.now().time);
    let batch = target.resigned(|_| ());
    let draft = BlockDraft { time: now, certificate: None, submissions: vec![batch.clone()] };
    let (proposal, wire) = target.proposal(&draft);
    let foreign = Batch::sign(batch.batch().unwrap().statement.clone(), &other, &key(CRAWLER)).unwrap();
    let unsigned = Batch { signature: key(9).sign(b""), ..batch.batch().unwrap().clone() };
    let digest = Digest::in_cid(&chain);
    for message in [
        Message::Status { chain: Digest::in_cid(&other), height: 5, head: digest },
        Message::Status { chain: digest, height: 0, head: digest },
        Message::Vote(target.vote(9, 1, 0)),
        Message::Vote(target.vote(1, 4, 0)),
        Message::Proposal(Proposal::signed(&chain, &key(2), 1, 0, None, proposal.header), wire.clone()),
        Message::Proposal(Proposal::signed(&other, &key(1), 1, 0, None, proposal.header), wire.clone()),
        Message::Proposal(proposal, WireDraft { items: Vec::new(), ..wire.clone() }),
        Message::Polka(Polka { height: 1, round: 0, header: digest, votes: Vec::new() }),
        Message::Heartbeat(Heartbeat::signed(&other, &key(1), 0, now, false)),
        Message::Offer(target.item(&Submission::of(&foreign).unwrap())),
        Message::Offer(target.item(&Submission::of(&unsigned).unwrap())),
        Message::Offer(WireSubmission(batch.block().data().clone(), Some(vec![0; 112].into()))),
        Message::WantBlock(0),
        Message::WantBlock(u64::MAX),
    ] {
        assert!(target.hears(&message).is_none(), "{message:?}");
        target.reconnect();
    }
    assert!(!target.0.node(0).voter.is_voting());
    // The forged draft has not spoiled the proposal that it came with.
    assert!(
        target
            .hears(&Message::Proposal(proposal, wire))
            .unwrap()
            .iter()
            .any(|it| matches!(it, Message::Vote(_)))
    );
}

#[test]
fn a_stranger_is_told_why_and_is_neither_asked_for_entries_nor_heard_for_long() {
    let mut target = Target::new();
    let offer =
        Message::Offer(WireSubmission::new(&target.0.ledger.batches(9, (0..100).map(entry))[0], None, 0));
    assert!(
        matches!(&target.hears(&offer).unwrap()[..], [Message::Refusal(_, reason)] if reason.contains("not admitted"))
    );
    assert!((0..8192).any(|_| target.hears(&offer).is_none()));
}

#[test]
fn content_cannot_be_asked_for_as_entries() {
    let mut target = Target::new();
    let genesis = target.0.ledger.id();
    assert!(matches!(target.hears(&Message::WantEntries(genesis)).unwrap()[..], [Message::Entries(_, None)]));
}

#[test]
fn one_validator_cannot_fill_the_log_with_votes() {
    let mut target = Target::new();
    for round in (0..200).chain([u32::MAX]).chain(0..200) {
        target.hears(&Message::Vote(target.vote(1, 1, round))).unwrap();
    }
    assert_eq!(target.0.node(0).current.votes().filter(|vote| vote.index == 1).count(), 11);
}

#[test]
fn a_far_round_is_believed_only_from_over_a_third_of_the_stake() {
    let mut target = Target::new();
    target.hears(&Message::Vote(target.vote(1, 1, 5000))).unwrap();
    assert!(target.hears(&Message::Vote(target.vote(9, 2, 5000))).is_none());
    assert_eq!(target.0.node(0).round(), 0);
    target.reconnect();
    for voter in [1, 2] {
        target.hears(&Message::Vote(target.vote(voter, voter.into(), 5000))).unwrap();
    }
    assert_eq!(target.0.node(0).round(), 5000);
}

#[test]
fn an_own_vote_that_is_shown_after_the_start_is_not_contradicted() {
    // The last is for a height that the validator has not reached when it is shown.
    for (height, round) in [(1, 0), (1, 1), (2, 0)] {
        let mut target = Target::new();
        target.hears(&Message::Vote(target.vote(1, 1, 0))).unwrap();
        assert!(target.0.node(0).voter.is_voting());
        let (kind, header) = (VoteKind::Prevote, Some(Digest::of(b"a block from before the restore")));
        let signature = key(0).sign(&vote_bytes(&target.0.ledger.id(), kind, height, round, header));
        target
            .hears(&Message::Vote(SignedVote { kind, height, round, header, index: 0, signature }))
            .unwrap();
        for _ in 0..2 {
            target.0.put(1, 1);
            target.0.run(Duration::from_secs(10));
        }
        assert!(target.0.notices(0).iter().all(|notice| !notice.contains("voted twice")), "{height} {round}");
        assert_eq!(target.0.double_signers(), [0; 0], "{height} {round}");
        assert!(target.0.node(0).mempool.iter().all(|it| it.batch().is_some()), "{height} {round}");
    }
}

#[test]
fn a_peer_that_claims_blocks_and_gives_none_holds_nothing_up() {
    let mut target = Target::new();
    let chain = Digest::in_cid(&target.0.ledger.id());
    let asked = target.hears(&Message::Status { chain, height: u64::MAX, head: chain }).unwrap();
    assert_eq!(asked.len(), 32);
    target.0.put(0, 1);
    target.0.settle();
}

proptest! {
    #![proptest_config(warchain_common::seeded!(8))]

    #[test]
    fn no_changed_byte_gets_another_block_a_vote(changes: [(prop::sample::Index, std::num::NonZeroU8); 32]) {
        let mut target = Target::new();
        let draft = BlockDraft { time: target.0.now().time, certificate: None, submissions: vec![target.resigned(|_| ())] };
        let (proposal, wire) = target.proposal(&draft);
        let good = cbor::encode(&Message::Proposal(proposal, wire)).unwrap();
        for (at, change) in changes {
            let mut bytes = good.clone();
            bytes[at.index(good.len())] ^= change.get();
            let Some(outbox) = target.hears_bytes(&bytes) else {
                target.reconnect();
                continue;
            };
            // A field that may be left out can be misspelled, and the message still means the same.
            prop_assert!(outbox.iter().all(|it| !matches!(it, Message::Vote(vote) if vote.header != Some(proposal.header))));
        }
    }
}
