//! Replicas on disks in memory, joined by links with random delays, under a clock that the test moves.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use warchain_common::{Code, Digest, Result, Time};
use warchain_store::dag::BlockSource;
use warchain_store::dag::cbor::{self, TypedNode as _};
use warchain_store::{self, Block, Cid};

use crate::LedgerError::ConsensusFailed;
use crate::chain::tests::{NOW, TestChain, cid, entry, key};
use crate::chain::{
    Ballot, BatchBuilder, Entries, Entry, HASH, MemberChange, QuorumCertificate, SignedHeader, Submission,
};
use crate::consensus::message::Message;
use crate::consensus::{ChainStorage, ClockReading, LinkId, Replica, ReplicaAction};

pub(crate) const CRAWLER: u8 = 7;
const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct MemoryStorage {
    blocks: HashMap<Cid, Block>,
    certificates: Vec<Cid>,
    slots: HashMap<Vec<u8>, u64>,
    pub files: BTreeMap<String, Vec<u8>>,
    /// How often a file was written whole that was there already.
    pub rewrites: usize,
    synced: usize,
    /// The write that the process does not live to make.
    fatal_write: Option<usize>,
}

impl MemoryStorage {
    fn write(&mut self) -> Result<()> {
        self.fatal_write = self.fatal_write.map(|left| left - 1);
        self.fatal_write.take_if(|left| *left == 0).map_or(Ok(()), |_| Err(ConsensusFailed.because("killed")))
    }

    fn after_kill(mut self) -> Self {
        self.certificates.truncate(self.synced);
        self.slots.retain(|_, height| *height <= self.synced as u64);
        self
    }
}

impl BlockSource for MemoryStorage {
    fn block(&self, cid: &Cid) -> warchain_store::Result<Block> {
        self.blocks.get(cid).cloned().ok_or(warchain_store::Error::Missing((*cid).into()))
    }
}

impl ChainStorage for MemoryStorage {
    fn height_of(&self, slot: &[u8]) -> Result<Option<u64>> {
        Ok(self.slots.get(slot).copied())
    }

    fn certificate_at(&self, height: u64) -> Result<Option<Cid>> {
        Ok(self.certificates.get(height as usize - 1).copied())
    }

    fn append(
        &mut self,
        height: u64,
        certificate: &QuorumCertificate,
        slots: Vec<Vec<u8>>,
        blocks: Vec<Block>,
    ) -> Result<()> {
        let certificate = certificate.to_block(HASH)?;
        self.certificates.push(*certificate.cid());
        slots.into_iter().for_each(|slot| assert_eq!(self.slots.insert(slot, height), None, "a replay"));
        self.blocks.extend(blocks.into_iter().chain([certificate]).map(|block| (*block.cid(), block)));
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        if self.synced < self.certificates.len() {
            self.write()?;
            self.synced = self.certificates.len();
        }
        Ok(())
    }

    fn keep_fork(&mut self, _: &SignedHeader) -> Result<()> {
        Ok(())
    }

    fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.files.get(name).cloned())
    }

    fn write_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.write()?;
        self.rewrites += usize::from(self.files.insert(name.into(), content.into()).is_some());
        Ok(())
    }

    /// A kill leaves half of it.
    fn append_to_file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let outcome = self.write();
        let length = if outcome.is_ok() { content.len() } else { content.len() / 2 };
        self.files.get_mut(name).unwrap().extend(&content[..length]);
        outcome
    }

    fn remove_files_except(&mut self, names: &[String]) -> Result<()> {
        self.files.retain(|name, _| names.contains(name));
        Ok(())
    }
}

struct Machine {
    key: u8,
    replica: Replica<MemoryStorage>,
    clock_error: Duration,
    /// Its own batches, which outlive the process.
    pending: Vec<Submission>,
    notices: Vec<String>,
}

struct Wire {
    ends: [usize; 2],
    /// What is on its way to each end, and when it arrives.
    queues: [VecDeque<(Duration, Bytes)>; 2],
}

pub struct World {
    pub ledger: TestChain,
    /// How many messages were sent.
    pub sent: usize,
    machines: Vec<Machine>,
    wires: BTreeMap<LinkId, Wire>,
    /// The pairs that reach each other.
    reach: BTreeSet<[usize; 2]>,
    last_link: LinkId,
    start: Instant,
    elapsed: Duration,
    state: u64,
    /// What each validator's place has been seen to sign, by height, round and kind.
    signed: BTreeMap<(u16, u64, u32, u8), BTreeSet<Option<Digest>>>,
}

impl World {
    /// Machine `n` runs with `key(keys[n])`. All are connected.
    pub fn new(seed: u64, stakes: &[u64], keys: &[u8]) -> Self {
        let (machines, wires, reach, last_link, elapsed, signed, sent) = Default::default();
        let (ledger, start, state) =
            (TestChain::new(stakes), Instant::now(), seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
        let mut world =
            Self { ledger, sent, machines, wires, reach, last_link, start, elapsed, state, signed };
        let blocks = world.ledger.blocks.iter().map(|block| (*block.cid(), block.clone())).collect();
        let storage = MemoryStorage { blocks, ..MemoryStorage::default() };
        for key in keys {
            let (replica, (clock_error, pending, notices)) =
                (world.boot(*key, storage.clone(), Duration::ZERO), Default::default());
            world.machines.push(Machine { key: *key, replica, clock_error, pending, notices });
        }
        world.connect(|_, _| true);
        world
    }

    pub fn random(&mut self, below: usize) -> usize {
        self.state ^= self.state << 13;
        self.state ^= self.state >> 7;
        self.state ^= self.state << 17;
        (self.state >> 16) as usize % below
    }

    pub fn now(&self) -> ClockReading {
        ClockReading { time: NOW.plus(self.elapsed), instant: self.start + self.elapsed }
    }

    pub fn node(&mut self, node: usize) -> &mut Replica<MemoryStorage> {
        &mut self.machines[node].replica
    }

    /// `reaches` gets each pair, the lesser first.
    pub fn connect(&mut self, reaches: impl Fn(usize, usize) -> bool) {
        let pairs = (0..self.machines.len()).flat_map(|other| (0..other).map(move |one| [one, other]));
        self.reach = pairs.filter(|[one, other]| reaches(*one, *other)).collect();
        let reach = self.reach.clone();
        self.cut(|_, ends| !reach.contains(ends));
        self.link_up();
    }

    pub fn set_clock(&mut self, node: usize, ahead: Duration) {
        self.machines[node].clock_error = ahead;
    }

    pub fn backup(&self, node: usize) -> MemoryStorage {
        self.machines[node].replica.storage.clone().after_kill()
    }

    pub fn restart(&mut self, node: usize) {
        self.replace(node, self.backup(node), Duration::ZERO);
    }

    /// Restarts it, to sign nothing for a while.
    pub fn pause(&mut self, node: usize, settling: Duration) {
        self.replace(node, self.backup(node), settling);
    }

    pub fn restore(&mut self, node: usize, backup: MemoryStorage) {
        self.machines[node].pending.clear();
        self.replace(node, backup, Duration::ZERO);
    }

    pub fn kill_at_write(&mut self, node: usize, number: usize) {
        self.node(node).storage.fatal_write = Some(number);
    }

    pub fn put(&mut self, node: usize, entries: usize) {
        let batches = self.ledger.batches(self.machines[node].key, (0..entries).map(entry));
        self.machines[node].pending.extend(batches);
    }

    /// Puts one capture that claims this time.
    pub fn put_dated(&mut self, node: usize, time: Time) {
        let (mut builder, blocks) = (BatchBuilder::new(time), &mut self.ledger.blocks);
        builder.push(Entry { time: Some(time), ..entry(0) }, blocks).unwrap();
        let (chain, signer) = (self.ledger.tip.chain().id(), key(self.machines[node].key));
        builder.finish(&chain, &cid("dated"), &signer, blocks).unwrap();
        self.machines[node]
            .pending
            .push(Submission::decode(blocks[blocks.len() - 1].data().clone()).unwrap());
    }

    /// What it has sent still arrives.
    pub fn deafen(&mut self, node: usize) {
        Vec::from_iter(self.wires.keys().copied()).into_iter().for_each(|link| self.node(node).close(link));
    }

    pub fn vote(&mut self, node: usize, change: &MemberChange) {
        let ballot = Ballot::new(
            &self.ledger.id(),
            &key(self.machines[node].key),
            self.now().time,
            change.clone(),
            false,
        );
        self.node(node).submit(Submission::of(&ballot.unwrap()).unwrap(), None).unwrap();
    }

    pub fn run(&mut self, time: Duration) {
        self.run_in_steps(time, TICK);
    }

    /// A message takes at least one `step`.
    pub fn run_in_steps(&mut self, time: Duration, step: Duration) {
        let until = self.elapsed + time;
        while self.elapsed < until {
            self.elapsed += step;
            (0..self.machines.len()).for_each(|node| self.turn(node));
            if self.elapsed.subsec_millis() == 0 {
                self.link_up();
            }
        }
    }

    pub fn settle(&mut self) {
        self.settle_among(0..self.machines.len());
    }

    /// Runs until these nodes have one ledger, with all that they have put.
    pub fn settle_among(&mut self, nodes: Range<usize>) {
        for _ in 0..1000 {
            self.run(10 * TICK);
            let machines = &self.machines[nodes.clone()];
            let (first, mut pending) = (&machines[0].replica, machines.iter().flat_map(|it| &it.pending));
            let is_level =
                |it: &Machine| it.replica.tip().head() == first.tip().head() && !it.replica.voter.is_voting();
            if machines.iter().all(is_level) && pending.all(|batch| height_of(first, batch).is_some()) {
                return;
            }
        }
        panic!("no progress at heights {:?}", self.heights());
    }

    pub fn heights(&self) -> Vec<u64> {
        self.machines.iter().map(|machine| machine.replica.tip().height()).collect()
    }

    pub fn height_of_last_put(&self, node: usize) -> Option<u64> {
        height_of(&self.machines[node].replica, self.machines[node].pending.last()?)
    }

    pub fn notices(&self, node: usize) -> Vec<String> {
        self.machines[node].notices.clone()
    }

    pub fn forked_heights(&self) -> Vec<u64> {
        let header = |it: &Machine, at: usize| {
            Some(
                QuorumCertificate::read(&it.replica.storage, it.replica.storage.certificates.get(at)?)
                    .unwrap()
                    .header,
            )
        };
        let headers = |at| BTreeSet::from_iter(self.machines.iter().filter_map(|it| header(it, at))).len();
        (1..=self.heights().into_iter().max().unwrap())
            .filter(|height| headers(*height as usize - 1) > 1)
            .collect()
    }

    pub fn double_signers(&self) -> Vec<u16> {
        let indexes = self.signed.iter().filter(|(_, headers)| headers.len() > 1).map(|(slot, _)| slot.0);
        Vec::from_iter(BTreeSet::from_iter(indexes))
    }

    pub fn signatures(&self, index: u16) -> usize {
        self.signed.iter().filter(|(slot, _)| slot.0 == index).map(|(_, headers)| headers.len()).sum()
    }

    fn boot(&self, number: u8, storage: MemoryStorage, settling: Duration) -> Replica<MemoryStorage> {
        let last =
            storage.certificates.last().map(|certificate| SignedHeader::read(&storage, certificate).unwrap());
        let (fatal_write, storage) = (storage.fatal_write, MemoryStorage { fatal_write: None, ..storage });
        let mut replica =
            Replica::new(storage, key(number), self.ledger.tip.chain().clone(), last, self.now(), settling)
                .unwrap();
        replica.storage.fatal_write = fatal_write;
        replica
    }

    fn replace(&mut self, node: usize, storage: MemoryStorage, settling: Duration) {
        self.cut(|_, ends| ends.contains(&node));
        self.machines[node].replica = self.boot(self.machines[node].key, storage, settling);
        self.link_up();
    }

    fn cut(&mut self, is_cut: impl Fn(LinkId, &[usize; 2]) -> bool) {
        for (link, wire) in Vec::from_iter(self.wires.extract_if(.., |link, wire| is_cut(*link, &wire.ends)))
        {
            wire.ends.into_iter().for_each(|node| self.node(node).close(link));
        }
    }

    fn link_up(&mut self) {
        for ends in self.reach.clone() {
            if self.wires.values().all(|wire| wire.ends != ends) {
                self.last_link += 1;
                self.wires.insert(self.last_link, Wire { ends, queues: Default::default() });
                for [own, other] in [ends, [ends[1], ends[0]]] {
                    let peer = key(self.machines[other].key).public();
                    self.machines[own].replica.open(self.last_link, Some(peer)).unwrap();
                }
            }
        }
    }

    fn turn(&mut self, node: usize) {
        let (usual, machine) = (self.now(), &mut self.machines[node]);
        let (now, replica) =
            (ClockReading { time: usual.time.plus(machine.clock_error), ..usual }, &mut machine.replica);
        for (link, wire) in &mut self.wires {
            let Some(end) = wire.ends.iter().position(|end| *end == node) else { continue };
            while let Some((_, bytes)) = wire.queues[end].pop_front_if(|(due, _)| *due <= self.elapsed) {
                replica.receive(*link, &bytes, now).unwrap();
            }
        }
        for batch in &machine.pending {
            if height_of(replica, batch).is_none() && !replica.is_offering(&batch.cid()) {
                if !replica.has_room_for(batch) {
                    break;
                }
                let entries = Entries::read(&self.ledger, &batch.batch().unwrap().statement).unwrap();
                replica.submit(batch.clone(), Some(entries.block().data().clone())).unwrap();
            }
        }
        match replica.advance(now) {
            Ok(actions) => actions.into_iter().for_each(|action| self.act(node, action)),
            Err(error) if error.to_string() == "killed" => self.restart(node),
            Err(error) => panic!("{error}"),
        }
    }

    fn act(&mut self, node: usize, action: ReplicaAction) {
        match action {
            ReplicaAction::Notice(notice) => self.machines[node].notices.push(notice),
            ReplicaAction::Close(link) => {
                let is_forked = !self.forked_heights().is_empty();
                assert!(is_forked, "node {node} has closed the link to an honest peer");
                self.cut(|it, _| it == link);
            }
            ReplicaAction::Send(link, bytes) => {
                self.sent += 1;
                if let Message::Vote(vote) = cbor::decode(&bytes).unwrap() {
                    self.signed
                        .entry((vote.index, vote.height, vote.round, vote.kind as u8))
                        .or_default()
                        .insert(vote.header);
                }
                let due = self.elapsed + Duration::from_millis(self.random(50) as u64);
                self.wires
                    .entry(link)
                    .and_modify(|it| it.queues[usize::from(it.ends[0] == node)].push_back((due, bytes)));
            }
        }
    }
}

fn height_of(replica: &Replica<MemoryStorage>, batch: &Submission) -> Option<u64> {
    replica.storage.height_of(&batch.batch()?.statement.slot()).unwrap()
}
