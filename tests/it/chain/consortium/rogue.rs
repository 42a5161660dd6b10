//! A validator that proposes invalid blocks whenever it is its turn, and votes for them.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use libp2p::swarm::SwarmEvent;
use libp2p::{Multiaddr, Stream, StreamProtocol, SwarmBuilder, noise, tcp, yamux};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use warchain_common::{Digest, Time};
use warchain_formats::keys::{KeyFile, SecretKey, Signature};
use warchain_formats::merkle;
use warchain_ledger::chain::{
    Batch, BlockDraft, Chain, Entries, QuorumCertificate, SignedHeader, SignedVote, Submission, Tip,
    VoteKind, vote_bytes,
};
use warchain_store::dag::cbor::{self, TypedNode};
use warchain_store::{Block, Cid, Codec, HashKind, Store};

use super::{Consortium, Member, assert_one_chain};
use crate::support::mock_peer::streams::{Opening, Streams};
use crate::support::server::wait_until;

const PROTOCOL: StreamProtocol = StreamProtocol::new("/warchain/chain/1.0.0");

/// Written from `docs/reference/formats/format.md`, and not shared with the product.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Message {
    Status { chain: Digest, height: u64, head: Digest },
    Proposal(Proposal, Box<Bundle>),
    Vote(SignedVote),
}

#[derive(Serialize, Deserialize)]
struct Proposal {
    height: u64,
    round: u32,
    locked: Option<u32>,
    header: Digest,
    signature: Signature,
}

#[derive(Serialize, Deserialize)]
struct Bundle {
    time: Time,
    certificate: Option<QuorumCertificate>,
    parcels: Vec<(ByteBuf, Option<ByteBuf>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    Stranger,
    Signature,
    MerkleRoot,
    FutureCapture,
    Replay,
    BlockTime,
}

/// The chain as an honest node has it, and the key of the validator at place 1.
struct Rogue {
    tip: Tip,
    last: SignedHeader,
    committed: (Batch, Block),
    key: SecretKey,
}

impl Rogue {
    fn new(own: &Member, honest: &Member, chain: &Cid) -> Self {
        let store = Store::open_for_reading(&honest.place.path("repo")).unwrap().unwrap();
        let last =
            SignedHeader::read(&store, &store.roots().get("chains", &chain.to_string()).unwrap().unwrap())
                .unwrap();
        let batch = BlockDraft::read(&store, &last.header).unwrap().submissions[0].batch().unwrap().clone();
        let entries = Entries::read(&store, &batch.statement).unwrap().block().clone();
        let tip = Tip::read(&store, Chain::read(&store, chain).unwrap(), Some(last.header.clone())).unwrap();
        let key = KeyFile::read(&own.place.path("repo/key.json")).unwrap().unwrap().unlock(None).unwrap();
        Self { tip, last, committed: (batch, entries), key }
    }

    fn batch(&self, fault: Fault) -> (Batch, Vec<u8>) {
        let (mut statement, mut entries) =
            (self.committed.0.statement.clone(), self.committed.1.data().to_vec());
        if fault == Fault::FutureCapture {
            entries[..8].copy_from_slice(&Time::now().plus(Duration::from_secs(3600)).0.to_be_bytes());
            statement.merkle = merkle::root(&Vec::from_iter(entries.chunks(112).map(merkle::leaf)));
            statement.entries = *Block::new(Codec::Raw, HashKind::Sha2_256, entries.clone()).unwrap().cid();
        }
        statement.merkle.0[0] ^= u8::from(fault == Fault::MerkleRoot);
        let key = if fault == Fault::Stranger { SecretKey::from_seed([1; 32]) } else { self.key.clone() };
        let mut batch = Batch::sign(statement, &self.tip.chain().id(), &key).unwrap();
        batch.signature.0[0] ^= u8::from(fault == Fault::Signature);
        (if fault == Fault::Replay { self.committed.0.clone() } else { batch }, entries)
    }

    /// Its header's digest, and all that it has to say.
    fn messages(&self, fault: Fault) -> (Digest, Vec<u8>) {
        let (chain, height, (batch, entries)) =
            (self.tip.chain().id(), self.tip.height() + 1, self.batch(fault));
        let time = Time::now().plus(Duration::from_secs(if fault == Fault::BlockTime { 3600 } else { 0 }));
        let certificate = Some(self.last.certificate().unwrap());
        let draft = BlockDraft {
            time,
            certificate: certificate.clone(),
            submissions: vec![Submission::of(&batch).unwrap()],
        };
        let header =
            self.tip.next(&draft).map_or(Digest::of(b"any"), |step| Digest::in_cid(&step.tip.head()));
        let rounds = [0, -1].map(i64::to_be_bytes).concat();
        let signed = [
            &b"warchain proposal 1\0"[..],
            &Digest::in_cid(&chain).0,
            &height.to_be_bytes(),
            &rounds,
            &header.0,
        ]
        .concat();
        let node = batch.to_block(HashKind::Sha2_256).unwrap().data().to_vec();
        let vote = |kind| {
            let signature = self.key.sign(&vote_bytes(&chain, kind, height, 0, Some(header)));
            Message::Vote(SignedVote { kind, height, round: 0, header: Some(header), index: 1, signature })
        };
        let messages = [
            Message::Status {
                chain: Digest::in_cid(&chain),
                height: height - 1,
                head: Digest::in_cid(&self.tip.head()),
            },
            vote(VoteKind::Prevote),
            vote(VoteKind::Precommit),
            Message::Proposal(
                Proposal { height, round: 0, locked: None, header, signature: self.key.sign(&signed) },
                Box::new(Bundle { time, certificate, parcels: vec![(node.into(), Some(entries.into()))] }),
            ),
        ];
        (header, messages.iter().flat_map(|message| framed(&cbor::encode(message).unwrap())).collect())
    }
}

fn framed(message: &[u8]) -> Vec<u8> {
    [unsigned_varint::encode::usize(message.len(), &mut unsigned_varint::encode::usize_buffer()), message]
        .concat()
}

/// Sends `bytes` on a link to each of `peers`. The receiver rings whenever a peer hangs up.
fn tell(peers: &[String], bytes: Vec<u8>) -> (tokio::runtime::Runtime, mpsc::Receiver<()>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (peers, bytes, (ring, hung_up)) = (peers.to_vec(), Arc::new(bytes), mpsc::channel());
    runtime.spawn(async move {
        let tcp = SwarmBuilder::with_new_identity().with_tokio().with_tcp(
            tcp::Config::default(),
            noise::Config::new,
            yamux::Config::default,
        );
        let mut swarm = tcp.unwrap().with_behaviour(|_| Streams::accepting(Vec::new())).unwrap().build();
        peers.iter().for_each(|peer| swarm.dial(peer.parse::<Multiaddr>().unwrap()).unwrap());
        loop {
            if let SwarmEvent::ConnectionEstablished { peer_id, .. } = swarm.select_next_some().await {
                let ((reply, stream), bytes, ring) =
                    (tokio::sync::oneshot::channel(), bytes.clone(), ring.clone());
                swarm.behaviour_mut().open(peer_id, Opening { protocol: PROTOCOL, reply });
                tokio::spawn(async move {
                    let mut stream: Stream = stream.await.unwrap();
                    _ = stream.write_all(&bytes).await.and(stream.flush().await);
                    _ = stream.read_to_end(&mut Vec::new()).await;
                    _ = ring.send(());
                });
            }
        }
    });
    (runtime, hung_up)
}

#[test]
fn a_proposer_of_invalid_blocks_is_outvoted() {
    let mut consortium = Consortium::found();
    [0, 2, 3].into_iter().for_each(|number| consortium.serve(number));
    consortium.crawler.serve(&consortium.addresses());
    let (Consortium { validators, crawler, .. }, chain) = (&consortium, consortium.chain.parse().unwrap());
    let mut puts = Vec::new();
    use Fault::*;
    for fault in [Stranger, Signature, MerkleRoot, FutureCapture, Replay, BlockTime, None] {
        while puts.is_empty() || crawler.height() % 4 != 0 {
            puts.push(crawler.put());
        }
        let height = crawler.height();
        wait_until("all are level", || [0, 2, 3].iter().all(|number| validators[*number].height() == height));
        let (header, bytes) = Rogue::new(&validators[1], crawler, &chain).messages(fault);
        let _link = tell(&consortium.addresses(), bytes);
        wait_until("its turn is over", || crawler.height() > height);
        let head: Cid = crawler.status()["head"].as_str().unwrap().parse().unwrap();
        assert_eq!(Digest::in_cid(&head) == header, fault == None, "{fault:?}");
        puts.push(crawler.put());
    }
    let log = validators[0].place.log() + &validators[2].place.log() + &validators[3].place.log();
    for reason in ["has not admitted", "signature", "Merkle root", "replay", "from this clock"] {
        assert!(log.contains(reason), "{reason:?} is not in {log}");
    }
    assert_one_chain([&validators[0], &validators[2], &validators[3]], crawler, &puts);
}

#[test]
fn a_validator_keeps_to_a_vote_of_its_key_that_a_peer_shows_late() {
    let mut consortium = Consortium::found();
    (0..4).for_each(|number| consortium.serve(number));
    let mut puts = vec![consortium.validators[0].put()];
    assert_one_chain(&consortium.validators, &consortium.validators[0], &puts);
    [2, 3].into_iter().for_each(|number| consortium.validators[number].server = None);
    puts.push(consortium.validators[0].try_put(&["--timeout", "1"]).exits(3).json());

    // It is voting on block 2 by now, and cannot have precommitted without a quorum.
    let (validator, chain) = (&consortium.validators[0], consortium.chain.parse().unwrap());
    let Rogue { key, tip, .. } = Rogue::new(validator, validator, &chain);
    let (kind, header) = (VoteKind::Precommit, Some(Digest::of(b"a block from before the restore")));
    let signature = key.sign(&vote_bytes(&chain, kind, 2, 0, header));
    let messages = [
        Message::Status { chain: Digest::in_cid(&chain), height: 1, head: Digest::in_cid(&tip.head()) },
        Message::Vote(SignedVote { kind, height: 2, round: 0, header, index: 0, signature }),
    ];
    let bytes = messages.iter().flat_map(|message| framed(&cbor::encode(message).unwrap())).collect();
    let _link = tell(&[validator.address()], bytes);
    wait_until("it has taken the vote", || validator.place.log().contains("as after a restore"));

    [2, 3].into_iter().for_each(|number| consortium.serve(number));
    puts.extend([(); 2].map(|()| consortium.validators[0].put()));
    assert_one_chain(&consortium.validators, &consortium.validators[0], &puts);
    assert_eq!(consortium.validators[0].status()["former"], serde_json::json!([]));
}

#[test]
fn oversized_malformed_and_foreign_messages_close_their_link() {
    let mut validator = Member::new();
    validator.put();
    validator.serve(&[]);
    validator.put();
    let foreign = Message::Status { chain: Digest::of(b"another"), height: 9, head: Digest::of(b"") };
    for bytes in [
        framed(&vec![0; 2 << 20])[..9].to_vec(),
        framed(&[0x81; 100_000]),
        framed(&cbor::encode(&foreign).unwrap()),
    ] {
        let (_runtime, hung_up) = tell(&[validator.address()], bytes);
        wait_until("it hangs up", || hung_up.try_recv().is_ok());
    }
    assert_eq!(validator.put()["height"], 3);
}
